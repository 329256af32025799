"""The scene type, noise and image operations. Lengths ending in `_px` are in rendered pixels, twice the output's."""

from dataclasses import dataclass

import cv2
import numpy as np

from nital.simulate.truth import CLASS_COUNT, Material

OUTPUT_SIZE = 256
RENDER_SIZE = 2 * OUTPUT_SIZE
ANY_SPECIMEN = CLASS_COUNT  # the class of a pixel that may be matrix, constituent or void
ROWS, COLUMNS = np.indices((RENDER_SIZE, RENDER_SIZE), np.float32)
NOISE_TABLE = np.random.default_rng(0).standard_normal((509, 509)).astype(np.float32)

type Rng = np.random.Generator


@dataclass
class Scene:
    """`reflectance` is RGB from 0 to 1. `instances` numbers grains and other regions, with 0 where they are undefined.

    Twins keep their parent's number. `materials` holds every material that the picture could be taken for, and
    `has_grains` is None where either answer is right.
    """

    reflectance: np.ndarray
    instances: np.ndarray
    classes: np.ndarray
    has_grains: bool | None
    materials: tuple[Material, ...]


def sample_log_uniform(low: float, high: float, rng: Rng) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def generate_noise(scale_px: float, rng: Rng, size: int = RENDER_SIZE) -> np.ndarray:
    scale_px = max(scale_px, 1.0)
    cell_count = int(size / scale_px) + 4
    coarse = rng.standard_normal((cell_count, cell_count), np.float32)
    matrix = np.asarray([[scale_px, 0, -1.5 * scale_px], [0, scale_px, -1.5 * scale_px]], np.float32)
    if scale_px > 40:
        return cv2.warpAffine(coarse, matrix, (size, size), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return np.ascontiguousarray(
        cv2.resize(coarse, None, fx=scale_px, fy=scale_px, interpolation=cv2.INTER_CUBIC)[:size, :size]
    )


def generate_fractal_noise(scale_px: float, rng: Rng) -> np.ndarray:
    decay = rng.uniform(0.4, 1)
    return np.asarray(
        sum(decay**octave * generate_noise(scale_px / 2.7**octave, rng) for octave in range(3)) * np.float32(0.75)
    )


def generate_band_noise(wavelength_px: float, rng: Rng) -> np.ndarray:
    """Unit noise of one wavelength, whose level sets are labyrinths."""
    noise = generate_noise(wavelength_px / 4, rng)
    for _ in range(2):
        noise = blur_image(noise, wavelength_px / 7)
        noise -= blur_image(noise, wavelength_px / 3.5)
    return noise / (noise.std() + 1e-9)


def project_coordinates(regions: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sine, cosine = map_to_labels(np.sin(angles), regions), map_to_labels(np.cos(angles), regions)
    return ROWS * sine + COLUMNS * cosine, ROWS * cosine - COLUMNS * sine


def generate_oriented_noise(
    regions: np.ndarray, width_px: float, aspect: float, rng: Rng, angles: np.ndarray | None = None
) -> np.ndarray:
    count = int(regions.max()) + 1
    across, along = project_coordinates(regions, rng.uniform(0, np.pi, count) if angles is None else angles)
    across += np.float32(rng.uniform(0, 0.7) * width_px) * generate_noise(width_px * aspect / 2, rng)
    offset = map_to_labels(rng.uniform(0, 500, count), regions)
    width = map_to_labels(width_px * rng.lognormal(0, 0.25, count), regions)
    return 1.4 * cv2.remap(
        NOISE_TABLE,
        across / width + offset,
        along / (width * np.float32(aspect)) + offset,
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_WRAP,
    )


def blur_image(image: np.ndarray, sigma_px: float) -> np.ndarray:
    if sigma_px > 5:
        width = 2 * round(sigma_px) + 1
        return cv2.blur(cv2.blur(cv2.blur(image, (width, width)), (width, width)), (width, width))
    return cv2.GaussianBlur(image, (0, 0), max(sigma_px, 0.3))


def map_to_labels(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.asarray(values, np.float32).take(labels, axis=0)


def blend_images(background: np.ndarray, foreground: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return (background + (foreground - background) * alpha[..., None]).astype(np.float32, copy=False)


def compute_distance(mask: np.ndarray) -> np.ndarray:
    """Distance in pixels to the nearest pixel of `mask`."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5).clip(0, RENDER_SIZE)


def warp_image(image: np.ndarray, scale_px: float, amplitude_px: float, rng: Rng) -> np.ndarray:
    """Displace labels or values by fractal noise, without interpolation."""
    map_x, map_y = (grid + np.float32(amplitude_px) * generate_fractal_noise(scale_px, rng) for grid in (COLUMNS, ROWS))
    warped = cv2.remap(image.astype(np.float32), map_x, map_y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
    return warped.astype(image.dtype)


def compute_outline(cover: np.ndarray, sigma_px: float) -> np.ndarray:
    """1 on the edge of `cover`, falling to 0 within about `sigma_px`."""
    smooth = blur_image(cover.astype(np.float32), sigma_px).clip(0, 1)
    return (4 * smooth * (1 - smooth)) ** 2


def compute_relief(height: np.ndarray, sigma_px: float, rng: Rng) -> np.ndarray:
    """Shading from -1 to 1 under oblique light or DIC."""
    smooth = blur_image(height.astype(np.float32), sigma_px)
    return np.tanh(
        (rng.normal() * cv2.Sobel(smooth, -1, 1, 0) + rng.normal() * cv2.Sobel(smooth, -1, 0, 1)) * (0.2 * sigma_px)
    )
