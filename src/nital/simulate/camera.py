"""From a simulated surface to the picture that a microscope would save."""

import cv2
import numpy as np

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
    if jpeg_quality is None:
        return pixels
    _, encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))
