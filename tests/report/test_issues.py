"""Numbers, amendments, the register, verification, signatures and the files of a LIMS."""

import csv
import datetime
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader, PdfWriter

import nital
from nital.errors import NitalError
from nital.report.certificate import issue_certificate
from nital.report.certificate.order import read_order
from nital.report.certificate.register import list_certificates
from nital.report.certificate.verification import verify_certificate
from nital.report.lab import save_lab

ORDER = {"customer": "Foundry", "order": "4711", "approver": "Ann"}


@pytest.fixture(autouse=True)
def save_lab_name(runs):
    save_lab("Test lab")


def issue(output, run="grains", **details):
    return issue_certificate(run, output, **ORDER | details)


def list_wrong(*arguments):
    found = verify_certificate(*arguments)
    wrong = [f"{finding.subject}: {finding.text}" for finding in found.findings if finding.status == "wrong"]
    assert bool(found) == (not wrong)
    return " ".join(wrong)


def test_number_is_issued_once_and_an_amendment_says_what_changed(runs, read_pages):
    first = issue("1.pdf", number="A/1", heat="H1")
    nital.measure_grains(runs, "grains", pixel_size_um=4, limits=["G>=7"], sample={"specimen": "bar 1"}, overwrite=True)
    with pytest.raises(NitalError, match=r"was issued on .* differs in: .*Heat.*--reason"):
        issue("2.pdf", number="a/1", heat="H2")
    assert not Path("2.pdf").exists()
    second = issue("2.pdf", heat="H2", reason="Wrong scale")
    assert (second.number, second.issue, second.file_name) == ("A/1", 2, "A_1-issue-2.pdf")
    page = read_pages("2.pdf")[0]
    for expected in f"Issue 2, replaces issue 1 of {first.date}", "Wrong scale", "Heat H1 H2", "verdict pass fail":
        assert expected in page
    assert first.list_pdfs()[0].read_bytes() == Path("1.pdf").read_bytes()
    assert "replaced by issue 2" in list_wrong("1.pdf", "grains")


def test_same_content_gives_the_same_file_and_a_translation_is_the_same_issue():
    first = issue("1.pdf")
    assert issue("2.pdf") == issue("3.pdf", language="de") == first
    assert Path("1.pdf").read_bytes() == Path("2.pdf").read_bytes() != Path("3.pdf").read_bytes()
    assert list_certificates() == [first] and not list_wrong("3.pdf", "grains")


def test_draft_uses_up_no_number_and_a_reason_needs_an_issue():
    issue("draft.pdf", number="N", heat="H0", draft=True)
    with pytest.raises(NitalError, match="no number N"):
        issue("1.pdf", number="N", reason="Typo")
    assert issue("1.pdf", number="N").issue == 1


def test_register_is_searched_by_every_word():
    issue("1.pdf", number="N1", heat="H12")
    issue("2.pdf", "phases", number="N2", customer="Forge")
    searches = "", "FOUNDRY h12", "bar 4711 fail", "forge h12"
    assert [[one.number for one in list_certificates(text)] for text in searches] == [["N2", "N1"], ["N1"], ["N2"], []]


def test_verification_finds_other_runs_and_changed_files(runs, monkeypatch):
    Path("images").mkdir()
    Image.fromarray(runs.astype(np.uint8)).save("images/a.png")
    nital.measure_grains("images", "run", pixel_size_um=2)
    issue("c.pdf", "run")
    monkeypatch.setenv("NITAL_LAB", "elsewhere/lab.json")
    assert not list_wrong("c.pdf", shutil.copytree("run", "copy"))
    assert "None of the runs" in list_wrong("c.pdf", "grains")
    assert "does not hold this run" in list_wrong("c.pdf", ["run", "phases"])
    Path("images").rename("moved")
    assert "a.png" in list_wrong("c.pdf", "run") and not list_wrong("c.pdf", "run", "moved")
    Image.fromarray(runs.T.astype(np.uint8)).save("moved/a.png")
    assert "a.png" in list_wrong("c.pdf", "run", "moved")
    Path("run/labels/a.tif").write_bytes(b"edited")
    assert "labels/a.tif" in list_wrong("c.pdf", "run")


def change_byte(pdf):
    content = bytearray(pdf.read_bytes())
    content[content.index(b"stream") + 20] ^= 1
    pdf.write_bytes(content)


def append_update(pdf):
    writer = PdfWriter(pdf, incremental=True)
    writer.pages[0].rotate(90)
    writer.write(pdf)


def save_again(pdf):
    PdfWriter(clone_from=pdf).write(pdf)


@pytest.mark.parametrize("change", [change_byte, append_update, save_again])
def test_changed_pdf_is_found_without_the_register(change, monkeypatch):
    issue("c.pdf")
    monkeypatch.setenv("NITAL_LAB", "elsewhere/lab.json")
    change(Path("c.pdf"))
    assert list_wrong("c.pdf", "grains").startswith("PDF:")


def write_key(path, password):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import pkcs12

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=Test lab")
    dates = datetime.datetime(2020, 1, 1), datetime.datetime(2099, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates).sign(key, hashes.SHA256())
    encryption = serialization.BestAvailableEncryption(password)
    Path(path).write_bytes(pkcs12.serialize_key_and_certificates(b"lab", key, certificate, None, encryption))


def test_signature_by_the_labs_key(monkeypatch):
    pytest.importorskip("pyhanko")
    write_key("lab.p12", b"secret")
    save_lab(key="lab.p12")
    with pytest.raises(NitalError, match="password"):
        issue("c.pdf", key_password="wrong")
    assert list_certificates() == []
    issue("c.pdf", key_password="secret")
    assert PdfReader("c.pdf").xmp_metadata.pdfaid_part == "2" and Path("c.pdf").read_bytes().count(b"%%EOF\n") == 2
    monkeypatch.setenv("NITAL_LAB", "elsewhere/lab.json")
    assert "signed by Common Name: Test lab" in verify_certificate("c.pdf", "grains").findings[0].text
    append_update(Path("c.pdf"))
    assert "no intact signature" in list_wrong("c.pdf", "grains")


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_lims_files_hold_each_result_and_give_the_order_back(suffix):
    first = issue("c.pdf", customer="=Müller; Sohn", received="2020-01-31", heat="H1")
    rows = json.loads(Path("c.lims.json").read_bytes())
    with Path("c.lims.csv").open(encoding="utf-8-sig") as file:
        assert [row["quantity"] for row in csv.DictReader(file)] == [row["quantity"] for row in rows]
    expected = {"order": "4711", "heat": "H1", "specimen": "bar 1", "quantity": "g_planimetric", "limit_min": 7}
    assert rows[0].items() >= (expected | {"verdict": "pass", "received": "2020-01-31", "issue": 1}).items()
    assert (rows[0]["value"], rows[0]["uncertainty"]) == pytest.approx((8.03, 2 / 81**0.5 / np.log(2)), abs=0.01)
    assert issue_certificate("grains", "again.pdf", order_file=f"c.lims.{suffix}") == first
    schema = (Path(__file__).parents[2] / "docs/lims.md").read_text(encoding="utf-8")
    assert [name for name in rows[0] if f"`{name}`" not in schema] == []


def test_order_file_as_a_spreadsheet_saves_it():
    rows = "Orders;;;\n\nORDER;Specimen;Customer Address;Material\n1;bar 1;Lane 2;C45\n;bar 2;;C60\n;;;\n2;x;Road 3;\n"
    Path("o.csv").write_text(rows, encoding="utf-8-sig")
    with pytest.raises(NitalError, match=r"orders 1, 2.*--order"):
        read_order("o.csv")
    order = read_order("o.csv", "1")
    assert (order.customer_address, order.get_specimen("BAR 2").material) == ("Lane 2", "C60")
    assert issue("c.pdf", order_file="o.csv", order="1").verdict == "inconclusive"  # bar 2 was not tested


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("o.csv", "order,received\n1,01/02/2020", "expected a date"),
        ("o.csv", "order,received\n1,2999-01-01", "in this order"),
        ("o.csv", "order,customer\n1,a\n1,b", "expected one customer"),
        ("o.csv", "a,b\n1,2", "expected a header"),
        ("o.json", '{"order": {"number": 1}}', "flat objects"),
        ("o.json", "{", "not valid JSON"),
    ],
)
def test_unclear_order_file_is_refused(name, content, message):
    Path(name).write_text(content, encoding="utf-8")
    with pytest.raises(NitalError, match=message):
        issue("c.pdf", order_file=name, order=None)
