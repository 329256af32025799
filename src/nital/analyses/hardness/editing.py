"""The indents of a field, and a person's edits of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nital.analyses.hardness.finder import fit_indent, is_overlapping, sort_indents
from nital.analyses.hardness.fitting import refine_tips
from nital.analyses.hardness.indent import Indent, IndentShape, build_regular_tips
from nital.analyses.hardness.pyramid import Pyramid
from nital.image.drawing import draw_polygons
from nital.image.micrograph import Micrograph
from nital.runs.corrections import Correction, Segmentation, Tool

_MIN_DRAWN_PX = 8
_MIN_GRAB_PX = 12
# Fitted tips must lie this share of the diagonal from the drawn ones for the fit's other two tips to be used.
_MAX_FIT_DISTANCE_SHARE = 0.06


@dataclass(frozen=True, eq=False)
class IndentField:
    """`surface` has the polylines that depths are measured from; it is empty if none is known."""

    shape: IndentShape
    indents: tuple[Indent, ...]
    surface: tuple[np.ndarray, ...] = ()


def build_segmentation(image: Micrograph, field: IndentField) -> Segmentation:
    """Its labels number the measured indents."""
    outlines = [indent.get_outline() for indent in field.indents if not indent.cause]
    return Segmentation(draw_polygons(image, list(enumerate(outlines, 1))), data=field, route="automatic")


def _add_indent(image: Micrograph, field: IndentField, points: np.ndarray) -> IndentField:
    """The drawn tips stand. The other two come from the image where it agrees with them."""
    axis = (points[0] - points[-1]) / 2
    if (radius := float(np.hypot(*axis))) < _MIN_DRAWN_PX / 2:
        return field
    tips = build_regular_tips(field.shape, points[-1] + axis, np.arctan2(*axis[::-1]), radius)
    if field.shape == "vickers":
        origin, end = (points[-1] + axis + np.array([[-1.5], [1.5]]) * radius).astype(int).clip(0)
        pyramid = Pyramid.build(image.read_window(np.s_[origin[1] : end[1], origin[0] : end[0]]).to_uint8())
        fitted = refine_tips(pyramid, fit_indent(pyramid, Indent("vickers", tips - origin))[1]).tips + origin
        if np.abs(fitted - tips).max() <= _MAX_FIT_DISTANCE_SHARE * 2 * radius:
            tips[1::2] = fitted[1::2]
    added = Indent(field.shape, tips, is_edited=True)
    kept = [indent for indent in field.indents if not is_overlapping(indent, added)]
    return replace(field, indents=tuple(sort_indents([*kept, added])))


def _move_tip(image: Micrograph, field: IndentField, points: np.ndarray) -> IndentField:
    indents = list(field.indents)
    distances = np.array([np.hypot(*(one.tips - points[0]).T) if not one.cause else [np.inf] * 4 for one in indents])
    if indents:
        index, tip = divmod(int(distances.argmin()), 4)
        if distances.min() <= max(_MIN_GRAB_PX, indents[index].side_px / 3):
            tips = indents[index].tips.copy()
            tips[tip] = points[-1]
            moved = replace(indents[index], tips=tips, spread_px=0, is_edited=True)
            indents[index] = moved if moved.diagonals_px.min() >= _MIN_DRAWN_PX else indents[index]
    return replace(field, indents=tuple(indents))


def _delete_indent(image: Micrograph, field: IndentField, points: np.ndarray) -> IndentField:
    nearest = min(field.indents, key=lambda one: np.hypot(*(one.centre - points[0])), default=None)
    if nearest is None or np.hypot(*(nearest.centre - points[0])) > nearest.length_px / 2 + _MIN_GRAB_PX:
        return field
    return replace(field, indents=tuple(indent for indent in field.indents if indent is not nearest))


def _draw_surface(image: Micrograph, field: IndentField, points: np.ndarray) -> IndentField:
    """The line is extended both ways."""
    if not (length := np.hypot(*(axis := points[-1] - points[0]))):
        return field
    return replace(field, surface=(points[0] + np.outer([-1, 1], axis / length * np.hypot(*image.shape)),))


def _apply_edits(
    edit: Callable[[Micrograph, IndentField, np.ndarray], IndentField],
    image: Micrograph,
    segmentation: Segmentation,
    corrections: Sequence[Correction],
) -> Segmentation:
    field = segmentation.data
    for correction in corrections:
        field = edit(image, field, np.array(correction.points, float))
    return build_segmentation(image, field)


TOOLS = (
    Tool("add", "Add indent", "line", "Drag along a diagonal, from tip to tip.", partial(_apply_edits, _add_indent)),
    Tool("move-handle", "Move tip", "line", "Drag a tip to where it lies.", partial(_apply_edits, _move_tip)),
    Tool("erase", "Delete indent", "click", "The list's delete button.", partial(_apply_edits, _delete_indent)),
    Tool("delete", "Delete indent", "click", "Click an indent to leave it out.", partial(_apply_edits, _delete_indent)),
    Tool(
        "surface",
        "Surface",
        "line",
        "Drag along the surface that depths count from.",
        partial(_apply_edits, _draw_surface),
    ),
)
