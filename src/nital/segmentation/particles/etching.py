"""Whether a surface is as polished, judged by the metal between its dark particles."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nital.image.masks import label_with_statistics
from nital.image.tiles import Window
from nital.segmentation.particles.brightness import METAL
from nital.segmentation.particles.scratches import ScratchRule, draw_scratch_bands, find_scratches
from nital.segmentation.particles.segmenter import Surface, mark_dark_pixels

_CORE_LEVEL = 0.66
_MIN_LINE_PX = 30
_MAX_FLAKE_CELLS = 0.5
_CERTAIN_CELLS = 0.85
_DECISIVE_LOGIT = 2.5
_SCRATCH_RULE = ScratchRule(min_length_px=160, min_aspect_ratio=30)


@dataclass(frozen=True)
class EtchSigns:
    """Shares of the metal between the particles.

    `texture` differs from its level with fine detail, `lines` is long faint grooves, and `cells` is enclosed by dark
    lines. `bright_spread` is how far its 90th percentile lies above its median, which is large for pearlite.
    `grain_logit` is the structure network's, or 0 where the other signs need no second opinion.
    """

    texture: float
    lines: float
    cells: float
    bright_spread: float
    grain_logit: float = 0

    @property
    def has_grains(self) -> bool:
        return self.cells > _CERTAIN_CELLS or self.grain_logit > (
            1 if self.cells > _MAX_FLAKE_CELLS else _DECISIVE_LOGIT
        )

    @property
    def has_boundaries(self) -> bool:
        """Crossing flakes enclose some metal too, but leave the rest of it clean."""
        if self.has_grains:
            return True
        return self.grain_logit > -_DECISIVE_LOGIT and (
            (self.cells > 0.2 and self.texture > 0.025) or self.lines > 0.004
        )

    @property
    def is_etched(self) -> bool:
        return self.has_boundaries or self.texture > 0.05


def measure_etch_signs(surface: Surface) -> EtchSigns:
    rows = np.array([_measure_window(surface, window) for window in surface.choose_sample_windows()])
    signs = EtchSigns(*np.average(rows[:, 1:], 0, rows[:, 0]).tolist())
    is_clean = (
        signs.texture < 0.02
        and signs.lines < 0.004
        and signs.cells < (0.1 if signs.texture > 0.005 else _MAX_FLAKE_CELLS)
    )
    if is_clean or signs.cells > _CERTAIN_CELLS:
        return signs
    # Faint or broken grain boundaries look like flakes, sulphides or splat boundaries to the measures above.
    return replace(signs, grain_logit=surface.class_plan.survey.grain_logit)


def _measure_window(surface: Surface, window: Window) -> list[float]:
    """The area of metal, and the fields of `EtchSigns`."""
    relative, noise = surface.read_relative(window), surface.brightness.noise
    valid = surface.image.read_window(window).get_valid_mask()
    is_dark = mark_dark_pixels(surface, relative, window, _CORE_LEVEL, None)
    square = np.ones((9, 9), np.uint8)
    is_metal = cv2.erode(valid.view(np.uint8), square) > cv2.dilate(is_dark, square[:5, :5])
    is_groove = cv2.morphologyEx(relative, cv2.MORPH_BLACKHAT, square) > METAL * max(0.08, 5.5 * noise)
    is_open = valid & ~(is_groove | is_dark.view(bool))
    # A stain differs from the level too, but has no detail.
    has_detail = cv2.morphologyEx(relative, cv2.MORPH_GRADIENT, square) > METAL * max(0.12, 7 * noise)
    is_textured = has_detail & (cv2.absdiff(relative, np.full_like(relative, METAL)) > METAL * max(0.1, 4 * noise))
    if (area := int(np.count_nonzero(is_metal))) < 100:
        return [1, 1, 0, 1, 0]

    def measure_shares(is_usable: np.ndarray) -> list[float]:
        grooves = label_with_statistics(is_groove & is_metal & is_usable)[1][1:]
        lines = grooves[np.hypot(grooves[:, 2], grooves[:, 3]) > _MIN_LINE_PX, cv2.CC_STAT_AREA]
        # Excluded area and scratches must not divide the metal.
        parts = cv2.connectedComponents((is_open | ~(valid & is_usable)).view(np.uint8), connectivity=4)[1]
        cells = np.bincount(parts[::2, ::2][is_open[::2, ::2]], minlength=1)
        texture = np.count_nonzero(is_textured & is_metal & is_usable)
        return [texture / area, lines.sum() / area, 1 - int(cells.max()) / max(int(cells.sum()), 1)]

    samples = cv2.blur(relative, (3, 3))[::4, ::4][is_metal[::4, ::4]]
    median, upper = np.percentile(np.sort(samples, kind="stable") if len(samples) else [0], [50, 90])
    spread, shares = (upper - median) / METAL, measure_shares(valid)
    if EtchSigns(*shares, spread).is_etched and shares[0] < 0.15:  # type: ignore[call-arg]
        scratches = find_scratches(relative, surface.clear_noise(0.92), _SCRATCH_RULE)
        if scratches:
            texture, lines, cells = measure_shares(~draw_scratch_bands(scratches, relative.shape).view(bool))
            # Coarse grains have straight boundaries too, but shorter ones.
            is_crossed = max(np.hypot(*(ends[1] - ends[0])) for ends, _ in scratches) > 0.7 * min(relative.shape)
            shares = [texture, lines, cells if is_crossed else shares[2]]
    return [area, *shares, spread]
