"""Graphite and matrix of cast iron."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nital.analyses.iron.quantities import ISO_STEPS_KEY, SCHEME_NAMES, list_iron_quantities
from nital.analyses.particles import (
    OUTLINE_METHOD,
    STANDARDS_NOTE,
    ParticleAnalysis,
    ParticlePlan,
    build_size_chart,
    find_overridden_rows,
    get_counted_mask,
    map_windows,
)
from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window
from nital.measure.bands import Labels
from nital.measure.estimate import Estimate
from nital.measure.fractions import PhaseTally, measure_fractions, tally_phases
from nital.measure.graphite import (
    FORMS,
    GraphiteParticles,
    classify_graphite,
    get_nodularity_key,
    measure_graphite_sizes,
)
from nital.measure.nodularity import A247_SIZE_LIMITS_UM, ISO_SIZE_LIMITS_UM, Scheme, classify_sizes
from nital.measure.regions import build_object_table
from nital.report.overlay import Overlay, build_object_overlay
from nital.results.quantity import Quantity
from nital.results.schema import Chart, ImageResult
from nital.runs.api import make_run_function
from nital.runs.corrections import OBJECT_TOOLS, Correction, Segmentation, Tool, make_paint_tool, make_reclassify_tool
from nital.runs.definition import Measurement
from nital.runs.recipe import Recipe
from nital.segmentation.particles.etched_iron import FERRITE, PEARLITE
from nital.segmentation.particles.graphite import plan_graphite
from nital.segmentation.particles.outlines import measure_outlines
from nital.segmentation.particles.segmenter import Surface
from nital.simulate.truth import Material

_GRAPHITE = 3
_CLASS_NAMES = (*FORMS, "too small")
_MATRIX_KEYS = "ferrite_percent", "pearlite_percent"
_GRAPHITE_RANGE_PERCENT = 0.25, 30
_USUAL_GRAPHITE_PERCENT = 3
_MAX_PIXEL_SIZE_UM = 1.0
_PAINT = make_paint_tool(("ferrite", "pearlite"))

_SCHEME_RULES: dict[Scheme, str] = {
    "iso-945": "the area share of particles with a roundness of at least 0.60 (forms V and VI), "
    "which the standard reports in steps of 5",
    "astm-e2567": "the area share of particles with a roundness of at least 0.60",
    "jis-g5502": "the mean by count of the scores 0, 0.3, 0.7, 0.9 and 1, "
    "for roundness classes that end at 0.2, 0.4, 0.7, 0.8 and 1",
    "iso-16112": "the area share of particles with a roundness of at least 0.625, plus half that from 0.525 to 0.625",
}


class IronRecipe(Recipe):
    standard: Scheme = Field(default="iso-945", description="The scheme of `nodularity_percent` and `size_class`.")
    etching: Literal["etched", "unetched"] | None = Field(default=None, description="Detected if not given.")


def _paint_matrix(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    if "matrix" not in segmentation.maps:
        return segmentation
    painted = _PAINT.apply(image, Segmentation(segmentation.maps["matrix"]), corrections)
    return replace(segmentation, maps={"matrix": painted.labels})


class IronAnalysis(ParticleAnalysis[IronRecipe]):
    """Measure graphite fraction, form, size and nodularity, and on etched sections the pearlite in the matrix."""

    kind = "iron"
    options_model = IronRecipe
    title = "Cast iron"
    object_name = "particle"
    has_grey_constituent = True
    tools: Sequence[Tool] = (
        *OBJECT_TOOLS,
        make_reclassify_tool(FORMS),
        replace(_PAINT, label="Paint matrix", hint="Paint over a wrong area of etched matrix.", apply=_paint_matrix),
    )

    def __init__(self, options: IronRecipe, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        self.standard = SCHEME_NAMES[options.standard]
        self.quantities = list_iron_quantities(options.standard)

    def plan_particles(self, surface: Surface) -> ParticlePlan:
        return plan_graphite(surface, None if self.options.etching is None else self.options.etching == "etched")

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        labels, matrix, counted = segmentation.labels, segmentation.maps.get("matrix"), get_counted_mask(segmentation)
        outlines = measure_outlines(segmentation.data.surface, labels, counted)
        numbers, regions, valid = outlines.numbers, outlines.regions, segmentation.data.surface.image.valid
        overrides = find_overridden_rows(segmentation, numbers, FORMS)
        particles = classify_graphite(regions, image.pixel_size_um, overrides)
        tally = tally_phases(map_windows(partial(_read_phases, labels, matrix, valid), labels, np.uint8), _GRAPHITE)
        area_px = int(tally.area_px.sum())
        warnings = _check_graphite(particles, area_px, image.pixel_size_um)
        if self.options.etching is None:
            _confirm_sparse_graphite(regions.area_px, area_px, segmentation.data.surface)

        has_form = particles.forms < len(FORMS)
        estimates = {
            "graphite_form": Estimate(value=FORMS[particles.form], numerator=float(area_px)),
            "graphite_percent": measure_fractions(tally)[_GRAPHITE - 1],
        }
        for index, form in enumerate(FORMS):
            estimates[f"{form}_percent"] = Estimate.from_share(
                regions.area_px[has_form], particles.forms[has_form] == index
            )
        if matrix is not None:
            estimates |= _measure_matrix(tally)
        objects = build_object_table(numbers, regions, image.pixel_size_um, self.object_name)
        objects |= {"roundness": particles.roundness, "form": np.array(_CLASS_NAMES)[particles.forms]}
        charts = []
        if pixel_size_um := image.pixel_size_um:
            area_mm2 = area_px * (pixel_size_um / 1000) ** 2
            estimates |= measure_graphite_sizes(particles, pixel_size_um, area_mm2, image.shape, self.options.standard)
            charts = [self._build_size_chart(particles, pixel_size_um)]
        overlay = build_object_overlay(labels, valid, numbers, particles.forms, _CLASS_NAMES)
        return Measurement(
            estimates,
            overlay if matrix is None else _add_pearlite(overlay, matrix),
            objects,
            charts,
            warnings,
            details={"etched": matrix is not None},
            counted=overlay.counted,
        )

    def _build_size_chart(self, particles: GraphiteParticles, pixel_size_um: float) -> Chart:
        is_astm = self.options.standard == "astm-e2567"
        limits = A247_SIZE_LIMITS_UM if is_astm else ISO_SIZE_LIMITS_UM
        counted = particles.regions[particles.is_counted]
        return build_size_chart(
            "Graphite size",
            f"Size class ({'ASTM A247' if is_astm else 'ISO 945-1'}), and the length in µm at which it starts",
            range(8),
            8 - classify_sizes(counted.feret_px * pixel_size_um, limits),
            counted.area_px * pixel_size_um**2,
            {index: f"{8 - index} ({start})" for index, start in enumerate([10, *limits.tolist()])},
        )

    def derive(self, estimates: Mapping[str, Estimate], fields: Sequence[ImageResult]) -> Mapping[str, Estimate]:
        percent = estimates.get(get_nodularity_key("iso-945"), Estimate()).number
        return {} if percent is None else {ISO_STEPS_KEY: Estimate(value=5 * int(percent / 5 + 0.5))}

    def select_fields(self, quantity: Quantity, fields: Sequence[ImageResult]) -> Sequence[ImageResult]:
        """Graphite is measured best before etching, so etched fields then serve the matrix only."""
        unetched = [field for field in fields if not field.etched]
        return fields if quantity.key in _MATRIX_KEYS else unetched or fields

    def describe_method(self) -> list[str]:
        return [
            f"{OUTLINE_METHOD} Holes in particles are filled, and nodules that touch are separated at their necks.",
            "Roundness is 4 A / (π F²), with F the longest caliper. Particles with F under 10 µm and those cut by the "
            f"frame are left out of nodularity, which by {self.standard} is {_SCHEME_RULES[self.options.standard]}. "
            "Counts per mm² take a cut particle as a half. The size class is that of the largest particle.",
            "A particle is spheroidal from a roundness of 0.60, flake if it is at least 10 times as long as it is "
            "thick, "
            "and otherwise vermicular, which includes irregular clumps. A field has the form that holds half its "
            "graphite, or else is vermicular. These limits are nital's own: confirm the form against the "
            "standard's charts. "
            "Flakes that touch are measured as one.",
            "On etched fields, the structure network tells graphite, pearlite and ferrite apart, together with the "
            "tones that it finds for them in that field. Pearlite is a share of the matrix, "
            "without graphite; other dark-etching structures count as pearlite, and carbides as ferrite. "
            "Where a specimen has unetched fields too, all graphite values come from those.",
            f"{STANDARDS_NOTE} Unconfirmed: the size limits of ISO 945-1, the roundness limits and the 4 mm² of "
            "ISO 16112, the minimum of five fields, and whether ASTM E2567 counts cut nodules.",
        ]


def _read_phases(labels: Labels, matrix: Labels | None, valid: Labels | None, window: Window) -> np.ndarray:
    graphite = (labels[window] > 0).view(np.uint8) * np.uint8(_GRAPHITE)
    phases = np.maximum(graphite, np.full_like(graphite, FERRITE) if matrix is None else matrix[window])
    return phases if valid is None else phases * valid[window]


def _check_graphite(particles: GraphiteParticles, area_px: int, pixel_size_um: float | None) -> list[str]:
    """Warnings, or `NotMeasurableError` if the dark particles cannot be the graphite of a cast iron."""
    total_px, formed_px = particles.regions.area_px.sum(), particles.form_areas_px.sum()
    percent, (lowest, highest) = 100 * total_px / area_px, _GRAPHITE_RANGE_PERCENT
    if not lowest <= percent <= highest:
        raise NotMeasurableError(
            f"Dark particles cover {percent:.2g}% of the specimen, outside the {lowest:g}% to {highest:g}% that can be "
            "graphite, so it is not measured as cast iron."
        )
    if formed_px < 0.4 * total_px:
        raise NotMeasurableError(
            "Most dark particles are too small to rate as graphite (under 10 µm, or 8 pixels without a scale). "
            "Check the scale and the material."
        )
    warnings = []
    if percent < _USUAL_GRAPHITE_PERCENT:
        warnings.append("There is less graphite than cast iron usually has. Check that the particles are graphite.")
    if (pixel_size_um or 0) > _MAX_PIXEL_SIZE_UM:
        warnings.append("Pixels are larger than the 1 µm that the standards allow, so small particles read too round.")
    return warnings


def _confirm_sparse_graphite(particle_areas_px: np.ndarray, area_px: int, surface: Surface) -> None:
    """One dark patch, or a few specks, occur in any material, so the structure network must recognise the field."""
    total_px = particle_areas_px.sum()
    if 100 * total_px / area_px >= _USUAL_GRAPHITE_PERCENT and particle_areas_px.max() <= total_px / 2:
        return
    probabilities = surface.class_plan.survey.material_probabilities
    if probabilities[Material.CAST_IRON] + probabilities[Material.UNETCHED] < 0.5:
        raise NotMeasurableError(
            "There are too few separate dark particles, and the structure does not look like cast iron. "
            "If it is one, photograph a larger field or give --etching."
        )


def _measure_matrix(tally: PhaseTally) -> dict[str, Estimate]:
    matrix = replace(tally, blocks=tally.blocks[..., :PEARLITE])
    area_px = float(matrix.area_px.sum())
    return {
        key: replace(estimate, numerator=(estimate.number or 0) * area_px, denominator=area_px)
        for key, estimate in zip(_MATRIX_KEYS, measure_fractions(matrix), strict=True)
    }


def _add_pearlite(overlay: Overlay, matrix: Labels) -> Overlay:
    assert overlay.fill is not None
    colour = (213, 94, 0)
    read = partial(_read_with_pearlite, overlay.labels, matrix, len(overlay.fill))
    return replace(
        overlay,
        labels=map_windows(read, overlay.labels, np.int32),
        fill=np.vstack([overlay.fill, np.array(colour, np.uint8)]),
        legend=[*overlay.legend, ("pearlite", colour)],
    )


def _read_with_pearlite(labels: Labels, matrix: Labels, pearlite_label: int, window: Window) -> np.ndarray:
    part = labels[window]
    return np.where((part == 0) & (matrix[window] == PEARLITE), np.int32(pearlite_label), part)


run_iron = make_run_function(
    IronAnalysis,
    example="""
    >>> import numpy as np
    >>> y, x = np.mgrid[:200, :200] % 50
    >>> image = np.where(np.hypot(x - 25, y - 25) < 10, 30, 200).astype(np.uint8)
    >>> specimen = nital.run_iron(image, pixel_size_um=1).specimens[0]
    >>> specimen.graphite_form, specimen.nodularity_percent, round(specimen.nodules_per_mm2)
    ('spheroidal', 100.0, 400)
    """,
)
