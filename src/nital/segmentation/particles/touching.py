"""Separating round particles that touch."""

from itertools import combinations

import cv2
import numpy as np

from nital.kernels import compile_kernel
from nital.measure.nodularity import compute_roundness
from nital.segmentation.particles.segmenter import measure_particles

type Disc = tuple[float, int, int]
"""Radius, row and column."""

_MIN_RADIUS_PX = 3.5
_MAX_NODULE_COUNT = 8
_MAX_PEAK_COUNT = 40  # a band of even width has a peak at every pixel of its axis
_MAX_CLUSTER_ROUNDNESS = 0.8
_MAX_CLUSTER_SOLIDITY = 0.97
_MIN_CLUSTER_FILL = 0.12  # roundness of a straight chain of the most nodules
_MIN_COVER_BY_NECK = (0.4, 0.9), (0.72, 0.92)  # neck ratios, and the share of each part in its inscribed disc
_MAX_NECK_RATIO = 0.9  # of the smaller radius


def split_touching_discs(labels: np.ndarray) -> None:
    """In place, split each particle that consists wholly of discs joined at necks. Worms and flakes stay whole."""
    numbers, regions = measure_particles(labels)
    roundness = compute_roundness(regions)
    is_candidate = (roundness < _MAX_CLUSTER_ROUNDNESS) & (roundness > _MIN_CLUSTER_FILL)
    is_candidate &= regions.area_px / regions.perimeter_px > _MIN_RADIUS_PX / 2
    is_candidate[is_candidate] = regions[is_candidate].solidity < _MAX_CLUSTER_SOLIDITY
    next_label = int(numbers.max(initial=0)) + 1
    boxes = np.column_stack(regions.box).astype(int)[is_candidate].tolist()
    for number, (left, right, top, bottom) in zip(numbers[is_candidate].tolist(), boxes, strict=True):
        part = labels[top : bottom + 1, left : right + 1]
        mask = part == number
        is_open = top == 0, bottom == labels.shape[0] - 1, left == 0, right == labels.shape[1] - 1
        if (owners := _assign_to_discs(mask, is_open)) is not None:
            part[mask] = np.where(owners == 0, number, next_label + owners - 1)
            next_label += int(owners.max())


def _assign_to_discs(mask: np.ndarray, is_open: tuple[bool, ...]) -> np.ndarray | None:
    """The disc of each pixel of `mask`, or None. `is_open` marks the sides (top, bottom, left, right) at the frame."""
    top, bottom, left, right = (int(not side) for side in is_open)
    padded = cv2.copyMakeBorder(mask.view(np.uint8), top, bottom, left, right, cv2.BORDER_CONSTANT)
    depth = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_5)[top:, left:][: len(mask), : mask.shape[1]]
    is_peak = (depth >= cv2.dilate(depth, np.ones((5, 5), np.uint8))) & (depth >= max(_MIN_RADIUS_PX, depth.max() / 5))
    rows, columns = np.nonzero(is_peak)
    if len(rows) > _MAX_PEAK_COUNT or len(rows) < 2:
        return None
    discs: list[Disc] = []
    for radius, y, x in sorted(
        zip(depth[is_peak].tolist(), rows.tolist(), columns.tolist(), strict=True), reverse=True
    ):
        if all(_has_neck(depth, (radius, y, x), other) for other in discs):
            discs.append((radius, y, x))
        if len(discs) > _MAX_NODULE_COUNT:
            return None
    if len(discs) < 2:
        return None
    radii, centre_rows, centre_columns = np.array(discs).T[..., None]
    rows, columns = np.nonzero(mask)
    distances = np.hypot(rows - centre_rows, columns - centre_columns)
    owners = (distances**2 - radii**2).argmin(0)  # the radical axis of two circles passes through their neck
    is_covered = (distances <= radii + 0.5).any(0)
    cover = np.bincount(owners, is_covered, len(discs)) / np.maximum(np.bincount(owners, minlength=len(discs)), 1)
    # The lobes of an irregular clump are joined broadly, so a wide neck needs rounder parts.
    neck_ratio = max(_measure_neck(depth, *pair) / pair[0][0] for pair in combinations(discs[::-1], 2))
    return owners if cover.min() >= np.interp(neck_ratio, *_MIN_COVER_BY_NECK) else None


def _has_neck(depth: np.ndarray, smaller: Disc, larger: Disc) -> bool:
    (radius, y, x), (other_radius, other_y, other_x) = smaller, larger
    is_outside = (y - other_y) ** 2 + (x - other_x) ** 2 >= other_radius**2
    return is_outside and _measure_neck(depth, smaller, larger) < min(_MAX_NECK_RATIO * radius, radius - 0.7)


@compile_kernel
def _measure_neck(depth: np.ndarray, first: Disc, second: Disc) -> float:
    """Half the width of the narrowest part between two centres."""
    neck = first[0]
    for share in np.linspace(0, 1, 32):
        row, column = first[1] + share * (second[1] - first[1]), first[2] + share * (second[2] - first[2])
        neck = min(neck, depth[round(row), round(column)])
    return neck
