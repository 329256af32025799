"""Calibrations that instruments write into a file beside the image."""

from pathlib import Path
from typing import Any

from nital.io.calibration import axiovision, hitachi, jeol, tescan
from nital.io.calibration.header import Calibration


def read_sidecar_calibration(path: Path, pixels: Any) -> Calibration | None:
    found = (maker.read_calibration(path, pixels) for maker in (jeol, hitachi, tescan, axiovision))
    return next(filter(None, found), None)
