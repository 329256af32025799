"""Arrays that stay on disk until they are sliced."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nital.image.tiles import Window, get_full_window, split_tiles

BLOCK = 2048


@dataclass(frozen=True, eq=False)
class LazyArray:
    """Slices like an array. `read` returns one window, holds no open file, and so can be pickled and shared."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Window], np.ndarray]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        parts = (*(key if isinstance(key, tuple) else (key,)), slice(None))[: max(2, len(np.index_exp[key]))]
        picked = [range(length)[part] for part, length in zip(parts[:2], self.shape, strict=False)]
        rows, columns = (range(part, part + 1) if isinstance(part, int) else part for part in picked)
        if rows.step < 0 or columns.step < 0:
            raise IndexError("a lazy array cannot be sliced backwards")
        kept = tuple(0 if isinstance(part, int) else slice(None) for part in picked)
        return self._read_ranges(rows, columns)[(*kept, *parts[2:])]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:, :], dtype)

    def _read_ranges(self, rows: range, columns: range) -> np.ndarray:
        if rows and columns and rows.step == columns.step == 1:
            return self.read((slice(rows.start, rows.stop), slice(columns.start, columns.stop)))
        out = np.empty((len(rows), len(columns), *self.shape[2:]), self.dtype)
        if out.size:
            for tile in split_tiles(out.shape, max(1, BLOCK // max(rows.step, columns.step))):
                down, across = rows[tile.core[0]], columns[tile.core[1]]
                block = self.read((slice(down[0], down[-1] + 1), slice(across[0], across[-1] + 1)))
                out[tile.core] = block[:: rows.step, :: columns.step]
        return out


@dataclass(frozen=True, eq=False)
class _MappedReader:
    function: Callable[[np.ndarray], np.ndarray]
    source: LazyArray

    def __call__(self, window: Window) -> np.ndarray:
        return self.function(self.source[window])


def map_pixels(function: Callable[[np.ndarray], np.ndarray], array: Any) -> Any:
    """Apply a picklable, pixel-by-pixel function: now to an array, and on each read to a lazy one."""
    if not isinstance(array, LazyArray):
        return function(array)
    sample = function(np.zeros((1, 1, *array.shape[2:]), array.dtype))
    return LazyArray((*array.shape[:2], *sample.shape[2:]), sample.dtype, _MappedReader(function, array))


def map_windows(read: Callable[[Window], np.ndarray], like: Any, dtype: type) -> Any:
    """A 2-D array from a picklable function of a window: evaluated now, or on each read if `like` is lazy."""
    if isinstance(like, LazyArray):
        return LazyArray(like.shape[:2], np.dtype(dtype), read)
    return read(get_full_window(like.shape))


def intersect_masks(first: Any, second: Any) -> Any:
    """The intersection of two boolean masks, each an array, a lazy array, or None for all pixels."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, LazyArray) or isinstance(second, LazyArray):
        return LazyArray(first.shape, np.dtype(bool), partial(_read_intersection, first, second))
    return first & second


def _read_intersection(first: Any, second: Any, window: Window) -> np.ndarray:
    return first[window] & second[window]


def iter_block_windows(array: Any) -> Iterator[Window]:
    """Windows that cover the array in pieces that fit in memory."""
    size = BLOCK if isinstance(array, LazyArray) else max(array.shape[:2])
    return (tile.core for tile in split_tiles(array.shape, size, align=256))
