import zipfile

import pytest
from typer.testing import CliRunner

import nital
from nital.cli.main import app


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


@pytest.fixture(scope="module")
def steel(tmp_path_factory):
    nital.write_simulated("steel", folder := tmp_path_factory.mktemp("steel"), 2, (160, 200))
    return folder


@pytest.mark.parametrize("job", ["phases", "grade"])
@pytest.mark.parametrize("name", ["points.csv", "results.xlsx"])
def test_a_model_is_not_written_over_another_file(steel, tmp_path, job, name):
    (tmp_path / "points.csv").write_text("a day of clicking", encoding="utf-8")
    with zipfile.ZipFile(tmp_path / "results.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", "<workbook/>")
    before = (tmp_path / name).read_bytes()
    result = run(job, "train", steel / "images", "--points", steel / "points.csv", "-o", tmp_path / name)
    assert (result.exit_code, "is not a model" in result.output) == (2, True)
    with pytest.raises(nital.NitalError, match="is not a model"):
        nital.LearnedFinder.shipped().save(tmp_path / name)
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize("job", ["phases", "grade"])
def test_training_refuses_an_existing_model_before_reading_images(tmp_path, job):
    nital.LearnedFinder.shipped().save(path := tmp_path / "model.nital")
    before = path.read_bytes()
    result = run(job, "train", tmp_path / "missing", "--points", tmp_path / "missing.csv", "-o", path)
    assert (result.exit_code, "--overwrite" in result.output, path.read_bytes() == before) == (2, True, True)


def test_training_replaces_a_model_with_overwrite(steel, tmp_path):
    nital.LearnedFinder.shipped().save(path := tmp_path / "model.nital")
    assert run("phases", "train", steel / "images", "--method", "threshold", "-o", path, "--overwrite").exit_code == 0
    assert nital.PhaseModel.load(path).method == "threshold"


def test_a_model_replaces_an_earlier_one_whatever_its_suffix(tmp_path):
    for weakest in 0.3, 0.4:
        nital.LearnedFinder(nital.LearnedFinder.shipped().network, weakest).save(tmp_path / "grains.model")
    assert nital.LearnedFinder.load(tmp_path / "grains.model").weakest_border == 0.4


@pytest.mark.parametrize(
    ("job", "name"), [("phases", "report.html"), ("phases", "scores.csv"), ("grade", "report.html")]
)
def test_a_study_is_not_written_over_other_results(steel, tmp_path, job, name):
    (tmp_path / name).write_text("signed", encoding="utf-8")
    result = run(job, "study", steel / "images", "--points", steel / "points.csv", "-o", tmp_path)
    assert (result.exit_code, f"already holds {name}" in result.output) == (2, True)
    assert [path.read_text(encoding="utf-8") for path in tmp_path.iterdir()] == ["signed"]


def test_a_study_replaces_an_earlier_one_only_on_request(steel, tmp_path):
    nital.study_phases(steel / "images", steel / "points.csv", tmp_path, windows=[11])
    with pytest.raises(nital.NitalError, match="--overwrite"):
        nital.study_phases(steel / "images", steel / "points.csv", tmp_path, windows=[21])
    nital.study_phases(steel / "images", steel / "points.csv", tmp_path, windows=[21], overwrite=True)
    assert (tmp_path / "ranking.csv").read_text(encoding="utf-8").splitlines()[1].startswith("21,")


def test_the_demo_is_not_written_over_a_labs_model(tmp_path):
    (tmp_path / "steel.nital").write_bytes(b"the lab's")
    result = run("demo", "-o", tmp_path)
    assert (result.exit_code, "already holds steel.nital" in result.output) == (2, True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"the lab's"]
