import numpy as np
import pytest
from pytest import approx

import nital
from nital.analyses.inclusions.definition import run_inclusions
from nital.analyses.inclusions.severity import SEVERITY_LIMITS, compute_continuous_severity, rate_severity
from nital.runs import mosaic
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment
from nital.simulate.particles import simulate_inclusions, simulate_iron

from .particle_scenes import CAMERAS, Scene, click_roles, make_lazy

GREY = 125


def rate_image(image, **options):
    """The severities that are not 0."""
    field = run_inclusions(image, **options).images[0]
    assert field.cause is None
    return {name: severity for name, severity in field.severities.items() if severity}


def draw_bars(width=3, grey=GREY, angle_deg=0, **options):
    scene = Scene(710, 710, **options)
    for x, y in (200, 150), (480, 330), (300, 560):
        scene.add_bar(x, y + 0.5 * (width % 2), 100, width, angle_deg, grey)
    return scene


def draw_disc_line(pitch, angle_deg=0, diameter=5):
    scene, heading = Scene(710, 710), np.array([np.cos(np.radians(angle_deg)), -np.sin(np.radians(angle_deg))])
    for index in range(-2, 3):
        scene.add_ellipse(*(350.5 + index * pitch * heading), diameter / 2)
    return scene


def scatter_discs(scene, count, left=0):
    for index in range(count):
        scene.add_ellipse(left + 100.5 + 230 * (index % 3), 80.5 + 65 * index, 2.5)
    return scene


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("standard", ["astm-e45", "iso-4967"])
def test_reference_scenes_get_their_ratings(camera, standard):
    for scene, expected in (
        (draw_bars(), {"A thin": 1.5}),
        (draw_bars(6), {"A heavy": 1.5}),
        (draw_bars(grey=30), {"C thin": 1.5}),
        (draw_disc_line(25), {"B thin": 1}),
        (draw_disc_line(50), {"D thin": 1}),
        (Scene(710, 710), {}),
    ):
        assert rate_image(scene.render(**CAMERAS[camera]), standard=standard) == expected


@pytest.mark.parametrize("angle_deg", [0, 30, 90, -60])
def test_rolling_direction_is_found(angle_deg):
    field = run_inclusions(draw_bars(angle_deg=angle_deg, samples=3).render(0.8, 3)).images[0]
    assert abs((field.rolling_direction_deg - angle_deg + 90) % 180 - 90) < 1
    assert field.continuous_severities["A thin"] == approx(1.62, abs=0.02)
    assert rate_image(draw_disc_line(25, angle_deg).render(0.8, 3)) == {"B thin": 1}


def test_given_rolling_direction_decides_the_stringers():
    assert rate_image(draw_disc_line(25).render(), rolling_direction=90) == {"D thin": 1}


def test_stringer_length_includes_its_gaps():
    objects = run_inclusions(draw_disc_line(25).render(1, 3)).to_dataframe("objects")
    assert objects["stringer_length_um"].tolist() == approx([105] * 5, abs=1)


@pytest.mark.parametrize("is_one_image", [False, True])
def test_method_d_counts_fields_by_severity(is_one_image):
    scenes = [scatter_discs(Scene(710, 710), 9), scatter_discs(Scene(710, 710), 3)]
    if is_one_image:
        scenes = [scatter_discs(scatter_discs(Scene(1420, 710), 9), 3, left=710)]
    specimen = run_inclusions([scene.render(1, 3) for scene in scenes], method="D").specimens[0]
    assert specimen.severities["D thin"] == 1.5
    assert {key: count for key, count in specimen.field_counts["D thin"].items() if count} == {"0.5": 1, "1.5": 1}


def test_worst_field_is_shifted_and_lengths_are_clipped(tmp_path):
    scene = Scene(2130, 710).add_bar(710, 200.5, 400, 3, grey=GREY).add_bar(1500, 500, 1000, 8)
    field = run_inclusions(scene.render(0.8, 3), tmp_path).images[0]
    assert (field.severities["A thin"], field.severities["C heavy"]) == (1.5, 2.5)
    assert [(one["type"], round(one["length_um"], -1)) for one in field.oversize] == [("C", 1000)]
    report = (tmp_path / "report.html").read_text()
    assert "C heavy 2.5" in report and "158.5" in report  # the worst field, and the missing area


def test_large_globule_is_ds_for_iso_and_oversize_for_e45():
    image = Scene(710, 710).add_ellipse(300, 300, 15).render(1, 3)
    assert rate_image(image, standard="iso-4967") == {"DS": 1.5}
    assert rate_image(image) == {"D heavy": 0.5} and run_inclusions(image).images[0].oversize_count == 1


def test_scratches_and_narrow_particles_are_not_rated():
    scene = draw_bars(pixel_size_um=0.5).add_bar(355, 355, 1200, 2.5, 55, 110).add_bar(400, 650, 150, 1, grey=GREY)
    assert rate_image(scene.render(0.8, 3)) == {"A thin": 1.5}


@pytest.mark.parametrize("blur_px", [0, 0.7, 1])
def test_blur_does_not_widen_a_line_into_the_thin_series(blur_px):
    assert rate_image(draw_bars(width=1, grey=40).render(blur_px, 3)) == {}


def test_reclassified_particle_changes_type():
    adjustment = Adjustment(corrections=(Correction(tool="reclassify", points=((200, 150),), value="C"),))
    assert rate_image(draw_bars().render(), adjustments=lambda _: adjustment) == {"A thin": 1, "C thin": 1}


def test_severity_table_rounds_down_and_matches_the_curves():
    assert rate_severity(0, np.array([36.9, 37, 260.9, 261, 9999])).tolist() == [0, 0.5, 1, 1.5, 5]
    for kind, limits in enumerate(SEVERITY_LIMITS[:4]):
        assert [compute_continuous_severity(kind, one) for one in limits] == approx(np.arange(1, 11) / 2, rel=0.02)


def test_unsuitable_images_get_a_cause_and_no_number():
    steel = nital.simulate_steel((400, 500), treatment="air-cooled").pixels
    for pixels, pixel_size_um, expected in (
        (steel, 1, "etched"),
        (simulate_iron((400, 500), graphite_percent=5).pixels, 1, "graphite"),
        (draw_bars().render().pixels, None, "scale"),
    ):
        field = run_inclusions(pixels, pixel_size_um=pixel_size_um).images[0]
        assert expected in field.cause and field.severities is None


def test_mosaic_matches_the_simulated_truth(monkeypatch, tmp_path):
    monkeypatch.setattr(mosaic, "TILE_PX", 256)
    monkeypatch.setattr(mosaic, "MAX_TILE_FACTOR", 1)
    simulated = simulate_inclusions(unevenness=0.12)
    field = run_inclusions(make_lazy(nital.Micrograph(simulated.pixels, pixel_size_um=1)), tmp_path).images[0]
    for kind, name in enumerate("ABCD"):
        expected = compute_continuous_severity(kind, simulated.truth[name])
        assert field.continuous_severities[f"{name} thin"] == approx(expected, rel=0.05)


@pytest.mark.parametrize(("count", "astm_um", "iso_um"), [(2, 30, 90), (3, 150, 150)])
def test_e45_joins_silicates_from_three(count, astm_um, iso_um):
    scene = Scene(710, 710)
    for index in range(count):
        scene.add_bar(200 + 60 * index, 300.5, 30, 3)
    for standard, expected in ("astm-e45", astm_um), ("iso-4967", iso_um):
        objects = run_inclusions(scene.render(), standard=standard).to_dataframe("objects")
        assert objects["stringer_length_um"].tolist() == approx([expected] * count, abs=1.5)


def test_compact_particles_are_neither_a_nor_c():
    scene = Scene(710, 710).add_bar(500, 100.5, 18, 3).add_bar(500.5, 100, 3, 12)  # a cross
    for index in range(4):
        scene.add_ellipse(100 + 25 * index, 400, 4, grey=GREY)
    objects = run_inclusions(scene.render(), rolling_direction=0).to_dataframe("objects")
    assert objects["aspect_ratio"].max() < 2 and objects["type"].tolist() == ["D", *"BBBB"]


@pytest.mark.parametrize("angle_deg", [90, 60])
def test_no_stringer_runs_across_the_rolling_direction(angle_deg):
    assert rate_image(draw_disc_line(10, angle_deg).render(), rolling_direction=0) == {"D thin": 1}


def test_rolling_direction_is_that_of_the_specimen():
    rolled = [draw_bars(angle_deg=90).render(0.8, 3), draw_bars(4, angle_deg=90).render(0.8, 3)]
    field = run_inclusions([*rolled, draw_disc_line(25).render(0.8, 3)]).images[2]
    assert abs(field.rolling_direction_deg) == approx(90, abs=1)
    assert (field.severities["B thin"], field.severities["D thin"]) == (0, 1)


def test_thin_particles_are_reported():
    field = run_inclusions(draw_bars(width=1, grey=40).render(0.7, 3)).images[0]
    assert field.too_thin_count == 3 and any("Too thin to rate" in warning for warning in field.warnings)


def test_type_near_the_grey_limit_has_an_interval_until_the_limit_is_set():
    image = draw_bars(6, grey=97).render(0.8, 3)  # 46% of the metal
    field = run_inclusions(image).images[0]
    assert field.severities["A heavy"] == 1.5 and field.estimates["c_heavy"].interval == (0, 1.5)
    assert field.charts[-1].markers == {"sulphide_brightness": 42}
    field = run_inclusions(image, sulphide_brightness=55).images[0]
    assert field.severities["C heavy"] == 1.5 and field.estimates["c_heavy"].interval is None


def test_clicks_teach_the_grey_limit():
    scene = draw_bars(6, grey=110).add_bar(300, 50, 150, 6, grey=150).add_bar(300, 660, 150, 6, grey=150)
    clicks = click_roles(sulphide=[(300, 50)], oxide=[(200, 150)], matrix=[(600, 600), (50, 400)])
    assert rate_image(scene.render(0.8, 3)) == {"A heavy": 2}
    assert rate_image(scene.render(0.8, 3), adjustments=clicks) == {"A heavy": 1.5, "C heavy": 1.5}


def test_certificate_gets_the_method_oversize_inclusions_and_field_counts():
    result = run_inclusions(Scene(710, 710).add_ellipse(300, 300, 15).render(1, 3), method="D")
    oversize, counts = result.tables
    assert result.standard == "ASTM E45, method D" and oversize.rows[0][1] == "D"
    assert oversize.rows[0][3] == approx(30, abs=0.5) and counts.rows[-1][1:4] == ["D heavy", 0, 1]
