"""Detecting an image that is unlike those a model was trained on.

Patches are compared, not whole images, so that a field with another mix of the same phases still matches.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from nital.image.micrograph import Micrograph
from nital.texture.filters import blur_image

TRAITS = ("brightness", "contrast", "fineness", "fineness", "fineness", "balance of light and dark", "colour", "colour")
_TRAIT_SCALES = np.array([0.35, 0.5, 0.22, 0.22, 0.22, 0.9, 0.08, 0.08], np.float32)  # one unit of distance
_PATCH_PX, _GRID = 64, 6
_MAX_PATCH_COUNT = 1000
_MIN_DISTANCE = 1.6


@dataclass(frozen=True, eq=False)
class DriftDetector:
    """Descriptions of training patches, and how far from all of them a patch must be to count as an outlier."""

    patches: np.ndarray
    max_distance: float

    @classmethod
    def fit(cls, patches_by_image: Sequence[np.ndarray]) -> DriftDetector:
        patches = np.concatenate(patches_by_image)
        images = np.repeat(np.arange(len(patches_by_image)), [len(part) for part in patches_by_image])
        selected = np.random.default_rng(0).permutation(len(patches))[:_MAX_PATCH_COUNT]
        patches, images = patches[selected], images[selected]
        max_distance = _MIN_DISTANCE
        if len(np.unique(images)) > 1:
            to_others = np.where(images[:, None] == images, np.inf, _compute_distances(patches, patches)).min(1)
            max_distance = float(np.clip(np.quantile(to_others, 0.9), _MIN_DISTANCE, 2 * _MIN_DISTANCE))
        return cls(patches, max_distance)

    def check_image(self, image: Micrograph, needs_constant_light: bool) -> tuple[str, ...]:
        patches = describe_patches(image)
        if not len(patches) or not len(self.patches):
            return ()
        distances = _compute_distances(patches, self.patches)
        offsets = patches - self.patches[distances.argmin(1)]
        trait = None
        if np.mean(distances.min(1) > self.max_distance) > 0.5:
            trait = TRAITS[np.abs(offsets).mean(0).argmax()]
        elif needs_constant_light and abs(self._estimate_exposure_shift(patches)) > 0.1:
            trait = "exposure"
        if trait is None:
            return ()
        return (f"The image is unlike the training images, most of all in {trait}. Check the overlay.",)

    def _estimate_exposure_shift(self, patches: np.ndarray) -> float:
        """The log of the brightness over that of the training patches with the most similar texture."""
        nearest = np.argsort(_compute_distances(patches[:, 1:], self.patches[:, 1:]), 1)[:, :5]
        return float(np.median(patches[:, :1] - self.patches[nearest, 0]) * _TRAIT_SCALES[0])


def describe_patches(image: Micrograph) -> np.ndarray:
    """(patches, traits) on a grid over the image, leaving out patches that touch excluded area."""
    tops, lefts = (np.unique(np.linspace(0, max(0, side - _PATCH_PX), _GRID).astype(int)) for side in image.shape)
    parts = (image.read_window(np.s_[top : top + _PATCH_PX, left : left + _PATCH_PX]) for top in tops for left in lefts)
    described = [_describe_patch(part) for part in parts if part.get_valid_mask().all()]
    return np.array(described, np.float32).reshape(-1, len(TRAITS)) / _TRAIT_SCALES


def _describe_patch(part: Micrograph) -> list[float]:
    grey = part.to_grey()
    level = cv2.mean(grey)[0]
    mean, spread = level + 0.02, _compute_deviation(grey) + 0.004
    blurred = [blur_image(grey, sigma) for sigma in (0.8, 2, 5)]
    bands = [
        _compute_deviation(finer - coarser) + 0.002 for finer, coarser in zip([grey, *blurred], blurred, strict=False)
    ]
    centred = grey - np.float32(level)
    skew = np.arcsinh(cv2.mean(centred * centred * centred)[0] / spread**3)
    red, green, blue = cv2.mean(part.to_float())[:3] if part.is_colour else (0, 0, 0)
    fineness = np.log(np.array(bands) / spread)
    return [np.log(mean), np.log(spread / mean), *fineness, skew, (red - green) / mean, (blue - green) / mean]


def _compute_deviation(values: np.ndarray) -> float:
    return cv2.meanStdDev(values)[1].item()


def _compute_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.linalg.norm(first[:, None] - second, axis=2)
