"""From fields to a specimen: pooled estimates, shortfalls in the sampling, limits and the verdict."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from nital.measure.estimate import Estimate
from nital.results.limits import Limit, check_limit, get_worst_verdict
from nital.results.pooling import pool_estimates
from nital.results.quantity import Quantity
from nital.results.schema import Failure, ImageResult, SpecimenResult, Verdict, publish_estimates
from nital.text import format_count, format_name_list

MIXED_SCALE_RATIO = 1.01
MOSAIC_FIELD_PX = 2**24  # a mosaic counts as one field for each area of this size


class SpecimenRules(Protocol):
    """The part of an `AnalysisDefinition` that specimens need."""

    @property
    def quantities(self) -> Sequence[Quantity]: ...

    def derive(self, estimates: Mapping[str, Estimate], fields: Sequence[ImageResult]) -> Mapping[str, Estimate]: ...

    def select_fields(self, quantity: Quantity, fields: Sequence[ImageResult]) -> Sequence[ImageResult]: ...

    def judge(self, estimates: Mapping[str, Estimate]) -> tuple[Verdict | None, str | None]: ...


def summarise_specimen(
    name: str,
    fields: Sequence[ImageResult],
    rules: SpecimenRules,
    limits: Mapping[str, Limit],
    failures: Sequence[Failure] = (),
) -> SpecimenResult:
    """`limits` are by `Quantity.name`. Duplicates count once, and a field without numbers rules out a pass."""
    measured = [field for field in fields if not field.duplicate_of and not field.cause]
    estimates, statistics = {}, {}
    for quantity in rules.quantities:
        members = [field for field in rules.select_fields(quantity, measured) if quantity.key in field.estimates]
        if members and quantity.aggregation != "derived":
            estimates[quantity.key], spread = pool_estimates(quantity, members)
            if spread:
                statistics[quantity.key] = spread
    estimates |= rules.derive(estimates, measured) if measured else {}

    gaps = _describe_gaps(fields, failures)
    checks, shortfalls = [], list(gaps)
    for quantity in rules.quantities:
        estimate = estimates.get(quantity.key, Estimate())
        own_shortfalls = _describe_shortfalls(quantity, estimate, rules.select_fields(quantity, measured))
        if quantity.name in limits:
            checks.append(check_limit(quantity.name, limits[quantity.name], estimate, gaps + own_shortfalls))
        if quantity.name in limits or (quantity.headline and estimate.value is not None):
            shortfalls += own_shortfalls

    own_verdict, cause = rules.judge(estimates)
    if not measured or (gaps and own_verdict in ("pass", "waiver")):
        own_verdict, cause = "inconclusive", " ".join(gaps)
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
        cause=" ".join(dict.fromkeys(filter(None, causes))) or None,
        warnings=_check_scales(measured),
        **publish_estimates(rules.quantities, estimates),
    )


def _describe_gaps(fields: Sequence[ImageResult], failures: Sequence[Failure]) -> list[str]:
    total = format_count(len(fields) + len(failures), "field")
    gaps = []
    if failures:
        gaps.append(f"{len(failures)} of {total} failed ({format_name_list(one.image for one in failures)}).")
    for cause in dict.fromkeys(field.cause for field in fields if field.cause):
        gaps.append(f"{sum(field.cause == cause for field in fields)} of {total} gave no result: {cause}")
    return gaps


def _describe_shortfalls(quantity: Quantity, estimate: Estimate, fields: Sequence[ImageResult]) -> list[str]:
    shortfalls = []
    if quantity.needs_scale and (unscaled_count := sum(not field.pixel_size_um for field in fields)):
        shortfalls.append(f"{unscaled_count} of {format_count(len(fields), 'field')} had no scale.")
    members = [field for field in fields if quantity.key in field.estimates]
    causes = [estimate.cause, *(field.estimates[quantity.key].cause for field in members)]
    shortfalls += dict.fromkeys(filter(None, causes))
    if estimate.value is None:
        return shortfalls
    if (
        quantity.aggregation in ("mean", "area", "ratio")
        and not estimate.interval
        and estimate.value not in quantity.bounds
    ):
        shortfalls.append(f"One field gives no interval for {quantity.name}: measure more fields.")
    members = members or list(fields)
    field_count = sum(max(1, int(field.area_px // MOSAIC_FIELD_PX)) for field in members)
    for found, minimum, name in (
        (estimate.count or 0, quantity.min_count, quantity.count_name),
        (field_count, quantity.min_field_count, "fields"),
        (sum(field.area_mm2 or 0 for field in members), quantity.min_area_mm2, "mm²"),
    ):
        if found < minimum * (1 - 1e-6):
            shortfalls.append(f"Only {found:.4g} of the {minimum:g} {name} that a pass needs were measured.")
    return shortfalls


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
