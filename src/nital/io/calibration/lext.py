"""Olympus LEXT confocal files: a TIFF of the picture, followed by a thumbnail and maps of intensity and height."""

import re
from typing import Any

from tifffile import TiffPage

from nital.io.calibration.header import Calibration

_PICOMETRES_PER_UM = 1e6


def is_lext(page: TiffPage) -> bool:
    return "<TiffTagDescData" in page.description


def read_tag_calibration(page: TiffPage, pixels: Any) -> Calibration | None:
    if not is_lext(page):
        return None
    sizes_pm = {axis: float(size) for axis, size in re.findall(r"DataPerPixel([XY])>([1-9][\d.]*)<", page.description)}
    settings = str(page.tags.valueof("ExifTag", {}).get("DeviceSettingDescription"))
    size = dict(re.findall(r"<Image(Width|Height)>(\d+)<", settings))
    if len(sizes_pm) < 2 or len(size) < 2:
        return None
    width_um, height_um = (sizes_pm[axis] / _PICOMETRES_PER_UM for axis in "XY")
    calibration = Calibration("Olympus LEXT metadata", width_um, height_um)
    return calibration.check_image_size(int(size["Width"]), int(size["Height"]), pixels)
