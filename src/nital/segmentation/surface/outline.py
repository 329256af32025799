"""Baselines: smooth curves along the clearest long boundary in a reduced copy of the image.

Any interface of the section will do, because the others are then sought on both sides of it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from nital.image.micrograph import Micrograph, to_rgb
from nital.image.resampling import resample_image
from nital.measure.curves import compute_arc_length, resample_curve, smooth_curve, split_runs

OVERVIEW_AREA_PX = 80_000
MIN_OVERVIEW_SIDE_PX = 64
MIN_REGION_SHARE = 0.015
MIN_SCORE = 1.2
MIN_REGION_DEPTH_PX = 3.5
MIN_BAND_HALF_WIDTH = 0.06
"""Of the field's size. A narrower band is a crack, a gap or a thin layer, and not the mount."""
MAX_BASELINE_COUNT = 8
MAX_ROUGHNESS, MAX_SLOPE_CHANGE = 0.025, 1.0
"""Of a boundary that is replaced by a parabola; the roughness is relative to its length."""
_FRAME_PX = 2  # a thin border around the picture is no boundary
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Baseline:
    points: np.ndarray
    is_closed: bool

    @property
    def length(self) -> float:
        return float(compute_arc_length(self.points)[-1])


@dataclass(frozen=True, eq=False)
class Outline:
    """`baselines` are in image pixels. `distance_px` is to the nearest of them, on a grid of `step_px`.

    `face_count` includes the baselines beyond `MAX_BASELINE_COUNT`.
    """

    baselines: list[Baseline]
    distance_px: np.ndarray
    step_px: int
    face_count: int


def find_outline(image: Micrograph, is_single: bool = False) -> Outline | None:
    """None if no boundary divides the image into large regions of different appearance.

    With `is_single`, only the longest baseline is kept, so that its strip reaches past the others.
    """
    step = _get_step_px(image.shape)
    if min(image.shape) < 32:
        return None
    features = _compute_features(image, step)
    candidates = [
        _score_region(region, feature) for feature in features for region in _iter_regions(feature, features[0])
    ]
    score, baselines = max(candidates, key=lambda candidate: candidate[0], default=(0, []))
    if score < MIN_SCORE:
        return None
    baselines = sorted(baselines, key=lambda baseline: -baseline.length)[: 1 if is_single else None]
    baselines = [_straighten_baseline(baseline, features[0].shape) for baseline in baselines]
    return _build_outline(baselines, features[0].shape, step)


def build_straight_outline(shape: tuple[int, int], point: np.ndarray, normal: np.ndarray) -> Outline:
    """Along the line through `point` (x, y) that has this unit `normal`."""
    step = _get_step_px(shape)
    overview_shape = -(-shape[0] // step), -(-shape[1] // step)
    line = _draw_parabola(overview_shape, point / step, normal[::-1] * (1, -1), np.zeros(1))
    return _build_outline([line], overview_shape, step)


def _get_step_px(shape: tuple[int, int]) -> int:
    return max(1, min(round(math.sqrt(math.prod(shape) / OVERVIEW_AREA_PX)), min(shape) // MIN_OVERVIEW_SIDE_PX))


def _build_outline(baselines: list[Baseline], shape: tuple[int, ...], step: int) -> Outline:
    canvas = np.ones(shape, np.uint8)
    for baseline in baselines:
        cv2.polylines(canvas, [np.rint(baseline.points).astype(np.int32)], baseline.is_closed, 0)
    return Outline(
        [
            Baseline((baseline.points + 0.5) * step - 0.5, baseline.is_closed)
            for baseline in baselines[:MAX_BASELINE_COUNT]
        ],
        step * cv2.distanceTransform(canvas, cv2.DIST_L2, cv2.DIST_MASK_PRECISE),
        step,
        len(baselines),
    )


def _compute_features(image: Micrograph, step: int) -> list[np.ndarray]:
    """uint8 maps at 1 / `step`: brightness at two scales, texture and, if there is any, colour."""
    fine = resample_image(image, Fraction(1, max(1, step // 2))).read_window(np.s_[:, :])
    pixels = cv2.cvtColor(to_rgb(fine.to_uint8()), cv2.COLOR_RGB2YCrCb)
    grey = np.ascontiguousarray(pixels[..., 0])
    size = tuple(-(-length // step) for length in image.shape[::-1])
    texture = cv2.convertScaleAbs(cv2.Laplacian(cv2.GaussianBlur(grey, (0, 0), 0.8), cv2.CV_16S), alpha=6)
    channels = cv2.resize(np.dstack([pixels, texture]), size, interpolation=cv2.INTER_AREA)
    if fine.valid is not None:
        is_excluded = cv2.resize(np.uint8(255) * ~fine.valid, size, interpolation=cv2.INTER_AREA)
        is_excluded = cv2.dilate(is_excluded, _SQUARE) > 0
        if not is_excluded.all():
            channels = channels[tuple(distance_transform_edt(is_excluded, return_distances=False, return_indices=True))]
    grey, red, blue, texture = cv2.split(channels)
    features = [cv2.medianBlur(grey, 15), cv2.medianBlur(grey, 5), cv2.medianBlur(cv2.blur(texture, (3, 3)), 11)]
    return features + [cv2.medianBlur(chroma, 7) for chroma in (red, blue) if chroma.std() > 2]


def _iter_regions(feature: np.ndarray, grey: np.ndarray) -> Iterator[np.ndarray]:
    """For each threshold and side of it, the largest component, and dark ones like it, as on both sides of a sheet."""
    min_area = MIN_REGION_SHARE * feature.size
    middle = compute_otsu_threshold(feature)
    parts = [part for part in (feature[feature <= middle], feature[feature > middle]) if part.size > 2 * min_area]
    for threshold in {middle, *(compute_otsu_threshold(part) for part in parts if part.std() > 3)}:
        for is_dark, mask in enumerate((feature > threshold, feature <= threshold)):
            _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
            areas = np.append(0, stats[1:, cv2.CC_STAT_AREA])
            if areas.max() < min_area:
                continue
            levels = np.bincount(np.asarray(labels, np.int32).ravel(), grey.ravel()) / np.maximum(areas, 1)
            is_kept = (areas >= min_area / 2) & is_same_level(levels, levels[areas.argmax()])
            # Two bright areas may be the mount and a coating, with only a gap between them.
            is_kept &= bool(is_dark) | (areas == areas.max())
            _, labels, stats, _ = cv2.connectedComponentsWithStats((~is_kept).take(labels).view(np.uint8))
            is_inside = stats[:, cv2.CC_STAT_AREA] < min_area
            is_inside[0] = True
            if not is_inside.all():
                yield is_inside.take(labels).view(np.uint8)


def is_same_level(first: np.ndarray | float, second: float) -> np.ndarray:
    """Whether two grey levels (0 to 255) could be one material under uneven light."""
    return np.abs(first - second) < 8 + 0.12 * np.minimum(first, second)


def compute_otsu_threshold(values: np.ndarray) -> float:
    """Halfway between the means of Otsu's two classes, which is well defined for a noise-free image too."""
    threshold = cv2.threshold(values.reshape(1, -1), 0, 1, cv2.THRESH_OTSU)[0]
    is_high = values > threshold
    return float(values[is_high].mean() + values[~is_high].mean()) / 2 if 0 < is_high.mean() < 1 else threshold


def _score_region(region: np.ndarray, feature: np.ndarray) -> tuple[float, list[Baseline]]:
    """High for a uniform region with a long, smooth boundary and one other material along it."""
    rim = cv2.dilate(region, np.ones((7, 7), np.uint8)) - cv2.dilate(region, _SQUARE)
    inner_rim = cv2.erode(region, _SQUARE) - cv2.erode(region, np.ones((9, 9), np.uint8))
    (level, spread), (outer, outer_spread), (inner, _) = (
        np.ravel(cv2.meanStdDev(feature, mask=mask)) for mask in (region, rim, inner_rim)
    )
    # The mount is plain, but the metal beside it may have any structure.
    separation = abs(inner - outer) / (spread + outer_spread / 2 + 4)
    if separation < MIN_SCORE or not inner_rim.any():
        return 0, []
    size = min(math.sqrt(region.size), 2 * min(region.shape))
    boundaries = [boundary for boundary in _iter_boundaries(region) if boundary.length > 0.2 * size]
    smoothed = [(_smooth_boundary(boundary, size), boundary.length) for boundary in boundaries]
    smoothed = [pair for pair in smoothed if _has_surface_shape(pair[0], min(region.shape))]
    baselines = [baseline for baseline, _ in smoothed]
    length = sum(baseline.length for baseline in baselines)
    if not baselines or np.count_nonzero(region) < MIN_REGION_DEPTH_PX * length:
        return 0, []
    frame_contact = region[[0, -1]].sum() + region[:, [0, -1]].sum()
    is_band = not baselines[0].is_closed and frame_contact < 0.3 * length
    if is_band and np.count_nonzero(region) < MIN_BAND_HALF_WIDTH * size * length:
        return 0, []
    # The mount has no like in the specimen, whereas a large grain has.
    recurrence = np.mean(np.abs(feature[region == 0] - level) < min(2 * spread + 4, abs(inner - outer) / 2))
    separation *= max(0, 1 - 2 * recurrence)
    smoothness = min(1, length / sum(raw_length for _, raw_length in smoothed))
    return separation * smoothness**3 * min(1, length / min(region.shape)), baselines


def _has_surface_shape(baseline: Baseline, side: int) -> bool:
    """Whether it is convex, as a wire is, or crosses much of the field without meandering."""
    points = baseline.points.astype(np.float32)
    if baseline.is_closed:
        return cv2.contourArea(points) > 0.96 * cv2.contourArea(cv2.convexHull(points))
    chord = math.dist(points[0], points[-1])
    return chord > 0.6 * side and baseline.length < 2 * chord


def _iter_boundaries(region: np.ndarray) -> Iterator[Baseline]:
    """The region's contours without their parts along the frame."""
    for contour in cv2.findContours(region, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        points = contour[:, 0].astype(float)
        is_inner = ((points > _FRAME_PX) & (points < np.subtract(region.shape[::-1], 1 + _FRAME_PX))).all(1)
        if is_inner.all():
            yield Baseline(points, True)
            continue
        points, is_inner = (np.roll(values, -is_inner.argmin(), 0) for values in (points, is_inner))
        yield from (Baseline(points[run], False) for run in split_runs(is_inner))


def _smooth_boundary(boundary: Baseline, size: float) -> Baseline:
    """The smoothest curve that still follows the shape of the part, such as a thread."""
    points = resample_curve(boundary.points, 2, boundary.is_closed)
    for sigma in size * np.array([0.05, 0.025, 0.012]):
        smoothed = smooth_curve(points, min(sigma, len(points) / 12), boundary.is_closed)
        distances = np.hypot(*(smoothed - points).T)
        if np.quantile(distances, 0.8) < 0.03 * size:
            break
    # Detours round filler or pearlite would bend the normals, so the curve is fitted again without them.
    for _ in range(2):
        is_kept = distances <= 2 * np.median(distances) + 1
        is_kept[[0, -1]] = True
        if is_kept.all():
            break
        points = resample_curve(points[is_kept], 2, boundary.is_closed)
        smoothed = smooth_curve(points, min(sigma, len(points) / 12), boundary.is_closed)
        distances = np.hypot(*(smoothed - points).T)
    return Baseline(smoothed, boundary.is_closed)


def _straighten_baseline(baseline: Baseline, shape: tuple[int, ...]) -> Baseline:
    """A parabola from frame to frame, where one fits: its normals do not follow the roughness of one interface."""
    if baseline.is_closed:
        return baseline
    centre = baseline.points.mean(0)
    tangent = np.linalg.eigh(np.cov(baseline.points.T))[1][:, 1]
    along, across = ((baseline.points - centre) @ axis for axis in (tangent, tangent[::-1] * (-1, 1)))
    for degree, tolerance in (1, 0.012), (2, MAX_ROUGHNESS):
        weights = np.ones(len(along))
        for _ in range(4):
            coefficients = np.polyfit(along, across, degree, w=weights)
            distances = np.abs(across - np.polyval(coefficients, along))
            weights = 1 / (1 + (distances / (2 * np.median(distances) + 0.5)) ** 2)
        is_gentle = np.ptp(np.polyval(np.polyder(coefficients), along)) < MAX_SLOPE_CHANGE
        if is_gentle and np.quantile(distances, 0.75) < tolerance * min(np.ptp(along), 2 * min(shape)):
            return _draw_parabola(shape, centre, tangent, coefficients)
    return baseline


def _draw_parabola(
    shape: tuple[int, ...], centre: np.ndarray, tangent: np.ndarray, coefficients: np.ndarray
) -> Baseline:
    """Its part within a frame of `shape`."""
    along = np.arange(-math.hypot(*shape), math.hypot(*shape), 0.5)
    points = centre + np.outer(along, tangent) + np.outer(np.polyval(coefficients, along), tangent[::-1] * (-1, 1))
    runs = split_runs(((points > -0.5) & (points < np.subtract(shape[::-1], 0.5))).all(1))
    return Baseline(points[max(runs, key=lambda run: run.stop - run.start)], False)
