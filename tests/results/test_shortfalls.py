"""What was left out, set aside or counted twice never helps a pass."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from pytest import approx

import nital
from nital.measure.estimate import Estimate
from nital.results.limits import Limit, check_limit
from nital.results.quantity import Quantity
from nital.results.schema import Failure, ImageResult
from nital.results.specimens import summarise_specimens

MAIN = Quantity("main", "Main", headline=True, min_field_count=3)


def make_field(value=5, cause=None, **values):
    estimate = Estimate(value=value, interval=(value - 0.1, value + 0.1))
    estimates = {"main": Estimate(value=value, interval=estimate.interval, cause=cause), "variant": estimate}
    return ImageResult(image="a", specimen="s", width=1, height=1, estimates=estimates, **values)


def summarise(fields, limited="main", variant=None, left_out=(), **hooks):
    rules = {
        "quantities": [MAIN, Quantity("variant", "Variant", **variant or {})],
        "derive": lambda found, _: {"variant": found["main"]},
        "select_fields": lambda _, fields: fields,
        "judge": lambda _: (None, None),
        "check_requirements": lambda _: (),
    }
    limits = {limited: Limit(max=10)} if limited else {}
    return summarise_specimens(SimpleNamespace(**rules | hooks), fields, limits, left_out=left_out)


@pytest.mark.parametrize(
    ("variant", "verdict"),
    [
        ({}, "inconclusive"),
        ({"aggregation": "derived", "headline": True}, "inconclusive"),
        ({"headline": True, "sampled_as": "main"}, "inconclusive"),
        ({"headline": True}, "pass"),
        ({"sampled_as": "variant"}, "pass"),
    ],
)
def test_variant_of_a_quantity_needs_its_sampling(variant, verdict):
    assert summarise([make_field()], "variant", variant)[0].verdict == verdict
    assert summarise([make_field()] * 3, "variant", variant)[0].verdict == "pass"


def test_variant_inherits_the_causes_of_its_source():
    fields = [make_field(), make_field(), make_field(cause="One face is bare.")]
    assert summarise(fields, "variant", {"sampled_as": "main"})[0].cause == "One face is bare."


@pytest.mark.parametrize(("value", "verdict"), [(5, "inconclusive"), (20, "fail")])
def test_shortfall_of_a_field_rules_out_a_pass_on_limits_requirements_and_grades(value, verdict):
    fields = [make_field(value)] * 2 + [make_field(value, shortfalls=["A cavity reaches the frame."])]
    for arguments in (
        {},
        {"limited": None, "check_requirements": lambda found: [check_limit("main", Limit(max=10), found["main"])]},
        {"limited": None, "judge": lambda found: ("pass" if found["main"].value < 10 else "fail", None)},
    ):
        (specimen,) = summarise(fields, **arguments)
        assert specimen.verdict == verdict and "In 1 of 3 fields: A cavity reaches the frame." in specimen.shortfalls


@pytest.mark.parametrize(("value", "verdict"), [(6, "pass"), (50, "inconclusive")])
def test_fields_that_are_set_aside_must_not_contradict_a_pass(value, verdict):
    (specimen,) = summarise([make_field()] * 3 + [make_field(value)], select_fields=lambda _, fields: fields[:3])
    assert (specimen.main, specimen.verdict) == (5, verdict)


def test_specimen_whose_images_were_all_left_out_stays_in_the_results():
    left_out = [Failure(image="b", cause="Left out.", specimen=name) for name in ("s", "other")]
    assert [one.verdict for one in summarise([make_field()] * 3, left_out=left_out)] == ["pass", "inconclusive"]
    assert [one.verdict for one in summarise([make_field()] * 3, None, left_out=left_out)] == [None, None]


def draw_texture(seed, shape=(300, 900)):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), 4)
    return np.where(noise > 0.04, 60, 190).astype(np.uint8)


def photograph(scene, seed):
    generator = np.random.default_rng(seed)
    return (scene * generator.uniform(0.85, 1.15) + generator.normal(0, 4, scene.shape)).astype(np.uint8)


@pytest.fixture(scope="module")
def run_fractions():
    model = nital.train_phases(photograph(draw_texture(0), 0), method="threshold")
    return lambda images, **options: nital.run_phases(images, model, reading={"keep_mount": True}, **options)


def test_overlapping_crops_count_as_their_union(run_fractions):
    scene = draw_texture(1)
    crops = [photograph(scene[:, left : left + 500], left) for left in range(0, 500, 100)]
    whole, result = run_fractions(photograph(scene, 0)).specimens[0], run_fractions(crops)
    assert sum(field.weight for field in result.images) == approx(900 / 500, rel=0.01)
    widths = [np.ptp(one.fraction_intervals_percent["dark"]) for one in (whole, result.specimens[0])]
    assert widths[1] >= 0.9 * widths[0]
    assert "landmarks" not in result.model_dump_json()


def test_crop_of_a_larger_field_adds_no_area(run_fractions):
    scene = draw_texture(2, (400, 700))
    result = run_fractions([photograph(scene, 0), photograph(scene[51:351, 133:533], 1)])
    assert sum(field.weight * field.area_px for field in result.images) == approx(scene.size, rel=0.01)


def test_overlap_is_found_in_label_images():
    labels = 1 + (draw_texture(3) > 100)
    assert [one.weight for one in nital.measure_phases([labels[:, :400], labels[:, 200:600]]).images] == [0.75] * 2


def test_adjoining_fields_and_dust_on_the_sensor_are_no_overlap(run_fractions):
    fields = [photograph(part, seed) for seed in range(4) for part in np.hsplit(draw_texture(seed), 3)]
    for field in fields:
        for x, y in np.random.default_rng(0).integers(20, 280, (12, 2)).tolist():
            cv2.circle(field, (x, y), 3, 0, -1)
    assert {field.weight for field in run_fractions(fields).images} == {1}


def test_overlap_of_real_tiles_is_found(data, spot_analysis):
    tiles = [data / "real/tiles" / name for name in ("014.jpg", "015.jpg")]  # 363 of their 968 rows are shared
    result = spot_analysis["run_spots"](tiles, reading={"keep_mount": True})
    assert [field.weight for field in result.images] == approx([1 - 363 / 968 / 2] * 2, abs=0.01)
