import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from skimage.measure import label
from skimage.segmentation import find_boundaries

from nital.errors import NitalError
from nital.measure.components import label_components
from nital.measure.foreign import tidy_grain_labels
from nital.measure.labels import fill_from_nearest, renumber_labels
from nital.measure.one_phase import select_phase_grains

small_labels = arrays(
    np.int32, array_shapes(min_dims=2, max_dims=2, max_side=14), elements=st.integers(0, 3), fill=st.nothing()
)


@pytest.mark.parametrize("share", [0.002, 0.1, 0.9])
def test_fill_takes_the_nearest_pixel_exactly(share):
    shape = 50, 70
    labels = np.arange(1, 3501).reshape(shape) * (np.random.default_rng(1).random(shape) < share)
    sources = np.divmod(fill_from_nearest(labels, labels == 0) - 1, shape[1])
    assert np.allclose(np.hypot(*(sources - np.indices(shape))), ndimage.distance_transform_edt(labels == 0))


def test_fill_leaves_other_zeros_alone_and_does_not_take_from_them():
    assert fill_from_nearest(np.array([[0, 9, 0, 5]]), np.array([[0, 1, 0, 0]], bool)).tolist() == [[0, 5, 0, 5]]
    assert not fill_from_nearest(np.ones((3, 3), int), np.ones((3, 3), bool)).any()


@pytest.mark.parametrize("top", [7, 2**31 - 1])
def test_renumber_keeps_the_order(top):
    assert renumber_labels(np.array([[top, 0, 3, top]])).tolist() == [[2, 0, 1, 2]]


@given(small_labels, st.booleans())
def test_pieces_match_scikit_image(labels, diagonal):
    pieces, origins = label_components(labels, diagonal)
    assert np.array_equal(pieces, label(labels, connectivity=1 + diagonal))
    assert np.array_equal(origins[pieces], labels)


@pytest.mark.parametrize("style", ["numbered", "white grains", "white lines", "classes 1 and 2"])
def test_drawn_boundaries_go_back_to_the_grains(hexagons, style):
    truth = hexagons[:200, :200]
    lines = find_boundaries(truth, mode="thick")
    drawn = {"numbered": truth * ~lines, "white grains": ~lines, "white lines": lines, "classes 1 and 2": 1 + lines}
    grains, _ = tidy_grain_labels(drawn[style].astype(np.int32))
    assert grains.all()
    inner = np.s_[20:-20, 20:-20]
    assert len(np.unique(grains[inner])) == pytest.approx(len(np.unique(truth[inner])), abs=2)
    assert np.median(np.bincount(renumber_labels(grains).ravel())) == pytest.approx(259.8, abs=3)


def test_wide_zeros_stay_excluded_beside_lines_and_pores_do_not(squares):
    drawn = squares.copy()
    drawn[::20], drawn[:, ::20] = 0, 0
    drawn[130:], drawn[25:35, 25:35], drawn[60:100, 60:100] = 0, 0, 0
    grains, _ = tidy_grain_labels(drawn)
    assert not grains[130:].any() and not grains[61:100, 61:100].any()
    assert grains[:58].all()


def test_touching_grains_keep_their_numbers_and_zeros(squares):
    squares[50:53, 50:53] = 0
    assert np.array_equal(tidy_grain_labels(3 * squares)[0], 3 * squares)


def test_numbers_used_many_times_are_separate_grains(squares):
    grains, notes = tidy_grain_labels(squares % 7 + 1)
    assert len(np.unique(grains)) == 80
    assert "several places" in notes[0]


def test_slivers_of_other_phases_grains_are_not_grains(squares):
    in_phase = np.zeros(squares.shape, bool)
    in_phase[:, :101] = True  # one column into the next grains
    in_phase[85:87, 150:152] = True
    kept = select_phase_grains(squares, in_phase, 20)
    assert len(np.unique(kept[kept > 0])) == 40
    assert kept[:, :101].all() and not kept[:, 101:].any()


def draw_grid(pitch_px, line_width_px):
    """Lines of 255 round 8 x 8 whole cells, and cut cells at the frame."""
    is_line = (np.arange(9 * pitch_px) - pitch_px // 2) % pitch_px < line_width_px
    return np.uint8(255) * (is_line[:, None] | is_line)


@pytest.mark.parametrize("line_width_px", [1, 3])
@pytest.mark.parametrize("is_inverted", [False, True])
@pytest.mark.parametrize("gap_offset_px", [0, 12])
def test_gaps_in_lines_and_at_junctions_are_closed(line_width_px, is_inverted, gap_offset_px):
    lines = draw_grid(30, line_width_px)
    is_gap = (np.arange(270) - 13 - gap_offset_px) % 30 < 6
    lines[is_gap[:, None] & is_gap if gap_offset_px == 0 else is_gap[:, None] | is_gap] = 0
    grains, notes = tidy_grain_labels(255 - lines if is_inverted else lines)
    assert grains.max() == 100
    assert np.median(np.bincount(grains.ravel())) == pytest.approx(900, rel=0.02)
    assert "gaps" in notes[0]


def test_a_closed_concave_grain_is_not_split():
    lines = draw_grid(30, 1)
    lines[46:75, 75] = lines[75, 76:105] = 0
    grains, notes = tidy_grain_labels(lines)
    assert (grains.max(), notes) == (98, [])


def test_a_map_of_open_lines_is_refused():
    lines = draw_grid(30, 1)
    is_far_from_junction = (np.arange(270) - 20) % 30 < 21
    lines[is_far_from_junction] = lines[:, is_far_from_junction] = 0
    with pytest.raises(NitalError, match="expected closed grain outlines"):
        tidy_grain_labels(lines)


def test_a_compressed_boundary_map_is_binary():
    lines = cv2.imdecode(cv2.imencode(".jpg", draw_grid(30, 2))[1], cv2.IMREAD_GRAYSCALE)
    assert tidy_grain_labels(lines)[0].max() == 100


@pytest.mark.parametrize("is_inverted", [False, True])
def test_the_area_outside_a_crop_is_no_grain(is_inverted):
    lines = draw_grid(30, 2)
    valid = np.zeros(lines.shape, bool)
    valid[60:180, 60:180] = True
    grains, _ = tidy_grain_labels(255 - lines if is_inverted else lines, valid)
    assert np.array_equal(grains > 0, valid)
    assert len(np.unique(grains[valid])) == 25
