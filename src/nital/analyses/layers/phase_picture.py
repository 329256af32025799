"""A phase model's classes as a picture in which the interfaces can be traced."""

from dataclasses import replace
from functools import partial

import numpy as np

from nital.errors import NitalError
from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, get_full_window
from nital.report.palette import build_label_palette
from nital.segmentation.phase_map import PhasePlan, plan_phases, segment_tile
from nital.segmentation.phase_model import PhaseModel
from nital.text import fold_name

MOUNT_NAMES = "mount", "resin", "gap"


def paint_phases(image: Micrograph, model: PhaseModel) -> Micrograph:
    """Classes in `MOUNT_NAMES` are dark, as resin is, and each other class has a bright colour of its own."""
    is_mount = np.array([False, *(fold_name(name) in MOUNT_NAMES for name in model.classes)])
    if not is_mount.any():
        raise NitalError(f"model needs a class named mount; its classes are {', '.join(model.classes)}.")
    palette = np.where(is_mount[:, None], 20, 110 + build_label_palette(len(model.classes)) // 2).astype(np.uint8)
    paint = partial(_paint_window, image, plan_phases(image, model), palette)
    is_lazy = isinstance(image.pixels, LazyArray)
    pixels = LazyArray((*image.shape, 3), palette.dtype, paint) if is_lazy else paint(get_full_window(image.shape))
    return replace(image, pixels=pixels, white_level=255)


def _paint_window(image: Micrograph, plan: PhasePlan, palette: np.ndarray, window: Window) -> np.ndarray:
    return palette[segment_tile(image, plan, window).labels]
