"""Overlays as transparent PNG images, which the page draws over the micrograph."""

import io
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from PIL import Image

from nital.image.micrograph import Micrograph
from nital.report.overlay import Overlay, get_preview_step
from nital.report.palette import EXCLUDED, Colour, get_class_colours

UNCERTAIN: Colour = (226, 0, 160)

_EXCLUDED_RGBA = (*EXCLUDED, 215)
_TRANSPARENT = (0, 0, 0, 0)
_UNCERTAINTY_STEPS = 16

OVERLAY_OPACITY = 0.8
"""At this opacity on screen, the fills of `encode_overlay` look as they do in the report."""


def encode_phase_overlay(labels: np.ndarray, class_count: int) -> bytes:
    return _encode_indexed(labels, [_EXCLUDED_RGBA, *((*colour, 255) for colour in get_class_colours(class_count))])


def encode_exclusion_overlay(valid: np.ndarray) -> bytes:
    return _encode_indexed(valid.view(np.uint8), [_EXCLUDED_RGBA, _TRANSPARENT])


def encode_uncertainty_overlay(uncertainty: np.ndarray) -> bytes:
    ramp = [(*UNCERTAIN, min(255, step * 24)) for step in range(_UNCERTAINTY_STEPS)]
    return _encode_indexed(uncertainty // (256 // _UNCERTAINTY_STEPS), ramp)


def encode_overlay(overlay: Overlay) -> bytes:
    """The report's overlay without the micrograph, and without the annotations, which the page draws itself.

    Painting it on black and on white gives its colour and alpha.
    """
    shape = overlay.labels.shape
    step = get_preview_step(shape)
    overlay = replace(overlay, opacity=min(1, overlay.opacity / OVERLAY_OPACITY), annotations=())
    on_black, on_white = (
        overlay.paint(Micrograph(np.full(shape, grey, np.uint8)), step=step, line_px=1 + max(shape) // step // 750)
        for grey in (0, 255)
    )
    alpha = cv2.bitwise_not(cv2.extractChannel(cv2.subtract(on_white, on_black), 1))
    red, green, blue = (cv2.divide(channel, alpha, scale=255) for channel in cv2.split(on_black))
    return cv2.imencode(".png", cv2.merge([blue, green, red, alpha]))[1].tobytes()


def _encode_indexed(indices: np.ndarray, colours: Sequence[Sequence[int]]) -> bytes:
    image, buffer = Image.fromarray(indices), io.BytesIO()
    image.putpalette(bytes(np.array(colours, np.uint8)), "RGBA")
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
