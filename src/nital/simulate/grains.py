"""Grain structures of any size under random etches and artefacts."""

from dataclasses import dataclass

import cv2
import numpy as np

from nital.simulate import marks
from nital.simulate.camera import apply_camera_model
from nital.simulate.scenes.canvas import sample_log_uniform
from nital.simulate.structure import Polycrystal, Shape, grow_polycrystal, smooth_noise


@dataclass(frozen=True, eq=False)
class GrainField:
    """RGB pixels, and grains numbered from 1. Twins, pores and particles belong to the grain around them."""

    pixels: np.ndarray
    grains: np.ndarray


def simulate_grains(shape: Shape = (512, 512), seed: int = 0, size_px: float = 40) -> GrainField:
    """The seed decides the structure, the etch, the blemishes and the camera.

    Parameters
    ----------
    shape : (int, int)
        Rows and columns.
    seed : int
        The same seed gives the same field.
    size_px : float
        The typical width of a grain, in pixels.

    Returns
    -------
    GrainField
        uint8 `pixels` of (rows, columns, 3), and `grains` numbered from 1.

    Examples
    --------
    >>> nital.simulate_grains((64, 96), size_px=20).pixels.shape
    (64, 96, 3)
    """
    rng = np.random.default_rng([seed, 3])
    crystal = grow_polycrystal(
        shape,
        size_px,
        rng,
        elongation=sample_log_uniform(1.3, 5, rng) if rng.random() < 0.25 else 1,
        angle=rng.uniform(0, np.pi),
        waviness=sample_log_uniform(0.025, 0.16, rng),
        coarse_share=rng.uniform(0.2, 0.6) if rng.random() < 0.3 else 0,
    )
    has_lines = rng.random() < 0.8
    contrast = sample_log_uniform(0.004, 0.12, rng) if has_lines else rng.uniform(0.07, 0.2)
    line_depth = sample_log_uniform(0.2, 0.95, rng)
    surface = _render_grain_faces(crystal, size_px, contrast, rng)
    if rng.random() < 0.45:
        bands, edges = marks.twins(crystal, size_px, rng.uniform(0.2, 0.8), rng)
        surface += (bands * crystal.spread(rng.normal(0, contrast, crystal.count + 1)))[..., None]
        strength = crystal.spread(rng.uniform(0.35, 1, crystal.count + 1)) * line_depth * rng.uniform(0.3, 1.05)
        surface *= (1 - has_lines * edges * strength)[..., None]
    if has_lines:
        surface *= (1 - line_depth * _render_etched_lines(crystal, size_px, rng))[..., None]
    density = crystal.spread(rng.random(crystal.count + 1) ** rng.uniform(0, 3))
    return GrainField(_add_artefacts_and_camera(surface, size_px, density, line_depth, rng), crystal.grains)


def _render_grain_faces(crystal: Polycrystal, size_px: float, contrast: float, rng: np.random.Generator) -> np.ndarray:
    shape, draws = (crystal.grains.shape[0], crystal.grains.shape[1]), crystal.count + 1
    colours = rng.uniform(0.5, 0.92) + contrast * rng.uniform(-1.7, 1.7, (draws, 1)) + np.zeros(3)
    if rng.random() < 0.4:
        colours += contrast * rng.normal(0, 1, (draws, 2)) @ rng.normal(0, 0.6, (2, 3))
    surface = crystal.spread(colours)
    for _ in range(rng.integers(0, 3)):
        mottle = smooth_noise(shape, sample_log_uniform(1, max(2, size_px / 2), rng), rng)
        surface += (mottle * crystal.spread(rng.random(draws)) * sample_log_uniform(0.005, 0.06, rng))[..., None]
    if rng.random() < 0.2:  # slip lines, or a structure inside prior grains
        pattern = smooth_noise((1, 4096), sample_log_uniform(1, max(2, size_px / 12), rng), rng)[0]
        stripes = pattern[crystal.along(rng.uniform(0, np.pi, draws)).astype(int) % 4096]
        surface += (stripes * crystal.spread(rng.random(draws) ** 2) * rng.uniform(0.02, 0.1))[..., None]
    if rng.random() < 0.15:  # grains of a dark constituent such as pearlite
        dark = crystal.spread(rng.random(draws) < rng.uniform(0.05, 0.35))
        surface *= (1 - dark * (rng.uniform(0.4, 0.7) + 0.12 * smooth_noise(shape, size_px / 20, rng)))[..., None]
    return surface


def _render_etched_lines(crystal: Polycrystal, size_px: float, rng: np.random.Generator) -> np.ndarray:
    shape = crystal.grains.shape[0], crystal.grains.shape[1]
    width = max(0.7, size_px * sample_log_uniform(0.015, 0.13, rng))
    ragged = np.exp(rng.uniform(0, 0.45) * smooth_noise(shape, size_px * rng.uniform(0.06, 0.4), rng))
    lines = crystal.lines(width * ragged * (0.6 + 0.8 * crystal.boundary_draw))
    if width > 3 and rng.random() < 0.2:  # a groove with a bright floor
        lines -= 0.6 * crystal.lines(width * ragged / 3)
    lines *= 1 - rng.uniform(0, 0.85) * (1 - crystal.boundary_draw) ** 2
    if rng.random() < 0.55:
        breaks = smooth_noise(shape, size_px * sample_log_uniform(0.05, 0.4, rng), rng)
        lines *= np.clip(2 * (breaks + rng.uniform(0.6, 1.7)), rng.uniform(0, 0.25), 1)
    if rng.random() < 0.15:  # oblique light: one bright and one dark side
        lines = 0.5 * lines + 0.5 * (np.roll(lines, 1, (0, 1)) - np.roll(lines, -1, (0, 1)))
    return lines


def _add_artefacts_and_camera(
    surface: np.ndarray, size_px: float, density: np.ndarray, line_depth: float, rng: np.random.Generator
) -> np.ndarray:
    """Add particles (thinned by `density`), pores and scratches, then tint and photograph."""
    shape, area = (surface.shape[0], surface.shape[1]), density.size
    shade = np.ones(shape, np.float32)
    for _ in range(rng.integers(0, 3)):
        radius = max(0.3, size_px * sample_log_uniform(0.006, 0.045, rng))
        centres = marks.scatter(shape, sample_log_uniform(0.002, 0.14, rng) * area / (np.pi * (radius + 0.5) ** 2), rng)
        centres = centres[rng.random(len(centres)) < density[tuple(centres.astype(int).T)]]
        cover = marks.particles(shape, centres, radius, rng)
        if radius > 1.5 and rng.random() < 0.3:  # outlined carbides
            cover -= cv2.erode(cover, np.ones((3, 3)))
        shade *= 1 - cover * min(0.9, line_depth * rng.uniform(0.3, 1.5))
    if rng.random() < 0.35:
        centres = marks.scatter(shape, rng.poisson(area / size_px**2 * sample_log_uniform(0.03, 0.5, rng)), rng)
        shade *= 1 - rng.uniform(0.6, 0.95) * marks.particles(shape, centres, size_px * rng.uniform(0.04, 0.15), rng)
    if rng.random() < 0.12:  # graphite nodules, and pores as large as grains
        centres = marks.scatter(shape, rng.poisson(area / size_px**2 * sample_log_uniform(0.02, 0.12, rng)), rng)
        cover = marks.particles(shape, centres, size_px * rng.uniform(0.2, 0.55), rng)
        ragged = cv2.GaussianBlur(cover, (0, 0), size_px / 12) + 0.08 * smooth_noise(shape, size_px / 6, rng)
        cover = np.clip(12 * (ragged - 0.5), 0, 1)[..., None]
        surface = surface + cover * (rng.uniform(0.04, 0.16) + 0.015 * smooth_noise(shape, 4, rng)[..., None] - surface)
    if rng.random() < 0.4:
        scratches = marks.needles(
            shape, int(sample_log_uniform(1, 25, rng)), 1.5 * max(shape), max(1, size_px / 60), rng
        )
        shade *= 1 - scratches * line_depth * rng.uniform(-0.3, 1)
    surface = surface * shade[..., None]
    if rng.random() < 0.1:  # electron images and dark field
        surface = 1.1 - surface
    if rng.random() < 0.6:
        surface = surface * rng.uniform(0.7, 1.05, 3)
    return apply_camera_model(
        surface,
        rng,
        blur_px=sample_log_uniform(0.35, float(np.clip(size_px / 25, 0.6, 3)), rng),
        noise=sample_log_uniform(0.002, 0.03, rng),
        unevenness=sample_log_uniform(0.005, 0.12, rng),
        jpeg_quality=int(rng.integers(35, 95)) if rng.random() < 0.4 else None,
    )
