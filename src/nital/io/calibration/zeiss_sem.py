"""Zeiss SmartSEM TIFFs."""

import re
from typing import Any

from tifffile import TiffPage

from nital.io.calibration.header import Calibration
from nital.io.calibration.units import to_um

TAG = 34118
# The header's unnamed pixel size is that of a 1024-wide image, whatever size was stored.
REFERENCE_COLUMNS = 1024
STORE_COLUMNS = (512, 1024, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768)
# Rows per column of a stored frame, without and with the data zone that covers its bottom.
ASPECT_RANGE = 0.62, 0.75


def read_tag_calibration(page: TiffPage, pixels: Any) -> Calibration | None:
    header = page.tags.valueof(TAG)
    if not isinstance(header, dict):
        return None
    numbers = header.get("", ())
    has_reference = len(numbers) > 3 and isinstance(numbers[3], float)
    field_um = numbers[3] * 1e6 * REFERENCE_COLUMNS if has_reference else _get_length_um(header, "ap_width")
    if not field_um:
        return None
    rows, columns = page.imagelength, page.imagewidth
    x_um, y_um = (_get_length_um(header, f"ap_stage_at_{axis}") for axis in "xy")
    stage_um = None if x_um is None or y_um is None else (x_um, y_um)
    calibration = Calibration(
        "Zeiss SEM metadata", field_um / columns, bits=page.bitspersample, stage_position_um=stage_um
    )
    if store := re.match(r"(\d+) \* \d+", str(header.get("dp_image_store", ("", ""))[1])):
        is_whole = columns == int(store[1])
    elif image_pixel_um := _get_length_um(header, "ap_image_pixel_size"):
        is_whole = abs(field_um / image_pixel_um / columns - 1) < 0.002
    else:
        is_whole = columns in STORE_COLUMNS and ASPECT_RANGE[0] <= rows / columns <= ASPECT_RANGE[1]
    if is_whole:
        return calibration
    return calibration.drop_scale(f"{columns} x {rows} pixels is not the stored frame, so it was cropped or resized")


def _get_length_um(header: dict[str, Any], key: str) -> float | None:
    entry = header.get(key, ())
    return to_um(entry[1], entry[2]) if len(entry) == 3 else None
