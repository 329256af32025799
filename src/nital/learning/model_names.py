"""The aluminium paper's 18 models by name, in the order of its Table 8."""

TITLES = {
    "rf-50": "Random forest, 50 trees",
    "rf-100": "Random forest, 100 trees",
    "rf-500": "Random forest, 500 trees",
    "xgboost": "XGBoost",
    "lr-l2": "Logistic regression, L2",
    "lr-l1": "Logistic regression, L1",
    "naive-bayes": "Naive Bayes",
    "tree": "Decision tree",
    "svc-linear": "Support vectors, linear",
    "svc-rbf": "Support vectors, RBF",
    "gbdt": "Gradient-boosted trees",
    "mlp": "Neural network",
    "knn-5": "5 nearest neighbours",
    "knn-7": "7 nearest neighbours",
    "stacking-3": "Stacking of three",
    "voting-3": "Voting of three",
    "stacking-5": "Stacking of five",
    "voting-5": "Voting of five",
}
MODEL_NAMES = tuple(TITLES)

TREE_COUNTS = {"rf-50": 50, "rf-100": 100, "rf-500": 500}
NEIGHBOURS = {"knn-5": 5, "knn-7": 7}
_MEMBERS = ("rf-50", "xgboost", "lr-l2", "mlp", "svc-linear")
ENSEMBLES = {f"{kind}-{size}": _MEMBERS[:size] for size in (3, 5) for kind in ("stacking", "voting")}
