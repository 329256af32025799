"""Welds of exactly known geometry, from label images and from clicks."""

from functools import partial

import numpy as np
import pytest

from nital.analyses.weld.definition import run_weld, train_weld
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment
from tests.analyses.weld_sections import (
    FILLET_CLICKS,
    draw_bead,
    draw_butt,
    draw_fillet,
    draw_spot,
    render_section,
    to_pixels,
)

FLAT_FILLET = {"throat": 96, "convexity": 0, "leg_1": 120, "leg_2": 160, "penetration_1": 30, "penetration_2": 20}
BEAD_CLICKS = {
    "weld": [(-60, -10), (60, -10), (0, -40), (0, 20)],
    "parent": [(-160, -40), (160, -40), (0, -120)],
    "mount": [(-200, 80), (0, 120), (200, 80)],
}


def measure_labels(draw, joint, degrees=0, **options):
    pixels, labels = render_section(draw, degrees)
    return run_weld(pixels, labels=[labels], joint=joint, **{"pixel_size_um": 1} | options)


def make_adjustment(clicks, degrees=0, *edits):
    teach = [
        Correction(tool="teach", points=[p], value=role) for role in clicks for p in to_pixels(clicks[role], degrees)
    ]
    return lambda _: Adjustment(corrections=(*teach, *edits))


def get_lengths(field, expected):
    return {name: getattr(field, f"{name}_um") for name in expected}


@pytest.mark.parametrize("degrees", [0, 30, 200])
@pytest.mark.parametrize(
    ("draw", "joint", "expected"),
    [
        (draw_fillet, "fillet", FLAT_FILLET | {"sheet_thickness": 80}),
        (partial(draw_fillet, bulge=15), "fillet", {"throat": 96, "convexity": 15}),
        (draw_bead, "bead", {"width": 200, "height": 40, "depth": 60}),
        (
            draw_butt,
            "butt",
            {
                "width": 200,
                "root_width": 60,
                "height": 20,
                "root_height": 8,
                "misalignment": 10,
                "undercut": 0,
                "sagging": 0,
                "sheet_thickness": 150,
            },
        ),
        (draw_spot, "spot", {"nugget_diameter": 226.3, "sheet_thickness": 60}),
    ],
)
def test_each_joint_has_its_dimensions_at_any_rotation(draw, joint, expected, degrees):
    (field,) = measure_labels(draw, joint, degrees).images
    assert get_lengths(field, expected) == pytest.approx(expected, abs=1.5, rel=0.01)


def test_a_concave_fillet_has_its_throat_at_the_face():
    (field,) = measure_labels(partial(draw_fillet, bulge=-12), "fillet").images
    assert (field.throat_um, field.convexity_um) == pytest.approx((84.7, 0), abs=1)


def test_the_smaller_of_two_fillets_keeps_a_double_weld_from_passing():
    def draw_double(x, y):
        return np.where(x > 0, draw_fillet(x - 40, y), draw_fillet(2 * (-x - 40), np.where(y > 0, 2 * y, y)))

    (specimen,) = measure_labels(draw_double, "fillet", limits=["throat>=60"]).specimens
    assert (specimen.estimates["min_throat_um"].value, specimen.throat_um) == pytest.approx((48, 72), abs=1)
    assert specimen.verdict == "inconclusive"


def test_a_bead_has_its_area_and_dilution():
    (field,) = measure_labels(draw_bead, "bead", 30).images
    assert (field.area_um2, field.dilution_percent) == pytest.approx((np.pi * 50 * 100, 60), rel=0.01)


def test_limits_are_in_terms_of_the_thinner_sheet_or_of_a_given_one():
    run = partial(measure_labels, draw_spot, "spot", pixel_size_um=20, limits=["nugget_diameter_per_sqrt_t>=4"])
    (specimen,) = run().specimens
    assert (specimen.indentation_1_um, specimen.indentation_2_um) == pytest.approx((240, 120), abs=15)
    assert (specimen.limits[0].value, specimen.verdict) == (pytest.approx(4.526 / 1.2**0.5, rel=0.01), "pass")
    assert run(sheet_thickness_um=1500).specimens[0].verdict == "fail"


@pytest.mark.parametrize(
    ("draw", "joint", "cause"),
    [
        (draw_butt, "fillet", "parallel"),
        (draw_fillet, "butt", "at an angle"),
        (draw_fillet, "bead", "at an angle"),
        (draw_spot, "bead", "does not reach"),
        (draw_bead, "spot", ""),
    ],
)
def test_the_wrong_joint_gives_no_number(draw, joint, cause):
    (field,) = measure_labels(draw, joint).images
    assert cause in field.cause and not field.estimates


def test_a_zone_that_is_cut_by_the_frame_cannot_pass():
    pixels, labels = (one[:390] for one in render_section(draw_bead))
    (specimen,) = run_weld(pixels, labels=[labels], joint="bead", pixel_size_um=1, limits=["depth<=50"]).specimens
    assert specimen.verdict == "inconclusive" and "reaches the frame" in specimen.cause


@pytest.mark.parametrize("degrees", [0, 30])
def test_nine_clicks_measure_a_fillet(degrees):
    pixels, _ = render_section(draw_fillet, degrees)
    (field,) = run_weld(pixels, pixel_size_um=1, adjustments=make_adjustment(FILLET_CLICKS, degrees)).images
    assert get_lengths(field, FLAT_FILLET) == pytest.approx(FLAT_FILLET, abs=1.5, rel=0.02)


def test_a_dimension_is_dragged_or_drawn_by_hand_even_without_clicks():
    run = partial(run_weld, render_section(draw_bead)[0], joint="bead", pixel_size_um=1)
    drag = Correction(tool="move-handle", points=[(350, 409), (350, 430)], name="depth")
    line = Correction(tool="length", points=[(250, 350), (400, 350)], value="width")
    (field,) = run(adjustments=make_adjustment(BEAD_CLICKS, 0, drag, line)).images
    assert (field.depth_um, field.width_um, field.height_um, field.dilution_percent) == pytest.approx(
        (80.5, 150, 40, 60), abs=1
    )
    (field,) = run(adjustments=make_adjustment({}, 0, line)).images
    assert (field.width_um, field.depth_um, field.route) == (150, None, "own readings")


def test_a_model_outlines_another_section_but_cannot_pass_it():
    model = train_weld(render_section(draw_bead)[0], adjustments=make_adjustment(BEAD_CLICKS))
    result = run_weld(
        render_section(draw_bead, 30)[0], model=model, joint="bead", pixel_size_um=1, limits=["depth<=99"]
    )
    assert (result.images[0].depth_um, result.specimens[0].verdict) == (pytest.approx(60, abs=2), "inconclusive")
