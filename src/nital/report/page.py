"""The document model of reports and certificates. All text stays text, in HTML and in PDF."""

import base64
import functools
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from nital import __version__
from nital.report.palette import Colour, to_css

type Tone = Literal["plain", "good", "doubt", "bad"]


@dataclass(frozen=True)
class Badge:
    """A table cell that stands out, such as a verdict."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Table:
    """Cells are text, numbers, `Badge`s or None. The first `text_columns` columns are aligned left."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    text_columns: int = 1


@dataclass(frozen=True)
class Figure:
    """`content` is SVG text, or the bytes of a PNG or JPEG file."""

    content: str | bytes
    caption: str = ""
    legend: Sequence[tuple[str, Colour]] = ()

    @property
    def data_url(self) -> str:
        if isinstance(self.content, str):
            kind, data = "svg+xml", self.content.encode()
        else:
            kind, data = "png" if self.content.startswith(b"\x89PNG") else "jpeg", self.content
        return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


@dataclass(frozen=True)
class Gallery:
    figures: Sequence[Figure]
    columns: int = 2


@dataclass(frozen=True)
class Card:
    """A headline number."""

    label: str
    value: str
    note: str = ""
    tone: Tone = "plain"
    colour: Colour | None = None


@dataclass(frozen=True)
class Cards:
    cards: Sequence[Card]
    title: str = ""


@dataclass(frozen=True)
class KeyValues:
    """`columns` of pairs stand side by side in a PDF."""

    values: Mapping[str, str]
    columns: int = 1


@dataclass(frozen=True)
class Notice:
    lines: Sequence[str]
    tone: Tone = "doubt"


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Signatures:
    """A line to sign for each role, with the name if it is known."""

    names: Mapping[str, str]
    label: str = "Date and signature"


type Block = str | Table | Figure | Gallery | Cards | KeyValues | Notice | Code | Signatures
"""A plain string is a paragraph."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    new_page: bool = False


@dataclass(frozen=True)
class Document:
    """A `banner`, such as "Simulated images", stands above everything else, and on every page of a PDF.

    The fields from `issuer` on are for a PDF only. `mark` is a second logo.
    """

    title: str
    sections: Sequence[Section]
    subtitle: str = ""
    banner: str = ""
    issuer: str = ""
    logo: bytes | None = None
    mark: bytes | None = None
    language: str = "en"
    page_label: str = "Page {0} of {1}"
    keywords: str = ""

    def to_html(self) -> str:
        """One self-contained page."""
        return render_template("page.html", document=self, version=__version__)

    def to_pdf(self, paper: str = "a4") -> bytes:
        """PDF/A, on "a4" or "letter" paper."""
        from nital.report.pdf import render_pdf

        return render_pdf(self, paper)


def render_fragment(blocks: Sequence[Block]) -> str:
    """Blocks as HTML with no page around them, for a notebook."""
    return render_template("fragment.html", blocks=blocks)


def render_svg(figure: Any) -> str:
    """A Matplotlib figure as `Figure` content."""
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", bbox_inches="tight", metadata={"Date": None})
    return buffer.getvalue()


def format_cell(value: Any) -> str:
    """Four significant figures for a float, and a dash for what is unknown."""
    if value is None or value != value:
        return "–"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)


def render_template(name: str, /, **values: Any) -> str:
    return _create_environment().get_template(name).render(values)


@functools.cache
def _create_environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nital.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(css=to_css, cell=format_cell, kind=lambda block: type(block).__name__)
    return environment
