"""The steel paper's decision tree: grown by scikit-learn, kept and run as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nital.kernels import compile_kernel
from nital.learning.classifier import Classifier, State, validate_floats
from nital.learning.model_file import Member, read_member_array


@dataclass(eq=False)
class EntropyTree(Classifier):
    """Splits on information gain until every leaf is pure."""

    random_state: int = 0

    def _fit_state(self, columns: np.ndarray, labels: np.ndarray) -> State:
        from sklearn.tree import DecisionTreeClassifier

        tree = DecisionTreeClassifier(criterion="entropy", random_state=self.random_state).fit(columns.T, labels).tree_
        return {
            "children": np.column_stack([tree.children_left, tree.children_right]).astype(np.int32),
            "feature": tree.feature.clip(0).astype(np.int32),
            "threshold": tree.threshold.copy(),
            "shares": tree.value[:, 0].astype(np.float32),
        }

    def _validate_state(self, members: Mapping[str, Member]) -> State:
        nodes = validate_nodes(members, self.n_features_in_)
        return nodes | validate_floats(members, shares=(len(nodes["children"]), len(self.classes_)))

    def _predict_indices(self, columns: np.ndarray) -> np.ndarray:
        return self.state_["shares"].argmax(1)[self._find_leaves(columns)]

    def _compute_probabilities(self, columns: np.ndarray) -> np.ndarray:
        return self.state_["shares"][self._find_leaves(columns)].T

    def _find_leaves(self, columns: np.ndarray) -> np.ndarray:
        leaves = np.empty(columns.shape[1], np.intp)
        _descend_tree(columns, self.state_["children"], self.state_["feature"], self.state_["threshold"], leaves)
        return leaves


def validate_nodes(members: Mapping[str, Member], feature_count: int) -> State:
    """Nodes in which every path ends, and no index leaves its array."""
    children = read_member_array(members, "children", np.int32, (None, 2))
    count = len(children)
    feature = read_member_array(members, "feature", np.int32, (count,))
    leads_on = ((children > np.arange(count)[:, None]) & (children < count)).all(1)
    is_leaf = children[:, 0] < 0
    if not count or not (is_leaf | leads_on).all() or feature.min() < 0 or feature.max() >= feature_count:
        raise ValueError("the nodes do not form a tree")
    threshold = read_member_array(members, "threshold", np.float64, (count,))
    return {"children": children, "feature": feature, "threshold": threshold}


@compile_kernel
def _descend_tree(
    columns: np.ndarray, children: np.ndarray, feature: np.ndarray, threshold: np.ndarray, leaves: np.ndarray
) -> None:
    for sample in range(len(leaves)):
        node = 0
        while children[node, 0] >= 0:
            node = children[node, 0] if columns[feature[node], sample] <= threshold[node] else children[node, 1]
        leaves[sample] = node
