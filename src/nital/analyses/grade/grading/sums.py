"""Per-grain histograms and sums. They add up over tiles, and every grain feature follows from them."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from nital.kernels import compile_kernel

INTERIOR, RIM = 0, 1
PERIMETER, ROW_SUM, COLUMN_SUM = 0, 1, 2


@dataclass(frozen=True, eq=False)
class GrainSums:
    """One row for each grain number in `numbers`, which rise. The second axis is `INTERIOR` or `RIM`.

    `histograms` is (grains, 2, 256). `impurities` is (grains, 2, 3): the count, sum and sum of squares of the
    particles' grey values. `outline` is (grains, 3): `PERIMETER`, `ROW_SUM` and `COLUMN_SUM`.
    """

    numbers: np.ndarray
    histograms: np.ndarray
    impurities: np.ndarray
    outline: np.ndarray

    @staticmethod
    def zeros(numbers: np.ndarray) -> GrainSums:
        count = len(numbers)
        histograms = np.zeros((count, 2, 256), np.uint32)
        return GrainSums(numbers, histograms, np.zeros((count, 2, 3), np.int64), np.zeros((count, 3), np.int64))

    @staticmethod
    def total(parts: Iterable[GrainSums]) -> GrainSums:
        parts = list(parts)
        total = GrainSums.zeros(np.unique(np.concatenate([part.numbers for part in parts])))
        for part in parts:
            rows = np.searchsorted(total.numbers, part.numbers)
            total.histograms[rows] += part.histograms
            total.impurities[rows] += part.impurities
            total.outline[rows] += part.outline
        return total

    def __getitem__(self, rows: np.ndarray | slice) -> GrainSums:
        return GrainSums(self.numbers[rows], self.histograms[rows], self.impurities[rows], self.outline[rows])

    @property
    def areas(self) -> np.ndarray:
        return self.histograms.sum((1, 2), np.int64)


def sum_grains(
    grey: np.ndarray,
    impurities: np.ndarray,
    labels: np.ndarray,
    rim_px: int,
    inner: tuple[slice, slice] = np.s_[:, :],
    corner: tuple[int, int] = (0, 0),
) -> GrainSums:
    """Sum over the `inner` part of three images of one size, whose first pixel lies at `corner` of the frame.

    A grain's rim is its pixels within `rim_px` of another label, and its perimeter those with a side on another label
    or on the frame. The arrays must reach `rim_px + 1` beyond `inner`, except at the frame.
    """
    labels = np.ascontiguousarray(labels, np.int32)
    edges = np.zeros(labels.shape, np.uint8)
    row_of = np.zeros(int(labels.max(initial=0)) + 1, np.int32)
    _mark_edges(labels, edges, row_of)
    numbers = np.flatnonzero(row_of)
    row_of[numbers] = np.arange(len(numbers))
    rim = cv2.dilate(edges, np.ones((2 * rim_px - 1,) * 2, np.uint8)) if rim_px else np.zeros_like(edges)
    edges[[0, -1]] = edges[:, [0, -1]] = 1
    (top, bottom, _), (left, right, _) = (
        part.indices(length) for part, length in zip(inner, labels.shape, strict=True)
    )
    flags = edges << 2 | impurities.view(np.uint8) << 1 | rim.view(np.uint8)
    sums = GrainSums.zeros(numbers)
    box = top, bottom, left, right
    _accumulate(np.array(grey, order="C"), flags, labels, row_of, box, sums.histograms, sums.impurities, sums.outline)
    areas = sums.areas
    sums.outline[:, ROW_SUM:] += areas[:, None] * np.array(corner)
    return sums[(areas > 0) & (numbers > 0)]


@compile_kernel
def _mark_edges(labels: np.ndarray, edges: np.ndarray, present: np.ndarray) -> None:
    height, width = labels.shape
    for y in range(height):
        above, here, below = labels[max(y - 1, 0)], labels[y], labels[min(y + 1, height - 1)]
        for x in range(width):
            edges[y, x] = (here[x] != above[x]) | (here[x] != below[x])
        present[here[0]] = 1
        for x in range(1, width):
            if here[x] != here[x - 1]:
                edges[y, x] = edges[y, x - 1] = present[here[x]] = 1


@compile_kernel
def _accumulate(
    grey: np.ndarray,
    flags: np.ndarray,
    labels: np.ndarray,
    row_of: np.ndarray,
    box: tuple[int, int, int, int],
    histograms: np.ndarray,
    impurities: np.ndarray,
    outline: np.ndarray,
) -> None:
    """The bits of `flags` are, from the lowest: rim, impurity, perimeter."""
    top, bottom, left, right = box
    for y in range(top, bottom):
        x = left
        while x < right:
            start, label = x, labels[y, x]
            row, perimeter = np.uint32(row_of[label]), 0
            while x < right and labels[y, np.uint32(x)] == label:
                value, flag = grey[y, np.uint32(x)], flags[y, np.uint32(x)]
                zone = np.uint8(flag & 1)
                histograms[row, zone, value] += 1
                perimeter += flag >> 2
                if flag & 2:
                    impurities[row, zone, 0] += 1
                    impurities[row, zone, 1] += value
                    impurities[row, zone, 2] += np.int64(value) * value
                x += 1
            outline[row, PERIMETER] += perimeter
            outline[row, ROW_SUM] += (x - start) * y
            outline[row, COLUMN_SUM] += (x - start) * (start + x - 1) // 2
