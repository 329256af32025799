"""Where in an image to look for bars, and what to leave out."""

from dataclasses import dataclass, replace
from typing import Any

import cv2

from nital.image.lazy import LazyArray
from nital.image.tiles import Window
from nital.io.bars.info_bar import find_info_bar
from nital.io.bars.scale_bar import ScaleBar, find_scale_bars
from nital.io.bars.text import Box
from nital.io.depth import to_preview8

MIN_IMAGE_PX = 64
BAND_SHARE = 0.25
PADDING_PX = 4
MOSAIC_CORNER = 1024, 4096


@dataclass(frozen=True)
class Bars:
    """What is known without reading any text."""

    info_bar_rows: int = 0
    scale_bars: tuple[ScaleBar, ...] = ()
    excluded: tuple[Window, ...] = ()


def find_bars(pixels: Any, stated_rows: int | None = None) -> Bars:
    """`stated_rows` is the info bar's height from metadata."""
    rows, columns = pixels.shape[:2]
    info_rows = stated_rows if stated_rows is not None and 0 <= stated_rows < rows else None
    found: list[ScaleBar] = []
    if min(rows, columns) >= MIN_IMAGE_PX:
        if not isinstance(pixels, LazyArray):
            pixels = to_preview8(pixels)
            if info_rows is None:
                info_rows = find_info_bar(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels)
        areas = get_margins(pixels, rows - (info_rows or 0))
        found = [bar for area in areas if area.rows > 8 for bar in _search_area(pixels, area)]
        # Logos and underlines make much shorter lines than the bar.
        found = [bar for bar in found if 2 * bar.length_px > max(other.length_px for other in found)]
    boxes = [box for bar in found for box in bar.boxes] + (
        [Box(rows - info_rows, 0, rows, columns)] if info_rows else []
    )
    return Bars(info_rows or 0, tuple(found), tuple(box.window for box in boxes))


def get_margins(pixels: Any, rows: int) -> list[Box]:
    columns = pixels.shape[1]
    height, spans = min(rows // 2, max(96, int(rows * BAND_SHARE))), [(0, columns)]
    if isinstance(pixels, LazyArray):
        height, reach = min(height, MOSAIC_CORNER[0]), MOSAIC_CORNER[1]
        spans = [(0, reach), (columns - reach, columns)] if columns > 2 * reach else spans
    return [Box(top, left, top + height, right) for top in (rows - height, 0) for left, right in spans]


def _search_area(pixels: Any, area: Box) -> list[ScaleBar]:
    """Edges of the image are padded with grey, so that a bar or a letter may touch them."""
    rows, columns = pixels.shape[:2]
    is_edge = area.top == 0, area.bottom == rows, area.left == 0, area.right == columns
    top, bottom, left, right = (PADDING_PX * edge for edge in is_edge)
    part = to_preview8(pixels[area.window])
    padded = cv2.copyMakeBorder(part, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(128, 128, 128))

    def locate_box(box: Box) -> Box:
        return box.move(area.top - top, area.left - left).grow(0, 0, pixels.shape)

    return [
        replace(bar, line=locate_box(bar.line), boxes=tuple(map(locate_box, bar.boxes)))
        for bar in find_scale_bars(padded, columns)
    ]
