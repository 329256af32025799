"""Too little memory, Windows' file locks and wildcards, and Excel's limits."""

import io
import os
from pathlib import Path

import cv2
import numpy as np
import openpyxl
import pytest

import nital
from nital.analyses.phases.definition import PhaseAnalysis
from nital.cli import expand_wildcards
from nital.report.tables import render_workbook


def allocate_in_opencv():
    cv2.resize(np.zeros((2, 2)), (2**24, 2**24))


def start_thread():
    raise RuntimeError("can't start new thread")


@pytest.mark.parametrize("allocate", [allocate_in_opencv, start_thread, lambda: np.zeros(2**50)])
def test_lack_of_memory_fails_one_image(allocate, pore_folder, pore_model, monkeypatch):
    segment = PhaseAnalysis.segment
    monkeypatch.setattr(
        PhaseAnalysis, "segment", lambda job, image: allocate() if image.id == "A/1.png" else segment(job, image)
    )
    result = nital.run_phases(pore_folder, pore_model)
    assert [failure.image for failure in result.failed] == ["A/1.png"] and len(result.images) == 2
    assert "not enough memory" in result.failed[0].cause


def test_image_that_lacked_memory_beside_another_is_tried_again(pore_folder, pore_model, monkeypatch):
    segment, is_short = PhaseAnalysis.segment, iter([True])
    monkeypatch.setattr(
        PhaseAnalysis, "segment", lambda job, image: start_thread() if next(is_short, False) else segment(job, image)
    )
    assert len(nital.run_phases(pore_folder, pore_model).images) == 3


def test_other_opencv_errors_stay_bugs(pore_folder, pore_model, monkeypatch):
    monkeypatch.setattr(PhaseAnalysis, "segment", lambda job, image: cv2.resize(image.pixels, (0, 0)))
    with pytest.raises(cv2.error):
        nital.run_phases(pore_folder, pore_model)


def test_rename_that_is_denied_for_a_moment_is_retried(tmp_path, monkeypatch):
    def deny_once(source, target):
        if target not in denied:
            denied.add(target)
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    replace, denied = os.replace, set()
    monkeypatch.setattr(os, "replace", deny_once)
    result = nital.measure_phases(np.eye(9, dtype=int) + 1, tmp_path / "out")
    assert nital.RunResult.load(tmp_path / "out") == result


def test_only_star_and_question_mark_are_wildcards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "bar1", "bar[1]", "bar[1].png", "bar1.png":
        Path(name).touch()
    assert expand_wildcards(["bar[1]", "bar[1]*.png", "*.png", "why?"]) == [
        "bar[1]",
        "bar[1].png",
        "bar1.png",
        "bar[1].png",
        "why?",
    ]


@pytest.mark.parametrize("character", ["x", "\N{MICROSCOPE}"])
def test_long_text_is_shortened_and_keeps_its_row(character):
    workbook = render_workbook({"Fields": (["warnings", "value"], [[character * 40_000, 7]])})
    text, value = list(openpyxl.load_workbook(io.BytesIO(workbook))["Fields"].values)[1]
    assert value == 7 and text.endswith("…") and len(text.encode("utf-16-le")) == 2 * 32_767
