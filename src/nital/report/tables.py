"""Results as CSV and XLSX, with columns derived from the run's quantities. Names stay text in both."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nital.io.atomic import write_bytes
from nital.io.tables.delimited import write_csv
from nital.report.object_table import ObjectTables, describe_object_tables, write_object_rows
from nital.results.schema import RunResult, Values

type Row = dict[str, Any]
type Grid = tuple[list[str], list[list[Any]]]

MAX_SHEET_ROWS = 2**20 - 1
MAX_CELL_LENGTH = 32_767

_FIELD_COLUMNS = "pixel_size_um", "scale_source", "area_mm2", "excluded_percent", "simulated", "duplicate_of", "cause"


def build_field_rows(result: RunResult) -> list[Row]:
    return [
        {"image": field.image, "specimen": field.specimen}
        | cells
        | ({"verdict": field.verdict} if any(other.verdict for other in result.images[:1]) else {})
        | {name: getattr(field, name) for name in _FIELD_COLUMNS}
        | {"corrections": " ".join(field.corrections), "warnings": " ".join(field.warnings), "sha256": field.sha256}
        | {"route": field.route, "weight": field.weight, "exclusions": " ".join(field.exclusions)}
        for field, cells in zip(result.images, _build_quantity_cells(result, result.images), strict=True)
    ]


def build_specimen_rows(result: RunResult) -> list[Row]:
    return [
        {"specimen": specimen.specimen, "fields": len(specimen.images), "verdict": specimen.verdict}
        | cells
        | {"simulated": result.simulated, "cause": specimen.cause}
        | {"warnings": " ".join([*specimen.warnings, *specimen.shortfalls])}
        for specimen, cells in zip(result.specimens, _build_quantity_cells(result, result.specimens), strict=True)
    ]


def _build_quantity_cells(result: RunResult, rows: Sequence[Values]) -> list[Row]:
    cells: list[Row] = [{} for _ in rows]
    for quantity in result.quantities:
        estimates = [row.estimates.get(quantity.key) for row in rows]
        has_interval = any(estimate and estimate.interval for estimate in estimates) or (
            quantity.headline and quantity.unit == "%"
        )
        for row_cells, estimate in zip(cells, estimates, strict=True):
            row_cells[quantity.key] = estimate and estimate.value
            if has_interval:
                row_cells.update(
                    zip(quantity.interval_columns, (estimate and estimate.interval) or (None, None), strict=True)
                )
    return cells


def _to_grid(rows: Sequence[Row], first: Sequence[str]) -> Grid:
    header = list(dict.fromkeys([*first, *(name for row in rows for name in row)]))
    return header, [
        [float(f"{cell:.7g}") if isinstance(cell := row.get(name), float) else cell for name in header] for row in rows
    ]


def write_tables(directory: Path, result: RunResult, object_tables: ObjectTables) -> list[str]:
    """Write the CSV files and `results.xlsx`, and return their names."""
    statistics = [
        {"specimen": specimen.specimen, "quantity": key, **dict(values)}
        for specimen in result.specimens
        for key, values in specimen.statistics.items()
    ]
    limits = [
        {"specimen": specimen.specimen, **dict(check), "allowed": " or ".join(check.allowed or ()) or None}
        | dict(zip(("low", "high"), check.interval or (), strict=False))
        for specimen in result.specimens
        for check in specimen.limits
    ]
    sheets = {
        "Specimens": _to_grid(build_specimen_rows(result), ["specimen"]),
        "Fields": _to_grid(build_field_rows(result), ["image", "specimen"]),
        "Statistics": _to_grid(statistics, ["specimen"]),
        "Limits": _to_grid([{k: v for k, v in row.items() if k != "interval"} for row in limits], ["specimen"]),
        "Failed": _to_grid([dict(failure) for failure in result.failed], ["image"]),
    }
    write_csv(directory / "fields.csv", *sheets["Fields"])
    write_csv(directory / "specimens.csv", *sheets["Specimens"])
    sheets = {name: sheet for name, sheet in sheets.items() if sheet[1]}
    names = ["fields.csv", "specimens.csv", "results.xlsx"]
    if not result.object_file:
        write_bytes(directory / "results.xlsx", render_workbook(sheets))
        return names
    header, row_count = describe_object_tables(object_tables)
    note = f"The {row_count:,} rows exceed a sheet. They are in {result.object_file}."
    sheets[Path(result.object_file).stem.capitalize()] = (header if row_count <= MAX_SHEET_ROWS else [note]), []
    simulated = {field.image: field.simulated for field in result.images}
    sheet_number = len(sheets) if 0 < row_count <= MAX_SHEET_ROWS else None
    workbook = write_object_rows(
        directory / result.object_file, header, object_tables, simulated, render_workbook(sheets), sheet_number
    )
    write_bytes(directory / "results.xlsx", workbook)
    return [*names, result.object_file]


def _write_text_cell(sheet: Any, row: int, column: int, text: str, *style: Any) -> int:
    """Never a formula or a link. Excel counts UTF-16 units, and XlsxWriter ends the row at a text that is too long."""
    if len(units := text.encode("utf-16-le", "replace")) > 2 * MAX_CELL_LENGTH:
        text = units[: 2 * (MAX_CELL_LENGTH - 1)].decode("utf-16-le", "ignore") + "…"
    return sheet.write_string(row, column, text, *style)


def render_workbook(sheets: Mapping[str, Grid]) -> bytes:
    import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        heading = book.add_format({"bold": True, "text_wrap": True, "valign": "top", "bg_color": "#F4F6F9"})
        for name, (header, rows) in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.add_write_handler(str, _write_text_cell)
            sheet.write_row(0, 0, header, heading)
            for number, row in enumerate(rows, 1):
                sheet.write_row(number, 0, row)
            sheet.set_column(0, len(header) - 1, 18)
            sheet.freeze_panes(1, 1)
    return buffer.getvalue()
