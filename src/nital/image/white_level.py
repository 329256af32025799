"""Inferring the white level from pixel values."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from nital.image.lazy import iter_block_windows
from nital.image.tiles import get_centre_window

USUAL_WHITE_LEVELS = tuple(2.0**bits - 1 for bits in (8, 10, 12, 14, 16))
# Floats up to this value are a 0 to 1 image that processing has pushed over 1, not a black 8-bit image.
MAX_UNIT_FLOAT = 4
MAX_HOT_PIXEL_SHARE = 1e-3
MIN_HOT_PIXEL_RATIO = 1.25
MIN_SHIFTED_LEVEL_COUNT = 16
SHIFT_SAMPLE_SIDE_PX = 1024


def get_value_range(pixels: Any, valid: Any = None) -> tuple[float, float]:
    """The minimum (at most 0) and the maximum of the valid pixels, read block by block. NaN is ignored."""
    low = high = 0.0
    for window in iter_block_windows(pixels):
        block = pixels[window] if valid is None else pixels[window][valid[window]]
        high = max(high, float(np.fmax.reduce(block, axis=None, initial=0)))
        if block.dtype.kind != "u":
            low = min(low, float(np.fmin.reduce(block, axis=None, initial=0)))
    return low, high


def get_max_without_hot_pixels(pixels: Any, valid: Any, maximum: float) -> float:
    """`maximum`, or the maximum of the other valid pixels where only hot pixels reach it.

    Hot pixels are rare, lie in clusters of at most 2 x 2, and are either far above all other pixels or have
    overflowed to a power of two.
    """
    plateau = 0.0
    for block in _iter_valid_blocks(pixels, valid):
        plateau = max(plateau, float(cv2.medianBlur(block, 3).max()))
    overflow = maximum if maximum - 1 in USUAL_WHITE_LEVELS else np.inf
    cutoff = min(overflow, MIN_HOT_PIXEL_RATIO * plateau)
    if not 0 < cutoff <= maximum:
        return maximum
    hot_count, remaining = 0, 0.0
    for block in _iter_valid_blocks(pixels, valid):
        is_hot = block >= cutoff
        hot_count += int(np.count_nonzero(is_hot))
        remaining = max(remaining, float(block.max(where=~is_hot, initial=0)))
    is_rare = hot_count <= max(1, MAX_HOT_PIXEL_SHARE * pixels.shape[0] * pixels.shape[1])
    # The tail of the noise or of fine detail runs through the cutoff without a gap.
    is_separate = maximum == overflow or maximum >= MIN_HOT_PIXEL_RATIO * remaining
    return remaining if is_rare and is_separate and plateau < cutoff else maximum


def _iter_valid_blocks(pixels: Any, valid: Any) -> Iterator[np.ndarray]:
    """The brightest channel of each block, 0 where excluded, in a type that OpenCV filters."""
    for window in iter_block_windows(pixels):
        block = pixels[window]
        if block.dtype != np.uint16:
            block = np.nan_to_num(block.astype(np.float32), copy=False)
        if block.ndim == 3:
            block = np.maximum.reduce([block[..., channel] for channel in range(block.shape[2])])
        yield np.ascontiguousarray(block if valid is None else block * valid[window])


def round_up_white_level(maximum: float, dtype: np.dtype) -> float:
    """The smallest usual white level that holds `maximum`, else `maximum` itself."""
    if dtype.kind == "f" and maximum < MAX_UNIT_FLOAT:
        return max(1.0, maximum)
    return next((level for level in USUAL_WHITE_LEVELS if maximum <= level), maximum)


def get_shift_deficit(pixels: Any, valid: Any, white_level: float) -> float:
    """How far below `white_level` white lies if the pixels are 8-bit values shifted left (255 to 4080); else 0."""
    if pixels.dtype != np.uint16 or white_level not in USUAL_WHITE_LEVELS[1:]:
        return 0
    step = int(white_level + 1) // 256
    window = get_centre_window(pixels.shape, SHIFT_SAMPLE_SIDE_PX)
    sample = pixels[window] if valid is None else pixels[window][valid[window]]
    if np.count_nonzero(sample & (step - 1)) > MAX_HOT_PIXEL_SHARE * sample.size:
        return 0
    return step - 1 if len(np.unique(sample)) >= MIN_SHIFTED_LEVEL_COUNT else 0


def infer_white_level(pixels: Any, valid: Any = None) -> float:
    """The smallest usual white level that holds the valid pixels, hot pixels aside."""
    if pixels.dtype == np.uint8:
        return USUAL_WHITE_LEVELS[0]
    maximum = get_value_range(pixels, valid)[1]
    return round_up_white_level(get_max_without_hot_pixels(pixels, valid, maximum), pixels.dtype)
