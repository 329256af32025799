"""Outlining dark particles at half their own contrast, so that blur and tone do not change their size."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, get_full_window
from nital.kernels import compile_kernel
from nital.measure.bands import skip_background
from nital.measure.labels import remap_labels
from nital.measure.regions import Regions, measure_regions
from nital.segmentation.particles.brightness import (
    METAL,
    PixelGrid,
    RelativeBrightness,
    choose_windows,
    estimate_brightness,
    sample_pixel_grid,
)
from nital.segmentation.particles.scratches import ScratchRule, erase_scratches, find_scratches

TILE_MARGIN_PX = 120
MIN_AREA_PX = 4

NEIGHBOURHOOD = np.ones((9, 9), np.uint8)
_RIM = np.ones((7, 7), np.uint8)
_NOISE_SIGMAS = 6
_MIN_METAL_GREY = 24
_MIN_STAIN_LEVEL = 0.42
_MIN_EDGE_SHARPNESS = 0.45  # share of a particle's contrast that its steepest edge covers within 4 pixels


@dataclass(frozen=True, eq=False)
class Surface:
    """What is decided from the whole image. `image.valid` leaves out mount and substrate."""

    image: Micrograph
    grid: PixelGrid
    brightness: RelativeBrightness

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.image.pixels, np.ndarray)

    def check_exposure(self) -> None:
        """Raises `NotMeasurableError` where no particle could stand out from the metal."""
        if (level := np.percentile(self.grid.grey[self.grid.valid], 90)) < _MIN_METAL_GREY:
            raise NotMeasurableError(f"The metal is too dark (grey level {level:.0f} of 255). Raise the exposure.")
        if np.mean(self.grid.grey[self.grid.valid] >= 254) > 0.995:
            raise NotMeasurableError("The image is clipped to white and shows no structure. Lower the exposure.")

    def read_relative(self, window: Window) -> np.ndarray:
        """See `RelativeBrightness.read`. The result is shared, so callers must not change it."""
        if self.is_in_memory:
            return np.ascontiguousarray(self._relative[window])
        return self.brightness.read(self.image, window)

    @cached_property
    def _relative(self) -> np.ndarray:
        return self.brightness.read(self.image, get_full_window(self.image.shape))

    def clear_mount_rim(self, mask: np.ndarray, window: Window) -> None:
        if self.image.valid is not None:
            clear_mask_rim(mask, np.asarray(self.image.valid[window]))

    def choose_sample_windows(self, side_px: int = 512) -> list[Window]:
        """The whole of a small image, and otherwise squares that are spread over the specimen."""
        area_px = math.prod(self.image.shape)
        if area_px <= 2 * side_px**2:
            return [get_full_window(self.image.shape)]
        return choose_windows(self.image, self.grid, side_px, min(2 + area_px // 2**22, 9))

    def clear_noise(self, level: float) -> float:
        """`level`, lowered as far as is needed for noise not to reach it."""
        return min(level, 1 - _NOISE_SIGMAS * self.brightness.noise)


def clear_mask_rim(mask: np.ndarray, valid: np.ndarray) -> None:
    """In place. The blurred edge of the mount is dark too, so a particle in the uint8 `mask` must reach past it."""
    mask &= cv2.dilate(mask & cv2.erode(valid.view(np.uint8), _RIM), _RIM) & valid


def survey_surface(image: Micrograph) -> Surface:
    grid = sample_pixel_grid(image)
    return Surface(image, grid, estimate_brightness(image, grid))


def mark_dark_pixels(
    surface: Surface, window: Window, core_level: float, scratch_rule: ScratchRule | None = None
) -> np.ndarray:
    """A uint8 mask of the pixels that lie near a core darker than `core_level`, and are at least half as dark as it."""
    relative = surface.read_relative(window)
    minimum = cv2.erode(relative, NEIGHBOURHOOD)
    levels = np.arange(256)
    limits = (levels + METAL) / 2 + METAL * surface.brightness.noise  # noise lowers the minimum by about 2 sigma
    table = np.where(levels < METAL * surface.clear_noise(core_level), np.ceil(limits), 0).astype(np.uint8)
    mask = np.less(relative, cv2.LUT(minimum, table)).view(np.uint8)
    if scratch_rule:
        erase_scratches(mask, find_scratches(relative, surface.clear_noise((1 + core_level) / 2 - 0.05), scratch_rule))
    surface.clear_mount_rim(mask, window)
    return mask


def label_particles(mask: np.ndarray, relative: np.ndarray, max_interior_level: float = 1) -> np.ndarray:
    """int32 eight-connected particles, without specks and stains.

    A stain is grey and has no sharp edge, or is lighter than `max_interior_level` where blur does not reach.
    """
    count, labels = cv2.connectedComponents(mask)
    areas, cores, slopes, interior_areas, interior_sums = _measure_contrast(labels, relative, count)
    is_kept = (cores < _MIN_STAIN_LEVEL * METAL) | (slopes >= _MIN_EDGE_SHARPNESS * (METAL - cores))
    is_kept &= (interior_areas < 0.1 * areas) | (interior_sums <= max_interior_level * METAL * interior_areas)
    is_kept &= areas >= MIN_AREA_PX
    if not is_kept[1:].all():
        remap_labels(labels, (np.cumsum(is_kept) * is_kept).astype(np.int32))
    return labels


def measure_particles(labels: np.ndarray) -> tuple[np.ndarray, Regions]:
    """`measure_regions` where label 0 is specimen, so only the frame cuts a particle."""
    return measure_regions(labels, np.broadcast_to(True, labels.shape))


@compile_kernel
def _measure_contrast(labels: np.ndarray, relative: np.ndarray, count: int) -> np.ndarray:
    """Rows by label: area, darkest value, largest rise within 4 pixels, and the interior's area and summed values."""
    rows, columns = labels.shape
    result = np.zeros((5, count), np.int64)
    result[1] = 255
    for y in range(rows):
        top, bottom = max(y - 2, 0), min(y + 2, rows - 1)
        following = 0
        while following < columns:
            x = skip_background(labels[y], following)
            label, following = labels[y, x], x + 1
            if label == 0:
                continue
            first, last = max(x - 2, 0), min(x + 2, columns - 1)
            value, left, right = np.int64(relative[y, x]), np.int64(relative[y, first]), np.int64(relative[y, last])
            up, down = np.int64(relative[top, x]), np.int64(relative[bottom, x])
            slope = max(max(left, right) - min(left, right, value), max(up, down) - min(up, down, value))
            result[0, label] += 1
            result[1, label] = min(result[1, label], value)
            result[2, label] = max(result[2, label], slope)
            if min(labels[y, first], labels[y, last], labels[top, x], labels[bottom, x]) > 0:
                result[3, label] += 1
                result[4, label] += value
    return result
