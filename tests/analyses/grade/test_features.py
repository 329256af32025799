from fractions import Fraction

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

from nital.analyses.grade.grading import features as module
from nital.analyses.grade.grading.feature_settings import FeatureSettings
from nital.analyses.grade.grading.features import GREY_FEATURES, measure_features, render_impurity_images
from nital.image.micrograph import Micrograph
from nital.io.reading import read_micrograph


def make_grains(seed, shape=(70, 90), count=14):
    random = np.random.default_rng(seed)
    seeds = np.zeros(shape, np.int32)
    seeds.flat[random.choice(seeds.size, count, replace=False)] = 3 * np.arange(1, count + 1)
    labels = seeds[tuple(ndimage.distance_transform_edt(seeds == 0, return_indices=True)[1])]
    labels[20, 10:40] = 100  # too thin to have an interior
    grey = random.uniform(120, 220, 101)[labels] + random.normal(0, 6, shape) - 80 * (random.random(shape) < 0.05)
    return grey.clip(0, 255).astype(np.uint8), labels


def compute_reference(grey, impure, whole, rim_px):
    """The paper's equations 1 to 9 for one grain."""
    inside = ndimage.binary_erosion(whole, border_value=1) if rim_px else whole
    inside = ndimage.minimum_filter(inside, max(1, 2 * rim_px - 1), mode="nearest")
    inside = inside if inside.sum() >= 8 else whole
    values, background = grey[inside], grey[inside & ~impure]
    background = background if len(background) else values
    counts, share = np.bincount(values, minlength=256), impure[inside].mean()
    return {
        "brightness": values.mean(),
        "brightness_dev": values.std(),
        "entropy_original": stats.entropy(counts),
        "maximum": values.max(),
        "minimum": values.min(),
        "median": np.median(values),
        "mode": stats.mode(values).mode,
        "mode_proportion": counts.max() / len(values),
        "over_180_rate": np.mean(values > 180),
        "kurtosis": stats.kurtosis(counts),
        "skewness": stats.skew(counts),
        "impurities_percentage": 100 * share,
        "entropy_impurity": stats.entropy([share, 1 - share]),
        "grayscale_ave_back": background.mean(),
        "grayscale_dev_back": background.std(),
    }


@given(seed=st.integers(0, 99), rim_px=st.integers(0, 4), excluded=st.booleans())
def test_all_17_features_match_a_plain_reference(seed, rim_px, excluded):
    grey, labels = make_grains(seed)
    valid = np.ones(grey.shape, bool)
    valid[50:60, 30:] = not excluded
    image, settings = Micrograph(grey, valid=valid if excluded else None), FeatureSettings(rim_px=rim_px)
    found, impure = measure_features(image, labels * valid, settings), render_impurity_images(image, settings)[0] == 0
    assert found.numbers.tolist() == np.unique(labels[valid]).tolist()
    for row in (0, seed % len(found), -1):
        whole = (labels == found.numbers[row]) & valid
        assert dict(zip(GREY_FEATURES, found.table[row], strict=True)) == pytest.approx(
            compute_reference(grey, impure, whole, rim_px), abs=1e-6
        )
        assert found.areas_px[row] == whole.sum()
        assert found.perimeters_px[row] == (whole & ~ndimage.binary_erosion(whole)).sum()
        assert found.centres[row] == pytest.approx(ndimage.center_of_mass(whole))


@pytest.mark.parametrize("zoom", [Fraction(1), Fraction(2, 3), Fraction(2)])
def test_tiles_change_no_value(monkeypatch, zoom):
    grey, labels = make_grains(0)
    whole = measure_features(Micrograph(grey), labels, FeatureSettings(), zoom)
    monkeypatch.setattr(module, "_TILE_PX", 23)
    monkeypatch.setattr(module, "_TILE_BATCH_SIZE", 3)
    np.testing.assert_equal(vars(measure_features(Micrograph(grey), labels, FeatureSettings(), zoom)), vars(whole))


def test_a_finer_image_is_rescaled_to_the_same_features():
    grey, labels = make_grains(1)
    fine_grey, fine_labels = (cv2.resize(a, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST) for a in (grey, labels))
    expected = measure_features(Micrograph(grey), labels, FeatureSettings())
    found = measure_features(Micrograph(fine_grey), fine_labels, FeatureSettings(), Fraction(1, 2))
    np.testing.assert_allclose(found.table, expected.table)
    np.testing.assert_array_equal(found.areas_px, 4 * expected.areas_px)


def test_impurities_are_the_particles_and_not_the_grains_or_a_scale_bar():
    grey = np.repeat(np.uint8([[100, 200]]), 40, axis=1).repeat(60, axis=0)
    grey[10:13, 10:13] = grey[10:13, 60:63] = grey[30:50, 55:75] = 40
    valid = np.ones(grey.shape, bool)
    valid[40:, :30] = False
    valid[50, :30] = True
    impurities, background = render_impurity_images(
        Micrograph(np.where(valid, grey, np.uint8(255)), valid=valid), FeatureSettings()
    )
    np.testing.assert_array_equal(impurities == 0, grey == 40)
    np.testing.assert_array_equal(background[:40], np.where(grey == 40, 0, grey)[:40])


def test_a_flat_grain_and_no_grains():
    image = Micrograph(np.full((20, 20), 200, np.uint8))
    flat = measure_features(image, np.ones((20, 20), np.uint8), FeatureSettings())
    assert (flat["brightness"], flat["brightness_dev"], flat["entropy_original"], flat.perimeters_px) == (200, 0, 0, 76)
    assert measure_features(image, np.zeros((20, 20), np.uint8), FeatureSettings()).table.shape == (0, 15)


def test_the_particles_of_real_7075_are_found(data):
    image = read_micrograph(next((data / "unlabelled").rglob("aluminium-7075*")))
    impure, grey = render_impurity_images(image, FeatureSettings())[0] == 0, image.to_grey8()
    assert 0.005 < impure.mean() < 0.25
    assert grey[impure].mean() < grey[~impure].mean() - 30
