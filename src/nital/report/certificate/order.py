"""What a certificate says about its order, as given or as read from a LIMS file."""

import datetime
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from nital.dates import parse_date
from nital.errors import NitalError
from nital.io.tables.delimited import read_table, read_text
from nital.settings import Settings
from nital.text import fold_name, format_name_list

type DecisionRule = Literal["guarded", "simple"]

_ORDER_COLUMNS = (
    *("order", "customer", "customer_address", "specification", "received", "tested", "place"),
    *("deviations", "operator", "approver", "decision_rule", "number"),
)
_SPECIMEN_COLUMNS = "heat", "material", "description"
_COLUMNS = *_ORDER_COLUMNS, "specimen", *_SPECIMEN_COLUMNS


class _Details(Settings):
    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        stripped = {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}
        return {name: value for name, value in stripped.items() if value not in (None, "")}


class SpecimenDetails(_Details):
    """What is not stated here is the order's."""

    heat: str | None = None
    material: str | None = None
    description: str | None = None


class Order(_Details):
    """See `write_certificate`. `specimens` are by name."""

    customer: str | None = None
    customer_address: str | None = None
    order: str | None = None
    heat: str | None = None
    material: str | None = None
    description: str | None = None
    specimens: dict[str, SpecimenDetails] = Field(default_factory=dict)
    specification: str | None = None
    decision_rule: DecisionRule = "guarded"
    received: datetime.date | None = None
    tested: datetime.date | None = None
    place: str | None = None
    deviations: str | None = None
    operator: str | None = None
    approver: str | None = None
    number: str | None = Field(default=None, max_length=80)

    @field_validator("received", "tested", mode="before")
    @classmethod
    def _parse_date(cls, value: Any) -> Any:
        return parse_date(value) if isinstance(value, str) else value

    @field_validator("decision_rule", mode="before")
    @classmethod
    def _fold_rule(cls, value: Any) -> Any:
        return fold_name(value).removesuffix(" acceptance") if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        dates = [date for date in (self.received, self.tested, datetime.date.today()) if date]
        if dates != sorted(dates):
            raise ValueError(
                f"expected receipt, test and today in this order, found {', '.join(map(str, dates))}. Check the dates"
            )
        return self

    def get_specimen(self, name: str) -> SpecimenDetails:
        own = next((one for key, one in self.specimens.items() if fold_name(key) == fold_name(name)), None)
        stated = own.model_dump(exclude_none=True) if own else {}
        return SpecimenDetails(**{column: getattr(self, column) for column in _SPECIMEN_COLUMNS} | stated)


def read_order(path: str | Path, order: str | None = None) -> Order:
    """From a CSV or JSON file with a row for each specimen. `order` selects one of several orders."""
    path = Path(path)
    rows = _read_json_rows(path) if path.suffix.lower() == ".json" else _read_csv_rows(path)
    last = ""
    for row in rows:  # a spreadsheet often states an order only in its first row
        last = row["order"] = row.get("order") or last
    orders = list(dict.fromkeys(row["order"] for row in rows if row["order"]))
    if order and orders:
        rows = [row for row in rows if fold_name(row["order"]) == fold_name(order)]
    if not rows or (len(orders) > 1 and not order):
        raise NitalError(
            f"{path.name} holds the orders {format_name_list(orders) or 'none'}. Give one of them with --order."
        )
    values: dict[str, Any] = _merge_rows(path, rows, _ORDER_COLUMNS)
    values |= _merge_rows(path, [row for row in rows if not row.get("specimen")], _SPECIMEN_COLUMNS)
    values["specimens"] = {
        name: _merge_rows(path, [row for row in rows if row.get("specimen") == name], _SPECIMEN_COLUMNS)
        for name in dict.fromkeys(row["specimen"] for row in rows if row.get("specimen"))
    }
    try:
        return Order(**values)
    except NitalError as error:
        raise NitalError(f"{path.name}: {error}") from None


def _merge_rows(path: Path, rows: Sequence[dict[str, str]], columns: Sequence[str]) -> dict[str, str]:
    merged = {}
    for column in columns:
        if len(found := list(dict.fromkeys(row[column] for row in rows if row.get(column)))) > 1:
            raise NitalError(f"{path.name}: expected one {column}, found {format_name_list(found)}.")
        merged[column] = found[0] if found else ""
    return merged


def _read_csv_rows(path: Path) -> list[dict[str, str]]:
    headings = [*_COLUMNS, *(name.replace("_", " ") for name in _COLUMNS if "_" in name)]
    try:
        table = read_table(path, ["specimen"], headings)
    except NitalError as error:
        try:
            table = read_table(path, ["order"], headings)
        except NitalError as order_error:
            raise order_error if "expected a header" in str(error) else error from None
    names = [name.replace(" ", "_") for name in table.columns]
    return [dict(zip(names, cells, strict=True)) for cells in zip(*table.columns.values(), strict=True)]


def _read_json_rows(path: Path) -> list[dict[str, str]]:
    try:
        rows = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise NitalError(f"{path.name} is not valid JSON: {error}.") from None
    rows = [rows] if isinstance(rows, dict) else rows
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise NitalError(f"{path.name}: expected an object, or a list of objects with one for each specimen.")
    folded = [{fold_name(name).replace(" ", "_"): value for name, value in row.items()} for row in rows]
    known = [{name: value for name, value in row.items() if name in _COLUMNS and value is not None} for row in folded]
    if not any(known) or any(isinstance(value, dict | list) for row in known for value in row.values()):
        raise NitalError(f"{path.name}: expected flat objects with keys such as {', '.join(_COLUMNS[:3])}.")
    return [{name: str(value).strip() for name, value in row.items()} for row in known]
