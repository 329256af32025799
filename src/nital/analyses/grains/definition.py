"""Grain size, from micrographs or from given label images."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nital.analyses.grains.measurer import GRAIN_QUANTITIES, GrainMeasurer, GrainMeasureRecipe
from nital.analyses.grains.phase_paint import PhaseGrains, make_phase_paint_tool
from nital.analyses.label_images import GIVEN_LABELS, read_labels_as_image
from nital.analyses.phases.definition import (
    FRACTION_METHOD,
    describe_phase_model,
    estimate_phase_fractions,
    get_method_errors,
    open_phase_model,
)
from nital.analyses.phases.quantities import list_fraction_quantities
from nital.analyses.specimen_surveys import SpecimenSurveys
from nital.errors import NitalError, NotMeasurableError
from nital.image.lazy import intersect_masks, map_pixels
from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile, get_full_window
from nital.io.options import ReadOptions
from nital.measure.bands import Labels, count_nonzero
from nital.measure.estimate import Estimate
from nital.measure.foreign import tidy_grain_labels
from nital.measure.fractions import estimate_fractions, tally_phases
from nital.measure.labels import renumber_labels
from nital.measure.one_phase import select_phase_grains
from nital.measure.particles import iter_particles
from nital.measure.phase_map import get_class_number
from nital.report.overlay import Overlay
from nital.report.palette import INK, OTHER_PHASE
from nital.results.quantity import Quantity
from nital.results.schema import ModelRecord
from nital.runs.api import make_run_function
from nital.runs.corrections import Segmentation
from nital.runs.definition import Measurement
from nital.runs.fields import Field as RunField
from nital.runs.mosaic import TilePlan
from nital.segmentation.grain_map import (
    OTHER_PHASE_LABEL,
    add_ferrite_plan,
    label_image,
    label_matrix_window,
    label_window,
)
from nital.segmentation.grain_plan import GrainFinder, GrainPlan
from nital.segmentation.phase_map import PhasePlan, plan_phases, segment_tile
from nital.segmentation.structure.ferrite_pearlite import FerritePearliteModel, load_ferrite_pearlite_model
from nital.segmentation.structure.ferrite_seeds import FERRITE
from nital.segmentation.structure.finder import LearnedFinder, share_plan
from nital.segmentation.structure.fragments import select_ferrite_grains
from nital.segmentation.structure.material import explain_missing_grains, identify_material
from nital.segmentation.threshold.grains import ThresholdFinder, ThresholdOptions

_FINDER_METHODS = {
    "learned": "Grains were found with a neural network and a watershed. It is trained to leave twins in their "
    "parent grain, and small pores and particles in the grain around them. Regions are then merged where no line and "
    "no change of tone divides them, and across twin boundaries that it missed, which are known by their shape.",
    "threshold": "Grains were found by adaptive thresholds, so etched twin boundaries count as grain boundaries.",
}
_MATRIX_METHOD = (
    "Grains are those of the matrix. Pearlite, martensite, graphite and voids as large as grains are left out of the "
    "count, the area and the line length, as ASTM E112 prescribes for two-phase structures."
)
_ASSUMED_METHOD = "The check that the images show grains was switched off (--assume-grains)."
_MATRIX = Quantity("matrix_percent", "Matrix", "%", aggregation="area")
_TWINS = Quantity("twin_count", "Twins merged by shape", aggregation="sum", precision=0, group="Counts")
_HIDDEN_GRAIN = (
    "An area that was not counted as a grain is larger than the largest grain. If it is one, add it in the app."
)


@dataclass(frozen=True)
class GrainFindings:
    """What the labels do not show. A mosaic's merged twins are in its map "twins" instead."""

    size_px: float
    is_single_phase: bool
    twin_count: int = 0


class GrainFindingRecipe(GrainMeasureRecipe):
    stages: bool = Field(default=False, description="Also write a picture of each stage.")


class GrainRecipe(GrainFindingRecipe):
    method: Literal["learned", "threshold"] | None = Field(default=None, description="How grains are found (learned).")
    model: Path | None = Field(default=None, description="From `nital grains train`, in place of the shipped network.")
    phase_model: Path | None = Field(default=None, description="A phase model, or ferrite-pearlite, for `phase`.")
    phase: str | None = Field(default=None, description="Measure only the grains of this phase.")
    assume_grains: bool = Field(default=False, description="Give a grain size even where no grains are found.")
    threshold: ThresholdOptions = Field(
        default_factory=ThresholdOptions, title="Threshold method (sizes follow from the grain size unless given)"
    )


class GrainFindingAnalysis[Options: GrainFindingRecipe](GrainMeasurer[Options]):
    """What grain size and grading share. A subclass sets `finder`."""

    finder: GrainFinder
    matrix_only = False

    def plan_grains(self, image: Micrograph) -> GrainPlan:
        return self.finder.plan(image)

    def segment(self, image: Micrograph) -> Segmentation:
        plan = self.plan_grains(image)
        found = label_image(image, plan, self.options.stages, self.matrix_only)
        pictures = {f"stages/{name}": picture for name, picture in found.stages.items()}
        maps = {} if found.matrix is None else {"matrix": found.matrix}
        cause = None if found.has_structure else found.warnings[0]
        data = GrainFindings(plan.size_px, plan.is_single_phase, found.twin_count)
        return Segmentation(found.labels, found.warnings, maps, pictures, data=data, cause=cause)

    def plan_tiles(self, image: Micrograph) -> TilePlan:
        plan = self._plan_mosaic(image)
        notes = ("A mosaic has no pictures of the stages.",) * self.options.stages
        label = _label_matrix_grains if self.matrix_only else _label_grains
        return TilePlan(
            partial(label, image, plan),
            plan.margin,
            plan.warnings + notes,
            GrainFindings(plan.size_px, plan.is_single_phase),
        )

    def _plan_mosaic(self, image: Micrograph) -> GrainPlan:
        plan = self.plan_grains(image)
        if not plan.has_structure:
            raise NotMeasurableError(plan.warnings[0])
        return plan

    def describe_method(self) -> list[str]:
        return [_FINDER_METHODS[self.finder.method], *super().describe_method()]


class GrainAnalysis(GrainFindingAnalysis[GrainRecipe]):
    """Find the grains in each image, and report their size."""

    kind = "grains"
    options_model = GrainRecipe
    survey_specimen: SpecimenSurveys | None = None

    def __init__(self, options: GrainRecipe, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        self.finder = self._open_finder()
        self.method, self.simulated = self.finder.method, getattr(self.finder, "simulated", False)
        self.phase_model = open_phase_model(self, "phase_model")
        if (self.phase_model is None) != (options.phase is None):
            raise NitalError("The grain size of one phase needs both --phase-model and --phase.")
        self.matrix_only = self.phase_model is None and type(self.finder) is LearnedFinder
        self.quantities = [*GRAIN_QUANTITIES, *[_MATRIX, _TWINS] * self.matrix_only]
        if self.phase_model and options.phase:
            self.classes, self.depth = self.phase_model.classes, self.phase_model.depth
            self.phase_label = get_class_number(options.phase, self.classes)
            self.phase_name = self.classes[self.phase_label - 1]
            self.simulated |= self.phase_model.simulated
            self.tools = (*self.tools, make_phase_paint_tool(self.classes, self.phase_label))
            self.title = f"Grain size of {self.phase_name}"
            self.quantities = [*list_fraction_quantities(self.classes), *GRAIN_QUANTITIES]

    def prepare_specimens(self, fields: Sequence[RunField], specimens: Mapping[str, str]) -> None:
        surveys = SpecimenSurveys(fields, specimens, self.options.reading)
        if self.finder.method == LearnedFinder.method and not self._has_own_finder:
            self.survey_specimen = surveys
        if isinstance(self.phase_model, FerritePearliteModel):
            self.phase_model = replace(self.phase_model, survey_specimen=surveys)

    def _open_finder(self) -> GrainFinder:
        has_thresholds = self.options.threshold != ThresholdOptions()
        finder = self.open_model("model", LearnedFinder.load)
        self._has_own_finder = finder is not None
        if (self.options.method or ("threshold" if has_thresholds else "learned")) == "threshold":
            if finder:
                raise NitalError("--model is for the learned method; the threshold method and its options take none.")
            return ThresholdFinder(self.options.threshold)
        if has_thresholds:
            raise NitalError("The threshold method's options do not apply to --method learned.")
        if finder is None:
            finder = LearnedFinder.shipped()
            sha256 = hashlib.sha256(b"".join(finder.serialize()[1].values())).hexdigest()
            self.model_records.append(ModelRecord(name="shipped structure network", sha256=sha256))
        return finder

    def plan_grains(self, image: Micrograph) -> GrainPlan:
        plan = self.finder.plan(image)
        if self.survey_specimen:
            plan = share_plan(plan, partial(self.survey_specimen, image))
        if self.finder.method == ThresholdFinder.method and plan.has_structure:  # thresholds cut any texture into cells
            plan = replace(plan, cause=explain_missing_grains(identify_material(image)))
        if self.matrix_only:
            model = replace(load_ferrite_pearlite_model(), survey_specimen=self.survey_specimen)
            plan = add_ferrite_plan(plan, image, model)
        return plan.assume_grains() if self.options.assume_grains else plan

    def segment(self, image: Micrograph) -> Segmentation:
        grains = super().segment(image)
        if self.phase_model is None:
            return grains
        plan = plan_phases(image, self.phase_model)
        phases, size_px = segment_tile(image, plan, get_full_window(image.shape)), grains.data.size_px
        labels = renumber_labels(_select_grains(grains.labels, phases.labels, plan, self.phase_label, size_px))
        return replace(
            grains,
            labels=labels,
            warnings=plan.warnings + grains.warnings,
            method_errors=get_method_errors(plan),
            maps={"phases": phases.labels},
            data=PhaseGrains(grains.labels, size_px),
            cause=None,
        )

    def plan_tiles(self, image: Micrograph) -> TilePlan:
        if self.phase_model is None:
            return super().plan_tiles(image)
        phases, grains = plan_phases(image, self.phase_model), self._plan_mosaic(image)
        label = partial(_label_phase_grains, image, grains, phases, self.phase_label)
        return TilePlan(
            label, grains.margin, phases.warnings + grains.warnings, method_errors=get_method_errors(phases)
        )

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        if self.phase_model is None:
            return self._measure_matrix(image, segmentation)
        phases = segmentation.maps["phases"]
        tally = tally_phases(phases, len(self.classes))
        fractions = estimate_phase_fractions(tally, self.classes, self.phase_model.fraction_error)
        try:
            measurement = self.measure_grains(image, segmentation.labels, phases)[0]
        except NotMeasurableError:
            overlay = Overlay(segmentation.labels, counted=phases)
            cause = f"No grains of {self.phase_name} were found."
            return Measurement(fractions, overlay, cause=cause)
        overlay = _fill_other_phases(measurement.overlay, f"not {self.phase_name}")
        return replace(measurement, estimates={**fractions, **measurement.estimates}, overlay=overlay)

    def _measure_matrix(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        matrix = segmentation.maps.get("matrix")
        measurement, grains = self.measure_grains(image, segmentation.labels, matrix)
        if not self.matrix_only:
            return measurement
        estimate, overlay = Estimate(value=100), measurement.overlay
        twins, found = segmentation.maps.get("twins"), segmentation.data
        twin_count = found.twin_count if twins is None else count_nonzero(twins)
        estimates = {**measurement.estimates, _TWINS.key: Estimate(value=twin_count)}
        if matrix is not None:
            # The labels hold a person's corrections, which the map does not.
            percent = min(100, 100 * float(grains.regions.area_px.sum()) / count_nonzero(matrix))
            found_percent, limits = estimate_fractions(tally_phases(matrix, OTHER_PHASE_LABEL))[0]
            low, high = np.array(limits or (np.nan, np.nan), float) + percent - found_percent
            interval = limits and (float(low), float(high))
            estimate, overlay = Estimate(value=percent, interval=interval), _fill_other_phases(overlay, "not matrix")
            if found.is_single_phase and _find_largest_gap(segmentation.labels, matrix) > grains.regions.area_px.max():
                estimates["largest_area_um2"] = replace(estimates["largest_area_um2"], cause=_HIDDEN_GRAIN)
        return replace(measurement, estimates={**estimates, _MATRIX.key: estimate}, overlay=overlay)

    def describe_method(self) -> list[str]:
        paragraphs = [*[_ASSUMED_METHOD] * self.options.assume_grains, *[_MATRIX_METHOD] * self.matrix_only]
        if self.phase_model is not None:
            selection = f"Only grains of {self.phase_name} are counted, over the area and line length within it."
            paragraphs += [f"{describe_phase_model(self.phase_model)} {selection}", FRACTION_METHOD]
        return [*paragraphs, *super().describe_method()]


class GrainLabelAnalysis(GrainMeasurer[GrainMeasureRecipe]):
    """Measure grain label images: numbered, with or without lines of 0 between the grains, or binary."""

    kind = "measure-grains"
    options_model = GrainMeasureRecipe
    reads_labels = True
    method = "given labels"

    def read(self, source: Any, options: ReadOptions, **scales: Any) -> Micrograph:
        return read_labels_as_image(source, options, **scales)

    def segment(self, image: Micrograph) -> Segmentation:
        labels, notes = tidy_grain_labels(image.pixels, image.valid)
        return Segmentation(labels, tuple(notes))

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        measurement = self.measure_grains(image, segmentation.labels)[0]
        return replace(measurement, overlay=replace(measurement.overlay, outline=INK, legend=[("grain boundary", INK)]))

    def describe_method(self) -> list[str]:
        return [GIVEN_LABELS, *super().describe_method()]


def _find_largest_gap(labels: Labels, matrix: Labels) -> float:
    """The area in pixels of the largest counted region that is no grain, after any corrections."""
    is_gap = intersect_masks(map_pixels(np.logical_not, labels), map_pixels(partial(np.less, 0), matrix))
    particles = iter_particles(map_pixels(partial(np.asarray, dtype=np.uint8), is_gap))
    return max((regions.area_px.max(initial=0) for _, regions in particles), default=0)


def _fill_other_phases(overlay: Overlay, name: str) -> Overlay:
    return replace(overlay, fill=np.array([OTHER_PHASE], np.uint8), legend=[*overlay.legend, (name, OTHER_PHASE)])


def _label_matrix_grains(image: Micrograph, plan: GrainPlan, tile: Tile) -> dict[str, np.ndarray]:
    return dict(zip(("labels", "matrix", "twins"), label_matrix_window(image, plan, tile.outer), strict=True))


def _label_grains(image: Micrograph, plan: GrainPlan, tile: Tile) -> dict[str, np.ndarray]:
    return {"labels": label_window(image, plan, tile.outer)}


def _select_grains(
    regions: np.ndarray, classes: np.ndarray, plan: PhasePlan, phase_label: int, size_px: float
) -> np.ndarray:
    is_ferrite = isinstance(plan.model, FerritePearliteModel) and phase_label == FERRITE
    return (select_ferrite_grains if is_ferrite else select_phase_grains)(regions, classes == phase_label, size_px)


def _label_phase_grains(
    image: Micrograph, grains: GrainPlan, phases: PhasePlan, phase_label: int, tile: Tile
) -> dict[str, np.ndarray]:
    classes = segment_tile(image, phases, tile.outer).labels
    labels = _select_grains(label_window(image, grains, tile.outer), classes, phases, phase_label, grains.size_px)
    return {"labels": labels, "phases": classes}


run_grains = make_run_function(
    GrainAnalysis,
    example="""
    >>> image = nital.simulate_aluminium((256, 320), seed=1).pixels
    >>> 4 < nital.run_grains(image, pixel_size_um=1).specimens[0].g_planimetric < 10
    True
    """,
)
measure_grains = make_run_function(
    GrainLabelAnalysis,
    example="""
    >>> import numpy as np
    >>> squares = np.arange(1, 101).reshape(10, 10).repeat(20, axis=0).repeat(20, axis=1)
    >>> nital.measure_grains(squares, pixel_size_um=1).images[0].grain_count
    100
    """,
)
