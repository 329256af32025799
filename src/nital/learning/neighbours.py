"""Exact k-nearest-neighbour voting for very many queries at once.

The queries are split into ever smaller boxes. For a whole box, a training sample may be certainly among the k nearest,
certainly not, or still open, and only the open ones are passed down. Most boxes lie inside one class and are settled
while they still hold thousands of queries.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nital import limits
from nital.errors import NitalError
from nital.kernels import compile_kernel
from nital.learning.classifier import Classifier, State, fit_standardisation, standardise_columns, validate_floats
from nital.learning.model_file import Member, read_member_array

_MAX_DEPTH = 48
_MAX_LEAF_SIZE = 6  # queries that are cheaper to answer one by one than to split further


@dataclass(eq=False)
class NearestNeighbours(Classifier):
    """Euclidean distance on standardised features. `n_neighbors` defaults to the root of the sample count, rounded up.

    Of equally distant samples the earlier counts, and a tied vote goes to the first class.
    """

    n_neighbors: int | None = None

    def _fit_state(self, columns: np.ndarray, labels: np.ndarray) -> State:
        k = math.ceil(math.sqrt(len(labels))) if self.n_neighbors is None else self.n_neighbors
        if not 1 <= k <= len(labels):
            raise NitalError(f"n_neighbors must be from 1 to the {len(labels)} samples, but is {k}.")
        state = fit_standardisation(columns)
        samples = np.ascontiguousarray(standardise_columns(columns, state).T)
        return state | {"samples": samples, "labels": labels.astype(np.int64), "k": np.array(k, np.int64)}

    def _validate_state(self, members: Mapping[str, Member]) -> State:
        features = self.n_features_in_
        state = validate_floats(members, centre=(features,), scale=(features,), samples=(None, features))
        labels = read_member_array(members, "labels", np.int64, (len(state["samples"]),))
        k = read_member_array(members, "k", np.int64, ())
        if (
            not 1 <= k <= len(labels) <= limits.MAX_STORED_NEIGHBOURS
            or labels.min() < 0
            or labels.max() >= len(self.classes_)
        ):
            raise ValueError("the neighbours' labels or their count are out of range")
        return state | {"labels": labels, "k": k}

    def _predict_indices(self, columns: np.ndarray) -> np.ndarray:
        return self._compute_votes(columns, winner_only=True).argmax(1)

    def _compute_probabilities(self, columns: np.ndarray) -> np.ndarray:
        return self._compute_votes(columns, winner_only=False).T / np.float32(self.state_["k"])

    def _compute_votes(self, columns: np.ndarray, winner_only: bool) -> np.ndarray:
        state = self.state_
        queries = np.ascontiguousarray(standardise_columns(columns, state).T)
        votes = np.zeros((len(queries), len(self.classes_)), np.float32)
        if len(queries):
            _count_votes(
                queries, np.arange(len(queries)), state["samples"], state["labels"], int(state["k"]), winner_only, votes
            )
        return votes


@compile_kernel
def _count_votes(
    queries: np.ndarray,
    order: np.ndarray,
    samples: np.ndarray,
    labels: np.ndarray,
    k: int,
    winner_only: bool,
    out: np.ndarray,
) -> None:
    """Reorders `queries` and `order`. With `winner_only`, stops counting once the largest count is certain."""
    features, classes = queries.shape[1], out.shape[1]
    open_samples = np.zeros((_MAX_DEPTH + 2, len(samples)), np.int32)  # these three are indexed by depth
    open_count = np.zeros(_MAX_DEPTH + 2, np.int64)
    votes = np.zeros((_MAX_DEPTH + 2, classes), np.int64)
    open_votes = np.zeros(classes, np.int64)
    box = np.zeros((2, features), np.float32)
    distances = np.zeros((3, len(samples)), np.float32)
    for sample in range(len(samples)):
        open_samples[0, sample] = sample
    open_count[0] = len(samples)
    pending = np.zeros((_MAX_DEPTH + 2, 4), np.int64)  # start, stop, depth, and whether to take them one by one
    pending[0, 1] = len(queries)
    top = 0

    while top >= 0:
        start, stop, depth = pending[top, 0], pending[top, 1], pending[top, 2]
        if pending[top, 3] and stop > start + 1:
            pending[top, 0] = stop = start + 1
        else:
            top -= 1
        widest = _compute_bounding_box(queries, start, stop, box)
        needed = k
        for label in range(classes):
            votes[depth + 1, label] = votes[depth, label]
            needed -= votes[depth, label]
            open_votes[label] = 0
        _compute_box_distances(box, samples, open_samples[depth], open_count[depth], distances)
        inclusion_bound = _select_kth_smallest(distances[0], open_count[depth], needed, distances[2])
        is_point = box[0, widest] == box[1, widest]
        exclusion_bound = (
            inclusion_bound if is_point else _select_kth_smallest(distances[1], open_count[depth], needed, distances[2])
        )
        depth += 1
        kept = 0
        for index in range(open_count[depth - 1]):
            sample = open_samples[depth - 1, index]
            if distances[1, index] < inclusion_bound:
                votes[depth, labels[sample]] += 1
                needed -= 1
            elif not distances[0, index] > exclusion_bound:
                open_samples[depth, kept] = sample
                open_votes[labels[sample]] += 1
                kept += 1
        open_count[depth] = kept

        leader = _find_certain_winner(votes[depth], open_votes, needed, kept) if winner_only else -1
        if leader >= 0:
            votes[depth, leader] = k
        elif is_point or kept == needed or open_votes[labels[open_samples[depth, 0]]] == kept:
            for index in range(needed):
                votes[depth, labels[open_samples[depth, index]]] += 1
        else:
            middle = start
            if stop - start > _MAX_LEAF_SIZE and depth < _MAX_DEPTH:
                middle = _partition_queries(
                    queries, order, start, stop, widest, box[0, widest] / 2 + box[1, widest] / 2
                )
            halved = start < middle < stop
            for first, last in ((start, middle), (middle, stop)):
                if last > first:
                    top += 1
                    pending[top, 0], pending[top, 1], pending[top, 2], pending[top, 3] = first, last, depth, not halved
            continue
        for query in range(start, stop):
            for label in range(classes):
                out[order[query], label] = votes[depth, label]


@compile_kernel
def _compute_bounding_box(queries: np.ndarray, start: int, stop: int, box: np.ndarray) -> int:
    """Fill `box` with the queries' lowest and highest values, and return its longest axis."""
    widest = 0
    for feature in range(queries.shape[1]):
        low = high = queries[start, feature]
        for query in range(start + 1, stop):
            value = queries[np.uint64(query), feature]
            low, high = min(low, value), max(high, value)
        box[0, feature], box[1, feature] = low, high
        if high - low > box[1, widest] - box[0, widest]:
            widest = feature
    return widest


@compile_kernel
def _compute_box_distances(
    box: np.ndarray, samples: np.ndarray, chosen: np.ndarray, count: int, out: np.ndarray
) -> None:
    """Squared distances to the box's nearest and farthest point. Rounding keeps every query's own between them."""
    for index in range(count):
        near = far = np.float32(0)
        for feature in range(samples.shape[1]):
            value = samples[np.uint32(chosen[index]), feature]
            below, above = box[0, feature] - value, value - box[1, feature]
            least, most = max(below, above, np.float32(0)), min(below, above)
            near += least * least
            far += most * most
        out[0, index], out[1, index] = near, far


@compile_kernel
def _select_kth_smallest(values: np.ndarray, count: int, rank: int, scratch: np.ndarray) -> float:
    """The `rank`-th smallest of the first `count` values, by a quickselect with no unpredictable branch."""
    for index in range(count):
        scratch[index] = values[index]
    while True:
        pivot = scratch[rank - 1]
        less = more = 0
        for index in range(count):
            less += scratch[index] < pivot
            more += scratch[index] > pivot
        if less < rank <= count - more:
            return pivot
        upwards = rank > less
        if upwards:
            rank -= count - more
        kept = 0
        for index in range(count):
            value = scratch[index]
            scratch[np.uint64(kept)] = value
            kept += value > pivot if upwards else value < pivot
        count = kept


@compile_kernel
def _find_certain_winner(votes: np.ndarray, open_votes: np.ndarray, needed: int, open_count: int) -> int:
    """The class that wins whichever `needed` of the open samples turn out nearest, or -1."""
    leader, lead = 0, -1
    for label in range(len(votes)):
        at_least = votes[label] + max(0, needed - (open_count - open_votes[label]))
        if at_least > lead:
            leader, lead = label, at_least
    for label in range(len(votes)):
        if label != leader and votes[label] + min(needed, open_votes[label]) >= lead:
            return -1
    return leader


@compile_kernel
def _partition_queries(queries: np.ndarray, order: np.ndarray, start: int, stop: int, axis: int, limit: float) -> int:
    """Move the queries at or below `limit` to the front, and return where the others start."""
    while start < stop:
        if queries[start, axis] <= limit:
            start += 1
        elif queries[stop - 1, axis] > limit:
            stop -= 1
        else:
            stop -= 1
            order[start], order[stop] = order[stop], order[start]
            for feature in range(queries.shape[1]):
                queries[start, feature], queries[stop, feature] = queries[stop, feature], queries[start, feature]
    return start
