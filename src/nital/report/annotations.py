"""Lines with labels, such as dimensions, drawn at a size that is legible when the whole picture is printed."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw

from nital.report.footer import font_lock, load_font
from nital.report.palette import INK, Colour

_LINES_PER_PICTURE = 38  # half a page wide, this gives text of about 7 pt
_MIN_FONT_PX = 11
_SHIFT = 4  # OpenCV takes coordinates in sixteenths of a pixel


@dataclass(frozen=True, eq=False)
class Annotation:
    """Coordinates are x and y, with pixel centres at whole numbers.

    `paths` are drawn in full and `guides` thinly; a path of one point is a dot. `label` stands near `anchor`. In the
    app, the `handles` of the drawing `name` can be dragged.
    """

    paths: Sequence[np.ndarray]
    colour: Colour
    guides: Sequence[np.ndarray] = ()
    label: str = ""
    anchor: tuple[float, float] = (0, 0)
    name: str = ""
    handles: Sequence[Sequence[float]] = ()


def draw_annotations(
    picture: np.ndarray, annotations: Sequence[Annotation], origin: Sequence[int], step: int, shape: tuple[int, int]
) -> np.ndarray:
    """`picture` shows every `step`-th pixel, from `origin` (x, y), of an image of `shape`."""
    size = max(_MIN_FONT_PX, max(shape) // step // _LINES_PER_PICTURE)
    width = max(1, size // 8)
    for is_rim in True, False:
        for annotation in annotations:
            for paths, own_width in (annotation.guides, (width + 1) // 2), (annotation.paths, width):
                for path in paths:
                    points = np.rint((np.vstack([path[:1], path]) - origin) / step * 2**_SHIFT).astype(np.int32)
                    thickness = (3 * own_width + 2 if len(path) == 1 else own_width) + is_rim * max(2, width)
                    colour = INK if is_rim else annotation.colour
                    cv2.polylines(picture, [points], False, colour, thickness, cv2.LINE_AA, _SHIFT)
    canvas, boxes = Image.fromarray(picture), list[np.ndarray]()
    draw, offset = ImageDraw.Draw(canvas), np.divide(origin, step)
    with font_lock:
        for annotation in (one for one in annotations if one.label):
            font, anchor = load_font(size), np.divide(annotation.anchor, step)
            extent = np.array([font.getlength(annotation.label) + 0.7 * size, 1.4 * size])
            boxes.append(box := _place_label(anchor, extent, np.divide(shape[::-1], step), boxes))
            centre = tuple(box.mean(0) - offset)
            draw.line([tuple(anchor - offset), centre], annotation.colour, (width + 1) // 2)
            draw.rounded_rectangle((box - offset).ravel().tolist(), size // 4, INK, annotation.colour)
            draw.text(centre, annotation.label, "white", font, "mm")
    return np.array(canvas)


def _place_label(anchor: np.ndarray, extent: np.ndarray, frame: np.ndarray, taken: Sequence[np.ndarray]) -> np.ndarray:
    """The corners of the first box above or below `anchor` that lies in the frame and overlaps none of `taken`."""
    boxes = []
    for rows in (sign * count for count in range(1, 12) for sign in (-1, 1)):
        corner = (anchor - extent / 2 + [0, 1.15 * rows * extent[1]]).clip(0, np.maximum(frame - extent - 1, 0))
        boxes.append(np.array([corner, corner + extent]))
    return next((box for box in boxes if not any(_overlaps(box, other) for other in taken)), boxes[0])


def _overlaps(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((first[0] < second[1]).all() and (second[0] < first[1]).all())
