"""Any of the aluminium paper's models, with its scaling and SMOTE, as one classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nital.errors import NitalError
from nital.learning.classifier import Classifier, State, fit_standardisation, standardise_columns, validate_floats
from nital.learning.model_file import Member, add_prefix, strip_prefix
from nital.learning.model_names import MODEL_NAMES
from nital.learning.paper_models import fit_states
from nital.learning.scorers import predict_probability, validate_state

SMOTE_NEIGHBOURS = 5


@dataclass(eq=False)
class TwoClassModel(Classifier):
    """Standardises the features, balances the classes by SMOTE if `smote`, and fits the model of that `name`."""

    name: str = "xgboost"
    smote: bool = True
    random_state: int = 0

    def _fit_state(self, columns: np.ndarray, labels: np.ndarray) -> State:
        return _fit_together([self.name], columns, labels, self.smote, self.random_state)[self.name]

    def _validate_state(self, members: Mapping[str, Member]) -> State:
        if self.name not in MODEL_NAMES or len(self.classes_) != 2:
            raise ValueError(f"{self.name!r} is not a known model of two classes")
        count = self.n_features_in_
        state = validate_state(self.name, strip_prefix("model", members), count)
        return validate_floats(members, centre=(count,), scale=(count,)) | add_prefix("model", state)

    def _compute_probabilities(self, columns: np.ndarray) -> np.ndarray:
        table = np.ascontiguousarray(standardise_columns(columns, self.state_).T)
        second = predict_probability(self.name, strip_prefix("model", self.state_), table)
        return np.array([1 - second, second])


def fit_models(
    names: Sequence[str], table: np.ndarray, labels: np.ndarray, smote: bool = True, seed: int = 0
) -> dict[str, TwoClassModel]:
    """The same as fitting each alone to labels 0 and 1, but ensembles share their members' work."""
    states = _fit_together(names, np.ascontiguousarray(table.T, np.float32), labels.astype(np.intp), smote, seed)
    return {
        name: TwoClassModel(name, smote, seed).deserialize(
            {"classes": np.arange(2, dtype=np.int64), **state}, len(table.T)
        )
        for name, state in states.items()
    }


def oversample_minority(table: np.ndarray, labels: np.ndarray, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """SMOTE, with fewer neighbours where the rarer class has too few, and plain copies where it has one sample."""
    from imblearn.over_sampling import SMOTE, RandomOverSampler

    neighbours = min(SMOTE_NEIGHBOURS, int(np.bincount(labels).min()) - 1)
    sampler = SMOTE(k_neighbors=neighbours, random_state=seed) if neighbours else RandomOverSampler(random_state=seed)
    return sampler.fit_resample(table, labels)


def check_model_name(name: str) -> None:
    if name not in MODEL_NAMES:
        raise NitalError(f"There is no classifier {name!r}. Use one of {', '.join(MODEL_NAMES)}.")


def _fit_together(
    names: Sequence[str], columns: np.ndarray, labels: np.ndarray, smote: bool, seed: int
) -> dict[str, State]:
    for name in names:
        check_model_name(name)
    if labels.max() != 1:
        raise NitalError(f"These models tell two classes apart, but the labels have {labels.max() + 1}.")
    scaling = fit_standardisation(columns)
    table = np.ascontiguousarray(standardise_columns(columns, scaling).T)
    if smote:
        table, labels = oversample_minority(table, labels, seed)
    states = fit_states(names, table, labels, seed)
    return {name: scaling | add_prefix("model", state) for name, state in states.items()}
