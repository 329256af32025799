"""The area under test: without the substrate of a coating, and without mount that may be a cavity."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from nital.image.lazy import map_windows
from nital.image.masks import dilate_mask, erode_mask, fill_convex_hull, fill_holes, label_with_statistics
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, add_margin
from nital.segmentation.particles.brightness import sample_pixel_grid

_LOG_GREY = np.log(np.arange(256, dtype=np.float32) + 30)  # the offset keeps noise in black from making steps
_MIN_STEP = 0.1  # in log grey, across five samples
_MIN_PORE_SHARE = 0.002
_EDGE_SAMPLES = 11  # the width of the band about a uniform part in which single pixels decide
_MAX_MOUNT_DEPTH = 0.15  # into the specimen's convex hull, as a share of the frame's shorter side


def exclude_substrate(image: Micrograph) -> Micrograph:
    """Without the dense regions across the frame that end in a step of grey level against a porous one."""
    grid = sample_pixel_grid(image)
    median = cv2.medianBlur(cv2.medianBlur(grid.grey, 5), 5)
    is_uniform = cv2.morphologyEx(cv2.LUT(median, _LOG_GREY), cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) < _MIN_STEP
    parts, statistics = label_with_statistics(is_uniform & grid.valid, 4)
    for label in np.flatnonzero(statistics[:, cv2.CC_STAT_AREA] > 0.02 * parts.size):
        core = fill_holes(parts == label, 0.03, 8) & grid.valid
        near = dilate_mask(core, _EDGE_SAMPLES)
        others = grid.valid & ~near
        ring = others & dilate_mask(core, 4 * _EDGE_SAMPLES)
        frame_contact = np.count_nonzero(core & ~erode_mask(np.pad(grid.valid, 1), 3)[1:-1, 1:-1])
        edge = core & dilate_mask(ring, 3 * _EDGE_SAMPLES)
        edge_length = np.count_nonzero(dilate_mask(core, 3) & ~core & grid.valid)
        if others.mean() < 0.02 or not edge.any() or frame_contact < max(0.7 * edge_length, min(core.shape) / 2):
            continue
        level, neighbour_level = float(np.median(median[edge])), float(np.median(median[ring]))
        own_share, other_share = (
            _measure_pore_share(grid.grey[mask], one) for mask, one in ((core, level), (others, neighbour_level))
        )
        if (
            other_share > max(_MIN_PORE_SHARE, 8 * own_share)
            and 1.12 < max(level, neighbour_level) / max(min(level, neighbour_level), 1) < 3.5
        ):
            zones = erode_mask(core, 3) + dilate_mask(core, 2 * _EDGE_SAMPLES - 1).view(np.uint8)
            read = partial(_read_valid, image, zones, grid.step, level, neighbour_level)
            warning = f"Excluded a region without pores as substrate or mount ({near.mean():.0%} of the image)."
            image = replace(image, valid=map_windows(read, image.pixels, bool), warnings=(*image.warnings, warning))
    return image


def _measure_pore_share(values: np.ndarray, level: float) -> float:
    return float(np.mean(values < level - max(0.45 * level, 15)))


def _read_valid(
    image: Micrograph, zones: np.ndarray, step: int, level: float, neighbour_level: float, window: Window
) -> np.ndarray:
    """`zones` is 2 in the region and 1 along its edge, where the pixels on its side of the step belong to it."""
    for axis, part in enumerate(window):
        zones = zones.take(np.arange(part.start, part.stop) // step, axis, mode="clip")
    tile = add_margin(window, 1, image.shape)
    grey = cv2.blur(replace(image, valid=None).read_window(tile.outer).to_grey8(), (3, 3))[tile.inner]
    middle = (level + neighbour_level) / 2
    is_alike = grey > middle if level > middle else (grey < middle) & (grey > 2 * level - middle)
    valid = (zones == 0) | ((zones == 1) & ~is_alike)
    return valid if image.valid is None else valid & np.asarray(image.valid[window])


def explain_doubtful_extent(image: Micrograph, specimen: Micrograph, has_substrate: bool) -> str | None:
    """Why the mount that `specimen` lacks may be a cavity or a coating, or may lie on one; None if it is plain."""
    if specimen.valid is image.valid:
        return None
    grid, is_specimen = sample_pixel_grid(image), sample_pixel_grid(specimen).valid
    if not is_specimen.any():
        return None
    metal_level = np.percentile(grid.grey[is_specimen], 75)
    parts = label_with_statistics(grid.valid & ~is_specimen)[0]
    is_mount = np.isin(parts, np.r_[parts[0], parts[-1], parts[:, 0], parts[:, -1]]) & (parts > 0)
    if not is_mount.any() or np.median(grid.grey[is_mount]) > metal_level:
        return None
    depth = cv2.distanceTransform(np.pad(fill_convex_hull(is_specimen), 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    if depth[is_mount].max() > _MAX_MOUNT_DEPTH * min(depth.shape):
        return (
            "The dark area that was left out as mount reaches into the specimen, and may be a cavity. Click its role."
        )
    low, high = np.percentile(cv2.medianBlur(grid.grey, 3)[is_mount], [15, 85])
    if high - low > 0.25 * (metal_level - low):
        return "The dark area that was left out as mount has a structure, and may be a coating. Click its role."
    # A substrate of the coating's own grey level would dilute the porosity.
    distances = cv2.distanceTransform((~is_mount).view(np.uint8), cv2.DIST_L2, 3)
    is_pore, is_far = grid.grey < 0.55 * metal_level, distances > 0.75 * distances[is_specimen].max()
    near, far = is_specimen & ~is_far & (distances > 3), is_specimen & is_far
    has_many_pores = label_with_statistics(is_pore & near)[0].max() >= 30 and far.sum() > 0.15 * is_specimen.sum()
    if not has_substrate and has_many_pores and is_pore[near].mean() > 8 * is_pore[far].mean():
        return "The pores end at some depth, as in a coating. Click the substrate so that it does not count."
    return None


def sample_mount(image: Micrograph, specimen: Micrograph) -> np.ndarray:
    """Up to about ten (x, y) well inside the mount that `specimen` lacks."""
    grid = sample_pixel_grid(image)
    depth = cv2.distanceTransform((grid.valid & ~sample_pixel_grid(specimen).valid).view(np.uint8), cv2.DIST_L2, 3)
    points = np.argwhere(depth > depth.max() / 2)[:, ::-1]
    return points[:: 1 + len(points) // 10] * grid.step + grid.step // 2
