import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from nital.cli.main import app


def nital(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


@pytest.fixture(scope="module")
def steel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("鋼")
    assert nital("simulate", "Steel", "-o", folder, "--count", 3, "--size", "300x240").exit_code == 0
    return folder


def test_training_prints_a_score_for_each_class(steel, tmp_path):
    result = nital("phases", "train", steel / "images", "--labels", steel / "masks", "-o", tmp_path / "m.nital")
    assert result.exit_code == 0
    assert "imulated" in result.output
    assert [line.split()[0] for line in result.output.splitlines() if "IoU" in line and "±" in line] == [
        "ferrite",
        "pearlite",
        "martensite",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Give --points or --labels"),
        (["--window", 61], "no use for window"),
        (["--points", "missing.csv"], "missing.csv"),
        (["--method", "glcm", "--preset", "svm"], "preset"),
        (["--method", "threshold", "--grey-limit", 300], "0 to 255"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(steel, tmp_path, options, message):
    result = nital("phases", "train", steel / "images", "-o", tmp_path / "m.nital", *options)
    assert (result.exit_code, len(result.output.splitlines())) == (2, 1)
    assert message in result.output
    assert not (tmp_path / "m.nital").exists()


def test_the_demo_finds_the_truth_without_torch_or_a_network(tmp_path):
    script = (
        "import atexit, socket, sys; atexit.register(lambda: print('torch' in sys.modules));"
        "socket.socket.connect = None; import nital.__main__"
    )
    assert subprocess.check_output([sys.executable, "-c", script, "demo", "-o", tmp_path]).split()[-1] == b"False"

    def last_image(path):
        record = json.loads((tmp_path / path).read_text(encoding="utf-8"))
        assert record["simulated"]
        return record["images"][-1]

    steel, alloy = (last_image(f"simulated/{name}/truth.json") for name in ("steel", "aluminium"))
    phases, grains, grade = (last_image(f"{job}/results.json") for job in ("phases", "grains", "grade"))
    assert phases["fractions_percent"] == pytest.approx(steel["fractions_percent"], abs=3)
    assert grains["grain_count"] == pytest.approx(alloy["grain_count"], rel=0.12)
    assert grade["good_area_percent"] == pytest.approx(alloy["good_area_percent"], abs=6)
