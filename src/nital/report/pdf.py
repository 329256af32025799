"""A `Document` as PDF/A, typeset offline by Typst. Users' text is passed as data, never as markup."""

import json
import re
import shutil
import tempfile
from dataclasses import fields, is_dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from nital import __version__
from nital.errors import NitalError
from nital.report.footer import get_font_directory
from nital.report.page import Badge, Document, Figure, Table, format_cell

PAPERS = {"a4": "a4", "letter": "us-letter"}

# Matplotlib's directory also holds a font that draws a box for any character, which would hide a missing font.
_FONT_FILES = "DejaVuSans.ttf", "DejaVuSans-Bold.ttf"
_MAX_WORD_LENGTH = 24  # longer words in table cells may wrap; hashes do not


def check_paper(paper: str) -> None:
    if paper.casefold() not in PAPERS:
        raise NitalError(f"paper: expected a4 or letter, found {paper!r}.")


def check_pdf_output(output: Path, paper: str, overwrite: bool) -> None:
    """Raise now what would stop the file from being written."""
    check_paper(paper)
    if output.suffix.lower() != ".pdf":
        raise NitalError(f"output: expected the name of a .pdf file, found {output}.")
    if output.exists() and not overwrite:
        raise NitalError(f"{output} exists already. Choose another name, or give --overwrite to replace it.")


def render_pdf(document: Document, paper: str = "a4") -> bytes:
    import typst

    check_paper(paper)
    pictures: dict[str, bytes] = {}
    data = _to_data(document, pictures) | {"paper": PAPERS[paper.casefold()]}
    data["footer"] = _to_data(f"{document.title} · {document.subtitle} · nital {__version__}", pictures)
    with tempfile.TemporaryDirectory() as directory:
        template = files("nital.report").joinpath("templates/document.typ").read_bytes()
        for name, content in {**pictures, "document.json": json.dumps(data).encode(), "document.typ": template}.items():
            Path(directory, name).write_bytes(content)
        for name in _FONT_FILES:
            shutil.copyfile(get_font_directory() / name, Path(directory, name))
        try:
            return typst.compile(str(Path(directory, "document.typ")), font_paths=[directory], pdf_standards="a-2b")
        except typst.TypstError as error:
            raise NitalError(
                f"The PDF cannot be made: {error.message}. If a character has no font on this computer, install one "
                "that covers its script, such as Noto Sans CJK."
            ) from None


def _to_data(value: Any, pictures: dict[str, bytes]) -> Any:
    """Plain JSON values. Pictures are added to `pictures` and referred to by name."""
    match value:
        case str():
            return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", value)
        case bytes():
            suffix = "png" if value.startswith(b"\x89PNG") else "svg" if value.startswith(b"<") else "jpg"
            pictures[name := f"{len(pictures)}.{suffix}"] = value
            return name
        case Figure(content=content):
            parts = {
                "file": content.encode() if isinstance(content, str) else content,
                "caption": value.caption,
                "legend": value.legend,
            }
        case Table():
            rows = [
                [cell if isinstance(cell, Badge) else _allow_wrapping(format_cell(cell)) for cell in row]
                for row in value.rows
            ]
            parts = vars(value) | {"rows": rows, "widths": _compute_widths(value)}
        case dict():
            return {_to_data(key, pictures): _to_data(item, pictures) for key, item in value.items()}
        case list() | tuple():
            return [_to_data(item, pictures) for item in value]
        case _ if is_dataclass(value):
            parts = {field.name: getattr(value, field.name) for field in fields(value)}
        case _:
            return value
    return _to_data(parts, pictures) | {"kind": type(value).__name__}


def _allow_wrapping(text: str) -> str:
    is_hash = re.fullmatch("[0-9a-f]{64}", text)
    return text if is_hash else re.sub(rf"[!-~]{{{_MAX_WORD_LENGTH}}}(?=[!-~])", "\\g<0>\u200b", text)


def _compute_widths(table: Table) -> list[float]:
    """Relative column widths: room for the longest word, and more for long texts."""
    widths = []
    for title, *cells in zip(table.header, *table.rows, strict=True):
        texts = [cell.text + "   " if isinstance(cell, Badge) else format_cell(cell) for cell in cells]
        word_length = max(len(word) for text in (title, *texts, "?") for word in text.split())
        text_length = max(map(len, texts), default=0)
        word_length = word_length if word_length == 64 else min(word_length, _MAX_WORD_LENGTH)
        widths.append(2.0 + max(1.15 * word_length, min(text_length, 20) + 0.25 * min(max(text_length - 20, 0), 100)))
    return widths
