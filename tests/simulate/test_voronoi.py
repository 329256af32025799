import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from nital.simulate.voronoi import cut_cells


@given(st.integers(0, 10**6), st.integers(2, 300), st.floats(3, 80))
def test_the_two_nearest_seeds_are_those_of_a_k_d_tree(seed, count, spacing):
    rng = np.random.default_rng(seed)
    seeds, (u, v) = rng.uniform(0, [100, 60, 20], (count, 3)), rng.uniform(-30, 130, (2, 9, 14))
    nearest, second, _ = cut_cells(u, v, seeds, spacing, 1)
    assert (np.dstack([nearest, second]) == KDTree(seeds).query(np.dstack([u, v, 0 * u]), k=2)[1]).all()


def test_depth_is_the_distance_to_the_bisector():
    u, seeds = np.arange(10.0)[None], np.array([[1.0, 0, 2], [8, 0, 2]])
    assert cut_cells(u, 0 * u, seeds, 7, 1)[2] == pytest.approx(np.abs(u - 4.5))
