import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import label
from skimage.morphology import local_minima
from skimage.segmentation import watershed

from nital.segmentation.structure.agreement import compute_ap50
from nital.segmentation.structure.watershed import flood_basins, segment_watershed


def relief(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((70, 90)), 3)
    return np.interp(noise, (noise.min(), noise.max()), (0, 255)).astype(np.uint8)


@given(st.integers(0, 1000))
def test_flooding_matches_scikit_image(seed):
    height = np.random.default_rng(seed).permutation(256).reshape(8, 32).astype(np.uint8)  # no ties
    seeds = ndimage.label(local_minima(height, connectivity=1))[0].astype(np.int32)
    assert np.array_equal(flood_basins(height, seeds), watershed(height, seeds, connectivity=1))


@given(st.integers(0, 1000), st.integers(0, 160), st.integers(0, 200))
def test_merged_regions_are_closed_numbered_and_large_enough(seed, weakest, least_area):
    height = relief(seed)
    labels = segment_watershed(height, weakest, least_area)
    areas = np.bincount(labels.ravel())
    assert areas[0] == 0
    assert areas[1:].min() >= max(1, least_area)
    assert label(labels, connectivity=1).max() == labels.max()


def test_a_broken_line_stands_and_a_faint_one_falls():
    strength = np.zeros((40, 90), np.uint8)
    strength[:, 29:31], strength[:, 59:61] = 240, 60
    strength[17:23, 29:31] = 30
    labels = segment_watershed(strength, 120, 10)
    assert labels[20, [10, 45, 80]].tolist() == [1, 2, 2]


def test_a_flat_map_is_one_region():
    flat = np.zeros((5, 7), np.uint8)
    assert (segment_watershed(flat, 100, 100) == 1).all()


def test_matched_share_counts_misses_and_false_grains():
    truth = np.repeat([[1, 2, 3, 4]], 10, 1)
    assert compute_ap50(truth, 5 - truth) == 1
    assert compute_ap50(truth, np.minimum(truth, 3)) == 2 / 5


def test_the_seams_of_blocks_leave_no_trace():
    rows, columns = np.indices((700, 1400))
    strength = (240 * np.exp(-np.minimum(abs(rows % 47 - 23), abs(columns % 53 - 26)) / 4)).astype(np.uint8)
    truth = (rows + 23) // 47 * 100 + (columns + 26) // 53 + 1
    assert compute_ap50(truth[:-30], segment_watershed(strength, 120, 20)[:-30]) == 1
