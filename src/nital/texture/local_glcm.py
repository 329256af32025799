"""GLCM features at several window sizes on a coarse grid, where they cost a fraction of a dense map."""

from collections.abc import Sequence

import cv2
import numpy as np

from nital.kernels import compile_kernel
from nital.texture.glcm_counts import compute_pair_bins
from nital.texture.glcm_features import RUN, VALUE_ROWS, build_feature_mask, compute_features, get_feature_rows

_LEVELS = 8
_BINS = _LEVELS * (_LEVELS + 1) // 2
CELL_PX = 4


def compute_cell_texture_maps(grey8: np.ndarray, windows_cells: Sequence[int], features: Sequence[str]) -> np.ndarray:
    """(windows * features, rows / 4, columns / 4), from horizontal and vertical pairs together."""
    shape = grey8.shape[0] // CELL_PX, grey8.shape[1] // CELL_PX
    counts = np.zeros((_BINS, *shape), np.float32)
    for offset in ((0, 1), (1, 0)):
        _count_cell_pairs(compute_pair_bins(grey8, None, _LEVELS, offset), counts)
    rows = get_feature_rows(features)
    maps = np.empty((len(windows_cells), len(rows), shape[0] * shape[1]), np.float32)
    pooled = np.empty_like(counts)
    for window, out in zip(windows_cells, maps, strict=True):
        for plane, total in zip(counts, pooled, strict=True):
            cv2.boxFilter(plane, -1, (window, window), total, normalize=False, borderType=cv2.BORDER_REFLECT)
        _describe_cells(pooled.reshape(_BINS, -1), _LEVELS, rows, build_feature_mask(rows), out)
    return maps.reshape(-1, *shape)


@compile_kernel
def _count_cell_pairs(pairs: np.ndarray, counts: np.ndarray) -> None:
    for y in range(pairs.shape[0]):
        for x in range(pairs.shape[1]):
            counts[pairs[y, x], y // CELL_PX, x // CELL_PX] += np.float32(1)


@compile_kernel
def _describe_cells(
    pooled: np.ndarray, levels: int, rows: np.ndarray, feature_mask: np.ndarray, out: np.ndarray
) -> None:
    counts, values = np.zeros((len(pooled), RUN), np.float32), np.zeros((VALUE_ROWS, RUN), np.float32)
    work, grey = np.zeros((4 * levels, RUN), np.float32), np.zeros(RUN, np.uint8)
    seen = np.ones(len(pooled), np.uint8)
    for start in range(0, pooled.shape[1], RUN):
        length = min(RUN, pooled.shape[1] - start)
        for b in range(len(pooled)):
            source = pooled[b, start:]
            for x in range(length):
                counts[b, x] = source[x]
        compute_features(counts, seen, grey, levels, feature_mask, work, values)
        for feature in range(len(rows)):
            target = out[feature, start:]
            for x in range(length):
                target[x] = values[rows[feature], x]
