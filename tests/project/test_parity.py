"""Every analysis gives the same figures from Python, the command line and the app.

Those that need a person are compared in tests/app/test_drawings.py.
"""

from functools import partial

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

import nital
from nital.cli.main import app
from nital.io.writing import write_picture
from nital.project.manual import MANUAL_KINDS
from nital.project.records import Edit, Scale
from nital.results.schema import RunResult
from nital.runs.api import run_analysis
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment
from nital.runs.registry import list_kinds
from nital.simulate.particles import simulate_inclusions, simulate_iron, simulate_porosity

EXCLUDED_SIDE_PX = 30


def make_phases(directory):
    pixels = nital.simulate_steel((160, 200), 0).pixels
    nital.train_phases(pixels, method="threshold", limits=[128], output=directory / "model.nital")
    return pixels, 0.5, Correction(tool="paint", points=[(50, 80), (150, 80)], radius_px=5, value="dark")


def make_grains(_):
    return nital.simulate_aluminium((256, 320), 1).pixels, 0.5, Correction(tool="split", points=[(0, 150), (319, 150)])


def make_grade(directory):
    nital.write_simulated("aluminium", alloy := directory.parent / ".alloy", 2, (256, 320))
    nital.train_grade(alloy / "images", alloy / "points.csv", output=directory / "model.nital", classifier="lr-l2")
    return make_grains(directory)


def make_particles(simulate, shape, _):
    section = simulate(shape)
    *_, point = cv2.minMaxLoc(cv2.distanceTransform(section.particles.view(np.uint8), cv2.DIST_L2, 3))
    return section.pixels, 1, Correction(tool="delete", points=[point])


def make_layers(_):
    pixels = np.repeat(np.uint8([30, 220, 140]), [60, 20, 120])[:, None].repeat(300, axis=1)
    return pixels, 0.5, Correction(tool="drag", points=[(150, 60), (150, 50)])


def make_decarb(_):
    line = Correction(tool="add", points=[(200, 100), (200, 260)], value="total")
    return nital.simulate_decarburisation((600, 800), 1).pixels, 1, line


def make_dendrites(_):
    pixels = np.full((200, 260), 50, np.uint8)
    pixels[50:62, 40:210] = 220
    for left in range(55, 200, 25):
        pixels[62:130, left : left + 14] = 220
    return pixels, 1, Correction(tool="add", points=[(60, 120), (190, 80)])


def make_indents(_):
    rows, columns = np.indices((240, 400))
    is_indent = (np.abs(rows - 110) + np.abs(columns - 110) < 40) | (np.abs(rows - 110) + np.abs(columns - 290) < 34)
    pixels = np.where(is_indent, 50, 200) + np.random.default_rng(0).normal(0, 3, rows.shape)
    return cv2.GaussianBlur(pixels, (0, 0), 0.8).astype(np.uint8), 1, Correction(tool="delete", points=[(110, 110)])


CASES = {
    "phases": make_phases,
    "grains": make_grains,
    "grade": make_grade,
    "iron": partial(make_particles, simulate_iron, (400, 500)),
    "porosity": partial(make_particles, simulate_porosity, (400, 500)),
    "inclusions": partial(make_particles, simulate_inclusions, (710, 710)),
    "particles": partial(make_particles, partial(simulate_porosity, scratch_count=0), (400, 500)),
    "hardness": make_indents,
    "layers": make_layers,
    "decarb": make_decarb,
    "dendrites": make_dendrites,
}
"""By kind: a function that may save `model.nital`, and returns an image, its pixel size and a correction."""


def get_view_values(view):
    return {row.key: row.value for row in view.rows}


def get_values(estimates):
    return {key: estimate.value for key, estimate in estimates.items() if estimate.value is not None}


def draw_corner(shape):
    mask = np.zeros(shape, bool)
    mask[-EXCLUDED_SIDE_PX:, :EXCLUDED_SIDE_PX] = True
    return mask


@pytest.mark.parametrize("kind", [kind for kind in list_kinds() if kind not in MANUAL_KINDS])
def test_python_the_command_line_and_the_app_agree(kind, tmp_path, open_service):
    directory = tmp_path / "project"
    (models := directory / "nital/recipes").mkdir(parents=True)
    pixels, pixel_size_um, correction = CASES[kind](models)
    write_picture(path := directory / "field.png", pixels)
    options = {"model": models / "model.nital"} if any(models.iterdir()) else {}
    options |= {"test": "HV1"} if kind == "hardness" else {}
    (directory / "nital/project.json").write_text("{}", encoding="utf-8")

    service = open_service(directory)
    (key,) = service.project.snapshot.images
    service.patch_settings(
        {"options": {kind: {name: getattr(value, "name", value) for name, value in options.items()}}}
    )
    service.set_scale(key, Scale(pixel_size_um=pixel_size_um))
    top, bottom, right = len(pixels) - EXCLUDED_SIDE_PX, len(pixels) - 1, EXCLUDED_SIDE_PX - 1
    service.add_edit(key, Edit(kind="exclusion", points=[(0, top), (right, top), (right, bottom), (0, bottom)]))
    service.files.export("masks")
    uncorrected = get_view_values(service.get_view(kind, key))
    assert uncorrected

    # The command line takes a scale and a mask, but no corrections.
    command = [
        kind,
        "run",
        path,
        "--pixel-size",
        pixel_size_um,
        "--mask",
        directory / "nital/masks",
        "-o",
        tmp_path / "out",
    ]
    outcome = CliRunner().invoke(
        app, list(map(str, command + [word for name, value in options.items() for word in (f"--{name}", value)]))
    )
    assert outcome.exit_code == 0, outcome.output
    assert get_values(RunResult.load(tmp_path / "out").images[0].estimates) == uncorrected

    service.add_edit(key, Edit(kind=correction.tool, analysis=kind, **correction.model_dump(exclude={"tool"})))
    corrected = get_view_values(service.get_view(kind, key))
    assert corrected != uncorrected
    adjustment = Adjustment(pixel_size_um, excluded=draw_corner, corrections=(correction,))
    from_python = run_analysis(kind, path, adjustments=lambda _: adjustment, **options)
    task = service.run_analyses([kind])
    assert task.end_event.wait(300)
    assert task.error is None
    (specimen,) = service.get_specimens(kind)
    for result in from_python, RunResult.load(task.result[0]):
        assert get_values(result.images[0].estimates) == corrected
        assert get_values(result.specimens[0].estimates) == {
            row.key: row.value for row in specimen.rows if row.value is not None
        }
