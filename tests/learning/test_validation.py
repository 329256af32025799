import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from nital.learning.validation import Scores, compute_confusion_matrix, split_group_folds, split_randomly


def test_scores_match_scikit_learn():
    random = np.random.default_rng(0)
    truth, weights = random.integers(3, size=200), random.random(200)
    guess = np.where(random.random(200) < 0.6, truth, random.integers(2, size=200))
    scores = Scores.from_confusion(compute_confusion_matrix(truth, guess, 4, weights))
    macro = {"average": "macro", "sample_weight": weights}
    precision, recall, mean_f1, _ = metrics.precision_recall_fscore_support(truth, guess, **macro)
    assert (scores.precision, scores.recall) == pytest.approx((precision, recall))
    assert scores.f_measure == pytest.approx(2 / (1 / precision + 1 / recall)) != mean_f1
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(truth, guess, sample_weight=weights))
    assert scores.mean_iou == pytest.approx(metrics.jaccard_score(truth, guess, **macro))
    assert scores.iou[3] is None
    assert Scores.from_dict(json.loads(json.dumps(asdict(scores)))) == scores


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 2)), min_size=1, max_size=60), st.integers(2, 10))
def test_folds_keep_groups_together_and_every_class_in_training(samples, count):
    groups, classes = np.array(samples).T
    folds = split_group_folds(groups, classes, count)
    tested = [index for _, test in folds for index in test]
    assert len(folds) <= count
    assert len(tested) == len(set(tested))
    for train, test in folds:
        assert sorted([*train, *test]) == list(range(len(samples)))
        assert set(classes[train]) == set(classes)
        assert not {samples[index] for index in train} & {samples[index] for index in test}


def test_folds_are_even_and_one_group_gives_none():
    groups, classes = np.repeat(np.arange(12), 10), np.arange(120) % 2
    assert [len(test) for _, test in split_group_folds(groups, classes, 4)] == [30] * 4
    assert split_group_folds(np.zeros(120), classes, 4) == []


def test_the_random_split_takes_a_fifth_of_each_class():
    classes = np.repeat([0, 1, 2, 3], [315, 270, 150, 1])
    train, test = split_randomly(classes)
    assert np.bincount(classes[test], minlength=4).tolist() == [63, 54, 30, 0]
    assert len({*train, *test}) == len(train) + len(test) == len(classes)
