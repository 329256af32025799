"""Lines with labels, such as dimensions, drawn at a size that is legible when the whole picture is printed."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw

from nital.report.footer import font_lock, load_font
from nital.report.palette import INK, Colour

_LINES_PER_PICTURE = 42  # half a page wide, this gives text of about 6 pt
_LABEL_WEIGHT = 20  # covering a label is this much worse than covering a line
_MIN_FONT_PX = 11
_SHIFT = 4  # OpenCV takes coordinates in sixteenths of a pixel


@dataclass(frozen=True, eq=False)
class Annotation:
    """Coordinates are x and y, with pixel centres at whole numbers.

    `paths` are drawn in full and `guides` thinly; a path of one point is a dot. `label` stands near `anchor`. In the
    app, the `handles` of the drawing `name` can be dragged. No label covers the polygon `keeps_clear`.
    """

    paths: Sequence[np.ndarray]
    colour: Colour
    guides: Sequence[np.ndarray] = ()
    label: str = ""
    anchor: tuple[float, float] = (0, 0)
    name: str = ""
    handles: Sequence[Sequence[float]] = ()
    keeps_clear: np.ndarray | None = None


def draw_annotations(
    picture: np.ndarray, annotations: Sequence[Annotation], origin: Sequence[int], step: int, shape: tuple[int, int]
) -> np.ndarray:
    """`picture` shows every `step`-th pixel, from `origin` (x, y), of an image of `shape`."""
    size = max(1, _get_font_px(shape) // step)
    width = max(1, size // 8)
    for is_rim in True, False:
        for annotation in annotations:
            for paths, own_width in (annotation.guides, (width + 1) // 2), (annotation.paths, width):
                for path in paths:
                    points = np.rint((np.vstack([path[:1], path]) - origin) / step * 2**_SHIFT).astype(np.int32)
                    thickness = (3 * own_width + 2 if len(path) == 1 else own_width) + is_rim * max(2, width)
                    colour = INK if is_rim else annotation.colour
                    cv2.polylines(picture, [points], False, colour, thickness, cv2.LINE_AA, _SHIFT)
    canvas, offset = Image.fromarray(picture), np.divide(origin, step)
    draw = ImageDraw.Draw(canvas)
    labelled = [
        (one, box / step - offset)
        for one, box in zip(annotations, place_labels(annotations, shape), strict=True)
        if one.label
    ]
    for annotation, box in labelled:
        draw.line([tuple(np.divide(annotation.anchor, step) - offset), tuple(box.mean(0))], "white", (width + 1) // 2)
    with font_lock:
        for annotation, box in labelled:
            draw.rounded_rectangle(box.ravel().tolist(), size // 4, INK)
            draw.text(tuple(box.mean(0)), annotation.label, "white", load_font(size), "mm")
    return np.array(canvas)


def place_labels(annotations: Sequence[Annotation], shape: tuple[int, int]) -> list[np.ndarray]:
    """Each label's corners in the image: near its anchor, within the frame, and clear of lines and other labels."""
    size, frame = _get_font_px(shape), np.array(shape[::-1])
    cell = size / 2
    occupancy = np.zeros((frame[::-1] / cell).astype(int) + 2, np.float32)
    for annotation in annotations:
        paths = [np.rint(path / cell).astype(np.int32) for path in annotation.paths]
        cv2.polylines(occupancy, paths, False, [1], 2)
        if annotation.keeps_clear is not None:
            cv2.fillPoly(occupancy, [np.rint(annotation.keeps_clear / cell).astype(np.int32)], [1])
    boxes = []
    for annotation in annotations:
        if not annotation.label:
            boxes.append(np.array([annotation.anchor] * 2))
            continue
        with font_lock:
            extent = np.array([load_font(_MIN_FONT_PX).getlength(annotation.label) / _MIN_FONT_PX + 0.8, 1.4]) * size
        width, height = np.ceil(extent / cell).astype(int)
        covered = cv2.boxFilter(occupancy, -1, (width, height), anchor=(0, 0), normalize=False)
        corners = np.minimum(
            np.indices(occupancy.shape)[::-1].transpose(1, 2, 0) * cell, np.maximum(frame - extent - 1, 0)
        )
        distances = np.linalg.norm((corners + extent / 2 - annotation.anchor) * [0.6, 1], axis=2) / cell
        is_inside = (np.indices(occupancy.shape).transpose(1, 2, 0)[..., ::-1] * cell <= corners + cell).all(2)
        row, column = np.unravel_index(np.where(is_inside, distances + 2 * covered, np.inf).argmin(), occupancy.shape)
        occupancy[row : row + height, column : column + width] = _LABEL_WEIGHT
        boxes.append(np.array([corners[row, column], corners[row, column] + extent]))
    return boxes


def _get_font_px(shape: tuple[int, int]) -> int:
    return max(_MIN_FONT_PX, max(shape) // _LINES_PER_PICTURE)
