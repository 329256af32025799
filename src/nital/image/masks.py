"""Connected components, convex hulls and morphology of binary masks."""

import cv2
import numpy as np


def label_with_statistics(mask: np.ndarray, connectivity: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """The int32 components of a bool or two-valued uint8 mask, and by label their left, top, width, height and area.

    Row 0 is all 0. Taken from the runs, which is several times as fast as `cv2.connectedComponentsWithStats`.
    """
    mask = np.ascontiguousarray(mask).view(np.uint8)
    count, labels = cv2.connectedComponents(mask, connectivity=connectivity)
    padded = cv2.copyMakeBorder(mask, 0, 0, 1, 1, cv2.BORDER_CONSTANT).ravel()
    starts, stops = np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2).T
    rows, columns = np.divmod(starts, mask.shape[1] + 2)
    run_labels, lengths = labels[rows, columns].astype(np.intp), stops - starts
    statistics = np.zeros((5, count), np.int64)
    statistics[:2, 1:] = max(mask.shape)
    for axis, first, stop in (0, columns, columns + lengths), (1, rows, rows + 1):
        np.minimum.at(statistics[axis], run_labels, first)
        np.maximum.at(statistics[2 + axis], run_labels, stop)
    statistics[2:4] -= statistics[:2]
    np.add.at(statistics[4], run_labels, lengths)
    return labels, statistics.T


def fill_holes(mask: np.ndarray, max_fraction: float, connectivity: int) -> np.ndarray:
    """`mask` with the components of its complement that cover less than `max_fraction` of the array."""
    parts, statistics = label_with_statistics(~mask, connectivity)
    return mask | (statistics[:, cv2.CC_STAT_AREA] < max_fraction * mask.size).take(parts)


def fill_convex_hull(mask: np.ndarray) -> np.ndarray:
    """The convex hull as a bool mask. Taken from the outlines, which have far fewer points than the area."""
    outlines = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.fillConvexPoly(np.zeros(mask.shape, np.uint8), cv2.convexHull(np.concatenate(outlines)), [1]).view(bool)


def select_connected(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """`seeds`, and the part of `mask` that is four-connected to them."""
    count, parts = cv2.connectedComponents((mask | seeds).view(np.uint8), connectivity=4)
    is_selected = np.zeros(count, bool)
    is_selected[parts[seeds].astype(int)] = True
    return is_selected.take(np.asarray(parts, np.int32))


def dilate_mask(mask: np.ndarray, side_px: int) -> np.ndarray:
    """Of a bool mask, by a square."""
    return cv2.dilate(mask.view(np.uint8), np.ones((side_px, side_px), np.uint8)).view(bool)


def erode_mask(mask: np.ndarray, side_px: int) -> np.ndarray:
    """Of a bool mask, by a square. The frame does not erode it."""
    return cv2.erode(mask.view(np.uint8), np.ones((side_px, side_px), np.uint8)).view(bool)


def open_mask(mask: np.ndarray, side_px: int, shape: int = cv2.MORPH_RECT) -> np.ndarray:
    """Of a bool mask, by a square or, with `cv2.MORPH_ELLIPSE`, a disc."""
    element = cv2.getStructuringElement(shape, (side_px, side_px))
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, element).view(bool)
