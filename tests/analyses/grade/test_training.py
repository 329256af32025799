"""Training on made-up feature tables, whose truth is exact and which need no images."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from nital.analyses.grade.grading.features import GREY_FEATURES, PAPER_SELECTION, GrainFeatures
from nital.analyses.grade.grading.gloss import GlossCurve
from nital.analyses.grade.grading.good_area import Calibration, estimate_good_area
from nital.analyses.grade.grading.labelled import GrainField, LabelledGrains, label_grains
from nital.analyses.grade.grading.scale import PAPER_SCALE
from nital.analyses.grade.grading.study import run_grade_study
from nital.analyses.grade.grading.training import GradeOptions, fit_grader
from nital.analyses.grade.grading.validation import cross_validate_by_image
from nital.errors import NitalError
from nital.io.tables.annotations import Point
from nital.parallel import limit_threads

QUICK = GradeOptions(classifier="lr-l2", features=("brightness", "impurities_percentage"))
SHARES = np.linspace(0.08, 0.9, 12)


def make_field(seed, share=0.5, clicks=(5, 25), count=300, gap=3.0, exposure=1.0):
    """Good grains are `gap` deviations brighter and cleaner. Returns the field and each grain's truth."""
    random = np.random.default_rng(seed)
    good, table = random.random(count) < share, random.normal(size=(count, len(GREY_FEATURES)))
    brightness = exposure * (150 + 5 * (table[:, 0] + gap * good))
    table[:, GREY_FEATURES.index("brightness")] = table[:, GREY_FEATURES.index("grayscale_ave_back")] = brightness
    table[:, GREY_FEATURES.index("impurities_percentage")] += 8 - gap * good
    areas = random.integers(500, 3000, count)
    features = GrainFeatures(np.arange(1, count + 1), table, areas, areas // 10, random.random((count, 2)))
    clicked = [*np.flatnonzero(good)[: clicks[0]], *np.flatnonzero(~good)[: clicks[1]]]
    return GrainField(str(seed), features, {int(row) + 1: bool(good[row]) for row in clicked}), good


def compute_true_percent(one, good):
    return 100 * np.average(good, weights=one.features.areas_px)


def make_fields_with_gloss(predict_gloss, **options):
    made = [make_field(seed, share, **options) for seed, share in enumerate(SHARES)]
    return [replace(one, gloss_gu=float(predict_gloss(compute_true_percent(one, good)))) for one, good in made]


def test_the_default_is_xgboost_on_selected_features():
    grader = fit_grader([make_field(seed, clicks=(13, 40))[0] for seed in range(4)])
    assert grader.classifier.model.name == "xgboost"
    assert fit_grader([make_field(seed)[0] for seed in range(4)], validate=False).classifier.model.name == "lr-l2"
    assert "impurities_percentage" in grader.classifier.features
    assert not {"brightness", "grayscale_ave_back"} <= set(grader.classifier.features)
    assert grader.record.scores.accuracy > 0.9
    assert "4 folds instead of 10" in grader.record.notes[0]


@pytest.mark.parametrize("clicks", [(15, 75), (45, 45), (75, 15)])
@pytest.mark.parametrize("classifier", ["xgboost", "lr-l2"])
def test_the_good_area_follows_neither_the_clicks_nor_smote(clicks, classifier):
    """The classes overlap so much that a sixth of the grains are miscalled; a plain count would be 12 points off."""
    options = QUICK.model_copy(update={"classifier": classifier})
    grader = fit_grader([make_field(seed, clicks=clicks, gap=1.4)[0] for seed in range(20)], options, validate=False)
    for share in (0.1, 0.5, 0.9):
        unseen, good = make_field(99, share, count=4000, gap=1.4)
        area = grader.grade(unseen.features).area
        assert area.percent == pytest.approx(compute_true_percent(unseen, good), abs=6)
        assert area.percent == pytest.approx(compute_true_percent(unseen, area.good))
        assert area.probabilities[area.good].min() >= area.probabilities[~area.good].max()


@pytest.mark.parametrize("gap", [1.5, 8])
def test_the_interval_covers_the_specimens_share(gap):
    random, hits = np.random.default_rng(0), []
    for share in random.uniform(0.03, 0.97, 300):
        scores = random.normal(gap * ((random.random(150) < share) - 0.5))
        area = estimate_good_area(expit(gap * scores), random.lognormal(7, 0.7, 150), Calibration(slope=1, offset=0))
        hits.append(area.interval_percent[0] <= 100 * share <= area.interval_percent[1])
    assert 0.92 <= np.mean(hits) <= 0.98


def test_with_shuffled_labels_the_leak_free_auc_is_chance_and_the_papers_is_not():
    fields = [make_field(seed, clicks=(10, 50), gap=0)[0] for seed in range(5)]
    study = run_grade_study(fields, names=["xgboost"])
    assert study.scores["leak_free"]["xgboost"].auc == pytest.approx(0.5, abs=0.1)
    assert study.scores["smote_then_folds"]["xgboost"].auc > 0.85


def test_shuffling_real_labels_leaves_chance_and_no_confident_grade():
    random, fields = np.random.default_rng(0), [make_field(seed, clicks=(10, 50))[0] for seed in range(20)]
    fields = [
        replace(f, good=dict(zip(f.good, random.permutation(list(f.good.values())), strict=True))) for f in fields
    ]
    held_out = cross_validate_by_image(LabelledGrains.from_fields(fields), ["xgboost"], QUICK.get_columns())["xgboost"]
    assert held_out.compute_scores().auc == pytest.approx(0.5, abs=0.06)
    assert any("Check the labels" in note for note in fit_grader(fields, QUICK).record.notes)


def test_folds_keep_an_images_grains_together():
    grains = LabelledGrains.from_fields([make_field(seed)[0] for seed in range(13)])
    folds = grains.split_folds(10)
    assert len(folds) == 10
    assert not any(set(grains.images[train]) & set(grains.images[test]) for train, test in folds)


@pytest.mark.parametrize("clicks", [(1, 1), (1, 20), (3, 3), (9, 40)])
def test_few_clicks_give_a_provisional_model_that_says_so(clicks):
    one, good = make_field(0, clicks=clicks, gap=5)
    grader = fit_grader([one])
    found = grader.grade(one.features)
    assert np.mean(found.area.good == good) > 0.8
    assert "logistic regression instead of XGBoost" in grader.record.notes[0]
    assert any("provisional" in warning for warning in found.warnings)
    assert (grader.record.scores is None) == (clicks[0] == 1)


def test_the_best_classifier_is_chosen_by_validation(monkeypatch):
    monkeypatch.setattr("nital.analyses.grade.grading.training.MODEL_NAMES", ("lr-l2", "tree"))
    fields = [make_field(seed, clicks=(20, 20))[0] for seed in range(6)]
    for one in fields:  # good grains lie in the middle of the range, which no straight line can cut out
        one.features["mode"][[number - 1 for number in one.good]] = [
            0 if g else n % 2 - 0.5 for n, g in one.good.items()
        ]
    assert fit_grader(fields, GradeOptions(classifier="best", features=("mode",))).classifier.model.name == "tree"


def test_gloss_alone_finds_the_good_grains():
    curve = GlossCurve.from_scale(PAPER_SCALE)
    grader = fit_grader(
        make_fields_with_gloss(curve.predict_gloss, clicks=(0, 0)), GradeOptions(classifier="lr-l2", features=("all",))
    )
    unseen, good = make_field(99, 0.62, count=2000)
    found = grader.grade(unseen.features)
    assert np.mean(found.area.good == good) > 0.93
    assert found.band.name == "B"
    assert found.predicted_gloss_gu == pytest.approx(curve.predict_gloss(compute_true_percent(unseen, good)), abs=5)
    assert grader.scale.area_limits == pytest.approx([70, 55, 35, 20], abs=2)
    assert grader.record.scores is None
    assert grader.record.gloss_agreement.rms_error_gu < 6


def test_gloss_off_the_scale_is_still_predicted():
    grader = fit_grader(make_fields_with_gloss(lambda area: 100 + area, clicks=(0, 0)), QUICK)
    assert grader.record.gloss_agreement.rms_error_gu < 4
    assert grader.grade(make_field(99, 0.9)[0].features).band.name == "E"
    assert any("off the scale" in note for note in grader.record.notes)


def test_clicks_and_gloss_fit_the_limits_to_the_alloy():
    curve = GlossCurve.from_scale(PAPER_SCALE)
    grader = fit_grader(make_fields_with_gloss(lambda area: curve.predict_gloss(area) - 30), QUICK)
    assert grader.scale.area_limits == pytest.approx([86.7, 70, 55, 35], abs=2)
    assert grader.record.gloss_agreement.within_one_grade == 1


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ([make_field(0, clicks=(0, 9))[0]], {}, "0 good and 9 bad"),
        ([make_field(0, clicks=(1, 1))[0]], {"classifier": "xgboost"}, "learnt nothing"),
        (make_fields_with_gloss(lambda area: 400 + area, clicks=(0, 0))[:4], {}, "at least 5 images"),
        (make_fields_with_gloss(lambda area: 500, clicks=(0, 0)), {}, "Every gloss reading is 500"),
        (make_fields_with_gloss(lambda area: 560 - area), dict(QUICK), "does not rise"),
        (
            make_fields_with_gloss(lambda area: 400 + area, clicks=(0, 0)),
            {"classifier": "best"},
            "chosen on clicked grains",
        ),
        ([], {"classifier": "svm"}, "no classifier 'svm'"),
        ([], {"features": ("area",)}, "no grain feature 'area'"),
    ],
)
def test_untrainable_input_raises_with_its_cause(fields, options, message):
    with pytest.raises(NitalError, match=message):
        fit_grader(fields, GradeOptions(**options), validate=False)


def test_the_papers_features_are_a_preset():
    options = GradeOptions(classifier="lr-l2", features=("paper",))
    assert fit_grader([make_field(0)[0]], options, validate=False).classifier.features == PAPER_SELECTION


def test_an_overexposed_bad_field_is_not_mistaken_for_a_good_one():
    grader = fit_grader([make_field(seed, share)[0] for seed, share in enumerate(SHARES)], QUICK, validate=False)
    assert not any(grader.exposure.check_field(make_field(99, share)[0].features) for share in (0.05, 0.5, 0.95))
    assert "brighter" in grader.grade(make_field(99, 0.1, exposure=1.07)[0].features).warnings[0]
    assert "darker" in grader.grade(make_field(99, 0.9, exposure=0.93)[0].features).warnings[0]


def test_interval_across_a_limit_gives_a_warning():
    grader = fit_grader([make_field(seed)[0] for seed in range(4)], QUICK, validate=False)
    assert grader.check_interval(56, 69) == ()
    assert "B (pass) or C (waiver)" in grader.check_interval(50, 60)[0]


def test_clicks_that_disagree_or_miss_are_reported_by_row():
    labels = np.array([[1, 1, 2, 2, 3, 0]])
    said = [(0, "good"), (1, "bad"), (2, "good"), (3, "good"), (4, "bad"), (5, "bad")]
    good, warnings = label_grains(labels, [Point("a.png", x, 0, label, x + 2) for x, label in said])
    assert good == {2: True, 3: False}
    assert "rows 2, 3: these clicks disagree" in warnings[0]
    assert "row 7: no grain" in warnings[1]
    with pytest.raises(NitalError, match="row 9"):
        label_grains(labels, [Point("a.png", 6, 0, "good", 9)])


def test_processes_give_the_same_figures_as_one_thread():
    grains, names = (
        LabelledGrains.from_fields([make_field(seed)[0] for seed in range(2)]),
        ["lr-l2", "lr-l1", "tree", "naive-bayes"],
    )
    names += ["svc-rbf", "svc-linear"]
    with limit_threads(1):
        alone = cross_validate_by_image(grains, names, QUICK.get_columns())
    with limit_threads(2):
        spread = cross_validate_by_image(grains, names, QUICK.get_columns())
    assert all(spread[name].compute_scores() == alone[name].compute_scores() for name in names)
