"""Hitachi SEM images, whose settings lie in a text file of the same name. `PixelSize` is in nm."""

import re
from pathlib import Path
from typing import Any

from nital.io.calibration.header import Calibration, fit_to_pixels, parse_decimal, read_sidecar


def read_calibration(path: Path, pixels: Any) -> Calibration | None:
    name, text = read_sidecar(path, (f"{path.stem}.txt", f"{path.stem}.TXT"))
    size = re.search(r"^PixelSize *= *(\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)\s*$", text, re.MULTILINE)
    if "[SemImageFile]" not in text or not size:
        return None
    header = Calibration(f"Hitachi sidecar {name}", parse_decimal(size[1]) / 1000)
    scan = re.search(r"^DataSize *= *([1-9]\d*) *x *([1-9]\d*)", text, re.MULTILINE)
    return fit_to_pixels(header, int(scan[1]), int(scan[2]), pixels) if scan else header
