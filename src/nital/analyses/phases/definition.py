"""Phase fractions, from a phase model or from given label images."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from nital.analyses.label_images import GIVEN_LABELS, read_labels_as_image
from nital.analyses.options import DeformationAxis
from nital.analyses.phases.quantities import (
    NODULARITY_QUANTITIES,
    get_phase_key,
    list_detail_quantities,
    list_fraction_quantities,
)
from nital.analyses.specimen_surveys import SpecimenSurveys
from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile, get_full_window
from nital.io.labels import infer_phase_mapping, normalise_phase_labels
from nital.io.options import ReadOptions
from nital.io.tables.annotations import read_class_names
from nital.limits import MAX_CLASSES
from nital.measure.estimate import Estimate
from nital.measure.fractions import PhaseTally, measure_fractions, tally_phases
from nital.measure.nodularity import measure_nodularity
from nital.measure.phase_map import get_class_number, measure_phase_details
from nital.measure.variation import map_fractions
from nital.report.overlay import build_phase_overlay
from nital.results.schema import ModelRecord
from nital.runs.api import make_run_function
from nital.runs.corrections import Segmentation, make_paint_tool
from nital.runs.definition import AnalysisDefinition, Measurement
from nital.runs.fields import Field as RunField
from nital.runs.mosaic import TilePlan
from nital.runs.recipe import FERRITE_PEARLITE, Recipe
from nital.segmentation.fraction_error import FractionError
from nital.segmentation.phase_map import PhasePlan, plan_phases, segment_tile
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.structure.ferrite_pearlite import FerritePearliteModel, load_ferrite_pearlite_model
from nital.segmentation.structure.inference import load_structure_network
from nital.settings import Settings

FRACTION_METHOD = (
    "Area fractions count every pixel that is not excluded. One field's 95% interval comes from its two-point "
    "correlation, and does not cover variation across the specimen."
)
_DETAIL_METHOD = (
    "The point count follows the method of ASTM E562 and is a cross-check. Particle counts, sizes and spacing follow "
    "the method of ASTM E1245, and banding that of ASTM E1268 with the deformation axis {axis}. The free path is taken "
    "across that axis."
)
_NODULARITY_METHOD = (
    "Nodularity follows the method of ASTM E2567 and ISO 945-4: the area share of graphite with a roundness of 0.6 or "
    "more, with holes filled, leaving out particles under 10 µm and those cut by the frame. Cut nodules count half."
)


class PhaseMeasureOptions(Settings):
    graphite: str | None = Field(default=None, description="Also measure the nodularity of this phase.")
    deformation_axis: DeformationAxis = "horizontal"
    grid_points: int = Field(default=100, ge=4, le=10_000, description="Points of the E562 grid.")


class PhaseRecipe(Recipe):
    model: Path | None = Field(default=None, description="From `nital phases train`, or the built-in ferrite-pearlite.")
    probabilities: bool = Field(default=False, description="Also write probability and uncertainty maps.")
    measure: PhaseMeasureOptions = Field(default_factory=PhaseMeasureOptions)


class PhaseLabelRecipe(Recipe):
    classes: tuple[str, ...] | None = Field(
        default=None,
        description="The phases' names in label order, or a file with one a line.",
        json_schema_extra={"metavar": "FILE"},
    )
    measure: PhaseMeasureOptions = Field(default_factory=PhaseMeasureOptions)

    @field_validator("classes", mode="before")
    @classmethod
    def _read_file(cls, classes: Any) -> Any:
        return read_class_names(classes) if isinstance(classes, Path) else classes


class _PhaseMeasurer[Options: (PhaseRecipe, PhaseLabelRecipe)](AnalysisDefinition[Options]):
    title = "Phase fractions"
    standard = "ASTM E1245"
    fraction_error: FractionError | None = None

    def set_classes(self, classes: tuple[str, ...]) -> None:
        graphite = self.options.measure.graphite
        self.graphite_label = None if graphite is None else get_class_number(graphite, classes)
        self.classes, self.tools = classes, [make_paint_tool(classes)]
        self.quantities = [
            *list_fraction_quantities(classes),
            *(NODULARITY_QUANTITIES if self.graphite_label else ()),
            *list_detail_quantities(classes),
        ]

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        labels, options, um = segmentation.labels, self.options.measure, image.pixel_size_um
        tally = tally_phases(labels, len(self.classes))
        estimates = estimate_phase_fractions(tally, self.classes, self.fraction_error)
        phase_details = measure_phase_details(labels, tally, um, options.deformation_axis, options.grid_points)
        for phase, found in zip(self.classes, phase_details, strict=True):
            estimates |= {get_phase_key(phase, name): estimate for name, estimate in found.items()}
        details = {}
        if self.graphite_label and um:
            area_mm2 = float(tally.area_px.sum()) * (um / 1000) ** 2
            graphite, details["nodularity"] = measure_nodularity(labels, self.graphite_label, um, area_mm2)
            estimates |= graphite
        percents = {phase: estimates[get_phase_key(phase)].number or 0 for phase in self.classes}
        overlay = build_phase_overlay(labels, percents, 1.0 if self.reads_labels else 0.45)
        variation = partial(map_fractions, tally, self.classes)
        return Measurement(estimates, overlay, details=details, variation=variation, counted=labels)

    def describe_method(self) -> list[str]:
        details = _DETAIL_METHOD.format(axis=self.options.measure.deformation_axis)
        return [FRACTION_METHOD, details, *([_NODULARITY_METHOD] if self.graphite_label else [])]


class PhaseAnalysis(_PhaseMeasurer[PhaseRecipe]):
    """Identify the phases in each image, and report their fractions."""

    kind = "phases"
    options_model = PhaseRecipe

    def __init__(self, options: PhaseRecipe, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        self.model = self.require_model(open_phase_model(self, "model"))
        self.method, self.simulated, self.depth = self.model.method, self.model.simulated, self.model.depth
        self.fraction_error = self.model.fraction_error
        self.set_classes(self.model.classes)

    def prepare_specimens(self, fields: Sequence[RunField], specimens: Mapping[str, str]) -> None:
        if isinstance(self.model, FerritePearliteModel):
            self.model = replace(self.model, survey_specimen=SpecimenSurveys(fields, specimens, self.options.reading))

    def segment(self, image: Micrograph) -> Segmentation:
        plan = plan_phases(image, self.model)
        found = segment_tile(image, plan, get_full_window(image.shape), self.options.probabilities)
        maps = (
            {}
            if found.probabilities is None
            else {"probabilities": found.probabilities, "uncertainty": found.uncertainty}
        )
        return Segmentation(found.labels, plan.warnings, maps, method_errors=get_method_errors(plan))

    def plan_tiles(self, image: Micrograph) -> TilePlan:
        plan = plan_phases(image, self.model)
        return TilePlan(
            partial(_label_tile, image, plan, self.options.probabilities),
            0,
            plan.warnings,
            method_errors=get_method_errors(plan),
        )

    def describe_method(self) -> list[str]:
        return [describe_phase_model(self.model), *super().describe_method()]


class PhaseLabelAnalysis(_PhaseMeasurer[PhaseLabelRecipe]):
    """Measure phase label images: 0 is excluded, and 1, 2, ... are the phases."""

    kind = "measure-phases"
    options_model = PhaseLabelRecipe
    reads_labels = True
    method = "given labels"

    def prepare_run(self, sources: Sequence[Any]) -> Any:
        """The meaning of the label values is decided once, since a field may lack a phase."""
        names = self.options.classes
        if names and (len(set(names)) < len(names) or len(names) > MAX_CLASSES):
            raise NitalError(f"Expected up to {MAX_CLASSES} different phase names, found {', '.join(names)}.")
        self.mapping = infer_phase_mapping(sources, names, self.options.reading)
        self.set_classes(tuple(self.mapping.class_names))
        return repr(self.mapping)

    def read(self, source: Any, options: ReadOptions, **scales: Any) -> Micrograph:
        return read_labels_as_image(source, options, mapping=self.mapping, **scales)

    def segment(self, image: Micrograph) -> Segmentation:
        return Segmentation(
            *normalise_phase_labels(image.pixels, self.options.classes, image.valid, mapping=self.mapping)
        )

    def describe_method(self) -> list[str]:
        return [GIVEN_LABELS, *super().describe_method()]


def estimate_phase_fractions(
    tally: PhaseTally, classes: Sequence[str], error: FractionError | None
) -> dict[str, Estimate]:
    """By quantity key, each with the model's own `error`."""
    return {
        get_phase_key(phase): replace(one, systematic=error.compute_half_width(index, one.number or 0))
        if error
        else one
        for index, (phase, one) in enumerate(zip(classes, measure_fractions(tally), strict=True))
    }


def get_method_errors(plan: PhasePlan) -> dict[str, float]:
    return {get_phase_key(phase): plan.method_error for phase in plan.model.classes}


def open_phase_model(definition: AnalysisDefinition, option: str) -> PhaseModel | None:
    if str(getattr(definition.options, option)) != FERRITE_PEARLITE:
        return definition.open_model(option, PhaseModel.load)
    sha256 = hashlib.sha256(load_structure_network().graph).hexdigest()
    definition.model_records.append(ModelRecord(name=FERRITE_PEARLITE, sha256=sha256))
    return load_ferrite_pearlite_model()


def describe_phase_model(model: PhaseModel) -> str:
    if model.method == "structure":
        return (
            "Phases were identified with the built-in ferrite-pearlite model: a classifier trained on each image, from "
            "the pixels on which a network and the grey values agree. What changes on a mirrored, re-toned and resized "
            "copy is part of the interval. Martensite and bainite beside ferrite count as pearlite."
        )
    sentences = [f"Phases were identified with a model of the {model.method} method."]
    if scores := model.scores:
        sentences.append(
            f"Validation in training estimated {scores.accuracy:.1%} accuracy and a mean IoU of {scores.mean_iou:.2f}."
        )
    else:
        sentences.append("It has no score on held-out labels.")
    if model.fraction_error:
        sentences.append("Each fraction's interval includes the model's own error, which more fields do not reduce.")
    return " ".join(sentences)


def _label_tile(image: Micrograph, plan: PhasePlan, with_probabilities: bool, tile: Tile) -> dict[str, np.ndarray]:
    found = segment_tile(image, plan, tile.outer, with_probabilities)
    if found.probabilities is None:
        return {"labels": found.labels}
    planes = {f"probabilities/{n}": plane for n, plane in enumerate(np.moveaxis(found.probabilities, 2, 0), 1)}
    return {"labels": found.labels, "uncertainty": found.uncertainty} | planes


run_phases = make_run_function(
    PhaseAnalysis,
    positional=["model"],
    example="""
    >>> import numpy as np
    >>> image = np.repeat([[50, 200, 200, 200]], 16, axis=1).repeat(64, axis=0).astype(np.uint8)
    >>> model = nital.train_phases(image, method="threshold")
    >>> nital.run_phases(image, model).images[0].fractions_percent
    {'dark': 25.0, 'bright': 75.0}
    """,
)
measure_phases = make_run_function(
    PhaseLabelAnalysis,
    example="""
    >>> import numpy as np
    >>> nital.measure_phases(np.array([[1, 2, 2, 2]]), classes=["a", "b"]).images[0].fractions_percent
    {'a': 25.0, 'b': 75.0}
    """,
)
