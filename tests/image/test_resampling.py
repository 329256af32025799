from fractions import Fraction

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nital import Micrograph, NitalError
from nital.image.resampling import get_covering_window, get_zoom_to, resample_image, unzoom_labels

PIXELS = np.random.default_rng(0).integers(0, 256, (120, 150), np.uint8)
zooms = st.sampled_from([Fraction(1, 3), Fraction(8, 21), Fraction(4, 5), Fraction(8, 5), Fraction(2)])


def test_shrinking_takes_block_means():
    expected = PIXELS.reshape(40, 3, 50, 3).mean((1, 3)) / 255
    np.testing.assert_allclose(resample_image(Micrograph(PIXELS), Fraction(1, 3)).to_float(), expected, atol=1e-6)


@given(zooms, st.integers(0, 30), st.integers(0, 30), st.integers(1, 60))
def test_any_window_shows_the_same_pixels(zoom, top, left, side):
    view, window = resample_image(Micrograph(PIXELS), zoom), np.s_[top : top + side, left : left + side]
    np.testing.assert_allclose(view.read_window(window).to_float(), view.to_float()[window], atol=1e-4)


@given(zooms, st.integers(0, 60), st.integers(0, 60))
def test_labels_return_to_their_place(zoom, top, left):
    disc = cv2.circle(np.zeros((160, 200), np.uint8), (90, 70), 50, 255, -1)
    view, window = resample_image(Micrograph(disc), zoom), np.s_[top:140, left:180]
    working = get_covering_window(window, zoom, view.shape)
    labels = unzoom_labels((view.read_window(working).to_float() > 0.5) + 1, working, zoom, window)
    assert np.mean(labels != (disc[window] > 0) + 1) < 0.015


def test_a_pixel_that_is_partly_excluded_is_excluded():
    valid = np.ones((120, 150), bool)
    valid[100:] = False
    assert resample_image(Micrograph(PIXELS, valid=valid), Fraction(1, 3)).get_valid_mask().sum(0).tolist() == [33] * 50


def test_pixel_sizes_far_apart_are_refused():
    assert get_zoom_to(Micrograph(PIXELS, pixel_size_um=0.25), 0.5) == Fraction(1, 2)
    assert get_zoom_to(Micrograph(PIXELS), 0.5) == 1
    with pytest.raises(NitalError, match="Check the scale"):
        get_zoom_to(Micrograph(PIXELS, pixel_size_um=500), 0.5)


@pytest.mark.parametrize("zoom", [Fraction(8, 23), Fraction(2, 3), Fraction(8, 9)])
def test_shrinking_by_a_fraction_gives_exact_area_means(zoom):
    side, (large, small) = 2 * zoom.denominator, zoom.as_integer_ratio()
    pixels = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    enlarged = pixels.repeat(large, 0).repeat(large, 1) / 255
    expected = enlarged.reshape(2 * large, small, 2 * large, small, 3).mean((1, 3))
    np.testing.assert_allclose(resample_image(Micrograph(pixels), zoom).to_float(), expected, atol=1e-6)
