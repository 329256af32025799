"""Pore fraction, count and size, and the check of a VDG P202 key."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from nital.analyses.particles import (
    OUTLINE_METHOD,
    STANDARDS_NOTE,
    ParticleAnalysis,
    build_size_chart,
    get_counted_mask,
    map_windows,
    outline_window,
)
from nital.analyses.porosity.key import build_key_section, judge_key, list_key_quantities
from nital.errors import NitalError, NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, get_window_shape
from nital.measure.bands import Labels
from nital.measure.estimate import Estimate
from nital.measure.fractions import measure_fractions, tally_phases
from nital.measure.pores import PoreKey, compute_min_gap_ratio, find_worst_reference_area
from nital.measure.regions import Regions, build_object_table, measure_regions
from nital.report.overlay import build_object_overlay
from nital.report.page import Section
from nital.report.palette import BAD
from nital.results.quantity import Quantity
from nital.results.schema import Chart, RunResult, Verdict
from nital.runs.api import make_run_function
from nital.runs.corrections import OBJECT_TOOLS, Segmentation
from nital.runs.definition import Measurement
from nital.runs.recipe import Recipe
from nital.segmentation.particles.pores import PorePlan, plan_pores
from nital.segmentation.particles.segmenter import Surface

E2109_FIELD_COUNT = 20


class PorosityRecipe(Recipe):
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

    def __init__(self, options: PorosityRecipe, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        self.key = PoreKey.parse(options.key) if options.key else None
        if self.key is None and (options.reference_mm or options.pore_diameter != "caliper"):
            raise NitalError("--reference-mm and --pore-diameter apply to a VDG P202 key. Give --key too.")
        self.standard = "VDG P202" if self.key else "ASTM E2109"
        sampling = {"headline": True, "min_field_count": 0 if self.key else E2109_FIELD_COUNT}
        self.quantities = [
            Quantity(
                "porosity_percent", "Porosity", "%", aggregation="area", precision=2, aliases=("pores",), **sampling
            ),
            Quantity("pore_count", "Pores", aggregation="sum", precision=0, headline=True),
            Quantity("largest_pore_um", "Largest pore", "µm", aggregation="max", headline=True),
            Quantity("min_porosity_percent", "Lowest field", "%", aggregation="min", precision=2, group="Range"),
            Quantity("max_porosity_percent", "Highest field", "%", aggregation="max", precision=2, group="Range"),
            Quantity("pores_per_mm2", "Pore density", "per mm²", aggregation="ratio"),
            Quantity("mean_pore_um", "Mean pore diameter", "µm", aggregation="ratio"),
            *(list_key_quantities() if self.key else ()),
        ]

    def plan_particles(self, surface: Surface) -> PorePlan:
        return plan_pores(surface, self.options.pore_brightness and self.options.pore_brightness / 100)

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        labels, counted, pixel_size_um = segmentation.labels, get_counted_mask(segmentation), image.pixel_size_um
        numbers, regions = measure_regions(labels, counted)
        valid = segmentation.data.surface.image.valid
        tally = tally_phases(map_windows(partial(_read_phases, labels, valid), labels, np.uint8), 2)
        porosity = measure_fractions(tally)[1]
        estimates = {"porosity_percent": porosity, "pore_count": Estimate(value=len(numbers))}
        estimates |= dict.fromkeys(("min_porosity_percent", "max_porosity_percent"), Estimate(value=porosity.value))
        is_ignored, lines, warnings = np.zeros(len(numbers), bool), [], []
        if pixel_size_um:
            estimates |= _measure_sizes(regions, pixel_size_um, int(tally.area_px.sum()))
            if len(regions) and regions.is_cut[regions.feret_px.argmax()]:
                warnings.append("The largest pore is cut by the edge of the field, so it may be larger than measured.")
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
        overlay = build_object_overlay(labels, valid, numbers, is_ignored.astype(int), names)
        return Measurement(
            estimates,
            replace(overlay, lines=lines, legend=[*overlay.legend, *[("reference area", BAD)] * len(lines)]),
            build_object_table(numbers, regions, pixel_size_um, self.object_name),
            [_build_size_chart(regions, pixel_size_um)] if len(regions) else [],
            warnings,
            counted=valid,
        )

    def judge(self, estimates: Mapping[str, Estimate]) -> tuple[Verdict | None, str | None]:
        return judge_key(self.key, estimates) if self.key and estimates else (None, None)

    def build_sections(self, result: RunResult, read_file: Callable[[str], bytes]) -> list[Section]:
        return [build_key_section(self.key, str(self.options.key), result.specimens)] if self.key else []

    def describe_method(self) -> list[str]:
        brightness = self.options.pore_brightness
        level = f"{brightness:g}%" if brightness else "45% (up to 62% in an image of low contrast)"
        paragraphs = [
            f"{OUTLINE_METHOD} A pore has a core darker than {level} of the metal's brightness. Graphite, black "
            "inclusions and particles pulled out in polishing look the same, and count as pores.",
            "Porosity is pore area over specimen area, without mount or substrate. The largest pore is given by its "
            "longest caliper, and other sizes by the circle of equal area. Cut pores are counted.",
        ]
        if self.key is None:
            return [
                *paragraphs,
                f"{STANDARDS_NOTE} Unconfirmed: all of ASTM E2109, including its minimum of 20 fields.",
            ]
        return [
            *paragraphs,
            "For the key, pores smaller than U are ignored. % and Z are the highest values in any square of the "
            f"reference size within the specimen. Ø is the {self.options.pore_diameter} diameter, and A the gap "
            "between "
            "two pores' convex outlines over the smaller diameter.",
            f"{STANDARDS_NOTE} Unconfirmed: Z, the choice of diameter, and the size and position of the reference "
            "area. "
            "H and N are not judged.",
        ]


def _read_phases(labels: Labels, valid: Labels | None, window: Window) -> np.ndarray:
    """0 not counted, 1 metal, 2 pore."""
    phases = (labels[window] > 0).view(np.uint8) + np.uint8(1)
    return phases if valid is None else phases * valid[window]


def _measure_sizes(regions: Regions, pixel_size_um: float, area_px: int) -> dict[str, Estimate]:
    diameters, count = regions.diameter_px * pixel_size_um, len(regions)
    variation = float(diameters.std() / diameters.mean()) if count else 1
    return {
        "largest_pore_um": Estimate(value=float(regions.feret_px.max(initial=0)) * pixel_size_um),
        "pores_per_mm2": Estimate.from_density(count, area_px * (pixel_size_um / 1000) ** 2),
        "mean_pore_um": Estimate.from_ratio(float(diameters.sum()), count, count, variation),
    }


def _build_size_chart(regions: Regions, pixel_size_um: float | None) -> Chart:
    """Classes are half an octave wide, and the same in every field."""
    classes = np.ceil(2 * np.log2(regions.diameter_px * (pixel_size_um or 1))).astype(int)
    limits = (2 ** (np.arange(classes.min(), classes.max() + 1) / 2)).tolist()
    return build_size_chart(
        "Pore size" if pixel_size_um else "Pore size in pixels",
        f"Diameter of the circle of equal area, {'µm' if pixel_size_um else 'pixels'}",
        limits,
        classes - classes.min(),
        regions.area_px * (pixel_size_um or 1) ** 2,
    )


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
