"""Olympus SIS TIFFs (analySIS, Stream, iTEM)."""

from typing import Any

from tifffile import TiffPage

from nital.io.calibration.header import Calibration

TAG = 33560


def read_tag_calibration(page: TiffPage, pixels: Any) -> Calibration | None:
    header = page.tags.valueof(TAG)
    # An uncalibrated image says one metre per pixel.
    if not isinstance(header, dict) or not 0 < header.get("pixelsizex", 0) < 1:
        return None
    return Calibration("Olympus SIS metadata", header["pixelsizex"] * 1e6, header["pixelsizey"] * 1e6)


def is_preview(page: TiffPage, following: TiffPage) -> bool:
    """The software puts a display copy in front of the data, for programs that cannot show 16 bits."""
    same_size = (page.imagelength, page.imagewidth) == (following.imagelength, following.imagewidth)
    return same_size and TAG not in page.tags and TAG in following.tags
