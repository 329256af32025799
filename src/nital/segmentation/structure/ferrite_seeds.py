"""Pixels that are surely ferrite or surely pearlite: those on which the network and the grey values agree.

The network judges by context, and can be wrong over a whole colony. Under a light microscope, ferrite is also the
brightest and smoothest phase of an etched steel.
"""

import cv2
import numpy as np

from nital.image.masks import open_mask
from nital.image.micrograph import Micrograph, to_rgb
from nital.segmentation.lighting import mirror_excluded

FERRITE, PEARLITE = 1, 2
MIN_SEED_COUNT = 50
_SURE_PROBABILITY = 0.75
_DETAIL_WIDTH = 0.2  # the widest lamella or etched boundary, as a share of the mean intercept
_FERRITE_QUANTILE = 0.75
# A darkness of 0 is the brighter ferrite nearby, and 1 the median pearlite.
_MAX_FERRITE_DARKNESS, _MIN_PEARLITE_DARKNESS, _EDGE_DARKNESS = 0.2, 0.3, 0.5
_MIN_COLONY_WIDTH = 1.5  # in intercepts; a ferrite grain that etches as dark as pale pearlite is narrower
_MIN_CONTRAST = 0.04  # between the two, as a share of the ferrite's tone
_MIN_PEARLITE_ROUGHNESS = 1.5  # times the ferrite's


def find_seeds(part: Micrograph, probability: np.ndarray, intercept_px: float) -> np.ndarray:
    """uint8 `FERRITE`, `PEARLITE` or 0, from the network's `probability` of ferrite."""
    valid, side_px = part.get_valid_mask(), max(3, int(_DETAIL_WIDTH * intercept_px) | 1)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side_px, side_px))

    def filter_mask(mask: np.ndarray, operation: int) -> np.ndarray:
        return cv2.morphologyEx(mask.view(np.uint8), operation, disc).view(bool)

    is_ferrite, is_pearlite = valid & (probability > _SURE_PROBABILITY), valid & (probability < 1 - _SURE_PROBABILITY)
    if min(np.count_nonzero(is_ferrite), np.count_nonzero(is_pearlite)) >= MIN_SEED_COUNT:
        darkness, roughness = _measure_appearance(part, is_ferrite, is_pearlite, disc)
        is_core = filter_mask(is_ferrite & (darkness < _MAX_FERRITE_DARKNESS), cv2.MORPH_OPEN)
        is_near = filter_mask(is_core, cv2.MORPH_DILATE)
        is_rough = roughness > _MIN_PEARLITE_ROUGHNESS * np.median(roughness[is_core if is_core.any() else is_ferrite])
        is_shaded = filter_mask(valid & (darkness > _MIN_PEARLITE_DARKNESS), cv2.MORPH_CLOSE)
        is_pale = open_mask(is_shaded, int(_MIN_COLONY_WIDTH * intercept_px)) & (darkness > _MAX_FERRITE_DARKNESS)
        is_dark = (darkness > _EDGE_DARKNESS) & ~is_ferrite
        is_pearlite = is_dark | filter_mask(is_pale | is_dark | (is_pearlite & ~is_near & is_rough), cv2.MORPH_OPEN)
        is_ferrite = is_core | (is_near & (probability > 0.5) & (is_ferrite | (darkness < _EDGE_DARKNESS)))
    return (FERRITE * (is_ferrite & ~is_pearlite) + PEARLITE * is_pearlite).astype(np.uint8) * valid


def _measure_appearance(
    part: Micrograph, is_ferrite: np.ndarray, is_pearlite: np.ndarray, disc: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Darkness with lamellae filled and boundaries erased, and the local median of the fine detail's amplitude."""
    colours = cv2.GaussianBlur(to_rgb(mirror_excluded(part).to_float()), (0, 0), 0.7)
    levels = np.quantile(colours[is_ferrite][::7], _FERRITE_QUANTILE, 0).astype(np.float32) + np.float32(0.02)
    tone = np.minimum.reduce(cv2.split(colours / levels))  # the channel that a tint darkens most
    solid = cv2.morphologyEx(cv2.morphologyEx(tone, cv2.MORPH_OPEN, disc), cv2.MORPH_CLOSE, disc)
    solid = solid / _fit_ferrite_level(solid, is_ferrite)
    darkness = (1 - solid) / max(1 - np.median(solid[is_pearlite]), _MIN_CONTRAST)
    detail = cv2.convertScaleAbs(tone - cv2.GaussianBlur(tone, (0, 0), 2), alpha=2000, beta=0)
    return darkness, cv2.medianBlur(detail, 2 * len(disc) + 1)


def _fit_ferrite_level(tone: np.ndarray, is_ferrite: np.ndarray) -> np.ndarray:
    """A quadratic surface through the `_FERRITE_QUANTILE` of the ferrite's tone, by reweighted least squares."""
    y, x = (np.linspace(-1, 1, length, dtype=np.float32) for length in tone.shape)
    rows, columns = (axis[:: 1 + np.count_nonzero(is_ferrite) // 4000] for axis in np.nonzero(is_ferrite))
    terms = np.polynomial.polynomial.polyvander2d(y[rows], x[columns], (2, 2))
    values, weights = tone[rows, columns], np.ones(len(rows))
    penalty = np.diag([0, *[1e-2] * 8])  # keeps the surface flat where there is no ferrite
    for _ in range(15):
        weighted = terms.T * (weights / weights.sum())
        coefficients = np.linalg.solve(weighted @ terms + penalty, weighted @ values)
        residuals = values - terms @ coefficients
        weights = np.where(residuals > 0, _FERRITE_QUANTILE, 1 - _FERRITE_QUANTILE) / (np.abs(residuals) + 0.005)
    return np.maximum(np.polynomial.polynomial.polygrid2d(y, x, coefficients.reshape(3, 3)), 0.02).astype(np.float32)
