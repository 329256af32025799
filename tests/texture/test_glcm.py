import mahotas.features.texture
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.feature import graycomatrix, graycoprops

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.io.writing import write_picture
from nital.parallel import limit_threads
from nital.texture.glcm import Glcm, describe_points, texture_at_points, texture_maps
from nital.texture.glcm_features import CODES, FEATURES

STEPS = {0: (0, 1), 45: (-1, 1), 90: (-1, 0), 135: (-1, -1), 180: (0, -1), 315: (1, 1)}


def make_noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def compute_entropy(p):
    return -(p[p > 0] * np.log(p[p > 0])).sum()


def compute_reference(grey, valid, y, x, window, levels, step):
    """The paper's Table 1, pair by pair and cell by cell."""
    level, radius = grey.astype(int) * levels // 256, window // 2
    inside = {
        (row, column)
        for row in range(max(0, y - radius), min(len(grey), y + radius + 1))
        for column in range(max(0, x - radius), min(grey.shape[1], x + radius + 1))
        if valid[row, column]
    }
    p = np.zeros((levels, levels))
    for row, column in inside:
        if (partner := (row + step[0], column + step[1])) in inside:
            p[level[row, column], level[partner]] += 1
    if not p.any():
        p[level[y, x], level[y, x]] = 1
    p = (p + p.T) / (2 * p.sum())
    i, j = np.indices(p.shape) + 1
    mean, gap = (i * p).sum(), abs(i - j)
    variance = ((i - mean) ** 2 * p).sum()
    sums, gaps = np.bincount((i + j).ravel(), p.ravel()), np.bincount(gap.ravel(), p.ravel())
    margin = p.sum(1)
    hxy1 = -(p[p > 0] * np.log(np.outer(margin, margin)[p > 0])).sum()
    flat = np.count_nonzero(margin) == 1
    expectations = {
        "autocorrelation": i * j,
        "contrast": gap**2,
        "cluster_prominence": (i + j - 2 * mean) ** 4,
        "cluster_shade": (i + j - 2 * mean) ** 3,
        "dissimilarity": gap,
        "energy": p,
        "homogeneity": 1 / (1 + gap),
        "sum_of_squares": (i - mean) ** 2,
        "sum_average": i + j,
        "sum_variance": (i + j - 2 * mean) ** 2,
        "difference_variance": (gap - (gap * p).sum()) ** 2,
        "inverse_difference_normalized": 1 / (1 + gap / levels),
        "inverse_difference_moment_normalized": 1 / (1 + gap**2 / levels**2),
        "correlation": 1 if flat else (i - mean) * (j - mean) / variance,
        "T10": (i - p.mean()) ** 2,
        "T13": (i + j - compute_entropy(sums)) ** 2,
        "T14": gap**2,
    }
    return {name: (term * p).sum() for name, term in expectations.items()} | {
        "entropy": compute_entropy(p),
        "maximum_probability": p.max(),
        "sum_entropy": compute_entropy(sums),
        "difference_entropy": compute_entropy(gaps),
        "information_correlation": 0 if flat else (compute_entropy(p) - hxy1) / compute_entropy(margin),
        "intensity": grey[y, x],
    }


@given(
    shape=st.tuples(st.integers(1, 30), st.integers(1, 150)),
    window=st.sampled_from([3, 5, 11, 41, 301]),
    levels=st.integers(2, 32),
    distance=st.integers(1, 4),
    direction=st.sampled_from(list(STEPS)),
    excluded=st.sampled_from([0, 0.3, 0.9]),
)
def test_maps_match_brute_force_and_points_match_maps(shape, window, levels, distance, direction, excluded):
    distance = min(distance, window - 1)
    random = np.random.default_rng(1)
    grey, valid = make_noise(shape), random.random(shape) >= excluded
    image = Micrograph(grey, valid=valid if excluded else None)
    names = (*FEATURES, "T10", "T13", "T14", "intensity")
    options = {"features": names, "levels": levels, "distance": distance, "direction": direction}
    maps = texture_maps(image, window, **options)
    ys = [0, shape[0] - 1, *random.integers(shape[0], size=3)]
    xs = [0, shape[1] - 1, *random.integers(shape[1], size=3)]
    for y, x in zip(ys, xs, strict=True):
        expected = compute_reference(grey, valid, y, x, window, levels, np.multiply(STEPS[direction], distance))
        for name in names:
            slack = 1e-6 * levels**3 if name == "cluster_shade" else 2e-5
            assert maps[name][y, x] == pytest.approx(expected[name], rel=1e-4, abs=slack), name
    for name, values in texture_at_points(image, ys, xs, window, **options).items():
        np.testing.assert_array_equal(values, maps[name][ys, xs])


def test_agrees_with_scikit_image_and_mahotas():
    grey = (np.cumsum(make_noise((90, 90)) / 16 - 8, axis=1) + 128).clip(0, 255).astype(np.uint8)
    found = {name: values[45, 40] for name, values in texture_maps(grey, 61).items()}
    patch = grey[15:76, 10:71] // 32
    matrix = graycomatrix(patch, [1], [0], 8, symmetric=True, normed=True)
    same = {name: name for name in ("contrast", "dissimilarity", "correlation", "entropy")}
    for ours, theirs in (same | {"energy": "ASM", "sum_of_squares": "variance"}).items():
        assert found[ours] == pytest.approx(graycoprops(matrix, theirs)[0, 0], rel=1e-5)
    haralick = mahotas.features.texture.haralick(patch, use_x_minus_y_variance=True)[0]
    expected = {"sum_average": haralick[5] + 2, "sum_variance": haralick[6], "difference_variance": haralick[9]}
    expected |= {"sum_entropy": haralick[7] * np.log(2), "difference_entropy": haralick[10] * np.log(2)}
    for name, value in (expected | {"information_correlation": haralick[11]}).items():
        assert found[name] == pytest.approx(value, rel=1e-5), name


def test_a_flat_image_has_exact_values():
    maps = texture_maps(np.full((20, 200), 100, np.uint8))
    assert list(maps) == list(FEATURES)
    exact = {"entropy": 0, "contrast": 0, "energy": 1, "correlation": 1, "information_correlation": 0, "sum_average": 8}
    for name, value in exact.items():
        assert maps[name].dtype == np.float32
        assert (maps[name] == value).all(), name


@pytest.mark.parametrize("window", [255, 257, 401])
def test_counts_stay_exact_in_large_windows(window):
    grey = np.zeros((420, 420), np.uint8)
    grey[210, 210] = 255
    contrast = texture_maps(grey, window, features=["contrast"])["contrast"]
    assert contrast[210, 210] == pytest.approx(2 * 49 / (window * (window - 1)), rel=1e-6)


def test_a_feature_is_the_same_alone_in_tiles_and_on_any_thread_count():
    grey = make_noise((300, 140))
    with limit_threads(1):
        together = texture_maps(grey, 21, features=CODES)
    for code in CODES:
        with limit_threads(3):
            np.testing.assert_array_equal(texture_maps(grey, 21, features=[code])[code], together[code])
    ys, xs = np.arange(300), np.arange(300) % 140
    tiled = describe_points(Micrograph(grey), ys, xs, Glcm(21), CODES, tile_size=64)
    np.testing.assert_array_equal(tiled, np.column_stack([together[code][ys, xs] for code in CODES]))


def test_maps_do_not_depend_on_source_type_or_bit_depth(tmp_path):
    grey = make_noise((40, 50))
    write_picture(tmp_path / "Gefüge.png", grey)
    expected = texture_maps(grey, 9)["entropy"]
    for source in (tmp_path / "Gefüge.png", grey * np.uint16(257), grey / 255, np.dstack([grey] * 3)):
        np.testing.assert_array_equal(texture_maps(source, 9)["entropy"], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 60}, "odd"),
        ({"window": 1}, "window must be"),
        ({"window": 10**6 + 1}, "window must be"),
        ({"window": 9.5}, "whole number"),
        ({"levels": 33}, "from 2 to 32"),
        ({"window": 5, "distance": 5}, "from 1 to 4"),
        ({"direction": float("nan")}, "angle"),
        ({"features": ["roughness"]}, "no texture feature 'roughness'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(NitalError, match=message):
        texture_maps(make_noise((9, 9)), **options)


def test_a_point_outside_is_refused():
    with pytest.raises(NitalError, match="Row -1, column 2"):
        texture_at_points(make_noise((9, 9)), [-1], [2], 3)
