"""Scoring grain classifiers. Leak-free means that selection, scaling and SMOTE never see the held-out grains."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nital.analyses.grade.grading.labelled import LabelledGrains
from nital.learning.selection import select_features
from nital.learning.two_class import fit_models
from nital.learning.validation import Split
from nital.parallel import get_thread_count, map_in_threads
from nital.progress import track_progress
from nital.settings import Settings

FOLDS = 10
_MAX_MODELS_IN_THREADS = 5


class GrainScores(Settings):
    """Shares from 0 to 1 over all held-out grains, and their standard deviations between folds."""

    accuracy: float
    good_recall: float
    bad_recall: float
    auc: float
    accuracy_sd: float | None = None
    good_recall_sd: float | None = None
    bad_recall_sd: float | None = None
    folds: int = 1

    @property
    def balanced_accuracy(self) -> float:
        return (self.good_recall + self.bad_recall) / 2


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each held-out grain's label, its probability of being good, and its fold."""

    good: np.ndarray
    probabilities: np.ndarray
    fold: np.ndarray

    def compute_scores(self) -> GrainScores:
        from sklearn.metrics import roc_auc_score

        right = (self.probabilities > 0.5) == self.good
        figures: dict[str, Any] = {}
        for name, among in {
            "accuracy": self.good >= 0,
            "good_recall": self.good == 1,
            "bad_recall": self.good == 0,
        }.items():
            by_fold = [right[among & (self.fold == fold)].mean() for fold in np.unique(self.fold[among])]
            figures[name] = float(right[among].mean())
            figures[f"{name}_sd"] = float(np.std(by_fold, ddof=1)) if len(by_fold) > 1 else None
        auc = float(roc_auc_score(self.good, self.probabilities))
        return GrainScores(**figures, auc=auc, folds=len(np.unique(self.fold)))

    def compute_roc(self) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates."""
        from sklearn.metrics import roc_curve

        return roc_curve(self.good, self.probabilities)[:2]


def cross_validate(
    table: np.ndarray,
    good: np.ndarray,
    splits: Sequence[Split],
    names: Sequence[str],
    columns: Sequence[int] | None,
    *,
    smote: bool = True,
    seed: int = 0,
    task: str = "Validating",
) -> dict[str, HeldOut]:
    """By model name. With `columns` None, features are selected anew in each training part."""

    def predict(split: Split) -> dict[str, np.ndarray]:
        train, test = split
        chosen = table[:, select_features(table[train], good[train], seed).kept if columns is None else columns]
        models = fit_models(names, chosen[train], good[train], smote, seed)
        return {name: model.predict_proba(chosen[test])[:, 1] for name, model in models.items()}

    if not splits:
        return {}
    spread = _map_in_processes if len(names) > _MAX_MODELS_IN_THREADS and len(splits) > 1 else map_in_threads
    found = list(track_progress(spread(predict, splits), task, len(splits)))
    truth = np.concatenate([good[test] for _, test in splits])
    fold = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
    return {name: HeldOut(truth, np.concatenate([part[name] for part in found]), fold) for name in names}


def _map_in_processes(function: Callable[[Split], Any], splits: Iterable[Split]) -> Iterator[Any]:
    """scikit-learn's networks and forests hold the GIL on tables this small, so threads would gain nothing."""
    from joblib import Parallel, delayed

    kind = "threads" if getattr(sys, "frozen", False) else "processes"  # a stand-alone program has no Python to start
    pool = Parallel(min(get_thread_count(), FOLDS), return_as="generator", prefer=kind)
    return pool(delayed(function)(split) for split in splits)


def cross_validate_by_image(
    grains: LabelledGrains, names: Sequence[str], columns: Sequence[int] | None, seed: int = 0
) -> dict[str, HeldOut]:
    """Up to ten folds that keep an image's grains together. Empty where the labels are too few for any."""
    return cross_validate(grains.table, grains.good, grains.split_folds(FOLDS), names, columns, seed=seed)


def select_best_model(scores: Mapping[str, GrainScores]) -> str:
    """By the mean of both recalls, which a model cannot win by calling every grain bad."""
    return max(scores, key=lambda name: (scores[name].balanced_accuracy, scores[name].auc))


def describe_validation(grains: LabelledGrains, fold_count: int) -> list[str]:
    if not fold_count:
        return [
            f"With {grains.minority_count} grain(s) of the rarer kind nothing could be held out. Click more of them."
        ]
    if not grains.can_hold_out_images:
        return [
            "Good or bad grains are labelled in one image only, so strips were held out instead of whole images. "
            "The scores are optimistic: label more images."
        ]
    if fold_count < FOLDS:
        return [f"{fold_count} images are labelled, so validation has {fold_count} folds instead of {FOLDS}."]
    return []
