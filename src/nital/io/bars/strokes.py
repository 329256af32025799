"""Level, even strokes of any colour, and their length as a scale bar."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nital.io.bars.lines import find_line_end, find_run
from nital.io.bars.text import Box, merge_boxes

MIN_STROKE_PX = 20
_COLUMN_STEP = 4
_MAX_SEEDS = 60
_MAX_LINE_ROWS = 8
_MAX_WIDTH_SHARE = 0.8
_MIN_CONTRAST, _MIN_EDGE_STEP = 24, 12
_MIN_TOLERANCE = 10
_MIN_STRAIGHTNESS = 0.55
_MAX_END_ERROR_SHARE = 0.02
# Contrast over unevenness, times the length. Stretches of structure are level and even only while they are short.
MIN_QUALITY = 600


@dataclass(frozen=True, eq=False)
class Stroke:
    """`plane` is the luminance or a chrominance of the image, inverted if need be so that the stroke is bright."""

    plane: np.ndarray
    box: Box
    level: float
    contrast: float
    tolerance: float
    quality: float

    def join(self, other: Stroke) -> Stroke:
        whole = merge_boxes([self.box, other.box])
        return replace(self, box=self.box._replace(left=whole.left, right=whole.right))


@dataclass(frozen=True)
class Extent:
    """The columns between which a bar counts. `box` includes its ticks; a closed outline `is_frame`."""

    start: float
    stop: float
    box: Box
    is_frame: bool = False

    @property
    def length_px(self) -> float:
        return self.stop - self.start

    def move(self, down: int, right: int) -> Extent:
        return Extent(self.start + right, self.stop + right, self.box.move(down, right), self.is_frame)


def find_strokes(pixels: np.ndarray, image_width: int) -> list[Stroke]:
    """In 8-bit grey or RGB `pixels`, best first."""
    channels = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)) if pixels.ndim == 3 else [pixels]
    strokes = []
    for index, channel in enumerate(channels):
        planes = channel, cv2.bitwise_not(channel)
        edges = [_find_top_edges(plane) for plane in planes]
        for plane, top_edges, bottom_edges in zip(planes, edges, edges[::-1], strict=True):
            own: list[Stroke] = []
            # Ticks or lettering may break up the top edge; the line above a bottom edge is then found instead.
            seeds = top_edges + [(_find_top_row(plane, *edge), *edge[1:]) for edge in bottom_edges[: _MAX_SEEDS // 4]]
            for row, left, right in seeds:
                if all(max(Box(row - 1, left + 2, row + 2, right - 2).get_gaps(one.box)) >= 0 for one in own):
                    own += filter(None, [_trace_stroke(plane, row, left, right, is_chrominance=index > 0)])
            strokes += [*own, *filter(None, map(_trace_brighter_part, own))]
    strokes = [stroke for stroke in strokes if stroke.box.columns <= _MAX_WIDTH_SHARE * image_width]
    return sorted(strokes, key=lambda stroke: -stroke.quality)


def _find_top_edges(plane: np.ndarray) -> list[tuple[int, int, int]]:
    """The row, start and stop of the longest level runs where the values rise downwards most steeply."""
    sparse = np.ascontiguousarray(plane[:, ::_COLUMN_STEP])
    rise = cv2.subtract(sparse[2:], sparse[:-2])
    is_edge = (rise >= _MIN_EDGE_STEP) & (rise >= cv2.convertScaleAbs(cv2.dilate(rise, np.ones((3, 1))), alpha=0.7))
    count = max(MIN_STROKE_PX - _COLUMN_STEP, min(plane.shape[1] // 60, 48)) // _COLUMN_STEP
    runs = cv2.erode(is_edge.view(np.uint8), np.ones((1, count), np.uint8), anchor=(0, 0), borderValue=0)
    ends = np.flatnonzero(np.diff(runs.view(bool).ravel(), prepend=False)).reshape(-1, 2)
    rows, starts = np.divmod(ends[:, 0], runs.shape[1])
    lengths = ends[:, 1] - ends[:, 0] + count - 2
    order = np.argsort(-lengths, kind="stable")[:_MAX_SEEDS]
    return np.c_[rows + 1, starts * _COLUMN_STEP, (starts + lengths) * _COLUMN_STEP + 1][order].tolist()


def _trace_brighter_part(stroke: Stroke) -> Stroke | None:
    """Tescan draws its ruler over a dim rule of the info bar's table."""
    box = stroke.box
    along = stroke.plane[(box.top + box.bottom) // 2, box.left : box.right]
    left, right = find_run(along > stroke.level + stroke.contrast / 2, int(along.argmax()))
    return (
        _trace_stroke(stroke.plane, box.top, box.left + left, box.left + right, False)
        if right - left >= MIN_STROKE_PX
        else None
    )


def _find_top_row(plane: np.ndarray, bottom_row: int, left: int, right: int) -> int:
    first = max(0, bottom_row - _MAX_LINE_ROWS)
    profile = np.median(plane[first : bottom_row + 1, left:right:_COLUMN_STEP], axis=1)
    return first + 1 + int(np.diff(profile).argmax())


def _trace_stroke(plane: np.ndarray, row: int, left: int, right: int, is_chrominance: bool) -> Stroke | None:
    """The stroke whose top edge lies near `row` between these columns."""
    first, step = max(0, row - 3), max(1, (right - left) // 48)
    band = np.sort(plane[first : row + 8 + (right - left) // 2, left:right:step], axis=1)
    profile, index = band[:, band.shape[1] // 2].astype(float), row - first
    peak = index + int(profile[index : index + 3].argmax())
    above = profile[:peak].min(initial=255)
    top, bottom = find_run(
        profile >= profile[peak] - max(1, min(profile[peak] - above, profile[peak] - profile[peak:].min())) / 2, peak
    )
    if top == 0 or bottom == len(profile):
        return None
    level = float(profile[top:bottom].max())
    contrast = level - max(profile[max(0, top - 2) : top].min(), profile[bottom : bottom + 2].min())
    if contrast < _MIN_CONTRAST:
        return None
    top, bottom = top + first, bottom + first
    # A label may be printed on the middle of a thick bar.
    core_rows = [(top + bottom - 1) // 2, (top + bottom) // 2, *[top + 1] * (bottom - top > _MAX_LINE_ROWS)]
    along = plane[core_rows].max(axis=0).astype(float)
    level = float(np.median(along[left:right]))
    noise = float(np.median(np.abs(along[left:right] - level)))
    # JPEG smears chrominance, so there the end lies halfway to the background.
    tolerance = contrast / 2 if is_chrominance else min(contrast / 2, max(_MIN_TOLERANCE, 4 * noise))
    shortfall = np.maximum(level - along, 0)
    own = left + np.flatnonzero(shortfall[left:right] <= tolerance)
    middle = int(own[len(own) // 2])
    left = middle + 1 - find_line_end(shortfall[middle::-1], tolerance)
    right = middle + find_line_end(shortfall[middle:], tolerance)
    # Blurred ticks and arrow tips fall short of the shaft's level, by about as much at either end.
    start, stop = find_run(shortfall <= contrast / 2, middle)
    if stop - start >= MIN_STROKE_PX and 0 < max(left - start, stop - right) <= 2 * (bottom - top) + 8:
        wider = measure_extent(Stroke(plane, Box(top, start, bottom, stop), level, contrast, tolerance, 0))
        if abs((left - start) - (stop - right)) <= 2 or (wider and wider.box.rows > bottom - top + 3):
            left, right = start, stop
    if right - left < max(MIN_STROKE_PX, 3 * (bottom - top)):
        return None
    box = Box(top, left, bottom, right)
    straightness = min(_get_edge_share(plane, box, row, step, contrast) for row, step in ((top, 1), (bottom - 1, -1)))
    if straightness < _MIN_STRAIGHTNESS:
        return None
    unevenness = float(np.abs(along[left + 2 : right - 2] - level).mean())
    return Stroke(plane, box, level, contrast, tolerance, box.columns * straightness**2 * contrast / (unevenness + 2))


def _get_edge_share(plane: np.ndarray, box: Box, row: int, inwards: int, contrast: float) -> float:
    """The share of the columns of `box` whose steepest rise towards the inside lies just outside `row`."""
    rows = np.clip(row + inwards * np.arange(-4, min(4, box.rows + 1)), 0, len(plane) - 1)
    rises = np.diff(plane[rows, box.left : box.right].astype(np.int16), axis=0)
    own = rises[2:5][np.median(rises[2:5], axis=1).argmax()]
    return float(((own >= contrast / 6) & (own >= 0.6 * rises.max(axis=0))).mean())


def measure_extent(stroke: Stroke) -> Extent | None:
    """None unless both ends have the same shape. Otherwise one may be hidden in specimen of the stroke's colour."""
    box = stroke.box
    # The tight threshold separates a tick from a phase of a similar shade.
    for depth in (stroke.contrast / 2, min(stroke.contrast / 2, 1.5 * stroke.tolerance)):
        ink = stroke.plane[:, box.left : box.right] >= stroke.level - depth
        middle, reach = (box.top + box.bottom) // 2, box.columns // 2 + box.rows
        ink[middle] = True
        upward, downward = ink[middle::-1][:reach], ink[middle:][:reach]
        heights = np.array([np.logical_and.accumulate(part, axis=0).sum(axis=0) - 1 for part in (upward, downward)])
        shaft = np.array([[middle - box.top], [box.bottom - 1 - middle]])
        excess, zone = heights - shaft, min(box.columns // 4, 2 * box.rows + 8)
        ends = np.array([excess[:, :zone], excess[:, : -zone - 1 : -1]]).clip(None, box.rows + 4)
        # An antialiased end may start a column later at one side.
        mismatch = min(
            np.abs(first - second).sum(axis=0).mean()
            for first, second in (ends, (ends[0, :, 1:], ends[1, :, :-1]), (ends[0, :, :-1], ends[1, :, 1:]))
        )
        # Unequal ends do no harm if all that stands out from the shaft is this close to them.
        is_narrow = not (ends[..., int(_MAX_END_ERROR_SHARE * box.columns) :] > 2).any()
        if is_narrow or (mismatch <= 1 + box.rows / 8 and (ends[..., -1].min(axis=1) < box.rows + 4).all()):
            return _build_extent(box, ink, excess[:, :zone], excess[:, : -zone - 1 : -1])
    return None


def _build_extent(box: Box, ink: np.ndarray, *ends: np.ndarray) -> Extent:
    """`ends` have the rows of ink above and below the shaft, by column from each end inwards."""
    above, below = np.min([end.max(axis=1) for end in ends], axis=0).clip(0).tolist()
    whole = box._replace(top=box.top - above, bottom=box.bottom + below)
    if max(above, below) < 2:
        return Extent(box.left, box.right, box)
    far_row = whole.top if above > below else whole.bottom - 1
    is_frame = min(above, below) < 2 and ink[max(0, far_row - 1) : far_row + 2].any(axis=0).mean() > 0.9
    insets = []
    for end in ends:
        heights = end.clip(0).sum(axis=0)
        start, stop = find_run(heights >= 0.7 * heights.max(), int(heights.argmax()))
        # A tick counts from its middle, and an arrowhead, which grows inwards, from its tip.
        insets.append((start + stop) / 2 if start <= 1 else 0)
    return Extent(box.left + insets[0], box.right - insets[1], whole, bool(is_frame))
