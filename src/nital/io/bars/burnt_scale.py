"""The scale that an image's own bar gives, or why it gives none."""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from nital.image.lazy import LazyArray
from nital.image.micrograph import to_rgb
from nital.image.tiles import Window
from nital.io.bars.find import MIN_IMAGE_PX, PADDING_PX, Bars, get_margins
from nital.io.bars.pairing import SAME_LENGTH_TOLERANCE, BarReading
from nital.io.bars.reader import measure_unlabelled_bars, read_bars
from nital.io.bars.strokes import Extent
from nital.io.bars.text import Box, merge_boxes
from nital.io.depth import to_preview8

_CUTOUT_COLUMNS = 480
_MARK_COLOUR = 0, 170, 255


@dataclass(frozen=True, eq=False)
class BurntScale:
    """`lengths_px` has one entry for each bar. `text` is its label, unless there is a `doubt`."""

    lengths_px: tuple[float, ...] = ()
    text: str = ""
    doubt: str = ""
    excluded: tuple[Window, ...] = ()
    cutout: np.ndarray | None = None
    """The bar and its label as RGB, with the measured ends marked."""


def read_burnt_scale(pixels: Any, bars: Bars, is_length_given: bool) -> BurntScale:
    """With `is_length_given`, a bar needs no legible label."""
    whole = Box(0, 0, *pixels.shape[:2])
    if min(whole.rows, whole.columns) < MIN_IMAGE_PX:
        return BurntScale()
    readings: list[BarReading] = []
    unlabelled: list[Extent] = []
    for area in get_margins(pixels, whole.rows) if isinstance(pixels, LazyArray) else [whole]:
        # Grey padding lets a bar or a letter touch the edge.
        part, margin = to_preview8(pixels[area.window]), PADDING_PX
        part = cv2.copyMakeBorder(part, margin, margin, margin, margin, cv2.BORDER_CONSTANT, value=(128, 128, 128))
        down, right = area.top - PADDING_PX, area.left - PADDING_PX
        found, strokes = read_bars(part, whole.columns)
        readings += [
            BarReading(
                replace(one.label, box=one.label.box.move(down, right)), one.extent and one.extent.move(down, right)
            )
            for one in found
        ]
        if is_length_given and not found:
            lines = [bar.line.move(-down, -right) for bar in bars.scale_bars]
            unlabelled += [extent.move(down, right) for extent in measure_unlabelled_bars(strokes, lines)]
    measured = [one for one in readings if one.extent]
    certain = [one for one in measured if not one.doubt]
    extents = [one.extent for one in certain or measured if one.extent] or unlabelled
    doubt = _describe_doubt(readings, certain) or "its label could not be read" * bool(bars.scale_bars and not certain)
    if not doubt and certain:
        extents = extents[:1]
    lengths_px = _drop_repeats([extent.length_px for extent in extents])
    if len(lengths_px) != 1:
        return BurntScale(lengths_px, doubt=doubt)
    labels = [one.label for one in certain or measured][:1]
    box = merge_boxes([extents[0].box, *(label.box for label in labels)])
    return BurntScale(
        lengths_px,
        labels[0].text if certain and not doubt else "",
        doubt,
        (box.grow(2, 2, pixels.shape).window,),
        _cut_out_bar(pixels, box, extents[0]),
    )


def _describe_doubt(readings: list[BarReading], certain: list[BarReading]) -> str:
    if not certain:
        return readings[0].doubt if readings else ""
    sizes_um = [one.label.length_um / one.extent.length_px for one in certain if one.extent]
    if math.isclose(min(sizes_um), max(sizes_um), rel_tol=SAME_LENGTH_TOLERANCE):
        return ""
    return f"the image has several bars, which give {min(sizes_um):.4g} to {max(sizes_um):.4g} µm per pixel"


def _drop_repeats(lengths_px: list[float]) -> tuple[float, ...]:
    """One bar may be traced in several channels."""
    kept: list[float] = []
    for length_px in lengths_px:
        if not any(math.isclose(length_px, other, rel_tol=SAME_LENGTH_TOLERANCE, abs_tol=2) for other in kept):
            kept.append(float(length_px))
    return tuple(kept)


def _cut_out_bar(pixels: Any, box: Box, extent: Extent) -> np.ndarray:
    area = box.grow(4 + box.columns // 20, 4 + box.columns // 10, pixels.shape)
    zoom = _CUTOUT_COLUMNS / area.columns
    interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_NEAREST_EXACT
    size = _CUTOUT_COLUMNS, max(1, round(zoom * area.rows))
    cutout = cv2.resize(to_rgb(to_preview8(pixels[area.window])), size, interpolation=interpolation)
    for column in (extent.start, extent.stop):
        cutout[np.arange(len(cutout)) % 8 < 5, min(int(zoom * (column - area.left)), _CUTOUT_COLUMNS - 1)] = (
            _MARK_COLOUR
        )
    return cutout
