import numpy as np
import pytest

from nital.networks.structure_samples import compute_targets, measure_intercept_px
from nital.simulate.scenes.cells import add_twins
from nital.simulate.scenes.micrograph import SIMULATOR_WEIGHTS, simulate_micrograph

SQUARES = np.arange(1, 65, dtype=np.int32).reshape(8, 8).repeat(32, 0).repeat(32, 1)


@pytest.mark.parametrize("simulate", SIMULATOR_WEIGHTS, ids=lambda simulate: simulate.__name__)
def test_scene_is_reproducible_and_labelled_at_the_size_of_its_pixels(simulate):
    (pixels, scene), (repeated, _) = (simulate_micrograph(np.random.default_rng(2), simulate, 26) for _ in range(2))
    np.testing.assert_array_equal(pixels, repeated)
    assert pixels.shape == (*scene.classes.shape, 3) == (*scene.instances.shape, 3)
    assert np.isfinite(scene.reflectance).all()
    assert pixels.std() > 1


def test_twins_stay_within_their_parent_grain():
    regions = add_twins(SQUARES, 1.0, 3, 0, 0)
    np.testing.assert_array_equal(regions // 3, SQUARES)
    assert (regions % 3).any()


def test_intercept_of_squares_ignores_the_frame():
    assert measure_intercept_px(SQUARES, SQUARES > 0) == pytest.approx(256 / 7)


def test_targets_peak_on_boundaries_and_in_centres():
    boundary, depth = compute_targets(SQUARES)
    assert boundary[48, 31] == boundary[48, 32] == depth[48, 48] == 1
    assert max(boundary[48, 48], depth[48, 32]) < 0.05
