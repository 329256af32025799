"""Which pixels of a grain count as its rim, and which as particles."""

import numpy as np
from pydantic import Field

from nital.parallel import call_concurrently
from nital.segmentation.threshold.grains import threshold_impurities
from nital.settings import Settings


class FeatureSettings(Settings):
    """In pixels at the model's pixel size."""

    rim_px: int = Field(
        default=2, ge=0, le=100, description="Width of the dark boundary left out of a grain's grey values."
    )
    impurity_window_px: int = Field(default=15, ge=3, le=255, description="Window of the particle threshold.")
    impurity_offset: float = Field(default=30, ge=0, le=255, description="Grey levels by which a particle is darker.")

    @staticmethod
    def for_grain_size(size_px: float) -> FeatureSettings:
        window = int(np.clip(size_px / 4, 7, 101)) | 1
        thinnest_rim = 2 if size_px > 20 else 1  # the lens blurs even the finest line
        return FeatureSettings(rim_px=int(np.clip(round(size_px / 30), thinnest_rim, 10)), impurity_window_px=window)

    @property
    def margin(self) -> int:
        return max(self.rim_px + 1, self._wide_window_px // 2)

    @property
    def _wide_window_px(self) -> int:
        return min(5 * self.impurity_window_px, 255)

    def find_impurities(self, grey: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
        """The impurity image. A particle that fills the window is found in a wider one, if it is twice as dark.

        Excluded pixels count as black, so that a white scale bar makes no particles beside it.
        """
        grey = grey if valid is None else grey * valid
        narrow, wide = call_concurrently(
            lambda: threshold_impurities(grey, self.impurity_window_px, self.impurity_offset),
            lambda: threshold_impurities(grey, self._wide_window_px, 2 * self.impurity_offset),
        )
        found = narrow | wide
        return found if valid is None else found & valid
