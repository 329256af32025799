"""The workflows, as a person drives them in Chromium."""

import csv
import re
import threading

import numpy as np
import pypdf
import pytest
import tifffile

from nital.io.labels import read_labels
from nital.io.writing import write_picture
from nital.progress import report_progress
from nital.project import reports
from nital.project.store import Project
from nital.results.schema import RunResult
from nital.simulate.steel import STEEL_CLASSES

expect = pytest.importorskip("playwright.sync_api").expect

GET_CENTRE_COLOUR = """() => {
  const canvas = document.querySelector("#canvas");
  return [...canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data].slice(0, 3);
}"""


def read_points(path, image, label):
    with path.open(encoding="utf-8") as file:
        return [(int(x), int(y)) for name, x, y, kind in csv.reader(file) if (name, kind) == (image, label)]


def load_only_run(directory):
    (run,) = (directory / "nital/results").iterdir()
    return RunResult.load(run)


def test_phases_from_strokes_to_a_report_and_a_recipe(start_server, open_tab, steel, simulated):
    tab, names = open_tab(start_server(steel).address), ["<b>Ferrit</b>", "Perlit ä"]
    page = tab.page
    expect(page.locator("#hint")).to_contain_text("Paint a few short strokes")
    grey = (tab.wait_until_idle(), page.evaluate(GET_CENTRE_COLOUR))[1]
    for number, name in enumerate(names, 1):
        page.get_by_label(f"Name of phase {number}").fill(name)
        tab.keys.press("Enter")
        tab.keys.press(str(number))
        for x, y in read_points(simulated / "steel/points.csv", "steel-001.png", STEEL_CLASSES[number - 1])[:4]:
            tab.drag((x, y), (max(x - 3, 0), y))
    tab.keys.press("p")
    tab.click(301, 7)
    assert re.search(r"<b>Ferrit</b>.*%.*Perlit ä.*%", tab.get_text("#results"), re.DOTALL)
    assert len(set(grey)) == 1 < len(set(page.evaluate(GET_CENTRE_COLOUR)))
    expect(page.locator("#source")).to_have_text("Trained model")
    expect(page.locator("#score")).to_contain_text("Mean IoU")
    assert read_labels(steel / "nital/phases/labels/steel-001.tif")[7, 301] == 2

    tab.press("Show uncertainty")
    expect(page.get_by_label("steel-002.png")).to_contain_text("label next")
    before = tab.get_text("#results")
    tab.press("Correct the map")
    tab.keys.press("b")
    tab.drag((5, 100), (310, 130))
    shown = tab.get_text("#results")
    assert shown != before
    assert tab.get_text("#source") == "Trained model"

    tab.press("Save recipe")
    page.get_by_label("Name", exact=True).fill("Ferrite count")
    tab.keys.press("Enter")
    expect(page.get_by_role("radio", name="Ferrite count")).to_be_checked()
    page.get_by_label("Material").fill("C45 & co")
    report = tab.run_report()
    assert all(text in report for text in ("C45 & co", names[0], "Paint as Perlit ä"))
    assert all(f"{percent:.1f}" in shown for percent in load_only_run(steel).images[0].fractions_percent.values())


def test_grains_from_a_scale_bar_to_a_report(start_server, open_tab, aluminium):
    tab = open_tab(start_server(aluminium).address)
    page = tab.page
    tab.press("Grains", "tab")
    tab.press("Click a scale bar")
    tab.click(100, 200)
    tab.click(300, 200)
    page.get_by_label("Length printed at the bar").fill("100")
    tab.keys.press("Enter")
    expect(page.locator('#results [data-quantity="g_planimetric"]')).to_be_visible()

    found_count = int(tab.get_value("grain_count"))
    tab.keys.press("s")
    tab.drag((0, 150), (399, 150))
    split_count = int(tab.get_value("grain_count"))
    tab.keys.press("m")
    tab.drag(*((x, 40) for x in range(20, 300, 20)))
    merged_count = int(tab.get_value("grain_count"))
    assert found_count < split_count > merged_count
    for keys, expected in ("Control+z", split_count), ("Control+y", merged_count):
        tab.keys.press(keys)
        expect(page.locator('#results [data-quantity="grain_count"] .value')).to_have_text(str(expected))
    tab.keys.press("x")
    tab.drag((0, 270), (399, 299))
    shown = int(tab.get_value("grain_count")), float(tab.get_value("g_planimetric"))

    tab.press("Make a report")
    report, (field, other) = tab.run_report(), load_only_run(aluminium).images
    assert all(text in report for text in ("Split (1)", "Merge (1)", "1 area excluded"))
    assert (field.grain_count, field.g_planimetric) == pytest.approx(shown, abs=0.051)
    assert field.pixel_size_um == other.pixel_size_um == pytest.approx(0.5, rel=0.01)
    assert field.excluded_percent >= 9.9


def test_grade_from_clicks_to_a_report_with_counts_that_follow_an_exclusion(
    start_server, open_tab, aluminium, simulated
):
    tab = open_tab(start_server(aluminium).address + "#grade")
    for label in "good", "bad":
        tab.wait_until_idle()
        tab.keys.press(label[0])
        for x, y in read_points(simulated / "aluminium/points.csv", "aluminium-001.png", label)[:3]:
            tab.click(x, y)
    assert re.fullmatch("[A-E]", tab.get_value("grade"))
    tab.keys.press("x")
    tab.drag((max(x - 4, 0), max(y - 4, 0)), (x + 4, y + 4))
    assert re.findall(r"\d+", tab.get_text("#examples")) == ["3", "2"]
    expect(tab.page.get_by_label("aluminium-001.png")).to_contain_text("5 clicks")
    tab.keys.press("b")
    tab.press("Go to the least certain")
    tab.page.locator("#canvas").click()
    expect(tab.page.locator("#examples")).to_contain_text("3 bad grains")
    tab.wait_until_idle()
    expect(tab.page.locator("#source")).to_have_text("Trained model")
    shown = tab.get_value("grade"), tab.get_value("good_area_percent")
    tab.press("Make a report")
    assert "Grade scale" in tab.run_report()
    field = load_only_run(aluminium).images[0]
    assert (field.grade, f"{field.good_area_percent:.1f}") == shown

    tab.press("Grade", "tab")
    tab.wait_until_idle()
    tab.press("Fit to the window")
    tab.press("Exclude box")
    for kind, (x, y) in tab.page.evaluate("import('./store.js').then(({ state }) => state.view.examples)"):
        if kind == "bad":
            tab.drag((max(x - 4, 0), max(y - 4, 0)), (x + 4, y + 4))
    expect(tab.page.locator("#panel")).to_contain_text("Click at least one good and one bad grain.")
    expect(tab.page.locator("#panel .spinner, #specimen")).to_have_count(0)


def test_the_threshold_slider_and_the_contrast(start_server, open_tab, steel):
    tab = open_tab(start_server(steel).address)
    tab.page.get_by_label("Method").select_option("threshold")
    tab.page.get_by_label("Grey limit 1").fill("255")
    expect(tab.page.locator("#results")).to_contain_text("100.0")
    tab.keys.press("o")
    tab.page.get_by_label("Shown as white").fill("0.01")
    assert "100.0" in tab.get_text("#results")
    assert tab.page.evaluate(GET_CENTRE_COLOUR) == [255, 255, 255]


def test_a_registered_analysis_gets_its_panel_options_tools_and_object_table(start_server, open_tab, spots):
    tab = open_tab(start_server(spots).address)
    page = tab.page
    tab.press("More analyses")
    tab.press("Spots")
    assert tab.get_value("spot_count") == "4"
    page.get_by_text("Options").click()
    for text, expected in ("50", "3"), ("999", "3"), ("", "4"):
        page.get_by_label("Max grey").fill(text)
        tab.keys.press("Enter")
        assert tab.get_value("spot_count") == expected
    tab.press("Delete")
    tab.click(103, 103)
    tab.click(10, 10)
    expect(page.locator("#toast")).to_contain_text("That changes nothing")
    tab.press("Add", exact=True)
    tab.drag((20, 20), (50, 20), (50, 50), (20, 50))
    assert tab.get_value("spot_count") == "4"

    tab.press("Table and histogram")
    for _ in range(2):
        tab.press("Area, px")
    rows = page.locator("#objects tbody tr")
    expect(rows.locator("td:nth-child(3)")).to_have_text(["36", "100", "144", "961"])
    tab.press("Inspect")
    tab.click(205, 105)
    expect(rows.nth(2)).to_have_attribute("aria-selected", "true")
    rows.nth(1).click()
    assert page.evaluate("import('./viewer/camera.js').then(({ camera }) => [camera.x, camera.y])") == [155, 105]
    page.locator(".bars button").last.click()
    expect(rows).to_have_count(1)


def test_specimens_have_a_running_result_and_a_live_verdict_that_the_run_repeats(start_server, open_tab, spots):
    tab = open_tab(start_server(spots).address + "#spots")
    page = tab.page
    tab.press("Type pixel size")
    page.get_by_label("Pixel size").fill("2,5")
    tab.keys.press("Enter")
    density = page.locator('#specimen [data-quantity="spots_per_mm2"]')
    expect(density).to_contain_text(re.compile(r"10\.0.*more fields", re.DOTALL))  # 15 spots in 1.5 mm²
    for limit, verdict in ("1", "fail"), ("10", "inconclusive"), ("100", "pass"):
        page.get_by_label("Spot density, per mm² max").fill(limit)
        tab.keys.press("Enter")
        expect(page.locator("#verdict")).to_have_text(verdict)
    tab.press("Specimens")
    page.get_by_label("Select 4.png").click()
    page.get_by_label("Select 5.png").click()
    page.get_by_label("Name for the ticked images").fill("Heat 42")
    tab.keys.press("Enter")
    expect(density.locator(".value")).to_contain_text("9.00")

    tab.press("6.png")
    tab.wait_until_idle()
    tab.press("this image")
    expect(page.get_by_label("6.png")).to_contain_text("left out")

    tab.press("Make a report")
    assert "6.png" in tab.run_report()
    specimen, unmeasured = load_only_run(spots).specimens
    assert (unmeasured.specimen, unmeasured.verdict) == ("spots", "inconclusive")
    expect(page.locator(".run .tag")).to_have_text("inconclusive")
    first_page = pypdf.PdfReader(next(spots.rglob("*.pdf"))).pages[0].extract_text()
    assert "Inconclusive" in first_page and "spots" in first_page
    assert (specimen.specimen, specimen.spots_per_mm2, specimen.verdict) == ("Heat 42", pytest.approx(9), "pass")


def test_an_interface_is_dragged_and_readings_are_deleted_and_added(start_server, open_tab, tmp_path):
    pixels = np.repeat(np.uint8([30, 220, 140]), [60, 20, 120])[:, None].repeat(300, axis=1)
    write_picture(tmp_path / "coated/field.png", pixels)
    tab = open_tab(start_server(tmp_path / "coated").address + "#layers")
    tab.press("Table and histogram")
    rows = tab.page.locator("#objects tbody tr")
    expect(rows.first).to_contain_text(re.compile(r"(19\.9|20\.\d|20)"))
    reading_count = rows.count()
    tab.press("Delete reading")
    tab.click(150, 190)
    expect(tab.page.locator("#toast")).to_contain_text("That changes nothing")
    tab.click(150, 70)
    expect(rows).to_have_count(reading_count - 1)
    tab.press("Drag interface")
    tab.drag((60, 60), (60, 45))
    expect(rows.first.locator("td").nth(2)).to_have_text(re.compile(r"^3[45]"))
    tab.press("Add line")
    tab.drag((250, 50), (250, 100))
    expect(rows.first.locator("td").nth(2)).to_have_text("50")


def test_the_scale_dialog_changes_no_other_scale_unasked_and_offers_objective_presets(start_server, open_tab, steel):
    tab = open_tab(start_server(steel).address)
    page, display = tab.page, tab.page.locator("#display")
    tab.press("No scale")
    page.get_by_label("Pixel size").fill("0.5")
    page.get_by_text("Keep it as an objective preset").click()
    page.get_by_label("Preset name").fill("20x")
    tab.press("Set scale")
    expect(display).to_contain_text("0.5 µm/px")
    tab.press("steel-002.png")
    expect(display).to_contain_text("project default")
    tab.press("0.5 µm/px")
    page.get_by_label("Pixel size").fill("2")
    tab.press("Set scale")
    tab.press("2 µm/px")
    snapshot = Project(steel).snapshot
    scales = [snapshot.settings.scale, *(entry.scale for entry in snapshot.images.values())]
    assert [scale.pixel_size_um for scale in scales] == [0.5, 0.5, 2]
    page.get_by_label("Objective", exact=True).select_option("20x")
    tab.press("Set scale")
    expect(display).to_contain_text(re.compile(r"0\.5 µm/px.*objective 20x"))


def test_with_no_folder_it_offers_samples_and_takes_dropped_files(start_server, open_tab, steel, tmp_path):
    tab, image = open_tab(start_server(None).address), (steel / "steel-001.png").read_bytes()
    tab.press("Steel")
    expect(tab.page.get_by_label("Name of phase 3")).to_have_value(STEEL_CLASSES[2])
    expect(tab.page.locator("#display")).to_contain_text("0.5 µm/px")
    tab.drop_files({"Probe ä.png": image})
    tab.press("Probe ä.png")
    expect(tab.page.locator("#display")).to_contain_text("No scale")
    expect(tab.page.locator("#gallery h3")).to_have_count(2)
    assert [path.read_bytes() for path in tmp_path.glob("home/nital-projects/*/Probe*.png")] == [image]
    tab.press("Projects")
    tab.press("New project")
    expect(tab.page.get_by_text("Drop images or a folder here")).to_be_visible()


def test_an_operator_drops_images_enters_the_order_and_gets_the_certificate(
    start_server, open_tab, spots, tmp_path, monkeypatch
):
    def run_forever(*_, **__):
        while not threading.Event().wait(0.02):
            report_progress("Images", 1, 2)

    analysis = '[[analyses]]\nkind = "spots"\nmax_grey = {}\nlimits.spot_count.max = 99\n'
    recipe = tmp_path / "daily.toml"
    recipe.write_text("[reading]\npixel_size_um = 2\n" + analysis.format(100) + analysis.format(50), encoding="utf-8")
    tab = open_tab(start_server(None, recipe=recipe).address)
    tab.drop_files({f"bar 1/{path.name}": path.read_bytes() for path in spots.iterdir()})
    expect(tab.page.get_by_role("radio")).to_have_count(1)
    expect(tab.page.get_by_role("tab")).to_have_count(0)
    with monkeypatch.context() as patch:
        patch.setattr(reports, "run_definition", run_forever)
        tab.press("Run 3 images")
        expect(tab.page.get_by_text("Images: 1 of 2")).to_be_visible()
        tab.press("Cancel")
        expect(tab.page.get_by_text("Cancelled.")).to_be_visible()
    tab.page.get_by_label("Customer").fill("Müller #1")
    tab.press("Lab details")
    tab.page.get_by_label("Lab name").fill("North Lab")
    tab.page.get_by_label("Logo file").set_input_files(spots / "4.png")
    expect(tab.page.get_by_alt_text("Logo", exact=True)).to_be_visible()
    tab.press("Save")
    assert "Dark spots" in tab.run_report()
    with tab.page.expect_download() as download:
        tab.press("Certificate (PDF)", "link")
    first_page = pypdf.PdfReader(download.value.path()).pages[0]
    assert all(text in first_page.extract_text() for text in ("North Lab", "Müller #1", "bar 1", "Pass"))
    assert len(first_page.images) == 1
    results = map(RunResult.load, sorted(tmp_path.glob("home/nital-projects/*/nital/results/*")))
    assert [(run.specimens[0].specimen, run.specimens[0].spot_count) for run in results] == [
        ("bar 1", 15),
        ("bar 1", 12),
    ]


def test_100_megapixels_zoom_to_the_very_pixel_that_is_then_labelled(start_server, open_tab, tmp_path):
    pixels = np.full((10_001, 10_003), 90, np.uint8)
    pixels[9000, 7001] = 250
    tifffile.imwrite(tmp_path / "mosaic.tif", pixels, tile=(512, 512), compression="zlib", compressionargs={"level": 1})
    tab = open_tab(start_server(tmp_path).address)
    tab.wait_until_idle()
    assert tab.page.evaluate(GET_CENTRE_COLOUR) == pytest.approx([90] * 3, abs=2)
    tab.page.evaluate("import('./viewer/camera.js').then(({ moveTo }) => moveTo(7001.5, 9000.5, 4))")
    tab.page.locator("#canvas").hover()
    tab.page.mouse.wheel(0, -300)
    expect(tab.page.get_by_label("Fit to the window")).to_have_text("729%")
    tab.wait_until_idle()
    assert tab.page.evaluate(GET_CENTRE_COLOUR) == [250] * 3
    tab.keys.press("p")
    tab.page.locator("#canvas").click()
    tab.wait_until_idle()
    assert [entry.edits[0].points for entry in Project(tmp_path).snapshot.images.values()] == [((7001, 9000),)]
