import gc
import os
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nital import measure_phases, run_phases
from nital.analyses.phases.definition import PhaseAnalysis
from nital.errors import NitalError
from nital.io.discovery import find_images
from nital.progress import listening
from nital.runs.fields import Adjustment


@pytest.fixture
def segmented(monkeypatch):
    """The ids of the images that were really worked on."""
    ids, segment = [], PhaseAnalysis.segment
    monkeypatch.setattr(PhaseAnalysis, "segment", lambda job, image: ids.append(image.id) or segment(job, image))
    return ids


def test_a_cancelled_run_carries_on(pore_folder, pore_model, tmp_path, segmented, outputs):
    def cancel(task, done, total):
        if (task, done) == ("Images", 2):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), listening(cancel):
        run_phases(pore_folder, pore_model, tmp_path / "out")
    assert not (tmp_path / "out/results.json").exists()
    run_phases(pore_folder, pore_model, tmp_path / "out")
    assert sorted(segmented) == ["A/1.png", "A/2.png", "样品/1.png"]
    run_phases(pore_folder, pore_model, tmp_path / "whole")
    assert outputs(tmp_path / "out") == outputs(tmp_path / "whole")


@pytest.mark.parametrize("fatal_write", [3, 5, 14])
def test_a_killed_run_leaves_nothing_corrupt_and_resumes(fatal_write, pore_folder, pore_model, tmp_path, outputs):
    script = (
        "import itertools, os, sys; from nital import run_phases; count = itertools.count(1);"
        f"os.fsync = lambda file: next(count) < {fatal_write} or (os.ftruncate(file, 9), os._exit(9));"
        "run_phases(*sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", script, pore_folder, pore_model, tmp_path / "out"]).returncode == 9
    run_phases(pore_folder, pore_model, tmp_path / "whole")
    whole = outputs(tmp_path / "whole")
    assert all(whole[name] == data for name, data in outputs(tmp_path / "out").items() if "/." not in f"/{name}")
    run_phases(pore_folder, pore_model, tmp_path / "out")
    assert outputs(tmp_path / "out") == whole


def test_only_what_changed_is_redone(pore_folder, pore_model, pores, tmp_path, segmented):
    out, mask = tmp_path / "out", tmp_path / "mask.png"

    def run_and_list_redone(**options):
        segmented.clear()
        run_phases(pore_folder, pore_model, out, reading={"mask": mask}, overwrite=True, **options)
        return sorted(segmented)

    Image.fromarray(pores(7)).save(mask)
    assert len(run_and_list_redone()) == 3
    assert run_and_list_redone(limits={"pores": {"max": 5}}, sample={"operator": "x"}) == []
    Image.fromarray(pores(9)).save(pore_folder / "A/2.png")
    Image.fromarray(pores(8)).save(pore_folder / "A/3.png")
    (out / "labels/A/1.tif").write_bytes(b"edited")
    assert run_and_list_redone() == ["A/1.png", "A/2.png", "A/3.png"]
    Image.fromarray(pores(7) > 128).save(mask)
    assert len(run_and_list_redone()) == 4

    def make_adjustments(fingerprint):
        return lambda ref: Adjustment(correct=np.flipud, fingerprint=fingerprint) if ref.id == "A/1.png" else None

    steps = [
        run_and_list_redone(adjustments=make_adjustments(fingerprint)) for fingerprint in ("a", "a", "b", None, None)
    ]
    assert [*map(len, steps), len(run_and_list_redone())] == [1, 0, 1, 1, 1, 1]


@pytest.fixture
def finished(pore_folder, pore_model, tmp_path):
    """Repeats a finished run into tmp_path/out, and asserts that its files are as they were unless it succeeds."""
    out = tmp_path / "out"
    run_phases(pore_folder, pore_model, out)

    def read_files():
        return {path: path.read_bytes() for path in out.rglob("*") if path.is_file() and ".nital-run" not in path.parts}

    def repeat(refusal=None, **options):
        before = read_files()
        if refusal is None:
            return run_phases(pore_folder, pore_model, out, **options)
        with pytest.raises(NitalError, match=refusal):
            run_phases(pore_folder, pore_model, out, **options)
        assert read_files() == before
        return None

    return repeat


def test_next_specimen_under_the_same_file_names_is_refused(finished, pore_folder, pores):
    Image.fromarray(pores(9)).save(pore_folder / "A/1.png")
    finished(r"other images \(A/1.png\)")


@pytest.mark.parametrize("options", [{"limits": ["pores<=90"]}, {"sample": {"approver": "x"}}])
def test_other_limits_or_signatures_need_overwrite(finished, options):
    finished("differs in: (limits|sample)", **options)


def test_other_scale_of_one_image_needs_overwrite(finished):
    finished("another scale", adjustments=lambda ref: Adjustment(pixel_size_um=2))


@pytest.mark.parametrize("overwrite", [False, True])
def test_truncated_input_deletes_nothing(finished, pore_folder, overwrite):
    (pore_folder / "A/1.png").write_bytes(b"broken")
    finished("A/1.png", overwrite=overwrite)


def test_failing_run_does_not_replace_a_finished_one(finished):
    finished("are kept.*crop", reading={"crop": "0,0,9000,9000"}, overwrite=True)


def test_locked_workbook_leaves_the_finished_run_whole(finished, tmp_path, monkeypatch):
    replace = os.replace

    def replace_unless_locked(source, target):
        if tmp_path / "out/results.xlsx" in (Path(source), Path(target)):
            raise PermissionError(13, "The file is being used by another process")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace_unless_locked)
        finished("results.xlsx.*Excel", pixel_size_um=2, overwrite=True)
    assert finished(pixel_size_um=2, overwrite=True).images[0].pixel_size_um == 2


def test_kill_during_replacement_is_rolled_back(finished, pore_folder, pore_model, tmp_path):
    before = (tmp_path / "out/results.json").read_bytes()
    script = (
        "import os, sys, nital; replace = os.replace;"
        "os.replace = lambda a, b: os._exit(9) if str(b).endswith('out/report.html') else replace(a, b);"
        "nital.run_phases(*sys.argv[1:], pixel_size_um=2, overwrite=True)"
    )
    assert subprocess.run([sys.executable, "-c", script, pore_folder, pore_model, tmp_path / "out"]).returncode == 9
    finished()
    assert (tmp_path / "out/results.json").read_bytes() == before


def test_repeat_keeps_edited_files_and_restores_missing_ones(finished, tmp_path):
    edited = [tmp_path / "out" / name for name in ("labels/A/1.tif", "results.xlsx", "recipe.toml")]
    missing = [tmp_path / "out" / name for name in ("overlays/A/1.jpg", "fields.csv")]
    for path in edited:
        path.write_bytes(b"edited")
    for path in missing:
        path.unlink()
    finished()
    assert all(path.read_bytes() == b"edited" for path in edited) and all(path.exists() for path in missing)


def test_added_images_extend_the_run_and_archive_its_report(finished, pore_folder, pores, tmp_path, segmented):
    before = (tmp_path / "out/report.html").read_bytes()
    Image.fromarray(pores(8)).save(pore_folder / "A/3.png")
    segmented.clear()
    assert len(finished().images) == 4 and segmented == ["A/3.png"]
    assert (tmp_path / "out/earlier/1/report.html").read_bytes() == before


@pytest.mark.parametrize("overwrite", [False, True])
def test_run_never_rewrites_its_own_recipe(finished, tmp_path, overwrite):
    recipe = tmp_path / "out/recipe.toml"
    recipe.write_text(text := "# approved\n" + recipe.read_text(encoding="utf-8"), encoding="utf-8")
    finished("change the recipe", recipe=recipe, limits=["pores<=1"], overwrite=overwrite)
    finished(recipe=recipe, overwrite=overwrite)
    assert recipe.read_text(encoding="utf-8") == text


def test_overwrite_removes_stale_labels_without_the_checkpoint(finished, pore_folder, tmp_path):
    shutil.rmtree(tmp_path / "out/.nital-run")
    shutil.rmtree(pore_folder / "A")
    finished("another run")
    finished(overwrite=True)
    assert [path.name for path in (tmp_path / "out/labels").iterdir()] == ["样品"]


def test_output_into_a_directory_of_micrographs_does_not_hide_them(pore_folder, pore_model):
    run_phases(pore_folder / "样品", pore_model, pore_folder / "A")
    assert len(find_images(pore_folder)) == 3 and len(find_images(pore_folder / "A")) == 2


def test_another_run_is_neither_overwritten_nor_mixed_in(pore_folder, pore_model, tmp_path, outputs):
    out = tmp_path / "out"
    run_phases(pore_folder / "A", pore_model, out)
    before = outputs(out)
    other = shutil.copytree(pore_folder / "A", tmp_path / "other")
    shutil.copy(pore_folder / "样品/1.png", other)
    attempts = {
        "differs in: pixel_size_um": lambda **o: run_phases(pore_folder / "A", pore_model, out, pixel_size_um=2, **o),
        r"other images \(1.png\)": lambda **o: run_phases(other, pore_model, out, **o),
        r"other images \(2.png\)": lambda **o: run_phases(pore_folder / "A/1.png", pore_model, out, **o),
        "kind of run": lambda **o: measure_phases(np.array([[1, 2]]), out, **o),
    }
    for message, attempt in attempts.items():
        with pytest.raises(NitalError, match=f"{message}.*--overwrite"):
            attempt()
    assert outputs(out) == before
    (out / "labels/mine.txt").touch()
    attempts["kind of run"](overwrite=True)
    assert sorted(path.name for path in (out / "labels").iterdir()) == ["image.tif", "mine.txt"]


def test_files_that_nital_did_not_write_are_safe(pore_folder, pore_model, tmp_path):
    (tmp_path / "report.html").write_text("mine", encoding="utf-8")
    with pytest.raises(NitalError, match=r"already holds report\.html"):
        run_phases(pore_folder, pore_model, tmp_path)
    with pytest.raises(NitalError, match="is the directory of images"):
        run_phases(pore_folder, pore_model, pore_folder)
    with pytest.raises(NitalError, match="lie where this run would write"):
        run_phases(pore_folder.rename(tmp_path / "labels"), pore_model, tmp_path, overwrite=True)
    (tmp_path / "specimens.csv").write_text("image,specimen\nA/1.png,x\n", encoding="utf-8")
    with pytest.raises(NitalError, match="lie where this run would write"):
        run_phases(
            pore_folder.with_name("labels").rename(pore_folder),
            pore_model,
            tmp_path,
            specimens=tmp_path / "specimens.csv",
            overwrite=True,
        )
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == "mine"


def test_outputs_beside_the_inputs_are_not_taken_for_images(pore_folder, pore_model):
    run_phases(pore_folder / "A", pore_model, pore_folder)
    assert len(find_images(pore_folder)) == 3


def test_two_runs_cannot_share_a_folder(pore_folder, pore_model, tmp_path):
    def second_run(task, done, total):
        with listening(None):
            run_phases(pore_folder, pore_model, tmp_path / "out")

    with pytest.raises(NitalError, match="Another run is writing"), listening(second_run):
        run_phases(pore_folder, pore_model, tmp_path / "out")


def test_no_image_is_held_once_it_is_done(pore_model, pores, tmp_path):
    def measure(task, done, total):
        if task == "Images" and done == total:
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])

    held = []
    for number in range(16):
        Image.fromarray(pores(number, (400, 500))).save(tmp_path / f"{number}.bmp")
    paths = sorted(tmp_path.glob("*.bmp"))
    run_phases(paths, pore_model)  # some images load a library on first use
    tracemalloc.start()
    try:
        with listening(measure):
            for count in 4, 16:  # the mount finder has a bounded cache of its own
                run_phases(paths[:count], pore_model, reading={"keep_mount": True})
    finally:
        tracemalloc.stop()
    assert held[1] - held[0] < 2 * 400 * 500


def test_overwrite_removes_its_own_pdf_but_not_a_printed_one(finished, tmp_path):
    pdf = tmp_path / "out/report.pdf"
    finished(pdf=True)
    assert pdf.exists()
    finished(overwrite=True)
    assert not pdf.exists()
    pdf.write_bytes(b"%PDF signed")
    finished(overwrite=True)
    assert pdf.read_bytes() == b"%PDF signed"
