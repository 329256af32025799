"""Tidying label images: filling gaps and renumbering."""

import numpy as np

from nital.kernels import compile_kernel
from nital.measure.bands import find_run_end


def fill_from_nearest(labels: np.ndarray, where: np.ndarray) -> np.ndarray:
    """int32 labels in which each pixel of `where` has the label of the nearest labelled pixel outside `where`.

    Distance is exactly Euclidean, and time is linear in the pixels. With no such pixel to take from, they become 0.

    >>> fill_from_nearest(np.array([[1, 0, 0, 2]]), np.array([[False, True, True, False]])).tolist()
    [[1, 1, 2, 2]]
    """
    filled = np.array(labels, np.int32, order="C")
    where = np.ascontiguousarray(where, bool)
    if where.any():
        _fill_nearest(filled, where.view(np.uint8).copy(), np.empty(filled.shape, np.int32))
    return filled


def renumber_labels(labels: np.ndarray) -> np.ndarray:
    """int32 labels numbered 1..n in the order of their old numbers; 0 stays 0.

    >>> renumber_labels(np.array([[7, 0, 3]])).tolist()
    [[2, 0, 1]]
    """
    top = int(labels.max(initial=0))
    if top > 4 * labels.size:  # a table as long as the numbers would dwarf the image
        numbers = np.union1d(labels, np.zeros(1, labels.dtype))
        return np.searchsorted(numbers, labels).astype(np.int32)
    result = np.array(labels, np.int32, order="C")
    _renumber_in_place(result.reshape(-1), np.zeros(top + 1, np.int32))
    return result


def remap_labels(labels: np.ndarray, table: np.ndarray) -> None:
    """`labels = table[labels]` in place, for contiguous int32 arrays."""
    _remap_in_place(labels.reshape(-1), table)


def count_label_pixels(labels: np.ndarray) -> np.ndarray:
    """The area of each label from 0, as `np.bincount` gives it, but several times as fast. Negative counts as 0."""
    counts = np.zeros(int(labels.max(initial=0)) + 1, np.int64)
    _count_runs(np.ascontiguousarray(labels, np.int32).reshape(-1), counts)
    return counts


@compile_kernel
def _count_runs(labels: np.ndarray, counts: np.ndarray) -> None:
    start = 0
    while start < labels.size:
        stop = find_run_end(labels, start)
        counts[max(labels[start], 0)] += stop - start
        start = stop


@compile_kernel
def _remap_in_place(labels: np.ndarray, table: np.ndarray) -> None:
    last = np.uint32(table.size - 1)
    for i in range(labels.size):
        labels[i] = table[min(np.uint32(labels[i]), last)]


@compile_kernel
def _renumber_in_place(labels: np.ndarray, table: np.ndarray) -> None:
    for i in range(labels.size):
        table[max(labels[i], 0)] = 1
    table[0] = 0
    for old in range(1, table.size):
        table[old] += table[old - 1]
    for i in range(labels.size):
        labels[i] = table[max(labels[i], 0)]


@compile_kernel
def _fill_nearest(labels: np.ndarray, where: np.ndarray, source_row: np.ndarray) -> None:
    """Felzenszwalb and Huttenlocher's distance transform, with the envelope built only across the gaps of each row."""
    rows, columns = labels.shape
    far = -(1 << 29)
    for y in range(rows):
        for x in range(columns):
            above = source_row[y - 1, x] if y else far
            source_row[y, x] = y if where[y, x] == 0 and labels[y, x] > 0 else above
    for y in range(rows - 2, -1, -1):
        for x in range(columns):
            below, here = source_row[y + 1, x], source_row[y, x]
            source_row[y, x] = below if abs(below - y) < y - here else here

    hull = np.empty(columns, np.int64)
    starts = np.empty(columns, np.float64)
    heights = np.empty(columns, np.float64)
    for y in range(rows):
        x = 0
        while x < columns:
            if source_row[y, x] == y:
                x += 1
                continue
            first = x
            while x < columns and source_row[y, x] != y:
                x += 1
            top = -1
            for q in range(max(first - 1, 0), min(x + 1, columns)):
                if source_row[y, q] == far:
                    continue
                height = float((source_row[y, q] - y) ** 2 + q * q)
                start = -np.inf
                while top >= 0:
                    start = (height - heights[top]) / (2 * (q - hull[top]))
                    if start > starts[top]:
                        break
                    top -= 1
                top += 1
                hull[top], starts[top], heights[top] = q, start, height
            k = 0
            for q in range(first, x):
                while k < top and starts[k + 1] < q:
                    k += 1
                if where[y, q]:
                    labels[y, q] = labels[source_row[y, hull[k]], hull[k]] if top >= 0 else 0
