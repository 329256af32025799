"""From a simulated surface to the picture that a microscope would save."""

import cv2
import numpy as np

from nital.image.micrograph import to_rgb
from nital.simulate.structure import smooth_noise


def apply_camera_model(
    surface: np.ndarray,
    rng: np.random.Generator,
    blur_px: float = 0.7,
    noise: float = 0.012,
    unevenness: float = 0.05,
    jpeg_quality: int | None = None,
) -> np.ndarray:
    """uint8 from grey or RGB reflectance (0 to 1), with uneven light, blur, sensor noise and optional JPEG loss."""
    shape = surface.shape[0], surface.shape[1]
    light = smooth_noise(shape, max(shape) / 1.5, rng)
    light = 1 + unevenness * (light - light.mean())
    lit = (surface * (light if surface.ndim == 2 else light[..., None])).astype(np.float32)
    picture = cv2.GaussianBlur(lit, (0, 0), blur_px) + noise * rng.standard_normal(lit.shape, np.float32)
    pixels = np.clip(picture * 255 + 0.5, 0, 255).astype(np.uint8)
    return pixels if jpeg_quality is None else _compress_jpeg(pixels, jpeg_quality)


def vary_camera(pixels: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """The uint8 picture as another camera and its program would save it, and the factor by which it was resized.

    Size, gamma, tint, sharpening, burnt-in text and JPEG loss are drawn at random.
    """
    rng = np.random.default_rng([seed, 21])
    zoom = float(np.exp(rng.uniform(np.log(0.7), np.log(1.6))))
    picture = cv2.resize(
        to_rgb(pixels), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    )
    values = (picture / np.float32(255)) ** np.float32(np.exp(rng.uniform(np.log(1 / 2.2), np.log(1.5))))
    values *= rng.uniform(0.85, 1, 3).astype(np.float32)
    if rng.random() < 0.5:
        values += rng.uniform(0.3, 1) * (values - cv2.GaussianBlur(values, (0, 0), rng.uniform(1, 2)))
    picture = np.clip(255 * values + 0.5, 0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        origin = (rng.uniform((0.02, 0.1), (0.7, 0.95)) * picture.shape[1::-1]).astype(int).tolist()
        size = min(picture.shape[:2]) / 700
        ink = (int(rng.choice([0, 255])),) * 3
        cv2.putText(picture, f"Field {seed % 100}", origin, cv2.FONT_HERSHEY_SIMPLEX, size, ink, round(2 * size) or 1)
    return _compress_jpeg(picture, int(rng.integers(60, 96))), zoom


def _compress_jpeg(pixels: np.ndarray, quality: int) -> np.ndarray:
    _, encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))
