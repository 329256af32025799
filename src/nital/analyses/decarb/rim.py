"""The rim of a steel section: the metal's surface beneath any scale, and where there is pearlite under it."""

from dataclasses import dataclass

import numpy as np

from nital.analyses.decarb.pearlite import find_pearlite
from nital.image.micrograph import Micrograph
from nital.segmentation.surface.section import Section, find_sections
from nital.segmentation.surface.strip import Grid

SEGMENT_LENGTH_PX = 400
SEGMENT_COUNT_RANGE = 5, 64
MAX_SCALE_BRIGHTNESS = 0.8
"""Relative to ferrite."""


@dataclass(frozen=True, eq=False)
class Rim:
    """`surface` is a fractional row of `grid` for each column, NaN where it is not visible. See `Section`."""

    grid: Grid
    direction: int
    surface: np.ndarray
    is_pearlite: np.ndarray

    def split_segments(self) -> list[np.ndarray]:
        """The columns of each stretch of surface that gives one reading."""
        columns = np.flatnonzero(np.isfinite(self.surface))
        count = np.clip(len(columns) * self.grid.column_pitch_px // SEGMENT_LENGTH_PX, *SEGMENT_COUNT_RANGE)
        return [segment for segment in np.array_split(columns, int(count)) if len(segment)]

    def count_pixels(self, columns: np.ndarray, depths_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each depth, the pearlite pixels and all pixels in those columns."""
        rows = np.rint(self.surface[columns, None] + self.direction * depths_px / self.grid.row_pitch_px).astype(int)
        row_count = self.grid.valid.shape[1]
        index = columns[:, None], rows.clip(0, row_count - 1)
        valid = self.grid.valid[index] & (rows >= 0) & (rows < row_count)
        return (valid & self.is_pearlite[index]).sum(0), valid.sum(0)

    def to_points(self, depths_px: np.ndarray | float) -> np.ndarray:
        return self.grid.to_points(self.surface + self.direction * depths_px / self.grid.row_pitch_px)


def find_rims(image: Micrograph) -> tuple[Rim, ...]:
    return tuple(_build_rim(image, section) for section in find_sections(image, is_etched=True))


def _build_rim(image: Micrograph, section: Section) -> Rim:
    ferrite_grey = max(region.bright_grey for region in section.regions[1:])
    path = next(
        path
        for path, region in zip(section.paths, section.regions[1:], strict=True)
        if region.bright_grey >= MAX_SCALE_BRIGHTNESS * ferrite_grey
    )
    grid = section.grid
    depths = section.direction * (np.arange(grid.valid.shape[1], dtype=np.float32) - path.astype(np.float32)[:, None])
    # The blurred edge is dark, but is no pearlite: it takes the class of the first clear row.
    edge_rows = 1.5 * section.edge_width_rows
    is_pearlite = find_pearlite(image, grid, depths, grid.valid & (depths > edge_rows))
    first_clear = np.rint(path + section.direction * (edge_rows + 1)).astype(int).clip(0, depths.shape[1] - 1)
    is_pearlite = np.where(
        np.abs(depths) <= edge_rows, is_pearlite[np.arange(len(path)), first_clear, None], is_pearlite
    )
    return Rim(grid, section.direction, np.where(grid.get_visible_mask(path), path, np.nan), is_pearlite)
