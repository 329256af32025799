"""Polishing scratches: long, narrow and exactly straight."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from nital.image.masks import label_with_statistics
from nital.segmentation.particles.brightness import METAL

type Scratch = tuple[np.ndarray, int]
"""The (2, 2) x and y of its ends, and its width in pixels."""

MAX_WIDTH_PX = 9
_PROFILE_RADIUS_PX = 10
_DIRECTION_TOLERANCE_DEG = 12


@dataclass(frozen=True)
class ScratchRule:
    """Lines within 12° of `spared_angle_deg` (anticlockwise from horizontal) may be rolled inclusions, and stay."""

    min_length_px: float
    min_aspect_ratio: float
    spared_angle_deg: float | None = None


def find_scratches(relative: np.ndarray, limit: float, rule: ScratchRule) -> list[Scratch]:
    """The scratches that are darker than `limit`, as a share of the metal's brightness."""
    is_dark = (relative < math.ceil(limit * METAL)).view(np.uint8)
    joined = cv2.dilate(is_dark, np.ones((4, 4), np.uint8))[::4, ::4]
    parts, statistics = label_with_statistics(joined)
    is_long = 4 * np.hypot(*statistics[:, 2:4].T) >= rule.min_length_px
    is_long[0] = False
    if rule.spared_angle_deg is not None:
        rows, columns = np.nonzero(parts)
        across = 4 * (rows * np.cos(angle := np.radians(rule.spared_angle_deg)) + columns * np.sin(angle))
        low, high = np.full(len(is_long), np.inf), np.full(len(is_long), -np.inf)
        np.minimum.at(low, parts[rows, columns].astype(int), across)
        np.maximum.at(high, parts[rows, columns].astype(int), across)
        is_long &= high - low >= rule.min_length_px * np.sin(np.radians(_DIRECTION_TOLERANCE_DEG))
    if not is_long.any():
        return []
    narrow: np.ndarray = cv2.morphologyEx(is_dark, cv2.MORPH_TOPHAT, np.ones((MAX_WIDTH_PX, MAX_WIDTH_PX), np.uint8))
    narrow &= cv2.resize(is_long[parts].view(np.uint8), None, fx=4, fy=4, interpolation=cv2.INTER_NEAREST)[
        : narrow.shape[0], : narrow.shape[1]
    ]
    length = rule.min_length_px
    lines = cv2.HoughLinesP(narrow, 1, np.pi / 720, round(length / 2), minLineLength=length, maxLineGap=length / 6)
    scratches = []
    for ends in [] if lines is None else lines.reshape(-1, 2, 2).astype(np.float32):
        across, down = ends[1] - ends[0]
        if rule.spared_angle_deg is not None:
            deviation = (np.degrees(np.arctan2(-down, across)) - rule.spared_angle_deg + 90) % 180 - 90
            if abs(deviation) < _DIRECTION_TOLERANCE_DEG:
                continue
        if (width := _measure_line_width(relative, ends)) and np.hypot(across, down) >= rule.min_aspect_ratio * width:
            scratches.append((ends, width))
    return scratches


def draw_scratch_bands(scratches: list[Scratch], shape: tuple[int, ...]) -> np.ndarray:
    """A uint8 mask that covers the scratches and their blurred edges."""
    bands = np.zeros(shape, np.uint8)
    for ends, width in scratches:
        overshoot = (ends[1] - ends[0]) * 0.15  # the Hough transform loses the ends of a slanting line
        path = np.rint([ends[0] - overshoot, ends[1] + overshoot]).astype(np.int32)
        cv2.polylines(bands, [path], False, [1], 2 * width + 5)
    return bands


def erase_scratches(mask: np.ndarray, scratches: list[Scratch]) -> None:
    """Clear them from a uint8 mask in place, but keep the wider particles that they cross."""
    for width in sorted({width for _, width in scratches}):
        bands = draw_scratch_bands([scratch for scratch in scratches if scratch[1] == width], mask.shape)
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, ((width + 3) | 1,) * 2)
        np.copyto(mask, cv2.morphologyEx(mask, cv2.MORPH_OPEN, disc), where=bands.view(bool))


def _measure_line_width(relative: np.ndarray, ends: np.ndarray) -> int | None:
    """The width at half depth of the median profile, if most of the line is a groove with metal on both sides."""
    along = ends[1] - ends[0]
    normal = along[::-1] * (1, -1) / np.hypot(*along)
    offsets = np.arange(-_PROFILE_RADIUS_PX, _PROFILE_RADIUS_PX + 1)
    points = (ends[0] + np.linspace(0, 1, 64)[:, None, None] * along + offsets[:, None] * normal).astype(np.float32)
    depths = METAL - cv2.remap(relative, points, None, cv2.INTER_LINEAR, borderValue=[METAL]).astype(float)
    profile = np.median(depths, 0)
    peak = profile.max()
    if peak < 0.08 * METAL or max(profile[0], profile[-1]) > 0.25 * peak:
        return None
    centre = int(profile.argmax())
    is_continuous = np.mean(depths[:, max(centre - 1, 0) : centre + 2].max(1) > 0.4 * peak) > 0.85
    width = int(np.count_nonzero(profile > peak / 2))
    return width if is_continuous and width <= MAX_WIDTH_PX else None
