"""The intervals of specimens with few fields, and the components beyond sampling."""

import datetime
import math

import numpy as np
import pytest
from pytest import approx

import nital
from nital.io.calibration.objectives import Objective
from nital.io.calibration.scale import Scale
from nital.measure.estimate import Estimate, compute_wilson_interval
from nital.measure.grain_number import convert_density_to_g
from nital.results.limits import Limit, check_limit
from nital.results.pooling import pool_estimates
from nital.results.quantity import Quantity
from nital.results.schema import ImageResult
from nital.results.uncertainty import add_uncertainties, compute_budget
from nital.runs.fields import Adjustment

DENSITY = Quantity("q", "Grains", "per mm²", aggregation="ratio")
FRACTION = Quantity("q", "Pearlite", "%", aggregation="area")
LENGTH = Quantity("q", "Thickness", "µm")


def pool(quantity, estimates):
    fields = [ImageResult(image="a", width=1, height=1, estimates={"q": one}) for one in estimates]
    return pool_estimates(quantity, fields)[0]


def estimate_fraction(percent, sample_count):
    return Estimate(value=percent, interval=compute_wilson_interval(percent / 100, sample_count))


def test_two_fields_that_agree_give_a_usable_interval():
    densities = [2 ** (g - 1) / 0.064516 for g in (7.58, 7.80)]
    g = pool(DENSITY, [Estimate.from_ratio(200, 200 / one, 200) for one in densities]).convert(convert_density_to_g)
    assert 7 < g.interval[0] < 7.58 and 7.80 < g.interval[1] < 8.4
    low, high = pool(FRACTION, [estimate_fraction(percent, 60) for percent in (45, 54)]).interval
    assert 32 < low < 45 and 54 < high < 67


def test_two_fields_that_plainly_differ_keep_a_wide_interval():
    low, high = pool(FRACTION, [estimate_fraction(percent, 2000) for percent in (30, 60)]).interval
    assert low < 5 and high > 95


@pytest.mark.parametrize("deviation", [0, 0.1, 0.3])
@pytest.mark.parametrize("field_count", [2, 3, 5])
def test_coverage_holds_where_fields_truly_differ(field_count, deviation):
    generator = np.random.default_rng(field_count)
    means = 150 * np.exp(generator.normal(-(deviation**2) / 2, deviation, (1000, field_count)))
    pooled = [pool(DENSITY, [Estimate.from_ratio(n, 1, n) for n in row]) for row in generator.poisson(means).tolist()]
    assert np.mean([low <= 150 <= high for low, high in (one.interval for one in pooled)]) >= 0.93


def test_length_includes_the_optics_however_many_fields_there_are():
    field = add_uncertainties([LENGTH], {"q": Estimate(value=9.995, interval=(9.745, 10.245))}, 0.5)["q"]
    assert field.interval == approx((9.995 - math.hypot(0.25, 0.8), 9.995 + math.hypot(0.25, 0.8)))
    specimen = pool(LENGTH, [field] * 100)
    assert specimen.interval == approx((9.195, 10.795), abs=0.001)
    assert [check_limit("q", Limit(min=end), specimen).verdict for end in (9.7, 9.1)] == ["inconclusive", "pass"]


@pytest.mark.parametrize(("pixel_size_um", "expected"), [(0.2, 0.8), (3, 3), (0.005, 0.08)])
def test_resolution_follows_coarse_pixels_and_electron_images(pixel_size_um, expected):
    largest = Quantity("q", "Largest", "µm", aggregation="max")
    field = add_uncertainties([largest], {"q": Estimate(value=50)}, pixel_size_um)["q"]
    assert pool(largest, [Estimate(value=0), field]).interval == approx((50 - expected, 50 + expected))


def test_optics_do_not_stand_in_for_a_missing_sampling_interval():
    assert add_uncertainties([LENGTH], {"q": Estimate(value=10)}, 0.5)["q"].interval is None


def test_worked_budget():
    length = LENGTH.model_copy(update={"resolution_um": 0})
    found = add_uncertainties([length], {"q": Estimate(value=120, interval=(119.4, 120.6), systematic=0.8)}, 1, 2)["q"]
    expected = {"sampling": 0.3, "method": 0.4, "calibration": 1.2, "resolution": None, "combined": 1.3}
    assert compute_budget(found) == approx(expected | {"expanded": 2.6})
    assert found.interval == approx((117.4, 122.6))


def measure_squares(**calibration):
    squares = np.arange(1, 101).reshape(10, 10).repeat(9, axis=0).repeat(9, axis=1)
    objective = Objective(pixel_size_um=2, width=90, height=90, calibrated=datetime.date(2020, 1, 1), **calibration)
    adjustment = Adjustment(default_scale=Scale(2, objective.describe("10x")))
    return nital.measure_grains(squares, limits=["G>=1"], adjustments=lambda _: adjustment).specimens[0]


def test_one_percent_of_the_scale_moves_g_by_0_029():
    assert measure_squares(uncertainty_percent=1).estimates["g_planimetric"].calibration == approx(0.029, abs=5e-4)


def test_expired_calibration_rules_out_a_pass():
    assert measure_squares(expires=datetime.date.max).verdict == "pass"
    assert "expired on 2021-01-01" in measure_squares(expires=datetime.date(2021, 1, 1)).cause
