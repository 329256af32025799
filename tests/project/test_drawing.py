import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nital.image.lazy import LazyArray
from nital.image.tiles import get_full_window
from nital.project.drawing import draw_exclusions, draw_strokes, find_labelled_classes
from nital.project.live import move_corrections
from nital.project.records import Edit
from nital.runs.corrections import Correction
from nital.runs.label_edits import edit_objects, paint_classes

SHAPE = (61, 83)
points = st.lists(st.tuples(st.integers(0, 82), st.integers(0, 60)), min_size=1, max_size=5)
shapes = st.lists(st.tuples(points, st.integers(0, 9), st.integers(0, 3)), max_size=4)


def make_lazy(array):
    return LazyArray(array.shape, array.dtype, array.__getitem__)


def make_squares(side=20):
    """Three rows of four grains, numbered row by row."""
    return np.kron(np.arange(1, 13, dtype=np.int32).reshape(3, 4), np.ones((side, side), np.int32))


def split(*points):
    return Correction(tool="split", points=points)


def merge(*points):
    return Correction(tool="merge", points=points)


def correct_grains(corrections, labels):
    for correction in corrections:
        labels = edit_objects(labels, correction.tool, [correction.points])
    return labels


def test_a_point_is_one_pixel_and_a_dab_a_disc():
    assert np.argwhere(draw_strokes([(Edit(kind="label", points=[(7, 3)]), 2)], get_full_window(SHAPE))).tolist() == [
        [3, 7]
    ]
    dab = draw_strokes([(Edit(kind="label", points=[(40, 30)], radius_px=10), 1)], get_full_window(SHAPE))
    distance = np.hypot(*(np.indices(SHAPE) - np.array([30, 40])[:, None, None]))
    assert dab[distance <= 9.5].all()
    assert not dab[distance > 11].any()


def test_the_eraser_takes_a_class_away():
    dab = Edit(kind="label", points=[(5, 5)], radius_px=3)
    assert find_labelled_classes(((dab, 1),)) == {1}
    assert find_labelled_classes(((dab, 1), (dab, 0))) == set()


def test_an_excluded_box_has_its_exact_area():
    assert draw_exclusions([Edit(kind="exclusion", points=[(2, 3), (11, 3), (11, 7), (2, 7)])], SHAPE).sum() == 10 * 5


@given(shapes, st.integers(0, 50), st.integers(0, 70))
def test_corrections_are_the_same_in_any_window_and_spare_excluded_area(drawn, top, left):
    labels = np.random.default_rng(0).integers(0, 3, SHAPE, np.uint8)
    corrected, window = paint_classes(labels, drawn), np.s_[top : top + 17, left : left + 23]
    assert (paint_classes(make_lazy(labels), drawn)[window] == corrected[window]).all()
    assert ((corrected == 0) == (labels == 0)).all()


def test_a_split_cuts_only_the_grain_that_it_crosses():
    before = make_squares()
    after = correct_grains([split((30, 15), (30, 45))], before)
    assert after.max() == 13
    assert (after[before != 6] == before[before != 6]).all()
    assert {*after[20:40, 20:30].ravel()} == {6}
    assert {*after[20:40, 31:40].ravel()} == {13}


def test_a_short_line_is_carried_on_to_the_boundary():
    after = correct_grains([split((26, 30), (34, 30))], make_squares())
    assert (after.max(), after[21, 21], after[38, 38]) == (13, 6, 13)


def test_a_grain_far_larger_than_the_line_is_split_whole():
    after = correct_grains([split((500, 480), (500, 520))], np.ones((1000, 1000), np.int32))
    assert (after[:, :500] == 1).all()
    assert (after[:, 501:] == 2).all()


def test_only_grains_that_touch_are_merged():
    after = correct_grains([merge((5, 5), (25, 5))], make_squares())
    assert (len(np.unique(after)), np.count_nonzero(after == 1)) == (11, 800)
    for correction in merge((5, 5), (45, 5)), merge((5, 5), (6, 6)):
        assert (correct_grains([correction], make_squares()) == make_squares()).all()


def test_edits_mean_the_same_however_the_grains_are_numbered_stored_or_cropped():
    edits = [split((30, 15), (30, 45)), merge((35, 30), (45, 30)), split((42, 50), (58, 50))]
    expected = correct_grains(edits, make_squares())
    for found, part in (
        (correct_grains(edits, 13 - make_squares()), expected),
        (correct_grains(edits, make_lazy(make_squares()))[:, :], expected),
        (correct_grains(move_corrections(edits, np.s_[0:60, 20:80]), make_squares()[:, 20:]), expected[:, 20:]),
    ):
        assert len({*zip(found.ravel(), part.ravel(), strict=True)}) == len(np.unique(part)) == len(np.unique(found))
