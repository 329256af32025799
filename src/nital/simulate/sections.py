"""Mounted cross-sections: coatings and decarburised steel, with the faults of real preparation."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from nital.simulate import marks
from nital.simulate.camera import apply_camera_model
from nital.simulate.structure import Shape, grow_polycrystal, smooth_noise

type Coating = Literal["plated", "duplex", "sprayed", "oxide", "coloured", "bare"]
COATINGS: tuple[Coating, ...] = "plated", "duplex", "sprayed", "oxide", "coloured"


@dataclass(frozen=True, eq=False)
class SimulatedSection:
    """`values_px` are the true mean thicknesses from the surface inwards, or the complete and total depth.

    `regions` is 0 in the mount and in the scale on decarburised steel, and rises by one at each interface inwards.
    """

    pixels: np.ndarray
    values_px: tuple[float, ...]
    regions: np.ndarray


def simulate_coating(shape: Shape = (600, 800), seed: int = 0, coating: Coating = "plated") -> SimulatedSection:
    """A flat, curved or round section at any angle, on an etched or polished substrate.

    Parameters
    ----------
    shape : (int, int)
        Rows and columns.
    seed : int
        The same seed gives the same field.
    coating : {"plated", "duplex", "sprayed", "oxide", "coloured", "bare"}

    Returns
    -------
    SimulatedSection
        `pixels`, and in `values_px` the true thickness of each layer from the surface inwards.

    Examples
    --------
    >>> len(nital.simulate_coating(coating="duplex").values_px)
    2
    """
    rng = np.random.default_rng([seed, 11])
    depth, draw_roughness = _draw_geometry(shape, rng)
    size = min(shape)
    surface = _tint(_draw_substrate(shape, rng))
    level = float(np.median(surface))
    thickness = rng.uniform(0.015, 0.08) * size
    plain = level * rng.choice([0.75, 1.25]) + 0.008 * smooth_noise(shape, 4, rng)
    match coating:
        case "plated":
            layers = [(thickness, _tint(plain))]
        case "duplex":
            copper = _tint(np.full(shape, 0.75 * level, np.float32), (1.3, 0.9, 0.7))
            layers = [(thickness, copper), (rng.uniform(0.015, 0.05) * size, _tint(np.full(shape, 0.9, np.float32)))]
        case "sprayed":
            splats = rng.uniform(0.55, 0.75) * level + 0.04 * smooth_noise(shape, 5, rng)
            pores = smooth_noise(shape, rng.uniform(3, 7), rng) > rng.uniform(1.1, 1.7)
            layers = [(rng.uniform(0.1, 0.2) * size, _tint(np.where(pores, 0.08, splats)))]
        case "oxide":
            layers = [(thickness, _tint(_draw_scale(shape, rng)))]
        case "coloured":
            layers = [(thickness, _tint(np.full(shape, level, np.float32), (1.18, 0.96, 0.74)))]
        case "bare":
            layers = []
    is_sprayed = coating == "sprayed"
    depth = depth + (0.008 * size if is_sprayed else rng.uniform(0, 2)) * draw_roughness(rng.uniform(15, 40))
    thicknesses: list[float] = []
    regions = (depth > 0).astype(np.uint8)
    for mean, material in layers:
        local = mean * (1 + 0.08 * draw_roughness(size / 4) + (0.05 if is_sprayed else 0.015) * draw_roughness(15))
        surface = _blend(surface, material, depth)
        is_whole = np.abs(depth + mean / 2) < 1
        thicknesses.insert(0, float(local[is_whole].mean()))
        depth = depth + local
        regions += depth > 0
    return SimulatedSection(_mount_specimen(surface, depth, draw_roughness, rng), tuple(thicknesses), regions)


def simulate_decarburisation(shape: Shape = (900, 1200), seed: int = 0, depth_share: float = 0.25) -> SimulatedSection:
    """Ferrite-pearlite steel whose pearlite reaches the core's share at `depth_share` of the shorter side.

    Parameters
    ----------
    shape : (int, int)
        Rows and columns.
    seed : int
        The same seed gives the same field.
    depth_share : float
        From 0 to 1.

    Returns
    -------
    SimulatedSection
        `pixels`, and in `values_px` the true complete and total depth.

    Examples
    --------
    >>> complete, total = nital.simulate_decarburisation((300, 400)).values_px
    >>> bool(complete < total)
    True
    """
    rng = np.random.default_rng([seed, 12])
    depth, draw_roughness = _draw_geometry(shape, rng, is_deep=True)
    depth = depth + rng.uniform(0, 3) * draw_roughness(30)
    end = depth_share * min(shape)
    start, exponent = end * rng.uniform(0.2, 0.6), rng.uniform(1, 1.6)
    progress = np.clip((depth - start) / (end - start), 0, 1) if end else np.ones(shape)
    steel = _draw_steel(shape, rng.uniform(0.3, 0.75) * (1 - (1 - progress) ** exponent), rng.uniform(8, 16), rng)
    surface, regions = _tint(steel), (depth > 0).astype(np.uint8)
    if rng.random() < 0.6:
        surface = _blend(surface, _tint(_draw_scale(shape, rng)), depth)
        depth = depth + rng.uniform(8, 35) * np.maximum(1 + 0.25 * draw_roughness(60), 0)
    depths = (start + (end - start) * (1 - (1 - share) ** (1 / exponent)) for share in (0.1, 0.9))
    return SimulatedSection(_mount_specimen(surface, depth, draw_roughness, rng), tuple(depths), regions)


class _Roughness:
    """Noise of unit deviation that varies along the surface only."""

    def __init__(self, along: np.ndarray, rng: np.random.Generator) -> None:
        self.along, self.rng = along - along.min(), rng

    def __call__(self, scale_px: float) -> np.ndarray:
        values = smooth_noise((1, int(self.along.max()) + 2), scale_px, self.rng)[0]
        return np.interp(self.along, np.arange(len(values)), values).astype(np.float32)


def _draw_geometry(shape: Shape, rng: np.random.Generator, is_deep: bool = False) -> tuple[np.ndarray, _Roughness]:
    """The depth below the substrate's smooth surface. With `is_deep`, most of the field is metal."""
    rows, columns = np.indices(shape, np.float32) - np.reshape(shape, (2, 1, 1)).astype(np.float32) / 2
    size = min(shape)
    angle = rng.integers(4) * np.pi / 2 + rng.uniform(-1, 1) * (0.2 if is_deep else np.pi / 4)
    down, across = rows * np.cos(angle) + columns * np.sin(angle), columns * np.cos(angle) - rows * np.sin(angle)
    if not is_deep and rng.random() < 0.2:
        radius = offset = rng.uniform(0.2, 0.26) * size
    else:
        radius, offset = size * float(rng.choice([2, 5, 200])), size * (0.33 if is_deep else rng.uniform(-0.1, 0.15))
    down = radius - offset - down
    return (radius - np.hypot(down, across)).astype(np.float32), _Roughness(radius * np.arctan2(across, down), rng)


def _tint(grey: np.ndarray, colour: tuple[float, float, float] = (1, 1, 1)) -> np.ndarray:
    return (grey[..., None] * colour).astype(np.float32)


def _blend(inner: np.ndarray, outer: np.ndarray, depth: np.ndarray) -> np.ndarray:
    return outer + np.clip(depth + 0.5, 0, 1)[..., None] * (inner - outer)


def _draw_steel(shape: Shape, share: np.ndarray | float, grain_px: float, rng: np.random.Generator) -> np.ndarray:
    """Each grain is pearlite with the mean probability that `share` has over it."""
    crystal = grow_polycrystal(shape, grain_px, rng, waviness=0.08)
    count = crystal.count + 1
    shares = np.bincount(crystal.grains.ravel(), np.broadcast_to(share, shape).ravel()) / np.maximum(crystal.areas, 1)
    pearlite = crystal.spread(rng.normal(rng.uniform(0.25, 0.4), 0.05, count)) + 0.05 * smooth_noise(shape, 2, rng)
    surface = np.where(
        crystal.spread(rng.random(count) < shares), pearlite, crystal.spread(rng.normal(0.72, 0.02, count))
    )
    return surface * (1 - crystal.lines(1.1) * (0.15 + 0.35 * crystal.boundary_draw))


def _draw_substrate(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.35:
        inclusions = marks.particles(shape, marks.scatter(shape, shape[0] * shape[1] / 6000, rng), 1.5, rng)
        return rng.uniform(0.6, 0.72) * (1 - 0.6 * inclusions)
    return _draw_steel(shape, float(rng.choice([0, 0.15, 0.35])), rng.uniform(10, 35), rng)


def _draw_scale(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    voids = smooth_noise(shape, 4, rng) > 1.7
    return np.where(voids, 0.1, rng.uniform(0.32, 0.42) + 0.015 * smooth_noise(shape, 8, rng))


def _mount_specimen(
    surface: np.ndarray, depth: np.ndarray, draw_roughness: _Roughness, rng: np.random.Generator
) -> np.ndarray:
    """Edge rounding, a shrinkage gap, filled resin, scratches and the camera."""
    shape = depth.shape
    surface = surface * (1 - rng.uniform(0, 0.25) * np.exp(-depth.clip(0) / rng.uniform(2, 8)))[..., None]
    is_bright = rng.random() < 0.15
    resin = (rng.uniform(0.9, 0.97) if is_bright else rng.uniform(0.08, 0.2)) + 0.012 * smooth_noise(shape, 6, rng)
    if not is_bright and rng.random() < 0.6:
        radius = rng.uniform(2, 7)
        centres = marks.scatter(shape, rng.uniform(0.01, 0.06) * depth.size / radius**2, rng)
        resin = resin + rng.uniform(0.05, 0.35) * marks.particles(shape, centres, radius, rng)
    if is_bright or rng.random() < 0.5:
        surface = _blend(surface, np.full_like(surface, 0.03), depth)
        depth = depth + rng.uniform(3, 12) * np.maximum(1 + 0.3 * draw_roughness(150), 0)
    surface = _blend(surface, _tint(resin), depth)
    scratches = marks.needles(shape, int(rng.integers(0, 12)), max(shape), 1.5, rng)
    surface *= (1 - 0.3 * cv2.blur(scratches, (2, 2)))[..., None]
    quality = int(rng.integers(70, 95)) if rng.random() < 0.5 else None
    return apply_camera_model(
        surface, rng, rng.uniform(0.6, 1.5), rng.uniform(0.005, 0.025), rng.uniform(0, 0.08), quality
    )
