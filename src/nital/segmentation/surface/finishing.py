"""From roughly traced paths to a section, whichever route found them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.ndimage import median_filter

from nital.measure.curves import split_runs
from nital.segmentation.surface.patches import bridge_patches
from nital.segmentation.surface.region import END_ROW_COUNT, Region, describe_regions
from nital.segmentation.surface.section import Section
from nital.segmentation.surface.strip import GREY, Strip
from nital.segmentation.surface.tracing import refine_path, refine_paths, trace_edge

MIN_GREY_STEP = 8
MIN_STEP_SHARE = 0.6
"""Of the interface's usual step in grey, which the edge that replaces a detour must reach."""
MIN_DETOUR_COLUMNS = 8
_GAP_REACH_ROWS = 24


def finish_section(strip: Strip, paths: Sequence[np.ndarray], direction: int) -> Section:
    """`paths` are integer rows in the strip's order. They are freed of patches and gaps, and placed to a fraction."""
    bounds = [paths[0] - END_ROW_COUNT, *paths, paths[-1] + END_ROW_COUNT]
    for index in range(1, len(bounds) - 1):
        bounds[index] = bridge_patches(strip, bounds[index], bounds[index - 1], bounds[index + 1])
    mount, outer = describe_regions(strip, bounds[1:-1])[::direction][:2]
    refined = refine_paths(strip, bounds[1:-1])[0][::direction]
    refined[0] = _skip_gap(strip, refined, direction, mount, outer)
    for first, second in pairwise(range(len(refined))):
        refined[first] = _remove_detours(strip, refined[first], refined[second])
        refined[second] = _remove_detours(strip, refined[second], refined[first])
    return Section(strip.grid, refined, direction)


def measure_gap(strip: Strip, path: np.ndarray, mount: Region, outer: Region) -> np.ndarray:
    """The grey level of a void beside `path` in each column, else NaN; all NaN unless most columns have one."""
    rows = (path[:, None] + np.arange(-8, 8)).clip(0, strip.grid.valid.shape[1] - 1)
    darkest, is_visible = (
        np.take_along_axis(strip.features[..., GREY], rows, 1).min(1),
        strip.grid.get_visible_mask(path),
    )
    has_gap = is_visible & (median_filter(darkest, 5) < 0.65 * min(mount.dark_grey, outer.grey) - 4)
    return np.where(has_gap & (has_gap.sum() > 0.6 * is_visible.sum()), darkest, np.nan)


def _skip_gap(strip: Strip, paths: Sequence[np.ndarray], sign: int, mount: Region, outer: Region) -> np.ndarray:
    """Beside a gap, the surface is the gap's inner edge. Levels mislead: filler and resin may look like the layer."""
    row_count = strip.grid.valid.shape[1]
    path = np.rint(paths[0] + 0.5).astype(int).clip(0, row_count)
    if not (has_gap := np.isfinite(gap_levels := measure_gap(strip, path, mount, outer))).any():
        return paths[0]
    thickness = np.abs(paths[1] - path) if paths[1:] else np.full(len(path), np.inf)
    inner = path + sign * (thickness - 5).clip(0, _GAP_REACH_ROWS).astype(int)
    low, high = np.sort([path - sign * _GAP_REACH_ROWS, inner], 0).clip(0, row_count)
    # Where the gap closes, only a dark mount still gives an edge of the same sign.
    is_free = strip.grid.get_visible_mask(path) if mount.grey < outer.grey else has_gap
    step = sign * (outer.grey - float(np.median(gap_levels[has_gap])))
    edge = trace_edge(strip, step, *np.where(is_free, [low, high], path))
    refined = refine_path(strip, edge, edge - 2, edge + 2)[0]
    return sign * np.minimum(sign * refined, sign * paths[1]) if paths[1:] else refined


def _remove_detours(strip: Strip, path: np.ndarray, neighbour: np.ndarray) -> np.ndarray:
    """`path` (fractional rows) back on its edge wherever that continues at the usual distance from `neighbour`.

    Bare spots and nodules have no such edge, and are kept.
    """
    row_count = strip.grid.valid.shape[1]

    def measure_steps(rows: np.ndarray) -> np.ndarray:
        index = np.rint(rows + 0.5).astype(int)[:, None] + (-3, -2, 1, 2)
        return np.take_along_axis(strip.features[..., GREY], index.clip(0, row_count - 1), 1) @ (-0.5, -0.5, 0.5, 0.5)

    is_visible = strip.grid.get_visible_mask(path) & strip.grid.get_visible_mask(neighbour)
    if not is_visible.any():
        return path
    offset, steps = float(np.median((path - neighbour)[is_visible])), measure_steps(path)
    is_unusual = np.abs(path - neighbour - offset) > 0.4 * abs(offset) + 2
    runs = [run for run in split_runs(is_unusual) if run.stop - run.start >= MIN_DETOUR_COLUMNS]
    if not runs or abs(step := float(np.median(steps[is_visible]))) < MIN_GREY_STEP:
        return path
    low, high = np.sort([neighbour + 0.6 * offset, neighbour + 1.4 * offset], 0).astype(int).clip(0, row_count)
    edge = median_filter(trace_edge(strip, step, low, high), 15, mode="nearest") - 0.5
    edge_steps, is_edge_visible, path = measure_steps(edge), strip.grid.get_visible_mask(edge), path.copy()
    for run in runs:
        is_lost = np.median(steps[run] / step) < 0.5 or np.median(np.abs(path - neighbour)[run]) < 3
        visible_steps = edge_steps[run][is_edge_visible[run]]
        if is_lost and len(visible_steps) and np.quantile(visible_steps / step, 0.3) > MIN_STEP_SHARE:
            path[run] = edge[run]
    return path
