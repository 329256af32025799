"""Brightness relative to the surrounding metal, which removes exposure, colour cast and uneven light."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nital.errors import NotMeasurableError
from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, add_margin, get_full_window, get_window_shape
from nital.segmentation.threshold.shading import estimate_shading

METAL = 180
"""The value of the metal in a relative image."""

_GRID_SIDE, _MOSAIC_GRID_SIDE = 400, 1600
_CELL_SAMPLES = 8
_MAX_NOISE = 0.025
_SMOOTHING_SIGMAS_PX = (0.5, 0.6, 0.8, 1.1, 1.5, 2)
_MAX_NOISE_RETAINED = 0.6


@dataclass(frozen=True, eq=False)
class PixelGrid:
    """uint8 `grey` and bool `valid` at the centre of each square of `step` pixels. Point samples keep pure tones."""

    grey: np.ndarray
    valid: np.ndarray
    step: int


def sample_pixel_grid(image: Micrograph) -> PixelGrid:
    side = _MOSAIC_GRID_SIDE if isinstance(image.pixels, LazyArray) else _GRID_SIDE
    step = max(1, min(-(-max(image.shape) // side), min(image.shape) // 32))
    part = image.read_window(np.s_[step // 2 :: step, step // 2 :: step])
    return PixelGrid(np.ascontiguousarray(part.to_grey8()), np.ascontiguousarray(part.get_valid_mask()), step)


@dataclass(frozen=True, eq=False)
class RelativeBrightness:
    """`gain` is float32, for square cells of `cell_px`. `noise` and `dark_level` are relative to the metal."""

    gain: np.ndarray
    cell_px: int
    dark_level: float
    smoothing_px: float = 0
    noise: float = 0

    def read(self, image: Micrograph, window: Window) -> np.ndarray:
        """uint8 over the window, with the metal and all excluded pixels at `METAL`."""
        tile = add_margin(window, round(4 * self.smoothing_px), image.shape)
        part = image.read_window(tile.outer)
        relative = cv2.multiply(
            part.to_grey8(), interpolate_cells(self.gain, self.cell_px, tile.outer), dtype=cv2.CV_8U
        )
        if part.valid is not None:
            np.putmask(relative, ~part.valid, METAL)
        if self.smoothing_px:
            relative = cv2.GaussianBlur(relative, (0, 0), self.smoothing_px)
        return np.ascontiguousarray(relative[tile.inner])

    def read_grid(self, grid: PixelGrid) -> np.ndarray:
        """float32 at the grid's samples, with the metal at 1."""
        return grid.grey * interpolate_cells(self.gain / METAL, _CELL_SAMPLES, get_full_window(grid.grey.shape))


def estimate_brightness(image: Micrograph, grid: PixelGrid) -> RelativeBrightness:
    cells = _measure_cells(grid)
    if not np.isfinite(cells).any():
        raise NotMeasurableError("Too little specimen is left after the mount and the exclusions are removed.")
    gain = 1 / _fit_metal_level(np.maximum(cells, 1))
    relative = RelativeBrightness(gain * METAL, _CELL_SAMPLES, 0).read_grid(grid)[grid.valid]
    metal = relative[np.abs(relative - 1) < 0.25][::5]
    centre = float(np.median(metal)) if len(metal) else 1.0
    rank = min(max(8, len(relative) // 2000), len(relative) - 1)
    dark_level = float(np.partition(relative, rank)[rank]) / centre
    brightness = RelativeBrightness(gain * np.float32(METAL / centre), _CELL_SAMPLES * grid.step, dark_level)

    windows = choose_windows(image, grid, 128, 4)

    def measure_noise(sigma: float) -> float:
        smoothed = replace(brightness, smoothing_px=sigma)
        return _estimate_noise(
            [(smoothed.read(image, one), image.read_window(one).get_valid_mask()) for one in windows]
        )

    noise = measure_noise(0)
    # Smoothing removes noise, but leaves most of an etched texture.
    if noise > _MAX_NOISE and measure_noise(1.1) < _MAX_NOISE_RETAINED * noise:
        for sigma in _SMOOTHING_SIGMAS_PX:
            if (noise := measure_noise(sigma)) <= _MAX_NOISE:
                break
        brightness = replace(brightness, smoothing_px=sigma)
    return replace(brightness, noise=min(noise, _MAX_NOISE))


def choose_windows(image: Micrograph, grid: PixelGrid, side_px: int, count: int) -> list[Window]:
    """Squares about `count` points that are spread over the valid area."""
    rows, columns = np.nonzero(grid.valid[::4, ::4])
    windows = []
    for index, band in enumerate(np.array_split(np.arange(len(rows)), min(count, max(len(rows), 1)))):
        by_column = band[np.argsort(columns[band], kind="stable")]
        chosen = by_column[int((0.2 + index * 0.618) % 1 * len(band))] if len(band) else None
        centre = (0, 0) if chosen is None else (rows[chosen], columns[chosen])
        top, left = (
            int(np.clip(4 * grid.step * position - side_px // 2, 0, max(length - side_px, 0)))
            for position, length in zip(centre, image.shape, strict=True)
        )
        windows.append(add_margin(np.s_[top : top + side_px, left : left + side_px], 0, image.shape).outer)
    return windows


def _measure_cells(grid: PixelGrid) -> np.ndarray:
    """The upper quartile of each cell's valid samples, or NaN where it has few."""
    padding = [(0, -length % _CELL_SAMPLES) for length in grid.grey.shape]
    samples = np.pad(np.where(grid.valid, grid.grey, np.int32(-1)), padding, constant_values=-1)
    rows, columns = (length // _CELL_SAMPLES for length in samples.shape)
    cells = np.sort(samples.reshape(rows, _CELL_SAMPLES, columns, -1).swapaxes(1, 2).reshape(rows, columns, -1))
    counts = (cells >= 0).sum(2)
    quartiles = np.take_along_axis(cells, (cells.shape[2] - 1 - counts // 4)[..., None], 2)[..., 0]
    return np.where(counts >= 2 * _CELL_SAMPLES, quartiles, np.nan).astype(np.float32)


def _fit_metal_level(cells: np.ndarray) -> np.ndarray:
    """A quadratic surface bridges large pores; a local mean of the cells near it then follows any other light."""
    known = np.isfinite(cells)
    closed = cv2.morphologyEx(np.nan_to_num(cells), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    small = cv2.resize(closed * known / 270, (96, 96), interpolation=cv2.INTER_NEAREST_EXACT)
    level = cv2.resize(estimate_shading(Micrograph(small, 1.0, valid=small > 0)), cells.shape[::-1])
    ratios = (closed / level)[known]
    level *= np.median(ratios[ratios >= 0.85 * np.quantile(ratios, 0.85)])
    for sigma, tolerance in (4, 0.2), (2, 0.15), (1.2, 0.1):
        weights = (known & (np.abs(closed / level - 1) < tolerance)).astype(np.float32)
        residual = cv2.GaussianBlur((weights * (closed / level - 1)).astype(np.float32), (0, 0), sigma)
        level *= 1 + residual / (cv2.GaussianBlur(weights, (0, 0), sigma) + 0.02)
    return level


def interpolate_cells(values: np.ndarray, cell_px: int, window: Window) -> np.ndarray:
    """Bilinear between the centres of cells, over a window in pixels."""
    first = [max(part.start // cell_px - 1, 0) for part in window]
    rows, columns = (np.arange(start, part.stop // cell_px + 2) for start, part in zip(first, window, strict=True))
    cells = values.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    fine = cv2.resize(cells, None, fx=cell_px, fy=cell_px, interpolation=cv2.INTER_LINEAR)
    top, left = (part.start - start * cell_px for start, part in zip(first, window, strict=True))
    height, width = get_window_shape(window)
    return fine[top : top + height, left : left + width]


def _estimate_noise(parts: list[tuple[np.ndarray, np.ndarray]]) -> float:
    """From the flatter 8 x 8 blocks of metal in (relative, valid) windows, as a share of the metal's brightness."""
    deviations = []
    for relative, valid in parts:
        rows, columns = (length // 8 for length in relative.shape)
        values = np.where(valid, relative, np.float32(np.nan))[: 8 * rows, : 8 * columns].reshape(rows, 8, columns, 8)
        deviations += values.std((1, 3))[values.mean((1, 3)) > 0.8 * METAL].tolist()
    return 1.1 * float(np.quantile(deviations, 0.25)) / METAL if deviations else _MAX_NOISE
