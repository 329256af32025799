import cv2
import numpy as np
import pytest

from nital.image.micrograph import Micrograph
from nital.measure.quality import Quality, check_image_quality


def test_blur_and_clipping_are_flagged(voronoi):
    sharp = (
        np.random.default_rng(0)
        .integers(60, 200, voronoi.max() + 1, np.uint8)[voronoi[:150, :150]]
        .repeat(3, 0)
        .repeat(3, 1)
    )
    flat = Micrograph(np.full((3, 3), 9, np.uint8))
    assert check_image_quality(Micrograph(sharp)) == check_image_quality(flat) == Quality()
    blurred = cv2.GaussianBlur(sharp, (0, 0), 4)
    assert "blurred" in check_image_quality(Micrograph(blurred, pixel_size_um=0.5)).shortfalls[0]
    assert check_image_quality(Micrograph(blurred, pixel_size_um=0.05)) == Quality()  # at the diffraction limit
    bright = cv2.add(sharp, 100)
    assert "clipped to white" in check_image_quality(Micrograph(bright)).warnings[0]
    assert check_image_quality(Micrograph(bright, valid=bright < 255)) == Quality()


def draw_spots(seed, count=40, level=190, radius=4):
    generator = np.random.default_rng(seed)
    image = np.full((240, 320), level, np.uint8)
    for x, y in generator.integers(10, (310, 230), (count, 2)).tolist():
        cv2.circle(image, (x, y), radius, 30, -1)
    return image


def add_noise(image, seed=0):
    return (image + np.random.default_rng(seed).normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8)


def add_glare(image):
    image[:, :150] = 255
    return image


@pytest.fixture
def judge(spot_analysis):
    def run(images, limit="spots_per_mm2<=2000"):
        reading = {"keep_mount": True}
        return spot_analysis["run_spots"](images, pixel_size_um=1, limits=[limit], reading=reading)

    return run


@pytest.mark.parametrize(
    ("image", "cause", "has_number"),
    [
        (add_noise(np.full((240, 320), 255)), "saturated white", False),
        (add_noise(np.zeros((240, 320))) // 3, "black", False),
        (add_noise(cv2.GaussianBlur(draw_spots(9, radius=7), (0, 0), 4)), "blurred", True),
        (add_noise(cv2.GaussianBlur(draw_spots(9), (0, 0), 6)), "blurred", False),
        (cv2.add(add_noise(draw_spots(9)), 100), "Most of the image is saturated", True),
        (add_glare(add_noise(draw_spots(9))), "large area is saturated", True),
    ],
    ids=["white", "black", "blurred", "blurred away", "overexposed", "glare"],
)
def test_one_field_that_cannot_be_seen_into_rules_out_a_pass_but_not_a_fail(judge, image, cause, has_number):
    sound = [add_noise(draw_spots(seed), seed) for seed in range(6)]
    assert judge(sound).specimens[0].verdict == "pass"
    result = judge([*sound, image])
    assert result.specimens[0].verdict == "inconclusive" and cause in result.specimens[0].cause
    assert (result.images[-1].spot_count is not None) == has_number
    assert judge([*sound, image], "spots_per_mm2<=50").specimens[0].verdict == "fail"


def test_clean_fields_pass_only_beside_one_that_shows_detail(judge):
    clean = [add_noise(draw_spots(seed, count=0), seed) for seed in range(4)]
    assert "No field shows any detail" in judge(clean).specimens[0].cause
    assert judge([*clean, add_noise(draw_spots(9, count=1))]).specimens[0].verdict == "pass"


def test_blank_fields_do_not_dilute_a_failure(judge):
    fields = [add_noise(draw_spots(seed, count=40 * (seed < 5)), seed) for seed in range(20)]
    assert "Without the fields that show no detail" in judge(fields, "spots_per_mm2<=400").specimens[0].cause


def test_metal_may_clip_while_its_particles_stay_dark(judge):
    assert judge([add_noise(draw_spots(seed, level=255), seed) for seed in range(6)]).specimens[0].verdict == "pass"
