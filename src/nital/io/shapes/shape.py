"""The geometry of a drawn shape, and its exact rasterisation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import cv2
import numpy as np

from nital.image.tiles import Window, get_window_shape

type ShapeKind = Literal["point", "line", "arrow", "path", "angle", "ellipse", "polygon", "text"]

_ELLIPSE_VERTEX_COUNT = 360


@dataclass(frozen=True, eq=False)
class Shape:
    """Coordinates are (n, 2) float x and y. Pixel (0, 0) spans 0 to 1, so rounding down gives column and row.

    `points` by `kind`: "point", one or more; "line" and "arrow", start and end; "path" and "polygon", the vertices;
    "angle", three, with the vertex second; "ellipse", the centre and one end of each axis; "text", its top left.
    """

    kind: ShapeKind
    name: str
    points: np.ndarray
    other_rings: tuple[np.ndarray, ...] = ()
    """Holes and further parts of a polygon, by the even-odd rule."""
    width_px: float = 1
    text: str = ""
    page: int | None = None
    """The page of a stack that it was drawn on, from 0."""

    def get_rings(self) -> tuple[np.ndarray, ...]:
        """The closed outlines; empty for a shape without an area."""
        if self.kind == "ellipse":
            angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTEX_COUNT, endpoint=False)
            return (self.points[0] + np.c_[np.cos(angles), np.sin(angles)] @ (self.points[1:] - self.points[0]),)
        return (self.points, *self.other_rings) if self.kind == "polygon" else ()


@dataclass(frozen=True, eq=False)
class ShapeFile:
    """`image_name` and `image_shape` (rows, columns) are those that the file states; ImageJ states neither."""

    shapes: tuple[Shape, ...]
    image_name: str | None = None
    image_shape: tuple[int, int] | None = None


def build_rectangle(start: Sequence[float], end: Sequence[float]) -> np.ndarray:
    return np.array([start, (end[0], start[1]), end, (start[0], end[1])], float)


def draw_shapes(shapes: Sequence[Shape], values: Sequence[int], window: Window) -> np.ndarray:
    """int32 labels of `window`. Larger shapes are drawn first, so that none hides one that lies inside it."""
    labels = np.zeros(get_window_shape(window), np.int32)
    origin = window[1].start, window[0].start
    for shape, value in sorted(zip(shapes, values, strict=True), key=lambda pair: -_get_outer_area(pair[0])):
        if rings := shape.get_rings():
            _fill_rings(labels, [ring - origin for ring in rings], value)
            continue
        points = np.floor(shape.points - origin).astype(int).tolist()
        for start, end in zip(points, points, strict=True) if shape.kind == "point" else pairwise(points):
            cv2.line(labels, start, end, value, max(1, round(shape.width_px)))
    return labels


def _get_outer_area(shape: Shape) -> float:
    return max((cv2.contourArea(ring.astype(np.float32)) for ring in shape.get_rings()), default=0)


def _fill_rings(labels: np.ndarray, rings: Sequence[np.ndarray], value: int) -> None:
    """Set the pixels whose centres lie inside. OpenCV would add the outline, which inflates every area."""
    starts, ends = np.concatenate(rings), np.concatenate([np.roll(ring, -1, axis=0) for ring in rings])
    extent = np.clip(np.ceil([starts.min(axis=0) - 0.5, starts.max(axis=0) - 0.5]), 0, labels.shape[::-1])
    (left, top), (right, bottom) = extent.astype(int)
    first, stop = np.clip(np.ceil(np.sort([starts[:, 1], ends[:, 1]], axis=0) - 0.5), top, bottom).astype(int)
    edges = np.repeat(np.arange(len(starts)), stop - first)
    rows = np.arange(len(edges)) - (np.cumsum(stop - first) - stop)[edges]
    (x, y), (dx, dy) = starts[edges].T, (ends - starts)[edges].T
    columns = np.clip(np.ceil(x + (rows + 0.5 - y) * dx / dy - 0.5), left, right).astype(int)
    crossings = np.zeros((bottom - top, right - left + 1), bool)
    np.logical_xor.at(crossings, (rows - top, columns - left), True)
    labels[top:bottom, left:right][np.logical_xor.accumulate(crossings, axis=1)[:, :-1]] = value


def trace_rings(mask: np.ndarray) -> list[np.ndarray]:
    """The outlines of a boolean mask along its pixel edges, largest first."""
    doubled = np.pad(mask, 1).view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    rings = [(contour[:, 0] + 1) // 2 - 1 for contour in sorted(contours, key=cv2.contourArea, reverse=True)]
    return [ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)] for ring in rings]
