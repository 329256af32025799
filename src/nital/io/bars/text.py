"""Recognising that something is lettering, without reading it. It is what tells a drawn bar from a structure."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nital.image.masks import fill_convex_hull, label_with_statistics
from nital.image.tiles import Window

MIN_LETTER_ROWS = 5
MAX_MARKS = 600
# Grains, pores and drawn rectangles nearly fill their convex hull; "0", "µ" and "m" do not.
MAX_LETTER_SOLIDITY = 0.8


class Box(NamedTuple):
    """`bottom` and `right` lie just outside."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def rows(self) -> int:
        return self.bottom - self.top

    @property
    def columns(self) -> int:
        return self.right - self.left

    @property
    def window(self) -> Window:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def move(self, down: int, right: int) -> Box:
        return Box(self.top + down, self.left + right, self.bottom + down, self.right + right)

    def grow(self, rows: int, columns: int, shape: tuple[int, ...]) -> Box:
        top, left = max(0, self.top - rows), max(0, self.left - columns)
        return Box(top, left, min(shape[0], self.bottom + rows), min(shape[1], self.right + columns))

    def get_gaps(self, other: Box) -> tuple[int, int]:
        """The rows and columns between two boxes; negative where they overlap."""
        rows = max(self.top, other.top) - min(self.bottom, other.bottom)
        return rows, max(self.left, other.left) - min(self.right, other.right)


def merge_boxes(boxes: Iterable[Box]) -> Box:
    tops, lefts, bottoms, rights = zip(*boxes, strict=True)
    return Box(min(tops), min(lefts), max(bottoms), max(rights))


def find_words(ink: np.ndarray) -> list[Box]:
    """Runs of two or more unlike, stroke-shaped marks that stand on one line."""
    if np.count_nonzero(ink) < 2 * MIN_LETTER_ROWS:
        return []
    marks, stats = label_with_statistics(ink)
    left, top, columns, rows, area = stats.T
    inside = (left > 0) & (top > 0) & (left + columns < ink.shape[1]) & (top + rows < ink.shape[0])
    plausible = np.flatnonzero(inside & (rows >= MIN_LETTER_ROWS) & (columns <= 4 * rows) & (area >= rows))
    plausible = plausible[plausible > 0]
    lines: list[list[tuple[Box, int]]] = []
    for mark in sorted(plausible[np.argsort(-area[plausible])[:MAX_MARKS]], key=left.__getitem__):
        box = Box(int(top[mark]), int(left[mark]), int(top[mark] + rows[mark]), int(left[mark] + columns[mark]))
        line = next((line for line in reversed(lines[-20:]) if _is_next_letter(line[-1][0], box)), None)
        if line is None:
            lines.append(line := [])
        line.append((box, mark))
    words = []
    for line in lines:
        if len(line) > 1:
            letters = list(filter(_is_letter, (marks[box.window] == mark for box, mark in line)))
            unlike = len({letter.shape for letter in letters}) >= 2
            if unlike and len(letters) >= 0.4 * len(line) and any(map(_is_curved, letters)):
                words.append(merge_boxes(box for box, _ in line))
    return words


def _is_next_letter(last: Box, box: Box) -> bool:
    small, large = sorted((last.rows, box.rows))
    gap_rows, gap_columns = last.get_gaps(box)
    # Neighbouring letters share their baseline or, like "µm", their top; "0µ" only overlaps.
    return large <= 1.8 * small and gap_rows <= -0.55 * small and -0.2 * small <= gap_columns <= 1.1 * large


def _is_curved(mark: np.ndarray) -> bool:
    """Curves and slants, unlike ruled shapes, change from row to row and column to column."""
    changes = np.diff(mark, axis=0).any(axis=1).sum() + np.diff(mark, axis=1).any(axis=0).sum()
    return bool(changes >= 0.45 * sum(mark.shape))


def _is_letter(mark: np.ndarray) -> bool:
    if mark.shape[1] < 0.35 * mark.shape[0] or (mark[[0, -1]].all() and mark[:, [0, -1]].all()):
        return False  # a stroke, or a drawn frame
    hull = fill_convex_hull(mark)
    return bool(mark.sum() <= MAX_LETTER_SOLIDITY * hull.sum() and hull.mean() > 0.55)
