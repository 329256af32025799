"""The class map of inclusions in polished steel, by a grey limit that is given, taught or nital's own."""

from dataclasses import dataclass

import numpy as np

from nital.analyses.inclusions.stringers import InclusionShapes, find_rolling_direction, measure_shapes
from nital.errors import NotMeasurableError
from nital.image.tiles import Window, add_margin, get_full_window
from nital.segmentation.class_map import Marks
from nital.segmentation.particles.etching import MIN_ETCHED_SHARE, measure_enclosed_share
from nital.segmentation.particles.outlines import measure_outlines
from nital.segmentation.particles.scratches import ScratchRule
from nital.segmentation.particles.segmenter import Surface, label_particles, mark_dark_pixels

SULPHIDE, OXIDE, MATRIX = 1, 2, 3
MIN_SULPHIDE_TONE = 0.42
"""Of the metal's brightness. Manganese sulphide reflects about a third to a half as much as steel; oxides far less."""

_CORE_LEVEL = 0.8
_MIN_SCRATCH_UM = 100
_CLICK_RADIUS_PX = 3


@dataclass(frozen=True, eq=False)
class InclusionPlan:
    """Particles of at least `min_sulphide_tone` are sulphides. Lines across `angle_deg` are scratches."""

    surface: Surface
    min_sulphide_tone: float = MIN_SULPHIDE_TONE
    angle_deg: float | None = None
    erases_scratches: bool = True

    def find_particles(self, window: Window) -> tuple[np.ndarray, InclusionShapes, np.ndarray]:
        """Their labels, their shapes, and at how many sides of the window each is cut."""
        pixel_size_um = self.surface.image.pixel_size_um or 1
        rule = ScratchRule(max(_MIN_SCRATCH_UM / pixel_size_um, 60), 20, self.angle_deg)
        mask = mark_dark_pixels(self.surface, window, _CORE_LEVEL, rule if self.erases_scratches else None)
        labels, origin = label_particles(mask, self.surface.read_relative(window)), (window[0].start, window[1].start)
        outlines = measure_outlines(self.surface, labels, np.broadcast_to(True, labels.shape), origin)
        sides = labels[0], labels[-1], labels[:, 0], labels[:, -1]
        contacts = np.sum([np.isin(outlines.numbers, side) for side in sides], 0)
        return labels, measure_shapes(outlines.regions, outlines.area_px, outlines.tones, pixel_size_um), contacts

    def classify(self, window: Window) -> np.ndarray:
        labels, shapes, _ = self.find_particles(window)
        classes = np.where(shapes.tones >= self.min_sulphide_tone, SULPHIDE, OXIDE)
        return np.r_[MATRIX, classes].astype(np.uint8).take(labels)


def check_polished(surface: Surface) -> None:
    surface.check_exposure()
    if measure_enclosed_share(surface) > MIN_ETCHED_SHARE:
        raise NotMeasurableError(
            "The surface is etched or heavily marked, so inclusions cannot be told from its structure. "
            "Use a clean, as-polished section."
        )


def estimate_direction(surface: Surface) -> tuple[float, int] | None:
    """The rolling direction and the number of particles that show it, without lines that cross a whole window."""
    windows = [get_full_window(surface.image.shape)] if surface.is_in_memory else surface.choose_sample_windows(2048)
    parts = map(InclusionPlan(surface, erases_scratches=False).find_particles, windows)
    found = [find_rolling_direction(shapes, contacts < 2) for _, shapes, contacts in parts]
    return max(filter(None, found), key=lambda one: one[1], default=None)


def learn_sulphide_tone(surface: Surface, marks: Marks, default: float) -> float | None:
    """The limit between the clicked sulphides and oxides; None unless a limit explains every click."""
    plan, tones = InclusionPlan(surface, erases_scratches=False), {"sulphide": [], "oxide": []}  # type: ignore[var-annotated]
    for role, found in tones.items():
        points = marks.get_points(role)
        for x, y in points[:: 1 + len(points) // 30].tolist():
            tile = add_margin(
                add_margin(np.s_[y : y + 1, x : x + 1], _CLICK_RADIUS_PX, surface.image.shape).outer,
                60,
                surface.image.shape,
            )
            labels, shapes, _ = plan.find_particles(tile.outer)
            if not labels[tile.inner].any():
                return None
            found.append(shapes.tones[np.bincount(labels[tile.inner].ravel())[1:].argmax()])
    low, high = max(tones["oxide"], default=None), min(tones["sulphide"], default=None)
    if low is None or high is None:
        return float(min(default, high - 0.05) if high is not None else max(default, (low or 0) + 0.05))
    return float(low + high) / 2 if low < high else None
