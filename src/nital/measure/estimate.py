"""A measured value with its 95% interval, and the sums that let fields be pooled."""

import math
from collections.abc import Callable
from typing import Any, Self

from pydantic import Field
from pydantic.dataclasses import dataclass

type Interval = tuple[float | None, float | None]
"""Lower and upper end; None where that side has no bound."""


def _make_optional_field() -> Any:
    return Field(default=None, exclude_if=lambda value: value is None)


@dataclass(frozen=True, slots=True, kw_only=True)  # a long run holds a million of them
class Estimate:
    """One quantity in one field or specimen.

    An analysis gives the sampling error as `interval`. `systematic` (the method's own error), `calibration` and
    `resolution` are 95% half-widths that do not shrink with more fields. The pipeline fills in the last two from the
    `Quantity`, combines all four into `interval`, and keeps the analysis's interval as `sampling`.

    `numerator` and `denominator` are summed over fields for a ratio, and `count` is the number of objects behind the
    value. `cause` says why `value` is missing or may be too favourable, which rules out a pass.
    """

    value: int | float | str | None = None
    interval: Interval | None = _make_optional_field()
    systematic: float | None = _make_optional_field()
    calibration: float | None = _make_optional_field()
    resolution: float | None = _make_optional_field()
    sampling: Interval | None = _make_optional_field()
    numerator: float | None = _make_optional_field()
    denominator: float | None = _make_optional_field()
    count: float | None = _make_optional_field()
    cause: str | None = _make_optional_field()

    @classmethod
    def from_ratio(cls, numerator: float, denominator: float, count: float, variation: float = 1) -> Self:
        """A ratio that rests on `count` independent objects whose sizes have this coefficient of `variation`."""
        value = numerator / denominator if denominator else None
        factor = math.exp(get_t_quantile(max(count - 1, 1)) * variation / math.sqrt(max(count, 1)))
        interval = (value / factor, value * factor) if value else None
        return cls(value=value, interval=interval, numerator=numerator, denominator=denominator, count=count)

    @classmethod
    def from_density(cls, count: float, area: float) -> Self:
        """Objects per area, with the exact Poisson interval."""
        from scipy.special import gammaincinv

        interval = (gammaincinv(count, 0.025) / area if count else 0.0), gammaincinv(count + 1, 0.975) / area
        return cls(value=count / area, interval=interval, numerator=count, denominator=area, count=count)

    @classmethod
    def from_share(cls, weights: Any, scores: Any) -> Self:
        """Percent of the objects' summed `weights`, such as areas, that their `scores` from 0 to 1 select."""
        total, selected = float(weights.sum()), float(weights @ scores)
        interval = compute_wilson_interval(selected / total, total**2 / float(weights @ weights)) if total else None
        value = 100 * (selected / total) if total else None
        return cls(value=value, interval=interval, numerator=100 * selected, denominator=total, count=len(weights))

    @property
    def number(self) -> float | None:
        """`value`, unless it is text."""
        return None if isinstance(self.value, str) else self.value

    def convert(self, function: Callable[[float], float]) -> Estimate:
        """The value and interval under a monotonic function of positive numbers. An end at zero becomes unbounded."""
        if not (value := self.number):
            return Estimate(count=self.count, cause=self.cause)

        def convert_interval(interval: Interval | None) -> Interval | None:
            if not interval:
                return None
            low, high = (function(end) if end and end > 0 else None for end in interval)
            return (low, high) if function(2) > function(1) else (high, low)

        def convert_half_width(half_width: float | None) -> float | None:
            return half_width and half_width * abs(function(value * 1.001) - function(value)) / (value * 0.001)

        return Estimate(
            value=function(value),
            interval=convert_interval(self.interval),
            systematic=convert_half_width(self.systematic),
            calibration=convert_half_width(self.calibration),
            resolution=convert_half_width(self.resolution),
            sampling=convert_interval(self.sampling),
            count=self.count,
            cause=self.cause,
        )


def get_t_quantile(degrees_of_freedom: float) -> float:
    """Student's multiplier for a two-sided 95% interval."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, 0.975))


def compute_wilson_interval(share: float, sample_count: float, multiplier: float = 1.96) -> tuple[float, float]:
    """Wilson's interval, in percent, for a `share` from 0 to 1 of `sample_count` independent samples."""
    spread = multiplier**2 / sample_count
    centre = (share + spread / 2) / (1 + spread)
    half_width = math.sqrt(max(spread * share * (1 - share), 0) + spread**2 / 4) / (1 + spread)
    return 100 * max(centre - half_width, 0.0), 100 * min(centre + half_width, 1.0)
