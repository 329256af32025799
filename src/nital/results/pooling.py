"""Combining one quantity's estimates over fields, following the method of ASTM E112, E562 and E1245."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nital.measure.estimate import Estimate, get_t_quantile
from nital.results.quantity import Quantity
from nital.results.schema import FieldStatistics, ImageResult
from nital.results.uncertainty import combine_uncertainties, get_margins

TARGET_RELATIVE_ACCURACY_PERCENT = 10.0
FEW_FIELD_DEVIATIONS = {2: 0.3, 3: 0.18}
"""By field count, the true deviation between fields (in log or logit units) that is allowed for although they agree."""
AGREEMENT_DEVIATION = 0.12
"""Fields agree while their deviation, beyond their own sampling error, is below this (in log or logit units)."""


def pool_estimates(quantity: Quantity, fields: Sequence[ImageResult]) -> tuple[Estimate, FieldStatistics | None]:
    """The specimen's estimate from fields that all have one for this quantity, and the statistics over them."""
    pairs = [(field, field.estimates[quantity.key]) for field in fields]
    counts = [estimate.count * field.weight for field, estimate in pairs if estimate.count is not None]
    count = sum(counts) if counts else None
    needed = "denominator" if quantity.aggregation == "ratio" else "value"  # an empty field has only its sums
    fields = [field for field, estimate in pairs if getattr(estimate, needed) is not None]
    estimates = [field.estimates[quantity.key] for field in fields]
    if all(estimate.value is None for estimate in estimates):
        return Estimate(count=count), None
    if quantity.aggregation == "mode":
        totals: Counter = Counter()
        for field, estimate in zip(fields, estimates, strict=True):
            totals[estimate.value] += field.weight * (estimate.numerator or 1)  # type: ignore[assignment]
        return Estimate(value=totals.most_common(1)[0][0], count=count), None
    values = [estimate.number or 0 for estimate in estimates]
    if quantity.aggregation == "sum":
        value = sum(values)
        if any(field.weight < 1 for field in fields):
            weighted = sum(field.weight * one for field, one in zip(fields, values, strict=True))
            value = max(*values, round(weighted) if isinstance(value, int) else weighted)
        return Estimate(value=value, count=count), FieldStatistics(fields=len(values), mean=value)
    if quantity.aggregation in ("max", "min"):
        extreme = _pool_extreme(quantity, estimates)
        statistics = FieldStatistics(fields=len(values), mean=extreme.number or 0)
        return replace(extreme, count=count, cause=None, numerator=None, denominator=None), statistics

    if quantity.aggregation == "ratio":
        numerators, weights = np.array([(estimate.numerator, estimate.denominator) for estimate in estimates], float).T
    else:
        weights = np.ones(len(fields)) if quantity.aggregation == "mean" else _get_areas(fields)
        numerators = weights * values
    pooled, statistics = _pool_ratio(quantity, numerators, weights, estimates, np.array([f.weight for f in fields]))
    return combine_uncertainties(quantity, replace(pooled, count=count)), statistics


def _pool_extreme(quantity: Quantity, estimates: Sequence[Estimate]) -> Estimate:
    """Another field's interval may reach further than that of the field with the extreme value."""
    select = max if quantity.aggregation == "max" else min
    extreme = select(estimates, key=lambda estimate: estimate.number or 0)
    if not any(estimate.interval for estimate in estimates):
        return extreme
    ends = zip(*(estimate.interval or (estimate.number,) * 2 for estimate in estimates), strict=True)
    low, high = (
        select(unbounded if end is None else end for end in side)
        for side, unbounded in zip(ends, (-math.inf, math.inf), strict=True)
    )
    return replace(extreme, interval=(low if low > -math.inf else None, high if high < math.inf else None))


def _get_areas(fields: Sequence[ImageResult]) -> np.ndarray:
    has_scale = all(field.area_mm2 for field in fields)
    areas = np.array([field.area_mm2 if has_scale else field.area_px for field in fields], float)
    return areas / areas.max()


def _pool_ratio(
    quantity: Quantity, numerators: np.ndarray, weights: np.ndarray, estimates: Sequence[Estimate], unique: np.ndarray
) -> tuple[Estimate, FieldStatistics]:
    """The ratio estimator, which for equal weights is the mean with t s / sqrt(n). Its interval is of sampling alone.

    Few fields can agree by chance, so the interval is never narrower than the fields' own sampling errors combined.
    `unique` is the share of each field that counts where fields overlap.
    """
    field_count, mean = float(unique.sum()), float((unique * numerators).sum() / (unique * weights).sum())
    shares = unique * weights / (unique @ weights)
    margins = np.array([get_margins(one.number, one.sampling or one.interval) for one in estimates]).T
    half_widths = np.sqrt(((shares * margins) ** 2 / unique).sum(axis=1))
    interval = (estimates[0].sampling or estimates[0].interval) if len(estimates) == 1 else None
    deviation = None
    if len(estimates) > 1:
        residuals = (numerators - mean * weights) / np.average(weights, weights=unique)
        deviation = math.sqrt(np.average(residuals**2, weights=unique) * len(estimates) / (len(estimates) - 1))
        independent_count = max(round(field_count), 2)
        t_half_width = get_t_quantile(independent_count - 1) * deviation / math.sqrt(field_count)
        if moderated := _moderate_interval(quantity, mean, half_widths, deviation, field_count, t_half_width):
            half_widths = moderated
        else:
            half_widths = np.maximum(half_widths, t_half_width)
        interval = float(mean - half_widths[0]), float(mean + half_widths[1])

    half_width = float(np.mean(half_widths))
    accuracy = 100 * half_width / abs(mean) if mean and interval else None
    missing_count = None
    if accuracy is not None:
        # E562's planning rule takes t as 2, so with few fields it can call a target met that is not.
        spread = max(2 * (deviation or 0), float(np.sqrt(np.mean(margins**2))))
        planned_count = (100 * spread / (TARGET_RELATIVE_ACCURACY_PERCENT * mean)) ** 2
        is_short = accuracy > TARGET_RELATIVE_ACCURACY_PERCENT
        missing_count = max(math.ceil(planned_count - field_count), 1) if is_short else 0
    statistics = FieldStatistics(
        fields=len(estimates),
        mean=mean,
        standard_deviation=deviation,
        half_width=half_width if len(estimates) > 1 else None,
        relative_accuracy_percent=accuracy if len(estimates) > 1 else None,
        more_fields_needed=missing_count,
    )
    others = {
        name: float(shares @ [getattr(one, name) or 0 for one in estimates]) or None
        for name in ("systematic", "calibration", "resolution")
    }
    return Estimate(value=mean, interval=interval, **others), statistics  # type: ignore[arg-type]


def _moderate_interval(
    quantity: Quantity, mean: float, within: np.ndarray, deviation: float, field_count: float, t_half_width: float
) -> tuple[float, float] | None:
    """The margins below and above the mean of two or three fields; None where Student's interval stands.

    Student's multiplier for two fields is 12.7, because they could agree by chance however much the specimen varies.
    Where their own sampling errors explain their spread, the allowance for that is capped. The cap rises steeply with
    any further spread. On a log scale, or a logit scale between two bounds, the interval also stays within range.
    """
    lowest, highest = quantity.bounds
    allowance = FEW_FIELD_DEVIATIONS.get(max(round(field_count), 2))
    if not allowance or not within.any() or lowest is None or not lowest < mean < (highest or math.inf):
        return None
    span = math.inf if highest is None else highest - lowest
    excess, share = mean - lowest, (mean - lowest) / span
    slope = 1 / (excess * (1 - share))
    own_variance = (slope * within.mean() / 1.96) ** 2 * field_count
    disagreement = max((slope * deviation) ** 2 - own_variance, 0) / AGREEMENT_DEVIATION**2
    cap = 1.96 * math.sqrt((own_variance + allowance**2 * (1 + disagreement**2)) / field_count)
    factor = math.exp(min(slope * t_half_width, cap, 50))
    low, high = (excess * ratio / (1 - share + share * ratio) for ratio in (1 / factor, factor))
    return max(excess - low, within[0]), max(high - excess, within[1])
