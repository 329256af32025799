"""What an instrument's header states, and whether it still describes the pixels."""

import codecs
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

MAX_SIDECAR_BYTES = 2**22
MAX_INFO_BAR_SHARE = 0.25
MIN_FLAT_SHARE = 0.45
MICROMETRES_PER_INCH = 25_400
PRINT_DPI = (72, 75, 96, 100, 120, 144, 150, 180, 192, 200, 240, 300)


@dataclass(frozen=True)
class Calibration:
    """None is unknown. `warnings` explain a stated scale that was not used."""

    source: str | None = None
    pixel_width_um: float | None = None
    pixel_height_um: float | None = None
    info_bar_rows: int | None = None
    bits: int | None = None
    warnings: tuple[str, ...] = ()
    stage_position_um: tuple[float, float] | None = None
    """x and y. Their signs and their angle to the image differ between instruments."""

    def drop_scale(self, cause: str) -> Calibration:
        warning = f"The scale in the {self.source} was not used: {cause}."
        return replace(self, pixel_width_um=None, pixel_height_um=None, warnings=(*self.warnings, warning))

    def check_image_size(self, columns: int, rows: int, pixels: Any) -> Calibration:
        """Without the scale, unless `pixels` have the size that the header states."""
        if pixels.shape[:2] == (rows, columns):
            return self
        return self.drop_scale(_describe_size_change(columns, rows, pixels))

    def drop_print_resolution(self) -> Calibration:
        """Converters copy the dots per inch of a screen or printer into the pixel size."""
        for dpi in PRINT_DPI:
            if math.isclose(self.pixel_width_um or 0, MICROMETRES_PER_INCH / dpi, rel_tol=5e-4):
                return self.drop_scale(f"{self.pixel_width_um:.5g} µm per pixel is a print size of {dpi} dpi")
        return self


def fit_to_pixels(header: Calibration, scan_columns: int, scan_rows: int, pixels: Any) -> Calibration:
    """`header`, which describes a scan of this size, for `pixels` that may have been cropped or resized since.

    At another width, only an info bar that lies where resizing would put it tells a resized image from a cropped one.
    """
    rows, columns = pixels.shape[:2]
    factor = scan_columns / columns
    bar_rows = rows - round(scan_rows / factor)
    has_bar = 0 < bar_rows <= MAX_INFO_BAR_SHARE * rows
    if columns == scan_columns:
        return replace(header, info_bar_rows=bar_rows if has_bar else None)
    if not (has_bar and _has_flat_strip(pixels, bar_rows)):
        return header.drop_scale(_describe_size_change(scan_columns, scan_rows, pixels))
    width_um, height_um = (size and size * factor for size in (header.pixel_width_um, header.pixel_height_um))
    return replace(header, pixel_width_um=width_um, pixel_height_um=height_um, info_bar_rows=bar_rows)


def _describe_size_change(columns: int, rows: int, pixels: Any) -> str:
    return (
        f"it describes {columns} x {rows} pixels, and the image of {pixels.shape[1]} x {pixels.shape[0]} "
        "may have been cropped or resized"
    )


def _has_flat_strip(pixels: Any, strip_rows: int) -> bool:
    """Whether the last `strip_rows` have one background value that does not continue above them."""
    band = np.atleast_3d(pixels[-strip_rows - 5 :, :])[..., 0].astype(np.float32)
    is_flat = np.abs(band - np.median(band[5:])) <= 0.02 * np.ptp(band)
    return bool(is_flat[5:11].mean() >= MIN_FLAT_SHARE > is_flat[:3].mean() and is_flat[5:].mean() >= MIN_FLAT_SHARE)


def read_sidecar(image_path: Path, names: Iterable[str]) -> tuple[str, str]:
    """The name and text of the first of these files beside the image; empty strings if there is none."""
    for name in names:
        path = image_path.with_name(name)
        if path.is_file() and path.stat().st_size <= MAX_SIDECAR_BYTES:
            data = path.read_bytes()
            # Instruments write UTF-16 or a Windows code page, and the keys and numbers are ASCII in both.
            is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or data[1:2] == b"\0"
            return name, data.decode("utf-16" if is_utf16 else "latin-1", "replace")
    return "", ""


def parse_decimal(text: str) -> float:
    """Instruments write numbers in the locale of their PC."""
    return float(text.replace(",", "."))
