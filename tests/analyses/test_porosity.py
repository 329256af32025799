import cv2
import numpy as np
import pytest
from pytest import approx

import nital
from nital.analyses.porosity.definition import run_porosity
from nital.errors import NitalError
from nital.runs import mosaic
from nital.simulate.particles import simulate_porosity

from .particle_scenes import CAMERAS, Scene, click_roles, make_lazy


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


@pytest.mark.parametrize(
    ("shape", "size_um"),
    [((250, 200, 900, 80, 0), 500), ((250, 200, 900, 80, 60), 450), ((250, 200, 205), 410), ((0, 0, 300), 400)],
    ids=["crack", "oblique crack", "cavity", "corner cavity"],
)
def test_crack_or_cavity_fails(shape, size_um):
    scene = Scene(500, 400).add_ellipse(450, 380, 10)
    image = (scene.add_bar if len(shape) == 5 else scene.add_ellipse)(*shape).render(1, 3)
    specimen = run_porosity(image, limits=["largest_pore<=100"]).specimens[0]
    assert specimen.verdict == "fail" and specimen.largest_pore_um > 0.98 * size_um


def test_crack_that_is_open_to_the_mount_is_a_pore():
    scene = Scene(500, 400).add_bar(250, 40, 600, 80).add_bar(250, 170, 12, 200)
    assert run_porosity(scene.render(1, 3)).images[0].largest_pore_um == approx(190, abs=12)


def test_dark_area_that_may_be_a_cavity_rules_out_a_pass_until_it_is_clicked():
    scene = Scene(500, 400).add_ellipse(-100, 200, 260).add_ellipse(400, 100, 10).add_ellipse(300, 300, 10)
    image, options = scene.render(1, 3), {"key": "D0.1"}
    specimen = run_porosity(image, **options).specimens[0]
    assert specimen.verdict == "inconclusive" and "may be a cavity" in specimen.cause
    clicks = {"pore": [(400, 100)], "metal": [(300, 200), (450, 350)]}
    assert (
        run_porosity(image, adjustments=click_roles(**clicks, mount=[(50, 200)]), **options).specimens[0].verdict
        == "pass"
    )
    clicks["pore"].append((50, 200))
    assert run_porosity(image, adjustments=click_roles(**clicks), **options).specimens[0].verdict == "fail"


def test_cut_largest_pore_cannot_pass():
    image = Scene(300, 300).add_ellipse(150, 0, 20).add_ellipse(150, 150, 10).render(1, 3)
    assert "cut" in run_porosity(image, key="D0.1").specimens[0].cause


@pytest.mark.parametrize("sigma_px", [1.5, 2, 3, 5])
@pytest.mark.parametrize("porosity_percent", [0.3, 2])
def test_blurred_pores_are_measured_or_refused(sigma_px, porosity_percent):
    simulated = simulate_porosity((500, 600), porosity_percent=porosity_percent)
    blurred = cv2.GaussianBlur(simulated.pixels, (0, 0), sigma_px) + np.random.default_rng(0).normal(0, 2, (500, 600))
    field = run_porosity(blurred.clip(0, 255).astype(np.uint8)).images[0]
    if field.cause:
        assert "blurred" in field.cause and sigma_px > 1.5
    else:
        assert field.porosity_percent == approx(simulated.truth["porosity_percent"], rel=0.12) and sigma_px < 5


def test_white_frame_gets_no_number():
    field = run_porosity(np.full((200, 300), 255, np.uint8)).images[0]
    assert "white" in field.cause and field.porosity_percent is None


def test_foam_with_scratched_metal_is_measured():
    scene, rng = Scene(600, 600), np.random.default_rng(0)
    scene.grey -= 130 * (cv2.GaussianBlur(rng.normal(size=(600, 600)), (0, 0), 0.8, sigmaY=2) > 0.22)
    for x in range(75, 600, 150):
        for y in range(75, 600, 150):
            scene.add_ellipse(x + rng.uniform(-15, 15), y + rng.uniform(-15, 15), 52, grey=15)
    assert run_porosity(scene.render(0.7, 3)).images[0].porosity_percent == approx(37.75, abs=1.5)


def test_coating_gives_porosity_and_thickness():
    field = run_porosity(draw_coating(25, 240).render(1, 3)).images[0]
    assert (field.porosity_percent, field.thickness_um) == approx((3.142, 200), rel=0.02)
    assert run_porosity(draw_coating(25).render(1, 3)).images[0].thickness_um is None


def draw_coating_on_like_substrate():
    scene = draw_coating(25, 170)
    scene.grey[100:300] *= 1 + cv2.GaussianBlur(np.random.default_rng(0).normal(0, 0.25, (200, 500)), (0, 0), 1.2)
    return scene.render(0.8, 3)


COATING_CLICKS = {
    "pore": [(35, 130), (83, 200)],
    "metal": [(60, 260), (250, 110), (430, 280)],
    "substrate": [(50, 350), (250, 370), (450, 340)],
}


def test_clicks_leave_out_a_substrate_of_the_coatings_grey_level():
    field = run_porosity(draw_coating_on_like_substrate(), adjustments=click_roles(**COATING_CLICKS)).images[0]
    assert (field.porosity_percent, field.thickness_um) == approx((3.142, 200), rel=0.03)


def test_points_on_one_field_serve_the_others(tmp_path):
    rows = [f"a.png,{x},{y},{role}\n" for role, points in COATING_CLICKS.items() for x, y in points]
    (tmp_path / "points.csv").write_text("image,x,y,phase\n" + "".join(rows))
    pixels = draw_coating(25, 240).render(1, 3).pixels
    for name, one in ("a", pixels), ("b", pixels[:, ::-1]):
        cv2.imwrite(tmp_path / f"{name}.png", one)
    fields = run_porosity(tmp_path, points=tmp_path / "points.csv", pixel_size_um=1).images
    assert [field.route for field in fields] == ["clicks", "model"]
    assert (fields[1].porosity_percent, fields[1].thickness_um) == approx((3.142, 200), rel=0.05)


def test_click_that_misses_its_pore_gives_no_number():
    clicks = click_roles(pore=[(200, 180)], metal=[(60, 160), (300, 10)])
    assert "no darker" in run_porosity(draw_coating().render(1, 3), adjustments=clicks).images[0].cause


def test_taught_mosaic_matches_the_image_in_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(mosaic, "TILE_PX", 256)
    monkeypatch.setattr(mosaic, "MAX_TILE_FACTOR", 1)
    image = make_lazy(draw_coating(25, 240).render(1, 3))
    field = run_porosity(image, tmp_path, adjustments=click_roles(**COATING_CLICKS)).images[0]
    assert field.pore_count == 10 and (field.porosity_percent, field.thickness_um) == approx((3.142, 200), rel=0.03)


def test_key_rows_have_their_letter_and_value():
    scene = Scene(5000, 5000, 10).add_ellipse(1500, 2000, 500).add_ellipse(3000, 2000, 250)
    result = run_porosity(scene.render(), key="%5/D0.8/H0")
    rows = [(check.label[0], check.verdict) for check in result.specimens[0].limits]
    assert rows == [("%", "pass"), ("Ø", "fail"), ("H", "inconclusive")] and "%5/D0.8/H0" in result.standard
    assert result.specimens[0].limits[1].value == approx(1, rel=0.02)


@pytest.mark.parametrize(("mounted_count", "verdict"), [(1, "inconclusive"), (4, "pass")])
def test_dark_edge_in_few_fields_may_be_a_crack(mounted_count, verdict):
    scenes = [Scene(300, 240).add_ellipse(100 + 30 * index, 160, 8 + index) for index in range(4)]
    for scene in scenes[:mounted_count]:
        scene.grey[:50] = 25
    specimen = run_porosity([one.render(1, 3, seed=seed) for seed, one in enumerate(scenes)], key="D0.1").specimens[0]
    assert specimen.verdict == verdict
