"""The check of an automatic result against that of a mirrored, re-toned and resized copy of its image."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from nital.errors import NotMeasurableError
from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, get_full_window
from nital.measure.estimate import Estimate
from nital.results.quantity import Quantity

GAMMA = 1.3
SOURCE_BLOCK_PX, COPY_BLOCK_PX = 5, 4
"""The copy's size is their ratio."""
UNSTABLE = "The automatic result is not stable: on a mirrored, re-toned and resized copy of the image, {}."

type Tolerance = tuple[float, float]
"""Relative and absolute; the larger applies."""

_TONE_CURVE = np.rint(255 * np.linspace(0, 1, 256) ** GAMMA).astype(np.uint8)


def perturb_image(image: Micrograph) -> Micrograph:
    """The copy, in 8 bits and without the info bar. It is lazy if the image is."""
    rows, columns = image.shape[0] - image.info_bar_rows, image.shape[1]
    shape = rows // SOURCE_BLOCK_PX * COPY_BLOCK_PX, columns // SOURCE_BLOCK_PX * COPY_BLOCK_PX
    if not min(shape):
        raise NotMeasurableError(f"The image is too small: {columns} x {rows} pixels.")
    pixels = LazyArray((*shape, *image.pixels.shape[2:]), np.dtype(np.uint8), partial(_read_copy, image, shape, False))
    valid = LazyArray(shape, np.dtype(bool), partial(_read_copy, image, shape, True))
    is_lazy = isinstance(image.pixels, LazyArray)
    return Micrograph(
        pixels if is_lazy else pixels.read(get_full_window(shape)),
        255.0,
        image.id,
        image.pixel_size_um and image.pixel_size_um * SOURCE_BLOCK_PX / COPY_BLOCK_PX,
        valid=None if image.valid is None else valid if is_lazy else valid.read(get_full_window(shape)),
    )


def _read_copy(image: Micrograph, shape: tuple[int, int], is_mask: bool, window: Window) -> np.ndarray:
    mirrored = window[0], slice(shape[1] - window[1].stop, shape[1] - window[1].start)
    blocks = [(part.start // COPY_BLOCK_PX, -(-part.stop // COPY_BLOCK_PX)) for part in mirrored]
    rows, columns = (slice(first * SOURCE_BLOCK_PX, last * SOURCE_BLOCK_PX) for first, last in blocks)
    part = image.read_window((rows, columns))
    values = part.valid.astype(np.uint8) * 255 if is_mask else part.to_uint8()
    size = [(last - first) * COPY_BLOCK_PX for first, last in blocks[::-1]]
    values = cv2.resize(values, size, interpolation=cv2.INTER_AREA)
    top, left = (side.start % COPY_BLOCK_PX for side in mirrored)
    values = cv2.flip(values[top:, left:][: window[0].stop - window[0].start, : window[1].stop - window[1].start], 1)
    return values == 255 if is_mask else cv2.LUT(values, _TONE_CURVE)


def compare_estimates(
    quantities: Mapping[str, Quantity],
    tolerances: Mapping[str, Tolerance],
    estimates: Mapping[str, Estimate],
    copy_estimates: Mapping[str, Estimate],
) -> dict[str, float]:
    """How far each average moved. Raises `NotMeasurableError` if a quantity in `tolerances` moved beyond its own."""
    for key, (relative, absolute) in tolerances.items():
        value, copy_value = (one.get(key, Estimate()).value for one in (estimates, copy_estimates))
        if isinstance(value, int | float) and isinstance(copy_value, int | float):
            is_stable = abs(value - copy_value) <= max(relative * abs(value), absolute)
        else:
            is_stable = value == copy_value
        if not is_stable:
            raise NotMeasurableError(UNSTABLE.format(f"the result for “{quantities[key].label}” changes"))
    return {
        key: abs(estimate.number - copy_number)
        for key, estimate in estimates.items()
        if quantities[key].aggregation in ("mean", "area", "ratio")
        and estimate.number is not None
        and (copy_number := copy_estimates.get(key, Estimate()).number) is not None
    }


def add_method_errors(estimates: Mapping[str, Estimate], errors: Mapping[str, float]) -> dict[str, Estimate]:
    """In quadrature with each estimate's own `systematic`."""
    return {
        key: replace(one, systematic=float(np.hypot(one.systematic or 0, errors[key]))) if errors.get(key) else one
        for key, one in estimates.items()
    }
