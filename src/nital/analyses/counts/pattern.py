"""The test grid, lines or circles of a manual count, and the scores that a person gives on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from nital.errors import NotMeasurableError
from nital.measure.curves import compute_arc_length
from nital.runs.corrections import Correction

type Method = Literal["points", "lines", "circles"]

KEEP = "keep"
"""In place of a score: the mark's present score is confirmed."""
SCORES: dict[Method, tuple[str, ...]] = {"points": ("1", "0.5", "0")} | dict.fromkeys(
    ("lines", "circles"), ("1", "1.5", "2", "0.5", "0")
)  # type: ignore[assignment]

_COVERAGE = 0.9  # of the frame's sides
_MAX_MARK_DISTANCE_PX = 1.5
_MAX_PATH_DISTANCE_SHARE = 0.02  # of the frame's longer side
# From corner to corner of the covered box: four directions, not all through one point.
_LINES = np.array([[0, 0.2, 1, 0.2], [0, 0.8, 1, 0.8], [0.2, 0, 0.2, 1], [0.8, 0, 0.8, 1], [0, 0, 1, 1], [0, 1, 1, 0]])


@dataclass(frozen=True)
class Mark:
    """A grid point or an intersection. `score` is None until it is known, and `is_checked` once a person gave it."""

    x: int
    y: int
    score: float | None
    is_checked: bool = False


@dataclass(frozen=True, eq=False)
class Pattern:
    """`paths` are (n, 2) x and y, about a pixel apart, and `length_px` is the length of them that counts."""

    marks: Sequence[Mark]
    paths: Sequence[np.ndarray] = ()
    length_px: float = 0


def place_grid(shape: tuple[int, int], point_count: int) -> np.ndarray:
    """(x, y) row by row, at the same pixels as the automatic point count."""
    side = round(math.sqrt(point_count))
    rows, columns = (((np.arange(side) + 0.5) * length / side).astype(int) for length in shape)
    return np.array([(x, y) for y in rows for x in columns])


def place_paths(method: Method, shape: tuple[int, int], length_px: float | None) -> list[np.ndarray]:
    """Six lines, or three circles with diameters 1:2:3, around the frame's centre, of this total length."""
    size = np.subtract(shape[::-1], 1)
    if method == "lines":
        corners = list((_LINES.reshape(-1, 2, 2) - 0.5) * size)
    else:
        angles = np.linspace(0, 2 * np.pi, 1441)
        corners = [np.column_stack([np.cos(angles), np.sin(angles)]) * size.min() * share / 6 for share in (1, 2, 3)]
    max_length_px = sum(compute_arc_length(points)[-1] for points in corners)
    if (factor := length_px / max_length_px if length_px else _COVERAGE) > 1:
        raise NotMeasurableError(f"The test {method} are {factor:.2f} times too long for this image.")
    paths = []
    for points in corners:
        lengths = compute_arc_length(points := factor * points + size / 2)
        positions = np.linspace(0, lengths[-1], math.ceil(lengths[-1]) + 1)
        paths.append(np.column_stack([np.interp(positions, lengths, values) for values in points.T]))
    return paths


def apply_scores(pattern: Pattern, edits: Sequence[Correction], shape: tuple[int, int]) -> list[Mark]:
    """The marks in order along the pattern. An edit on a path where there is no mark adds one; others are dropped."""
    marks = list(pattern.marks)
    path = np.concatenate([np.zeros((0, 2)), *pattern.paths])
    for edit in edits:
        point = np.array(edit.points[0])
        near = [i for i, one in enumerate(marks) if math.dist((one.x, one.y), edit.points[0]) <= _MAX_MARK_DISTANCE_PX]
        score = None if edit.value == KEEP else float(edit.value or 1)
        if exact := [index for index in near if (marks[index].x, marks[index].y) == edit.points[0]] or near[:1]:
            for index in exact:
                own_score = marks[index].score if score is None else score
                marks[index] = replace(marks[index], score=own_score, is_checked=own_score is not None)
        elif len(path) and score is not None:
            distances = np.linalg.norm(path - point, axis=1)
            if distances.min() <= _MAX_PATH_DISTANCE_SHARE * max(shape):
                x, y = np.rint(path[distances.argmin()]).astype(int).tolist()
                marks = [one for one in marks if (one.x, one.y) != (x, y)] + [Mark(x, y, score, True)]
    return sorted(marks, key=lambda one: np.abs(path - (one.x, one.y)).sum(1).argmin()) if len(path) else marks
