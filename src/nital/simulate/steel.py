"""Nital-etched structural steel: ferrite, pearlite and martensite."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nital.simulate import marks
from nital.simulate.camera import apply_camera_model
from nital.simulate.structure import Shape, grow_polycrystal, smooth_noise

STEEL_CLASSES = ("ferrite", "pearlite", "martensite")

Treatment = Literal["air-cooled", "quenched", "mixed"]
_FRACTION_RANGES = {  # ranges of the pearlite and martensite shares
    "air-cooled": ((0.18, 0.45), (0, 0)),
    "quenched": ((0, 0), (0.45, 0.7)),
    "mixed": ((0.18, 0.32), (0.22, 0.38)),
}
_GRAIN_PX = 62


@dataclass(frozen=True, eq=False)
class SteelField:
    pixels: np.ndarray
    phases: np.ndarray
    grains: np.ndarray


def simulate_steel(shape: Shape = (768, 1024), seed: int = 0, treatment: Treatment = "mixed") -> SteelField:
    """A grey micrograph with its exact phases (1.. in the order of `STEEL_CLASSES`) and grains.

    Parameters
    ----------
    shape : (int, int)
        Rows and columns.
    seed : int
        The same seed gives the same field.
    treatment : {"mixed", "air-cooled", "quenched"}
        Decides which phases occur.

    Returns
    -------
    SteelField
        uint8 `pixels` and `phases` of that shape.

    Examples
    --------
    >>> int(nital.simulate_steel((64, 96), treatment="air-cooled").phases.max()) <= 2
    True
    """
    rng = np.random.default_rng([seed, 1])
    crystal = grow_polycrystal(shape, _GRAIN_PX, rng, waviness=0.08)
    draws = crystal.count + 1
    pearlite, martensite = (rng.uniform(*limits) for limits in _FRACTION_RANGES[treatment])

    # Neighbours tend to transform together, as they do where carbon has segregated.
    carbon = np.bincount(crystal.grains.ravel(), smooth_noise(shape, 2 * _GRAIN_PX, rng).ravel())
    order = np.argsort(carbon / np.maximum(crystal.areas, 1) + rng.normal(0, 0.8, draws))
    phase_of = np.ones(draws, np.uint8)
    phase_of[crystal.choose(pearlite, order)] = 2
    phase_of[crystal.choose(martensite, order[::-1])] = 3
    phases = phase_of[crystal.grains]

    surface = crystal.spread(rng.normal(0.76, 0.025, draws)) + 0.008 * smooth_noise(shape, 5, rng)
    if pearlite:
        surface = np.where(phases == 2, 0.1 + 0.55 * marks.lamellae(shape, 42, 5, rng), surface)
    if martensite:
        surface = np.where(phases == 3, 0.26 + 0.54 * marks.laths(shape, 38, 3.2, rng), surface)
    etched = crystal.lines(1.3 + 1.2 * crystal.boundary_draw) * (0.35 + 0.35 * crystal.boundary_draw)
    surface *= 1 - etched * np.where(phases == 1, 1, 0.4)
    surface *= 1 - 0.7 * marks.particles(shape, marks.scatter(shape, phases.size / 12000, rng), 1.2, rng)
    surface *= 1 - 0.2 * marks.needles(shape, int(rng.integers(1, 5)), max(shape), 1, rng)
    return SteelField(apply_camera_model(surface, rng), phases, crystal.grains)
