"""The one finder of mount, empty mosaic corners and burnt-in annotations.

Mount reaches a corner of the frame and ends in a short, sharp edge. A dark area anywhere else is a crack, a cavity or
a grain. The structure network confirms each area, because excluding specimen is worse than keeping mount.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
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
from nital.segmentation.lighting import interpolate_blocks
from nital.segmentation.structure.inference import StructureLevels, compute_class_probabilities, load_structure_network
from nital.segmentation.structure.survey import survey_structure
from nital.segmentation.threshold.shading import estimate_shading
from nital.simulate.truth import NON_SPECIMEN

MOUNT_NOTE = "mount or empty area"
"""Part of the warning on each image that loses some."""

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
_DARK_LEVELS = (0.62, 0.5, 0.38, 0.26)  # thresholds for dark mount, relative to the bright metal
_MAX_CRACK_WIDTH = 0.25  # of the frame's longer side
_MIN_CRACK_DEPTH = 0.06
_MIN_COATING_RATIO, _MIN_PORE_FRACTION = 0.25, 0.002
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
    smoothing_radius_px: int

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
        tile = add_margin(window, self.smoothing_radius_px, self.image.shape)
        grey = replace(self.image, valid=None).read_window(tile.outer).to_grey8()
        return cv2.blur(cv2.inRange(grey, *mount.grey_range), (2 * self.smoothing_radius_px + 1,) * 2)[tile.inner] > 127


def exclude_non_specimen(image: Micrograph, is_polished: bool = False) -> Micrograph:
    """Remove mount, empty corners and annotations from `valid`, with a warning.

    They are found from the whole image above its info bar, so crops and masks do not change them. With
    `is_polished`, the metal is known to have no dark constituent, so dark mount needs no confirmation.
    """
    shape = image.shape[0] - image.info_bar_rows, image.shape[1]
    step = -(-max(shape) // _THUMBNAIL_PX)
    if min(shape) < _MIN_SIDE_PX * step // 2 + _MIN_SIDE_PX // 2:
        return image
    if isinstance(image.pixels, LazyArray) and not _may_have_mounted_border(image, shape):
        return image
    thumbnail = _create_thumbnail(image, shape, step)
    mounts, ink_probability = _findings.get(
        (hash_array(thumbnail.pixels), is_polished), partial(_inspect_thumbnail, thumbnail, is_polished)
    )
    annotations = () if ink_probability is None else _find_annotations(image, ink_probability, mounts, step)
    if not mounts and not annotations:
        return image
    mask = _SpecimenMask(image, step, mounts, annotations, 1 if is_polished else step)
    valid: Any = LazyArray(image.shape, np.dtype(bool), mask)
    if not isinstance(image.pixels, LazyArray):
        valid = valid.read(get_full_window(image.shape))
        # The user's own exclusions may leave nothing to remove, or nothing else.
        if not valid.any() or np.array_equal(valid, image.get_valid_mask()):
            return image
    notes = []
    if mounts:
        percent = 100 * sum(float(np.mean(mount.distance > 0)) for mount in mounts)
        notes.append(f"{MOUNT_NOTE} ({percent:.0f}% of the image)")
    if annotations:
        notes.append(f"{len(annotations)} burnt-in annotation{'s' * (len(annotations) > 1)}")
    warning = f"Excluded as not specimen: {' and '.join(notes)}. --keep-mount switches this off."
    return replace(image, valid=valid, warnings=(*image.warnings, warning))


def _inspect_thumbnail(thumbnail: Micrograph, is_polished: bool) -> tuple[tuple[_Mount, ...], np.ndarray | None]:
    """The mounts, and each pixel's probability of being an annotation; None if there is no sign of one."""
    predict = cache(partial(_predict_non_specimen, thumbnail))
    mounts = _find_mounts(thumbnail, predict, is_polished)
    is_ink = _mark_ink(thumbnail.pixels)
    if not 0.0005 < is_ink.mean() < _MAX_ANNOTATION_FRACTION:
        return mounts, None
    boxes = _mark_label_boxes(is_ink)
    return mounts, np.where(erode_mask(~boxes, 15), predict(), boxes)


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
        window = add_margin((slice(top, top), slice(left, left)), min(256, min(shape) // 10), shape).outer
        return float(np.median(replace(image, valid=None).read_window(window).to_grey8()))

    levels = [read_grey(row, column) for row, column in ((0, 0), (0, 1), (1, 0), (1, 1), (0.5, 0.5))]
    return max(levels) - min(levels) > _MIN_CONTRAST * max(levels)


def _flatten_shading(smooth: np.ndarray) -> np.ndarray:
    """Only where a corner is dark, so that metal in dim light is not taken for mount."""
    if smooth[_CORNERS].min() >= _DARK_LEVELS[0] * np.percentile(smooth[::2, ::2], 95):
        return smooth
    gain = interpolate_blocks(estimate_shading(Micrograph(smooth, 255.0)), get_full_window(smooth.shape))
    return cv2.divide(smooth, gain[: len(smooth), : smooth.shape[1]], dtype=cv2.CV_8U)


def _find_dark_areas(smooth: np.ndarray) -> list[np.ndarray]:
    """Masks of the dark areas with the shape of mount, which may hold filler, gaps and empty tiles."""
    candidates = list[np.ndarray]()
    for level in np.multiply(_DARK_LEVELS, np.percentile(smooth[::2, ::2], 95)):
        is_dark = smooth < level
        if not is_dark[_CORNERS].any():
            break
        _, regions = cv2.connectedComponents(is_dark.view(np.uint8), connectivity=4)
        for label in np.unique(regions[_CORNERS][is_dark[_CORNERS]]):
            area = regions == label
            if not 0.002 < area.mean() < 0.98:
                continue
            area = fill_holes(area, _MAX_HOLE_FRACTION, 8)
            if area.all() or not _has_sharp_edge(smooth, area) or _is_porous_coating(smooth, area):
                continue
            # The dark phase of a two-phase structure is as winding at the frame as anywhere else.
            mount = _remove_cracks(area)
            if mount.sum() > 0.6 * area.sum() and _has_mount_shape(mount, np.median(smooth[area]) < 12):
                candidates.append(mount)
    # A threshold that takes in dim metal or pearlite as well lengthens the outline.
    areas = list[np.ndarray]()
    for area in sorted(candidates, key=lambda one: np.count_nonzero(one & ~erode_mask(one, 3)) ** 2 / one.sum()):
        if not any((area & other).any() for other in areas):
            areas.append(area)
    return areas


def _has_sharp_edge(smooth: np.ndarray, area: np.ndarray) -> bool:
    """Whether the grey level steps up at its edge, which uneven light never does."""
    low, high = (operation(smooth, np.ones((17, 17), np.uint8)) for operation in (cv2.erode, cv2.dilate))
    return bool(np.mean((low < _MAX_DARK_MOUNT_RATIO * high)[area & ~erode_mask(area, 3)]) > 0.75)


def _is_porous_coating(smooth: np.ndarray, area: np.ndarray) -> bool:
    """Whether it is grey with scattered black spots, which the bright rest lacks."""
    interior, rest = erode_mask(area, 15), erode_mask(~area, 15)
    if not interior.any() or not rest.any():
        return False
    own, other = (cv2.morphologyEx(smooth * one, cv2.MORPH_CLOSE, np.ones((31, 31), np.uint8)) for one in (area, ~area))
    # Resin between bright letters or filler is no spot.
    is_spot = smooth < 0.55 * np.where(area, np.minimum(own, 1.2 * np.median(smooth[interior])), other)
    return bool(
        np.median(smooth[interior]) > _MIN_COATING_RATIO * np.median(smooth[rest])
        and is_spot[interior].mean() > max(_MIN_PORE_FRACTION, 3 * is_spot[rest].mean())
        and cv2.connectedComponents((is_spot & interior).view(np.uint8))[0] > 3
    )


def _remove_cracks(area: np.ndarray) -> np.ndarray:
    """The mount without its branches into the specimen that are deeper than wide."""
    side_px = max(area.shape)
    depth = _compute_distances(area)
    radius_px = min(_MAX_CRACK_WIDTH * side_px / 2, 0.8 * float(depth[_CORNERS].max()))
    distance = _compute_distances(depth < radius_px) - radius_px
    count, branches = cv2.connectedComponents((area & (distance > 1)).view(np.uint8))
    lengths, half_widths = np.zeros((2, count), np.float32)
    np.maximum.at(lengths, branches[area], distance[area])
    np.maximum.at(half_widths, branches[area], depth[area])
    is_crack = lengths > np.maximum(2.5 * half_widths, _MIN_CRACK_DEPTH * side_px)
    # Where mount runs out along the frame, it ends in a long wedge.
    along_frame = np.bincount(np.r_[branches[0], branches[-1], branches[:, 0], branches[:, -1]], minlength=count)
    return area & ~(is_crack & (along_frame < 0.8 * lengths))[branches]


def _compute_distances(mask: np.ndarray) -> np.ndarray:
    """From each pixel of a bool mask to the nearest one outside it."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)


def _find_flat_areas(smooth: np.ndarray, known_areas: list[np.ndarray]) -> list[np.ndarray]:
    """Masks of the further areas of one tone that have the shape of mount and contrast with adjacent pixels."""
    areas = list[np.ndarray]()
    for corner in zip(*_CORNERS, strict=True):
        if any(area[corner] for area in (*known_areas, *areas)):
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


def _find_mounts(thumbnail: Micrograph, predict: Callable[[], np.ndarray], is_polished: bool) -> tuple[_Mount, ...]:
    grey = thumbnail.to_grey8()
    smooth = cv2.medianBlur(grey, 5)
    dark_areas = _find_dark_areas(_flatten_shading(smooth))
    areas = [*dark_areas, *_find_flat_areas(smooth, dark_areas)]
    mounts, levels = [], [np.median(grey[area]) for area in areas]
    for index, area in enumerate(areas):
        is_dark, interior = index < len(dark_areas), erode_mask(area, 3)
        alike = [one for one, level in zip(areas, levels, strict=True) if abs(level - levels[index]) < 25]
        is_specimen = erode_mask(~np.any([*alike, *dark_areas], 0), 5)
        is_adjacent = is_specimen & dilate_mask(area, _ADJACENT_PX)
        if not interior.any() or not is_adjacent.any():
            continue
        low, level, high = np.percentile(grey[interior], [15, 50, 85])
        step = float(np.median(grey[is_adjacent])) - level
        is_empty = high - low <= 1 and (level < 12 or level > 250)
        if not (is_dark and is_polished):
            # Without any structure, the other area is no more evidently specimen than this one is.
            if is_specimen.mean() < 0.02 or _measure_detail(grey, is_specimen) <= 0.001:
                continue
            has_tone = (grey >= low - 0.15 * abs(step)) & (grey <= high + 0.15 * abs(step))
            if _is_phase(area, has_tone, is_specimen) or high - low > 0.4 * abs(step):
                continue
            is_empty_corner = is_empty and np.count_nonzero(area[_CORNERS]) == 1
            if not is_empty_corner and (
                is_polished or not _is_confirmed(thumbnail, predict(), area, is_specimen, is_dark or is_empty)
            ):
                continue
        if is_empty and not is_polished:
            grey_range = level - 8, level + 8
        else:
            grey_range = (0, level + 0.45 * step) if step > 0 else (level + 0.45 * step, 255)
        distance = _compute_distances(area) - _compute_distances(~area)
        mounts.append(_Mount(np.rint(distance).clip(-100, 100).astype(np.int8), grey_range))
    return tuple(mounts)


def _is_phase(area: np.ndarray, has_tone: np.ndarray, is_specimen: np.ndarray) -> bool:
    """Whether its tone recurs in the specimen, in patches as wide or as a matrix that is connected to it."""
    width_px = int(min(13, _compute_distances(area).max()))
    return bool(
        open_mask(has_tone & is_specimen, width_px)[is_specimen].mean() > 0.08
        or select_connected(has_tone, area)[is_specimen].mean() > _MAX_CONNECTED_FRACTION
    )


def _is_confirmed(
    thumbnail: Micrograph, probability: np.ndarray, area: np.ndarray, is_specimen: np.ndarray, is_dark_or_empty: bool
) -> bool:
    """Bright resin looks the same as polished metal beside a coating, so it counts only beside etched grains."""
    grey, corner_count = thumbnail.to_grey8(), np.count_nonzero(area[_CORNERS])
    if probability[area].mean() > _MIN_MOUNT_PROBABILITY:
        return bool(is_dark_or_empty or corner_count > 2 or _has_grains(thumbnail, is_specimen))
    return bool(
        corner_count > 1
        and grey[area].mean() > grey[is_specimen].mean()
        and _measure_detail(grey, area) < 0.1 * _measure_detail(grey, is_specimen)
        and _has_grains(thumbnail, is_specimen)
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
    core = open_mask(region, 5)
    if not region[_CORNERS].any() or np.count_nonzero(core & ~erode_mask(core, 3)) > 2.5 * sum(region.shape):
        return False
    if np.count_nonzero(region[_CORNERS]) > 1:
        return True
    if is_constant:
        outline = max(cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
        sides = np.abs(np.diff(cv2.approxPolyDP(outline, 2, closed=True)[:, 0], axis=0))
        if (sides.min(1) <= 3).all() and region.mean() > 0.002:
            return True
    hull = erode_mask(fill_convex_hull(~region), 3)
    return bool(region.mean() > 0.004 and hull[region].mean() < 0.08)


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
