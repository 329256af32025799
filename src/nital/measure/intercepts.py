"""Heyn's lines and Abrams's circles: laying them over the grains and scoring what they meet."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from nital.measure.bands import OUTSIDE, Labels, sample_labels
from nital.measure.details import LineCount

type Box = tuple[int, int, int, int]
"""First and last column, first and last row."""

CROSSING, TANGENT, TRIPLE_POINT, PHASE_EDGE = range(4)
SCORES = np.array([1, 1, 1.5, 0.5])
TARGET_COUNT = 4000  # a sampling error near 0.03 G
LINE_SPACING = 2.5  # in mean intercepts, so that few grains are met twice in one direction
CIRCLE_RADIUS = 4  # in mean intercepts, which gives the 50 or so counts expected of one placement
WEAVE = 0.15  # in mean intercepts: a path that recrosses a boundary this soon is running along it
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True, eq=False)
class Traverse:
    """`paths` are (n, 2) arrays of x and y, about a pixel apart; `marks` has x, y and kind of each event."""

    paths: list[np.ndarray]
    marks: np.ndarray
    length_px: float

    @property
    def score(self) -> float:
        return float(SCORES[self.marks[:, 2]].sum())

    def summarise(self, pixel_size_um: float | None) -> LineCount | None:
        if not len(self.marks):
            return None
        counts = np.bincount(self.marks[:, 2], minlength=len(SCORES)).tolist()
        return LineCount(
            length_px=self.length_px,
            score=self.score,
            crossings=counts[CROSSING],
            tangents=counts[TANGENT],
            triple_points=counts[TRIPLE_POINT],
            phase_edges=counts[PHASE_EDGE],
            mean_intercept_um=pixel_size_um and pixel_size_um * self.length_px / self.score,
        )


def place_heyn_lines(box: Box, intercept_px: float, stretch: np.ndarray) -> list[np.ndarray]:
    """Parallel lines at 0°, 45°, 90° and 135°, unevenly spaced so that they do not alias with a regular pattern.

    `stretch` is a 2 x 2 matrix of determinant 1 that is applied to the directions and their spacing.
    """
    left, right, top, bottom = box
    size = np.array([right - left + 1, bottom - top + 1])
    spacing = max(LINE_SPACING * intercept_px, 4 * size.prod() / (TARGET_COUNT * intercept_px))
    spacing = min(spacing, size.min() / 5)
    lines = []
    for direction in np.array([[1, 0], [0, 1], [0.5**0.5, 0.5**0.5], [0.5**0.5, -(0.5**0.5)]]) @ stretch.T:
        along = int(abs(direction[1]) > abs(direction[0]))  # the axis on which the line advances one pixel a step
        steps = np.arange(size[along])
        drift = steps * direction[1 - along] / direction[along]
        span = size[1 - along] + abs(drift[-1])
        index = np.arange(count := max(1, round(span * abs(direction[along]) / spacing)))
        offsets = (index + 0.2 + 0.6 * ((index + 1) * _GOLDEN_RATIO % 1)) * span / count
        for offset in np.unique(offsets.astype(int)) - round(max(drift[-1], 0)):
            across = offset + drift
            is_inside = (across > -0.5) & (across < size[1 - along] - 0.5)
            if np.count_nonzero(is_inside) > 1:
                x, y = (steps[is_inside], across[is_inside])[:: 1 - 2 * along]
                lines.append(np.column_stack([x + left, y + top]))
    return lines


def place_abrams_circles(box: Box, intercept_px: float, stretch: np.ndarray) -> list[np.ndarray]:
    """Three concentric circles with diameters 1:2:3, placed side by side as often as they fit, then stretched."""
    left, right, top, bottom = box
    width, height = right - left, bottom - top
    radius = min(CIRCLE_RADIUS * intercept_px, min(width, height) / 2 - 1)
    if radius < 3:
        return []
    pitch = max(2 * radius, math.sqrt(width * height * 4 * math.pi * radius / (TARGET_COUNT * intercept_px)))
    rings = []
    for ring_radius in radius * np.array([1, 2, 3]) / 3:
        angles = np.linspace(0, 2 * np.pi, round(2 * np.pi * ring_radius * np.linalg.norm(stretch, 2)) + 1)
        rings.append(ring_radius * np.column_stack([np.cos(angles), np.sin(angles)]) @ stretch.T)

    def place_centres(start: int, span: int) -> np.ndarray:
        count = max(1, int(span / pitch))
        return start + (np.arange(count) + 0.5) * span / count

    centres = product(place_centres(left, width), place_centres(top, height))
    return [ring + centre for centre in centres for ring in rings]


def traverse_paths(
    labels: Labels, paths: list[np.ndarray], counted: Labels | None = None, stretch: np.ndarray | None = None
) -> Traverse:
    """Follow the paths through the grains. Only their length within grains counts, with `stretch` undone.

    A triple point is a pixel corner on the path at which three grains meet.
    """
    if not paths:
        return Traverse([], np.zeros((0, 3), int), 0.0)
    off_frame = np.full((1, 2), -1)
    points = np.concatenate([part for path in paths for part in (path, off_frame)])
    x, y = np.rint(points.T).astype(np.intp, order="C")
    met = sample_labels(labels, y, x, counted)
    before, after = met[:-1], met[1:]
    is_counted = (before != OUTSIDE) & (after != OUTSIDE)
    in_grains = is_counted * ((before > 0) * 0.5 + (after > 0) * 0.5)
    steps = np.diff(points, axis=0).T
    steps_px = np.hypot(*(steps if stretch is None else np.linalg.inv(stretch) @ steps))
    length_px = float((steps_px * in_grains).sum())

    at = np.flatnonzero(is_counted & (before != after))
    kinds = np.full(len(at), CROSSING)
    on_corner = np.abs((points[at] + points[at + 1]) / 2 % 1 - 0.5).max(axis=1) < 0.1
    for third in sample_labels(labels, np.array([y[at + 1], y[at]]), np.array([x[at], x[at + 1]]), counted):
        kinds[on_corner & (third > 0) & (third != before[at]) & (third != after[at])] = TRIPLE_POINT
    kinds[np.minimum(before[at], after[at]) == 0] = PHASE_EDGE

    # Changes of label are one event where the path leaves a grain and comes straight back.
    first, second = at[:-1], at[1:]
    travelled_px, breaks = np.cumsum(steps_px), np.cumsum(met == OUTSIDE)
    returns = (before[first] == after[second]) & (breaks[first] == breaks[second])
    is_speck = returns & (after[first] == 0)  # another phase within a grain, which is still one grain crossed
    is_near = travelled_px[second] - travelled_px[first] <= max(2.5, WEAVE * length_px / max(len(at), 1))
    weaves = returns & is_near & (kinds[:-1] != PHASE_EDGE)
    starts = np.flatnonzero(np.r_[True, ~(weaves | is_speck)][: len(at)])
    came_back = np.diff(starts, append=len(at)) % 2 == 0
    at, kinds = at[starts], kinds[starts]
    keep = ~(came_back & (kinds == PHASE_EDGE))
    return Traverse(paths, np.column_stack([x[at], y[at], np.where(came_back, TANGENT, kinds)])[keep], length_px)
