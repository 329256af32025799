"""Patches that hide an interface because they look like its other side: pearlite under oxide, filler on a coating."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.ndimage import label, median_filter

from nital.segmentation.surface.strip import GREY, TEXTURE, Strip
from nital.segmentation.surface.tracing import MAX_LOG_RATIO, compute_log_ratios, count_levels, trace_levels

MIN_PATCH_SHARE = 0.015
MAX_DEVIATION = 2.5
"""In standard deviations of the interface's own roughness."""
MAX_CHAIN_AREA = 10
"""Of the bounding box of patches that touch, in squares of one patch's extent."""
MIN_RELEASED_ROWS = 6
MIN_GREY_STEP = 20
_TREND_WINDOW_PX = 260
_SAMPLE_ROW_COUNT = 120
_MARGIN = 3


def bridge_patches(strip: Strip, path: np.ndarray, upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """`path` interpolated across its excursions into a side that has such patches elsewhere too.

    Excursions into a side without patches, or much larger than its patches, are pits or bare spots and are kept.
    """
    window = int(min(_TREND_WINDOW_PX / strip.grid.column_pitch_px, len(path) / 2)) // 2 * 2 + 1
    extents = _measure_patches(strip, path, upper, lower)
    if any(extents):
        path = _release_patches(strip, path, upper, lower, extents)
    columns, is_hidden = np.arange(len(path)), np.zeros(len(path), bool)
    bridged = path.astype(float)
    for sign, patch_rows in zip((-1, 1), extents, strict=True):
        is_known = is_hidden.copy()
        for _ in range(4 if patch_rows else 0):
            trend = median_filter(bridged, window, mode="wrap")
            if not strip.grid.is_closed:  # a patch at the frame would be the majority of a shorter window
                trend = trend[columns.clip(window // 2, len(path) - 1 - window // 2)]
            deviations = sign * (path - trend)
            # Patches distort one side only, so the other gives the roughness.
            roughness = np.quantile(-deviations[deviations <= 0], 0.8) / 1.28
            runs, run_count = label(deviations > 0.5 * roughness + 0.5)
            peaks = np.zeros(run_count + 1)
            np.maximum.at(peaks, runs, deviations)
            widths = np.bincount(runs, minlength=run_count + 1) * strip.grid.column_pitch_px / strip.grid.row_pitch_px
            is_patch = (
                (peaks > MAX_DEVIATION * roughness + 2)
                & (peaks * widths < MAX_CHAIN_AREA * patch_rows**2)
                & (widths < 5 * patch_rows)
            )
            is_hidden = is_known | (is_patch[runs] & (runs > 0))
            if is_hidden.all():
                return path
            bridged = np.interp(columns, columns[~is_hidden], path[~is_hidden])
    return np.clip(np.rint(bridged).astype(path.dtype), upper, lower)


def _release_patches(
    strip: Strip, path: np.ndarray, upper: np.ndarray, lower: np.ndarray, extents: list[float]
) -> np.ndarray:
    """`path` without its detours round patches whose median level tells them from the other side.

    Single pixels cannot: a coating's pores and noise cover the same levels, and a patch's far edge is the stronger.
    """
    top = max(0, int(path.min()) - _SAMPLE_ROW_COUNT)
    rows = slice(top, int(path.max()) + _SAMPLE_ROW_COUNT)
    grey = cv2.medianBlur(np.ascontiguousarray(strip.features[:, rows, GREY]), 7)
    band = Strip(replace(strip.grid, valid=np.ascontiguousarray(strip.grid.valid[:, rows])), grey[..., None])
    path, upper, lower = (values.clip(top, top + grey.shape[1]) - top for values in (path, upper, lower))
    for sign, extent, near, far in (1, extents[1], upper, lower), (-1, extents[0], lower, upper):
        thickness = np.minimum(np.abs(near - path), _SAMPLE_ROW_COUNT)
        if extent < MIN_RELEASED_ROWS or np.median(thickness) < 2 * MIN_RELEASED_ROWS:
            continue
        # The rows next to the path may be patches, and are left out of the plain side's histogram.
        inner = path - sign * np.minimum(thickness // 3, int(extent))
        plain = count_levels(band, *np.sort([inner, path - sign * (thickness - _MARGIN)], 0))
        patchy = count_levels(band, *np.sort([path + sign * _MARGIN, far - sign * _MARGIN], 0))
        if not (plain.any() and patchy.any()):
            continue
        log_ratios = sign * compute_log_ratios(plain / plain.sum(), patchy / patchy.sum())
        # Only the patches' levels count: a pore that looks like the other side's matrix stays in its layer.
        distances = [np.abs(np.arange(256) - _get_median_level(counts[0])) for counts in (plain, patchy)]
        log_ratios[0, distances[1] < distances[0]] = 0
        limit = path - sign * np.minimum(int(2 * extent), 3 * thickness // 4)
        released = trace_levels(band, log_ratios, *np.sort([path, limit], 0))
        runs = label(np.abs(released - path) > 1)[0]
        is_moved = np.isin(runs, runs[np.abs(released - path) >= MIN_RELEASED_ROWS])
        path = np.where(is_moved & band.grid.get_visible_mask(path), released, path)
    return path + top


def _measure_patches(strip: Strip, path: np.ndarray, upper: np.ndarray, lower: np.ndarray) -> list[float]:
    """Above and below `path`, the extent in rows of large patches that look like the other side; 0 if they are rare.

    They have a level that is likelier on that side, or a grey that is nearer to its median.
    """
    spans = [
        (np.maximum(upper + _MARGIN, path - _SAMPLE_ROW_COUNT), path - _MARGIN),
        (path + _MARGIN, np.minimum(lower - _MARGIN, path + _SAMPLE_ROW_COUNT)),
    ]
    histograms = [count_levels(strip, *span) for span in spans]
    if not all(counts.any() for counts in histograms):
        return [0, 0]
    log_ratios = compute_log_ratios(*(counts / counts.sum(1, keepdims=True) for counts in histograms))
    log_ratios[TEXTURE] = 0
    medians = [_get_median_level(counts[GREY]) for counts in histograms]
    if abs(step := medians[1] - medians[0]) > MIN_GREY_STEP:
        log_ratios[GREY] = 2 * MAX_LOG_RATIO * (np.arange(256) - sum(medians) / 2) / step
    extents, column_count = [], len(path)
    for sign, (start, stop), far in zip((1, -1), spans, (upper, lower), strict=True):
        if np.median(np.abs(far - path)) < _SAMPLE_ROW_COUNT - 1:  # a layer's pores are no guide to its outline
            extents.append(0.0)
            continue
        rows = start[:, None] + np.arange(_SAMPLE_ROW_COUNT)
        index = np.arange(column_count)[:, None], rows.clip(0, strip.grid.valid.shape[1] - 1)
        is_inside = strip.grid.valid[index] & (rows == index[1]) & (rows < stop[:, None])
        evidence = log_ratios[np.arange(len(log_ratios)), strip.features[index]].sum(2)
        is_patch = (is_inside & (sign * evidence > 0.5)).view(np.uint8)
        is_patch = cv2.morphologyEx(is_patch, cv2.MORPH_OPEN, np.ones((2, 4), np.uint8))
        _, components, stats, _ = cv2.connectedComponentsWithStats(is_patch, connectivity=4)
        # What touches the interface may be its own roughness.
        is_detached = np.ones(len(stats), bool)
        is_detached[components[(rows == (stop - 1 if sign == 1 else start + 1)[:, None])]] = is_detached[0] = False
        areas, heights = stats[is_detached, cv2.CC_STAT_AREA], stats[is_detached, cv2.CC_STAT_WIDTH]
        is_common = areas.sum() > MIN_PATCH_SHARE * is_inside.sum()
        extents.append(float(np.quantile(heights, 0.9, weights=areas, method="inverted_cdf")) if is_common else 0)
    return extents


def _get_median_level(counts: np.ndarray) -> int:
    return int(np.searchsorted(counts.cumsum(), counts.sum() / 2))
