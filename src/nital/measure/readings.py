"""Statistics of repeated readings in one field."""

import math

import numpy as np

from nital.measure.estimate import Estimate, get_t_quantile


def estimate_mean(readings: np.ndarray, min_half_width: float = 0, group_count: int | None = None) -> Estimate:
    """The mean with the interval t s / sqrt(n), which is at least `min_half_width` on each side.

    Neighbouring readings along a surface are correlated: with `group_count`, n counts that many consecutive groups.
    """
    mean, count = float(readings.mean()), min(group_count or len(readings), len(readings))
    interval = None
    if count > 1:
        deviation = np.std([group.mean() for group in np.array_split(readings, count)], ddof=1)
        half_width = max(get_t_quantile(count - 1) * float(deviation) / math.sqrt(count), min_half_width)
        interval = mean - half_width, mean + half_width
    return Estimate(value=mean, interval=interval, count=len(readings))
