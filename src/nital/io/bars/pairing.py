"""Which stroke a label belongs to, among frames, backings, table rules and the halves of a bar."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nital.io.bars.find import PADDING_PX
from nital.io.bars.label import Label
from nital.io.bars.lines import find_run
from nital.io.bars.strokes import Extent, Stroke, measure_extent
from nital.io.bars.text import Box

MIN_BAR_PX = 24
# Gaps between a label and its bar, in label heights.
_MAX_GAP_ABOVE, _MAX_GAP_BESIDE = 2.0, 3.5
# An info bar may keep a wider, blank slot for its longest bar.
_MAX_BLANK_GAP, _MAX_BLANK_DEVIATION = 12, 4
SAME_LENGTH_TOLERANCE = 0.02
# A box with a label inside is a bar only if it is this many times as wide as the label. Else it is a caption.
_MIN_BOX_WIDTH_RATIO = 1.8


@dataclass(frozen=True)
class BarReading:
    """A label and its bar. Without an `extent`, the bar could not be measured."""

    label: Label
    extent: Extent | None

    @property
    def doubt(self) -> str:
        return self.label.doubt if self.extent else f'the ends of the bar at "{self.label.text}" are not distinct'


def is_near(label: Box, bar: Box, plane: np.ndarray) -> bool:
    gap_rows, gap_columns = label.get_gaps(bar)
    if gap_rows < 0 and _MAX_GAP_BESIDE * label.rows < gap_columns <= _MAX_BLANK_GAP * label.rows:
        between = plane[bar.top : bar.bottom, min(label.right, bar.right) + 3 : max(label.left, bar.left) - 3]
        return bool(between.size and between.std() < _MAX_BLANK_DEVIATION)
    return gap_rows <= _MAX_GAP_ABOVE * label.rows and gap_columns <= _MAX_GAP_BESIDE * label.rows


def pair_labels(labels: list[Label], strokes: list[Stroke]) -> list[BarReading]:
    """Of several labels at one bar, the nearest counts, unless another is about as near."""
    readings = [reading for label in labels if (reading := _find_bar(label, strokes))]
    paired = []
    for reading in readings:
        if reading.extent is None:
            paired.append(reading)
            continue
        distance = _get_distance(reading.label.box, reading.extent.box)
        rivals = [one.label for one in readings if one is not reading and one.extent == reading.extent]
        distances = [_get_distance(label.box, reading.extent.box) for label in rivals]
        if not any(other < distance - 1 for other in distances):
            paired.append(reading)
    return paired


def _get_distance(label: Box, bar: Box) -> float:
    """In label heights."""
    return math.hypot(*np.maximum(label.get_gaps(bar), 0)) / label.rows


def _find_bar(label: Label, strokes: list[Stroke]) -> BarReading | None:
    near = [stroke for stroke in strokes if is_near(label.box, stroke.box, stroke.plane)]
    # A strip of the label's background looks like a stroke too.
    inked = [one for one in near if one.level - np.median(one.plane[label.box.window]) >= one.contrast / 3]
    halves = [(one, _trace_other_half(label.box, one)) for one in inked if _is_level(label.box, one.box)]
    joined = [stroke.join(other) for stroke, other in halves if other]
    bars = joined or [stroke for stroke in inked if _can_be_bar(label.box, stroke)]
    if not bars:
        box = _find_filled_box(label.box, near)
        return BarReading(label, box) if box or near else None
    measured = [(bar, extent) for bar in bars if (extent := measure_extent(bar)) and extent.length_px >= MIN_BAR_PX]
    frames = [] if joined else [one for one in measured if one[1].is_frame or _is_enclosed(label.box, one[1].box)]
    # A frame counts only as a hollow bar: with nothing else in it or nearer to the label.
    measured = [one for one in measured if one not in frames] or [
        (bar, extent) for bar, extent in frames if _is_plain_box(bar.plane, extent.box, label.box)
    ]
    measured = [
        (bar, extent)
        for bar, extent in measured
        if not any(_is_outranked(bar, other, label.box) for other in bars)
        if joined or not any(_is_next_segment(bar, other) for other in strokes)
        if not any(_is_halo(bar, extent, other) for other in near)
    ]
    crossed = [
        extent for bar, extent in measured if min(bar.box.top - extent.box.top, extent.box.bottom - bar.box.bottom) > 2
    ]
    ticked = [extent for bar, extent in measured if extent.box.rows > bar.box.rows]
    extents = crossed or [extent for _, extent in measured]
    # A channel that blurs the ticks away gives the length over their outer edges.
    extents = [
        one for one in extents if one in ticked or not any(_is_same_span(one.box, other.box) for other in ticked)
    ]
    lengths_px = [extent.length_px for extent in extents]
    is_unique = extents and np.ptp(lengths_px) <= max(2, SAME_LENGTH_TOLERANCE * lengths_px[0])
    return BarReading(label, extents[0] if is_unique else None)


def _is_same_span(box: Box, other: Box) -> bool:
    return max(abs(box.left - other.left), abs(box.right - other.right)) <= 2


def _is_enclosed(label: Box, whole: Box) -> bool:
    """Whether the ends of a stroke run past `label`, as those of a frame or a table's cell do."""
    return label.get_gaps(whole)[0] < -0.8 * label.rows and label.get_gaps(whole)[1] < 0


def _is_level(label: Box, box: Box) -> bool:
    """Whether `box` continues the line of text."""
    offset = (box.top + box.bottom - label.top - label.bottom) / 2
    return abs(offset) <= 0.3 * label.rows and not box.left <= (label.left + label.right) / 2 < box.right


def _can_be_bar(label: Box, stroke: Stroke) -> bool:
    box = stroke.box
    is_table_rule = box.rows <= 2 and min(box.left, stroke.plane.shape[1] - box.right) <= PADDING_PX + 1
    is_above = -box.get_gaps(label)[1] >= 0.3 * min(label.columns, box.columns)
    is_long = box.columns >= max(1.2 * label.rows, 0.3 * label.columns)
    return is_long and not is_table_rule and (is_above or _is_level(label, box))


def _trace_other_half(label: Box, stroke: Stroke) -> Stroke | None:
    """The stroke in the same rows on the far side of `label`, at about the same distance from it."""
    box = stroke.box
    is_left = box.left < label.left
    gap = max(0, box.get_gaps(label)[1]) + label.rows
    is_ink = stroke.plane[(box.top + box.bottom) // 2] >= stroke.level - stroke.contrast / 2
    columns = range(label.right, label.right + gap) if is_left else range(label.left, label.left - gap, -1)
    runs = [find_run(is_ink, column) for column in columns if 0 <= column < len(is_ink) and is_ink[column]]
    left, right = max(runs, key=lambda run: run[1] - run[0], default=(0, 0))
    if right - left < label.rows:
        return None
    sides = stroke.plane[np.clip([box.top - 2, box.bottom + 1], 0, len(stroke.plane) - 1), left:right]
    is_thin = (sides < stroke.level - stroke.contrast / 2).all(axis=0).mean() > 0.3
    return replace(stroke, box=box._replace(left=left, right=right)) if is_thin else None


def _is_outranked(bar: Stroke, other: Stroke, label: Box) -> bool:
    """Whether `other` is much nearer to the label, or is a longer or clearer trace of the same stroke."""
    if max(bar.box.get_gaps(other.box)) <= 0:
        return other.quality > (1 if other.box.columns > 1.1 * bar.box.columns else 2) * bar.quality
    lead = _get_distance(label, bar.box) - _get_distance(label, other.box)
    return (lead > 0.75 and other.quality > bar.quality / 4) or (lead > -0.75 and other.quality > 4 * bar.quality)


def _is_next_segment(bar: Stroke, other: Stroke) -> bool:
    """Whether `bar` is only one segment of a chequered or dashed bar, which `other` continues."""
    is_level = abs(bar.box.top - other.box.top) <= 2 and abs(bar.box.bottom - other.box.bottom) <= 2
    return is_level and -2 <= bar.box.get_gaps(other.box)[1] < 1.2 * bar.box.columns and other.quality > bar.quality / 4


def _is_halo(bar: Stroke, extent: Extent, other: Stroke) -> bool:
    """Whether `bar` is the strip of background along a clearer, shorter stroke."""
    is_longer = bar.box.columns > other.box.columns + 2 and extent.box.rows == bar.box.rows
    return is_longer and other.quality > bar.quality and max(bar.box.get_gaps(other.box)) <= 1


def _is_plain_box(plane: np.ndarray, box: Box, label: Box) -> bool:
    """Whether `box` is long and low, and holds nothing but perhaps `label`."""
    is_inside = label.get_gaps(box)[0] < -label.rows / 2 and label.get_gaps(box)[1] < 0
    if box.columns < max(4 * box.rows, is_inside * _MIN_BOX_WIDTH_RATIO * label.columns) or box.rows > 2 * label.rows:
        return False
    inset = max(2, box.rows // 5)
    inner = plane[box.top + inset : box.bottom - inset, box.left + 2 * inset : box.right - 2 * inset].astype(float)
    columns = np.arange(box.left + 2 * inset, box.right - 2 * inset)
    inner = inner[:, (columns < label.left) | (columns >= label.right)] if is_inside else inner
    return bool(inner.size) and (np.abs(inner - np.median(inner)) > 40).mean() < 0.02


def _find_filled_box(label: Box, strokes: list[Stroke]) -> Extent | None:
    """A thick bar with the label printed on it."""
    for stroke in strokes:
        box = stroke.box
        is_around = box.get_gaps(label)[0] <= -0.6 * label.rows and box.left < label.left and box.right > label.right
        if is_around and _is_plain_box(stroke.plane, box, label) and measure_extent(stroke):
            return Extent(box.left, box.right, box)
    return None
