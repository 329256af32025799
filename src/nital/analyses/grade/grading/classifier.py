"""Telling good grains from bad: chosen features, one of the paper's models, and its calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nital.analyses.grade.grading.features import GREY_FEATURES, GrainFeatures, get_feature_columns
from nital.analyses.grade.grading.good_area import Calibration, GoodArea, estimate_good_area
from nital.analyses.grade.grading.labelled import LabelledGrains
from nital.analyses.grade.grading.validation import cross_validate
from nital.errors import NitalError
from nital.learning.model_file import Member
from nital.learning.selection import select_features
from nital.learning.two_class import TwoClassModel

MIN_LABELS_PER_CLASS = 10
_CALIBRATION_FOLDS = 5
_FEW_LABELS_FEATURES = ("brightness", "impurities_percentage")  # what the paper's experts went by


@dataclass(frozen=True, eq=False)
class GrainClassifier:
    """`calibration` is None where there were too few labels to fit one."""

    features: tuple[str, ...]
    model: TwoClassModel
    calibration: Calibration | None

    def predict_good_area(self, grains: GrainFeatures) -> GoodArea:
        probabilities = self.model.predict_proba(grains.table[:, get_feature_columns(self.features)])[:, 1]
        return estimate_good_area(probabilities, grains.areas_px, self.calibration)

    def serialize(self) -> tuple[dict[str, Any], dict[str, Member]]:
        calibration = self.calibration and self.calibration.model_dump()
        settings = {"features": self.features, "model": self.model.get_params(), "calibration": calibration}
        return settings, dict(self.model.serialize())

    @staticmethod
    def deserialize(settings: Mapping[str, Any], members: Mapping[str, Member]) -> GrainClassifier:
        features = tuple(settings["features"])
        model = TwoClassModel(**settings["model"]).deserialize(members, len(get_feature_columns(features)))
        calibration = settings["calibration"]
        return GrainClassifier(features, model, None if calibration is None else Calibration(**calibration))


def fit_classifier(
    grains: LabelledGrains, name: str, columns: Sequence[int] | None = None, seed: int = 0
) -> GrainClassifier:
    """With `columns` None, the features are selected by the paper's three steps."""
    if columns is None:
        columns = get_default_columns(grains) or select_features(grains.table, grains.good, seed).kept
    model = TwoClassModel(name, random_state=seed).fit(grains.table[:, columns], grains.good)
    if np.ptp(model.predict_proba(grains.table[:, columns])[:, 1]) == 0:
        raise NitalError(
            f"{name} learnt nothing from {len(grains)} grains: it gives them all one probability. "
            "Click more grains, or choose other features or a simpler classifier, such as lr-l2."
        )
    calibration = None
    if grains.minority_count >= MIN_LABELS_PER_CLASS and (folds := grains.split_folds(_CALIBRATION_FOLDS)):
        held_out = cross_validate(grains.table, grains.good, folds, [name], columns, seed=seed, task="Calibrating")[
            name
        ]
        calibration = Calibration.fit(held_out.probabilities, held_out.good)
    return GrainClassifier(tuple(GREY_FEATURES[column] for column in columns), model, calibration)


def get_default_columns(grains: LabelledGrains) -> tuple[int, ...] | None:
    """Fixed features where the labels are too few to select any; otherwise None."""
    return get_feature_columns(_FEW_LABELS_FEATURES) if grains.minority_count < MIN_LABELS_PER_CLASS else None
