"""The kinds of drawing, and their geometry. Coordinates are x and y, with pixel centres at whole numbers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nital.errors import NitalError
from nital.measure.curves import compute_arc_length

type DrawingKind = Literal["length", "parallels", "offset", "path", "angle", "circle", "area", "arrow", "text"]
type Measure = Literal["length", "diameter", "angle", "area"]

_MIN_SIZE_PX = 1e-6
_MAX_RADIUS_PX = 1e7
_MAX_LOOP_SHARE = 0.001


@dataclass(frozen=True)
class KindSpec:
    """`point_count` is 0 for any number. A kind without a `measure` is a remark."""

    label: str
    point_count: int
    measure: Measure | None
    hint: str


KINDS: dict[DrawingKind, KindSpec] = {
    "length": KindSpec("Length", 2, "length", "Click both ends."),
    "parallels": KindSpec("Parallels", 4, "length", "Click two points on one edge, and then two on the other."),
    "offset": KindSpec("From a line", 3, "length", "Click two points on the line, and then the point to measure."),
    "path": KindSpec("Path", 0, "length", "Click along the path. Enter or a double click ends it."),
    "angle": KindSpec("Angle", 3, "angle", "Click on one arm, on the vertex, and on the other arm."),
    "circle": KindSpec("Circle", 3, "diameter", "Click three points on the circle, far apart."),
    "area": KindSpec("Area", 0, "area", "Click around the area. Enter or a double click closes it."),
    "arrow": KindSpec("Arrow", 2, None, "Click the tail, and then the tip."),
    "text": KindSpec("Text", 1, None, "Click where the text goes."),
}


@dataclass(frozen=True, eq=False)
class Drawing:
    """`points` is (n, 2), in the order of its kind's hint. `other_rings` are an area's holes and further parts."""

    kind: DrawingKind
    name: str
    points: np.ndarray
    other_rings: tuple[np.ndarray, ...] = ()

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise NitalError(
                f"The drawing {self.name!r}: expected a kind among {', '.join(KINDS)}, found {self.kind!r}."
            )
        count, minimum = KINDS[self.kind].point_count, 3 if self.kind == "area" else 2
        is_valid = self.points.ndim == 2 and self.points.shape[1] == 2 and np.isfinite(self.points).all()
        if not is_valid or (len(self.points) != count if count else len(self.points) < minimum):
            raise NitalError(f"The {self.kind} {self.name!r} needs {count or f'at least {minimum}'} points of x and y.")

    def compute_value(self) -> float | None:
        """In pixels, square pixels or degrees; None for a remark. Raises `NitalError` for degenerate points."""
        match self.kind:
            case "length" | "path":
                return float(compute_arc_length(self.points)[-1])
            case "offset" | "parallels":
                return float(np.linalg.norm(np.subtract(*self.get_perpendicular())))
            case "angle":
                first, second = (self._get_direction(1, index) for index in (0, 2))
                return float(np.degrees(np.arctan2(abs(cross(first, second)), first @ second)))
            case "circle":
                return 2 * float(np.linalg.norm(self.points[0] - self.get_centre()))
            case "area":
                return self._compute_area()
        return None

    def get_perpendicular(self) -> np.ndarray:
        """The two ends of the distance from a line or between parallels, which take their mean direction."""
        direction, start = self._get_direction(0, 1), self.points[:2].mean(0)
        if self.kind == "parallels":
            other = self._get_direction(2, 3)
            direction = direction + np.copysign(1, direction @ other) * other
            direction /= np.linalg.norm(direction)
        end = self.points[2:].mean(0)
        return np.array([start + direction * ((end - start) @ direction), end])

    def get_centre(self) -> np.ndarray:
        """Of the circle through the three points."""
        sides = self.points[1:] - self.points[0]
        if abs(cross(*sides)) * _MAX_RADIUS_PX <= np.prod(np.linalg.norm([*sides, sides[1] - sides[0]], axis=1)):
            raise NitalError(f"The three points of the circle {self.name!r} lie on one line.")
        return self.points[0] + np.linalg.solve(2 * sides, (sides**2).sum(1))

    def _get_direction(self, start: int, end: int) -> np.ndarray:
        if (length := np.linalg.norm(vector := self.points[end] - self.points[start])) < _MIN_SIZE_PX:
            raise NitalError(f"Two points of {self.name!r} coincide, so they give no direction.")
        return vector / length

    def _compute_area(self) -> float:
        from skimage.measure import points_in_poly

        rings = self.points, *self.other_rings
        if _crosses_itself(self.points):
            raise NitalError(f"The outline of {self.name!r} crosses itself, so it has no clear area.")
        depths = [sum(points_in_poly(ring, other).all() for other in rings if other is not ring) for ring in rings]
        return float(sum((-1) ** depth * compute_ring_area(ring) for ring, depth in zip(rings, depths, strict=True)))


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def compute_ring_area(points: np.ndarray) -> float:
    return abs(float(cross(points, np.roll(points, -1, axis=0)).sum())) / 2


def _crosses_itself(points: np.ndarray) -> bool:
    """A crossing counts if the smaller of its two loops matters, which the kinks of a freehand line do not."""
    edges, area = np.roll(points, -1, axis=0) - points, compute_ring_area(points)
    for first, (start, edge) in enumerate(zip(points, edges, strict=True)):
        offsets, others = points[first + 2 :] - start, edges[first + 2 :]
        straddles = cross(edge, offsets) * cross(edge, offsets + others) < 0
        is_straddled = cross(others, offsets) * cross(others, offsets - edge) < 0
        for index in np.flatnonzero(straddles & is_straddled):
            crossing = start + edge * cross(offsets[index], others[index]) / cross(edge, others[index])
            inner = np.s_[first + 1 : first + 3 + index]
            loops = [crossing, *points[inner]], [*points[: first + 1], crossing, *points[inner.stop :]]
            if min(compute_ring_area(np.array(loop)) for loop in loops) > _MAX_LOOP_SHARE * area:
                return True
    return False
