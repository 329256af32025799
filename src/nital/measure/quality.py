"""Faults of the picture itself, and what each of them rules out."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from nital.image.micrograph import Micrograph
from nital.image.tiles import Window

PATCH_PX = 256
CLIPPED_SHARE = 0.05
BLURRED_SIGMA_PX = 2.2
DIFFRACTION_SIGMA_UM = 0.4  # narrower edges are as sharp as a light microscope makes them, however fine the pixels
MIN_DETAIL_LEVELS = 3  # of 255, in the blob response; camera noise stays below it
BLURRED = "The image looks blurred: even its sharpest edges are wide. Check the focus."
_COARSE_SIGMA_PX = 3.0
_WHITE, _NEAR_WHITE, _BLACK, _DARK = 252, 240, 8, 90  # grey levels


@dataclass(frozen=True)
class Quality:
    """`shortfalls` rule out a pass, and a `cause` rules out any number."""

    warnings: tuple[str, ...] = ()
    shortfalls: tuple[str, ...] = ()
    cause: str | None = None

    def __add__(self, other: Quality) -> Quality:
        return Quality(self.warnings + other.warnings, self.shortfalls + other.shortfalls, self.cause or other.cause)


def check_image_quality(image: Micrograph) -> Quality:
    """Blur and clipping, judged on up to nine patches spread over the image."""
    patches = [image.read_window(window) for window in _spread_patches(image.shape)]
    greys = np.concatenate([patch.to_grey8()[patch.get_valid_mask()] for patch in patches])
    warnings = []
    for level, name, remedy in (255, "white", "Lower"), (0, "black", "Raise"):
        if np.count_nonzero(greys == level) > CLIPPED_SHARE * len(greys):
            warnings.append(f"Over {CLIPPED_SHARE:.0%} of the image is clipped to {name}. {remedy} the exposure.")
    max_sigma_px = max(BLURRED_SIGMA_PX, DIFFRACTION_SIGMA_UM / (image.pixel_size_um or math.inf))
    is_blurred = _is_blurred([patch for patch in patches if patch.get_valid_mask().all()] or patches, max_sigma_px)
    return Quality(tuple(warnings), (BLURRED,) * is_blurred)


def check_exposure(thumbnail: np.ndarray, valid: np.ndarray, is_areal: bool) -> Quality:
    """Clipping that hides structure. Bright metal may clip, as long as what lies in it stays dark.

    `thumbnail` and `valid` are uint8. With `is_areal`, every part of the field counts, so glare on one part matters.
    """
    if not (counts := np.bincount(thumbnail[valid > 0], minlength=256)).any():
        return Quality()
    levels, white_share = np.flatnonzero(counts), counts[_WHITE:].sum() / counts.sum()
    if white_share > 0.5 and levels[0] >= _NEAR_WHITE:
        return Quality(cause="The image is saturated white and shows nothing. Lower the exposure.")
    if levels[-1] <= _BLACK:
        return Quality(cause="The image is black and shows nothing. Raise the exposure.")
    if white_share > 0.5 and levels[0] > _DARK:
        return Quality(shortfalls=("Most of the image is saturated, which hides its structure. Lower the exposure.",))
    if is_areal and CLIPPED_SHARE < white_share < 0.75 and len(levels) > 16:
        kernel = np.ones((min(thumbnail.shape) // 4 + 1,) * 2, np.uint8)
        is_white = (thumbnail >= _WHITE) * valid
        if cv2.erode(is_white, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=0).any():
            return Quality(shortfalls=("A large area is saturated and shows nothing. Lower the exposure, or mask it.",))
    return Quality()


def _is_blurred(patches: list[Micrograph], max_sigma_px: float) -> bool:
    """By the median over the patches that have edges. A sharp majority settles it early."""
    sigmas = []
    for patch in patches:
        if (sigma := estimate_edge_sigma_px(patch.to_grey(), quantile=1, fine_sigma_px=2)) is not None:
            sigmas.append(sigma)
        if sum(one <= max_sigma_px for one in sigmas) > len(patches) / 2:
            return False
    return bool(sigmas and np.median(sigmas) > max_sigma_px)


def estimate_edge_sigma_px(grey: np.ndarray, quantile: float = 0.995, fine_sigma_px: float = 1) -> float | None:
    """The Gaussian blur of the strongest edges, or None if there are none.

    The slope of a step falls as 1 / sigma, so the ratio of its slopes under two further blurs gives its own. Both are
    taken at this `quantile`, which must lie on the edges even if they are few. A larger `fine_sigma_px` rejects noise.
    """
    slopes = []
    for sigma in fine_sigma_px, _COARSE_SIGMA_PX:
        smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
        slope = cv2.magnitude(*(cv2.Sobel(smooth, cv2.CV_32F, dx, 1 - dx, ksize=1) for dx in (0, 1)))
        sample = slope[::2, ::2].ravel()
        slopes.append(float(np.partition(sample, rank := round(quantile * (sample.size - 1)))[rank]))
    if slopes[1] < 1 / 255:
        return None
    ratio = max((slopes[0] / slopes[1]) ** 2, 1.001)
    return math.sqrt(max((_COARSE_SIGMA_PX**2 - ratio * fine_sigma_px**2) / (ratio - 1), 0))


def _spread_patches(shape: tuple[int, int]) -> list[Window]:
    def spread_spans(length: int) -> list[slice]:
        count = min(3, max(1, length // PATCH_PX))
        starts = (max(0, int((index + 0.5) * length / count) - PATCH_PX // 2) for index in range(count))
        return [slice(start, min(start + PATCH_PX, length)) for start in starts]

    return [(rows, columns) for rows in spread_spans(shape[0]) for columns in spread_spans(shape[1])]
