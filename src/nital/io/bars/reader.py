"""Searching for the labels of the likeliest strokes, and for a bar whose length the user typed."""

import re
from dataclasses import replace

import numpy as np

from nital.io.bars.find import PADDING_PX
from nital.io.bars.label import Label, read_labels
from nital.io.bars.ocr import detect_text
from nital.io.bars.pairing import MIN_BAR_PX, BarReading, is_near, pair_labels
from nital.io.bars.strokes import MIN_QUALITY, Extent, Stroke, find_strokes, measure_extent
from nital.io.bars.text import Box, merge_boxes

_MAX_SEARCH_COUNT = 4
_SEARCHED_BAR_PX = 200
_MIN_EXACT_QUALITY_PER_PX = 15


def read_bars(pixels: np.ndarray, image_width: int) -> tuple[list[BarReading], list[Stroke]]:
    """The labelled bars in an 8-bit part of an image, and all its strokes."""
    strokes = find_strokes(pixels, image_width)
    readings: list[BarReading] = []
    searched: list[Box] = []
    for priority, stroke in sorted(((_get_priority(one), one) for one in strokes), key=lambda pair: -pair[0]):
        if priority < MIN_QUALITY * (1 + 3 * bool(readings)) or len(searched) == _MAX_SEARCH_COUNT:
            break
        covered = [*searched, *(one.label.box.grow(4 * one.label.box.rows, 0, pixels.shape) for one in readings)]
        if any(max(stroke.box.get_gaps(box)) < 0 for box in covered):
            continue
        searched.append(stroke.box.grow(4, 0, pixels.shape))
        is_thorough = len(searched) <= 2 and not readings and priority >= 2 * MIN_QUALITY
        labels = _find_labels(pixels, stroke, is_thorough)
        readings += pair_labels(labels, strokes)
    return readings, strokes


def _get_priority(stroke: Stroke) -> float:
    """Equal ticks mark a stroke as drawn; unequal ends and frames make it less likely to be a bar."""
    extent = measure_extent(stroke)
    if extent is None or extent.is_frame:
        return stroke.quality / 4
    return stroke.quality * (3 if extent.box.rows > stroke.box.rows + 2 else 1)


def _find_labels(pixels: np.ndarray, stroke: Stroke, is_thorough: bool) -> list[Label]:
    length = stroke.box.columns
    reach = max(36, min(length // 2, 100 + length // 6))
    area = stroke.box.grow(reach, 2 * reach + min(2 * length, 200), pixels.shape)
    # A label in the stroke's colour is easier to read without the structure behind it.
    shade = (stroke.level - stroke.plane[area.window].astype(np.float32)) * 255 / stroke.contrast
    views = [pixels[area.window], shade.clip(0, 255).astype(np.uint8)]
    zoom = min(2.5, _SEARCHED_BAR_PX / length)
    attempts = [(views[0], zoom), (views[1], zoom), (views[0], min(4, 2 * zoom))]
    inner = stroke.box.move(-area.top, -area.left)
    for view, zoom in attempts if is_thorough else attempts[:1]:
        boxes = sorted(
            (box for box in _join_words(detect_text(view, zoom)) if is_near(box, inner, views[1])),
            key=lambda box: max(box.get_gaps(inner)),
        )
        lines = [read_labels(views, box) for box in boxes[:4]]
        labels = [replace(label, box=label.box.move(area.top, area.left)) for own, _ in lines for label in own]
        labels = [
            label for label in labels if area.left == 0 or label.box.left > area.left + label.box.rows
        ]  # else cut
        if any(re.search("WD|kV", text, re.IGNORECASE) for _, text in lines):  # an SEM's working distance is in mm
            labels = [label for label in labels if not label.text.endswith("mm") or label.length_um <= 2000]
        if any(not label.doubt for label in labels):
            break
    return labels


def _join_words(boxes: list[Box]) -> list[Box]:
    """A number and its unit may be found apart."""
    lines: list[Box] = []
    for box in sorted(boxes, key=lambda box: box.left):
        for index, line in enumerate(lines):
            (gap_rows, gap_columns), rows = line.get_gaps(box), max(line.rows, box.rows)
            if gap_rows < -0.55 * rows and gap_columns < 1.2 * rows:
                lines[index] = merge_boxes([line, box])
                break
        else:
            lines.append(box)
    return lines


def measure_unlabelled_bars(strokes: list[Stroke], lettered: list[Box]) -> list[Extent]:
    """The bars among `strokes` for a length that the user typed. `lettered` are lines with unread text beside them."""
    ranked = []
    for stroke in strokes:
        is_lettered = any(max(stroke.box.get_gaps(box)) < 0 for box in lettered)
        is_exact = stroke.quality >= max(3 * MIN_QUALITY, _MIN_EXACT_QUALITY_PER_PX * stroke.box.columns)
        if any(_is_backing(stroke.box, other.box) for other in strokes):
            continue
        halves = [other for other in strokes if _is_other_half(stroke, other)]
        whole = stroke.join(halves[0]) if halves else stroke
        extent = None if _is_continued(whole) else measure_extent(whole)
        if (is_lettered or is_exact) and extent and not extent.is_frame and extent.length_px >= MIN_BAR_PX:
            # A line along the image's edge is more likely a margin.
            is_inside = stroke.box.top > PADDING_PX and stroke.box.bottom < len(stroke.plane) - PADDING_PX
            ranked += [(_get_priority(stroke) * (4 if is_lettered else 1), extent)] * (is_lettered or is_inside)
    best_priority = max((priority for priority, _ in ranked), default=0)
    return [extent for priority, extent in ranked if priority >= best_priority / 2]


def _is_continued(stroke: Stroke) -> bool:
    """Whether a line of the same colour and thickness resumes beyond an end."""
    box = stroke.box
    rows = np.clip([(box.top + box.bottom) // 2, box.top - 2, box.bottom + 1], 0, len(stroke.plane) - 1)
    core, above, below = stroke.plane[rows] >= stroke.level - stroke.contrast / 2
    is_line, reach = core & ~above & ~below, 3 * box.columns // 2
    beyond = is_line[max(0, box.left - reach) : box.left], is_line[box.right : box.right + reach]
    return bool(max(map(np.sum, beyond)) > box.columns / 2)


def _is_backing(box: Box, other: Box) -> bool:
    is_inside = (
        box.top < other.top and other.bottom < box.bottom and box.left <= other.left and other.right <= box.right
    )
    return is_inside and box.rows > 2 * other.rows + 4


def _is_other_half(stroke: Stroke, other: Stroke) -> bool:
    is_level = abs(stroke.box.top - other.box.top) <= 1 and abs(stroke.box.bottom - other.box.bottom) <= 1
    return other.plane is stroke.plane and is_level and 0 < stroke.box.get_gaps(other.box)[1] < 2 * stroke.box.columns
