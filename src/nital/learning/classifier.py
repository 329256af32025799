"""scikit-learn's estimator conventions, without importing it: that alone would double the start-up of a run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from nital.errors import NitalError
from nital.learning.model_file import Member, read_member_array

type State = dict[str, np.ndarray]


@dataclass(eq=False)
class Classifier(ABC):
    """A dataclass's fields are its parameters, and `state_` holds its fitted state as plain arrays.

    Subclasses work on float32 `columns` of shape (features, samples), the layout of texture maps, and give every
    sample the same answer whatever other samples come with it.
    """

    def fit(self, X: Any, y: Any) -> Self:
        columns = _to_columns(X)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if np.shape(y) != columns.shape[1:] or len(self.classes_) < 2:
            raise NitalError(
                f"Fitting needs one label a sample and two classes or more, but found {columns.shape[1]} samples, "
                f"labels of shape {np.shape(y)} and {len(self.classes_)} class(es)."
            )
        self.n_features_in_ = len(columns)
        self.state_ = self._fit_state(columns, labels)
        return self

    def predict(self, X: Any) -> np.ndarray:
        winners = self._predict_indices(self._validate_columns(X))
        return self.classes_[winners]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._compute_probabilities(self._validate_columns(X)).T

    def score(self, X: Any, y: Any) -> float:
        return float(np.mean(self.predict(X) == y))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise NitalError(f"{type(self).__name__} has no parameter {min(unknown)!r}.")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())

    def serialize(self) -> State:
        """Model file members. The classes must be whole numbers."""
        return {"classes": self.classes_.astype(np.int64), **self.state_}

    def deserialize(self, members: Mapping[str, Member], feature_count: int) -> Self:
        """Take what `stored` gave, refusing arrays that do not fit together."""
        self.classes_ = read_member_array(members, "classes", np.int64, (None,))
        if len(self.classes_) < 2 or (np.diff(self.classes_) <= 0).any():
            raise ValueError("the classifier should have two or more classes, in order")
        self.n_features_in_ = feature_count
        self.state_ = self._validate_state(members)
        return self

    @abstractmethod
    def _fit_state(self, columns: np.ndarray, labels: np.ndarray) -> State: ...

    @abstractmethod
    def _validate_state(self, members: Mapping[str, Member]) -> State: ...

    @abstractmethod
    def _compute_probabilities(self, columns: np.ndarray) -> np.ndarray:
        """(classes, samples)."""

    def _predict_indices(self, columns: np.ndarray) -> np.ndarray:
        return self._compute_probabilities(columns).argmax(0)

    def _validate_columns(self, X: Any) -> np.ndarray:
        if not hasattr(self, "state_"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call `fit` first.")
        columns = _to_columns(X)
        if len(columns) != self.n_features_in_:
            raise NitalError(
                f"X has {len(columns)} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input."
            )
        return columns


def fit_standardisation(columns: np.ndarray) -> State:
    """Each feature's `centre` and `scale`. A constant feature gets scale 1, so that it stays 0."""
    centre, spread = columns.mean(1, np.float64), columns.std(1, np.float64)
    scale = np.where(spread > 1e-6 * np.abs(centre), spread, 1)
    return {"centre": centre.astype(np.float32), "scale": scale.astype(np.float32)}


def standardise_columns(columns: np.ndarray, state: State) -> np.ndarray:
    return (columns - state["centre"][:, None]) / state["scale"][:, None]


def validate_floats(members: Mapping[str, Member], **shapes: tuple[int | None, ...]) -> State:
    state = {name: read_member_array(members, name, np.float32, shape) for name, shape in shapes.items()}
    if "scale" in state and (state["scale"] <= 0).any():
        raise ValueError("a feature's scale should be positive")
    return state


def _to_columns(X: Any) -> np.ndarray:
    table = np.asarray(X, np.float32)
    if table.ndim != 2 or table.shape[1] == 0:
        raise NitalError(
            f"X must be a table of shape (samples, features), but has shape {table.shape}. Reshape your data."
        )
    if not np.isfinite(table).all():
        raise NitalError("X must be finite, but holds NaN or infinity.")
    return np.ascontiguousarray(table.T)
