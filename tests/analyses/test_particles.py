import numpy as np
import pytest
from pytest import approx

import nital
from nital.analyses.particles.definition import run_particles
from nital.analyses.particles.sizes import estimate_percentiles, tabulate_sizes
from nital.errors import NitalError
from nital.runs import mosaic

from .particle_scenes import CAMERAS, Scene, click_roles, make_lazy


def draw_discs(ground=210, grey=30):
    """Three of diameter 10 and one of 20."""
    scene = Scene(600, 500, 0.5, ground)
    for x, y, radius in (100, 100, 5), (130, 100, 5), (300, 300, 5), (300, 340, 10):
        scene.add_ellipse(x, y, radius, grey=grey)
    return scene


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("greys", [(210, 30), (50, 220)], ids=["dark", "bright"])
def test_percentiles_by_number_and_by_area(camera, greys):
    specimen = run_particles(draw_discs(*greys).render(**CAMERAS[camera])).specimens[0]
    assert specimen.particle_count == 4 and specimen.area_percent == approx(0.1833, rel=0.04)
    assert (specimen.d10_um, specimen.d50_um, specimen.d90_um, specimen.d50_by_area_um) == approx(
        (10, 10, 20, 20), rel=0.02
    )
    assert specimen.nearest_neighbour_um == approx(35, abs=0.5)
    assert specimen.mean_intercept_um == approx(np.pi * 175 / 50, rel=0.03)


def test_whole_particles_are_weighted_and_cut_ones_left_out():
    scene = Scene(100, 100).add_bar(50, 50, 20, 20).add_bar(0, 15, 20, 10)
    result = run_particles(scene.render(), threshold=100)
    assert sorted(result.to_dataframe("objects")["weight"]) == [0, 1.5625]
    assert result.specimens[0].particles_per_mm2 == approx(156.25)


def test_weights_remove_the_bias_against_large_particles():
    rng, fields = np.random.default_rng(0), []
    for _ in range(30):
        scene = Scene(260, 260)
        for x in np.arange(-90, 350, 90) + rng.uniform(0, 90):
            offset = rng.uniform(0, 90)
            for y in np.arange(-90, 350, 90) + offset:
                for at, radius in ((x, y), 28), ((x + 45, y + 45), 5):
                    if all(-radius + 2 < one < 260 + radius - 2 for one in at):
                        scene.add_ellipse(*at, radius)
        fields.append(scene.render())
    specimen = run_particles(fields, threshold=100, size_classes="20", keep_touching=True).specimens[0]
    assert specimen.size_class_2_percent == approx(50, abs=3)  # unweighted, about 40
    assert specimen.particles_per_mm2 == approx(2e6 / 90**2, rel=0.05)


def test_percentile_interval_covers_the_truth():
    rng, hits = np.random.default_rng(0), []
    for _ in range(150):
        tables = [tabulate_sizes(rng.lognormal(rng.normal(0, 0.1), 0.5, 80), np.ones(80)) for _ in range(5)]
        low, high = estimate_percentiles(tables)["d50_um"].interval
        hits.append(low <= 1 <= high)
    assert np.mean(hits) >= 0.93


def test_touching_particles_are_separated_unless_kept():
    scene = Scene(500, 200)
    for index in range(12):
        scene.add_ellipse(60 + 30 * index, 100 + 6 * (index % 2), 17)
    scene.add_ellipse(100, 30, 40, 8)
    image = scene.render(0.8, 3)
    assert run_particles(image).specimens[0].particle_count == 13
    assert run_particles(image, keep_touching=True).specimens[0].particle_count == 2


def test_filter_chooses_what_counts():
    image = draw_discs().add_ellipse(450, 150, 40, 5).render()
    specimen = run_particles(image, filter="Diameter_um > 15; aspect_ratio<2", size_classes=[12, 30]).specimens[0]
    assert specimen.particle_count == 1 and specimen.area_percent == approx(0.1047, rel=0.02)
    assert [getattr(specimen, f"size_class_{number}_percent") for number in (1, 2, 3)] == [0, 100, 0]
    assert "needs a scale" in run_particles(image.pixels, filter="diameter_um>15").images[0].cause


@pytest.mark.parametrize(
    "options", [{"filter": "size>2"}, {"filter": "diameter_um"}, {"size_classes": "5,2"}, {"phase": "carbide"}], ids=str
)
def test_invalid_option_is_refused(options):
    with pytest.raises(NitalError, match=next(iter(options)).replace("_", ".")):
        run_particles(np.zeros((40, 40), np.uint8), **options)


def test_image_without_particles_gets_no_number():
    assert "--threshold" in run_particles(Scene(200, 200).render(noise=8)).images[0].cause


def test_clicks_choose_one_of_two_kinds():
    scene = draw_discs(ground=120).add_ellipse(450, 150, 30, grey=230).add_ellipse(450, 400, 30, grey=230)
    clicks = click_roles(particle=[(900, 300), (900, 800)], matrix=[(100, 900), (600, 100)])
    specimen = run_particles(scene.render(0.8, 3), adjustments=clicks).specimens[0]
    assert specimen.particle_count == 2 and specimen.d50_um == approx(60, rel=0.01)


def test_phase_model_gives_the_particles():
    image = draw_discs().render(0.8, 3)
    labels = np.where(draw_discs().grey < 100, 2, 1).astype(np.uint8)
    model = nital.train_phases([image], labels=[labels], classes=["ferrite", "carbide"], method="threshold")
    assert run_particles(image, model=model, phase="Carbide").specimens[0].d90_um == approx(20, rel=0.03)
    with pytest.raises(NitalError, match="ferrite, carbide"):
        run_particles(image, model=model)


def test_mosaic_matches_the_image_in_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(mosaic, "TILE_PX", 256)
    monkeypatch.setattr(mosaic, "MAX_TILE_FACTOR", 1)
    image = nital.Micrograph(nital.simulate_porosity((500, 600), scratch_count=0).pixels, pixel_size_um=1)
    expected, tiled = run_particles(image).specimens[0], run_particles(make_lazy(image), tmp_path).specimens[0]
    assert (tiled.particle_count, tiled.d50_um) == approx((expected.particle_count, expected.d50_um), rel=0.02)


def test_outlined_particle_is_filled_unless_holes_are_kept():
    image = Scene(200, 200).add_ellipse(100, 100, 20).add_ellipse(100, 100, 14, grey=210).render(0.8, 3)
    assert run_particles(image).specimens[0].d50_um == approx(40, rel=0.02)
    assert run_particles(image, keep_holes=True, keep_touching=True).specimens[0].d50_um == approx(28.6, rel=0.03)
