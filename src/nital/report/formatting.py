"""Results as text, for the report, the terminal and the app."""

import math

from nital.measure.estimate import Estimate
from nital.report.page import Badge, Tone
from nital.results.quantity import Quantity
from nital.results.schema import LimitCheck, SpecimenResult, Verdict
from nital.text import format_count

SIMULATED = (
    "Simulated: these results rest on simulated images, or on a model trained on them, and describe no real material."
)
TONES: dict[Verdict | None, Tone] = {
    "pass": "good",
    "waiver": "doubt",
    "inconclusive": "doubt",
    "fail": "bad",
    None: "plain",
}


def get_precision(quantity: Quantity, estimate: Estimate) -> int:
    """Decimals: the quantity's own, or three significant figures. Small percentages get up to three decimals."""
    value = abs(estimate.number or 0)
    if quantity.precision is not None or not value:
        return quantity.precision or 0
    if quantity.unit == "%":
        return 1 if value >= 2 else 2 if value >= 0.1 else 3
    return max(0, 2 - math.floor(math.log10(value)))


def format_value(quantity: Quantity, estimate: Estimate, with_unit: bool = False) -> str:
    if estimate.number is None:
        return str(estimate.value or "–")
    unit = quantity.unit if quantity.unit in ("", "%") else f" {quantity.unit}"
    return f"{estimate.number:z.{get_precision(quantity, estimate)}f}{unit * with_unit}"


def format_interval(quantity: Quantity, estimate: Estimate) -> str:
    low, high = (
        end if end is None else f"{end:z.{get_precision(quantity, estimate)}f}"
        for end in estimate.interval or (None, None)
    )
    return f"{low} to {high}" if low and high else f"up to {high}" if high else f"from {low}" if low else "–"


def format_estimate(quantity: Quantity, estimate: Estimate, with_unit: bool = False) -> str:
    interval = f" ({format_interval(quantity, estimate)})" if estimate.interval else ""
    return format_value(quantity, estimate, with_unit) + interval


def format_limit(check: LimitCheck) -> str:
    if check.allowed is not None:
        return " or ".join(check.allowed)
    if check.min is None and check.max is None:
        return "–"
    if check.min is not None and check.max is not None:
        return f"{check.min:g} to {check.max:g}"
    return f"{check.min:g} or more" if check.min is not None else f"{check.max:g} or less"


def make_badge(verdict: Verdict | None) -> Badge | None:
    return Badge(verdict, TONES[verdict]) if verdict else None


def list_headline(quantities: list[Quantity], specimen: SpecimenResult) -> list[tuple[Quantity, Estimate]]:
    """The main results that have a value."""
    estimates = [(one, specimen.estimates.get(one.key)) for one in quantities if one.headline]
    return [(quantity, estimate) for quantity, estimate in estimates if estimate and estimate.value is not None]


def format_specimen(quantities: list[Quantity], specimen: SpecimenResult) -> str:
    """Such as "A (5 fields): Grains 1204; G, planimetric 7.1 (6.9 to 7.3); PASS"."""
    parts = [
        f"{one.label} {format_estimate(one, estimate, True)}" for one, estimate in list_headline(quantities, specimen)
    ]
    parts = parts or ["no result"]
    if specimen.verdict:
        parts.append(specimen.verdict.upper() + (f". {specimen.cause}" if specimen.cause else ""))
    return f"{specimen.specimen} ({format_count(len(specimen.images), 'field')}): {'; '.join(parts)}"
