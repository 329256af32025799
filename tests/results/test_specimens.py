from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from pytest import approx

import nital
from nital.measure.estimate import Estimate, get_t_quantile
from nital.measure.grain_number import derive_grain_numbers
from nital.results.quantity import Quantity
from nital.results.schema import ImageResult
from nital.results.specimens import summarise_specimen
from nital.results.uncertainty import combine_uncertainties
from nital.runs.fields import Adjustment


def pool(key, estimates, pixel_sizes=None):
    fields = [
        ImageResult(image="a", width=1, height=1, pixel_size_um=size, estimates={key: estimate})
        for estimate, size in zip(estimates, pixel_sizes or [1] * len(estimates), strict=True)
    ]
    rules = SimpleNamespace(
        quantities=[Quantity(key, key)],
        derive=lambda found, _: derive_grain_numbers(found),
        select_fields=lambda _, fields: fields,
        check_requirements=lambda _: (),
        judge=lambda _: (None, None),
    )
    return summarise_specimen("s", fields, rules, {})


def draw_discs(count, side=400, radius=4, seed=0):
    """Label 2 in `count` of 100 cells, and 1 elsewhere."""
    cell = side // 10
    y, x = np.indices((side, side))
    is_used = np.random.default_rng(seed).permutation(100) < count
    return 1 + ((np.hypot(y % cell - cell / 2, x % cell - cell / 2) < radius) & is_used[y // cell * 10 + x // cell])


def measure(images, **options):
    return nital.measure_phases(images, classes=["metal", "dark"], pixel_size_um=1, **options)


def test_student_s_t():
    assert [get_t_quantile(n - 1) for n in (2, 3, 5, 30)] == approx([12.706, 4.303, 2.776, 2.045], abs=1e-3)


def test_worked_intercepts():
    specimen = pool("heyn_intercept_um", [Estimate(value=value) for value in (30, 32, 28, 35, 31)])
    found, g = specimen.statistics["heyn_intercept_um"], specimen.estimates["g_intercept"]
    spread = found.standard_deviation, found.half_width, found.relative_accuracy_percent
    assert spread == approx((2.5884, 3.214, 10.30), abs=2e-3)
    assert (g.value, *g.interval) == approx((6.717, 6.434, 7.031), abs=1e-3)
    assert found.more_fields_needed == 1


def test_g_is_never_averaged():
    g = pool("heyn_intercept_um", [Estimate(value=20), Estimate(value=60)]).estimates["g_intercept"]
    assert g.value == approx(6)
    assert g.interval[1] is None  # the intercept's interval reaches zero


def test_worked_fractions():
    specimen = pool("p", [Estimate(value=value) for value in (10, 20, 15, 25, 30)])
    found = specimen.statistics["p"]
    assert (found.half_width, found.relative_accuracy_percent, 5 + found.more_fields_needed) == approx(
        (9.816, 49.08, 63), abs=5e-3
    )
    assert specimen.p_interval == approx((10.184, 29.816), abs=1e-3)


@pytest.mark.parametrize(("field_count", "expected"), [(1, (18, 24)), (4, (19, 22))])
def test_interval_is_never_narrower_than_the_sampling_error_within_fields(field_count, expected):
    assert pool("p", [Estimate(value=20, interval=(18, 24))] * field_count).p_interval == approx(expected)


def test_systematic_error_does_not_shrink_with_more_fields():
    field = combine_uncertainties(Quantity("p", "p"), Estimate(value=20, interval=(10, 30), systematic=3))
    assert field.interval == approx((20 - 109**0.5, 20 + 109**0.5))
    assert pool("p", [field] * 100).p_interval == approx((20 - 10**0.5, 20 + 10**0.5))


@pytest.mark.parametrize("sizes", [(1, 2), (1, None)])
def test_mixed_pixel_sizes_are_flagged(sizes):
    estimates = [Estimate(value=20), Estimate(value=21)]
    assert "Mixed pixel sizes" in pool("p", estimates, sizes).warnings[0]
    assert pool("p", estimates).warnings == []


def test_nodularity_comes_from_pooled_areas():
    nodules, flake = draw_discs(9, radius=15), np.ones((400, 400), int)
    flake[100:103, 100:165] = 2
    expected = 100 * (nodules == 2).sum() / ((nodules == 2).sum() + 195)
    specimen = measure([nodules, flake], measure={"graphite": "dark"}).specimens[0]
    assert specimen.nodularity_percent == specimen.statistics["nodularity_percent"].mean == approx(expected)
    assert expected == approx(97, abs=0.1)


def test_ratios_come_from_pooled_sums_and_maxima_are_maxima():
    fields = [draw_discs(100), draw_discs(1, radius=8), draw_discs(0)]
    chord_count = sum(np.count_nonzero(np.diff(field, axis=0) > 0) for field in fields)
    found = measure(fields).specimens[0].phases["dark"]
    assert found.mean_free_path_um == approx(sum((field == 1).sum() for field in fields) / chord_count, rel=0.01)
    assert found.band_spacing_um == approx(3 * 400**2 / chord_count, rel=0.01)
    assert found.largest_area_um2 == (fields[1] == 2).sum()


def test_fractions_are_weighted_by_counted_area():
    assert measure([np.ones((30, 30), int), np.full((10, 10), 2)]).specimens[0].fractions_percent["dark"] == approx(10)


@pytest.mark.parametrize("copy_name", ["a - Copy.png", "a.tif", "a.jpg"])
def test_copy_of_a_field_counts_once(copy_name, tmp_path):
    image = Image.fromarray(np.where(draw_discs(40, radius=14) == 2, 50, 200).astype(np.uint8))
    image.save(tmp_path / "a.png")
    model = nital.train_phases(tmp_path, method="threshold")
    alone = nital.run_phases(tmp_path, model).specimens[0]
    image.save(tmp_path / copy_name)
    limit = f"dark<={alone.fractions_percent['dark'] + 0.5:.2f}"
    result = nital.run_phases(tmp_path, model, limits=[limit])
    assert sum(bool(field.duplicate_of) for field in result.images) == 1
    assert result.specimens[0].fraction_intervals_percent["dark"] == approx(
        alone.fraction_intervals_percent["dark"], rel=0.02
    )
    assert result.specimens[0].verdict == "inconclusive"


def test_unreadable_fields_rule_out_a_pass_but_not_a_fail(tmp_path):
    for name in "lot/1.png", "lot/2.png", "lot/3.png", "other/1.png":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"broken")
    Image.fromarray(draw_discs(50).astype(np.uint8)).save(tmp_path / "lot/4.png")
    lot, other = measure(tmp_path, limits=["dark<=50"]).specimens
    assert (lot.verdict, other.verdict) == ("inconclusive", "inconclusive")
    assert "3 of 4 fields failed" in lot.cause
    assert measure(tmp_path, limits=["dark>=50"]).specimens[0].verdict == "fail"


@pytest.mark.parametrize(
    ("counts", "verdict", "cause"),
    [
        ([1], "inconclusive", "500 graphite particles"),
        ([96, 97, 98, 99], "inconclusive", "5 fields"),
        (range(94, 100), "pass", ""),
    ],
)
def test_nodularity_needs_its_sampling_minimums(counts, verdict, cause):
    fields = [draw_discs(count, radius=12) for count in counts]
    specimen = measure(fields, measure={"graphite": "dark"}, limits=["nodularity>=90"]).specimens[0]
    assert (specimen.nodularity_percent, specimen.verdict) == (100, verdict)
    assert cause in (specimen.cause or "") and specimen.nodularity_percent_interval[0] < 100


def test_field_without_a_scale_rules_out_a_pass_on_g():
    squares = np.arange(1, 101).reshape(10, 10).repeat(9, axis=0).repeat(9, axis=1)
    adjustment = Adjustment(pixel_size_um=1)
    result = nital.measure_grains(
        [squares, squares.T], limits=["G>=1"], adjustments=lambda ref: adjustment if ref.id == "image-1" else None
    )
    assert result.specimens[0].verdict == "inconclusive" and "had no scale" in result.specimens[0].cause


def test_directories_of_one_name_stay_separate_specimens(tmp_path):
    for lot, count in ("lot1", 5), ("lot2", 95):
        (tmp_path / lot / "images").mkdir(parents=True)
        Image.fromarray(draw_discs(count, radius=15).astype(np.uint8)).save(tmp_path / lot / "images" / f"{lot}.png")
    result = measure([tmp_path / "lot1/images", tmp_path / "lot2/images"], limits=["dark<=20"])
    assert [(one.specimen, one.verdict) for one in result.specimens] == [
        ("lot1/images", "pass"),
        ("lot2/images", "fail"),
    ]


def test_mean_without_an_interval_cannot_pass():
    check = measure(draw_discs(50), limits=["dark degree_of_orientation<=0.5"]).specimens[0].limits[0]
    assert check.verdict == "inconclusive" and "no interval" in check.cause
