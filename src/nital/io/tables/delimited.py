"""CSV files as spreadsheets save them in any locale, and CSV that is safe to open in one."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from nital import limits
from nital.errors import NitalError
from nital.io.atomic import write_text
from nital.text import fold_name

SEPARATORS = ",;\t|"
HEADER_SEARCH_ROWS = 50

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_THREE_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ .,'’])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", re.ASCII)


@dataclass(frozen=True)
class Table:
    """The requested columns as text. `rows` holds row numbers as a spreadsheet shows them."""

    path: Path
    separator: str
    rows: list[int]
    columns: dict[str, list[str]]
    units: dict[str, str]
    """What a column's heading has in brackets."""

    def build_error(self, row: int, cause: str) -> NitalError:
        return NitalError(f"{self.path.name}, row {row}: {cause}")

    def parse_numbers(self, column: str, get_limit: Callable[[int], float] | None = None) -> list[float]:
        """With a decimal point or comma. `1,234` is refused where the column does not show which it means.

        `get_limit(index)` is a value that entry `index` cannot reach, which may rule out a thousands separator.
        """
        cells = [fold_name(cell).replace("−", "-") for cell in self.columns[column]]
        decimal_mark = self._infer_decimal_mark(cells, get_limit)
        numbers = []
        for row, cell in zip(self.rows, cells, strict=True):
            text = cell
            if three := _THREE_DECIMALS.fullmatch(cell):
                if decimal_mark is None:
                    raise self.build_error(
                        row,
                        f"{column} is {cell!r}, which may have decimals or a thousands separator. "
                        "Write it without the separator, or with another number of decimals.",
                    )
                text = cell if three[1] == decimal_mark else cell.replace(three[1], "")
            elif grouped := _GROUPED.fullmatch(cell):
                text = cell.replace(grouped[1], "")
            if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text.replace(",", "."))):
                raise self.build_error(row, f"expected a number for {column}, found {cell!r}.")
            numbers.append(number)
        return numbers

    def _infer_decimal_mark(self, cells: list[str], get_limit: Callable[[int], float] | None) -> str | None:
        clear = [cell for cell in cells if not _THREE_DECIMALS.fullmatch(cell)]
        marks = {mark for cell in clear if _NUMBER.fullmatch(cell) for mark in ".," if mark in cell}
        if len(marks) == 1:
            return marks.pop()
        # With three decimals throughout, the separator tells the locale.
        usual = {",": ".", ";": ","}.get(self.separator)
        if usual and not clear and all(usual in cell for cell in cells):
            return usual
        marks = {
            match[1]
            for index, cell in enumerate(cells)
            if get_limit and (match := _THREE_DECIMALS.fullmatch(cell))
            if int(cell.replace(match[1], "")) >= get_limit(index)
        }
        return marks.pop() if len(marks) == 1 else None


def read_text(path: Path) -> str:
    """A small UTF-8 file that a person wrote."""
    try:
        if (size := path.stat().st_size) > limits.MAX_TABLE_BYTES:
            raise NitalError(f"{path.name} has {size:,} bytes, above the limit of {limits.MAX_TABLE_BYTES:,}.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise NitalError(
            f'{path.name}, row {line}: not UTF-8 text. Save it as UTF-8 (in Excel, as "CSV UTF-8").'
        ) from error
    except OSError as error:
        raise NitalError(f"Cannot open {path}: {error.strerror}.") from error


def read_table(path: str | Path, columns: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Read `columns`, which every row must fill, and those of `optional` that the file has. Others are ignored."""
    path = Path(path)
    text = read_text(path)
    separator, header_row, headings = _find_header(path, text, columns)
    header = list(map(_strip_unit, headings))
    indices = {name: header.index(fold_name(name)) for name in (*columns, *optional) if fold_name(name) in header}
    units = {
        name: fold_name(headings[index]).removeprefix(header[index]).strip(" ()[]") for name, index in indices.items()
    }
    table = Table(path, separator, [], {name: [] for name in indices}, units)
    for name in indices:
        if header.count(fold_name(name)) > 1:
            raise table.build_error(header_row, f"two columns are called {name}. Rename one.")
    for row, cells in islice(_iter_records(path, text, separator), header_row, None):
        if not any(cells) or (_strip_unit(cells[0]) == header[0] and list(map(_strip_unit, cells)) == header):
            continue
        if cells[0].startswith("#") and not any(cells[1:]) and len(columns) > 1:
            continue
        if any(cells[len(header) :]):
            raise table.build_error(
                row,
                f"expected {len(header)} cells, found {len(cells)}. Put quotes round cells that hold {separator!r}.",
            )
        if len(table.rows) == limits.MAX_TABLE_ROWS:
            raise table.build_error(row, f"more than the limit of {limits.MAX_TABLE_ROWS:,} rows.")
        table.rows.append(row)
        for name, index in indices.items():
            cell = cells[index] if index < len(cells) else ""
            if not cell and name in columns:
                raise table.build_error(row, f"{name} is empty. Fill it in or delete the row.")
            table.columns[name].append(cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell)
    return table


def _iter_records(path: Path, text: str, separator: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    row = 0
    try:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
        for row, cells in enumerate(reader, 1):
            yield row, [cell.strip().replace("\N{NO-BREAK SPACE}", " ") for cell in cells]
    except csv.Error as error:
        raise NitalError(f"{path.name}, row {row + 1}: not valid CSV ({error}). Check its quotation marks.") from error


def _strip_unit(cell: str) -> str:
    """`Gloss (GU)` is the column `gloss`."""
    return re.sub(r"\s*[(\[][^(\[]*[)\]]$", "", fold_name(cell))


def _find_header(path: Path, text: str, columns: Sequence[str]) -> tuple[str, int, list[str]]:
    """The separator and row that give the expected columns, which also steps over titles and Excel's `sep=` line."""
    expected = {fold_name(name) for name in columns}
    stated = re.match(r'"?sep=([^"\n])', text, re.IGNORECASE)
    candidates = [
        (separator, row, cells)
        for separator in (stated[1].strip(" ") if stated else "") + SEPARATORS
        for row, cells in islice(_iter_records(path, text[: 2**16], separator, strict=False), HEADER_SEARCH_ROWS)
        if any(cells)
    ]
    best = max(
        candidates,
        key=lambda candidate: len(expected.intersection(map(_strip_unit, candidate[2]))),
        default=(",", 1, []),
    )
    if missing := [name for name in columns if fold_name(name) not in map(_strip_unit, best[2])]:
        found = repr(best[0].join(best[2])[:100]) if best[2] else "an empty file"
        raise NitalError(
            f"{path.name}, row {best[1]}: expected a header with {','.join(columns)}, found {found}. "
            f"Add or rename the column {', '.join(missing)}."
        )
    return best


def escape_csv_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` takes off."""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return None if isinstance(value, float) and math.isnan(value) else value


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """None and NaN become empty cells."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(escape_csv_cell, header))
    writer.writerows(map(escape_csv_cell, row) for row in rows)
    text = buffer.getvalue()
    # Excel needs the byte-order mark to show anything beyond ASCII; scripts are happier without it.
    write_text(path, text if text.isascii() else "\ufeff" + text)
