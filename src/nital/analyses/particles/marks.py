"""Class maps of particles from clicks.

A rule that explains the clicks outlines the specimen and its particles better than a classifier of so few points.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from nital.image.lazy import map_windows
from nital.image.masks import dilate_mask, label_with_statistics, open_mask, select_connected
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, add_margin, get_full_window, get_window_shape
from nital.measure.bands import Labels, sample_labels
from nital.measure.labels import fill_from_nearest
from nital.segmentation.class_map import IGNORE, MOUNT, ClassMap, Marks
from nital.segmentation.particles.brightness import METAL
from nital.segmentation.particles.segmenter import TILE_MARGIN_PX, Surface, clear_mask_rim

type MarkParticles = Callable[[Window], np.ndarray]
"""The bool mask of the particles in a window of the image."""

SPECIMEN, SUBSTRATE = "specimen", "substrate"
EXTENT_ROLES = MOUNT, SPECIMEN, SUBSTRATE

_MIN_AGREEMENT = 0.75  # of each role's marks
_MAX_CORRECTED_SHARE = 0.05
_CLICK_RADIUS_PX = 3
_MIN_CONTRAST = 0.12 * METAL
_MAX_MOSAIC_MARK_COUNT = 40


def build_extent(image: Micrograph, specimen: Micrograph, measured: Micrograph | None = None) -> ClassMap:
    """A map of `EXTENT_ROLES`: what `specimen` lacks of `image` is mount, and what `measured` lacks substrate."""
    measured = measured or specimen
    read = partial(_read_extent, image.valid, specimen.valid, measured.valid)
    return ClassMap(map_windows(read, image.pixels, np.uint8), EXTENT_ROLES, measured.warnings)


def _read_extent(valid: Labels | None, specimen: Labels | None, measured: Labels | None, window: Window) -> np.ndarray:
    labels = np.full(get_window_shape(window), 2, np.uint8)
    for number, mask in (3, measured), (1, specimen), (0, valid):
        if mask is not None:
            np.putmask(labels, ~np.asarray(mask[window]), number)
    return labels


def measure_agreement(extent: ClassMap, marks: Marks) -> float:
    """The least share of any role's marks that lie on their own side of the measured area's edge."""
    found = sample_labels(extent.labels, *marks.points.T[::-1]) == EXTENT_ROLES.index(SPECIMEN) + 1
    is_outside, is_ignored = (np.isin(marks.roles, roles)[marks.indices] for roles in ([MOUNT, SUBSTRATE], [IGNORE]))
    agrees = (found != is_outside) | is_ignored
    return float((np.bincount(marks.indices, agrees) / np.bincount(marks.indices)).min())


def choose_extent(extents: Iterable[ClassMap], marks: Marks) -> ClassMap | None:
    """The first that agrees with the marks, or else the best if it agrees with most of each role's."""
    scored = []
    for extent in extents:
        if (agreement := measure_agreement(extent, marks)) >= 0.95:
            return extent
        scored.append((agreement, extent))
    agreement, extent = max(scored, key=lambda one: one[0])
    return extent if agreement > 0.6 else None


def restrict_class_map(class_map: ClassMap, extent: ClassMap) -> ClassMap:
    """`class_map` in the extent's measured area, and the extent's roles outside it."""
    count = len(class_map.roles)
    read = partial(_read_restricted, class_map.labels, extent.labels, np.array([0, count + 1, 0, count + 2], np.uint8))
    labels = map_windows(read, class_map.labels, np.uint8)
    warnings = tuple(dict.fromkeys((*class_map.warnings, *extent.warnings)))
    return replace(class_map, labels=labels, roles=(*class_map.roles, MOUNT, SUBSTRATE), warnings=warnings)


def _read_restricted(labels: Labels, extent: Labels, numbers: np.ndarray, window: Window) -> np.ndarray:
    regions = np.asarray(extent[window])
    return np.where(regions == 2, labels[window], numbers.take(regions))


def clear_rim(labels: Labels, particles: Labels, valid: Labels, matrix_label: int, window: Window) -> np.ndarray:
    """That window of `labels`, in which the particles that lie only along the edge of `valid` are matrix."""
    tile = add_margin(window, 8, labels.shape)
    is_particle, kept = np.asarray(particles[tile.outer]), np.array(particles[tile.outer]).view(np.uint8)
    clear_mask_rim(kept, np.asarray(valid[tile.outer]))
    return np.where(is_particle & (kept == 0), np.uint8(matrix_label), labels[tile.outer])[tile.inner]


def join_mount(class_map: ClassMap, marks: Marks, particle_roles: tuple[str, ...]) -> ClassMap:
    """The dark area that is connected to the marks of mount is mount, and all other dark area is particle."""
    labels, roles = class_map.labels, class_map.roles
    if MOUNT not in roles or particle_roles[0] not in roles or not isinstance(labels, np.ndarray):
        return class_map
    is_dark, seeds = np.asarray(class_map.select(MOUNT, *particle_roles)), marks.to_labels(labels.shape)
    is_mount = select_connected(open_mask(is_dark, 5), seeds == roles.index(MOUNT) + 1)
    if (is_mount & (seeds == roles.index(particle_roles[0]) + 1)).any():
        return class_map
    dark_labels = np.where(
        dilate_mask(is_mount, 5), *(np.uint8(roles.index(one) + 1) for one in (MOUNT, particle_roles[0]))
    )
    return replace(class_map, labels=np.where(is_dark, dark_labels, labels))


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


def plan_threshold(surface: Surface, marks: Marks, particle_role: str) -> MarkParticles | None:
    """A threshold halfway between the particles and the role that is most like them; None if they are too alike."""

    def measure_tone(points: np.ndarray) -> float:
        windows = (
            add_margin(np.s_[y : y + 1, x : x + 1], 2, surface.image.shape).outer
            for x, y in points[:: 1 + len(points) // _MAX_MOSAIC_MARK_COUNT].tolist()
        )
        return float(np.median([np.median(surface.read_relative(window)) for window in windows]))

    tones = {role: measure_tone(marks.get_points(role)) for role in marks.roles}
    tone = tones.pop(particle_role)
    nearest = min(tones.values(), key=lambda other: abs(other - tone), default=tone)
    return (
        partial(_mark_threshold, surface, (tone + nearest) / 2, tone < nearest)
        if abs(nearest - tone) >= _MIN_CONTRAST
        else None
    )


def _mark_threshold(surface: Surface, level: float, is_dark: bool, window: Window) -> np.ndarray:
    mask = ((cv2.medianBlur(surface.read_relative(window), 3) < level) == is_dark).view(np.uint8)
    surface.clear_mount_rim(mask, window)
    return mask.view(bool)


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
    is_outside, is_near = (
        dilate_mask(one, 2 * radius + 1)[rows, columns] for one, radius in ((~mask, 1), (mask, _CLICK_RADIUS_PX))
    )
    return ~is_outside, is_near


def _select_parts(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The connected parts of `mask` at those (x, y) that lie in it. One stray click changes no large part."""
    if not len(points := points[((points >= 0) & (points < mask.shape[::-1])).all(1)]):
        return np.zeros_like(mask)
    parts, statistics = label_with_statistics(mask)
    numbers = parts[points[:, 1], points[:, 0]]
    return mask & np.isin(parts, numbers[statistics[numbers, cv2.CC_STAT_AREA] < _MAX_CORRECTED_SHARE * mask.size])
