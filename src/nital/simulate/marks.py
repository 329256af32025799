"""Things drawn on a simulated surface. Each returns an image from 0 to 1."""

import cv2
import numpy as np

from nital.simulate.structure import Polycrystal, Shape, grow_polycrystal, smooth_noise

_SHIFT = 4  # OpenCV draws at sixteenths of a pixel


def _to_fixed_point(*values: float) -> tuple[int, ...]:
    return tuple(round(value * 2**_SHIFT) for value in values)


def scatter(shape: Shape, count: float, rng: np.random.Generator) -> np.ndarray:
    """Random (row, column) positions."""
    return rng.uniform((0, 0), shape, (int(count), 2))


def particles(
    shape: Shape, centres: np.ndarray, radius_px: float, rng: np.random.Generator, spread: float = 0.3
) -> np.ndarray:
    canvas = np.zeros(shape, np.uint8)
    radii = radius_px * rng.lognormal(0, spread, len(centres))
    aspects, angles = rng.uniform(1, 1.4, len(centres)), rng.uniform(0, 180, len(centres))
    for (row, column), radius, aspect, angle in zip(centres.tolist(), radii, aspects, angles, strict=True):
        axes = _to_fixed_point(radius * aspect, radius / aspect)
        cv2.ellipse(canvas, _to_fixed_point(column, row), axes, angle, 0, 360, 255, -1, cv2.LINE_AA, _SHIFT)
    return canvas / np.float32(255)


def needles(shape: Shape, count: int, length_px: float, width_px: float, rng: np.random.Generator) -> np.ndarray:
    """Straight lines in a few families of directions: scratches when long, plates when short."""
    canvas = np.zeros(shape, np.uint8)
    families = rng.uniform(0, np.pi, rng.integers(1, 5))
    for row, column in scatter(shape, count, rng):
        angle, half = rng.choice(families) + rng.normal(0, 0.06), length_px * rng.uniform(0.2, 0.7)
        down, across = half * np.sin(angle), half * np.cos(angle)
        ends = _to_fixed_point(column - across, row - down), _to_fixed_point(column + across, row + down)
        width = max(1, round(width_px * rng.uniform(0.5, 1.5)))
        cv2.line(canvas, *ends, int(rng.integers(90, 256)), width, cv2.LINE_AA, _SHIFT)
    return canvas / np.float32(255)


def lamellae(shape: Shape, colony_px: float, spacing_px: float, rng: np.random.Generator) -> np.ndarray:
    """Pearlite: colonies of gently bent plates, each cut at its own angle and so with its own spacing."""
    colonies = grow_polycrystal(shape, colony_px, rng, waviness=0.1)
    draws = colonies.count + 1
    spacing = colonies.spread(spacing_px * rng.lognormal(0, 0.3, draws).clip(0.6, 2))
    phase = colonies.along(rng.uniform(0, np.pi, draws)) / spacing
    phase += 0.35 * smooth_noise(shape, 4 * spacing_px, rng) + 0.1 * smooth_noise(shape, spacing_px, rng)
    plates = 0.3 * np.tanh(2 * np.sin(2 * np.pi * phase))
    return np.clip(0.5 + plates + colonies.spread(rng.normal(0, 0.1, draws)), 0, 1)


def laths(shape: Shape, packet_px: float, width_px: float, rng: np.random.Generator) -> np.ndarray:
    """Martensite: packets of parallel laths of uneven width, length and tone."""
    packets = grow_polycrystal(shape, packet_px, rng, elongation=1.5, waviness=0.15)
    angles = rng.uniform(0, np.pi, packets.count + 1)
    across = packets.along(angles) / width_px + 0.2 * smooth_noise(shape, 3 * width_px, rng)
    lengthwise = packets.along(angles + np.pi / 2) / (7 * width_px)
    tones = np.tile(rng.standard_normal((127, 127), np.float32), (2, 2))
    pattern = cv2.remap(tones, across % 127, lengthwise % 127, cv2.INTER_CUBIC)
    return 0.5 + 0.45 * np.tanh(1.2 * pattern)


def twins(crystal: Polycrystal, size_px: float, share: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Annealing twins in `share` of the grains: straight bands, some ending inside the grain, and their outlines."""
    draws = crystal.count + 1
    bands, outlines = np.zeros((2, *crystal.grains.shape), np.float32)
    angles, twinned = rng.uniform(0, np.pi, draws), crystal.spread(rng.random(draws) < share)
    across, lengthwise = crystal.along(angles), crystal.along(angles + np.pi / 2)
    edge_px = max(0.9, size_px / rng.uniform(35, 80))

    def depth_in_stripes(position: np.ndarray, periods: np.ndarray, half_widths: np.ndarray) -> np.ndarray:
        period = crystal.spread(size_px * periods)
        offset = (position + period * crystal.spread(rng.random(draws))) % period
        return period * crystal.spread(half_widths) - np.abs(offset - period / 2)

    for _ in range(rng.integers(1, 3)):
        inside = np.minimum(
            depth_in_stripes(across, rng.uniform(0.6, 2.4, draws), rng.uniform(0.1, 0.5, draws) ** 2),
            depth_in_stripes(lengthwise, rng.uniform(1.5, 3, draws), rng.uniform(0.2, 1, draws)),
        )
        bands = np.maximum(bands, np.clip(inside + 0.5, 0, 1))
        outlines = np.maximum(outlines, np.clip(edge_px - np.abs(inside), 0, 1))
    return twinned * bands, twinned * outlines
