from dataclasses import replace

import cv2
import numpy as np
import pytest

import nital
from nital.learning.activations import softmax
from nital.parallel import limit_threads
from nital.segmentation.hybrid.features import FeatureStack
from nital.segmentation.hybrid.head import Head, average_heads
from nital.segmentation.logits import compute_prior_shift
from nital.segmentation.phase_map import plan_phases, segment_tile

SHAPE = (256, 320)
NAMES = ("ferrite", "pearlite", "martensite")
FIELDS = [nital.simulate_steel(SHAPE, seed) for seed in range(3)]
UNSEEN = nital.simulate_steel((320, 400), 9)


def sample_points(field, counts=(30, 30, 30)):
    labels, rng = np.zeros(SHAPE, np.uint8), np.random.default_rng(0)
    for number, count in enumerate(counts, 1):
        labels.flat[rng.choice(np.flatnonzero(field.phases == number), count)] = number
    return labels


def train_model(fields=FIELDS, counts=(30, 30, 30), **options):
    labels = [sample_points(field, counts) for field in fields]
    return nital.train_phases([field.pixels for field in fields], labels=labels, classes=NAMES, **options)


def measure_percents(image, model):
    labels = nital.segment_phases(image, model).labels
    return 100 * np.bincount(labels.ravel(), minlength=4)[1:] / np.count_nonzero(labels)


@pytest.fixture(scope="module")
def model():
    return train_model(pixel_size_um=0.5)


def test_accuracy_on_unseen_field_matches_validation_score(model):
    phase_map = nital.segment_phases(UNSEEN.pixels, model)
    accuracy = np.mean(phase_map.labels == UNSEEN.phases)
    assert accuracy > 0.95
    assert model.scores.accuracy == pytest.approx(accuracy, abs=0.04)
    assert phase_map.warnings == ()


def test_random_labels_get_a_score_of_chance():
    rng = np.random.default_rng(0)
    labels = [np.where(sample_points(field, (60, 60, 60)), rng.integers(1, 4, SHAPE), 0) for field in FIELDS]
    assert nital.train_phases([field.pixels for field in FIELDS], labels=labels).scores.recall < 0.42


def test_one_image_is_scored_on_held_out_regions():
    assert train_model(FIELDS[:1], (60, 60, 60)).scores.mean_iou > 0.7


def test_a_class_can_be_named_before_it_is_labelled():
    early = train_model(FIELDS[:2], counts=(30, 0, 30))
    assert early.scores.iou[1] is None
    assert np.unique(nital.segment_phases(UNSEEN.pixels, early).labels).tolist() == [1, 3]


def test_fractions_do_not_follow_how_much_was_painted(model):
    unbalanced = train_model(counts=(30, 3000, 30))
    np.testing.assert_allclose(
        measure_percents(UNSEEN.pixels, unbalanced), measure_percents(UNSEEN.pixels, model), atol=1.5
    )


@pytest.mark.parametrize(
    "change", [lambda g: g * 1.2, lambda g: g * 0.8, lambda g: g * np.linspace(0.9, 1.1, 400), np.rot90]
)
def test_fractions_are_invariant_to_lighting_and_rotation(model, change):
    changed = np.clip(change(UNSEEN.pixels), 0, 255).astype(np.uint8)
    np.testing.assert_allclose(measure_percents(changed, model), measure_percents(UNSEEN.pixels, model), atol=1)


def test_an_absent_phase_stays_absent(model):
    assert measure_percents(nital.simulate_steel(SHAPE, 5, "air-cooled").pixels, model)[2] < 1


@pytest.mark.parametrize("radius", [25, 40])
def test_trace_phase_survives_the_absent_class_discount(model, radius):
    plain, quenched = (nital.simulate_steel((500, 640), 5, treatment) for treatment in ("air-cooled", "quenched"))
    depth = cv2.distanceTransform(np.pad(quenched.phases[1:-1, 1:-1] == 3, 1).view(np.uint8), cv2.DIST_L2, 5)
    island = cv2.circle(np.zeros((500, 640), np.uint8), cv2.minMaxLoc(depth)[3], radius, 1, -1) > 0
    phase_map = measure_percents(np.where(island, quenched.pixels, plain.pixels), model)[2]
    assert phase_map == pytest.approx(100 * island.mean(), rel=0.35)


def test_large_flat_phases_are_separated_by_brightness():
    rng = np.random.default_rng(0)
    truth = np.where(np.arange(640) < 320, 1, 2) * np.ones((96, 1), int)
    halves = nital.train_phases(rng.normal(70 * truth, 3).astype(np.uint8), labels=truth)
    for number in (1, 2):
        assert measure_percents(rng.normal(70 * number, 3, (200, 200)).astype(np.uint8), halves)[number - 1] > 99


def test_colour_separates_many_phases_of_one_grey():
    truth = np.kron(np.random.default_rng(0).permutation(96).reshape(8, 12) % 12, np.ones((16, 16), int)) + 1
    angles = np.arange(13) * np.pi / 6
    tints = np.stack([np.full(13, 128), 128 + 50 * np.cos(angles), 128 + 50 * np.sin(angles)], 1).astype(np.uint8)
    pixels = cv2.cvtColor(tints[truth], cv2.COLOR_YCrCb2RGB)
    assert np.mean(nital.segment_phases(pixels, nital.train_phases(pixels, labels=truth)).labels == truth) > 0.9


def test_the_same_input_gives_the_same_file_on_any_number_of_cores(model, tmp_path):
    model.save(tmp_path / "first.nital")
    with limit_threads(3):
        train_model(pixel_size_um=0.5, output=tmp_path / "second.nital")
    assert (tmp_path / "first.nital").read_bytes() == (tmp_path / "second.nital").read_bytes()


def test_a_stored_model_does_not_use_the_shipped_encoder(model, tmp_path, monkeypatch):
    model.save(tmp_path / "steel.nital")
    monkeypatch.setattr("nital.networks.shipped.files", None)
    nital.networks.shipped.read_shipped_graph.cache_clear()
    loaded = nital.PhaseModel.load(tmp_path / "steel.nital")
    assert np.array_equal(measure_percents(UNSEEN.pixels, loaded), measure_percents(UNSEEN.pixels, model))


def test_bit_depth_changes_nothing(model):
    expected = nital.segment_phases(UNSEEN.pixels, model).labels
    assert np.array_equal(nital.segment_phases(UNSEEN.pixels.astype(np.uint16) * 257, model).labels, expected)


@pytest.mark.parametrize("pixel_size_um", [0.5, 0.3])
def test_any_window_is_that_part_of_the_whole(model, pixel_size_um):
    image = nital.Micrograph(np.tile(UNSEEN.pixels[:100], (1, 5)), pixel_size_um=pixel_size_um)
    whole, window = nital.segment_phases(image, model, True), np.s_[13:90, 871:1210]
    part = segment_tile(image, plan_phases(image, model), window, True)
    assert np.array_equal(part.labels, whole.labels[window])
    assert np.array_equal(part.probabilities, whole.probabilities[window])


def test_another_magnification_is_rescaled(model):
    large = nital.Micrograph(cv2.resize(UNSEEN.pixels, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC))
    phase_map = nital.segment_phases(replace(large, pixel_size_um=0.5 / 3), model)
    assert np.mean(phase_map.labels[1::3, 1::3] == UNSEEN.phases) > 0.95
    assert phase_map.warnings == ("Rescaled by 0.333 to the model's 0.5 µm per pixel.",)
    assert "unlike the training images" in nital.segment_phases(large, model).warnings[0]


def test_training_images_of_mixed_magnification_are_brought_to_one():
    images = [nital.Micrograph(field.pixels, pixel_size_um=0.5) for field in FIELDS[:2]]
    images.append(nital.Micrograph(cv2.resize(FIELDS[2].pixels, None, fx=2, fy=2), pixel_size_um=0.25))
    labels = [sample_points(FIELDS[0]), sample_points(FIELDS[1]), np.kron(sample_points(FIELDS[2]), [[1, 0], [0, 0]])]
    mixed = nital.train_phases(images, labels=labels)
    assert mixed.pixel_size_um == 0.5
    assert mixed.scores.mean_iou > 0.85


def test_excluded_bar_does_not_change_fractions(model):
    pixels = np.vstack([UNSEEN.pixels, np.full((61, 400), 255, np.uint8)])
    barred = nital.Micrograph(pixels, valid=np.arange(381)[:, None] < np.full(400, 320))
    assert not nital.segment_phases(barred, model).labels[320:].any()
    np.testing.assert_allclose(measure_percents(barred, model), measure_percents(UNSEEN.pixels, model), atol=0.3)


def test_uncertainty_is_highest_at_errors(model):
    phase_map = nital.segment_phases(UNSEEN.pixels, model, with_probabilities=True)
    wrong = phase_map.labels != UNSEEN.phases
    assert np.abs(phase_map.probabilities.sum(2).astype(int) - 255).max() <= 2
    assert phase_map.uncertainty[wrong].mean() > 5 * phase_map.uncertainty[~wrong].mean()


@pytest.mark.parametrize("shape", [(1, 1), (5, 40), (17, 33)])
def test_tiny_and_black_images_get_labels(model, shape):
    assert nital.segment_phases(np.zeros(shape, np.uint8), model).labels.all()


def test_large_sets_are_sampled_in_patches(monkeypatch):
    monkeypatch.setattr("nital.segmentation.hybrid.views._MAX_BUDGET_PX", 2_600_000)
    large = nital.simulate_steel((700, 900), 1)
    model = nital.train_phases(large.pixels, labels=large.phases)
    assert np.mean(nital.segment_phases(UNSEEN.pixels, model).labels == UNSEEN.phases) > 0.93


def test_dense_maps_equal_the_plain_formula_at_every_pixel():
    rng = np.random.default_rng(0)
    shapes = [(6, 32, 560), (7, 8, 140), (5, 4, 70), (18, 9), (9,), (9, 3), (3,)]
    *grids, first, bias, second, offset = (rng.standard_normal(shape, np.float32) for shape in shapes)
    grids[2][:] = np.add.outer(np.arange(4), np.arange(70)) / 9  # a plane, which two doublings enlarge exactly
    stack, head, window = FeatureStack(tuple(grids)), Head(first, bias, second, offset, offset), np.s_[8:23, 8:549]
    rows, columns = np.mgrid[window]
    expected = head.compute_logits(stack.sample(rows.ravel(), columns.ravel())).T.reshape(3, *rows.shape)
    np.testing.assert_allclose(head.compute_logit_maps(stack, window), expected, atol=2e-3)


def test_the_prior_shift_recovers_a_rare_class():
    rng = np.random.default_rng(0)
    values = rng.normal(np.where(rng.random(20000) < 0.1, 1.2, -1.2))
    balanced = np.stack([-1.2 * values, 1.2 * values], 1)
    shift = compute_prior_shift(softmax(balanced), np.array([0.5, 0.5]))
    assert np.mean(balanced.argmax(1)) > 0.18
    assert np.mean((balanced + shift).argmax(1)) == pytest.approx(0.1, abs=0.02)


def test_averaged_heads_give_the_mean_of_their_logits():
    rng = np.random.default_rng(0)
    shapes = [[(7, width), (width,), (width, 3), (3,), (3,)] for width in (4, 6)]
    heads = [Head(*(rng.standard_normal(shape, np.float32) for shape in one)) for one in shapes]
    features = rng.standard_normal((20, 7), np.float32)
    expected = np.mean([head.compute_logits(features) for head in heads], 0)
    np.testing.assert_allclose(average_heads(heads).compute_logits(features), expected, atol=1e-5)
