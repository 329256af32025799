"""Zeiss AxioVision exports, whose settings lie in `NAME.tif_meta.xml`."""

import re
from pathlib import Path
from typing import Any

from nital.io.calibration.header import Calibration, fit_to_pixels, parse_decimal, read_sidecar

MICROMETRE_TYPE = "76"
WIDTH_TAG, HEIGHT_TAG = 515, 516


def read_calibration(path: Path, pixels: Any) -> Calibration | None:
    name, text = read_sidecar(path, (f"{path.name}_meta.xml", f"{path.stem}_meta.xml"))
    # Not an XML parser: AxioVision does not escape the text that users type.
    scaling = re.search(r"<Scaling>(.*?)</Scaling>", text, re.DOTALL)
    entries = dict(re.findall(r"<(\w+)>\s*(\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)\s*</\1>", scaling[1] if scaling else ""))
    width_um, height_um = (
        parse_decimal(entries.get(f"Factor_{axis}", "0")) if entries.get(f"Type_{axis}") == MICROMETRE_TYPE else None
        for axis in (0, 1)
    )
    if not width_um:
        return None
    header = Calibration(f"AxioVision sidecar {name}", width_um, height_um)
    columns, rows = (
        re.search(rf"<V(\d+)>([1-9]\d*)</V\1>\s*<I\1>{tag}</I\1>", text) for tag in (WIDTH_TAG, HEIGHT_TAG)
    )
    return fit_to_pixels(header, int(columns[2]), int(rows[2]), pixels) if columns and rows else header
