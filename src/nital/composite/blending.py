"""Rendering a window of the mosaic from the tiles under it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from nital.composite.inputs import Frame, convert_samples
from nital.composite.shading import Shading
from nital.image.lazy import LazyArray
from nital.image.tiles import Window, get_window_shape
from nital.parallel import map_in_threads
from nital.progress import report_progress

_LANCZOS_RADIUS = 3
# A steep weight keeps the blend near the middle of an overlap, so that little of it can show double edges.
_WEIGHT_EXPONENT = 4
_CHUNK_COLUMNS = 1024


@dataclass(frozen=True, eq=False)
class Mosaic:
    frames: Sequence[Frame]
    positions: np.ndarray
    shading: Shading
    is_colour: bool

    def to_lazy_array(self) -> LazyArray:
        """Grey or RGB, followed by an alpha channel that is 0 where no tile lies."""
        columns, rows = (np.rint(self.positions) + [frame.size for frame in self.frames]).max(axis=0).astype(int)
        shape = int(rows), int(columns), 4 if self.is_colour else 2

        def render_band(window: Window) -> np.ndarray:
            report_progress("Blending tiles", window[0].start, shape[0])
            starts, stop = range(window[1].start, window[1].stop, _CHUNK_COLUMNS), window[1].stop
            chunks = [(window[0], slice(start, min(start + _CHUNK_COLUMNS, stop))) for start in starts]
            band = np.hstack(list(map_in_threads(self._render_window, chunks)))
            report_progress("Blending tiles", window[0].stop, shape[0])
            return band

        return LazyArray(shape, self.frames[0].dtype, render_band)

    def _render_window(self, window: Window) -> np.ndarray:
        shape, origin = get_window_shape(window), np.array([window[1].start, window[0].start])
        total = np.zeros((*shape, 3) if self.is_colour else shape, np.float32)
        total_weight = np.zeros(shape, np.float32)
        corners = np.rint(self.positions).astype(int) - origin
        starts, stops = corners.clip(0), np.minimum(corners + [frame.size for frame in self.frames], shape[::-1])
        for index in np.flatnonzero((stops > starts).all(axis=1)).tolist():
            values, weight = self._resample_tile(index, starts[index] - corners[index], stops[index] - corners[index])
            target = slice(starts[index, 1], stops[index, 1]), slice(starts[index, 0], stops[index, 0])
            cv2.accumulateProduct(values, self._expand_channels(weight), total[target])
            total_weight[target] += weight
        total /= self._expand_channels(np.maximum(total_weight, np.finfo(np.float32).tiny))
        return convert_samples(total, self.frames[0].dtype, total_weight > 0)

    def _expand_channels(self, values: np.ndarray) -> np.ndarray:
        return cv2.merge([values] * 3) if self.is_colour else values

    def _resample_tile(self, index: int, start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Corrected values and blending weights of the tile's part from `start` to `stop` (x, y)."""
        frame, position = self.frames[index], self.positions[index]
        outer_start, outer_stop = (start - _LANCZOS_RADIUS).clip(0), stop + _LANCZOS_RADIUS
        outer = slice(outer_start[1], outer_stop[1]), slice(outer_start[0], outer_stop[0])
        inner = tuple(slice(start[axis] - outer_start[axis], stop[axis] - outer_start[axis]) for axis in (1, 0))
        kernel_x, kernel_y = map(_build_shift_kernel, position - np.rint(position))
        values = cv2.sepFilter2D(frame.read_pixels(outer, self.is_colour), cv2.CV_32F, kernel_x, kernel_y)[inner]
        x, y = ((np.arange(start[axis], stop[axis], dtype=np.float32) + 0.5) / int(frame.size[axis]) for axis in (0, 1))
        values *= self.shading.compute_gain(index, frame.size, start, stop)
        weight = np.outer(*((4 * share * (1 - share)) ** _WEIGHT_EXPONENT for share in (y, x)))
        if (valid := frame.read_valid(outer)) is not None:
            weight *= cv2.erode(valid.view(np.uint8), np.ones((2 * _LANCZOS_RADIUS + 1,) * 2, np.uint8))[inner]
        return values, weight


def _build_shift_kernel(shift: float) -> np.ndarray:
    distances = np.arange(-_LANCZOS_RADIUS, _LANCZOS_RADIUS + 1) + shift
    kernel = np.sinc(distances) * np.sinc(distances / _LANCZOS_RADIUS) * (np.abs(distances) < _LANCZOS_RADIUS)
    return (kernel / kernel.sum()).astype(np.float32)
