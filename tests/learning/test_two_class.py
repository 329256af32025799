import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.neighbors import KNeighborsClassifier

from nital.errors import NitalError
from nital.learning.classifier import fit_standardisation, standardise_columns
from nital.learning.model_file import read_model, write_model
from nital.learning.model_names import ENSEMBLES, MODEL_NAMES, NEIGHBOURS
from nital.learning.paper_models import build_estimator
from nital.learning.selection import select_features
from nital.learning.two_class import TwoClassModel, fit_models, oversample_minority

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def make_samples(count, seed):
    random = np.random.default_rng(seed)
    labels = (np.arange(count) % 4 == 0).astype(int)
    table = (random.normal(size=(count, 3)) + 1.5 * labels[:, None]).round(1) * [1, 50, 0.01]
    return table.astype(np.float32) + np.float32([0, 0.1, 0]) * random.random((count, 3), np.float32), labels


(TABLE, LABELS), (QUERIES, TRUTH) = make_samples(120, 0), make_samples(300, 1)


def scale_features(table):
    return standardise_columns(table.T, fit_standardisation(TABLE.T)).T


@pytest.fixture(scope="module")
def models():
    return fit_models(MODEL_NAMES, TABLE, LABELS, smote=False)


@pytest.mark.parametrize("name", [name for name in MODEL_NAMES if name not in ("stacking-5", "voting-5")])
def test_exported_arrays_match_the_source_estimator(models, name):
    if name in ENSEMBLES:
        members = [(member, build_estimator(member)) for member in ENSEMBLES[name]]
        source = StackingClassifier(members) if name == "stacking-3" else VotingClassifier(members, voting="soft")
    else:
        source = KNeighborsClassifier(NEIGHBOURS[name]) if name in NEIGHBOURS else build_estimator(name)
    source.fit(scale_features(TABLE), LABELS)
    ours = models[name].predict_proba(QUERIES)
    if name.startswith("svc"):
        log_odds = np.log(ours[:, 1] / ours[:, 0])
        assert np.corrcoef(log_odds, source.decision_function(scale_features(QUERIES)))[0, 1] == pytest.approx(1)
        np.testing.assert_array_equal(models[name].predict(QUERIES), source.predict(scale_features(QUERIES)))
    else:
        np.testing.assert_allclose(ours, source.predict_proba(scale_features(QUERIES)), atol=2e-5)


def test_the_vote_of_five_is_their_mean(models):
    votes = [models[name].predict_proba(QUERIES) for name in ("rf-50", "xgboost", "lr-l2", "mlp", "svc-linear")]
    np.testing.assert_allclose(models["voting-5"].predict_proba(QUERIES), np.mean(votes, axis=0))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_model_is_stored_and_run_and_refused_when_damaged(models, name, tmp_path):
    write_model(tmp_path / "m.nital", "grade", {}, models[name].serialize())
    _, members = read_model(tmp_path / "m.nital", "grade")
    restored = TwoClassModel(name).deserialize(members, 3)
    np.testing.assert_array_equal(restored.predict_proba(QUERIES)[:7], models[name].predict_proba(QUERIES[:7]))
    assert restored.score(QUERIES, TRUTH) > 0.8
    for key, array in members.items():
        with pytest.raises(ValueError, match=r"should|tree|range|classes"):
            TwoClassModel(name).deserialize(members | {key: np.zeros((*array.shape, 2), array.dtype)}, 3)


def test_a_forest_that_points_outside_itself_is_refused(models):
    stored = models["rf-50"].serialize()
    for key in ("model/roots", "model/children", "model/feature"):
        with pytest.raises(ValueError, match="tree"):
            TwoClassModel("rf-50").deserialize(stored | {key: stored[key] + np.int32(10**6)}, 3)


def test_fitting_alone_gives_the_same_model_and_takes_any_labels(models):
    alone = clone(TwoClassModel("voting-3", smote=False)).fit(TABLE, np.array(["bad", "good"])[LABELS])
    np.testing.assert_array_equal(alone.predict_proba(QUERIES), models["voting-3"].predict_proba(QUERIES))
    assert set(alone.predict(QUERIES)) == {"bad", "good"}
    with pytest.raises(NitalError, match="no classifier 'svm'"):
        TwoClassModel("svm").fit(TABLE, LABELS)


@pytest.mark.parametrize("rare", [1, 2, 9])
def test_smote_balances_with_points_between_the_rare_ones(rare):
    labels = np.repeat([1, 0], [rare, 30])
    along = np.arange(len(labels), dtype=np.float32)
    table, balanced = oversample_minority(np.column_stack([along, 2 * along]), labels)
    assert np.bincount(balanced).tolist() == [30, 30]
    made = table[balanced == 1]
    assert made[:, 0].max() <= rare - 1
    np.testing.assert_allclose(made[:, 1], 2 * made[:, 0], rtol=1e-6)


def test_selection_drops_by_importance_variance_and_correlation():
    random = np.random.default_rng(0)
    first, second, third = random.normal(size=(3, 400))
    labels = (first + second + third > 0).astype(int)
    third[0] = 1000  # one wild value leaves next to no spread on a scale of 0 to 1
    third[1] = -1000
    table = np.column_stack([first, -first + random.normal(0, 0.05, 400), second, np.zeros(400), third])
    selection = select_features(np.vstack([table, *[table[2:]] * 2]), np.concatenate([labels, *[labels[2:]] * 2]))
    assert set(selection.kept) in ({0, 2}, {1, 2})
    assert selection.dropped[3] == ("importance", None)
    assert selection.dropped[4] == ("variance", None)
    assert ("correlation", min(selection.kept)) in selection.dropped.values()
    assert selection.correlations[0, 1] == pytest.approx(np.corrcoef(table[:, :2].T)[0, 1], abs=1e-4)
