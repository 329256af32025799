"""Secondary arm spacing on dendrites of exact geometry."""

import cv2
import numpy as np
import pytest

import nital
from nital.analyses.dendrites.definition import DendriteAnalysis, run_dendrites
from nital.analyses.dendrites.finder import find_dendrites
from nital.image.lazy import LazyArray
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment
from nital.simulate import marks
from nital.simulate.dendrites import simulate_dendrites


def draw_dendrite(degrees=0, arm_count=6, pitch=25, width=12, reach=(-45, 45), shear=0.0, has_trunk=True):
    rows, columns = np.indices((420, 480)) - np.reshape([210, 240], (2, 1, 1))
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    along, across = columns * cosine + rows * sine, rows * cosine - columns * sine
    position = (along - shear * np.abs(across)) / pitch + (arm_count - 1) / 2
    is_arm = np.abs(position - np.rint(position).clip(0, arm_count - 1)) * pitch < width / 2
    is_trunk = (np.abs(across) < 6) & (np.abs(along) < pitch * arm_count / 2 + 10) & has_trunk
    return is_trunk | (is_arm & (across > reach[0]) & (across < reach[1]))


def render_mask(mask, levels=(60, 210), blur=0.0, noise=0.0):
    image = np.float32(levels)[mask.astype(int)]
    image = cv2.GaussianBlur(image, (0, 0), blur) if blur else image
    return np.clip(image + np.random.default_rng(0).normal(0, noise, image.shape), 0, 255).astype(np.uint8)


def measure_image(image, corrections=()):
    adjustment = Adjustment(corrections=tuple(corrections))
    return run_dendrites(image, pixel_size_um=1, adjustments=lambda ref: adjustment)


@pytest.mark.parametrize("degrees", [0, 45, 107])
@pytest.mark.parametrize(
    ("shape", "look"),
    [
        ({}, {}),
        ({"reach": (0, 60), "width": 8}, {"levels": (200, 70), "blur": 1.2, "noise": 8}),
        ({"reach": (-25, 25)}, {}),
        ({"reach": (-40, 40), "width": 18}, {"blur": 1, "noise": 4}),
        ({"reach": (-90, 90), "width": 5}, {"noise": 4}),
        ({"reach": (-20, 20), "has_trunk": False}, {}),
        ({"reach": (-60, 60), "shear": 0.5}, {"blur": 1}),
    ],
)
def test_six_arms_give_length_and_spacing(degrees, shape, look):
    result = measure_image(render_mask(draw_dendrite(degrees, **shape), **look))
    assert result.images[0].arm_spacing_um == pytest.approx(25, rel=0.025)
    lines = result.to_dataframe("objects")
    assert set(lines.arm_count) == {6} and list(lines.length_um) == pytest.approx([125] * len(lines), rel=0.03)
    assert result.images[0].spectral_spacing_um == pytest.approx(25, rel=0.06)


@pytest.mark.parametrize("sign", [1, -1])
def test_profile_line_does_not_count_the_background_as_arms(sign):
    image = cv2.resize(
        render_mask(draw_dendrite(20, reach=(0, 60))), None, fx=0.36, fy=0.36, interpolation=cv2.INTER_AREA
    )
    rows = find_dendrites(nital.Micrograph(image if sign == 1 else 255 - image))
    assert {len(row.points) for row in rows} == {6}
    assert [row.spacing_px for row in rows] == pytest.approx([9] * len(rows), rel=0.03)


def test_lines_are_averaged_and_not_pooled():
    mask = np.vstack([draw_dendrite(0, 5, 25, reach=(0, 60)), draw_dendrite(0, 11, 30, reach=(0, 60))])
    field = measure_image(render_mask(mask)).images[0]
    assert (field.line_count, field.arm_spacing_um) == (2, pytest.approx(27.5, abs=0.3))


@pytest.mark.parametrize(
    "create_image",
    [
        lambda: render_mask(draw_dendrite(30, arm_count=4)),
        lambda: render_mask(draw_dendrite(0, arm_count=4, width=17), blur=1, noise=4),
        lambda: np.full((300, 300), 128, np.uint8),
        lambda: np.full((8, 8), 128, np.uint8),
        lambda: render_mask(np.zeros((300, 300), bool), noise=20),
        lambda: render_mask(np.indices((200, 400))[1] % 30 < 15),
        lambda: nital.simulate_steel((400, 500)).pixels,
        lambda: np.uint8(255 * marks.lamellae((500, 600), 160, 14, np.random.default_rng(0))),
    ],
    ids=["four arms", "four wide arms", "flat", "tiny", "noise", "stripes", "steel", "pearlite"],
)
def test_image_without_a_row_of_five_arms_gets_a_cause(create_image):
    field = measure_image(create_image()).images[0]
    assert field.arm_spacing_um is None and "No dendrites" in field.cause


@pytest.mark.parametrize("seed", [0, 6])
def test_simulated_casting_is_within_tolerance(seed):
    casting = simulate_dendrites(seed=seed)
    assert measure_image(casting.pixels).images[0].arm_spacing_um == pytest.approx(casting.spacing_px, rel=0.05)


def test_short_curved_arms_are_measured_and_not_their_parallel_trunks():
    rng, mask = np.random.default_rng(0), np.zeros((480, 640), np.uint8)
    for top in range(50, 480, 95):
        for index, left in enumerate(range(40, 620, 24)):
            if index % 9 < 8:
                cv2.ellipse(mask, (left, top), (9, int(rng.integers(20, 34))), rng.normal(0, 7), 0, 360, 1, -1)
    rows, columns = np.indices(mask.shape, np.float32)
    mask = cv2.remap(mask, columns + 3 * np.sin(rows / 7 + columns / 40), rows, cv2.INTER_NEAREST)
    eutectic = cv2.GaussianBlur(rng.normal(size=mask.shape), (0, 0), 1.2) > 0.05
    field = measure_image(render_mask(mask | eutectic, blur=0.8, noise=3)).images[0]
    assert field.line_count >= 8 and field.arm_spacing_um == pytest.approx(24, rel=0.03)


def test_interval_counts_both_sides_of_a_trunk_as_one_dendrite():
    mask = np.vstack([draw_dendrite(0, 6, pitch, reach=(-60, 60)) for pitch in (24, 26, 28)])
    field = measure_image(render_mask(mask)).images[0]
    half_width = 4.303 * np.sqrt(16 / 5) / np.sqrt(3)
    assert field.line_count == 6
    assert field.estimates["arm_spacing_um"].sampling == pytest.approx((26 - half_width, 26 + half_width), abs=0.5)


def test_tools_delete_and_add_lines():
    image = render_mask(draw_dendrite(reach=(0, 60)))
    delete = Correction(tool="delete", points=[(240, 240)])
    assert measure_image(image, [delete]).images[0].cause == "Every reading was deleted."
    five_arms, four_arms = (Correction(tool="add", points=[(178, 250), (end, 250)]) for end in (278, 253))
    field = measure_image(image, [delete, five_arms, four_arms]).images[0]
    assert (field.line_count, field.arm_spacing_um) == (1, 25)
    assert any("fewer than 5 arms" in warning for warning in field.warnings)


def test_mosaic_counts_each_row_once():
    strip = np.tile(render_mask(draw_dendrite(20, reach=(0, 60))), 15)
    image = nital.Micrograph(LazyArray(strip.shape, strip.dtype, strip.__getitem__), 255, pixel_size_um=1)
    definition = DendriteAnalysis(nital.Recipe(kind="dendrites"))
    estimates = definition.measure(image, definition.segment(image)).estimates
    assert (estimates["line_count"].value, estimates["arm_spacing_um"].value) == (15, pytest.approx(25, rel=0.02))


def test_arm_count_is_typed_and_marks_are_added_moved_and_removed():
    image = np.full((200, 300), 128, np.uint8)
    edits = [Correction(tool="add", points=[(50, 100), (150, 100)], value="5")]
    for edit, expected in (
        (Correction(tool="add-arm", points=[(112, 104)]), 20),
        (Correction(tool="move-arm", points=[(150, 100), (175, 103)]), 25),
        (Correction(tool="remove-arm", points=[(51, 99)]), 25),
    ):
        edits.append(edit)
        field = measure_image(image, edits).images[0]
        assert (field.route, field.arm_spacing_um) == ("own readings", pytest.approx(expected))
    assert (
        "fewer than 5 arms" in measure_image(image, [*edits, edits[-1].copy_with(points=[(80, 100)])]).images[0].cause
    )


def test_eutectic_lamellae_are_not_read_as_arms_and_clicks_find_the_round_sections():
    rows, columns = np.indices((420, 480))
    is_arm = np.hypot((columns - 15) % 75 - 37, (rows - 210) / 1.5) < 28
    patches = (rows // 40 + columns // 40) % 3
    is_lamella = (np.choose(patches, [rows, columns, (rows + columns) * 0.7]) % 7 < 3) & (
        (rows % 40 > 8) | (patches == 0)
    )
    image = render_mask(~(is_arm | is_lamella), blur=0.7, noise=3)
    spacing = measure_image(image).images[0].arm_spacing_um
    assert spacing is None or spacing == pytest.approx(75, rel=0.03)
    clicks = [
        Correction(tool="teach", points=[(52, 210), (202, 200), (352, 220)], value="primary"),
        Correction(tool="teach", points=[(90, 210), (240, 100), (100, 340), (400, 60)], value="interdendritic"),
    ]
    assert measure_image(image, clicks).images[0].arm_spacing_um == pytest.approx(75, rel=0.03)
