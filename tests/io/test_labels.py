import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from nital.errors import NitalError
from nital.io.discovery import ImageRef
from nital.io.labels import pair_labels, read_label_image, read_labels
from nital.io.options import ReadOptions
from nital.io.writing import encode_picture, write_labels, write_map

LABELS = np.arange(35, dtype=np.uint8).reshape(5, 7) % 3


@pytest.mark.parametrize("max_label", [2, 255, 256, 70_000])
def test_labels_round_trip_with_their_scale(tmp_path, max_label):
    labels = LABELS.astype(np.int32)
    labels[0, 0] = max_label
    write_labels(path := tmp_path / "ü" / "a.tif", labels, 0.2252)
    image = read_label_image(path)
    found, pixel_size_um = image.pixels, image.pixel_size_um
    assert np.array_equal(found, labels)
    assert pixel_size_um == pytest.approx(0.2252, rel=1e-8)
    with tifffile.TiffFile(path) as file:
        assert np.array_equal(file.asarray(), labels)
        assert file.imagej_metadata["unit"] == "micron"


def test_a_palette_shows_colours_and_keeps_numbers(tmp_path):
    palette = np.array([(0, 0, 0), (230, 159, 0), (0, 114, 178)], np.uint8)
    write_labels(path := tmp_path / "a.tif", LABELS, palette=palette)
    with Image.open(path) as shown:
        assert np.array_equal(shown.convert("RGB"), palette[LABELS])
    assert np.array_equal(tifffile.imread(path), LABELS)
    assert read_label_image(path, ReadOptions(crop=(0, 0, 7, 1))).valid.sum() == np.count_nonzero(LABELS[0])


def test_labels_from_other_programs(tmp_path):
    indexed = Image.fromarray(LABELS)
    indexed.putpalette([9, 9, 9, 255, 0, 0, 0, 255, 0])
    indexed.save(tmp_path / "palette.png")
    Image.fromarray(LABELS.astype("u2")).save(tmp_path / "deep.png")
    tifffile.imwrite(tmp_path / "ilastik.tif", LABELS[None, None, ..., None])
    tifffile.imwrite(tmp_path / "float.tif", LABELS.astype("f4"))
    for path in tmp_path.iterdir():
        assert np.array_equal(read_labels(path), LABELS), path
    Image.fromarray((LABELS > 0) * np.uint8(255)).save(tmp_path / "binary.png")
    assert np.array_equal(read_labels(tmp_path / "binary.png"), LABELS > 0)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.dstack([LABELS, LABELS, LABELS * 9]), "colour"),
        (LABELS / 3, "fractions"),
        (-LABELS.astype("i2"), "found -2"),
    ],
)
def test_what_is_not_labels_is_refused(tmp_path, array, cause):
    tifffile.imwrite(tmp_path / "a.tif", array)
    with pytest.raises(NitalError, match=f"a.tif: .*{cause}"):
        read_labels(tmp_path / "a.tif")


def test_pairing(tmp_path, caplog):
    refs = [ImageRef(Path("/lab") / name, name) for name in ("A/1.jpg", "B/1.jpg", "c.v2.png")]
    for name in ("A/1.tif", "C.v2_Labels.tif"):
        write_labels(tmp_path / name, LABELS)
    assert pair_labels(tmp_path, refs) == {"A/1.jpg": tmp_path / "A/1.tif", "c.v2.png": tmp_path / "C.v2_Labels.tif"}
    write_labels(tmp_path / "typo.tif", LABELS)
    with pytest.raises(NitalError, match=r"match no image: typo\.tif"):
        pair_labels(tmp_path, refs)
    assert len(pair_labels(tmp_path, refs[::2])) == 2
    assert "typo.tif" in caplog.text


def test_maps_and_pictures(tmp_path):
    colour = np.dstack([LABELS, LABELS * 2, LABELS * 9])
    write_map(tmp_path / "a.tif", colour, 0.5)
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), np.moveaxis(colour, 2, 0))
    assert np.array_equal(Image.open(io.BytesIO(encode_picture(colour, ".png"))), colour)


def test_white_is_zero_does_not_invert_labels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", LABELS, photometric="miniswhite")
    assert np.array_equal(read_labels(tmp_path / "a.tif"), LABELS)


@pytest.mark.parametrize("bit_depth", [2, 4])
def test_packed_png_labels_keep_their_numbers(tmp_path, bit_depth):
    def encode_chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    bits = np.unpackbits(LABELS[..., None], axis=2)[..., -bit_depth:].reshape(len(LABELS), -1)
    rows = np.pad(np.packbits(bits, axis=1), ((0, 0), (1, 0)))
    chunks = b"IHDR" + struct.pack(">IIB4x", 7, 5, bit_depth), b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(encode_chunk, chunks)))
    assert np.array_equal(read_labels(tmp_path / "a.png"), LABELS)
