"""Training samples for the structure network, from the simulator and from images with full or partial labels.

`planes` is uint8 (6, 256, 256): RGB, boundary target, depth target and flags. Flag bits 0 to 3 are the classes that the
pixel may have, and bit 4 is set where the two targets are known. `survey` is float32: log2 of the mean intercept and
has-grains, both NaN if unknown, then 1 for each `Material` that the sample may be.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from nital.simulate.scenes.artefacts import add_annotation
from nital.simulate.scenes.canvas import OUTPUT_SIZE, Rng, generate_noise, sample_log_uniform
from nital.simulate.scenes.imaging import apply_jpeg_loss
from nital.simulate.scenes.micrograph import simulate_micrograph
from nital.simulate.truth import CLASS_COUNT, CONSTITUENT, MATRIX, NON_SPECIMEN, VOID, Material

MATRIX_FLAG, CONSTITUENT_FLAG, VOID_FLAG, NON_SPECIMEN_FLAG = (
    1 << index for index in (MATRIX, CONSTITUENT, VOID, NON_SPECIMEN)
)
SPECIMEN_FLAGS = MATRIX_FLAG | CONSTITUENT_FLAG | VOID_FLAG
TARGETS_KNOWN_FLAG = 1 << CLASS_COUNT
_FLAGS_BY_CLASS = np.array([MATRIX_FLAG, CONSTITUENT_FLAG, VOID_FLAG, NON_SPECIMEN_FLAG, SPECIMEN_FLAGS], np.uint8)
_MIN_TARGET_INTERCEPT_PX = 7  # finer grains train only the classes and the survey
_LINE_SIGMA_PX = 1.5

type Sample = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """uint8 RGB `pixels`, `instances` (0 if unknown) and uint8 `class_flags`.

    `size_px` is the mean intercept or, without grains, the size of the image's features.
    """

    pixels: np.ndarray
    instances: np.ndarray
    class_flags: np.ndarray
    size_px: float
    has_grains: bool | None = True
    materials: tuple[Material, ...] = tuple(Material)


def measure_intercept_px(instances: np.ndarray, is_grain: np.ndarray) -> float:
    end_count = 0
    for labels, mask in ((instances, is_grain), (instances.T, is_grain.T)):
        differs = labels[1:] != labels[:-1]
        end_count += int(np.count_nonzero(differs & mask[1:]) + np.count_nonzero(differs & mask[:-1]))
    return float(np.clip(4 * np.count_nonzero(is_grain) / max(end_count, 1), 2, 256))


def label_grain_image(pixels: np.ndarray, grains: np.ndarray) -> LabelledImage:
    """Whatever is numbered as a grain is matrix or a pore within it. Nothing is known where `grains` is 0."""
    class_flags = np.where(grains > 0, MATRIX_FLAG | VOID_FLAG, SPECIMEN_FLAGS | NON_SPECIMEN_FLAG).astype(np.uint8)
    return LabelledImage(pixels, grains, class_flags, measure_intercept_px(grains, grains > 0))


def compute_targets(instances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Boundary proximity and the distance transform normalised per instance, both from 0 to 1."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    is_interior = cv2.morphologyEx(instances.astype(np.float32), cv2.MORPH_GRADIENT, cross) == 0
    distance = np.minimum(cv2.distanceTransform(is_interior.view(np.uint8), cv2.DIST_L2, 5), 40) + 0.5
    max_distance = np.full(instances.max() + 1, 1.5, np.float32)
    np.maximum.at(max_distance, instances.ravel(), distance.ravel())
    return np.exp(-0.5 * ((distance - 0.5) / _LINE_SIGMA_PX) ** 2), distance / max_distance[instances]


def _pack_sample(
    pixels: np.ndarray,
    instances: np.ndarray,
    class_flags: np.ndarray,
    intercept_px: float,
    has_grains: bool | None,
    materials: Iterable[Material],
) -> Sample:
    boundary, depth = compute_targets(instances)
    is_known = (instances > 0) & (has_grains is False or intercept_px >= _MIN_TARGET_INTERCEPT_PX)
    flags = class_flags | TARGETS_KNOWN_FLAG * is_known
    planes = [*pixels.transpose(2, 0, 1), 255 * boundary + 0.5, 255 * depth + 0.5, flags]
    survey = [
        np.nan if has_grains is False else np.log2(intercept_px),
        np.nan if has_grains is None else has_grains,
        *np.isin(list(Material), list(materials)),
    ]
    return np.stack([plane.astype(np.uint8) for plane in planes]), np.array(survey, np.float32)


def draw_simulated_sample(rng: Rng) -> Sample:
    pixels, scene = simulate_micrograph(rng)
    intercept_px = measure_intercept_px(scene.instances, scene.classes == MATRIX)
    class_flags = _FLAGS_BY_CLASS[scene.classes]
    return _pack_sample(pixels, scene.instances, class_flags, intercept_px, scene.has_grains, scene.materials)


def draw_image_sample(image: LabelledImage, rng: Rng) -> Sample:
    """A random view, mostly zoomed to the working intercept."""
    is_typical = image.has_grains and rng.random() < 0.8
    size_px = rng.lognormal(np.log(22), 0.38) if is_typical else sample_log_uniform(6, 110, rng)
    zoom = float(np.clip(size_px / image.size_px, 0.5 * OUTPUT_SIZE / min(image.instances.shape), 4))
    map_x, map_y = _sample_coordinates(image.instances.shape, zoom, rng)

    def remap(array: np.ndarray, interpolation: int) -> np.ndarray:
        return cv2.remap(array, map_x, map_y, interpolation, borderMode=cv2.BORDER_REFLECT)

    pixels = cv2.GaussianBlur(image.pixels, (0, 0), 0.4 / zoom) if zoom < 0.7 else image.pixels
    pixels = _augment_pixels(remap(pixels, cv2.INTER_CUBIC), rng)
    instances = remap(image.instances.astype(np.float32), cv2.INTER_NEAREST).astype(np.int32)
    class_flags = remap(image.class_flags, cv2.INTER_NEAREST)
    if rng.random() < 0.06:
        classes = np.zeros_like(class_flags)
        add_annotation(pixels, classes, rng)
        class_flags[classes == NON_SPECIMEN] = NON_SPECIMEN_FLAG
    planes, survey = _pack_sample(
        pixels, instances, class_flags, zoom * image.size_px, image.has_grains, image.materials
    )
    row_count, column_count = image.instances.shape
    is_mirrored = (map_x < 0) | (map_x > column_count - 1) | (map_y < 0) | (map_y > row_count - 1)
    planes[5, is_mirrored] &= TARGETS_KNOWN_FLAG - 1
    return planes, survey


def _sample_coordinates(shape: tuple[int, ...], zoom: float, rng: Rng) -> np.ndarray:
    """Source (x, y) of each output pixel under a random rotation, stretch and elastic displacement."""
    stretch, size = rng.lognormal(0, 0.12), np.array(shape[::-1])
    linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1 / zoom)[:, :2] * [stretch, 1 / stretch]
    margin = np.minimum(0.4 * OUTPUT_SIZE / zoom, size / 2)
    displacement = rng.uniform(0, 6) * np.stack([generate_noise(90, rng, OUTPUT_SIZE) for _ in range(2)])
    grid = np.indices((OUTPUT_SIZE, OUTPUT_SIZE))[::-1] - OUTPUT_SIZE / 2 + displacement
    centre = rng.uniform(margin, size - margin + 1e-3)
    return (np.einsum("ij,jrc->irc", linear, grid) + centre[:, None, None]).astype(np.float32)


def _augment_pixels(pixels: np.ndarray, rng: Rng) -> np.ndarray:
    """Random saturation, hue, gamma, focus, illumination, flare, noise and JPEG loss."""
    values = pixels / np.float32(255)
    grey = values.mean(2, keepdims=True)
    chroma = (values - grey) * np.float32(0 if rng.random() < 0.12 else rng.lognormal(0, 0.3))
    if rng.random() < 0.4:
        chroma = cv2.transform(chroma, cv2.Rodrigues(np.full(3, rng.normal(0, 0.5)))[0])
    values = (grey + chroma).clip(0, 1) ** np.float32(rng.lognormal(0, 0.25))
    light = 1 + sample_log_uniform(0.004, 0.08, rng) * generate_noise(OUTPUT_SIZE, rng, OUTPUT_SIZE)
    values = cv2.GaussianBlur(values, (0, 0), sample_log_uniform(0.15, 1.2, rng)) * light[..., None]
    flare = rng.uniform(0, 0.4) * rng.random()
    values = (flare + (1 - flare) * values) * rng.uniform(0.7, 1.05, 3).astype(np.float32)
    values += np.float32(sample_log_uniform(0.001, 0.02, rng)) * rng.standard_normal(values.shape, np.float32)
    pixels = (255 * values.clip(0, 1)).astype(np.uint8)
    return apply_jpeg_loss(pixels, rng) if rng.random() < 0.25 else pixels
