import cv2
import numpy as np
import pytest

from nital.image.masks import fill_convex_hull, fill_holes, label_with_statistics


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("density", [0, 0.1, 0.5, 1])
def test_component_statistics_match_opencv(connectivity, density):
    mask = np.random.default_rng(0).random((37, 53)) < density
    _, expected_labels, expected, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=connectivity)
    labels, statistics = label_with_statistics(mask, connectivity)
    assert np.array_equal(labels, expected_labels) and np.array_equal(statistics[1:], expected[1:])


def test_convex_hull_spans_all_components_up_to_the_frame():
    mask = np.zeros((20, 30), bool)
    mask[0, 0] = mask[5:9, 5:9] = mask[19] = True
    hull = fill_convex_hull(mask)
    assert hull[mask].all() and hull[:, 0].all() and hull[12, 17] and not hull[12, 21] and not hull[0, 2]


def test_only_holes_below_the_fraction_are_filled():
    mask = np.ones((10, 10), bool)
    mask[1, 1] = mask[5:7, 5:7] = False
    assert np.argwhere(fill_holes(mask, 0.03, 4) & ~mask).tolist() == [[1, 1]]
