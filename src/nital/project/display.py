"""Pictures for the screen: tiles at any zoom, and thumbnails. Stretching the contrast changes only these."""

import math
from typing import Any

import cv2
import numpy as np

from nital.cache import LRUCache
from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile, split_tiles
from nital.io.reading import read_micrograph
from nital.io.writing import encode_picture
from nital.parallel import run_in_threads
from nital.project.catalog import ImageEntry
from nital.project.images import PIXELS_ONLY, ImageCache

TILE_PX = 512
_THUMBNAIL_PX = 256
_LEVEL_BYTES = 96 * 2**20
_MIN_CONTRAST = 0.35  # an image that spans less of its range than this is shown stretched from the start

type Range = tuple[float, float]


class TileRenderer:
    """Level n is the image downsampled by 2**n. Small levels are cached, and the others are read on request."""

    def __init__(self, images: ImageCache) -> None:
        self._images = images
        self._levels: LRUCache[np.ndarray] = LRUCache(3 * _LEVEL_BYTES, lambda level: level.nbytes)
        self._thumbnails: LRUCache[bytes] = LRUCache(2000)
        self._ranges: LRUCache[tuple[Range, Range]] = LRUCache(2000)

    def render_tile(
        self, entry: ImageEntry, level: int, column: int, row: int, display_range: Range
    ) -> tuple[bytes, str]:
        """The encoded tile and its format: lossless at full size."""
        image = self._images.read_original(entry)
        span = TILE_PX << level
        if not (0 <= column * span < image.shape[1] and 0 <= row * span < image.shape[0]):
            raise NitalError("That tile lies outside the image.")
        if level >= _get_first_cached_level(image):
            source, span, factor = self._get_level(entry, level), TILE_PX, 1
        else:
            source, factor = image.pixels, 1 << level
        pixels = _downsample(source[row * span : (row + 1) * span, column * span : (column + 1) * span], factor)
        suffix = "jpeg" if level else "png"
        return encode_picture(_stretch_contrast(pixels, image.white_level, display_range), suffix), suffix

    def get_ranges(self, entry: ImageEntry) -> tuple[Range, Range]:
        """As shares of the white level: the range to show at first, and the one that the values fill."""
        image = self._images.read_original(entry)
        level = max(_get_first_cached_level(image), math.ceil(math.log2(max(image.shape) / 2048)))
        return self._ranges.get(entry.key, lambda: _estimate_ranges(self._get_level(entry, level), image.white_level))

    def render_thumbnail(self, entry: ImageEntry) -> bytes:
        def render() -> bytes:
            image = read_micrograph(entry.ref, PIXELS_ONLY)
            if isinstance(image.pixels, np.ndarray):
                pixels = image.pixels
            else:
                pixels = self._get_level(entry, _get_first_cached_level(image))
            small = _downsample(pixels, max(1, max(pixels.shape) // _THUMBNAIL_PX))
            return encode_picture(
                _stretch_contrast(small, image.white_level, _estimate_ranges(small, image.white_level)[0]), "jpeg"
            )

        return self._thumbnails.get(entry.key, render)

    def _get_level(self, entry: ImageEntry, level: int) -> np.ndarray:
        image = self._images.read_original(entry)
        if level > _get_first_cached_level(image):
            return self._levels.get((entry.key, level), lambda: _downsample(self._get_level(entry, level - 1), 2))
        return self._levels.get((entry.key, level), lambda: _downsample_in_blocks(image.pixels, 1 << level))


def _get_first_cached_level(image: Micrograph) -> int:
    size = math.prod(image.pixels.shape) * image.pixels.dtype.itemsize
    return max(0, math.ceil(math.log(size / _LEVEL_BYTES, 4)))


def _downsample(pixels: np.ndarray, factor: int) -> np.ndarray:
    """Block means. An odd edge is padded, so that every level keeps the same grid."""
    if factor == 1:
        return pixels
    pad_rows, pad_columns = (-length % factor for length in pixels.shape[:2])
    if pad_rows or pad_columns:
        pixels = cv2.copyMakeBorder(pixels, 0, pad_rows, 0, pad_columns, cv2.BORDER_REPLICATE)
    return cv2.resize(pixels, (pixels.shape[1] // factor, pixels.shape[0] // factor), interpolation=cv2.INTER_AREA)


def _downsample_in_blocks(pixels: Any, factor: int) -> np.ndarray:
    if factor == 1:
        return np.asarray(pixels)
    small = np.empty((*(-(-length // factor) for length in pixels.shape[:2]), *pixels.shape[2:]), pixels.dtype)

    def downsample_tile(tile: Tile) -> None:
        target = tuple(slice(side.start // factor, -(-side.stop // factor)) for side in tile.core)
        small[target] = _downsample(pixels[tile.core], factor)

    run_in_threads(downsample_tile, split_tiles(pixels.shape, 4096, align=max(256, factor)))
    return small


def _estimate_ranges(pixels: np.ndarray, white_level: float) -> tuple[Range, Range]:
    step = 1 + max(pixels.shape) // 512
    low, high = (np.percentile(pixels[::step, ::step], (0.3, 99.7)) / white_level).tolist()
    value_range = (low, high) if high > low else (0.0, 1.0)
    return value_range if high - low < _MIN_CONTRAST else (0.0, 1.0), value_range


def _stretch_contrast(pixels: np.ndarray, white_level: float, display_range: Range) -> np.ndarray:
    low, high = (end * white_level for end in display_range)
    gain = 255 / max(high - low, 1e-6)
    return cv2.addWeighted(pixels, gain, pixels, 0, -low * gain, dtype=cv2.CV_8U)
