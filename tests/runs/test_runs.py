import csv
import json
import re
import subprocess
import sys

import numpy as np
import openpyxl
import pytest
import tifffile
from PIL import Image
from pytest import approx

from nital import measure_grains, measure_phases, run_grains, run_phases
from nital.errors import NitalError
from nital.io.discovery import find_images
from nital.io.hashing import hash_file
from nital.io.labels import read_labels
from nital.parallel import limit_threads
from nital.results.schema import RunResult
from nital.runs.fields import Adjustment
from nital.segmentation.phase_model import PhaseModel


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_a_phase_run_writes_everything(pore_folder, pore_model, pores, tmp_path):
    out = tmp_path / "out"
    result = run_phases(
        pore_folder, pore_model, out, pixel_size_um=0.5, probabilities=True, limits={"pores": {"max": 90}}
    )
    assert RunResult.load(out) == result
    assert [(s.specimen, s.images, s.verdict) for s in result.specimens] == [
        ("A", ["A/1.png", "A/2.png"], "pass"),
        ("样品", ["样品/1.png"], "pass"),
    ]
    assert np.array_equal(read_labels(out / "labels/样品/1.tif"), 1 + (pores(2) > 128))
    assert tifffile.imread(out / "probabilities/A/1.tif").shape == (2, 96, 128)
    assert all((out / path).is_file() for field in result.images for path in field.files.values())
    percent = 100 * (pores(0) < 128).mean()
    assert json.loads((out / "results.json").read_bytes())["images"][0]["fractions_percent"]["pores"] == approx(percent)
    assert float(rows(out / "fields.csv")[0]["pores fraction_percent"]) == approx(percent)
    assert openpyxl.load_workbook(out / "results.xlsx")["Fields"]["C2"].value == approx(percent)
    report = (out / "report.html").read_text(encoding="utf-8")
    assert hash_file(pore_model) in report and hash_file(pore_folder / "A/1.png") in report
    assert "follows the method of" in report and "conforms" not in report
    assert not re.search(r'(src|href)="(?!data:)', report)
    assert len(find_images(tmp_path)) == 3  # outputs are not taken for inputs


def test_an_image_scores_the_same_alone_in_a_batch_and_as_an_array(pore_folder, pore_model, pores):
    with limit_threads(3):
        in_batch = run_phases(pore_folder, pore_model).images[1]
    for alone in run_phases(pore_folder / "A/2.png", pore_model), run_phases(pores(1), PhaseModel.load(pore_model)):
        assert (alone.images[0].fraction_intervals_percent, alone.images[0].phases) == (
            in_batch.fraction_intervals_percent,
            in_batch.phases,
        )


def test_a_bad_image_is_named_and_the_rest_are_written(pore_folder, pore_model, tmp_path):
    (pore_folder / "A/broken.png").write_bytes((pore_folder / "A/1.png").read_bytes()[:200])
    result = run_phases(pore_folder, pore_model, tmp_path / "out")
    assert [failure.image for failure in result.failed] == ["A/broken.png"]
    assert len(rows(tmp_path / "out/fields.csv")) == 3
    assert "A/broken.png" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_written_labels_measure_the_same_with_their_own_scale(etched, pores, pore_model, tmp_path):
    found = run_grains(
        etched(0), tmp_path / "g", method="threshold", stages=True, pixel_size_um=2.0, reading={"crop": "0,0,240,170"}
    )
    again = measure_grains(tmp_path / "g/labels").images[0]
    assert (again.pixel_size_um, again.grains) == (2.0, found.images[0].grains)
    assert again.grain_count == approx(10 * 7, abs=4)
    table = rows(tmp_path / "g/grains.csv")
    assert len(table) == again.grain_count and sum(float(row["area_um2"]) for row in table) == 4 * 240 * 170
    assert len(list((tmp_path / "g/stages").iterdir())) > 3 and len(list((tmp_path / "g/marks").iterdir())) == 3

    found = run_phases(pores(0), pore_model, tmp_path / "p", pixel_size_um=2.0)
    assert measure_phases(tmp_path / "p/labels", classes=found.classes).images[0].phases == found.images[0].phases


@pytest.mark.parametrize("method", ["learned", "threshold"])
def test_an_image_with_no_grains_gets_no_count(method, tmp_path):
    result = run_grains(
        np.full((120, 120), 128, np.uint8), tmp_path, method=method, pixel_size_um=1, limits={"G": {"min": 5}}
    )
    assert (result.images[0].grain_count, result.images[0].g_planimetric) == (None, None)
    assert result.specimens[0].verdict == "inconclusive"
    assert any("No grain structure" in warning for warning in result.images[0].warnings)


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 2), (9, 9)])
def test_tiny_images_get_a_result(shape, pores, pore_model, tmp_path):
    picture = pores(0, shape)
    assert run_phases(picture, pore_model, tmp_path / "p", pixel_size_um=1).images
    assert run_grains(picture, tmp_path / "g", pixel_size_um=1).images
    assert measure_grains(np.arange(picture.size).reshape(shape) // 7 + 1, tmp_path / "m", pixel_size_um=1).images


def test_the_grain_size_of_one_phase(etched, pore_model, tmp_path):
    picture = np.maximum(etched(1, (300, 300)), 140)
    alone = run_grains(picture[:, :200], method="threshold", pixel_size_um=1).images[0]
    picture[:, 200:] = etched(2, (300, 100), 12) // 2
    found = run_grains(
        picture, tmp_path, method="threshold", phase_model=pore_model, phase="MÉTAL", pixel_size_um=1
    ).images[0]
    assert found.fractions_percent["métal"] == approx(200 / 3)
    assert found.g_planimetric == approx(alone.g_planimetric, abs=0.3)
    assert not read_labels(tmp_path / found.files["labels"])[:, 200:].any()


def test_unnamed_phases_absent_from_a_field_count_as_none_of_it():
    result = measure_phases([np.array([[1, 2, 3, 3]]), np.array([[1, 1, 1, 2]])])
    assert result.specimens[0].fractions_percent == {"phase 1": 50, "phase 2": 25, "phase 3": 25}


def test_labels_beyond_the_classes_are_refused():
    with pytest.raises(NitalError, match="0 to 2, found 3"):
        measure_phases(np.array([[1, 2, 3]]), classes=["a", "b"])


def test_specimens_from_a_csv(pore_folder, pore_model, tmp_path):
    (tmp_path / "s.csv").write_text("\ufeffImage;Specimen\nA/1.png;x\n样品/1.png;x\n2.png;y\n", encoding="utf-8")
    result = run_phases(pore_folder, pore_model, specimens=tmp_path / "s.csv")
    assert {s.specimen: s.images for s in result.specimens} == {"x": ["A/1.png", "样品/1.png"], "y": ["A/2.png"]}


def test_adjustments_apply_to_their_image_and_are_listed(pore_folder, pore_model, tmp_path):
    def top_half(shape):
        return np.indices(shape)[0] < shape[0] // 2

    change = Adjustment(2.0, "two clicks", top_half, lambda labels: np.minimum(labels, 1), ("Painted over.",))
    changed, other, _ = run_phases(
        pore_folder, pore_model, tmp_path / "out", adjustments=lambda ref: change if ref.id == "A/1.png" else None
    ).images
    assert (changed.pixel_size_um, changed.scale_source, changed.excluded_percent) == (2.0, "two clicks", 50)
    assert changed.fractions_percent["pores"] == 100 and other.pixel_size_um is None
    assert "Painted over." in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_names_stay_text(tmp_path):
    result = measure_phases(
        np.array([[1, 2]]), tmp_path, classes=["=1+1", "<b>x"], sample={"specimen": "@a", "operator": "<i>o"}
    )
    assert result.classes == ["=1+1", "<b>x"]
    (row,) = rows(tmp_path / "fields.csv")
    assert row["specimen"] == "'@a" and not any(name.startswith("=") for name in row)
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<b>x" not in report and "<i>o" not in report


def test_the_report_shows_few_of_many_fields(pores, tmp_path):
    measure_phases([1 + (pores(seed, (24, 24)) > 128) for seed in range(30)], tmp_path)
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert report.count("data:image/jpeg") == 12 and "image-30" in report


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": {"ferrite": {"min": 1}}}, "limit on 'ferrite'"),
        ({"phase": "ferrite"}, "needs both"),
        ({"method": "learned", "threshold": {"median_px": 3}}, "do not apply"),
        ({"method": "magic"}, "'learned' or 'threshold'"),
        ({"reading": {"mask": "nowhere.png"}}, "does not exist"),
        ({"pixel_size_um": -1}, "greater than 0"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(options, message, pore_folder, tmp_path):
    with pytest.raises(NitalError, match=message):
        run_grains(pore_folder, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_plain_run_leaves_the_heavy_libraries_alone(etched, tmp_path):
    Image.fromarray(etched(0)).save(tmp_path / "a.png")
    script = (
        "import sys; from nital import run_grains; assert run_grains('a.png', 'out', pixel_size_um=1).images;"
        "print([m for m in ('pandas', 'scipy.stats', 'skimage', 'sklearn', 'torch', 'zarr') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "[]"
