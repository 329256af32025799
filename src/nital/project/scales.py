"""Scales entered in the app, and the form in which the image reader takes them."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.io.calibration import scale as calibration
from nital.io.calibration.units import parse_length_um
from nital.io.discovery import ImageRef
from nital.io.formats.detect import read_plane
from nital.io.options import ReadOptions
from nital.io.reading import read_micrograph
from nital.project.catalog import ImageEntry, Snapshot
from nital.project.records import Scale

type ScaleScope = Literal["image", "default", "all"]
"""One image; that image and those that have no scale; or every image, replacing their scales."""

SAMPLE_SCALE_SOURCE = "simulated"
_MIN_BAR_PX = 5


def measure_scale_bar(
    length: str, start: Sequence[float], end: Sequence[float], shape: tuple[int, int] | None = None
) -> Scale:
    """`length` is as printed at the bar, such as "200 µm". `start` and `end` are its ends in an image of `shape`."""
    length_um, length_px = parse_length_um(length), math.dist(start, end)
    if length_px < _MIN_BAR_PX:
        raise NitalError("The two clicks are too close together. Click each end of the scale bar.")
    source = f"scale bar, two clicks, {length_um:g} µm over {length_px:.1f} px"
    return Scale(pixel_size_um=float(f"{length_um / length_px:.6g}"), source=source, bar_image_shape=shape)


def is_transferable(scale: Scale, entry: ImageEntry) -> bool:
    """Whether a scale that was set on another image may serve this one.

    Another size of image means another camera or binning, and a bar of its own may show another magnification.
    """
    return scale.bar_image_shape is None or _read_shape_without_bar(entry.ref, entry.key) == scale.bar_image_shape


@lru_cache(4096)
def _read_shape_without_bar(ref: ImageRef, _key: str) -> tuple[int, ...] | None:
    """None for an image that shows a scale bar or an info bar, or cannot be read."""
    try:
        image = read_micrograph(ref)
    except NitalError:
        return None
    return None if may_have_bar(image) else image.shape


def may_have_bar(image: Micrograph) -> bool:
    """For an image that was read with no options, which loses area only to bars and to transparency."""
    return bool(image.scale_bar_px or image.valid is not None or any("bar" in text for text in image.warnings))


def get_objective_scale(name: str, shapes: Sequence[tuple[int, int]]) -> Scale:
    """The scale of a preset. Raises if it was calibrated for another image size than one of `shapes`."""
    options = calibration.resolve_objective(ReadOptions(objective=name))
    scales = [calibration.choose_scale(calibration.Calibration(), shape, options) for shape in shapes]
    return Scale(pixel_size_um=scales[0].pixel_size_um or 0, source=scales[0].source or name)


def get_default_scale(snapshot: Snapshot, entry: ImageEntry) -> calibration.Scale | None:
    if not (scale := snapshot.settings.scale) or not is_transferable(scale, entry):
        return None
    if scale.source == SAMPLE_SCALE_SOURCE:
        return calibration.Scale(scale.pixel_size_um, scale.source) if is_legacy_sample(snapshot, entry) else None
    return calibration.Scale(scale.pixel_size_um, f"project default, {scale.source}")


def is_legacy_sample(snapshot: Snapshot, entry: ImageEntry) -> bool:
    """Projects of format 1 stored the sample images' scale as the default, but it holds for simulated images only."""
    scale = snapshot.settings.scale
    return scale is not None and scale.source == SAMPLE_SCALE_SOURCE and _is_simulated(entry.ref, entry.key)


@lru_cache(4096)
def _is_simulated(ref: ImageRef, _key: str) -> bool:
    try:
        return read_plane(ref.path, ref.page).simulated
    except NitalError:
        return False
