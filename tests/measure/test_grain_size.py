import math

import numpy as np
import pytest
from pytest import approx
from scipy import ndimage
from skimage.measure import perimeter_crofton, regionprops

from nital import measure_grains
from nital.errors import NitalError
from nital.io.labels import read_labels
from nital.measure import bands
from nital.measure.grain_map import measure_grain_map
from nital.measure.grain_number import (
    convert_area_to_g,
    convert_density_to_g,
    convert_density_to_iso,
    convert_intercept_to_g,
    count_planimetric,
    derive_grain_numbers,
)
from nital.measure.grain_sizes import has_outliers
from nital.measure.intercepts import SCORES, traverse_paths
from nital.measure.regions import build_object_table


def measure_field(labels, pixel_size_um=None):
    return measure_grains(labels, pixel_size_um=pixel_size_um).images[0]


@pytest.mark.parametrize(
    ("g", "density", "area", "intercept"),
    [(-1, 3.875, 258064, 452.5), (0, 7.75, 129032, 320), (8, 1984, 504.0, 20), (14, 126976, 7.876, 2.5)],
)
def test_conversions_match_the_table(g, density, area, intercept):
    assert [convert_density_to_g(density), convert_area_to_g(area), convert_intercept_to_g(intercept)] == approx(
        [g] * 3, abs=1e-3
    )


def test_worked_counts():
    assert convert_density_to_g(count_planimetric(68, 41) / 0.5) == approx(4.513, abs=1e-3)
    assert convert_density_to_g(count_planimetric(50, 28, corners=4) / 0.25) == approx(5.068, abs=1e-3)
    assert convert_intercept_to_g(2000 / (SCORES @ [46, 1, 2, 1])) == approx(6.029, abs=1e-3)
    assert convert_intercept_to_g(5000 / 88) == approx(4.987, abs=1e-3)
    assert (convert_density_to_iso(256), convert_density_to_g(256)) == approx((5, 5.046), abs=1e-3)


def test_each_method_meets_its_own_truth(voronoi, hexagons):
    hexagon = 150 * math.sqrt(3)
    for labels, area, intercept in (voronoi, 256, math.pi / 4 * 16), (hexagons, hexagon, math.pi * hexagon / 60):
        found = measure_field(labels, 2.0)
        assert found.g_planimetric == approx(convert_area_to_g(4 * area), abs=0.02)
        assert found.g_planimetric - found.g_iso == approx(0.0458, abs=1e-3)
        assert [found.g_intercept, found.g_abrams] == approx([convert_intercept_to_g(2 * intercept)] * 2, abs=0.1)
        assert found.g_planimetric_interval[0] < found.g_planimetric < found.g_planimetric_interval[1]
        assert found.warnings == []


def test_the_nist_mask(data):
    (path,) = (data / "grains/nist-steel/test/masks").iterdir()
    found = measure_field(read_labels(path), 0.2252)
    assert (found.g_planimetric, found.g_intercept) == approx((9.90, 10.31), abs=0.05)


@pytest.mark.parametrize(
    ("met", "score", "length"),
    [
        ([1] * 30 + [2] * 30 + [3] * 30, 2, 89),
        ([1] * 30 + [2] + [1] * 30, 1, 60),  # a tangent
        ([1] * 30 + [2, 1] + [2] * 30, 1, 61),  # running along a boundary
        ([1] * 30 + [0] * 10 + [2] * 30, 1, 59),  # two edges of the phase
        ([1] * 30 + [0] * 10 + [1] * 30, 0, 59),  # a speck within one grain
    ],
)
def test_scores_along_a_line(met, score, length):
    labels = np.array([met])
    line = traverse_paths(
        labels, [np.column_stack([np.arange(len(met)), np.zeros(len(met), int)])], np.ones_like(labels)
    )
    assert (line.score, line.length_px) == (score, length)


def test_a_triple_point_scores_one_and_a_half():
    labels = np.ones((20, 20), int)
    labels[10:], labels[10:, 10:] = 2, 3
    assert traverse_paths(labels, [np.column_stack([np.arange(20)] * 2)]).score == 1.5


def test_grains_at_excluded_area_count_as_cut_just_as_at_the_frame(squares):
    alone, padded = (measure_field(labels, 1.0) for labels in (squares, np.pad(squares, ((0, 37), (5, 0)))))
    assert (alone.grains.inside_count, alone.grains.planimetric_count) == (48, 48 + 28 / 2 + 1)
    assert (padded.g_planimetric, padded.g_intercept) == (alone.g_planimetric, alone.g_intercept)
    assert padded.excluded_percent == approx(100 - 100 * 160 * 200 / (197 * 205))
    squares[50, 50] = 0
    assert measure_grain_map(squares).details.inside_count == 47


def test_one_phase_has_the_size_of_its_own_grains(hexagons):
    kept = hexagons * (np.random.default_rng(0).random(hexagons.max() + 1) < 0.7)[hexagons]
    whole = derive_grain_numbers(measure_grain_map(hexagons, 1.0).estimates)
    one = derive_grain_numbers(measure_grain_map(kept, 1.0, counted=np.ones_like(kept)).estimates)
    for key in "g_planimetric", "g_intercept":
        assert one[key].value == approx(whole[key].value, abs=0.06)


def test_the_table_matches_scikit_image(voronoi):
    labels = voronoi[:120, :150]
    found = measure_grain_map(labels)
    table = build_object_table(found.numbers, found.regions, 0.5, "grain")
    for row, region in enumerate(regionprops(labels)):
        assert (table["grain"][row], table["area_px"][row]) == (region.label, region.area)
        assert (table["y_px"][row], table["x_px"][row]) == approx(region.centroid)
        assert table["perimeter_um"][row] == approx(0.5 * perimeter_crofton(region.image, 4))
        assert table["major_axis_um"][row] == approx(0.5 * math.sqrt(region.axis_major_length**2 + 16 / 12))
        assert table["feret_max_um"][row] == approx(0.5 * region.feret_diameter_max, abs=0.5)  # one pixel


def test_elongation_and_its_direction(hexagons):
    stretched = hexagons[:, :300].repeat(2, axis=1)
    grains = measure_field(stretched).grains
    assert (grains.elongation, grains.anisotropy_index, grains.elongation_angle_deg) == approx((2, 2, 0), abs=0.12)
    upright = measure_grain_map(stretched.T, deformation_axis="vertical").details
    assert upright.anisotropy_index == grains.anisotropy_index


def test_one_very_large_grain_is_an_outlier_and_not_a_duplex_structure():
    labels = np.kron(np.arange(1, 2001).reshape(50, 40), np.ones((4, 5), int))  # 500 µm² each, at 5 µm a pixel
    labels[100:120, 100:140] = 5000
    found = measure_field(labels, 5.0)
    assert found.g_largest == approx(2.690, abs=1e-3)
    assert found.grains.largest_is_outlier and found.grains.duplex is None


def test_duplex_structures_are_flagged(hexagons):
    labels = hexagons[::2, ::2].copy()
    labels[:, 180:] = 10**5 + hexagons[:100, :40].repeat(3, 0).repeat(3, 1)
    found = measure_field(labels, 1.0)
    fine, coarse = found.grains.duplex
    assert fine.g - coarse.g == approx(math.log2(36), abs=0.6)
    assert coarse.area_percent == approx(40, abs=3)
    assert any("duplex" in warning for warning in found.warnings)


def test_the_size_distribution_sums_to_the_whole(hexagons):
    grains = measure_field(hexagons, 1.0).grains
    assert grains.diameter_d10_d50_d90 == approx([18.19] * 3, abs=0.2)
    assert sum(size.area_percent for size in grains.size_classes) == approx(100)


def test_without_a_scale_there_is_no_g_and_the_warning_says_how_to_give_one(squares):
    found = measure_field(squares[:60])
    assert found.grain_count == 30 and found.g_planimetric is None and found.grains.mean_area_um2 is None
    assert "--pixel-size" in found.warnings[0] and "Too few grains" in found.warnings[1]


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (30, 30)])
def test_a_single_grain_has_no_intercepts(shape):
    found = measure_field(np.ones(shape, np.uint8), 1.0)
    assert (found.grain_count, found.g_intercept, found.g_abrams) == (1, None, None)


def test_an_empty_label_image_is_refused():
    with pytest.raises(NitalError, match="nothing to measure"):
        measure_grain_map(np.zeros((5, 5), int))


def test_bands_change_nothing(voronoi, monkeypatch):
    labels = voronoi[:200, :200] * (np.hypot(*np.ogrid[-100:100, -100:100]) < 95)
    whole = measure_grain_map(labels, 1.0)
    monkeypatch.setattr(bands, "BAND_PIXELS", 7 * 200)
    banded = measure_grain_map(labels, 1.0)
    assert (banded.estimates, banded.details) == (whole.estimates, whole.details)
    assert np.array_equal(banded.regions.sums, whole.regions.sums)


@pytest.mark.parametrize("angle_deg", [0, 30, 90])
def test_stretch_that_keeps_areas_keeps_intercept_g(voronoi, angle_deg):
    cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
    rotation = np.array([[cos, -sin], [sin, cos]])
    inverse = rotation @ np.diag([2, 0.5]) @ rotation.T / 2  # a 4:1 stretch, enlarged twice
    offset = np.array(voronoi.shape) / 2 - inverse @ [300, 300]
    stretched = ndimage.affine_transform(voronoi, inverse, offset, (600, 600), order=0)
    before, after = measure_field(voronoi, 2.0), measure_field(stretched, 1.0)
    assert after.grains.elongation == approx(4, rel=0.15)
    assert after.g_intercept == approx(before.g_intercept, abs=0.1)
    assert after.g_abrams == approx(before.g_abrams, abs=0.35)  # few circles fit


@pytest.mark.parametrize(("deviation", "count"), [(0.5, 200), (0.9, 300), (1.0, 2000), (1.3, 1000)])
def test_log_normal_samples_are_not_ala(deviation, count):
    samples = np.random.default_rng(0).lognormal(6, deviation, (100, count))
    assert sum(has_outliers(areas, np.zeros(count, bool)) for areas in samples) <= 2


@pytest.mark.parametrize(("largest", "expected"), [([4100], True), ([3900], False), ([4500, 4600, 4700], False)])
def test_ala_needs_a_gap_of_three_g_and_at_most_five_percent(largest, expected):
    areas = np.array([*[500.0] * 200, *largest])
    assert has_outliers(areas, np.zeros(len(areas), bool)) == expected


def test_shape_intervals_cover_the_truth(voronoi):
    stretched = voronoi.repeat(2, axis=1)
    fields = [
        stretched[row : row + 120, column : column + 240] for row in range(0, 480, 120) for column in range(0, 960, 240)
    ]
    estimates = [measure_grain_map(field).estimates for field in fields]
    for key in "elongation", "anisotropy_index":
        intervals = np.array([one[key].interval for one in estimates])
        assert np.count_nonzero((intervals[:, 0] < 2) & (intervals[:, 1] > 2)) >= 13
        assert np.diff(intervals).mean() < 0.6
