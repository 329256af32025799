"""Combining one quantity's estimates over fields, following the method of ASTM E112, E562 and E1245."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nital.measure.estimate import Estimate, get_t_quantile
from nital.results.quantity import Quantity
from nital.results.schema import FieldStatistics, ImageResult

TARGET_RELATIVE_ACCURACY_PERCENT = 10.0


def pool_estimates(quantity: Quantity, fields: Sequence[ImageResult]) -> tuple[Estimate, FieldStatistics | None]:
    """The specimen's estimate from fields that all have one for this quantity, and the statistics over them."""
    estimates = [field.estimates[quantity.key] for field in fields]
    counts = [estimate.count for estimate in estimates if estimate.count is not None]
    count = sum(counts) if counts else None
    if quantity.aggregation == "ratio":  # an empty field has no value, but its sums count
        estimates = [estimate for estimate in estimates if estimate.denominator is not None]
    else:
        fields = [field for field, estimate in zip(fields, estimates, strict=True) if estimate.value is not None]
        estimates = [estimate for estimate in estimates if estimate.value is not None]
    if all(estimate.value is None for estimate in estimates):
        return Estimate(count=count), None
    if quantity.aggregation == "mode":
        totals: Counter = Counter()
        for estimate in estimates:
            totals[estimate.value] += estimate.numerator or 1  # type: ignore[assignment]
        return Estimate(value=totals.most_common(1)[0][0], count=count), None
    values = [estimate.number or 0 for estimate in estimates]
    if quantity.aggregation in ("sum", "max", "min"):
        value = {"sum": sum, "max": max, "min": min}[quantity.aggregation](values)  # type: ignore[operator]
        interval = None if quantity.aggregation == "sum" else estimates[values.index(value)].interval
        return Estimate(value=value, interval=interval, count=count), FieldStatistics(fields=len(values), mean=value)

    if quantity.aggregation == "ratio":
        numerators, weights = np.array([(estimate.numerator, estimate.denominator) for estimate in estimates], float).T
    else:
        weights = np.ones(len(fields)) if quantity.aggregation == "mean" else _get_areas(fields)
        numerators = weights * values
    pooled, statistics = _pool_ratio(numerators, weights, estimates)
    return clip_interval(quantity, replace(pooled, count=count)), statistics


def _get_areas(fields: Sequence[ImageResult]) -> np.ndarray:
    has_scale = all(field.area_mm2 for field in fields)
    areas = np.array([field.area_mm2 if has_scale else field.area_px for field in fields], float)
    return areas / areas.max()


def _pool_ratio(
    numerators: np.ndarray, weights: np.ndarray, estimates: Sequence[Estimate]
) -> tuple[Estimate, FieldStatistics]:
    """The ratio estimator, which for equal weights is the mean with t s / sqrt(n).

    Few fields can agree by chance, so the interval is never narrower than the fields' own sampling errors combined.
    """
    field_count, mean = len(weights), float(numerators.sum() / weights.sum())
    shares = weights / weights.sum()
    systematic = np.array([estimate.systematic or 0 for estimate in estimates])
    margins = np.maximum(np.array([_get_margins(estimate) for estimate in estimates]).T - systematic, 0)
    within = np.sqrt(((shares * margins) ** 2).sum(axis=1))
    deviation = None
    if field_count > 1:
        residuals = (numerators - mean * weights) / weights.mean()
        deviation = float(np.sqrt((residuals**2).sum() / (field_count - 1)))
        within = np.maximum(within, get_t_quantile(field_count - 1) * deviation / math.sqrt(field_count))
    half_width, bias = float(within.mean()), float(shares @ systematic)
    low, high = (mean + np.array([-1, 1]) * (within + bias)).tolist()
    interval = estimates[0].interval if field_count == 1 else (low, high)

    accuracy = 100 * half_width / abs(mean) if mean and interval else None
    missing_count = None
    if accuracy is not None:
        # E562's planning rule takes t as 2, so with few fields it can call a target met that is not.
        spread = max(2 * (deviation or 0), float(np.sqrt(np.mean(margins**2))))
        planned_count = math.ceil((100 * spread / (TARGET_RELATIVE_ACCURACY_PERCENT * mean)) ** 2)
        missing_count = max(planned_count - field_count, 1) if accuracy > TARGET_RELATIVE_ACCURACY_PERCENT else 0
    statistics = FieldStatistics(
        fields=field_count,
        mean=mean,
        standard_deviation=deviation,
        half_width=half_width if field_count > 1 else None,
        relative_accuracy_percent=accuracy if field_count > 1 else None,
        more_fields_needed=missing_count,
    )
    return Estimate(value=mean, interval=interval, systematic=bias or None), statistics


def _get_margins(estimate: Estimate) -> tuple[float, float]:
    """How far the interval reaches below and above the value. An unbounded side takes the size of the value."""
    if estimate.interval is None or (value := estimate.number) is None:
        return 0, 0
    below, above = (abs(value if end is None else end - value) for end in estimate.interval)
    return below, above


def add_systematic_error(estimate: Estimate) -> Estimate:
    """A field's estimate with its interval widened by `systematic`."""
    if not estimate.systematic or (value := estimate.number) is None:
        return estimate
    below, above = _get_margins(estimate)
    interval = value - below - estimate.systematic, value + above + estimate.systematic
    return replace(estimate, interval=interval)


def clip_interval(quantity: Quantity, estimate: Estimate) -> Estimate:
    if estimate.interval is None:
        return estimate
    (low, high), (lowest, highest) = estimate.interval, quantity.bounds
    low = low if low is None or lowest is None else max(low, lowest)
    high = high if high is None or highest is None else min(high, highest)
    return replace(estimate, interval=(low, high))
