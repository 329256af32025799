"""Layer thickness on sections of exact geometry."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import nital
from nital.analyses.layers.definition import LayerAnalysis, LayerRecipe, run_layers, train_layers
from nital.cli.main import create_app
from nital.image.lazy import LazyArray
from nital.measure.readings import estimate_mean
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment
from nital.simulate.camera import vary_camera
from nital.simulate.sections import COATINGS, simulate_coating

ROWS, COLUMNS = np.indices((360, 480)) - np.reshape([179.5, 239.5], (2, 1, 1))


def render_bands(depth, edges, levels, blur=0.0, noise=0.0):
    """`levels` has one grey level or colour more than there are `edges` in `depth`."""
    image = np.array(levels, np.float32)[np.digitize(depth, edges)]
    image = cv2.GaussianBlur(image, (0, 0), blur) if blur else image
    return np.clip(image + np.random.default_rng(0).normal(0, noise, image.shape) + 0.5, 0, 255).astype(np.uint8)


def get_sloping_depth(degrees):
    return ROWS * np.cos(np.radians(degrees)) + COLUMNS * np.sin(np.radians(degrees))


def measure_image(image, corrections=(), **options):
    adjustment = Adjustment(corrections=tuple(corrections))
    return run_layers(image, pixel_size_um=1, adjustments=lambda ref: adjustment, **options).images[0]


def get_thicknesses(image, **options):
    return [layer["thickness_um"] for layer in measure_image(image, **options).layers or ()]


@pytest.mark.parametrize("degrees", [0, 30, 210])
@pytest.mark.parametrize(
    ("levels", "blur", "noise"),
    [((30, 220, 140), 0, 0), ((30, 110, 200), 1.5, 6), ((235, 70, 150), 1, 3), ((40, 170, 190), 2, 2)],
)
def test_sloping_band_is_measured_along_normals(degrees, levels, blur, noise):
    (layer,) = measure_image(render_bands(get_sloping_depth(degrees), [0, 20], levels, blur, noise)).layers
    assert layer["thickness_um"] == pytest.approx(20, abs=0.4)
    assert 18.5 < layer["min_thickness_um"] <= layer["max_thickness_um"] < 21.5


@pytest.mark.parametrize(("blur", "noise"), [(0, 0), (1.2, 5)])
@pytest.mark.parametrize("levels", [(130, 220, 25), (200, 100, 25), (150, 70, 230)])
def test_ring_has_one_thickness_everywhere(levels, blur, noise):
    (layer,) = measure_image(render_bands(np.hypot(ROWS, COLUMNS), [100, 115], levels, blur, noise)).layers
    assert layer["thickness_um"] == pytest.approx(15, abs=0.3)
    assert 14 < layer["min_thickness_um"] <= layer["max_thickness_um"] < 16


@pytest.mark.parametrize("thickness", [6, 8, 10])
def test_thin_layer_of_intermediate_grey_is_not_taken_for_blur(thickness):
    image = render_bands(get_sloping_depth(30), [0, thickness], (30, 120, 200), 1, 4)
    assert get_thicknesses(image) == pytest.approx([thickness], abs=0.4)


def test_five_readings_give_the_student_interval():
    estimate = estimate_mean(np.array([10.0, 11, 12, 13, 14]), group_count=10)
    assert (estimate.value, *estimate.interval) == pytest.approx((12, 12 - 1.963, 12 + 1.963), abs=1e-3)


@pytest.mark.parametrize("degrees", [10, 190])
@pytest.mark.parametrize("mount", [60, 240])
def test_layers_are_listed_from_the_surface_without_the_gap(degrees, mount):
    image = render_bands(get_sloping_depth(degrees), [-8, 0, 12, 42], (mount, 5, 210, 110, 160), 1, 3)
    assert get_thicknesses(image) == pytest.approx([12, 30], abs=0.5)
    assert get_thicknesses(image, layer_count=1) == pytest.approx([12], abs=0.5)
    assert "only 2" in measure_image(image, layer_count=3).cause


def test_layer_may_differ_in_colour_or_texture_alone():
    depth = get_sloping_depth(20)
    coloured = render_bands(depth, [0, 25], [(20, 20, 20), (190, 140, 100), (150, 150, 150)], 1, 3)
    textured = render_bands(depth, [0], (20, 150), 1, 2)
    textured[depth > 40] = np.random.default_rng(1).integers(110, 190, depth.shape)[depth > 40]
    assert get_thicknesses(coloured) == pytest.approx([25], abs=0.5)
    assert get_thicknesses(textured) == pytest.approx([40], abs=1.5)


def test_etched_line_separates_a_layer_from_a_substrate_of_the_same_grey():
    image = render_bands(get_sloping_depth(5), [0, 29, 31], (20, 190, 70, 190), 0.8, 3)
    assert get_thicknesses(image) == pytest.approx([30], abs=1.5)


@pytest.mark.parametrize("levels", [(30, 220, 140), (30, 110, 200)])
@pytest.mark.parametrize("half_width", [48, 80])
def test_bare_spot_counts_as_zero(levels, half_width):
    depth = np.where((np.abs(COLUMNS) < half_width) & (ROWS < 20), -1, ROWS)
    (layer,) = measure_image(render_bands(depth, [0, 20], levels, 1, 3)).layers
    assert layer["thickness_um"] == pytest.approx(20 * (1 - half_width / 240), abs=0.6)
    assert (layer["min_thickness_um"], layer["max_thickness_um"]) == pytest.approx((0, 20), abs=1)


@pytest.mark.parametrize("layer_grey", [80, 140])
def test_pearlite_neither_hides_nor_thickens_a_layer(layer_grey):
    image = render_bands(ROWS, [-100, -70], (25, layer_grey, 190))
    is_pearlite = np.kron(np.add.outer(2 * np.arange(12), np.arange(16)) % 5 == 0, np.ones((30, 30), bool))
    image[is_pearlite & (ROWS > -70)] = 80
    assert get_thicknesses(cv2.GaussianBlur(image, (0, 0), 1)) == pytest.approx([30], abs=1)


def test_scratch_deep_in_the_substrate_is_no_interface():
    image = render_bands(ROWS, [-140, -120, 120, 123], (30, 230, 170, 110, 170), 0.8, 3)
    assert get_thicknesses(image) == pytest.approx([20], abs=0.5)


def test_faint_scratch_along_a_bare_surface_is_no_interface():
    image = render_bands(ROWS, [-140, -60, -56], (30, 175, 148, 175), 0.8, 2)
    assert "No layer" in measure_image(image).cause


@pytest.mark.parametrize("columns", [np.s_[:50], np.s_[200:235]], ids=["at the frame", "inside"])
def test_chain_of_pearlite_under_an_oxide_is_substrate(columns):
    image = render_bands(ROWS, [-100, -80], (25, 95, 190))
    for index, left in enumerate(range(20, 460, 50)):
        top = 125 + 53 * (3 * index % 4)
        image[top : top + 35, left : left + 35] = 95
    image[100:150, columns] = 95
    (layer,) = measure_image(cv2.GaussianBlur(image, (0, 0), 1)).layers
    assert (layer["thickness_um"], layer["max_thickness_um"]) == pytest.approx((20, 20), abs=1)


@pytest.mark.parametrize("gap_px", [3, 4, 5])
@pytest.mark.parametrize("mount", [43, 235])
def test_narrow_gap_is_not_part_of_the_layer(mount, gap_px):
    image = render_bands(get_sloping_depth(7), [-gap_px, 0, 14], (mount, 10, 122, 175), 1, 2)
    assert get_thicknesses(image) == pytest.approx([14], abs=0.6)


@pytest.mark.parametrize("seed", [30012, 30017], ids=["dim corner", "scratch"])
def test_interface_does_not_leave_a_continuing_edge(seed):
    section = simulate_coating(seed=seed)
    (layer,) = measure_image(section.pixels).layers
    assert layer["thickness_um"] == pytest.approx(section.values_px[0], abs=1) and layer["min_thickness_um"] > 15


def test_wedge_gives_its_extremes():
    image = render_bands(np.where(ROWS < 0, ROWS / (30 + COLUMNS / 16), ROWS), [-1, 0], (30, 220, 140), 1, 3)
    (layer,) = measure_image(image).layers
    keys = "thickness_um", "min_thickness_um", "max_thickness_um"
    assert [layer[key] for key in keys] == pytest.approx([30, 15, 45], abs=1.2)


@pytest.mark.parametrize(
    ("coating", "seed"),
    [("duplex", 50_063), ("duplex", 212), ("oxide", 215)],
    ids=["edges of one layer", "scratch across grains", "pearlite at the centre of a wire"],
)
def test_misleading_outline_does_not_change_the_layer_count(coating, seed):
    section = simulate_coating(seed=seed, coating=coating)
    assert get_thicknesses(section.pixels) == pytest.approx(section.values_px, abs=1.5)


def test_both_faces_of_a_coated_sheet_are_read():
    image = render_bands(ROWS, [-90, -70, 70, 100], (30, 220, 140, 220, 30), 1, 3)
    assert get_thicknesses(image) == pytest.approx([25], abs=0.5)


@pytest.mark.parametrize(
    ("edges", "levels", "cause"),
    [
        ([], [128], "No specimen surface"),
        ([0], (30, 180), "No layer"),
        ([-10, 0], (70, 5, 180), "No layer"),
        ([-60, 60], (30, 180, 30), "No layer"),
        (np.arange(40), 30 + 160 * np.sqrt(np.arange(41) / 40), "No layer"),
    ],
    ids=["flat", "bare", "gap", "sheet", "edge rounding"],
)
def test_section_without_a_layer_gets_a_cause(edges, levels, cause):
    result = measure_image(render_bands(get_sloping_depth(8), edges, levels, 1, 3))
    assert result.layers is None and cause in result.cause


@pytest.mark.parametrize("coating", COATINGS)
def test_simulated_coating_is_within_tolerance(coating):
    section = simulate_coating((400, 500), 2, coating)
    assert get_thicknesses(section.pixels) == pytest.approx(section.values_px, rel=0.03, abs=1.2)


def test_tools_drag_delete_and_add():
    image = render_bands(ROWS, [0, 20], (30, 220, 140))
    count = measure_image(image).estimates["layer_1_thickness_um"].count
    dragged = measure_image(image, [Correction(tool="drag", points=[(240, 180), (240, 170)])])
    assert dragged.layers[0]["max_thickness_um"] == pytest.approx(29.5, abs=0.5)
    assert dragged.corrections == ["Drag interface (1), near (240, 175)."]
    deleted = measure_image(image, [Correction(tool="delete", points=[point]) for point in [(100, 190), (5, 5)]])
    assert deleted.estimates["layer_1_thickness_um"].count == count - 1

    lines = [Correction(tool="add", points=[(50, 50), (50, 50 + length)]) for length in range(10, 15)]
    estimate = measure_image(np.full((100, 100), 128, np.uint8), lines).estimates["layer_1_thickness_um"]
    assert estimate.sampling == pytest.approx((12 - 1.963, 12 + 1.963), abs=1e-3)


def test_fields_with_different_layers_are_not_pooled():
    images = [render_bands(ROWS, [0, 20], (30, 220, 140)), render_bands(ROWS, [0, 20, 50], (30, 220, 90, 140))]
    specimen = run_layers(images, pixel_size_um=1, limits=["thickness_um>=5"]).specimens[0]
    assert specimen.layers[0]["thickness_um"] is None and specimen.verdict == "inconclusive"


def test_phase_model_identifies_the_materials():
    image = render_bands(get_sloping_depth(15), [0, 20], (230, 120, 40), 0, 3)
    labels = (1 + np.digitize(get_sloping_depth(15), [0, 20])).astype(np.uint8)
    model = nital.train_phases([image], labels=[labels], classes=["mount", "zinc", "steel"], method="threshold")
    assert get_thicknesses(image, model=model) == pytest.approx([20], abs=0.5)


def test_strip_is_read_in_windows():
    shape, areas = (600, 40_000), []

    def read_window(window):
        rows, columns = np.ogrid[window]
        areas.append(rows.size * columns.size)
        return np.uint8([30, 220, 140])[np.digitize(rows - columns / 200, [150, 170])]

    image = nital.Micrograph(LazyArray(shape, np.dtype(np.uint8), read_window), 255, pixel_size_um=1)
    definition = LayerAnalysis(LayerRecipe(kind="layers"))
    segmentation = definition.segment(image)
    estimate = definition.measure(image, segmentation).estimates["layer_1_thickness_um"]
    assert estimate.value == pytest.approx(20, abs=0.3) and estimate.count > 1000
    assert max(areas) < 3e6 and segmentation.labels[260, 20_000] == 1


def test_command_writes_layers_and_readings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(render_bands(ROWS, [0, 20], (30, 220, 140))).save("a.png")
    arguments = "layers run a.png --pixel-size 0.5 --limit thickness_um>=8 -o out"
    assert CliRunner().invoke(create_app(), arguments.split(), catch_exceptions=False).exit_code == 0
    specimen = json.loads((tmp_path / "out/results.json").read_bytes())["specimens"][0]
    assert (specimen["layers"][0]["thickness_um"], specimen["verdict"]) == (pytest.approx(10, abs=0.1), "pass")
    assert len((tmp_path / "out/readings.csv").read_text(encoding="utf-8").splitlines()) > 40


def teach_regions(*depths):
    """Three clicks at each of these rows: the mount, the layers and the substrate."""
    roles = "mount", *(f"layer {number}" for number in range(1, len(depths) - 1)), "substrate"
    return [
        Correction(tool="teach", points=[(x, 180 + depth) for x in (60, 240, 420)], value=role)
        for role, depth in zip(roles, depths, strict=True)
    ]


@pytest.mark.parametrize(
    "levels", [(200, 60, 130, 200), (30, 150, 90, 150), (30, 180, 170, 160)], ids=["mount", "layer", "faint"]
)
def test_clicks_outline_regions_that_look_alike(levels):
    image = render_bands(ROWS, [-40, -10, 40], levels, 1, 3)
    cv2.putText(image, "Coating 7", (150, 200), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)
    field = measure_image(image, teach_regions(-90, -25, 30, 100))
    assert field.route == "clicks"
    assert [layer["thickness_um"] for layer in field.layers] == pytest.approx([30, 50], abs=1)


def test_clicks_out_of_order_or_with_a_missing_layer_get_a_cause():
    image = render_bands(ROWS, [-40, -10, 40], (30, 150, 90, 200))
    assert "do not lie in order" in measure_image(image, teach_regions(-90, 30, -25, 100)).cause
    mount, _, inner, substrate = teach_regions(-90, -25, 30, 100)
    assert "layer 1 has no click" in measure_image(image, [mount, inner, substrate]).cause


def test_model_taught_on_one_field_measures_another():
    taught, other = (render_bands(get_sloping_depth(a), [0, t], (200, 60, 130), 1, 3) for a, t in ((0, 40), (20, 25)))
    adjustment = Adjustment(corrections=tuple(teach_regions(-60, 20, 100)))
    field = measure_image(other, model=train_layers(taught, adjustments=lambda ref: adjustment))
    assert (field.route, field.layers[0]["thickness_um"]) == ("model", pytest.approx(25, abs=1))


def test_label_image_with_stray_patches_gives_its_layers():
    labels = 1 + np.digitize(get_sloping_depth(30), [0, 20, 50])
    labels[300:330, 300:330], labels[20:40, 20:40] = 2, 4
    options = {"labels": [labels], "classes": ["Mount", "layer 1", "layer 2", "substrate"]}
    assert get_thicknesses(np.full(labels.shape, 128, np.uint8), **options) == pytest.approx([20, 30], abs=0.3)
    assert "--classes" in measure_image(np.full(labels.shape, 128, np.uint8), labels=[labels]).cause


def test_normals_do_not_fan_out_on_a_rough_coating():
    depth = ROWS + 6 * np.sin(COLUMNS / 15)
    readings = run_layers(render_bands(depth, [-70, 80], (30, 220, 140), 1, 3)).to_dataframe("objects")
    assert list(readings.thickness_px) == pytest.approx([150] * len(readings), abs=1.5)


def test_own_readings_replace_the_automatic_ones_each_on_its_layer():
    image = render_bands(ROWS, [0, 20], (30, 220, 140))
    lines = [
        Correction(tool="add", points=[(x, top), (x, top + length)], value=layer)
        for layer, top, length in (("layer 1", 20, 89), ("layer 2", 200, 40))
        for x in range(50, 450, 80)
    ]
    field = measure_image(image, lines)
    assert (field.route, field.total_thickness_um) == ("own readings", pytest.approx(129))
    assert [layer["thickness_um"] for layer in field.layers] == [89, 40]
    assert measure_image(image, lines[:5], keep_automatic=True).route == "automatic and own readings"
    deleted = measure_image(image, [*lines, Correction(tool="delete", points=[(52, 210)])]).estimates
    assert (deleted["layer_1_thickness_um"].count, deleted["layer_2_thickness_um"].count) == (5, 4)


@pytest.mark.parametrize(("limit", "verdict"), [("min_thickness_um>=10", "fail"), ("thickness_um>=10", "inconclusive")])
def test_sheet_with_a_bare_face_does_not_pass(limit, verdict):
    image = render_bands(ROWS, [-90, -75, 90], (30, 220, 140, 30), 1, 3)
    assert run_layers(image, pixel_size_um=1, limits=[limit]).specimens[0].verdict == verdict


def test_limit_must_name_its_layer_where_there_are_several():
    image = render_bands(ROWS, [0, 20, 50], (30, 220, 90, 160), 1, 3)
    plain, named = (
        run_layers(image, pixel_size_um=1, limits=[f"{name}>=5"]).specimens[0]
        for name in ("thickness_um", "layer_1_thickness_um")
    )
    assert (plain.verdict, named.verdict) == ("inconclusive", "pass") and "must name its layer" in plain.cause


def test_layer_count_drops_a_sliver_in_the_mount_and_keeps_the_coating():
    image = render_bands(ROWS, [-25, 0, 60], (30, 55, 120, 200), 1, 2)
    assert "in doubt" in measure_image(image).cause
    assert get_thicknesses(image, layer_count=1) == pytest.approx([60], abs=0.5)


def test_copper_between_two_bright_regions_is_not_taken_for_the_mount():
    section = simulate_coating(seed=90_020, coating="duplex")
    pixels, zoom = vary_camera(section.pixels, 90_000)
    found = get_thicknesses(pixels)
    assert not found or found == pytest.approx(zoom * np.array(section.values_px), abs=2)
