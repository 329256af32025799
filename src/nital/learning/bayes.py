"""Classifiers that apply Bayes' rule to fitted densities: naive Bayes and linear discriminant analysis."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nital.errors import NitalError
from nital.learning.classifier import Classifier, State, fit_standardisation, standardise_columns, validate_floats
from nital.learning.model_file import Member

_MIN_DEVIATION = 1e-3  # of a standardised feature within a class; flat windows would otherwise give a spike
_WEIBULL_GAP = 0.5  # deviations between the shifted origin and the lowest training value


@dataclass(eq=False)
class _BayesRule(Classifier):
    """Sums feature by feature, because a matrix product would round differently for different sample counts."""

    @abstractmethod
    def _compute_log_likelihood(self, feature: int, values: np.ndarray) -> np.ndarray:
        """(classes, samples): what one standardised feature adds to the log posterior."""

    def _compute_log_posteriors(self, columns: np.ndarray) -> np.ndarray:
        total = np.repeat(self.state_["bias"][:, None], columns.shape[1], axis=1)
        for feature, values in enumerate(standardise_columns(columns, self.state_)):
            total += self._compute_log_likelihood(feature, values)
        return total

    def _predict_indices(self, columns: np.ndarray) -> np.ndarray:
        return self._compute_log_posteriors(columns).argmax(0)

    def _compute_probabilities(self, columns: np.ndarray) -> np.ndarray:
        scores = self._compute_log_posteriors(columns)
        odds = np.exp(scores - scores.max(0))
        return odds / sum(odds)

    def _validate_tables(self, members: Mapping[str, Member], *names: str) -> State:
        features, classes = self.n_features_in_, len(self.classes_)
        tables = dict.fromkeys(names, (features, classes))
        return validate_floats(members, centre=(features,), scale=(features,), bias=(classes,), **tables)


@dataclass(eq=False)
class NaiveBayes(_BayesRule):
    """Independent features, each with a normal or a Weibull density in each class, fitted by maximum likelihood."""

    density: Literal["normal", "weibull"] = "normal"

    def _fit_state(self, columns: np.ndarray, labels: np.ndarray) -> State:
        state, groups, bias = _split_by_class(columns, labels)
        if self.density == "normal":
            mean = np.column_stack([group.mean(1) for group in groups])
            spread = np.column_stack([group.std(1) for group in groups]).clip(_MIN_DEVIATION)
            return state | _to_float_arrays(mean=mean, curvature=-0.5 / spread**2, bias=bias - np.log(spread).sum(0))
        if self.density != "weibull":
            raise NitalError(f"The density must be 'normal' or 'weibull', but is {self.density!r}.")
        origin = np.min([group.min(1) for group in groups], axis=0) - _WEIBULL_GAP
        shape, log_scale = np.stack([fit_weibull(group - origin[:, None]) for group in groups], axis=2)
        return state | _to_float_arrays(
            origin=origin, shape=shape, log_scale=log_scale, bias=bias + np.log(shape).sum(0)
        )

    def _validate_state(self, members: Mapping[str, Member]) -> State:
        if self.density == "normal":
            return self._validate_tables(members, "mean", "curvature")
        origin = validate_floats(members, origin=(self.n_features_in_,))
        return self._validate_tables(members, "shape", "log_scale") | origin

    def _compute_log_likelihood(self, feature: int, values: np.ndarray) -> np.ndarray:
        state = self.state_
        if self.density == "normal":
            return np.square(values - state["mean"][feature, :, None]) * state["curvature"][feature, :, None]
        logs = np.log(np.maximum(values - state["origin"][feature], _MIN_DEVIATION))
        power = (logs - state["log_scale"][feature, :, None]) * state["shape"][feature, :, None]
        power = np.minimum(power, 60 + power * 1e-4)  # far beyond every class, keep their order without overflowing
        return power - np.exp(power)  # the density's factor 1/x is the same for every class


@dataclass(eq=False)
class LinearDiscriminant(_BayesRule):
    """Normal classes with one pooled covariance, which `shrinkage` keeps invertible where features are collinear."""

    shrinkage: float = 1e-4

    def _fit_state(self, columns: np.ndarray, labels: np.ndarray) -> State:
        state, groups, bias = _split_by_class(columns, labels)
        means = np.column_stack([group.mean(1) for group in groups])
        residuals = np.hstack([group - group.mean(1, keepdims=True) for group in groups])
        pooled = residuals @ residuals.T / max(1, len(labels) - len(groups))
        weights = np.linalg.solve((1 - self.shrinkage) * pooled + self.shrinkage * np.eye(len(pooled)), means)
        return state | _to_float_arrays(weights=weights, bias=bias - 0.5 * (means * weights).sum(0))

    def _validate_state(self, members: Mapping[str, Member]) -> State:
        return self._validate_tables(members, "weights")

    def _compute_log_likelihood(self, feature: int, values: np.ndarray) -> np.ndarray:
        return values * self.state_["weights"][feature, :, None]


def fit_weibull(values: np.ndarray) -> np.ndarray:
    """The most likely shape and log of the scale for each row of positive values, by Newton's method."""
    logs = np.log(values)
    top = logs.max(1)
    logs = logs - top[:, None]
    shape = 1.28 / logs.std(1).clip(_MIN_DEVIATION)  # the log of a Weibull variable has deviation π / (shape √6)
    for _ in range(8):
        weights = np.exp(shape[:, None] * logs)
        weights /= weights.sum(1, keepdims=True)
        mean = (weights * logs).sum(1)
        variance = (weights * logs**2).sum(1) - mean**2
        step = (mean - logs.mean(1) - 1 / shape) / (shape * variance + 1 / shape)
        shape = np.minimum(shape * np.exp(-step.clip(-1, 1)), 1 / _MIN_DEVIATION)
    return np.array([shape, top + np.log(np.exp(shape[:, None] * logs).mean(1)) / shape])


def _split_by_class(columns: np.ndarray, labels: np.ndarray) -> tuple[State, list[np.ndarray], np.ndarray]:
    """The standardisation, each class's standardised columns, and the log priors."""
    state = fit_standardisation(columns)
    scaled = standardise_columns(columns, state).astype(np.float64)
    counts = np.bincount(labels)
    return state, [scaled[:, labels == label] for label in range(len(counts))], np.log(counts / len(labels))


def _to_float_arrays(**arrays: np.ndarray) -> State:
    return {name: array.astype(np.float32) for name, array in arrays.items()}
