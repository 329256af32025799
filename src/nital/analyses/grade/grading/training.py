"""From measured fields with clicks, gloss readings or both, to a grader. Nothing here reads a file."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from nital.analyses.grade.grading.classifier import (
    MIN_LABELS_PER_CLASS,
    GrainClassifier,
    fit_classifier,
    get_default_columns,
)
from nital.analyses.grade.grading.exposure import Exposure
from nital.analyses.grade.grading.features import GREY_FEATURES, PAPER_SELECTION, get_feature_columns
from nital.analyses.grade.grading.gloss import (
    MIN_READING_COUNT,
    GlossAgreement,
    GlossCurve,
    get_gloss_readings,
    label_from_gloss,
    matches_scale,
)
from nital.analyses.grade.grading.grader import Grader, TrainingRecord
from nital.analyses.grade.grading.labelled import GrainField, LabelledGrains
from nital.analyses.grade.grading.scale import PAPER_SCALE, GradeScale
from nital.analyses.grade.grading.validation import (
    GrainScores,
    cross_validate_by_image,
    describe_validation,
    select_best_model,
)
from nital.errors import NitalError
from nital.learning.model_names import MODEL_NAMES
from nital.learning.two_class import check_model_name
from nital.parallel import map_in_threads
from nital.progress import track_progress
from nital.settings import Settings

BEST = "best"
_MIN_LABELS_FOR_TREES = 50  # on simulated fields, XGBoost draws level with logistic regression here
_GLOSS_FOLDS = 5
_FEATURE_PRESETS = {"paper": PAPER_SELECTION, "all": GREY_FEATURES}


class GradeOptions(Settings):
    """`classifier` is one of `MODEL_NAMES` or "best". None means XGBoost, or logistic regression for few labels.

    `features` lists names, or is ("paper",) or ("all",). None selects them by the paper's three steps.
    """

    classifier: str | None = None
    features: Sequence[str] | None = None
    scale: GradeScale = PAPER_SCALE
    seed: int = Field(default=0, ge=0, lt=2**32)

    def model_post_init(self, _: object) -> None:
        if self.classifier not in (None, BEST):
            check_model_name(str(self.classifier))
        self.get_columns()

    def get_columns(self) -> tuple[int, ...] | None:
        if self.features is None:
            return None
        return get_feature_columns(_FEATURE_PRESETS.get(",".join(self.features), self.features))


def fit_grader(fields: Sequence[GrainField], options: GradeOptions | None = None, validate: bool = True) -> Grader:
    """Learn from the clicks, or from gloss where there are none. Gloss readings also fit the scale's area limits.

    `validate=False` skips the held-out scores, which take most of the time. The grader's answers are the same.
    """
    options = options or GradeOptions()
    fields = [field for field in fields if len(field.features)]
    glossy = [field for field in fields if field.gloss_gu is not None]
    clicks = [good for field in fields for good in field.good.values()]
    if 0 < len(glossy) < MIN_READING_COUNT:
        raise NitalError(
            f"Gloss needs readings for at least {MIN_READING_COUNT} images with grains, but found {len(glossy)}."
        )
    grains = _collect_labelled_grains(fields, options)
    columns = options.get_columns() or get_default_columns(grains)
    name, scores, notes = _choose_classifier(grains, options, columns, validate, bool(clicks))
    classifier = fit_classifier(grains, name, columns, options.seed)

    scale, curve, agreement = options.scale, None, None
    if glossy:
        curve = _fit_curve(classifier, glossy, scale)
        scale = scale.with_area_limits(curve.predict_area(np.array(scale.gloss_limits)).tolist())
        agreement = _compute_held_out_agreement(fields, name, options) if validate else None
        notes += _list_gloss_notes(get_gloss_readings(glossy), options.scale, bool(clicks))
        if validate and agreement is None:
            notes.append("The images are too few or too alike to check the predicted gloss on held-out ones.")
    record = TrainingRecord(
        images=len(fields),
        good_clicks=sum(clicks),
        bad_clicks=len(clicks) - sum(clicks),
        gloss_readings=len(glossy),
        scores=scores,
        gloss_agreement=agreement,
        notes=tuple(notes),
    )
    return Grader(classifier, scale, curve, Exposure.from_fields([field.features for field in fields]), record)


def _collect_labelled_grains(fields: Sequence[GrainField], options: GradeOptions) -> LabelledGrains:
    glossy = [field for field in fields if field.gloss_gu is not None]
    if glossy and not any(field.good for field in fields):
        columns = options.get_columns() or get_feature_columns(GREY_FEATURES)
        fields = label_from_gloss(glossy, GlossCurve.from_scale(options.scale), columns)
    return LabelledGrains.from_fields(fields)


def _choose_classifier(
    grains: LabelledGrains, options: GradeOptions, columns: Sequence[int] | None, validate: bool, clicked: bool
) -> tuple[str, GrainScores | None, list[str]]:
    """The model's name, its leak-free scores, and what the user should know."""
    few = grains.minority_count < MIN_LABELS_PER_CLASS
    name, notes = options.classifier or ("lr-l2" if grains.minority_count < _MIN_LABELS_FOR_TREES else "xgboost"), []
    if few:
        notes.append(
            f"Only {grains.minority_count} grain(s) of the rarer kind are labelled, "
            f"and {MIN_LABELS_PER_CLASS} are needed to "
            "select features and calibrate. The model is provisional"
            + ("." if options.classifier else ", and is a logistic regression instead of XGBoost.")
        )
    elif not options.classifier and name != "xgboost":
        notes.append(
            f"With under {_MIN_LABELS_FOR_TREES} grains of the rarer kind, the model is a logistic regression, "
            "which needs "
            "fewer than XGBoost."
        )
    if name == BEST and not clicked:
        raise NitalError("The best classifier is chosen on clicked grains. Give --points, or name a classifier.")
    if not clicked or not (validate or name == BEST):
        return name, None, notes
    held_out = cross_validate_by_image(grains, MODEL_NAMES if name == BEST else [name], columns, options.seed)
    scores = {model: found.compute_scores() for model, found in held_out.items()}
    if name == BEST:
        name = select_best_model(scores) if scores else "lr-l2"
    if scores and scores[name].auc < 0.7:
        notes.append(f"The held-out AUC is only {scores[name].auc:.2f}, where chance gives 0.5. Check the labels.")
    return name, scores.get(name), notes + describe_validation(grains, scores[name].folds if scores else 0)


def _predict_areas_percent(classifier: GrainClassifier, fields: Sequence[GrainField]) -> np.ndarray:
    return np.array([classifier.predict_good_area(field.features).percent for field in fields])


def _fit_curve(classifier: GrainClassifier, glossy: Sequence[GrainField], scale: GradeScale) -> GlossCurve:
    return GlossCurve.from_scale(scale).fit_to_readings(
        _predict_areas_percent(classifier, glossy), get_gloss_readings(glossy)
    )


def _compute_held_out_agreement(
    fields: Sequence[GrainField], name: str, options: GradeOptions
) -> GlossAgreement | None:
    """Train again without each fifth of the readings' images, clicks included, and predict their gloss."""
    glossy = sorted((field for field in fields if field.gloss_gu is not None), key=lambda field: field.gloss_gu or 0)
    parts = [glossy[start::_GLOSS_FOLDS] for start in range(_GLOSS_FOLDS)]

    def predict(part: list[GrainField]) -> np.ndarray:
        rest = _collect_labelled_grains([field for field in fields if field not in part], options)
        classifier = fit_classifier(rest, name, options.get_columns(), options.seed)
        curve = _fit_curve(classifier, [field for field in glossy if field not in part], options.scale)
        return curve.predict_gloss(_predict_areas_percent(classifier, part))

    try:
        predicted = np.concatenate(
            list(track_progress(map_in_threads(predict, parts), "Checking against gloss", len(parts)))
        )
    except NitalError:
        return None
    return GlossAgreement.from_predictions(
        predicted, np.concatenate([get_gloss_readings(part) for part in parts]), options.scale
    )


def _list_gloss_notes(gloss_gu: np.ndarray, scale: GradeScale, clicked: bool) -> list[str]:
    notes = []
    if beyond := [f"{limit:g}" for limit in scale.gloss_limits if not gloss_gu.min() <= limit <= gloss_gu.max()]:
        notes.append(
            f"The readings run from {gloss_gu.min():g} to {gloss_gu.max():g} GU, so the area limits for "
            f"{', '.join(beyond)} GU are extrapolated. Add such specimens, or give your own gloss bands with --scale."
        )
    if not clicked and not matches_scale(gloss_gu, GlossCurve.from_scale(scale)):
        notes.append(
            "The readings lie off the scale, so the dullest image was taken as 10% good and the glossiest as 90%."
        )
    return notes
