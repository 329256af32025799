"""Graphite and matrix of cast iron."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from nital.analyses.iron.forms import (
    FORMS,
    GraphiteParticles,
    classify_graphite,
    get_nodularity_key,
    measure_graphite_sizes,
)
from nital.analyses.iron.proposal import plan_iron
from nital.analyses.iron.quantities import ISO_STEPS_KEY, SCHEME_NAMES, list_iron_quantities
from nital.analyses.particles.base import (
    OUTLINE_METHOD,
    ROLE_LAYER,
    STANDARDS_NOTE,
    ParticleAnalysis,
    Survey,
    assemble_class_map,
    build_size_chart,
    estimate_area_error,
    find_overridden_rows,
    get_surface,
)
from nital.analyses.particles.marks import MarkParticles, build_extent
from nital.errors import NotMeasurableError
from nital.image.lazy import map_windows
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window
from nital.measure.bands import Labels
from nital.measure.estimate import Estimate
from nital.measure.fractions import PhaseTally, measure_fractions, tally_phases
from nital.measure.nodularity import (
    A247_SIZE_LIMITS_UM,
    ISO_SIZE_LIMITS_UM,
    Scheme,
    classify_sizes,
    fill_particle_holes,
)
from nital.measure.regions import Regions, build_object_table
from nital.report.overlay import Overlay, build_object_overlay
from nital.results.quantity import Quantity
from nital.results.schema import Chart, ImageResult
from nital.runs.api import make_run_function
from nital.runs.corrections import OBJECT_TOOLS, Correction, Segmentation, Tool, make_paint_tool, make_reclassify_tool
from nital.runs.definition import Measurement
from nital.runs.role_training import make_train_function
from nital.runs.roles import Role, RoleRecipe
from nital.segmentation.class_map import ClassMap
from nital.segmentation.particles.brightness import sample_pixel_grid
from nital.segmentation.particles.outlines import measure_outlines
from nital.segmentation.particles.segmenter import Surface, survey_surface
from nital.segmentation.particles.touching import split_touching_discs

_ROLES = (
    Role("graphite", "Click nodules or flakes."),
    Role(
        "matrix",
        "Click the metal. If it is etched, click its ferrite and pearlite instead.",
        substitutes=("ferrite", "pearlite", "carbide"),
    ),
    Role("ferrite", "Click the bright, smooth metal.", is_required=False),
    Role("pearlite", "Click the dark or lamellar metal.", is_required=False),
    Role("carbide", "Click the white, angular carbides.", is_required=False),
)
_FERRITE, _PEARLITE, _CARBIDE, _GRAPHITE = range(1, 5)
_PHASES_BY_ROLE = np.array([_FERRITE] * 4 + [_PEARLITE, _CARBIDE] + [_FERRITE] * 2, np.uint8)
_CLASS_NAMES = (*FORMS, "too small")
_MATRIX_KEYS = "ferrite_percent", "pearlite_percent"
_MIN_GRAPHITE_PERCENT, _USUAL_GRAPHITE_PERCENT, _MAX_GRAPHITE_PERCENT = 0.25, 3, 25
_MAX_PIXEL_SIZE_UM = 1.0
_PAINT = make_paint_tool(tuple(role.name for role in _ROLES))
_EQUALLY_DARK = (
    "Pearlite is as dark as graphite, so irregular graphite cannot be told from it. Add unetched fields for nodularity."
)
_UNDIVIDED = "Ferrite and pearlite cannot be told apart by grey level. Click some of each."

_SCHEME_RULES: dict[Scheme, str] = {
    "iso-945": "the area share of particles with a roundness of at least 0.60 (forms V and VI), "
    "which the standard reports in steps of 5",
    "astm-e2567": "the area share of particles with a roundness of at least 0.60",
    "jis-g5502": "the mean by count of the scores 0, 0.3, 0.7, 0.9 and 1, "
    "for roundness classes that end at 0.2, 0.4, 0.7, 0.8 and 1",
    "iso-16112": "the area share of particles with a roundness of at least 0.625, plus half that from 0.525 to 0.625",
}


class IronRecipe(RoleRecipe):
    standard: Scheme = Field(default="iso-945", description="The scheme of `nodularity_percent` and `size_class`.")
    etching: Literal["etched", "unetched"] | None = Field(default=None, description="Detected if not given.")


def _paint_matrix(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    """The map "matrix" is numbered as `ROLE_LAYER`, which still decides the counted area."""
    maps = segmentation.maps
    if ROLE_LAYER not in maps:
        return segmentation
    painted = _PAINT.apply(image, Segmentation(maps.get("matrix", maps[ROLE_LAYER])), corrections)
    return replace(segmentation, maps={**maps, "matrix": painted.labels})


class IronAnalysis(ParticleAnalysis[IronRecipe]):
    """Measure graphite fraction, form, size and nodularity, and on etched sections the pearlite in the matrix."""

    kind = "iron"
    options_model = IronRecipe
    title = "Cast iron"
    object_name = "particle"
    roles = _ROLES
    particle_roles = ("graphite",)
    check_tolerances: ClassVar = {"graphite_form": (0, 0), "graphite_percent": (0.25, 1.5)}
    tools: Sequence[Tool] = (
        *OBJECT_TOOLS,
        make_reclassify_tool(FORMS),
        replace(
            _PAINT,
            label="Paint matrix",
            hint="Paint over a wrong area of etched matrix.",
            apply=_paint_matrix,
            choices=("ferrite", "pearlite"),
        ),
    )

    def __init__(self, options: IronRecipe, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        self.standard = SCHEME_NAMES[options.standard]
        self.quantities = list_iron_quantities(options.standard)

    def find_specimen(self, image: Micrograph) -> Micrograph:
        specimen = super().find_specimen(image)
        is_doubtful = self.options.etching != "unetched" and _may_be_pearlite(image, specimen)
        return self.exclude_mount(image, is_polished=False) if is_doubtful else specimen

    def propose(self, image: Micrograph) -> ClassMap:
        specimen = self.find_specimen(image)
        is_etched = None if self.options.etching is None else self.options.etching == "etched"
        plan = plan_iron(survey_surface(specimen), is_etched)
        doubts = dict.fromkeys(("nodul", *FORMS), _EQUALLY_DARK) if plan.is_by_shape else {}
        roles = ("graphite", "matrix") if plan.ferrite_level is None else ("graphite", "ferrite", "pearlite")
        class_map = assemble_class_map(
            build_extent(image, specimen), Survey(plan.surface, doubts, plan.is_plain), roles, plan.classify
        )
        return replace(class_map, warnings=(*class_map.warnings, *[_UNDIVIDED] * plan.is_undivided))

    def plan_particles(self, surface: Surface) -> MarkParticles:
        return plan_iron(surface, None, min_score=0).mark_graphite

    def number_particles(self, mask: np.ndarray) -> np.ndarray:
        labels = super().number_particles(fill_particle_holes(mask).view(np.uint8))
        split_touching_discs(labels)
        return labels

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        labels, counted, survey = segmentation.labels, self.select_counted(segmentation), segmentation.data
        matrix = segmentation.maps.get("matrix", segmentation.maps[ROLE_LAYER])
        phases = map_windows(partial(_read_phases, labels, matrix, counted), labels, np.uint8)
        tally = tally_phases(phases, _GRAPHITE)
        area_px, is_etched = int(tally.area_px.sum()), bool({"ferrite", "pearlite"} & {*survey.roles})
        outlines = measure_outlines(get_surface(image, segmentation, counted), labels, counted)
        numbers, regions = outlines.numbers, outlines.regions
        overrides = find_overridden_rows(segmentation, numbers, FORMS)
        particles = classify_graphite(regions, image.pixel_size_um, overrides)
        warnings = _check_graphite(particles, area_px, image.pixel_size_um)

        if segmentation.route == "automatic":
            _check_extent(regions, image.shape)
        has_form, fractions = particles.forms < len(FORMS), measure_fractions(tally)
        graphite_error = estimate_area_error(segmentation, "graphite", regions, area_px)
        estimates = {
            "graphite_form": Estimate(value=FORMS[particles.form], numerator=float(area_px)),
            "graphite_percent": replace(fractions[_GRAPHITE - 1], systematic=graphite_error),
        }
        for index, form in enumerate(FORMS):
            estimates[f"{form}_percent"] = Estimate.from_share(
                regions.area_px[has_form], particles.forms[has_form] == index
            )
        if is_etched:
            estimates |= _measure_matrix(tally, survey.errors.get("pearlite"))
        if "carbide" in survey.roles:
            estimates["carbide_percent"] = replace(fractions[_CARBIDE - 1], systematic=survey.errors.get("carbide"))
        objects = build_object_table(numbers, regions, image.pixel_size_um, self.object_name)
        objects |= {"roundness": particles.roundness, "form": np.array(_CLASS_NAMES)[particles.forms]}
        charts = []
        if pixel_size_um := image.pixel_size_um:
            area_mm2 = area_px * (pixel_size_um / 1000) ** 2
            estimates |= measure_graphite_sizes(particles, pixel_size_um, area_mm2, image.shape, self.options.standard)
            charts = [self._build_size_chart(particles, pixel_size_um)]
        if (percent := estimates["graphite_percent"].number or 0) > _MAX_GRAPHITE_PERCENT:
            warnings.append(
                f"Dark particles cover {percent:.0f}% of the field, which is more than graphite can, so only their "
                "form is given. Check the focus and the polish, or photograph a larger field."
            )
            estimates |= dict.fromkeys(set(estimates) - {"graphite_form"}, Estimate(cause=warnings[-1]))
        overlay = build_object_overlay(labels, counted, numbers, particles.forms, _CLASS_NAMES)
        return Measurement(
            survey.add_doubts(estimates),
            _add_pearlite(overlay, phases) if is_etched else overlay,
            objects,
            charts,
            warnings,
            details={"etched": is_etched},
            counted=counted,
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
        estimate = estimates.get(get_nodularity_key("iso-945"), Estimate())
        if estimate.number is None:
            return {}
        value, low, high = (5 * int(one / 5 + 0.5) for one in (estimate.number, *(estimate.interval or (0, 100))))  # type: ignore[operator]
        return {ISO_STEPS_KEY: Estimate(value=value, interval=(low, high), count=estimate.count, cause=estimate.cause)}

    def select_fields(self, quantity: Quantity, fields: Sequence[ImageResult]) -> Sequence[ImageResult]:
        """Etching widens graphite, and may hide its shape. Better fields then serve, and the others can only veto."""
        if quantity.key == "graphite_percent":
            return [field for field in fields if not field.etched] or fields
        return [one for one in fields if one.estimates.get(quantity.key, Estimate()).cause != _EQUALLY_DARK] or fields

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
            "On etched fields, graphite has the grey level of the darkest round or band-shaped particles. Where "
            "pearlite is as dark, graphite is what is round or enclosed by ferrite. Pearlite is the matrix that is "
            "darker than ferrite or lamellar throughout, as a share of ferrite and pearlite. Unless they are taught, "
            "other dark-etching structures count as pearlite, and carbides as ferrite. "
            "Where a specimen has unetched fields too, the graphite fraction comes from those.",
            f"{STANDARDS_NOTE} Unconfirmed: the size limits of ISO 945-1, the roundness limits and the 4 mm² of "
            "ISO 16112, the minimum of five fields, and whether ASTM E2567 counts cut nodules.",
        ]


def _may_be_pearlite(image: Micrograph, specimen: Micrograph) -> bool:
    """Whether what `specimen` lacks is mottled or lighter than graphite, so that its shape is no proof of mount."""
    if specimen.valid is image.valid:
        return False
    grid, is_specimen = sample_pixel_grid(image), sample_pixel_grid(specimen).valid
    if not (is_mount := grid.valid & ~is_specimen).any() or not is_specimen.any():
        return False
    graphite, metal = np.percentile(grid.grey[is_specimen], [2, 90])
    low, high = np.percentile(grid.grey[is_mount], [10, 85])
    return bool(high - min(low, graphite) > 0.12 * (metal - graphite))


def _read_phases(labels: Labels, matrix: Labels, counted: Labels, window: Window) -> np.ndarray:
    graphite = (labels[window] > 0).view(np.uint8) * np.uint8(_GRAPHITE)
    return np.maximum(graphite, _PHASES_BY_ROLE.take(matrix[window])) * counted[window]


def _check_graphite(particles: GraphiteParticles, area_px: int, pixel_size_um: float | None) -> list[str]:
    """Warnings, or `NotMeasurableError` if the particles cannot be the graphite of a cast iron."""
    total_px, formed_px = particles.regions.area_px.sum(), particles.form_areas_px.sum()
    if (percent := 100 * total_px / max(area_px, 1)) < _MIN_GRAPHITE_PERCENT:
        raise NotMeasurableError(f"Graphite covers {percent:.2g}% of the specimen, which is too little for cast iron.")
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


def _check_extent(regions: Regions, shape: tuple[int, int]) -> None:
    """Flakes may cross a field, but a wide dark area that does is mount, a cavity or pearlite."""
    left, right, top, bottom = regions.box
    is_spanning = (right - left >= shape[1] - 2) | (bottom - top >= shape[0] - 2)
    if (is_spanning & (regions.solidity > 0.5) & (regions.area_px > 0.03 * shape[0] * shape[1])).any():
        raise NotMeasurableError("A dark area crosses the field, and is too large for graphite.")


def _measure_matrix(tally: PhaseTally, error_percent: float | None) -> dict[str, Estimate]:
    """`error_percent` is of the whole area."""
    matrix = replace(tally, blocks=tally.blocks[..., :_PEARLITE])
    if not (area_px := float(matrix.area_px.sum())):
        return {}
    systematic = error_percent and error_percent * float(tally.area_px.sum()) / area_px
    return {
        key: replace(estimate, numerator=(estimate.number or 0) * area_px, denominator=area_px, systematic=systematic)
        for key, estimate in zip(_MATRIX_KEYS, measure_fractions(matrix), strict=True)
    }


def _add_pearlite(overlay: Overlay, phases: Labels) -> Overlay:
    assert overlay.fill is not None
    colour = (213, 94, 0)
    read = partial(_read_with_pearlite, overlay.labels, phases, len(overlay.fill))
    return replace(
        overlay,
        labels=map_windows(read, overlay.labels, np.int32),
        fill=np.vstack([overlay.fill, np.array(colour, np.uint8)]),
        legend=[*overlay.legend, ("pearlite", colour)],
    )


def _read_with_pearlite(labels: Labels, phases: Labels, pearlite_label: int, window: Window) -> np.ndarray:
    part = labels[window]
    return np.where((part == 0) & (phases[window] == _PEARLITE), np.int32(pearlite_label), part)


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
train_iron = make_train_function(IronAnalysis)
