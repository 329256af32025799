"""Thermo Fisher and FEI SEM TIFFs."""

from typing import Any

from tifffile import TiffPage

from nital.io.calibration.header import Calibration, fit_to_pixels

TAGS = (34682, 34680)


def read_tag_calibration(page: TiffPage, pixels: Any) -> Calibration | None:
    header = next((value for value in map(page.tags.valueof, TAGS) if isinstance(value, dict)), {})
    scan, image = header.get("Scan", {}), header.get("Image", {})
    width_m = scan.get("PixelWidth")
    if not isinstance(width_m, float):
        return None
    height_m = scan.get("PixelHeight") or width_m
    x_m, y_m = map(header.get("Stage", {}).get, ("StageX", "StageY"))
    stage_um = (x_m * 1e6, y_m * 1e6) if isinstance(x_m, float | int) and isinstance(y_m, float | int) else None
    calibration = Calibration(
        "Thermo/FEI metadata", width_m * 1e6, height_m * 1e6, bits=page.bitspersample, stage_position_um=stage_um
    )
    # DatabarHeight can be 0 beside a bar, so the bar is whatever lies under the scanned rows.
    scan_columns = image.get("ResolutionX") or round(scan.get("HorFieldsize", 0) / (width_m or 1)) or page.imagewidth
    return fit_to_pixels(calibration, scan_columns, image.get("ResolutionY", page.imagelength), pixels)
