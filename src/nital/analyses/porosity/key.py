"""The quantities and the checks of a VDG P202 key."""

from collections.abc import Mapping
from typing import Any

from nital.analyses.porosity.reference import PoreKey
from nital.measure.estimate import Estimate
from nital.results.limits import Limit, check_limit
from nital.results.quantity import Quantity
from nital.results.schema import LimitCheck


def list_key_quantities() -> list[Quantity]:
    key: dict[str, Any] = {"group": "VDG P202", "sampled_as": "porosity_percent"}
    return [
        Quantity("reference_porosity_percent", "Worst reference area", "%", aggregation="max", precision=2, **key),
        Quantity("key_diameter_mm", "Largest diameter", "mm", aggregation="max", **key),
        Quantity("gap_ratio", "Least gap in diameters", aggregation="min", precision=2, **key),
        Quantity("reference_pore_count", "Most pores in a reference area", aggregation="max", precision=0, **key),
        Quantity(
            "reference_side_mm",
            "Side of the reference square",
            "mm",
            aggregation="min",
            resolution_um=0,
            on_certificate=True,
            **key,
        ),
    ]


def check_key(key: PoreKey, estimates: Mapping[str, Estimate]) -> list[LimitCheck]:
    """One check for each of %, Ø, A, Z, H and N in the key."""
    checks = []
    for label, name, end, limit in (
        ("%: worst reference area, %", "reference_porosity_percent", "max", key.max_percent),
        ("Ø: largest diameter, mm", "key_diameter_mm", "max", key.max_diameter_mm),
        ("A: least gap, in diameters", "gap_ratio", "min", key.min_gap_ratio),
        ("Z: most pores in a reference area", "reference_pore_count", "max", key.max_count),
    ):
        if limit is not None:
            check = check_limit(name, Limit.model_validate({end: limit}), estimates.get(name, Estimate()))
            has_no_pair = name == "gap_ratio" and name in estimates and check.value is None
            update = {"verdict": "pass", "cause": None} if has_no_pair else {}
            checks.append(check.model_copy(update={"label": label, **update}))
    for part in key.unchecked:
        label = f"{part}: no {'accumulations' if part.startswith('H') else 'nests'}"
        cause = f"Check {part} on the overlay: nital does not judge accumulations or nests."
        empty: dict[str, Any] = dict.fromkeys(("min", "max", "value", "interval"))
        checks.append(LimitCheck(quantity=part, label=label, verdict="inconclusive", cause=cause, **empty))
    return checks
