"""What the two studies' outputs share: a page with its tables beside it as CSV."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from nital.errors import NitalError
from nital.io.atomic import write_text
from nital.io.tables.delimited import write_csv
from nital.report.formatting import SIMULATED
from nital.report.page import Document, Section, Table
from nital.text import format_name_list

PAGE = "report.html"


def write_study(
    directory: Path,
    title: str,
    subtitle: str,
    sections: Sequence[Section],
    tables: Mapping[str, Table],
    simulated: bool,
) -> None:
    """The page, and `<name>.csv` for each table."""
    check_study_directory(directory, title, True, [f"{name}.csv" for name in tables])
    write_text(directory / PAGE, Document(title, sections, subtitle, SIMULATED if simulated else "").to_html())
    heading, mark = (["simulated"], [True]) if simulated else ([], [])
    for name, table in tables.items():
        write_csv(directory / f"{name}.csv", [*table.header, *heading], ([*row, *mark] for row in table.rows))


def check_study_directory(directory: Path, title: str, overwrite: bool, tables: Iterable[str] = ()) -> None:
    """Only an earlier study of the same kind may be written over, and only on request."""
    if (directory / PAGE).is_file() and f"<title>{title}".encode() in (directory / PAGE).read_bytes():
        if not overwrite:
            raise NitalError(f"{directory} holds a study. Choose another directory, or give --overwrite to replace it.")
        return
    if existing := [name for name in (PAGE, *tables) if (directory / name).exists()]:
        raise NitalError(f"{directory} already holds {format_name_list(existing)}. Choose another output directory.")


def format_percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}"
