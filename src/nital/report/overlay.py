"""Labels drawn over the micrograph."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from nital.image.micrograph import Micrograph, to_rgb
from nital.image.tiles import Window
from nital.kernels import compile_kernel
from nital.measure.bands import Labels
from nital.report.annotations import Annotation, draw_annotations
from nital.report.footer import Legend
from nital.report.palette import BOUNDARY, EXCLUDED, INK, Colour, build_label_palette, get_class_colours

MAX_SIDE_PX = 4096


@dataclass(frozen=True, eq=False)
class Overlay:
    """How to draw `labels`. `fill[n]` is the uint8 RGB of label n, and `outline` the colour of the boundaries.

    Label 0 is hatched as excluded, unless `counted` is given and non-zero there. With `has_background`, label 0 is
    specimen and is left as it is. `lines` are drawn on top: (n, 2) arrays of x and y, each with its colour. A line
    that is too short to be seen is a dot. `annotations` come last, at a size that suits the whole picture.
    """

    labels: Labels
    legend: Legend = ()
    fill: np.ndarray | None = None
    opacity: float = 0.45
    outline: Colour | None = None
    counted: Labels | None = None
    has_background: bool = False
    lines: Sequence[tuple[np.ndarray, Colour]] = ()
    annotations: Sequence[Annotation] = ()

    def paint(self, image: Micrograph, window: Window = np.s_[:, :], step: int = 1, line_px: int = 1) -> np.ndarray:
        """uint8 RGB of every `step`-th pixel of that window."""
        pixels = image.read_window(window).read_window(np.s_[::step, ::step]).to_uint8()
        picture = np.array(pixels, order="C") if image.is_colour else to_rgb(pixels)
        labels = np.require(self.labels[window][::step, ::step], np.int32, ["C", "W"])
        if self.counted is not None:
            labels = np.where(self.counted[window][::step, ::step], labels, np.int32(-1))
        fill = np.zeros((0, 3), np.uint8) if self.fill is None else np.require(self.fill, np.uint8, ["C", "W"])
        lowest = int(self.counted is None and not self.has_background)
        colours = np.array([self.outline or INK, EXCLUDED], np.uint8)
        outline_px = line_px if self.outline else 0
        _paint_labels(
            picture, labels, lowest, int(self.has_background), fill, round(256 * self.opacity), colours, outline_px
        )
        origin = [window[1].start or 0, window[0].start or 0]
        for points, colour in self.lines:
            path = np.rint((np.vstack([points[:1], points]) - origin) / step).astype(np.int32)
            is_dot = np.ptp(path, axis=0).max() <= line_px
            cv2.polylines(picture, [path], False, colour, 3 + 3 * line_px if is_dot else line_px, cv2.LINE_AA)
        if self.annotations:
            return draw_annotations(picture, self.annotations, origin, step, image.shape)
        return picture


def build_phase_overlay(labels: Labels, percents: Mapping[str, float], opacity: float = 0.45) -> Overlay:
    names = [f"{name} {percent:.1f}%" for name, percent in percents.items()]
    return Overlay(
        labels, list(zip(names, get_class_colours(len(names)), strict=True)), build_label_palette(len(names)), opacity
    )


def build_grain_overlay(labels: Labels, counted: Labels | None = None) -> Overlay:
    return Overlay(labels, [("grain boundary", BOUNDARY)], outline=BOUNDARY, counted=counted)


def build_object_overlay(
    labels: Labels, valid: Labels | None, numbers: np.ndarray, class_indices: np.ndarray, class_names: Sequence[str]
) -> Overlay:
    """Separate objects on the specimen, each coloured by its index into `class_names`."""
    colours = get_class_colours(len(class_names))
    fill = np.zeros((int(numbers.max(initial=0)) + 1, 3), np.uint8)
    fill[numbers] = np.array(colours, np.uint8)[class_indices]
    legend = list(zip(class_names, colours, strict=True))
    return Overlay(labels, legend, fill, opacity=0.65, counted=valid, has_background=True)


def get_preview_step(shape: tuple[int, ...]) -> int:
    """Pictures show every so-many-th pixel of a very large image."""
    return math.ceil(max(shape[:2]) / MAX_SIDE_PX)


def get_line_width_px(shape: tuple[int, ...]) -> int:
    """Wide enough to be seen when the picture is shown whole."""
    return 1 + max(shape[:2]) // get_preview_step(shape) // 1500


@compile_kernel
def _paint_labels(
    picture: np.ndarray,
    labels: np.ndarray,
    lowest: int,
    first_filled: int,
    fill: np.ndarray,
    weight: int,
    colours: np.ndarray,
    line: int,
) -> None:
    """Labels below `lowest` are hatched in `colours[1]`; outlines `line` pixels wide are in `colours[0]`."""
    rows, columns = labels.shape
    back, forth = line // 2, (line + 1) // 2
    is_outline = np.zeros(columns, np.bool_)
    for y in range(rows):
        here, above, below = labels[y], labels[max(y - back, 0)], labels[min(y + forth, rows - 1)]
        for x in range(columns if line else 0):
            # Unsigned, so numba omits the test for wraparound.
            left, right = np.uint32(max(x - back, 0)), np.uint32(min(x + forth, columns - 1))
            is_outline[x] = (above[x] != below[x]) | (here[left] != here[right])
        for x in range(columns):
            label = here[x]
            if label < lowest:
                is_stripe = (x + y) % 16 < 4
                for c in range(3):
                    picture[y, x, c] = 255 if is_stripe else (picture[y, x, c] + colours[1, c]) >> 1
            elif is_outline[x]:
                for c in range(3):
                    picture[y, x, c] = colours[0, c]
            elif first_filled <= label < len(fill):
                for c in range(3):
                    picture[y, x, c] = (picture[y, x, c] * (256 - weight) + fill[np.uint32(label), c] * weight) >> 8
