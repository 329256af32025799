"""Drawings of exactly known geometry, from Python and from other programs' files."""

import json
import math

import cv2
import numpy as np
import pytest
import roifile
from typer.testing import CliRunner

from nital.analyses.dimensions.definition import run_dimensions
from nital.analyses.dimensions.drawing import Drawing
from nital.analyses.dimensions.editing import snap_point
from nital.cli.main import create_app
from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.io.writing import write_picture
from nital.report.annotations import Annotation, place_labels
from nital.results.schema import RunResult
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment

TRIANGLE = [(0, 0), (6, 0), (0, 8)]


def make_pixels(seed=0):
    noise = np.random.default_rng(seed).normal(0, 1, (200, 300))
    return (128 + 60 * cv2.GaussianBlur(noise, (0, 0), 0.8)).astype(np.uint8)


def write_labelme(path, shapes, height=200):
    shapes = [{"label": name, "shape_type": kind, "points": points} for name, kind, points in shapes]
    content = {"shapes": shapes, "imagePath": f"{path.stem}.png", "imageHeight": height, "imageWidth": 300}
    path.write_text(json.dumps(content), encoding="utf-8")


@pytest.mark.parametrize("degrees", [0, 17, 90, 135, 251])
@pytest.mark.parametrize(
    ("kind", "points", "key", "expected"),
    [
        ("circle", TRIANGLE, "radius_um", 5),
        ("circle", TRIANGLE, "diameter_um", 10),
        ("area", TRIANGLE, "area_um2", 24),
        ("angle", [(10, 0), (0, 0), (10, 10)], "angle_deg", 45),
        ("length", [(0, 8), (6, 0)], "length_um", 10),
        ("path", [*TRIANGLE, (0, 0)], "length_um", 24),
        ("offset", [(6, 0), (0, 8), (0, 0)], "length_um", 4.8),
        ("parallels", [(0, 0), (10, 0), (25, 7), (3, 7)], "length_um", 7),
    ],
)
def test_each_kind_is_exact_at_any_rotation(kind, points, key, expected, degrees):
    rotation = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
    drawings = [("a", kind, 2 * np.array(points) @ rotation + 100)]
    result = run_dimensions(make_pixels(), drawings=drawings, pixel_size_um=0.5)
    assert result.images[0].dimensions["a"][key] == pytest.approx(expected)
    low, high = result.specimens[0].estimates[f"a {key}"].interval
    assert low < expected < high


@pytest.mark.parametrize(
    ("drawings", "cause"),
    [
        ([("a", "circle", [(0, 0), (5, 5), (9, 9)])], "on one line"),
        ([("a", "angle", [(4, 4), (4, 4), (9, 9)])], "coincide"),
        ([("a", "area", [(0, 0), (20, 20), (20, 0), (0, 30)])], "crosses itself"),
    ],
)
def test_degenerate_drawings_give_no_number(drawings, cause):
    with pytest.raises(NitalError, match=cause):
        Drawing(drawings[0][1], "a", np.array(drawings[0][2], float)).compute_value()
    result = run_dimensions(make_pixels(), drawings=drawings, pixel_size_um=1)
    assert not result.images and cause in result.failed[0].cause


def test_a_name_serves_one_measure_and_a_kind_needs_its_points():
    with pytest.raises(NitalError, match="both a drawing of area and one of angle"):
        run_dimensions(make_pixels(), drawings=[("A", "area", TRIANGLE), ("a", "angle", TRIANGLE)])
    with pytest.raises(NitalError, match="needs 2 points"):
        run_dimensions(make_pixels(), drawings=[("a", "length", TRIANGLE)])


def test_an_area_leaves_out_its_holes():
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
    assert Drawing("area", "a", 10 * square, (2 * square + 3, square + 20)).compute_value() == 100 - 4 + 1


@pytest.mark.parametrize("degrees", [0, 30, 90])
def test_a_point_snaps_to_an_edge_within_its_radius_but_not_to_texture(degrees):
    normal = np.array([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))])
    heights = (np.indices((100, 100))[::-1].transpose(1, 2, 0) - 50) @ normal - 2.3
    image = Micrograph(
        (120 + 70 * np.tanh(heights) + np.random.default_rng(0).normal(0, 3, heights.shape)).astype(np.uint8), 255
    )
    assert snap_point(image, (50, 50), 5) == pytest.approx(50 + 2.3 * normal, abs=0.2)
    assert snap_point(image, (50, 50), 0).tolist() == [50, 50]
    assert snap_point(image, (35, 35), 5).tolist() == [35, 35]
    assert snap_point(Micrograph(make_pixels(), 255), (50, 50), 5).tolist() == [50, 50]


def test_edits_move_rename_and_delete_drawings():
    edits = (
        Correction(tool="length", points=[(10, 10), (40, 10)], name="a"),
        Correction(tool="length", points=[(10, 10), (10, 90)], name="b"),
        Correction(tool="length", points=[(100, 100), (150, 100)], name="c"),
        Correction(tool="move-handle", points=[(10, 10), (20, 10)], name="a"),
        Correction(tool="rename", points=[(10, 90)], name="A"),
        Correction(tool="erase", points=[(150, 100)]),
    )
    (field,) = run_dimensions(
        make_pixels(), pixel_size_um=1, adjustments=lambda _: Adjustment(corrections=edits)
    ).images
    assert {name: (one["min_length_um"], one["max_length_um"]) for name, one in field.dimensions.items()} == {
        "a": (20, 80)
    }


def test_drawings_of_one_name_pool_over_files_and_an_undrawn_field_rules_out_a_pass(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abc"):
        write_picture(tmp_path / f"bar/{name}.png", make_pixels(seed))
    write_labelme(
        tmp_path / "bar/a.json", [("wall", "line", [[10, 10], [110, 10]]), ("bore", "circle", [[99, 99], [99, 119]])]
    )
    line = roifile.ImagejRoi(roitype=roifile.ROI_TYPE.LINE, name="Wall", x1=20, y1=20, x2=20, y2=122)
    roifile.roiwrite(tmp_path / "bar/b_RoiSet.zip", [line])

    def run_command(output):
        words = f"dimensions run bar --drawings bar --pixel-size 2 --limit wall>=150 -o {output}".split()
        assert CliRunner().invoke(create_app(), words, catch_exceptions=False).exit_code in (0, 1)
        return RunResult.load(output).specimens[0]

    specimen = run_command("first")
    assert (specimen.dimensions["wall"]["length_um"], specimen.dimensions["bore"]["diameter_um"]) == (202, 80)
    assert specimen.verdict == "inconclusive" and "Nothing has been measured" in specimen.cause
    (tmp_path / "bar/c.png").unlink()
    assert run_command("second").verdict == "pass"


def test_drawings_for_another_image_are_refused(tmp_path):
    write_picture(tmp_path / "a.png", make_pixels())
    write_labelme(tmp_path / "other.json", [("wall", "line", [[10, 10], [110, 10]])])
    with pytest.raises(NitalError, match=r"no drawings for a\.png"):
        run_dimensions(tmp_path / "a.png", drawings=tmp_path)
    write_labelme(tmp_path / "a.json", [("wall", "line", [[10, 10], [110, 10]])], height=400)
    assert "300 x 400" in run_dimensions(tmp_path / "a.png", drawings=tmp_path).images[0].cause


def test_labels_stay_in_the_frame_and_clear_of_each_other():
    annotations = [
        Annotation([np.array([[0, 0], [9, 9]])], (0, 0, 0), label=f"leg {n}", anchor=(5, 5)) for n in range(8)
    ]
    coverage = np.zeros((600, 800), int)
    for (left, top), (right, bottom) in np.rint(place_labels(annotations, coverage.shape)).astype(int):
        assert min(left, top) >= 0 and bottom - top >= 800 / 35
        coverage[top:bottom, left:right] += 1
    assert coverage.max() == 1 and not coverage[:9, :9].any()
