"""An analysis that declares roles gets clicks, labels, models and the self-check."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import nital
from nital.cli.main import create_app
from nital.image.lazy import LazyArray
from nital.image.perturbation import perturb_image
from nital.measure.estimate import Estimate
from nital.report.overlay import Overlay
from nital.results.quantity import Quantity
from nital.runs import registry
from nital.runs.api import run_analysis
from nital.runs.corrections import Correction, Segmentation
from nital.runs.definition import Measurement
from nital.runs.fields import Adjustment
from nital.runs.roles import Role, RoleAnalysis
from nital.segmentation.class_map import ClassMap

CLICKS = {"stain": [(40, 40), (120, 120), (200, 40)], "metal": [(80, 80), (160, 160), (80, 160)]}


@pytest.fixture(autouse=True)
def stain_analysis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "DEFINITIONS", dict(registry.DEFINITIONS))

    class StainAnalysis(RoleAnalysis):
        """Measure the stained area."""

        kind = "stains"
        title = "Stains"
        roles = Role("stain", "Click a stain."), Role("metal", "Click clean metal.")
        quantities = (Quantity("stain_percent", "Stained area", "%", headline=True),)
        check_tolerances = {"stain_percent": (0, 3)}  # noqa: RUF012

        def propose(self, image):
            return ClassMap(np.where(image.to_grey8() < 100, 1, 2).astype(np.uint8), ("stain", "metal"))

        def build_segmentation(self, image, class_map):
            return Segmentation(class_map.select("stain").view(np.uint8), data=class_map.select_specimen())

        def measure(self, image, segmentation):
            percent = 100 * segmentation.labels.sum() / segmentation.data.sum()
            return Measurement({"stain_percent": Estimate(value=percent)}, Overlay(segmentation.labels))


def save_field(name, radius=20, grey=110):
    """Returns the stained share in percent. At grey 110, the copy's gamma takes the stains across the threshold."""
    mask = np.hypot(*(np.indices((240, 240)) % 80 - 40)) < radius
    image = cv2.GaussianBlur(np.where(mask, grey, 200.0), (0, 0), 1) + np.random.default_rng(0).normal(0, 2, mask.shape)
    Path("images").mkdir(exist_ok=True)
    Image.fromarray(image.astype(np.uint8)).save(f"images/{name}.png")
    return 100 * mask.mean(), mask


def save_points(clicks=CLICKS):
    rows = [f"a.png,{x},{y},{role.title()}\n" for role, points in clicks.items() for x, y in points]
    Path("points.csv").write_text("image,x,y,phase\n" + "".join(rows))


def run_command(line):
    return CliRunner().invoke(create_app(), line.split(), catch_exceptions=False)


def test_stable_automatic_result_gets_method_error_and_unstable_one_no_number():
    expected, _ = save_field("a", grey=30)
    save_field("b")
    stable, unstable = run_analysis("stains", "images").images
    assert (stable.route, stable.stain_percent) == ("automatic", pytest.approx(expected, abs=1))
    assert 0.1 < stable.estimates["stain_percent"].systematic < 3
    assert unstable.stain_percent is None and "not stable" in unstable.cause


def test_clicks_on_one_field_serve_the_others():
    expected = [save_field("a")[0], save_field("b", 28)[0]]
    save_points()
    fields = run_analysis("stains", "images", points="points.csv").images
    assert [field.route for field in fields] == ["clicks", "model"]
    assert [field.stain_percent for field in fields] == pytest.approx(expected, abs=2)


def test_trained_model_goes_into_a_recipe():
    expected, _ = save_field("a")
    save_points()
    assert run_command("stains train images --points points.csv -o stains.nital").exit_code == 0
    assert run_command("stains run images --model stains.nital -o out").exit_code == 0
    (field,) = nital.run_recipe("out/recipe.toml", "images").images
    assert (field.route, field.stain_percent) == ("model", pytest.approx(expected, abs=2))
    assert run_command("stains run images --model stains.nital --points points.csv -o other").exit_code == 2


def test_complete_label_image_is_measured_as_it_is():
    expected, mask = save_field("a")
    Path("labels").mkdir()
    Image.fromarray(np.where(mask, 1, 2).astype(np.uint8)).save("labels/a.png")
    (field,) = run_analysis("stains", "images", labels="labels").images
    assert (field.route, field.stain_percent) == ("labels", pytest.approx(expected))
    (clean,) = run_analysis("stains", "images", labels=[np.full(mask.shape, 2)]).images
    assert clean.stain_percent == 0


def test_teach_tool_names_the_next_role_and_then_overrules_a_refusal():
    expected, _ = save_field("a")
    clicks = [
        Correction(tool="teach", points=[point], value=role) for role, points in CLICKS.items() for point in points
    ]

    def measure_clicks(count):
        adjustment = Adjustment(corrections=tuple(clicks[:count]))
        return run_analysis("stains", "images", adjustments=lambda ref: adjustment).images[0]

    assert "Click clean metal" in measure_clicks(3).cause
    assert measure_clicks(6).stain_percent == pytest.approx(expected, abs=2)


@pytest.mark.parametrize(
    ("clicks", "message"),
    [
        ({"stain": [(40, 40)]}, "has the role metal"),
        (CLICKS | {"rust": [(1, 1)]}, "found 'Rust'"),
        (CLICKS | {"stain": [(400, 1)]}, "outside"),
    ],
)
def test_unusable_points_stop_the_run(clicks, message):
    save_field("a")
    save_points(clicks)
    with pytest.raises(nital.NitalError, match=message):
        run_analysis("stains", "images", points="points.csv")


def test_changed_points_do_not_reuse_the_earlier_result():
    expected, _ = save_field("a")
    save_points()
    run_analysis("stains", "images", "out", points="points.csv")
    save_points(dict(zip(CLICKS, reversed(CLICKS.values()), strict=True)))
    (field,) = run_analysis("stains", "images", "out", points="points.csv", overwrite=True).images
    assert field.stain_percent == pytest.approx(100 - expected, abs=2)


def test_copy_of_a_mosaic_equals_that_of_the_array():
    pixels = np.random.default_rng(0).integers(0, 256, (103, 131, 3), np.uint8)
    copy = perturb_image(nital.Micrograph(pixels, 255, pixel_size_um=2))
    lazy = perturb_image(nital.Micrograph(LazyArray(pixels.shape, pixels.dtype, pixels.__getitem__), 255))
    assert (copy.shape, copy.pixel_size_um) == ((80, 104), 2.5)
    assert np.array_equal(lazy.pixels[13:50, 7:90], copy.pixels[13:50, 7:90])
