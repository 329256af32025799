"""From fields to a specimen: pooled estimates, shortfalls in the sampling, limits and the verdict.

One rule holds throughout: what was left out or could not be seen never helps a pass. It becomes a shortfall, which
turns a pass into "inconclusive" with that cause and leaves a fail as it is.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from nital.measure.estimate import Estimate
from nital.results.limits import Limit, check_limit, get_worst_verdict, join_causes
from nital.results.pooling import pool_estimates
from nital.results.quantity import Quantity
from nital.results.schema import (
    Failure,
    FieldStatistics,
    ImageResult,
    LimitCheck,
    SpecimenResult,
    Verdict,
    publish_estimates,
)
from nital.text import format_count, format_name_list

MIXED_SCALE_RATIO = 1.01
MOSAIC_FIELD_PX = 2**24  # a mosaic counts as one field for each area of this size
ALL_LEFT_OUT = "Every image of this specimen was left out."
FEATURELESS = "No field shows any detail, so nothing confirms that the specimen was in view and in focus."


class SpecimenRules(Protocol):
    """The part of an `AnalysisDefinition` that specimens need."""

    @property
    def quantities(self) -> Sequence[Quantity]: ...

    def derive(self, estimates: Mapping[str, Estimate], fields: Sequence[ImageResult]) -> Mapping[str, Estimate]: ...

    def select_fields(self, quantity: Quantity, fields: Sequence[ImageResult]) -> Sequence[ImageResult]: ...

    def judge(self, estimates: Mapping[str, Estimate]) -> tuple[Verdict | None, str | None]: ...

    def check_requirements(self, estimates: Mapping[str, Estimate]) -> Sequence[LimitCheck]: ...


def summarise_specimens(
    rules: SpecimenRules,
    fields: Sequence[ImageResult],
    limits: Mapping[str, Limit],
    failures: Sequence[Failure] = (),
    left_out: Sequence[Failure] = (),
) -> list[SpecimenResult]:
    """One result for each `specimen` among the fields, the failures and the images that a person left out."""
    groups: dict[str, list[ImageResult]] = defaultdict(list)
    for field in fields:
        groups[field.specimen].append(field)
    return [
        summarise_specimen(name, groups[name], rules, limits, [one for one in failures if one.specimen == name])
        for name in dict.fromkeys([*groups, *(one.specimen for one in (*failures, *left_out))])
    ]


def summarise_specimen(
    name: str,
    fields: Sequence[ImageResult],
    rules: SpecimenRules,
    limits: Mapping[str, Limit],
    failures: Sequence[Failure] = (),
) -> SpecimenResult:
    """`limits` are by `Quantity.name`. Duplicates count once, and a field without numbers rules out a pass."""
    measured = [field for field in fields if not field.duplicate_of and not field.cause]
    selected = {quantity.key: rules.select_fields(quantity, measured) for quantity in rules.quantities}
    estimates, statistics = _pool_fields(rules, selected, measured)
    sampling = _Sampling({quantity.key: quantity for quantity in rules.quantities}, estimates, selected)
    gaps = _describe_gaps(fields, failures)

    checks, shortfalls = [], list(gaps)
    for quantity in rules.quantities:
        estimate = estimates.get(quantity.key, Estimate())
        if quantity.name in limits or (quantity.headline and estimate.value is not None):
            shortfalls += (own := sampling.describe_shortfalls(quantity))
        if limit := limits.get(quantity.name):
            own += _check_subsets(rules, quantity, limit, selected[quantity.key], measured)
            shortfalls += own
            checks.append(check_limit(quantity.name, limit, estimate, gaps + own))
    for check in rules.check_requirements(estimates):
        named = [quantity for quantity in rules.quantities if quantity.name == check.quantity]
        own = gaps + (sampling.describe_shortfalls(named[0]) if named else [])
        if own and check.verdict != "fail":
            check = check.model_copy(update={"verdict": "inconclusive", "cause": join_causes([check.cause, *own])})
        checks.append(check)

    own_verdict, cause = rules.judge(estimates)
    if not measured and (fields or failures or own_verdict):
        own_verdict, cause = "inconclusive", " ".join(gaps)
    elif own_verdict in ("pass", "waiver"):
        headline = [one for one in rules.quantities if one.headline]
        if doubts := gaps + [text for one in headline for text in sampling.list_causes(one)]:
            own_verdict, cause = "inconclusive", " ".join(dict.fromkeys(doubts))
    verdict = get_worst_verdict([own_verdict, *(check.verdict for check in checks)])
    causes = [cause, *(check.cause for check in checks)] if verdict == "inconclusive" else []
    return SpecimenResult(
        specimen=name,
        images=[field.image for field in fields],
        estimates=estimates,
        statistics=statistics,
        limits=checks,
        shortfalls=list(dict.fromkeys(shortfalls)),
        verdict=verdict,
        own_verdict=own_verdict,
        cause=join_causes(causes),
        warnings=_check_scales(measured),
        **publish_estimates(rules.quantities, estimates),
    )


def _pool_fields(
    rules: SpecimenRules, selected: Mapping[str, Sequence[ImageResult]], fields: Sequence[ImageResult]
) -> tuple[dict[str, Estimate], dict[str, FieldStatistics]]:
    estimates, statistics = {}, {}
    for quantity in rules.quantities:
        members = [field for field in selected[quantity.key] if quantity.key in field.estimates]
        if members and quantity.aggregation != "derived":
            estimates[quantity.key], spread = pool_estimates(quantity, members)
            if spread:
                statistics[quantity.key] = spread
    return estimates | dict(rules.derive(estimates, fields) if fields else {}), statistics


def _check_subsets(
    rules: SpecimenRules,
    quantity: Quantity,
    limit: Limit,
    selected: Sequence[ImageResult],
    measured: Sequence[ImageResult],
) -> list[str]:
    """A pass must not rest on setting fields aside, nor on blank fields that may not have shown the specimen."""

    def is_outside(fields: Sequence[ImageResult]) -> bool:
        estimates, _ = _pool_fields(rules, defaultdict(lambda: fields), fields)
        estimate = replace(estimates.get(quantity.key, Estimate()), interval=None)
        return check_limit(quantity.name, limit, estimate).verdict == "fail"

    shortfalls, selected_ids = [], set(map(id, selected))
    if (others := [field for field in measured if id(field) not in selected_ids]) and is_outside(others):
        names = format_name_list(field.image for field in others)
        shortfalls.append(f"The fields that were set aside for {quantity.name} are outside its limit ({names}).")
    detailed = [field for field in selected if not field.is_featureless]
    if 0 < len(detailed) < len(selected) and is_outside(detailed):
        names = format_name_list(field.image for field in selected if field.is_featureless)
        shortfalls.append(f"Without the fields that show no detail ({names}), {quantity.name} is outside its limit.")
    return shortfalls


def _describe_gaps(fields: Sequence[ImageResult], failures: Sequence[Failure]) -> list[str]:
    """What rules out a pass on any quantity."""
    if not fields and not failures:
        return [ALL_LEFT_OUT]
    total = format_count(len(fields) + len(failures), "field")
    gaps = []
    if failures:
        gaps.append(f"{len(failures)} of {total} failed ({format_name_list(one.image for one in failures)}).")
    for cause in dict.fromkeys(field.cause for field in fields if field.cause):
        gaps.append(f"{sum(field.cause == cause for field in fields)} of {total} gave no result: {cause}")
    measured = [field for field in fields if not field.cause]
    for text in dict.fromkeys(text for field in measured for text in field.shortfalls):
        gaps.append(f"In {sum(text in field.shortfalls for field in measured)} of {total}: {text}")
    if measured and all(field.is_featureless for field in measured):
        gaps.append(FEATURELESS)
    return gaps


@dataclass(frozen=True)
class _Sampling:
    """A specimen's quantities, its estimates and the fields that serve each, all by key."""

    quantities: Mapping[str, Quantity]
    estimates: Mapping[str, Estimate]
    fields: Mapping[str, Sequence[ImageResult]]

    def describe_shortfalls(self, quantity: Quantity) -> list[str]:
        fields, estimate = self.fields[quantity.key], self.estimates.get(quantity.key, Estimate())
        shortfalls = []
        if quantity.needs_scale and (unscaled_count := sum(not field.pixel_size_um for field in fields)):
            shortfalls.append(f"{unscaled_count} of {format_count(len(fields), 'field')} had no scale.")
        shortfalls += self.list_causes(quantity)
        if estimate.value is None:
            return shortfalls
        if quantity.is_average and not estimate.interval and estimate.value not in quantity.bounds:
            shortfalls.append(f"One field gives no interval for {quantity.name}: measure more fields.")
        shortfalls += self._check_minimums(quantity)
        for source in self._list_sources(quantity):
            shortfalls += self._check_minimums(source)
            shortfalls += self.list_causes(source) if quantity.sampled_as or quantity.aggregation == "derived" else []
        return list(dict.fromkeys(shortfalls))

    def list_causes(self, quantity: Quantity) -> list[str]:
        rows = [self.estimates, *(field.estimates for field in self.fields[quantity.key])]
        return list(dict.fromkeys(filter(None, (row[quantity.key].cause for row in rows if quantity.key in row))))

    def _list_sources(self, quantity: Quantity) -> list[Quantity]:
        """The quantities whose sampling this one needs too; see `Quantity.sampled_as`."""
        if quantity.sampled_as:
            return [self.quantities[quantity.sampled_as]]
        has_minimum = quantity.min_count or quantity.min_field_count or quantity.min_area_mm2
        if has_minimum or (quantity.headline and quantity.aggregation != "derived"):
            return []
        return [one for one in self.quantities.values() if one.headline and one.key in self.estimates]

    def _check_minimums(self, quantity: Quantity) -> list[str]:
        fields = self.fields[quantity.key]
        fields = [field for field in fields if quantity.key in field.estimates] or fields
        field_count = sum(field.weight * max(1, field.area_px // MOSAIC_FIELD_PX) for field in fields)
        return [
            f"Only {found:.4g} of the {minimum:g} {name} that a pass needs were measured."
            for found, minimum, name in (
                (self.estimates.get(quantity.key, Estimate()).count or 0, quantity.min_count, quantity.count_name),
                (round(field_count, 1), quantity.min_field_count, "fields"),
                (sum(field.weight * (field.area_mm2 or 0) for field in fields), quantity.min_area_mm2, "mm²"),
            )
            if found < minimum * (1 - 1e-6)
        ]


def _check_scales(fields: Sequence[ImageResult]) -> list[str]:
    warnings = []
    sizes = [field.pixel_size_um for field in fields if field.pixel_size_um]
    if sizes and max(sizes) > MIXED_SCALE_RATIO * min(sizes):
        warnings.append(f"Mixed pixel sizes ({min(sizes):.4g} to {max(sizes):.4g} µm): the fields differ in detail.")
    if 0 < len(sizes) < len(fields):
        warnings.append(
            f"Mixed pixel sizes: only {len(sizes)} of {len(fields)} fields have a scale, and sizes rest on those."
        )
    return warnings
