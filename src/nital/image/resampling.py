"""An image at another magnification, computed window by window, and the way back for its labels."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import cv2
import numpy as np

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, add_margin, split_tiles
from nital.kernels import compile_kernel
from nital.parallel import run_in_threads

MAX_RESCALING = 8
READ_BLOCK_PX = 4096  # a shrunk window is read in pieces of this size, which bounds memory
_DISPUTED = 2**32  # no int32 label


def round_zoom(factor: float, steps: int = 8) -> Fraction:
    """A ratio of small whole numbers, so that both pixel grids meet at regular places and windows can start there."""
    return Fraction(steps, max(1, round(steps / factor)))


def get_zoom_to(image: Micrograph, pixel_size_um: float | None) -> Fraction:
    """The zoom that brings an image to a model's pixel size; 1 if either is unknown or they are within 2%."""
    if not (image.pixel_size_um and pixel_size_um):
        return Fraction(1)
    factor = image.pixel_size_um / pixel_size_um
    if not 1 / MAX_RESCALING <= factor <= MAX_RESCALING:
        raise NitalError(
            f"{image.id} has {image.pixel_size_um:.4g} µm per pixel and the model {pixel_size_um:.4g}, more than "
            f"{MAX_RESCALING} times apart. Check the scale, or train at this magnification."
        )
    return Fraction(1) if abs(factor - 1) < 0.02 else Fraction(factor).limit_denominator(48)


def resample_image(image: Micrograph, zoom: Fraction) -> Micrograph:
    """Its pixels are lazy, from 0 to 1, and the same whichever window they are read through."""
    if zoom == 1:
        return image
    return replace(
        image,
        pixels=_Resampled(image, zoom, is_mask=False),
        valid=None if image.valid is None else _Resampled(image, zoom, is_mask=True),
        white_level=1.0,
        shift_deficit=0,
        pixel_size_um=image.pixel_size_um and image.pixel_size_um / zoom,
    )


def get_covering_window(window: Window, zoom: Fraction, shape: tuple[int, ...], align: int = 1) -> Window:
    """The window of the zoomed image (of `shape`) that `unzoom_labels` needs for a source window."""
    reach = 0 if zoom == 1 else 2
    rows, columns = (
        slice(max(0, int(part.start * zoom) - reach) // align * align, min(length, -(-part.stop * zoom // 1) + reach))
        for part, length in zip(window, shape[:2], strict=True)
    )
    return rows, columns


def unzoom_labels(labels: np.ndarray, zoomed_window: Window, zoom: Fraction, window: Window) -> np.ndarray:
    """int32 labels for a source window, with smooth outlines in place of enlarged steps."""
    rows, columns = get_source_positions(zoomed_window, zoom, window)
    if zoom == 1:
        return labels[int(rows[0]) : int(rows[-1]) + 1, int(columns[0]) : int(columns[-1]) + 1].astype(np.int32)
    padded = np.pad(labels, 2, "edge").astype(np.int32, copy=False)
    result = np.empty((len(rows), len(columns)), np.int32)
    bands = [slice(start, start + 256) for start in range(0, len(rows), 256)]
    run_in_threads(lambda band: _vote_labels(padded, rows[band] + 2, columns + 2, result[band]), bands)
    return result


def get_source_positions(zoomed_window: Window, zoom: Fraction, window: Window) -> list[np.ndarray]:
    """Where the rows and the columns of a source window lie within a window of the zoomed image."""
    return [
        ((np.arange(part.start, part.stop) + 0.5) * float(zoom) - 0.5 - at.start).clip(0, at.stop - at.start - 1)
        for part, at in zip(window, zoomed_window, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class _Resampled:
    source: Micrograph
    zoom: Fraction
    is_mask: bool

    @property
    def shape(self) -> tuple[int, ...]:
        sides = (-(-length * self.zoom // 1) for length in self.source.shape)
        return (*sides, *(() if self.is_mask else self.source.pixels.shape[2:]))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self[slice(None), slice(None)]

    def __getitem__(self, window: Window) -> np.ndarray:
        (top, bottom, _), (left, right, _) = window[0].indices(self.shape[0]), window[1].indices(self.shape[1])
        result = np.empty((bottom - top, right - left, *self.shape[2:]), bool if self.is_mask else np.float32)
        for piece in split_tiles(result.shape, max(16, int(READ_BLOCK_PX * min(float(self.zoom), 1.0)))):
            rows, columns = piece.core
            at = slice(top + rows.start, top + rows.stop), slice(left + columns.start, left + columns.stop)
            result[piece.core] = self._read_block(at)
        return result

    def _read_block(self, window: Window) -> np.ndarray:
        small, large = self.zoom.denominator, self.zoom.numerator
        outer = add_margin(window, 0 if self.zoom < 1 else int(3 * self.zoom), self.shape).outer
        blocks = [(part.start // large, -(-part.stop // large)) for part in outer]
        (top, bottom), (left, right) = blocks
        source = slice(top * small, bottom * small), slice(left * small, right * small)
        array = self.source.valid if self.is_mask else self.source.pixels
        values: np.ndarray = np.asarray(array[source])
        missing = (bottom - top) * small - values.shape[0], (right - left) * small - values.shape[1]
        if any(missing):
            values = np.pad(values, [(0, missing[0]), (0, missing[1]), (0, 0)][: values.ndim], "symmetric")
        size = (right - left) * large, (bottom - top) * large
        values = _shrink_rows(values, self.zoom) if 1 < large < small else values.astype(np.float32)
        values = cv2.resize(values, size, interpolation=cv2.INTER_AREA if self.zoom < 1 else cv2.INTER_CUBIC)
        rows, columns = (
            slice(part.start - first * large, part.stop - first * large)
            for part, (first, _) in zip(window, blocks, strict=True)
        )
        values = values[rows, columns]
        return np.abs(values - 1) < 1e-5 if self.is_mask else np.clip(values / self.source.full_scale, 0, 1)


def _shrink_rows(values: np.ndarray, zoom: Fraction) -> np.ndarray:
    """float32 area means along the first axis. OpenCV's `INTER_AREA` is vectorised only for whole factors."""
    result = np.zeros((int(len(values) * zoom), *values.shape[1:]), np.float32)
    rows = np.require(values, requirements=["C", "W"]).reshape(len(values), -1)
    _add_overlapping_rows(rows, zoom.numerator, zoom.denominator, result.reshape(len(result), -1))
    return result


@compile_kernel
def _add_overlapping_rows(rows: np.ndarray, row_height: int, total_height: int, totals: np.ndarray) -> None:
    for index in range(len(totals)):
        total, top, bottom = totals[index], index * total_height, (index + 1) * total_height
        for y in range(top // row_height, -(-bottom // row_height)):
            row = rows[y]
            weight = np.float32((min(bottom, (y + 1) * row_height) - max(top, y * row_height)) / total_height)
            for x in range(len(row)):
                total[x] += weight * np.float32(row[x])


@compile_kernel
def _vote_labels(labels: np.ndarray, rows: np.ndarray, columns: np.ndarray, result: np.ndarray) -> None:
    """Of the four nearest labels, the one with most weight among the sixteen nearest."""
    lefts, across, down = np.empty(len(columns), np.uint32), np.empty((len(columns), 4)), np.empty(4)
    for j in range(len(columns)):
        lefts[j] = int(columns[j])
        for u in range(4):
            across[j, u] = (2 - abs(int(columns[j]) + u - 1 - columns[j])) ** 2
    agreed = np.empty(labels.shape[1], np.int64)
    for i in range(len(rows)):
        y, line = int(rows[i]), result[i]
        upper, lower = labels[y], labels[y + 1]
        for x in range(len(agreed) - 1):
            is_uniform = (upper[x] == upper[x + 1]) & (upper[x] == lower[x]) & (upper[x] == lower[x + 1])
            agreed[x] = upper[x] if is_uniform else _DISPUTED
        for v in range(4):
            down[v] = (2 - abs(y + v - 1 - rows[i])) ** 2
        for j in range(len(columns)):
            line[j] = agreed[lefts[j]]
            if agreed[lefts[j]] != _DISPUTED:
                continue
            near, most, tried = labels[y - 1 :, lefts[j] - 1 :], -1.0, _DISPUTED
            for corner in range(4):
                label = near[1 + corner // 2, 1 + corner % 2]
                if label == tried or (corner and label == line[j]):
                    continue
                weight, tried = 0.0, label
                for v in range(4):
                    for u in range(4):
                        weight += down[v] * across[j, u] * (near[v, u] == label)
                if weight > most:
                    line[j], most = label, weight
