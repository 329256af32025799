"""The automatic class map of cast iron.

Graphite is the darkest constituent, and is round or a smooth band. A search over grey levels finds where the image
shows such shapes. That level separates graphite from pearlite, or, where the two are equally dark, shape alone does.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nital.analyses.iron.forms import FLAKE, SPHEROIDAL, classify_graphite
from nital.analyses.iron.shapes import MAX_GRAPHITE_TONE, PLAIN_SCORE, VIEW_PX, Shapes, find_shapes
from nital.errors import NotMeasurableError
from nital.image.masks import dilate_mask, erode_mask, open_mask
from nital.image.tiles import Window
from nital.measure.labels import fill_from_nearest
from nital.measure.nodularity import fill_particle_holes, mark_nodules
from nital.segmentation.particles.brightness import METAL
from nital.segmentation.particles.etching import MIN_ETCHED_SHARE, measure_enclosed_share
from nital.segmentation.particles.scratches import ScratchRule
from nital.segmentation.particles.segmenter import (
    NEIGHBOURHOOD,
    Surface,
    label_particles,
    mark_dark_pixels,
    measure_particles,
)
from nital.segmentation.particles.touching import split_touching_discs
from nital.segmentation.structure import classes

GRAPHITE, MATRIX = 1, 2
FERRITE, PEARLITE = MATRIX, 3
NO_GRAPHITE = "No graphite was found: nothing dark in the image has the shape of nodules, worms or flakes."
_MAX_GRAPHITE_SHARE = 0.25
_MIN_PEARLITE_SHARE = 0.015
_MIN_EVEN_SHARE = 0.65
_MAX_FERRITE_ROUGHNESS = 0.025  # of its brightness
_MAX_UNCERTAIN_SHARE = 0.25  # of the matrix, near the grey level between ferrite and pearlite


@dataclass(frozen=True, eq=False)
class IronPlan:
    """Grey levels are those of `Surface.read_relative`. Without `shapes`, all dark particles are graphite.

    With `is_by_shape`, pearlite is as dark as graphite. `ferrite_level` is None where the matrix is one class,
    which with `is_undivided` is because its tones merge. See `Survey` for `is_plain`.
    """

    surface: Surface
    shapes: Shapes | None = None
    is_by_shape: bool = False
    ferrite_level: float | None = None
    is_undivided: bool = False
    is_plain: bool = False

    def classify(self, window: Window) -> np.ndarray:
        relative = self.surface.read_relative(window)
        is_graphite = self.mark_graphite(window)
        if self.ferrite_level is None:
            return np.uint8(MATRIX) - is_graphite
        is_pearlite = self.smooth_matrix(relative, is_graphite) < self.ferrite_level
        is_pearlite = open_mask(is_pearlite, self.matrix_median_px, cv2.MORPH_ELLIPSE)
        return np.where(is_graphite, np.uint8(GRAPHITE), is_pearlite + np.uint8(FERRITE))

    @property
    def matrix_median_px(self) -> int:
        """It joins lamellae and removes grain boundaries."""
        assert self.shapes
        return int(np.clip(self.shapes.size_px / (5 if self.shapes.is_nodular else 1), 5, 21)) | 1

    def smooth_matrix(self, relative: np.ndarray, is_graphite: np.ndarray) -> np.ndarray:
        # The blurred rim of graphite has the tone of pearlite, so it takes the values of the matrix beside it.
        filled = fill_from_nearest(np.maximum(relative, 1), dilate_mask(is_graphite, 5)).astype(np.uint8)
        return cv2.blur(cv2.medianBlur(filled, self.matrix_median_px), (3, 3))

    def mark_graphite(self, window: Window) -> np.ndarray:
        relative = self.surface.read_relative(window)
        if self.shapes is None:
            dark_level = min(self.surface.brightness.dark_level, MAX_GRAPHITE_TONE)
            core_level = max(0.66, dark_level + 0.55 * (1 - dark_level))
            rule = ScratchRule(max(200, 0.35 * min(*self.surface.image.shape, 2048)), min_aspect_ratio=70)
            mask = fill_particle_holes(mark_dark_pixels(self.surface, window, core_level, rule))
            return label_particles(mask.view(np.uint8), relative, core_level - 0.06) > 0
        smooth, shapes = cv2.medianBlur(relative, self.shapes.median_px), self.shapes
        is_core = smooth < shapes.level
        if self.is_by_shape:
            mask = _select_islands(smooth, shapes)
        else:
            # The outline lies halfway between the core and its surroundings, which may be ferrite or pearlite.
            weights = (~dilate_mask(is_core, 5)).astype(np.float32)
            total, weight = (cv2.blur(one, NEIGHBOURHOOD.shape) for one in (relative * weights, weights))
            is_dark = relative * np.float32(2) - cv2.erode(smooth, NEIGHBOURHOOD) < (total + METAL / 99) / (
                weight + 1 / 99
            )
            mask = (is_dark & dilate_mask(is_core, 3)) | erode_mask(is_core, 5)
            if shapes.is_nodular:  # parts of a nodule may be polished to a lighter grey
                mask = open_mask(mask, 3, cv2.MORPH_ELLIPSE)
                mask |= _select_nodules(smooth < (shapes.tone + METAL) / 2, mask, shapes.size_px)
        mask = fill_particle_holes(mask.view(np.uint8)).view(np.uint8)
        self.surface.clear_mount_rim(mask, window)
        return mask.view(bool)


def plan_iron(surface: Surface, is_etched: bool | None, min_score: float = 1) -> IronPlan:
    """Raises `NotMeasurableError` where no graphite is found. `is_etched` is detected if None."""
    surface.check_exposure()
    if is_etched is False:
        return IronPlan(surface)
    polished, (window, *_) = IronPlan(surface), surface.choose_sample_windows(2 * VIEW_PX)
    # Lamellae pass for noise, and smoothing them away would widen thin flakes.
    smoothing_px = min(surface.brightness.smoothing_px, 0.6)
    if smoothing_px != surface.brightness.smoothing_px:
        surface = replace(surface, brightness=replace(surface.brightness, smoothing_px=smoothing_px))
    relative, valid = surface.read_relative(window), surface.image.read_window(window).get_valid_mask()
    if (shapes := find_shapes(relative, valid)) is None:
        raise NotMeasurableError(NO_GRAPHITE)
    grid, contrast = surface.brightness.read_grid(surface.grid) * METAL, METAL - shapes.tone
    is_grey = surface.grid.valid & (grid > shapes.tone + 0.2 * contrast) & (grid < METAL - 0.35 * contrast)
    has_patches = open_mask(is_grey, 3)[surface.grid.valid].mean() > _MIN_PEARLITE_SHARE / 6
    # Crossing flakes enclose some metal too.
    has_boundaries = measure_enclosed_share(surface) > (MIN_ETCHED_SHARE if shapes.is_nodular else 0.7)
    is_crowded = shapes.is_nodular and np.mean(relative[valid] < shapes.level) > _MAX_GRAPHITE_SHARE
    has_ferrite = _has_even_metal(relative, valid & ~dilate_mask(relative < shapes.tone + 0.15 * contrast, 9))
    is_pearlitic = not has_ferrite and (_is_lamellar(relative, valid) or _is_pearlitic(surface))
    if not (is_etched or has_boundaries or has_patches or is_crowded or is_pearlitic):
        # On polished metal less evidence will do: nodules may be few or touch, and flakes may merge.
        if shapes.score >= min_score:
            return replace(polished, is_plain=shapes.score > PLAIN_SCORE)
        shares = _measure_form_shares(polished.mark_graphite(window))
        if shares[SPHEROIDAL] > 0.5 or (shares[FLAKE] > 0.5 and shapes.score > 0.8):
            return polished
    if shapes.score < min_score:
        raise NotMeasurableError(NO_GRAPHITE)
    tones = cv2.medianBlur(relative, max(shapes.median_px, 3))[valid]
    density = cv2.GaussianBlur(np.bincount(tones, minlength=256).astype(float)[None], (0, 0), 0.04 * contrast)[0]
    first, last = (int(shapes.tone + share * contrast) for share in (0.12, 0.26))
    valley = first + int(density[first : last + 1].argmin())
    is_distinct = density[valley] < 0.6 * density[:first].max() and np.mean(tones < valley) < _MAX_GRAPHITE_SHARE
    if shapes.is_nodular and not is_distinct:
        plan = IronPlan(surface, shapes, is_by_shape=True)
    else:
        level = shapes.tone + 0.15 * contrast if shapes.is_nodular else valley
        plan = IronPlan(surface, replace(shapes, level=level))
    if not has_ferrite and not is_pearlitic:
        return replace(plan, is_undivided=True)
    is_graphite = plan.mark_graphite(window)
    tones = plan.smooth_matrix(relative, is_graphite)[valid & ~is_graphite]
    if is_pearlitic:  # a little ferrite is far brighter than any colony
        return replace(plan, ferrite_level=min(1.5 * float(np.median(tones)), 250))
    ferrite_level = _find_ferrite_level(tones)
    if ferrite_level is None or is_etched or has_boundaries or np.mean(tones < ferrite_level) > 2 * _MIN_PEARLITE_SHARE:
        return replace(plan, ferrite_level=ferrite_level, is_undivided=ferrite_level is None)
    return plan  # unetched, with some stains


def _has_even_metal(relative: np.ndarray, valid: np.ndarray) -> bool:
    """Whether the brightest metal has one grey level, as ferrite and polished metal do. Pearlite is mottled."""
    tones = cv2.medianBlur(cv2.resize(relative, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), 3)
    tones = tones[::2, ::2][valid[::4, ::4][: -(-len(tones) // 2), : -(-tones.shape[1] // 2)]]
    if not len(tones):
        return False
    tones = tones[tones >= 0.8 * np.percentile(tones, 97)]
    return bool(np.mean(np.abs(tones - np.median(tones)) <= 0.04 * np.median(tones)) > _MIN_EVEN_SHARE)


def _is_lamellar(relative: np.ndarray, valid: np.ndarray) -> bool:
    """Whether three quarters of the bright metal is rough."""
    fine = cv2.GaussianBlur(relative, (0, 0), 0.8)
    level = cv2.blur(fine, (7, 7))
    deviation = cv2.blur(cv2.absdiff(fine, level), (7, 7))[valid]
    is_bright = level[valid] >= 0.85 * (bright_level := np.percentile(level[valid], 97))
    return bool(np.percentile(deviation[is_bright], 25) > _MAX_FERRITE_ROUGHNESS * bright_level)


def _is_pearlitic(surface: Surface) -> bool:
    """Unresolved pearlite and stained ferrite are both mottled. The structure network must see no ferrite at all."""
    return classes.plan_classes(surface.image).survey.class_fractions[classes.MATRIX] < 0.15


def _measure_form_shares(mask: np.ndarray) -> np.ndarray:
    """Of its area, for each of `FORMS`."""
    return classify_graphite(measure_particles(_label_lobes(mask, 1))[1], None, {}).form_areas_px / max(mask.sum(), 1)


def _find_ferrite_level(tones: np.ndarray) -> float | None:
    """Halfway between ferrite and pearlite, or None if the matrix's tones merge, as they do under stains."""
    tones = tones[:: 1 + len(tones) // 100_000]
    ferrite = float(np.median(tones[tones > 0.85 * np.percentile(tones, 97)]))
    level = (ferrite + float(np.median(tones[tones < 0.75 * ferrite].tolist() or [ferrite / 2]))) / 2
    level = min(level, 0.73 * ferrite)  # lighter patches are stains
    return level if np.mean(np.abs(tones - level) < 0.1 * ferrite) < _MAX_UNCERTAIN_SHARE else None


def _label_lobes(mask: np.ndarray, size_px: float) -> np.ndarray:
    """The parts of `mask` without the lines and necks between them."""
    opened = open_mask(fill_particle_holes(mask.view(np.uint8)).view(bool), int(size_px / 6) | 1, cv2.MORPH_ELLIPSE)
    labels = cv2.connectedComponents(opened.view(np.uint8))[1]
    split_touching_discs(labels)
    return labels


def _select_nodules(is_dark: np.ndarray, is_graphite: np.ndarray, size_px: float) -> np.ndarray:
    """The round parts of `is_dark` that are at least a third graphite."""
    labels = _label_lobes(is_dark, size_px)
    numbers, regions = measure_particles(labels)
    graphite_px = np.bincount(labels[is_graphite], minlength=numbers.max(initial=0) + 1)
    is_nodule = np.zeros(len(graphite_px), bool)
    is_nodule[numbers] = mark_nodules(regions) & (graphite_px[numbers] > regions.area_px / 3)
    return is_nodule.take(labels)


def _select_islands(smooth: np.ndarray, shapes: Shapes) -> np.ndarray:
    """The dark parts that are about as small as nodules, and round or enclosed by ferrite. Pearlite is the rest."""
    labels = _label_lobes(smooth < shapes.level, shapes.size_px)
    numbers, regions = measure_particles(labels)
    count, ring_px = numbers.max(initial=0) + 1, max(5, int(shapes.size_px / 4) | 1)
    rings = cv2.dilate(labels.astype(np.float32), np.ones((ring_px, ring_px), np.uint8)).astype(int)[labels == 0]
    is_bright = smooth[labels == 0] > METAL - 0.25 * (METAL - shapes.tone)
    is_enclosed = np.bincount(rings, is_bright, count) > 0.4 * np.bincount(rings, minlength=count)
    is_round = mark_nodules(regions) & (regions.diameter_px > shapes.size_px / 3)
    is_island = np.zeros(count, bool)
    is_island[numbers] = (regions.diameter_px < 2.2 * shapes.size_px) & (is_round | is_enclosed[numbers])
    return is_island.take(labels)
