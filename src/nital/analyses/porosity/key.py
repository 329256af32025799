"""The verdict of a VDG P202 key, and its table in the report."""

from collections.abc import Mapping, Sequence

from nital.measure.estimate import Estimate
from nital.measure.pores import PoreKey
from nital.report.page import Section, Table
from nital.results.limits import Limit, check_limit, get_worst_verdict
from nital.results.quantity import Quantity
from nital.results.schema import LimitCheck, SpecimenResult, Verdict

_GROUP = "VDG P202"


def list_key_quantities() -> list[Quantity]:
    return [
        Quantity(
            "reference_porosity_percent", "Worst reference area", "%", aggregation="max", precision=2, group=_GROUP
        ),
        Quantity("key_diameter_mm", "Largest diameter", "mm", aggregation="max", group=_GROUP),
        Quantity("gap_ratio", "Least gap in diameters", aggregation="min", precision=2, group=_GROUP),
        Quantity(
            "reference_pore_count", "Most pores in a reference area", aggregation="max", precision=0, group=_GROUP
        ),
        Quantity("reference_side_mm", "Side of the reference square", "mm", aggregation="min", group=_GROUP),
    ]


def check_key(key: PoreKey, estimates: Mapping[str, Estimate]) -> list[LimitCheck]:
    """One check for each of %, Ø, A and Z in the key."""
    checks = []
    for letter, name, end, limit in (
        ("%", "reference_porosity_percent", "max", key.max_percent),
        ("Ø", "key_diameter_mm", "max", key.max_diameter_mm),
        ("A", "gap_ratio", "min", key.min_gap_ratio),
        ("Z", "reference_pore_count", "max", key.max_count),
    ):
        if limit is not None:
            check = check_limit(letter, Limit.model_validate({end: limit}), estimates.get(name, Estimate()))
            has_no_pair = letter == "A" and name in estimates and check.value is None
            checks.append(check.model_copy(update={"verdict": "pass", "cause": None}) if has_no_pair else check)
    return checks


def judge_key(key: PoreKey, estimates: Mapping[str, Estimate]) -> tuple[Verdict | None, str | None]:
    verdicts: list[Verdict] = [check.verdict for check in check_key(key, estimates)]
    if not key.unchecked:
        return get_worst_verdict(verdicts), None
    cause = f"Check {' and '.join(key.unchecked)} on the overlay: nital does not judge accumulations or nests."
    return get_worst_verdict([*verdicts, "inconclusive"]), cause


def build_key_section(key: PoreKey, text: str, specimens: Sequence[SpecimenResult]) -> Section:
    rows = []
    for specimen in specimens:
        side_mm = specimen.estimates.get("reference_side_mm", Estimate()).value
        for check in check_key(key, specimen.estimates):
            limit = f"at most {check.max:g}" if check.min is None else f"at least {check.min:g}"
            rows.append([specimen.specimen, check.quantity, limit, check.verdict, check.value, side_mm])
        rows += [[specimen.specimen, part, "none", "not judged", None, side_mm] for part in key.unchecked]
    header = ["Specimen", "Key", "Limit", "Verdict", "Value", "Reference square, mm"]
    return Section(f"VDG P202 key {text}", [Table(header, rows, text_columns=4)])
