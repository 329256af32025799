"""Corrections of the phase map, carried over to the grains of one phase."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window
from nital.measure.bands import Labels
from nital.measure.labels import renumber_labels
from nital.measure.one_phase import select_phase_grains
from nital.runs.corrections import Correction, Segmentation, Tool, make_paint_tool


@dataclass(frozen=True, eq=False)
class PhaseGrains:
    """`regions` are those of every phase, before any correction."""

    regions: np.ndarray
    size_px: float


def make_phase_paint_tool(classes: tuple[str, ...], phase_label: int) -> Tool:
    """The paint tool of `phases`, for a segmentation whose labels are the grains of `phase_label`."""
    tool = make_paint_tool(classes)
    return replace(tool, apply=partial(_paint_phases, tool, phase_label))


def _paint_phases(
    tool: Tool, phase_label: int, image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]
) -> Segmentation:
    """Area that joins the phase gets its region's grain. In a mosaic it gets none, and stays out of the grain area."""
    grains, before, found = segmentation.labels, segmentation.maps["phases"], segmentation.data
    after = tool.apply(image, Segmentation(before), corrections).labels
    labels: Labels
    if isinstance(grains, LazyArray):
        labels = LazyArray(grains.shape, grains.dtype, partial(_read_phase_grains, grains, after, phase_label))
    else:
        regions, in_phase = found.regions, after == phase_label
        grain_of_region = grains.max() + 1 + np.arange(regions.max() + 1, dtype=np.int32)
        grain_of_region[regions[grains > 0]] = grains[grains > 0]
        grain_of_region[0] = 0
        extended = np.where(in_phase & (before != phase_label), grain_of_region[regions], grains)
        labels = renumber_labels(select_phase_grains(extended, in_phase, found.size_px))
    return replace(segmentation, labels=labels, maps={**segmentation.maps, "phases": after})


def _read_phase_grains(grains: Labels, phases: Labels, phase_label: int, window: Window) -> np.ndarray:
    return grains[window] * (phases[window] == phase_label)
