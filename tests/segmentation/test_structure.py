"""The structure network's classes and decisions, on images from simulators other than its main training source."""

from fractions import Fraction

import cv2
import numpy as np
import pytest

import nital
from nital.errors import NotMeasurableError
from nital.image.lazy import LazyArray
from nital.networks.inputs import Levels
from nital.segmentation.structure.classes import MATRIX, NON_SPECIMEN, VOID, classify_structure, plan_classes
from nital.segmentation.structure.ferrite_pearlite import load_ferrite_pearlite_model
from nital.segmentation.structure.inference import StructureLevels
from nital.segmentation.structure.material import share_survey
from nital.segmentation.structure.survey import StructureSurvey
from nital.simulate import marks
from nital.simulate.camera import apply_camera_model
from nital.simulate.structure import grow_polycrystal
from nital.simulate.truth import Material

SHAPE = 384, 448


@pytest.fixture(scope="module")
def steel():
    return nital.simulate_steel(SHAPE, 3, "air-cooled")


@pytest.fixture(scope="module")
def nodular_iron():
    rng = np.random.default_rng(0)
    graphite = marks.particles(SHAPE, marks.scatter(SHAPE, 30, rng), 14, rng)
    ferrite = 0.8 - 0.45 * grow_polycrystal(SHAPE, 32, rng).lines(1.5)
    return apply_camera_model(ferrite + (0.1 - ferrite) * graphite, rng), graphite > 0.5


@pytest.fixture(scope="module")
def martensite():
    rng = np.random.default_rng(0)
    return apply_camera_model(0.26 + 0.54 * marks.laths(SHAPE, 38, 3.2, rng), rng)


def test_graphite_is_void(nodular_iron):
    image, is_graphite = nital.Micrograph(nodular_iron[0]), nodular_iron[1]
    classes = classify_structure(image, plan_classes(image)).classes
    assert np.mean(classes[is_graphite] == VOID) > 0.9
    assert np.mean(classes[~is_graphite] == MATRIX) > 0.95


@pytest.mark.parametrize("zoom", [0.25, 1, 2.5])
def test_classes_of_a_window_equal_those_of_the_whole_image(steel, zoom):
    pixels = cv2.resize(steel.pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    valid = np.indices(pixels.shape)[0] > 30
    image = nital.Micrograph(pixels, valid=valid)
    plan, window = plan_classes(image), np.s_[21:90, 37:101]
    whole = classify_structure(image, plan, with_probabilities=True)
    mosaic = nital.Micrograph(LazyArray(pixels.shape, pixels.dtype, pixels.__getitem__), 255, valid=valid)
    part = classify_structure(mosaic, plan, window, with_probabilities=True)
    np.testing.assert_array_equal(part.probabilities, whole.probabilities[window])
    np.testing.assert_array_equal(part.classes, whole.classes[window])
    assert (whole.classes[~valid] == NON_SPECIMEN).all()


@pytest.mark.parametrize(("zoom", "tint"), [(1, (1, 1, 1)), (0.5, (0.8, 0.8, 1)), (2, (1, 0.9, 0.6))])
def test_ferrite_fraction_needs_no_labels(steel, zoom, tint):
    grey = cv2.resize(steel.pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    labels = nital.segment_phases((grey[..., None] * tint).astype(np.uint8), load_ferrite_pearlite_model()).labels
    assert np.mean(labels == 1) == pytest.approx(np.mean(steel.phases == 1), abs=0.03)


def test_the_ferrite_fraction_carries_the_model_error(steel):
    estimate = nital.run_phases(steel.pixels, "ferrite-pearlite").specimens[0].estimates["ferrite fraction_percent"]
    assert estimate.systematic > max(2, abs(estimate.value - 100 * np.mean(steel.phases == 1)))


def test_ferrite_pearlite_model_refuses_other_materials(nodular_iron, martensite):
    for pixels, cause in (nodular_iron[0], "graphite"), (martensite, "martensite"):
        with pytest.raises(NotMeasurableError, match=cause):
            nital.segment_phases(pixels, load_ferrite_pearlite_model())


@pytest.mark.parametrize("seed", range(2))
def test_pure_pearlite_has_no_ferrite(seed):
    rng = np.random.default_rng(seed)
    pixels = apply_camera_model(0.25 + 0.5 * marks.lamellae(SHAPE, 70, 6, rng), rng)
    assert nital.run_phases(pixels, "ferrite-pearlite").images[0].fractions_percent["ferrite"] < 1


def test_pure_ferrite_has_no_pearlite():
    rng = np.random.default_rng(0)
    pixels = apply_camera_model(0.8 - 0.45 * grow_polycrystal(SHAPE, 32, rng).lines(1.5), rng)
    assert nital.run_phases(pixels, "ferrite-pearlite").images[0].fractions_percent["pearlite"] < 1


def make_survey(grain_logit, grey=0.5):
    probabilities = tuple(float(material == Material.PLAIN_GRAINS) for material in Material)
    levels = StructureLevels(Levels((grey,) * 3, 0.1), 0.8)
    return StructureSurvey(Fraction(1), 27, grain_logit, (1, 0, 0, 0), probabilities, levels)


@pytest.mark.parametrize(
    ("own", "others", "grey", "expected"),
    [(2, 4, 0.5, True), (3, 0, 0.5, False), (-3, 6, 0.5, False), (2, 6, 0.8, False)],
)
def test_close_decision_follows_the_similar_fields_of_the_specimen(own, others, grey, expected):
    surveys = [make_survey(own), *[make_survey(others, grey)] * 3]
    assert share_survey(surveys[0], lambda: surveys).has_grains == expected


def test_grain_run_counts_only_the_matrix(steel):
    field = nital.run_grains(steel.pixels, pixel_size_um=1).images[0]
    is_ferrite = steel.phases == 1
    assert field.matrix_percent == pytest.approx(100 * is_ferrite.mean(), abs=3)
    assert field.grain_count == pytest.approx(np.sum(np.bincount(steel.grains[is_ferrite]) > 100), rel=0.15)


@pytest.mark.parametrize("binder_grey", [0.35, 0.85])
def test_binder_between_round_grains_is_no_grain(binder_grey):
    rng = np.random.default_rng(0)
    crystal = grow_polycrystal(SHAPE, 48, rng)
    is_grain = cv2.GaussianBlur(1 - crystal.lines(3.5), (0, 0), 1) > 0.5
    is_grain = cv2.morphologyEx(
        is_grain.view(np.uint8), cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (23, 23))
    )
    found = nital.find_grains(apply_camera_model(np.where(is_grain, 0.6, binder_grey), rng))
    is_pool = cv2.erode(1 - is_grain, np.ones((7, 7), np.uint8)) > 0
    assert np.mean(found.labels[is_pool] > 0) < 0.1 < 0.95 < np.mean(found.labels[is_grain > 0] > 0)


def test_graphite_leaves_the_count(nodular_iron):
    pixels, is_graphite = nodular_iron
    found = nital.find_grains(pixels)
    assert np.mean(found.labels[is_graphite] == 0) > 0.9
    assert np.mean(found.labels[~is_graphite] > 0) > 0.97


@pytest.mark.parametrize("method", ["learned", "threshold"])
def test_martensite_has_no_grain_size(martensite, method):
    result = nital.run_grains(martensite, pixel_size_um=1, method=method, limits=["G>=5"])
    assert result.images[0].g_planimetric is None
    assert "No grain structure" in result.images[0].cause
    assert result.specimens[0].verdict == "inconclusive"


def test_dark_area_larger_than_any_grain_lets_no_limit_on_the_largest_grain_pass():
    rng, (rows, columns) = np.random.default_rng(0), np.indices((600, 700))
    surface = 0.8 - 0.45 * grow_polycrystal((600, 700), 30, rng).lines(1.5)
    limits, options = ["g_largest>=3"], {"pixel_size_um": 1}
    assert nital.run_grains(apply_camera_model(surface, rng), limits=limits, **options).specimens[0].verdict == "pass"
    surface[np.hypot(rows - 300, columns - 350) < 130] = 0.15
    result = nital.run_grains(apply_camera_model(surface, rng), limits=limits, **options)
    assert result.specimens[0].verdict != "pass" and result.images[0].excluded_percent == 0


def test_real_ferrite_grains_are_neither_lamellae_nor_tips(data):
    areas = np.bincount(nital.find_grains(data / "unlabelled/ferrite-pearlite-s50c.JPG").labels.ravel())[1:]
    assert 190 < len(areas) < 250 and np.mean(areas < 200) < 0.15


@pytest.mark.parametrize(
    "name",
    [
        "unlabelled/martensite-scale-bar.jpg",
        "real/dendrites/light-arms-in-eutectic.jpg",
        "real/dendrites/white-iron-low-resolution.jpeg",
    ],
)
def test_real_other_materials_get_no_ferrite_fraction(data, name):
    field = nital.run_phases(data / name, "ferrite-pearlite").images[0]
    assert "does not apply" in field.cause and not field.fractions_percent


def test_real_twins_are_merged_and_counted(data):
    field = nital.run_grains(data / "unlabelled/austenite-twins-304.JPG", pixel_size_um=1).images[0]
    assert field.grain_count == pytest.approx(87, rel=0.2) and field.twin_count > 5


def test_assume_grains_overrides_the_decision_and_is_reported(martensite, tmp_path):
    field = nital.run_grains(martensite, tmp_path, pixel_size_um=1, assume_grains=True).images[0]
    assert field.g_planimetric is not None
    assert any("--assume-grains" in warning for warning in field.warnings)
    assert "was switched off" in (tmp_path / "report.html").read_text()


def test_decision_is_independent_of_exclusions(steel, martensite):
    valid = np.zeros(SHAPE, bool)
    valid[:70, :70] = True
    assert nital.find_grains(nital.Micrograph(steel.pixels, valid=valid)).has_structure
    assert not nital.find_grains(nital.Micrograph(martensite, valid=valid)).has_structure


def test_real_brass_grain_size_is_independent_of_how_the_mount_is_removed(data):
    pixels = nital.read_micrograph(data / "unlabelled/brass-twins-mount-scale-bar.jpg").pixels
    whole, cropped = (nital.run_grains(part, pixel_size_um=0.5).images[0] for part in (pixels, pixels[385:1590]))
    assert whole.g_planimetric == pytest.approx(cropped.g_planimetric, abs=0.05)


def render_twinned_grains(seed, size_px):
    """Pixels and grain labels. A twin is a straight strip across its grain, outlined and darker."""
    rng = np.random.default_rng(seed)
    crystal = grow_polycrystal(SHAPE, size_px, rng)
    position = crystal.along(rng.uniform(0, np.pi, crystal.count + 1))
    centres = np.bincount(crystal.grains.ravel(), position.ravel()) / np.maximum(crystal.areas, 1)
    has_twin = rng.random(crystal.count + 1) < 0.7
    half_widths = np.where(has_twin, rng.uniform(0.05, 0.15, has_twin.size) * np.sqrt(crystal.areas), -9)
    depth = crystal.spread(half_widths) - np.abs(position - crystal.spread(centres))
    lines = np.maximum(crystal.lines(2), np.clip(1.3 - np.abs(depth), 0, 1))
    return apply_camera_model(0.8 - 0.12 * (depth > 0) - 0.4 * lines, rng), crystal.grains


@pytest.mark.parametrize("size_px", [30, 55])
def test_twins_belong_to_their_parent_grain(size_px):
    pixels, grains = render_twinned_grains(0, size_px)
    labels = nital.find_grains(pixels).labels
    parts = [labels[grains == grain] for grain in np.flatnonzero(np.bincount(grains.ravel()) > size_px**2 / 4)]
    assert np.mean([np.bincount(part).max() > 0.75 * part.size for part in parts]) > 0.85  # 0.3 if twins split
    assert len(parts) <= labels.max() <= grains.max()  # with twins as grains, 2.4 times the upper limit


@pytest.mark.parametrize(("grey", "mottle"), [(10, 0), (40, 0), (70, 60), (130, 30)])
def test_real_field_with_a_large_dark_grain_does_not_pass(data, grey, mottle):
    pixels = nital.read_micrograph(data / "unlabelled/two-magnifications/SUS304_200_1.jpg").to_grey8().copy()
    rows, columns = np.indices(pixels.shape)
    is_dark = np.hypot(rows - rows.mean(), columns - columns.mean()) < 185 / 0.37
    noise = np.random.default_rng(0).normal(0, 1, pixels.shape)
    pixels[is_dark] = (grey + 2 * noise + mottle * cv2.GaussianBlur(noise, (0, 0), 2)).clip(0, 255)[is_dark]
    result = nital.run_grains(pixels, pixel_size_um=0.37, limits=["g_largest>=3"])
    assert result.specimens[0].verdict in ("fail", "inconclusive")
    assert result.images[0].excluded_percent == 0
