"""The aluminium paper's feature selection: by the trees' importances, then by variance, then by correlation."""

from dataclasses import dataclass

import numpy as np

from nital.learning.paper_models import fit_estimator

RANKERS = ("rf-100", "xgboost", "gbdt", "tree")
DROPPED_SHARE = 0.2  # the paper drops 3 of its 15
MIN_DEVIATION = 0.03  # of a feature scaled to run from 0 to 1
MAX_CORRELATION = 0.95


@dataclass(frozen=True, eq=False)
class Selection:
    """`kept` lists columns, most important first. `dropped` gives each other column's step, and its rival if any."""

    ranks: np.ndarray
    deviations: np.ndarray
    correlations: np.ndarray
    kept: tuple[int, ...]
    dropped: dict[int, tuple[str, int | None]]


def select_features(table: np.ndarray, labels: np.ndarray, seed: int = 0) -> Selection:
    """`ranks` is (features, rankers), with 1 for the most important."""
    from scipy.stats import rankdata

    importances = [fit_estimator(name, table, labels, seed).feature_importances_ for name in RANKERS]
    ranks = rankdata(-np.nan_to_num(np.column_stack(importances)), axis=0)
    order = np.argsort(ranks.mean(1), kind="stable").tolist()
    span, spread = np.ptp(table, axis=0), table.std(0)
    deviations = np.divide(spread, span, out=np.zeros(len(span)), where=span > 0)
    scores = np.divide(table - table.mean(0), spread, out=np.zeros(table.shape), where=span > 0)
    correlations = scores.T @ scores / len(table)

    kept: list[int] = []
    dropped: dict[int, tuple[str, int | None]] = {}
    for rank, column in enumerate(order):
        rival = max(kept, key=lambda other: abs(correlations[column, other]), default=None)
        if rank >= len(order) - int(DROPPED_SHARE * len(order)):
            dropped[column] = "importance", None
        elif deviations[column] < MIN_DEVIATION and rank > 0:
            dropped[column] = "variance", None
        elif rival is not None and abs(correlations[column, rival]) > MAX_CORRELATION:
            dropped[column] = "correlation", rival
        else:
            kept.append(column)
    return Selection(ranks, deviations, correlations, tuple(kept), dropped)
