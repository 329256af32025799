"""Pore fraction, count and size, and the check of a VDG P202 key."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from nital.analyses.particles.base import (
    OUTLINE_METHOD,
    ROLE_LAYER,
    STANDARDS_NOTE,
    ParticleAnalysis,
    Survey,
    assemble_class_map,
    build_diameter_chart,
    estimate_area_error,
    measure_particle_fraction,
    outline_window,
)
from nital.analyses.particles.marks import EXTENT_ROLES, SUBSTRATE, MarkParticles, build_extent
from nital.analyses.porosity.extent import exclude_substrate, explain_doubtful_extent, sample_mount
from nital.analyses.porosity.key import check_key, list_key_quantities
from nital.analyses.porosity.proposal import plan_pores
from nital.analyses.porosity.reference import PoreKey, compute_min_gap_ratio, find_worst_reference_area
from nital.errors import NitalError, NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.image.tiles import get_window_shape
from nital.measure.bands import count_nonzero
from nital.measure.estimate import Estimate
from nital.measure.layers import estimate_thickness, measure_face
from nital.measure.regions import Regions, build_object_table, measure_regions
from nital.report.overlay import build_object_overlay
from nital.report.palette import BAD
from nital.results.quantity import Quantity
from nital.results.schema import ImageResult, LimitCheck
from nital.runs.api import make_run_function
from nital.runs.corrections import OBJECT_TOOLS, Segmentation
from nital.runs.definition import Measurement
from nital.runs.role_training import make_train_function
from nital.runs.roles import Role, RoleRecipe
from nital.segmentation.class_map import IGNORE, MOUNT, ClassMap, Marks
from nital.segmentation.particles.brightness import sample_pixel_grid
from nital.segmentation.particles.segmenter import Surface, survey_surface
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.structure.non_specimen import MOUNT_NOTE
from nital.segmentation.surface.mapped import trace_mapped_sections
from nital.segmentation.surface.marked import trace_marked_sections
from nital.segmentation.surface.section import draw_sections
from nital.text import format_name_list

E2109_FIELD_COUNT = 20
_CUT_PORE = "The largest pore is cut by the edge of the field, so it may be larger than measured."


class PorosityRecipe(RoleRecipe):
    key: str | None = Field(default=None, description="A VDG P202 key from the drawing, such as %5/D1.5/A2/U0.2/Z4.")
    reference_mm: float | None = Field(
        default=None, gt=0, description="The side of the key's reference square; by default as large as the wall."
    )
    pore_diameter: Literal["caliper", "equivalent"] = Field(
        default="caliper", description="The key's diameter: the longest caliper, or that of a circle of equal area."
    )
    pore_brightness: float | None = Field(
        default=None, gt=0, lt=90, description="A pore's core is darker than this percentage of the metal's brightness."
    )

    @field_validator("key")
    @classmethod
    def _check_key(cls, key: str | None) -> str | None:
        if key is not None:
            PoreKey.parse(key)
        return key


class PorosityAnalysis(ParticleAnalysis[PorosityRecipe]):
    """Measure the area fraction, count and size of pores on polished sections."""

    kind = "porosity"
    options_model = PorosityRecipe
    title = "Porosity"
    object_name = "pore"
    tools = OBJECT_TOOLS
    roles = (
        Role("pore", "Click pores, both large and small."),
        Role("metal", "Click the metal or coating whose porosity is measured."),
        Role(SUBSTRATE, "Under a coating, click the material that must not count.", is_required=False),
    )
    particle_roles = ("pore",)
    unmeasured_roles = (SUBSTRATE, MOUNT, IGNORE)
    check_tolerances: ClassVar = {"porosity_percent": (0.3, 0.5)}

    def __init__(self, options: PorosityRecipe, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        self.key = PoreKey.parse(options.key) if options.key else None
        if self.key is None and (options.reference_mm or options.pore_diameter != "caliper"):
            raise NitalError("--reference-mm and --pore-diameter apply to a VDG P202 key. Give --key too.")
        if options.pore_brightness:
            self.check_tolerances = {}  # type: ignore[misc]  # a given level does not suit a re-toned copy
        self.standard = f"VDG P202, key {options.key}" if self.key else "ASTM E2109"
        sampling = {"headline": True, "min_field_count": 0 if self.key else E2109_FIELD_COUNT}
        extreme: dict[str, Any] = {"precision": 2, "group": "Range", "sampled_as": "porosity_percent"}
        self.quantities = [
            Quantity(
                "porosity_percent", "Porosity", "%", aggregation="area", precision=2, aliases=("pores",), **sampling
            ),
            Quantity("pore_count", "Pores", aggregation="sum", precision=0, headline=True),
            Quantity("largest_pore_um", "Largest pore", "µm", aggregation="max", headline=True),
            Quantity("min_porosity_percent", "Lowest field", "%", aggregation="min", **extreme),
            Quantity("max_porosity_percent", "Highest field", "%", aggregation="max", **extreme),
            Quantity("pores_per_mm2", "Pore density", "per mm²", aggregation="ratio"),
            Quantity("mean_pore_um", "Mean pore diameter", "µm", aggregation="ratio"),
            Quantity("thickness_um", "Coating thickness", "µm", headline=True),
            Quantity("min_thickness_um", "Least coating thickness", "µm", aggregation="min", sampled_as="thickness_um"),
            Quantity(
                "max_thickness_um", "Greatest coating thickness", "µm", aggregation="max", sampled_as="thickness_um"
            ),
            *(list_key_quantities() if self.key else ()),
        ]

    def _find_metal(self, specimen: Micrograph) -> Micrograph:
        return specimen if self.options.reading.keep_mount else exclude_substrate(specimen)

    def propose(self, image: Micrograph) -> ClassMap:
        specimen, brightness = self.find_specimen(image), self.options.pore_brightness
        metal = self._find_metal(specimen)
        plan = plan_pores(survey_surface(metal), brightness and brightness / 100)
        doubt = explain_doubtful_extent(image, specimen, metal is not specimen) or plan.doubt
        survey = Survey(plan.surface, {"": doubt} if doubt else {}, plan.is_plain and metal is image)
        class_map = assemble_class_map(build_extent(image, specimen, metal), survey, ("pore", "metal"), plan.classify)
        return replace(class_map, warnings=(*class_map.warnings, *filter(None, [doubt])))

    def iter_extents(self, image: Micrograph, marks: Marks) -> Iterator[ClassMap]:
        specimen = self.find_specimen(image)
        yield build_extent(image, specimen, self._find_metal(specimen))
        if SUBSTRATE in marks.roles and len(
            mount := marks.get_points(MOUNT) if MOUNT in marks.roles else sample_mount(image, specimen)
        ):
            with suppress(NotMeasurableError):
                sections, _ = trace_marked_sections(image, [mount, *map(marks.get_points, ("metal", SUBSTRATE))])
                yield ClassMap(draw_sections(image, sections, 3), EXTENT_ROLES, image.warnings)
        yield from super().iter_extents(image, marks)

    def classify_marks(self, image: Micrograph, marks: Marks) -> ClassMap:
        class_map, grid = super().classify_marks(image, marks), sample_pixel_grid(image)
        samples = np.s_[grid.step // 2 :: grid.step, grid.step // 2 :: grid.step]
        pore, metal = (grid.grey[class_map.select(role)[samples]] for role in ("pore", "metal"))
        # Pores are never as bright as metal, so such a map comes from a click that missed.
        if (
            len(pore)
            and len(metal)
            and np.percentile(pore, 75) > min(np.percentile(metal, 20), 0.85 * np.median(metal))
        ):
            raise NotMeasurableError(
                "The clicks give pores that are no darker than the metal. Check that each lies inside its role."
            )
        return class_map

    def classify_with_model(self, image: Micrograph, model: PhaseModel) -> ClassMap:
        """A coating lies between mount and substrate, so stray patches of either inside it are its metal."""
        taught = super().classify_with_model(image, model)
        if SUBSTRATE not in self.match_model_classes(model.classes):
            return taught
        with suppress(NotMeasurableError):
            sections, _ = trace_mapped_sections(taught, [[MOUNT], ["metal"], [SUBSTRATE]])
            roles = tuple({SUBSTRATE: "metal", MOUNT: "pore"}.get(role, role) for role in taught.roles)
            return self.restrict_model_map(
                image, replace(taught, roles=roles), ClassMap(draw_sections(image, sections, 3), EXTENT_ROLES)
            )
        return taught

    def plan_particles(self, surface: Surface) -> MarkParticles:
        return plan_pores(surface, self.options.pore_brightness and self.options.pore_brightness / 100).mark_pores

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        labels, counted, pixel_size_um = segmentation.labels, self.select_counted(segmentation), image.pixel_size_um
        numbers, regions = measure_regions(labels, counted)
        porosity, area_px = measure_particle_fraction(labels, counted)
        porosity = replace(porosity, systematic=estimate_area_error(segmentation, "pore", regions, area_px))
        estimates = {"porosity_percent": porosity, "pore_count": Estimate(value=len(numbers))}
        estimates |= dict.fromkeys(("min_porosity_percent", "max_porosity_percent"), Estimate(value=porosity.value))
        is_ignored, lines = np.zeros(len(numbers), bool), []
        is_largest_cut = bool(pixel_size_um and len(regions) and regions.is_cut[regions.feret_px.argmax()])
        if pixel_size_um:
            estimates |= _measure_sizes(regions, pixel_size_um, area_px)
            estimates |= self._measure_coating(segmentation, pixel_size_um)
        if pixel_size_um and self.key:
            diameters_px = regions.feret_px if self.options.pore_diameter == "caliper" else regions.diameter_px
            is_ignored = diameters_px * pixel_size_um < 1000 * self.key.ignored_mm
            kept, diameters_px = regions[~is_ignored], diameters_px[~is_ignored]
            side_px = self.options.reference_mm and 1000 * self.options.reference_mm / pixel_size_um
            reference = find_worst_reference_area(labels, counted, numbers[~is_ignored], kept, side_px)
            side_mm = max(get_window_shape(reference.window)) * pixel_size_um / 1000
            if side_mm < 0.97 * (self.options.reference_mm or 0):
                raise NotMeasurableError(
                    f"--reference-mm is {self.options.reference_mm:g}, but the largest square in the specimen's "
                    f"image has a side of {side_mm:.3g} mm."
                )
            estimates |= {
                "reference_porosity_percent": Estimate(value=reference.percent),
                "reference_pore_count": Estimate(value=reference.max_count),
                "reference_side_mm": Estimate(value=side_mm),
                "key_diameter_mm": Estimate(value=float(diameters_px.max(initial=0)) * pixel_size_um / 1000),
                "gap_ratio": Estimate(value=compute_min_gap_ratio(kept, diameters_px)),
            }
            lines = [(outline_window(reference.window), BAD)]
        elif self.key:
            raise NotMeasurableError("A VDG P202 key needs a scale. Give --pixel-size.")
        names = ["pore", "ignored (U)"][: 1 + bool(self.key)]
        overlay = build_object_overlay(labels, counted, numbers, is_ignored.astype(int), names)
        return Measurement(
            segmentation.data.add_doubts(estimates),
            replace(overlay, lines=lines, legend=[*overlay.legend, *[("reference area", BAD)] * len(lines)]),
            build_object_table(numbers, regions, pixel_size_um, self.object_name),
            [build_diameter_chart("Pore size", regions, pixel_size_um)] if len(regions) else [],
            [_CUT_PORE] * is_largest_cut,
            counted=counted,
        )

    def _measure_coating(self, segmentation: Segmentation, pixel_size_um: float) -> dict[str, Estimate]:
        """Its thickness, where the field shows both the mount and the substrate."""
        layer, keys = segmentation.maps[ROLE_LAYER], ("thickness_um", "min_thickness_um", "max_thickness_um")
        if not all(count_nonzero(self.select_roles(layer, role)) for role in (SUBSTRATE, MOUNT)):
            return {}
        try:
            sections, _ = trace_mapped_sections(
                ClassMap(layer, self.role_names), [[MOUNT], ["pore", "metal"], [SUBSTRATE]]
            )
            readings = np.concatenate([measure_face(section.to_face()).thicknesses_px[:, 0] for section in sections])
        except NotMeasurableError as error:
            return dict.fromkeys(keys, Estimate(cause=str(error)))
        return dict(zip(keys, estimate_thickness(readings * pixel_size_um), strict=True))

    def derive(self, estimates: Mapping[str, Estimate], fields: Sequence[ImageResult]) -> Mapping[str, Estimate]:
        """The doubts that only a whole specimen shows. Most fields cut some pore, so only its largest one counts."""
        mounted = [field for field in fields if any(MOUNT_NOTE in warning for warning in field.warnings)]
        doubtful = [field.image for field in mounted if field.route == "automatic"]
        if doubtful and 4 * len(mounted) <= len(fields):
            cause = (
                f"Few fields show mount, so what was left out of {format_name_list(doubtful)} may be a crack or a "
                "cavity. Click its role."
            )
            return {key: replace(estimate, cause=cause) for key, estimate in estimates.items()}
        largest = max(fields, key=lambda field: field.largest_pore_um or 0, default=None)
        if largest is None or _CUT_PORE not in largest.warnings:
            return {}
        keys = {"largest_pore_um", "key_diameter_mm"} & {*estimates}
        return {key: replace(estimates[key], cause=_CUT_PORE) for key in keys}

    def check_requirements(self, estimates: Mapping[str, Estimate]) -> Sequence[LimitCheck]:
        return check_key(self.key, estimates) if self.key else ()

    def describe_method(self) -> list[str]:
        brightness = self.options.pore_brightness
        level = f"{brightness:g}%" if brightness else "45% (up to 62% in an image of low contrast)"
        paragraphs = [
            f"{OUTLINE_METHOD} There, a pore has a core darker than {level} of the metal's brightness. Graphite, black "
            "inclusions and particles pulled out in polishing look the same, and count as pores.",
            "Porosity is pore area over specimen area, without mount or substrate. The largest pore is given by its "
            "longest caliper, and other sizes by the circle of equal area. Cut pores are counted. Between "
            "mount and substrate, the coating's thickness is measured as in the analysis of layers.",
        ]
        if self.key is None:
            return [
                *paragraphs,
                f"{STANDARDS_NOTE} Unconfirmed: all of ASTM E2109, including its minimum of 20 fields.",
            ]
        return [
            *paragraphs,
            f"For the VDG P202 key {self.options.key}, pores smaller than U are ignored. "
            "% and Z are the highest values in any square of the "
            f"reference size within the specimen. Ø is the {self.options.pore_diameter} diameter, and A the gap "
            "between "
            "two pores' convex outlines over the smaller diameter.",
            f"{STANDARDS_NOTE} Unconfirmed: Z, the choice of diameter, and the size and position of the reference "
            "area. "
            "H and N are not judged.",
        ]


def _measure_sizes(regions: Regions, pixel_size_um: float, area_px: int) -> dict[str, Estimate]:
    diameters, count = regions.diameter_px * pixel_size_um, len(regions)
    variation = float(diameters.std() / diameters.mean()) if count else 1
    return {
        "largest_pore_um": Estimate(value=float(regions.feret_px.max(initial=0)) * pixel_size_um),
        "pores_per_mm2": Estimate.from_density(count, area_px * (pixel_size_um / 1000) ** 2),
        "mean_pore_um": Estimate.from_ratio(float(diameters.sum()), count, count, variation),
    }


run_porosity = make_run_function(
    PorosityAnalysis,
    example="""
    >>> import numpy as np
    >>> y, x = np.mgrid[:200, :250] % 50
    >>> image = np.where(np.hypot(x - 25, y - 25) < 5, 20, 190).astype(np.uint8)
    >>> specimen = nital.run_porosity(image, pixel_size_um=1).specimens[0]
    >>> round(specimen.porosity_percent, 2), specimen.pore_count
    (2.76, 20)
    """,
)
train_porosity = make_train_function(PorosityAnalysis)
