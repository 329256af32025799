"""Types, stringers and series of inclusions, following the method of ASTM E45 and ISO 4967. Lengths are in µm."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nital.measure.components import group_linked
from nital.measure.regions import Regions, fit_ellipse

type InclusionStandard = Literal["astm-e45", "iso-4967"]

TYPES = "A", "B", "C", "D", "DS"
A, B, C, D, DS, NOT_RATED = range(6)
MIN_WIDTH_UM = 2
MAX_THIN_WIDTH_UM = np.array([4, 9, 5, 8, np.inf, np.inf])
MAX_HEAVY_WIDTH_UM = np.array([12, 15, 12, 13, np.inf, np.inf])
MIN_DS_DIAMETER_UM = 13
MAX_GAP_UM = 40

_MAX_GLOBULE_TONE = 0.72  # lighter round marks are stains
_MAX_DEVIATION_DEG = 30
_BLUR_PX = 0.8
_MIN_RESOLVED_PX = 2.75
_SULPHIDE_CONTRAST = 0.45
_MIN_STRINGER_COUNT = 3
_MIN_DIRECTION_LENGTH_UM = 30  # one short particle may lie at any angle


@dataclass(frozen=True, eq=False)
class InclusionShapes:
    """One row for each particle. `centres` is (n, 2) x and y, and `angles_deg` is anticlockwise from horizontal."""

    centres: np.ndarray
    lengths: np.ndarray
    widths: np.ndarray
    diameters: np.ndarray
    angles_deg: np.ndarray
    tones: np.ndarray
    aspect_ratios: np.ndarray


@dataclass(frozen=True, eq=False)
class Inclusions:
    """One row for each stringer or single particle. `ends` is (n, 2, 2): x and y of both ends of its axis.

    `members` gives each particle's row.
    """

    types: np.ndarray
    ends: np.ndarray
    widths: np.ndarray
    is_heavy: np.ndarray
    members: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return np.hypot(*(self.ends[:, 1] - self.ends[:, 0]).T)


def measure_shapes(regions: Regions, area_px: np.ndarray, tones: np.ndarray, pixel_size_um: float) -> InclusionShapes:
    """The width is the mean one, area / length, raised to the greatest as far as the particle tapers."""
    from scipy.special import erf

    major, minor, angles = fit_ellipse(regions.covariance)
    lengths, diameters = regions.feret_px, np.sqrt(4 / np.pi * area_px)
    # The standard deviation along a rhombus, an ellipse and a bar, over its length.
    widths = area_px / lengths * np.interp(major / 4 / lengths, [0.204, 0.25, 0.28], [2, 4 / np.pi, 1])
    widths = np.where(lengths < 1.5 * diameters, diameters**2 / lengths, widths)
    # An unresolved line is as wide as the blur, so its faintness shows how narrow it is.
    is_unresolved = (widths < _MIN_RESOLVED_PX) & (lengths > 3 * widths)
    widths = widths * np.where(is_unresolved, np.clip((1 - tones) / _SULPHIDE_CONTRAST, 0.1, 1), 1)
    # Blur keeps a narrow particle from reaching its own tone.
    retained = erf(widths / (2.83 * _BLUR_PX)) * erf(lengths / (2.83 * _BLUR_PX))
    centres = (np.column_stack(regions.centre) + 0.5) * pixel_size_um
    sizes = (size * pixel_size_um for size in (lengths, widths, diameters))
    tones = 1 - (1 - tones) / np.maximum(retained, 0.6)
    # A bent or branched particle is narrow, but no more elongated than its ellipse.
    return InclusionShapes(centres, *sizes, angles, tones, np.minimum(lengths / widths, major / minor))  # type: ignore[call-arg]


def find_elongation_angle(lengths: np.ndarray, angles_deg: np.ndarray) -> float:
    """The commonest direction of elongated particles, in degrees from -90 to 90. A long scratch has little weight."""
    weights = np.minimum(lengths, 2 * np.median(lengths))
    trials = np.arange(-90, 90, 2.0)
    votes = np.maximum(1 - np.abs(subtract_angles(angles_deg, trials[:, None])) / 15, 0) @ weights
    deviations = subtract_angles(angles_deg, best := trials[np.argmax(votes)])
    mean = np.average(deviations, weights=lengths * (np.abs(deviations) <= 15))
    return float(subtract_angles(best + mean, 0))


def find_alignment_angle(centres: np.ndarray) -> float | None:
    """The direction in which compact particles form lines, or None if chance would line up as many."""
    from scipy.spatial import KDTree

    if len(centres) < _MIN_STRINGER_COUNT:
        return None
    distances, neighbours = KDTree(centres).query(centres, [2, 3], distance_upper_bound=MAX_GAP_UM + 15)
    has_both = np.isfinite(distances[:, 1])
    first, second = (centres[neighbours[has_both, index]] for index in (0, 1))
    span, lengths = second - first, distances[has_both].sum(1)
    is_straight = np.hypot(*span.T) > 0.97 * lengths
    if not is_straight.any():
        return None
    angles = np.degrees(np.arctan2(-span[is_straight, 1], span[is_straight, 0]))
    angle = find_elongation_angle(lengths[is_straight], angles)
    votes, expected = np.count_nonzero(np.abs(subtract_angles(angles, angle)) < 10), 0.02 * has_both.sum()
    return angle if votes >= 3 * expected + 4 * np.sqrt(expected) - 0.2 else None


def subtract_angles(first: np.ndarray | float, second: np.ndarray | float) -> np.ndarray:
    """Between undirected lines, in degrees from -90 to 90."""
    return (np.asarray(first) - second + 90) % 180 - 90


def find_rolling_direction(shapes: InclusionShapes, is_usable: np.ndarray | bool = True) -> tuple[float, int] | None:
    """The angle and the number of particles that show it: elongated ones, or else compact ones in lines."""
    is_elongated = is_usable & (shapes.aspect_ratios >= 3) & (shapes.lengths >= 10)
    if shapes.lengths[is_elongated].sum() >= _MIN_DIRECTION_LENGTH_UM:
        angle = find_elongation_angle(shapes.lengths[is_elongated], shapes.angles_deg[is_elongated])
        return angle, int(np.count_nonzero(np.abs(subtract_angles(shapes.angles_deg[is_elongated], angle)) <= 15))
    alignment = find_alignment_angle(shapes.centres[is_usable & (shapes.widths >= MIN_WIDTH_UM)])
    return None if alignment is None else (alignment, _MIN_STRINGER_COUNT)


def classify_inclusions(
    shapes: InclusionShapes,
    is_sulphide: np.ndarray,
    angle_deg: float,
    standard: InclusionStandard,
    overrides: Mapping[int, int],
) -> Inclusions:
    """Type each particle, and join those of one type along the rolling direction. `overrides` are types by row."""
    is_iso, cos, sin = standard == "iso-4967", np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    rotation = np.array([[cos, sin], [-sin, cos]])
    along, across = (shapes.centres @ rotation).T
    deviations = np.radians(subtract_angles(shapes.angles_deg, angle_deg))
    aspects = shapes.aspect_ratios
    is_elongated = aspects >= 3 if is_iso else aspects > 2
    is_aligned = np.abs(deviations) <= np.radians(_MAX_DEVIATION_DEG)
    is_scratch = (aspects > 5) & ~is_aligned
    is_elongated &= is_aligned
    extents = np.hypot(shapes.lengths * np.cos(deviations), shapes.widths * np.sin(deviations))
    starts, stops = along - extents / 2, along + extents / 2
    types = np.where(is_elongated, np.where(is_sulphide, A, C), D)
    is_stain = ~is_elongated & (shapes.tones > _MAX_GLOBULE_TONE)
    types[is_scratch | is_stain | (np.round(shapes.widths, 1) < MIN_WIDTH_UM)] = NOT_RATED

    def link_particles(is_selected: np.ndarray, min_count: int) -> np.ndarray:
        """Pairs within stringers of at least `min_count` particles."""
        rows = np.flatnonzero(is_selected)
        links = rows[_find_links(starts[rows], stops[rows], across[rows], 10 if is_iso else 15)]
        groups = group_linked(len(types), links)
        return links[np.bincount(groups)[groups[links[:, 0]]] >= min_count]

    is_free = types == D
    is_free[list(overrides)] = False
    chains = group_linked(len(types), link_particles(is_free, _MIN_STRINGER_COUNT))
    types = np.where(np.bincount(chains)[chains] > 1, B, types)
    if is_iso:
        types[(types == D) & (shapes.diameters >= MIN_DS_DIAMETER_UM)] = DS
    types[list(overrides)] = list(overrides.values())

    # E45 sums sulphides without their gaps, and its stringers have three particles or more.
    min_counts = {A: 2, B: 2, C: 2} if is_iso else {B: 2, C: _MIN_STRINGER_COUNT}
    links = [link_particles(types == one, count) for one, count in min_counts.items()]
    members = group_linked(len(types), np.concatenate(links))
    first = np.unique(members, return_index=True)[1]
    widths = np.round(np.where(np.isin(types, (D, DS)), shapes.diameters, shapes.widths), 1)
    low, high, widest = starts[first], stops[first], widths[first]
    np.minimum.at(low, members, starts)
    np.maximum.at(high, members, stops)
    np.maximum.at(widest, members, widths)
    total = np.bincount(members, extents)
    heavy_share = np.bincount(members, extents * (widths > MAX_THIN_WIDTH_UM[types])) / total
    offsets = np.bincount(members, extents * across) / total
    ends = np.stack([np.column_stack([end, offsets]) @ rotation.T for end in (low, high)], 1)
    is_heavy = (heavy_share > (0 if is_iso else 0.5)) | (widest > MAX_HEAVY_WIDTH_UM[types[first]])
    return Inclusions(types[first], ends, widest, is_heavy, members)


def _find_links(starts: np.ndarray, stops: np.ndarray, across: np.ndarray, max_offset_um: float) -> np.ndarray:
    """(n, 2) pairs in which the second starts within the first, or within `MAX_GAP_UM` after it.

    Each pair lies more along the rolling direction than across it, and each chain within `max_offset_um` of its axis.
    """
    from scipy.spatial import KDTree

    if len(starts) < 2:
        return np.zeros((0, 2), int)
    half_lengths = (stops + MAX_GAP_UM - starts) / 2
    queries = np.column_stack([starts + half_lengths, across])
    found = KDTree(np.column_stack([starts, across])).query_ball_point(queries, half_lengths + 1e-6, p=np.inf)
    pairs = np.column_stack([np.repeat(np.arange(len(starts)), list(map(len, found))), np.concatenate(found)]).astype(
        int
    )
    offsets, advances = (np.abs(np.subtract(*one[pairs.T])) for one in (across, (starts + stops) / 2))
    pairs = pairs[(offsets <= max_offset_um) & (offsets <= advances)]
    # A chain that drifts sideways is cut into lanes of equal width.
    chains = group_linked(len(starts), pairs)
    low, high = np.full(len(starts), np.inf), np.full(len(starts), -np.inf)
    np.minimum.at(low, chains, across)
    np.maximum.at(high, chains, across)
    spans = high[chains] - low[chains] + 1e-6
    lanes = np.floor((across - low[chains]) / spans * np.ceil(spans / (2 * max_offset_um)))
    return pairs[np.equal(*lanes[pairs.T])]
