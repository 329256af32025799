"""Running and checking the aluminium paper's models from their plain arrays, with NumPy alone."""

from collections.abc import Mapping

import numpy as np

from nital.learning.activations import sigmoid
from nital.learning.classifier import State
from nital.learning.model_file import Member, add_prefix, read_member_array, strip_prefix
from nital.learning.model_names import ENSEMBLES, NEIGHBOURS, TREE_COUNTS
from nital.learning.neighbours import NearestNeighbours
from nital.learning.tree import validate_nodes

_FORESTS = (*TREE_COUNTS, "tree")
_BOOSTED = ("xgboost", "gbdt")
_CELLS = 2**20  # samples times trees, vectors or neurons that are worked on at once


def predict_probability(name: str, state: State, table: np.ndarray) -> np.ndarray:
    """The probability of class 1 for each row of the float32 table."""
    if name in ENSEMBLES:
        votes = np.column_stack(
            [predict_probability(part, strip_prefix(part, state), table) for part in ENSEMBLES[name]]
        )
        return (
            votes.mean(1)
            if name.startswith("voting")
            else predict_probability("lr-l2", strip_prefix("meta", state), votes)
        )
    if name in NEIGHBOURS:
        return NearestNeighbours().deserialize(state, table.shape[1]).predict_proba(table)[:, 1].astype(np.float64)
    width = len(state["roots" if "roots" in state else "weights"]) * table.shape[1]
    parts = np.array_split(table, len(table) * width // _CELLS + 1)
    total = np.concatenate([_sum_leaf_values(name, state, part) for part in parts]) + state["bias"]
    return total.clip(0, 1) if name in _FORESTS else sigmoid(total)


def validate_state(name: str, members: Mapping[str, Member], feature_count: int) -> State:
    """The model's arrays, refused with a ValueError unless they fit together."""
    if name in ENSEMBLES:
        parts = [(part, part, feature_count) for part in ENSEMBLES[name]]
        parts += [("meta", "lr-l2", len(parts))] if name.startswith("stacking") else []
        return {
            key: array
            for prefix, part, count in parts
            for key, array in add_prefix(prefix, validate_state(part, strip_prefix(prefix, members), count)).items()
        }
    if name in NEIGHBOURS:
        state = NearestNeighbours().deserialize(members, feature_count).serialize()
        if state["classes"].tolist() != [0, 1]:
            raise ValueError("the neighbours should have the classes 0 and 1")
        return state

    def read_floats(**shapes: tuple[int | None, ...]) -> State:
        return {key: read_member_array(members, key, np.float64, shape) for key, shape in shapes.items()}

    if name in _FORESTS + _BOOSTED:
        nodes = validate_nodes(members, feature_count)
        roots, count = read_member_array(members, "roots", np.int32, (None,)), len(nodes["children"])
        if not len(roots) or roots[0] < 0 or roots[-1] >= count or (np.diff(roots) <= 0).any():
            raise ValueError("the trees' roots are out of range")
        return nodes | {"roots": roots} | read_floats(value=(count,), bias=())
    state = read_floats(weights=(None if name in ("mlp", "svc-rbf") else feature_count,), bias=())
    width = len(state["weights"])
    if name == "mlp":
        return state | read_floats(hidden=(feature_count, width), hidden_bias=(width,))
    if name == "svc-rbf":
        return state | read_floats(vectors=(width, feature_count), gamma=())
    return state | read_floats(squares=(feature_count,)) if name == "naive-bayes" else state


def _sum_leaf_values(name: str, state: State, table: np.ndarray) -> np.ndarray:
    if name in _FORESTS + _BOOSTED:
        return _find_leaf_values(state, table).sum(1)
    terms = table.astype(np.float64)
    if name == "naive-bayes":
        return (terms * (state["weights"] + terms * state["squares"])).sum(1)
    if name == "mlp":
        terms = np.maximum((terms[:, :, None] * state["hidden"]).sum(1) + state["hidden_bias"], 0)
    elif name == "svc-rbf":
        terms = np.exp(-abs(state["gamma"]) * np.square(terms[:, None] - state["vectors"]).sum(2))
    return (terms * state["weights"]).sum(1)


def _find_leaf_values(state: State, table: np.ndarray) -> np.ndarray:
    """(samples, trees). All samples descend all trees together, a level at a time."""
    trees, children = len(state["roots"]), state["children"]
    nodes = np.tile(state["roots"], len(table))
    moving = np.arange(len(nodes))
    while len(moving := moving[children[nodes[moving], 0] >= 0]):
        at = nodes[moving]
        goes_right = table[moving // trees, state["feature"][at]] > state["threshold"][at]
        nodes[moving] = children[at, goes_right.view(np.uint8)]
    return state["value"][nodes].reshape(len(table), trees)
