"""Estimation of smooth shading, as one gain per block of `STRIDE` pixels with a mean of about 1."""

import math

import cv2
import numpy as np

from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile, split_tiles
from nital.kernels import compile_vector_kernel
from nital.networks.shipped import STRIDE
from nital.parallel import run_in_threads
from nital.segmentation.lighting import measure_block_brightness

_MAX_SAMPLE_COUNT = 40_000
_MIN_SAMPLE_COUNT = 1000
_LAG_FRACTIONS = (1 / 40, 1 / 12, 1 / 4)  # of the image's side
_MIN_RESIDUAL_SCALE = 0.005  # in log grey
_UNKNOWN_DIFFERENCE = 1e6  # an outlier at any scale, so it has no weight
_EXPONENTS = np.array([[1, 0, 1, 2, 0], [0, 1, 1, 0, 2]])


def estimate_shading(image: Micrograph) -> np.ndarray:
    """A quadratic surface in log grey, fitted to the differences between pairs of pixels.

    A pair within one phase differs by the shading alone, and a pair across phases is an outlier, so a band or a
    gradient in the phase mix is not mistaken for shading. Short lags give the robust start; long lags the precision.
    """
    step_px = 2 ** int(np.clip(math.log2(math.prod(image.shape) / _MAX_SAMPLE_COUNT) / 2 + 0.5, 1, 10))
    grey = _sample_grey(image, step_px)
    usable = (grey > 0.02) & (grey < 0.99)  # clipped pixels show no shading
    block_centres = [(np.arange(-(-length // STRIDE)) + 0.5) * STRIDE for length in image.shape]
    if np.count_nonzero(usable) < _MIN_SAMPLE_COUNT:
        return np.ones([len(centres) for centres in block_centres], np.float32)
    log_grey = np.log(np.where(usable, grey, np.nan))
    y, x = _compute_factors([np.arange(length) * step_px for length in grey.shape], image.shape)
    extents = [np.count_nonzero(usable.any(axis)) for axis in (1, 0)]
    coefficients, scale = np.zeros(_EXPONENTS.shape[1]), 10 * _UNKNOWN_DIFFERENCE
    for fraction in _LAG_FRACTIONS:
        down, across = (max(1, round(fraction * extent)) for extent in extents)
        pairs = [
            _Pairs(log_grey[down:] - log_grey[:-down], y[down:] - y[:-down], x),
            _Pairs(log_grey[:, across:] - log_grey[:, :-across], y, x[across:] - x[:-across]),
        ]
        pair_count = sum(one.count for one in pairs)
        for _ in range(5 if pair_count else 0):
            residuals = [one.compute_residuals(coefficients) for one in pairs]
            # A low quantile measures the smoothest phase, whatever the others' texture. Counting shows if it is lower.
            rank = 0.3 * (pair_count - 1)
            if sum(_count_below(one, scale / 2.6) for one in residuals) > int(rank):
                scale = min(scale, max(2.6 * _select_magnitude(residuals, rank), _MIN_RESIDUAL_SCALE))
            equations = np.add(*map(_Pairs.build_equations, pairs, residuals, [4.7 * scale] * 2, strict=True))
            coefficients += np.linalg.lstsq(equations[:, :-1], equations[:, -1])[0]
    mean_gain = np.exp((y * coefficients @ x.T)[np.isfinite(grey)]).mean()
    y, x = _compute_factors(block_centres, image.shape)
    return (np.exp(y * coefficients @ x.T) / mean_gain).clip(0.5, 2).astype(np.float32)


class _Pairs:
    """Differences in log grey at one lag. Each term of their model is a factor by row times a factor by column."""

    def __init__(self, differences: np.ndarray, y: np.ndarray, x: np.ndarray) -> None:
        is_known = np.isfinite(differences)
        self.count = int(np.count_nonzero(is_known))
        self.differences = np.where(is_known, differences, np.float32(_UNKNOWN_DIFFERENCE))
        self.y, self.x = np.ascontiguousarray(y, np.float32), np.ascontiguousarray(x.T, np.float32)
        self._residuals = np.empty_like(self.differences)

    def compute_residuals(self, coefficients: np.ndarray) -> np.ndarray:
        """Valid until the next call."""
        np.matmul(self.y * coefficients.astype(np.float32), self.x, out=self._residuals)
        return np.subtract(self.differences, self._residuals, out=self._residuals)

    def build_equations(self, residuals: np.ndarray, limit: float) -> np.ndarray:
        """The normal equations under Tukey's biweight, with their right-hand side as the last column."""
        equations = np.zeros((len(self.x), len(self.x) + 1))
        _sum_equations(residuals, np.float32(1 / limit), self.y, self.x, np.empty_like(residuals[0]), equations)
        return equations


@compile_vector_kernel
def _sum_equations(
    residuals: np.ndarray, gain: np.float32, y: np.ndarray, x: np.ndarray, weights: np.ndarray, equations: np.ndarray
) -> None:
    """`y` is (rows, terms) and `x` is (terms, columns). `weights` is a buffer for one row."""
    (term_count, column_count), one = x.shape, np.float32(1)
    for row in range(len(residuals)):
        for column in range(column_count):
            scaled = residuals[row, column] * gain
            root = np.minimum(scaled * scaled, one) - one
            weights[column] = root * root
        for first in range(term_count):
            for second in range(first, term_count + 1):
                factors = x[second] if second < term_count else residuals[row]
                total = np.float32(0)
                for column in range(column_count):
                    total += weights[column] * x[first, column] * factors[column]
                equations[first, second] += total * y[row, first] * (y[row, second] if second < term_count else 1)
    for first in range(term_count):
        for second in range(first):
            equations[first, second] = equations[second, first]


@compile_vector_kernel
def _count_below(residuals: np.ndarray, magnitude: float) -> int:
    count = 0
    for row in range(residuals.shape[0]):
        for column in range(residuals.shape[1]):
            count += abs(residuals[row, column]) < magnitude
    return count


def _select_magnitude(parts: list[np.ndarray], rank: float) -> float:
    """The absolute value at a fractional `rank`. One partition is several times as fast as `np.quantile`."""
    values, index = np.concatenate([np.abs(part).ravel() for part in parts]), math.ceil(rank)
    values.partition(index)
    return float(values[index] - (index - rank) * (values[index] - values[:index].max(initial=0)))


def estimate_shading_v1(image: Micrograph) -> np.ndarray:
    """For models with `shading_version` 1: a quadratic surface through the block means of the commonest phase."""
    mean, _, valid_fraction = measure_block_brightness(image)
    y, x = np.meshgrid(*(np.linspace(-1, 1, length, dtype="f4") for length in mean.shape), indexing="ij")
    terms = np.stack([np.ones_like(y), y, x, y * x, y * y, x * x], -1)
    valid = valid_fraction > 0.5
    if np.count_nonzero(valid) < 64:
        return np.ones_like(mean)
    surface = np.full_like(mean, np.median(mean[valid]))
    for _ in range(6):
        residual = np.abs(mean - surface)
        inliers = valid & (residual <= 2.5 * np.median(residual[valid]))
        surface = terms @ np.linalg.lstsq(terms[inliers], mean[inliers])[0]
    return np.clip(surface / max(surface[valid].mean(), 1e-6), 0.5, 2)


def _sample_grey(image: Micrograph, step_px: int) -> np.ndarray:
    """3 x 3 means at every `step_px`; NaN where they touch excluded pixels."""
    samples = np.empty([-(-length // step_px) for length in image.shape], np.float32)

    def sample_tile(tile: Tile) -> None:
        part = image.read_window(tile.core)
        grey = np.where(part.get_valid_mask(), part.to_grey(), np.float32(np.nan))
        means = cv2.sepFilter2D(grey, -1, np.full(3, 1 / 3), np.full(3, 1 / 3))[::step_px, ::step_px]
        top, left = (side.start // step_px for side in tile.core)
        samples[top : top + means.shape[0], left : left + means.shape[1]] = means

    run_in_threads(sample_tile, split_tiles(image.shape, 1024, align=1024))
    return samples


def _compute_factors(positions: list[np.ndarray], shape: tuple[int, int]) -> list[np.ndarray]:
    """For row and for column `positions` in pixels, their (n, 5) factors of the terms y, x, y x, y² and x²."""
    return [
        (2 * one[:, None] / length - 1) ** exponents
        for one, length, exponents in zip(positions, shape, _EXPONENTS, strict=True)
    ]
