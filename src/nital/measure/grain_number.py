"""The grain size number G of ASTM E112, and its ISO 643 counterpart."""

import math
from collections.abc import Mapping

from nital.measure.estimate import Estimate

SQUARE_INCH_AT_100X_UM2 = 64516
INTERCEPT_AT_G0_UM = 320


def convert_density_to_g(grains_per_mm2: float) -> float:
    """G is such that a square inch at 100x holds 2^(G-1) grains."""
    return convert_area_to_g(1e6 / grains_per_mm2)


def convert_area_to_g(mean_area_um2: float) -> float:
    return 1 + math.log2(SQUARE_INCH_AT_100X_UM2 / mean_area_um2)


def convert_intercept_to_g(mean_intercept_um: float) -> float:
    return 2 * math.log2(INTERCEPT_AT_G0_UM / mean_intercept_um)


def convert_density_to_iso(grains_per_mm2: float) -> float:
    """ISO 643's index: a square millimetre holds 8 x 2^G grains."""
    return math.log2(grains_per_mm2) - 3


def derive_grain_numbers(estimates: Mapping[str, Estimate]) -> dict[str, Estimate]:
    """G by each method, for a field or a specimen. The measurements are pooled first, so G is never averaged."""
    conversions = {
        "g_planimetric": ("grains_per_mm2", convert_density_to_g),
        "g_iso": ("grains_per_mm2", convert_density_to_iso),
        "g_intercept": ("heyn_intercept_um", convert_intercept_to_g),
        "g_abrams": ("abrams_intercept_um", convert_intercept_to_g),
        "g_largest": ("largest_area_um2", convert_area_to_g),
    }
    return {
        key: estimates[source].convert(function)
        for key, (source, function) in conversions.items()
        if source in estimates
    }


def count_planimetric(inside: int, cut: int, corners: int = 0) -> float:
    """Whole grains count 1 and cut ones 1/2 (Jeffries); each corner of a rectangle adds 1/4 (Saltykov).

    `cut` leaves out the grains that lie on the corners.
    """
    return inside + cut / 2 + corners / 4
