"""Running the built-in cases and the lab's references, and holding what is found against what is expected."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.io.tables.delimited import Table, read_table
from nital.measure.estimate import Estimate
from nital.progress import track_progress
from nital.results.limits import find_quantity
from nital.results.quantity import Quantity
from nital.results.schema import RunResult
from nital.runs.api import build_definition, run_analysis, run_recipe
from nital.runs.recipe import Recipe
from nital.text import fold_name
from nital.validation.cases import Case

REPEATABILITY_FACTOR = 2.8
"""Two results differ by less than this many standard deviations in 95% of cases (ISO 5725)."""


@dataclass(frozen=True)
class Check:
    """`subject` is a case's description or a reference image. `cause` says why nothing was `found`."""

    analysis: str
    subject: str
    quantity: str
    expected: float
    tolerance: float
    found: float | None
    cause: str | None = None
    specimen: str = ""

    @property
    def is_passed(self) -> bool:
        return self.found is not None and abs(self.found - self.expected) <= self.tolerance * (1 + 1e-9)


@dataclass(frozen=True)
class Accuracy:
    """Of one quantity over the lab's references. `repeatability` is pooled within specimens; None without repeats."""

    analysis: str
    quantity: str
    count: int
    bias: float
    repeatability: float | None


def run_case(case: Case) -> tuple[list[Check], RunResult | None]:
    """An analysis that refuses the case fails its checks."""
    try:
        pixels, options = case.prepare()
        image = pixels if case.kind.startswith("measure-") else Micrograph(pixels)
        result = run_analysis(case.kind, image, pixel_size_um=1, **options)
    except NitalError as error:
        return [
            Check(case.kind, case.description, name, *pair, None, str(error)) for name, pair in case.expected.items()
        ], None
    checks = []
    for name, pair in case.expected.items():
        quantity = find_quantity(name, result.quantities) if result.quantities else Quantity(name, name)
        checks.append(Check(case.kind, case.description, quantity.title, *pair, *_read_value(result, quantity)))
    return checks, result


def _read_value(result: RunResult, quantity: Quantity) -> tuple[float | None, str | None]:
    if not result.images:
        return None, result.failed[0].cause
    estimate = result.specimens[0].estimates.get(quantity.key, Estimate())
    if estimate.number is not None:
        return estimate.number, None
    return None, result.images[0].cause or estimate.cause or " ".join(result.images[0].warnings) or "There is no value."


def run_references(path: Path) -> tuple[list[Check], list[RunResult]]:
    """Each image of the table is measured alone. Its paths are relative to it."""
    table = read_table(path, ["image", "analysis", "quantity", "value", "tolerance"], ["specimen", "pixel_size_um"])
    if not table.rows:
        raise NitalError(f"{path.name} has no rows.")
    values, tolerances = table.parse_numbers("value"), table.parse_numbers("tolerance")
    sizes = (
        table.parse_numbers("pixel_size_um") if any(table.columns.get("pixel_size_um", ())) else [None] * len(values)
    )
    procedures = {name: _load_procedure(table, name) for name in dict.fromkeys(table.columns["analysis"])}
    results: dict[tuple[str, str, float | None], RunResult] = {}
    checks = []
    for index, row in track_progress(enumerate(table.rows), "References", len(table.rows)):
        image, analysis, name = (table.columns[column][index] for column in ("image", "analysis", "quantity"))
        recipe, quantities = procedures[analysis]
        try:
            if (key := (image, analysis, sizes[index])) not in results:
                found = run_recipe(recipe, path.parent / image.replace("\\", "/"), pixel_size_um=sizes[index])
                assert isinstance(found, RunResult)
                results[key] = found
            quantity = find_quantity(name, results[key].quantities or quantities)
        except NitalError as error:
            raise table.build_error(row, str(error)) from None
        specimen = table.columns.get("specimen", [""] * len(values))[index]
        expected = values[index], tolerances[index]
        found_value = _read_value(results[key], quantity)
        title = analysis if analysis.lower().endswith(".toml") else recipe.kind
        checks.append(Check(title, image, quantity.title, *expected, *found_value, specimen))
    return checks, list(results.values())


def _load_procedure(table: Table, name: str) -> tuple[Recipe, Sequence[Quantity]]:
    try:
        is_file = name.lower().endswith(".toml")
        recipe = Recipe.load(table.path.parent / name).drop_identity() if is_file else Recipe(kind=fold_name(name))
        return recipe, getattr(build_definition(recipe), "quantities", ())
    except NitalError as error:
        raise table.build_error(table.rows[table.columns["analysis"].index(name)], str(error)) from None


def summarise_accuracy(checks: Sequence[Check]) -> list[Accuracy]:
    """Images with the same `specimen`, or else the same reference value, are repeats."""
    groups: dict[tuple[str, str], dict[object, list[float]]] = defaultdict(lambda: defaultdict(list))
    for check in checks:
        if check.found is not None:
            repeats = groups[check.analysis, check.quantity][fold_name(check.specimen) or check.expected]
            repeats.append(check.found - check.expected)
    summaries = []
    for (analysis, quantity), specimens in groups.items():
        errors = [error for repeats in specimens.values() for error in repeats]
        squares = sum(len(repeats) * float(np.var(repeats)) for repeats in specimens.values())
        degrees = len(errors) - len(specimens)
        repeatability = math.sqrt(squares / degrees) if degrees else None
        summaries.append(Accuracy(analysis, quantity, len(errors), float(np.mean(errors)), repeatability))
    return summaries
