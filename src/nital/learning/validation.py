"""Scores from a confusion matrix, and splits that keep related samples together. Classes count from 0."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

type Split = tuple[np.ndarray, np.ndarray]
"""Indices of the training samples and of the held-out ones."""


def compute_confusion_matrix(
    truth: np.ndarray, predicted: np.ndarray, n: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """(n, n) counts or summed weights: rows are the true classes, columns the predicted ones."""
    cells = np.ravel(truth).astype(np.intp) * n + np.ravel(predicted)
    return np.bincount(cells, None if weights is None else np.ravel(weights), n * n).reshape(n, n)


@dataclass(frozen=True)
class Scores:
    """Shares from 0 to 1. Means run over the classes that occur in the truth; the others' `iou` is None.

    `precision` and `recall` are means over classes, and `f_measure` is their harmonic mean.
    """

    confusion: tuple[tuple[float, ...], ...]
    accuracy: float
    precision: float
    recall: float
    f_measure: float
    iou: tuple[float | None, ...]
    mean_iou: float

    @classmethod
    def from_confusion(cls, confusion: np.ndarray) -> Self:
        hits, true, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
        present = true > 0
        if not present.any():
            raise ValueError("there are no samples to score")
        precision = float(_divide_or_zero(hits, predicted)[present].mean())
        recall = float(_divide_or_zero(hits, true)[present].mean())
        iou = _divide_or_zero(hits, true + predicted - hits)
        return cls(
            confusion=tuple(map(tuple, confusion.tolist())),
            accuracy=float(hits.sum() / true.sum()),
            precision=precision,
            recall=recall,
            f_measure=2 * precision * recall / (precision + recall) if recall else 0.0,
            iou=tuple(float(value) if seen else None for value, seen in zip(iou, present, strict=True)),
            mean_iou=float(iou[present].mean()),
        )

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`, through JSON."""
        return cls.from_confusion(np.array(stored["confusion"]))


def split_group_folds(groups: np.ndarray, classes: np.ndarray, folds: int) -> list[Split]:
    """At most `folds` splits that hold out whole groups, with each class spread over them as evenly as groups allow.

    Every training part has every class: a class that only one fold holds stays in training and is never scored.
    The list is empty when nothing can be held out.
    """
    group_names, group = np.unique(groups, return_inverse=True)
    class_names, label = np.unique(classes, return_inverse=True)
    shares = np.zeros((len(group_names), len(class_names)))
    np.add.at(shares, (group, label), 1)
    shares /= shares.sum(0)
    filled = np.zeros((min(folds, len(shares)), len(class_names)))
    fold_of = np.empty(len(shares), np.intp)
    for index in np.argsort(-shares.max(1), kind="stable"):
        fold_of[index] = np.lexsort((filled.sum(1), filled @ shares[index]))[0]
        filled[fold_of[index]] += shares[index]
    testable = ((filled > 0).sum(0) > 1)[label]
    masks = [(fold_of[group] == fold) & testable for fold in range(len(filled))]
    return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks if mask.any()]


def split_randomly(classes: np.ndarray, test_share: float = 0.2, seed: int = 0) -> Split:
    """The papers' 80:20 split: that share of each class at random, whichever image it comes from."""
    random = np.random.default_rng(seed)
    held_out = np.zeros(len(classes), bool)
    for label in np.unique(classes):
        members = random.permutation(np.flatnonzero(classes == label))
        held_out[members[: min(max(1, round(test_share * len(members))), len(members) - 1)]] = True
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def _divide_or_zero(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)
