"""Severity ratings of non-metallic inclusions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nital.analyses.inclusions.proposal import (
    MATRIX,
    MIN_SULPHIDE_TONE,
    OXIDE,
    SULPHIDE,
    InclusionPlan,
    check_polished,
    estimate_direction,
    learn_sulphide_tone,
)
from nital.analyses.inclusions.report import (
    build_inclusion_sections,
    build_inclusion_tables,
    get_count_key,
    get_series_key,
)
from nital.analyses.inclusions.severity import (
    FIELD_AREA_MM2,
    FIELD_SIDE_UM,
    SERIES,
    SEVERITIES,
    SeriesRating,
    rate_fields,
    rate_severity,
)
from nital.analyses.inclusions.stringers import (
    DS,
    MAX_HEAVY_WIDTH_UM,
    MIN_DS_DIAMETER_UM,
    MIN_WIDTH_UM,
    NOT_RATED,
    TYPES,
    D,
    Inclusions,
    InclusionShapes,
    InclusionStandard,
    classify_inclusions,
    find_elongation_angle,
    find_rolling_direction,
    measure_shapes,
    subtract_angles,
)
from nital.analyses.particles.base import (
    OUTLINE_METHOD,
    ROLE_LAYER,
    STANDARDS_NOTE,
    ParticleAnalysis,
    Survey,
    assemble_class_map,
    find_overridden_rows,
    get_surface,
)
from nital.analyses.particles.marks import build_extent
from nital.errors import NitalError, NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.measure.bands import Labels, count_nonzero, read_rows, sample_labels, split_row_bands
from nital.measure.estimate import Estimate
from nital.measure.regions import build_object_table
from nital.report.overlay import build_object_overlay
from nital.report.page import Section
from nital.report.palette import get_class_colour
from nital.results.quantity import KeyPath, Quantity
from nital.results.schema import Chart, ResultTable, RunResult
from nital.runs import fields as run_fields
from nital.runs.api import make_run_function
from nital.runs.corrections import OBJECT_TOOLS, Segmentation, make_reclassify_tool
from nital.runs.definition import Measurement
from nital.runs.pipeline import load_field
from nital.runs.role_training import make_train_function
from nital.runs.roles import Role, RoleRecipe
from nital.segmentation.class_map import IGNORE, MOUNT, ClassMap, Marks
from nital.segmentation.particles.outlines import measure_outlines
from nital.segmentation.particles.segmenter import Surface, survey_surface
from nital.text import format_count

_CLASS_NAMES = (*TYPES, "not rated")
_MAX_PIXEL_SIZE_UM = 2.0
_MAX_AREA_PERCENT = 8
_MAX_FOREIGN_PERCENT = 1.5
_MIN_FOREIGN_COUNT = 8
_GAMMA = 1.3  # how far a camera may bend the grey limit, either way
_DIRECTION_FIELD_COUNT = 12


class InclusionRecipe(RoleRecipe):
    standard: InclusionStandard = Field(default="astm-e45", description="The rules for types, stringers and sampling.")
    method: Literal["A", "D"] = Field(
        default="A", description="A rates the worst field. D (B in ISO 4967) also counts the fields at each severity."
    )
    rolling_direction: float | None = Field(
        default=None, ge=-180, le=180, description="In degrees anticlockwise from horizontal; found if not given."
    )
    sulphide_brightness: float | None = Field(
        default=None,
        gt=0,
        lt=90,
        description="Sulphides have at least this percentage of the metal's brightness; by default 42.",
    )


@dataclass(frozen=True, eq=False)
class _ToneSurvey(Survey):
    """`tone_limit` divided sulphides from oxides. Unless a person set it, a camera's gamma makes it uncertain."""

    tone_limit: float = MIN_SULPHIDE_TONE
    is_limit_confirmed: bool = False


class InclusionAnalysis(ParticleAnalysis[InclusionRecipe]):
    """Rate the non-metallic inclusions on polished longitudinal sections of steel."""

    kind = "inclusions"
    options_model = InclusionRecipe
    title = "Inclusions"
    object_name = "inclusion"
    tools = (*OBJECT_TOOLS, make_reclassify_tool(_CLASS_NAMES))
    roles = (
        Role("sulphide", "Click grey inclusions, or black ones as oxide.", substitutes=("oxide",)),
        Role("oxide", "Click black inclusions: oxides and silicates.", is_required=False),
        Role("matrix", "Click the steel."),
    )
    particle_roles = ("sulphide", "oxide")

    def __init__(self, options: InclusionRecipe, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        self.is_iso = options.standard == "iso-4967"
        letter = "B" if self.is_iso and options.method == "D" else options.method
        self.standard = f"{'ISO 4967:2013' if self.is_iso else 'ASTM E45'}, method {letter}"
        self._directions: dict[str, float] = {}
        self.min_area_mm2 = 200 if self.is_iso else 160
        self.quantities = self._list_quantities()

    def _list_quantities(self) -> list[Quantity]:
        rating: dict[str, Any] = {"aggregation": "max", "precision": 1, "needs_scale": True, "bounds": (0, 5)}
        rating |= {"min_area_mm2": self.min_area_mm2}
        count: dict[str, Any] = {"aggregation": "sum", "precision": 0}
        quantities = [
            Quantity(
                get_series_key(name),
                name,
                name=name,
                headline=True,
                path=("severities", name),
                interval_path=("severity_intervals", name),
                **rating,
            )
            for name in SERIES
        ]
        ds_path = ("severities", "DS") if self.is_iso else None
        quantities += [
            Quantity("ds_severity", "DS (ISO 4967)", name="DS", headline=self.is_iso, path=ds_path, **rating),
            Quantity(
                "oversize_count", "Oversize inclusions", **count, min_area_mm2=self.min_area_mm2, on_certificate=True
            ),
            Quantity("too_thin_count", "Elongated particles too thin to rate", **count),
            Quantity("field_count", "Whole standard fields", **count),
            Quantity("inclusion_percent", "Inclusion area", "%", aggregation="area"),
        ]
        path: KeyPath
        for name in SERIES:
            key, path = f"{get_series_key(name)}_continuous", ("continuous_severities", name)
            quantities.append(
                Quantity(
                    key,
                    name,
                    aggregation="max",
                    precision=2,
                    group="Continuous severity",
                    path=path,
                    interval_path=(),
                    min_area_mm2=self.min_area_mm2,
                )
            )
        for name in SERIES if self.options.method == "D" else ():
            for severity in SEVERITIES:
                key, path = get_count_key(name, severity), ("field_counts", name, f"{severity:g}")
                quantities.append(
                    Quantity(key, f"{severity:g}", group=f"Fields by severity, {name}", path=path, **count)
                )
        return quantities

    def prepare_specimens(self, fields: Sequence[run_fields.Field], specimens: Mapping[str, str]) -> Any:
        """Each specimen's rolling direction, by a vote among fields that are spread over it."""
        self._directions = {}
        for name in dict.fromkeys(specimens.values()) if self.options.rolling_direction is None else ():
            members, votes = [field for field in fields if specimens[field.ref.id] == name], []
            for field in members[:: -(-len(members) // _DIRECTION_FIELD_COUNT)] if len(members) > 1 else ():
                with suppress(NitalError, OSError):  # the run reports the field's failure
                    votes.append(
                        estimate_direction(self._survey_surface(load_field(self, field.source, field.adjustment)))
                    )
            if any(votes):
                angles, counts = np.array(list(filter(None, votes))).T
                self._directions |= {field.ref.id: find_elongation_angle(counts, angles) for field in members}
        return self._directions

    def _get_direction(self, image: Micrograph) -> float | None:
        """As given, or the specimen's."""
        return self._directions.get(image.id, self.options.rolling_direction)

    def _survey_surface(self, image: Micrograph) -> Surface:
        _check_scale(image)
        surface = survey_surface(self.find_specimen(image))
        check_polished(surface)
        return surface

    def propose(self, image: Micrograph) -> ClassMap:
        brightness, surface = self.options.sulphide_brightness, self._survey_surface(image)
        limit = brightness / 100 if brightness else MIN_SULPHIDE_TONE
        return self._classify_by_tone(
            image, _ToneSurvey(surface, tone_limit=limit, is_limit_confirmed=bool(brightness))
        )

    def classify_marks(self, image: Micrograph, marks: Marks) -> ClassMap:
        """On polished steel the clicks set the grey limit, which outlines thin particles better than a classifier."""
        default = (self.options.sulphide_brightness or 100 * MIN_SULPHIDE_TONE) / 100
        if not {MOUNT, IGNORE} & {*marks.roles}:
            with suppress(NotMeasurableError):
                surface = self._survey_surface(image)
                if (limit := learn_sulphide_tone(surface, marks, default)) is not None:
                    class_map = self._classify_by_tone(
                        image, _ToneSurvey(surface, tone_limit=limit, is_limit_confirmed=True)
                    )
                    if np.all(sample_labels(class_map.labels, *marks.get_points("matrix").T[::-1]) == MATRIX):
                        return class_map
        return super().classify_marks(image, marks)

    def _classify_by_tone(self, image: Micrograph, survey: _ToneSurvey) -> ClassMap:
        assert survey.surface
        if (angle := self._get_direction(image)) is None:
            angle = (estimate_direction(survey.surface) or (None,))[0]
        plan = InclusionPlan(survey.surface, survey.tone_limit, angle)
        return assemble_class_map(
            build_extent(image, survey.surface.image), survey, ("sulphide", "oxide", "matrix"), plan.classify
        )

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        pixel_size_um, counted, survey = _check_scale(image), self.select_counted(segmentation), segmentation.data
        outlines = measure_outlines(get_surface(image, segmentation, counted), segmentation.labels, counted)
        shapes = measure_shapes(outlines.regions, outlines.area_px, outlines.tones, pixel_size_um)
        angle, warnings = self._get_direction(image), []
        if (
            angle is None
            and (angle := (find_rolling_direction(shapes) or (None,))[0]) is None
            and len(shapes.tones) > 2
        ):
            warnings.append("No rolling direction shows, so it is taken as horizontal. See --rolling-direction.")
        elif self.options.rolling_direction is None and 15 < abs(angle or 0) < 75:
            warnings.append(
                "The rolling direction was found to be oblique. If the marks are scratches, give --rolling-direction."
            )
        area_um2 = count_nonzero(counted) * pixel_size_um**2
        if segmentation.route == "automatic":
            _check_steel(shapes, angle or 0, area_um2)
        overrides = find_overridden_rows(segmentation, outlines.numbers, _CLASS_NAMES)

        def rate_particles(is_sulphide: np.ndarray) -> tuple[Inclusions, dict[str, SeriesRating], int]:
            inclusions = classify_inclusions(shapes, is_sulphide, angle or 0, self.options.standard, overrides)
            return inclusions, *rate_fields(inclusions, counted, pixel_size_um)

        limit = survey.tone_limit if isinstance(survey, _ToneSurvey) else None
        balance = _count_sulphide_excess(segmentation.labels, segmentation.maps[ROLE_LAYER], outlines.numbers)
        is_sulphide = np.where(balance == 0, shapes.tones >= (limit or MIN_SULPHIDE_TONE), balance > 0)
        inclusions, ratings, field_count = rate_particles(is_sulphide)
        variants = []
        for other_limit in (limit**_GAMMA, limit ** (1 / _GAMMA)) if limit and not survey.is_limit_confirmed else ():
            if ((shapes.tones >= other_limit) != is_sulphide)[shapes.aspect_ratios > 2].any():
                variants.append(rate_particles(shapes.tones >= other_limit)[1])
        estimates = self._estimate_ratings(ratings, variants)
        if any(one.severity != ratings[name].severity for variant in variants for name, one in variant.items()):
            warnings.append(
                "Some inclusions lie near the grey limit between sulphides and silicates, so A and C have intervals. "
                "Check the histogram, then give --sulphide-brightness or click some of each."
            )
        is_thin = (np.round(shapes.widths, 1) < MIN_WIDTH_UM) & (shapes.aspect_ratios > 2) & (shapes.lengths >= 10)
        is_thin &= inclusions.types[inclusions.members] == NOT_RATED
        if is_thin.any():
            count, length_um = format_count(int(is_thin.sum()), "elongated particle"), shapes.lengths[is_thin].sum()
            warnings.append(f"Too thin to rate (under {MIN_WIDTH_UM} µm): {count}, {length_um:.0f} µm long in all.")
        if area_um2 < 0.85e6 * FIELD_AREA_MM2:
            warnings.append(
                "The image is smaller than a standard field of 0.5 mm², so its severities are lower bounds."
            )
        if pixel_size_um > 1.1:
            warnings.append("Pixels are larger than 1 µm, so thin inclusions may be missed or read as grey.")

        types, oversize = inclusions.types[inclusions.members], _list_oversize(inclusions, pixel_size_um)
        is_globule = np.isin(inclusions.types, (D, DS)) & (inclusions.widths >= MIN_DS_DIAMETER_UM)
        rated_um2 = outlines.area_px[types != NOT_RATED].sum() * pixel_size_um**2
        estimates |= {
            "too_thin_count": Estimate(value=int(is_thin.sum())),
            "ds_severity": Estimate(value=float(rate_severity(DS, inclusions.widths[is_globule].max(initial=0)))),
            "oversize_count": Estimate(value=len(oversize)),
            "field_count": Estimate(value=field_count),
            "inclusion_percent": Estimate(value=float(100 * rated_um2 / area_um2)),
        }
        overlay = build_object_overlay(segmentation.labels, counted, outlines.numbers, types, _CLASS_NAMES)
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
            [
                *[_build_field_chart(ratings)] * bool(field_count),
                *[_build_tone_chart(shapes, limit)] * bool(len(types)),
            ],
            warnings,
            details={"rolling_direction_deg": angle, "oversize": oversize},
            crops={f"worst/{get_series_key(name)}": one.window for name, one in ratings.items() if one.severity},
            counted=counted,
        )

    def _estimate_ratings(
        self, ratings: Mapping[str, SeriesRating], variants: Sequence[Mapping[str, SeriesRating]]
    ) -> dict[str, Estimate]:
        """Each interval spans the `variants`, which are the ratings under other grey limits."""
        estimates = {}
        for name, rating in ratings.items():
            key = get_series_key(name)
            values = np.array([(one[name].severity, one[name].continuous_severity) for one in (ratings, *variants)])
            for own_key, own in zip((key, f"{key}_continuous"), values.T.tolist(), strict=True):
                estimates[own_key] = Estimate(value=own[0], interval=(min(own), max(own)) if np.ptp(own) else None)
            for one in SEVERITIES if self.options.method == "D" else ():
                estimates[get_count_key(name, one)] = Estimate(value=rating.field_counts.get(one, 0))
        return estimates

    def build_certificate_tables(self, result: RunResult) -> Sequence[ResultTable]:
        return build_inclusion_tables(result, has_field_counts=self.options.method == "D")

    def build_sections(self, result: RunResult, read_file: Callable[[str], bytes]) -> list[Section]:
        return build_inclusion_sections(result, read_file, self.min_area_mm2)

    def describe_method(self) -> list[str]:
        elongation, offset, stringers = (
            ("at least 3", 10, "A, B and C; their widest particle sets the series")
            if self.is_iso
            else (
                "more than 2",
                15,
                "B and C, from three particles; the series is the one that holds over half their particles' length",
            )
        )
        brightness = self.options.sulphide_brightness or 100 * MIN_SULPHIDE_TONE
        return [
            f"{OUTLINE_METHOD} Widths under 2 µm are not rated, nor are elongated marks across the rolling direction.",
            f"A particle {elongation} times as long as it is wide is type A if it is a sulphide, and otherwise C. "
            f"Unless they are taught, sulphides have at least {brightness:g}% of "
            "the metal's brightness. Three or more compact particles in line are B, and others D. "
            "A single globule of 13 µm or more gives DS, which only ISO 4967 defines.",
            f"Particles with gaps up to 40 µm and offsets up to {offset} µm form stringers of types {stringers}. "
            "Oversize inclusions count as heavy, and are listed. Each severity is that of the worst 0.5 mm² field, "
            "which is shifted in steps of 1/16 of its side, and is rounded down by the standard's table. "
            "Field counts are of whole adjoining fields.",
            f"{STANDARDS_NOTE} Unconfirmed: table values above 3 (3.5 for ISO), the continuous severities, the lengths "
            "and series of stringers, the treatment of oversize inclusions, and the 160 mm² of ASTM E45. "
            "The brightness limit is nital's own. ISO 4967:2026 was not seen.",
        ]


def _check_scale(image: Micrograph) -> float:
    if not (pixel_size_um := image.pixel_size_um):
        raise NotMeasurableError("Inclusion ratings need a scale. Give --pixel-size, --objective or --scale-bar.")
    if pixel_size_um > _MAX_PIXEL_SIZE_UM:
        raise NotMeasurableError(
            f"The pixel size is {pixel_size_um:.3g} µm, too coarse for inclusions 2 µm wide. Use about 1 µm or less."
        )
    return pixel_size_um


def _count_sulphide_excess(labels: Labels, roles: Labels, numbers: np.ndarray) -> np.ndarray:
    """For each of `numbers`, its pixels of sulphide less those of oxide."""
    excess = np.zeros(numbers.max(initial=0) + 1)
    for rows in split_row_bands(labels):
        part = read_rows(labels, rows)
        is_particle = (part > 0) & (part < len(excess))
        found = read_rows(roles, rows)[is_particle]
        excess += np.bincount(part[is_particle], (found == SULPHIDE).astype(float) - (found == OXIDE), len(excess))
    return excess[numbers]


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


def _build_tone_chart(shapes: InclusionShapes, limit: float | None) -> Chart:
    """A histogram by length, which decides A and C. It is a profile, whose marker the app lets a person drag."""
    lengths = np.bincount((shapes.tones * 25).astype(int).clip(0, 24), shapes.lengths, 25)
    shares = 100 * lengths / (lengths.sum() or 1)
    return Chart(
        kind="profile",
        title="Brightness of the particles",
        x_label="Percent of the metal's brightness",
        y_label="Share of their length, %",
        series={
            "particles": [(4.0 * (index + end), share) for index, share in enumerate(shares.tolist()) for end in (0, 1)]
        },
        markers={"sulphide_brightness": round(100 * limit, 1)} if limit else {},
    )


def _build_field_chart(ratings: Mapping[str, SeriesRating]) -> Chart:
    return Chart(
        kind="histogram",
        title="Fields by severity",
        x_label="Severity",
        y_label="Share of fields, %",
        series={
            name: [(one, rating.field_counts.get(one, 0)) for one in SEVERITIES] for name, rating in ratings.items()
        },
        tick_labels={severity: f"{severity:g}" for severity in SEVERITIES},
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
train_inclusions = make_train_function(InclusionAnalysis)
