import cv2
import numpy as np
import pytest
from pytest import approx

import nital
from nital.analyses.porosity.definition import run_porosity
from nital.errors import NitalError
from nital.runs import mosaic
from nital.simulate.particles import simulate_porosity

from .particle_scenes import CAMERAS, Scene, make_lazy


def draw_coating(above=None, below=None, coating=170):
    """Ten discs of radius 10 in 500 x 200, with a band of 100 for each given grey level."""
    top = 100 * (above is not None)
    scene = Scene(500, top + 200 + 100 * (below is not None), ground=coating)
    for index in range(10):
        scene.add_ellipse(35 + 48 * index, top + 30 + 35 * (index * 2 % 5), 10, grey=25)
    if above is not None:
        scene.grey[:top] = above
    if below is not None:
        scene.grey[top + 200 :] = below
    return scene


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize(
    "bands", [(), (25,), (0, 0), (70,), (250,), (30, 240), (None, 235), (20, 245, 110), (None, 245, 110)], ids=str
)
def test_porosity_leaves_out_mount_and_substrate(camera, bands):
    field = run_porosity(draw_coating(*bands).render(**CAMERAS[camera])).images[0]
    assert field.porosity_percent == approx(3.142, rel=0.04)
    assert field.pore_count == 10 and field.largest_pore_um == approx(20, abs=1.2)


@pytest.mark.parametrize("camera", CAMERAS)
def test_sound_metal_has_no_porosity(camera):
    scene = Scene(600, 500).add_bar(300, 250, 900, 2, 25, grey=60).add_bar(200, 300, 250, 3, -50, grey=40)
    scene.grey[:, :90] = 30
    y, x = np.ogrid[:500, :600]
    scene.grey *= 1 - 0.4 * np.exp(-((x - 450) ** 2 + (y - 380) ** 2) / 800)  # a stain
    field = run_porosity(scene.render(**CAMERAS[camera])).images[0]
    assert (field.porosity_percent, field.pore_count, field.largest_pore_um) == (0, 0, 0)


@pytest.mark.parametrize("shape", [(450, 0, 900, 18, 0), (0, 0, 900, 400, 40)], ids=["strip", "corner"])
def test_small_parts_of_mount_are_not_pores(shape):
    assert run_porosity(Scene(900, 700).add_bar(*shape).render(1, 5, 0.2)).images[0].porosity_percent == 0


def test_grey_particles_need_a_given_brightness():
    image = Scene(300, 300, ground=160).add_ellipse(150, 150, 30, grey=95).render(1, 3)
    assert "--pore-brightness" in run_porosity(image).images[0].cause
    assert run_porosity(image, pore_brightness=72).images[0].porosity_percent == approx(3.142, rel=0.02)


def test_scale_bar_is_not_a_pore():
    pixels = Scene(800, 600).render(blur_px=1, noise=3).pixels
    pixels[560:568, 620:760] = 0
    cv2.putText(pixels, "100 um", (640, 550), cv2.FONT_HERSHEY_SIMPLEX, 0.8, [0], 2)
    assert run_porosity(pixels, pixel_size_um=1).images[0].porosity_percent == 0


def test_large_pore_at_the_frame_is_not_mount():
    field = run_porosity(Scene(500, 400).add_ellipse(0, 0, 120).add_ellipse(300, 400, 80).render(1, 3)).images[0]
    assert field.porosity_percent == approx(100 * np.pi * (120**2 / 4 + 80**2 / 2) / 200_000, rel=0.02)
    assert any("cut" in warning for warning in field.warnings)


def test_field_statistics_follow_e2109():
    def draw_field(percent):
        scene = Scene(500, 400, samples=3)
        for index in range(20 * percent):
            scene.add_ellipse(22 + 41.13 * (index % 12), 20 + 40.07 * (index // 12), np.sqrt(100 / np.pi))
        return scene.render()

    specimen = run_porosity([draw_field(percent) for percent in range(2, 7)], limits=["porosity<=10"]).specimens[0]
    assert specimen.porosity_percent == approx(4, rel=0.02)
    assert specimen.statistics["porosity_percent"].half_width == approx(1.963, rel=0.02)
    assert (specimen.min_porosity_percent, specimen.max_porosity_percent) == approx((2, 6), rel=0.05)
    assert specimen.verdict == "inconclusive" and "5 of the 20 fields" in specimen.cause


@pytest.mark.parametrize("camera", ["mask", "uneven"])
@pytest.mark.parametrize(
    ("key", "verdict"),
    [("%5/Ø1.5/A2/U0.2", "fail"), ("%5/D1,5/A1/U0,2/Z2", "pass"), ("Z2", "fail"), ("%5/H0", "inconclusive")],
)
def test_vdg_key_is_judged(camera, key, verdict):
    scene = Scene(5000, 5000, 10).add_ellipse(1500, 2000, 500).add_ellipse(3000, 2000, 250).add_ellipse(4000, 4000, 50)
    specimen = run_porosity(scene.render(**CAMERAS[camera]), key=key).specimens[0]
    assert specimen.verdict == verdict
    assert specimen.reference_porosity_percent == approx(3.927 if "U" in key else 3.958, abs=0.015)
    assert (specimen.key_diameter_mm, specimen.gap_ratio) == approx((1, 1.5), rel=0.02)


def test_reference_area_lies_on_the_worst_region(tmp_path):
    scene = Scene(900, 200).add_ellipse(100, 100, 20).add_ellipse(600, 70, 20).add_ellipse(720, 130, 20)
    specimen = run_porosity(scene.render(), tmp_path, key="%5").specimens[0]
    assert specimen.reference_porosity_percent == approx(6.283, rel=0.02) and specimen.verdict == "fail"
    assert "VDG P202 key %5" in (tmp_path / "report.html").read_text()
    assert "--reference-mm" in run_porosity(scene.render(), key="%5", reference_mm=1).images[0].cause


@pytest.mark.parametrize("key", ["5%", "%5/%4", "U0.2", "Q1"])
def test_invalid_key_is_refused(key):
    with pytest.raises(NitalError, match="key"):
        run_porosity(np.zeros((40, 40), np.uint8), key=key)


def test_etched_steel_gets_a_cause_and_no_number():
    field = run_porosity(nital.simulate_steel((400, 500), treatment="air-cooled").pixels).images[0]
    assert "etched" in field.cause and field.porosity_percent is None


def test_mosaic_matches_the_simulated_truth(monkeypatch, tmp_path):
    monkeypatch.setattr(mosaic, "TILE_PX", 256)
    monkeypatch.setattr(mosaic, "MAX_TILE_FACTOR", 1)
    simulated = simulate_porosity((500, 600), mount_share=0.25, unevenness=0.12)
    image = nital.Micrograph(simulated.pixels, pixel_size_um=1)
    field = run_porosity(make_lazy(image), tmp_path).images[0]
    assert field.porosity_percent == approx(simulated.truth["porosity_percent"], rel=0.05)
    assert field.pore_count == approx(run_porosity(image).images[0].pore_count, abs=1)
