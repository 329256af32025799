"""Keller-etched 6xxx aluminium: bright, clean grains among darker, particle-rich ones."""

from dataclasses import dataclass

import numpy as np

from nital.simulate import marks
from nital.simulate.camera import apply_camera_model
from nital.simulate.structure import Polycrystal, Shape, grow_polycrystal, smooth_noise

GRADE_EDGES_PERCENT = (3, 20, 35, 55, 70, 92)
_GLOSS_AT_EDGES_GU = (406, 440, 470, 500, 530, 574)
_GLOSS_NOISE_GU = 5
_GRAIN_PX = 62
_PARTICLE_PX = 1.1


@dataclass(frozen=True, eq=False)
class AluminiumField:
    """`good` is indexed by grain number."""

    pixels: np.ndarray
    grains: np.ndarray
    good: np.ndarray
    good_area_percent: float
    gloss_gu: float

    @property
    def grade(self) -> str:
        return "EDCBA"[int(np.searchsorted(GRADE_EDGES_PERCENT[1:-1], self.good_area_percent, side="right"))]


def simulate_aluminium(
    shape: Shape = (768, 1024), seed: int = 0, good_area_percent: float | None = None
) -> AluminiumField:
    """A grey micrograph with its truth. Unless a good area is asked for, five seeds in a row span grades E to A.

    Parameters
    ----------
    shape : (int, int)
        Rows and columns.
    seed : int
        The same seed gives the same field.
    good_area_percent : float, optional
        The share of grain area that is good.

    Returns
    -------
    AluminiumField
        uint8 `pixels` and numbered `grains` of that shape, with `good`, `good_area_percent` and `grade`.

    Examples
    --------
    >>> nital.simulate_aluminium((64, 96)).grains.shape
    (64, 96)
    """
    rng = np.random.default_rng([seed, 2])
    if good_area_percent is None:
        good_area_percent = rng.uniform(GRADE_EDGES_PERCENT[seed % 5], GRADE_EDGES_PERCENT[seed % 5 + 1])
    crystal = grow_polycrystal(shape, _GRAIN_PX, rng, elongation=rng.uniform(1, 1.5), waviness=0.07)
    draws = crystal.count + 1
    good = crystal.choose(good_area_percent / 100, rng.permutation(draws))

    # Orientation trades darkness against particles, so neither alone tells a good grain from a bad one.
    attack = np.where(good, -1, 1) * (0.3 + np.abs(rng.normal(0, 0.45, draws)))
    orientation = rng.uniform(-1.8, 1.8, draws)
    tone = 0.73 - 0.055 * (attack + orientation)
    cover = np.clip(0.04 + 0.017 * (attack - orientation), 0.002, None)

    surface = crystal.spread(tone) + crystal.spread(rng.uniform(0.004, 0.02, draws)) * smooth_noise(shape, 3, rng)
    surface *= 1 - 0.62 * marks.particles(shape, _sample_particle_centres(crystal, cover, rng), _PARTICLE_PX, rng, 0.2)
    gaps = np.clip(1.6 + 0.8 * smooth_noise(shape, 12, rng), 0.15, 1)
    surface *= 1 - crystal.lines(1.6 + 1.2 * crystal.boundary_draw) * gaps * (0.4 + 0.25 * crystal.boundary_draw)
    surface *= 1 - 0.75 * marks.particles(shape, marks.scatter(shape, surface.size / 90000, rng), 3, rng)
    surface *= 1 - 0.1 * marks.needles(shape, int(rng.integers(0, 4)), max(shape), 1, rng)
    pixels = apply_camera_model(surface * rng.normal(1, 0.008), rng, unevenness=0.012)

    true_percent = float(100 * crystal.areas[good].sum() / crystal.grains.size)
    gloss = np.interp(true_percent, GRADE_EDGES_PERCENT, _GLOSS_AT_EDGES_GU) + rng.normal(0, _GLOSS_NOISE_GU)
    return AluminiumField(pixels, crystal.grains, good, true_percent, float(gloss))


def _sample_particle_centres(crystal: Polycrystal, cover: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random places, as many in each grain as its cover asks for."""
    counts = np.rint(cover * crystal.areas / (np.pi * (_PARTICLE_PX + 0.5) ** 2)).astype(int)
    by_grain = np.argsort(crystal.grains.ravel(), kind="stable")
    grain = np.repeat(np.arange(len(counts)), counts)
    starts = np.cumsum(crystal.areas) - crystal.areas
    chosen = by_grain[starts[grain] + rng.integers(crystal.areas[grain])]
    return np.stack(np.unravel_index(chosen, crystal.grains.shape), 1)
