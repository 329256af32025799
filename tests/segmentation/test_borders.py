"""Merging regions after the network, on exact geometry."""

import cv2
import numpy as np
import pytest

from nital.segmentation.structure.borders import Borders, measure_contrast, merge_across
from nital.segmentation.structure.fragments import absorb_fragments
from nital.segmentation.structure.twins import mark_twin_borders

ROWS, COLUMNS = np.indices((160, 160))


def get_pairs(borders, is_selected):
    return set(zip(borders.first[is_selected].tolist(), borders.second[is_selected].tolist(), strict=True))


def draw_hexagons(spacing_px=44):
    """Grains of 120 degree junctions, and the label of the central one."""
    centres = [
        (80 + 0.866 * spacing_px * r, 80 + spacing_px * (c + r % 2 / 2)) for r in range(-3, 4) for c in range(-3, 4)
    ]
    labels = np.argmin([np.hypot(ROWS - row, COLUMNS - column) for row, column in centres], 0).astype(np.int32) + 1
    return labels, int(labels[80, 80])


def mark_twins(labels):
    borders = Borders.find(labels)
    return get_pairs(borders, mark_twin_borders(borders, labels, np.full(labels.shape, 200, np.uint8)))


def test_straight_parallel_boundaries_at_120_degree_junctions_are_no_twins():
    assert not mark_twins(draw_hexagons()[0])


@pytest.mark.parametrize("angle", [0, 0.2, 1.05])
def test_plane_that_ends_on_unbent_boundaries_is_a_twin(angle):
    labels, grain = draw_hexagons()
    labels[(labels == grain) & ((ROWS - 80) * np.cos(angle) > (COLUMNS - 80) * np.sin(angle))] = 99
    assert mark_twins(labels) == {(grain, 99)}


def test_curved_boundary_is_no_twin():
    labels, grain = draw_hexagons()
    labels[(labels == grain) & (np.hypot(ROWS - 110, COLUMNS - 80) < 35)] = 99
    assert not mark_twins(labels)


def test_border_is_invisible_without_a_line_or_a_step():
    labels = (COLUMNS // 40 + 1).astype(np.int32)
    grey = (
        180 - 25 * (abs(COLUMNS - 39.5) < 1) - 25 * (COLUMNS >= 120) + np.random.default_rng(0).normal(0, 4, ROWS.shape)
    )
    borders = Borders.find(labels)
    assert get_pairs(borders, measure_contrast(borders, labels, grey.astype(np.uint8)).mark_invisible(40)) == {(2, 3)}


def test_chain_of_merges_erases_no_long_true_boundary():
    labels = np.where(ROWS > 150, 3, 1 + (COLUMNS >= 60)).astype(np.int32)
    borders = Borders.find(labels)
    is_gone = merge_across(labels, borders, borders.second == 3)
    assert get_pairs(borders, is_gone) == {(2, 3)}
    assert labels[0, 0] != labels[0, -1] == labels[-1, 0]


def test_tips_join_their_grain_and_lamellae_the_pearlite():
    labels = np.full(ROWS.shape, -9, np.int32)
    labels[10:70, 10:70], labels[30:36, 70:80], labels[100:106, 20:90] = 1, 2, 3
    expected = np.select([labels == 2, labels == 3], [1, -9], labels)
    for image in labels, expected:
        cv2.circle(image, (40, 40), 3, 4, -1)  # a small grain among grains
    absorb_fragments(labels, 27)
    np.testing.assert_array_equal(labels, expected)
