"""Dimensions, welds and counts by hand, in Chromium, against exact values and against their runs."""

import re

import numpy as np
import pypdf
import pytest

import nital
from nital.analyses.counts.pattern import place_paths
from nital.io.writing import write_picture
from nital.results.schema import RunResult
from nital.runs.api import run_analysis
from tests.analyses.weld_sections import FILLET_CLICKS, draw_bead, draw_fillet, render_section, to_pixels

expect = pytest.importorskip("playwright.sync_api").expect

BEAD_CLICKS = [(-60, -10), (60, -10), (0, -40), (-160, -40), (160, -40), (0, -120), (-200, 80), (0, 120), (200, 80)]


def write_field(path, seed=0):
    """Noise, with a bright bar whose sides lie 40 pixels apart."""
    pixels = np.random.default_rng(seed).integers(60, 70, (300, 400), np.uint8)
    pixels[20:120, 300:340] = 220
    write_picture(path, pixels)
    return path.parent


def open_analysis(start_server, open_tab, directory, kind, pixel_size_um):
    (directory / "nital").mkdir()
    (directory / "nital/project.json").write_text(
        f'{{"scale": {{"pixel_size_um": {pixel_size_um}}}}}', encoding="utf-8"
    )
    tab = open_tab(start_server(directory).address + f"#{kind}")
    tab.wait_until_idle()
    return tab


def draw(tab, tool, *points):
    if tool:
        tab.press(tool, exact=True)
    for point in points:
        tab.click(*point)


def run_report(tab, root):
    tab.press("Make a report")
    tab.run_report()
    return RunResult.load(max(root.rglob("results.json")))


def test_drawings_are_made_snapped_dragged_renamed_and_read_by_the_command_line(start_server, open_tab, tmp_path):
    directory = write_field(tmp_path / "part/a.png")
    tab = open_analysis(start_server, open_tab, directory, "dimensions", 0.1)
    draw(tab, "Circle", (40, 140), (100, 140), (40, 220))
    draw(tab, "Area", (140, 140), (200, 140), (140, 220), (150, 250))
    tab.keys.press("Backspace")
    tab.keys.press("Enter")
    draw(tab, "Angle", (140, 20), (40, 20), (140, 120))
    draw(tab, "From a line", (300, 160), (240, 240), (240, 160))
    draw(tab, "Parallels", (20, 260), (120, 260), (30, 290), (90, 290))
    draw(tab, "Path", (200, 290), (230, 250), (260, 290), (260, 290))
    tab.page.get_by_label("Name of the next drawings").fill("bar")
    draw(tab, "Length", (298, 40), (341, 40))
    tab.keys.down("Alt")
    tab.drag((298, 90), (341, 90))
    tab.keys.up("Alt")
    draw(tab, "Arrow", (380, 200), (345, 125))
    draw(tab, "Text", (360, 260))
    tab.page.get_by_role("dialog").get_by_label("Text").fill("<b>crack</b>")
    tab.keys.press("Enter")
    expected = ["Ø 10 µm", "24 µm²", "45.0°", "4.8 µm", "3 µm", "10 µm", re.compile(r"4(\.00\d)? µm"), "4.3 µm", "", ""]
    expect(tab.page.locator("#drawings .value")).to_have_text(expected)

    tab.drag((341, 90), (360, 90))
    tab.page.get_by_label("Name of drawing 1", exact=True).fill("bore")
    tab.keys.press("Enter")
    tab.press("Delete Path 1")
    for name, cause in ("bar", "names both"), ("", "lie on one line"):
        tab.page.get_by_label("Name of the next drawings").fill(name)
        draw(tab, "Circle", (160, 40), (180, 40), (200, 40))
        expect(tab.page.locator("#toast")).to_contain_text(cause)
    tab.page.get_by_label("bore, µm max").fill("11")
    tab.keys.press("Enter")
    result = run_report(tab, directory)
    found = result.images[0].dimensions
    assert set(found) == {"bore", "Area 1", "Angle 1", "From a line 1", "Parallels 1", "bar"}
    assert (found["bore"]["radius_um"], found["bar"]["max_length_um"]) == pytest.approx((5, 6.2), abs=0.01)
    assert result.specimens[0].limits[0].quantity == "bore"
    assert (
        run_analysis("dimensions", directory, drawings=directory, pixel_size_um=0.1).images[0].estimates
        == result.images[0].estimates
    )


def test_a_template_leads_an_operator_through_its_drawings(start_server, open_tab, tmp_path):
    recipe = tmp_path / "shaft.toml"
    recipe.write_text(
        'kind = "dimensions"\nreading.pixel_size_um = 2\nlimits.wall.min = 70\nlimits.chamfer = {min = 40, max = 50}\n'
        'template = [{name = "wall", hint = "At the thinnest place."}, {name = "chamfer", kind = "angle"}]\n',
        encoding="utf-8",
    )
    tab = open_tab(start_server(None, recipe=recipe).address)
    tab.drop_files({"a.png": (write_field(tmp_path / "part/a.png") / "a.png").read_bytes()})
    expect(tab.page.locator("#hint")).to_contain_text("wall: Click both ends")
    expect(tab.page.locator("#sketch text")).to_have_count(2)
    draw(tab, None, (298, 40), (341, 40))
    expect(tab.page.locator("#hint")).to_contain_text("chamfer: Click on one arm")
    expect(tab.page.locator("#verdict")).to_have_text("inconclusive")
    draw(tab, None, (140, 20), (40, 20), (140, 120))
    expect(tab.page.locator("#verdict")).to_have_text("pass")
    expect(tab.page.get_by_label("wall, µm min")).to_be_disabled()
    (specimen,) = run_report(tab, tmp_path / "home").specimens
    assert (specimen.dimensions["wall"]["length_um"], specimen.verdict) == (pytest.approx(80, abs=0.2), "pass")


def test_drawings_become_the_template_of_a_saved_recipe(start_server, open_tab, tmp_path):
    directory = write_field(tmp_path / "part/a.png")
    write_field(directory / "b.png", 1)
    tab = open_analysis(start_server, open_tab, directory, "dimensions", 1)
    draw(tab, "Circle", (39.5, 149.5), (99.5, 149.5), (39.5, 224.5))
    tab.press("Save recipe")
    tab.press("Save", exact=True)
    tab.press("Follow it")
    (entry,) = nital.Recipe.load(directory / "nital/recipes/part dimensions.toml").template
    assert (entry.kind, entry.sketch[1]) == ("circle", pytest.approx((0.25, 0.5), abs=0.003))
    tab.press("b.png")
    expect(tab.page.locator("#hint")).to_contain_text("Circle 1: Click three points")


def test_a_fillet_weld_takes_fourteen_clicks_from_the_image_to_the_pdf(start_server, open_tab, tmp_path):
    write_picture(tmp_path / "joint/a.png", render_section(draw_fillet)[0])
    tab = open_analysis(start_server, open_tab, tmp_path / "joint", "phases", 50)
    tab.page.evaluate("window.pressCount = 0; addEventListener('pointerdown', () => pressCount++, true)")
    tab.press("More analyses")
    tab.press("Weld")
    draw(tab, None, *(point for points in FILLET_CLICKS.values() for point in to_pixels(points)))
    assert float(tab.get_value("throat_um")) == pytest.approx(4800, rel=0.02)
    tab.press("Make a report")
    tab.press("Run ")
    with tab.page.expect_download() as download:
        tab.press("(PDF)", "link")
    assert tab.page.evaluate("pressCount") == 14
    assert "Throat" in pypdf.PdfReader(download.value.path()).pages[0].extract_text()
    (field,) = RunResult.load(next(tmp_path.rglob("results.json"))).images
    assert (field.leg_1_um, field.leg_2_um) == pytest.approx((6000, 8000), rel=0.02)
    assert field.convexity_um < 75


def test_a_beads_dimension_is_dragged(start_server, open_tab, tmp_path):
    write_picture(tmp_path / "bead/a.png", render_section(draw_bead)[0])
    tab = open_analysis(start_server, open_tab, tmp_path / "bead", "weld", 1)
    tab.page.get_by_label("Joint").select_option("bead")
    draw(tab, None, *to_pixels(BEAD_CLICKS))
    assert float(tab.get_value("dilution_percent")) == pytest.approx(60, abs=1)
    drawings = tab.page.evaluate("import('./store.js').then(({ state }) => state.view.annotations)")
    x, y = next(one for one in drawings if one["name"] == "depth")["handles"][-1]
    tab.drag((x, y), (x, 450))
    assert float(tab.get_value("depth_um")) == pytest.approx(100.5, abs=1)
    assert run_report(tab, tmp_path).images[0].depth_um == pytest.approx(100.5, abs=1)


def test_a_point_grid_is_counted_blind_by_keyboard(start_server, open_tab, tmp_path):
    directory = write_field(tmp_path / "steel/a.png")
    tab = open_analysis(start_server, open_tab, directory, "counts", 1)
    tab.keys.press("Enter")
    for key in "1" * 23 + "5" * 6 + "0" * 71:
        tab.keys.press(key)
    assert float(tab.get_value("manual_percent")) == 26
    tab.keys.press("f")
    tab.click(20, 15)
    assert float(tab.get_value("manual_percent")) == 25
    (field,) = run_report(tab, directory).images
    assert (field.manual_percent, field.route, field.shortfalls) == (25, "own readings", [])


def test_intersections_are_added_and_confirmed(start_server, open_tab, tmp_path):
    directory = write_field(tmp_path / "steel/a.png")
    tab = open_analysis(start_server, open_tab, directory, "counts", 2)
    tab.page.get_by_label("Blind").check()
    tab.page.get_by_label("Method").select_option("circles")
    tab.page.get_by_text("Options").click()
    tab.page.get_by_label("Line length").fill("2000")
    tab.keys.press("Enter")
    tab.wait_until_idle()
    for point in np.concatenate(place_paths("circles", (300, 400), 1000))[5::10]:
        tab.drag(point, wait=False)
    expect(tab.page.locator("#checked")).to_have_text("100 of 100 checked")
    tab.press("Finish")
    assert (float(tab.get_value("g_manual")), float(tab.get_value("manual_intercept_um"))) == (8, 20)
    assert run_report(tab, directory).images[0].route == "own readings"
