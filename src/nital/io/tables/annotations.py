"""What users say about their images: labelled points, gloss readings, specimens and class names."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from nital import limits
from nital.errors import NitalError
from nital.io.calibration.units import to_um
from nital.io.discovery import ImageRef
from nital.io.formats.detect import read_plane
from nital.io.names import ImageIndex
from nital.io.tables.delimited import Table, read_table, read_text
from nital.text import fold_name

OTHER_LENGTH_UNITS = ("in", "inch", "inches", "mil", "%")
MAX_GLOSS_UNITS = 2100  # a mirror reads 2,000 at 20 degrees


@dataclass(frozen=True)
class Point:
    """x is the column and y the row of a pixel of the image with that id; `row` and `file` say where it was read."""

    image: str
    x: int
    y: int
    label: str
    row: int
    file: str = field(default="points", compare=False)


def read_points(
    path: str | Path, refs: Sequence[ImageRef], column: str = "phase", classes: Sequence[str] | None = None
) -> list[Point]:
    """Labels that differ only in letter case take the spelling in `classes`, which they must be in, or their first."""
    table = _read_nonempty_table(path, ["image", "x", "y", column])
    labels = _unify_spelling(table.columns[column], classes or ())
    _check_printable(table, column)
    for row, label in zip(table.rows, labels, strict=True):
        if classes is not None and label not in classes:
            raise table.build_error(row, f"expected {' or '.join(classes)} for {column}, found {label!r}.")
    for axis in "xy":
        if to_um(1, unit := table.units[axis]) or unit in OTHER_LENGTH_UNITS:
            raise NitalError(
                f"{table.path.name}: the column {axis} is in {unit}, and nital expects pixels. "
                f"Export the points in pixels (in ImageJ, remove the scale first), under the heading {axis}."
            )
    ids, refs_by_id = _match_image_ids(table, refs), {ref.id: ref for ref in refs}
    get_side = cache(lambda image_id: _read_longer_side(refs_by_id[image_id]))
    xs, ys = (table.parse_numbers(axis, lambda index: get_side(ids[index])) for axis in "xy")
    entries = zip(ids, xs, ys, labels, table.rows, strict=True)
    return [
        Point(image, math.floor(x), math.floor(y), label, row, table.path.name) for image, x, y, label, row in entries
    ]


def _read_longer_side(ref: ImageRef) -> float:
    try:
        return max(read_plane(ref.path, ref.page).pixels.shape[:2])
    except NitalError:
        return math.inf


def check_inside(points: Iterable[Point], shape: tuple[int, ...]) -> None:
    """`points` belong to one image of this (rows, columns)."""
    for point in points:
        if not (0 <= point.x < shape[1] and 0 <= point.y < shape[0]):
            raise NitalError(
                f"{point.file}, row {point.row}: the point x={point.x}, y={point.y} is outside {point.image}, "
                f"where x runs from 0 to {shape[1] - 1} and y from 0 to {shape[0] - 1}."
            )


def read_gloss(path: str | Path, refs: Sequence[ImageRef]) -> dict[str, float]:
    """Gloss units by image id, from the columns `image,gloss`."""
    table = _read_nonempty_table(path, ["image", "gloss"])
    readings = table.parse_numbers("gloss", lambda index: MAX_GLOSS_UNITS)
    for row, gloss in zip(table.rows, readings, strict=True):
        if gloss < 0:
            raise table.build_error(row, f"expected a gloss of 0 or more, found {gloss:g}.")
    return index_by_image(table, refs, readings)


def read_specimens(path: str | Path, refs: Sequence[ImageRef]) -> dict[str, str]:
    """Specimen names by image id, from the columns `image,specimen`."""
    table = _read_nonempty_table(path, ["image", "specimen"])
    _check_printable(table, "specimen")
    return index_by_image(table, refs, _unify_spelling(table.columns["specimen"]))


def read_class_names(path: str | Path) -> list[str]:
    """One name a line; the first is class 1."""
    path = Path(path)
    names: dict[str, str] = {}
    for row, line in enumerate(read_text(path).split("\n"), 1):
        if not (name := line.strip()):
            continue
        if "\0" in name:
            raise NitalError(f"{path.name}, row {row}: not UTF-8 text. Save it as UTF-8.")
        if fold_name(name) in names:
            raise NitalError(f"{path.name}, row {row}: {name!r} is listed twice. Give each class its own name.")
        names[fold_name(name)] = name
    if not 1 <= len(names) <= limits.MAX_CLASSES:
        raise NitalError(
            f"{path.name}: expected 1 to {limits.MAX_CLASSES} class names, one a line, found {len(names)}."
        )
    return list(names.values())


def _read_nonempty_table(path: str | Path, columns: list[str]) -> Table:
    table = read_table(path, columns)
    if not table.rows:
        raise NitalError(f"{table.path.name} has no rows under its header.")
    return table


def _check_printable(table: Table, column: str) -> None:
    for row, text in zip(table.rows, table.columns[column], strict=True):
        if re.search(r"[\x00-\x1f]", text):
            raise table.build_error(row, f"{column} {text!r} holds a control character. Type it again.")


def _unify_spelling(names: list[str], preferred: Sequence[str] = ()) -> list[str]:
    spellings = {fold_name(name): name for name in preferred}
    return [spellings.setdefault(fold_name(name), name) for name in names]


def _match_image_ids(table: Table, refs: Sequence[ImageRef]) -> list[str]:
    match = cache(ImageIndex(refs).match)
    ids = []
    for row, name in zip(table.rows, table.columns["image"], strict=True):
        try:
            ids.append(match(name).id)
        except NitalError as error:
            raise table.build_error(row, str(error)) from None
    return ids


def index_by_image[Value](table: Table, refs: Sequence[ImageRef], values: list[Value]) -> dict[str, Value]:
    found: dict[str, Value] = {}
    for row, image, value in zip(table.rows, _match_image_ids(table, refs), values, strict=True):
        if found.setdefault(image, value) != value:
            raise table.build_error(row, f"{image} has {value!r} here and {found[image]!r} above. Keep one.")
    return found
