"""Detecting an image that is brighter or darker than a model's training images.

Brightness alone cannot show it, because good fields are brighter than bad ones: an overexposed bad field would pass.
So it is compared with the brightness expected from the field's particle content, which exposure hardly changes.
"""

from collections.abc import Sequence

import numpy as np

from nital.analyses.grade.grading.features import GrainFeatures
from nital.settings import Settings

_MIN_FIELDS_FOR_SLOPE = 8
_TOLERANCE = 0.03  # beyond the training images' own range


class Exposure(Settings):
    """In the training images, log brightness less `slope` times impurity percentage ran from `low` to `high`.

    The slope holds only within their range of impurity, `impurity_percent`.
    """

    slope: float
    low: float
    high: float
    impurity_percent: tuple[float, float]

    @staticmethod
    def from_fields(fields: Sequence[GrainFeatures]) -> Exposure:
        impurity, brightness = np.array([_measure_levels(field) for field in fields]).T
        can_fit = len(fields) >= _MIN_FIELDS_FOR_SLOPE and np.ptp(impurity) > 0.1
        slope = float(np.polyfit(impurity, brightness, 1)[0]) if can_fit else 0.0
        residual = brightness - slope * impurity
        return Exposure(
            slope=slope,
            low=float(residual.min()),
            high=float(residual.max()),
            impurity_percent=(impurity.min(), impurity.max()),
        )

    def check_field(self, field: GrainFeatures) -> tuple[str, ...]:
        impurity, brightness = _measure_levels(field)
        residual = brightness - self.slope * np.clip(impurity, *self.impurity_percent)
        if self.low - _TOLERANCE <= residual <= self.high + _TOLERANCE:
            return ()
        change = np.expm1(np.clip(residual - (self.low + self.high) / 2, -10, 10))
        return (
            f"The exposure is unlike the training images': the grains are about {abs(change):.0%} "
            f"{'brighter' if change > 0 else 'darker'} than expected. The features use absolute grey values, so the "
            "grade may be wrong. Check the lamp, the exposure and the etch.",
        )


def _measure_levels(field: GrainFeatures) -> tuple[float, float]:
    impurity = np.average(field["impurities_percentage"], weights=field.areas_px)
    return float(impurity), float(np.log1p(np.average(field["grayscale_ave_back"], weights=field.areas_px)))
