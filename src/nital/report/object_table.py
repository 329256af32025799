"""The one object table (grains, nodules, pores, inclusions) as CSV and as a sheet, streamed image by image.

It can have a million rows, so each number is formatted once for both files, and each row from one template.
"""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

import numpy as np

from nital.io.atomic import atomic_path
from nital.io.tables.delimited import escape_csv_cell
from nital.parallel import map_ahead

type ObjectTables = Callable[[], Iterator[tuple[str, Mapping[str, np.ndarray]]]]
"""Yields each image's id with its columns."""

_BLOCK_ROWS = 5000


@dataclass(frozen=True, eq=False)
class _Column:
    """The cells of a block of rows as text, or one cell that stands for all. An unknown number is empty."""

    cells: list[str] | str
    is_text: bool = False


def describe_object_tables(tables: ObjectTables) -> tuple[list[str], int]:
    """The header and the number of rows."""
    names: dict[str, None] = {}
    row_count = 0
    for _, columns in tables():
        names |= dict.fromkeys(columns)
        row_count += len(next(iter(columns.values())))
    return ["image", *names, "simulated"], row_count


def write_object_rows(
    path: Path,
    header: Sequence[str],
    tables: ObjectTables,
    simulated: Mapping[str, bool],
    workbook: bytes,
    sheet_number: int | None,
) -> bytes:
    """Write the CSV file `path`, and return `workbook` with the rows added to that sheet, if there is one.

    `simulated` is by image id.
    """
    encoding = "utf-8" if all(image.isascii() for image in simulated) else "utf-8-sig"
    with atomic_path(path) as temporary, temporary.open("w", encoding=encoding, newline="") as file:
        file.write(",".join(map(_quote_csv, header)) + "\r\n")

        def iter_sheet_rows() -> Iterator[str]:
            for block in _iter_blocks(header, tables, simulated):
                file.write(_format_rows(block, _quote_csv, "{}", ",", "{}\r\n"))
                if sheet_number:
                    rows = _format_rows(block, _quote_xml, "<c><v>{}</v></c>", "", "<row>{}</row>")
                    yield rows.replace("<c><v></v></c>", "<c/>")

        if sheet_number:
            return _append_sheet_rows(workbook, sheet_number, iter_sheet_rows())
        list(iter_sheet_rows())
        return workbook


def _append_sheet_rows(workbook: bytes, sheet_number: int, rows: Iterable[str]) -> bytes:
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook)) as source,
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target,
    ):
        for name in source.namelist():
            if name != f"xl/worksheets/sheet{sheet_number}.xml":
                target.writestr(name, source.read(name))
                continue
            start, closing_tag, end = re.sub(rb"<dimension [^>]*>", b"", source.read(name)).partition(b"</sheetData>")
            with target.open(name, "w") as sheet:
                sheet.write(start)
                list(map_ahead(sheet.write, map(str.encode, rows)))  # compression overlaps formatting
                sheet.write(closing_tag + end)
    return buffer.getvalue()


def _iter_blocks(header: Sequence[str], tables: ObjectTables, simulated: Mapping[str, bool]) -> Iterator[list[_Column]]:
    for image, columns in tables():
        for start in range(0, len(next(iter(columns.values()))), _BLOCK_ROWS):
            parts = (columns.get(name, np.zeros(0))[start : start + _BLOCK_ROWS] for name in header[1:-1])
            yield [_Column(image, is_text=True), *map(_format_column, parts), _Column(str(int(simulated[image])))]


def _format_column(values: np.ndarray) -> _Column:
    if values.dtype.kind == "U":
        return _Column(values.tolist(), is_text=True)
    if not (is_finite := np.isfinite(values)).any():
        return _Column("")
    text = ("%.6g," if values.dtype.kind == "f" else "%d,") * len(values) % tuple(values.tolist())
    return _Column((text if is_finite.all() else re.sub("nan|-?inf", "", text)).split(",")[:-1])


def _format_rows(
    block: Sequence[_Column], quote: Callable[[str], str], number_format: str, separator: str, row_format: str
) -> str:
    templates, values = [], []
    for column in block:
        if isinstance(column.cells, str):
            templates.append((quote if column.is_text else number_format.format)(column.cells).replace("%", "%%"))
        elif column.is_text:
            quoted = {text: quote(text) for text in set(column.cells)}
            templates.append("%s")
            values.append([quoted[text] for text in column.cells])
        else:
            templates.append(number_format.format("%s"))
            values.append(column.cells)
    return "".join(map(row_format.format(separator.join(templates)).__mod__, zip(*values, strict=True)))


def _quote_csv(text: str) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerow([escape_csv_cell(text), ""])
    return buffer.getvalue().removesuffix(",\r\n")


def _quote_xml(text: str) -> str:
    legal = re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text)  # XML has no control characters
    return f'<c t="inlineStr"><is><t>{escape(legal, quote=False)}</t></is></c>'
