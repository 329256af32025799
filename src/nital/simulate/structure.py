"""The geometry under every simulated micrograph: a plane section through a Voronoi polycrystal."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import cKDTree

from nital.simulate.voronoi import cut_cells

type Shape = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Polycrystal:
    """Per pixel: its grain (from 1), its distance to the nearest boundary, and that boundary's own random number."""

    grains: np.ndarray
    depth_px: np.ndarray
    boundary_draw: np.ndarray

    @cached_property
    def count(self) -> int:
        return int(self.grains.max())

    @cached_property
    def areas(self) -> np.ndarray:
        return np.bincount(self.grains.ravel())

    def spread(self, values: np.ndarray) -> np.ndarray:
        """One value per grain number, as an image."""
        return np.asarray(values, np.float32)[self.grains]

    def lines(self, width_px: float | np.ndarray) -> np.ndarray:
        """Anti-aliased cover of the boundaries, 0 to 1."""
        return np.clip(width_px / 2 + 0.5 - self.depth_px, 0, 1)

    def along(self, angles: np.ndarray) -> np.ndarray:
        """Each pixel's coordinate along its grain's own direction."""
        rows, columns = np.indices((self.grains.shape[0], self.grains.shape[1]), np.float32, sparse=True)
        return rows * self.spread(np.sin(angles)) + columns * self.spread(np.cos(angles))

    def choose(self, share: float, order: np.ndarray) -> np.ndarray:
        """By grain number, the grains that come first in `order` and cover about `share` of the area."""
        areas = self.areas[order]
        chosen = np.zeros(self.count + 1, bool)
        chosen[order] = np.cumsum(areas) - areas / 2 < share * self.grains.size
        chosen[0] = False
        return chosen


def smooth_noise(shape: Shape, scale_px: float, rng: np.random.Generator) -> np.ndarray:
    """Noise of about unit deviation that varies over `scale_px`."""
    scale_px = max(scale_px, 1.0)
    coarse = rng.standard_normal((int(shape[0] / scale_px) + 4, int(shape[1] / scale_px) + 4), np.float32)
    fine = cv2.resize(coarse, None, fx=scale_px, fy=scale_px, interpolation=cv2.INTER_CUBIC)
    return np.ascontiguousarray(fine[: shape[0], : shape[1]])


def grow_polycrystal(
    shape: Shape,
    size_px: float,
    rng: np.random.Generator,
    elongation: float = 1.0,
    angle: float = 0.0,
    waviness: float = 0.04,
    coarse_share: float = 0.0,
) -> Polycrystal:
    """Grains whose mean area is about `size_px` squared; `coarse_share` of the field is three times coarser."""
    rows, columns = np.indices(shape, np.float32)
    for scale in (size_px, size_px / 3):
        rows += waviness * scale * smooth_noise(shape, scale, rng)
        columns += waviness * scale * smooth_noise(shape, scale, rng)
    stretch = np.sqrt(elongation)
    u = (columns * np.cos(angle) + rows * np.sin(angle)) / stretch
    v = (rows * np.cos(angle) - columns * np.sin(angle)) * stretch
    low = np.array([u.min() - 2 * size_px, v.min() - 2 * size_px, 0])
    high = np.array([u.max() + 2 * size_px, v.max() + 2 * size_px, size_px])
    seeds = rng.uniform(low, high, (int(1.75 * np.prod((high - low)[:2]) / size_px**2), 3))
    crowded = cKDTree(seeds).query_pairs(0.33 * size_px, output_type="ndarray")
    seeds = np.delete(seeds, crowded[:, 1], 0)  # annealed grains are more even than Poisson cells
    if coarse_share:
        patch = np.sin(seeds[:, :2] / size_px * rng.uniform(0.3, 0.7, 2) + rng.uniform(0, 7, 2)).sum(1)
        seeds = seeds[(patch > np.quantile(patch, coarse_share)) | (rng.random(len(seeds)) < 0.08)]

    nearest, second, depth = cut_cells(u, v, seeds, size_px, stretch)
    present, draws = np.zeros(len(seeds), bool), rng.random(len(seeds))
    present[nearest] = True
    draw = draws[nearest] + draws[second]
    return Polycrystal(np.cumsum(present, dtype=np.int32)[nearest], depth, (draw - (draw >= 1)).astype(np.float32))
