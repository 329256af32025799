"""Rows of parallel, evenly spaced arms at one scale, and the line across each that is parallel to its trunk."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from nital.analyses.dendrites.profiles import (
    BAND_PX,
    MIN_ARM_COUNT,
    PITCH_PX,
    compute_profiles,
    find_arm_centres,
    find_runs,
    scan_rows,
)
from nital.kernels import compile_kernel
from nital.measure.curves import split_runs

MAX_ARM_LENGTH = 6
"""In spacings. Longer ones are lamellae, laths or bands."""
MIN_AMPLITUDE_SHARE = 0.35
MAX_SLOPE = 0.9
MAX_PITCH_DEVIATION = 0.25
MAX_COVERED_SHARE, MAX_TRIAL_COUNT = 0.3, 3
_END_REACH, _LINE_REACH = 5, 16  # in spacings, along the arms and along the line
_SLOPE_PRIOR = 0.2
_MIN_PARALLELISM = np.cos(np.radians(18))
_WARP_FLAGS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


@dataclass(frozen=True, eq=False)
class Row:
    """`points` are (arms, 2) x and y, where the line crosses the middle of each arm. `sign` is 1 for bright arms."""

    points: np.ndarray
    score: float
    contrast: float
    sign: float
    arm_length_px: float = 0

    @property
    def spacing_px(self) -> float:
        return math.dist(self.points[0], self.points[-1]) / (len(self.points) - 1)

    @property
    def is_lamellar(self) -> bool:
        return self.arm_length_px > MAX_ARM_LENGTH * self.spacing_px

    def transform(self, factor: np.ndarray, origin: Sequence[int]) -> Row:
        """In the pixels of an image that is `factor` times as large, and in which this one starts at `origin`."""
        points = (self.points + 0.5) * factor - 0.5 + origin
        return replace(self, points=points, arm_length_px=self.arm_length_px * float(factor.mean()))


def find_rows(
    image: np.ndarray, min_contrast: float, min_score: float, angle_count: int, max_ratio: float, signs: Sequence[int]
) -> list[Row]:
    """Best first, in a float32 image that is NaN where excluded. Spacings are within `max_ratio` of `PITCH_PX`."""
    found = np.vstack([_scan_image(image, np.pi * step / angle_count, min_contrast) for step in range(angle_count)])
    spacings = np.hypot(*(found[:, 6:] - found[:, 4:6]).T) / (found[:, 3] - 1)
    found = found[(found[:, 0] >= min_score) & (np.abs(np.log(spacings / PITCH_PX)) <= math.log(max_ratio))]
    rows = [
        row for sign in signs for row in _iter_distinct_rows(image, found[found[:, 2] == sign], min_contrast, min_score)
    ]
    return sorted(rows, key=lambda row: -row.score)


def _iter_distinct_rows(image: np.ndarray, runs: np.ndarray, min_contrast: float, min_score: float) -> Iterator[Row]:
    """Many runs cross one row. The best that can be aligned stands for it, out of the first `MAX_TRIAL_COUNT`."""
    is_covered, failures = np.zeros(image.shape, np.uint8), np.zeros(image.shape, np.uint8)

    def is_new(row: Row) -> bool:
        x, y = row.points.astype(int).clip(0, np.subtract(image.shape[::-1], 1)).T
        return bool(is_covered[y, x].mean() < MAX_COVERED_SHARE and failures[y, x].mean() < MAX_TRIAL_COUNT - 0.5)

    for score, contrast, sign, arm_count, *ends in runs[np.argsort(-runs[:, 0], kind="stable")].tolist():
        shares = np.arange(arm_count) / (arm_count - 1)
        run = Row(ends[:2] + np.outer(shares, np.subtract(ends[2:], ends[:2])), score, contrast, sign)
        if not is_new(run):
            continue
        row, axis = _align_row(image, run, min_contrast)
        if row and row.score >= min_score and is_new(row):
            yield row
            for one in run, row:
                cv2.fillConvexPoly(is_covered, _outline_row(one, axis), [1])
        else:
            left, top, width, height = cv2.boundingRect(corners := _outline_row(run, axis).clip(0))
            if (part := failures[top : top + height, left : left + width]).size:
                cv2.add(part, cv2.fillConvexPoly(np.zeros_like(part), corners - (left, top), [1]), part)


def _outline_row(row: Row, axis: np.ndarray) -> np.ndarray:
    """The int32 corners of the parallelogram that its arms cover."""
    side, (start, end) = max(row.arm_length_px / 2, 0.6 * PITCH_PX) * axis, row.points[[0, -1]]
    margin = (end - start) / (2 * len(row.points))
    return np.array([start - margin - side, end + margin - side, end + margin + side, start - margin + side], np.int32)


def _scan_image(image: np.ndarray, angle: float, min_contrast: float) -> np.ndarray:
    """(runs, 8) along that direction: score, contrast, sign, arm count, and x and y of the first and the last arm."""
    along, size = np.array([math.cos(angle), math.sin(angle)]), np.array(image.shape[::-1])
    axes = np.array([along, along[::-1] * (-1, 1)])
    shape = np.ceil(np.abs(axes) @ size).astype(int)
    origin = (size - 1) / 2 - (shape - 1) / 2 @ axes
    rotated = cv2.warpAffine(
        image, np.column_stack([*axes, origin]), shape.tolist(), flags=_WARP_FLAGS, borderValue=np.nan
    )
    runs = scan_rows(*compute_profiles(rotated), min_contrast)
    return np.hstack([runs[:, :4], origin + runs[:, [5, 4]] @ axes, origin + runs[:, [6, 4]] @ axes])


def _sample_band(
    image: np.ndarray, centre: np.ndarray, step: np.ndarray, axis: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """Columns along `step` and rows along `axis`, to `reach` (columns, rows) on each side of `centre`."""
    matrix = np.column_stack([step, axis, centre - reach @ [step, axis]])
    return cv2.warpAffine(image, matrix, (2 * reach + 1).tolist(), flags=_WARP_FLAGS, borderValue=np.nan)


def _align_row(image: np.ndarray, row: Row, min_contrast: float) -> tuple[Row | None, np.ndarray]:
    """The row counted again along the middle of its arms, parallel to its trunk; and the arms' direction."""
    span = row.points[-1] - row.points[0]
    step, centre = span / np.hypot(*span), row.points.mean(0)
    normal, half_length = step[::-1] * (-1, 1), int(np.hypot(*span) / 2) + 1
    down, across = np.gradient(_sample_band(image, centre, step, normal, np.array([half_length, BAND_PX // 2 + 1])))
    # Round sections show no direction, and are then taken as square to the row.
    shear = -np.nansum(down * across) / (np.nansum(across * across) + 1e-6)
    axis = (normal + shear * step) / math.hypot(1, shear)
    reach = np.array([max(half_length + 2 * PITCH_PX, _LINE_REACH * PITCH_PX), _END_REACH * PITCH_PX])
    counted: Row | None = row
    for is_last in (False, False, True):
        band = _sample_band(image, centre, step, axis, reach)
        means, squares, filtered = (
            one[BAND_PX // 2] for one in compute_profiles(band[reach[1] - BAND_PX // 2 :][:BAND_PX])
        )
        centres = find_arm_centres(filtered, row.sign)
        runs = find_runs(means, squares, centres, row.sign, min_contrast)
        runs = runs[
            (centres[runs[:, 1].astype(int)] < reach[0] + PITCH_PX)
            & (centres[runs[:, 2].astype(int)] > reach[0] - PITCH_PX)
        ]
        if not len(runs):
            break
        score, first, last, contrast = runs[runs[:, 0].argmax()]
        if len(columns := _select_even_arms(centres[int(first) : int(last) + 1])) < MIN_ARM_COUNT:
            break
        # An end arm's outer side may merge with what lies beyond the row, so it is placed from its inner gap.
        gaps = find_arm_centres(filtered, -row.sign)
        if len(gaps := gaps[(gaps > columns[0]) & (gaps < columns[-1])]) == len(columns) - 1:
            half_pitch = (gaps[-1] - gaps[0]) / (2 * len(gaps) - 2)
            columns = np.r_[gaps[0] - half_pitch, columns[1:-1], gaps[-1] + half_pitch]
        score *= len(columns) / (last - first + 1)
        slope, offset = _fit_trunk(row.sign * band, columns, float(step @ axis))
        counted = Row(
            centre + np.outer(columns - reach[0], step), score, contrast, row.sign, _measure_arm_length(band, columns)
        )
        if is_last or (abs(slope) < 0.03 and abs(offset) < 2):
            break
        centre, step = counted.points.mean(0) + offset * axis, (step + slope * axis) / np.hypot(*(step + slope * axis))
    if counted is None or counted is row:
        return None, axis
    is_oblique = abs(step @ axis) > MAX_SLOPE / math.hypot(1, MAX_SLOPE)
    return None if is_oblique or counted.arm_length_px < BAND_PX / 2 else counted, axis


def _select_even_arms(columns: np.ndarray) -> np.ndarray:
    """The longest stretch without a step out of line, which spans fused arms or ends at a stray section."""
    pitches = np.diff(columns)
    is_even = np.abs(pitches / median(pitches.tolist()) - 1) <= MAX_PITCH_DEVIATION
    longest = max(split_runs(is_even), key=lambda run: run.stop - run.start, default=slice(0, 0))
    return columns[longest.start : longest.stop + 1]


def _fit_trunk(band: np.ndarray, columns: np.ndarray, obliquity: float) -> tuple[float, float]:
    """In the band's rows and columns: the slope of the trunk, and the middle of the gaps."""
    ends, is_closed = _find_gap_ends(band, np.rint(columns).astype(np.int64))
    ends, across = ends - len(band) / 2, (columns[1:] + columns[:-1]) / 2 - columns.mean()
    first, second = np.nonzero(across[:, None] < across)
    slopes, weights = [-obliquity], [_SLOPE_PRIOR**-2]
    for side, closed in zip(ends, is_closed, strict=True):
        fitted = median(((side[second] - side[first]) / (across[second] - across[first])).tolist())
        residuals = side - fitted * across
        # Gaps that a trunk closes end on a line parallel to it. Tips taper, and stop at other dendrites.
        spread = np.hypot(np.abs(residuals - median(residuals.tolist())).mean() * 1.5, 0.1 * PITCH_PX)
        variance = spread**2 / (len(across) * across.var()) + (0.03 if closed.mean() > 0.7 else 0.4) ** 2
        slopes.append(fitted)
        weights.append(1 / variance)
    slope = float(np.average(slopes, weights=weights))
    low, high = map(median, (ends - slope * across).tolist())
    return slope, (low + high) / 2


def _measure_arm_length(band: np.ndarray, columns: np.ndarray) -> float:
    """The rows of the band over which the row's period persists, whatever its phase, so that curved arms count whole.

    Arms that run out of sight at both ends have no known length, and get twice the band's.
    """
    samples = np.arange(math.ceil(columns[0]), math.ceil(columns[-1]))
    wave = np.exp(2j * np.pi * np.interp(samples, columns, np.arange(len(columns))))
    amplitudes, middle = np.abs(band[:, samples] @ (wave - wave.mean())), len(band) // 2
    is_faded = ~(amplitudes > MIN_AMPLITUDE_SHARE * amplitudes[middle - 2 : middle + 3].mean())
    is_faded[[0, -1]] = True
    low, high = middle - is_faded[middle::-1].argmax(), middle + is_faded[middle:].argmax()
    return 2 * len(band) if np.isnan(amplitudes[[low, high]]).all() else float(high - low)


@compile_kernel
def _find_gap_ends(band: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(2, gaps): the end rows of each gap between the arms at `columns`, and whether solid closes it there."""
    middle, gap_count = len(band) // 2, len(columns) - 1
    ends, is_closed = np.zeros((2, gap_count)), np.zeros((2, gap_count), np.bool_)
    for gap in range(gap_count):
        left, right = columns[gap], columns[gap + 1]
        arms, floors = np.minimum(band[:, left], band[:, right]), band[:, left].copy()
        for column in range(left + 1, right):
            floors = np.minimum(floors, band[:, column])
        level = arms[middle - BAND_PX // 2 : middle + BAND_PX // 2 + 1].mean()
        contrast = level - floors[middle - BAND_PX // 2 : middle + BAND_PX // 2 + 1].mean()
        for side in range(2):
            # The end is where the sum of the contrast's excess peaks, so that a short break does not end the gap.
            sign, total, best, end = 2 * side - 1, 0.0, 0.0, middle + side - 1
            row = end
            while 0 <= row < len(band) and total > best - contrast:
                is_solid = arms[row] > level - 0.6 * contrast
                total += min(arms[row] - floors[row], contrast) * is_solid - 0.45 * contrast
                if total > best:
                    best, end = total, row
                row += sign
            ends[side, gap] = end + side
            beyond = min(max(end + 3 * sign, 0), len(band) - 1)
            is_closed[side, gap] = floors[beyond] > level - 0.35 * contrast
    return ends, is_closed


def count_dendrites(lines: Sequence[np.ndarray], reach_px: float) -> int:
    """Parallel lines whose arms are within `reach_px` are one dendrite, which has at most two."""
    owners = np.repeat(np.arange(len(lines)), list(map(len, lines)))
    directions = np.array([(line[-1] - line[0]) / math.dist(line[0], line[-1]) for line in lines])
    first, second = owners[cKDTree(np.vstack(lines)).query_pairs(reach_px, output_type="ndarray")].T
    is_parallel = np.abs((directions[first] * directions[second]).sum(1)) > _MIN_PARALLELISM
    links = coo_array((is_parallel[is_parallel], (first[is_parallel], second[is_parallel])), (len(lines), len(lines)))
    return int(((np.bincount(connected_components(links, directed=False)[1]) + 1) // 2).sum())
