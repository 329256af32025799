"""A second phase of flat tone between the grains, such as a heavy alloy's binder, which the network misses."""

from dataclasses import dataclass

import cv2
import numpy as np

from nital.image.masks import open_mask
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window
from nital.segmentation.hybrid.interior import split_otsu

_MIN_SEPARABILITY = 0.75  # shading or grains of many tones give less
_MIN_WIDTH_PX = 5  # at the working zoom; narrower films are grain boundaries
_MIN_FRACTION = 0.02


@dataclass(frozen=True)
class Binder:
    """Its uint8 grey lies more than `min_distance` from the grains' `matrix_grey`, on either side."""

    matrix_grey: float
    min_distance: float

    def mark(self, grey: np.ndarray) -> np.ndarray:
        is_distant = np.abs(cv2.medianBlur(grey, 3) - np.float32(self.matrix_grey)) > self.min_distance
        return open_mask(is_distant, _MIN_WIDTH_PX, cv2.MORPH_ELLIPSE)


def find_binder(view: Micrograph, windows: list[Window]) -> Binder | None:
    """From `windows` of the image at the working zoom. The grains are the majority. None without two distinct tones."""
    parts = [(part.to_grey8(), part.get_valid_mask()) for part in map(view.read_window, windows)]
    values = np.concatenate([cv2.medianBlur(grey, 3)[valid][::5] for grey, valid in parts])
    if not values.size:
        return None
    min_distance, separability = split_otsu(np.abs(values - (matrix_grey := float(np.median(values)))))
    binder = Binder(matrix_grey, min_distance)
    fraction = np.concatenate([binder.mark(grey)[valid] for grey, valid in parts]).mean()
    return binder if separability > _MIN_SEPARABILITY and fraction > _MIN_FRACTION else None
