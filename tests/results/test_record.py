"""A certificate is made only from results that are whole, current and unchanged."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nital
from nital.errors import NitalError
from nital.progress import listening
from nital.results.run_set import load_runs

SQUARES = np.arange(1, 101).reshape(10, 10).repeat(10, axis=0).repeat(10, axis=1)


@pytest.fixture(autouse=True)
def enter_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_analyses(*limits, **options):
    """One analysis for each limit."""
    tables = "".join(f'[[analyses]]\nkind = "measure-grains"\nlimits = {{ {limit} }}\n' for limit in limits)
    Path("recipe.toml").write_text(tables, encoding="utf-8")
    return nital.run_recipe("recipe.toml", SQUARES, "out", pixel_size_um=2, **options)


def list_verdicts(path="out"):
    return [result.specimens[0].verdict for result in load_runs(path).values()]


PASSED, FAILED = "G = { min = 5 }", "G = { max = 5 }"


def test_misspelt_limit_of_a_later_analysis_stops_the_recipe_before_any_work():
    with pytest.raises(NitalError, match="limit on 'GG'"):
        run_analyses(PASSED, "GG = { min = 5 }")
    assert not Path("out").exists()


def test_refusal_by_a_later_directory_leaves_the_finished_recipe_valid():
    run_analyses(PASSED, FAILED)
    with pytest.raises(NitalError, match="differs in: limits"):
        run_analyses(PASSED, PASSED)
    assert list_verdicts() == ["pass", "fail"]


@pytest.mark.parametrize("has_earlier_run", [False, True])
def test_interrupted_recipe_is_refused_until_it_is_resumed(has_earlier_run):
    def interrupt(task, done, total):
        if (task, done) == ("Images", 1) and next(calls):
            raise KeyboardInterrupt

    calls = iter([False, True])
    if has_earlier_run:
        run_analyses(PASSED, PASSED)
    with pytest.raises(KeyboardInterrupt), listening(interrupt):
        run_analyses(PASSED, FAILED, overwrite=True)
    for path in "out", "out/measure-grains-1":
        with pytest.raises(NitalError, match="did not finish"):
            nital.write_certificate(path, "c.pdf")
    run_analyses(PASSED, FAILED, overwrite=True)
    assert list_verdicts() == ["pass", "fail"]
    shutil.rmtree("out/measure-grains-2")
    with pytest.raises(NitalError, match="measure-grains-2 has no results"):
        list_verdicts()


@pytest.mark.parametrize(("before", "after"), [(1, 2), (3, 2), (2, 1)])
def test_overwrite_with_another_recipe_archives_the_earlier_analyses(before, after):
    run_analyses(*[PASSED] * before)
    with pytest.raises(NitalError, match="--overwrite"):
        run_analyses(*[FAILED] * after)
    assert list_verdicts() == ["pass"] * before
    run_analyses(*[FAILED] * after, overwrite=True)
    assert list_verdicts() == ["fail"] * after
    assert set(list_verdicts("out/earlier/1")) == {"pass"}


def test_overwrite_leaves_a_separate_run_in_a_subdirectory():
    nital.measure_grains(SQUARES, "out/measure-grains")
    run_analyses(PASSED, overwrite=True)
    assert Path("out/measure-grains/results.json").exists() and list_verdicts() == ["pass"]


def test_dropped_analysis_of_release_0_2_is_not_certified():
    shutil.copytree(Path(__file__).with_name("release-0.2"), "out/measure-grains")
    run_analyses(PASSED)
    with pytest.raises(NitalError, match="may be outdated"):
        list_verdicts()
    run_analyses(PASSED, overwrite=True)
    assert list_verdicts() == ["pass"] and list_verdicts("out/earlier/1") == ["fail"]


def change_verdicts(values):
    values["specimens"][0]["verdict"] = values["specimens"][0]["limits"][0]["verdict"] = "pass"


def change_limit(values):
    change_verdicts(values)
    values["specimens"][0]["limits"][0]["max"] = values["recipe"]["limits"]["g_planimetric"]["max"] = 20


def drop_limit(values):
    values["specimens"][0] |= {"verdict": "pass", "limits": []}


def change_field(values):
    values["images"][0]["estimates"]["g_planimetric"]["value"] = 4


@pytest.mark.parametrize("seals", ["both", "checksum", "record", "none"])
@pytest.mark.parametrize("change", [change_verdicts, change_limit, drop_limit, change_field])
def test_edited_results_are_refused(change, seals):
    run_analyses(FAILED)
    path = Path("out/results.json")
    values = json.loads(path.read_bytes())
    if seals in ("checksum", "none"):
        Path("out/.nital-run/record.json").unlink()
    if seals in ("record", "none"):
        del values["checksum"]
    path.write_text(json.dumps(values, indent=4), encoding="utf-8", newline="\r\n")
    assert list_verdicts() == ["fail"]
    change(values)
    path.write_text(json.dumps(values), encoding="utf-8")
    with pytest.raises(NitalError, match="was changed after its run"):
        nital.write_certificate("out", "c.pdf")
    assert not Path("c.pdf").exists()


def test_earlier_result_never_returns_the_objects_of_a_later_run():
    earlier, loaded = run_analyses(PASSED), nital.RunResult.load("out")
    assert len(loaded.to_dataframe("objects")) == 100
    nital.measure_grains(SQUARES[:50], "out", overwrite=True)
    assert len(earlier.to_dataframe("objects")) == 100
    with pytest.raises(NitalError, match="replaced"):
        loaded.to_dataframe("objects")


def test_results_stay_readable_at_every_step_of_a_replacement(monkeypatch):
    def check_and_replace(source, target):
        grain_counts.append(nital.RunResult.load("out").images[0].grain_count)
        return replace(source, target)

    run_analyses(PASSED)
    replace, grain_counts = Path.replace, []
    monkeypatch.setattr(Path, "replace", check_and_replace)
    nital.measure_grains(SQUARES[:50], "out", overwrite=True)
    assert len(grain_counts) > 20 and set(grain_counts) <= {100, 50}


def test_results_of_a_killed_replacement_are_readable_but_not_certified():
    run_analyses(PASSED)
    script = (
        "import os, nital, numpy; replace = os.replace;"
        "os.replace = lambda a, b: os._exit(9) if str(b).endswith('out/report.html') else replace(a, b);"
        "nital.measure_phases(numpy.eye(9, dtype=int) + 1, 'out', overwrite=True)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert nital.RunResult.load("out").images[0].grain_count == 100
    with pytest.raises(NitalError, match="interrupted"):
        list_verdicts()
    run_analyses(PASSED)
    assert list_verdicts() == ["pass"]
