"""Finding mount, empty mosaic corners and burnt-in annotations.

The network proposes regions on a thumbnail. Each must then pass tests of shape and tone, because excluding specimen
is worse than keeping mount.
"""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from nital.cache import LRUCache
from nital.image.lazy import LazyArray
from nital.image.masks import (
    dilate_mask,
    erode_mask,
    fill_convex_hull,
    fill_holes,
    label_with_statistics,
    open_mask,
    select_connected,
)
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, add_margin, get_full_window, get_window_shape, intersect_window, split_tiles
from nital.io.hashing import hash_array
from nital.parallel import map_in_threads
from nital.segmentation.structure.inference import StructureLevels, compute_class_probabilities, load_structure_network
from nital.segmentation.structure.survey import survey_structure
from nital.simulate.truth import NON_SPECIMEN

_THUMBNAIL_PX = 400
_MIN_SIDE_PX = 32
_MIN_MOUNT_PROBABILITY = 0.35
_EDGE_BAND_PX = 2  # thumbnail pixels on each side of the mount's edge, where the image's own pixels decide
_ADJACENT_PX = 25
_MIN_CONTRAST = 0.2  # between mount and specimen, relative to the brighter
_CORNERS = (1, 1, -2, -2), (1, -2, 1, -2)
_MAX_DARK_MOUNT_RATIO = 0.6
_MAX_ANNOTATION_FRACTION = 0.06
_MAX_HOLE_FRACTION = 0.004  # filler, bubbles and debris in the mount
_MAX_CONNECTED_FRACTION = 0.15  # of the specimen, that has the mount's tone and is connected to it

# The loader and the survey of the whole image both ask about each image.
_findings: LRUCache[tuple[tuple[_Mount, ...], np.ndarray | None]] = LRUCache(8)


@dataclass(frozen=True, eq=False)
class _Mount:
    """`distance` is signed, in thumbnail pixels, and positive in the mount. `grey_range` is the mount's, of 255."""

    distance: np.ndarray
    grey_range: tuple[float, float]


@dataclass(frozen=True, eq=False)
class _SpecimenMask:
    """The valid mask of any window of `image`, whose thumbnail is `step` times smaller."""

    image: Micrograph
    step: int
    mounts: tuple[_Mount, ...]
    annotations: tuple[Window, ...]

    def __call__(self, window: Window) -> np.ndarray:
        valid = np.ones(get_window_shape(window), bool)
        for mount in self.mounts:
            rows, columns = (
                np.minimum(np.arange(part.start, part.stop) // self.step, length - 1)
                for part, length in zip(window, mount.distance.shape, strict=True)
            )
            distance = mount.distance.take(rows, 0).take(columns, 1)
            valid &= distance <= _EDGE_BAND_PX
            if (in_band := valid & (distance >= -_EDGE_BAND_PX)).any():
                valid[in_band] = ~self._mark_mount_tone(window, mount)[in_band]
        for box in self.annotations:
            valid[intersect_window(window, box)] = False
        return valid if self.image.valid is None else valid & np.asarray(self.image.valid[window])

    def _mark_mount_tone(self, window: Window, mount: _Mount) -> np.ndarray:
        """By majority, since an etched line taken for mount would make the grains beside it count as cut."""
        tile = add_margin(window, self.step, self.image.shape)
        grey = replace(self.image, valid=None).read_window(tile.outer).to_grey8()
        return cv2.blur(cv2.inRange(grey, *mount.grey_range), (2 * self.step + 1,) * 2)[tile.inner] > 127


def exclude_non_specimen(image: Micrograph) -> Micrograph:
    """Remove mount, empty corners and annotations from `valid`, with a warning.

    They are found from the whole image above its info bar, so crops and masks do not change them.
    """
    shape = image.shape[0] - image.info_bar_rows, image.shape[1]
    step = -(-max(shape) // _THUMBNAIL_PX)
    if min(shape) < _MIN_SIDE_PX * step // 2 + _MIN_SIDE_PX // 2:
        return image
    if isinstance(image.pixels, LazyArray) and not _may_have_mounted_border(image, shape):
        return image
    thumbnail = _create_thumbnail(image, shape, step)
    mounts, ink_probability = _findings.get(hash_array(thumbnail.pixels), lambda: _inspect_thumbnail(thumbnail))
    annotations = () if ink_probability is None else _find_annotations(image, ink_probability, mounts, step)
    if not mounts and not annotations:
        return image
    valid: Any = LazyArray(image.shape, np.dtype(bool), _SpecimenMask(image, step, mounts, annotations))
    if not isinstance(image.pixels, LazyArray):
        valid = valid.read(get_full_window(image.shape))
        # The user's own exclusions may leave nothing to remove, or nothing else.
        if not valid.any() or np.array_equal(valid, image.get_valid_mask()):
            return image
    notes = []
    if mounts:
        percent = 100 * sum(float(np.mean(mount.distance > 0)) for mount in mounts)
        notes.append(f"mount or empty area ({percent:.0f}% of the image)")
    if annotations:
        notes.append(f"{len(annotations)} burnt-in annotation{'s' * (len(annotations) > 1)}")
    warning = f"Excluded as not specimen: {' and '.join(notes)}. --keep-mount switches this off."
    return replace(image, valid=valid, warnings=(*image.warnings, warning))


def _inspect_thumbnail(thumbnail: Micrograph) -> tuple[tuple[_Mount, ...], np.ndarray | None]:
    """The mounts, and each pixel's probability of being an annotation; None if there is no sign of either."""
    flat_areas = _find_flat_corner_areas(thumbnail.to_grey8())
    is_ink = _mark_ink(thumbnail.pixels)
    has_ink = 0.0005 < is_ink.mean() < _MAX_ANNOTATION_FRACTION
    if not flat_areas and not has_ink:
        return (), None
    probability = _predict_non_specimen(thumbnail)
    mounts = _find_mounts(thumbnail, probability, flat_areas) if flat_areas else ()
    boxes = _mark_label_boxes(is_ink & has_ink)
    return mounts, np.where(erode_mask(~boxes, 15), probability, boxes)


def _create_thumbnail(image: Micrograph, shape: tuple[int, int], step: int) -> Micrograph:
    """uint8 means of whole `step` by `step` blocks."""
    image = replace(image, valid=None)
    pixels = np.empty((shape[0] // step, shape[1] // step, *image.pixels.shape[2:]), np.uint8)
    tiles = split_tiles(pixels.shape, max(1, 4096 // step))

    def reduce_tile(core: Window) -> np.ndarray:
        part = image.read_window(_scale_window(core, step)).to_uint8()
        return cv2.resize(part, get_window_shape(core)[::-1], interpolation=cv2.INTER_AREA)

    for tile, block in zip(tiles, map_in_threads(reduce_tile, [tile.core for tile in tiles]), strict=True):
        pixels[tile.core] = block
    return Micrograph(pixels, 255.0)


def _scale_window(window: Window, step: int) -> Window:
    rows, columns = (slice(part.start * step, part.stop * step) for part in window)
    return rows, columns


def _may_have_mounted_border(image: Micrograph, shape: tuple[int, int]) -> bool:
    """Whether a mosaic's corners and middle differ in tone, which spares most mosaics a pass over all pixels."""

    def read_grey(row_fraction: float, column_fraction: float) -> float:
        top, left = int(row_fraction * shape[0]), int(column_fraction * shape[1])
        window = add_margin((slice(top, top), slice(left, left)), 256, shape).outer
        return float(np.median(replace(image, valid=None).read_window(window).to_grey8()))

    levels = [read_grey(row, column) for row, column in ((0, 0), (0, 1), (1, 0), (1, 1), (0.5, 0.5))]
    return max(levels) - min(levels) > _MIN_CONTRAST * max(levels)


def _find_flat_corner_areas(grey: np.ndarray) -> list[np.ndarray]:
    """Masks of the areas of one tone that reach a corner and contrast with adjacent pixels. Most images have none."""
    smooth, areas = cv2.medianBlur(grey, 5), list[np.ndarray]()
    for corner in zip(*_CORNERS, strict=True):
        if any(area[corner] for area in areas):
            continue
        level = float(smooth[corner])
        tolerance = 12 + 0.08 * level
        _, regions = cv2.connectedComponents(cv2.inRange(smooth, level - tolerance, level + tolerance), connectivity=4)
        area = open_mask(regions == regions[corner], 5)
        if area.mean() < (0.002 if level < 8 or level > 250 else 0.02):
            continue
        area = fill_holes(area, _MAX_HOLE_FRACTION, 4)
        if area.mean() < 0.98 and _has_mount_shape(area, level < 12 or level > 250):
            # Only adjacent pixels, since most of the rest may be the mount on the other side of a sheet.
            other_level = float(np.median(smooth[dilate_mask(area, _ADJACENT_PX) & ~area]))
            if level > 250 or abs(other_level - level) > _MIN_CONTRAST * max(other_level, level):
                areas.append(area)
    return areas


def _mark_ink(pixels: np.ndarray) -> np.ndarray:
    """Nearly white pixels, and those of a pure colour."""
    planes = cv2.split(pixels)
    high, low = np.maximum.reduce(planes), np.minimum.reduce(planes)
    return (low > 232) | (high - low > 150)


def _mark_label_boxes(is_ink: np.ndarray) -> np.ndarray:
    """Upright rectangles of ink that enclose other marks, such as a figure's letter."""
    boxes = np.zeros(is_ink.shape, bool)
    for outline in cv2.findContours(is_ink.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(outline)
        box = np.s_[top : top + height, left : left + width]
        is_rectangle = min(width, height) >= 10 and cv2.contourArea(outline) > 0.93 * (width - 1) * (height - 1)
        if is_rectangle and 0.5 < is_ink[box][1:-1, 1:-1].mean() < 0.97:
            boxes[box] = True
    return boxes


def _predict_non_specimen(thumbnail: Micrograph) -> np.ndarray:
    maps = load_structure_network().run("maps", StructureLevels.measure(thumbnail).build_input(thumbnail))
    return compute_class_probabilities(maps[:, *get_full_window(thumbnail.shape)])[NON_SPECIMEN]


def _find_mounts(thumbnail: Micrograph, probability: np.ndarray, flat_areas: list[np.ndarray]) -> tuple[_Mount, ...]:
    grey = thumbnail.to_grey8()
    is_proposed, is_beside_grains = probability > 0.5, np.zeros(grey.shape, bool)
    for area in flat_areas:  # far from the specimen's edge, the network has little evidence
        if np.count_nonzero(area[_CORNERS]) == 1 and np.isin(grey[area], (0, 255)).mean() > 0.98:  # an empty corner
            is_proposed = area | (is_proposed & erode_mask(~area, 7))
        elif probability[area].mean() > _MIN_MOUNT_PROBABILITY:
            is_proposed |= area
        elif _is_blank_beside_grains(thumbnail, area):
            is_proposed |= area
            is_beside_grains |= area
    _, regions = cv2.connectedComponents(open_mask(is_proposed, 3).view(np.uint8), connectivity=4)
    corner_labels = regions[_CORNERS]
    is_specimen = erode_mask(~is_proposed, 5)
    # Without any structure, the other area is no more evidently specimen than the proposed mount is.
    if not corner_labels.any() or is_specimen.mean() < 0.02 or _measure_detail(grey, is_specimen) <= 0.001:
        return ()
    mounts = []
    for label in np.unique(corner_labels[corner_labels > 0]):
        region = fill_holes(regions == label, _MAX_HOLE_FRACTION, 4)
        interior = erode_mask(region, 3)
        if not interior.any() or not any((area & region).any() for area in flat_areas):
            continue
        low, level, high = np.percentile(grey[interior], [15, 50, 85])
        is_adjacent = is_specimen & dilate_mask(region, _ADJACENT_PX)
        specimen_level = float(np.median(grey[is_adjacent])) if is_adjacent.any() else level
        contrast = abs(specimen_level - level)
        is_constant = high - low <= 1 and (level < 12 or level > 250)
        if not is_constant and (contrast < _MIN_CONTRAST * max(level, specimen_level) or high - low > 0.4 * contrast):
            continue
        if not _has_mount_shape(region, is_constant):
            continue
        # A phase of the same tone and flatness within the specimen may simply reach the frame.
        has_tone = (grey >= low - 0.15 * contrast) & (grey <= high + 0.15 * contrast)
        if open_mask(has_tone & is_specimen, 13).sum() > 0.1 * is_specimen.sum():
            continue
        # A matrix also continues between the constituents that it surrounds, in gaps too narrow for that test.
        if select_connected(has_tone, region)[is_specimen].mean() > _MAX_CONNECTED_FRACTION:
            continue
        # Polished metal beside a coating or a hardened case looks the same as bright resin.
        may_be_metal = (
            level > _MAX_DARK_MOUNT_RATIO * specimen_level and not is_constant and np.count_nonzero(corner_labels) < 3
        )
        if may_be_metal and not is_beside_grains[region].any() and not _has_grains(thumbnail, is_specimen):
            continue
        if is_constant:
            grey_range = level - 8, level + 8
        else:
            grey_range = (0, level + 0.4 * contrast) if level < specimen_level else (level - 0.4 * contrast, 255)
        inside, outside = (cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3) for mask in (region, ~region))
        mounts.append(_Mount(np.rint(inside - outside).clip(-100, 100).astype(np.int8), grey_range))
    return tuple(mounts)


def _is_blank_beside_grains(thumbnail: Micrograph, area: np.ndarray) -> bool:
    """The network takes bright resin for polished metal. Along a whole side of an etched field, it is resin."""
    grey = thumbnail.to_grey8()
    return bool(
        np.count_nonzero(area[_CORNERS]) > 1
        and grey[area].mean() > grey[~area].mean()
        and _measure_detail(grey, area) < 0.1 * _measure_detail(grey, ~area)
        and _has_grains(thumbnail, ~area)
    )


def _has_grains(thumbnail: Micrograph, valid: np.ndarray) -> bool:
    """Scattered pores would pass for grains, so `valid` must hold a solid area."""
    if open_mask(valid, _MIN_SIDE_PX).mean() < 0.1:
        return False
    return survey_structure(replace(thumbnail, valid=valid), load_structure_network()).has_grains


def _measure_detail(grey: np.ndarray, mask: np.ndarray) -> float:
    """The fraction of `mask` that lies on fine lines or spots."""
    detail = cv2.absdiff(cv2.blur(grey, (3, 3)), cv2.blur(grey, (5, 5)))[erode_mask(mask, 3)]
    return np.count_nonzero(detail > 3) / max(detail.size, 1)


def _has_mount_shape(region: np.ndarray, is_constant: bool) -> bool:
    """Whether it has a short edge, and spans a side of the frame or leaves the specimen convex, as a pore does not.

    Missing mosaic tiles leave the specimen concave too, but have square edges.
    """
    if np.count_nonzero(region & ~erode_mask(region, 3)) > 2.5 * sum(region.shape):
        return False
    if np.count_nonzero(region[_CORNERS]) > 1:
        return True
    if is_constant:
        outline = max(cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
        sides = np.abs(np.diff(cv2.approxPolyDP(outline, 2, closed=True)[:, 0], axis=0))
        if (sides.min(1) <= 3).all() and region.mean() > 0.002:
            return True
    hull = erode_mask(fill_convex_hull(~region), 3)
    return bool(region.mean() > (0.004 if is_constant else 0.03) and hull[region].mean() < 0.08)


def _find_annotations(
    image: Micrograph, probability: np.ndarray, mounts: tuple[_Mount, ...], step: int
) -> tuple[Window, ...]:
    is_proposed = probability > 0.5
    for mount in mounts:
        is_proposed &= mount.distance < -_EDGE_BAND_PX
    joined = cv2.morphologyEx(is_proposed.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 5), np.uint8))
    regions, statistics = label_with_statistics(joined)
    boxes = []
    for label, (left, top, width, height, area) in enumerate(statistics[1:].tolist(), 1):
        if area < 20 or width * height > _MAX_ANNOTATION_FRACTION * probability.size:
            continue
        box = add_margin((slice(top, top + height), slice(left, left + width)), 1, probability.shape).outer
        if probability[box][regions[box] == label].mean() > 0.8:
            window = _scale_window(box, step)
            if max(get_window_shape(window)) < 4096 and _is_lettering(replace(image, valid=None).read_window(window)):
                boxes.append(window)
    return tuple(boxes)


def _is_lettering(part: Micrograph) -> bool:
    """Ink or a box of ink, in several separate strokes: a pore or an inclusion is one blob."""
    pixels, grey = part.to_uint8(), part.to_grey8()
    is_light = cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[1]
    stroke_count = sum(cv2.connectedComponents(mask, connectivity=4)[0] - 1 for mask in (is_light, 1 - is_light))
    return bool(_mark_ink(pixels).mean() > 0.03 and stroke_count >= 3)
