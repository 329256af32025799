"""One interface traced through a strip. A path gives, for each column, the first row beneath the interface."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from nital.kernels import compile_kernel
from nital.segmentation.surface.strip import GREY, TEXTURE, Grid, Strip

ROUGHNESS_COST = 6.0
EDGE_WEIGHT = 4.0
MAX_LOG_RATIO = 3.0
MARKED_STIFFNESS = 2.5

_MATRIX_QUANTILE = 0.8
_LEVELS = np.arange(256)
_KERNEL = (
    1 + ((_LEVELS[:, None] - _LEVELS) / 4) ** 2
) ** -2  # heavy tails, so that unseen levels go to the nearer side


def trace_interface(strip: Strip, path: np.ndarray, upper: np.ndarray, lower: np.ndarray, window: int) -> np.ndarray:
    """The best path near `path` and between `upper` and `lower`, by the histograms of `window` rows on each side."""
    margin = min(2, window // 3)
    for _ in range(3):
        rows_above = np.maximum(path - window - margin, upper + margin), path - margin
        rows_below = path + margin, np.minimum(path + window + margin, lower - margin)
        above, below = count_levels(strip, *rows_above), count_levels(strip, *rows_below)
        if not above.any() or not below.any():
            break
        above, below = (counts / counts.sum(1, keepdims=True) for counts in (above, below))
        log_ratios = compute_log_ratios(above, below)
        log_ratios[TEXTURE] *= 0.5 if window > 8 else 0
        limits = np.array(
            [
                -_compute_evidence_limit(strip, -log_ratios, *rows_below),
                _compute_evidence_limit(strip, log_ratios, *rows_above),
            ]
        )
        edge_weights = _compute_edge_weights(above, below)
        low, high = np.clip(path - window, upper, lower), np.clip(path + window, upper, lower)
        previous = path
        path = _trace_path(strip, log_ratios, limits, edge_weights, (low, high), (upper, lower))
        if np.abs(path - previous).mean() < 0.3:
            break
    return path


def _compute_edge_weights(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """By channel, such that the usual step between regions of these histograms scores about 1."""
    means = above @ _LEVELS, below @ _LEVELS
    variance = (above + below) @ _LEVELS**2 - means[0] ** 2 - means[1] ** 2
    step = means[1] - means[0]
    step[TEXTURE] = variance[TEXTURE] = 0
    return step / (step @ step + variance.sum() + 1)


def trace_regions(
    strip: Strip, log_ratios: np.ndarray, histograms: Sequence[np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The path from row `low` to `high` between two regions that are known to differ, however faintly."""
    limits, edge_weights = np.array([-MAX_LOG_RATIO, MAX_LOG_RATIO]), _compute_edge_weights(*histograms)
    return _trace_path(strip, log_ratios, limits, edge_weights, (low, high), (low, high), MARKED_STIFFNESS, exponent=1)


def trace_edge(strip: Strip, step: float, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The path from row `low` to `high` along which grey changes most nearly by `step`, whatever lies beside it."""
    edge_weights = np.zeros(strip.features.shape[2])
    edge_weights[GREY] = 1.5 / step
    log_ratios = np.zeros((len(edge_weights), 256))
    return _trace_path(strip, log_ratios, np.zeros(2), edge_weights, (low, high), (low - 3, high + 3), stiffness=0.1)


def trace_levels(
    strip: Strip, log_ratios: np.ndarray, low: np.ndarray, high: np.ndarray, stiffness: float = 1
) -> np.ndarray:
    """The path from row `low` to `high` that best separates negative from positive `log_ratios`, whatever the edges."""
    limits, edge_weights = np.array([-MAX_LOG_RATIO, MAX_LOG_RATIO]), np.zeros(len(log_ratios))
    return _trace_path(strip, log_ratios, limits, edge_weights, (low, high), (low, high), stiffness)


def _trace_path(
    strip: Strip,
    log_ratios: np.ndarray,
    limits: np.ndarray,
    edge_weights: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
    neighbours: tuple[np.ndarray, np.ndarray],
    stiffness: float = 1,
    exponent: int = 3,
) -> np.ndarray:
    grid = strip.grid
    cost = stiffness * (ROUGHNESS_COST * grid.row_pitch_px / grid.column_pitch_px)
    return _find_best_path(
        strip.features, grid.valid, log_ratios, limits, edge_weights, *bounds, np.array(neighbours), cost, exponent
    )


def compute_log_ratios(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """From normalised (channels, 256) histograms: positive for the levels that are likelier `below`."""
    return np.log((below @ _KERNEL + 1e-3) / (above @ _KERNEL + 1e-3))


def _compute_evidence_limit(strip: Strip, log_ratios: np.ndarray, start: np.ndarray, stop: np.ndarray) -> float:
    """The cap on evidence for the other side: low if many pixels of these rows look like it, as pearlite does oxide."""
    share = _compute_positive_share(strip.features, strip.grid.valid, log_ratios, start, stop)
    return float(np.clip(-np.log(share + 1e-3), 1, MAX_LOG_RATIO))


def refine_path(strip: Strip, path: np.ndarray, upper: np.ndarray, lower: np.ndarray) -> tuple[np.ndarray, float]:
    """Fractional rows, centred on the steepest part of the mean edge, and that edge's width in rows."""
    reach = 8
    is_open = (path - upper >= 2) & (lower - path >= 2)
    start = np.where(is_open, path - reach, -2 * reach)
    sums, counts = sum_aligned(strip, start, 2 * reach, start, path + reach, 1)
    profile = np.delete(sums[0] / np.maximum(counts[0], 1)[:, None], TEXTURE, 1)
    step = profile[reach : reach + 2].mean(0) - profile[reach - 2 : reach].mean(0)
    slope = np.diff(profile @ step)
    peak = reach - 3 + int(slope[reach - 3 : reach + 2].argmax())
    first = last = peak
    while first > 0 and slope[first - 1] > 0.3 * slope[peak]:
        first -= 1
    while last < len(slope) - 1 and slope[last + 1] > 0.3 * slope[peak]:
        last += 1
    weights = np.maximum(slope[first : last + 1] - 0.3 * slope[peak], 1e-9)
    shift = np.clip(np.average(np.arange(first, last + 1), weights=weights) + 1 - reach, -2, 2)
    return smooth_path(strip.grid, path) + shift, float(slope[first : last + 1].sum() / max(slope[peak], 1e-9))


def refine_paths(strip: Strip, paths: Sequence[np.ndarray]) -> tuple[list[np.ndarray], float]:
    """`refine_path` for each of the ordered `paths`, and the width of the sharpest edge."""
    bounds = [paths[0] - 2, *paths, paths[-1] + 2]
    refined, widths = zip(
        *(refine_path(strip, path, bounds[index], bounds[index + 2]) for index, path in enumerate(paths)), strict=True
    )
    return list(np.maximum.accumulate(refined)), min(widths)


def smooth_path(grid: Grid, path: np.ndarray) -> np.ndarray:
    """The fractional rows of the boundary above each of the path's rows."""
    return gaussian_filter1d(path.astype(float), 1.0, mode="wrap" if grid.is_closed else "nearest") - 0.5


def count_levels(strip: Strip, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """(channels, 256) histograms of the rows from `start` to `stop` in each column."""
    return _count_levels(strip.features, strip.grid.valid, start, stop)


def sum_aligned(
    strip: Strip, origin: np.ndarray, row_count: int, start: np.ndarray, stop: np.ndarray, block_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Feature sums (blocks, rows, channels) and pixel counts by row from `origin`, within `start` and `stop`."""
    return _sum_aligned(strip.features, strip.grid.valid, origin, row_count, start, stop, block_count)


def measure_aligned(
    strip: Strip, origin: np.ndarray, row_count: int, start: np.ndarray, stop: np.ndarray, block_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """`sum_aligned` with a last channel that pearlite and pores barely change: a quantile of grey times the count."""
    sums, counts = sum_aligned(strip, origin, row_count, start, stop, block_count)
    grey = np.ascontiguousarray(strip.features[..., GREY])
    levels = _compute_matrix_levels(grey, strip.grid.valid, origin, start, stop, counts)
    return np.dstack([sums, levels * counts]), counts


@compile_kernel
def _compute_matrix_levels(
    grey: np.ndarray, valid: np.ndarray, origin: np.ndarray, start: np.ndarray, stop: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    block_count, row_count = counts.shape
    histograms = np.zeros((block_count, row_count, 256), np.uint16)
    for column in range(len(grey)):
        block, top = column * block_count // len(grey), origin[column]
        for row in range(max(start[column], top, 0), min(stop[column], top + row_count, grey.shape[1])):
            histograms[block, row - top, grey[column, row]] += valid[column, row]
    levels = np.zeros(counts.shape, np.int64)
    for block in range(block_count):
        for row in range(row_count):
            level, remaining = 256, (1 - _MATRIX_QUANTILE) * counts[block, row]
            while remaining > 0:
                level -= 1
                remaining -= histograms[block, row, level]
            levels[block, row] = level
    return levels


@compile_kernel
def _count_levels(features: np.ndarray, valid: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    counts = np.zeros((features.shape[2], 256), np.int64)
    for column in range(len(features)):
        for row in range(max(start[column], 0), min(stop[column], features.shape[1])):
            if valid[column, row]:
                for channel in range(features.shape[2]):
                    counts[channel, features[column, row, channel]] += 1
    return counts


@compile_kernel
def _compute_positive_share(
    features: np.ndarray, valid: np.ndarray, log_ratios: np.ndarray, start: np.ndarray, stop: np.ndarray
) -> float:
    positive_count = count = 0
    for column in range(len(features)):
        for row in range(max(start[column], 0), min(stop[column], features.shape[1])):
            if valid[column, row]:
                total = 0.0
                for channel in range(features.shape[2]):
                    total += log_ratios[channel, features[column, row, channel]]
                positive_count += total > 0
                count += 1
    return positive_count / max(count, 1)


@compile_kernel
def _sum_aligned(
    features: np.ndarray,
    valid: np.ndarray,
    origin: np.ndarray,
    row_count: int,
    start: np.ndarray,
    stop: np.ndarray,
    block_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    sums = np.zeros((block_count, row_count, features.shape[2]), np.int64)
    counts = np.zeros((block_count, row_count), np.int64)
    for column in range(len(features)):
        block, top = column * block_count // len(features), origin[column]
        for row in range(max(start[column], top, 0), min(stop[column], top + row_count, features.shape[1])):
            if valid[column, row]:
                counts[block, row - top] += 1
                for channel in range(features.shape[2]):
                    sums[block, row - top, channel] += features[column, row, channel]
    return sums, counts


@compile_kernel
def _find_best_path(
    features: np.ndarray,
    valid: np.ndarray,
    log_ratios: np.ndarray,
    limits: np.ndarray,
    edge_weights: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    neighbours: np.ndarray,
    roughness_cost: float,
    exponent: int,
) -> np.ndarray:
    """Viterbi's algorithm over rows `low` to `high`, with `roughness_cost` for each row of movement.

    The edges of the (2, columns) `neighbours` count little, or a faint interface would fall onto a strong one.
    """
    column_count, row_count, channel_count = features.shape
    top, size = low.min(), high.max() - low.min() + 1
    totals, sources = np.zeros(size), np.empty((column_count, size), np.int32)
    for column in range(column_count):
        source = sources[column]
        for index in range(size):
            source[index] = index
            if index and totals[index - 1] + roughness_cost < totals[index]:
                totals[index], source[index] = totals[index - 1] + roughness_cost, source[index - 1]
        for index in range(size - 2, -1, -1):
            if totals[index + 1] + roughness_cost < totals[index]:
                totals[index], source[index] = totals[index + 1] + roughness_cost, source[index + 1]
        totals[: low[column] - top] = np.inf
        totals[high[column] - top + 1 :] = np.inf
        cost = 0.0
        for row in range(low[column], high[column] + 1):
            totals[row - top] += cost
            if not (2 <= row < row_count - 1 and valid[column, row]):
                continue
            log_ratio, edge = 0.0, 0.0
            for channel in range(channel_count):
                values = features[column, :, channel]
                log_ratio += log_ratios[channel, values[row]]
                rise = float(values[row]) + float(values[row + 1]) - float(values[row - 1]) - float(values[row - 2])
                edge += edge_weights[channel] * rise / 2
            if valid[column, row - 2] and valid[column, row + 1]:
                is_own = neighbours[0, column] + 2 < row < neighbours[1, column] - 2
                totals[row - top] -= EDGE_WEIGHT * min(max(edge, 0.0), 1.5 if is_own else 0.75)
            # Cubing mutes weak evidence, such as ferrite that is as bright as the coating above it.
            log_ratio = min(max(log_ratio, limits[0]), limits[1])
            cost += log_ratio**3 / MAX_LOG_RATIO**2 if exponent == 3 else log_ratio
    path = np.empty(column_count, np.int64)
    index = int(totals.argmin())
    for column in range(column_count - 1, -1, -1):
        path[column] = top + index
        index = sources[column, index]
    return path
