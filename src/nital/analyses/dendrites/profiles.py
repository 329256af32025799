"""Runs of evenly spaced bright arms along the rows of an image in which their spacing is about `PITCH_PX`."""

import math

import cv2
import numpy as np

from nital.kernels import compile_kernel

PITCH_PX = 8
MIN_ARM_COUNT = 5
BAND_PX = 7
"""The width, along the arms, over which a profile is averaged."""
CHANCE_COHERENCE, COHERENCE_WEIGHT = 0.6, 3.0
CHANCE_PITCH_CHANGE, PITCH_WEIGHT = 0.15, 4.0
CHANCE_UNEVENNESS, EVENNESS_WEIGHT = 0.2, 4.0
CHANCE_DEPTH_CHANGE = 0.3
"""Each gap adds to a run's score what it gains over these values, which are usual between any two blobs."""
MAX_SCORE_LOSS = 1.0
MIN_OUTER_DROP = 0.2
"""Of a gap's depth. The background beside a row is no arm, since it has no outer side."""

_BAND = np.full((BAND_PX, 1), 1 / BAND_PX, np.float32)


def compute_profiles(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of a float32 image with NaN outside: the mean over each band, its mean square, and the band-passed mean."""
    means, squares = (cv2.filter2D(values, -1, _BAND) for values in (image, image * image))
    # The wide blur skips NaN, or an arm next to the frame would be lost.
    is_known = np.isfinite(means)
    totals, weights = (
        cv2.GaussianBlur(values, (13, 1), 3.5) for values in (np.where(is_known, means, 0), is_known.astype(np.float32))
    )
    return means, squares, cv2.GaussianBlur(means, (3, 1), 0.8) - totals / (weights + np.float32(1e-9))


@compile_kernel
def find_arm_centres(filtered: np.ndarray, sign: float) -> np.ndarray:
    """The middle of each lobe of that `sign`, which a flat arm has too."""
    centres, count, start = np.empty(len(filtered)), 0, np.nan
    for index in range(1, len(filtered)):
        before, after = sign * filtered[index - 1], sign * filtered[index]
        if math.isnan(before + after):
            start = np.nan
        elif (before > 0) != (after > 0):
            crossing = index - 1 + before / (before - after)
            if before > 0 and not math.isnan(start):
                centres[count], count = (start + crossing) / 2, count + 1
            start = crossing
    return centres[:count]


@compile_kernel
def _measure_gap(
    means: np.ndarray, squares: np.ndarray, sign: float, start: float, stop: float
) -> tuple[float, float, float]:
    """Its depth, the share of its variance that the mean profile explains, and the deviation along its rougher arm."""
    left, right = int(start + 0.5), int(stop + 0.5)
    total = explained = square = 0.0
    floor = np.inf
    for index in range(left, right):
        total, explained, square = total + means[index], explained + means[index] ** 2, square + squares[index]
        floor = min(floor, sign * means[index])
    offset = total**2 / max(right - left, 1)
    depth = min(sign * means[left], sign * means[right]) - floor
    variance = max(squares[left] - means[left] ** 2, squares[right] - means[right] ** 2, 0.0)
    return depth, (explained - offset) / (square - offset + 1e-3), math.sqrt(variance)


@compile_kernel
def _has_outer_side(means: np.ndarray, sign: float, centre: float, step: int, depth: float) -> bool:
    column = int(centre + 0.5)
    for offset in range(1, PITCH_PX + 1):
        index = min(max(column + step * offset, 0), len(means) - 1)
        if sign * (means[column] - means[index]) > MIN_OUTER_DROP * depth:
            return True
    return False


@compile_kernel
def find_runs(means: np.ndarray, squares: np.ndarray, centres: np.ndarray, sign: float, min_depth: float) -> np.ndarray:
    """(runs, 4): the score, the first and last index into `centres`, and the mean depth of the gaps."""
    runs, run_count, depths = np.empty((len(centres) // MIN_ARM_COUNT + 1, 4)), 0, np.zeros(len(centres))
    first = last = 0
    total = best = 0.0
    for index in range(len(centres)):
        pitch = centres[index + 1] - centres[index] if index + 1 < len(centres) else 0.0
        is_gap = 0.55 * PITCH_PX < pitch < 1.8 * PITCH_PX
        if is_gap:
            depths[index], coherence, deviation = _measure_gap(means, squares, sign, centres[index], centres[index + 1])
            is_gap = depths[index] > min_depth
            is_gap = is_gap and (index > first or _has_outer_side(means, sign, centres[index], -1, depths[index]))
        if is_gap:
            total += COHERENCE_WEIGHT * (coherence - CHANCE_COHERENCE)
            total += EVENNESS_WEIGHT * (CHANCE_UNEVENNESS - deviation / depths[index])
            if index > first:
                change = math.log(pitch * (index - first) / (centres[index] - centres[first]))
                total += PITCH_WEIGHT * (CHANCE_PITCH_CHANGE - abs(change))
                total += CHANCE_DEPTH_CHANGE - abs(math.log(depths[index] / depths[index - 1]))
            if total > best and _has_outer_side(means, sign, centres[index + 1], 1, depths[index]):
                best, last = total, index + 1
        if not is_gap or total <= 0 or total < best - MAX_SCORE_LOSS:
            if last - first >= MIN_ARM_COUNT - 1:
                runs[run_count] = best, float(first), float(last), depths[first:last].mean()
                run_count += 1
            first = last = index + 1
            total = best = 0.0
    return runs[:run_count]


@compile_kernel
def scan_rows(means: np.ndarray, squares: np.ndarray, filtered: np.ndarray, min_depth: float) -> np.ndarray:
    """(runs, 7) on every second row: score, depth, sign, arm count, y, and x of the first and the last arm."""
    found, count = np.empty((means.size // (MIN_ARM_COUNT * PITCH_PX // 2) + 1, 7)), 0
    for y in range(0, len(means), 2):
        for sign in (1.0, -1.0):
            centres = find_arm_centres(filtered[y], sign)
            for score, first, last, depth in find_runs(means[y], squares[y], centres, sign, min_depth):
                found[count] = score, depth, sign, last - first + 1, float(y), centres[int(first)], centres[int(last)]
                count += 1
    return found[:count]
