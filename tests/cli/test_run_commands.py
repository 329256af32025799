import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from nital.cli.main import app
from nital.segmentation.threshold.grains import ThresholdOptions


@pytest.fixture
def nital(tmp_path, monkeypatch):
    """Runs a command in a folder that holds labels/a.png, a label image of 8 x 10 square grains."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NITAL_OBJECTIVES", str(tmp_path / "objectives.toml"))
    (tmp_path / "labels").mkdir()
    Image.fromarray(np.kron(np.arange(1, 81).reshape(8, 10), np.ones((20, 20))).astype(np.uint8)).save("labels/a.png")
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_exit_statuses(nital, tmp_path):
    done = nital("measure grains labels -o one --pixel-size 1 --limit G>=7 --limit G<=12")
    assert done.exit_code == 0 and "Grains 80; G, planimetric 8.0" in done.stdout and "PASS" in done.stdout
    (tmp_path / "labels/b.png").write_bytes(b"broken")
    partly = nital("run labels --recipe one/recipe.toml -o one")
    assert (
        partly.exit_code == 1
        and "Error: b.png: " in partly.stderr
        and "Kept the finished results of 1" in partly.stdout
    )
    assert nital("measure grains labels/b.png -o two").exit_code == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("phases run labels -o out", "needs a model"),
        ("phases run labels --model labels/a.png -o out", "a.png"),
        ("grains run nowhere -o out", "does not exist"),
        ("grains run labels -o out --pixel-size 0", "greater than 0"),
        ("grains run labels -o out --median-px 0", "median_px"),
        ("grains run labels -o out --limit G", "Expected a limit"),
        ("grains run labels -o out --objective 50x", "no objective '50x'"),
        ("grains run labels -o labels/a.png", "a.png"),
        ("measure phases labels -o out --graphite carbon", "no phase named"),
        ("measure grains labels -o out --limit grains_per_mm2>=1,000", "thousands separator"),
        ("run labels -o out", "needs --recipe"),
        ("objective save 50x labels/a.png", "holds no scale"),
    ],
)
def test_a_mistake_gets_one_plain_line(nital, line, message):
    result = nital(line)
    assert result.exit_code == 2
    assert message in result.stderr and result.stderr.count("\n") == 1


def test_info_and_a_saved_objective(nital):
    facts = json.loads(nital("info labels/a.png --json").stdout)
    assert [facts[key] for key in ("width", "height", "pixel_size_um", "info_bar_rows")] == [200, 160, None, 0]
    assert "--pixel-size" in nital("info labels/a.png").stdout
    assert nital("objective save 50x labels/a.png --pixel-size 0.25").exit_code == 0
    assert "50x: 0.25 µm per pixel at 200 x 160" in nital("objective list").stdout
    assert "0.25 µm per pixel (objective 50x, calibrated" in nital("info labels/a.png --objective 50x").stdout


def test_every_threshold_setting_is_an_option(nital):
    text = nital("grains run --help").stdout
    assert all(f"--{name.replace('_', '-')}" in text for name in ThresholdOptions.model_fields)


def test_help_imports_no_library():
    script = "import sys, nital.cli.main; print([m for m in ('numpy', 'cv2', 'numba') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
