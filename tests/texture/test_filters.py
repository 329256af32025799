import numpy as np
import pytest
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops

from nital.texture.filters import compute_orientation_maps, compute_scale_space
from nital.texture.local_glcm import compute_cell_texture_maps

NOISE = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((64, 80)), 1).astype(np.float32)


def test_gaussians_match_scipy():
    for plane, sigma in zip(compute_scale_space(NOISE, (1, 2.5))[::4], (1, 2.5), strict=True):
        np.testing.assert_allclose(plane, ndimage.gaussian_filter(NOISE, sigma), atol=3e-3)


def test_a_paraboloid_has_its_exact_curvatures():
    rows, columns = np.mgrid[-20:21, -20:21].astype(np.float32)
    _, gradient, larger, smaller = compute_scale_space(0.03 * rows**2 - 0.01 * columns**2 + 0.5 * columns, [2])[
        :, 20, 20
    ]
    assert (gradient**2, larger, smaller) == pytest.approx((2 * 0.5, 4 * 0.06, 4 * -0.02), abs=1e-4)


def test_filters_are_rotation_equivariant():
    turned = compute_scale_space(np.rot90(NOISE).copy(), (0.7, 2))
    np.testing.assert_allclose(turned, np.rot90(compute_scale_space(NOISE, (0.7, 2)), 1, (1, 2)), atol=2e-3)


def test_stripes_are_coherent_and_noise_is_not():
    stripes = np.sin(np.add.outer(np.arange(64), np.arange(80)) / 2).astype(np.float32)
    assert compute_orientation_maps(stripes, 4, [2])[1, 8, 10] > 0.99
    assert compute_orientation_maps(NOISE, 4, [5])[1, 8, 10] < 0.2


def test_cell_maps_match_scikit_image():
    grey = np.clip(128 + 200 * NOISE, 0, 255).astype(np.uint8)
    across, down = grey[20:32, 24:37] // 32, grey[20:33, 24:36] // 32  # the pairs that start in 3x3 cells
    counts = graycomatrix(across, [1], [0], 8, symmetric=True) + graycomatrix(down, [1], [np.pi / 2], 8, symmetric=True)
    expected = [graycoprops(counts, name)[0, 0] for name in ("contrast", "ASM", "correlation")]
    found = compute_cell_texture_maps(grey, [3], ["contrast", "energy", "correlation"])[:, 6, 7]
    np.testing.assert_allclose(found, expected, rtol=1e-4)
