"""Pores against a drawing's key, following the method of VDG P202."""

import math
import re
from dataclasses import dataclass
from functools import partial
from typing import Self

import cv2
import numpy as np

from nital.image.lazy import LazyArray
from nital.image.tiles import Window
from nital.measure.bands import Labels
from nital.measure.reference_areas import count_in_cells, sum_windows
from nital.measure.regions import DIRECTIONS, Regions

_GRID_SIDE = 512
_KEY_NAMES = {"%": "max_percent", "Ø": "max_diameter_mm", "A": "min_gap_ratio", "U": "ignored_mm", "Z": "max_count"}


@dataclass(frozen=True)
class PoreKey:
    """The limits of a key such as %5/Ø1.5/A2/U0.2. `unchecked` are its parts H and N, whose rules are unconfirmed."""

    max_percent: float | None = None
    max_diameter_mm: float | None = None
    min_gap_ratio: float | None = None
    ignored_mm: float = 0
    max_count: float | None = None
    unchecked: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        """D may stand for Ø. Raises ValueError.

        >>> PoreKey.parse("%5/D1,5").max_diameter_mm
        1.5
        """
        values, unchecked = {}, []
        for part in re.sub("[D⌀∅Φ]", "Ø", re.sub(r"\s", "", text).upper()).split("/"):
            match = re.fullmatch(r"([%ØAUZ])(\d+(?:[.,]\d+)?)", part)
            if re.fullmatch("[HN][RK]?[01]", part):
                unchecked += [part] * part.endswith("0")  # 1 allows them
            elif match and _KEY_NAMES[match[1]] not in values:
                values[_KEY_NAMES[match[1]]] = float(match[2].replace(",", "."))
            else:
                raise ValueError(f"expected a key such as %5/Ø1.5/A2/U0.2/Z4 with each letter once, found {text!r}")
        if not set(values) - {"ignored_mm"} and not unchecked:
            raise ValueError(f"the key {text!r} sets no limit; give at least one of %, Ø, A and Z")
        return cls(**values, unchecked=tuple(unchecked))


@dataclass(frozen=True)
class ReferenceArea:
    """The square with the highest pore share. `max_count` is the most pores in any square of its size."""

    window: Window
    percent: float
    max_count: int


def find_worst_reference_area(
    labels: Labels, counted: Labels, numbers: np.ndarray, regions: Regions, side_px: float | None = None
) -> ReferenceArea:
    """Only the pores in `numbers` count. The square is as large as the specimen permits, up to `side_px`."""
    step = math.ceil(max(labels.shape) / _GRID_SIDE)
    is_selected = np.zeros(numbers.max(initial=0) + 2, bool)
    is_selected[numbers] = True
    selected = LazyArray(labels.shape, np.dtype(bool), partial(_read_selected, labels, counted, is_selected))
    pores, specimen = count_in_cells(selected, (step, step)), count_in_cells(counted, (step, step))
    is_inside = (specimen > 0).view(np.uint8)
    depth = int(cv2.distanceTransform(np.pad(is_inside, 1), cv2.DIST_C, 3).max())
    side = min(2 * depth, *is_inside.shape, max(1, round((side_px or max(labels.shape) + step) / step)))
    while not (fits := sum_windows(is_inside, side, side) == side**2).any():
        side -= 1

    shares = np.where(fits, sum_windows(pores, side, side) / np.maximum(sum_windows(specimen, side, side), 1), -1)
    centres = np.zeros(pores.shape)
    np.add.at(centres, tuple((part // step).astype(int) for part in regions.centre[::-1]), 1)
    rows, columns = (
        slice(int(first) * step, min((int(first) + side) * step, length))
        for first, length in zip(np.unravel_index(shares.argmax(), shares.shape), labels.shape, strict=True)
    )
    return ReferenceArea((rows, columns), 100 * float(shares.max()), int(sum_windows(centres, side, side)[fits].max()))


def _read_selected(labels: Labels, counted: Labels, is_selected: np.ndarray, window: Window) -> np.ndarray:
    return is_selected.take(labels[window], mode="clip") & counted[window]


def compute_min_gap_ratio(regions: Regions, diameters_px: np.ndarray) -> float | None:
    """Over all pairs, the least gap between their convex outlines divided by the smaller diameter."""
    from scipy.spatial import KDTree

    if len(regions) < 2:
        return None
    opposite = np.roll(regions.reach, DIRECTIONS // 2, 1)

    def compute_ratio(first: np.ndarray | int, second: np.ndarray) -> float:
        gaps = np.maximum(-(regions.reach[first] + opposite[second]).min(1) - 0.5, 0)
        return float((gaps / np.minimum(diameters_px[first], diameters_px[second])).min(initial=np.inf))

    tree = KDTree(centres := np.column_stack(regions.centre))
    ratio = compute_ratio(np.arange(len(regions)), tree.query(centres, [2])[1][:, 0])
    # A closer pair is within this distance of its longer pore.
    for row, radius in enumerate(regions.feret_px * (2 + ratio) if ratio else ()):
        others = np.array(tree.query_ball_point(centres[row], radius), int)
        ratio = min(ratio, compute_ratio(row, others[others != row]))
    return ratio
