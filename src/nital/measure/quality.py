"""Faults of the picture itself that make its numbers doubtful."""

import math

import cv2
import numpy as np

from nital.image.micrograph import Micrograph
from nital.image.tiles import Window

PATCH_PX = 256
CLIPPED_SHARE = 0.05
BLURRED_SIGMA_PX = 2.2
_FINE_SIGMA_PX, _COARSE_SIGMA_PX = 1.0, 3.0


def check_image_quality(image: Micrograph) -> list[str]:
    """Blur and clipping, judged on up to nine patches spread over the image."""
    patches = [image.read_window(window) for window in _spread_patches(image.shape)]
    greys = np.concatenate([patch.to_grey8()[patch.get_valid_mask()] for patch in patches])
    warnings = []
    for level, name, remedy in (255, "white", "Lower"), (0, "black", "Raise"):
        if np.count_nonzero(greys == level) > CLIPPED_SHARE * len(greys):
            warnings.append(f"Over {CLIPPED_SHARE:.0%} of the image is clipped to {name}. {remedy} the exposure.")
    if _is_blurred([patch for patch in patches if patch.get_valid_mask().all()]):
        warnings.append("The image looks blurred: even its sharpest edges are wide. Check the focus.")
    return warnings


def _is_blurred(patches: list[Micrograph]) -> bool:
    """By the median over the patches that have edges. A sharp majority settles it early."""
    sigmas = []
    for patch in patches:
        if (sigma := estimate_edge_sigma_px(patch.to_grey())) is not None:
            sigmas.append(sigma)
        if sum(one <= BLURRED_SIGMA_PX for one in sigmas) > len(patches) / 2:
            return False
    return bool(sigmas and np.median(sigmas) > BLURRED_SIGMA_PX)


def estimate_edge_sigma_px(grey: np.ndarray) -> float | None:
    """The Gaussian blur of the strongest edges, or None if there are none.

    The slope of a step falls as 1 / sigma, so the ratio of its slopes under two further blurs gives its own.
    """
    slopes = []
    for sigma in _FINE_SIGMA_PX, _COARSE_SIGMA_PX:
        smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
        slope = cv2.magnitude(*(cv2.Sobel(smooth, cv2.CV_32F, dx, 1 - dx, ksize=1) for dx in (0, 1)))
        sample = slope[::2, ::2].ravel()
        slopes.append(float(np.partition(sample, rank := round(0.995 * (sample.size - 1)))[rank]))
    if slopes[1] < 1 / 255:
        return None
    ratio = max((slopes[0] / slopes[1]) ** 2, 1.001)
    return math.sqrt(max((_COARSE_SIGMA_PX**2 - ratio * _FINE_SIGMA_PX**2) / (ratio - 1), 0))


def _spread_patches(shape: tuple[int, int]) -> list[Window]:
    def spread_spans(length: int) -> list[slice]:
        count = min(3, max(1, length // PATCH_PX))
        starts = (max(0, int((index + 0.5) * length / count) - PATCH_PX // 2) for index in range(count))
        return [slice(start, min(start + PATCH_PX, length)) for start in starts]

    return [(rows, columns) for rows in spread_spans(shape[0]) for columns in spread_spans(shape[1])]
