"""Mid-patch clicks, wide strokes and wrong points, on generated images with exact masks."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import nital
from nital.image.tiles import get_full_window
from nital.segmentation.examples import Example
from nital.segmentation.hybrid.interior import compute_edge_distance, find_interior_positions
from nital.segmentation.hybrid.preview import Preview
from nital.segmentation.hybrid.table import compute_label_weights
from nital.segmentation.hybrid.training import choose_features

SHAPE = (256, 320)


def render_image(grey, rng):
    return (cv2.GaussianBlur(grey, (0, 0), 1) + rng.normal(0, 3, grey.shape)).clip(0, 255).astype(np.uint8)


def make_iron(seed):
    """Black nodules and dark textured islands in a bright matrix, with a click at the centre of each patch."""
    rng, (mask, clicks) = np.random.default_rng(seed), np.zeros((2, *SHAPE), np.uint8)
    for index, (row, column) in enumerate(np.ndindex(4, 5)):
        y, x = 64 * np.array([row, column]) + 32 + rng.integers(-5, 6, 2)
        clicks[y, x] = 3 if index % 3 == 0 else 2
        cv2.circle(mask, (int(x), int(y)), int(rng.integers(9, 17)), int(clicks[y, x]), -1)
    mask[mask == 0], clicks[64:-1:64, 64:-1:64] = 1, 1
    grey = np.choose(mask - 1, [190.0, 25.0, 80 + rng.normal(0, 60, SHAPE)])
    return render_image(grey, rng), mask, clicks


def make_fine_steel(seed):
    """Grains of 8 px, with three 13 px strokes a phase along the rows where that phase is commonest."""
    rng = np.random.default_rng(seed)
    mask = np.kron(rng.random((32, 40)) < 0.35, np.ones((8, 8), np.uint8)) + 1
    strokes = np.zeros(SHAPE, np.uint8)
    for left in (20, 120, 220):
        pearlite_counts = (mask[12:-12:8, left : left + 64] == 2).sum(1)
        for label, index in (1, pearlite_counts.argmin()), (2, pearlite_counts.argmax()):
            cv2.line(strokes, (left, 12 + 8 * int(index)), (left + 64, 12 + 8 * int(index)), label, 12)
    return render_image(np.where(mask == 2, 100.0, 190.0), rng), mask, strokes


def compute_percents(labels):
    return 100 * np.bincount(labels.ravel())[1:] / labels.size


@pytest.fixture(scope="module", params=[make_iron, make_fine_steel])
def case(request):
    pixels, mask, labels = request.param(0)
    return request.param, Example(nital.Micrograph(pixels), labels), nital.train_phases(pixels, labels=labels), mask


def test_boundaries_follow_edges_in_an_unseen_field(case):
    make_field, _, model, _ = case
    pixels, mask, _ = make_field(1)
    labels = nital.segment_phases(pixels, model).labels
    assert np.mean(labels == mask) > 0.95
    np.testing.assert_allclose(compute_percents(labels), compute_percents(mask), atol=1.5)


def test_preview_agrees_with_the_model(case):
    _, example, model, _ = case
    preview = Preview(choose_features([example])[0])
    head = preview.fit([preview.describe(example)], len(model.classes))
    previewed = preview.predict(example.image, head, get_full_window(SHAPE)).labels
    expected = compute_percents(nital.segment_phases(example.image, model).labels)
    np.testing.assert_allclose(compute_percents(previewed), expected, atol=2)


def test_few_labels_do_not_get_a_perfect_score(case):
    assert case[2].scores.mean_iou < 0.97


def test_model_error_survives_saving_and_widens_the_interval(case, tmp_path):
    _, example, model, _ = case
    model.save(tmp_path / "model.nital")
    loaded = nital.PhaseModel.load(tmp_path / "model.nital")
    assert loaded.fraction_error == model.fraction_error
    with_error, without_error = (
        nital.run_phases(example.image, one).images[0].fraction_intervals_percent["phase 1"]
        for one in (loaded, replace(loaded, fraction_error=None))
    )
    added_width = np.sqrt(np.ptp(with_error) ** 2 - np.ptp(without_error) ** 2)
    assert added_width == pytest.approx(2 * model.fraction_error.half_widths[0], rel=0.1)


def test_wrong_points_are_outvoted():
    pixels, mask, _ = make_iron(0)
    rng, points = np.random.default_rng(0), np.zeros(SHAPE, np.uint8)
    for label in (1, 2, 3):
        points.flat[rng.choice(np.flatnonzero(mask == label), 100)] = [label % 3 + 1] * 8 + [label] * 92
    unseen, expected, _ = make_iron(1)
    labels = nital.segment_phases(unseen, nital.train_phases(pixels, labels=points)).labels
    np.testing.assert_allclose(compute_percents(labels), compute_percents(expected), atol=1.5)


def test_label_weights_fall_towards_a_stroke_rim_but_not_within_a_mask():
    stroke = np.zeros((40, 60), np.uint8)
    stroke[14:27, 5:55] = 1
    positions = np.array([[20, 17, 14], [30, 30, 30]])
    np.testing.assert_allclose(compute_label_weights(stroke, positions), (np.array([7, 4, 1]) / 7) ** 10.5, rtol=1e-3)
    assert compute_label_weights(stroke + 1, positions).tolist() == [1, 1, 1]


def test_interior_positions_stay_on_their_side_of_an_edge():
    disc = cv2.circle(np.zeros((61, 61), np.float32), (30, 30), 12, 1, -1)
    interior = find_interior_positions(compute_edge_distance(disc), np.array([[30, 30], [40, 45]]))
    inner_distance, outer_distance = np.hypot(*(interior - 30))
    assert inner_distance <= 1
    assert outer_distance > 25


def make_spheroidite(seed, radius_px, matrix_width_px):
    """Bright particles that cover a fifth of phase 2, beside a band of bare matrix, which is phase 1."""
    rng, particles = np.random.default_rng(seed), np.zeros(SHAPE)
    for y, x in rng.integers(0, SHAPE, (int(0.07 * particles.size / radius_px**2), 2)).tolist():
        cv2.circle(particles, (x, y), radius_px, 1, -1)
    mask = np.tile(1 + (np.arange(SHAPE[1]) >= matrix_width_px), (SHAPE[0], 1)).astype(np.uint8)
    return render_image(100 + 15 * radius_px * particles * (mask == 2), rng), mask


def train_on_coarse_spheroidite(radius_px):
    """Phase 2 is clicked only in an image with particles of `radius_px`, and phase 1 in images with finer ones."""
    fields = [make_spheroidite(0, radius_px, 0), make_spheroidite(1, 2, 60), make_spheroidite(2, 2, 40)]
    clicks = np.zeros((3, *SHAPE), np.uint8)
    clicks[0, 48::80, 32::64], clicks[1, 16::32, 30], clicks[2, 16::32, 20] = 2, 1, 1
    return nital.train_phases([pixels for pixels, _ in fields], labels=list(clicks))


def test_phase_clicked_in_one_image_is_found_where_it_is_half_the_size():
    pixels, mask = make_spheroidite(3, 2, 50)
    assert np.mean(nital.segment_phases(pixels, train_on_coarse_spheroidite(4)).labels == mask) > 0.92


def test_unlabelled_appearance_gives_a_wide_interval_and_a_warning(caplog):
    result = nital.run_phases(make_spheroidite(3, 2, 50)[0], train_on_coarse_spheroidite(6)).images[0]
    assert np.ptp(result.fraction_intervals_percent["phase 1"]) > 40
    assert "The labels do not decide the fraction of phase 1" in caplog.text
