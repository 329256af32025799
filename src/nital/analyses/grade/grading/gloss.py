"""The link between good area and gloss, and learning which grains are good from gloss readings alone."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from nital.analyses.grade.grading.labelled import GrainField
from nital.analyses.grade.grading.scale import GradeScale
from nital.errors import NitalError
from nital.learning.activations import sigmoid
from nital.settings import Settings

MIN_READING_COUNT = 5
_MAX_GRAINS_PER_FIELD = 1000
_MAX_LABEL_COUNT = 3000
_RIDGE = 1.0
_SHARE_SIGMA = 0.03  # about what a gloss meter's own scatter amounts to


class GlossCurve(Settings):
    """Gloss against good area: straight between these rising points, and on beyond the outer ones."""

    areas_percent: tuple[float, ...] = Field(min_length=2)
    gloss_gu: tuple[float, ...]

    @model_validator(mode="after")
    def _check_monotonic(self) -> Self:
        points = pairwise(zip(self.areas_percent, self.gloss_gu, strict=True))
        if not all(low[0] < high[0] and low[1] < high[1] for low, high in points):
            raise ValueError("gloss must rise with the good area")
        return self

    @staticmethod
    def from_scale(scale: GradeScale) -> GlossCurve:
        areas, gloss = scale.area_limits[::-1], scale.gloss_limits[::-1]
        if not gloss:
            raise NitalError("The grade scale has no gloss limits to fit to. Add from_gloss_gu to its grades.")
        if len(gloss) == 1:  # one limit gives no slope, so start from the paper's
            areas, gloss = [areas[0], areas[0] + 50], [gloss[0], gloss[0] + 90]
        return GlossCurve(areas_percent=tuple(areas), gloss_gu=tuple(gloss))

    def predict_gloss(self, areas_percent: np.ndarray | float) -> np.ndarray:
        return _interpolate_linear(areas_percent, self.areas_percent, self.gloss_gu)

    def predict_area(self, gloss_gu: np.ndarray | float) -> np.ndarray:
        return _interpolate_linear(gloss_gu, self.gloss_gu, self.areas_percent)

    def fit_to_readings(self, areas_percent: np.ndarray, gloss_gu: np.ndarray) -> GlossCurve:
        """This curve shifted and stretched in gloss, by least squares. Its shape would take many more readings."""
        expected = self.predict_gloss(areas_percent)
        covariance = np.cov(expected, gloss_gu)
        if covariance[0, 1] <= 1e-9:
            raise NitalError(
                "Gloss does not rise with the good area in these images, so no limits can be fitted. "
                "Check the readings and the labels, and include images of several grades."
            )
        gloss = gloss_gu.mean() + (np.array(self.gloss_gu) - expected.mean()) * covariance[0, 1] / covariance[0, 0]
        return GlossCurve(areas_percent=self.areas_percent, gloss_gu=gloss.tolist())


class GlossAgreement(Settings):
    """Predicted against measured gloss, for images that took no part in training or in fitting the limits."""

    images: int
    rms_error_gu: float
    same_grade: float
    within_one_grade: float
    false_passes: int

    @staticmethod
    def from_predictions(predicted_gu: np.ndarray, measured_gu: np.ndarray, scale: GradeScale) -> GlossAgreement:
        pairs = [
            (scale.get_band_by_gloss(predicted), scale.get_band_by_gloss(true))
            for predicted, true in zip(predicted_gu, measured_gu, strict=True)
        ]
        steps = np.array([abs(scale.grades.index(predicted) - scale.grades.index(true)) for predicted, true in pairs])
        return GlossAgreement(
            images=len(pairs),
            rms_error_gu=float(np.sqrt(np.mean((predicted_gu - measured_gu) ** 2))),
            same_grade=float(np.mean(steps == 0)),
            within_one_grade=float(np.mean(steps <= 1)),
            false_passes=sum(predicted.verdict == "pass" and true.verdict != "pass" for predicted, true in pairs),
        )


def get_gloss_readings(fields: Sequence[GrainField]) -> np.ndarray:
    return np.array([field.gloss_gu for field in fields], np.float64)


def matches_scale(gloss_gu: np.ndarray, curve: GlossCurve) -> bool:
    """Whether the readings stand for possible areas on this curve, as they need not for another alloy or meter."""
    return bool(np.mean(np.abs(curve.predict_area(gloss_gu) - 50) > 52) <= 0.25)


def label_from_gloss(fields: Sequence[GrainField], curve: GlossCurve, columns: Sequence[int]) -> list[GrainField]:
    """The fields with their grains model-labelled, so that each has the good area that its gloss stands for.

    A logistic model of a grain is fitted to those shares, and each field's best-scoring grains are labelled good.
    """
    gloss = get_gloss_readings(fields)
    if np.ptp(gloss) == 0:
        raise NitalError(f"Every gloss reading is {gloss[0]:g}, so there is nothing to learn. Include several grades.")
    if matches_scale(gloss, curve):
        shares = (curve.predict_area(gloss) / 100).clip(0.02, 0.98)
    else:
        shares = np.interp(gloss, [gloss.min(), gloss.max()], [0.1, 0.9])
    rows = [_select_informative_rows(field.features.areas_px) for field in fields]
    table = np.vstack(
        [field.features.table[field_rows][:, columns] for field, field_rows in zip(fields, rows, strict=True)]
    )
    table = (table - table.mean(0)) / table.std(0).clip(1e-9)
    areas = [field.features.areas_px[field_rows] for field, field_rows in zip(fields, rows, strict=True)]
    weights, image = (
        np.concatenate([part / part.sum() for part in areas]),
        np.repeat(range(len(rows)), list(map(len, rows))),
    )

    order = np.lexsort((-_fit_to_shares(table, weights, image, shares), image))
    good = np.empty(len(order), bool)
    good[order] = np.cumsum(weights[order]) - image - weights[order] / 2 < shares[image]  # an image's weights sum to 1
    if good.all() or not good.any():
        raise NitalError("The images hold too few grains to learn from gloss alone. Use larger fields.")
    step, labelled = len(good) // _MAX_LABEL_COUNT + 1, []
    for index, (field, field_rows) in enumerate(zip(fields, rows, strict=True)):
        verdicts = zip(field.features.numbers[field_rows].tolist(), good[image == index].tolist(), strict=True)
        labelled.append(replace(field, good=dict(list(verdicts)[::step])))
    return labelled


def _select_informative_rows(areas_px: np.ndarray) -> np.ndarray:
    """Slivers have noisy features and next to no area."""
    rows = np.flatnonzero(areas_px >= np.median(areas_px) / 4)
    return rows[:: len(rows) // _MAX_GRAINS_PER_FIELD + 1]


def _fit_to_shares(table: np.ndarray, weights: np.ndarray, image: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each grain's log odds, such that every image's weighted mean probability comes near its share."""
    from scipy.optimize import minimize

    design = np.column_stack([table, np.ones(len(table))])
    ridge = np.append(np.full(table.shape[1], _RIDGE), 0)

    def compute_loss(terms: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = sigmoid(design @ terms)
        errors = (np.bincount(image, weights * probabilities) - shares) / _SHARE_SIGMA
        slopes = errors[image] / _SHARE_SIGMA * weights * probabilities * (1 - probabilities)
        return (errors @ errors + ridge @ terms**2) / 2, slopes @ design + ridge * terms

    return design @ minimize(compute_loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B").x


def _interpolate_linear(x: np.ndarray | float, xs: Sequence[float], ys: Sequence[float]) -> np.ndarray:
    beyond = x - np.clip(x, xs[0], xs[-1])
    return np.interp(x, xs, ys) + beyond * (ys[-1] - ys[0]) / (xs[-1] - xs[0])
