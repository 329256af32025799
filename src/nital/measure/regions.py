"""The size and shape of every numbered region, in one pass whose time does not depend on how many there are."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nital.kernels import compile_kernel
from nital.measure.bands import OUTSIDE, Labels, find_run_end, iter_padded_bands, skip_background

AREA, X, Y, XX, YY, XY, ROW_CHORDS, COLUMN_CHORDS, DIAGONAL_CHORDS, CUT = range(10)
DIRECTIONS = 32  # round the circle; the largest caliper among them is within 0.5% of the true one
_ANGLES = 2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS
_HEADINGS = np.round([np.cos(_ANGLES), np.sin(_ANGLES)], 12).astype(np.float32)
_RIGHT, _DOWN, _LEFT, _UP = range(0, DIRECTIONS, DIRECTIONS // 4)


@dataclass(frozen=True, eq=False)
class Regions:
    """One row for each region, in pixels. `sums` add up over parts of a region; `reach` is its extent by direction."""

    sums: np.ndarray
    reach: np.ndarray

    @classmethod
    def empty(cls, count: int) -> Regions:
        return cls(np.zeros((count, CUT + 1)), np.full((count, DIRECTIONS), -np.inf, np.float32))

    def __len__(self) -> int:
        return len(self.sums)

    def __getitem__(self, rows: np.ndarray | slice) -> Regions:
        return Regions(self.sums[rows], self.reach[rows])

    def add(self, band: np.ndarray, top: int) -> None:
        """Take in a `read_padded_band` band that starts at row `top`. Label n goes to row n."""
        if band.max() >= len(self):
            raise IndexError(f"label {band.max()} has no row among {len(self)}")
        _add_band(band, top, _HEADINGS, self.sums, self.reach)

    def merge(self, groups: np.ndarray) -> Regions:
        whole = Regions.empty(int(groups.max(initial=-1)) + 1)
        np.add.at(whole.sums, groups, self.sums)
        np.maximum.at(whole.reach, groups, self.reach)
        return whole

    @property
    def area_px(self) -> np.ndarray:
        return self.sums[:, AREA]

    @property
    def is_cut(self) -> np.ndarray:
        """Whether it touches the frame or excluded area."""
        return self.sums[:, CUT] > 0

    @property
    def centre(self) -> tuple[np.ndarray, np.ndarray]:
        """x and y."""
        return self.sums[:, X] / self.area_px, self.sums[:, Y] / self.area_px

    @property
    def box(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """First and last column, first and last row."""
        return -self.reach[:, _LEFT], self.reach[:, _RIGHT], -self.reach[:, _UP], self.reach[:, _DOWN]

    @property
    def diameter_px(self) -> np.ndarray:
        """Of the circle with the same area."""
        return np.sqrt(4 / np.pi * self.area_px)

    @property
    def perimeter_px(self) -> np.ndarray:
        """By Crofton's formula in four directions, which does not count the pixels' staircase."""
        chords = self.sums[:, ROW_CHORDS] + self.sums[:, COLUMN_CHORDS] + self.sums[:, DIAGONAL_CHORDS] / np.sqrt(2)
        return np.pi / 4 * chords

    @property
    def feret_px(self) -> np.ndarray:
        """The longest caliper. The outermost pixel centres lie about a quarter pixel inside the true outline."""
        calipers = self.reach[:, :_LEFT] + self.reach[:, _LEFT:]
        return np.maximum(calipers.max(axis=1).astype(float) + 0.5, self.diameter_px)

    @property
    def solidity(self) -> np.ndarray:
        """Area over the area of the convex polygon that `reach` describes."""
        x, y = self.centre
        support = self.reach - np.outer(x, _HEADINGS[0]) - np.outer(y, _HEADINGS[1]) + 0.25
        step = 2 * np.pi / DIRECTIONS
        sides = (np.roll(support, 1, 1) + np.roll(support, -1, 1) - 2 * np.cos(step) * support) / np.sin(step)
        return np.minimum(2 * self.area_px / (support * sides).sum(axis=1), 1)

    @cached_property
    def covariance(self) -> np.ndarray:
        """Rows xx, yy and xy, with each pixel taken as a unit square."""
        x, y = self.centre
        xx, yy, xy = self.sums[:, XX : XY + 1].T / self.area_px
        return np.array([xx - x * x + 1 / 12, yy - y * y + 1 / 12, xy - x * y])


def build_object_table(
    numbers: np.ndarray, regions: Regions, pixel_size_um: float | None, name: str = "object"
) -> dict[str, np.ndarray]:
    """The size and shape columns that every analysis's objects share. With no scale, those in µm are NaN."""
    um = pixel_size_um or np.nan
    x, y = regions.centre
    major, minor, angle = fit_ellipse(regions.covariance)
    area, perimeter = regions.area_px, regions.perimeter_px
    return {
        name: numbers,
        "x_px": x,
        "y_px": y,
        "cut": regions.is_cut,
        "area_px": area.astype(np.int64),
        "area_um2": area * um**2,
        "diameter_px": regions.diameter_px,
        "diameter_um": regions.diameter_px * um,
        "perimeter_um": perimeter * um,
        "feret_max_um": regions.feret_px * um,
        "major_axis_um": major * um,
        "minor_axis_um": minor * um,
        "aspect_ratio": major / minor,
        "angle_deg": angle,
        "circularity": np.minimum(4 * np.pi * area / perimeter**2, 1),
    }


def fit_ellipse(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Major axis, minor axis, and the major's angle in degrees anticlockwise from horizontal, from -90 to 90."""
    xx, yy, xy = covariance
    middle, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    return 4 * np.sqrt(middle + spread), 4 * np.sqrt(middle - spread), np.degrees(np.arctan2(-2 * xy, xx - yy) / 2) + 0


def measure_regions(labels: Labels, counted: Labels | None = None) -> tuple[np.ndarray, Regions]:
    """The positive labels that occur, and their regions. See `read_padded_band` for `counted`."""
    regions = Regions.empty(0)
    for rows, band in iter_padded_bands(labels, counted):
        if (needed := int(band.max()) + 1) > len(regions):
            larger = Regions.empty(max(needed, len(regions) * 5 // 4))
            larger.sums[: len(regions)], larger.reach[: len(regions)] = regions.sums, regions.reach
            regions = larger
        _add_band(band, rows.start, _HEADINGS, regions.sums, regions.reach)
    numbers = np.flatnonzero(regions.area_px)
    is_gapless = len(numbers) and numbers[-1] == len(numbers)
    return numbers, regions[slice(1, len(numbers) + 1) if is_gapless else numbers]


@compile_kernel
def _add_band(band: np.ndarray, top: int, headings: np.ndarray, sums: np.ndarray, reach: np.ndarray) -> None:
    edges = np.empty(band.shape[1] - 2, np.uint8)
    for row in range(1, band.shape[0] - 1):
        above, here, below = band[row - 1], band[row], band[row + 1]
        for k in range(len(edges)):  # three counts in bit fields, in a loop that vectorises
            label = here[k + 1]
            diagonal = (above[k] != label) + (above[k + 2] != label)
            outside = (above[k + 1] == OUTSIDE) + (below[k + 1] == OUTSIDE)
            edges[k] = (above[k + 1] != label) + 2 * diagonal + 8 * outside
        y = float(top + row - 1)
        i = skip_background(here, 1)
        while i < here.size - 1:
            label, start, i = here[i], i, find_run_end(here, i)
            column_chords = diagonal_chords = 0
            cut_edges = int(here[start - 1] == OUTSIDE)
            for k in range(start - 1, i - 1):
                counts = edges[np.uint64(k)]
                column_chords += counts & 1
                diagonal_chords += counts >> 1 & 3
                cut_edges += counts >> 3
            n, first, last = float(i - start), np.float32(start - 1), np.float32(i - 2)
            x = start - 1 + (n - 1) / 2
            sums[label, AREA] += n
            sums[label, X] += n * x
            sums[label, Y] += n * y
            sums[label, XX] += n * x * x + n * (n * n - 1) / 12
            sums[label, YY] += n * y * y
            sums[label, XY] += n * x * y
            sums[label, ROW_CHORDS] += 1
            sums[label, COLUMN_CHORDS] += column_chords
            sums[label, DIAGONAL_CHORDS] += diagonal_chords
            sums[label, CUT] += cut_edges + (here[i] == OUTSIDE)
            for k in range(DIRECTIONS):
                far = max(first * headings[0, k], last * headings[0, k]) + np.float32(y) * headings[1, k]
                reach[label, k] = np.maximum(reach[label, k], far)
            i = skip_background(here, i)
