"""Counting pixel pairs in windows, densely or at points, and describing the counts.

A pair is filed under the top left corner of its bounding box, so the pairs inside a window fill a rectangle:
from `radius` before its centre to `reach` after it, along each axis.
"""

import numpy as np

from nital.kernels import compile_kernel
from nital.texture.glcm_features import RUN, VALUE_ROWS, compute_features


def compute_pair_bins(grey: np.ndarray, valid: np.ndarray | None, levels: int, offset: tuple[int, int]) -> np.ndarray:
    """uint16 bin of each pair, numbered as by `pair_bin`; one past the last bin where a pixel is excluded."""
    down, right = offset if offset[0] >= 0 else (-offset[0], -offset[1])
    rows, columns = max(0, grey.shape[0] - down), max(0, grey.shape[1] - abs(right))
    first = np.s_[:rows, max(0, -right) : max(0, -right) + columns]
    second = np.s_[down : down + rows, max(0, right) : max(0, right) + columns]
    level = grey * np.uint16(levels) >> 8
    high, low = np.maximum(level[first], level[second]), np.minimum(level[first], level[second])
    bins = (high * (high + 1) >> 1) + low
    if valid is not None:
        bins[~(valid[first] & valid[second])] = levels * (levels + 1) // 2
    return bins


@compile_kernel
def describe_block(
    pairs: np.ndarray,
    centres: np.ndarray,
    corner: tuple[int, int],
    radius: int,
    reach: tuple[int, int],
    levels: int,
    rows: np.ndarray,
    feature_mask: np.ndarray,
    out: np.ndarray,
    out_top: int,
) -> None:
    """Describe the windows of the block of pixels `centres`, which starts at `corner`, into `out[:, out_top:]`.

    Each column keeps the histogram of its pairs in the current rows, and a running sum along the row gives any
    window's histogram by one subtraction, so the cost does not grow with the window. Several counts share a 64-bit
    word. The running sums may carry from one count into the next, but their differences are exact.
    """
    bins = levels * (levels + 1) // 2
    word_shift = 2 if radius < 128 else 1
    bits = 64 >> word_shift
    in_word = (1 << word_shift) - 1
    height, width = centres.shape
    span = radius + reach[1] + 1
    left = corner[1] - radius
    padded = (width + RUN - 1) // RUN * RUN + span
    column_counts = np.zeros(((bins >> word_shift) + 1, padded), np.int64)
    running = np.zeros(((bins >> word_shift) + 1, padded + 1), np.int64)
    counts = np.zeros((bins, RUN), np.float32)
    work = np.zeros((4 * levels, RUN), np.float32)
    values = np.zeros((VALUE_ROWS, RUN), np.float32)
    grey = np.zeros(RUN, np.uint8)
    seen = np.zeros(bins + 1, np.uint8)

    first, last = max(0, left), min(pairs.shape[1], left + width + span - 1)
    added = dropped = max(0, corner[0] - radius)
    for y in range(height):
        while True:
            if added < min(pairs.shape[0], corner[0] + y + reach[0] + 1):
                line, sign = pairs[added, first:last], 1
                added += 1
            elif dropped < min(added, corner[0] + y - radius):
                line, sign = pairs[dropped, first:last], -1
                dropped += 1
            else:
                break
            for x in range(len(line)):
                pair = np.int64(line[x])
                seen[line[x]] = True
                column_counts[pair >> word_shift, np.uint64(first - left + x)] += sign << (pair & in_word) * bits
        word = -1
        for b in range(bins):
            if seen[b] and b >> word_shift > word:
                word, total = b >> word_shift, 0
                for x in range(padded):
                    total += column_counts[word, x]
                    running[word, x + 1] = total

        for start in range(0, width, RUN):
            length = min(RUN, width - start)
            before, after = np.uint64(start), np.uint64(start + span)  # unsigned indices let these loops vectorise
            for b in range(bins):
                if not seen[b]:
                    continue
                word, shift, mask = b >> word_shift, (b & in_word) * bits, (1 << bits) - 1
                for x in range(RUN):
                    packed = running[word, after + np.uint64(x)] - running[word, before + np.uint64(x)]
                    counts[b, x] = np.int32(packed >> shift & mask)
            for x in range(length):
                grey[x] = centres[y, before + np.uint64(x)]
            compute_features(counts, seen, grey, levels, feature_mask, work, values)
            for feature in range(len(rows)):
                row = rows[feature]
                for x in range(length):
                    out[feature, out_top + y, before + np.uint64(x)] = values[row, x]


@compile_kernel
def count_at_points(
    pairs: np.ndarray, ys: np.ndarray, xs: np.ndarray, radius: int, reach: tuple[int, int], counts: np.ndarray
) -> None:
    """Add each point's window to its row of `counts`, whose last column takes the excluded pairs."""
    for point in range(len(ys)):
        for y in range(max(0, ys[point] - radius), min(pairs.shape[0], ys[point] + reach[0] + 1)):
            for x in range(max(0, xs[point] - radius), min(pairs.shape[1], xs[point] + reach[1] + 1)):
                counts[point, pairs[y, np.uint64(x)]] += 1


def describe_counts(
    counts: np.ndarray, centres: np.ndarray, levels: int, rows: np.ndarray, feature_mask: np.ndarray
) -> np.ndarray:
    """(points, features) from the (points, bins + 1) result of `count_at_points`."""
    out = np.empty((len(counts), len(rows)), np.float32)
    work, values = np.zeros((4 * levels, RUN), np.float32), np.zeros((VALUE_ROWS, RUN), np.float32)
    for start in range(0, len(counts), RUN):
        run = np.arange(start, start + RUN).clip(max=len(counts) - 1)
        by_bin = np.ascontiguousarray(counts[run, :-1].T, np.float32)
        compute_features(by_bin, by_bin.any(1).view(np.uint8), centres[run], levels, feature_mask, work, values)
        out[run] = values[rows].T
    return out
