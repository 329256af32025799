import json

import cv2
import numpy as np
import pytest
import tifffile
from typer.testing import CliRunner

import nital
from nital import limits
from nital.analyses.hardness import finder, flags
from nital.analyses.hardness.indent import HardnessTest
from nital.cli.main import app
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment


def draw_indents(indents, shape=(300, 400), kind="vickers", seed=0, facets=(50, 50, 50, 50), blur=0.8):
    """Each indent is x, y, length and optionally angle and second length. The geometry is exact before the blur."""
    generator = np.random.default_rng(seed)
    pixels = 170 + 25 * cv2.GaussianBlur(generator.normal(size=shape), (0, 0), 6, sigmaY=0.8)
    rows, columns = np.indices(shape)
    for x, y, length, angle, other in (np.append(one, [0, 0])[:5] for one in indents):
        u = (columns - x) * np.cos(angle) + (rows - y) * np.sin(angle)
        v = (rows - y) * np.cos(angle) - (columns - x) * np.sin(angle)
        a, b = length / 2, (other or length / (7.11 if kind == "knoop" else 1)) / 2
        distance = np.hypot(u, v) - a if kind == "brinell" else (abs(u) * b + abs(v) * a - a * b) / np.hypot(a, b)
        pixels += (0.5 - distance).clip(0, 1) * (np.array(facets)[2 * (u > 0) + (v > 0)] - pixels)
    return (cv2.GaussianBlur(pixels, (0, 0), blur) + generator.normal(0, 2, shape)).clip(0, 255).astype(np.uint8)


def get_length_um(hardness):
    return 1000 * np.sqrt(1.8544 / hardness)


def run_hardness(image, test="HV1", pixel_size_um=1, corrections=(), **options):
    adjustment = Adjustment(corrections=tuple(Correction(tool=tool, points=points) for tool, points in corrections))
    return nital.run_hardness(
        image, test=test, pixel_size_um=pixel_size_um, adjustments=lambda _: adjustment, **options
    )


@pytest.mark.parametrize(
    ("test", "length_um", "expected"), [("HV1", 60, 515.1), ("hk 0,5", 120, 494.1), ("HBW10/3000", 4000, 228.8)]
)
def test_formulas_give_the_reference_values(test, length_um, expected):
    assert HardnessTest.parse(test).compute_hardness(length_um) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("test", ["HV", "HV0", "HRC", "HBW3000", "HBW3000/10", "500 HV1", ""])
def test_invalid_test_is_refused(test):
    with pytest.raises(nital.NitalError, match="such as HV1"):
        run_hardness(np.zeros((9, 9)), test)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("test", "kind", "facets", "tolerance_px"),
    [
        ("HV1", "vickers", (50, 50, 50, 50), 0.5),
        ("HV1", "vickers", (40, 70, 250, 60), 0.5),
        ("HK0.5", "knoop", (50, 50, 50, 50), 1.5),
        ("HBW1/30", "brinell", (50, 50, 50, 50), 0.3),
    ],
)
def test_length_is_measured_at_any_angle(seed, test, kind, facets, tolerance_px):
    x, y, length, angle = np.random.default_rng(seed).uniform((150, 130, 40, 0), (250, 170, 160, np.pi))
    length += 70 * (kind == "knoop")
    image = draw_indents([(x, y, length, angle)], kind=kind, seed=seed, facets=facets)
    (indent,) = run_hardness(image, test, 3).images[0].indents
    assert np.mean(indent["diagonals_um"]) / 3 == pytest.approx(length, abs=tolerance_px)
    assert (indent["x"], indent["y"]) == pytest.approx((x, y), abs=tolerance_px)


def test_marks_and_pores_do_not_disturb():
    image = np.dstack([draw_indents([(120, 150, 60)])] * 3)
    cv2.rectangle(image, (89, 119), (151, 181), (255, 0, 0))
    for x, y, radius in ((260, 80, 30), (320, 200, 45), (220, 240, 14)):
        cv2.circle(image, (x, y), radius, (40, 40, 40), -1, cv2.LINE_AA)
    field = run_hardness(image).images[0]
    assert field.indent_count == 1
    assert field.hardness == pytest.approx(515.1, rel=0.02)
    assert field.hardness_interval[0] < 515.1 < field.hardness_interval[1]


def test_flags_name_the_broken_condition_and_rule_out_a_pass():
    indents = [(100, 300, 60), (400, 200, 60, 0, 66), (400, 500, 60), (540, 500, 60), (700, 200, 60), (795, 350, 60)]
    result = run_hardness(draw_indents(indents, (600, 820)), surface="left", limits=["hardness>=100"])
    found = {round(indent["x"]): indent["flags"] for indent in result.images[0].indents if indent["y"] < 400}
    assert found == {100: [flags.NEAR_EDGE], 400: [flags.UNEQUAL], 700: []}
    assert [indent["flags"] for indent in result.images[0].indents[-2:]] == [[flags.NEAR_INDENT]] * 2
    assert any("cut by the edge" in warning for warning in result.images[0].warnings)
    assert result.specimens[0].verdict == "inconclusive"


PROFILE = {100: 700, 300: 650, 500: 580, 700: 520, 900: 430}


@pytest.mark.parametrize("is_mosaic", [False, True])
def test_traverse_from_the_mount_gives_the_case_depth(tmp_path, monkeypatch, is_mosaic):
    image = draw_indents([(200 + depth, 200, get_length_um(one), 0.1) for depth, one in PROFILE.items()], (400, 1300))
    image[:, :200] //= 8
    tifffile.imwrite(tmp_path / "a.tif", image, tile=(128, 128))
    if is_mosaic:
        monkeypatch.setattr(limits, "MOSAIC_PIXELS", 1000)
        monkeypatch.setattr(finder, "_MOSAIC_TILE_PX", 250)
    result = run_hardness(tmp_path / "a.tif", output=tmp_path / "out")
    assert [indent["depth_um"] for indent in result.images[0].indents] == pytest.approx(list(PROFILE), abs=3)
    assert result.images[0].case_depth_um == result.specimens[0].case_depth_um == pytest.approx(600, abs=15)
    assert "Hardness profile" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("heading", "unit_um", "options", "expected_um"),
    [
        ("Image;Depth", 1000, [], 600),
        ("image;depth (µm)", 1, ["--case-depth", "NHD", "--core-hardness", "425"], 800),
        ("image;depth_um", 1, ["--case-depth", "shd", "--surface-hardness", "725"], 500),
        ("image;depth_mm", 1000, ["--limit-hardness", "400"], None),
        ("image;depth", 1000, ["--case-depth", "nhd"], None),
    ],
)
def test_traverse_from_a_table_of_depths(tmp_path, heading, unit_um, options, expected_um):
    for depth, hardness in PROFILE.items():
        tifffile.imwrite(tmp_path / f"{depth}.tif", draw_indents([(200, 150, get_length_um(hardness) / 0.4)]))
    rows = [f"{depth}.tif;{depth / unit_um:g}".replace(";0.", ";0,") for depth in PROFILE]
    (table := tmp_path / "depths.csv").write_text("\n".join([heading, *rows]), encoding="utf-8")
    arguments = ["hardness", "run", tmp_path, "--test", "HV1", "--pixel-size", 0.4, "--depths", table, *options]
    assert CliRunner().invoke(app, [*map(str, arguments), "-o", str(tmp_path / "out")]).exit_code == 0
    specimen = json.loads((tmp_path / "out" / "results.json").read_text(encoding="utf-8"))["specimens"][0]
    assert specimen["case_depth_um"] == (expected_um and pytest.approx(expected_um, abs=8))
    assert specimen["hardness"] == pytest.approx(np.mean(list(PROFILE.values())), rel=0.005)


def test_depths_that_cannot_be_millimetres_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", draw_indents([]))
    (tmp_path / "depths.csv").write_text("image,depth\na.tif,300\n")
    with pytest.raises(nital.NitalError, match="row 2: expected a depth of 0 to 50 mm"):
        run_hardness(tmp_path, depths=tmp_path / "depths.csv")


def test_grid_gives_a_map(tmp_path):
    indents = [(80 + 150 * column, 80 + 150 * row, 36 + 2 * column, 0.3) for row in range(5) for column in range(6)]
    field = run_hardness(draw_indents(indents, (760, 920)), output=tmp_path).images[0]
    assert np.array([(one["x"], one["y"]) for one in field.indents]) == pytest.approx(np.array(indents)[:, :2], abs=0.5)
    assert "Hardness map" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_indent_is_drawn_on_an_image_where_none_was_found():
    image = draw_indents([])
    assert "No Vickers indent" in run_hardness(image).images[0].cause
    drawn = [("add", ((100, 100), (160, 100))), ("add", ((250, 200), (300, 200))), ("delete", ((275, 205),))]
    field = run_hardness(image, corrections=[*drawn, ("surface", ((0, 0), (0, 50)))]).images[0]
    assert (field.indent_count, field.route, field.indents[0]["depth_um"]) == (
        1,
        "own readings",
        pytest.approx(130, abs=2),
    )
    assert field.indents[0]["diagonals_um"][0] == pytest.approx(60)


def test_dragged_tip_changes_one_diagonal():
    field = run_hardness(
        draw_indents([(200, 150, 100)]), corrections=[("move-handle", ((252, 148), (260, 150)))]
    ).images[0]
    assert sorted(field.indents[0]["diagonals_um"]) == pytest.approx([100, 110], abs=0.5)


def test_missing_scale_or_test_gives_no_hardness(tmp_path):
    image = draw_indents([(200, 150, 100)])
    for index, options in enumerate(({"test": None}, {"pixel_size_um": None})):
        field = run_hardness(image, output=tmp_path / str(index), **options).images[0]
        assert (field.hardness, field.indent_count) == (None, 1)
        assert field.warnings[0].startswith(("No test", "No scale")[index])


@pytest.mark.parametrize(
    ("name", "expected_px"), [("06", 413.1), ("24", 403.3), ("54", 409), ("on-ferrite-pearlite", 363.5)]
)
def test_real_indents(data, name, expected_px):
    (indent,) = run_hardness(data / "real" / "indents" / f"vickers-{name}.jpg").images[0].indents
    assert np.mean(indent["diagonals_um"]) == pytest.approx(expected_px, rel=0.02)
