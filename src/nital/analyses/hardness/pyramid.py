"""The grey image at every octave, without a tester's coloured marks."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

_MIN_LEVEL_PX = 24
_MIN_MARK_CHROMA = 22


@dataclass(frozen=True, eq=False)
class Pyramid:
    """Pixel (x, y) of `levels[n]` lies at (x, y) * 2**n of the image. Values are float32 from 0 to 255."""

    levels: list[np.ndarray]

    @staticmethod
    def build(pixels: np.ndarray) -> Pyramid:
        """From 8-bit grey or RGB."""
        levels: list[np.ndarray] = [_remove_marks(pixels).astype(np.float32)]
        while min(levels[-1].shape) >= 2 * _MIN_LEVEL_PX:
            levels.append(cv2.pyrDown(levels[-1]))
        return Pyramid(levels)

    def select_level(self, step_px: float) -> tuple[np.ndarray, int]:
        """The coarsest level whose pixels are no larger than `step_px`, and their size."""
        index = min(max(0, math.floor(math.log2(step_px))), len(self.levels) - 1)
        return self.levels[index], 2**index


def _remove_marks(pixels: np.ndarray) -> np.ndarray:
    """Luminance, in which thin coloured lines take the median of their surroundings."""
    if pixels.ndim == 2:
        return pixels
    grey, red, blue = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
    deviation = cv2.max(*(cv2.absdiff(channel, cv2.blur(channel, (9, 9))) for channel in (red, blue)))
    is_mark = deviation >= _MIN_MARK_CHROMA
    return np.where(is_mark, cv2.medianBlur(grey, 5), grey) if is_mark.any() else grey
