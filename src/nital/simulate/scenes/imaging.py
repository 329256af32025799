"""Optical and electron imaging of a scene."""

import cv2
import numpy as np

from nital.simulate.scenes.canvas import (
    ANY_SPECIMEN,
    OUTPUT_SIZE,
    Rng,
    Scene,
    blend_images,
    blur_image,
    generate_noise,
    sample_log_uniform,
)
from nital.simulate.truth import VOID, Material


def apply_electron_contrast(scene: Scene, rng: Rng) -> None:
    """A dark ground with bright edges, in which a large dark area is still specimen."""
    grey = scene.reflectance.mean(2)
    edges = np.abs(grey - blur_image(grey, rng.uniform(1, 3)))
    grey = rng.uniform(0.1, 0.5) + rng.uniform(-0.5, 0.7) * (grey - grey.mean()) + rng.uniform(0.5, 3) * edges
    grey = np.where(scene.classes == VOID, 0.05 + edges, grey) + rng.uniform(0.01, 0.08) * generate_noise(2, rng)
    scene.reflectance = np.repeat(grey.clip(0.02, 1.2)[..., None], 3, 2).astype(np.float32)
    scene.classes[scene.classes != VOID] = ANY_SPECIMEN
    scene.materials = (Material.OTHER, *scene.materials)


def apply_camera(reflectance: np.ndarray, specimen_level: float, size_px: float, rng: Rng) -> np.ndarray:
    """uint8 RGB at the output size, with tint, exposure, vignetting, blur, sharpening, noise and JPEG loss."""
    size = OUTPUT_SIZE if rng.random() < 0.78 else int(rng.integers(90 if size_px > 45 else 170, 230))
    image = cv2.resize(reflectance.astype(np.float32, copy=False), (size, size), interpolation=cv2.INTER_AREA)
    image = cv2.GaussianBlur(image, (0, 0), sample_log_uniform(0.2, float(np.clip(size_px / 55, 0.7, 2.5)), rng))
    if rng.random() < 0.1:  # stains of the etchant
        stain = np.clip(generate_noise(sample_log_uniform(8, 90, rng), rng, size) - rng.uniform(0, 1), 0, 1)
        image *= 1 - stain[..., None] * np.float32(rng.uniform(0.03, 0.25) * np.array([0.6, 1, 1.6]))
    if rng.random() < 0.1:  # partly out of focus
        image = blend_images(
            image, blur_image(image, rng.uniform(0.8, 2)), generate_noise(size / 1.5, rng, size).clip(0, 1)
        )
    tint = rng.uniform(*[(1, 1), (0.75, 1), (0.3, 1)][rng.choice(3, p=[0.38, 0.46, 0.16])], 3)
    light = 1 + sample_log_uniform(0.004, 0.1, rng) * generate_noise(size, rng, size)
    if rng.random() < 0.15:  # shadows of dust
        light *= 1 - rng.uniform(0.05, 0.25) * (generate_noise(rng.uniform(10, 40), rng, size) - 1.3).clip(0, 1)
    flare = rng.uniform(-0.25, 0.6) * rng.random()
    exposure = rng.uniform(0.5, 1.08) / max(specimen_level, 0.55)
    image = (flare + (1 - flare) * image.clip(0, 3)) * light[..., None] * np.float32(tint / tint.max() * exposure)
    if rng.random() < 0.3:
        image += rng.uniform(0.3, 1.8) * (image - cv2.GaussianBlur(image, (0, 0), rng.uniform(0.7, 2)))
    image += np.float32(sample_log_uniform(0.0007, 0.025, rng)) * rng.standard_normal(
        (size, size, int(rng.choice([1, 3]))), np.float32
    )
    pixels = (255 * image.clip(0, 1) ** np.float32(rng.lognormal(0, 0.2)) + 0.5).astype(np.uint8)
    if rng.random() < 0.28:
        pixels = np.repeat(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None], 3, 2)
    if rng.random() < 0.35:
        pixels = apply_jpeg_loss(pixels, rng)
    return cv2.resize(pixels, (OUTPUT_SIZE, OUTPUT_SIZE), interpolation=cv2.INTER_CUBIC)


def apply_jpeg_loss(pixels: np.ndarray, rng: Rng) -> np.ndarray:
    encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
