import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from nital.errors import NitalError
from nital.io.discovery import find_images
from nital.io.options import ReadOptions
from nital.io.reading import read_micrograph

SCALED = ReadOptions(pixel_size_um=1)  # finds bars to exclude, and skips OCR


def create_canvas(picture):
    image = Image.fromarray(cv2.resize(picture, (640, 480))).convert("RGB")
    return image, ImageDraw.Draw(image)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("size", [14, 22])
@pytest.mark.parametrize("top", [20, 410])
@pytest.mark.parametrize(
    ("ink", "backing"), [("white", None), ("black", None), ("red", None), ("white", "black"), ("black", "white")]
)
def test_a_scale_bar_is_measured_and_excluded(tmp_path, picture, suffix, size, top, ink, backing):
    image, draw = create_canvas(picture)
    plain = np.array(image)
    if backing:
        draw.rectangle((470, top - 8, 620, top + 48), backing, ink)
    draw.rectangle((485, top + 32, 604, top + 37), ink)
    draw.text((510, top + 26 - size), "200 um", ink, ImageFont.load_default(size))
    image.save(path := tmp_path / f"a.{suffix}", quality=90)
    found = read_micrograph(path, ReadOptions(scale_bar="200um"))
    assert found.pixel_size_um == pytest.approx(200 / 120, rel=0.01)
    valid = read_micrograph(path, SCALED).valid
    assert not valid[(np.array(image) != plain).any(axis=2)].any()
    assert valid.mean() > 0.95
    assert not found.is_colour
    assert read_micrograph(path, SCALED.copy_with(keep_bars=True)).valid is None


def test_ticks_count_from_their_middles_and_lettering_is_optional_on_request(picture):
    image, draw = create_canvas(picture)
    for box in [(50, 440, 152, 442), (50, 432, 52, 450), (150, 432, 152, 450)]:
        draw.rectangle(box, "white")
    assert read_micrograph(np.array(image), ReadOptions(scale_bar="0.1mm")).pixel_size_um == 1


def draw_ticked_bar(draw, left, length_px, row, ink):
    draw.rectangle((left, row - 1, left + length_px, row + 1), ink)
    for column in (left, left + length_px):
        draw.rectangle((column - 1, row - 5, column + 1, row + 5), ink)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize(("ink", "phase"), [("white", "#c3c3c3"), ("white", "#e6e6e6"), ("black", "#303030")])
def test_a_bar_ends_where_a_similar_phase_begins(tmp_path, picture, suffix, ink, phase):
    image, draw = create_canvas(picture)
    draw.ellipse((380, 425, 408, 455), phase)
    draw_ticked_bar(draw, 400, 200, 440, ink)
    draw.text((470, 405), "50 um", ink, ImageFont.load_default(20))
    image.save(path := tmp_path / f"a.{suffix}", quality=90)
    assert read_micrograph(path, ReadOptions(scale_bar="50um")).scale_bar_px == pytest.approx(200, abs=1)


def test_a_bar_that_ends_in_its_own_colour_is_excluded_but_not_measured(picture):
    image, draw = create_canvas(picture)
    draw.rectangle((380, 420, 405, 460), "white")
    draw.rectangle((400, 438, 599, 442), "white")
    draw.text((470, 410), "50 um", "white", ImageFont.load_default(20))
    assert not read_micrograph(np.array(image)).valid[440, 400:600].any()
    with pytest.raises(NitalError, match="expected one scale bar"):
        read_micrograph(np.array(image), ReadOptions(scale_bar="50um"))


@pytest.mark.parametrize(("ink", "text", "backing"), [("white", "#c8c8c8", "black"), ("black", "#383838", "white")])
def test_a_bar_with_faint_text_on_a_tight_box(tmp_path, picture, ink, text, backing):
    image, draw = create_canvas(picture)
    draw.rectangle((520, 440, 626, 471), backing)
    draw_ticked_bar(draw, 528, 90, 461, ink)
    draw.text((550, 443), "200 um", text, ImageFont.load_default(12))
    image.save(path := tmp_path / "a.jpg", quality=90)
    assert read_micrograph(path, ReadOptions(scale_bar="200um")).scale_bar_px == 90
    assert not read_micrograph(path).valid[440:472, 520:627].any()


@pytest.mark.parametrize(("left", "top", "text_top"), [(0, 0, 28), (400, 460, 430)])
def test_a_bar_may_touch_the_corner(tmp_path, picture, left, top, text_top):
    image, draw = create_canvas(picture)
    draw.rectangle((left, top, left + 239, top + 19), "red")
    draw.text((left + 20, text_top), "40 um", "red", ImageFont.load_default(22))
    image.save(path := tmp_path / "a.jpg", quality=90)
    assert read_micrograph(path, ReadOptions(scale_bar="40um")).scale_bar_px == pytest.approx(240, abs=1)
    assert not read_micrograph(path).valid[top : top + 20, left : left + 240].any()


def test_a_small_info_bar_whose_scale_bar_touches_its_top(tmp_path, picture):
    image, draw = create_canvas(picture)
    draw.rectangle((0, 456, 640, 480), "black")
    draw.rectangle((260, 456, 379, 461), "white")
    draw.text((150, 468), "x2,000   20.0kV SE   WD 10.0mm", "white", ImageFont.load_default(11))
    image.save(path := tmp_path / "a.jpg", quality=75)
    found = read_micrograph(path, ReadOptions(scale_bar="10um"))
    assert (found.info_bar_rows, found.scale_bar_px) == (24, 120)


def test_a_missing_bar_is_an_error(picture):
    with pytest.raises(NitalError, match="expected one scale bar, found none"):
        read_micrograph(picture, ReadOptions(scale_bar="200um"))


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize(("ink", "backing"), [("white", "black"), ("black", "white"), ("white", "#404040")])
def test_an_info_bar_is_excluded(tmp_path, picture, suffix, ink, backing):
    image, draw = create_canvas(picture)
    draw.rectangle((0, 437, 640, 480), backing)
    draw.text((20, 448), "EHT = 15.00 kV   WD = 8.5 mm", ink, ImageFont.load_default(16))
    image.save(path := tmp_path / f"a.{suffix}", quality=85)
    found = read_micrograph(path)
    assert found.info_bar_rows == 43
    assert found.valid[:437].all()
    assert not found.valid[437:].any()


def test_clean_patterns_have_no_bars(picture):
    y, x = np.mgrid[:300, :400]
    patterns = [y < 0, y >= 0, y > 250, y // 8 % 2, x // 8 % 2, (y // 20 + x // 20) % 2, (y % 25 < 2) | (x % 25 < 2)]
    generator = np.random.default_rng(1)
    for thickness in (-1, 2) * 10:
        shapes = np.zeros((300, 400), np.uint8)
        for left, top, width, height in generator.integers(3, (380, 290, 90, 30), (25, 4)).tolist():
            cv2.rectangle(shapes, (left, top), (left + width, top + height), 1, thickness)
        patterns.append(shapes)
    for number, pattern in enumerate(patterns):
        pixels = pattern.astype(np.uint8) * 255
        assert read_micrograph(pixels, SCALED).valid is None, number
        assert read_micrograph(255 - pixels, SCALED).valid is None, number


@pytest.mark.parametrize(
    ("name", "length_px"),
    [
        ("unlabelled/aluminium-7075-scale-bar.jpg", 168),
        ("unlabelled/brass-twins-mount-scale-bar.jpg", 387),
        ("unlabelled/ferrite-pearlite-4130-scale-bar.png", 110),
        ("unlabelled/grey-iron-unetched-scale-bar.jpg", 90),
        ("unlabelled/martensite-scale-bar.jpg", 100),
        ("unlabelled/sem-info-bar.jpg", 34),
        ("formats/jeol_4700f_lzw_overlay.tif", 250),
        ("formats/thermo_scios_databar.tif", 370),
        ("formats/zeiss_sem_merlin_1024.tif", 76.5),
    ],
)
def test_real_scale_bars(data, name, length_px):
    assert read_micrograph(data / name, ReadOptions(scale_bar="1um")).scale_bar_px == pytest.approx(length_px, abs=1)


def test_no_false_finds_on_real_micrographs(data):
    refs = find_images([*data.glob("*/*/*/images"), data / "unlabelled" / "two-magnifications"])
    assert [ref.id for ref in refs if read_micrograph(ref).valid is not None] == []
