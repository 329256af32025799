"""Whether etched grain boundaries run between a surface's dark particles."""

import cv2
import numpy as np

from nital.image.masks import dilate_mask
from nital.segmentation.particles.brightness import METAL
from nital.segmentation.particles.scratches import ScratchRule, draw_scratch_bands, find_scratches
from nital.segmentation.particles.segmenter import NEIGHBOURHOOD, Surface

MIN_ETCHED_SHARE = 0.15
_MAX_CELL_SHARE = 0.1  # of a window; a few scratches leave larger cells
_SCRATCH_RULE = ScratchRule(min_length_px=160, min_aspect_ratio=30)


def measure_enclosed_share(surface: Surface) -> float:
    """Of the metal, in small cells that grooves enclose."""
    areas = np.zeros(2)
    for window in surface.choose_sample_windows():
        relative, valid = surface.read_relative(window), surface.image.read_window(window).get_valid_mask()
        depth = cv2.morphologyEx(relative, cv2.MORPH_BLACKHAT, NEIGHBOURHOOD)
        is_line = dilate_mask(depth > METAL * max(0.08, 5.5 * surface.brightness.noise), 3)
        if is_line.mean() > 0.02:
            scratches = find_scratches(relative, surface.clear_noise(0.92), _SCRATCH_RULE)
            is_line &= draw_scratch_bands(scratches, relative.shape) == 0
        is_metal = ~is_line & (relative > METAL / 2)
        cells = cv2.connectedComponents(is_metal.view(np.uint8), connectivity=4)[1]
        sizes = np.bincount(cells[::2, ::2][(is_metal & valid)[::2, ::2]])
        areas += sizes[sizes < _MAX_CELL_SHARE * sizes.sum()].sum(), sizes.sum()
    return float(areas[0] / areas[1]) if areas[1] else 1
