import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.filters import threshold_otsu

import nital
from nital.segmentation.threshold.limits import compute_otsu_limits

SHAPE = (240, 320)


def make_porous_field(count=12, seed=0, slope=0.0):
    rng, pores = np.random.default_rng(seed), np.zeros(SHAPE, np.uint8)
    for centre in rng.integers(10, 230, (count, 2)).tolist():
        cv2.circle(pores, centre, 7, 1, -1)
    grey = np.where(pores, 60, 170) * (1 + slope * np.linspace(-1, 1, SHAPE[1])) + rng.normal(0, 4, SHAPE)
    return grey.clip(0, 255).astype(np.uint8), 2 - pores


def segment_labels(pixels, model):
    return nital.segment_phases(pixels, model).labels


def test_otsu_matches_scikit_image():
    grey = np.random.default_rng(0).normal([[80], [150]], 25, (2, 9000)).clip(0, 255).astype(np.uint8)
    assert compute_otsu_limits(np.bincount(grey.ravel(), minlength=256), 2) == [
        pytest.approx(threshold_otsu(grey), abs=1)
    ]


def test_pores_are_exact_and_a_sound_field_has_none(tmp_path):
    nital.train_phases(make_porous_field()[0], method="threshold", output=tmp_path / "pores.nital")
    model, (pixels, truth) = nital.PhaseModel.load(tmp_path / "pores.nital"), make_porous_field(seed=1)
    assert model.classes == ("dark", "bright")
    assert np.array_equal(segment_labels(pixels, model), truth)
    assert (segment_labels(make_porous_field(count=0)[0], model) == 2).all()


def test_shading_is_evened_out():
    pixels, truth = make_porous_field(slope=0.4)
    even, plain = (nital.train_phases(pixels, method="threshold", limits=[120], correct_shading=on) for on in (1, 0))
    assert np.array_equal(segment_labels(pixels, even), truth)
    assert np.mean(segment_labels(pixels, plain) != truth) > 0.05


def measure_dark_percent(pixels, **options):
    return 100 * np.mean(segment_labels(pixels, nital.train_phases(pixels, method="threshold", **options)) == 1)


@pytest.mark.parametrize(("sigma", "blur_px", "slope"), [(1, 1, 0), (4, 1, 0), (15, 1, 0), (12, 3, 0), (4, 1, 0.2)])
def test_noise_of_a_single_phase_is_not_split(sigma, blur_px, slope, caplog):
    noise = cv2.blur(np.random.default_rng(0).normal(0, sigma, SHAPE), (blur_px, blur_px))
    pixels = np.rint(170 * (1 + slope * np.linspace(-1, 1, SHAPE[1])) + noise).clip(0, 255).astype(np.uint8)
    assert measure_dark_percent(pixels) == 0
    assert "one phase" in caplog.text


@pytest.mark.parametrize(("matrix", "particle", "expected"), [(170, 60, 0.04), (170, 130, 0.04), (60, 200, 99.96)])
def test_trace_phase_is_measured(matrix, particle, expected):
    grey = np.full((500, 500), float(matrix))
    grey[100:110, 200:210] = particle
    pixels = (grey + np.random.default_rng(0).normal(0, 5, grey.shape)).astype(np.uint8)
    assert measure_dark_percent(pixels) == pytest.approx(expected, abs=0.003)


def draw_quarter(grey, seed=1):
    pixels = np.random.default_rng(seed).normal(170, 4, (200, 400))
    pixels[:, 100:200] += grey - 170
    return pixels.clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("grey", [120, 145, 220])
def test_model_of_one_phase_refuses_a_second_phase_that_its_limit_misses(grey, tmp_path):
    nital.train_phases(draw_quarter(170, seed=0), method="threshold").save(path := tmp_path / "sound.nital")
    result = nital.run_phases(draw_quarter(grey), path, limits=["dark<=1"])
    assert "trained on images of one phase" in result.images[0].cause
    assert result.specimens[0].verdict == "inconclusive"


@pytest.mark.parametrize(("grey", "expected"), [(170, 0), (30, 25)])
def test_model_of_one_phase_measures_what_its_limit_separates(grey, expected):
    model = nital.train_phases(draw_quarter(170, seed=0), method="threshold")
    assert nital.run_phases(draw_quarter(grey), model).images[0].fractions_percent["dark"] == expected


def test_texture_with_one_broad_peak_is_refused():
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 200, SHAPE), (0, 0), 3)
    with pytest.raises(nital.NitalError, match="separates 1 of the 2 classes"):
        measure_dark_percent((128 + texture).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("slope", [0, 0.25])
@pytest.mark.parametrize(("first_row", "band_grey"), [(0, 120), (133, 120), (133, 150), (40, 60)])
def test_wide_band_is_not_mistaken_for_shading(first_row, band_grey, slope):
    grey = np.full((500, 400), 170.0)
    grey[first_row : first_row + 233] = band_grey
    grey = cv2.blur(grey, (1, 5)) * (1 + slope * np.linspace(-1, 1, 500))[:, None]
    pixels = (grey + np.random.default_rng(0).normal(0, 3, grey.shape)).astype(np.uint8)
    assert measure_dark_percent(pixels) == pytest.approx(46.6, abs=0.3)


def test_gradient_in_phase_mix_is_not_mistaken_for_shading():
    rng = np.random.default_rng(0)
    dark = np.kron(rng.random((60, 80)) < np.linspace(0.05, 0.9, 80), np.ones((6, 6), bool))
    pixels = (np.where(dark, 120, 170) + rng.normal(0, 4, dark.shape)).astype(np.uint8)
    assert measure_dark_percent(pixels) == pytest.approx(100 * dark.mean(), abs=0.1)


def test_depth_format_and_info_bar_do_not_change_the_fraction(tmp_path):
    grey = np.random.default_rng(0).normal(make_porous_field(40, slope=0.2)[0], 22).clip(0, 255).astype(np.uint8)
    info_bar = cv2.putText(np.zeros((40, SHAPE[1]), np.uint8), "15 kV  x500", (10, 28), 0, 0.7, 255, 2)
    tifffile.imwrite(tmp_path / "16-bit.tif", grey.astype(np.uint16) * 257)
    tifffile.imwrite(tmp_path / "12-bit.tif", np.rint(grey * (4095 / 255)).astype(np.uint16))
    tifffile.imwrite(tmp_path / "float.tif", grey / np.float32(255))
    Image.fromarray(grey).convert("RGB").save(tmp_path / "rgb.bmp")
    Image.fromarray(np.vstack([grey, info_bar])).save(tmp_path / "info-bar.png")
    expected = measure_dark_percent(grey)
    for path in tmp_path.iterdir():
        labels = segment_labels(path, nital.train_phases(path, method="threshold"))
        assert 100 * np.mean(labels[labels > 0] == 1) == pytest.approx(expected, abs=0.1), path.name


def test_specks_under_the_minimum_are_matrix():
    pixels = np.full((40, 40), 200, np.uint8)
    pixels[5:8, 5:8] = pixels[20:22, 20:25] = 100
    model = nital.train_phases(pixels, method="threshold", limits=[100], min_area_px=10)
    assert np.count_nonzero(segment_labels(pixels, model) == 1) == 10


def test_labels_put_the_classes_in_order():
    pixels, truth = make_porous_field()
    model = nital.train_phases(pixels, labels=3 - truth, classes=["metal", "pore"], method="threshold")
    assert np.array_equal(segment_labels(pixels, model), 3 - truth)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": [200, 100]}, "must rise"),
        ({"limits": [100], "classes": list("abc")}, "need 2 grey limits"),
        ({"window": 61}, "no use for window"),
        ({}, "too few"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(nital.NitalError, match=message):
        nital.train_phases(np.zeros((20, 20), np.uint8), method="threshold", **options)
