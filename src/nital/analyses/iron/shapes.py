"""The search for the grey level at which an image shows the shapes of graphite: discs, or smooth bands."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from nital.measure.nodularity import fill_particle_holes, mark_nodules
from nital.segmentation.particles.segmenter import (
    measure_particles,
)

PLAIN_SCORE = 2
"""Above this, nodules are beyond doubt."""

VIEW_PX = 1000
MAX_GRAPHITE_TONE = 0.5  # of the matrix's brightness
_MIN_NODULE_SHARE = 0.03  # of the area. Chance shapes in other materials cover up to 2%.
_MIN_COHERENCE = 0.48  # of the edges of bands. It is about 0.35 for a random texture.


@dataclass(frozen=True)
class Shapes:
    """The pixels darker than `level` after a median filter of `median_px`, and how much they resemble graphite.

    `score` is 1 or more for graphite. `tone` is their grey level, and `size_px` a nodule's diameter or a band's width.
    """

    score: float
    is_nodular: bool
    level: float
    median_px: int
    tone: float
    size_px: float


def find_shapes(relative: np.ndarray, valid: np.ndarray) -> Shapes | None:
    """The most graphite-like of several thresholds; None if none is dark enough."""
    zoom = min(1, VIEW_PX / np.sqrt(relative.size))
    view = cv2.resize(relative, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    valid = cv2.resize(valid.view(np.uint8), view.shape[::-1], interpolation=cv2.INTER_NEAREST).view(bool)
    smoothed, found = {size: cv2.medianBlur(view, size) for size in (5, 1)}, []
    # The last is for ferrite that is only a thin ring about each nodule.
    for size, (share, percentile) in product(smoothed, [(0.5, 85), (0.3, 85), (0.5, 99)]):
        smooth = smoothed[size]
        low, high = np.percentile(smooth[::3, ::3][valid[::3, ::3]], [0.3, percentile])
        mask = (smooth < (level := low + share * (high - low))).view(np.uint8)
        if not mask.any() or (percentile > 85 and mask.mean() < 0.5):
            continue
        labels = cv2.connectedComponents(fill_particle_holes(mask).view(np.uint8))[1]
        numbers, regions = measure_particles(labels)
        is_nodule = mark_nodules(regions) & (regions.diameter_px > 7)
        is_nodule[is_nodule] = regions[is_nodule].solidity > 0.86
        nodules, median_px = regions[is_nodule], int(size / zoom) | 1
        if len(nodules):
            in_nodule = (
                np.bincount(numbers[is_nodule], minlength=numbers.max() + 1).astype(bool).take(labels.astype(int))
            )
            scores = np.minimum(nodules.area_px / valid.sum() / _MIN_NODULE_SHARE, 1 / 4)
            tone = float(np.median(smooth[in_nodule]))
            size_px = float(np.average(nodules.diameter_px, weights=scores)) / zoom
            if tone < MAX_GRAPHITE_TONE * high:
                found.append(Shapes(scores.sum(), True, level, max(median_px, 3), tone, size_px))
        if found and found[-1].score > PLAIN_SCORE:
            break
        if percentile > 85:
            continue
        width_px = float(np.average(2 * regions.area_px / regions.perimeter_px, weights=regions.area_px))
        tone = float(np.percentile(smooth[mask.view(bool)], 25))
        if tone < MAX_GRAPHITE_TONE * np.median(smooth[::3, ::3][mask[::3, ::3] == 0]) and 0.025 < mask.mean() < 0.35:
            score = _measure_coherence(smooth, mask.view(bool), width_px) / _MIN_COHERENCE
            score -= np.interp(width_px, [1.2, 1.8, 4, 6], [1, 0.15, 0.15, 0])  # any fine line is fairly straight
            found.append(
                Shapes(score, False, level, min(median_px, int(width_px / zoom / 1.5) | 1), tone, width_px / zoom)
            )
    return max(found, key=lambda one: one.score, default=None)


def _measure_coherence(grey: np.ndarray, mask: np.ndarray, width_px: float) -> float:
    """How parallel the edges about `mask` are, from 0 to 1, less a part for banding over the whole field."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.7)
    x, y = cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1)
    step = max(1, int(width_px / 2))
    tensor = cv2.resize(
        cv2.merge([x * x - y * y, 2 * x * y, x * x + y * y]),
        None,
        fx=1 / step,
        fy=1 / step,
        interpolation=cv2.INTER_AREA,
    )
    weights = cv2.resize(mask.astype(np.float32), tensor.shape[1::-1], interpolation=cv2.INTER_AREA)
    local, total = cv2.GaussianBlur(tensor, (0, 0), max(width_px, 2.5) / step), tensor.sum((0, 1))
    coherence = np.average(np.hypot(local[..., 0], local[..., 1]) / (local[..., 2] + 1e-3), weights=weights)
    return float(coherence - 0.4 * np.hypot(*total[:2]) / total[2])
