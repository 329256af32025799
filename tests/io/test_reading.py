import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.io.depth import Depth
from nital.io.options import ReadOptions
from nital.io.reading import get_depth, read_micrograph


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF"])
@pytest.mark.parametrize("mode", ["L", "RGB", "P", "RGBA"])
def test_content_decides_and_equal_channels_are_grey(tmp_path, picture, kind, mode):
    path = tmp_path / "钢 ü.jpg"
    Image.fromarray(picture).convert(mode).save(path, kind, dpi=(300, 300))
    image = read_micrograph(path)
    assert np.array_equal(image.pixels, picture)
    assert (image.id, image.valid, image.pixel_size_um) == (path.name, None, None)


@pytest.mark.parametrize("white", [1023, 4095, 65535, 1.0])
def test_one_picture_at_any_depth(tmp_path, picture, white):
    scaled = picture / 255 * white
    tifffile.imwrite(tmp_path / "a.tif", scaled.astype("f4") if white == 1 else np.rint(scaled).astype("u2"))
    image = read_micrograph(tmp_path / "a.tif")
    assert image.white_level == white
    assert np.array_equal(image.to_uint8(), picture)


@pytest.mark.parametrize("shift", [2, 4, 8])
def test_eight_bit_values_shifted_into_a_deeper_type(picture, shift):
    pixels = picture.astype(np.uint16) << shift
    for image in (read_micrograph(pixels), Micrograph(pixels), read_micrograph(Micrograph(pixels))):
        assert image.white_level == 2 ** (8 + shift) - 1
        assert np.array_equal(image.to_float(), Micrograph(picture).to_float())


def test_sixteen_bit_colour_png_keeps_its_bits(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 65536, (9, 7, 3), np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    assert np.array_equal(read_micrograph(tmp_path / "a.png").pixels, pixels)


def test_white_level_order(tmp_path, picture):
    dark, model = picture.astype(np.uint16) * 4, Depth("uint16", 4095)
    assert get_depth(read_micrograph(dark)) == Depth("uint16", 1023)
    assert read_micrograph(dark, usual_depth=model).white_level == 4095
    assert read_micrograph(dark, usual_depth=Depth("uint8", 255)).white_level == 1023
    assert read_micrograph(dark, ReadOptions(bit_depth=14), model).white_level == 16383
    tifffile.imwrite(tmp_path / "a.tif", dark, extratags=[(281, "H", 1, 4095)])
    assert read_micrograph(tmp_path / "a.tif", ReadOptions(bit_depth=14)).white_level == 4095
    with pytest.raises(NitalError, match="above the white level 4095"):
        read_micrograph(dark * 16, usual_depth=model)


@pytest.mark.parametrize(
    ("white", "dtype"), [(255, "u1"), (4095, "u2"), (65535, "u2"), (1, "f4"), (1, "f8"), (255, "f4")]
)
def test_a_micrograph_infers_its_white_level(picture, white, dtype):
    image = Micrograph((picture / 255 * white).astype(dtype))
    assert image.white_level == read_micrograph(image).white_level == white
    assert np.allclose(image.to_float(), picture / 255, atol=1 / 255)


def test_only_an_inferred_white_level_yields_to_the_model(picture):
    dark, model = picture.astype(np.uint16) * 4, Depth("uint16", 4095)
    assert read_micrograph(Micrograph(dark), usual_depth=model).white_level == 4095
    assert read_micrograph(Micrograph(dark, 1023), usual_depth=model).white_level == 1023


@pytest.mark.parametrize("usual_depth", [None, Depth("uint16", 4095)])
@pytest.mark.parametrize("value", [4096, 9000, 65535])
def test_hot_pixels_do_not_set_the_white_level(picture, value, usual_depth):
    pixels = picture.astype(np.uint16) * 16
    expected = read_micrograph(pixels).to_float()
    for hot in (np.s_[0, 0], np.s_[50:52, 60:62]):
        pixels[hot], expected[hot] = value, 1
    image = read_micrograph(pixels, usual_depth=usual_depth)
    assert np.array_equal(image.to_float(), expected)
    assert f"Hot pixels reach {value}" in image.warnings[0]
    assert Micrograph(pixels).white_level == 4095


def test_a_small_bright_particle_sets_the_white_level(picture):
    pixels = picture.astype(np.uint16) * 4
    pixels[50:54, 60:64] = 4000
    assert read_micrograph(pixels).white_level == 4095


@pytest.mark.parametrize(("white", "dtype"), [(1, "f4"), (4095, "u2"), (65535, "u2")])
def test_white_is_zero_at_any_depth(tmp_path, picture, white, dtype):
    tifffile.imwrite(tmp_path / "a.tif", ((1 - picture / 255) * white).astype(dtype), photometric="miniswhite")
    assert np.array_equal(read_micrograph(tmp_path / "a.tif").to_uint8(), picture)


def test_excluded_pixels_do_not_set_the_white_level(picture):
    pixels = picture.astype(np.uint16) * 16
    pixels[200:] = 65535
    assert read_micrograph(pixels, ReadOptions(crop="0,0,320,200")).white_level == 4095


def test_transparent_and_nan_pixels_are_excluded(tmp_path, picture):
    alpha = np.where(picture > 150, 0, 200).astype(np.uint8)
    Image.fromarray(np.dstack([picture, alpha])).save(tmp_path / "a.png")
    assert np.array_equal(read_micrograph(tmp_path / "a.png").valid, alpha > 0)
    image = read_micrograph(np.where(alpha > 0, picture / 255, np.nan))
    assert np.array_equal(image.valid, alpha > 0)
    assert np.isfinite(image.pixels).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_orientation_as_viewers_show_it(tmp_path, picture, orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(picture).save(path := tmp_path / f"a.{suffix}", exif=exif)
    with Image.open(path) as shown:
        assert np.array_equal(read_micrograph(path).pixels, ImageOps.exif_transpose(shown))


def test_white_is_zero_and_planar_tiffs(tmp_path, picture):
    tifffile.imwrite(tmp_path / "a.tif", 255 - picture, photometric="miniswhite")
    assert np.array_equal(read_micrograph(tmp_path / "a.tif").pixels, picture)
    planes = np.stack([picture, picture // 2, picture // 3])
    tifffile.imwrite(tmp_path / "b.tif", planes, photometric="rgb", planarconfig="separate")
    assert np.array_equal(read_micrograph(tmp_path / "b.tif").pixels, np.dstack(planes))


def test_simulated_images_are_known(tmp_path, picture):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Software", "nital simulate")
    Image.fromarray(picture).save(tmp_path / "a.png", pnginfo=chunks)
    assert read_micrograph(tmp_path / "a.png").simulated


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif"])
@pytest.mark.parametrize("fraction", [0, 0.001, 0.5, 0.95])
def test_truncated_files_are_refused_by_name(tmp_path, picture, suffix, fraction):
    Image.fromarray(picture).save(path := tmp_path / f"cut.{suffix}")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])
    with pytest.raises(NitalError, match=path.name):
        read_micrograph(path)


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif"])
@given(offset=st.integers(0, 200), value=st.integers(0, 255))
def test_a_damaged_header_reads_or_is_refused(tmp_path_factory, suffix, offset, value):
    path = tmp_path_factory.mktemp("damaged") / f"a.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (20, 20), np.uint8)).save(path)
    data = bytearray(path.read_bytes())
    data[offset] = value
    path.write_bytes(data)
    try:
        assert read_micrograph(path).pixels.size
    except NitalError as error:
        assert path.name in str(error)


def test_an_oversized_image_is_refused_from_its_header(tmp_path, picture):
    Image.fromarray(picture).save(path := tmp_path / "a.png")
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", 90_000, 90_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(NitalError, match=r"90000 x 90000.*tiled TIFF"):
        read_micrograph(path)


def test_crop_and_masks(tmp_path, picture):
    (tmp_path / "masks").mkdir()
    Image.fromarray(picture).save(path := tmp_path / "a.jpg")
    Image.fromarray(picture > 120).save(tmp_path / "masks" / "A.png")
    expected = np.zeros(picture.shape, bool)
    expected[20:70, 10:110] = (picture > 120)[20:70, 10:110]
    for mask in (tmp_path / "masks", tmp_path / "masks" / "A.png"):
        assert np.array_equal(read_micrograph(path, ReadOptions(crop=(10, 20, 100, 50), mask=mask)).valid, expected)
    with pytest.raises(NitalError, match="expected one mask"):
        read_micrograph(picture, ReadOptions(mask=tmp_path / "masks"))
    with pytest.raises(NitalError, match="is 320 x 240, but the image 320 x 9"):
        read_micrograph(picture[:9], ReadOptions(mask=tmp_path / "masks" / "A.png"))
    with pytest.raises(NitalError, match="outside the 320 x 240"):
        read_micrograph(path, ReadOptions(crop=(1, 0, 320, 240)))


@pytest.mark.parametrize("bad", [{"pixel_size_um": 0}, {"scale_bar": "200"}, {"crop": "1,2,3"}, {"bit_depth": 99}])
def test_bad_options_are_named(bad):
    with pytest.raises(NitalError, match=next(iter(bad))):
        ReadOptions(**bad)


def test_options_round_trip_through_json(tmp_path):
    options = ReadOptions(scale_bar="0,5 mm", crop="1,2,3,4", mask=tmp_path, keep_bars=True)
    assert ReadOptions.model_validate_json(options.model_dump_json()) == options
