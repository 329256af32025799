import math

import numpy as np
import pytest
from scipy.spatial import KDTree


def nearest_seed(seeds, side):
    return KDTree(seeds).query(np.indices((side, side)).reshape(2, -1).T)[1].reshape(side, side) + 1


@pytest.fixture(scope="session")
def voronoi():
    """A Poisson mosaic of 1,600 grains with a mean area of 256 px."""
    seeds = np.random.default_rng(0).uniform(0, 640, (1600, 2))
    return nearest_seed(np.concatenate([seeds + 640 * np.array([i, j]) for i in (-1, 0, 1) for j in (-1, 0, 1)]), 640)


@pytest.fixture(scope="session")
def hexagons():
    """Regular hexagons with an edge of 10 px, a little tilted."""
    angles = 0.2 + np.array([0, math.pi / 3])
    basis = math.sqrt(3) * 10 * np.column_stack([np.cos(angles), np.sin(angles)])
    return nearest_seed((np.indices((140, 140)).reshape(2, -1).T - 70) @ basis + 0.3, 600)


@pytest.fixture
def squares():
    """8 x 10 grains of 20 x 20 px."""
    return np.kron(np.arange(1, 81).reshape(8, 10), np.ones((20, 20), int))
