"""A segmentation, the corrections that a person makes to it, and the tools that apply them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.measure.bands import Labels, sample_labels
from nital.runs.label_edits import edit_objects, paint_classes
from nital.settings import Settings
from nital.text import fold_name, format_name_list

OWN_READINGS = "own readings"
"""The route of a result that rests on a person's readings alone."""
TEACH = "teach"
"""The tool whose uses are clicks on a role. They decide the segmentation, to which the other tools then apply."""


class Correction(Settings):
    """One use of the tool of that name, at (x, y) in the image's own pixels. `value` is one of the tool's choices.

    `name` is what a person calls the thing drawn.
    """

    tool: str
    points: tuple[tuple[int, int], ...] = Field(min_length=1)
    radius_px: int = Field(default=0, ge=0)
    value: str | None = None
    name: str | None = None


@dataclass(frozen=True, eq=False)
class Segmentation:
    """`labels` are classes or numbered objects from 1, at the image's size; a mosaic's are lazy.

    `maps` are written as TIFF and `pictures` as PNG, each in the directory of its name. `data` is the analysis's own,
    such as fitted interfaces. `overrides` are the uses of a `make_reclassify_tool`. `reading_edits` are the uses
    of the tools for readings. With a `cause`, only those are measured. `route` says where the labels came from:
    "automatic", "clicks", "labels" or "model". `method_errors` are half-widths by quantity, from the pipeline's check
    of an automatic result; an analysis with a cheaper check sets them itself.
    """

    labels: Labels
    warnings: tuple[str, ...] = ()
    maps: Mapping[str, Labels] = field(default_factory=dict)
    pictures: Mapping[str, np.ndarray] = field(default_factory=dict)
    data: Any = None
    overrides: tuple[Correction, ...] = ()
    cause: str | None = None
    reading_edits: tuple[Correction, ...] = ()
    route: str | None = None
    method_errors: Mapping[str, float] | None = None

    def find_overrides(self) -> dict[int, str | None]:
        """By object number, the class that a person last gave it."""
        x, y = np.array([override.points[0] for override in self.overrides], int).reshape(-1, 2).T
        numbers = sample_labels(self.labels, y, x).tolist()
        return {number: override.value for number, override in zip(numbers, self.overrides, strict=True) if number > 0}


@dataclass(frozen=True)
class Tool:
    """An editing tool. `apply` gets consecutive uses of it, and must be picklable and leave its arguments unchanged.

    The `gesture` gives the points: "click" one, "line" the two ends of a drag, "stroke" a path with a radius,
    "outline" a closed path, and "points" `point_count` clicks (any number for 0). A tool that `needs_result` does
    nothing on an image that was refused.
    """

    name: str
    label: str
    gesture: Literal["click", "line", "stroke", "outline", "points"]
    hint: str
    apply: Callable[[Micrograph, Segmentation, Sequence[Correction]], Segmentation]
    choices: tuple[str, ...] = ()
    needs_result: bool = True
    point_count: int = 0


def apply_corrections(
    tools: Sequence[Tool], image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]
) -> Segmentation:
    for name, group in groupby(corrections, lambda correction: correction.tool):
        if not ((tool := _get_tool(tools, name)).needs_result and segmentation.cause):
            segmentation = tool.apply(image, segmentation, list(group))
    return segmentation


def keep_segmentation(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    return segmentation


def describe_corrections(tools: Sequence[Tool], corrections: Sequence[Correction]) -> list[str]:
    """One line of the report for each tool and choice."""
    positions: dict[str, list[str]] = {}
    for correction in corrections:
        action = _get_tool(tools, correction.tool).label + (f" as {correction.value}" if correction.value else "")
        positions.setdefault(action, []).append("({}, {})".format(*np.mean(correction.points, 0).astype(int)))
    return [f"{action} ({len(found)}), near {format_name_list(found, 50)}." for action, found in positions.items()]


def _get_tool(tools: Sequence[Tool], name: str) -> Tool:
    for tool in tools:
        if tool.name == name:
            return tool
    raise NitalError(f"this analysis has no tool {name!r}; it has {', '.join(tool.name for tool in tools) or 'none'}")


def _edit_objects(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    edits = [correction.points for correction in corrections]
    return replace(segmentation, labels=edit_objects(segmentation.labels, corrections[0].tool, edits, image.valid))


def _paint_classes(
    classes: Sequence[str], image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]
) -> Segmentation:
    numbers = {"": 0} | {fold_name(name): number for number, name in enumerate(classes, 1)}
    if unknown := [one.value for one in corrections if fold_name(one.value or "") not in numbers]:
        raise NitalError(f"a correction paints {unknown[0]!r}, but the classes are {', '.join(classes)}")
    shapes = [(one.points, one.radius_px, numbers[fold_name(one.value or "")]) for one in corrections]
    return replace(segmentation, labels=paint_classes(segmentation.labels, shapes))


def _add_overrides(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    return replace(segmentation, overrides=(*segmentation.overrides, *corrections))


def make_paint_tool(classes: tuple[str, ...]) -> Tool:
    """For labels that are classes. A correction with no value erases earlier paint."""
    return Tool("paint", "Paint", "stroke", "Paint over a wrong area.", partial(_paint_classes, classes), classes)


def make_reclassify_tool(choices: tuple[str, ...]) -> Tool:
    """For objects that have a class. `measure` applies `Segmentation.find_overrides`."""
    return Tool("reclassify", "Reclassify", "click", "Click an object to change its class.", _add_overrides, choices)


SPLIT = Tool("split", "Split", "stroke", "Draw across an object, from one boundary to the other.", _edit_objects)
MERGE = Tool("merge", "Merge", "stroke", "Drag across objects that touch.", _edit_objects)
ADD = Tool("add", "Add", "outline", "Draw round an object that was missed.", _edit_objects)
DELETE = Tool("delete", "Delete", "click", "Click an object to remove it.", _edit_objects)
OBJECT_TOOLS = SPLIT, MERGE, ADD, DELETE
"""For labels that number objects."""
