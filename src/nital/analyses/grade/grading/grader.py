"""From a field's grain features to its grade."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nital.analyses.grade.grading.classifier import MIN_LABELS_PER_CLASS, GrainClassifier
from nital.analyses.grade.grading.exposure import Exposure
from nital.analyses.grade.grading.features import GrainFeatures
from nital.analyses.grade.grading.gloss import GlossAgreement, GlossCurve
from nital.analyses.grade.grading.good_area import GoodArea
from nital.analyses.grade.grading.scale import Band, GradeScale
from nital.analyses.grade.grading.validation import GrainScores
from nital.learning.model_file import Member
from nital.settings import Settings


class TrainingRecord(Settings):
    """Training provenance. Without clicks it was fitted to gloss alone. Scores are None if nothing was held out."""

    images: int
    good_clicks: int
    bad_clicks: int
    gloss_readings: int
    scores: GrainScores | None = None
    gloss_agreement: GlossAgreement | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class FieldGrade:
    """The arrays of `area` have a row for each of `grains`."""

    grains: GrainFeatures
    area: GoodArea
    band: Band
    predicted_gloss_gu: float | None
    warnings: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Grader:
    """`gloss_curve` is None unless it was trained with gloss readings."""

    classifier: GrainClassifier
    scale: GradeScale
    gloss_curve: GlossCurve | None
    exposure: Exposure
    record: TrainingRecord

    def grade(self, grains: GrainFeatures) -> FieldGrade | None:
        """None where there are no grains."""
        if not len(grains):
            return None
        area = self.classifier.predict_good_area(grains)
        warnings = self.exposure.check_field(grains) + self.check_interval(*area.interval_percent)
        if self.classifier.calibration is None:
            warnings += (
                f"The model is provisional, and the interval leaves out its own error. "
                f"Click at least {MIN_LABELS_PER_CLASS} "
                "good and as many bad grains, in several images.",
            )
        gloss = None if self.gloss_curve is None else float(self.gloss_curve.predict_gloss(area.percent))
        return FieldGrade(grains, area, self.scale.get_band_by_area(area.percent), gloss, warnings)

    def check_interval(self, low_percent: float, high_percent: float) -> tuple[str, ...]:
        bands = self.scale.get_bands_between(low_percent, high_percent)
        if len(bands) == 1:
            return ()
        best, *_, worst = (f"{band.name} ({band.verdict})" for band in bands)
        grades = f"{best} or {worst}" if len(bands) == 2 else f"anywhere from {best} to {worst}"
        return (
            f"The good area's interval, {low_percent:.1f} to {high_percent:.1f}%, straddles a grade limit: "
            f"the grade may be {grades}.",
        )

    def serialize(self) -> tuple[dict[str, Any], dict[str, Member]]:
        classifier, members = self.classifier.serialize()
        parts = {name: getattr(self, name) for name in ("scale", "gloss_curve", "exposure", "record")}
        return {name: part and part.model_dump() for name, part in parts.items()} | {"classifier": classifier}, members

    @staticmethod
    def deserialize(settings: Mapping[str, Any], members: Mapping[str, Member]) -> Grader:
        return Grader(
            GrainClassifier.deserialize(settings["classifier"], members),
            GradeScale(**settings["scale"]),
            None if settings["gloss_curve"] is None else GlossCurve(**settings["gloss_curve"]),
            Exposure(**settings["exposure"]),
            TrainingRecord(**settings["record"]),
        )
