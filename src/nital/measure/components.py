"""Connected components of a label image."""

import numpy as np

from nital.kernels import compile_kernel
from nital.measure.bands import find_run_end


def label_components(labels: np.ndarray, diagonal: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Number the connected components of every positive label from 1; other pixels keep their value.

    Returns the int32 components and the label that each came from, with 0 at index 0.

    >>> [part.tolist() for part in label_components(np.array([[5, 0, 5, 2]]))]
    [[[1, 0, 2, 3]], [0, 5, 5, 2]]
    """
    components = np.array(labels, np.int32, order="C")
    runs, origins = _find_numbered_runs(components, diagonal)
    _paint_runs(components, runs)
    return components, origins


def replace_small_components(labels: np.ndarray, min_area_px: int, value: int) -> None:
    """Set every eight-connected component of a positive label to `value`, in place, if it is under that area."""
    runs, _ = _find_numbered_runs(labels, diagonal=True)
    small = runs[np.bincount(runs[:, 3], runs[:, 2] - runs[:, 1])[runs[:, 3]] < min_area_px]
    small[:, 3] = value
    _paint_runs(labels, small)


def _find_numbered_runs(labels: np.ndarray, diagonal: bool) -> tuple[np.ndarray, np.ndarray]:
    """Rows of (row, start, stop, component, unused) for the runs of positive labels, and each component's label."""
    max_run_count = np.count_nonzero(labels[:, 1:] != labels[:, :-1]) + len(labels)
    runs, origins = np.empty((max_run_count, 5), np.int32), np.zeros(max_run_count + 1, np.int32)
    run_count, component_count = _number_components(labels, int(diagonal), runs, origins)
    return runs[:run_count], origins[: component_count + 1].copy()


def group_linked(count: int, links: np.ndarray) -> np.ndarray:
    """The group, from 0 in order of first appearance, of each of `count` things that (n, 2) `links` tie together."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links), bool), (links[:, 0], links[:, 1])), shape=(count, count))
    return connected_components(graph, directed=False)[1]


@compile_kernel
def _number_components(labels: np.ndarray, reach: int, runs: np.ndarray, origins: np.ndarray) -> tuple[int, int]:
    """Union-find over runs, each held as (row, start, stop, label, parent). A parent never follows its child."""
    rows, columns = labels.shape
    n = row_start = 0
    for y in range(rows):
        above, row_start = row_start, n
        x, row = 0, labels[y]
        while x < columns:
            label, start, x = row[x], x, find_run_end(row, x)
            if label <= 0:
                continue
            runs[n, 0], runs[n, 1], runs[n, 2], runs[n, 3], runs[n, 4] = y, start, x, label, n
            while above < row_start and runs[above, 2] + reach <= start:
                above += 1
            root = n
            for other in range(above, row_start):
                if runs[other, 1] >= x + reach:
                    break
                if runs[other, 3] == label:
                    top = other
                    while runs[top, 4] != top:
                        runs[top, 4] = runs[runs[top, 4], 4]
                        top = runs[top, 4]
                    runs[max(top, root), 4] = min(top, root)
                    root = min(top, root)
            n += 1

    count = 0
    for run in range(n):
        if runs[run, 4] == run:
            count += 1
            origins[count] = runs[run, 3]
            runs[run, 3] = count
        else:
            runs[run, 3] = runs[runs[run, 4], 3]
    return n, count


@compile_kernel
def _paint_runs(labels: np.ndarray, runs: np.ndarray) -> None:
    for run in range(len(runs)):
        y, value = np.uint64(runs[run, 0]), runs[run, 3]
        for x in range(runs[run, 1], runs[run, 2]):
            labels[y, np.uint64(x)] = value
