"""Label images drawn from geometry."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, get_full_window, get_window_shape

_SHIFT = 4  # OpenCV draws at sixteenths of a pixel


def draw_polygons(image: Micrograph, polygons: Sequence[tuple[int, np.ndarray]]) -> Any:
    """Labels at the image's size, lazy for a mosaic. Each polygon has its label and (n, 2) x and y; later ones win."""
    dtype = np.min_scalar_type(max((number for number, _ in polygons), default=0))
    draw = partial(_draw_window, polygons, dtype)
    is_lazy = isinstance(image.pixels, LazyArray)
    return LazyArray(image.shape, dtype, draw) if is_lazy else draw(get_full_window(image.shape))


def _draw_window(polygons: Sequence[tuple[int, np.ndarray]], dtype: np.dtype, window: Window) -> np.ndarray:
    labels = np.zeros(get_window_shape(window), np.int32 if dtype.itemsize > 2 else dtype)
    for number, points in polygons:
        fixed = np.rint((points - (window[1].start, window[0].start)) * 2**_SHIFT).astype(np.int32)
        cv2.fillPoly(labels, [fixed], number, shift=_SHIFT)
    return labels.astype(dtype, copy=False)
