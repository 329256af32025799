"""The illumination that all tiles share, and each tile's exposure, from the brightness ratios in their overlaps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from scipy.sparse import block_diag, coo_array, eye_array, hstack
from scipy.sparse.linalg import spsolve

from nital.composite.inputs import Frame
from nital.composite.layout import list_overlapping_pairs
from nital.composite.matching import get_overlap
from nital.parallel import map_in_threads

_CELLS_PER_SIDE = 12, 3  # along and across an overlap
# Dark cells are mostly offset and noise, so a ratio there says little.
_MIN_BRIGHTNESS_SHARE = 0.2
# The powers of x and y in the logarithm of the illumination.
_TERM_POWERS = (1, 0), (0, 1), (2, 0), (0, 2), (1, 1), (3, 0), (0, 3), (2, 1), (1, 2), (4, 0), (0, 4), (2, 2)
# Priors, as the ratio of a cell's error to each term's expected size. An overlap cannot tell a linear ramp in the
# illumination from exposures that rise across the mosaic; these priors prefer the ramp.
_SHADING_PRIORS = np.array([0.02] * 4 + [0.15] * 8)
_EXPOSURE_PRIOR = 0.3
_CELL_ERROR = 0.015
_GRID_SIDE = 33


@dataclass(frozen=True, eq=False)
class Shading:
    """Natural logarithms of brightness, with one column for each channel. The brightest point of the field is 0."""

    field: np.ndarray
    """(grid rows, grid columns, channels), from corner to corner of a tile."""
    exposures: np.ndarray

    def compute_gain(self, index: int, size: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """float32 factors for the part from `start` to `stop` (x, y) of tile `index`, whose whole `size` is given."""
        gains, step = np.exp(-self.field - self.exposures[index]).astype(np.float32), (_GRID_SIDE - 1) / size
        transform, flags = np.c_[np.diag(step), step * (start + 0.5)], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(gains, transform, (stop - start).tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def fit_shading(frames: Sequence[Frame], positions: np.ndarray, is_colour: bool) -> Shading:
    def sample_pair(pair: tuple[int, int]) -> np.ndarray:
        return _sample_overlap(frames, pair, np.rint(positions[pair[1]] - positions[pair[0]]), is_colour)

    channel_count, term_count = 3 if is_colour else 1, len(_SHADING_PRIORS)
    samples = list(map_in_threads(sample_pair, list_overlapping_pairs(frames, positions)))
    cells = np.concatenate([np.empty((0, 2, 3 + channel_count)), *samples])
    means = np.array(list(map_in_threads(partial(_sample_tile, is_colour), frames)))
    min_brightness = max(1e-9, _MIN_BRIGHTNESS_SHARE * float(np.quantile(means, 0.75)))
    cells = cells[cells[..., 3:].mean(axis=2).min(axis=1) > min_brightness]
    ratios = -np.diff(np.log(cells[..., 3:].clip(1e-9)), axis=1)[:, 0]
    terms = _compute_terms(cells[:, 0, 1], cells[:, 0, 2]) - _compute_terms(cells[:, 1, 1], cells[:, 1, 2])
    entries = np.tile([1.0, -1.0], len(cells)), (np.arange(len(cells)).repeat(2), cells[..., 0].astype(int).ravel())
    design = hstack([coo_array(terms), coo_array(entries, shape=(len(cells), len(frames)))]).tocsr()

    extents = np.ptp(positions, axis=0) / np.median([frame.size for frame in frames], axis=0)
    profile_terms, profiles = _build_profile_equations(means, min_brightness, extents)
    shading_prior = np.diag(_SHADING_PRIORS**2) + profile_terms.T @ profile_terms
    prior = block_diag([coo_array(shading_prior), _EXPOSURE_PRIOR**2 * eye_array(len(frames))])
    prior_target = np.pad(profile_terms.T @ profiles, ((0, len(frames)), (0, 0)))
    weights = np.ones(len(cells))
    for _ in range(4):
        weighted = design.T.multiply(weights)
        solution = spsolve((weighted @ design + prior).tocsc(), weighted @ ratios + prior_target)
        solution = solution.reshape(-1, channel_count)
        weights = 1 / (1 + ((design @ solution - ratios) ** 2).mean(axis=1) / _CELL_ERROR**2)
    field = _compute_terms(*np.meshgrid(*[np.linspace(0, 1, _GRID_SIDE)] * 2)) @ solution[:term_count]
    return Shading(field - field.reshape(-1, channel_count)[field.sum(axis=2).argmax()], solution[term_count:])


def _compute_terms(x_share: np.ndarray, y_share: np.ndarray) -> np.ndarray:
    x, y = 2 * x_share - 1, 2 * y_share - 1
    return np.stack([x**i * y**j for i, j in _TERM_POWERS], axis=-1)


def _sample_tile(is_colour: bool, frame: Frame) -> np.ndarray:
    """Mean values as (cell rows, cell columns, channels); 0 in cells with excluded pixels."""
    window, size = (slice(None, None, max(1, min(frame.shape) // 200)),) * 2, (_CELLS_PER_SIDE[0],) * 2
    means = cv2.resize(frame.read_pixels(window, is_colour).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    if (valid := frame.read_valid(window)) is not None:
        means[cv2.resize(valid.astype(np.float32), size, interpolation=cv2.INTER_AREA) < 0.999] = 0
    return np.atleast_3d(means)


def _build_profile_equations(
    means: np.ndarray, min_brightness: float, extents: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted terms and targets from the tiles' mean brightness steps along x and y, which overlaps cannot show.

    A step counts as far as tiles at different positions along that axis agree on it. In a single row of tiles, steps
    in y therefore count for nothing: there they are the specimen's, such as a coating or a decarburised rim.
    """
    logarithms = np.ma.array(
        np.log(means.clip(1e-9)), mask=np.broadcast_to(means.mean(-1, keepdims=True) <= min_brightness, means.shape)
    )
    centres = (np.arange(_CELLS_PER_SIDE[0]) + 0.5) / _CELLS_PER_SIDE[0]
    cell_terms, terms, targets = _compute_terms(*np.meshgrid(centres, centres)), [], []
    for axis, extent in zip((1, 0), extents, strict=True):
        steps = np.ma.diff(logarithms, axis=axis + 1).mean(axis=2 - axis)
        spread = np.hypot(steps.mean(axis=2).std(axis=0).filled(np.inf), _CELL_ERROR / 2)
        weights = (_CELL_ERROR / spread * np.sqrt(max(0, extent - 0.5)))[:, None]
        terms.append(weights * np.diff(cell_terms, axis=axis).mean(axis=1 - axis))
        targets.append(weights * steps.mean(axis=0).filled(0))
    return np.concatenate(terms), np.concatenate(targets)


def _sample_overlap(frames: Sequence[Frame], pair: tuple[int, int], shift: np.ndarray, is_colour: bool) -> np.ndarray:
    """(cells, 2, 3 + channels): for each tile its index, the cell's x and y as shares of its size, and the means."""
    windows = get_overlap(frames[pair[0]].shape, frames[pair[1]].shape, shift)
    extent = np.array([part.stop - part.start for part in windows[0][::-1]])
    if extent.min() < 4:
        return np.empty((0, 2, 6 if is_colour else 4))
    counts = np.clip(np.rint(_CELLS_PER_SIDE[0] * extent / frames[pair[0]].size), _CELLS_PER_SIDE[1], None).astype(int)
    centres = (np.dstack(np.meshgrid(*map(np.arange, counts))) + 0.5) / counts * extent
    tables, is_usable = [], np.ones(counts[::-1], bool)
    for index, window in zip(pair, windows, strict=True):
        pixels, valid = frames[index].read_pixels(window, is_colour), frames[index].read_valid(window)
        if valid is not None:
            is_usable &= cv2.resize(valid.astype(np.float32), counts, interpolation=cv2.INTER_AREA) > 0.999
        means = cv2.resize(pixels.astype(np.float32), counts, interpolation=cv2.INTER_AREA)
        shares = (centres + np.array([window[1].start, window[0].start])) / frames[index].size
        tables.append(np.dstack([np.full(counts[::-1], index), shares, means]))
    return np.stack(tables, axis=2)[is_usable]
