"""A mirrored, re-toned and resized copy of an image, against which an automatic result is checked."""

from fractions import Fraction
from functools import partial

import cv2
import numpy as np

from nital.errors import NotMeasurableError
from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, get_full_window

GAMMA = 1.3
ZOOM = Fraction(4, 5)
UNSTABLE = (
    "The automatic result is not stable: on a mirrored, re-toned and resized copy of the image, {}. "
    "Teach it with a few clicks."
)

_TONE_CURVE = np.rint(255 * np.linspace(0, 1, 256) ** GAMMA).astype(np.uint8)


def perturb_image(image: Micrograph, zoom: Fraction = ZOOM) -> Micrograph:
    """The copy, in 8 bits and without the info bar. It is lazy if the image is."""
    rows, columns = image.shape[0] - image.info_bar_rows, image.shape[1]
    shape = rows // zoom.denominator * zoom.numerator, columns // zoom.denominator * zoom.numerator
    if not min(shape):
        raise NotMeasurableError(f"The image is too small: {columns} x {rows} pixels.")
    pixels = LazyArray(
        (*shape, *image.pixels.shape[2:]), np.dtype(np.uint8), partial(_read_copy, image, zoom, shape, False)
    )
    valid = LazyArray(shape, np.dtype(bool), partial(_read_copy, image, zoom, shape, True))
    is_lazy = isinstance(image.pixels, LazyArray)
    return Micrograph(
        pixels if is_lazy else pixels.read(get_full_window(shape)),
        255.0,
        image.id,
        image.pixel_size_um and image.pixel_size_um / float(zoom),
        valid=None if image.valid is None else valid if is_lazy else valid.read(get_full_window(shape)),
    )


def _read_copy(image: Micrograph, zoom: Fraction, shape: tuple[int, int], is_mask: bool, window: Window) -> np.ndarray:
    mirrored = window[0], slice(shape[1] - window[1].stop, shape[1] - window[1].start)
    blocks = [(part.start // zoom.numerator, -(-part.stop // zoom.numerator)) for part in mirrored]
    rows, columns = (slice(first * zoom.denominator, last * zoom.denominator) for first, last in blocks)
    part = image.read_window((rows, columns))
    values = part.valid.astype(np.uint8) * 255 if is_mask else part.to_uint8()
    size = [(last - first) * zoom.numerator for first, last in blocks[::-1]]
    values = cv2.resize(values, size, interpolation=cv2.INTER_AREA)
    top, left = (side.start % zoom.numerator for side in mirrored)
    values = cv2.flip(values[top:, left:][: window[0].stop - window[0].start, : window[1].stop - window[1].start], 1)
    return values == 255 if is_mask else cv2.LUT(values, _TONE_CURVE)
