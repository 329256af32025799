"""The image unrolled along a baseline: one column per normal, and one row per step along it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from nital.image.micrograph import Micrograph
from nital.image.tiles import Window
from nital.measure.curves import compute_normals, resample_curve
from nital.segmentation.surface.outline import Baseline, Outline

GREY, TEXTURE = 0, 1
"""Channels of `Strip.features`. A colour image has two chroma channels after them."""

COLUMN_COUNT = 512
MAX_COLUMN_COUNT = 4096
MAX_COLUMN_PITCH_PX = 8
MAX_ROW_COUNT = 4096
_BLOCK_PX = 2048


@dataclass(frozen=True, eq=False)
class Grid:
    """Row r of column c lies at `origins[c] + r * row_pitch_px * normals[c]`. `valid` is (columns, rows)."""

    origins: np.ndarray
    normals: np.ndarray
    column_pitch_px: float
    row_pitch_px: float
    baseline_row: int
    is_closed: bool
    valid: np.ndarray

    def to_points(self, rows: np.ndarray) -> np.ndarray:
        """x and y of one fractional row in each column."""
        return self.origins + (rows * self.row_pitch_px)[:, None] * self.normals

    def get_visible_mask(self, path: np.ndarray) -> np.ndarray:
        """The columns in which the image shows both sides of `path`, which has one row for each column."""
        rows = np.rint(path).astype(int)[:, None] + np.arange(-3, 4)
        valid = np.take_along_axis(self.valid, rows.clip(0, self.valid.shape[1] - 1), 1)
        return (valid & (rows >= 0) & (rows < self.valid.shape[1])).all(1)

    def iter_blocks(self, shape: tuple[int, int]) -> Iterator[tuple[Window, Window, np.ndarray]]:
        """Blocks of the grid, each with its window of the image and float32 (columns, rows, 2) positions in that."""
        column_count = max(1, int(_BLOCK_PX / self.column_pitch_px))
        row_count = int(_BLOCK_PX / self.row_pitch_px)
        for left in range(0, self.valid.shape[0], column_count):
            for top in range(0, self.valid.shape[1], row_count):
                block = columns, rows = slice(left, left + column_count), slice(top, top + row_count)
                if not self.valid[block].any():
                    continue
                depths = self.row_pitch_px * np.arange(self.valid.shape[1])[rows]
                ends = self.origins[columns, None] + depths[[0, -1], None] * self.normals[columns, None]
                low = np.maximum(ends.min((0, 1)).astype(int) - 4, 0)
                high = np.minimum(ends.max((0, 1)).astype(int) + 5, shape[::-1])
                if (high > low).all():
                    window = slice(int(low[1]), int(high[1])), slice(int(low[0]), int(high[0]))
                    yield block, window, _compute_positions(self.origins[columns] - low, self.normals[columns], depths)

    def sample_mask(self, read: Callable[[Window], np.ndarray], shape: tuple[int, int]) -> np.ndarray:
        """The nearest value of the uint8 map that `read` returns by window; 0 outside it."""
        values = np.zeros(self.valid.shape, np.uint8)
        for block, window, positions in self.iter_blocks(shape):
            values[block] = cv2.remap(read(window), positions, None, cv2.INTER_NEAREST)
        return values


@dataclass(frozen=True, eq=False)
class Strip:
    """`features` are uint8 (columns, rows, channels)."""

    grid: Grid
    features: np.ndarray


def unroll_image(image: Micrograph, outline: Outline, baseline: Baseline) -> Strip:
    grid = build_grid(outline, baseline, image.shape)
    features = np.zeros((*grid.valid.shape, 4 if image.is_colour else 2), np.uint8)
    valid = np.zeros_like(grid.valid)
    for block, window, positions in grid.iter_blocks(image.shape):
        part = image.read_window(window)
        pixels = cv2.cvtColor(part.to_uint8(), cv2.COLOR_RGB2YCrCb) if part.is_colour else part.to_uint8()
        sample = partial(cv2.remap, map2=None, interpolation=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        centre = np.atleast_3d(sample(pixels, positions))
        # Texture is taken along the baseline, so that the interfaces themselves add little to it.
        shift = (grid.normals[block[0], None, ::-1] * (2, -2)).astype(np.float32)
        beside = sample(cv2.extractChannel(pixels, 0), positions + shift)
        grey = np.ascontiguousarray(centre[..., 0])
        features[block][..., GREY] = grey
        features[block][..., TEXTURE] = cv2.blur(cv2.convertScaleAbs(cv2.absdiff(grey, beside), alpha=4), (5, 5))
        features[block][..., 2:] = centre[..., 1:]
        is_valid = cv2.remap(part.get_valid_mask().view(np.uint8), positions, None, cv2.INTER_NEAREST)
        valid[block] = grid.valid[block] & is_valid.view(bool)
    grid.valid[:] = valid
    return Strip(grid, features)


def _compute_positions(origins: np.ndarray, normals: np.ndarray, depths: np.ndarray) -> np.ndarray:
    origins, normals, depths = (values.astype(np.float32) for values in (origins, normals, depths))
    return cv2.merge([origins[:, axis, None] + normals[:, axis, None] * depths for axis in (0, 1)])


def build_grid(outline: Outline, baseline: Baseline, shape: tuple[int, int]) -> Grid:
    """Each normal ends at the frame, or where another part of the outline is nearer, as in the middle of a wire."""
    pitch = max(1, min(baseline.length / COLUMN_COUNT, MAX_COLUMN_PITCH_PX), baseline.length / MAX_COLUMN_COUNT)
    points = resample_curve(baseline.points, pitch, baseline.is_closed)
    normals = compute_normals(points, baseline.is_closed)
    step = outline.step_px
    depths = step * np.arange(1, min(np.hypot(*shape), 1.2 * outline.distance_px.max() + 4 * step) / step + 2)
    reaches = []
    for sign in (-1, 1):
        positions = _compute_positions((points + 0.5) / step - 0.5, sign * normals / step, depths)
        distances = cv2.remap(outline.distance_px, positions, None, cv2.INTER_NEAREST, borderValue=-1e9)
        reaches.append(step * (1 + np.logical_and.accumulate(distances >= 0.9 * depths - 2 * step, 1).sum(1)))
    if baseline.is_closed:  # the normals of a wire converge on a few pixels
        inward = int(((points - points.mean(0)) * normals).sum() < 0)
        reaches[inward] = 0.75 * reaches[inward]
    before, after = (np.quantile(reach, 0.8) for reach in reaches)
    row_pitch = max(1, (before + after) / MAX_ROW_COUNT)
    baseline_row = int(before / row_pitch)
    offsets = row_pitch * np.arange(-baseline_row, int(after / row_pitch) + 1)
    valid = (offsets >= -reaches[0][:, None]) & (offsets <= reaches[1][:, None])
    return Grid(points + offsets[0] * normals, normals, pitch, row_pitch, baseline_row, baseline.is_closed, valid)
