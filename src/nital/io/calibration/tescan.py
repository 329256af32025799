"""Tescan SEM images: `key=value` lines in a binary TIFF tag or in `NAME-tif.hdr`, with lengths in metres."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nital.io.calibration.header import Calibration, parse_decimal, read_sidecar

if TYPE_CHECKING:
    from tifffile import TiffPage

TAG = 50431
_NUMBER = r"\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?"


def read_tag_calibration(page: TiffPage, pixels: Any) -> Calibration | None:
    header = page.tags.valueof(TAG)
    calibration = _parse_header(
        "Tescan metadata", header.decode("latin-1") if isinstance(header, bytes) else str(header)
    )
    return calibration and replace(calibration, bits=page.bitspersample)


def read_calibration(path: Path, pixels: Any) -> Calibration | None:
    suffix = path.suffix.lstrip(".")
    name, text = read_sidecar(path, (f"{path.stem}{ending}.hdr" for ending in (f"-{suffix}", f"-{suffix.upper()}", "")))
    return _parse_header(f"Tescan sidecar {name}", text)


def _parse_header(source: str, text: str) -> Calibration | None:
    entries = dict(re.findall(rf"(PixelSize[XY]|ImageStripSize) *= *({_NUMBER})", text))
    if "PixelSizeX" not in entries:
        return None
    width_um = parse_decimal(entries["PixelSizeX"]) * 1e6
    height_um = parse_decimal(entries.get("PixelSizeY", entries["PixelSizeX"])) * 1e6
    bar_rows = int(parse_decimal(entries["ImageStripSize"])) if "ImageStripSize" in entries else None
    stage = {axis: parse_decimal(value) * 1e6 for axis, value in re.findall(rf"Stage([XY]) *= *(-?{_NUMBER})", text)}
    stage_um = (stage["X"], stage["Y"]) if len(stage) == 2 else None
    return Calibration(source, width_um, height_um, bar_rows, stage_position_um=stage_um)
