import datetime

import cv2
import numpy as np
import pytest
from PIL import Image
from pytest import approx

import nital
from nital.measure.micrometer import calibrate_objective, read_micrometer


def draw_micrometer(pitch_px, angle_deg=0.0, has_baseline=False, seed=0):
    """Lines across the frame, every fifth and tenth longer, with dust, shading and noise."""
    y, x = np.mgrid[-240:240:0.5, -320:320:0.5]
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    along, across = x * cos + y * sin, y * cos - x * sin
    index = np.round(along / pitch_px)
    length = np.select([index % 10 == 0, index % 5 == 0], [110, 80], 50)
    is_line = (np.abs(along - index * pitch_px) < pitch_px / 9) & (across > 0) & (across < length)
    grey = cv2.resize(
        np.float32(210 - 160 * (is_line | has_baseline & (np.abs(across) < 2))), (640, 480), interpolation=3
    )
    generator = np.random.default_rng(seed)
    for centre in generator.integers(0, (640, 480), (25, 2)).tolist():
        cv2.circle(grey, centre, 4, 60, -1)
    grey = cv2.GaussianBlur(grey, (0, 0), 1) * (1 - (x[::2, ::2] ** 2 + y[::2, ::2] ** 2) / 6e5)
    return (grey + generator.normal(0, 4, grey.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("pitch_px", "angle_deg", "has_baseline", "is_inverted"),
    [(13.52, 0, False, False), (7.3, 2.4, True, False), (71.1, 91, False, True), (27.04, -33, True, True)],
)
def test_pitch_is_read_within_its_uncertainty(pitch_px, angle_deg, has_baseline, is_inverted):
    image = draw_micrometer(pitch_px, angle_deg, has_baseline)
    reading = read_micrometer(np.float32(255 - image if is_inverted else image) / 255)
    assert abs(reading.pitch_px / pitch_px - 1) <= 2 * reading.uncertainty_px / reading.span_px < 0.005


def test_micrograph_is_no_micrometer():
    for image in nital.simulate_iron((300, 400)).pixels, np.full((50, 50), 128, np.uint8):
        with pytest.raises(nital.NitalError, match="evenly spaced lines"):
            read_micrometer(nital.Micrograph(image).to_grey())


def test_calibration_reaches_the_intervals_of_a_run(tmp_path, monkeypatch):
    monkeypatch.setenv("NITAL_OBJECTIVES", str(tmp_path / "objectives.toml"))
    Image.fromarray(draw_micrometer(20)).save(tmp_path / "scale.png")
    preset, reading = calibrate_objective("20x", tmp_path / "scale.png", 10, uncertainty_um=3, valid_days=30)
    assert preset.pixel_size_um == approx(0.5, rel=1e-3) and (preset.expires - datetime.date.today()).days == 30
    assert preset.uncertainty_percent == approx(100 * 3 / (0.5 * reading.span_px), rel=0.05)
    squares = np.arange(1, 193).reshape(12, 16).repeat(40, axis=0).repeat(40, axis=1)
    density = nital.measure_grains(squares, reading={"objective": "20x"}).specimens[0].estimates["grains_per_mm2"]
    assert density.calibration == approx(density.value * 2 * preset.uncertainty_percent / 100)
