"""Telling twin boundaries from grain boundaries by their geometry.

A twin boundary is a lattice plane of low energy. So it is straight, it often has a parallel partner, and it hardly
bends the grain boundary on which it ends, where three grain boundaries would meet at 120 degrees.
"""

import numpy as np

from nital.segmentation.structure.borders import Borders

_MIN_LENGTH_PX = 9
_JUNCTION_RADII_PX = 3.5, 8.5
_MAX_PARTNER_ANGLE = np.radians(6)
# RMS distances from a straight line. The pixel grid alone gives 0.3.
_GRID_DEVIATION_PX, _STRAIGHT_DEVIATION_PX, _MAX_PARTNER_DEVIATION_PX, _MAX_DEVIATION_PX = 0.3, 0.45, 0.6, 0.9
_MIN_EVIDENCE = -14.1  # leaves G unbiased on simulated twinned grains


def mark_twin_borders(borders: Borders, labels: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """By border. `strength` is the network's uint8 map of grain boundaries."""
    points = (borders.columns + (1 - borders.down) / 2) + 1j * (borders.rows + borders.down / 2)
    centres = borders.average(points.real) + 1j * borders.average(points.imag)
    offsets = points - centres[borders.indices]
    variance, squares = borders.average(np.abs(offsets) ** 2), offsets**2
    anisotropy = borders.average(squares.real) + 1j * borders.average(squares.imag)
    directions = np.exp(0.5j * np.angle(anisotropy))
    length_px = np.sqrt(6 * (variance + np.abs(anisotropy)))
    deviation_px = np.sqrt(np.maximum((variance - np.abs(anisotropy)) / 2, _GRID_DEVIATION_PX**2))
    along = (offsets / directions[borders.indices]).real
    order, stops = np.lexsort((along, borders.indices)), np.cumsum(borders.counts)
    bends = _measure_bends(borders, labels, points[order[[stops - borders.counts, stops - 1]]])
    is_long = length_px >= _MIN_LENGTH_PX
    may_pair = is_long & (deviation_px < _MAX_PARTNER_DEVIATION_PX)
    # Where the grain boundaries are straight too, straightness says little.
    straight_share = borders.sum_around(deviation_px < _STRAIGHT_DEVIATION_PX) / borders.sum_around(1)
    mean_strength = borders.average(np.maximum(borders.sample(strength, 0), borders.sample(strength, 1))) / 255
    evidence = 0.6 * _mark_parallel_pairs(borders, may_pair, centres, directions, length_px) - np.log(deviation_px)
    evidence -= 4 * bends.min(0) + 1.5 * bends.max(0) + 2 * straight_share + 13 * mean_strength
    return is_long & (deviation_px < _MAX_DEVIATION_PX) & (evidence > _MIN_EVIDENCE)


def _measure_bends(borders: Borders, labels: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """At (2, borders) `ends`, the bend of the third region's outline: 0 if straight, 1 at a 120 degree junction."""
    inner, outer = _JUNCTION_RADII_PX
    y, x = np.mgrid[-int(outer) : int(outer) + 1, -int(outer) : int(outer) + 1].reshape(2, -1)
    is_ring = (np.hypot(y, x) >= inner) & (np.hypot(y, x) <= outer) & ((y + x) % 2 == 0)
    padded = np.pad(labels, int(outer) + 1)
    rows, columns = (np.rint(axis).astype(int)[..., None] + int(outer) + 1 for axis in (ends.imag, ends.real))
    ring = padded[rows + y[is_ring], columns + x[is_ring]]
    is_third = (ring != borders.first[:, None]) & (ring != borders.second[:, None])
    third = np.sort(np.where(is_third, ring, np.iinfo(np.int32).max))  # its median is the widest of several
    third = np.take_along_axis(third, is_third.sum(2, keepdims=True) // 2 % ring.shape[2], 2)
    angles = 360 - 360 * (ring == third).mean(2)
    is_unknown = (ring <= 0).mean(2) > 0.25  # at the frame, or at another phase
    return np.where(is_unknown, 0.8, np.clip((angles - 180) / 60, 0, 1.3))


def _mark_parallel_pairs(
    borders: Borders, is_straight: np.ndarray, centres: np.ndarray, directions: np.ndarray, length_px: np.ndarray
) -> np.ndarray:
    """Straight borders that face a parallel one across a region that is longer than it is wide."""
    indices = np.tile(np.flatnonzero(is_straight), 2)
    regions = np.concatenate([borders.first[is_straight], borders.second[is_straight]])
    order = np.argsort(regions, kind="stable")
    indices, regions, has_partner = indices[order], regions[order], np.zeros(len(centres), bool)
    for lag in range(1, np.bincount(regions, minlength=1).max()):
        is_same = regions[lag:] == regions[:-lag]
        one, other = indices[lag:][is_same], indices[:-lag][is_same]
        offset, length = (centres[other] - centres[one]) / directions[one], np.maximum(length_px[one], length_px[other])
        is_pair = np.abs((directions[other] / directions[one]).imag) < _MAX_PARTNER_ANGLE
        is_pair &= (np.abs(offset.real) < length / 2) & (np.abs(offset.imag) < length)
        has_partner[one[is_pair]] = has_partner[other[is_pair]] = True
    return has_partner
