"""Area fractions, with the interval that one image supports.

Neighbouring pixels are not independent, so the variance of a fraction is the integral of the two-point covariance over
the image's area (Dahari, Docherty, Kench and Cooper 2025, doi 10.1002/advs.202414149). Summing pixels into blocks
leaves that integral unchanged, so it is taken on a small grid at any image size.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from nital.errors import NitalError
from nital.kernels import compile_kernel
from nital.measure.bands import OUTSIDE, EmptyRegionError, Labels, iter_padded_bands
from nital.measure.estimate import Estimate, Interval, compute_wilson_interval, get_t_quantile

GRID_CELLS = 128**2
WINDOW_RANGES = 10  # the covariance is summed over at least this many integral ranges,
WINDOW_SHARE = 0.02  # at least this share of all pixel pairs, which catches faint long-range structure,
LARGEST_WINDOW_SHARE = 0.15  # and at most this share


@dataclass(frozen=True, eq=False)
class PhaseTally:
    """Pixels of each class in each square block, and its boundary crossings along rows (0) and columns (1).

    `steps` counts the neighbouring pairs of counted pixels in those two directions: the length of the test lines.
    """

    block_px: int
    blocks: np.ndarray
    crossings: np.ndarray
    steps: np.ndarray

    @cached_property
    def area_px(self) -> np.ndarray:
        return np.einsum("yxc->c", self.blocks)


def tally_phases(labels: Labels, class_count: int) -> PhaseTally:
    height, width = labels.shape
    block = math.ceil(math.sqrt(height * width / GRID_CELLS))
    blocks = np.zeros((-(-height // block), -(-width // block), class_count), np.int64)
    pairs = np.zeros((2, class_count + 1, class_count + 1), np.int64)
    for rows, band in iter_padded_bands(labels):
        if band.max() > class_count:
            raise NitalError(f"expected labels from 0 to {class_count}, one for each phase, found {band.max()}")
        _tally_band(band, rows.start, block, blocks, pairs)
    if not blocks.any():
        raise EmptyRegionError
    pairs = pairs[:, 1:, 1:]
    crossings = pairs.sum(axis=1) + pairs.sum(axis=2) - 2 * pairs.diagonal(axis1=1, axis2=2)
    return PhaseTally(block, blocks, crossings, pairs.sum(axis=(1, 2)))


def estimate_fractions(tally: PhaseTally) -> list[tuple[float, Interval | None]]:
    """Percent of the counted pixels in each class, and its 95% interval. Sampling error only.

    A phase that is absent, or alone, has no interval: the image says nothing about the size of its features.
    """
    counted = tally.blocks @ np.ones(len(tally.area_px))
    total = counted.sum()
    pair_shares = _autocorrelate(counted) / total**2
    results: list[tuple[float, Interval | None]] = []
    covariance, is_binary = None, np.count_nonzero(tally.area_px) == 2
    for index, area in enumerate(tally.area_px):
        p = float(area / total)
        interval = None
        if 0 < p < 1:
            if covariance is None or not is_binary:  # a phase and its complement have the same covariance
                covariance = _autocorrelate(tally.blocks[..., index] - p * counted) / total**2
                rings = _sum_rings(covariance, pair_shares)
            interval = _estimate_interval(p, *rings, float(total))
        results.append((100 * p, interval))
    return results


def measure_fractions(tally: PhaseTally) -> list[Estimate]:
    """`estimate_fractions` as one `Estimate` for each class."""
    return [Estimate(value=percent, interval=interval) for percent, interval in estimate_fractions(tally)]


def _autocorrelate(grid: np.ndarray) -> np.ndarray:
    """Sums of products at every lag, without wrapping round; lag 0 is at [0, 0]."""
    padded = [cv2.getOptimalDFTSize(2 * side - 1) for side in grid.shape]
    return np.fft.irfft2(np.abs(np.fft.rfft2(grid, padded, axes=(0, 1))) ** 2, padded, axes=(0, 1))


def _sum_rings(covariance: np.ndarray, pair_shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cumulative sums of both over rings of lags."""
    rings = _assign_rings(covariance)
    return np.bincount(rings, covariance.ravel()).cumsum(), np.bincount(rings, pair_shares.ravel()).cumsum()


def _estimate_interval(p: float, covariance: np.ndarray, share: np.ndarray, pixels: float) -> Interval:
    """Wilson's interval for the number of independent samples that the image is worth, from `_sum_rings`."""
    usable = max(1, int(np.searchsorted(share, LARGEST_WINDOW_SHARE)))
    share = np.minimum(share[:usable], LARGEST_WINDOW_SHARE)
    # Subtracting the image's own mean has taken `share` of the variance out of the sum.
    variances = covariance[:usable] / (1 - share)
    peaks = np.maximum.accumulate(variances)
    wide_enough = share >= np.maximum(WINDOW_SHARE, WINDOW_RANGES * peaks / (p * (1 - p)))
    ring = int(np.argmax(wide_enough)) if wide_enough.any() else usable - 1
    # In a regular pattern the sum swings through zero, which must not be taken for certainty.
    variance = max(variances[ring], peaks[ring] / 4, p * (1 - p) / pixels)
    return compute_wilson_interval(p, p * (1 - p) / variance, get_t_quantile(1 / share[ring] - 1))


def _assign_rings(covariance: np.ndarray) -> np.ndarray:
    """The ring that each lag falls in. Rings are stretched along bands, where the correlation reaches further."""
    lengths = []
    for profile in covariance[:, 0], covariance[0]:
        half = profile[: (len(profile) + 1) // 2]
        lengths.append(1 + int(np.argmax(np.append(half[1:], 0) <= half[0] / 3)))
    return _build_rings(covariance.shape, *lengths)


@lru_cache(16)
def _build_rings(shape: tuple[int, int], *lengths: int) -> np.ndarray:
    rows, columns = (np.fft.fftfreq(side, 1 / side) for side in shape)
    rows, columns = rows * min(lengths) / lengths[0], columns * min(lengths) / lengths[1]
    return (2 * np.sqrt(rows[:, None] ** 2 + columns**2)).astype(np.intp).ravel()


@compile_kernel
def _tally_band(band: np.ndarray, top: int, block: int, blocks: np.ndarray, pairs: np.ndarray) -> None:
    """`pairs[direction, a, b]` counts neighbours of classes a and b, with 0 for what is not counted."""
    last = band.shape[1] - 1
    for row in range(1, band.shape[0] - 1):
        above, here, cells = band[row - 1], band[row], blocks[(top + row - 1) // block]
        start, cell = 1, 0
        while start < last:
            label, label_above = here[start], above[start]
            index = np.uint64(start + 1)  # unsigned, so numba omits the test for wraparound
            while index < np.uint64(last) and here[index] == label and above[index] == label_above:
                index += np.uint64(1)
            stop = int(np.int64(index))
            if label != OUTSIDE:
                pairs[0, label, max(here[start - 1], 0)] += 1
                pairs[0, label, label] += stop - start - 1
                pairs[1, label, max(label_above, 0)] += stop - start
            while start < stop:
                end = min(stop, 1 + (cell + 1) * block)
                if label != OUTSIDE:
                    cells[cell, label - 1] += end - start
                cell += end == 1 + (cell + 1) * block
                start = end
