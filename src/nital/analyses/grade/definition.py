"""Grading aluminium profiles by their share of good grains."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import Field

from nital.analyses.grade.description import GRADING_METHOD, build_scale_table, describe_grader
from nital.analyses.grade.grading.features import GREY_FEATURES, render_impurity_images
from nital.analyses.grade.grading.labelled import BAD, GOOD
from nital.analyses.grade.grading.model import GradeModel
from nital.analyses.grains.definition import GrainFindingAnalysis, GrainFindingRecipe
from nital.analyses.grains.measurer import GRAIN_QUANTITIES
from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.measure.estimate import Estimate
from nital.measure.variation import map_area_share
from nital.parallel import call_concurrently
from nital.report import palette
from nital.report.overlay import Overlay
from nital.report.page import Notice, Section
from nital.results.limits import get_worst_verdict
from nital.results.quantity import Quantity
from nital.results.schema import ImageResult, RunResult, Verdict
from nital.runs.api import make_run_function
from nital.runs.corrections import MERGE, SPLIT, Segmentation, make_reclassify_tool
from nital.runs.definition import Measurement

_OUTLINE = (30, 30, 30)


class GradeRecipe(GrainFindingRecipe):
    model: Path | None = Field(default=None, description="From `nital grade train`.")


class GradeAnalysis(GrainFindingAnalysis[GradeRecipe]):
    """Grade each image and each specimen by its share of good grains."""

    kind = "grade"
    options_model = GradeRecipe
    title = "Grade"
    standard = ""
    tools = (make_reclassify_tool((GOOD, BAD)), SPLIT, MERGE)
    quantities = (
        Quantity("grade", "Grade", aggregation="derived", headline=True),
        Quantity(
            "good_area_percent",
            "Good area",
            "%",
            precision=1,
            aggregation="area",
            headline=True,
            interval_path=("good_area_interval_percent",),
        ),
        Quantity("predicted_gloss_gu", "Predicted gloss", "GU", precision=0, aggregation="derived", headline=True),
        *(one.model_copy(update={"headline": one.key == "g_planimetric"}) for one in GRAIN_QUANTITIES),
    )

    def __init__(self, options: GradeRecipe, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        self.model = model = self.require_model(self.open_model("model", GradeModel.load))
        self.finder, self.depth, self.simulated = model.finder, model.depth, model.simulated
        self.method = model.grader.classifier.model.name

    def segment(self, image: Micrograph) -> Segmentation:
        found = super().segment(image)
        if not self.options.stages and not found.cause:
            return found
        impurities, background = render_impurity_images(image, self.model.settings)
        return replace(
            found, pictures={**found.pictures, "impurities": impurities, "background": background}, cause=None
        )

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        labels = segmentation.labels
        try:
            found, (measurement, grains) = call_concurrently(
                lambda: self.model.grade(image, labels), lambda: self.measure_grains(image, labels)
            )
        except NotMeasurableError:
            return _measure_particles(image, segmentation)
        assert found is not None
        is_good, areas_px = found.area.good.copy(), grains.regions.area_px
        for number, label in segmentation.find_overrides().items():
            is_good[np.searchsorted(grains.numbers, number)] = label == GOOD
        shift = 100 * float(areas_px @ (is_good.astype(int) - found.area.good) / areas_px.sum())
        percent, low, high = np.clip(
            np.array([found.area.percent, *found.area.interval_percent]) + shift, 0, 100
        ).tolist()

        # The model's warning about its interval is for the area before the overrides.
        check_interval = self.model.grader.check_interval
        warnings = [text for text in found.warnings if text not in check_interval(*found.area.interval_percent)]

        fill = np.zeros((grains.numbers[-1] + 1, 3), np.uint8)
        fill[grains.numbers] = np.where(is_good[:, None], palette.GOOD, palette.BAD)
        legend = [
            (f"good {percent:.1f}%: grade {self.model.grader.scale.get_band_by_area(percent).name}", palette.GOOD),
            (BAD, palette.BAD),
        ]
        columns = {"label": np.where(is_good, GOOD, BAD), "good_probability": found.area.probabilities}
        columns |= dict(zip(GREY_FEATURES, found.grains.table.T, strict=True)) | {
            "boundary_pixels": found.grains.perimeters_px
        }
        return replace(
            measurement,
            estimates={**measurement.estimates, "good_area_percent": Estimate(value=percent, interval=(low, high))},
            overlay=Overlay(labels, legend, fill, opacity=0.35, outline=_OUTLINE),
            objects={**measurement.objects, **columns},
            warnings=[*measurement.warnings, *check_interval(low, high), *warnings],
            variation=lambda: [map_area_share("good area, %", grains.regions, image.shape, is_good)],
        )

    def derive(self, estimates: Mapping[str, Estimate], fields: Sequence[ImageResult]) -> Mapping[str, Estimate]:
        derived, good_area, grader = (
            dict(super().derive(estimates, fields)),
            estimates["good_area_percent"],
            self.model.grader,
        )
        percent, low, high = _get_ends(good_area)
        bands = grader.scale.get_bands_between(low, high)
        cause = (
            f"The good area's interval reaches from grade {bands[0].name} to {bands[-1].name}."
            if len(bands) > 1
            else None
        )
        derived["grade"] = Estimate(value=grader.scale.get_band_by_area(percent).name, cause=cause)
        if curve := grader.gloss_curve:
            gloss, *ends = (float(curve.predict_gloss(area)) for area in (percent, low, high))
            derived["predicted_gloss_gu"] = Estimate(value=gloss, interval=(min(ends), max(ends)))
        return derived

    def judge(self, estimates: Mapping[str, Estimate]) -> tuple[Verdict | None, str | None]:
        """The grade's verdict, unless the interval reaches a grade with a worse one."""
        if "good_area_percent" not in estimates:
            return None, None
        percent, low, high = _get_ends(estimates["good_area_percent"])
        scale = self.model.grader.scale
        verdict = scale.get_band_by_area(percent).verdict
        if get_worst_verdict(band.verdict for band in scale.get_bands_between(low, high)) == verdict:
            return verdict, None
        return "inconclusive", f"{estimates['grade'].cause} Measure more fields."

    def describe_method(self) -> list[str]:
        return [GRADING_METHOD, *super().describe_method()]

    def build_sections(self, result: RunResult, read_file: Callable[[str], bytes]) -> list[Section]:
        grader = self.model.grader
        notes = [Notice([f"In training: {note}" for note in grader.record.notes])] if grader.record.notes else []
        model_section = Section(
            "Grade scale and model", [build_scale_table(grader.scale), " ".join(describe_grader(grader)), *notes]
        )
        return [*super().build_sections(result, read_file), model_section]


def _get_ends(good_area: Estimate) -> tuple[float, float, float]:
    low, high = good_area.interval or (good_area.number, good_area.number)
    return good_area.number or 0, low or 0, high or 0


def _measure_particles(image: Micrograph, segmentation: Segmentation) -> Measurement:
    """An image with no grains still shows its particles."""
    cause = "With no grains there is no grade."
    if (impurities := segmentation.pictures.get("impurities")) is None:
        raise NotMeasurableError(cause)
    particles = (impurities == 0).view(np.uint8)
    count, share = cv2.connectedComponents(particles)[0] - 1, np.count_nonzero(particles) / image.get_valid_mask().sum()
    overlay = Overlay(
        particles, [("particle", palette.BAD)], outline=palette.BAD, counted=image.valid, has_background=True
    )
    return Measurement(
        {}, overlay, warnings=[f"It has {count:,} particles, which cover {share:.2%} of its area."], cause=cause
    )


run_grade = make_run_function(
    GradeAnalysis,
    positional=["model"],
    example="""
    >>> _ = nital.write_simulated("aluminium", "alloy", 2, (256, 320))
    >>> model = nital.train_grade("alloy/images", "alloy/points.csv", classifier="lr-l2")
    >>> nital.run_grade("alloy/images", model).specimens[0].grade in "ABCDE"
    True
    """,
)
