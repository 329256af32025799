"""The report's numbers, derived from the run's quantities: headline, limits, and tables by specimen and by field."""

from collections.abc import Callable, Sequence
from itertools import batched
from typing import Any

from nital.measure.estimate import Estimate
from nital.report.formatting import (
    TONES,
    format_estimate,
    format_interval,
    format_limit,
    format_value,
    get_precision,
    list_headline,
    make_badge,
)
from nital.report.page import Block, Card, Cards, Notice, Table
from nital.results.quantity import Quantity
from nital.results.schema import LimitCheck, RunResult, SpecimenResult, Values
from nital.text import format_count

MAX_CARD_SPECIMENS = 4
MAX_QUANTITY_COLUMNS = 6

type Column = tuple[str, Callable[[Any], Any]]


def build_headline(result: RunResult) -> list[Block]:
    blocks: list[Block] = []
    if len(result.specimens) <= MAX_CARD_SPECIMENS:
        for specimen in result.specimens:
            title = f"{specimen.specimen}: {format_count(len(specimen.images), 'field')}"
            blocks.append(Cards(_build_cards(result, specimen), title))
    else:
        blocks += build_specimen_overview(result)
    checks = [
        [specimen.specimen, *describe_check(result, check), make_badge(check.verdict)]
        for specimen in result.specimens
        for check in specimen.limits
    ]
    if checks:
        blocks.append(
            Table(["Specimen", "Quantity", "Result", "95% interval", "Limit", "Verdict"], checks, "Limits", 2)
        )
    causes = [
        f"{specimen.specimen} is inconclusive. {specimen.cause}" for specimen in result.specimens if specimen.cause
    ]
    return [*blocks, *([Notice(causes)] if causes else [])]


def build_specimen_overview(result: RunResult) -> list[Table]:
    first: list[Column] = [("Specimen", lambda row: row.specimen), ("Fields", lambda row: len(row.images))]
    columns = [_make_column(quantity) for quantity in result.quantities if quantity.headline]
    return _build_tables("Results, with 95% intervals", result.specimens, first, [*columns, _VERDICT_COLUMN])


def describe_check(result: RunResult, check: LimitCheck) -> list[str]:
    """Quantity, value, interval and limit, with one decimal more than usual, since a verdict may turn on it."""
    quantity = next((one for one in result.quantities if one.name == check.quantity), Quantity("", check.quantity))
    estimate = Estimate(value=check.value, interval=check.interval)
    precision = get_precision(quantity, estimate) + (quantity.precision != 0)
    quantity = quantity.model_copy(update={"precision": precision})
    is_ambiguous = (
        quantity.key.startswith(f"{quantity.group} ")
        or [one.title for one in result.quantities].count(quantity.title) > 1
    )
    title = f"{quantity.group}: {quantity.title}" if quantity.group and is_ambiguous else quantity.title
    return [
        check.label or title,
        format_value(quantity, estimate),
        format_interval(quantity, estimate),
        format_limit(check),
    ]


def _build_cards(result: RunResult, specimen: SpecimenResult) -> list[Card]:
    cards = []
    if specimen.verdict:
        basis = f"against {format_count(len(specimen.limits), 'limit')}" if specimen.limits else ""
        cards.append(Card("Verdict", specimen.verdict.capitalize(), basis, TONES[specimen.verdict]))
    for quantity, estimate in list_headline(result.quantities, specimen):
        note = f"95% interval {format_interval(quantity, estimate)}" if estimate.interval else ""
        cards.append(Card(quantity.label, format_value(quantity, estimate, True), note, colour=quantity.colour))
    return cards or [Card("Result", "None", "see the warnings", "doubt")]


def build_specimen_tables(result: RunResult) -> list[Block]:
    spread = [
        [specimen.specimen, quantity.title, *dict(statistics).values()]
        for specimen in result.specimens
        for quantity in result.quantities
        if (quantity.headline or not quantity.group)
        and (statistics := specimen.statistics.get(quantity.key))
        and statistics.half_width is not None
    ]
    header = ["Specimen", "Quantity", "Fields", "Mean", "Standard deviation", "Half-width of 95% interval"]
    header += ["Relative accuracy,\N{NO-BREAK SPACE}%", "More fields for 10%"]
    tables: list[Block] = [Table(header, spread, "Spread between fields", 2)] if spread else []
    for group in dict.fromkeys(quantity.group for quantity in result.quantities):
        columns = [_make_column(one) for one in result.quantities if one.group == group and (group or not one.headline)]
        tables += _build_tables(
            group or "Further results", result.specimens, [("Specimen", lambda row: row.specimen)], columns
        )
    return tables


def build_field_tables(result: RunResult) -> list[Block]:
    numbers = {field.image: str(index) for index, field in enumerate(result.images, 1)}
    first: list[Column] = [("No.", lambda field: numbers[field.image]), ("Image", lambda field: field.image)]
    if len(result.specimens) > 1:
        first.append(("Specimen", lambda field: field.specimen))
    columns = [_make_column(quantity) for quantity in result.quantities if quantity.headline or not quantity.group]
    columns += [
        ("Excluded, %", lambda field: f"{field.excluded_percent:.1f}" if field.excluded_percent else None),
        _VERDICT_COLUMN,
    ]
    return list(_build_tables("Results, with 95% intervals", result.images, first, columns))


_VERDICT_COLUMN: Column = "Verdict", lambda row: make_badge(row.verdict)


def _make_column(quantity: Quantity) -> Column:
    def format_cell(row: Values) -> str | None:
        estimate = row.estimates.get(quantity.key)
        return None if estimate is None or estimate.value is None else format_estimate(quantity, estimate)

    return quantity.title, format_cell


def _build_tables(caption: str, rows: Sequence[Any], first: list[Column], columns: list[Column]) -> list[Table]:
    """Empty columns are dropped, and many columns are spread over several tables that each start with `first`."""
    leading, computed = ([(title, list(map(get_cell, rows))) for title, get_cell in part] for part in (first, columns))
    filled = [(title, cells) for title, cells in computed if any(cell is not None for cell in cells)]
    table_count = -(-len(filled) // MAX_QUANTITY_COLUMNS)
    tables = []
    for index, batch in enumerate(batched(filled, -(-len(filled) // table_count), strict=False) if filled else ()):
        header, cells = zip(*leading, *batch, strict=True)
        tables.append(Table(header, list(zip(*cells, strict=True)), "" if index else caption, len(first)))
    return tables
