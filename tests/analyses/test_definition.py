"""An analysis that is defined in one file gets everything else derived."""

import csv
import json
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image
from typer.testing import CliRunner

import nital
from nital.cli.main import create_app
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment


@pytest.fixture
def spot_image(tmp_path, monkeypatch):
    """1 mm² at 5 µm a pixel, with 12 spots of grey 40 and 4 of grey 120."""
    monkeypatch.chdir(tmp_path)
    image = np.full((200, 200), 220, np.uint8)
    for index in range(16):
        row, column = 20 + 45 * (index // 4), 20 + 45 * (index % 4)
        image[row : row + 6, column : column + 6] = 40 if index < 12 else 120
    Image.fromarray(image).save("field.png")
    return image


def run_command(line):
    return CliRunner().invoke(create_app(), line.split(), catch_exceptions=False)


def test_command_recipe_report_workbook_and_limits_are_derived(spot_analysis, spot_image):
    assert "The brightest grey" in run_command("spots run --help").stdout
    finished = run_command("spots run field.png --max-grey 150 --pixel-size 5 --limit spots_per_mm2<=5 -o out")
    assert finished.exit_code == 0 and "Spots 16" in finished.stdout and "FAIL" in finished.stdout

    specimen = json.loads(Path("out/results.json").read_bytes())["specimens"][0]
    assert specimen["spots_per_mm2"] == pytest.approx(16)
    assert specimen["spots_per_mm2_interval"] == pytest.approx([9.145, 25.983], abs=1e-3)  # Garwood's table
    assert "Spot density" in Path("out/report.html").read_text(encoding="utf-8")
    assert len(list(csv.DictReader(Path("out/spots.csv").read_text(encoding="utf-8").splitlines()))) == 16
    header, *rows = openpyxl.load_workbook("out/results.xlsx")["Spots"].values
    assert [row[header.index("area_um2")] for row in rows] == [900] * 16

    repeated = nital.run_recipe("out/recipe.toml", "field.png")
    assert (repeated.specimens[0].spot_count, repeated.specimens[0].verdict) == (16, "fail")
    assert run_command("spots run field.png --max-grey 300 -o other").exit_code == 2


def test_python_function_and_tools_are_derived(spot_analysis, spot_image):
    assert spot_analysis["run_spots"](spot_image).images[0].spot_count == 12
    corrections = (
        Correction(tool="delete", points=[(22, 22)]),
        Correction(tool="delete", points=[(67, 22)]),
        Correction(tool="add", points=[(40, 40), (50, 40), (50, 50)]),
    )
    result = spot_analysis["run_spots"](spot_image, adjustments=lambda ref: Adjustment(corrections=corrections))
    assert result.images[0].spot_count == len(result.to_dataframe("objects")) == 11
    assert result.images[0].corrections == ["Delete (2), near (22, 22), (67, 22).", "Add (1), near (46, 43)."]
