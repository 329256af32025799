"""A phase model's materials as a picture in which the interfaces can be traced."""

from dataclasses import replace
from functools import partial

import numpy as np

from nital.image.lazy import map_pixels
from nital.image.micrograph import Micrograph
from nital.report.palette import build_label_palette
from nital.segmentation.class_map import MOUNT, ClassMap

MOUNT_NAMES = MOUNT, "resin", "gap"


def paint_phases(image: Micrograph, class_map: ClassMap) -> Micrograph:
    """The mount is dark, as resin is, and each other class has a bright colour of its own."""
    is_mount = np.array([False, *(role == MOUNT for role in class_map.roles)])
    palette = np.where(is_mount[:, None], 20, 110 + build_label_palette(len(class_map.roles)) // 2).astype(np.uint8)
    return replace(image, pixels=map_pixels(partial(np.take, palette, axis=0), class_map.labels), white_level=255)
