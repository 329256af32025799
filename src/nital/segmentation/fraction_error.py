"""A phase model's own error in an area fraction, which more fields do not reduce."""

from dataclasses import dataclass

import numpy as np

from nital.learning.validation import Scores

UNDECIDED_ERROR_POINTS = 25
"""From this half-width on, the labels do not decide the fraction of a class."""

_MIN_REFERENCE_PERCENT = 0.5


@dataclass(frozen=True)
class FractionError:
    """Per class: a half-width in percentage points, which holds at the training images' `reference_percents`."""

    half_widths: tuple[float, ...]
    reference_percents: tuple[float, ...]

    @staticmethod
    def from_scores(scores: Scores) -> FractionError:
        """The larger of each class's missed and falsely claimed shares, which need not cancel in another field."""
        confusion = 100 * np.array(scores.confusion) / np.sum(scores.confusion)
        half_widths = np.maximum(confusion.sum(0), confusion.sum(1)) - confusion.diagonal()
        return FractionError(tuple(half_widths.tolist()), tuple(confusion.sum(1).tolist()))

    def compute_half_width(self, class_index: int, percent: float) -> float:
        """Scaled to a field's own `percent`: errors need both the class and its complement to be present.

        An undecided class keeps its whole half-width, because `percent` may then be wrong altogether.
        """
        field, reference = np.clip(
            [percent, self.reference_percents[class_index]], _MIN_REFERENCE_PERCENT, 100 - _MIN_REFERENCE_PERCENT
        )
        half_width = self.half_widths[class_index]
        scale = float(np.sqrt(field * (100 - field) / (reference * (100 - reference))))
        return half_width * max(scale, min(1, half_width / UNDECIDED_ERROR_POINTS) ** 2)
