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
from nital.io.discovery import ImageRef
from nital.io.hashing import hash_file
from nital.report.certificate.content import drop_instructions
from nital.report.certificate.translation import load_wording
from nital.report.lab import load_lab, save_lab
from nital.runs.api import build_definition
from nital.runs.fields import Adjustment
from nital.runs.registry import list_kinds
from nital.runs.run import run_definition

MARKUP = "Müller #1 *GmbH* <b> $x$ @ref \\ //"


pytestmark = pytest.mark.usefixtures("runs")


def run_command(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_page_one_has_the_order_every_test_and_the_worst_verdict(read_pages):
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


def test_chinese_and_japanese_stay_text(read_pages):
    if not any("CJK" in family for family in typst.Fonts().families()):
        pytest.skip("needs a CJK font")
    nital.write_certificate("grains", "c.pdf", customer="上海钢铁", order="注文ですカ", paper="letter")
    assert "上海钢铁" in read_pages("c.pdf")[0] and "注文ですカ" in read_pages("c.pdf")[0]
    assert float(PdfReader("c.pdf").pages[0].mediabox.width) == 612


def test_specimens_that_do_not_match_are_named_and_simulation_is_marked_on_every_page(read_pages):
    nital.write_simulated("steel", "steel", 1, (64, 64))
    nital.measure_phases("steel/masks", "other", sample={"specimen": "bar 2"})
    assert nital.write_certificate(["grains", "other"], "c.pdf") == "pass"
    pages = read_pages("c.pdf")
    assert "test 1 has bar 1; test 2 has bar 2" in pages[0]
    assert all("Simulated" in text for text in pages)


def test_results_of_release_one_are_listed(read_pages):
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


def test_run_writes_its_report_as_pdf_on_request(read_pages):
    fields = [np.eye(20, dtype=int) + 1, np.tri(20, dtype=int) + 1]
    nital.measure_phases(fields, "run", sample={"specimen": MARKUP}, pdf=True)
    assert MARKUP in read_pages(io.BytesIO(Path("run/report.pdf").read_bytes()))[0]


def test_character_without_a_font_is_refused():
    with pytest.raises(nital.NitalError, match="no font"):
        nital.write_certificate("grains", "c.pdf", customer="\U00013460")
    assert not Path("c.pdf").exists()


def test_contents_of_clause_7_8(read_pages):
    Image.new("RGB", (20, 20), "red").save("mark.png")
    lab = "--name", "Test lab", "--address", "1 Lab Road", "--accreditation", "Accredited, no. 7", "--mark", "mark.png"
    assert run_command("lab", *lab, "--edition", "ASTM E112-10", "--edition", "ASTM E112-13").exit_code == 0
    order = {"customer_address": "2 Works Lane", "received": "31.12.2020", "specification": "DIN 1", "approver": "Ann"}
    specimens = {"Bar 1": {"material": "C45", "description": "Sawn bar"}}
    nital.write_certificate(["grains", "phases"], "c.pdf", material="steel", specimens=specimens, number="N1", **order)
    pages = read_pages("c.pdf")
    for expected in "2 Works Lane", "2020-12-31", "Place of test 1 Lab Road", "DIN 1", "C45 Sawn bar", "ASTM E112-13":
        assert expected in pages[0]
    assert (
        "guarded acceptance" in pages[0]
        and "Accredited, no. 7" in pages[0]
        and len(PdfReader("c.pdf").pages[0].images) == 1
    )
    assert "Uncertainty budget" in pages[1] and "ASTM E1245 (edition not stated)" in pages[2]
    assert all("No. N1, issue 1" in text for text in pages) and "End of certificate" in pages[-1]
    assert not any(word in text for text in pages for word in ("--", "Draft", "not read", "Unconfirmed"))


@pytest.mark.parametrize(("name", "approver"), [("Test lab", " "), ("", "Ann")])
def test_certificate_without_lab_or_approver_is_a_draft_without_accreditation(name, approver, read_pages):
    save_lab(name, accreditation="Accredited, no. 7")
    nital.write_certificate("grains", "c.pdf", approver=approver)
    assert all("Draft" in text and "Accredited" not in text for text in read_pages("c.pdf"))
    assert not Path("certificates").exists()


@pytest.mark.parametrize(
    ("limit", "rows", "guarded", "simple"),
    [
        ("G>=7.9", 100, "inconclusive", "pass"),
        ("G>=8.1", 100, "inconclusive", "fail"),
        ("G>=7.4", 30, *["inconclusive"] * 2),
    ],
)
def test_decision_rule_moves_verdicts_but_not_past_a_shortfall(runs, limit, rows, guarded, simple, read_pages):
    nital.measure_grains(runs[:rows], "near", pixel_size_um=2, limits=[limit])
    assert nital.write_certificate("near", "guarded.pdf") == guarded
    assert nital.write_certificate("near", "simple.pdf", decision_rule="simple") == simple
    assert "simple acceptance" in read_pages("simple.pdf")[0]


def test_what_a_person_left_out_is_on_page_one(runs, read_pages):
    for name in "kept", "dropped":
        Image.fromarray(runs.astype(np.uint8)).save(f"{name}.png")
    Image.fromarray(runs > 10).save("mask.png")
    recipe = nital.Recipe(kind="measure-grains", reading={"pixel_size_um": 2, "crop": "0,0,90,100", "mask": "mask.png"})
    run_definition(
        build_definition(recipe.copy_with(limits={"G": {"min": 1}})),
        "kept.png",
        "out",
        adjustments=lambda ref: Adjustment(specimen=ref.id[:-4], excluded=lambda shape: runs > 90),
        left_out=[ImageRef(Path("dropped.png"), "dropped.png")],
    )
    assert nital.write_certificate("out", "c.pdf") == "inconclusive"
    page = read_pages("c.pdf")[0]
    for expected in (
        "Cropped to 90 x 100",
        "Masked with mask.png",
        "excluded by hand",
        "dropped.png (dropped): Left out",
    ):
        assert expected in page
    assert (
        "dropped: Every image of this specimen was left out" in page and "given label images" in read_pages("c.pdf")[1]
    )


def test_key_is_listed_letter_by_letter(read_pages):
    image = nital.simulate_porosity((300, 300), porosity_percent=4, scratch_count=0).pixels
    nital.run_porosity(image, "key", pixel_size_um=10, key="%1/D5/H0")
    assert nital.write_certificate("key", "c.pdf") == "fail"
    page = read_pages("c.pdf")[0]
    for expected in "key %1/D5/", "1 or less fail", "Ø: largest diameter", "H0: no accumulations":
        assert expected in page


def test_german_translates_nital_s_words_and_not_the_users(runs, read_pages):
    nital.measure_grains(runs[:30], "few", pixel_size_um=2, limits=["G>=6.5"], sample={"specimen": "Grains"})
    nital.write_certificate("few", "c.pdf", language="de", customer="Order", order="1.5")
    page = read_pages("c.pdf")[0]
    for expected in (
        "Auftraggeber Order",
        "Auftrag 1.5",
        "Grains 1. Korngröße",
        "mindestens 6,5",
        "erforderlichen 50 Körner",
    ):
        assert expected in page
    assert "Seite 1 von 2" in page and PdfReader("c.pdf").root_object["/Lang"] == "de"


def test_sentence_that_the_catalogue_lacks_stays_whole():
    unknown = "The key applies to the rim and to pores, or nests"
    translate = load_wording("de", {}).translate
    assert translate(f"1 of 2 fields gave no result: {unknown}.") == f"Ohne Ergebnis: 1 von 2 Feldern. {unknown}."


def test_every_analysis_has_a_method_in_both_languages():
    assert all(kind in load_wording(language, {}).methods for kind in list_kinds() for language in ("en", "de"))


def test_lab_changes_the_wording(read_pages):
    assert run_command("lab", "--export-wording", "w.toml").exit_code == 0
    text = Path("w.toml").read_text(encoding="utf-8")
    Path("w.toml").write_text(text.replace('= "Test certificate"', '= "Inspection report"'), encoding="utf-8")
    assert run_command("lab", "--wording", "w.toml").exit_code == 0
    assert load_lab().wording == {"en": {"texts": {"Test certificate": "Inspection report"}}}
    nital.write_certificate("grains", "c.pdf")
    assert "Inspection report" in read_pages("c.pdf")[0]
    with pytest.raises(nital.NitalError, match="placeholders"):
        save_lab(wording='[en.texts]\n"Order" = "Order {0}"')


def test_instructions_for_the_command_line_are_dropped():
    text = "Excluded: mount. --keep-mount switches this off. It has no scale: give --pixel-size. Give --model."
    assert drop_instructions(text) == "Excluded: mount. It has no scale."
