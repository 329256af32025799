"""Teaching roles, regions and selections, in Chromium."""

import cv2
import numpy as np
import pytest

from nital.io.writing import write_picture
from nital.measure.estimate import Estimate
from nital.project.records import Scale
from nital.project.store import Project
from nital.report.overlay import Overlay
from nital.results.quantity import Quantity
from nital.results.schema import RunResult
from nital.runs import registry
from nital.runs.api import run_recipe
from nital.runs.corrections import Segmentation
from nital.runs.definition import Measurement
from nital.runs.roles import Role, RoleAnalysis
from nital.simulate.particles import simulate_inclusions

expect = pytest.importorskip("playwright.sync_api").expect

STAINS, METAL = [(40, 40), (120, 120), (200, 40)], [(80, 80), (160, 160), (80, 160)]


@pytest.fixture
def stain_analysis():
    class StainAnalysis(RoleAnalysis):
        """Measure the stained area."""

        kind = "stains"
        title = "Stains"
        roles = Role("stain", "Click a stain."), Role("metal", "Click clean metal.")
        quantities = (Quantity("stain_percent", "Stained area", "%", headline=True),)

        def build_segmentation(self, image, class_map):
            return Segmentation(class_map.select("stain").view(np.uint8), data=class_map.select_specimen())

        def measure(self, image, segmentation):
            percent = 100 * segmentation.labels.sum() / segmentation.data.sum()
            return Measurement({"stain_percent": Estimate(value=percent)}, Overlay(segmentation.labels))

    yield
    del registry.DEFINITIONS["stains"]


def write_stains(path, radius):
    """Returns the stained share in percent."""
    mask = np.hypot(*(np.indices((240, 240)) % 80 - 40)) < radius
    noise = np.random.default_rng(radius).normal(0, 2, mask.shape)
    write_picture(path, (cv2.GaussianBlur(np.where(mask, 110, 200.0), (0, 0), 1) + noise).astype(np.uint8))
    return 100 * mask.mean()


def load_only_run(directory):
    (path,) = directory.rglob("results.json")
    return RunResult.load(path)


def test_a_refusal_leads_to_clicks_that_serve_the_specimen_and_a_recipe(
    start_server, open_tab, stain_analysis, tmp_path
):
    directory = tmp_path / "order"
    expected = [write_stains(directory / name, radius) for name, radius in (("A/1.png", 20), ("A/2.png", 28))]
    other_percent = write_stains(directory / "B/1.png", 24)
    tab = open_tab(start_server(directory).address + "#stains")
    page = tab.page
    tab.press("Teach it with a few clicks")
    for hint, points in ("Click a stain.", STAINS), ("Click clean metal.", METAL):
        for point in points:
            expect(page.locator("#hint")).to_contain_text(hint)
            tab.click(*point)
    assert float(tab.get_value("stain_percent")) == pytest.approx(expected[0], abs=2)
    expect(page.locator("#source")).to_have_text("From your clicks")
    tab.drag((0, 80), (40, 80))
    for _ in range(2):  # the second click takes the first back
        tab.click(160, 80)
    tab.wait_until_idle()
    edits = next(iter(Project(directory).snapshot.images.values())).edits
    assert [(edit.value, edit.radius_px) for edit in edits] == [("stain", 0)] * 3 + [("metal", 0)] * 3 + [("metal", 1)]

    tab.press("Done")
    tab.press("A/2.png")
    shown = float(tab.get_value("stain_percent"))
    assert shown == pytest.approx(expected[1], abs=2)
    expect(page.locator("#source")).to_have_text("From a model")
    expect(page.locator("#field-count")).to_contain_text("2 fields")
    tab.press("This is wrong")
    expect(page.locator("#hint")).to_contain_text("Click a stain.")
    tab.press("Make a report")
    tab.run_report()
    result = load_only_run(directory)
    assert [field.route for field in result.images] == ["clicks", "model", None]
    assert result.images[1].stain_percent == pytest.approx(shown, abs=0.06)
    assert [model.name for model in result.models] == ["taught-1.nital"]

    tab.press("Save as a recipe")
    tab.press("Save", exact=True)
    expect(page.get_by_role("radio")).to_be_checked()
    (field,) = run_recipe(directory / "nital/recipes/order stains.toml", directory / "B").images
    assert field.stain_percent == pytest.approx(other_percent, abs=2)


def test_selected_objects_are_deleted_in_one_step(start_server, open_tab, spots):
    pixels = np.full((200, 400), 200, np.uint8)
    for x in 50, 100, 150, 300:
        cv2.circle(pixels, (x, 100), 12, 30, 4)  # a ring's centre is not on it
    write_picture(spots / "4.png", pixels)
    tab = open_tab(start_server(spots).address + "#spots")
    assert tab.get_value("spot_count") == "4"
    with tab.page.expect_response("**/objects/spots?*"):
        tab.press("Select")
    tab.drag((20, 60), (180, 140))
    expect(tab.page.get_by_text("3 objects selected")).to_be_visible()
    tab.keys.press("Delete")
    assert tab.get_value("spot_count") == "1"
    tab.keys.press("Control+z")
    expect(tab.page.locator('#results [data-quantity="spot_count"] .value')).to_have_text("4")


def test_a_region_confines_one_analysis_in_the_panel_and_in_its_run(start_server, open_tab, spots):
    server = start_server(spots)
    tab = open_tab(server.address + "#spots")
    tab.wait_until_idle()
    tab.press("Region")
    tab.drag((30, 50), (129, 149))
    assert tab.get_value("spot_count") == "2"
    tab.drag((180, 80), (230, 80), (230, 130), (180, 130))
    assert tab.get_value("spot_count") == "3"
    tab.press("Make a report")
    assert "Measured only within 2 areas" in tab.run_report()
    field = load_only_run(spots).images[0]
    assert (field.spot_count, field.area_px) == (3, pytest.approx(100**2 + 51**2))
    snapshot, pipeline = server.service.project.snapshot, server.service.pipeline
    grains = pipeline.get_definition(snapshot, "grains", {})
    assert pipeline.images.load_field(snapshot, next(iter(snapshot.images.values())), grains).valid is None


def test_a_click_overrules_the_finder_of_mount(start_server, open_tab, spots):
    pixels = cv2.imread(str(spots / "4.png"), cv2.IMREAD_GRAYSCALE)
    pixels[:60] = 0
    write_picture(spots / "4.png", pixels)
    tab = open_tab(start_server(spots).address + "#spots")
    assert tab.get_value("spot_count") == "4"
    tab.press("Not mount")
    tab.click(200, 150)
    expect(tab.page.locator("#toast")).to_contain_text("did not take that for mount")
    tab.click(200, 20)
    assert tab.get_value("spot_count") == "5"
    tab.press("Make a report")
    tab.run_report()
    assert load_only_run(spots).images[0].excluded_percent == 0


def test_own_readings_on_a_refused_image_belong_to_the_chosen_layer(start_server, open_tab, tmp_path):
    write_picture(tmp_path / "flat/a.png", np.random.default_rng(0).integers(100, 140, (200, 300), np.uint8))
    server = start_server(tmp_path / "flat")
    server.service.set_scale(next(iter(server.service.project.snapshot.images)), Scale(pixel_size_um=1))
    tab = open_tab(server.address + "#layers")
    tab.press("Measure by hand")
    tab.drag((100, 20), (100, 109))
    tab.page.get_by_label("Add line as").select_option("layer 2")
    tab.drag((100, 109), (100, 139))
    assert [float(tab.get_value(f"layer_{number}_thickness_um")) for number in (1, 2)] == [89, 30]
    expect(tab.page.locator("#source")).to_have_text("Your readings")

    tab.press("More analyses")
    tab.press("Dendrites")
    tab.press("Measure by hand")
    expect(tab.page.locator("#toolbar select")).to_have_value("")
    tab.page.locator("#toolbar select").select_option("6")
    tab.drag((50, 100), (250, 100))
    assert float(tab.get_value("arm_spacing_um")) == 40


def test_the_inclusions_grey_limit_is_dragged_on_its_histogram(start_server, open_tab, tmp_path):
    write_picture(tmp_path / "steel/a.png", simulate_inclusions((710, 710)).pixels)
    server = start_server(tmp_path / "steel")
    server.service.set_scale(next(iter(server.service.project.snapshot.images)), Scale(pixel_size_um=1))
    tab = open_tab(server.address + "#inclusions")
    before = tab.get_text("#results")
    (handle := tab.page.get_by_label("Drag Sulphide brightness")).scroll_into_view_if_needed()
    box = handle.bounding_box()
    tab.page.mouse.move(box["x"] + 0.45 * box["width"], box["y"] + 20)
    tab.page.mouse.down()
    tab.page.mouse.move(box["x"] + 0.78 * box["width"], box["y"] + 20, steps=3)
    tab.page.mouse.up()
    assert tab.get_text("#results") != before
    assert server.service.project.snapshot.settings.options["inclusions"]["sulphide_brightness"] > 70
