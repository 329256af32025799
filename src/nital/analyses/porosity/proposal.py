"""The automatic class map of pores in polished metal or in a coating."""

from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from nital.errors import NotMeasurableError
from nital.image.masks import dilate_mask, open_mask
from nital.image.tiles import Window, add_margin
from nital.measure.nodularity import fill_particle_holes
from nital.measure.quality import estimate_edge_sigma_px
from nital.segmentation.particles.brightness import METAL
from nital.segmentation.particles.scratches import ScratchRule
from nital.segmentation.particles.segmenter import Surface, label_particles, mark_dark_pixels, measure_particles
from nital.segmentation.structure.classes import plan_classes
from nital.simulate.truth import Material

MAX_PORE_LEVEL = 0.45
"""Of the metal's brightness. Silicon, sulphides and most oxides are lighter."""

_SCRATCH_RULE = ScratchRule(min_length_px=60, min_aspect_ratio=20)
_MAX_REFLECTION_LEVEL = 0.85
_MAX_DOUBTFUL_LEVEL = 0.68
_MAX_GREY_SHARE = 0.55
_ETCHED_STEELS = Material.FERRITE_PEARLITE, Material.MARTENSITE
_MAX_ROUGH_SHARE = 0.05
_MIN_JUDGED_SHARE = 0.002
_MAX_SHARP_SIGMA_PX = 1.3
_MIN_RADIUS_SIGMAS = 3  # smaller pores do not reach their own grey level


@dataclass(frozen=True, eq=False)
class PorePlan:
    """A pore has a core darker than `core_level`, as a share of the metal's brightness. `doubt` rules out a pass.

    With a `median_px`, the metal is so rough that pores are all that is darker than `core_level` after that filter.
    """

    surface: Surface
    core_level: float
    is_blurred: bool = False
    median_px: int = 0
    doubt: str | None = None
    is_plain: bool = False

    def mark_pores(self, window: Window) -> np.ndarray:
        relative = self.surface.read_relative(window)
        if self.median_px:
            mask = (cv2.medianBlur(relative, self.median_px) < self.core_level * METAL).view(np.uint8)
            self.surface.clear_mount_rim(mask, window)
            return mask.view(bool)
        mask = mark_dark_pixels(self.surface, window, self.core_level, _SCRATCH_RULE)
        # The floor of a pore may reflect, but less than an island of metal does.
        mask |= fill_particle_holes(mask) & (relative < _MAX_REFLECTION_LEVEL * METAL)
        # In a blurred image, small pores are as soft and grey as stains.
        return mask.view(bool) if self.is_blurred else label_particles(mask, relative, self.core_level) > 0

    def classify(self, window: Window) -> np.ndarray:
        """1 for pore and 2 for metal."""
        return np.uint8(2) - self.mark_pores(window)


def plan_pores(surface: Surface, core_level: float | None = None) -> PorePlan:
    """Raises `NotMeasurableError` where pores are not resolved or, without a `core_level`, not distinct."""
    surface.check_exposure()
    dark_level, windows = surface.brightness.dark_level, surface.choose_sample_windows()
    adaptive_level = float(np.clip(dark_level + 0.35 * (1 - dark_level), MAX_PORE_LEVEL, 0.62))
    plan = PorePlan(surface, core_level or (adaptive_level if dark_level <= MAX_PORE_LEVEL else MAX_PORE_LEVEL))
    if (sigma_px := _estimate_blur(surface)) > _MAX_SHARP_SIGMA_PX:
        blurred = PorePlan(surface, max(plan.core_level, 0.8), is_blurred=True)
        parts = [
            measure_particles(cv2.connectedComponents(blurred.mark_pores(one).view(np.uint8))[1])[1] for one in windows
        ]
        areas, radii = np.hstack([[one.area_px, 2 * one.area_px / one.perimeter_px] for one in parts])
        small_share = areas[radii < _MIN_RADIUS_SIGMAS * sigma_px].sum() / areas.sum() if len(areas) else 1
        if small_share > 0.6:
            raise NotMeasurableError("The dark spots are too blurred to be outlined. Check the focus, or magnify more.")
        if small_share > 0.15:
            plan = replace(blurred, core_level=core_level or _MAX_DOUBTFUL_LEVEL)
    if core_level:
        return plan
    if dark_level > MAX_PORE_LEVEL:
        doubtful = replace(plan, core_level=_MAX_DOUBTFUL_LEVEL)
        if np.mean([doubtful.mark_pores(one).mean() for one in windows]) > _MIN_JUDGED_SHARE:
            raise NotMeasurableError(
                f"The darkest particles have {dark_level:.0%} of the metal's brightness, and may be a second phase or "
                f"pores in an image of low contrast. --pore-brightness {100 * dark_level + 15:.0f} counts them, and "
                "40 does not."
            )
        return plan
    plan, areas = _adapt_to_rough_metal(plan, windows), np.zeros(3)
    for window in windows:
        relative, is_pore = surface.read_relative(window), plan.mark_pores(window)
        is_core = open_mask(relative < METAL * min(dark_level + 0.25, plan.core_level - 0.05), 3)
        is_dark = is_pore | open_mask(relative < METAL * _MAX_DOUBTFUL_LEVEL, 5)
        areas += np.count_nonzero(is_dark & ~dilate_mask(is_core, 9)), np.count_nonzero(is_dark), is_pore.sum()
    grey_share = areas[0] / areas[1] if areas[2] > _MIN_JUDGED_SHARE * len(windows) * relative.size else 0
    # Necks between sintered particles are fine lines too, so in between the structure network must see etched steel.
    if grey_share > _MAX_GREY_SHARE or (
        grey_share > 0.2 and plan_classes(surface.image).survey.material in _ETCHED_STEELS
    ):
        raise NotMeasurableError(
            "Much of the dark area is grey or in fine lines, as in etched metal, so it cannot be told from pores. "
            "Use an as-polished section, or give --pore-brightness."
        )
    return replace(plan, is_plain=areas[0] < 0.05 * areas[1] and not plan.is_blurred and not plan.median_px)


def _adapt_to_rough_metal(plan: PorePlan, windows: list[Window]) -> PorePlan:
    """Where scratches and pits reach the grey level of pores that are far wider, a median filter removes them."""
    masks = [open_mask(plan.surface.read_relative(one) < plan.core_level * METAL, 3) for one in windows]
    metal = np.concatenate(
        [
            plan.surface.read_relative(one)[
                ~dilate_mask(mask, 9) & plan.surface.image.read_window(one).get_valid_mask()
            ]
            for one, mask in zip(windows, masks, strict=True)
        ]
    )
    depths = np.concatenate([cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)[mask] for mask in masks])
    if not len(metal) or not len(depths) or np.mean(metal < 0.75 * METAL) < _MAX_ROUGH_SHARE:
        return plan
    median_px = min(int(1.5 * depths.mean()) | 1, 21)
    if median_px < 9:
        return plan
    level = 0.6 * plan.surface.brightness.dark_level + 0.4 * float(np.median(metal)) / METAL
    doubt = f"The metal is rough, so pores under about {median_px} pixels are not counted. Polish it further."
    return PorePlan(plan.surface, level, median_px=median_px, doubt=doubt)


def _estimate_blur(surface: Surface) -> float:
    """The median sigma in pixels at the darkest spot of each ninth of the specimen; 0 if there are no spots."""
    grid, sigmas = surface.grid, []
    relative = np.where(cv2.erode(grid.valid.view(np.uint8), np.ones((5, 5))), surface.brightness.read_grid(grid), 1)
    rows, columns = (np.array_split(np.arange(length), min(3, length)) for length in relative.shape)
    for down, across in product(rows, columns):
        part = relative[np.ix_(down, across)]
        row, column = np.unravel_index(part.argmin(), part.shape)
        y, x = (int((index + 0.5) * grid.step) for index in (down[row], across[column]))
        spot = surface.brightness.read(surface.image, add_margin(np.s_[y:y, x:x], 32, surface.image.shape).outer)
        if cv2.blur(spot, (3, 3)).min() < METAL * surface.clear_noise(0.85) and np.ptp(spot) > 0.15 * METAL:
            sigmas.append(estimate_edge_sigma_px(spot / np.float32(255)) or 0)
    if len(sigmas) < 2:  # a single soft spot is a stain
        return 0
    return float(np.sqrt(max(np.median(sigmas) ** 2 - surface.brightness.smoothing_px**2, 0)))
