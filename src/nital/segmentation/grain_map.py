"""From a micrograph to numbered grains."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, get_full_window, get_window_shape
from nital.io.reading import read_micrograph
from nital.measure.labels import renumber_labels
from nital.segmentation.grain_plan import GrainFinder, GrainPlan, Regions, Stages
from nital.segmentation.phase_map import plan_phases, segment_tile
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.structure.ferrite_pearlite import load_ferrite_pearlite_model
from nital.segmentation.structure.ferrite_seeds import FERRITE
from nital.segmentation.structure.finder import LearnedFinder
from nital.segmentation.structure.fragments import select_ferrite_grains
from nital.segmentation.structure.non_specimen import exclude_non_specimen
from nital.segmentation.threshold.grains import ThresholdFinder

MATRIX_LABEL, OTHER_PHASE_LABEL = 1, 2


@dataclass(frozen=True, eq=False, repr=False)
class GrainMap:
    """`labels` numbers the grains from 1, with no lines between them. 0 is excluded, or not matrix.

    `matrix` is uint8: 0 excluded, 1 matrix, 2 another phase. It is None where no other phase was found. Without
    `has_structure`, `labels` is 0 everywhere and the first warning gives the cause. `twin_count` is the number of
    twin boundaries that were merged away by their geometry, after the network.
    """

    labels: np.ndarray
    has_structure: bool
    size_px: float
    stages: Stages
    warnings: tuple[str, ...]
    matrix: np.ndarray | None
    image: Micrograph
    twin_count: int = 0

    def __repr__(self) -> str:
        return f"<GrainMap of {self.image.id}: {int(self.labels.max()):,} grains>"

    def _repr_html_(self) -> str:
        from nital.report.notebook import render_grain_map

        return render_grain_map(self.image, self.labels, self.warnings)


def find_grains(
    image: Micrograph | np.ndarray | str | Path,
    finder: GrainFinder | None = None,
    with_stages: bool = False,
    *,
    assume_grains: bool = False,
) -> GrainMap:
    """Find the grains of the matrix. Twins belong to their parent grain.

    Parameters
    ----------
    image : Micrograph, array or path
        An array is (rows, columns) grey or (rows, columns, 3) RGB.
    finder : LearnedFinder or ThresholdFinder, optional
        The shipped network by default.
    with_stages : bool
        Also return a uint8 picture of each stage.
    assume_grains : bool
        Segment the image even if no grain structure is found in it.

    Returns
    -------
    GrainMap
        int32 (rows, columns) `labels`, in which pearlite, graphite, large voids and mount are 0.

    Examples
    --------
    >>> found = nital.find_grains(nital.simulate_aluminium((256, 320), seed=1).pixels)
    >>> found.has_structure, found.labels.shape
    (True, (256, 320))
    """
    loaded = read_micrograph(image)
    image = exclude_non_specimen(loaded)
    plan = add_ferrite_plan(plan_grains(image, finder), image, load_ferrite_pearlite_model())
    found = label_image(image, plan.assume_grains() if assume_grains else plan, with_stages, matrix_only=True)
    return replace(found, warnings=found.warnings + image.warnings[len(loaded.warnings) :])


def plan_grains(image: Micrograph, finder: GrainFinder | None = None) -> GrainPlan:
    return (finder or LearnedFinder.shipped()).plan(image)


def add_ferrite_plan(plan: GrainPlan, image: Micrograph, model: PhaseModel) -> GrainPlan:
    """In steel, the built-in `model` outlines the ferrite, since the network alone takes pale pearlite for grains."""
    if plan.is_steel and plan.has_structure:
        with suppress(NotMeasurableError):
            return replace(plan, ferrite_plan=plan_phases(image, model))
    return plan


def label_image(image: Micrograph, plan: GrainPlan, with_stages: bool, matrix_only: bool) -> GrainMap:
    stages: Stages = {}
    found = _label_regions(image, plan, get_full_window(image.shape), stages if with_stages else None)
    regions = found.labels
    matrix = None
    if regions.min() >= 0:
        labels = renumber_labels(regions)
    elif matrix_only:
        labels, matrix = _split_matrix(regions)
    else:
        labels = renumber_labels(np.abs(regions))
    return GrainMap(
        labels, plan.has_structure, plan.size_px, stages, plan.warnings, matrix, image, len(found.twin_points)
    )


def label_window(image: Micrograph, plan: GrainPlan, window: Window) -> np.ndarray:
    """The regions of every phase, numbered 1..n over a window of the image."""
    return renumber_labels(np.abs(_label_regions(image, plan, window, None).labels))


def label_matrix_window(image: Micrograph, plan: GrainPlan, window: Window) -> tuple[np.ndarray, ...]:
    """`GrainMap.labels` and `GrainMap.matrix` for a window of the image, and uint8 with a 1 for each merged twin."""
    regions, twins = _label_regions(image, plan, window, None), np.zeros(get_window_shape(window), np.uint8)
    twins[*regions.twin_points.T] = 1
    return *_split_matrix(regions.labels), twins


def _label_regions(image: Micrograph, plan: GrainPlan, window: Window, stages: Stages | None) -> Regions:
    if plan.has_structure or stages is not None:
        regions = plan.finder.label(image, plan, window, stages)
        if plan.ferrite_plan:
            is_ferrite = segment_tile(image, plan.ferrite_plan, window).labels == FERRITE
            grains = select_ferrite_grains(np.abs(regions.labels), is_ferrite, plan.size_px)
            regions = Regions(np.where(grains > 0, grains, -grains.max() - 1))
        if plan.has_structure and image.valid is None:
            return regions
        if plan.has_structure:
            valid, points = np.asarray(image.valid[window]), regions.twin_points
            return Regions(np.multiply(regions.labels, valid, out=regions.labels), points[valid[*points.T]])
    return Regions(np.zeros(get_window_shape(window), np.int32))


def _split_matrix(regions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    matrix = MATRIX_LABEL * (regions > 0).view(np.uint8) + OTHER_PHASE_LABEL * (regions < 0).view(np.uint8)
    return renumber_labels(np.maximum(regions, 0)), matrix


def restore_finder(settings: Mapping[str, Any], members: Mapping[str, Any]) -> GrainFinder:
    """The inverse of `GrainFinder.serialize`."""
    if settings["method"] == ThresholdFinder.method:
        return ThresholdFinder.deserialize(settings)
    return LearnedFinder.deserialize(settings, members)
