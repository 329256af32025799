"""ImageJ's scale: pixels per unit in the resolution tags, and the unit in the description."""

from typing import Any

from tifffile import RESUNIT, TiffPage

from nital.io.calibration.header import MICROMETRES_PER_INCH, Calibration
from nital.io.calibration.units import to_um

RESOLUTION_UNITS_UM = {RESUNIT.INCH: MICROMETRES_PER_INCH, RESUNIT.CENTIMETER: 10_000}
# Pixels per inch or centimetre that give a size between these may be a print size, or really be per `unit`.
MAX_MICROSCOPE_PIXEL_UM, MIN_IMPLAUSIBLE_PIXEL_UM = 20, 500


def read_tag_calibration(page: TiffPage, pixels: Any) -> Calibration | None:
    header = page.parent.imagej_metadata
    if not header or "XResolution" not in page.tags or not all(page.resolution):
        return None
    unit = str(header.get("unit", ""))
    width_um = to_um(1 / page.resolution[0], unit)
    height_um = to_um(1 / page.resolution[1], str(header.get("yunit", unit)))
    # ImageJ turns a print resolution in dots per centimetre into a "scale".
    if width_um is None or (unit == "cm" and width_um > MAX_MICROSCOPE_PIXEL_UM):
        return None
    calibration = Calibration("ImageJ metadata", width_um, height_um)
    # ImageJ itself states no ResolutionUnit; other writers convert the resolution to the one that they state.
    unit_um = RESOLUTION_UNITS_UM.get(page.tags.valueof("ResolutionUnit"))
    if unit_um is None or (tag_width_um := unit_um / page.resolution[0]) >= MIN_IMPLAUSIBLE_PIXEL_UM:
        return calibration
    if tag_width_um <= MAX_MICROSCOPE_PIXEL_UM:
        return Calibration(calibration.source, tag_width_um, unit_um / page.resolution[1])
    return calibration.drop_scale(f"its two units give {width_um:.4g} and {tag_width_um:.4g} µm per pixel")


def build_scale_tags(pixel_size_um: float | None, page_count: int = 1) -> dict[str, Any]:
    """Arguments for tifffile. Written by hand because its ImageJ mode refuses 32-bit integers."""
    if pixel_size_um is None:
        return {"metadata": None}
    return {
        "metadata": None,
        "description": f"ImageJ=1.11a\nimages={page_count}\nunit=micron\n",
        "resolution": (1 / pixel_size_um, 1 / pixel_size_um),
        "resolutionunit": "NONE",
    }
