"""A plane through a cloud of seeds: for each point of it, whose cell it lies in and how far from the next."""

import numpy as np

from nital.kernels import compile_kernel
from nital.parallel import run_in_threads

_BAND_ROWS = 256


def cut_cells(
    u: np.ndarray, v: np.ndarray, seeds: np.ndarray, spacing: float, stretch: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the points (u, v, 0): the nearest and second nearest of the (n, 3) `seeds`, and the distance to their border.

    `spacing` is the usual distance between seeds. Distances count u `stretch` times longer, and v as much shorter.
    """
    corner, width = seeds[:, :2].min(0), spacing / 2
    boxes = ((seeds[:, :2] - corner) / width).astype(np.int64)
    counts = boxes.max(0) + 1
    keys = np.ravel_multi_index(tuple(boxes.T), counts)
    order = np.argsort(keys, kind="stable")
    grid = np.searchsorted(keys[order], np.arange(counts.prod() + 1)), tuple(counts), tuple(corner), 1 / width
    nearest, second, depth = np.empty(u.shape, np.int32), np.empty(u.shape, np.int32), np.empty(u.shape, np.float32)

    def search(top: int) -> None:
        band = slice(top, top + _BAND_ROWS)
        _search_nearest_seeds(
            u[band], v[band], seeds, order, *grid, float(stretch), nearest[band], second[band], depth[band]
        )

    run_in_threads(search, range(0, len(u), _BAND_ROWS))
    return nearest, second, depth


@compile_kernel
def _search_nearest_seeds(
    u: np.ndarray,
    v: np.ndarray,
    seeds: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    counts: tuple[int, int],
    corner: tuple[float, float],
    per_length: float,
    stretch: float,
    nearest: np.ndarray,
    second: np.ndarray,
    depth: np.ndarray,
) -> None:
    """The last point's two seeds bound the search to a few boxes, where a k-d tree would start afresh."""
    a, b = 0, 1
    for y in range(u.shape[0]):
        for step in range(u.shape[1]):
            x = u.shape[1] - 1 - step if y % 2 else step
            at_u, at_v = u[y, x], v[y, x]
            to_a, to_b = (
                _compute_squared_distance(seeds, a, at_u, at_v),
                _compute_squared_distance(seeds, b, at_u, at_v),
            )
            if to_b < to_a:
                a, b, to_a, to_b = b, a, to_b, to_a
            reach = np.sqrt(to_b) * per_length
            box_u, box_v = (at_u - corner[0]) * per_length, (at_v - corner[1]) * per_length
            first, last = max(0, int(box_v - reach)), min(counts[1], int(box_v + reach) + 1)
            for line in range(max(0, int(box_u - reach)), min(counts[0], int(box_u + reach) + 1)):
                for position in range(starts[line * counts[1] + first], starts[line * counts[1] + last]):
                    seed = order[position]
                    to_seed = _compute_squared_distance(seeds, seed, at_u, at_v)
                    if to_seed < to_b and seed != a:
                        b, to_b = seed, to_seed
                        if to_b < to_a:
                            a, b, to_a, to_b = b, a, to_b, to_a
            apart_u, apart_v = (seeds[a, 0] - seeds[b, 0]) / stretch, (seeds[a, 1] - seeds[b, 1]) * stretch
            nearest[y, x], second[y, x] = a, b
            depth[y, x] = (to_b - to_a) / (2 * np.sqrt(apart_u**2 + apart_v**2) + 1e-6)


@compile_kernel
def _compute_squared_distance(seeds: np.ndarray, seed: int, u: float, v: float) -> float:
    return (seeds[seed, 0] - u) ** 2 + (seeds[seed, 1] - v) ** 2 + seeds[seed, 2] ** 2
