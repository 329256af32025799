"""Severity ratings of standard 0.5 mm² fields, following the method of ASTM E45 and ISO 4967."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from nital.analyses.inclusions.stringers import TYPES, A, B, C, D, Inclusions
from nital.image.tiles import Window
from nital.measure.bands import Labels
from nital.measure.reference_areas import count_in_cells, sum_windows

FIELD_AREA_MM2 = 0.5
FIELD_SIDE_UM = 1000 * math.sqrt(FIELD_AREA_MM2)
SERIES = {f"{TYPES[kind]} {name}": (kind, name == "heavy") for kind in (A, B, C, D) for name in ("thin", "heavy")}
SEVERITIES = tuple(step / 2 for step in range(11))
SEVERITY_LIMITS = (
    (37, 127, 261, 436, 649, 898, 1181, 1498, 1898, 2230),
    (17, 77, 184, 343, 555, 822, 1147, 1530, 1973, 2476),
    (18, 76, 176, 320, 510, 746, 1029, 1359, 1737, 2163),
    (1, 4, 9, 16, 25, 36, 49, 64, 81, 100),
    (13, 19, 27, 38, 53, 76, 107),
)
"""By type, the least total length in µm, count (D) or diameter in µm (DS) of the severities 0.5, 1, 1.5 and so on."""

_CURVES = (0.5605, 1.179), (0.4626, 0.871), (0.4807, 0.904), (0.5, math.log10(2))
_FIELD_CELLS = 16  # a field is shifted in steps of this share of its side
_SIDE_TOLERANCE = 0.015
_MIN_FIELD_COVER = 0.85
_SAMPLE_SPACING_UM = 2


@dataclass(frozen=True)
class SeriesRating:
    """`total` and `window` are of the worst field. `field_counts` is the number of adjoining fields by severity."""

    severity: float
    continuous_severity: float
    total: float
    window: Window
    field_counts: dict[float, int]


def rate_severity(kind: int, total: np.ndarray | float) -> np.ndarray:
    """From the table, rounded down."""
    return np.searchsorted(SEVERITY_LIMITS[kind], np.round(total, 3), side="right") / 2


def compute_continuous_severity(kind: int, total: float) -> float:
    exponent, offset = _CURVES[kind]
    return float(total**exponent / 10**offset)


def rate_fields(inclusions: Inclusions, counted: Labels, pixel_size_um: float) -> tuple[dict[str, SeriesRating], int]:
    """The rating of each of `SERIES`, and the number of whole adjoining fields. Lengths are clipped to each field."""
    cell_px = _get_cell_size_px(counted.shape, pixel_size_um)
    cover = count_in_cells(counted, cell_px) / (_FIELD_CELLS**2 * math.prod(cell_px))
    cover = np.pad(cover, [(0, max(_FIELD_CELLS - length, 0)) for length in cover.shape])
    adjoining = np.s_[::_FIELD_CELLS, ::_FIELD_CELLS]
    is_whole = sum_windows(cover, _FIELD_CELLS, _FIELD_CELLS)[adjoining] >= _MIN_FIELD_COVER
    ratings = {}
    for name, (kind, is_heavy) in SERIES.items():
        ends = inclusions.ends[(inclusions.types == kind) & (inclusions.is_heavy == is_heavy)]
        points, weights = (ends.mean(1), np.ones(len(ends))) if kind == D else _sample_axes(ends)
        indices = (points[:, ::-1] / pixel_size_um / cell_px).astype(int).clip(0, np.subtract(cover.shape, 1))
        cells = np.zeros(cover.shape)
        np.add.at(cells, tuple(indices.T), weights)
        totals = sum_windows(cells, _FIELD_CELLS, _FIELD_CELLS).clip(0)
        rows, columns = (
            slice(round(first * side), min(round((first + _FIELD_CELLS) * side), length))
            for first, side, length in zip(_find_central_maximum(totals), cell_px, counted.shape, strict=True)
        )
        worst = float(totals.max())
        counts = Counter(rate_severity(kind, totals[adjoining][is_whole]).tolist())
        severities = float(rate_severity(kind, worst)), compute_continuous_severity(kind, worst)
        ratings[name] = SeriesRating(*severities, worst, (rows, columns), dict(sorted(counts.items())))
    return ratings, int(is_whole.sum())


def _get_cell_size_px(shape: tuple[int, ...], pixel_size_um: float) -> tuple[float, float]:
    """Fields are squares, or rectangles of the same area where the image is too narrow for one."""
    square = FIELD_SIDE_UM / pixel_size_um
    short_side = min(*shape, square)
    sides = []
    for axis, length in enumerate(shape):
        side = short_side if axis == np.argmin(shape) else square**2 / short_side
        count = max(round(length / side), 1)
        sides.append(length / count if abs(length / count / side - 1) < _SIDE_TOLERANCE else side)
    return max(sides[0] / _FIELD_CELLS, 1), max(sides[1] / _FIELD_CELLS, 1)


def _sample_axes(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced points along each axis, and the length that each stands for."""
    spans = ends[:, 1] - ends[:, 0]
    lengths = np.hypot(*spans.T)
    counts = np.ceil(lengths / _SAMPLE_SPACING_UM).astype(int)
    rows = np.repeat(np.arange(len(ends)), counts)
    positions = (np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows] + 0.5) / counts[rows]
    return ends[rows, 0] + positions[:, None] * spans[rows], lengths[rows] / counts[rows]


def _find_central_maximum(totals: np.ndarray) -> list[int]:
    """Of neighbouring positions with the highest total, the middle one, which centres the inclusions in the field."""
    positions = np.argwhere(totals >= totals.max() - 1e-6)[: _FIELD_CELLS**3]
    positions = positions[np.abs(positions - positions[0]).max(1) < _FIELD_CELLS]
    return positions[np.abs(positions - positions.mean(0)).sum(1).argmin()].tolist()
