from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader
from pytest import approx
from typer.testing import CliRunner

import nital
from nital.cli.main import app
from nital.measure import grain_number
from nital.runs.registry import LABEL_KINDS, list_kinds
from nital.validation.cases import CASES
from nital.validation.checks import run_case


@pytest.fixture(autouse=True)
def enter_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NITAL_LAB", str(tmp_path / "lab.json"))


def read_text(path):
    return " ".join(word for page in PdfReader(path).pages for word in page.extract_text().split())


def test_every_analysis_is_within_its_tolerances():
    validation = nital.validate_software("v.pdf")
    assert validation.failures == []
    assert {check.analysis for check in validation.checks} == {*list_kinds(), *LABEL_KINDS}
    for expected in "Passed", nital.__version__, np.__version__, ".onnx", "Unconfirmed", "End of report":
        assert expected in read_text("v.pdf")
    assert PdfReader("v.pdf").xmp_metadata.pdfaid_part == "2"


def test_wrong_constant_fails_the_command(monkeypatch):
    monkeypatch.setattr(grain_number, "SQUARE_INCH_AT_100X_UM2", 62500)
    finished = CliRunner().invoke(app, ["validate", "--analysis", "measure-grains", "-o", "v.pdf"])
    assert finished.exit_code == 1 and "expected 8.334" in finished.stderr
    assert "Failed" in read_text("v.pdf") and "Not covered by this report: phases" in read_text("v.pdf")


def test_refusal_fails_its_checks():
    case = next(case for case in CASES if case.kind == "dendrites")
    (check,), _ = run_case(replace(case, prepare=lambda: (np.full((99, 99), 120, np.uint8), {})))
    assert not check.is_passed and check.found is None and check.cause


def validate_references(rows):
    Path("r.csv").write_text(f"Image;Analysis;Quantity;Value;Tolerance;Specimen\n{rows}", encoding="utf-8")
    return nital.validate_software("v.pdf", "r.csv", analyses=["measure-grains"])


def test_references_give_bias_and_repeatability():
    for percent in 20, 22, 27, 50:
        Image.fromarray(np.tile(1 + (np.arange(100) < percent), (9, 1)).astype(np.uint8)).save(f"{percent}.png")
    nital.Recipe(kind="measure-phases", classes=["a", "b"]).save("p.toml")
    rows = (
        "".join(f"{percent}.png;p.toml;b;21,5;3;block\n" for percent in (20, 22, 27)) + "50.png;p.toml;b;50,5;3;bar\n"
    )
    validation = validate_references(rows)
    assert not validation and [check.subject for check in validation.failures] == ["27.png"]
    (accuracy,) = validation.accuracy
    assert (accuracy.bias, accuracy.repeatability) == approx((1, np.std([20, 22, 27], ddof=1)))
    assert "Bias and repeatability" in read_text("v.pdf")


@pytest.mark.parametrize("row", ["none.png;iron;nodularity;90;3;", "a.png;irn;nodularity;90;3;", "a.png;iron;G;x;3;"])
def test_mistake_in_the_references_names_its_row(row):
    with pytest.raises(nital.NitalError, match=r"r\.csv, row 2"):
        validate_references(row)
