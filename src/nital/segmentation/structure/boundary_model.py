"""Inference for boundary networks, which have no classes. The answers of models that hold one must not change."""

from dataclasses import dataclass
from fractions import Fraction

import cv2
import numpy as np

from nital.image.masks import open_mask
from nital.image.micrograph import Micrograph, to_rgb
from nital.image.resampling import resample_image, round_zoom
from nital.image.tiles import Tile, Window, add_margin, get_window_shape, split_tiles
from nital.learning.activations import sigmoid
from nital.networks.inputs import Levels
from nital.networks.runtime import Network
from nital.networks.shipped import STRIDE
from nital.parallel import map_in_threads, run_in_threads
from nital.segmentation.structure.inference import compute_boundary_strength, predict_maps
from nital.segmentation.structure.survey import get_valid_frame, spread_windows

_WORKING_INTERCEPT_PX = 27
_MAX_ZOOM = 2
_MIN_SIDE_PX = 96
_ZOOM_TOLERANCE = 0.4  # octaves between a trial zoom and the zoom that it suggests
_REJECT_CONFIDENCE, _MIN_CONFIDENCE, _HIGH_CONFIDENCE = 0.25, 0.9, 0.98
_DARK_BRIGHTNESS = 0.5  # relative to the grains
_TILE_PX, _CONTEXT_PX = 640, 48


@dataclass(frozen=True)
class WorkingScale:
    zoom: Fraction
    intercept_px: float
    confidence: float
    levels: Levels

    @property
    def has_grains(self) -> bool:
        return self.confidence > _MIN_CONFIDENCE


def find_working_scale(image: Micrograph, network: Network) -> WorkingScale:
    """Estimate the grain size, zoom to suit, and repeat. Without grains, try other zooms."""
    scales: dict[Fraction, WorkingScale] = {}
    for start in (1 / 2 if min(image.shape) >= 600 else 1, 1 / 6, 1, 1 / 16):
        zoom = _limit_zoom(image, start)
        for _ in range(4):
            scale = scales[zoom] = scales.get(zoom) or _estimate_scale(image, zoom, network)
            target_zoom = _limit_zoom(image, _WORKING_INTERCEPT_PX / scale.intercept_px)
            if not _needs_other_zoom(image, zoom, scale.intercept_px) or scale.confidence < _REJECT_CONFIDENCE:
                break
            zoom = target_zoom
        if scale.has_grains:
            zoom = Fraction(1) if 1 < target_zoom < 1.3 else target_zoom
            return WorkingScale(zoom, scale.intercept_px, scale.confidence, scale.levels)
    return max(scales.values(), key=lambda scale: (not scale.has_grains, scale.confidence))


def _limit_zoom(image: Micrograph, zoom: float) -> Fraction:
    return round_zoom(float(np.clip(zoom, max(min(1, _MIN_SIDE_PX / min(image.shape)), 1 / 32), _MAX_ZOOM)))


def _needs_other_zoom(image: Micrograph, zoom: Fraction, intercept_px: float) -> bool:
    return bool(abs(np.log2(float(_limit_zoom(image, _WORKING_INTERCEPT_PX / intercept_px) / zoom))) >= _ZOOM_TOLERANCE)


def _estimate_scale(image: Micrograph, zoom: Fraction, network: Network) -> WorkingScale:
    """From a few windows spread over the image, weighted towards those that show grains."""
    view = resample_image(image, zoom)

    def evaluate_window(window: Window) -> list[float] | None:
        part = view.read_window(window)
        valid = part.get_valid_mask() & ~_mark_wide_dark_areas(part)
        if np.count_nonzero(valid) < 256:
            return None
        values = to_rgb(part.to_float())
        levels = Levels.of(values, valid)
        survey = network.run("survey", levels.build_input(values, valid))
        weights = cv2.resize(valid.astype(np.float32), survey.shape[:0:-1], interpolation=cv2.INTER_AREA) + 1e-6
        log_intercept, logit = (survey * weights).sum((1, 2)) / weights.sum()
        return [float(sigmoid(logit)), valid.mean() ** 2, float(log_intercept + 5), levels.spread, *levels.mean]

    def are_conclusive(rows: list[list[float] | None]) -> bool:
        if None in rows:
            return False
        confidence, area, log_intercepts, *_ = np.array(rows).T
        is_one_size = confidence.min() > _HIGH_CONFIDENCE and np.ptp(log_intercepts) < _ZOOM_TOLERANCE
        is_out_of_range = (
            confidence.min() > _MIN_CONFIDENCE
            and len(set(log_intercepts > np.log2(_WORKING_INTERCEPT_PX))) == 1
            and all(_needs_other_zoom(image, zoom, 2**log_intercept / zoom) for log_intercept in log_intercepts)
        )
        return bool(area.min() > 0.8 and (is_one_size or is_out_of_range))

    frame = get_valid_frame(image)
    is_cropped = isinstance(image.valid, np.ndarray) and image.valid.any()
    extents = [(int(start * zoom), int((stop - 1) * zoom) + 1) for start, stop in frame]
    windows = spread_windows(extents if is_cropped else [(0, length) for length in view.shape])
    first = np.unique(np.linspace(0, len(windows) - 1, 2 + len(windows) // 8).round().astype(int))
    rows = list(map_in_threads(evaluate_window, [windows[index] for index in first]))
    if not are_conclusive(rows):
        rows += map_in_threads(evaluate_window, [window for index, window in enumerate(windows) if index not in first])
    if not any(rows):
        return WorkingScale(zoom, _WORKING_INTERCEPT_PX, 0, Levels((0.5,), 1))
    confidence, area, *columns = np.array([row for row in rows if row]).T
    weights = area * confidence**2 + 1e-12
    interquartile = np.quantile(columns, np.linspace(0.25, 0.75, 11), 1, weights=weights, method="inverted_cdf")
    log_intercept, spread, *mean = interquartile.mean(0).tolist()
    top_third = np.argsort(-confidence * (area > area.max() / 2))[: -(-len(confidence) // 3)]
    return WorkingScale(zoom, 2**log_intercept / zoom, float(confidence[top_third].mean()), Levels(tuple(mean), spread))


def _mark_wide_dark_areas(part: Micrograph) -> np.ndarray:
    """Pores and colonies, which must not sway the scale."""
    grey, valid = part.to_grey8(), part.get_valid_mask()
    if not valid.any():
        return valid
    is_dark = (grey < _DARK_BRIGHTNESS * np.percentile(grey[valid][::7], 85)) | ~valid
    return open_mask(is_dark, 41)


def predict_strength(
    network: Network, view: Micrograph, levels: Levels, window: Window, is_mirrored: bool = False
) -> np.ndarray:
    """uint8 over `window`. With `is_mirrored`, the mean of each tile's result and its mirror image's."""
    top, left = window[0].start, window[1].start
    strength = np.empty(get_window_shape(window), np.uint8)

    def predict_tile(piece: Tile) -> None:
        rows, columns = piece.core
        core = slice(top + rows.start, top + rows.stop), slice(left + columns.start, left + columns.stop)
        tile = add_margin(core, _CONTEXT_PX, view.shape)
        part = view.read_window(tile.outer)
        maps = predict_maps(network, levels.build_input(part.to_float(), part.valid), is_mirrored)
        strength[rows, columns] = compute_boundary_strength(maps[:, *tile.inner])

    run_in_threads(predict_tile, split_tiles(strength.shape, _TILE_PX, align=STRIDE))
    return strength
