"""Sums over square or rectangular windows of a specimen, on a coarse grid."""

import cv2
import numpy as np

from nital.measure.bands import Labels, read_rows, split_row_bands


def count_in_cells(mask: Labels, cell_px: tuple[float, float]) -> np.ndarray:
    """The non-zero pixels of a mask in each cell of that height and width, which need not be whole pixels."""
    row_cells, column_cells = (
        (np.arange(length) / side).astype(int) for length, side in zip(mask.shape, cell_px, strict=True)
    )
    counts = np.zeros((row_cells[-1] + 1, column_cells[-1] + 1))
    for rows in split_row_bands(mask):
        integral = cv2.integral((read_rows(mask, rows) > 0).view(np.uint8))
        cells = np.arange(row_cells[rows.start], row_cells[rows.stop - 1] + 2)
        edges = np.ix_(
            np.searchsorted(row_cells[rows], cells), np.searchsorted(column_cells, range(counts.shape[1] + 1))
        )
        counts[cells[:-1]] += np.diff(np.diff(integral[edges], axis=0), axis=1)
    return counts


def sum_windows(cells: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The sum over every window of that many cells, by its first row and column."""
    integral = cv2.integral(cells.astype(float, copy=False), sdepth=cv2.CV_64F)
    return (
        integral[rows:, columns:]
        - integral[:-rows, columns:]
        - integral[rows:, :-columns]
        + integral[:-rows, :-columns]
    )
