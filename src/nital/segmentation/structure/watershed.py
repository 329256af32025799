"""From a map of boundary strength to closed grains: flood from every minimum, then merge across weak borders."""

import cv2
import numpy as np

from nital.image.tiles import Tile, split_tiles
from nital.kernels import compile_kernel
from nital.measure.bands import find_run_end
from nital.measure.labels import remap_labels
from nital.parallel import map_in_threads
from nital.segmentation.structure.borders import select_mutual_pairs

_FLOOR_WEIGHT = 0.5


def segment_watershed(strength: np.ndarray, merge_threshold: float, min_area_px: float) -> np.ndarray:
    """int32 regions, numbered from 1, of a uint8 map. See `_merge_regions` for the limits."""
    labels = _label_basins(strength)
    _merge_regions(labels, strength, merge_threshold, min_area_px)
    return labels


def flood_basins(height: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The watershed of a uint8 map from int32 seeds, 4-connected and without dividing lines, in linear time."""
    labels = cv2.copyMakeBorder(seeds, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=-1)
    padded = cv2.copyMakeBorder(height, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
    _flood_queues(padded.reshape(-1), labels.reshape(-1), labels.shape[1])
    return np.ascontiguousarray(labels[1:-1, 1:-1])


def _label_basins(height: np.ndarray) -> np.ndarray:
    """One region for each local minimum, numbered with gaps.

    A flood accesses memory randomly, so it is several times faster in blocks that fit the cache. A slope that drains
    out of its block's margin becomes a region of its own, which merging then joins to the rest.
    """
    count, seeds = _label_minima(height)

    def flood_block(tile: Tile) -> tuple[np.ndarray, int]:
        part, known = np.ascontiguousarray(height[tile.outer]), seeds[tile.outer]
        local_count, local = _label_minima(part)
        return flood_basins(part, np.where(known > 0, known, (local + count) * (local > 0)))[tile.inner], local_count

    labels, added, tiles = np.empty(height.shape, np.int32), 0, split_tiles(height.shape, 640, margin=40)
    for tile, (block, local_count) in zip(tiles, map_in_threads(flood_block, tiles), strict=True):
        labels[tile.core] = np.add(block, added, out=block, where=block > count)
        added += local_count
    return labels


def _label_minima(height: np.ndarray) -> tuple[int, np.ndarray]:
    lowest = height == cv2.erode(height, np.ones((5, 5), np.uint8))
    return cv2.connectedComponents(lowest.view(np.uint8), connectivity=4, ltype=cv2.CV_32S)


def _merge_regions(labels: np.ndarray, strength: np.ndarray, merge_threshold: float, min_area_px: float) -> None:
    """Join regions whose shared border is weaker than `merge_threshold`, weakest first; then hand each region under
    `min_area_px` to the neighbour behind its weakest border. `labels` are renumbered in place, from 1.

    A border's strength is its mean uint8 `strength`, less half the lowest strength in the shallower of its two regions:
    a shallow minimum in a diffuse boundary is no grain. Each round joins every pair that are each other's best choice,
    which depends only on the neighbourhood, so that tiles agree.
    """
    no_runs = np.empty((4, 0), np.int64)
    runs = np.empty((4, _collect_border_runs(labels, strength, no_runs)), np.int64)
    _collect_border_runs(labels, strength, runs)
    first, second, total, length = runs
    owner = np.arange(labels.max() + 1)
    areas: np.ndarray = np.zeros(len(owner))
    floors = np.full(len(owner), 255, np.uint8)
    _measure_regions(labels.reshape(-1), strength.reshape(-1), areas, floors)
    while True:
        first, second, total, length = _pool_borders(first, second, total, length, len(areas))
        mean = total / length - _FLOOR_WEIGHT * np.maximum(floors[first], floors[second])
        small = np.minimum(areas[first], areas[second]) < min_area_px
        open_borders = np.flatnonzero(mean < merge_threshold if (mean < merge_threshold).any() else small)
        if not len(open_borders):
            remap_labels(labels, np.cumsum(areas > 0, dtype=np.int32)[owner])
            return
        ranked = open_borders[np.argsort(mean[open_borders], kind="stable")]
        joined = ranked[select_mutual_pairs(first[ranked], second[ranked], len(areas))]
        step = np.arange(len(areas))
        step[second[joined]] = first[joined]
        floors[first[joined]] = np.minimum(floors[first[joined]], floors[second[joined]])
        first, second, owner, areas = step[first], step[second], step[owner], np.bincount(step, areas, len(areas))


def _pool_borders(
    first: np.ndarray, second: np.ndarray, total: np.ndarray, length: np.ndarray, count: int
) -> tuple[np.ndarray, ...]:
    """One entry for each pair of different regions."""
    is_border = first != second
    keys = np.minimum(first, second)[is_border] * count + np.maximum(first, second)[is_border]
    pairs, pair = np.unique(keys, return_inverse=True)
    return pairs // count, pairs % count, np.bincount(pair, total[is_border]), np.bincount(pair, length[is_border])


@compile_kernel
def _flood_queues(height: np.ndarray, labels: np.ndarray, width: int) -> None:
    """One first-in, first-out list for each height, whose head is an entry of `successors` after those of the pixels.

    Indices are unsigned, so that numba omits the test for wraparound.
    """
    successors = np.empty(labels.size + 256, np.uint32)
    tails = np.arange(labels.size, labels.size + 256).astype(np.uint32)
    for seed in range(labels.size):
        if labels[seed] > 0:
            successors[tails[height[seed]]] = seed
            tails[height[seed]] = seed
    for level in range(256):
        index = np.uint32(labels.size + level)
        while index != tails[level]:
            index = successors[index]
            for offset in (-width, -1, 1, width):
                neighbour = np.uint32(index + offset)
                if labels[neighbour] == 0:
                    labels[neighbour], queue = labels[index], np.uint8(max(level, height[neighbour]))
                    successors[tails[queue]] = neighbour
                    tails[queue] = neighbour


@compile_kernel
def _collect_border_runs(labels: np.ndarray, strength: np.ndarray, runs: np.ndarray) -> int:
    """Count the runs of border and, unless `runs` is empty, store their regions, summed strength and length."""
    count, last_first, last_second = 0, -1, -1
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            for down in range(2):
                v, u = min(y + down, labels.shape[0] - 1), min(x + 1 - down, labels.shape[1] - 1)
                first, second = labels[y, x], labels[v, u]
                if first == second:
                    continue
                if first != last_first or second != last_second:
                    count, last_first, last_second = count + 1, first, second
                    if runs.shape[1]:
                        runs[0, count - 1], runs[1, count - 1] = first, second
                        runs[2, count - 1] = runs[3, count - 1] = 0
                if runs.shape[1]:
                    runs[2, count - 1] += max(strength[y, x], strength[v, u])
                    runs[3, count - 1] += 1
    return count


@compile_kernel
def _measure_regions(labels: np.ndarray, strength: np.ndarray, areas: np.ndarray, floors: np.ndarray) -> None:
    start = 0
    while start < len(labels):
        label, stop = labels[start], find_run_end(labels, start)
        areas[label] += stop - start
        lowest = floors[label]
        for index in range(start, stop):
            lowest = min(lowest, strength[np.uint64(index)])
        floors[label], start = lowest, stop
