"""Keeping only the grains of one phase."""

import cv2
import numpy as np

from nital.measure.components import label_components
from nital.measure.labels import count_label_pixels, fill_from_nearest

SLIVER_SHARE = 0.5
SLIVER_SIZE = 1 / 3  # of a grain's width
SPECK_SIZE = 1 / 8


def select_phase_grains(grains: np.ndarray, in_phase: np.ndarray, grain_size_px: float) -> np.ndarray:
    """The grains cut down to the phase, newly numbered though not without gaps, with 0 elsewhere.

    The two maps never agree to the pixel, so other phases' grains leave slivers inside this one. Those go to the
    grain they touch, or are dropped if they touch none.
    """
    pieces, parents = label_components(np.where(in_phase, grains, 0))
    area = count_label_pixels(pieces)
    is_minor = area < SLIVER_SHARE * count_label_pixels(grains)[parents]
    is_sliver = area < np.where(is_minor, SLIVER_SIZE * grain_size_px, SPECK_SIZE * grain_size_px) ** 2
    is_sliver[0] = False
    slivers = is_sliver.take(pieces)
    filled = fill_from_nearest(pieces, slivers)
    islands = cv2.connectedComponents((pieces > 0).view(np.uint8))[1]
    island_of = np.zeros(len(parents), np.int32)
    is_run_start = np.ones(pieces.shape, bool)
    np.not_equal(pieces[:, 1:], pieces[:, :-1], out=is_run_start[:, 1:])
    island_of[pieces[is_run_start]] = islands[is_run_start]
    indices = np.flatnonzero(slivers)
    filled.ravel()[indices] *= island_of[filled.take(indices)] == islands.take(indices)
    return filled
