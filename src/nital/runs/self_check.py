"""The comparison of an automatic result with that of a perturbed copy of its image."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nital.errors import NotMeasurableError
from nital.image.perturbation import UNSTABLE
from nital.measure.estimate import Estimate
from nital.results.quantity import Quantity

type Tolerance = tuple[float, float]
"""Relative and absolute; the larger applies."""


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
            # A value that is noisy anyway may move within its sampling interval.
            low, high = estimates[key].interval or (None, None)
            is_stable = abs(value - copy_value) <= max(relative * abs(value), absolute) or (
                low is not None and high is not None and low <= copy_value <= high
            )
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
