"""ReliefF feature weights (Kononenko 1994; equation 18 of the steel paper)."""

import math
from typing import Literal

import numpy as np

Instances = Literal["all", "paper"]


def compute_relieff_weights(
    table: np.ndarray, classes: np.ndarray, neighbours: int = 10, instances: Instances = "all", seed: int = 0
) -> np.ndarray:
    """From -1 to 1 for each column: how much more it differs between near samples of two classes than of one.

    Features are scaled to their range, and nearness is by Manhattan distance. `instances="paper"` visits only the root
    of the sample count, at random, which ranks erratically.
    """
    from scipy.spatial.distance import cdist

    span = np.ptp(table, axis=0)
    scaled = (np.asarray(table, np.float64) - table.min(0)) / np.where(span > 0, span, 1)
    _, labels, counts = np.unique(classes, return_inverse=True, return_counts=True)
    visited = np.arange(len(labels))
    if instances == "paper":
        visited = np.random.default_rng(seed).choice(visited, math.ceil(math.sqrt(len(labels))), replace=False)

    weights = np.zeros(table.shape[1])
    for own in np.unique(labels[visited]):
        here = visited[labels[visited] == own]
        for other, count in enumerate(counts):
            k = min(neighbours, count - (other == own))
            if k == 0:
                continue
            members = np.flatnonzero(labels == other)
            distances = cdist(scaled[here], scaled[members], "cityblock")
            if other == own:
                distances[np.arange(len(here)), np.searchsorted(members, here)] = np.inf
            nearest = members[np.argpartition(distances, k - 1, axis=1)[:, :k]]
            gaps = np.abs(scaled[here, None] - scaled[nearest]).mean(1).sum(0)
            weights += -gaps if other == own else gaps * count / (len(labels) - counts[own])
    return weights / len(visited)
