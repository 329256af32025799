"""Differences between specimens, with fields as the units, and control limits over time."""

import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nital.measure.estimate import Estimate, get_t_quantile
from nital.results.quantity import Quantity
from nital.results.schema import ImageResult, RunResult, SpecimenResult
from nital.results.specimens import MIXED_SCALE_RATIO
from nital.results.uncertainty import get_margins
from nital.settings import Record

MIN_CHART_POINTS = 5
_MOVING_RANGE_FACTOR = 2.66  # three standard deviations, from the mean range of successive values
_NORMAL_DEGREES = 1e6


@dataclass(frozen=True, eq=False)
class Sample:
    """One specimen of one run. `name` is unique among those compared."""

    name: str
    result: RunResult
    specimen: SpecimenResult
    date: datetime.date | None

    @property
    def kind(self) -> str:
        return self.result.kind.removeprefix("measure-")

    @property
    def fields(self) -> list[ImageResult]:
        own = (field for field in self.result.images if field.specimen == self.specimen.specimen)
        return [field for field in own if not field.cause and not field.duplicate_of]

    @property
    def field_count(self) -> float:
        return sum(field.weight for field in self.fields)

    def get_estimate(self, quantity: Quantity) -> Estimate:
        return self.specimen.estimates.get(quantity.key, Estimate())


class Difference(Record):
    """`difference` is the `value` of `specimen` less the `baseline_value`, with its 95% interval.

    `conclusion` is "differs" if that holds at 95% for all of the pair's quantities together (Holm), and "may differ"
    if only its own interval excludes zero, or if a specimen has one field, which cannot show how it varies.
    """

    analysis: str
    quantity: str
    unit: str
    baseline: str
    specimen: str
    baseline_value: float
    value: float
    difference: float
    interval: tuple[float, float] | None
    p_value: float | None
    conclusion: Literal["differs", "may differ", "no difference shown", "cannot be judged"]


class ControlChart(Record):
    """A chart of individual values, in order of date. `outside` names the specimens beyond its limits."""

    analysis: str
    quantity: str
    specimens: list[str]
    dates: list[datetime.date]
    values: list[float]
    centre: float
    limits: tuple[float, float]
    outside: list[str]


def compare_samples(baseline: Sample, other: Sample, quantities: Sequence[Quantity]) -> list[Difference]:
    """Welch's interval for each quantity that both have, widened by the errors that more fields do not reduce."""
    differences = [one for quantity in quantities if (one := _compare_quantity(baseline, other, quantity))]
    p_values = sorted(one.p_value for one in differences if one.p_value is not None)
    if min(baseline.field_count, other.field_count) < 1.5:
        return differences
    threshold = next((p for rank, p in enumerate(p_values) if p * (len(p_values) - rank) >= 0.05), 0.05)
    return [
        one.model_copy(update={"conclusion": "differs"}) if one.p_value is not None and one.p_value < threshold else one
        for one in differences
    ]


def _compare_quantity(baseline: Sample, other: Sample, quantity: Quantity) -> Difference | None:
    from scipy.special import stdtr

    first, second = (sample.get_estimate(quantity).number for sample in (baseline, other))
    if first is None or second is None:
        return None
    difference, interval, p_value = second - first, None, None
    parts = [_list_variances(sample, quantity) for sample in (baseline, other)]
    components = [component for part in parts for component in part]
    if all(parts) and (variance := sum(part for part, _ in components)):
        degrees = variance**2 / sum(part**2 / own_degrees for part, own_degrees in components)
        # Welch's degrees of freedom are too many if the smaller sample's few fields agree by chance.
        if sampling := parts[0][0][0] + parts[1][0][0]:
            degrees = min(degrees, 2 * min(part[0][1] for part in parts) * (variance / sampling) ** 2)
        half_width = get_t_quantile(degrees) * math.sqrt(variance)
        interval = difference - half_width, difference + half_width
        p_value = float(2 * stdtr(degrees, -abs(difference) / math.sqrt(variance)))
    return Difference(
        analysis=baseline.kind,
        quantity=quantity.key,
        unit=quantity.unit,
        baseline=baseline.name,
        specimen=other.name,
        baseline_value=first,
        value=second,
        difference=difference,
        interval=interval,
        p_value=p_value,
        conclusion="cannot be judged" if p_value is None else "may differ" if p_value < 0.05 else "no difference shown",
    )


def _list_variances(sample: Sample, quantity: Quantity) -> list[tuple[float, float]]:
    """The variances of sampling and of the rest, with their degrees of freedom; none if the first is unknown."""
    estimate, statistics = sample.get_estimate(quantity), sample.specimen.statistics.get(quantity.key)
    fields = [field for field in sample.fields if field.estimates.get(quantity.key, Estimate()).number is not None]
    own = [field.estimates[quantity.key] for field in fields]
    if not (quantity.is_average or (quantity.aggregation == "derived" and any(map(_get_sampling_margin, own)))):
        return []
    field_count = sum(field.weight for field in fields)
    if statistics and statistics.standard_deviation is not None:  # it may cover other fields than those with a value
        field_count, deviation = statistics.fields * field_count / max(len(fields), 1), statistics.standard_deviation
    else:
        deviation = float(np.std([one.number or 0 for one in own], ddof=1)) if len(own) > 1 else math.nan
    own_variance = float(np.mean([(_get_sampling_margin(one) / 1.96) ** 2 for one in own])) if own else 0
    if field_count < 1.5 or math.isnan(deviation):
        if not own_variance:
            return []
        sampling = own_variance / field_count, _NORMAL_DEGREES
    else:  # few fields can agree by chance, so their own sampling errors are a floor
        sampling = max(deviation**2, own_variance) / field_count, max(field_count - 1, 1)
    others = math.hypot(estimate.systematic or 0, estimate.calibration or 0, estimate.resolution or 0)
    return [sampling, ((others / 1.96) ** 2, _NORMAL_DEGREES)]


def _get_sampling_margin(estimate: Estimate) -> float:
    return sum(get_margins(estimate.number, estimate.sampling or estimate.interval)) / 2


def list_method_differences(baseline: Sample, other: Sample) -> list[str]:
    """What differs between how the two were measured, each as "name: first and second"."""
    first, second = _describe_method(baseline), _describe_method(other)
    differences = [
        f"{name}: {first.get(name, 'the default')} and {second.get(name, 'the default')}"
        for name in first | second
        if first.get(name) != second.get(name)
    ]
    sizes = [sorted({field.pixel_size_um or 0 for field in sample.fields}) for sample in (baseline, other)]
    if all(sizes) and not all(
        math.isclose(sizes[0][end], sizes[1][end], rel_tol=MIXED_SCALE_RATIO - 1) for end in (0, -1)
    ):
        listed = (", ".join(f"{size:.4g} µm" if size else "none" for size in own) for own in sizes)
        differences.append("pixel size: {} and {}".format(*listed))
    return differences


def _describe_method(sample: Sample) -> dict[str, object]:
    result = sample.result
    ignored = "format_version", "limits", "sample", "specimens", "reading", "points", "labels", "model", "phase_model"
    described = {name: value for name, value in result.recipe.items() if name not in ignored}
    described |= {name: result.recipe.get("sample", {}).get(name) for name in ("etchant", "section")}
    described |= {"nital version": result.nital_version, "simulated": result.simulated or None}
    described["model"] = ", ".join(model.sha256[:8] for model in result.models)
    described["route"] = ", ".join(sorted({field.route for field in sample.fields if field.route}))
    return {name: value for name, value in described.items() if value not in (None, "")}


def build_control_chart(samples: Sequence[Sample], quantity: Quantity) -> ControlChart | None:
    """None for fewer than `MIN_CHART_POINTS` dated values, or for one date."""
    points = [(one.date, one.name, one.get_estimate(quantity).number) for one in samples]
    dated = sorted(
        ((date, name, value) for date, name, value in points if date and value is not None), key=lambda p: p[0]
    )
    if len(dated) < MIN_CHART_POINTS or dated[0][0] == dated[-1][0]:
        return None
    values = [value for _, _, value in dated]
    centre, half_width = float(np.mean(values)), _MOVING_RANGE_FACTOR * float(np.abs(np.diff(values)).mean())
    return ControlChart(
        analysis=samples[0].kind,
        quantity=quantity.key,
        specimens=[name for _, name, _ in dated],
        dates=[date for date, _, _ in dated],
        values=values,
        centre=centre,
        limits=(centre - half_width, centre + half_width),
        outside=[name for _, name, value in dated if abs(value - centre) > half_width * (1 + 1e-9) > 0],
    )
