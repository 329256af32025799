"""What a certificate states, apart from its layout and language: result rows, verdicts and notes."""

import datetime
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nital.measure.estimate import Estimate
from nital.report.certificate.order import DecisionRule, Order
from nital.report.formatting import format_interval, format_value
from nital.report.lab import Lab
from nital.report.summary import describe_check
from nital.results.limits import Limit, check_limit, get_worst_verdict, join_causes, list_shortfalls, split_sentences
from nital.results.record import RESULTS_FILE, compute_checksum, read_record
from nital.results.schema import LimitCheck, RunResult, SpecimenResult, Verdict
from nital.text import fold_name, format_name_list

_MAX_NAME_COUNT = 20


@dataclass(frozen=True)
class Test:
    """One run. Its specimens' verdicts follow the order's decision rule."""

    number: int
    directory: Path
    result: RunResult
    standard: str
    checksum: str
    date: datetime.date
    is_outdated: bool


@dataclass(frozen=True)
class Row:
    """One line of results. `texts` are its quantity, value, interval and limit as they are printed."""

    test: Test
    specimen: str
    key: str
    unit: str
    texts: tuple[str, ...]
    estimate: Estimate
    check: LimitCheck | None = None
    verdict: Verdict | None = None
    cause: str | None = None


@dataclass(frozen=True)
class Content:
    order: Order
    lab: Lab
    tests: list[Test]

    @staticmethod
    def build(runs: Mapping[Path, RunResult], order: Order, lab: Lab) -> Content:
        tests = [_build_test(number, *run, order.decision_rule, lab) for number, run in enumerate(runs.items(), 1)]
        stated = {name: _get_stated(list(runs.values()), name) for name in ("operator", "approver")}
        stated["place"] = lab.address
        dates = {} if order.tested else {"tested": min(max(test.date for test in tests), datetime.date.today())}
        defaults = {name: value for name, value in stated.items() if not getattr(order, name)}
        return Content(order.copy_with(**defaults, **dates), lab, tests)

    @cached_property
    def specimen_names(self) -> list[str]:
        return list(dict.fromkeys(one.specimen for test in self.tests for one in test.result.specimens))

    @cached_property
    def untested_names(self) -> list[str]:
        """Specimens of the order that no run has."""
        tested = set(map(fold_name, self.specimen_names))
        return [name for name in self.order.specimens if fold_name(name) not in tested]

    @cached_property
    def rows(self) -> list[Row]:
        """By specimen, then by test."""
        rows = [row for test in self.tests for one in test.result.specimens for row in _iter_rows(test, one)]
        positions = {name: index for index, name in enumerate(self.specimen_names)}
        return sorted(rows, key=lambda row: positions[row.specimen])

    @property
    def verdict(self) -> Verdict | None:
        verdict = get_worst_verdict(one.verdict for test in self.tests for one in test.result.specimens)
        is_incomplete = self.untested_names or any(test.result.failed for test in self.tests)
        return get_worst_verdict([verdict, "inconclusive"]) if verdict and is_incomplete else verdict

    @property
    def is_simulated(self) -> bool:
        return any(test.result.simulated for test in self.tests)

    def describe_specimen(self, name: str) -> dict[str, str | None]:
        """Its heat, material and description. The material defaults to what its own runs state."""
        results = [test.result for test in self.tests if any(one.specimen == name for one in test.result.specimens)]
        details = self.order.get_specimen(name)
        return details.model_dump() | {"material": details.material or _get_stated(results, "material") or None}

    def check_consistency(self) -> list[str]:
        notes = []
        names = [[one.specimen for one in test.result.specimens] for test in self.tests]
        if any(set(own) != set(names[0]) for own in names):
            listed = "; ".join(
                f"test {number} has {format_name_list(own, _MAX_NAME_COUNT)}" for number, own in enumerate(names, 1)
            )
            notes.append(f"The tests' specimens do not match, and are listed apart: {listed}.")
        if self.untested_names:
            notes.append(f"Ordered but not tested: {format_name_list(self.untested_names, _MAX_NAME_COUNT)}.")
        for name in self.specimen_names:
            tests = [test for test, own in zip(self.tests, names, strict=True) if name in own]
            if len({test.result.recipe.get("sample", {}).get("material") for test in tests} - {None}) > 1:
                notes.append(f"The tests state different materials for {name}.")
        for test in self.tests:
            if failed := test.result.failed:
                images = format_name_list(one.image for one in failed)
                notes.append(f"Test {test.number}: these images could not be measured: {images}.")
            if test.is_outdated:
                version = test.result.nital_version
                notes.append(
                    f"Test {test.number} was judged by nital {version}, which checked the sampling less. Run it again."
                )
        return notes


def _get_stated(results: list[RunResult], name: str) -> str:
    return "; ".join(dict.fromkeys(filter(None, (result.recipe.get("sample", {}).get(name) for result in results))))


def _build_test(number: int, directory: Path, result: RunResult, rule: DecisionRule, lab: Lab) -> Test:
    path, record = directory / RESULTS_FILE, read_record(directory)
    checksum, stated = compute_checksum(path.read_bytes())
    date = (record and record.date) or datetime.date.fromtimestamp(path.stat().st_mtime)
    if rule == "simple":
        result = result.model_copy(update={"specimens": list(map(_apply_simple_acceptance, result.specimens))})
    return Test(number, directory, result, lab.add_editions(result.standard), checksum, date, not stated)


def _apply_simple_acceptance(specimen: SpecimenResult) -> SpecimenResult:
    """Each value is held against its limit without a guard band. Shortfalls still rule out a pass."""
    checks = []
    for check in specimen.limits:
        if check.verdict == "inconclusive" and check.interval:
            limit = Limit(min=check.min, max=check.max, allowed=check.allowed)
            simple = check_limit(check.quantity, limit, Estimate(value=check.value), list_shortfalls(check))
            check = check.model_copy(update={"verdict": simple.verdict, "cause": simple.cause})
        checks.append(check)
    explained = {sentence for check in specimen.limits for sentence in split_sentences(check.cause or "")}
    own_causes = [sentence for sentence in split_sentences(specimen.cause or "") if sentence not in explained]
    own_verdict = specimen.own_verdict or ("inconclusive" if own_causes else None)
    if specimen.verdict != get_worst_verdict(check.verdict for check in specimen.limits):
        own_verdict = specimen.verdict
    verdict = get_worst_verdict([own_verdict, *(check.verdict for check in checks)])
    cause = join_causes([*own_causes, *(check.cause for check in checks)]) if verdict == "inconclusive" else None
    return specimen.model_copy(update={"limits": checks, "verdict": verdict, "cause": cause})


def _iter_rows(test: Test, specimen: SpecimenResult) -> Iterator[Row]:
    """Every limit, then the other main results, then the specimen's verdict where the limits do not account for it."""
    result, name = test.result, specimen.specimen
    quantities = {quantity.name: quantity for quantity in result.quantities}
    for check in specimen.limits:
        key, unit = (one.key, one.unit) if (one := quantities.get(check.quantity)) else (check.quantity, "")
        estimate, texts = specimen.estimates.get(key, Estimate()), tuple(describe_check(result, check))
        yield Row(test, name, key, unit, texts, estimate, check, check.verdict, check.cause)
    limited = {check.quantity for check in specimen.limits}
    listed = [
        (quantity, specimen.estimates.get(quantity.key, Estimate()))
        for quantity in result.quantities
        if (quantity.headline or quantity.on_certificate) and quantity.name not in limited
    ]
    listed = [(quantity, estimate) for quantity, estimate in listed if estimate.value is not None]
    for quantity, estimate in listed:
        texts = quantity.title, format_value(quantity, estimate), format_interval(quantity, estimate), "–"
        yield Row(test, name, quantity.key, quantity.unit, texts, estimate)
    if specimen.verdict != get_worst_verdict(check.verdict for check in specimen.limits) or not (limited or listed):
        texts = "Specimen as a whole", "–", "–", "–"
        yield Row(test, name, "specimen", "", texts, Estimate(), None, specimen.verdict, specimen.cause)


def drop_instructions(text: str) -> str:
    """Without the sentences and clauses that tell nital's user which option to give."""
    sentences = split_sentences(text)
    kept = [re.sub(r"[:;] [^:;]*(?<!\S)--[a-z].*", ".", sentence) for sentence in sentences]
    return " ".join(sentence for sentence in kept if not re.search(r"(?<!\S)--[a-z]", sentence))
