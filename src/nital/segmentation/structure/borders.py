"""The borders between regions, and merging across those that the image does not show."""

from dataclasses import dataclass

import numpy as np

_PROFILE_OFFSETS_PX = -6, -2, 0, 1, 3, 7  # beside a groove, beside a line, on the border, and the same beyond it
_MAX_SHOULDER = 0.22  # the share of a boundary's depth that lies beside a line: 0.1 if etched, 0.5 in sintered metal
# A border is invisible if its contrast is below both limits.
_MIN_CONTRAST_TO_NOISE, _MIN_CONTRAST_TO_SPREAD = 2.5, 0.4
_MIN_MERGED_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class Borders:
    """The cracks between neighbouring pixels of two positive labels, grouped by pair of labels.

    A crack lies below pixel (`rows`, `columns`) where `down` is 1, and otherwise to its right. `indices` give each
    crack's border. `first`, `second` and `counts` are by border, and `first` is the lower label.
    """

    rows: np.ndarray
    columns: np.ndarray
    down: np.ndarray
    indices: np.ndarray
    first: np.ndarray
    second: np.ndarray
    counts: np.ndarray

    @staticmethod
    def find(labels: np.ndarray) -> Borders:
        is_crack = np.zeros((2, *labels.shape), bool)
        np.not_equal(labels[:, :-1], labels[:, 1:], out=is_crack[0, :, :-1])
        np.not_equal(labels[:-1], labels[1:], out=is_crack[1, :-1])
        down, rows, columns = np.unravel_index(np.flatnonzero(is_crack), is_crack.shape)
        sides = labels[rows, columns], labels[rows + down, columns + 1 - down]
        first, second, base = np.minimum(*sides), np.maximum(*sides), max(int(labels.max()), 0) + 1
        kept = first > 0
        keys = first[kept].astype(np.int64) * base + second[kept]
        pairs, indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
        return Borders(rows[kept], columns[kept], down[kept], indices, pairs // base, pairs % base, counts)

    def average(self, values: np.ndarray) -> np.ndarray:
        """By border, from values by crack."""
        return np.bincount(self.indices, values, len(self.counts)) / self.counts

    def sum_around(self, values: np.ndarray | float) -> np.ndarray:
        """By border, the sum of `values` along all the borders of its two regions."""
        sums = np.bincount(np.concatenate([self.first, self.second]), np.tile(values * self.counts, 2))
        return sums[self.first] + sums[self.second]

    def sample(self, plane: np.ndarray, offset_px: int) -> np.ndarray:
        """By crack, the pixel that lies `offset_px` across it: 0 and 1 are the two that it divides."""
        rows = np.minimum(np.abs(self.rows + offset_px * self.down), plane.shape[0] - 1)
        return plane[rows, np.minimum(np.abs(self.columns + offset_px * (1 - self.down)), plane.shape[1] - 1)]


@dataclass(frozen=True, eq=False)
class BorderContrast:
    """By border, in uint8 levels: the larger of its line's depth and its step in tone, and the noise beside it.

    `is_grooved` is set where the regions' boundaries are wide grooves or rows of pores, which hide these details.
    """

    contrast: np.ndarray
    noise: np.ndarray
    is_grooved: np.ndarray

    def mark_invisible(self, spread: float) -> np.ndarray:
        """`spread` is the image's standard deviation."""
        limit = np.minimum(_MIN_CONTRAST_TO_NOISE * self.noise, _MIN_CONTRAST_TO_SPREAD * spread)
        return (self.contrast < limit) & ~self.is_grooved


def measure_contrast(borders: Borders, labels: np.ndarray, pixels: np.ndarray) -> BorderContrast:
    """From profiles across each border, averaged along it. The colour channel of the highest contrast counts."""
    planes = pixels.reshape(*labels.shape, -1)
    profiles = np.stack([borders.sample(planes, offset) for offset in _PROFILE_OFFSETS_PX]).astype(np.float32)
    # A geometric mean, which a few pores or other boundaries hardly move.
    noise = np.exp(borders.average(np.log(np.abs(profiles[[0, 5]] - profiles[[1, 4]]).mean(2) + 0.5).mean(0)))
    for outer, inner in (1, 2), (0, 1), (4, 3), (5, 4):  # another phase beside a border is no sign of that border
        is_other_phase = borders.sample(labels, _PROFILE_OFFSETS_PX[outer]) < 0
        profiles[outer, is_other_phase] = profiles[inner, is_other_phase]
    is_reversed = borders.sample(labels, 0) > borders.sample(labels, 1)
    profiles[:, is_reversed] = profiles[::-1, is_reversed]
    means = np.array([[borders.average(channel) for channel in side.T] for side in profiles])
    centre, sides, steps = means[2:4].mean(0), (means[:2] + means[:3:-1]) / 2, np.abs(means[:2] - means[:3:-1])
    contrast = np.maximum(np.abs(sides - centre), steps).max((0, 1))
    shoulder, depth = (sides[0] - sides[1]).mean(0), (np.abs(sides[0] - centre) + steps[1]).mean(0)
    return BorderContrast(contrast, noise, borders.sum_around(shoulder) > _MAX_SHOULDER * borders.sum_around(depth))


def merge_across(labels: np.ndarray, borders: Borders, is_open: np.ndarray) -> np.ndarray:
    """Join regions across the borders in `is_open`, in place. Returns which of those borders have gone.

    Regions that have grown stay apart unless most of what divides them is open, so a chain of merges erases no true
    boundary. Each round joins the pairs that are each other's best choice, so that tiles agree.
    """
    count = max(int(labels.max()), 0) + 1
    owners = np.arange(count)
    while True:
        first, second = np.sort([owners[borders.first], owners[borders.second]], 0)
        is_active = np.zeros(count, bool)
        is_active[first[is_open & (first != second)]] = True
        rows = np.flatnonzero(is_active[first] & (first != second))
        pairs, indices = np.unique(first[rows] * count + second[rows], return_inverse=True)
        open_counts = np.bincount(indices, (borders.counts * is_open)[rows])
        candidates = np.flatnonzero(open_counts > _MIN_MERGED_SHARE * np.bincount(indices, borders.counts[rows]))
        if not len(candidates):
            break
        lower, upper = np.divmod(pairs[candidates[np.argsort(-open_counts[candidates], kind="stable")]], count)
        is_joined = select_mutual_pairs(lower, upper, count)
        step = np.arange(count)
        step[upper[is_joined]] = lower[is_joined]
        owners = step[owners]
    is_grain = labels > 0
    labels[is_grain] = owners[labels[is_grain]]
    return is_open & (first == second)


def select_mutual_pairs(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """Of pairs of labels below `count`, best first: those that are the best pair of both their labels."""
    ranks, best = np.arange(len(first)), np.full(count, len(first))
    np.minimum.at(best, first, ranks)
    np.minimum.at(best, second, ranks)
    return (best[first] == ranks) & (best[second] == ranks)
