"""Graphite nodularity, following the method of ISO 945-4, ASTM E2567, JIS G5502 and ISO 16112."""

from dataclasses import replace
from functools import partial
from typing import Literal

import cv2
import numpy as np

from nital.image.lazy import LazyArray
from nital.image.tiles import Window, add_margin
from nital.measure.bands import Labels
from nital.measure.details import Nodularity
from nital.measure.estimate import Estimate
from nital.measure.particles import iter_particles
from nital.measure.regions import CUT, Regions

type Scheme = Literal["iso-945", "astm-e2567", "jis-g5502", "iso-16112"]

NODULE_ROUNDNESS = 0.6
ISO_16112_NODULE_ROUNDNESS = 0.625
MIN_FERET_UM = 10.0
ISO_SIZE_LIMITS_UM = np.array([15, 30, 60, 120, 250, 500, 1000])  # class 8 lies below the first, 1 from the last
A247_SIZE_LIMITS_UM = 20 * 2 ** np.arange(7)
MAX_HOLE_SHARE = 0.65  # of the filled particle; flakes that enclose matrix leave more
MIN_FILLED_SOLIDITY = 0.8  # a network of flakes is not convex
HOLE_MARGIN_PX = 256
MIN_SEGMENT_SOLIDITY = 0.85
MIN_SEGMENT_CHORD = 0.6  # of the longest caliper

_JIS_LIMITS, _JIS_SCORES = np.array([0.2, 0.4, 0.7, 0.8]), np.array([0, 0.3, 0.7, 0.9, 1])
_ISO_16112_LIMITS, _ISO_16112_SCORES = np.array([0.525, ISO_16112_NODULE_ROUNDNESS]), np.array([0, 0.5, 1])


def measure_nodularity(
    labels: Labels, graphite: int, pixel_size_um: float, area_mm2: float
) -> tuple[dict[str, Estimate], Nodularity]:
    """Shape statistics omit cut particles and those under 10 µm. The count takes in cut nodules."""
    filled = LazyArray(labels.shape, np.dtype(np.uint8), partial(_read_filled, labels, graphite))
    parts = [regions[phases == 2] for phases, regions in iter_particles(filled)]
    regions = Regions(np.vstack([part.sums for part in parts]), np.vstack([part.reach for part in parts]))
    regions = regions[regions.feret_px * pixel_size_um >= MIN_FERET_UM]
    whole = regions[~regions.is_cut]
    roundness = compute_roundness(whole)
    is_nodule = roundness >= NODULE_ROUNDNESS
    nodule_count = float(compute_count_weights(regions, labels.shape)[mark_nodules(regions)].sum())
    estimates = {
        "nodularity_percent": estimate_nodularity(whole.area_px, roundness, "astm-e2567"),
        "nodularity_by_count_percent": Estimate.from_share(np.ones(len(whole)), is_nodule),
        "nodules_per_mm2": replace(Estimate.from_density(nodule_count, area_mm2), count=len(whole)),
    }
    numbers, counts = np.unique(classify_sizes(whole.feret_px * pixel_size_um, A247_SIZE_LIMITS_UM), return_counts=True)
    return estimates, Nodularity(
        particle_count=len(whole),
        nodule_count=int(is_nodule.sum()),
        by_area_percent=estimates["nodularity_percent"].number,
        by_count_percent=estimates["nodularity_by_count_percent"].number,
        nodules_per_mm2=estimates["nodules_per_mm2"].number or 0,
        particles_by_size_class=dict(zip(numbers.tolist(), counts.tolist(), strict=True)),
    )


def estimate_nodularity(areas: np.ndarray, roundness: np.ndarray, scheme: Scheme) -> Estimate:
    """In percent, from the particles that count."""
    if scheme == "jis-g5502":
        return Estimate.from_share(np.ones(len(areas)), _JIS_SCORES[np.searchsorted(_JIS_LIMITS, roundness)])
    if scheme == "iso-16112":
        return Estimate.from_share(areas, _ISO_16112_SCORES[np.searchsorted(_ISO_16112_LIMITS, roundness, "right")])
    return Estimate.from_share(areas, roundness >= NODULE_ROUNDNESS)


def classify_sizes(feret_um: np.ndarray, limits_um: np.ndarray) -> np.ndarray:
    """Size classes from 8 (smallest) to 1."""
    return 8 - np.searchsorted(limits_um, feret_um, side="right")


def compute_roundness(regions: Regions) -> np.ndarray:
    """4 A / (π F²), with F the longest caliper."""
    return 4 * regions.area_px / (np.pi * regions.feret_px**2)


def mark_nodules(regions: Regions) -> np.ndarray:
    """Round particles, and cut ones that are the segment of a disc: convex, and cut along their length."""
    is_nodule = compute_roundness(regions) >= NODULE_ROUNDNESS
    is_segment = ~is_nodule & (regions.sums[:, CUT] >= MIN_SEGMENT_CHORD * regions.feret_px)
    is_nodule[is_segment] = regions[is_segment].solidity >= MIN_SEGMENT_SOLIDITY
    return is_nodule


def compute_count_weights(regions: Regions, shape: tuple[int, ...]) -> np.ndarray:
    """Whole particles count 1, cut ones 1/2 and those on a corner of the frame 1/4."""
    left, right, top, bottom = regions.box
    is_corner = ((left <= 0) | (right >= shape[1] - 1)) & ((top <= 0) | (bottom >= shape[0] - 1))
    return np.select([is_corner, regions.is_cut], [0.25, 0.5], 1)


def fill_particle_holes(mask: np.ndarray) -> np.ndarray:
    """A boolean mask with the holes inside its particles filled."""
    filled = mask.astype(np.uint8)
    contours, hierarchy = cv2.findContours(filled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if hierarchy is None:
        return mask
    parents = hierarchy.reshape(-1, 4)[:, 3].astype(int)
    holes = np.flatnonzero(parents >= 0).tolist()
    hole_areas = np.bincount(parents[holes], [cv2.contourArea(contours[hole]) for hole in holes])
    is_fillable = {}
    for parent in set(parents[holes].tolist()):
        area, hull_area = cv2.contourArea(contours[parent]), cv2.contourArea(cv2.convexHull(contours[parent]))
        max_share = MAX_HOLE_SHARE if area >= MIN_FILLED_SOLIDITY * hull_area else 0.02
        is_matrix = (np.array(cv2.boundingRect(contours[parent])[2:]) == mask.shape[::-1]).all()  # it fills the frame
        is_fillable[parent] = not is_matrix and hole_areas[parent] <= max_share * area
    for hole in holes:
        if is_fillable[parents[hole]]:
            cv2.fillPoly(filled, [contours[hole]], [1])
    return filled.view(bool)


def _read_filled(labels: Labels, graphite: int, window: Window) -> np.ndarray:
    """0 excluded, 1 matrix, 2 graphite with its holes."""
    tile = add_margin(window, HOLE_MARGIN_PX, labels.shape)
    part = np.asarray(labels[tile.outer])
    return ((part > 0) * (np.uint8(1) + fill_particle_holes(part == graphite)))[tile.inner]
