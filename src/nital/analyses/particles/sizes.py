"""The size distribution of particle sections, corrected for those that the frame cuts."""

import math
from collections.abc import Sequence

import numpy as np

from nital.measure.estimate import Estimate, get_t_quantile
from nital.measure.regions import Regions

PERCENTILES = 10, 50, 90
WEIGHTINGS = {"": "number", "_by_area": "area"}
"""By the suffix of their keys."""

_CLASSES_PER_OCTAVE = 48


def compute_frame_weights(regions: Regions, width_px: int, height_px: int) -> np.ndarray:
    """Miles and Lantuéjoul's weight of each whole particle: the inverse of its chance to lie wholly in the frame."""
    left, right, top, bottom = regions.box
    free_px = np.maximum(width_px - (right - left + 1), 1) * np.maximum(height_px - (bottom - top + 1), 1)
    return width_px * height_px / free_px.astype(float)


def tabulate_sizes(diameters: np.ndarray, weights: np.ndarray) -> list[list[float]]:
    """Rows of mean diameter, summed weight and count, for classes 1.5% wide. Those of fields can be concatenated."""
    classes = np.unique(np.floor(_CLASSES_PER_OCTAVE * np.log2(diameters)), return_inverse=True)[1]
    totals = np.bincount(classes, weights)
    return (
        np.column_stack([np.bincount(classes, weights * diameters) / totals, totals, np.bincount(classes)])
        .round(4)
        .tolist()
    )


def estimate_percentiles(tables: Sequence[Sequence[Sequence[float]]]) -> dict[str, Estimate]:
    """D10, D50 and D90 by number and by area, from one `tabulate_sizes` for each field.

    The interval is that of the share of particles below the value: binomial, or from the scatter of three fields or
    more if that is wider.
    """
    rows = np.array([(*row, index) for index, table in enumerate(tables) for row in table]).reshape(-1, 4)
    if not len(rows):
        return {}
    diameters, totals, counts, fields = rows[np.argsort(rows[:, 0])].T
    estimates = {}
    for suffix, weights in zip(WEIGHTINGS, (totals, totals * diameters**2), strict=True):
        shares = weights / weights.sum()
        cumulative, effective_count = np.cumsum(shares), 1 / np.sum(shares**2 / counts)

        def find_diameter(share: float, cumulative: np.ndarray = cumulative) -> float | None:
            return float(diameters[np.searchsorted(cumulative, share - 1e-9)]) if 0 <= share <= 1 else None

        for percentile in PERCENTILES:
            share, value = percentile / 100, find_diameter(percentile / 100)
            margin = 1.96 * math.sqrt(share * (1 - share) / effective_count)
            if len(tables) > 2:
                is_below = diameters <= value
                residuals = np.bincount(fields.astype(int), shares * (is_below - shares @ is_below), len(tables))
                scatter = math.sqrt(residuals @ residuals * len(tables) / (len(tables) - 1))
                margin = max(margin, get_t_quantile(len(tables) - 1) * scatter)
            interval = find_diameter(share - margin) or 0.0, find_diameter(share + margin)
            estimates[f"d{percentile}{suffix}_um"] = Estimate(value=value, interval=interval, count=float(counts.sum()))
    return estimates


def estimate_weighted_mean(values: np.ndarray, weights: np.ndarray) -> Estimate:
    """A ratio that fields can pool; it has no value for no particles."""
    if not len(values):
        return Estimate(numerator=0, denominator=0, count=0)
    mean = float(np.average(values, weights=weights))
    variation = math.sqrt(np.average((values - mean) ** 2, weights=weights)) / mean if len(values) > 1 and mean else 1
    return Estimate.from_ratio(mean * float(weights.sum()), float(weights.sum()), len(values), variation)


def measure_neighbour_distances(centres: np.ndarray, box: tuple[int, int, int, int]) -> tuple[np.ndarray, np.ndarray]:
    """From each (x, y) to the nearest other, and its weight in a mean (Hanisch's). `box` is left, top, width, height.

    The weight is 0 where a nearer neighbour could lie outside the frame.
    """
    from scipy.spatial import KDTree

    if len(centres) < 2:
        return np.full(len(centres), np.nan), np.zeros(len(centres))
    distances = KDTree(centres).query(centres, [2])[0][:, 0]
    positions, sides = centres - box[:2] + 0.5, np.array(box[2:])
    is_certain = distances <= np.minimum(positions, sides - positions).min(1)
    return distances, is_certain * sides.prod() / np.maximum(sides - 2 * distances[:, None], 1).prod(1)
