import datetime
import json
import struct
import uuid

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st

from nital import limits
from nital.errors import NitalError
from nital.io.calibration.objectives import save_objective
from nital.io.calibration.units import parse_length_um
from nital.io.describe import describe_image
from nital.io.discovery import find_images
from nital.io.options import ReadOptions
from nital.io.reading import read_micrograph


def build_sem_tag(code, text):
    return {"extratags": [(code, "B", len(text), text.encode("latin-1"))]}


def build_ome_tags(**sizes):
    return {"ome": True, "metadata": sizes}


def build_imagej_tags(resolution, unit):
    tags = {"resolution": (resolution, resolution), "resolutionunit": unit}
    return {"description": "ImageJ=1.54f\nunit=um\n", "metadata": None} | tags


ZEISS = "0\r\n0\r\n0\r\n2.5e-007\r\n100\r\nAP_PIXEL_SIZE\r\nPixel Size = 250 nm\r\n"
FEI = "[Scan]\r\nPixelWidth=5e-007\r\nPixelHeight=5e-007\r\n[Image]\r\nResolutionX=320\r\nResolutionY=210\r\n"
CZI_MASK_GUID = uuid.UUID("cbe3ea67-5bfc-492b-a16a-ece378031448")
TESCAN = "\x01\xff\x00ImageStripSize=40\r\nPixelSizeX=250.0e-9\r\nPixelSizeY=250.0e-9\r\n"


@pytest.mark.parametrize(
    ("tags", "pixel_size_um", "bar_rows"),
    [
        (build_sem_tag(34118, ZEISS + "DP_IMAGE_STORE\r\nStore resolution = 320 * 240\r\n"), 0.8, 0),
        (build_sem_tag(34682, FEI), 0.5, 30),
        (build_sem_tag(50431, TESCAN), 0.25, 40),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "um"}}, 0.25, 0),
        ({"imagej": True, "resolution": (300, 300), "metadata": {"unit": "inch"}}, None, 0),
        ({"imagej": True, "resolution": (37.8, 37.8), "metadata": {"unit": "cm"}}, None, 0),
        (build_ome_tags(PhysicalSizeX=300, PhysicalSizeXUnit="nm", PhysicalSizeY=0.3), 0.3, 0),
        (build_ome_tags(PhysicalSizeX=352.78, PhysicalSizeY=352.78), None, 0),
        (build_ome_tags(PhysicalSizeX=264.583, PhysicalSizeY=264.583), None, 0),
        (build_imagej_tags(20000, "CENTIMETER"), 0.5, 0),
        (build_imagej_tags(50800, "INCH"), 0.5, 0),
        (build_imagej_tags(2, "CENTIMETER"), 0.5, 0),
        (build_imagej_tags(72, "INCH"), None, 0),
        ({"resolution": (20000, 20000), "resolutionunit": "CENTIMETER"}, None, 0),
    ],
)
def test_tiff_headers(tmp_path, picture, tags, pixel_size_um, bar_rows):
    tifffile.imwrite(tmp_path / "a.tif", picture, **tags)
    description = describe_image(tmp_path / "a.tif")
    assert (description["pixel_size_um"], description["info_bar_rows"]) == (pytest.approx(pixel_size_um), bar_rows)
    assert description["excluded_percent"] == pytest.approx(100 * bar_rows / 240)


def test_olympus_header_behind_a_preview(tmp_path, picture):
    def write(offset):
        header = struct.pack("<4s6xhhhhh6x32sh", b"SIS0", 0, 0, 1, 0, 120, b"", 1) + struct.pack(
            "<hhI", 1, 0, offset + 70
        )
        header = header.ljust(70, b"\0") + struct.pack("<10xhdd8xd2x34s32s", -6, 0.7, 0.7, 100, b"", b"")
        with tifffile.TiffWriter(path) as file:
            file.write(np.dstack([picture] * 3), metadata=None)
            file.write(picture.astype("u2"), metadata=None, extratags=[(33560, "B", len(header), header)])

    path = tmp_path / "a.tif"
    write(0)
    write(path.read_bytes().index(b"SIS0"))
    image = read_micrograph(path)
    assert (image.pixel_size_um, image.pixels.dtype) == (pytest.approx(0.7), np.uint16)
    assert "preview" in image.warnings[0]


def encode_czi(tiles, subsampling=1, mask=None):
    """`tiles` are (scene, left, uint8 grey pixels). `mask` is the valid-pixel mask of the last."""

    def segment(name, body):
        return struct.pack("<16sqq", name, len(body), len(body)) + body

    distances = "".join(f'<Distance Id="{axis}"><Value>5E-07</Value></Distance>' for axis in "XY")
    xml = f"<ImageDocument><Metadata><Scaling><Items>{distances}</Items></Scaling></Metadata></ImageDocument>".encode()
    body, entries = segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml), b""
    for index, (scene, left, pixels) in enumerate(tiles):
        axes = [(b"X", left, pixels.shape[1]), (b"Y", 0, len(pixels)), (b"C", 0, 1), (b"S", scene, 1), (b"M", index, 1)]
        entry = struct.pack("<2siqii6xi", b"DV", 0, 544 + len(body), 0, 0, len(axes))
        entry += b"".join(
            struct.pack("<4siifi", name, start, size * (subsampling if name in b"XY" else 1), 0, size)
            for name, start, size in axes
        )
        attachment = b""
        if mask is not None and index == len(tiles) - 1:
            bits = np.packbits(mask, axis=1)
            chunk = struct.pack("<4I", mask.shape[1], len(mask), 0, bits.shape[1]) + bits.tobytes()
            attachment = CZI_MASK_GUID.bytes_le + struct.pack("<i", len(chunk)) + chunk
        header = (struct.pack("<iiq", 0, len(attachment), pixels.size) + entry).ljust(256, b"\0")
        body, entries = body + segment(b"ZISRAWSUBBLOCK", header + pixels.tobytes() + attachment), entries + entry
    header = struct.pack("<ii8x32xiqqiq", 1, 0, 0, 544 + len(body), 544, 0, 0).ljust(512, b"\0")
    return (
        segment(b"ZISRAWFILE", header) + body + segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(tiles)) + entries)
    )


def test_czi_scenes_and_tiles(tmp_path, picture):
    tiles = [(0, 500, picture[:, :100]), (0, 620, picture[:, 120:]), (1, 0, picture[:50])]
    (tmp_path / "a.czi").write_bytes(encode_czi(tiles))
    first, second = map(read_micrograph, find_images(tmp_path))
    assert np.array_equal(first.pixels, picture * first.valid)
    assert np.flatnonzero(~first.valid[0]).tolist() == list(range(100, 120))
    assert np.array_equal(second.pixels, picture[:50])
    assert (second.id, second.pixel_size_um) == ("a.czi#2", 0.5)


def test_masked_czi_pixels_are_excluded_and_do_not_cover_other_tiles(tmp_path, picture):
    mask = np.ones((240, 200), bool)
    mask[:, :10], mask[:30, 150:] = False, False
    tiles = [(0, 0, picture[:, :160]), (0, 120, picture[:, 120:] * mask)]
    (tmp_path / "a.czi").write_bytes(encode_czi(tiles, mask=mask))
    image = read_micrograph(tmp_path / "a.czi")
    assert np.count_nonzero(~image.valid) == np.count_nonzero(~image.valid[:30, 270:]) == 30 * 50
    assert np.array_equal(image.pixels, picture * image.valid)


def test_subsampled_czi_has_the_scale_of_its_stored_pixels(tmp_path, picture):
    tiles = [(0, 0, picture[:, :100]), (0, 400, picture[:, 100:])]
    (tmp_path / "a.czi").write_bytes(encode_czi(tiles, subsampling=4))
    image = read_micrograph(tmp_path / "a.czi")
    assert np.array_equal(image.pixels, picture)
    assert (image.pixel_size_um, image.valid) == (2, None)


@pytest.mark.parametrize(("kind", "axes"), [("imagej", "CYX"), ("imagej", "ZCYX"), ("ome", "CYX"), ("ome", "CZYX")])
def test_three_tiff_channels_are_one_colour_image(tmp_path, picture, kind, axes):
    slices = [np.dstack([plane, plane // 2, plane // 3]) for plane in (picture, picture[::-1])[: len(axes) - 2]]
    stack = np.transpose(slices, ["ZYXC".index(axis) for axis in (axes if "Z" in axes else "Z" + axes)]).squeeze()
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack", metadata={"axes": axes}, **{kind: True})
    assert np.array_equal([read_micrograph(ref).pixels for ref in find_images(tmp_path)], slices)


@pytest.mark.parametrize(
    ("is_ome", "metadata", "image_count"),
    [(False, {}, 1), (True, {}, 1), (True, {"PhysicalSizeX": 2.0}, 1), (True, {"PhysicalSizeX": 0.5}, 2)],
)
def test_thumbnails_are_not_fields_but_small_fields_are(tmp_path, picture, is_ome, metadata, image_count):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=is_ome) as file:
        file.write(picture, metadata={"PhysicalSizeX": 0.5})
        file.write(picture[::4, ::4], metadata=metadata)
    refs = find_images(tmp_path)
    assert len(refs) == image_count
    assert np.array_equal(read_micrograph(refs[0]).pixels, picture)


@pytest.mark.parametrize("is_mosaic", [False, True])
def test_unwritten_tiff_tiles_are_excluded(tmp_path, picture, monkeypatch, is_mosaic):
    if is_mosaic:
        monkeypatch.setattr(limits, "MOSAIC_PIXELS", 1000)
    tiles = [picture[top : top + 80, left : left + 80] for top in (0, 80, 160) for left in (0, 80, 160, 240)]
    tiles[6] = None
    tifffile.imwrite(tmp_path / "a.tif", iter(tiles), shape=picture.shape, dtype="u1", tile=(80, 80))
    expected = np.ones(picture.shape, bool)
    expected[80:160, 160:240] = False
    assert np.array_equal(read_micrograph(tmp_path / "a.tif").get_valid_mask(), expected)


@pytest.mark.parametrize("version", ["0.5", "0.6"])
def test_ome_zarr_with_two_pyramids_is_one_image(tmp_path, picture, version):
    axes = [{"name": name, "type": "space", "unit": "nanometer"} for name in "yx"]
    transformations = [{"type": "scale", "scale": [250, 250]}, {"type": "translation", "translation": [7, 7]}]
    description = {"axes": axes}
    if version == "0.6":
        description = {"coordinateSystems": [{"name": "physical", "axes": axes}]}
        ends = {"input": {"path": "0"}, "output": {"name": "physical"}}
        transformations = [{"type": "sequence", "transformations": transformations, **ends}]
    description["datasets"] = [{"path": "0", "coordinateTransformations": transformations}]
    group = zarr.create_group(
        tmp_path / "a.zarr", attributes={"ome": {"version": version, "multiscales": [description] * 2}}
    )
    group.create_array("0", data=picture)
    (image,) = map(read_micrograph, find_images(tmp_path))
    assert np.array_equal(image.pixels, picture)
    assert image.pixel_size_um == 0.25


def test_lif_planes(tmp_path, picture):
    planes = np.stack([picture, picture[::-1]])
    axes = "".join(
        f'<DimensionDescription DimID="{axis}" NumberOfElements="{count}" Origin="0" Length="{(count - 1) * 2e-7}" '
        f'Unit="m" BitInc="0" BytesInc="{step}"/>'
        for axis, count, step in [(1, 320, 1), (2, 240, 320), (3, 2, picture.size)]
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="a"><Children><Element Name="b"><Data><Image>'
        '<ImageDescription><Channels><ChannelDescription DataType="0" ChannelTag="0" Resolution="8" Min="0" Max="255" '
        'NameOfMeasuredQuantity="" Unit="" LUTName="Gray" IsLUTInverted="0" '
        f'BytesInc="0" BitInc="0"/></Channels><Dimensions>{axes}</Dimensions>'
        f'</ImageDescription></Image></Data><Memory Size="{planes.size}" MemoryBlockID="M1"/></Element></Children>'
        "</Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 18, 0x2A, planes.size, 0x2A, 2) + "M1".encode("utf-16-le")
    (tmp_path / "a.lif").write_bytes(header + block + planes.tobytes())
    images = [read_micrograph(ref) for ref in find_images(tmp_path)]
    assert np.array_equal([image.pixels for image in images], planes)
    assert images[1].pixel_size_um == pytest.approx(0.2)


def test_no_page_is_lost(tmp_path, picture):
    pages = [picture, picture[:100], picture[::-1]]
    for page in pages:
        tifffile.imwrite(path := tmp_path / "a.tif", page, append=True, metadata=None)
    images = [read_micrograph(ref) for ref in find_images(path)]
    assert [image.id for image in images] == ["a.tif#1", "a.tif#2", "a.tif#3"]
    assert {image.pixels.tobytes() for image in images} == {page.tobytes() for page in pages}
    with pytest.raises(NitalError, match="holds 3 images"):
        read_micrograph(path)
    with pytest.raises(NitalError, match="holds 3"):
        read_micrograph(f"{path}#4")
    with tifffile.TiffFile(path) as file:
        end = file.pages[2].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(NitalError, match="truncated"):
        read_micrograph(find_images(path)[0])


def test_non_square_pixels_are_refused(tmp_path, picture):
    tifffile.imwrite(tmp_path / "a.tif", picture, **build_ome_tags(PhysicalSizeX=1, PhysicalSizeY=2))
    with pytest.raises(NitalError, match=r"not square \(1 x 2"):
        read_micrograph(tmp_path / "a.tif")


def test_objectives_are_dated_and_tied_to_a_size(tmp_path, picture):
    path = save_objective("50× oil", 0.11, 320, 240, datetime.date(2026, 3, 1), tmp_path / "o.toml")
    save_objective("10x", 0.55, 320, 240, path=path)
    options = ReadOptions(objective="50× OIL", objectives_file=path)
    image = read_micrograph(picture, options)
    assert image.pixel_size_um == 0.11
    assert "2026-03-01" in image.scale_source
    with pytest.raises(NitalError, match="320 x 240 pixels, found 160 x 120"):
        read_micrograph(picture[::2, ::2], options)
    with pytest.raises(NitalError, match="has 50× oil, 10x"):
        read_micrograph(picture, ReadOptions(objective="5x", objectives_file=path))


@given(
    st.integers(1, 9999),
    st.sampled_from([("um", 1), (" µm", 1), ("\u03bcm", 1), (" MM", 1e3), ("nm", 1e-3)]),
    st.sampled_from(".,"),
)
def test_lengths(tenths, unit, mark):
    assert parse_length_um(f"{tenths // 10}{mark}{tenths % 10}{unit[0]}") == pytest.approx(tenths / 10 * unit[1])


@pytest.mark.parametrize("text", ["200", "0um", "-5um", "1,000um", "3 px", ""])
def test_unclear_lengths_are_refused(text):
    with pytest.raises(NitalError, match="such as 200um"):
        parse_length_um(text)


def test_real_instrument_files(data):
    for name, expected in json.loads((data / "formats" / "expected.json").read_text(encoding="utf-8")).items():
        image = read_micrograph(find_images(data / "formats" / name)[0])
        assert image.shape == (expected["height"], expected["width"]), name
        assert image.pixel_size_um == pytest.approx(expected["pixel_size_um"], rel=expected["pixel_size_rtol"]), name
        assert image.info_bar_rows == (expected["info_bar_rows"] or 0), name
