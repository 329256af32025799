"""Layer thickness along normals to the smoothed substrate line, following the method of ASTM B487 and ISO 1463."""

from dataclasses import dataclass

import numpy as np

from nital.measure.curves import compute_arc_length, compute_normals, intersect_curve, smooth_curve
from nital.measure.estimate import Estimate
from nital.measure.readings import estimate_mean

READING_COUNT = 256
READING_PITCH_PX = 8, 32
BARE_THICKNESS_PX = 2
GROUP_COUNT = 10


@dataclass(frozen=True, eq=False)
class Face:
    """`interfaces` are (interfaces, points, 2) x and y from the surface inwards, with `is_visible` for each point."""

    interfaces: np.ndarray
    is_visible: np.ndarray
    is_closed: bool

    def get_curve(self, index: int) -> np.ndarray:
        """That interface, with NaN where it is not visible. A closed one repeats its first point."""
        points = np.where(self.is_visible[index, :, None], self.interfaces[index], np.nan)
        return np.vstack([points, points[:1]]) if self.is_closed else points


@dataclass(frozen=True, eq=False)
class Readings:
    """`crossings` are (readings, interfaces, 2) x and y, at `positions_px` along the substrate line."""

    positions_px: np.ndarray
    crossings: np.ndarray

    @property
    def thicknesses_px(self) -> np.ndarray:
        """(readings, layers); NaN where the normal leaves the frame."""
        return np.linalg.norm(np.diff(self.crossings, axis=1), axis=2)


def measure_face(face: Face) -> Readings:
    substrate = face.interfaces[-1]
    pitch = compute_arc_length(substrate)[-1] / len(substrate)
    spans = np.linalg.norm(face.interfaces[0] - substrate, axis=1)
    # Normals to a line that is smoothed over less than the thickness fan out and cross.
    sigma = min(max(2 * float(np.median(spans)), 25) / pitch, len(substrate) / (12 if face.is_closed else 2))
    smoothed = smooth_curve(substrate, sigma, face.is_closed)
    normals = compute_normals(smoothed, face.is_closed)
    normals *= np.sign(((face.interfaces[0] - substrate) * normals).sum())
    stride = max(1, round(np.clip(len(substrate) * pitch / READING_COUNT, *READING_PITCH_PX) / pitch))
    indices = np.flatnonzero(face.is_visible[-1])[::stride]
    origins, normals = substrate[indices], normals[indices]

    heights = np.zeros((len(indices), len(face.interfaces)))
    for index in range(len(face.interfaces) - 2, -1, -1):
        thickness = intersect_curve(origins, normals, face.get_curve(index)) - heights[:, index + 1]
        # A normal that leaves the frame can still meet a distant part of a curved face.
        thickness[np.abs(thickness) > 2 * spans.max() + BARE_THICKNESS_PX] = np.nan
        heights[:, index] = heights[:, index + 1] + np.where(thickness < BARE_THICKNESS_PX, 0, thickness)
    return Readings(compute_arc_length(smoothed)[indices], origins[:, None] + heights[..., None] * normals[:, None])


def estimate_thickness(readings: np.ndarray) -> tuple[Estimate, Estimate, Estimate]:
    """The mean, minimum and maximum of consecutive readings. NaN ones do not count."""
    if not (readings := readings[np.isfinite(readings)]).size:
        return (Estimate(cause="A layer has no reading."),) * 3
    low, high = (Estimate(value=float(value), count=len(readings)) for value in (readings.min(), readings.max()))
    return estimate_mean(readings, group_count=GROUP_COUNT), low, high
