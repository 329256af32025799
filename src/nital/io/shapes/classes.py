"""Shapes as label images: one number for each shape, or the class that its name gives."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from nital.errors import NitalError
from nital.image.tiles import get_full_window
from nital.io.discovery import ImageRef, find_images
from nital.io.formats.detect import read_plane
from nital.io.formats.plane import check_size
from nital.io.label_mapping import LabelMapping
from nital.io.names import ImageIndex
from nital.io.shapes.files import get_image_stem, read_shapes
from nital.io.shapes.shape import Shape, draw_shapes
from nital.text import fold_name, format_name_list

_NUMBER_ENDING = re.compile(r"[\d\s_.-]+$")
_NO_CLASS = "other"


def read_marking_shapes(path: Path, image_shape: tuple[int, ...] | None = None) -> list[Shape]:
    """The shapes that mark pixels, checked against the image's (rows, columns). Text and arrows mark none."""
    found = read_shapes(path)
    shapes = [shape for shape in found.shapes if shape.kind not in ("text", "arrow")]
    if len(pages := {shape.page for shape in shapes} - {None}) > 1:
        raise NitalError(f"{path.name} holds ROIs of {len(pages)} pages of a stack. Save one file for each page.")
    if image_shape is None:
        return shapes
    size = f"{image_shape[1]} x {image_shape[0]}"
    if found.image_shape not in (None, image_shape):
        stated = " x ".join(map(str, found.image_shape[::-1]))  # type: ignore[index]
        raise NitalError(f"{path.name} was drawn on an image of {stated} pixels, but this one is {size}.")
    if outside := [shape.name for shape in shapes if (shape.points.min(axis=0) > image_shape[::-1]).any()]:
        raise NitalError(f"{path.name} has shapes outside the {size} image: {format_name_list(outside)}.")
    return shapes


def draw_shape_labels(path: Path, image_shape: tuple[int, ...] | None, mapping: LabelMapping | None) -> np.ndarray:
    """The stored values of `mapping`; without one, each shape has its own number."""
    image_shape = image_shape or read_shapes(path).image_shape or _read_paired_image_shape(path)
    check_size(image_shape[0], image_shape[1])
    shapes = read_marking_shapes(path, image_shape)
    values = list(range(1, len(shapes) + 1))
    if mapping is not None:
        values = [mapping.values[_find_class_index(shape.name, mapping.class_names) or 0] or 0 for shape in shapes]
    return draw_shapes(shapes, values, get_full_window(image_shape))


def _read_paired_image_shape(path: Path) -> tuple[int, ...]:
    """ImageJ's files state no size."""
    refs: list[ImageRef] = []
    if stem := get_image_stem(path.name):
        candidates = [one for one in path.parent.iterdir() if one.stem.startswith(stem) and one.suffix != path.suffix]
        refs = ImageIndex(find_images(candidates)).find_candidates(stem) if candidates else []
    if len(refs) != 1:
        raise NitalError(f"{path.name} states no image size. Keep it beside its image, as a.tif and a_RoiSet.zip.")
    return read_plane(refs[0].path, refs[0].page).pixels.shape[:2]


def map_shape_names(paths: Iterable[Path], class_names: Sequence[str] | None, is_dense: bool | None) -> LabelMapping:
    """The classes that the shapes' names give.

    The area outside all shapes is a class too if `is_dense`; for None, if all shapes are areas of one class.
    """
    shapes = [shape for path in paths for shape in read_marking_shapes(path)]
    if not shapes:
        raise NitalError("The ROI or LabelMe files hold no shapes.")
    shape_names = dict.fromkeys(shape.name for shape in shapes)
    base_names = {fold_name(base): base for name in shape_names if (base := _NUMBER_ENDING.sub("", name).strip())}
    names = list(class_names or sorted(base_names.values(), key=str.casefold) or ["phase 1"])
    indices = {name: _find_class_index(name, names) for name in shape_names}
    unknown = [name for name, index in indices.items() if index is None]
    # Shapes that all have one name, or ImageJ's automatic ones, are the first class.
    if unknown and (len(unknown) < len(indices) or len(base_names) > 1):
        raise NitalError(
            f"The shapes {format_name_list(map(repr, unknown))} name no class. The classes are {', '.join(names)}."
        )
    drawn = {index or 0 for index in indices.values()}
    notes = [f"The shapes {format_name_list(unknown, 3)} were read as {names[0]}."] * bool(unknown)
    values: list[int | None] = list(range(1, len(names) + 1))
    if is_dense or (is_dense is None and len(drawn) == 1 and all(shape.get_rings() for shape in shapes)):
        index = next((index for index in range(len(names)) if index not in drawn), len(names))
        values[index : index + 1] = [0]
        names += [_NO_CLASS] * (index == len(names))
        notes.append(f"The area outside the shapes was read as {names[index]}.")
    return LabelMapping(tuple(values), tuple(names), tuple(notes))


def _find_class_index(shape_name: str, class_names: Sequence[str]) -> int | None:
    """The class that `shape_name` spells, alone or followed by a number, as in `Ferrite-2`."""
    patterns = [re.escape(fold_name(name)) for name in class_names]
    for ending in ("", r"[\s_.-][\d_.-]+", r"[\d_.-]+"):
        for index, pattern in enumerate(patterns):
            if re.fullmatch(pattern + ending, fold_name(shape_name)):
                return index
    return None
