"""What the analyses that measure grains share: the quantities, the measurement and its part of the report."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from pydantic import Field

from nital.analyses.grains.marks import METHODS, draw_marks
from nital.analyses.options import DeformationAxis
from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.measure.bands import EmptyRegionError, Labels
from nital.measure.details import GrainDetails
from nital.measure.estimate import Estimate
from nital.measure.grain_map import MIN_GRAIN_COUNT, GrainMeasurement, measure_grain_map
from nital.measure.grain_number import derive_grain_numbers
from nital.measure.regions import build_object_table
from nital.measure.variation import map_grain_size
from nital.report.figures import build_gallery
from nital.report.overlay import build_grain_overlay
from nital.report.page import Section
from nital.results.quantity import Quantity
from nital.results.schema import Chart, ImageResult, RunResult
from nital.runs.corrections import OBJECT_TOOLS, Tool
from nital.runs.definition import AnalysisDefinition, Measurement
from nital.runs.recipe import Recipe
from nital.settings import Settings

_METHOD = (
    "Grain size follows the method of ASTM E112 (planimetric count, Heyn lines, Abrams circles) and ISO 643, the "
    "largest grain that of E930, and the duplex check that of E1181. A grain that touches the frame or excluded area "
    "counts as cut. For elongated grains the test lines are stretched with the grains, which gives the geometric "
    "mean of "
    "the principal directions. Planimetric and intercept G differ by up to 0.4 even on a perfect image. "
    "Measurements are "
    "pooled before they are converted to G. Intervals cover sampling error only."
)
_SAMPLING: dict[str, Any] = {"min_count": MIN_GRAIN_COUNT, "count_name": "grains", "resolution_um": 0}
_G: dict[str, Any] = _SAMPLING | {"aggregation": "derived", "precision": 1, "bounds": (None, None), "needs_scale": True}
_SHAPE: dict[str, Any] = _SAMPLING | {"group": "Size and shape", "path": ()}
_COUNT: dict[str, Any] = {"aggregation": "sum", "precision": 0, "group": "Counts", "path": ()}

GRAIN_QUANTITIES = [
    Quantity("grain_count", "Grains", aggregation="sum", precision=0, headline=True),
    Quantity("g_planimetric", "G, planimetric", headline=True, aliases=("G",), **_G),
    Quantity("g_intercept", "G, Heyn lines", headline=True, **_G),
    Quantity("g_abrams", "G, Abrams circles", **_G),
    Quantity("g_iso", "G, ISO 643", **_G),
    Quantity("g_largest", "G of the largest grain", **_G),
    Quantity("grains_per_mm2", "Grains", "per mm²", aggregation="ratio", path=(), **_SAMPLING),
    Quantity("heyn_intercept_um", "Mean intercept (Heyn)", "µm", path=(), **_SAMPLING),
    Quantity("abrams_intercept_um", "Mean intercept (Abrams)", "µm", **_SHAPE),
    Quantity("mean_area_um2", "Mean area", "µm²", aggregation="ratio", **_SHAPE),
    Quantity("largest_area_um2", "Largest area", "µm²", aggregation="max", **_SHAPE),
    *(Quantity(f"d{share}_um", f"Diameter D{share}", "µm", **_SHAPE) for share in (10, 50, 90)),
    Quantity("elongation", "Elongation", precision=2, bounds=(1, None), **_SHAPE),
    Quantity("anisotropy_index", "Anisotropy index", precision=2, **_SHAPE),
    Quantity("inside_count", "Whole grains", **_COUNT),
    Quantity("cut_count", "Cut grains", **_COUNT),
    Quantity("planimetric_count", "Planimetric count", **_COUNT),
    Quantity("ala_fields", "Fields with an ALA grain", **_COUNT, **_SAMPLING),
    Quantity("duplex_fields", "Duplex fields", **_COUNT, **_SAMPLING),
]


class GrainMeasureOptions(Settings):
    deformation_axis: DeformationAxis = "horizontal"


class GrainMeasureRecipe(Recipe):
    measure: GrainMeasureOptions = Field(default_factory=GrainMeasureOptions)


class GrainMeasurer[Options: GrainMeasureRecipe](AnalysisDefinition[Options]):
    title = "Grain size"
    standard = "ASTM E112"
    object_name = "grain"
    quantities: Sequence[Quantity] = GRAIN_QUANTITIES
    tools: Sequence[Tool] = OBJECT_TOOLS

    def measure_grains(
        self, image: Micrograph, labels: Labels, counted: Labels | None = None
    ) -> tuple[Measurement, GrainMeasurement]:
        """With `counted`, label 0 within it is another phase and not excluded area."""
        try:
            grains = measure_grain_map(labels, image.pixel_size_um, self.options.measure.deformation_axis, counted)
        except EmptyRegionError:
            raise NotMeasurableError("No grains were found.") from None
        measurement = Measurement(
            grains.estimates,
            build_grain_overlay(labels, counted),
            objects=build_object_table(grains.numbers, grains.regions, image.pixel_size_um, "grain"),
            charts=[_build_size_chart(grains.details)],
            warnings=grains.warnings,
            details={"grains": grains.details},
            pictures={f"marks/{method}": partial(draw_marks, grains, method) for method in METHODS},
            variation=lambda: [map_grain_size(grains.regions, labels.shape, image.pixel_size_um)],
            counted=labels if counted is None else counted,
        )
        return measurement, grains

    def derive(self, estimates: Mapping[str, Estimate], fields: Sequence[ImageResult]) -> Mapping[str, Estimate]:
        return derive_grain_numbers(estimates)

    def describe_method(self) -> list[str]:
        return [_METHOD]

    def build_sections(self, result: RunResult, read_file: Callable[[str], bytes]) -> list[Section]:
        fields = [field for field in result.images if "marks/heyn" in field.files][:1]
        marks = [
            (field.files[f"marks/{key}"], f"{name} in {field.image}")
            for field in fields
            for key, name in METHODS.items()
        ]
        return [Section("What was counted", build_gallery(marks, read_file, 3))]


def _build_size_chart(details: GrainDetails) -> Chart:
    series: dict[str, Any] = {
        name: [
            (round(size.up_to, 6), getattr(size, share) * details.inside_count / 100) for size in details.size_classes
        ]
        for name, share in {"by number": "count_percent", "by area": "area_percent"}.items()
    }
    return Chart(
        kind="histogram", title="Grain sizes", x_label=f"Equivalent diameter, {details.size_unit}", series=series
    )
