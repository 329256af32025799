"""Random views of a labelled picture, for training."""

import cv2
import numpy as np


def sample_random_view(
    pixels: np.ndarray,
    labels: np.ndarray,
    side: int,
    zoom: float,
    rng: np.random.Generator,
    around: tuple[int, int] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """A turned, mirrored and zoomed square of a uint8 picture and its labels, holding the pixel `around` if given."""
    shape = np.array(labels.shape)
    reach = side / zoom / 2
    inset = np.minimum(0.8 * reach, shape / 2)
    centre = rng.uniform(inset, shape - inset) if around is None else around + rng.uniform(-0.65, 0.65, 2) * reach
    centre = np.rint(centre).clip(0, shape - 1).astype(int)
    start, stop = np.maximum(centre - int(1.7 * reach), 0), centre + int(1.7 * reach) + 1
    window = slice(start[0], stop[0]), slice(start[1], stop[1])
    pixels, labels = pixels[window], labels[window]

    angle = rng.uniform(0, 360) if rng.random() < 0.6 else 90.0 * rng.integers(4)
    stretch = np.exp(rng.normal(0, 0.06))
    turn = cv2.getRotationMatrix2D((0, 0), angle, zoom)[:, :2] * [[stretch * rng.choice([-1, 1])], [1 / stretch]]
    matrix = np.column_stack([turn, side // 2 - turn @ (centre - start)[::-1]])
    if zoom < 0.8:
        pixels = cv2.GaussianBlur(pixels, (0, 0), 0.4 * np.sqrt(zoom**-2 - 1))

    def warp(array: np.ndarray, interpolation: int) -> np.ndarray:
        return cv2.warpAffine(array, matrix, (side, side), flags=interpolation, borderMode=cv2.BORDER_REFLECT)

    sharpness = cv2.INTER_CUBIC if rng.random() < 0.7 else cv2.INTER_LINEAR
    return warp(pixels, sharpness), warp(labels.astype(np.float32), cv2.INTER_NEAREST).astype(np.int32)


def augment_intensity(values: np.ndarray, rng: np.random.Generator, strength: float = 1.0) -> np.ndarray:
    """Values from 0 to 1 under another exposure, contrast, gamma, slope of light, focus and noise."""
    rows, columns = np.indices((values.shape[0], values.shape[1]), np.float32, sparse=True)
    slope = rng.normal(0, 0.05 * strength, 2).astype(np.float32) / max(values.shape[:2])
    light = np.float32(rng.lognormal(0, 0.16 * strength)) * (1 + slope[0] * rows + slope[1] * columns)
    mean = values.mean()
    values = mean + (values - mean) * np.float32(rng.lognormal(0, 0.15 * strength))
    values = np.clip(values * (light if values.ndim == 2 else light[..., None]), 0, 1)
    values **= np.float32(rng.lognormal(0, 0.12 * strength))
    if rng.random() < 0.15 * strength:
        values = cv2.GaussianBlur(values, (0, 0), rng.uniform(0.4, 1))
    if rng.random() < 0.3 * strength:
        noise = rng.standard_normal(values.shape[:2], np.float32) * np.float32(rng.uniform(0, 0.25) * values.std())
        values = values + (noise if values.ndim == 2 else noise[..., None])
    return values
