"""The manual methods of ASTM E562 and E112."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from nital.analyses.counts.pattern import KEEP, SCORES, Mark, Method, Pattern, apply_scores, place_grid, place_paths
from nital.analyses.readings import make_reading_tool
from nital.errors import NotMeasurableError
from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.measure import intercepts
from nital.measure.estimate import Estimate, compute_wilson_interval
from nital.measure.grain_number import convert_intercept_to_g
from nital.measure.phase_map import get_class_number
from nital.measure.readings import estimate_mean
from nital.report.annotations import Annotation
from nital.report.overlay import Overlay
from nital.report.palette import get_class_colour
from nital.results.quantity import Quantity
from nital.results.schema import ImageResult
from nital.runs.api import build_definition, make_run_function
from nital.runs.corrections import OWN_READINGS, Segmentation
from nital.runs.definition import AnalysisDefinition, Measurement
from nital.runs.pipeline import measure_field, segment_field
from nital.runs.recipe import Recipe
from nital.text import format_count

SCORE_COLOURS = {None: (255, 255, 255), 0: (150, 156, 166), 0.5: (86, 180, 233), 1: (255, 214, 0)} | dict.fromkeys(
    (1.5, 2), (255, 110, 199)
)
_INTERCEPT_VARIATION = 0.7  # of single intercepts in a uniform structure, with a margin
MIN_FIELDS_FOR_SPREAD = 5
"""From this many fields, the interval is that of the standards: t s / sqrt(n) between the fields."""
METHODS = {
    "points": "A square grid was laid over each field, and each point scored by a person: 1 in the phase, 0.5 on its "
    "boundary and 0 outside it.",
    "lines": "Six test lines in four directions were laid over each field.",
    "circles": "Three concentric test circles were laid over each field.",
}
_INTERSECTION_METHOD = (
    "A person scored their intersections with grain boundaries: 1 for a crossing or a tangent, 1.5 for a triple "
    "point (2 on a circle), and 0.5 for a line's end on a boundary or the edge of another phase."
)


class CountRecipe(Recipe):
    method: Method = Field(default="points", description="A point grid (E562), or test lines or circles (E112).")
    phase_model: Path | None = Field(
        default=None, description="A phase model, or ferrite-pearlite, that fills in the point grid."
    )
    phase: str | None = Field(default=None, description="The phase that the points are counted in.")
    point_count: int = Field(default=100, ge=4, le=400, description="Of the grid: 16, 25, 49, 100 or another square.")
    line_length_um: float | None = Field(
        default=None, gt=0, description="The total length of the lines or circles. By default they fill the frame."
    )
    blind: bool = Field(default=False, description="Start with no scores, and show no automatic result until the end.")

    @field_validator("point_count")
    @classmethod
    def _check_square(cls, count: int) -> int:
        if round(count**0.5) ** 2 != count:
            raise ValueError(f"expected a square such as 25, 49 or 100, found {count}")
        return count


@dataclass(frozen=True, eq=False)
class Count:
    """A field's pattern before a person's scores, and its `automatic` estimates."""

    pattern: Pattern
    automatic: Mapping[str, Estimate]


class CountAnalysis(AnalysisDefinition[CountRecipe]):
    """Lay a point grid or test lines over each image, to be scored by hand in the app."""

    kind = "counts"
    options_model = CountRecipe
    object_name = "mark"

    def __init__(self, options: CountRecipe, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        self.method, self.is_grid = options.method, options.method == "points"
        hint = "Click a point to change it." if self.is_grid else "Click a line to add a mark, or a mark to change it."
        # Named by the method, so that the scores of one pattern never land on another.
        self.tools = (make_reading_tool(options.method, "Count", "click", hint, (*SCORES[options.method], KEEP)),)
        self.source = self._open_source()
        if self.source:
            self.model_records, self.depth = self.source.model_records, self.source.depth
        if self.is_grid:
            classes = self.source.classes if self.source else (options.phase or "phase",)
            self.phase_label = get_class_number(options.phase, classes) if options.phase else 1
            self.phase = classes[self.phase_label - 1]
            self.title, self.standard = f"Point count of {self.phase}", "ASTM E562"
            self.quantities = [
                Quantity("manual_percent", f"{self.phase}, counted", "%", precision=1, headline=True),
                Quantity(
                    "automatic_percent", f"{self.phase}, automatic", "%", precision=1, aggregation="area", headline=True
                ),
                Quantity("point_count", "Points", aggregation="sum", precision=0),
            ]
        else:
            self.title, self.standard = "Intercept count", "ASTM E112"
            g: dict[str, Any] = {"precision": 2, "aggregation": "derived", "bounds": (None, None), "needs_scale": True}
            length: dict[str, Any] = {"aggregation": "ratio", "resolution_um": 0, "count_name": "intersections"}
            self.quantities = [
                Quantity("g_manual", "G, counted", headline=True, sampled_as="manual_intercept_um", **g),
                Quantity("g_automatic", "G, automatic", headline=True, sampled_as="automatic_intercept_um", **g),
                Quantity("manual_intercept_um", "Mean intercept, counted", "µm", headline=True, min_count=50, **length),
                Quantity(
                    "automatic_intercept_um",
                    "Mean intercept, automatic",
                    "µm",
                    min_count=50,
                    **length | {"aggregation": "mean"},
                ),
                Quantity("intersection_count", "Intersections", aggregation="sum", precision=1),
                Quantity("test_length_mm", "Test length", "mm", aggregation="sum", resolution_um=0),
            ]

    def _open_source(self) -> AnalysisDefinition | None:
        """The analysis whose map fills in the pattern."""
        if not self.is_grid:
            return build_definition(Recipe(kind="grains"))
        model = self._models.get("phase_model") or self.options.phase_model
        return build_definition(Recipe(kind="phases"), model=model) if model else None

    def segment(self, image: Micrograph) -> Segmentation:
        """Where the automatic analysis gives no result, the count starts blind."""
        if isinstance(image.pixels, LazyArray):
            raise NotMeasurableError("A count by hand takes single fields. Cut them from this mosaic.")
        labels, automatic, warnings = None, dict[str, Estimate](), list[str]()
        if self.source:
            found = segment_field(self.source, image)
            result, _ = measure_field(self.source, image, found)
            key = f"{self.phase} fraction_percent" if self.is_grid else "heyn_intercept_um"
            if (estimate := result.estimates.get(key)) and estimate.value is not None:
                own_key = "automatic_percent" if self.is_grid else "automatic_intercept_um"
                cause = " ".join(filter(None, [estimate.cause, *result.shortfalls])) or None
                automatic[own_key] = replace(
                    estimate, interval=estimate.sampling or estimate.interval, sampling=None, cause=cause
                )
            warnings = [f"There is no automatic result: {result.cause}"] * bool(result.cause)
            labels = None if result.cause or self.options.blind else np.asarray(found.labels)
        pattern = self._score_grid(image, labels) if self.is_grid else self._score_paths(image, labels)
        return Segmentation(np.zeros(image.shape, np.uint8), tuple(warnings), data=Count(pattern, automatic))

    def _score_grid(self, image: Micrograph, labels: np.ndarray | None) -> Pattern:
        valid, marks = image.get_valid_mask(), []
        for x, y in place_grid(
            (image.shape[0] - image.info_bar_rows, image.shape[1]), self.options.point_count
        ).tolist():
            if valid[y, x]:
                around = (
                    None if labels is None else labels[max(y - 1, 0) : y + 1, max(x - 1, 0) : x + 1] == self.phase_label
                )
                marks.append(Mark(x, y, None if around is None else (int(around.any()) + int(around.all())) / 2))
        if not marks:
            raise NotMeasurableError("Every grid point lies in excluded area.")
        return Pattern(marks)

    def _score_paths(self, image: Micrograph, labels: np.ndarray | None) -> Pattern:
        length_um, valid = self.options.line_length_um, image.get_valid_mask()
        if length_um and not image.pixel_size_um:
            raise NotMeasurableError("line_length_um needs the scale.")
        shape = image.shape[0] - image.info_bar_rows, image.shape[1]
        paths = place_paths(self.options.method, shape, length_um and length_um / (image.pixel_size_um or 1))
        traverse = intercepts.traverse_paths(valid.astype(np.int32) if labels is None else labels, paths, valid)
        scores = intercepts.SCORES.copy()
        scores[intercepts.TRIPLE_POINT] = 2 if self.options.method == "circles" else 1.5
        marks = [Mark(x, y, float(scores[kind])) for x, y, kind in traverse.marks.tolist()]
        return Pattern(marks, paths, traverse.length_px)

    def list_marks(self, image: Micrograph, segmentation: Segmentation) -> list[Mark]:
        """With a person's scores, in the order in which they are gone through."""
        if segmentation.cause:
            raise NotMeasurableError(segmentation.cause)
        valid = image.get_valid_mask()
        marks = apply_scores(segmentation.data.pattern, segmentation.reading_edits, image.shape)
        return [mark for mark in marks if valid[mark.y, mark.x]]

    def is_confirmed(self, segmentation: Segmentation, marks: Sequence[Mark]) -> bool:
        """Only the person knows that no intersection is missing, so a count on paths ends with their confirmation."""
        is_ended = self.is_grid or any(edit.value == KEEP for edit in segmentation.reading_edits)
        return is_ended and bool(marks) and all(mark.is_checked for mark in marks)

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        marks = self.list_marks(image, segmentation)
        count: Count = segmentation.data
        is_confirmed, scores = self.is_confirmed(segmentation, marks), [mark.score for mark in marks]
        score, estimates = sum(filter(None, scores)), dict[str, Estimate]()
        unchecked = format_count(sum(not mark.is_checked for mark in marks), "point" if self.is_grid else "mark")
        if self.is_grid and None not in scores:
            interval = compute_wilson_interval(score / len(marks), len(marks))
            estimates["manual_percent"] = Estimate(value=100 * score / len(marks), interval=interval, count=len(marks))
            estimates["point_count"] = Estimate(value=len(marks))
        elif not self.is_grid and score:
            estimates["intersection_count"] = Estimate(value=score)
            if length_um := count.pattern.length_px * (image.pixel_size_um or 0):
                estimates["manual_intercept_um"] = Estimate.from_ratio(length_um, score, score, _INTERCEPT_VARIATION)
                estimates["test_length_mm"] = Estimate(value=length_um / 1000)
        if is_confirmed or not self.options.blind:
            estimates |= count.automatic
        pending = (
            f"The count is not finished: {unchecked} not checked by a person."
            if self.is_grid or not all(mark.is_checked for mark in marks)
            else "The count has not been confirmed as complete."
        )
        objects = {"mark": np.arange(1, len(marks) + 1)} | {
            "x_px": np.array([mark.x for mark in marks], float),
            "y_px": np.array([mark.y for mark in marks], float),
            "score": np.array(scores, float),
            "checked": np.array([mark.is_checked for mark in marks], bool),
        }
        return Measurement(
            estimates,
            _build_overlay(image, segmentation, marks),
            objects if marks else {},
            cause=None if estimates else pending,
            route=OWN_READINGS if is_confirmed else "automatic",
            shortfalls=[pending] * (bool(estimates) and not is_confirmed),
        )

    def derive(self, estimates: Mapping[str, Estimate], fields: Sequence[ImageResult]) -> Mapping[str, Estimate]:
        derived = {
            f"g_{source}": estimates[key].convert(convert_intercept_to_g)
            for source in ("manual", "automatic")
            if (key := f"{source}_intercept_um") in estimates
        }
        counted = [one.estimates["manual_percent"].number for one in fields if "manual_percent" in one.estimates]
        # Equal counts would give an interval of no width, and overlapping fields are not independent.
        if len(counted) >= MIN_FIELDS_FOR_SPREAD and len({*counted}) > 1 and all(one.weight == 1 for one in fields):
            low, high = estimate_mean(np.array(counted, float)).interval or (0, 100)
            derived["manual_percent"] = replace(
                estimates["manual_percent"], interval=(max(low or 0, 0), min(high or 0, 100))
            )
        return derived

    def describe_method(self) -> list[str]:
        start = (
            "The count started blind." if self.options.blind or not self.source else "Scores were proposed by nital."
        )
        return [" ".join([METHODS[self.method], *[_INTERSECTION_METHOD] * (not self.is_grid), start])]


def _build_overlay(image: Micrograph, segmentation: Segmentation, marks: Sequence[Mark]) -> Overlay:
    by_score: dict[float | None, list[np.ndarray]] = {}
    for mark in marks:
        by_score.setdefault(mark.score, []).append(np.array([[mark.x, mark.y]]))
    colours: Any = SCORE_COLOURS
    return Overlay(
        segmentation.labels,
        [
            ("not scored" if score is None else f"score {score:g}", colours[score])
            for score in colours
            if score in by_score
        ],
        counted=image.valid,
        has_background=True,
        annotations=[
            Annotation([], get_class_colour(4), guides=segmentation.data.pattern.paths),
            *(Annotation(points, colours[score]) for score, points in by_score.items()),
        ],
    )


run_counts = make_run_function(
    CountAnalysis,
    example="""
    >>> image = nital.simulate_steel((200, 200), treatment="air-cooled").pixels
    >>> nital.run_counts(image, phase_model="ferrite-pearlite", phase="pearlite", point_count=25).images[0].point_count
    25
    """,
)
