"""Sections through castings: dendrites in a eutectic."""

from dataclasses import dataclass

import cv2
import numpy as np

from nital.simulate import marks
from nital.simulate.camera import apply_camera_model
from nital.simulate.structure import Shape, smooth_noise


@dataclass(frozen=True, eq=False)
class SimulatedCasting:
    """`spacing_px` is the mean spacing along the trunks that was drawn."""

    pixels: np.ndarray
    spacing_px: float


def simulate_dendrites(shape: Shape = (768, 1024), seed: int = 0) -> SimulatedCasting:
    """Dendrites that grow until they meet, some cut obliquely or beside the trunk, among rounded stray sections.

    Parameters
    ----------
    shape : (int, int)
        Rows and columns.
    seed : int
        The same seed gives the same field.

    Returns
    -------
    SimulatedCasting
        `pixels`, and the true arm spacing `spacing_px`.

    Examples
    --------
    >>> nital.simulate_dendrites((300, 400)).pixels.shape[:2]
    (300, 400)
    """
    rng = np.random.default_rng([seed, 13])
    spacing, duty = rng.uniform(16, 40), rng.uniform(0.55, 0.85)
    solid, occupied = np.zeros((2, *shape), np.uint8)
    gap = max(2, round(spacing * (1 - duty)))
    for centre in marks.scatter(shape, rng.uniform(0.5, 1.2) * solid.size / (9 * spacing) ** 2 + 2, rng)[:, ::-1]:
        dendrite, envelope = _draw_dendrite(shape, centre, spacing * rng.lognormal(0, 0.04), duty, rng)
        solid |= dendrite & ~occupied
        occupied[cv2.dilate(envelope, np.ones((gap + 1, gap + 1), np.uint8)) > 0] = 255
    for row, column in marks.scatter(shape, 2 * solid.size / spacing**2, rng).astype(int).tolist():
        if not occupied[row, column]:
            axes = (spacing * duty / 2 * rng.uniform((1, 0.8), (2.2, 1.2))).astype(int)
            angle, blob = rng.uniform(0, 180), np.zeros(shape, np.uint8)
            cv2.ellipse(blob, (column, row), axes.tolist(), angle, 0, 360, 255, -1)
            solid |= blob & ~occupied
            cv2.ellipse(occupied, (column, row), (axes + gap).tolist(), angle, 0, 360, 255, -1)
    outline = cv2.GaussianBlur(solid / np.float32(255), (0, 0), spacing / 12) + 0.08 * smooth_noise(
        shape, spacing / 2, rng
    )
    # The eutectic's matrix is the dendrites' own phase, so only its particles set it apart.
    particles = smooth_noise(shape, rng.uniform(1.5, spacing / 6), rng) > rng.uniform(-1, 0.2)
    surface = 0.8 - rng.uniform(0.3, 0.55) * (particles & (outline < 0.5))
    surface = 1 - surface if rng.random() < 0.3 else surface
    surface *= 1 - 0.9 * marks.particles(shape, marks.scatter(shape, int(rng.integers(5)), rng), spacing / 2, rng)
    surface *= 1 - 0.25 * marks.needles(shape, int(rng.integers(6)), max(shape), 1.5, rng)
    return SimulatedCasting(apply_camera_model(surface, rng, rng.uniform(0.6, 1.4), 0.02, 0.08), spacing)


def _draw_dendrite(
    shape: Shape, centre: np.ndarray, spacing: float, duty: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The dendrite and its convex envelope, both 0 or 255."""
    canvas = np.zeros(shape, np.uint8)
    angle, obliquity = rng.uniform(0, np.pi), rng.uniform(-0.5, 0.5) * (rng.random() < 0.5)
    positions = np.cumsum(spacing * rng.normal(1, 0.1, rng.integers(4, 15)))
    roots = centre + np.outer(positions - positions.mean(), (np.cos(angle), np.sin(angle)))
    width, has_trunk = spacing * duty * np.cos(obliquity), rng.random() < 0.6
    lines = [(roots[0], roots[-1], width)] if has_trunk else []
    for side in (1, -1) if has_trunk else (1,):
        reach = spacing * rng.uniform(1.2, 3.5) * np.linspace(1, rng.uniform(0.6, 1), len(roots))
        for root, length in zip(roots, reach * rng.lognormal(0, 0.18, len(roots)), strict=True):
            direction = angle + side * (np.pi / 2 + obliquity) + rng.normal(0, 0.04)
            lines.append(
                (root, root + length * np.array([np.cos(direction), np.sin(direction)]), width * rng.uniform(0.8, 1.05))
            )
    for start, end, thickness in lines:
        cv2.line(canvas, np.rint(start).astype(int), np.rint(end).astype(int), 255, max(1, round(thickness) - 1))
    return canvas, cv2.fillConvexPoly(
        canvas.copy(), cv2.convexHull(cv2.findNonZero(canvas)), 255
    ) if canvas.any() else canvas
