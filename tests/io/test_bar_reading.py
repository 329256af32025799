import subprocess
import sys

import cv2
import numpy as np
import pytest
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from nital.io.bars import ocr
from nital.io.calibration.scale import Scale
from nital.io.options import ReadOptions
from nital.io.reading import read_micrograph

LEFT, RIGHT, ROW = 400, 560, 440
FONT = ImageFont.truetype(findfont("DejaVu Sans"), 18)


def draw_scale_bar(picture, style="plain", text="100 µm", ink="white", left=LEFT):
    """A bar of 160 px."""
    image = Image.fromarray(cv2.resize(picture, (640, 480)) if picture.shape[1] < 640 else picture).convert("RGB")
    draw, right, other_ink = ImageDraw.Draw(image), left + RIGHT - LEFT, "black" if ink == "white" else "white"
    position = (left + right) / 2, ROW - 22
    if style in ("backed", "gap", "beside"):
        draw.rectangle((left - 110 * (style == "beside") - 12, ROW - 38, right + 12, ROW + 16), other_ink, ink)
    if style == "filled":
        draw.rectangle((left, ROW - 13, right - 1, ROW + 13), ink)
        position, ink = (position[0], ROW), other_ink
    elif style in ("hollow", "chequered"):
        draw.rectangle((left, ROW - 5, right, ROW + 5), other_ink, ink)
        for start in range(left, right, 64) if style == "chequered" else ():
            draw.rectangle((start, ROW - 5, start + 31, ROW + 5), ink)
    elif style == "arrows":
        draw.rectangle((left + 10, ROW - 1, right - 11, ROW + 1), ink)
        for tip, base in ((left, left + 14), (right - 1, right - 15)):
            draw.polygon([(tip, ROW), (base, ROW - 6), (base, ROW + 6)], ink)
    else:
        draw.rectangle((left, ROW - 1, right - 1, ROW + 1), ink)
    if style == "gap":
        draw.rectangle((left + 42, ROW - 1, right - 43, ROW + 1), other_ink)
    if style in ("gap", "beside"):
        position = (position[0] if style == "gap" else left - 55), ROW
    for column in {"ticks": (left, right), "gap": (left, right), "ruler": range(left, right + 1, 16)}.get(style, ()):
        draw.rectangle((column - 1, ROW - 7, column + 1, ROW + 7 * (style != "ruler")), ink)
    draw.text(position, text, ink, FONT, "mm")
    return np.array(image)


@pytest.mark.parametrize(
    ("style", "ink", "suffix"),
    [
        *((style, "white", "png") for style in ("plain", "ticks", "arrows", "gap", "filled", "hollow", "ruler")),
        *((style, "black", "jpg") for style in ("backed", "arrows", "gap", "beside", "filled")),
        ("ticks", "red", "jpg"),
        ("arrows", "yellow", "jpg"),
    ],
)
def test_bar_styles_are_read_and_excluded(tmp_path, picture, style, ink, suffix):
    Image.fromarray(draw_scale_bar(picture, style, ink=ink)).save(path := tmp_path / f"a.{suffix}", quality=88)
    image = read_micrograph(path)
    assert 100 / image.pixel_size_um == pytest.approx(160, abs=2)
    assert image.scale_source.endswith('read as "100 µm"')
    assert not image.valid[ROW, LEFT:RIGHT].any()
    assert image.scale_bar_cutout.shape[1:] == (480, 3)


@pytest.mark.parametrize(
    ("text", "expected_um"),
    [
        ("0.5 mm", 500),
        ("200 nm", 0.2),
        ("20 microns", 20),
        ("2,5um", 2.5),
        ("2 mil", 50.8),
        ("0.01 inch", 254),
        ("X100  50µm", 50),
    ],
)
def test_units_and_numbers(picture, text, expected_um):
    assert read_micrograph(draw_scale_bar(picture, text=text)).pixel_size_um == pytest.approx(expected_um / 160)


@pytest.mark.parametrize("text", ["100", "WD 10 mm", "1,000 µm", "Ferrite", "2 500 µm"])
def test_bar_without_a_certain_length_gives_no_scale(picture, text):
    image = read_micrograph(draw_scale_bar(picture, text=text))
    assert image.pixel_size_um is None
    assert image.warnings[0].startswith("The scale bar was not used")


def test_chequered_bar_is_never_measured_by_one_segment(picture):
    size_um = read_micrograph(draw_scale_bar(picture, "chequered")).pixel_size_um
    assert size_um is None or size_um == pytest.approx(100 / 160, rel=0.02)


@pytest.mark.parametrize("outline", [None, "black"])
def test_boxed_caption_is_no_scale_bar(picture, outline):
    image = Image.fromarray(cv2.resize(picture, (640, 480)))
    ImageDraw.Draw(image).rectangle((430, 428, 530, 452), "white", outline)
    ImageDraw.Draw(image).text((480, 440), "100 µm", "black", FONT, "mm")
    assert read_micrograph(np.array(image)).pixel_size_um is None


def test_two_bars_that_disagree_give_no_scale(picture):
    image = read_micrograph(draw_scale_bar(draw_scale_bar(picture), text="20 µm", left=30))
    assert image.pixel_size_um is None
    assert "several bars" in image.warnings[0]


def test_bar_ranks_below_options_and_above_the_default(picture, monkeypatch):
    pixels = draw_scale_bar(picture)
    assert read_micrograph(pixels, default_scale=Scale(3, "default")).pixel_size_um == 100 / 160
    typed = read_micrograph(pixels, ReadOptions(scale_bar="80um"))
    assert typed.pixel_size_um == 0.5
    assert 'read as "100 µm"' in typed.warnings[0]
    monkeypatch.delattr(ocr, "_run_network")
    assert read_micrograph(pixels, ReadOptions(pixel_size_um=2)).pixel_size_um == 2
    assert read_micrograph(picture).pixel_size_um is None


def test_reading_imports_no_downloader(tmp_path, picture):
    Image.fromarray(draw_scale_bar(picture)).save(path := tmp_path / "a.png")
    code = "import nital, sys; print(nital.read_micrograph(sys.argv[1]).pixel_size_um, 'rapidocr' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).split() == ["0.625", "False"]
