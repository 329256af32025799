"""The aluminium paper's 18 two-class models (its section 2.4.1), fitted by its libraries and kept as plain arrays."""

import json
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from nital.learning.activations import logit
from nital.learning.classifier import State
from nital.learning.model_file import add_prefix
from nital.learning.model_names import ENSEMBLES, NEIGHBOURS, TREE_COUNTS
from nital.learning.neighbours import NearestNeighbours
from nital.learning.scorers import predict_probability

_STACKING_FOLDS = 5


def build_estimator(name: str, seed: int = 0) -> Any:
    """The unfitted scikit-learn or XGBoost model. The paper's other settings are these libraries' defaults."""
    from sklearn import ensemble, linear_model, naive_bayes, neural_network, svm, tree

    if name == "xgboost":
        from xgboost import XGBClassifier

        return XGBClassifier(n_estimators=100, learning_rate=0.3, reg_lambda=1, n_jobs=1, random_state=seed)
    if name in TREE_COUNTS:
        return ensemble.RandomForestClassifier(TREE_COUNTS[name], random_state=seed)
    return {
        "lr-l2": linear_model.LogisticRegression(max_iter=1000),
        "lr-l1": linear_model.LogisticRegression(l1_ratio=1, solver="saga", max_iter=1000, random_state=seed),
        "naive-bayes": naive_bayes.GaussianNB(),
        "tree": tree.DecisionTreeClassifier(random_state=seed),
        "svc-linear": svm.SVC(kernel="linear"),
        "svc-rbf": svm.SVC(kernel="rbf"),
        "gbdt": ensemble.GradientBoostingClassifier(random_state=seed),
        "mlp": neural_network.MLPClassifier(random_state=seed),
    }[name]


def fit_states(names: Sequence[str], table: np.ndarray, labels: np.ndarray, seed: int = 0) -> dict[str, State]:
    """Fit these models to float32 `table` and labels 0 and 1. Ensembles share the members that they have in common."""

    @cache
    def fit_member(name: str) -> State:
        return _fit_single(name, table, labels, seed)

    @cache
    def predict_held_out(name: str) -> np.ndarray:
        from sklearn.model_selection import StratifiedKFold

        folds = min(_STACKING_FOLDS, int(np.bincount(labels).min()))
        if folds < 2:
            return predict_probability(name, fit_member(name), table)
        shares = np.empty(len(labels))
        for train, test in StratifiedKFold(folds).split(table, labels):
            shares[test] = predict_probability(name, _fit_single(name, table[train], labels[train], seed), table[test])
        return shares

    def fit_whole(name: str) -> State:
        if name not in ENSEMBLES:
            return fit_member(name)
        parts = {member: fit_member(member) for member in ENSEMBLES[name]}
        if name.startswith("stacking"):
            parts["meta"] = _fit_single(
                "lr-l2", np.column_stack([predict_held_out(member) for member in parts]), labels, seed
            )
        return {key: array for part, state in parts.items() for key, array in add_prefix(part, state).items()}

    return {name: fit_whole(name) for name in names}


def fit_estimator(name: str, table: np.ndarray, labels: np.ndarray, seed: int) -> Any:
    from sklearn import config_context

    # The paper fixes the network's epochs. Other threads rule out `catch_warnings`, so this filter stays.
    warnings.filterwarnings("ignore", "Stochastic Optimizer: Maximum iterations|The max_iter was reached")
    with config_context(assume_finite=True, skip_parameter_validation=True):  # checks cost as much as a small tree
        return build_estimator(name, seed).fit(table, labels)


def _fit_single(name: str, table: np.ndarray, labels: np.ndarray, seed: int) -> State:
    if name in NEIGHBOURS:
        return NearestNeighbours(min(NEIGHBOURS[name], len(labels))).fit(table, labels).serialize()
    return _EXPORTS[name](fit_estimator(name, table, labels, seed), table, labels)


def _to_float_arrays(**values: Any) -> State:
    return {name: np.array(value, np.float64) for name, value in values.items()}


def _export_linear(model: Any, *_: np.ndarray) -> State:
    return _to_float_arrays(weights=model.coef_[0], bias=model.intercept_[0])


def _export_naive_bayes(model: Any, *_: np.ndarray) -> State:
    """The log odds of two normal classes are a quadratic in each feature."""
    mean, variance = model.theta_, model.var_.clip(1e-9)
    bias = np.log(model.class_prior_) - 0.5 * (np.log(variance) + mean**2 / variance).sum(1)
    by_class = {"weights": mean / variance, "squares": -0.5 / variance, "bias": bias}
    return _to_float_arrays(**{name: terms[1] - terms[0] for name, terms in by_class.items()})


def _export_network(model: Any, *_: np.ndarray) -> State:
    (hidden, weights), (hidden_bias, bias) = model.coefs_, model.intercepts_
    return _to_float_arrays(hidden=hidden, hidden_bias=hidden_bias, weights=weights[:, 0], bias=bias[0])


def _export_support_vectors(model: Any, table: np.ndarray, labels: np.ndarray) -> State:
    """Probabilities come from a sigmoid through the machine's own boundary, so that its calls stay as they are."""
    from sklearn.linear_model import LogisticRegression

    slope = LogisticRegression(fit_intercept=False).fit(model.decision_function(table)[:, None], labels).coef_[0, 0]
    slope = max(slope, 1e-3)
    if model.kernel == "linear":
        return {name: np.array(slope * array) for name, array in _export_linear(model).items()}
    gamma = 1 / (table.shape[1] * (table.astype(np.float64).var() or 1))  # scikit-learn's "scale"
    weights, bias = slope * model.dual_coef_[0], slope * model.intercept_[0]
    return _to_float_arrays(vectors=model.support_vectors_, gamma=gamma, weights=weights, bias=bias)


def _export_forest(model: Any, *_: np.ndarray) -> State:
    trees = [member.tree_ for member in getattr(model, "estimators_", [model])]
    return _concatenate_trees([_export_nodes(tree, tree.value[:, 0, 1] / len(trees)) for tree in trees], 0)


def _export_boosted(model: Any, _: np.ndarray, labels: np.ndarray) -> State:
    trees = [member.tree_ for member in model.estimators_[:, 0]]
    return _concatenate_trees(
        [_export_nodes(tree, model.learning_rate * tree.value[:, 0, 0]) for tree in trees], logit(labels.mean())
    )


def _export_xgboost(model: Any, *_: np.ndarray) -> State:
    learner = json.loads(model.get_booster().save_raw("json"))["learner"]
    trees = []
    for tree in learner["gradient_booster"]["model"]["trees"]:
        numbers = np.array(tree["split_conditions"], np.float32)  # a leaf keeps its value here
        at_most = np.nextafter(numbers, np.float32(-np.inf))  # XGBoost goes left below its threshold
        trees.append((tree["left_children"], tree["right_children"], tree["split_indices"], at_most, numbers))
    return _concatenate_trees(trees, logit(float(learner["learner_model_param"]["base_score"].strip("[]"))))


def _export_nodes(tree: Any, values: np.ndarray) -> tuple[Any, ...]:
    return tree.children_left, tree.children_right, tree.feature.clip(0), tree.threshold, values


def _concatenate_trees(trees: Sequence[tuple[Any, ...]], bias: float) -> State:
    sizes = [len(tree[0]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left, right, feature, threshold, value = (np.concatenate(part) for part in zip(*trees, strict=True))
    children = np.column_stack([left, right])
    children = np.where(children < 0, -1, children + np.repeat(roots, sizes)[:, None])
    indices = {"roots": roots, "children": children, "feature": feature}
    return {name: array.astype(np.int32) for name, array in indices.items()} | _to_float_arrays(
        threshold=threshold, value=value, bias=bias
    )


_EXPORTS: dict[str, Callable[..., State]] = {
    **dict.fromkeys([*TREE_COUNTS, "tree"], _export_forest),
    **dict.fromkeys(["lr-l2", "lr-l1"], _export_linear),
    **dict.fromkeys(["svc-linear", "svc-rbf"], _export_support_vectors),
    "xgboost": _export_xgboost,
    "gbdt": _export_boosted,
    "naive-bayes": _export_naive_bayes,
    "mlp": _export_network,
}
