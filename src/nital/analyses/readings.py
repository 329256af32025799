"""Readings along lines, and a person's edits of them: shared by layers, decarburisation and dendrites."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.measure.curves import compute_segment_distances
from nital.runs.corrections import OWN_READINGS, Correction, Segmentation, Tool
from nital.runs.roles import RoleRecipe

ADD, DELETE = "add", "delete"
MAX_CLICK_DISTANCE_PX = 30
"""An edit applies to the nearest reading within this distance."""


class ReadingRecipe(RoleRecipe):
    keep_automatic: bool = Field(
        default=False, description="Count the automatic readings as well where a person has drawn their own."
    )


@dataclass(frozen=True, eq=False)
class Reading:
    """`points` are (n, 2) x and y along the line. `index` numbers the automatic positions, and is None if drawn."""

    name: str
    points: np.ndarray
    index: int | None = None

    @property
    def ends(self) -> np.ndarray:
        return self.points[[0, -1]]

    @property
    def length_px(self) -> float:
        return float(np.hypot(*(self.points[-1] - self.points[0])))


def make_reading_tool(
    name: str, label: str, gesture: Literal["click", "line"], hint: str, choices: tuple[str, ...] = ()
) -> Tool:
    """It also works on an image that was refused."""
    return Tool(name, label, gesture, hint, _record_edits, choices, needs_result=False)


def _record_edits(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    return replace(segmentation, reading_edits=(*segmentation.reading_edits, *corrections))


def edit_readings(
    automatic: Sequence[Reading],
    segmentation: Segmentation,
    keep_automatic: bool,
    create_reading: Callable[[Correction], Reading],
    editors: Mapping[str, Callable[[Reading, Correction], Reading]] | None = None,
) -> list[Reading]:
    """The readings that count: drawn ones replace the automatic ones. `editors` change the nearest one, by tool."""
    readings = list(automatic)

    def select_shown() -> list[Reading]:
        return readings if keep_automatic else [one for one in readings if one.index is None] or readings

    for edit in segmentation.reading_edits:
        if edit.tool == ADD:
            readings.append(create_reading(edit))
        elif nearest := find_nearest_reading(select_shown(), edit.points[0], MAX_CLICK_DISTANCE_PX):
            position = readings.index(nearest)
            readings[position : position + 1] = (
                [editors[edit.tool](nearest, edit)] if edit.tool != DELETE and editors else []
            )
    if not readings and (segmentation.cause or automatic):
        raise NotMeasurableError(segmentation.cause or "Every reading was deleted.")
    return select_shown()


def find_nearest_reading(
    readings: Sequence[Reading], point: ArrayLike, max_distance_px: float = np.inf
) -> Reading | None:
    distances = compute_segment_distances(np.array(point), np.reshape([one.ends for one in readings], (-1, 2, 2)))
    return readings[int(distances.argmin())] if len(readings) and distances.min() <= max_distance_px else None


def describe_route(segmentation: Segmentation, readings: Sequence[Reading]) -> str | None:
    drawn_count = sum(reading.index is None for reading in readings)
    if drawn_count == len(readings):
        return OWN_READINGS
    return f"{segmentation.route} and {OWN_READINGS}" if drawn_count else segmentation.route
