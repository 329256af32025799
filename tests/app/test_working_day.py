"""What an operator meets between two orders, in Chromium."""

import io
import re
import threading

import cv2
import numpy as np
import pytest
import tifffile

from nital.io.reading import read_micrograph
from nital.io.writing import write_picture
from nital.project import live
from nital.project.records import Edit
from nital.results.schema import RunResult

expect = pytest.importorskip("playwright.sync_api").expect

DENSITY_MAX = "Spot density, per mm² max"


def read_files(directory):
    return {path.name: path.read_bytes() for path in sorted(directory.iterdir())}


def load_last_run(root):
    return RunResult.load(max(root.rglob("results.json")))


def open_operator_page(start_server, open_tab, tmp_path, settings=""):
    recipe = tmp_path / "daily.toml"
    recipe.write_text(f'kind = "spots"\nlimits.spot_count.max = 99\n{settings}', encoding="utf-8")
    return open_tab(start_server(None, recipe=recipe).address)


def type_scale(tab, text):
    tab.page.get_by_label("Pixel size").fill(text)
    tab.press("Set scale")
    expect(tab.page.get_by_role("dialog")).to_have_count(0)


def test_a_limit_that_is_changed_after_saving_a_recipe_reaches_the_certificate(start_server, open_tab, spots):
    tab = open_tab(start_server(spots).address + "#spots")
    page = tab.page
    tab.press("Type pixel size")
    type_scale(tab, "2.5")
    page.get_by_label(DENSITY_MAX).fill("100")
    tab.press("Save recipe")
    tab.press("Save", exact=True)
    expect(page.get_by_role("radio")).to_be_checked()
    tab.press("Spots", "tab")
    page.get_by_label(DENSITY_MAX).fill("1")
    tab.keys.press("Enter")
    expect(page.locator("#verdict")).to_have_text("fail")
    tab.press("Report", "tab")
    tab.run_report()
    assert load_last_run(spots).specimens[0].verdict == "fail"

    page.get_by_role("radio").check()
    tab.press("Run 3")
    expect(page.get_by_role("dialog")).to_contain_text("is ≤ 1 here, and ≤ 100 in the recipe")
    tab.press("Use the recipe")
    expect(page.locator(".run .tag")).to_have_text(["pass", "fail"])

    max(spots.rglob("certificate.pdf")).unlink()  # as if the app had been killed before it
    page.reload()
    expect(page.locator(".run .tag")).to_have_text(["incomplete", "fail"])


def test_an_operators_scale_replaces_the_recipes_for_every_image(start_server, open_tab, spots, tmp_path):
    tab = open_operator_page(start_server, open_tab, tmp_path, "reading.pixel_size_um = 2")
    tab.drop_files(read_files(spots))
    tab.press("Scale…")
    type_scale(tab, "3")
    tab.drop_files({"later.png": (spots / "4.png").read_bytes()})
    expect(tab.page.get_by_text("Run 4 images")).to_be_visible()
    tab.run_report()
    result = load_last_run(tmp_path / "home")
    assert [field.pixel_size_um for field in result.images] == [3, 3, 3, 3]
    assert result.specimens[0].specimen == "Specimen 1"


def test_an_operator_is_stopped_without_a_scale_and_replaces_and_removes_files(start_server, open_tab, spots, tmp_path):
    tab, files = open_operator_page(start_server, open_tab, tmp_path), read_files(spots)
    tab.drop_files(files | {"5.png": files["5.png"][:99], "x.png": b"no image"})
    tab.press("Run 4")
    expect(tab.page.get_by_role("alert").last).to_contain_text("Set the scale first")
    assert not list(tmp_path.rglob("*.pdf"))
    tab.press("Set the scale…")
    type_scale(tab, "2")
    tab.press("Run 4")
    expect(tab.page.locator(".run .tag")).to_have_text(["inconclusive"])

    tab.drop_files({"5.png": files["5.png"]})
    tab.press("Name, group, remove")
    tab.page.get_by_label("Select x.png").click()
    tab.press("Remove", exact=True)
    expect(tab.page.get_by_label("Restore x.png")).to_be_visible()
    tab.press("Cancel")
    tab.press("Run 3")
    expect(tab.page.locator(".run .tag")).to_have_text(["pass", "inconclusive"])
    assert [field.pixel_size_um for field in load_last_run(tmp_path / "home").images] == [2, 2, 2]


def test_an_earlier_project_is_found_by_its_order_and_renamed(start_server, open_tab, spots):
    tab = open_tab(start_server(None).address)
    for customer in "Müller", "North Forge":
        tab.drop_files(read_files(spots))
        tab.press("Report", "tab")
        tab.page.get_by_label("Customer").fill(customer)
        tab.page.get_by_label("Order", exact=True).fill(f"{len(customer)}-A")
        tab.press("Projects")
        tab.press("New project")
        expect(tab.page.get_by_text("Drop images or a folder here")).to_be_visible()
    tab.page.get_by_label("Search the projects").fill("müller 6-a")
    expect(tab.page.locator(".recent button")).to_have_text([re.compile("Müller · order 6-A")])
    tab.keys.press("Enter")
    tab.press("Rename the project")
    tab.page.get_by_label("Project name").fill("Crankshafts")
    tab.keys.press("Enter")
    expect(tab.page).to_have_title("Crankshafts – nital")


def test_a_refusal_shows_its_cause_and_a_next_step_but_no_prompt_for_the_scale(start_server, open_tab, tmp_path):
    write_picture(tmp_path / "flat/a.png", np.full((200, 300), 128, np.uint8))
    (tmp_path / "flat/b.png").write_bytes(b"no image")
    tab = open_tab(start_server(tmp_path / "flat").address + "#layers")
    expect(tab.page.locator("#cause")).to_contain_text("No result.")
    expect(tab.page.locator("#next-steps")).to_contain_text("Leave this image out")
    expect(tab.page.get_by_text("Click a scale bar")).to_have_count(0)
    tab.press("b.png")
    expect(tab.page.locator("#cause")).to_contain_text("other content")
    tab.press("Remove it")
    expect(tab.page.locator(".thumb")).to_have_count(1)


def test_a_changed_option_shows_a_busy_sign_until_its_figures_arrive(start_server, open_tab, spots, monkeypatch):
    tab = open_tab(start_server(spots).address + "#spots")
    assert tab.get_value("spot_count") == "4"
    release, segment_field = threading.Event(), live.segment_field
    monkeypatch.setattr(
        live, "segment_field", lambda *args, **kwargs: release.wait(60) and segment_field(*args, **kwargs)
    )
    tab.page.get_by_text("Options").click()
    tab.page.get_by_label("Max grey").fill("50")
    tab.keys.press("Enter")
    expect(tab.page.locator("#saved")).to_have_text("Updating…")
    expect(tab.page.locator("#results")).to_have_class("stale")
    release.set()
    assert tab.get_value("spot_count") == "3"
    tab.expect_saved()


def test_an_image_unlike_the_training_images_is_flagged_first(start_server, open_tab, steel):
    pixels = np.random.default_rng(0).integers(0, 60, (240, 320), np.uint8)
    write_picture(steel / "unlike.png", pixels)
    server = start_server(steel)
    key = next(iter(server.service.project.snapshot.images))
    for phase, y in (1, 40), (2, 160):
        server.service.add_edit(key, Edit(kind="label", points=[(20, y), (300, y)], radius_px=3, phase=phase))
    tab = open_tab(server.address)
    tab.press("unlike.png")
    expect(tab.page.locator("#alert, #cause")).to_contain_text("unlike the training images")
    expect(tab.page.locator("#source.final")).to_have_count(0)


def test_a_file_of_many_images_asks_which_to_add(start_server, open_tab):
    with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
        for seed in range(12):
            writer.write(np.random.default_rng(seed).integers(0, 255, (40, 60), np.uint8))
    tab = open_tab(start_server(None).address)
    tab.drop_files({"stack.tif": buffer.getvalue()})
    tab.page.get_by_label("Numbers").fill("2-3, 11")
    tab.press("Use these")
    expect(tab.page.locator(".thumb .name")).to_have_text(["stack.tif#2", "stack.tif#3", "stack.tif#11"])


def test_an_image_that_is_saved_into_the_directory_appears_unasked(start_server, open_tab, steel):
    tab, content = open_tab(start_server(steel).address), (steel / "steel-001.png").read_bytes()
    tab.wait_until_idle()
    (steel / "z.png").write_bytes(content[:5000])
    tab.page.wait_for_function("import('./store.js').then(({ state }) => state.status.is_receiving)")
    expect(tab.page.locator(".thumb")).to_have_count(2)
    (steel / "z.png").write_bytes(content)
    expect(tab.page.get_by_label("z.png")).to_be_visible()


def test_tiles_are_stitched_into_one_image_that_takes_their_place(start_server, open_tab, tmp_path):
    noise = np.random.default_rng(0).normal(0, 1, (2, 240, 600))
    scene, foreign = ((128 + 200 * cv2.GaussianBlur(one, (0, 0), 2)).astype(np.uint8) for one in noise)
    for name, pixels in ("a", scene[:, :360]), ("b", scene[:, 240:]), ("c", foreign[:, :360]):
        write_picture(tmp_path / f"wall/{name}.png", pixels)
    tab = open_tab(start_server(tmp_path / "wall").address)
    tab.press("No scale")
    type_scale(tab, "2")
    tab.press("Stitch or remove")
    tab.press("Tick all")
    tab.press("Stitch", exact=True)
    expect(tab.page.locator("#banners")).to_contain_text("c.png was not used")
    expect(tab.page.locator(".thumb .name")).to_have_text(["a-mosaic.ome.tif", "c.png"])
    expect(tab.page.get_by_label("a-mosaic.ome.tif")).to_have_attribute("aria-current", "true")
    mosaic = read_micrograph(tmp_path / "wall/a-mosaic.ome.tif")
    assert (mosaic.shape, mosaic.pixel_size_um) == (pytest.approx(scene.shape, abs=1), 2)
