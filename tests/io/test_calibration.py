import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from nital.io.discovery import find_images
from nital.io.reading import read_micrograph

HITACHI = "[SemImageFile]\r\nDataSize=320x240\r\nPixelSize=250.0\r\nMicronMarker=50000\r\n"
AXIOVISION = "<ROOT><Scaling><Factor_0>0,25</Factor_0><Type_0>{}</Type_0></Scaling></ROOT>"
TESCAN = "[MAIN]\r\nPixelSizeX=250.00e-9\r\nPixelSizeY=250.00e-9\r\n"
FEI = "[Scan]\r\nPixelWidth=5e-007\r\nPixelHeight=5e-007\r\n[Image]\r\nResolutionX=1024\r\nResolutionY=704\r\n"
ZEISS = "0\r\n0\r\n0\r\n5.0e-007\r\n100\r\nAP_PIXEL_SIZE\r\nPixel Size = 500 nm\r\n"
ZEISS_STORE = "DP_IMAGE_STORE\r\nStore resolution = 1024 * 768\r\n"


@pytest.mark.parametrize("suffix", ["tif", "png"])
@pytest.mark.parametrize(
    ("name", "text", "encoding", "expected_um"),
    [
        ("a.txt", HITACHI, "utf-16", 0.25),
        ("a.txt", HITACHI, "utf-16-le", 0.25),
        ("a.txt", HITACHI.replace("250.0", "250,0") + "Comment=5 µm", "cp1252", 0.25),
        ("a.txt", HITACHI.replace("320x240", "640x480"), "utf-16", None),
        ("a.txt", "PixelSize=250", "utf-8", None),
        ("a.{}_meta.xml", AXIOVISION.format(76), "utf-8-sig", 0.25),
        ("a.{}_meta.xml", AXIOVISION.format(0), "utf-8", None),
        ("a-{}.hdr", TESCAN, "ascii", 0.25),
    ],
)
def test_sidecars(tmp_path, picture, suffix, name, text, encoding, expected_um):
    Image.fromarray(picture).save(path := tmp_path / f"a.{suffix}")
    (tmp_path / name.format(suffix)).write_bytes(text.encode(encoding))
    assert read_micrograph(path).pixel_size_um == expected_um


def write_scan(path, maker, pixels):
    """With the header of a 1024 x 704 scan at 0.5 µm per pixel, above an info bar of 64 rows."""
    tags = {"FEI": (34682, FEI), "old Zeiss": (34118, ZEISS), "Zeiss": (34118, ZEISS + ZEISS_STORE)}
    if maker in tags:
        code, text = tags[maker]
        tifffile.imwrite(path, pixels, extratags=[(code, "B", len(text), text.encode())])
    else:
        tifffile.imwrite(path, pixels)
        bar = "$$SM_MICRON_BAR 200\n$$SM_MICRON_MARKER 100um\n" if maker == "JEOL" else ""
        path.with_suffix(".txt").write_text(f"$CM_MAG 250\n$CM_FULL_SIZE 1024 704\n{bar}", encoding="ascii")


@pytest.mark.parametrize("maker", ["JEOL", "JEOL without marker", "FEI", "Zeiss", "old Zeiss"])
@pytest.mark.parametrize(
    ("window", "expected_um"),
    [
        (np.s_[:, :], 0.5),
        (np.s_[:704, :], 0.5),
        (np.s_[::2, ::2], 1.0),
        (np.s_[:480, :640], None),
        (np.s_[-480:, -640:], None),
        (np.s_[100:400, 100:900], None),
    ],
)
def test_a_cropped_or_resized_scan_has_the_right_scale_or_none(tmp_path, picture, maker, window, expected_um):
    scan = cv2.resize(picture, (1024, 768))
    scan[704:] = 0
    write_scan(tmp_path / "a.tif", maker, scan[window])
    image = read_micrograph(tmp_path / "a.tif")
    if maker == "Zeiss" and expected_um == 1:
        expected_um = None  # nothing in its header tells a resized image from a cropped one
    assert image.pixel_size_um == expected_um
    assert any("cropped or resized" in warning for warning in image.warnings) == (expected_um is None)


def build_ome_xml(uuid, body):
    namespace = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    return f'<?xml version="1.0"?><OME xmlns="{namespace}" UUID="{uuid}">{body}</OME>'


def build_ome_image(index, size_um, data):
    sizes = f'SizeX="320" SizeY="240" SizeZ="1" SizeC="1" SizeT="1" PhysicalSizeX="{size_um}" PhysicalSizeY="{size_um}"'
    pixels = f'<Pixels ID="Pixels:{index}" DimensionOrder="XYZCT" Type="uint8" {sizes}>{data}</Pixels>'
    return f'<Image ID="Image:{index}">{pixels}</Image>'


def test_an_ome_image_without_pixels_does_not_lend_its_scale(tmp_path, picture):
    images = build_ome_image(0, 9, "<MetadataOnly/>") + build_ome_image(1, 0.5, '<TiffData IFD="0"/>')
    tifffile.imwrite(tmp_path / "a.tif", picture, description=build_ome_xml("urn:uuid:0", images), metadata=None)
    assert read_micrograph(tmp_path / "a.tif").pixel_size_um == 0.5


@pytest.mark.parametrize("metadata_file", [None, "0.ome.tif", "set.companion.ome"])
def test_each_file_of_an_ome_set_has_its_own_scale(tmp_path, picture, metadata_file):
    data = '<TiffData IFD="0" PlaneCount="1"><UUID FileName="{0}.ome.tif">urn:uuid:{0}</UUID></TiffData>'
    images = "".join(build_ome_image(index, size, data.format(index)) for index, size in enumerate((0.5, 2)))
    (tmp_path / "set.companion.ome").write_text(build_ome_xml("urn:uuid:9", images), encoding="utf-8")
    for index in range(2):
        name = f"{index}.ome.tif"
        body = images if metadata_file in (None, name) else f'<BinaryOnly MetadataFile="{metadata_file}"/>'
        tifffile.imwrite(tmp_path / name, picture, description=build_ome_xml(f"urn:uuid:{index}", body), metadata=None)
    assert [read_micrograph(ref).pixel_size_um for ref in find_images(tmp_path)] == [0.5, 2]


@pytest.mark.parametrize(("name", "pixel_size_um"), [("keyence-bz.tif", 7.549), ("olympus.lext", 0.625)])
def test_real_keyence_and_lext_files_hold_one_scaled_image(data, name, pixel_size_um):
    assert read_micrograph(data / "real" / "files" / name).pixel_size_um == pytest.approx(pixel_size_um, rel=1e-4)
