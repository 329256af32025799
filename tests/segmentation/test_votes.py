import numpy as np

from nital.segmentation.hybrid.votes import VOTE_WEIGHT, add_neighbour_votes


def create_scene():
    """A bright line of 3 pixels, which is class 1, across a dark field."""
    expected = np.zeros((80, 120), int)
    expected[:, 50:53] = expected[20:23] = 1
    logits = 2 * np.eye(2, dtype=np.float32)[expected].transpose(2, 0, 1).copy()
    return expected, expected.astype(np.float32), logits


def test_votes_remove_a_patch_without_an_edge_and_keep_a_thin_line():
    expected, grey, logits = create_scene()
    logits[:, 45:55, 80:90] = logits[::-1, 45:55, 80:90]
    add_neighbour_votes(logits, grey, VOTE_WEIGHT)
    assert np.array_equal(logits.argmax(0), expected)


def test_the_shares_of_the_votes_sum_to_the_weight():
    rng = np.random.default_rng(0)
    before = rng.standard_normal((3, 30, 41), np.float32)
    logits = before.copy()
    add_neighbour_votes(logits, rng.random((30, 41), np.float32), 5)
    np.testing.assert_allclose((logits - before).sum(0), 5, atol=0.01)


def test_a_blank_image_of_one_pixel_keeps_its_class():
    logits = np.float32([0, 1]).reshape(2, 1, 1)
    add_neighbour_votes(logits, np.zeros((1, 1), np.float32), VOTE_WEIGHT)
    np.testing.assert_allclose(logits.ravel(), [0, 1 + VOTE_WEIGHT])
