"""Sections from marks on each region: the marks give the order, the number of regions and roughly where they lie."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.spatial import cKDTree

from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.segmentation.surface.finishing import finish_section
from nital.segmentation.surface.outline import Outline, build_straight_outline, find_outline
from nital.segmentation.surface.section import Section
from nital.segmentation.surface.strip import TEXTURE, Grid, Strip, unroll_image
from nital.segmentation.surface.tracing import compute_log_ratios, count_levels, trace_interface, trace_regions

NOT_IN_ORDER = (
    "The clicks do not lie in order from the mount to the substrate. Click each role at three to five places along "
    "one surface, and number the layers from the outside."
)
MAX_MARK_COUNT = 400
MIN_ORDERED_SHARE = 0.85
"""Of the marks. With fewer in order along an outline, the other outlines are tried as well."""
ITERATION_COUNT = 4
_SAMPLE_COLUMN_SHARE, _SAMPLE_ROW_COUNT = 1 / 16, 2
_EDGE_WINDOW = 8


def trace_marked_sections(image: Micrograph, groups: Sequence[np.ndarray]) -> tuple[list[Section], int]:
    """`groups` are the (n, 2) marks of each region, from the mount inwards. Also returns how many faces have none."""
    groups = [group[:: len(group) // MAX_MARK_COUNT + 1] for group in groups]
    best: tuple[float, Outline, list[tuple[Strip, list[np.ndarray], int]]] | None = None
    for outline in _iter_outlines(image, groups):
        strips = (unroll_image(image, outline, baseline) for baseline in outline.baselines)
        located = ((strip, [_locate_marks(strip.grid, group) for group in groups]) for strip in strips)
        faces = [(strip, cells, direction) for strip, cells in located if (direction := _find_direction(cells))]
        share = sum(_count_ordered_marks(cells[::direction]) for _, cells, direction in faces) / sum(map(len, groups))
        if faces and (best is None or share > best[0]):
            best = share, outline, faces
        if share >= MIN_ORDERED_SHARE:
            break
    if best is None:
        raise NotMeasurableError(NOT_IN_ORDER)
    return [_trace_section(*face) for face in best[2]], best[1].face_count - len(best[2])


def _count_ordered_marks(cells: Sequence[np.ndarray]) -> int:
    """Those that lie between the lines through the marks of the regions on each side."""
    count = 0
    for index, (columns, rows) in enumerate(group.T for group in cells):
        above = np.interp(columns, *cells[index - 1].T) if index else -np.inf
        below = np.interp(columns, *cells[index + 1].T) if index + 1 < len(cells) else np.inf
        count += int(((above < rows) & (rows < below)).sum())
    return count


def _iter_outlines(image: Micrograph, groups: Sequence[np.ndarray]) -> Iterator[Outline]:
    for is_single in (False, True):
        if outline := find_outline(image, is_single):
            yield outline
    # Fisher's discriminant is the direction in which each group is thin and the groups follow each other.
    means = np.array([group.mean(0) for group in groups])
    scatter = np.cov(np.vstack([group - mean for group, mean in zip(groups, means, strict=True)]).T)
    normal = np.linalg.solve(scatter + (0.02 * np.trace(scatter) + 1) * np.eye(2), means[-1] - means[0])
    if normal.any():
        yield build_straight_outline(image.shape, means.mean(0), normal / np.hypot(*normal))


def _locate_marks(grid: Grid, points: np.ndarray) -> np.ndarray:
    """(n, 2) column and row of the marks that the grid covers, by column."""
    origins = grid.to_points(np.full(len(grid.origins), grid.baseline_row))
    columns = cKDTree(origins).query(points)[1]
    rows = np.rint(((points - grid.origins[columns]) * grid.normals[columns]).sum(1) / grid.row_pitch_px).astype(int)
    is_covered = (rows >= 0) & (rows < grid.valid.shape[1])
    is_covered[is_covered] = grid.valid[columns[is_covered], rows[is_covered]]
    return np.column_stack([columns, rows])[is_covered][np.argsort(columns[is_covered])]


def _find_direction(cells: Sequence[np.ndarray]) -> int:
    """1 or -1 if each region has marks, and their median rows rise or fall in turn; else 0."""
    if not all(map(len, cells)):
        return 0
    signs = np.sign(np.diff([np.median(group[:, 1]) for group in cells]))
    return int(signs[0]) if (signs == signs[0]).all() else 0


def _trace_section(strip: Strip, cells: Sequence[np.ndarray], direction: int) -> Section:
    cells = cells[::direction]
    column_count, row_count = strip.grid.valid.shape
    columns = np.arange(column_count)
    top, bottom = np.zeros(column_count, int), np.full(column_count, row_count)
    guides = [np.interp(columns, *group.T).astype(int) for group in cells]
    spans = []
    for group, guide in zip(cells, guides, strict=True):
        is_near = np.abs(columns[:, None] - group[:, 0]).min(1) <= _SAMPLE_COLUMN_SHARE * column_count
        spans.append((guide - _SAMPLE_ROW_COUNT, np.where(is_near, guide + _SAMPLE_ROW_COUNT + 1, 0)))
    paths = [(upper + lower) // 2 for upper, lower in pairwise(guides)]
    for iteration in range(ITERATION_COUNT):
        histograms = [count_levels(strip, *span) + 1e-9 for span in spans]
        histograms = [counts / counts.sum(1, keepdims=True) for counts in histograms]
        for index in range(len(paths)):
            upper, lower = (top, *paths)[index], (*paths, bottom)[index + 1]
            if not iteration:  # the other paths are guesses still
                upper = np.minimum(guides[index], cells[index][:, 1].min()) if not index else upper
                lower = np.maximum(guides[index + 1], cells[index + 1][:, 1].max())
            low, high = _limit_rows(upper, lower, cells[: index + 1], cells[index + 1 :])
            log_ratios = compute_log_ratios(histograms[index], histograms[index + 1])
            log_ratios[TEXTURE] *= 0.5
            paths[index] = trace_regions(strip, log_ratios, histograms[index : index + 2], low, high)
        reach = max(24, int(np.median(paths[-1] - paths[0])), row_count // 8)
        bounds = [np.minimum(guides[0], paths[0] - reach), *paths, np.maximum(guides[-1], paths[-1] + reach)]
        spans = [(upper + 1, lower - 1) for upper, lower in pairwise(bounds)]
    for index, path in enumerate(paths):  # the histograms of whole regions leave a halo at each edge
        upper, lower = (top, *paths)[index], (*paths, bottom)[index + 1]
        paths[index] = trace_interface(strip, path, upper, lower, _EDGE_WINDOW)
    return finish_section(strip, paths, direction)


def _limit_rows(
    upper: np.ndarray, lower: np.ndarray, above: Sequence[np.ndarray], below: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """By column, the rows between `upper` and `lower` that leave each mark on its own side."""
    low, high = upper.copy(), lower.copy()
    for cells in above:
        np.maximum.at(low, cells[:, 0], cells[:, 1] + 1)
    for cells in below:
        np.minimum.at(high, cells[:, 0], cells[:, 1])
    return np.minimum(low, high), np.maximum(low, high)
