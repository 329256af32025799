"""Clicks on particles: a grey-level rule that explains them outlines better than a classifier of so few points."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from nital.image.masks import dilate_mask
from nital.image.tiles import Window, add_margin, get_full_window
from nital.measure.bands import Labels
from nital.measure.labels import fill_from_nearest
from nital.segmentation.class_map import Marks
from nital.segmentation.particles.segmenter import TILE_MARGIN_PX

type MarkParticles = Callable[[Window], np.ndarray]
"""The bool mask of the particles in a window of the image."""

_MIN_AGREEMENT = 0.75  # of each role's marks
_CLICK_RADIUS_PX = 2
_MAX_MOSAIC_MARK_COUNT = 40


@dataclass(frozen=True, eq=False)
class CombinedLabels:
    """The `taught` labels with the rule's particles as `particle_label`, except in `fixed_labels`.

    At each of `missed_points` the classifier's particle is added, and at `false_points` the rule's is removed.
    """

    taught: Labels
    mark_particles: MarkParticles
    particle_label: int
    fixed_labels: tuple[int, ...]
    missed_points: np.ndarray
    false_points: np.ndarray

    def read(self, window: Window) -> np.ndarray:
        tile = add_margin(window, TILE_MARGIN_PX, self.taught.shape)
        labels, origin = np.asarray(self.taught[tile.outer]), (tile.outer[1].start, tile.outer[0].start)
        is_taught, is_particle = labels == self.particle_label, self.mark_particles(tile.outer)
        is_particle = is_particle & ~_select_parts(is_particle, self.false_points - origin)
        is_particle |= _select_parts(is_taught, self.missed_points - origin)
        is_fixed = np.isin(labels, (0, *self.fixed_labels))
        matrix = fill_from_nearest(labels, is_taught | is_fixed).astype(np.uint8)
        return np.where(is_fixed, labels, np.where(is_particle, np.uint8(self.particle_label), matrix))[tile.inner]


def find_disagreements(
    mark_particles: MarkParticles, marks: Marks, particle_role: str, shape: tuple[int, int], is_mosaic: bool
) -> tuple[np.ndarray, np.ndarray] | None:
    """The marks of particles that the rule misses, and those of other roles that it covers; None if they are many."""
    if is_mosaic:
        marks = marks.select(np.arange(len(marks.points)) % (1 + len(marks.points) // _MAX_MOSAIC_MARK_COUNT) == 0)
        tiles = [add_margin(np.s_[y : y + 1, x : x + 1], TILE_MARGIN_PX, shape) for x, y in marks.points.tolist()]
        found = [_sample_mask(mark_particles(tile.outer), *(side.start for side in tile.inner)) for tile in tiles]
        is_inside, is_near = np.array(found).T
    else:
        is_inside, is_near = _sample_mask(mark_particles(get_full_window(shape)), *marks.points.T[::-1])
    is_particle = np.array([role == particle_role for role in marks.roles])[marks.indices]
    agrees = np.where(is_particle, is_near, ~is_inside)
    if (np.bincount(marks.indices, agrees) < _MIN_AGREEMENT * np.bincount(marks.indices)).any():
        return None
    return marks.points[~agrees & is_particle], marks.points[~agrees & ~is_particle]


def _sample_mask(mask: np.ndarray, rows: np.ndarray | int, columns: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
    """Whether each point lies well inside the mask, and whether it lies near it."""
    is_outside, is_near = (dilate_mask(one, 2 * _CLICK_RADIUS_PX + 1)[rows, columns] for one in (~mask, mask))
    return ~is_outside, is_near


def _select_parts(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The connected parts of `mask` at those (x, y) that lie in it."""
    if not len(points := points[((points >= 0) & (points < mask.shape[::-1])).all(1)]):
        return np.zeros_like(mask)
    parts = cv2.connectedComponents(mask.view(np.uint8))[1]
    return mask & np.isin(parts, parts[points[:, 1], points[:, 0]])
