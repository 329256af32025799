"""Severity ratings of non-metallic inclusions."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nital.analyses.inclusions.report import build_inclusion_sections, get_series_key
from nital.analyses.particles import (
    OUTLINE_METHOD,
    STANDARDS_NOTE,
    ParticleAnalysis,
    find_overridden_rows,
    get_counted_mask,
)
from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.measure.bands import count_nonzero
from nital.measure.estimate import Estimate
from nital.measure.inclusions import (
    DS,
    MAX_HEAVY_WIDTH_UM,
    MIN_DS_DIAMETER_UM,
    NOT_RATED,
    TYPES,
    D,
    Inclusions,
    InclusionShapes,
    InclusionStandard,
    classify_inclusions,
    find_rolling_direction,
    measure_shapes,
    subtract_angles,
)
from nital.measure.regions import build_object_table
from nital.measure.severity import FIELD_AREA_MM2, FIELD_SIDE_UM, SERIES, SeriesRating, rate_fields, rate_severity
from nital.report.overlay import build_object_overlay
from nital.report.page import Section
from nital.report.palette import get_class_colour
from nital.results.quantity import KeyPath, Quantity
from nital.results.schema import Chart, RunResult
from nital.runs.api import make_run_function
from nital.runs.corrections import OBJECT_TOOLS, Segmentation, make_reclassify_tool
from nital.runs.definition import Measurement
from nital.runs.recipe import Recipe
from nital.segmentation.particles.inclusions import InclusionPlan, plan_inclusions
from nital.segmentation.particles.outlines import measure_outlines
from nital.segmentation.particles.segmenter import Surface

_CLASS_NAMES = (*TYPES, "not rated")
_MAX_PIXEL_SIZE_UM = 2.0
_MAX_AREA_PERCENT = 8
_MAX_FOREIGN_PERCENT = 1.5
_MIN_FOREIGN_COUNT = 8
_SEVERITIES = np.arange(11) / 2


class InclusionRecipe(Recipe):
    standard: InclusionStandard = Field(default="astm-e45", description="The rules for types, stringers and sampling.")
    method: Literal["A", "D"] = Field(
        default="A", description="A rates the worst field. D (B in ISO 4967) also counts the fields at each severity."
    )
    rolling_direction: float | None = Field(
        default=None, ge=-180, le=180, description="In degrees anticlockwise from horizontal; found if not given."
    )


class InclusionAnalysis(ParticleAnalysis[InclusionRecipe]):
    """Rate the non-metallic inclusions on polished longitudinal sections of steel."""

    kind = "inclusions"
    options_model = InclusionRecipe
    title = "Inclusions"
    object_name = "inclusion"
    tools = (*OBJECT_TOOLS, make_reclassify_tool(_CLASS_NAMES))

    def __init__(self, options: InclusionRecipe, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        self.is_iso = options.standard == "iso-4967"
        self.standard = "ISO 4967:2013" if self.is_iso else "ASTM E45"
        self.min_area_mm2 = 200 if self.is_iso else 160
        self.quantities = self._list_quantities()

    def _list_quantities(self) -> list[Quantity]:
        rating: dict[str, Any] = {"aggregation": "max", "precision": 1, "needs_scale": True, "bounds": (0, 5)}
        rating |= {"min_area_mm2": self.min_area_mm2}
        count: dict[str, Any] = {"aggregation": "sum", "precision": 0}
        quantities = [
            Quantity(get_series_key(name), name, name=name, headline=True, path=("severities", name), **rating)
            for name in SERIES
        ]
        ds_path = ("severities", "DS") if self.is_iso else None
        quantities += [
            Quantity("ds_severity", "DS (ISO 4967)", name="DS", headline=self.is_iso, path=ds_path, **rating),
            Quantity("oversize_count", "Oversize inclusions", **count, min_area_mm2=self.min_area_mm2),
            Quantity("field_count", "Whole standard fields", **count),
            Quantity("inclusion_percent", "Inclusion area", "%", aggregation="area"),
        ]
        path: KeyPath
        for name in SERIES:
            key, path = f"{get_series_key(name)}_continuous", ("continuous_severities", name)
            quantities.append(
                Quantity(key, name, aggregation="max", precision=2, group="Continuous severity", path=path)
            )
        for name in SERIES if self.options.method == "D" else ():
            for severity in _SEVERITIES:
                key, path = f"{get_series_key(name)}_fields_at_{severity:g}", ("field_counts", name, f"{severity:g}")
                quantities.append(
                    Quantity(key, f"{severity:g}", group=f"Fields by severity, {name}", path=path, **count)
                )
        return quantities

    def plan_particles(self, surface: Surface) -> InclusionPlan:
        if not (pixel_size_um := surface.image.pixel_size_um):
            raise NotMeasurableError("Inclusion ratings need a scale. Give --pixel-size, --objective or --scale-bar.")
        if pixel_size_um > _MAX_PIXEL_SIZE_UM:
            raise NotMeasurableError(
                f"The pixel size is {pixel_size_um:.3g} µm, too coarse for inclusions 2 µm wide. "
                "Use about 1 µm or less."
            )
        return plan_inclusions(surface, pixel_size_um, self.options.rolling_direction)

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        surface, counted, pixel_size_um = segmentation.data.surface, get_counted_mask(segmentation), image.pixel_size_um
        assert pixel_size_um
        outlines = measure_outlines(surface, segmentation.labels, counted)
        shapes = measure_shapes(outlines.regions, outlines.area_px, outlines.tones, pixel_size_um)
        angle, warnings = self.options.rolling_direction, []
        if angle is None and (angle := find_rolling_direction(shapes)) is None and len(outlines.numbers) > 2:
            warnings.append("No rolling direction shows, so it is taken as horizontal. See --rolling-direction.")
        elif self.options.rolling_direction is None and 15 < abs(angle or 0) < 75:
            warnings.append(
                "The rolling direction was found to be oblique. If the marks are scratches, give --rolling-direction."
            )
        area_um2 = count_nonzero(counted) * pixel_size_um**2
        _check_steel(shapes, angle or 0, area_um2)
        overrides = find_overridden_rows(segmentation, outlines.numbers, _CLASS_NAMES)
        inclusions = classify_inclusions(shapes, angle or 0, self.options.standard, overrides)
        ratings, field_count = rate_fields(inclusions, counted, pixel_size_um)
        if area_um2 < 0.85e6 * FIELD_AREA_MM2:
            warnings.append(
                "The image is smaller than a standard field of 0.5 mm², so its severities are lower bounds."
            )
        if pixel_size_um > 1.1:
            warnings.append("Pixels are larger than 1 µm, so thin inclusions may be missed or read as grey.")

        types, oversize = inclusions.types[inclusions.members], _list_oversize(inclusions, pixel_size_um)
        is_globule = np.isin(inclusions.types, (D, DS)) & (inclusions.widths >= MIN_DS_DIAMETER_UM)
        rated_um2 = outlines.area_px[types != NOT_RATED].sum() * pixel_size_um**2
        estimates = self._estimate_ratings(ratings) | {
            "ds_severity": Estimate(value=float(rate_severity(DS, inclusions.widths[is_globule].max(initial=0)))),
            "oversize_count": Estimate(value=len(oversize)),
            "field_count": Estimate(value=field_count),
            "inclusion_percent": Estimate(value=float(100 * rated_um2 / area_um2)),
        }
        overlay = build_object_overlay(segmentation.labels, surface.image.valid, outlines.numbers, types, _CLASS_NAMES)
        lines = [
            (inclusions.ends[row] / pixel_size_um - 0.5, get_class_colour(inclusions.types[row]))
            for row in np.flatnonzero(np.bincount(inclusions.members) > 1)
        ]
        objects = build_object_table(outlines.numbers, outlines.regions, pixel_size_um, self.object_name) | {
            "type": np.array(_CLASS_NAMES)[types],
            "series": np.where(types > D, "", np.where(inclusions.is_heavy[inclusions.members], "heavy", "thin")),
            "width_um": shapes.widths,
            "brightness_percent": 100 * shapes.tones.clip(0),
            "stringer": inclusions.members + 1,
            "stringer_length_um": inclusions.lengths[inclusions.members],
        }
        return Measurement(
            estimates,
            replace(overlay, lines=lines),
            objects,
            [_build_field_chart(ratings)] if field_count else [],
            warnings,
            details={"rolling_direction_deg": angle, "oversize": oversize},
            crops={f"worst/{get_series_key(name)}": one.window for name, one in ratings.items() if one.severity},
            counted=surface.image.valid,
        )

    def _estimate_ratings(self, ratings: Mapping[str, SeriesRating]) -> dict[str, Estimate]:
        values: dict[str, float] = {}
        for name, rating in ratings.items():
            key = get_series_key(name)
            values |= {key: rating.severity, f"{key}_continuous": rating.continuous_severity}
            if self.options.method == "D":
                values |= {f"{key}_fields_at_{one:g}": rating.field_counts.get(one, 0) for one in _SEVERITIES}
        return {key: Estimate(value=value) for key, value in values.items()}

    def build_sections(self, result: RunResult, read_file: Callable[[str], bytes]) -> list[Section]:
        return build_inclusion_sections(result, read_file, self.min_area_mm2)

    def describe_method(self) -> list[str]:
        elongation, offset, stringers = (
            ("at least 3", 10, "A, B and C; their widest particle sets the series")
            if self.is_iso
            else ("more than 2", 15, "B and C; the series is the one that holds over half their particles' length")
        )
        return [
            f"{OUTLINE_METHOD} Widths under 2 µm are not rated, nor are elongated marks across the rolling direction.",
            f"A particle {elongation} times as long as it is wide is type A if it is grey (at least 42% of the metal's "
            "brightness) and C if it is dark. Three or more compact particles in line are B, or A if they are grey; "
            "others are D. A single globule of 13 µm or more gives DS, which only ISO 4967 defines.",
            f"Particles with gaps up to 40 µm and offsets up to {offset} µm form stringers of types {stringers}. "
            "Oversize inclusions count as heavy, and are listed. Each severity is that of the worst 0.5 mm² field, "
            "which is shifted in steps of 1/16 of its side, and is rounded down by the standard's table. "
            "Field counts are of whole adjoining fields.",
            f"{STANDARDS_NOTE} Unconfirmed: table values above 3 (3.5 for ISO), the continuous severities, the lengths "
            "and series of stringers, the treatment of oversize inclusions, and the 160 mm² of ASTM E45. "
            "The brightness limit is nital's own. ISO 4967:2026 was not seen.",
        ]


def _check_steel(shapes: InclusionShapes, angle_deg: float, area_um2: float) -> None:
    """Graphite and pores are large or lie in all directions, and cover more area than inclusions do."""
    percents = 100 * np.pi / 4 * shapes.diameters**2 / area_um2
    is_rolled = (shapes.lengths > 2 * shapes.widths) & (np.abs(subtract_angles(shapes.angles_deg, angle_deg)) < 20)
    is_foreign = ~is_rolled & (shapes.lengths > 16)
    has_foreign = is_foreign.sum() >= _MIN_FOREIGN_COUNT and percents[is_foreign].sum() > _MAX_FOREIGN_PERCENT
    if has_foreign or percents.sum() > _MAX_AREA_PERCENT:
        raise NotMeasurableError(
            f"Dark particles cover {percents.sum():.1f}% of the specimen, which suggests graphite, pores or a second "
            "phase and not inclusions in wrought steel."
        )


def _list_oversize(inclusions: Inclusions, pixel_size_um: float) -> list[dict[str, Any]]:
    """Wider than the heavy series, longer than a field, or beyond the DS table."""
    types, widths, lengths = inclusions.types, inclusions.widths, inclusions.lengths
    is_oversize = (widths > MAX_HEAVY_WIDTH_UM[types]) | (lengths > FIELD_SIDE_UM) | ((types == DS) & (widths > 76))
    return [
        {"type": TYPES[types[row]], "length_um": round(float(lengths[row]), 1), "width_um": float(widths[row])}
        | dict(zip(("x_px", "y_px"), (inclusions.ends[row].mean(0) / pixel_size_um).astype(int).tolist(), strict=True))
        for row in np.flatnonzero(is_oversize & (types != NOT_RATED))
    ]


def _build_field_chart(ratings: Mapping[str, SeriesRating]) -> Chart:
    return Chart(
        kind="histogram",
        title="Fields by severity",
        x_label="Severity",
        y_label="Share of fields, %",
        series={
            name: [(one, rating.field_counts.get(one, 0)) for one in _SEVERITIES.tolist()]
            for name, rating in ratings.items()
        },
        tick_labels={severity: f"{severity:g}" for severity in _SEVERITIES.tolist()},
    )


run_inclusions = make_run_function(
    InclusionAnalysis,
    example="""
    >>> import numpy as np
    >>> image = np.full((710, 710), 220, np.uint8)
    >>> for row in 100, 300, 500:
    ...     image[row : row + 3, 200:300] = 130
    >>> nital.run_inclusions(image, pixel_size_um=1).specimens[0].severities["A thin"]
    1.5
    """,
)
