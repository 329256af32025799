"""The rim of a steel section: the metal's surface beneath any scale, and what lies at each depth under it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import uniform_filter1d

from nital.analyses.decarb.pearlite import CORE, FERRITE
from nital.image.micrograph import Micrograph
from nital.segmentation.class_map import ClassMap
from nital.segmentation.surface.section import Section
from nital.segmentation.surface.stack import find_stacks
from nital.segmentation.surface.strip import Grid, Strip
from nital.segmentation.surface.tracing import MAX_LOG_RATIO, smooth_path, trace_levels

SEGMENT_LENGTH_PX = 400
SEGMENT_COUNT_RANGE = 5, 64
MAX_SCALE_BRIGHTNESS = 0.6
"""From 0 for the mount to 1 for ferrite."""
EDGE_ROW_COUNT = 4
MAX_POCKET_SHARE = 0.25
"""Of the core's share of pearlite. Where there is less, the metal counts as free ferrite."""
POCKET_ASPECTS = 1, 3
"""The depth of the windows in which pockets are sought, relative to their width."""
MAX_CHANCE_FRACTION = 0.01
"""Of the core, that may be free ferrite at the window size at which pockets are sought."""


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

    def align_cells(self, columns: np.ndarray, depths_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(columns, depths) masks of the pearlite and of all that was seen."""
        rows = np.rint(self.surface[columns, None] + self.direction * depths_px / self.grid.row_pitch_px).astype(int)
        row_count = self.grid.valid.shape[1]
        index = columns[:, None], rows.clip(0, row_count - 1)
        valid = self.grid.valid[index] & (rows >= 0) & (rows < row_count)
        return valid & self.is_pearlite[index], valid

    def to_points(self, depths_px: np.ndarray | float) -> np.ndarray:
        return self.grid.to_points(self.surface + self.direction * depths_px / self.grid.row_pitch_px)

    def find_pocket(self, row_count: int, core_share: float, min_depth_px: float) -> tuple[int, float] | None:
        """The column and depth in pixels of the deepest free ferrite that reaches the surface, if clearly deeper."""
        columns, pitch = np.flatnonzero(np.isfinite(self.surface)), self.grid.row_pitch_px
        pearlite, valid = (
            mask.astype(np.float32) for mask in self.align_cells(columns, pitch * (0.5 + np.arange(row_count)))
        )
        found = []
        for aspect in POCKET_ASPECTS:
            for width in 6 * 1.25 ** np.arange(24):
                length = round(aspect * width)
                size = length, max(1, round(width * pitch / self.grid.column_pitch_px))
                seen = cv2.blur(valid, size)
                is_free = (cv2.blur(pearlite, size) < MAX_POCKET_SHARE * core_share * seen) & (seen > 0.9)
                if is_free[:, 2 * row_count // 3 :].mean() <= MAX_CHANCE_FRACTION:
                    break
            parts = cv2.connectedComponents(is_free.view(np.uint8), connectivity=4)[1]
            is_pocket = is_free & np.isin(parts, parts[:, : length // 2 + 1])
            if (rows := np.flatnonzero(is_pocket.any(0))).size:
                # The window leaves the pocket a little before its centre does.
                depth_px = pitch * min(rows[-1] + 1 + (0.5 - MAX_POCKET_SHARE) * length, row_count)
                tip = np.flatnonzero(is_pocket[:, rows[-1]])
                if depth_px > min_depth_px + pitch * (length + width):
                    found.append((int(columns[tip[len(tip) // 2]]), depth_px))
        # A square window places the tip best, unless the pocket is too narrow for it.
        deepest = max((depth for _, depth in found), default=0)
        return next((pocket for pocket in found if pocket[1] > 0.85 * deepest), None)


def find_surfaces(image: Micrograph) -> tuple[list[Section], int]:
    """On each face, the outermost interface with metal as bright as ferrite beneath it; and the faces not traced."""
    stacks, skipped_count = find_stacks(image, is_etched=True)
    sections = []
    for stack in stacks:
        levels = np.array([region.bright_grey for region in stack.regions[1:]])
        levels -= min(region.grey for region in stack.regions)
        index = int(np.argmax(levels >= MAX_SCALE_BRIGHTNESS * levels.max()))
        section = stack.to_section()
        sections.append(replace(section, paths=section.paths[index : index + 1]))
    return sections, skipped_count


def build_rim(class_map: ClassMap, section: Section) -> Rim:
    numbers = [class_map.roles.index(role) + 1 for role in (FERRITE, CORE)]
    cells = section.grid.sample_mask(class_map.labels.__getitem__, class_map.labels.shape)
    path, sign = section.paths[0], section.direction
    grid = replace(section.grid, valid=section.grid.valid & (cells > 0))
    rim = Rim(grid, sign, np.where(grid.get_visible_mask(path), path, np.nan), cells != numbers[0])
    path = _skip_scale(rim, path)
    # The blurred edge is dark, but is no pearlite: it takes the class of the first clear row.
    is_edge = np.abs(np.arange(cells.shape[1]) - path[:, None]) <= EDGE_ROW_COUNT
    first_clear = np.rint(path + sign * (EDGE_ROW_COUNT + 1)).astype(int).clip(0, cells.shape[1] - 1)
    is_pearlite = np.where(is_edge, rim.is_pearlite[np.arange(len(path)), first_clear, None], rim.is_pearlite)
    return Rim(grid, sign, np.where(grid.get_visible_mask(path), path, np.nan), is_pearlite)


def _skip_scale(rim: Rim, path: np.ndarray) -> np.ndarray:
    """A dark skin over a ferritic rim is scale, a stain or a rounded edge, so the surface moves to the ferrite."""
    row_count = rim.grid.valid.shape[1]
    depths_px = rim.grid.row_pitch_px * (0.5 + np.arange(row_count))
    pearlite, valid = (mask.sum(0) for mask in rim.align_cells(np.flatnonzero(np.isfinite(rim.surface)), depths_px))
    shares = (pearlite / np.maximum(valid, 1))[valid > 0.5 * valid.max()]
    if len(shares) < 12:
        return path
    row = int((smoothed := uniform_filter1d(shares, max(1, len(shares) // 30)))[: len(shares) // 2].argmin())
    if smoothed[row] > 0.6 * shares[len(shares) // 2 :].mean() or shares[: row + 1].sum() < 1:
        return path
    start = np.rint(path + 0.5).astype(int)
    low, high = np.sort([start, start + rim.direction * row], 0).clip(0, row_count)
    log_ratios = np.zeros((1, 256))
    log_ratios[0, :2] = rim.direction * MAX_LOG_RATIO * np.array([1, -1])
    return smooth_path(
        rim.grid, trace_levels(Strip(rim.grid, rim.is_pearlite.view(np.uint8)[..., None]), log_ratios, low, high)
    )
