"""Decarburisation depths from pearlite against depth, following the method of ASTM E1077 and ISO 3887."""

import math
from dataclasses import dataclass

import numpy as np

from nital.errors import NotMeasurableError

THRESHOLDS = np.array([0.1, 0.9])
"""The shares of the core's pearlite at which the complete and the total depth end."""
MIN_CORE_SHARE, MAX_CORE_SHARE = 0.03, 0.9
MAX_SURFACE_EXCESS = 0.3
"""Of the core's share, by which the metal near the surface may exceed it."""
MAX_TOTAL_DEPTH_SHARE = 0.62
MAX_CORE_VARIATION = 0.4
MAX_CORE_RISE = 0.05
MAX_RELATIVE_HALF_WIDTH = 0.5
TOO_DEEP = (
    "The decarburisation is deeper than the field: pearlite does not reach a level core. Use a lower magnification, "
    "or stitch fields inwards."
)
NO_PEARLITE = (
    "No pearlite was found: the metal is not an etched carbon steel, or the decarburisation is deeper than the field."
)
NO_FERRITE = "No ferrite was found at any depth, so a loss of carbon could not have been seen."
UNEVEN_CORE = "The core varies too much along the surface to show that nothing was lost. Use a lower magnification."
ENRICHED = "The metal near the surface is darker than the core, as in a carburised or nitrided case or under scale."
UNCERTAIN = (
    "Pearlite is too coarse or too uneven for this length of surface: the depths are uncertain by {:.0%} of the total "
    "depth. Use a lower magnification, or stitch fields along the surface."
)
_BIN_COUNT = 192
_RAMP_EXPONENTS = 1, 1.5, 2
_BOUNDING_THRESHOLDS = (0.03, 0.8), (0.2, 0.97)


@dataclass(frozen=True, eq=False)
class DepthProfile:
    """Depths are (complete, total) in rows. `readings` has them for each segment, and `shares` is by row."""

    shares: np.ndarray
    core_share: float
    depths: np.ndarray
    half_widths: np.ndarray
    readings: np.ndarray


def measure_depths(pearlite_counts: np.ndarray, counts: np.ndarray) -> DepthProfile:
    """From pixel counts by (segment of the surface, row of depth). Row r spans the depths r to r + 1."""
    row_count = int((counts.sum(0) >= 0.4 * counts.sum(0).max()).nonzero()[0][-1]) + 1
    pearlite_counts, counts = pearlite_counts[:, :row_count], counts[:, :row_count]
    if row_count < 12:
        raise NotMeasurableError(TOO_DEEP)
    core_start, core_middle = 2 * row_count // 3, 5 * row_count // 6
    shares = pearlite_counts.sum(0) / np.maximum(counts.sum(0), 1)
    core_share = float(shares[core_start:].mean())
    if core_share < MIN_CORE_SHARE:
        raise NotMeasurableError(NO_PEARLITE)
    if shares.min() > MAX_CORE_SHARE:
        raise NotMeasurableError(NO_FERRITE)

    def compare_rows(first: slice, second: slice) -> tuple[float, float]:
        """How much more pearlite the second rows have, and the standard error of that over segments."""
        with np.errstate(invalid="ignore"):
            before, after = (pearlite_counts[:, rows].sum(1) / counts[:, rows].sum(1) for rows in (first, second))
        rises = (after - before)[np.isfinite(after - before)]
        error = float(rises.std(ddof=1)) / math.sqrt(len(rises)) if len(rises) > 1 else 0
        return float(shares[second].mean() - shares[first].mean()), error

    for stop in row_count // 3, row_count // 12:
        loss, error = compare_rows(slice(0, stop), slice(core_start, None))
        if -loss > max(MAX_SURFACE_EXCESS * core_share, 3 * error):
            raise NotMeasurableError(ENRICHED)
    rise, error = compare_rows(slice(core_start, core_middle), slice(core_middle, None))
    depths, half_widths = _fit_depths(shares / core_share)
    if rise > max(MAX_CORE_RISE * core_share, 3.5 * error) or depths[1] > MAX_TOTAL_DEPTH_SHARE * row_count:
        raise NotMeasurableError(TOO_DEEP)
    loss, error = compare_rows(slice(0, max(1, int(depths[1]))), slice(core_start, None))
    is_certain = half_widths.max() <= MAX_RELATIVE_HALF_WIDTH * depths[1]
    if depths[1] < 2 or (loss < (2 if is_certain else 3) * error and not depths[0]):
        seen = counts[:, core_start:].sum(1)
        if np.std(pearlite_counts[seen > 0, core_start:].sum(1) / seen[seen > 0]) > MAX_CORE_VARIATION * core_share:
            raise NotMeasurableError(UNEVEN_CORE)
        # A loss within the noise counts as none, and its depth becomes the upper bound.
        return DepthProfile(shares, core_share, np.zeros(2), depths, np.zeros((len(counts), 2)))
    # A zone of a few rows is uncertain by a large share of itself, but still known to be shallow.
    if not is_certain and half_widths.max() > 0.03 * row_count:
        raise NotMeasurableError(UNCERTAIN.format(half_widths.max() / depths[1]))
    local = np.where(counts > 0, pearlite_counts / np.maximum(counts, 1), shares) / core_share
    return DepthProfile(shares, core_share, depths, half_widths, _compute_readings(local, depths))


def _find_crossing(relative: np.ndarray, threshold: float) -> int:
    """The depth at which the best non-decreasing fit to the profile passes `threshold`."""
    return int(np.append(0, np.cumsum(relative - threshold)).argmin())


def _fit_depths(relative: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean and 95% half-width of the depths, over straight and concave ramps from 0 to a plateau.

    Grains make a profile too noisy to read at 90%. The mean is kept between the profile's own crossings of
    `_BOUNDING_THRESHOLDS`, in case it has another shape.
    """
    row_count = len(relative)
    edges = np.linspace(0, row_count, min(row_count, _BIN_COUNT) + 1).astype(int)
    centres, values = (edges[1:] + edges[:-1]) / 2, np.add.reduceat(relative, edges[:-1]) / np.diff(edges)
    axes, sample_count = [np.linspace(low, row_count, 24) for low in (-row_count / 2, 0)], 30.0
    for min_reach in (4, 4, 1.5, 1.5, 1.5, 1.5):  # each pass narrows the grid to the posterior's support
        starts, ends, exponents = (grid.reshape(-1, 1) for grid in np.meshgrid(*axes, _RAMP_EXPONENTS))
        widths = np.maximum(ends - starts, 1e-3)
        ramps = 1 - (1 - ((centres - starts) / widths).clip(0, 1)) ** exponents
        residuals = values - ramps * (ramps @ values / ((ramps**2).sum(1) + 1e-9))[:, None]
        errors = (residuals**2).sum(1) + 1e-9
        weights = (errors.min() / errors) ** (sample_count / 2) * (ends >= starts - 1e-3 * row_count)[:, 0] + 1e-30
        sample_count = _count_independent_samples(residuals[errors.argmin()])
        for index, (mean, deviation) in enumerate(_compute_moments(np.hstack([starts, ends]), weights).T):
            reach = max(5 * deviation, min_reach * (axes[index][1] - axes[index][0]))
            axes[index] = np.linspace(max(mean - reach, -row_count / 2), min(mean + reach, row_count), 20)
    means, deviations = _compute_moments((starts + widths * (1 - (1 - THRESHOLDS) ** (1 / exponents))).clip(0), weights)
    low, high = ([_find_crossing(relative, threshold) for threshold in pair] for pair in _BOUNDING_THRESHOLDS)
    return np.clip(means * (means >= 1), low, high), 2 * deviations


def _compute_moments(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean and standard deviation of each column."""
    means = np.average(values, 0, weights)
    return np.array([means, np.sqrt(np.average((values - means) ** 2, 0, weights))])


def _count_independent_samples(residuals: np.ndarray) -> float:
    """The effective sample size: rows through the same grains are correlated."""
    correlations = np.correlate(residuals, residuals, "full")[len(residuals) :] / (residuals @ residuals + 1e-12)
    taper = np.hanning(2 * (len(residuals) // 8) + 3)[len(residuals) // 8 + 2 :]
    return len(residuals) / max(1 + 2 * float(correlations[: len(taper)] @ taper), 0.25)


def _compute_readings(relative: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Each segment's depths: the field's, shifted by how much more pearlite the segment has lost than the mean."""
    reach = max(depths[1], *(_find_crossing(profile, 0.6) for profile in relative))
    losses = (1 - relative[:, : math.ceil(1.1 * reach)]).sum(1)
    readings = np.maximum(depths + (losses - losses.mean())[:, None], 0)
    return readings * depths / np.maximum(readings.mean(0), 1e-9)
