"""Decarburisation depths on exact profiles and rendered patches of pearlite."""

import cv2
import numpy as np
import pytest

import nital
from nital.analyses.decarb.definition import DecarbAnalysis, run_decarb
from nital.errors import NotMeasurableError
from nital.image.lazy import LazyArray
from nital.measure.depth_profile import measure_depths
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment
from nital.simulate.sections import simulate_decarburisation
from nital.simulate.structure import grow_polycrystal

PROFILES = {
    "step": (([50, 50.001], [0, 0.4]), (50, 50)),
    "ramp": (([50, 250], [0, 0.4]), (70, 230)),
    "uniform": (([0], [0.4]), (0, 0)),
}


def render_steel(profile, mount=25, scale_px=0, blur=0.0, noise=0.0, is_round=False):
    """600 rows of steel under 100 of mount, in cells of 10 px, each pearlite with the probability of its depth."""
    rng = np.random.default_rng(0)
    shares = np.interp(10 * np.arange(60) + 5, *profile)[:, None]
    cells = rng.permuted(np.tile(np.arange(100) + 0.5, (60, 1)), axis=1) < 100 * shares
    cell = np.hypot(*np.indices((10, 10)) - 4.5) < 4.6 if is_round else np.ones((10, 10), bool)
    image = np.vstack([np.full((100, 1000), mount), np.where(np.kron(cells, cell), 70, 205)]).astype(np.float32)
    image[100 - scale_px : 100] = 105
    image = cv2.GaussianBlur(image, (0, 0), blur) if blur else image
    return np.clip(image + rng.normal(0, noise, image.shape), 0, 255).astype(np.uint8)


def measure_image(image, corrections=(), **options):
    adjustment = Adjustment(corrections=tuple(corrections))
    return run_decarb(image, pixel_size_um=1, adjustments=lambda ref: adjustment, **options).images[0]


@pytest.mark.parametrize("name", PROFILES)
def test_exact_profile_gives_the_depths_at_10_and_90_percent(name):
    profile, expected = PROFILES[name]
    counts = np.full((5, 600), 1000.0)
    found = measure_depths(counts * np.interp(np.arange(600) + 0.5, *profile), counts)
    assert found.depths == pytest.approx(expected, abs=0.6) and found.core_share == pytest.approx(0.4)


@pytest.mark.parametrize("profile", [([50, 900], [0, 0.4]), ([0, 600], [0.25, 0.4]), ([0], [0])])
def test_profile_without_a_level_core_is_refused(profile):
    counts = np.full((5, 600), 1000.0)
    with pytest.raises(NotMeasurableError, match="deeper than the field"):
        measure_depths(counts * np.interp(np.arange(600), *profile), counts)


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize(
    ("turn_count", "look"),
    [(0, {}), (1, {"scale_px": 25, "blur": 1, "noise": 5}), (2, {"mount": 250, "noise": 3}), (3, {"is_round": True})],
)
def test_rendered_steel_gives_its_depths_from_any_side(name, turn_count, look):
    profile, expected = PROFILES[name]
    field = measure_image(np.rot90(render_steel(profile, **look), turn_count).copy())
    assert (field.complete_depth_um, field.total_depth_um) == pytest.approx(expected, rel=0.05, abs=2.5)
    assert field.max_total_depth_um >= field.total_depth_um - 1e-9


@pytest.mark.parametrize("seed", [1, 3])
def test_simulated_steel_is_within_tolerance(seed):
    section = simulate_decarburisation((600, 900), seed)
    field = measure_image(section.pixels)
    assert (field.complete_depth_um, field.total_depth_um) == pytest.approx(section.values_px, rel=0.15)


def test_unsuitable_images_get_a_cause():
    ferrite = np.uint8(205 - 140 * grow_polycrystal((500, 600), 45, np.random.default_rng(0)).lines(4))
    ferrite[:80] = 25
    for image, cause in (
        (render_steel(([50, 900], [0, 0.4])), "deeper than the field"),
        (render_steel(([0], [0]), noise=4), "No pearlite"),
        (ferrite, "No pearlite"),
        (render_steel(([0], [0.4]))[100:], "No specimen surface"),
    ):
        field = measure_image(image)
        assert field.total_depth_um is None and cause in field.cause


def test_dark_core_is_not_taken_for_the_mount():
    section = simulate_decarburisation(seed=9017)  # mostly pearlite, in a grey mount with filler
    field = measure_image(section.pixels)
    assert field.core_pearlite_percent > 60
    assert field.complete_depth_um == pytest.approx(section.values_px[0], rel=0.15)


def test_mounted_cast_iron_gets_a_cause():
    image = nital.simulate_iron((500, 600)).pixels.copy()
    image[:80] = 20
    field = measure_image(image)
    assert field.total_depth_um is None and "cast iron" in field.cause


def test_coarse_steel_is_within_tolerance():
    section = simulate_decarburisation((400, 600), 3, 0.3)
    field = measure_image(cv2.resize(section.pixels, None, fx=3.5, fy=3.5, interpolation=cv2.INTER_CUBIC))
    expected = np.multiply(section.values_px, 3.5)
    assert (field.complete_depth_um, field.total_depth_um) == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("vignetting", [0, 0.3])
def test_boundaries_as_dark_as_pearlite_are_ferrite(vignetting):
    rng = np.random.default_rng(0)
    crystal = grow_polycrystal((600, 700), 18, rng)
    rows = np.indices((600, 700))[0]
    is_pearlite = (crystal.spread(rng.random(crystal.count + 1)) < 0.4) & (rows >= 200)
    image = np.where(is_pearlite, rng.normal(110, 15, rows.shape), 205 - 130 * crystal.lines(2.5))
    image[:80] = 25
    image = cv2.GaussianBlur(image, (0, 0), 0.8) * (1 - vignetting * (rows / 400 - 1) ** 2)
    field = measure_image(image.astype(np.uint8))
    assert (field.complete_depth_um, field.total_depth_um) == pytest.approx((120, 120), rel=0.1)


def test_depth_from_too_few_grains_is_refused():
    shares = np.interp(40 * np.arange(20) + 20, [40, 200], [0, 0.3])
    grains = np.random.default_rng(1).binomial(1, shares, (5, 20)).repeat(40, axis=1)
    with pytest.raises(NotMeasurableError, match="uncertain by"):
        measure_depths(grains, np.ones(grains.shape))


def test_tools_drag_delete_and_add():
    image = render_steel(PROFILES["step"][0])
    dragged = measure_image(image, [Correction(tool="drag", points=[(500, 100), (500, 80)])])
    assert 54 < dragged.max_total_depth_um < 75
    deleted = measure_image(image, [Correction(tool="delete", points=[(500, 120)])])
    assert deleted.estimates["total_depth_um"].count == 4
    line = Correction(tool="add", points=[(30, 100), (30, 210)], value="total")
    own = measure_image(image, [line])
    assert (own.complete_depth_um, own.total_depth_um, own.route) == (None, 110, "own readings")
    added = measure_image(image, [line], keep_automatic=True)
    assert (added.complete_depth_um, added.total_depth_um) == pytest.approx((50, 60), abs=1.5)
    assert added.max_total_depth_um == 110


def test_strip_is_read_in_windows():
    strip, areas = np.tile(render_steel(PROFILES["ramp"][0]), 12), []

    def read_window(window):
        areas.append(strip[window].size)
        return strip[window]

    image = nital.Micrograph(LazyArray(strip.shape, strip.dtype, read_window), 255, pixel_size_um=1)
    definition = DecarbAnalysis(nital.Recipe(kind="decarb"))
    estimate = definition.measure(image, definition.segment(image)).estimates["total_depth_um"]
    assert estimate.value == pytest.approx(230, rel=0.05) and estimate.count > 20 and max(areas) < strip.size / 2


@pytest.mark.parametrize("width", [60, 120])
@pytest.mark.parametrize("name", ["step", "uniform"])
def test_ferrite_pocket_is_the_greatest_depth(name, width):
    image = render_steel(PROFILES[name][0])
    assert measure_image(image).max_total_depth_um < 60
    image[100:400, 430 : 430 + width] = 205
    field = measure_image(image)
    assert (field.max_complete_depth_um, field.max_total_depth_um) == pytest.approx((300, 300), rel=0.1)


def render_plain_rim(levels):
    image = np.repeat(np.float32(levels), [100, 60, 440])[:, None] + np.random.default_rng(0).normal(0, 6, (600, 800))
    return cv2.GaussianBlur(image, (0, 0), 1).astype(np.uint8)


def teach_roles(**clicks):
    return [Correction(tool="teach", points=points, value=role) for role, points in clicks.items()]


@pytest.mark.parametrize("levels", [(25, 215, 110), (25, 215, 150), (240, 200, 90), (25, 80, 160)])
def test_plain_rim_on_an_unresolved_core_gets_no_number(levels):
    result = run_decarb(render_plain_rim(levels), pixel_size_um=1, limits=["total_depth_um<=20"])
    assert result.images[0].total_depth_um is None and result.specimens[0].verdict == "inconclusive"


def test_clicks_measure_a_rim_on_an_unresolved_core():
    clicks = teach_roles(
        mount=[(100, 40), (400, 60), (700, 30)],
        ferrite=[(100, 130), (400, 120), (700, 140)],
        core=[(100, 300), (400, 500), (700, 250)],
    )
    field = measure_image(render_plain_rim((25, 215, 110)), clicks)
    assert (field.route, field.total_depth_um) == ("clicks", pytest.approx(60, abs=2))


def test_label_image_gives_the_depths_and_one_without_ferrite_none():
    image = render_steel(PROFILES["ramp"][0])
    labels = np.select([image == 25, image == 205], [1, 2], 3)
    field = measure_image(image, labels=[labels])
    assert (field.complete_depth_um, field.total_depth_um) == pytest.approx((70, 230), rel=0.05)
    labels[(labels == 2) & (np.indices(labels.shape)[1] > 20)] = 3
    assert "No ferrite" in measure_image(image, labels=[labels]).cause


def test_narrow_pocket_among_sparse_pearlite_is_never_read_short():
    (rows, columns), depths = np.indices((700, 1000)), []
    is_ferrite = (rows < 130) | ((np.abs(columns - 500) < 30) & (rows < 380))
    for rng in map(np.random.default_rng, range(4)):
        crystal = grow_polycrystal(rows.shape, 14, rng)
        image = np.where((crystal.spread(rng.random(crystal.count + 1)) < 0.25) & ~is_ferrite, 80, 200)
        image[:80] = 25
        depths.append(measure_image(image.astype(np.uint8)).max_total_depth_um)
    found = [depth for depth in depths if depth is not None]  # so few grains may leave the mean depth too uncertain
    assert len(found) >= 2 and min(found) > 270


def test_core_that_varies_along_the_surface_shows_no_zero_depth():
    counts = np.full((5, 600), 1000.0)
    with pytest.raises(NotMeasurableError, match="varies too much"):
        measure_depths(counts * np.array([[0.05], [0.1], [0.9], [0.1], [0.05]]), counts)
