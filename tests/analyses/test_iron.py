import cv2
import numpy as np
import pytest
from pytest import approx
from scipy import ndimage

import nital
from nital.analyses.iron.definition import run_iron
from nital.runs import mosaic
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment
from nital.simulate.particles import simulate_iron
from nital.simulate.scenes.grainless import simulate_martensite
from nital.simulate.scenes.micrograph import simulate_micrograph
from nital.simulate.scenes.polycrystals import simulate_cast_iron, simulate_multiphase
from nital.simulate.truth import VOID

from .particle_scenes import CAMERAS, Scene, click_roles, make_lazy


def draw_ellipses(**options):
    scene = Scene(500, 500, **options).add_ellipse(250, 420, 4)
    for x, y, b, angle in (100, 100, 20, 0), (300, 100, 15, 20), (100, 300, 11, 0), (300, 300, 5, 70):
        scene.add_ellipse(x, y, 20, b, angle)
    return scene


def draw_nodules(radius=14):
    scene = Scene(600, 480)
    for x in range(40, 600, 75):
        for y in range(40, 480, 80):
            scene.add_ellipse(x, y, radius)
    return scene


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("options", [{}, {"samples": 4}, {"pixel_size_um": 0.5}], ids=str)
def test_nodularity_matches_each_scheme(camera, options):
    field = run_iron(draw_ellipses(**options).render(**CAMERAS[camera])).images[0]
    assert field.nodularity_percent == field.nodularity_astm_e2567_percent == approx(68.63, abs=0.5)
    assert field.nodularity_iso_16112_percent == approx(79.41, abs=0.5)
    assert field.nodularity_iso_945_rounded_percent == 70
    assert field.nodularity_jis_g5502_percent == approx(72.5)
    assert (field.nodules_per_mm2, field.particles_per_mm2) == approx((8, 16))
    assert field.graphite_percent == approx(100 * np.pi * 1036 / 250_000, rel=0.03)
    assert field.pearlite_percent is None and field.graphite_form == "spheroidal"


@pytest.mark.parametrize(("diameter", "iso_class", "a247_class"), [(35, 6, 7), (70, 5, 6)])
def test_size_class_follows_the_standard(diameter, iso_class, a247_class):
    image = Scene(300, 300).add_ellipse(150, 150, diameter / 2).render(blur_px=1, noise=3)
    assert run_iron(image).specimens[0].size_class == iso_class
    assert run_iron(image, standard="astm-e2567").specimens[0].size_class == a247_class


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("distance_ratio", [1, 0.9, 0.8])
def test_touching_nodules_are_separated(camera, distance_ratio):
    scene, rng = Scene(600, 400), np.random.default_rng(0)
    for x in range(60, 600, 120):
        for y in range(60, 400, 130):
            first, second, angle = *rng.uniform(10, 18, 2), rng.uniform(0, 7)
            distance = distance_ratio * (first + second)
            scene.add_ellipse(x, y, first).add_ellipse(
                x + distance * np.cos(angle), y + distance * np.sin(angle), second
            )
    field = run_iron(scene.render(**CAMERAS[camera])).images[0]
    assert field.nodularity_percent > 95 and field.nodules_per_mm2 == approx(30 / 0.24, rel=0.05)


@pytest.mark.parametrize("camera", CAMERAS)
def test_pearlite_is_a_share_of_the_matrix(camera):
    scene = Scene(600, 480)
    for y in range(80, 480, 160):
        scene.add_bar(300, y, 540, 48, grey=105)  # 27%
    for y in (28, 160, 320, 452):
        for x in range(37, 600, 75):
            scene.add_ellipse(x, y, 16.93)  # 10%
    field = run_iron(scene.render(**CAMERAS[camera])).images[0]
    assert (field.graphite_percent, field.pearlite_percent) == approx((10, 30), abs=0.8)


@pytest.mark.parametrize("form", ["spheroidal", "vermicular", "flake"])
def test_simulated_forms_are_recognised_beside_mount(form):
    iron = simulate_iron((600, 700), form=form, mount_share=0.2, unevenness=0.12)
    field = run_iron(iron.pixels, pixel_size_um=1).images[0]
    assert field.graphite_form == form
    assert field.graphite_percent == approx(iron.truth["graphite_percent"], rel=0.05)
    assert (field.nodularity_percent is None) == (field.flake_length_um is not None) == (form == "flake")


@pytest.mark.parametrize("pearlite_percent", [0, 25, 60, 100])
def test_simulated_pearlite_is_measured(pearlite_percent):
    iron = simulate_iron((500, 600), pearlite_percent=pearlite_percent)
    field = run_iron(iron.pixels, pixel_size_um=1).images[0]
    assert field.graphite_percent == approx(iron.truth["graphite_percent"], abs=1)
    assert field.pearlite_percent == approx(iron.truth["pearlite_percent"], abs=5)


@pytest.mark.parametrize(("pearlite_percent", "mount_share"), [(25, 0), (85, 0.15), (100, 0)])
def test_etched_grey_iron_gets_form_size_and_pearlite(pearlite_percent, mount_share):
    iron, polished = (
        simulate_iron((500, 600), form="flake", pearlite_percent=one, mount_share=mount_share)
        for one in (pearlite_percent, None)
    )
    field, expected = run_iron([iron.pixels, polished.pixels], pixel_size_um=1).images
    assert (field.graphite_form, field.nodularity_percent) == ("flake", None)
    assert field.size_class == approx(expected.size_class, abs=1)
    assert field.graphite_percent == approx(iron.truth["graphite_percent"], abs=1)
    assert field.pearlite_percent == approx(iron.truth["pearlite_percent"], abs=5)


@pytest.mark.parametrize("seed", [15, 46])
def test_flakes_in_rendered_pearlite_are_measured(seed):
    pixels, scene = simulate_micrograph(np.random.default_rng(seed), simulate_cast_iron, 18 + seed % 3 * 6)
    field = run_iron(pixels, pixel_size_um=1).images[0]
    assert field.graphite_form == "flake" and field.pearlite_percent > 95
    assert field.graphite_percent == approx(100 * np.mean(scene.classes == VOID), abs=2)


def test_unetched_fields_serve_graphite_and_etched_fields_pearlite():
    unetched = simulate_iron((400, 500), graphite_percent=8).pixels
    etched = simulate_iron((400, 500), graphite_percent=12, pearlite_percent=20, seed=1).pixels
    result = run_iron([unetched, etched], pixel_size_um=1)
    assert result.specimens[0].graphite_percent == approx(result.images[0].graphite_percent)
    assert result.specimens[0].pearlite_percent == approx(result.images[1].pearlite_percent)


def test_quantities_that_need_a_scale_are_null_without_one():
    field = run_iron(draw_nodules().render(blur_px=1).pixels).images[0]
    assert field.graphite_form == "spheroidal" and field.graphite_percent == approx(10.26, abs=0.3)
    assert field.nodularity_percent is field.nodules_per_mm2 is field.size_class is None


@pytest.mark.parametrize("name", ["steel", "grains", "blank", "black"])
def test_other_materials_get_a_cause_and_no_number(name):
    pixels = {
        "steel": lambda: nital.simulate_steel((400, 500), treatment="air-cooled").pixels,
        "grains": lambda: nital.simulate_aluminium((400, 500)).pixels,
        "blank": lambda: Scene(200, 200).render(noise=3).pixels,
        "black": lambda: np.zeros((100, 100), np.uint8),
    }[name]()
    field = run_iron(pixels, pixel_size_um=1).images[0]
    assert field.cause and field.graphite_percent is None


def test_corrections_change_the_result():
    corrections = (
        Correction(tool="reclassify", points=((100, 300),), value="spheroidal"),
        Correction(tool="delete", points=((300, 300),)),
    )
    field = run_iron(draw_ellipses().render(), adjustments=lambda _: Adjustment(corrections=corrections)).images[0]
    assert (field.nodularity_percent, field.nodules_per_mm2) == approx((100, 12))


@pytest.mark.parametrize("pearlite_percent", [None, 20])
def test_mosaic_matches_the_image_in_memory(pearlite_percent, monkeypatch, tmp_path):
    monkeypatch.setattr(mosaic, "TILE_PX", 256)
    monkeypatch.setattr(mosaic, "MAX_TILE_FACTOR", 1)
    pixels = simulate_iron((500, 600), pearlite_percent=pearlite_percent, mount_share=0.2).pixels
    image = nital.Micrograph(pixels, pixel_size_um=1)
    expected, tiled = run_iron(image).images[0], run_iron(make_lazy(image), tmp_path).images[0]
    for key in "graphite_percent", "nodularity_percent", "nodules_per_mm2", "pearlite_percent":
        assert (getattr(tiled, key) or 0) == approx(getattr(expected, key) or 0, rel=0.03)


@pytest.mark.parametrize("zoom", [1, 3])
def test_black_pearlite_in_steel_is_not_graphite(data, zoom):
    grey = nital.read_micrograph(data / "unlabelled/ferrite-pearlite-1020-tinted.png").to_grey()
    pixels = (255 * ndimage.zoom(grey / grey.max(), zoom, order=1) ** 2.5).astype(np.uint8)
    assert run_iron(pixels, pixel_size_um=1).images[0].cause


def test_real_irons_match_their_references(data):
    def measure_image(name, pixel_size_um=None):
        return run_iron(data / "unlabelled" / name, pixel_size_um=pixel_size_um).images[0]

    for name, nodularity in ("1", 86.2), ("2", 89.5):
        field = measure_image(f"ductile-iron-unetched-{name}.jpg", 0.7396)
        assert field.nodularity_percent == approx(nodularity, abs=3) and field.pearlite_percent is None
    for name, graphite in ("a", 11.3), ("b", 11.8):
        field = measure_image(f"ductile-iron-{name}.JPG", 0.555)
        assert field.graphite_percent == approx(graphite, abs=1.5) and 1 < field.pearlite_percent < 6
    assert measure_image("grey-iron-unetched-scale-bar.jpg").graphite_form == "flake"
    assert measure_image("ferrite-pearlite-s50c.JPG", 0.555).cause


@pytest.mark.parametrize(("simulate", "seed"), [(simulate_multiphase, 511), (simulate_martensite, 505)])
def test_a_few_dark_patches_in_another_material_are_not_graphite(simulate, seed):
    pixels, _ = simulate_micrograph(np.random.default_rng(seed), simulate, 26)
    field = run_iron(pixels, pixel_size_um=1).images[0]
    assert field.cause and field.graphite_percent is None


def draw_bulls_eyes():
    """24 nodules of radius 14 (5.13%) in rings of radius 30, in pearlite as dark as they are (80.6% of the matrix)."""
    scene, rng = Scene(600, 480, ground=45), np.random.default_rng(0)
    centres = [
        (x + rng.integers(-12, 12), y + rng.integers(-15, 15)) for x in range(50, 600, 100) for y in range(60, 480, 120)
    ]
    for x, y in centres:
        scene.add_ellipse(x, y, 30, grey=220).add_ellipse(x, y, 14, grey=45)
    return scene.render(0.8, 4), centres


def test_bulls_eye_iron_is_measured_but_cannot_pass_on_nodularity():
    result = run_iron(draw_bulls_eyes()[0], limits=["nodularity>=50"])
    field = result.images[0]
    assert (field.graphite_percent, field.pearlite_percent) == approx((5.13, 80.6), abs=1)
    assert field.graphite_form == "spheroidal" and "as dark as graphite" in result.specimens[0].cause


def test_clicks_outline_bulls_eye_iron():
    image, centres = draw_bulls_eyes()
    ferrite, pearlite = [(x + 22, y) for x, y in centres[:3]], [(100, 120), (300, 240), (500, 360)]
    clicks = click_roles(graphite=centres[5:8], ferrite=ferrite, pearlite=pearlite)
    field = run_iron(image, adjustments=clicks).images[0]
    assert field.route == "clicks" and (field.graphite_percent, field.pearlite_percent) == approx((5.13, 80.6), abs=1)


def test_clicks_measure_an_iron_that_is_refused():
    scene = Scene(400, 400)
    centres = [(x, y) for x in range(40, 400, 80) for y in range(40, 400, 80)]
    for x, y in centres:
        scene.add_ellipse(x, y, 14, grey=140)
    image = scene.render(0.8, 3)
    assert run_iron(image).images[0].cause
    field = run_iron(image, adjustments=click_roles(graphite=centres[:3], matrix=[(80, 80), (240, 160)])).images[0]
    assert field.graphite_percent == approx(9.62, abs=0.3) and field.pearlite_percent is None


def test_angular_binder_is_not_graphite():
    pixels, rng = np.full((500, 500), 200, np.uint8), np.random.default_rng(0)
    for x in range(40, 500, 70):
        for y in range(40, 500, 70):
            angles = rng.uniform(0, 7) + np.array([0, 2.1, 4.2]) + rng.uniform(-0.4, 0.4, 3)
            corners = (x, y) + rng.uniform(12, 30) * np.column_stack([np.cos(angles), np.sin(angles)])
            cv2.fillPoly(pixels, [corners.astype(np.int32)], 20)
    assert "No graphite" in run_iron(pixels, pixel_size_um=1).images[0].cause


def test_etched_fields_of_low_nodularity_count():
    nodular = [simulate_iron((400, 500), seed=seed).pixels for seed in range(2)]
    etched = simulate_iron((400, 500), form="vermicular", pearlite_percent=20).pixels
    result = run_iron([*nodular, etched], pixel_size_um=1, limits=["nodularity>=80"])
    assert result.images[2].nodularity_percent < 10
    assert result.specimens[0].nodularity_percent == approx(61, abs=6)


@pytest.mark.parametrize(
    "limit",
    [
        "nodularity_iso_945_rounded_percent>=0",
        "nodularity_jis_g5502_percent>=0",
        "spheroidal_percent>=0",
        "size_class>=1",
    ],
)
def test_each_variant_needs_the_sampling(limit):
    specimen = run_iron(draw_ellipses().render(), limits=[limit]).specimens[0]
    assert specimen.verdict == "inconclusive" and "500 particles" in specimen.cause


def test_flake_field_rules_out_a_pass_on_each_variant():
    images = [simulate_iron((400, 500), form=form).pixels for form in ("spheroidal", "flake")]
    specimen = run_iron(images, pixel_size_um=1, limits=["nodularity_iso_945_rounded_percent>=0"]).specimens[0]
    assert "flake graphite has no nodularity" in specimen.cause


def test_metal_in_dim_light_is_not_mount():
    iron = simulate_iron(seed=7001, unevenness=0.2, mount_share=0.15)
    field = run_iron(iron.pixels, pixel_size_um=1).images[0]
    assert field.graphite_percent == approx(iron.truth["graphite_percent"], rel=0.05)


def test_dark_band_across_the_field_is_not_graphite():
    assert "too large for graphite" in run_iron(draw_nodules().add_bar(300, 240, 700, 40).render(1, 3)).images[0].cause


def test_little_ferrite_in_pearlite_is_found():
    iron = simulate_iron((600, 800), form="flake", pearlite_percent=90, seed=7100)
    field = run_iron(iron.pixels, pixel_size_um=1).images[0]
    assert field.pearlite_percent == approx(iron.truth["pearlite_percent"], abs=3)
