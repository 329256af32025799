import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import clone, is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from nital.errors import NitalError
from nital.learning.bayes import LinearDiscriminant, NaiveBayes, fit_weibull
from nital.learning.neighbours import NearestNeighbours
from nital.learning.relieff import compute_relieff_weights
from nital.learning.tree import EntropyTree

ALL = [NaiveBayes(), NaiveBayes("weibull"), LinearDiscriminant(), NearestNeighbours(), EntropyTree()]


def make_blobs(count, classes=3, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    table = (random.normal(size=(count, 4)) + np.eye(4)[labels] * 2) * [1, 10, 0.01, 300] + [0, 50, 1, -900]
    return table.astype(np.float32), labels


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (NaiveBayes(), GaussianNB(var_smoothing=0)),
        (LinearDiscriminant(shrinkage=0), LinearDiscriminantAnalysis()),
        (NearestNeighbours(), make_pipeline(StandardScaler(), KNeighborsClassifier(math.ceil(math.sqrt(600))))),
        (EntropyTree(), DecisionTreeClassifier(criterion="entropy", random_state=0)),
    ],
)
def test_matches_scikit_learn(ours, theirs, classes):
    (table, labels), (queries, _) = make_blobs(600, classes), make_blobs(1500, classes, seed=1)
    ours, theirs = clone(ours).fit(table, labels), clone(theirs).fit(table.astype(float), labels)
    # scikit-learn's LDA divides the scatter by the sample count, and the paper by that less the class count.
    np.testing.assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=3e-3)
    np.testing.assert_array_equal(ours.predict(queries), ours.predict_proba(queries).argmax(1))


def test_weibull_densities_match_scipy():
    table, labels = make_blobs(300)
    model = NaiveBayes("weibull").fit(table, labels)
    shifted = ((table - model.state_["centre"]) / model.state_["scale"] - model.state_["origin"]).astype(float)
    densities = np.ones((300, 3))
    for label, feature in np.ndindex(3, 4):
        fitted = stats.weibull_min.fit(shifted[labels == label, feature], floc=0)
        densities[:, label] *= stats.weibull_min.pdf(shifted[:, feature], *fitted)
    np.testing.assert_allclose(model.predict_proba(table), densities / densities.sum(1, keepdims=True), atol=1e-3)


@pytest.mark.parametrize("shape", [0.5, 3, 40])
def test_weibull_fit_recovers_its_parameters(shape):
    (found,), (log_scale,) = fit_weibull(7 * np.random.default_rng(0).weibull(shape, (1, 20_000)))
    assert (found, np.exp(log_scale)) == pytest.approx((shape, 7), rel=0.04)


@given(k=st.integers(1, 60), features=st.integers(1, 5), values=st.sampled_from([2, 5, 1000]), seed=st.integers(0, 99))
def test_neighbours_are_exact_even_with_ties(k, features, values, seed):
    random = np.random.default_rng(seed)
    table, queries = (random.integers(values, size=(count, features)).astype(np.float32) for count in (60, 400))
    labels = np.where(random.random(60) < 0.3, np.arange(60) % 3, table[:, 0] * 3 // values).astype(int)
    labels[:3] = 0, 1, 2
    model = NearestNeighbours(k).fit(table, labels)
    gaps = ((queries - model.state_["centre"]) / model.state_["scale"])[:, None] - model.state_["samples"]
    nearest = np.argsort(sum(gaps[..., feature] ** 2 for feature in range(features)), kind="stable")[:, :k]
    votes = np.eye(3)[labels[nearest]].sum(1)
    np.testing.assert_allclose(model.predict_proba(queries), votes / k, atol=1e-6)
    np.testing.assert_array_equal(model.predict(queries), votes.argmax(1))


@pytest.mark.parametrize("model", ALL, ids=repr)
class TestEveryClassifier:
    def test_follows_scikit_learn_conventions(self, model):
        table, labels = make_blobs(150)
        names = np.array(["ferrite", "pearlite", "martensite"])[labels]
        assert is_classifier(model)
        assert cross_val_score(make_pipeline(StandardScaler(), model), table, names, cv=3).mean() > 0.7
        with pytest.raises(NotFittedError):
            model.predict(table)
        with pytest.raises(NitalError, match="3 features"):
            clone(model).fit(table, names).predict(table[:, :3])
        with pytest.raises(NitalError, match="NaN"):
            clone(model).fit(table * np.nan, names)

    def test_handles_constant_collinear_and_extreme_features(self, model):
        table, labels = make_blobs(150)
        table = np.column_stack([table, 2 * table[:, 0], np.full(150, 0.1), labels == 1])
        model = clone(model).fit(table, labels)
        assert model.score(table, labels) > 0.8
        np.testing.assert_allclose(model.predict_proba(np.vstack([table * 1e4, -table])).sum(1), 1, rtol=1e-5)

    def test_deserialized_predictions_do_not_depend_on_the_batch(self, model):
        table, labels = make_blobs(150)
        fitted = clone(model).fit(table, labels)
        restored = clone(model).deserialize(fitted.serialize(), 4)
        alone = np.vstack([restored.predict_proba(row[None]) for row in table[:30]])
        np.testing.assert_array_equal(alone, fitted.predict_proba(table)[:30])

    def test_arrays_that_do_not_fit_together_are_refused(self, model):
        stored = clone(model).fit(*make_blobs(150)).serialize()
        for name in stored.keys() - {"classes", "k"}:
            with pytest.raises(ValueError, match="should"):
                clone(model).deserialize(stored | {name: stored[name][:-1]}, 4)


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        (EntropyTree(), "children", 0),
        (EntropyTree(), "children", 10**6),
        (EntropyTree(), "feature", 4),
        (NearestNeighbours(), "labels", 3),
        (NearestNeighbours(), "k", 151),
    ],
)
def test_indices_that_would_loop_or_leave_an_array_are_refused(model, name, value):
    stored = clone(model).fit(*make_blobs(150)).serialize()
    with pytest.raises(ValueError, match=r"tree|range"):
        clone(model).deserialize(stored | {name: np.full_like(stored[name], value)}, 4)


def test_too_many_stored_neighbours_are_refused(monkeypatch):
    monkeypatch.setattr("nital.limits.MAX_STORED_NEIGHBOURS", 100)
    with pytest.raises(ValueError, match="out of range"):
        NearestNeighbours().deserialize(NearestNeighbours().fit(*make_blobs(150)).serialize(), 4)


def test_relieff_matches_equation_18():
    table, _ = make_blobs(40)
    labels = np.repeat([0, 1, 2], [20, 12, 8])
    scaled, priors = table.astype(float) / np.ptp(table, axis=0), np.bincount(labels) / 40
    expected = np.zeros(4)
    for index, own in enumerate(labels):
        gaps = abs(scaled - scaled[index])
        for label in range(3):
            nearest = [other for other in np.argsort(gaps.sum(1)) if labels[other] == label and other != index][:5]
            expected += gaps[nearest].mean(0) / 40 * (-1 if label == own else priors[label] / (1 - priors[own]))
    np.testing.assert_allclose(compute_relieff_weights(table, labels, neighbours=5), expected, atol=1e-6)


@pytest.mark.parametrize("instances", ["all", "paper"])
def test_relieff_finds_features_that_matter_only_together(instances):
    table = np.random.default_rng(0).normal(size=(400, 5))
    table[:, 0] = 1
    weights = compute_relieff_weights(table, (table[:, 1] > 0) ^ (table[:, 3] > 0), instances=instances)
    assert set(np.argsort(weights)[-2:]) == {1, 3}
    assert weights[0] == 0
