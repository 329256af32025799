"""Calibrating an objective from an image of a stage micrometer."""

import datetime
import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from nital.errors import NitalError
from nital.io.calibration.objectives import Objective, find_objective, save_objective
from nital.io.options import ReadOptions
from nital.io.reading import read_micrograph

MIN_LINE_COUNT = 6
_MIN_PITCH_PX = 5
_MAX_RESIDUAL = 0.05  # of the pitch
_SEARCH_SIDE_PX = 600
_MAX_PIXEL_COUNT = 2**27


@dataclass(frozen=True)
class MicrometerReading:
    """`uncertainty_px` is the standard uncertainty of the `span_px` from the first line to the last."""

    pitch_px: float
    line_count: int
    span_px: float
    uncertainty_px: float


def calibrate_objective(
    name: str, image: str | Path | np.ndarray, division_um: float, uncertainty_um: float = 1, valid_days: int = 365
) -> tuple[Objective, MicrometerReading]:
    """Save the preset `name`. `uncertainty_um` is the expanded uncertainty of a length on the micrometer."""
    if not (division_um > 0 and uncertainty_um >= 0 and 0 < valid_days <= 3660):
        raise NitalError(
            "Expected a positive division, an uncertainty of 0 or more, and 1 to 3660 valid days; "
            f"found {division_um:g} µm, {uncertainty_um:g} µm and {valid_days}."
        )
    micrograph = read_micrograph(image, ReadOptions(keep_bars=True, pixel_size_um=1))
    if math.prod(micrograph.shape) > _MAX_PIXEL_COUNT:
        raise NitalError("Expected one camera frame of the stage micrometer, found a mosaic.")
    reading = read_micrometer(micrograph.to_grey())
    pixel_size_um = division_um / reading.pitch_px
    percent = 100 * math.hypot(2 * reading.uncertainty_px, uncertainty_um / pixel_size_um) / reading.span_px
    expires = datetime.date.today() + datetime.timedelta(valid_days)
    height, width = micrograph.shape
    save_objective(name, pixel_size_um, width, height, uncertainty_percent=float(f"{percent:.2g}"), expires=expires)
    return find_objective(name), reading


def read_micrometer(grey: np.ndarray) -> MicrometerReading:
    """The finest regular lines in a float32 image: dark or bright, at any angle."""
    step = -(-max(grey.shape) // _SEARCH_SIDE_PX)
    small = cv2.resize(grey, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA) if step > 1 else grey
    background = cv2.GaussianBlur(small, (0, 0), max(small.shape) / 25)
    angle = _find_line_angle(small - background)
    flat = grey - cv2.resize(background, grey.shape[::-1])
    # The strongest straight feature may be the scale's baseline, across its lines.
    readings = [reading for turn in (0, 90) if (reading := _read_lines(_rotate_image(flat, angle + turn)))]
    if not readings:
        raise NitalError(
            f"Expected {MIN_LINE_COUNT} or more evenly spaced lines of a stage micrometer, at least {_MIN_PITCH_PX} "
            "pixels apart, but found none. Check the focus, and let the scale span the image."
        )
    return max(readings, key=lambda reading: reading.line_count)


def _rotate_image(image: np.ndarray, angle_deg: float) -> np.ndarray:
    side = math.ceil(math.hypot(*image.shape))
    matrix = cv2.getRotationMatrix2D((image.shape[1] / 2, image.shape[0] / 2), angle_deg, 1)
    matrix[:, 2] += (side - image.shape[1]) / 2, (side - image.shape[0]) / 2
    return cv2.warpAffine(image, matrix, (side, side))


def _find_line_angle(flat: np.ndarray) -> float:
    """The rotation, up to a quarter turn, under which the sums along rows or columns are sharpest."""

    def compute_sharpness(angle_deg: float) -> float:
        rotated = _rotate_image(smooth, angle_deg)
        return sum(float((np.diff(rotated.sum(axis)) ** 2).sum()) for axis in (0, 1))

    smooth = cv2.GaussianBlur(flat, (0, 0), 1)  # or the angles that need no interpolation would win
    coarse = max(np.arange(0, 90, 1.0), key=compute_sharpness)
    return float(max(coarse + np.arange(-1, 1.01, 0.1), key=compute_sharpness))


def _read_lines(rotated: np.ndarray) -> MicrometerReading | None:
    """From the rows that cross most lines, which are vertical."""
    from scipy.signal import find_peaks, peak_widths

    smooth = cv2.GaussianBlur(rotated, (0, 0), 1, sigmaY=4)
    energy = (np.diff(smooth, axis=1) ** 2).sum(axis=1)
    profile = smooth[energy >= 0.7 * energy.max()].mean(axis=0, dtype=float)
    profile *= np.sign((profile**3).sum())  # lines are narrower than their gaps
    peaks, _ = find_peaks(profile, prominence=0.3 * np.ptp(profile))
    if len(peaks) < MIN_LINE_COUNT:
        return None
    centres = np.mean(peak_widths(profile, peaks)[2:], axis=0)
    gaps = np.diff(centres)
    pitch = float(np.median(gaps))
    if pitch < _MIN_PITCH_PX or np.mean(np.abs(gaps / pitch - 1) < 3 * _MAX_RESIDUAL) < 0.8:
        return None
    pitch = float(gaps[np.abs(gaps / pitch - 1) < 3 * _MAX_RESIDUAL].mean())
    indices = np.concatenate([[0], np.cumsum(np.round(gaps / pitch))])
    residuals = centres - np.polyval(np.polyfit(indices, centres, 1), indices)
    is_line = np.abs(residuals) <= max(4 * float(np.median(np.abs(residuals))), 0.25)  # not dust, nor cut by the frame
    indices, centres = indices[is_line], centres[is_line]
    slope, offset = np.polyfit(indices, centres, 1)
    deviation = float(np.std(centres - slope * indices - offset))
    if len(centres) < MIN_LINE_COUNT or deviation > _MAX_RESIDUAL * slope:
        return None
    # Distortion does not average out over the lines, so each end of the span counts with the whole deviation.
    return MicrometerReading(float(slope), len(centres), float(np.ptp(centres)), math.sqrt(2) * max(deviation, 0.05))
