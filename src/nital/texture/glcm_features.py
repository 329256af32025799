"""The statistics of a symmetric co-occurrence matrix, computed for a run of windows at a time.

Every inner loop runs across windows, so it vectorises without reordering any sum: a window's features are
the same bits wherever it falls in a run, a tile or a list of points.
"""

from collections.abc import Sequence

import numpy as np

from nital.errors import NitalError
from nital.kernels import compile_kernel

FEATURES = (
    "autocorrelation",
    "contrast",
    "cluster_prominence",
    "cluster_shade",
    "dissimilarity",
    "energy",
    "entropy",
    "homogeneity",
    "maximum_probability",
    "sum_of_squares",
    "sum_average",
    "sum_entropy",
    "sum_variance",
    "difference_variance",
    "difference_entropy",
    "information_correlation",
    "inverse_difference_normalized",
    "inverse_difference_moment_normalized",
    "correlation",
)
CODES = tuple(f"T{number}" for number in range(1, len(FEATURES) + 1))
INTENSITY = "intensity"

RUN = 128
(
    _AUTOCORRELATION, _CONTRAST, _PROMINENCE, _SHADE, _DISSIMILARITY, _ENERGY, _ENTROPY, _HOMOGENEITY, _MAXIMUM,
    _VARIANCE, _SUM_AVERAGE, _SUM_ENTROPY, _SUM_VARIANCE, _DIFFERENCE_VARIANCE, _DIFFERENCE_ENTROPY, _INFORMATION,
    _INVERSE_DIFFERENCE, _INVERSE_MOMENT, _CORRELATION, _T10, _T13, _INTENSITY, _LEVEL_ENTROPY, _TOTAL, VALUE_ROWS,
) = range(25)  # fmt: skip

_ROWS = (
    {name: row for names in (FEATURES, CODES) for row, name in enumerate(names)}
    | {"T10": _T10, "T13": _T13, "T14": _CONTRAST}  # the steel paper's forms differ from the textbook's
    | {"variance": _VARIANCE, INTENSITY: _INTENSITY}
)
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


def get_feature_rows(names: Sequence[str]) -> np.ndarray:
    """Where `compute_features` leaves each of these features."""
    for name in names:
        if name not in _ROWS:
            raise NitalError(
                f"There is no texture feature {name!r}. Use {INTENSITY}, T1 to {CODES[-1]}, or {', '.join(FEATURES)}."
            )
    return np.array([_ROWS[name] for name in names], np.int64)


def build_feature_mask(rows: np.ndarray) -> np.ndarray:
    return np.isin(np.arange(VALUE_ROWS), rows)


@compile_kernel
def get_pair_bin(first: int, second: int) -> int:
    """Number the unordered pairs of levels: (0, 0), (1, 0), (1, 1), (2, 0) and so on."""
    high, low = max(first, second), min(first, second)
    return high * (high + 1) // 2 + low


@compile_kernel
def compute_features(
    counts: np.ndarray,
    seen: np.ndarray,
    grey: np.ndarray,
    levels: int,
    feature_mask: np.ndarray,
    work: np.ndarray,
    values: np.ndarray,
) -> None:
    """Fill the `feature_mask` rows of `values` from (bins, RUN) pair counts, which become shares.

    Bins that are not `seen` hold zeros and are skipped; in a micrograph most are. `grey` holds the windows' centre
    pixels, and `work` is (4 * levels, RUN) scratch space.
    """
    bins = levels * (levels + 1) // 2
    differences, margins = 2 * levels, 3 * levels  # the sums take the first rows
    for x in range(RUN):
        for row in (_TOTAL, _ENERGY, _ENTROPY, _MAXIMUM):
            values[row, x] = _ZERO
        values[_INTENSITY, x] = grey[x]
    for b in range(bins):
        if seen[b]:
            for x in range(RUN):
                values[_TOTAL, x] += counts[b, x]
    for x in range(RUN):
        if values[_TOTAL, x] == 0:  # a window without one valid pair counts as flat
            level = int(grey[x]) * levels // 256
            counts[get_pair_bin(level, level), x] = values[_TOTAL, x] = _ONE
            seen[get_pair_bin(level, level)] = True
    for row in range(4 * levels):
        for x in range(RUN):
            work[row, x] = _ZERO

    for i in range(levels):
        for j in range(i + 1):
            b = get_pair_bin(i, j)
            if not seen[b]:
                continue
            cell = _ONE if i == j else _HALF  # a bin off the diagonal stands for two cells of the matrix
            for x in range(RUN):
                counts[b, x] /= values[_TOTAL, x]
            for x in range(RUN):
                work[i + j, x] += counts[b, x]
            for x in range(RUN):
                work[differences + i - j, x] += counts[b, x]
            if feature_mask[_ENERGY] or feature_mask[_MAXIMUM]:
                for x in range(RUN):
                    p = counts[b, x] * cell
                    values[_ENERGY, x] += counts[b, x] * p
                    values[_MAXIMUM, x] = np.maximum(values[_MAXIMUM, x], p)
            if feature_mask[_ENTROPY] or feature_mask[_INFORMATION]:
                for x in range(RUN):
                    values[_ENTROPY, x] -= counts[b, x] * _approximate_log(counts[b, x] * cell)
            if feature_mask[_INFORMATION]:
                for level in (i, j):
                    for x in range(RUN):
                        work[margins + level, x] += counts[b, x] * _HALF

    _describe_sums(work, levels, values)
    _describe_differences(work, differences, levels, values)
    if feature_mask[_SUM_ENTROPY] or feature_mask[_T13]:
        _compute_entropy(work, 0, 2 * levels - 1, values[_SUM_ENTROPY])
    if feature_mask[_DIFFERENCE_ENTROPY]:
        _compute_entropy(work, differences, differences + levels, values[_DIFFERENCE_ENTROPY])
    if feature_mask[_INFORMATION]:
        _compute_entropy(work, margins, margins + levels, values[_LEVEL_ENTROPY])
    _combine_features(levels, values)


@compile_kernel
def _describe_sums(work: np.ndarray, levels: int, values: np.ndarray) -> None:
    for x in range(RUN):
        values[_SUM_AVERAGE, x] = values[_SUM_VARIANCE, x] = values[_SHADE, x] = values[_PROMINENCE, x] = _ZERO
    for k in range(2 * levels - 1):
        for x in range(RUN):
            values[_SUM_AVERAGE, x] += np.float32(k + 2) * work[k, x]
    for k in range(2 * levels - 1):
        for x in range(RUN):
            offset = np.float32(k + 2) - values[_SUM_AVERAGE, x]
            square = offset * offset * work[k, x]
            values[_SUM_VARIANCE, x] += square
            values[_SHADE, x] += square * offset
            values[_PROMINENCE, x] += square * offset * offset


@compile_kernel
def _describe_differences(work: np.ndarray, first: int, levels: int, values: np.ndarray) -> None:
    rows = (_DISSIMILARITY, _CONTRAST, _HOMOGENEITY, _INVERSE_DIFFERENCE, _INVERSE_MOMENT, _DIFFERENCE_VARIANCE)
    for row in rows:
        for x in range(RUN):
            values[row, x] = _ZERO
    for k in range(levels):
        gap, relative = float(k), k / levels
        weights = (gap, gap * gap, 1 / (1 + gap), 1 / (1 + relative), 1 / (1 + relative * relative))
        for index in range(len(weights)):
            row, weight = rows[index], np.float32(weights[index])
            for x in range(RUN):
                values[row, x] += weight * work[first + k, x]
    for k in range(levels):
        for x in range(RUN):
            offset = np.float32(k) - values[_DISSIMILARITY, x]
            values[_DIFFERENCE_VARIANCE, x] += offset * offset * work[first + k, x]


@compile_kernel
def _combine_features(levels: int, values: np.ndarray) -> None:
    """By symmetry, var(i + j) ± E(i - j)² are 4 var(i) and 4 cov(i, j), and H_XY1 is 2 H_X."""
    mean_entry = np.float32(1 / (levels * levels))
    for x in range(RUN):
        sum_variance, contrast = values[_SUM_VARIANCE, x], values[_CONTRAST, x]
        mean = values[_SUM_AVERAGE, x] * _HALF
        variance = (sum_variance + contrast) * np.float32(0.25)
        covariance = (sum_variance - contrast) * np.float32(0.25)
        level_entropy = values[_LEVEL_ENTROPY, x]
        information = (values[_ENTROPY, x] - level_entropy - level_entropy) / level_entropy
        off_entropy = values[_SUM_AVERAGE, x] - values[_SUM_ENTROPY, x]
        values[_VARIANCE, x] = variance
        values[_AUTOCORRELATION, x] = covariance + mean * mean
        values[_CORRELATION, x] = covariance / variance if variance > 0 else _ONE
        values[_INFORMATION, x] = information if level_entropy > 0 else _ZERO
        values[_T10, x] = variance + (mean - mean_entry) * (mean - mean_entry)
        values[_T13, x] = sum_variance + off_entropy * off_entropy


@compile_kernel
def _compute_entropy(shares: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    for x in range(RUN):
        out[x] = _ZERO
    for row in range(start, stop):
        for x in range(RUN):
            out[x] -= shares[row, x] * _approximate_log(shares[row, x])


@compile_kernel
def _approximate_log(value: np.float32) -> np.float32:
    """Natural logarithm to float32 accuracy, finite at 0, in a form that vectorises where the C library's does not."""
    bits = np.float32(value).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # leaves a mantissa between √½ and √2
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    ratio = (mantissa - _ONE) / (mantissa + _ONE)
    square = ratio * ratio
    series = np.float32(2) + square * (np.float32(2 / 3) + square * (np.float32(2 / 5) + square * np.float32(2 / 7)))
    return np.float32(exponent) * np.float32(0.6931471805599453) + ratio * series
