"""Illumination correction. Illumination is estimated on a grid coarse enough to hold for a whole mosaic."""

from dataclasses import replace

import cv2
import numpy as np

from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile, Window, add_margin, split_tiles
from nital.measure.labels import fill_from_nearest
from nital.networks.inputs import pad_to_stride
from nital.networks.shipped import STRIDE
from nital.parallel import run_in_threads
from nital.texture.filters import blur_image, downsample_blocks

BLACK_LEVEL = np.float32(0.02)  # keeps ratios finite
_MIN_CONTRAST = np.float32(0.003)


def measure_block_brightness(image: Micrograph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each block of `STRIDE` pixels: the mean grey and squared grey of the valid pixels, and their fraction."""
    total, squares, valid_fraction = np.empty((3, *(-(-length // STRIDE) for length in image.shape)), np.float32)

    def measure_tile(tile: Tile) -> None:
        part, blocks = image.read_window(tile.core), get_block_window(tile.core)
        grey = part.to_grey() if part.valid is None else np.where(part.valid, part.to_grey(), np.float32(0))
        grey = pad_to_stride(grey)
        total[blocks], squares[blocks] = downsample_blocks(grey, STRIDE), downsample_blocks(grey * grey, STRIDE)
        valid_fraction[blocks] = (
            1 if part.valid is None else downsample_blocks(pad_to_stride(part.valid.astype(np.float32)), STRIDE)
        )

    run_in_threads(measure_tile, split_tiles(image.shape, 1024, align=STRIDE))
    return total / np.maximum(valid_fraction, 1e-6), squares / np.maximum(valid_fraction, 1e-6), valid_fraction


def measure_surroundings(
    image: Micrograph, sigma_blocks: float = 4, wide_sigma_blocks: float | None = None
) -> np.ndarray:
    """Per block, (2, rows, columns): the Gaussian mean of grey, and the deviation relative to it.

    With `wide_sigma_blocks`, a third plane holds that wider mean.
    """
    mean, square, valid_fraction = measure_block_brightness(image)

    def average_blocks(moment: np.ndarray, sigma: float) -> np.ndarray:
        return blur_image(moment * valid_fraction, sigma) / np.maximum(blur_image(valid_fraction, sigma), 1e-6)

    level = average_blocks(mean, sigma_blocks)
    deviation = np.sqrt(np.maximum(average_blocks(square, sigma_blocks) - level**2, 0))
    planes = [level + BLACK_LEVEL, deviation / (level + BLACK_LEVEL) + _MIN_CONTRAST]
    if wide_sigma_blocks:
        planes.append(average_blocks(mean, wide_sigma_blocks) + BLACK_LEVEL)
    return np.stack(planes)


def estimate_contrast(image: Micrograph) -> float:
    contrast = measure_surroundings(image)[1]
    return float(np.median(contrast[contrast > min(_MIN_CONTRAST, contrast.max() / 2)]))


def flatten_illumination(values: np.ndarray, survey: np.ndarray, window: Window, contrast: float) -> np.ndarray:
    """Grey or RGB values of a window relative to their `measure_surroundings`, padded out to whole blocks.

    Exposure and slopes of light cancel. Contrast is brought halfway to the training images' `contrast`: all the way
    would turn the noise of a bare field into texture.
    """
    survey, window = _crop_blocks(survey, window)
    gain = 1 / np.sqrt(survey[1] * np.float32(contrast))
    scale, offset = (
        interpolate_blocks(gain / survey[0], window),
        interpolate_blocks(gain * (BLACK_LEVEL / survey[0] - 1), window),
    )
    if values.ndim == 3:
        scale, offset = scale[..., None], offset[..., None]
    return pad_to_stride(values) * scale + offset


def mirror_excluded(part: Micrograph) -> Micrograph:
    """Fill excluded pixels with the mirror image of their neighbours, as at the frame, before filtering."""
    if part.valid is None or part.valid.all():
        return part
    if not part.valid.any():
        return replace(part, pixels=np.zeros_like(part.pixels))
    numbers = np.arange(1, part.valid.size + 1, dtype=np.int32).reshape(part.shape)
    holes = np.array(np.nonzero(~part.valid))
    nearest = np.array(np.unravel_index(fill_from_nearest(numbers, ~part.valid)[*holes] - 1, part.shape))
    mirrored = (2 * nearest - holes + np.sign(holes - nearest)).clip(0, np.array(part.shape)[:, None] - 1)
    pixels = part.pixels.copy()
    pixels[*holes] = pixels[*np.where(part.valid[*mirrored], mirrored, nearest)]
    return replace(part, pixels=pixels)


def interpolate_blocks(blocks: np.ndarray, window: Window, step_px: int = 1) -> np.ndarray:
    """A map of blocks, interpolated at every `step_px` of a window that starts on a block, out to whole blocks."""
    blocks, window = _crop_blocks(blocks, window)
    factor = STRIDE // step_px
    rows, columns = (slice(part.start * factor, part.stop * factor) for part in get_block_window(window))
    return cv2.resize(blocks, None, fx=factor, fy=factor)[rows, columns]


def _crop_blocks(blocks: np.ndarray, window: Window) -> tuple[np.ndarray, Window]:
    """Only the blocks that interpolation over a window needs, and the window relative to them."""
    outer = add_margin(get_block_window(window), 1, blocks.shape[-2:]).outer
    rows, columns = (
        slice(part.start - at.start * STRIDE, part.stop - at.start * STRIDE)
        for part, at in zip(window, outer, strict=True)
    )
    return blocks[..., *outer], (rows, columns)


def get_block_window(window: Window) -> Window:
    rows, columns = (slice(part.start // STRIDE, -(-part.stop // STRIDE)) for part in window)
    return rows, columns
