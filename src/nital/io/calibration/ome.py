"""The scale in an OME-TIFF's XML."""

from dataclasses import replace
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from tifffile import TiffFile, tiffcomment

from nital.io.calibration.header import Calibration
from nital.io.calibration.units import to_um


def read_page_calibration(file: TiffFile, page_index: int) -> Calibration | None:
    """That of the OME Image whose TiffData name this page of this file. Images may lie in other files, or nowhere."""
    if not file.ome_metadata:
        return None
    try:
        root = ElementTree.fromstring(file.ome_metadata)
        uuid = root.get("UUID")
        if (reference := root.find("{*}BinaryOnly")) is not None:
            name = PureWindowsPath(reference.get("MetadataFile", "")).name
            root = _read_metadata_file(Path(file.filehandle.path).with_name(name))
    except ElementTree.ParseError, OSError, ValueError:
        return Calibration("OME metadata").drop_scale("its XML or its companion file cannot be read")
    for pixels in root.iterfind("{*}Image/{*}Pixels"):
        if any(_holds_page(data, uuid, file.filename, page_index) for data in pixels.iterfind("{*}TiffData")):
            return replace(_parse_pixels(pixels.attrib), stage_position_um=_parse_position(pixels))
    return None


def _read_metadata_file(path: Path) -> ElementTree.Element:
    is_tiff = path.suffix.lower() not in (".ome", ".xml")
    return ElementTree.fromstring(tiffcomment(path) or "" if is_tiff else path.read_bytes())


def _holds_page(data: ElementTree.Element, uuid: str | None, file_name: str, page_index: int) -> bool:
    if (target := data.find("{*}UUID")) is not None:
        is_this_file = (target.text or "").strip().lower() == uuid.lower() if uuid else False
        if not is_this_file and (uuid or target.get("FileName", "").lower() != file_name.lower()):
            return False
    first = int(data.get("IFD", 0))
    count = int(data.get("PlaneCount") or data.get("NumPlanes") or "IFD" in data.attrib)
    return first <= page_index and (count == 0 or page_index < first + count)


def _parse_position(pixels: ElementTree.Element) -> tuple[float, float] | None:
    plane = next((plane.attrib for plane in pixels.iterfind("{*}Plane")), {})
    x_um, y_um = (_parse_length_um(plane, key) for key in ("PositionX", "PositionY"))
    return None if x_um is None or y_um is None else (x_um, y_um)


def _parse_length_um(attributes: dict[str, str], key: str) -> float | None:
    return to_um(float(attributes[key]), attributes.get(f"{key}Unit", "um")) if key in attributes else None


def _parse_pixels(attributes: dict[str, str]) -> Calibration:
    width_um, height_um = (_parse_length_um(attributes, key) for key in ("PhysicalSizeX", "PhysicalSizeY"))
    # Writers put 16 where they do not know, so only fewer bits say something.
    bits = int(attributes.get("SignificantBits", 16))
    return Calibration("OME metadata", width_um, height_um, bits=bits if 8 <= bits < 16 else None)
