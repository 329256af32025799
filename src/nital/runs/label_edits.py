"""Editing label images at positions, so that an edit outlasts segmenting the image again. Lazy labels stay lazy."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from nital.image.lazy import LazyArray, iter_block_windows
from nital.image.tiles import Window, add_margin, get_full_window, get_window_shape, intersect_window
from nital.measure.labels import fill_from_nearest

type Points = Sequence[tuple[int, int]]
"""(x, y) in pixels."""
type Shape = tuple[Points, int | None, int]
"""Points, the radius of a stroke (None for a filled outline), and the value to draw."""
type Patch = tuple[Window, np.ndarray]

MIN_PIECE_PX = 12
_SEARCH_MARGINS_PX = (96, 384, 1536, 6144)


def get_bounds(points: Any, margin: int) -> Window:
    """The box around (x, y) points, which may pass the frame."""
    (left, top), (right, bottom) = (np.min(points, 0) - margin).tolist(), (np.max(points, 0) + margin + 1).tolist()
    return slice(top, bottom), slice(left, right)


def get_origin(window: Window) -> np.ndarray:
    """(x, y) of the window's first pixel."""
    return np.array([window[1].start, window[0].start])


def draw_shapes(shapes: Iterable[Shape], window: Window) -> np.ndarray:
    """uint8 values over a window. Each shape is drawn whole and then cut, so any window shows the same pixels."""
    canvas = np.zeros(get_window_shape(window), np.uint8)
    for points, radius_px, value in shapes:
        box = get_bounds(points, (radius_px or 0) + 1)
        if not (target := canvas[intersect_window(window, box)]).size:
            continue
        mask, path = np.zeros(get_window_shape(box), np.uint8), (points - get_origin(box)).astype(np.int32)
        if radius_px is None:
            cv2.fillPoly(mask, [path], [1])
        else:
            cv2.polylines(mask, [np.vstack([path[:1], path])], False, [1], max(1, 2 * radius_px))
        target[mask[intersect_window(box, window)].view(bool)] = value
    return canvas


def paint_classes(labels: Any, shapes: Sequence[Shape]) -> Any:
    """Class labels with the shapes painted on. The value 0 erases earlier shapes, and excluded area stays excluded."""
    read = partial(_read_painted, labels, shapes)
    return (
        LazyArray(labels.shape, labels.dtype, read)
        if isinstance(labels, LazyArray)
        else read(get_full_window(labels.shape))
    )


def _read_painted(labels: Any, shapes: Sequence[Shape], window: Window) -> np.ndarray:
    part, painted = labels[window], draw_shapes(shapes, window)
    return np.where((painted > 0) & (part > 0), painted, part)


def edit_objects(labels: Any, operation: str, edits: Iterable[Points], valid: Any = None) -> Any:
    """Object labels after "split", "merge", "add" or "delete" at each edit's points; added ones stay in `valid`."""
    patches: list[Patch] = []
    is_lazy = isinstance(labels, LazyArray)
    read = partial(_read_patched, labels, patches)
    result: Any = LazyArray(labels.shape, np.dtype(np.int32), read) if is_lazy else labels.astype(np.int32)
    max_label = max(int(labels[window].max()) for window in iter_block_windows(labels))
    for points in edits:
        if patch := build_patch(result, operation, points, max_label, valid):
            max_label = max(max_label, int(patch[1].max()))
            if is_lazy:
                patches.append(patch)
            else:
                result[patch[0]] = patch[1]
    return result


def build_patch(labels: Any, operation: str, edit: Points, max_label: int, valid: Any = None) -> Patch | None:
    """The window that an edit changes, with new objects numbered above `max_label`. None if it changes nothing."""
    if operation == "add":
        window = add_margin(get_bounds(edit, 0), 1, labels.shape).outer
        if min(get_window_shape(window)) <= 0:
            return None
        mask = draw_shapes([(edit, None, 1)], window).view(bool) & (True if valid is None else valid[window])
        return (window, np.where(mask, np.int32(max_label + 1), labels[window])) if mask.any() else None
    points = np.array(edit)
    points = points[((points >= 0) & (points < labels.shape[::-1])).all(1)]
    if len(points) < (1 if operation == "delete" else 2):
        return None
    for margin in _SEARCH_MARGINS_PX:
        window = add_margin(get_bounds(points, 0), margin, labels.shape).outer
        part, path = np.array(labels[window], np.int32), (points - get_origin(window)).astype(np.int32)
        touched = part[_draw_line(path, part.shape)] if operation == "split" else part[path[:, 1], path[:, 0]]
        touched = touched[touched > 0]
        if not _reaches_beyond(part, touched, window, labels.shape):
            break
    if not len(touched):
        return None
    if operation == "delete":
        return window, part * ~np.isin(part, touched)
    changed = (
        _split_objects(part, path, touched, max_label)
        if operation == "split"
        else _merge_objects(part, np.unique(touched))
    )
    return (window, part) if changed else None


def _reaches_beyond(part: np.ndarray, numbers: np.ndarray, window: Window, shape: Sequence[int]) -> bool:
    (rows, columns), (height, width) = window, shape
    is_open = rows.start > 0, rows.stop < height, columns.start > 0, columns.stop < width
    sides = part[0], part[-1], part[:, 0], part[:, -1]
    return any(np.isin(side, numbers).any() for side, opened in zip(sides, is_open, strict=True) if opened)


def _draw_line(path: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return cv2.polylines(np.zeros(shape, np.uint8), [path.astype(np.int32)], False, [1]).view(bool)


def _merge_objects(part: np.ndarray, numbers: np.ndarray) -> bool:
    """Only objects that touch are joined."""
    _, components = cv2.connectedComponents(np.isin(part, numbers).view(np.uint8))
    first_in_component: dict[int, int] = {}
    for number in numbers.tolist():
        mask = part == number
        part[mask] = first_in_component.setdefault(int(np.bincount(components[mask]).argmax()), number)
    return len(first_in_component) < len(numbers)


def _split_objects(part: np.ndarray, path: np.ndarray, touched: np.ndarray, max_label: int) -> bool:
    """Cut every object that the line crosses. If it crosses none, extend it through the object it mostly lies in."""
    numbers, lengths = np.unique(touched, return_counts=True)
    line, added = _draw_line(path, part.shape), 0
    for number in numbers:
        added += _cut_object(part, number, line, max_label + added)
    if added or len(touched) < 4:
        return added > 0
    ends = np.array([path[0], path[-1]])
    directions = ends - [path[len(path) // 2 if len(path) > 2 else 1], path[(len(path) - 1) // 2]]
    far = ends + directions * sum(part.shape) / np.maximum(np.hypot(*directions.T), 1)[:, None]
    return (
        _cut_object(
            part, numbers[lengths.argmax()], _draw_line(np.vstack([far[0], path, far[1]]), part.shape), max_label
        )
        > 0
    )


def _cut_object(part: np.ndarray, number: int, line: np.ndarray, max_label: int) -> int:
    """Returns how many objects were added. The line itself and small fragments go to the nearest piece."""
    left, top, width, height = cv2.boundingRect((part == number).view(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    mask = part[box] == number
    _, pieces, stats, _ = cv2.connectedComponentsWithStats((mask & ~line[box]).view(np.uint8), connectivity=4)
    beside = np.unique(pieces[cv2.dilate((line[box] & mask).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)])
    kept = beside[(beside > 0) & (stats[beside, cv2.CC_STAT_AREA] >= MIN_PIECE_PX)]
    if len(kept) < 2:
        return 0
    table = np.zeros(len(stats), np.int32)
    table[kept] = [number, *range(max_label + 1, max_label + len(kept))]
    part[box][mask] = fill_from_nearest(table[pieces], table[pieces] == 0)[mask]
    return len(kept) - 1


def _read_patched(labels: LazyArray, patches: Sequence[Patch], window: Window) -> np.ndarray:
    part = np.array(labels[window], np.int32)
    for patch_window, values in patches:
        if (target := part[intersect_window(window, patch_window)]).size:
            target[:] = values[intersect_window(patch_window, window)]
    return part
