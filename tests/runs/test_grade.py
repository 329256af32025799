import csv
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from typer.testing import CliRunner

from nital import limits, run_grade
from nital.analyses.grade.grading.model import GradeModel
from nital.cli.main import app
from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.io.labels import read_labels
from nital.io.tables.delimited import write_csv
from nital.io.writing import write_picture
from nital.learning.model_file import read_model, write_model
from nital.segmentation.grain_map import find_grains

FORMAT_1 = Path(__file__).with_name("grade-format-1.nital")
CELL, CELLS = 40, (5, 8)


def field(good_count, seed=0):
    """40 square grains: good ones bright and clean, bad ones darker with particles. Also the truth by cell."""
    random = np.random.default_rng([seed, good_count])
    good = random.permutation(np.arange(40) < good_count).reshape(CELLS)
    pixels = np.kron(np.where(good, 190, 165) + random.normal(0, 3, CELLS), np.ones((CELL, CELL)))
    for (row, column), is_good in np.ndenumerate(good):
        for y, x in random.integers(8, 30, (1 if is_good else 4, 2)) + np.array([row, column]) * CELL:
            pixels[y : y + 2, x : x + 2] = 70
    for offset in (CELL - 1, CELL):
        pixels[offset:-1:CELL] = pixels[:, offset:-1:CELL] = 60
    return (pixels + random.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8), good


def write_training_set(folder):
    points, gloss = [], []
    for count in (4, 10, 16, 22, 28, 34):
        pixels, good = field(count)
        write_picture(folder / "images" / f"{count}.png", pixels)
        gloss.append((f"{count}.png", 405 + 4.5 * count))
        for (row, column), is_good in np.ndenumerate(good):
            points.append((f"{count}.png", column * CELL + 20, row * CELL + 20, "good" if is_good else "bad"))
    points.append((*points[0][:3], "bad" if points[0][3] == "good" else "good"))
    write_csv(folder / "points.csv", ["image", "x", "y", "label"], points)
    write_csv(folder / "gloss.csv", ["image", "gloss"], gloss)
    return folder


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    return write_training_set(tmp_path_factory.mktemp("training"))


def nital(*arguments, status=0):
    result = CliRunner().invoke(app, ["grade", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def grade(image, model=FORMAT_1, **options):
    return run_grade(image, model, **options).images[0]


def test_train_and_run_as_a_user_would(training, tmp_path):
    model, out = tmp_path / "Güte.nital", tmp_path / "out"
    told = nital(
        "train", training / "images", "--points", training / "points.csv", "--method", "threshold", "-o", model
    )
    assert "rows 2, 242: these clicks disagree" in told
    assert "XGBoost" in told
    for name, count in {"x/1": 33, "x/2": 31, "y/1": 18, "z/1": 3}.items():
        write_picture(tmp_path / "new" / f"{name}.png", field(count, seed=1)[0])
    nital("run", tmp_path / "new", "--model", model, "-o", out, "--stages")

    results = json.loads((out / "results.json").read_text(encoding="utf-8"))
    assert [image["good_area_percent"] for image in results["images"]] == pytest.approx([82.5, 77.5, 45, 7.5], abs=2)
    assert [image["verdict"] for image in results["images"]] == ["pass", "pass", "waiver", "fail"]
    verdicts = [(specimen["grade"], specimen["verdict"]) for specimen in results["specimens"]]
    assert verdicts == [("A", "inconclusive"), ("C", "inconclusive"), ("E", "fail")]
    assert "reaches from grade A to B" in results["specimens"][0]["cause"]
    assert run_grade([field(count, seed=2)[0] for count in (33, 34, 35)], model).specimens[0].verdict == "pass"
    grains = [row for row in rows(out / "grains.csv") if row["image"] == "y/1.png"]
    assert len(grains) == read_labels(out / "labels" / "y" / "1.tif").max() == 40
    for row in grains:
        is_good = field(18, seed=1)[1][int(float(row["y_px"])) // CELL, int(float(row["x_px"])) // CELL]
        assert (row["label"] == "good") == (float(row["good_probability"]) > 0.5) == is_good
        assert float(row["grayscale_ave_back"]) == pytest.approx(190 if is_good else 165, abs=11)
    assert all(next((out / folder / "y").iterdir()) for folder in ("overlays", "impurities", "background"))


def test_gloss_alone_trains_a_model_that_predicts_gloss(training, tmp_path):
    options = (
        "--gloss",
        training / "gloss.csv",
        "--method",
        "threshold",
        "--features",
        "Brightness,impurities_percentage",
    )
    assert "6 held-out images" in nital("train", training / "images", *options, "-o", tmp_path / "m.nital")
    found = grade(field(25, seed=1)[0], tmp_path / "m.nital")
    assert (found.grade, found.predicted_gloss_gu) == ("B", pytest.approx(405 + 4.5 * 25, abs=6))


def test_the_study_puts_the_leak_free_figures_first(training, tmp_path):
    options = "--method", "threshold", "--features", "paper", "--classifier", "lr-l2", "--classifier", "tree"
    nital("study", training / "images", "--points", training / "points.csv", *options, "-o", tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    places = [page.index(title) for title in ("Leak-free", *(f"Table {number}." for number in (4, 5, 8, 9, 10)))]
    assert places == sorted(places)
    scores = rows(tmp_path / "scores.csv")
    assert [row["protocol"] for row in scores[::2]] == ["leak_free", "raw", "smote", "smote_then_folds"]
    assert all(float(row["accuracy"]) > 0.9 for row in scores)
    assert len(rows(tmp_path / "features.csv")) == len(rows(tmp_path / "correlations.csv")) == 15


def test_a_format_1_model_keeps_its_answers_without_its_training_libraries(tmp_path):
    assert grade(field(24, seed=1)[0]).good_area_percent == pytest.approx(60, abs=2)
    write_picture(tmp_path / "a.png", field(24)[0])
    script = (
        "import sys; import nital; nital.run_grade(*sys.argv[1:]);"
        "sys.exit(bool({'sklearn', 'xgboost', 'imblearn'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "a.png", FORMAT_1], check=False).returncode == 0


def test_the_scale_can_be_edited(tmp_path):
    nital("scale", FORMAT_1, "-o", tmp_path / "scale.toml")
    text = (tmp_path / "scale.toml").read_text(encoding="utf-8")
    (tmp_path / "scale.toml").write_text(text.replace("= 55.0", "= 65"), encoding="utf-8")
    nital("scale", FORMAT_1, "--set", tmp_path / "scale.toml", "-o", tmp_path / "strict.nital")
    pixels = field(24, seed=1)[0]
    assert (grade(pixels).verdict, grade(pixels, tmp_path / "strict.nital").verdict) == ("pass", "waiver")
    assert "exists already" in nital("scale", "-o", tmp_path / "strict.nital", status=2)


def test_an_image_without_grains_has_particles_and_no_grade():
    pixels = np.full((200, 200), 180, np.uint8)
    pixels[20::40, 20::40] = 40
    found = grade(pixels)
    assert (found.grade, found.verdict, found.good_area_percent) == (None, None, None)
    assert any("25 particles" in warning for warning in found.warnings)


def test_another_exposure_is_warned_of_and_another_bit_depth_changes_nothing():
    pixels = field(18, seed=1)[0]
    assert not any("exposure is unlike" in warning for warning in grade(pixels).warnings)
    assert any("brighter" in warning for warning in grade(cv2.convertScaleAbs(pixels, alpha=1.15)).warnings)
    assert grade(pixels * np.uint16(257)).good_area_percent == grade(pixels).good_area_percent


def test_another_magnification_is_rescaled():
    model, pixels = replace(GradeModel.load(FORMAT_1), pixel_size_um=1.0), field(24, seed=1)[0]
    enlarged = Micrograph(cv2.resize(pixels, None, fx=2, fy=2), pixel_size_um=0.5)
    found = model.grade(enlarged, find_grains(enlarged, model.finder).labels)
    assert found.area.percent == pytest.approx(60, abs=2)
    assert "Rescaled by 0.5" in found.warnings[-1]


def test_a_mosaic_is_graded_as_the_same_image_in_memory(tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "a.tif", field(24, seed=1)[0], tile=(64, 64))
    whole = grade(tmp_path / "a.tif")
    monkeypatch.setattr(limits, "MOSAIC_PIXELS", 10_000)
    monkeypatch.setattr("nital.analyses.grade.grading.features._TILE_PX", 100)
    tiled = grade(tmp_path / "a.tif")
    assert tiled.variation[0].quantity == "good area, %"
    assert tiled.good_area_percent == whole.good_area_percent


@pytest.mark.parametrize(
    "change",
    [{"scale": {"grades": []}}, {"classifier": None}, {"feature_settings": {"rim_px": 10**9}}, {"exposure": {}}],
)
def test_a_damaged_model_is_refused_by_name(tmp_path, change):
    manifest, members = read_model(FORMAT_1, "grade")
    write_model(tmp_path / "m.nital", "grade", manifest | change, members)
    with pytest.raises(NitalError, match=r"m\.nital is damaged"):
        GradeModel.load(tmp_path / "m.nital")


@pytest.mark.parametrize(
    ("click", "message"),
    [
        (("4.png", 999, 5, "good"), "row 2: the point x=999"),
        (("4.png", 20, 20, "fair"), "row 2: expected good or bad"),
        (("4.png", 20, 20, "good"), "1 good and 0 bad"),
        (None, "nothing to learn from"),
    ],
)
def test_mistakes_end_with_status_2_and_no_model(training, tmp_path, click, message):
    write_csv(tmp_path / "p.csv", ["image", "x", "y", "label"], [click or ()])
    points = ["--points", tmp_path / "p.csv"] if click else []
    assert message in nital(
        "train", training / "images", *points, "--method", "threshold", "-o", tmp_path / "m", status=2
    )
    assert not (tmp_path / "m").exists()
