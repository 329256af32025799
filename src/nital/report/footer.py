"""The strip beneath a picture, with its legend and scale bar."""

import functools
import importlib.util
import math
import threading
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nital.report.palette import INK, Colour

type Legend = Sequence[tuple[str, Colour]]
MIN_FOOTER_WIDTH_PX = 480
font_lock = threading.Lock()  # FreeType faces are not thread-safe


def add_footer(
    picture: np.ndarray, legend: Legend, pixel_size_um: float | None, note: str = "", step: float = 1
) -> np.ndarray:
    """The picture over a white strip with the legend and a scale bar, so that none of the specimen is hidden.

    One pixel of the picture is `step` of the image.
    """
    width = max(picture.shape[1], MIN_FOOTER_WIDTH_PX)
    size = max(12, width // 55)
    with font_lock:
        footer = _draw_footer(width, size, legend, _choose_scale_bar(picture.shape[1], pixel_size_um, step), note)
    padded = cv2.copyMakeBorder(
        picture, 0, len(footer), 0, width - picture.shape[1], cv2.BORDER_CONSTANT, value=(255,) * 3
    )
    padded[len(picture) :] = footer
    return padded


def _choose_scale_bar(width_px: int, pixel_size_um: float | None, step: float) -> tuple[int, str]:
    """The longest round length within a fifth of the width."""
    longest = width_px / 5 * step * (pixel_size_um or 1)
    decade = 10.0 ** math.floor(math.log10(longest))
    length = max(digit * decade for digit in (1, 2, 5) if digit * decade <= longest * (1 + 1e-9))
    if pixel_size_um is None:
        return round(length / step), f"{length:g} px"
    text = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm" if length >= 1 else f"{length * 1000:g} nm"
    return round(length / pixel_size_um / step), text


def _draw_footer(width: int, size: int, legend: Legend, bar: tuple[int, str], note: str) -> np.ndarray:
    font, line = load_font(size), round(1.7 * size)
    bar_px, bar_text = bar
    bar_left = width - size - bar_px
    max_x = bar_left - font.getlength(bar_text) - size
    entries: list[tuple[str, Colour | None]] = [*legend, *([(note, None)] if note else [])]
    positions, x, row = [], size * 0.6, 0
    for name, colour in entries:
        entry_width = font.getlength(" ".join(name.split())) + (1.3 * size if colour else 0)
        if x + entry_width > max_x and x > size:
            x, row = size * 0.6, row + 1
        positions.append((x, (row + 0.6) * line))
        x += entry_width + 1.2 * size
    footer = Image.new("RGB", (width, round((row + 1.2) * line)), "white")
    draw = ImageDraw.Draw(footer)
    for (name, colour), (x, y) in zip(entries, positions, strict=True):
        if colour:
            draw.rectangle((x, y - 0.45 * size, x + 0.9 * size, y + 0.45 * size), colour, INK)
        draw.text((x + (1.3 * size if colour else 0), y), " ".join(name.split()), INK, font, "lm")
    y = 0.6 * line
    if bar_px:
        draw.rectangle((bar_left, y - size / 6, bar_left + bar_px - 1, y + size / 6), INK)
    draw.text((bar_left - size / 2, y), bar_text, INK, font, "rm")
    return np.asarray(footer)


def get_font_directory() -> Path:
    """Of Matplotlib's DejaVu Sans, which has µ and accents. It is found without the cost of importing Matplotlib."""
    spec = importlib.util.find_spec("matplotlib")
    assert spec and spec.origin
    return Path(spec.origin).parent / "mpl-data/fonts/ttf"


@functools.lru_cache(8)
def load_font(size: int) -> ImageFont.FreeTypeFont:
    with (get_font_directory() / "DejaVuSans.ttf").open("rb") as file:
        return ImageFont.truetype(file, size, layout_engine=ImageFont.Layout.BASIC)
