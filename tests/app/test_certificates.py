"""From a draft to an issued and amended certificate, in Chromium."""

import json

import numpy as np
import pypdf
import pytest

from nital.io.calibration.objectives import find_objective
from nital.io.writing import write_picture
from nital.project.records import Scale

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def tab(start_server, open_tab, spots):
    """On the report page, with two specimens and a limit."""
    server = start_server(spots)
    keys = list(server.service.project.snapshot.images)
    server.service.set_scale(keys[0], Scale(pixel_size_um=2), "all")
    server.service.set_specimens(dict(zip(keys, "AAB", strict=True)))
    server.service.patch_settings({"limits": {"spots": {"spot_count": {"max": 99}}}})
    return open_tab(server.address + "#spots//report")


def download_certificate(tab):
    """Its file name and its text."""
    with tab.page.expect_download() as download:
        tab.press("Certificate (PDF)", "link")
    pages = pypdf.PdfReader(download.value.path()).pages
    return download.value.suggested_filename, " ".join(" ".join(page.extract_text() for page in pages).split())


def test_a_draft_is_issued_amended_verified_and_found_in_the_register(tab, tmp_path):
    page = tab.page
    (path := tmp_path / "order.csv").write_text("order;customer;specimen;heat\n4711;Müller;A;H-1\n;;B;H-2\n", "utf-8")
    with page.expect_file_chooser() as chooser:
        tab.press("From a file")
    chooser.value.set_files(path)
    expect(page.get_by_label("Customer")).to_have_value("Müller")
    tab.press("More details")
    expect(page.get_by_label("heat of B")).to_have_value("H-2")
    page.get_by_label("Received").fill("2020-03-04")
    tab.press("Save", exact=True)
    tab.press("Run 3")
    name, text = download_certificate(tab)
    assert name.endswith("-draft.pdf") and all(part in text for part in ("H-2", "2020-03-04"))

    tab.press("Issue…")
    page.get_by_label("Lab name").fill("North Lab")
    tab.press("Save", exact=True)
    page.get_by_label("Approved by").fill("QA")
    page.get_by_label("Number", exact=True).fill("C-17")
    tab.press("Issue", exact=True)
    expect(page.locator(".issue")).to_contain_text("Number C-17, issue 1")
    page.get_by_label("Customer").fill("Müller AG")
    tab.press("Amend")
    page.get_by_label("Reason").fill("The customer's name")
    tab.press("Issue", exact=True)
    expect(page.locator(".issue")).to_contain_text("issue 2")
    name, text = download_certificate(tab)
    assert name == "C-17-issue-2.pdf" and "Müller AG" in text and "DRAFT" not in text.upper()
    with page.expect_download() as download:
        tab.press("JSON", "link")
    assert "H-2" in json.dumps(json.loads(download.value.path().read_bytes()))

    tab.press("Verify")
    expect(page.get_by_role("dialog")).to_contain_text("The certificate holds")
    tab.press("Close")
    tab.press("Register")
    expect(page.get_by_role("dialog").get_by_role("link")).to_have_count(2)
    page.get_by_label("Search").fill("müller ag name")
    expect(page.get_by_role("dialog").get_by_role("link")).to_have_text(["C-17, issue 2"])


def test_specimens_are_compared_and_a_changed_run_loses_its_verdict(tab, spots):
    tab.press("Run 3")
    expect(tab.page.locator(".run .tag")).to_have_text("pass")
    tab.page.get_by_label("Compare 2").check()
    with tab.page.context.expect_page() as opened:
        tab.press("Compare the ticked", "link")
    expect(opened.value.locator("body")).to_contain_text("Spot density")
    (path,) = spots.rglob("results.json")
    path.write_text(path.read_text("utf-8").replace('"max": 99.0', '"max": 98.0'), "utf-8")
    tab.page.reload()
    expect(tab.page.locator(".run .tag")).to_have_text("incomplete")


def test_an_objective_is_calibrated_on_a_stage_micrometer(start_server, open_tab, tmp_path):
    pixels = np.full((300, 640), 220, np.uint8)
    pixels[100:200, 18:622][:, np.arange(604) % 20 < 4] = 30
    write_picture(tmp_path / "stage/a.png", pixels)
    tab = open_tab(start_server(tmp_path / "stage").address)
    tab.press("No scale")
    tab.press("This is a stage micrometer")
    tab.page.get_by_label("Name of the objective").fill("20x")
    tab.press("Calibrate")
    expect(tab.page.locator("#toast")).to_contain_text("valid until")
    assert find_objective("20x").pixel_size_um == pytest.approx(0.5, rel=0.002)
