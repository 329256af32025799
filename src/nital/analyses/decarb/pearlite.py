"""Ferrite and core beneath a known surface, by a grey limit after grain boundaries and uneven light are removed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from nital.errors import NotMeasurableError
from nital.image.lazy import LazyArray, intersect_masks, iter_block_windows, map_pixels, map_windows
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, add_margin, get_full_window
from nital.measure.bands import Labels, sample_labels
from nital.measure.depth_profile import NO_PEARLITE, TOO_DEEP
from nital.networks.shipped import STRIDE
from nital.segmentation.class_map import MOUNT, ClassMap, Marks
from nital.segmentation.lighting import get_block_window, interpolate_blocks
from nital.segmentation.role_classifier import classify_marks
from nital.segmentation.structure.material import identify_material
from nital.segmentation.surface.outline import compute_otsu_threshold
from nital.segmentation.surface.section import Section, draw_sections
from nital.simulate.truth import Material

FERRITE, CORE = "ferrite", "core"
ROLES = MOUNT, FERRITE, CORE
CAST_IRON = "The structure is that of a cast iron. Decarburisation is measured on steel only."
UNRESOLVED = (
    "The core shows no distinct ferrite and pearlite, so a bright rim may as well be a white layer or plating. If it "
    "is ferrite, click the mount, the rim and the core."
)
MAX_PEARLITE_BRIGHTNESS = 0.88
"""Relative to ferrite."""
MIN_SEPARATION = 1.5
"""Between the two classes' grey levels in the core, in summed deviations. Halving one Gaussian peak gives 1.32."""
MAX_GRAPHITE_SHARE = 0.2
MIN_AGREEMENT = 0.8
"""The share of a person's marks that a grey limit must separate, or else texture decides."""
CLOSING_PER_WIDTH = 0.2
MIN_FERRITE_LEVEL = 0.6
"""Relative to the brightest ferrite. A darker neighbourhood has no ferrite."""
MIN_PATCH_SHARE = 0.3
MAX_NETWORK_SHARE = 0.4
_MAX_SAMPLE_PX = 768


@dataclass(frozen=True, eq=False)
class _Sample:
    """The tone of a sample of the outer quarter of the metal, and of its inner half."""

    outer: np.ndarray
    inner: np.ndarray


def classify_metal(image: Micrograph, sections: Sequence[Section], marks: Marks | None = None) -> ClassMap:
    """Without `marks`, raises `NotMeasurableError` unless the core shows ferrite and pearlite."""
    regions = draw_sections(image, sections, 2)
    metal = replace(image, valid=intersect_masks(map_pixels(partial(np.equal, 2), regions), image.valid))
    grey = map_windows(partial(_read_grey, image), image.pixels, np.uint8)
    side_px, patch_share = _choose_closing(sections[0], grey)
    closed = map_windows(partial(_close_window, grey, side_px), grey, np.uint8)
    tone = map_windows(partial(_divide_window, closed, _measure_ferrite_levels(closed, metal.valid)), grey, np.uint8)
    sample = _sample_tone(sections[0], tone)
    limit = compute_otsu_threshold(sample.inner)
    if marks is None:
        if patch_share < MIN_PATCH_SHARE:
            raise NotMeasurableError(NO_PEARLITE)
        _check_constituents(sample, limit, metal)
    else:
        marks = marks.select(np.isin(marks.indices, [marks.roles.index(role) for role in (FERRITE, CORE)]))
        ferrite, core = (sample_labels(tone, *marks.get_points(role).T[::-1]) for role in (FERRITE, CORE))
        # People click the darkest pearlite, so the core's own limit is the fairer one wherever it agrees with them.
        limits = [limit] * _is_two_toned(sample.inner, limit) + [float(np.median(ferrite) + np.median(core)) / 2]
        if limits := [one for one in limits if min(np.mean(ferrite > one), np.mean(core < one)) >= MIN_AGREEMENT]:
            limit = limits[0]
        else:
            tone, limit = classify_marks(image, marks).select(FERRITE), 0.5
    labels = map_windows(partial(_label_window, regions, tone, limit, image.valid), regions, np.uint8)
    return ClassMap(labels, ROLES)


def _read_grey(image: Micrograph, window: Window) -> np.ndarray:
    return image.read_window(window).to_grey8()


def _measure_ferrite_levels(closed: Labels, is_metal: Labels) -> np.ndarray:
    """For each block of `STRIDE` pixels, the brightest metal nearby, relative to that of the whole field.

    A fitted surface would take the pale rim, or the darkening of ever finer ferrite, for uneven light.
    """
    maxima = np.zeros([-(-length // STRIDE) for length in closed.shape], np.uint8)
    for window in iter_block_windows(closed):
        values = cv2.dilate(closed[window] * is_metal[window], np.ones((STRIDE, STRIDE), np.uint8), anchor=(0, 0))
        maxima[get_block_window(window)] = values[::STRIDE, ::STRIDE]
    side, weights = min(max(maxima.shape), 3 * min(maxima.shape)) // 16 | 1, (maxima > 0).astype(np.float32)
    totals = cv2.dilate(maxima, np.ones((side, side), np.uint8)) * weights
    levels = cv2.blur(totals, (2 * side + 1,) * 2) / (cv2.blur(weights, (2 * side + 1,) * 2) + 1e-6)
    return (levels / np.float32(np.quantile(levels[maxima > 0] if maxima.any() else 1, 0.9) + 1e-6)).clip(
        MIN_FERRITE_LEVEL, 1.1
    )


def _divide_window(source: Labels, gains: np.ndarray, window: Window) -> np.ndarray:
    grey, (top, left) = source[window], (side.start % STRIDE for side in window)
    blocks = slice(window[0].start - top, window[0].stop), slice(window[1].start - left, window[1].stop)
    gain = interpolate_blocks(gains, blocks)[top : top + grey.shape[0], left : left + grey.shape[1]]
    return cv2.divide(grey, gain, dtype=cv2.CV_8U)


def _close_window(grey: Labels, side_px: int, window: Window) -> np.ndarray:
    """A blur joins the lamellae of pearlite, and a closing then removes grain boundaries."""
    tile = add_margin(window, 2 * side_px, grey.shape)
    blurred = cv2.GaussianBlur(grey[tile.outer], (0, 0), side_px / 5)
    return cv2.morphologyEx(blurred, cv2.MORPH_CLOSE, np.ones((side_px, side_px), np.uint8))[tile.inner]


def _label_window(regions: Labels, tone: Labels, limit: float, valid: LazyArray | None, window: Window) -> np.ndarray:
    labels = regions[window] + ((regions[window] == 2) & (tone[window] <= limit)).view(np.uint8)
    return labels if valid is None else labels * valid[window]


def _measure_depths(section: Section) -> tuple[np.ndarray, float]:
    """Of each cell of the grid in rows, 0 where it is not valid, and the depth that most columns reach."""
    rows = np.arange(section.grid.valid.shape[1], dtype=np.float32)
    depths = section.direction * (rows - section.paths[0][:, None].astype(np.float32)) * section.grid.valid
    return depths, float(np.quantile(depths.max(1), 0.7))


def _choose_closing(section: Section, grey: Labels) -> tuple[int, float]:
    """A side in pixels that removes grain boundaries and their junctions, and the share of dark area that it leaves."""
    depths, reach = _measure_depths(section)
    if reach < 12:
        raise NotMeasurableError(TOO_DEEP)
    columns = np.flatnonzero(depths.max(1) >= 0.9 * reach)
    points = section.grid.to_points(section.paths[0] + section.direction * 0.7 * reach)
    x, y = points[columns[len(columns) // 2]].astype(int).clip(0, np.subtract(grey.shape[::-1], 1))
    half_side = int(min(0.3 * reach * section.grid.row_pitch_px, _MAX_SAMPLE_PX / 2))
    core = grey[add_margin((slice(y, y), slice(x, x)), half_side, grey.shape).outer]
    smooth = _close_window(core, 3, get_full_window(core.shape))
    is_dark = smooth <= (limit := compute_otsu_threshold(smooth.ravel()))
    widths = cv2.distanceTransform(np.pad(is_dark, 1).view(np.uint8), cv2.DIST_L2, 3)
    side_px = 2 * max(1, round(CLOSING_PER_WIDTH * np.quantile(widths[widths > 0], 0.95))) + 1 if is_dark.any() else 3
    dark_area = np.count_nonzero(is_dark) + 1
    while side_px < half_side:
        is_dark, is_wide = (
            _close_window(core, side, get_full_window(core.shape)) <= limit for side in (side_px, side_px + 2)
        )
        dark_count, bright_count = (cv2.connectedComponents(mask.view(np.uint8))[0] for mask in (is_dark, ~is_dark))
        is_network = is_dark.mean() < MAX_NETWORK_SHARE and 2 * dark_count < bright_count
        if not is_network and 2 * is_wide.sum() >= is_dark.sum():
            break
        side_px += 2
    return side_px, float(np.count_nonzero(is_dark) / dark_area)


def _sample_tone(section: Section, tone: Labels) -> _Sample:
    cells = section.grid.sample_mask(tone.__getitem__, tone.shape)
    depths, reach = _measure_depths(section)
    return _Sample(cells[(depths > 3) & (depths < reach / 4)], cells[depths > reach / 2])


def _is_two_toned(values: np.ndarray, limit: float) -> bool:
    dark, bright = values[values <= limit], values[values > limit]
    return bool(
        dark.size
        and bright.size
        and bright.mean() - dark.mean() > MIN_SEPARATION * (bright.std() + dark.std())
        and dark.mean() < MAX_PEARLITE_BRIGHTNESS * bright.mean()
    )


def _check_constituents(sample: _Sample, limit: float, metal: Micrograph) -> None:
    if not _is_two_toned(sample.inner, limit):
        has_bright_rim = MAX_PEARLITE_BRIGHTNESS * np.quantile(np.append(sample.outer, 0), 0.95) > sample.inner.mean()
        raise NotMeasurableError(UNRESOLVED if has_bright_rim else NO_PEARLITE)
    # Sparse dark patches up to the surface are sound low-carbon steel or graphite, which only the network tells apart.
    share = np.mean(sample.inner <= limit)
    if share < MAX_GRAPHITE_SHARE and np.count_nonzero(sample.outer <= limit) > 0.4 * share * sample.outer.size:  # noqa: SIM102
        if identify_material(metal).material == Material.CAST_IRON:
            raise NotMeasurableError(CAST_IRON)
