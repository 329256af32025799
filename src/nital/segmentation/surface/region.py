"""The appearance of the regions between a strip's paths."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nital.segmentation.surface.outline import is_same_level
from nital.segmentation.surface.strip import GREY, TEXTURE, Strip
from nital.segmentation.surface.tracing import count_levels

END_ROW_COUNT = 120


@dataclass(frozen=True, eq=False)
class Region:
    """Median `levels` by channel, the grey levels of its darkest and brightest tenth, and its median thickness."""

    levels: np.ndarray
    dark_grey: float
    bright_grey: float
    thickness_rows: float

    @property
    def grey(self) -> float:
        return float(self.levels[GREY])

    @property
    def spread(self) -> float:
        return self.bright_grey - self.dark_grey

    def measure_tint_step(self, other: Region) -> float:
        return float(np.abs(self.levels[2:] - other.levels[2:]).max(initial=0))

    def differs_in_texture(self, other: Region) -> bool:
        low, high = sorted([self.levels[TEXTURE], other.levels[TEXTURE]])
        return bool(high > 1.5 * low + 4 or max(self.spread, other.spread) > 2.5 * min(self.spread, other.spread) + 8)

    def resembles(self, other: Region) -> bool:
        """Whether the two could be one material under uneven light."""
        low, high = sorted([self.levels[TEXTURE], other.levels[TEXTURE]])
        return bool(is_same_level(self.grey, other.grey) and self.measure_tint_step(other) < 6 and high < 2 * low + 8)


def describe_regions(strip: Strip, paths: Sequence[np.ndarray], reach_rows: int = END_ROW_COUNT) -> list[Region]:
    """Before, between and after the ordered integer `paths`. The two at the ends are described to `reach_rows`."""
    return [describe_region(strip, *pair) for pair in pairwise([paths[0] - reach_rows, *paths, paths[-1] + reach_rows])]


def describe_region(strip: Strip, first: np.ndarray, second: np.ndarray) -> Region:
    upper, lower = np.minimum(first, second), np.maximum(first, second)
    thickness = lower - upper
    margin = np.minimum(thickness // 3, 4)
    totals = count_levels(strip, upper + margin, lower - margin).cumsum(1)
    dark, median, bright = ((totals < share * totals[:, -1:]).sum(1).astype(float) for share in (0.1, 0.5, 0.9))
    present = thickness[(thickness >= 2) & strip.grid.get_visible_mask(upper)]
    return Region(median, dark[GREY], bright[GREY], float(np.median(present)) if len(present) else 0.0)
