"""JEOL SEM and microprobe images, whose settings lie in a text file of the same name."""

import re
from pathlib import Path
from typing import Any

from nital.io.calibration.header import Calibration, fit_to_pixels, parse_decimal, read_sidecar
from nital.io.calibration.units import parse_length_um

# JEOL's magnification refers to a print of this width.
PRINT_WIDTH_UM = 128_000


def read_calibration(path: Path, pixels: Any) -> Calibration | None:
    name, text = read_sidecar(path, (f"{path.stem}.txt", f"{path.stem}.TXT"))
    entries = dict(re.findall(r"^\$+(\w+) +(\S.*?)\s*$", text, re.MULTILINE))
    try:
        scan_columns, scan_rows = map(int, entries["CM_FULL_SIZE"].split())
        if "SM_MICRON_BAR" in entries:
            size_um = parse_length_um(entries["SM_MICRON_MARKER"]) / parse_decimal(entries["SM_MICRON_BAR"])
        else:
            size_um = PRINT_WIDTH_UM / parse_decimal(entries["CM_MAG"]) / scan_columns
        return fit_to_pixels(Calibration(f"JEOL sidecar {name}", size_um), scan_columns, scan_rows, pixels)
    except KeyError, ValueError, ZeroDivisionError:
        return None
