"""Narrow pieces of matrix beside a second phase: tips of a grain, or the bright lamellae of coarse pearlite."""

import cv2
import numpy as np

from nital.measure.labels import fill_from_nearest, remap_labels
from nital.measure.one_phase import select_phase_grains
from nital.segmentation.structure.borders import Borders

WIDTH_PER_INTERCEPT = 1.15
_MIN_GRAIN_WIDTH = 0.42  # of the inscribed circle, as a share of the mean intercept
_MIN_CONTACT_SHARE = 0.25  # of the outline; a small grain among other grains is a true section of one


def select_ferrite_grains(regions: np.ndarray, is_ferrite: np.ndarray, size_px: float) -> np.ndarray:
    """`select_phase_grains` without fragments. `size_px` is a grain's typical width."""
    grains = select_phase_grains(regions, is_ferrite, size_px)
    grains[(grains == 0) & (regions > 0)] = -1
    absorb_fragments(grains, size_px / WIDTH_PER_INTERCEPT)
    return np.maximum(grains, 0)


def absorb_fragments(labels: np.ndarray, intercept_px: float) -> None:
    """In place: a fragment joins the grain with which it shares most border, or else the nearest other phase."""
    grains = np.maximum(labels, 0)
    other = count = int(grains.max()) + 1
    borders = Borders.find(np.where(labels < 0, other, grains))
    is_interior = np.ones(labels.shape, np.uint8)
    is_interior[borders.rows, borders.columns] = 0
    is_wide = cv2.distanceTransform(is_interior, cv2.DIST_L2, 3) >= _MIN_GRAIN_WIDTH * intercept_px / 2
    is_narrow = np.ones(count + 1, bool)
    is_narrow[[0, other]] = is_narrow[grains[is_wide]] = False
    own, neighbours = np.concatenate([[borders.first, borders.second], [borders.second, borders.first]], 1)
    lengths, is_fragment = np.tile(borders.counts, 2), np.zeros(count + 1, bool)
    for _ in range(2):  # the second pass reaches the middle of a cluster
        contacts = np.bincount(own, lengths * ((neighbours == other) | is_fragment[neighbours]), count + 1)
        is_fragment = is_narrow & (contacts > _MIN_CONTACT_SHARE * np.bincount(own, lengths, count + 1))
    owners = np.where(is_fragment, -1, np.arange(count + 1)).astype(np.int32)
    rows = np.argsort(lengths, kind="stable")
    rows = rows[(is_fragment[own] & ~is_fragment[neighbours] & (neighbours != other))[rows]]
    owners[own[rows]] = neighbours[rows]
    remap_labels(grains, owners)
    others = fill_from_nearest(np.maximum(-labels, 0), grains < 0)
    np.copyto(labels, np.where(grains < 0, -others, grains), where=labels > 0)
