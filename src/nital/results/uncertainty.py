"""The uncertainty budget: sampling, method, calibration and resolution, combined in quadrature as in the GUM."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from nital.measure.estimate import Estimate, Interval
from nital.results.quantity import Quantity

COVERAGE_FACTOR = 2
"""From a standard uncertainty to the half-width of a 95% interval."""
MAX_RESOLUTION_PX = 16  # finer pixels than this implies are not a light microscope's


def add_uncertainties(
    quantities: Sequence[Quantity],
    estimates: Mapping[str, Estimate],
    pixel_size_um: float | None,
    scale_uncertainty_percent: float | None = None,
) -> dict[str, Estimate]:
    """A field's estimates, with intervals that hold the whole budget. `scale_uncertainty_percent` is expanded."""
    by_key = {quantity.key: quantity for quantity in quantities}
    completed = {}
    for key, estimate in estimates.items():
        quantity = by_key[key]
        if estimate.number and pixel_size_um:
            calibration = abs(estimate.number * quantity.scale_exponent) * (scale_uncertainty_percent or 0) / 100
            resolution = estimate.resolution or _compute_resolution(quantity, pixel_size_um)
            if calibration or resolution:
                estimate = replace(estimate, calibration=calibration or None, resolution=resolution or None)
        completed[key] = combine_uncertainties(quantity, estimate)
    return completed


def _compute_resolution(quantity: Quantity, pixel_size_um: float) -> float:
    if not quantity.resolution_um:
        return 0
    resolution_um = min(max(quantity.resolution_um, pixel_size_um), MAX_RESOLUTION_PX * pixel_size_um)
    return resolution_um / (1000 if quantity.unit == "mm" else 1)


def combine_uncertainties(quantity: Quantity, estimate: Estimate) -> Estimate:
    """`estimate.interval` is that of sampling alone. It moves to `sampling` if the budget has other components."""
    value, others = estimate.number, math.hypot(*(part or 0 for part in _list_other_components(estimate)))
    # The optics say nothing about how far a mean of one reading lies from the specimen's.
    lacks_sampling = quantity.is_average and not estimate.interval and not estimate.systematic
    if value is None or not others or lacks_sampling:
        return clip_interval(quantity, estimate)
    below, above = (math.hypot(margin, others) for margin in get_margins(value, estimate.interval))
    combined = replace(estimate, interval=(value - below, value + above), sampling=estimate.interval or (value, value))
    return clip_interval(quantity, combined)


def _list_other_components(estimate: Estimate) -> tuple[float | None, ...]:
    return estimate.systematic, estimate.calibration, estimate.resolution


def get_margins(value: float | None, interval: Interval | None) -> tuple[float, float]:
    """How far the interval reaches below and above the value. An unbounded side takes the size of the value."""
    if interval is None or value is None:
        return 0, 0
    below, above = (abs(value if end is None else end - value) for end in interval)
    return below, above


def clip_interval(quantity: Quantity, estimate: Estimate) -> Estimate:
    if estimate.interval is None:
        return estimate
    (low, high), (lowest, highest) = estimate.interval, quantity.bounds
    low = low if low is None or lowest is None else max(low, lowest)
    high = high if high is None or highest is None else min(high, highest)
    return replace(estimate, interval=(low, high))


def compute_budget(estimate: Estimate) -> dict[str, float | None]:
    """Standard uncertainties by component, None where one was not evaluated, then "combined" and "expanded".

    Of an asymmetric sampling interval, the wider side counts.

    >>> found = Estimate(value=120, interval=(119.4, 120.6), systematic=0.8, calibration=2.4)
    >>> [round(compute_budget(found)[name], 2) for name in ("combined", "expanded")]
    [1.3, 2.6]
    """
    sampling = max(get_margins(estimate.number, estimate.sampling or estimate.interval))
    half_widths = [part or None for part in (sampling, *_list_other_components(estimate))]
    expanded = math.hypot(*filter(None, half_widths)) or None
    names = "sampling", "method", "calibration", "resolution", "combined"
    standard = {
        name: part and part / COVERAGE_FACTOR for name, part in zip(names, [*half_widths, expanded], strict=True)
    }
    return standard | {"expanded": expanded}
