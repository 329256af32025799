"""Label images are measured in bands of rows, so a mosaic on disk needs no more memory than one photograph."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nital.errors import NitalError
from nital.kernels import compile_kernel
from nital.parallel import map_ahead

type Labels = Any
"""A (rows, columns) integer array, or a lazy one that reads from disk when given a pair of slices."""

OUTSIDE = -1
BAND_PIXELS = 2**24


class EmptyRegionError(NitalError):
    def __init__(self, message: str = "every pixel is excluded or unlabelled (0), so there is nothing to measure"):
        super().__init__(message)


def split_row_bands(array: Labels) -> list[slice]:
    """Deep for reading from disk. A large array in memory is faster in bands that stay in the cache."""
    rows, columns = array.shape
    in_memory = isinstance(array, np.ndarray) and array.size > BAND_PIXELS // 2
    height = max(1, BAND_PIXELS // (8 if in_memory else 1) // columns)
    return [slice(top, min(top + height, rows)) for top in range(0, rows, height)]


def read_rows(array: Labels, rows: slice) -> np.ndarray:
    return np.asarray(array[rows, slice(0, array.shape[1])])


def count_nonzero(array: Labels) -> int:
    return sum(int(np.count_nonzero(read_rows(array, rows))) for rows in split_row_bands(array))


@compile_kernel
def skip_background(row: np.ndarray, start: int) -> int:
    """The index of the first positive label from `start` in `row`, or else that of its last pixel."""
    index, last = np.uint64(start), np.uint64(row.size - 1)  # unsigned, so numba omits the test for wraparound
    while index < last and row[index] <= 0:
        index += np.uint64(1)
    return np.int64(index)  # type: ignore[return-value]


@compile_kernel
def find_run_end(row: np.ndarray, start: int) -> int:
    """The index of the first label after `start` in `row` that differs from the one there, or else the row's length."""
    index, label = np.uint64(start), row[start]
    while index < np.uint64(row.size) and row[index] == label:
        index += np.uint64(1)
    return np.int64(index)  # type: ignore[return-value]


def read_padded_band(labels: Labels, rows: slice, counted: Labels | None = None) -> np.ndarray:
    """The band as int32 with one pixel of context all round. Whatever is not counted or past the frame is `OUTSIDE`.

    Without `counted`, label 0 is what is not counted.
    """
    height, width = labels.shape
    around = slice(max(rows.start - 1, 0), min(rows.stop + 1, height))
    part = read_rows(labels, around)
    band = np.empty((rows.stop - rows.start + 2, width + 2), np.int32)
    band[[0, -1]] = band[:, [0, -1]] = OUTSIDE
    inner = band[around.start - rows.start + 1 : around.stop - rows.start + 1, 1:-1]
    mask = part if counted is None else read_rows(counted, around)
    np.copyto(inner, part, casting="unsafe")
    if (mask.min() if any(mask.strides) else mask[0, 0]) <= 0:  # a broadcast mask has one value
        inner[mask <= 0] = OUTSIDE
    return band


def iter_padded_bands(labels: Labels, counted: Labels | None = None) -> Iterator[tuple[slice, np.ndarray]]:
    """Each band's rows and its `read_padded_band` labels. The next band is read while this one is in use."""
    return map_ahead(lambda rows: (rows, read_padded_band(labels, rows, counted)), split_row_bands(labels))


def sample_labels(labels: Labels, rows: np.ndarray, columns: np.ndarray, counted: Labels | None = None) -> np.ndarray:
    """The label at each position, with `OUTSIDE` as in `read_padded_band`."""
    found = np.full(rows.shape, OUTSIDE, np.int32)
    in_frame = (columns >= 0) & (columns < labels.shape[1])
    for band in split_row_bands(labels):
        here = in_frame & (rows >= band.start) & (rows < band.stop)
        if not here.any():
            continue
        at = rows[here] - band.start, columns[here]
        values = read_rows(labels, band)[at].astype(np.int32)
        found[here] = np.where(values > 0 if counted is None else read_rows(counted, band)[at] > 0, values, OUTSIDE)
    return found
