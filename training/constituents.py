"""Fields of a single, random constituent, as light or electrons would show it: training data for the phase encoder."""

import cv2
import numpy as np

from nital.simulate import marks
from nital.simulate.camera import apply_camera_model
from nital.simulate.scenes.canvas import sample_log_uniform
from nital.simulate.structure import Shape, grow_polycrystal, smooth_noise


def simulate_constituent(shape: Shape, seed: int) -> np.ndarray:
    """Grey uint8 pixels of plates, laths, spheroids, cells, blobs or needles, in places giving way to bare matrix."""
    rng = np.random.default_rng([seed, 5])
    relief = _draw_pattern(shape, rng)
    for _ in range(rng.integers(0, 3)):
        region = smooth_noise(shape, sample_log_uniform(15, 90, rng), rng) + 0.15 * smooth_noise(shape, 6, rng)
        other = _draw_pattern(shape, rng) if rng.random() < 0.5 else np.float32(rng.integers(2))
        relief = np.where(region > rng.uniform(0, 1), other, relief)
    relief = cv2.GaussianBlur(relief.astype(np.float32), (0, 0), rng.uniform(0.5, 1.2))
    surface = 0.5 + rng.choice([-1, 1]) * rng.uniform(0.05, 0.5) * (relief - 0.5)
    if rng.random() < 0.6:  # electrons escape from edges, most of all towards the detector
        down, across = np.gradient(relief)
        surface += rng.uniform(0.1, 0.9) * (np.hypot(down, across) + rng.normal(0, 0.4) * down)
    surface += sample_log_uniform(0.003, 0.04, rng) * smooth_noise(shape, sample_log_uniform(1.5, 20, rng), rng)
    return apply_camera_model(surface, rng, blur_px=rng.uniform(0.4, 1), noise=sample_log_uniform(0.004, 0.04, rng))


def _draw_pattern(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    area, scale = shape[0] * shape[1], sample_log_uniform(1, 5, rng)
    match rng.integers(6):
        case 0:
            return marks.lamellae(shape, rng.uniform(30, 150), 3 * scale, rng)
        case 1:
            return marks.laths(shape, rng.uniform(20, 90), 1.5 * scale, rng)
        case 2:
            centres = marks.scatter(
                shape, sample_log_uniform(0.02, 0.4, rng) * area / (np.pi * (scale + 0.5) ** 2), rng
            )
            return marks.particles(shape, centres, scale, rng, rng.uniform(0.15, 0.5))
        case 3:
            size = 10 * scale
            cells = grow_polycrystal(shape, size, rng, sample_log_uniform(1, 12, rng), rng.uniform(0, np.pi), 0.08)
            walls = cells.lines(size * rng.uniform(0.1, 0.35) * np.exp(0.3 * smooth_noise(shape, size / 2, rng)))
            return np.clip(5 * cv2.GaussianBlur(walls, (0, 0), size / 16) - 1.8, 0, 1)
        case 4:
            return np.clip(4 * (smooth_noise(shape, 3 * scale, rng) - rng.uniform(0, 1)), 0, 1)
        case _:
            return marks.needles(shape, int(sample_log_uniform(5, 120, rng)), rng.uniform(20, 200), scale, rng)
