"""Stored samples to grey or RGB, and the white level that scales them."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import cv2
import numpy as np

from nital.errors import NitalError
from nital.image.lazy import intersect_masks, iter_block_windows, map_pixels
from nital.image.white_level import (
    USUAL_WHITE_LEVELS,
    get_max_without_hot_pixels,
    get_value_range,
    infer_white_level,
    round_up_white_level,
)
from nital.io.formats.plane import Plane

MAX_STRAY_COLOUR_SHARE = 0.01


@dataclass(frozen=True)
class Depth:
    """The sample type and white level of a model's training images."""

    dtype: str
    white_level: float


def split_samples(plane: Plane) -> tuple[Any, Any]:
    """Grey or RGB pixels, and a mask of those that hold data (None for all): not transparent, not NaN."""
    pixels = plane.pixels
    if pixels.dtype.kind not in "buif" or pixels.ndim not in (2, 3) or pixels.shape[2:] > (4,) or 0 in pixels.shape:
        raise NitalError(
            f"expected numbers as (rows, columns) or (rows, columns, 3), found {pixels.dtype} {pixels.shape}."
        )
    if plane.palette is not None:
        palette = plane.palette[:, :3] if plane.palette[:, 3:].all() else plane.palette
        palette = palette[:, 0] if palette.shape[1] == 3 and _is_grey(palette[None]) else palette
        pixels = map_pixels(partial(np.take, palette, axis=0, mode="clip"), pixels)
    has_alpha = pixels.shape[2:] in ((2,), (4,))
    present = map_pixels(_has_data, pixels) if has_alpha or pixels.dtype.kind == "f" else None
    present = intersect_masks(present, plane.present)
    if isinstance(present, np.ndarray) and present.all():
        present = None
    if pixels.ndim == 3:
        grey = pixels.shape[2] < 3 or all(_is_grey(pixels[window]) for window in iter_block_windows(pixels))
        pixels = map_pixels(partial(_select_channels, 0 if grey else slice(3)), pixels)
    pixels = map_pixels(partial(_convert_type, _get_working_type(pixels)), pixels)
    if plane.is_inverted:
        bits = plane.calibration.bits
        white_level = 2**bits - 1 if bits and pixels.dtype.kind == "u" else infer_white_level(pixels, present)
        pixels = map_pixels(partial(_invert_values, pixels.dtype.type(white_level)), pixels)
    return pixels, present


def _invert_values(white_level: np.generic, pixels: np.ndarray) -> np.ndarray:
    return white_level - np.minimum(pixels, white_level)


def drop_overlay_colour(pixels: Any, valid: Any) -> Any:
    """A grey picture stays grey when only its excluded bars have colour."""
    if pixels.ndim == 2 or not isinstance(pixels, np.ndarray):
        return pixels
    for step in (16, 1):
        part = pixels[::step, ::step]
        coloured = ((part[..., 0] != part[..., 1]) | (part[..., 0] != part[..., 2])) & valid[::step, ::step]
        # JPEG smears a bar's colour over the rest of its blocks.
        if coloured.mean() > MAX_STRAY_COLOUR_SHARE:
            return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def _is_grey(pixels: np.ndarray) -> bool:
    # A subsample settles nearly every colour image.
    return all(np.array_equal(part[..., 0], part[..., c]) for part in (pixels[::16, ::16], pixels) for c in (1, 2))


def _has_data(pixels: np.ndarray) -> np.ndarray:
    pixels = np.atleast_3d(pixels)
    present = pixels[..., -1] != 0 if pixels.shape[2] in (2, 4) else np.ones(pixels.shape[:2], bool)
    return present & np.isfinite(pixels).all(axis=2) if pixels.dtype.kind == "f" else present


def _select_channels(channels: int | slice, pixels: np.ndarray) -> np.ndarray:
    return pixels[..., channels]


def _get_working_type(pixels: Any) -> type:
    if pixels.dtype.kind in "bu" and pixels.dtype.itemsize <= 2:
        return np.uint8 if pixels.dtype.itemsize == 1 else np.uint16
    if pixels.dtype.kind == "f":
        return np.float32
    low, high = get_value_range(pixels, None)
    return np.uint16 if low >= 0 and high <= USUAL_WHITE_LEVELS[-1] else np.float32


def _convert_type(dtype: type, pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == bool:
        return np.where(pixels, np.uint8(255), np.uint8(0))
    if pixels.dtype.kind == "f" and not (usable := np.abs(pixels) <= np.finfo(np.float32).max).all():
        pixels = np.where(usable, pixels, 0)
    return np.ascontiguousarray(pixels, dtype)


def apply_white_level(
    pixels: Any, valid: Any, file_bits: int | None, given_bits: int | None, usual: Depth | None
) -> tuple[Any, float, tuple[str, ...]]:
    """The pixels (lifted if any are negative), their white level, and warnings."""
    if pixels.dtype == np.uint8:
        return pixels, 2.0 ** min(file_bits or 8, 8) - 1, ()
    if file_bits == 16 and pixels.dtype == np.uint16:
        return pixels, USUAL_WHITE_LEVELS[-1], ()
    low, maximum = get_value_range(pixels, valid)
    warnings: tuple[str, ...] = ()
    if low < 0:
        pixels, maximum = map_pixels(partial(np.add, np.float32(-low)), pixels), float(np.float32(maximum - low))
        warnings = (f"The image has negative values, so all were raised by {-low:.4g}.",)
    get_high = cache(partial(get_max_without_hot_pixels, pixels, valid, maximum))

    def fits_under(level: float) -> bool:
        return maximum <= level or get_high() <= level

    if file_bits and pixels.dtype == np.uint16 and (not given_bits or fits_under(2**file_bits - 1)):
        white, source = 2.0**file_bits - 1, "the file's metadata"
    elif given_bits:
        white, source = 2.0**given_bits - 1, f"--bit-depth {given_bits}"
    elif usual and usual.dtype == pixels.dtype.name:
        white, source = usual.white_level, "the model's training images"
        if 0 < 15 * maximum < white:
            warnings += (f"Values reach only {maximum:g} of the model's white level {white:g}. Check --bit-depth.",)
    else:
        white, source = round_up_white_level(get_high(), pixels.dtype), "its values"
        if white not in (1, *USUAL_WHITE_LEVELS):
            warnings += (f"The values fit no usual bit depth, so the brightest, {white:g}, was taken as white.",)
    if not fits_under(white):
        raise NitalError(
            f"values reach {maximum:g}, above the white level {white:g} from {source}. Give the true --bit-depth."
        )
    if maximum > white:
        warnings += (f"Hot pixels reach {maximum:g}, above the white level {white:g}. They count as white.",)
    return pixels, white, warnings


def to_preview8(pixels: np.ndarray) -> np.ndarray:
    """8-bit values for finding bars, which has to happen before the white level is known."""
    if pixels.dtype == np.uint8:
        return pixels
    return cv2.convertScaleAbs(pixels, alpha=255 / infer_white_level(pixels))
