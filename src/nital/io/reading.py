"""The one way from a file or an array to a Micrograph."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nital.errors import NitalError
from nital.image.lazy import intersect_masks
from nital.image.micrograph import Micrograph
from nital.image.white_level import get_shift_deficit
from nital.io.bars.burnt_scale import BurntScale, read_burnt_scale
from nital.io.bars.find import Bars, find_bars
from nital.io.calibration.header import Calibration
from nital.io.calibration.scale import Scale, choose_bar_scale, choose_scale
from nital.io.calibration.units import parse_length_um
from nital.io.depth import Depth, apply_white_level, drop_overlay_colour, split_samples
from nital.io.discovery import ImageRef, split_page
from nital.io.exclusions import build_valid_mask
from nital.io.formats.detect import read_plane
from nital.io.formats.plane import Plane
from nital.io.options import ReadOptions


def get_depth(micrograph: Micrograph) -> Depth:
    return Depth(micrograph.pixels.dtype.name, float(micrograph.white_level))


def to_image_ref(source: ImageRef | str | Path) -> ImageRef:
    """A path may end in `#n` to name one image of several."""
    if isinstance(source, ImageRef):
        return source
    path, page = split_page(Path(source))
    return ImageRef(path, Path(source).name, page)


@contextmanager
def prefix_errors(image_id: str) -> Iterator[None]:
    """Put the image's id in front of a refusal."""
    try:
        yield
    except NitalError as error:
        raise NitalError(f"{image_id}: {error}") from None


def read_micrograph(
    source: ImageRef | str | Path | np.ndarray | Micrograph,
    options: ReadOptions | None = None,
    usual_depth: Depth | None = None,
    *,
    image_scale: Scale | None = None,
    default_scale: Scale | None = None,
) -> Micrograph:
    """Read an image with its scale, white level and exclusions.

    The scale is the first known of `image_scale`, `options`, the file's metadata (or the Micrograph's own), the
    burnt-in scale bar and `default_scale`. Each override is reported in `warnings` with both values.

    Parameters
    ----------
    source : path, ImageRef, Micrograph, or (rows, columns) or (rows, columns, 3) array
        A path may end in `#n` to name one image of a file's several. A Micrograph keeps its exclusions.
    options : ReadOptions, optional
        The scale, bit depth, crop and mask.
    usual_depth : Depth, optional
        The sample type and white level of a model's training images.
    image_scale, default_scale : Scale, optional
        The scale that a person has set for this image, and a project's default for images that have none.

    Returns
    -------
    Micrograph

    Examples
    --------
    >>> import numpy as np
    >>> image = read_micrograph(np.zeros((30, 40), np.uint8), ReadOptions(pixel_size_um=0.5))
    >>> image.shape, image.pixel_size_um
    ((30, 40), 0.5)
    """
    options = options or ReadOptions()
    if isinstance(source, Micrograph):
        with prefix_errors(source.id):
            return _apply_options(source, options, usual_depth, image_scale, default_scale)
    if isinstance(source, np.ndarray):
        ref, plane = ImageRef(Path("image"), "image"), Plane(np.asarray(source))
    else:
        ref = to_image_ref(source)
        plane = read_plane(ref.path, ref.page)
    return convert_plane(ref, plane, options, usual_depth, image_scale, default_scale)


def convert_plane(
    ref: ImageRef,
    plane: Plane,
    options: ReadOptions,
    usual_depth: Depth | None = None,
    image_scale: Scale | None = None,
    default_scale: Scale | None = None,
) -> Micrograph:
    """`read_micrograph` for a plane that has been decoded."""
    with prefix_errors(ref.id):
        pixels, present = split_samples(plane)
        bars = find_bars(pixels, plane.calibration.info_bar_rows)
        scale, burnt = _resolve_scale(pixels, bars, plane.calibration, options, image_scale, default_scale)
        excluded = () if options.keep_bars else (*bars.excluded, *burnt.excluded)
        valid = build_valid_mask(pixels, ref, options, excluded, present)
        lengths_px = burnt.lengths_px or [bar.length_px for bar in bars.scale_bars]
        if valid is not None:
            pixels = drop_overlay_colour(pixels, valid)
        pixels, white_level, warnings = apply_white_level(
            pixels, valid, plane.calibration.bits, options.bit_depth, usual_depth
        )
    return Micrograph(
        pixels,
        white_level,
        ref.id,
        scale.pixel_size_um,
        scale.source,
        valid,
        bars.info_bar_rows,
        plane.simulated,
        (*plane.warnings, *scale.warnings, *warnings),
        lengths_px[0] if len(lengths_px) == 1 else None,
        shift_deficit=get_shift_deficit(pixels, valid, white_level),
        scale_bar_cutout=burnt.cutout if (scale.source or "").startswith("scale bar") else None,
    )


def _resolve_scale(
    pixels: Any,
    bars: Bars,
    header: Calibration,
    options: ReadOptions,
    image_scale: Scale | None,
    default_scale: Scale | None,
) -> tuple[Scale, BurntScale]:
    """The burnt-in bar is read only for `options.scale_bar`, or if nothing but `default_scale` gives a scale."""
    if options.scale_bar:
        burnt = read_burnt_scale(pixels, bars, is_length_given=True)
        scale = choose_scale(header, pixels.shape, options, burnt.lengths_px, image_scale, default_scale)
        if burnt.text and not math.isclose(parse_length_um(burnt.text), parse_length_um(options.scale_bar)):
            warning = (
                f'--scale-bar {options.scale_bar} overrides the label of this image\'s bar, read as "{burnt.text}".'
            )
            scale = replace(scale, warnings=(*scale.warnings, warning))
        return scale, burnt
    if (scale := choose_scale(header, pixels.shape, options, (), image_scale)).pixel_size_um:
        return scale, BurntScale()
    burnt = read_burnt_scale(pixels, bars, is_length_given=False)
    return choose_bar_scale(scale, default_scale, burnt.text, burnt.lengths_px, burnt.doubt), burnt


def _apply_options(
    image: Micrograph,
    options: ReadOptions,
    usual_depth: Depth | None,
    image_scale: Scale | None,
    default_scale: Scale | None,
) -> Micrograph:
    changes: dict[str, Any] = {}
    warnings = image.warnings
    if options.crop or options.mask:
        ref = ImageRef(Path(image.id), image.id)
        changes["valid"] = build_valid_mask(image.pixels, ref, options, present=image.valid)
    if image.white_level == image.inferred_white_level and image.pixels.dtype != np.uint8:
        pixels, present = split_samples(Plane(image.pixels))
        valid = intersect_masks(changes.get("valid", image.valid), present)
        pixels, white_level, depth_warnings = apply_white_level(pixels, valid, None, options.bit_depth, usual_depth)
        changes |= {"pixels": pixels, "valid": valid, "white_level": white_level, "inferred_white_level": None}
        changes["shift_deficit"] = get_shift_deficit(pixels, valid, white_level)
        warnings += depth_warnings
    own = Calibration(image.scale_source or "Micrograph's own scale", image.pixel_size_um)
    if options.scale_bar:
        bars = find_bars(image.pixels, image.info_bar_rows or None)
        scale, burnt = _resolve_scale(image.pixels, bars, own, options, image_scale, default_scale)
        changes["scale_bar_cutout"] = burnt.cutout
    else:
        scale = choose_scale(own, image.shape, options, (), image_scale, default_scale)
    if scale.source != own.source or not math.isclose(scale.pixel_size_um or 0, image.pixel_size_um or 0):
        changes |= {"pixel_size_um": scale.pixel_size_um, "scale_source": scale.source} if scale.pixel_size_um else {}
    warnings = tuple(dict.fromkeys((*warnings, *scale.warnings)))
    return replace(image, **changes, warnings=warnings) if changes or warnings != image.warnings else image
