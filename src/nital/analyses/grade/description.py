"""A grade model in words, for the report and the terminal."""

from nital.analyses.grade.grading.grader import Grader
from nital.analyses.grade.grading.scale import GradeScale
from nital.learning.model_names import TITLES
from nital.report.formatting import make_badge
from nital.report.page import Table

GRADING_METHOD = (
    "Each grain is model-labelled good or bad from the grey values and particles inside it. The good area is the good "
    "grains' share of all grain area, cut grains included. One field's 95% interval covers the chance of which grains "
    "it shows and the model's uncertainty about them, but not a change of etch or exposure. "
    "The verdict is the grade's, or inconclusive "
    "if the interval reaches a grade with a worse verdict."
)


def describe_grader(grader: Grader) -> list[str]:
    record, classifier = grader.record, grader.classifier
    sources = [f"{record.good_clicks:,} good and {record.bad_clicks:,} bad grains"] if record.good_clicks else []
    sources += [f"{record.gloss_readings:,} gloss readings"] if record.gloss_readings else []
    lines = [
        f"{TITLES[classifier.model.name]} on {', '.join(classifier.features)}.",
        f"Trained on {' and '.join(sources)} in {record.images:,} image(s).",
    ]
    if scores := record.scores:
        lines.append(
            f"Held out in {scores.folds} folds: accuracy {scores.accuracy:.1%}, good recall {scores.good_recall:.1%}, "
            f"bad recall {scores.bad_recall:.1%}, AUC {scores.auc:.3f}."
        )
    if gloss := record.gloss_agreement:
        lines.append(
            f"Against the gloss of {gloss.images} held-out images: RMS error {gloss.rms_error_gu:.1f} GU, "
            f"the same grade for {gloss.same_grade:.0%}, within one grade for {gloss.within_one_grade:.0%}, "
            f"{gloss.false_passes} false pass(es)."
        )
    limits = (f"{band.name} from {band.from_area_percent:.3g}%" for band in grader.scale.grades[:-1])
    return [*lines, f"Good area: {', '.join(limits)}."]


def build_scale_table(scale: GradeScale) -> Table:
    rows = [[band.name, band.from_area_percent, band.from_gloss_gu, make_badge(band.verdict)] for band in scale.grades]
    return Table(["Grade", "Good area from, %", "Gloss limit, GU", "Verdict"], rows)
