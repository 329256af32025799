"""Closing the gaps in the lines of a binary grain boundary map."""

import cv2
import numpy as np

# A line end is joined to what lies within this angle of its direction, and this share of the mean intercept.
MIN_ALIGNMENT = np.cos(np.radians(55))
MAX_GAP_SHARE = 0.5
# At a missing junction, the other line ends are about as far away as the nearest.
JUNCTION_REACH = 1.5


def find_bridges(lines: np.ndarray, valid: np.ndarray, intercept_px: float) -> np.ndarray:
    """A mask of straight segments from each free line end to the nearest line, excluded area or frame ahead of it.

    Closed outlines have no free ends, so a complete map gets no bridges, however concave its grains are.
    """
    from skimage.morphology import skeletonize

    reach = max(3, round(MAX_GAP_SHARE * intercept_px))
    half_widths = cv2.distanceTransform(lines.view(np.uint8), cv2.DIST_L2, 3)
    skeleton = skeletonize(lines)
    half_width = float(np.median(half_widths[skeleton]))
    neighbour_counts = cv2.boxFilter(
        skeleton.view(np.uint8), -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT
    )
    # Pores and particles have a skeleton too, but a thicker one.
    is_end = skeleton & (neighbour_counts == 2) & (half_widths <= 1.5 * half_width + 1)
    radius = round(2 * half_width) + 3
    margin = max(reach, radius)
    obstacles = np.pad(lines | ~valid, margin, constant_values=True)
    branches = np.pad(skeleton & (neighbour_counts <= 3), margin)
    skeleton, is_end = np.pad(skeleton, margin), np.pad(is_end, margin)
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    distances = np.hypot(*offsets)
    bridges = np.zeros(obstacles.shape, np.uint8)
    for row, column in np.argwhere(is_end).tolist():
        near = np.s_[row - radius : row + radius + 1, column - radius : column + radius + 1]
        # The whole skeleton handles a forked tip, and the branch alone a short stub beside a junction.
        direction = _get_end_direction(skeleton[near])
        direction = _get_end_direction(branches[near]) if direction is None else direction
        if direction is None:
            continue
        window = np.s_[row - reach : row + reach + 1, column - reach : column + reach + 1]
        alignment = np.tensordot(direction, offsets, 1) / np.maximum(distances, 1)
        is_ahead = (alignment >= MIN_ALIGNMENT) & (distances <= reach)
        # The rounded tip of a thick line lies ahead of its own skeleton.
        tip_radius = half_widths[row - margin, column - margin] + 0.5 * (half_width > 1.5)
        is_target = obstacles[window] & is_ahead & (distances > tip_radius)
        if not is_target.any():
            continue
        costs = np.where(is_target, distances * (2 - alignment), np.inf)
        is_joined = is_end[window] & is_ahead & (distances <= JUNCTION_REACH * distances[is_target].min())
        is_joined.flat[costs.argmin()] = True
        for down, across in offsets[:, is_joined].T.tolist():
            cv2.line(bridges, (column, row), (column + across, row + down), 1)
    return bridges[margin:-margin, margin:-margin].view(bool) & ~lines


def _get_end_direction(skeleton: np.ndarray) -> np.ndarray | None:
    """The unit (row, column) direction in which the line leaves the centre of this window; None for a spur."""
    radius = len(skeleton) // 2
    pieces = cv2.connectedComponents(np.ascontiguousarray(skeleton).view(np.uint8))[1]
    points = np.argwhere(pieces == pieces[radius, radius]) - radius
    direction = -points.mean(axis=0)
    length = float(np.hypot(*direction))
    return direction / length if length >= 0.25 * radius and len(points) <= 2 * radius else None
