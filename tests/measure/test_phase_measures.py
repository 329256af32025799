import numpy as np
import pytest
from pytest import approx
from scipy import ndimage, stats
from skimage import measure

from nital import measure_phases
from nital.errors import NitalError
from nital.measure import bands
from nital.measure.components import replace_small_components
from nital.measure.fractions import estimate_fractions, tally_phases
from nital.measure.phase_map import count_grid_points, estimate_orientation


def measure_field(labels, classes, pixel_size_um=None, options=None):
    return measure_phases(labels, classes=list(classes), pixel_size_um=pixel_size_um, measure=options).images[0]


def draw_ellipses(shape, *specs):
    y, x = np.indices(shape)
    return 1 + np.any([((x - cx) / a) ** 2 + ((y - cy) / b) ** 2 <= 1 for cx, cy, a, b in specs], axis=0)


def test_excluded_area_leaves_every_denominator():
    labels = 1 + (ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(100, 120)), 2) > 0.05)
    alone, padded = (measure_field(part, "ab", 1.0) for part in (labels, np.pad(labels, ((0, 8), (0, 0)))))
    assert (
        padded.fractions_percent
        == alone.fractions_percent
        == approx({"a": 100 * (labels == 1).mean(), "b": 100 * (labels == 2).mean()})
    )
    assert padded.fraction_intervals_percent["a"] == approx(alone.fraction_intervals_percent["a"])
    assert padded.phases["b"].model_dump(exclude={"point_count_percent"}) == alone.phases["b"].model_dump(
        exclude={"point_count_percent"}
    )
    assert (padded.area_mm2, padded.excluded_percent) == approx((0.012, 100 * 8 / 108))


def test_the_interval_of_independent_blocks():
    blocks = np.random.default_rng(0).random((8, 100, 100)) < 0.3
    intervals = [
        estimate_fractions(tally_phases(np.kron(2 - field, np.ones((10, 10), np.uint8)), 2))[0][1] for field in blocks
    ]
    assert np.mean([high - low for low, high in intervals]) / 2 == approx(0.912, rel=0.1)


def test_the_interval_covers_the_truth():
    rng, covered = np.random.default_rng(0), 0
    level = stats.norm.ppf(0.2) / (2 * np.sqrt(np.pi) * 2)
    for _ in range(200):
        field = ndimage.gaussian_filter(rng.normal(size=(116, 116)), 2)[8:-8, 8:-8]
        low, high = estimate_fractions(tally_phases(2 - (field < level), 2))[0][1]
        covered += low <= 20 <= high
    assert 180 <= covered <= 197


def test_a_phase_that_is_alone_or_absent_has_no_interval():
    assert estimate_fractions(tally_phases(np.ones((9, 9), int), 2)) == [(100, None), (0, None)]


def test_two_halves_give_a_wide_interval():
    low, high = estimate_fractions(tally_phases(np.repeat([[1, 2]], 100, 0).repeat(50, 1), 2))[0][1]
    assert low < 20 and high > 80


def test_particles_of_the_worked_example():
    labels = np.tile(draw_ellipses((200, 200), (100.2, 99.6, 10, 10)), (10, 10))  # 100 discs of radius 5 µm in 1 mm²
    found = measure_field(labels, ["matrix", "discs"], 0.5)
    discs = found.phases["discs"]
    assert (discs.particle_count, discs.particles_per_mm2, discs.anisotropy_index) == approx((100, 100, 1))
    measured = found.fractions_percent["discs"], discs.interceptions_per_mm, discs.mean_area_um2, discs.mean_chord_um
    assert (*measured, discs.mean_free_path_um) == approx((0.7854, 1.0, 78.54, 7.854, 992.1), rel=0.015)


def test_banding():
    assert estimate_orientation(30, 10).value == approx(0.560, abs=1e-3)
    stripes = np.tile(np.repeat([1, 1, 2, 1], 5)[:, None], (30, 50))
    bands_ = measure_field(stripes, "ab", 1.0).phases["b"]
    assert (bands_.anisotropy_index, bands_.degree_of_orientation) == (None, 1)
    assert bands_.band_spacing_um == approx(20, rel=0.01)
    upright = measure_field(stripes.T, "ab", 1.0, {"deformation_axis": "vertical"})
    assert upright.phases["b"].band_spacing_um == bands_.band_spacing_um


def test_points_on_a_boundary_score_a_half():
    labels = np.ones((50, 50), int)
    labels[:20], labels[20:25, :20] = 2, 2
    assert [estimate.value for estimate in count_grid_points(labels, 2, 25)] == approx([56, 44])


def test_nodularity_of_the_worked_example():
    shapes = (120, 120, 80, 80), (320, 120, 60, 40), (500, 120, 80, 20), (320, 220, 16, 16), (0, 0, 60, 60)
    found = measure_field(draw_ellipses((260, 620), *shapes), ["iron", "Graphite"], 0.25, {"graphite": "graphite"})
    graphite = found.nodularity
    assert (graphite.by_area_percent, graphite.by_count_percent) == approx((84.62, 66.67), abs=0.2)
    assert graphite.particles_by_size_class == {6: 2, 7: 1}


def test_bands_change_nothing(monkeypatch):
    labels = np.digitize(
        ndimage.gaussian_filter(np.random.default_rng(2).normal(size=(90, 80)), 1.2), [-0.4, -0.1, 0.1]
    )
    options = {"graphite": "c"}
    whole = measure_field(labels, "abc", 3.0, options)
    assert whole.phases["c"].particle_count == ndimage.label(labels == 3, np.ones((3, 3)))[1]
    for rows in 1, 7:
        monkeypatch.setattr(bands, "BAND_PIXELS", rows * 80)
        assert measure_field(labels, "abc", 3.0, options) == whole


@pytest.mark.parametrize(("label", "message"), [(0, "nothing to measure"), (3, "0 to 2.*found 3")])
def test_refusals(label, message):
    with pytest.raises(NitalError, match=message):
        tally_phases(np.full((4, 4), label), 2)


@pytest.mark.parametrize("seed", range(5))
def test_small_pieces_are_replaced_as_scikit_image_would(seed):
    labels = np.random.default_rng(seed).integers(0, 4, (37, 53), np.uint8)
    pieces = measure.label(labels, connectivity=2)
    expected = np.where((np.bincount(pieces.ravel())[pieces] < 4) & (labels > 0), 9, labels)
    replace_small_components(labels, 4, 9)
    assert 0 < np.count_nonzero(labels == 9) < labels.size
    np.testing.assert_array_equal(labels, expected)


def test_free_path_is_taken_across_the_working_direction():
    bands_ = np.tile(np.repeat([1, 2, 1], [15, 10, 15])[:, None], (10, 100))
    assert measure_field(bands_, "ab", 1.0).phases["b"].mean_free_path_um == approx(30, rel=0.01)


@pytest.mark.parametrize("offset", [0, 7, 25])
def test_nodule_count_of_a_lattice_takes_in_cut_nodules(offset):
    y, x = (np.indices((500, 500)) + 25.5 + offset) % 50 - 25
    found = measure_field(1 + (np.hypot(x, y) < 12), "ab", 2.0, {"graphite": "b"})
    assert found.nodularity.nodules_per_mm2 == approx(100, abs=0.5)


def test_cut_flakes_are_not_counted_as_nodules():
    labels = draw_ellipses((200, 200), (100, 100, 20, 20), (0, 50, 60, 3), (150, 0, 3, 50))
    assert measure_field(labels, "ab", 5.0, {"graphite": "b"}).nodularity.nodules_per_mm2 == 1


@pytest.mark.parametrize(("hole_radius", "expected"), [(21, 100), (28, 0)])
def test_holes_in_nodules_are_filled_but_cells_between_flakes_are_not(hole_radius, expected):
    radius = np.hypot(*np.ogrid[-50:50, -50:50])
    found = measure_field(1 + ((radius < 30) & (radius > hole_radius)), "ab", 1.0, {"graphite": "b"})
    assert found.nodularity.by_area_percent == expected
