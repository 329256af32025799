"""The automatic map of particles by a threshold, and the separation of those that touch."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window
from nital.kernels import compile_kernel
from nital.measure.nodularity import fill_particle_holes
from nital.segmentation.particles.brightness import choose_windows, interpolate_cells, sample_pixel_grid
from nital.segmentation.particles.segmenter import measure_particles
from nital.segmentation.threshold.shading import estimate_shading

type Tone = Literal["dark", "bright"]

_GAIN_CELL_SAMPLES = 16
_MIN_SEPARATION = 1.6  # of the two grey levels, in their summed deviations; a single peak gives about 1.3
_MIN_CONTRAST = 12  # grey levels
_MAX_WIRY_SHARE = 0.15
_MIN_RADIUS_PX = 2.5
_MAX_NECK_RATIO = 0.8  # of the smaller radius


@dataclass(frozen=True, eq=False)
class ThresholdPlan:
    """Particles lie on the `tone` side of `level`, after division by `gain`, which is for cells of `cell_px`."""

    image: Micrograph
    level: float
    tone: Tone
    gain: np.ndarray | None = None
    cell_px: int = 1

    def mark_particles(self, window: Window) -> np.ndarray:
        grey = self.image.read_window(window).to_grey8()
        if self.gain is not None:
            grey = cv2.divide(
                cv2.medianBlur(grey, 3), interpolate_cells(self.gain, self.cell_px, window), dtype=cv2.CV_8U
            )
        return grey > self.level if self.tone == "bright" else grey < self.level

    def classify(self, window: Window) -> np.ndarray:
        """1 for particle and 2 for matrix."""
        return np.uint8(2) - self.mark_particles(window)


def plan_threshold(image: Micrograph, level: float | None, tone: Tone | None) -> ThresholdPlan:
    """Without a `level`, it lies halfway between the image's two grey levels. Without a `tone`, it is the rarer one."""
    grid = sample_pixel_grid(image)
    if level is not None:
        return ThresholdPlan(image, level, tone or _choose_tone(grid.grey[grid.valid], level))
    gain = estimate_shading(Micrograph(grid.grey, 255.0, valid=grid.valid))
    shading = interpolate_cells(gain, _GAIN_CELL_SAMPLES, np.s_[0 : len(grid.grey), 0 : grid.grey.shape[1]])
    values = np.minimum(grid.grey / shading, 255)[grid.valid]
    if (level := _find_level_between_peaks(values) or _find_level_of_tail(values, tone)) is None:
        raise NotMeasurableError("No grey level separates particles from a matrix. Give --threshold.")
    return ThresholdPlan(image, level, tone or _choose_tone(values, level), gain, _GAIN_CELL_SAMPLES * grid.step)


def _find_level_between_peaks(values: np.ndarray) -> float | None:
    low, high = np.percentile(values, [0.1, 99.9])
    for _ in range(8):
        if (is_low := values <= (low + high) / 2).all():
            return None
        low, high = np.median(values[is_low]), np.median(values[~is_low])
    spread = values[is_low].std() + values[~is_low].std()
    return float(low + high) / 2 if high - low >= max(_MIN_CONTRAST, _MIN_SEPARATION * spread) else None


def _find_level_of_tail(values: np.ndarray, tone: Tone | None) -> float | None:
    """Small particles reach no common grey level, and only give the matrix's peak a long tail on one side."""
    low, middle, high = np.percentile(values, [0.5, 50, 99.5])
    end, other = (low, high) if (tone or ("dark" if low + high < 2 * middle else "bright")) == "dark" else (high, low)
    return float(middle + end) / 2 if abs(end - middle) > max(2 * _MIN_CONTRAST, 2.5 * abs(other - middle)) else None


def _choose_tone(values: np.ndarray, level: float) -> Tone:
    return "dark" if np.mean(values < level) <= 0.5 else "bright"


def check_outlines(plan: ThresholdPlan) -> None:
    """Raises `NotMeasurableError` where the threshold finds open rims or networks, which a split would shatter."""
    (window,) = choose_windows(plan.image, sample_pixel_grid(plan.image), 2048, 1)
    mask = fill_particle_holes(
        (plan.mark_particles(window) & plan.image.read_window(window).get_valid_mask()).view(np.uint8)
    )
    regions = measure_particles(cv2.connectedComponents(mask.view(np.uint8))[1])[1]
    is_wiry = (regions.solidity < 0.7) & (regions.area_px < 4 * regions.perimeter_px)  # under 8 pixels wide
    if regions.area_px[is_wiry].sum() > _MAX_WIRY_SHARE * regions.area_px.sum():
        raise NotMeasurableError("The threshold finds rims or networks, and no whole particles.")


def split_at_necks(mask: np.ndarray) -> np.ndarray:
    """int32 particles of a uint8 mask, split wherever they narrow between two wider parts."""
    depth = np.pad(cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE), 1)
    positions = np.flatnonzero(depth)
    labels = np.zeros(depth.size, np.int32)
    _flood_basins(depth.ravel(), positions[np.argsort(-depth.take(positions), kind="stable")], depth.shape[1], labels)
    return np.ascontiguousarray(labels.reshape(depth.shape)[1:-1, 1:-1])


@compile_kernel
def _flood_basins(depth: np.ndarray, order: np.ndarray, width: int, labels: np.ndarray) -> None:
    """A watershed of the flat `depth` from its peaks. Basins merge where they meet, unless that is at a neck."""
    parents, peaks, count = np.zeros(len(order) + 1, np.int32), np.zeros(len(order) + 1, np.float32), 0
    for position in order:
        own, highest = 0, np.float32(0)
        for offset in (-width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1):
            if labels[position + offset] and depth[position + offset] > highest:
                own, highest = labels[position + offset], depth[position + offset]
        if not own:
            count = own = count + 1
            parents[own], peaks[own] = own, depth[position]
        labels[position] = own
        for offset in (-width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1):
            first, second = own, labels[position + offset]
            while parents[first] != first:
                first = parents[first]
            while parents[second] != second:
                second = parents[second]
            younger = max(first, second)  # its peak is the lower
            neck = min(_MAX_NECK_RATIO * peaks[younger], peaks[younger] - 0.7)
            if second and (peaks[younger] < _MIN_RADIUS_PX or depth[position] >= neck):
                parents[younger] = min(first, second)
    number = 0
    for basin in range(1, count + 1):  # each parent precedes its children
        number += parents[basin] == basin
        parents[basin] = number if parents[basin] == basin else parents[parents[basin]]
    for position in order:
        labels[position] = parents[labels[position]]
