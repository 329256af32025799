"""Simulated cast iron, porous metal and inclusions, each with its true values."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from nital.simulate import marks
from nital.simulate.camera import apply_camera_model
from nital.simulate.structure import Shape, grow_polycrystal, smooth_noise

_SUPERSAMPLING = 3
_MAX_ATTEMPTS = 20_000


@dataclass(frozen=True, eq=False)
class SimulatedParticles:
    """uint8 grey `pixels` at 1 µm per pixel, the bool masks `particles` and `specimen`, and `truth` by result key."""

    pixels: np.ndarray
    particles: np.ndarray
    specimen: np.ndarray
    truth: dict[str, float]


def simulate_iron(
    shape: Shape = (960, 1280),
    *,
    form: Literal["spheroidal", "vermicular", "flake"] = "spheroidal",
    graphite_percent: float = 10,
    pearlite_percent: float | None = None,
    mount_share: float = 0,
    unevenness: float = 0.05,
    seed: int = 0,
) -> SimulatedParticles:
    """Simulate a section of cast iron.

    Parameters
    ----------
    shape : (rows, columns)
    form : str
        Of the graphite. Spheroidal iron has a few worms too.
    graphite_percent : float
        The approximate area fraction.
    pearlite_percent : float, optional
        Its approximate share of the matrix. If given, the section is etched.
    mount_share : float
        The share of the rows, at the top, that is dark mount.
    unevenness : float
        The relative deviation of the light.
    seed : int

    Returns
    -------
    SimulatedParticles
        `truth` has `graphite_percent`, `nodules_per_mm2` and, if etched, `pearlite_percent`.

    Examples
    --------
    >>> round(nital.simulate_iron((300, 400)).truth["graphite_percent"], -1)
    10.0
    """
    rng = np.random.default_rng(seed)
    canvas = _Canvas(shape, mount_share, rng)
    nodule_count = 0.0
    for _ in range(_MAX_ATTEMPTS):
        if canvas.covered_px >= graphite_percent / 100 * canvas.specimen.sum():
            break
        if form == "flake":
            canvas.add_outline(_draw_worm(rng.uniform(40, 160), rng.uniform(3, 6), 0.08, rng), 0)
        elif form == "vermicular" or rng.random() < 0.1:
            canvas.add_outline(_draw_worm(rng.uniform(35, 70), rng.uniform(10, 16), 0.25, rng), 3)
        else:
            nodule_count += canvas.add_outline(_draw_blob(np.clip(rng.lognormal(2.6, 0.3), 7, 30), 0.035, rng), 2)
    cover, metal = canvas.get_cover(), np.full(shape, 0.72, np.float32)
    truth = {
        "graphite_percent": canvas.measure_percent(cover),
        "nodules_per_mm2": 1e6 * nodule_count / canvas.specimen.sum(),
    }
    if pearlite_percent is not None:
        crystal = grow_polycrystal(shape, 28, rng)
        # Ferrite forms round the graphite, so pearlite takes the grains that are farthest from it.
        distance = cv2.distanceTransform((cover < 0.5).view(np.uint8), cv2.DIST_L2, 3) + 6 * smooth_noise(
            shape, 40, rng
        )
        means = np.bincount(crystal.grains.ravel(), distance.ravel()) / np.maximum(crystal.areas, 1)
        pearlite = crystal.spread(crystal.choose(pearlite_percent / 100, np.argsort(-means)))
        metal *= 1 - 0.5 * crystal.lines(1.2)
        metal += pearlite * (0.2 + 0.3 * marks.lamellae(shape, 14, 3, rng) - metal)
        truth["pearlite_percent"] = canvas.measure_percent(pearlite * (1 - cover)) / (
            1 - truth["graphite_percent"] / 100
        )
    return canvas.render(metal + cover * (0.13 + 0.02 * smooth_noise(shape, 8, rng) - metal), truth, unevenness)


def simulate_porosity(
    shape: Shape = (960, 1280),
    *,
    porosity_percent: float = 3,
    scratch_count: int = 3,
    mount_share: float = 0,
    unevenness: float = 0.05,
    seed: int = 0,
) -> SimulatedParticles:
    """Simulate polished metal with irregular pores and scratches.

    Parameters
    ----------
    shape, mount_share, unevenness, seed
        As for `simulate_iron`.
    porosity_percent : float
        The approximate area fraction.
    scratch_count : int

    Returns
    -------
    SimulatedParticles
        `truth` has `porosity_percent`.

    Examples
    --------
    >>> nital.simulate_porosity((100, 100), porosity_percent=0).truth
    {'porosity_percent': 0.0}
    """
    rng = np.random.default_rng(seed)
    canvas = _Canvas(shape, mount_share, rng)
    for _ in range(_MAX_ATTEMPTS):
        if canvas.covered_px >= porosity_percent / 100 * canvas.specimen.sum():
            break
        canvas.add_outline(_draw_blob(np.clip(rng.lognormal(1.7, 0.5), 2, 40), 0.13, rng), 2)
    cover = canvas.get_cover()
    metal = 0.66 * (1 - 0.6 * marks.needles(shape, scratch_count, max(shape), 1.5, rng))
    return canvas.render(
        metal + cover * (0.08 - metal), {"porosity_percent": canvas.measure_percent(cover)}, unevenness
    )


def simulate_inclusions(
    shape: Shape = (710, 710), *, mount_share: float = 0, unevenness: float = 0.05, seed: int = 0
) -> SimulatedParticles:
    """Simulate rolled steel with thin sulphides, alumina stringers, silicates and globules, rolled horizontally.

    Parameters
    ----------
    shape, mount_share, unevenness, seed
        As for `simulate_iron`. The default shape is one standard field.

    Returns
    -------
    SimulatedParticles
        `truth` has the whole image's total length in µm for "A", "B" and "C", the count for "D", and
        `inclusion_percent`.

    Examples
    --------
    >>> nital.simulate_inclusions().truth["D"] > 0
    True
    """
    rng = np.random.default_rng(seed)
    canvas = _Canvas(shape, mount_share, rng)
    sulphides, truth = np.zeros(shape, bool), dict.fromkeys("ABCD", 0.0)
    # Each inclusion has its own lane of 24 µm, so no two of them form a stringer.
    for row in range(int(mount_share * shape[0]) + 30, shape[0] - 12, 24):
        for start in range(0, max(shape[1] - 350, 1), 350):
            kind, length = str(rng.choice(list("AABCDD "))), rng.uniform(50, 170)
            middle = np.array([start + rng.uniform(130, 230), row + rng.uniform(-1, 1)])
            if kind in "AC":
                canvas.fill_outline(middle + _draw_blob(1, 0, rng) * (length / 2, rng.uniform(1.5, 1.8)))
                sulphides[row - 8 : row + 8, start : start + 350] = kind == "A"
            elif kind == "B":
                for offset in np.linspace(2.5 - length / 2, length / 2 - 2.5, round(length / 14)):
                    canvas.fill_outline(middle + np.array([offset, rng.uniform(-2, 2)]) + _draw_blob(2.5, 0.05, rng))
            elif kind == "D":
                canvas.fill_outline(middle + _draw_blob(rng.uniform(2, 3.5), 0.03, rng))
            if kind in truth:
                truth[kind] += 1 if kind == "D" else length
    cover = canvas.get_cover()
    truth["inclusion_percent"] = canvas.measure_percent(cover)
    return canvas.render(0.75 + cover * (np.where(sulphides, 0.42, 0.1) - 0.75), truth, unevenness)


class _Canvas:
    """Particles drawn at a finer resolution than the image, so that edge pixels have their true cover."""

    def __init__(self, shape: Shape, mount_share: float, rng: np.random.Generator) -> None:
        self.rng, self.shape, self.covered_px = rng, shape, 0.0
        self.fine = np.zeros((_SUPERSAMPLING * shape[0], _SUPERSAMPLING * shape[1]), np.uint8)
        edge = mount_share * shape[0] + 4 * smooth_noise((1, shape[1]), 60, rng) if mount_share else np.zeros(shape[1])
        self.specimen = np.arange(shape[0])[:, None] >= edge

    def add_outline(self, outline: np.ndarray, gap_px: int) -> bool:
        """At a random position in the specimen, unless another particle is within a non-zero `gap_px`."""
        centre = self.rng.uniform((0, 0), self.shape[::-1])
        points = np.rint(_SUPERSAMPLING * (outline + centre)).astype(np.int32)
        origin = np.maximum(points.min(0) - _SUPERSAMPLING * gap_px, 0)
        stop = points.max(0) + _SUPERSAMPLING * gap_px + 1
        part = self.fine[origin[1] : stop[1], origin[0] : stop[0]]
        zone = cv2.fillPoly(np.zeros_like(part), [points - origin], [1])
        cv2.polylines(zone, [points - origin], True, [1], 2 * _SUPERSAMPLING * gap_px + 1)
        if not self.specimen[int(centre[1]), int(centre[0])] or (gap_px and part[zone > 0].any()):
            return False
        before = np.count_nonzero(part)
        self.fill_outline(outline + centre)
        self.covered_px += (np.count_nonzero(part) - before) / _SUPERSAMPLING**2
        return True

    def fill_outline(self, points: np.ndarray) -> None:
        cv2.fillPoly(self.fine, [np.rint(_SUPERSAMPLING * points).astype(np.int32)], [255])

    def get_cover(self) -> np.ndarray:
        return cv2.resize(self.fine, self.shape[::-1], interpolation=cv2.INTER_AREA) / np.float32(255)

    def measure_percent(self, cover: np.ndarray) -> float:
        return 100 * float(cover[self.specimen].mean(dtype=float))

    def render(self, surface: np.ndarray, truth: dict[str, float], unevenness: float) -> SimulatedParticles:
        surface = np.where(self.specimen, surface, 0.14 + 0.01 * smooth_noise(self.shape, 6, self.rng))
        pixels = apply_camera_model(surface, self.rng, unevenness=unevenness, jpeg_quality=92)
        return SimulatedParticles(pixels, (self.get_cover() > 0.5) & self.specimen, self.specimen, truth)


def _draw_blob(radius: float, roughness: float, rng: np.random.Generator) -> np.ndarray:
    """(n, 2) x and y about the origin: a circle with random harmonics."""
    angles, orders = np.linspace(0, 2 * np.pi, 64, endpoint=False), np.arange(2, 10)[:, None]
    waves = rng.normal(0, roughness, orders.shape) * np.cos(orders * angles + rng.uniform(0, 7, orders.shape))
    radii = radius * np.exp((waves * (2 / orders) ** 0.7).sum(0))
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def _draw_worm(length: float, width: float, bend: float, rng: np.random.Generator) -> np.ndarray:
    """(n, 2) x and y about the origin: a bent band that tapers towards its ends."""
    positions = np.linspace(-1, 1, 24)
    headings = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(rng.normal(0, bend / 4), bend / 2, len(positions)))
    steps = np.column_stack([np.cos(headings), np.sin(headings)])
    axis = np.cumsum(steps, 0) * length / len(positions)
    offsets = steps[:, ::-1] * (1, -1) * (width / 2 * np.sqrt(1 - positions**4))[:, None]
    return np.vstack([axis + offsets, (axis - offsets)[::-1]]) - axis.mean(0)
