"""Horizontal lines of one drawing colour, and their exact ends."""

from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from nital.io.bars.text import Box

MIN_CONTRAST = 40
MIN_LENGTH_PX = 24
MAX_LINES = 40
MIN_TOLERANCE = 10
# A pixel this far from the line's colour ends the line, whatever follows it.
BARRIER_DISTANCE = 70
COLUMN_STEP = 4
MIN_VIVID_RANGE = 110
LUMINANCE_WEIGHTS = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True, eq=False)
class Line:
    """Distances are in 8-bit levels, in the channel that differs most."""

    box: Box
    colour: np.ndarray
    contrast: float
    """The distance from `colour` to the nearer of the two sides."""
    noise: float
    """The mean distance from `colour` along the line."""
    has_backing: bool
    """Both sides have the same flat drawing colour."""

    @property
    def is_vivid(self) -> bool:
        return bool(np.ptp(self.colour) >= MIN_VIVID_RANGE)

    @property
    def tolerance(self) -> float:
        return get_tolerance(self.noise)


def get_tolerance(noise: float) -> float:
    return max(MIN_TOLERANCE, 3 * noise)


def get_colour_distance(pixels: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """int16 distance from `colour` for grey or RGB `pixels`."""
    difference = np.abs(np.atleast_3d(pixels).astype(np.int16) - colour.astype(np.int16))
    return reduce(np.maximum, np.moveaxis(difference, 2, 0))


def is_drawing_colour(colour: np.ndarray) -> bool:
    return bool(colour.min() >= 200 or colour.max() <= 40 or np.ptp(colour) >= MIN_VIVID_RANGE)


def find_run(values: np.ndarray, index: int) -> tuple[int, int]:
    """The start and stop of the run of True that contains `index`."""
    flags = values.tobytes()
    return flags.rfind(0, 0, index) + 1, (flags + b"\0").find(0, index)


def find_lines(pixels: np.ndarray, ink: np.ndarray, image_width: int) -> list[Line]:
    """The lines that contain a long run of `ink`, a mask of one drawing colour."""
    step_count = max(16, min(image_width // 50, 60)) // COLUMN_STEP
    sparse = np.ascontiguousarray(ink[:, ::COLUMN_STEP]).view(np.uint8)
    # Runs along a top edge: ink here, and none two rows up.
    edges = cv2.erode(cv2.subtract(sparse[2:], sparse[:-2]), np.ones((1, step_count), np.uint8), borderValue=0)
    contours = cv2.findContours(edges, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    runs = sorted((run for run in map(cv2.boundingRect, contours) if run[3] <= 2), key=lambda run: -run[2])
    lines: list[Line] = []
    for left, top, length, rows in runs[:MAX_LINES]:
        seed = _trace_ink(ink, top + rows + 1, (left + length // 2) * COLUMN_STEP)
        is_new = seed and all(max(seed.get_gaps(other.box)) >= 0 for other in lines)
        if seed and is_new and (line := _fit_line(pixels, seed)):
            lines.append(line)
    return lines


def _trace_ink(ink: np.ndarray, row: int, column: int) -> Box | None:
    """The straight stretch of ink at this pixel, if both of its sides are clear."""
    left, right = find_run(ink[row], column)
    if right - left < MIN_LENGTH_PX:
        return None
    first = max(0, row - 4)
    stretch = ink[first : row + (right - left) // 3 + 4, left:right].view(np.uint8)
    cover = cv2.reduce(stretch, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[:, 0] / (right - left)
    top, bottom = find_run(cover >= 0.93, row - first)
    if top < 2 or bottom + 2 > len(cover) or max(cover[top - 2], cover[bottom + 1]) > 0.4:
        return None
    return Box(top + first, left, bottom + first, right)


def _fit_line(pixels: np.ndarray, seed: Box) -> Line | None:
    """The line through `seed`, if it has an even drawing colour, two free ends and contrast on both sides."""
    inset = (seed.rows - 1) // 3
    core = np.atleast_3d(pixels[seed.top + inset : seed.bottom - inset]).mean(axis=0)[None]
    colour = np.median(core[0, seed.left : seed.right], axis=0)
    if not is_drawing_colour(colour):
        return None
    is_vivid = np.ptp(colour) >= MIN_VIVID_RANGE
    side_rows = np.atleast_3d(pixels[[seed.top - 2, seed.bottom + 1]])
    contrast = float(np.median(get_colour_distance(side_rows[:, seed.left : seed.right], colour), axis=1).min())
    # JPEG smears colour far more than brightness, so black and white lines are followed by brightness alone.
    weights = LUMINANCE_WEIGHTS if len(colour) == 3 else np.ones(1)
    along = get_colour_distance(core, colour)[0] if is_vivid else np.abs((core[0] - colour) @ weights)
    tolerance = contrast / 2 if is_vivid else get_tolerance(float(np.median(along[seed.left : seed.right])))
    own = seed.left + np.flatnonzero(along[seed.left : seed.right] <= tolerance)
    if not len(own):
        return None
    middle = int(own[len(own) // 2])
    left, right = (
        middle + 1 - find_line_end(along[middle::-1], tolerance),
        middle + find_line_end(along[middle:], tolerance),
    )
    if right - left < MIN_LENGTH_PX or left < 2 or right > len(along) - 2:
        return None
    sides = side_rows[:, left + 2 : right - 2]
    noise = float(along[left + 2 : right - 2].mean())
    # Short stretches of a grain boundary or lamella are often level and even, so short lines must be perfect.
    # JPEG keeps colour less exactly than brightness.
    unevenness = noise * max(1, 100 / (right - left)) / (2 if is_vivid else 1)
    if unevenness > 10 or contrast < max(MIN_CONTRAST, 20 * unevenness):
        return None
    # The backing between a bar's ticks looks like a line, but continues round the ticks.
    beyond = get_colour_distance(pixels[seed.top : seed.bottom, [left - 2, right + 1]], colour)
    if (beyond <= tolerance).all(axis=1).any():
        return None
    backing = np.median(sides, axis=(0, 1))
    has_backing = is_drawing_colour(backing) and (get_colour_distance(sides, backing) <= 25).mean() >= 0.8
    return Line(Box(seed.top, left, seed.bottom, right), colour, contrast, noise, bool(has_backing))


def find_line_end(distances: np.ndarray, tolerance: float) -> int:
    """How many pixels belong to a line that starts at index 0, given their distances from its colour.

    A fixed threshold would run on into a phase of a similar shade, so this finds the change point instead.
    """
    limit = find_run(distances <= max(BARRIER_DISTANCE, tolerance), 0)[1]
    end = int(np.argmax(np.cumsum(tolerance - np.minimum(distances[:limit], 2 * tolerance)))) + 1
    # A blurred end lies halfway to the level beyond it.
    outside = distances[end : end + 4]
    return end + (find_run(outside < np.median(outside[-3:]) / 2, 0)[1] if len(outside) == 4 else 0)
