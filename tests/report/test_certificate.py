import io
from pathlib import Path

import numpy as np
import pytest
import typst
from PIL import Image
from pypdf import PdfReader
from typer.testing import CliRunner

import nital
from nital.cli.main import app
from nital.io.hashing import hash_file

MARKUP = "Müller #1 *GmbH* <b> $x$ @ref \\ //"


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NITAL_LAB", str(tmp_path / "lab.json"))
    squares = np.arange(1, 101).reshape(10, 10).repeat(10, axis=0).repeat(10, axis=1)
    nital.measure_grains(squares, "grains", pixel_size_um=2, limits=["G>=7"], sample={"specimen": "bar 1"})
    nital.measure_phases(1 + squares % 2, "phases", classes=["a", "b"], limits=["a<=1"], sample={"specimen": "bar 1"})


def run_command(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def read_pages(path):
    return [" ".join(page.extract_text().split()) for page in PdfReader(path).pages]


def test_page_one_has_the_order_every_test_and_the_worst_verdict():
    Image.new("RGB", (60, 20), "red").save("logo.png")
    assert run_command("lab", "--name", "Test lab", "--logo", "logo.png").exit_code == 0
    finished = run_command("certificate", "grains", "phases", "--customer", MARKUP, "--heat", "H12", "-o", "c.pdf")
    assert "FAIL" in finished.stdout
    pages, reader = read_pages("c.pdf"), PdfReader("c.pdf")
    for expected in "Test lab", MARKUP, "H12", "ASTM E112", "8.03", "7 or more", "pass", "Fail", "Date and signature":
        assert expected in pages[0]
    assert all(f"Page {number} of {len(pages)}" in text for number, text in enumerate(pages, 1))
    assert (
        hash_file("grains/recipe.toml") in " ".join(pages)
        and nital.RunResult.load("grains").images[0].sha256 in pages[1]
    )
    assert len(reader.pages[0].images) == 1 and reader.xmp_metadata.pdfaid_part == "2"
    assert float(reader.pages[0].mediabox.width) == pytest.approx(595.3, abs=0.1)


def test_chinese_and_japanese_stay_text():
    if not any("CJK" in family for family in typst.Fonts().families()):
        pytest.skip("needs a CJK font")
    nital.write_certificate("grains", "c.pdf", customer="上海钢铁", order="注文ですカ", paper="letter")
    assert "上海钢铁" in read_pages("c.pdf")[0] and "注文ですカ" in read_pages("c.pdf")[0]
    assert float(PdfReader("c.pdf").pages[0].mediabox.width) == 612


def test_specimens_that_do_not_match_are_named_and_simulation_is_marked_on_every_page():
    nital.write_simulated("steel", "steel", 1, (64, 64))
    nital.measure_phases("steel/masks", "other", sample={"specimen": "bar 2"})
    assert nital.write_certificate(["grains", "other"], "c.pdf") == "pass"
    pages = read_pages("c.pdf")
    assert "test 1 has bar 1; test 2 has bar 2" in pages[0]
    assert all("Simulated" in text for text in pages)


def test_results_of_release_one_are_listed():
    nital.write_certificate(Path(__file__).parents[1] / "results/format-1", "c.pdf")
    assert "graphite, %" in read_pages("c.pdf")[0] and "judged by nital 0.1.0" in read_pages("c.pdf")[0]


def test_existing_certificate_and_bad_input_are_refused():
    Path("c.pdf").write_bytes(b"signed")
    for arguments, message in (
        (("grains", "-o", "c.pdf"), "exists already"),
        (("none", "-o", "d.pdf"), "no finished run"),
    ):
        finished = run_command("certificate", *arguments)
        assert finished.exit_code == 2 and message in finished.stderr
    assert Path("c.pdf").read_bytes() == b"signed"
    assert "PNG or JPEG" in run_command("lab", "--logo", "c.pdf").stderr


def test_run_writes_its_report_as_pdf_on_request():
    fields = [np.eye(20, dtype=int) + 1, np.tri(20, dtype=int) + 1]
    nital.measure_phases(fields, "run", sample={"specimen": MARKUP}, pdf=True)
    assert MARKUP in read_pages(io.BytesIO(Path("run/report.pdf").read_bytes()))[0]


def test_character_without_a_font_is_refused():
    with pytest.raises(nital.NitalError, match="no font"):
        nital.write_certificate("grains", "c.pdf", customer="\U00013460")
    assert not Path("c.pdf").exists()
