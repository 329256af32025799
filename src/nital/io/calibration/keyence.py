"""Keyence BZ TIFFs, whose maker note points to an XML block."""

import struct
from typing import Any
from xml.etree import ElementTree

from tifffile import TiffPage

from nital.io.calibration.header import MAX_SIDECAR_BYTES, Calibration

_SIGNATURE = b"KmsFile"
_ENTRY = struct.Struct("<HHII")  # tag, type, byte count, file offset
_XML_TAG = 0x800


def read_tag_calibration(page: TiffPage, pixels: Any) -> Calibration | None:
    exif = page.tags.valueof("ExifTag")
    note = exif.get("MakerNote") if isinstance(exif, dict) else None
    if not isinstance(note, bytes) or not note.startswith(_SIGNATURE):
        return None
    try:
        root = _read_xml(page, note)
        # The file stores a double as the integer of its bits. It is in nm for a pixel of the original size.
        (size_nm,) = struct.unpack("<d", struct.pack("<q", int(root.findtext(".//Image/Calibration", ""))))
        columns, rows = (int(root.findtext(f".//OriginalImageSize/{side}", "")) for side in ("Width", "Height"))
        x_nm, y_nm = (root.findtext(f".//StageLocation{axis}") for axis in "XY")
        position_um = (int(x_nm) / 1000, int(y_nm) / 1000) if x_nm and y_nm else None
    except ElementTree.ParseError, ValueError, StopIteration, struct.error:
        return Calibration("Keyence metadata").drop_scale("its XML is missing or cannot be read")
    calibration = Calibration("Keyence metadata", size_nm / 1000, stage_position_um=position_um)
    return calibration.check_image_size(columns, rows, pixels)


def _read_xml(page: TiffPage, note: bytes) -> ElementTree.Element:
    entries = _ENTRY.iter_unpack(note[10:][: int.from_bytes(note[8:10], "little") * _ENTRY.size])
    byte_count, offset = next(entry[2:] for entry in entries if entry[0] == _XML_TAG)
    page.parent.filehandle.seek(offset)
    data = page.parent.filehandle.read(min(byte_count, MAX_SIDECAR_BYTES))
    return ElementTree.fromstring(data[data.index(b"<") : data.rindex(b">") + 1])
