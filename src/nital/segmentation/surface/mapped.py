"""Sections from a class map. Its regions lie in order, so stray patches of one inside another do no harm."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from nital.errors import NotMeasurableError
from nital.image.lazy import map_pixels
from nital.image.micrograph import Micrograph
from nital.segmentation.class_map import ClassMap
from nital.segmentation.surface.outline import find_outline
from nital.segmentation.surface.section import NO_SURFACE, Section
from nital.segmentation.surface.strip import Strip, build_grid
from nital.segmentation.surface.tracing import MAX_LOG_RATIO, smooth_path, trace_levels

_STIFFNESS = 0.3


def trace_mapped_sections(class_map: ClassMap, regions: Sequence[Sequence[str]]) -> tuple[list[Section], int]:
    """`regions` lists the roles of each region, from the mount inwards. Any other role counts as not seen.

    Also returns the number of further faces, which were not traced.
    """
    numbers = [next((n for n, roles in enumerate(regions, 1) if role in roles), 0) for role in class_map.roles]
    ranks = map_pixels(partial(np.take, np.array([0, *numbers], np.uint8)), class_map.labels)
    levels = np.array([0, 0, *[255] * (len(regions) - 1)], np.uint8)
    picture = Micrograph(map_pixels(partial(np.take, levels), ranks), 255, valid=map_pixels(partial(np.less, 0), ranks))
    if (outline := find_outline(picture)) is None:
        raise NotMeasurableError(NO_SURFACE)
    sections = []
    for baseline in outline.baselines:
        grid = build_grid(outline, baseline, picture.shape)
        cells = grid.sample_mask(ranks.__getitem__, picture.shape)
        grid.valid[:] &= cells > 0
        is_mount = grid.valid & (cells == 1)
        direction = 1 if is_mount[:, : grid.baseline_row].sum() > is_mount[:, grid.baseline_row :].sum() else -1
        strip, paths = Strip(grid, cells[..., None]), []
        ends = [np.full(len(cells), row) for row in (0, cells.shape[1])][::direction]
        for rank in range(1, len(regions)):
            log_ratios = direction * MAX_LOG_RATIO * np.where(np.arange(256) > rank, 1.0, -1.0)[None]
            low, high = ends[::direction]
            ends[0] = trace_levels(strip, log_ratios, low, high, _STIFFNESS)
            paths.append(smooth_path(grid, ends[0]))
        sections.append(Section(grid, paths, direction))
    return sections, outline.face_count - len(sections)
