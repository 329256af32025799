"""Fields that show the same area at a shift, found from constellations of blobs.

Each blob and its three nearest neighbours give a key that a shift and a change of lighting leave unchanged. Equal keys
propose shifts, so the work grows with the number of fields and not with its square.
"""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

THUMBNAIL_PX = 512
_SIGMA_PX, _WINDOW_PX, _MARGIN_PX = 1.5, 15, 5
_UNITS_PER_PX = 8
_KEY_CELL_PX, _TOLERANCE_PX = 3, 1.0
_MAX_KEY_PARTNERS = 12
_MIN_MATCH_COUNT, _MIN_MATCH_SHARE = 10, 0.25
_MIN_UNSHIFTED_MATCH_SHARE = 0.8  # dust on the sensor and burnt-in marks match without a shift
_COVERAGE_GRID = 100


def get_thumbnail_step(shape: tuple[int, int]) -> int:
    """A power of two, so that crops of different sizes share a scale."""
    return 1 << ((max(shape) - 1) // THUMBNAIL_PX).bit_length()


def shrink_grey(grey: np.ndarray, step: int) -> np.ndarray:
    rows, columns = (max(1, length // step) for length in grey.shape)
    return cv2.resize(grey[: rows * step, : columns * step], (columns, rows), interpolation=cv2.INTER_AREA)


def compute_blob_response(thumbnail: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """A difference of Gaussians; 0 near the frame and near invalid pixels."""
    fine, coarse = (cv2.GaussianBlur(thumbnail, (0, 0), sigma) for sigma in (_SIGMA_PX, 2 * _SIGMA_PX))
    kernel = np.ones((2 * _MARGIN_PX + 1,) * 2, np.uint8)
    return (fine - coarse) * cv2.erode(valid, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=0)


def encode_landmarks(response: np.ndarray, step: int) -> str:
    """The blobs as rows of (step, x, y, polarity) in base64. Several scales are joined by spaces."""
    strength = np.abs(response)
    is_peak = (strength == cv2.dilate(strength, np.ones((_WINDOW_PX,) * 2, np.uint8))) & (strength > 1e-2)
    rows, columns = np.divmod(np.flatnonzero(is_peak), strength.shape[1])
    if len(rows) > 4 * strength.size / _WINDOW_PX**2:  # ties along the edges of a drawing
        return ""
    points = []
    for position, (down, right) in (columns, (0, 1)), (rows, (1, 0)):
        before, peak, after = (strength[rows + sign * down, columns + sign * right] for sign in (-1, 0, 1))
        points.append(_UNITS_PER_PX * (position + (after - before) / (2 * (2 * peak - before - after) + 1e-6)))
    landmarks = np.column_stack([np.full(len(rows), step), *points, response[rows, columns] > 0])
    return base64.b64encode(landmarks.round().astype("<u2").tobytes()).decode()


def find_shifts(landmarks: Sequence[str]) -> dict[tuple[int, int], np.ndarray]:
    """By pair of indices, the (x, y) in pixels of the second field's origin within the first field."""
    by_step: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for index, text in enumerate(landmarks):
        for part in text.split():
            rows = np.frombuffer(base64.b64decode(part), "<u2").reshape(-1, 4)
            if len(rows) >= _MIN_MATCH_COUNT:
                by_step[int(rows[0, 0])][index] = rows[:, 1:] / [_UNITS_PER_PX, _UNITS_PER_PX, 1]
    shifts: dict[tuple[int, int], np.ndarray] = {}
    for step, blobs in sorted(by_step.items()) if len(landmarks) > 1 else ():
        for (first, second), proposals in _propose_shifts(blobs):
            if (first, second) not in shifts:
                shift = _confirm_shift(blobs[first], blobs[second], proposals)
                shifts |= {} if shift is None else {(first, second): step * shift}
    return shifts


def _compute_keys(blobs: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    neighbours = KDTree(blobs[:, :2]).query(blobs[:, :2], k=[2, 3, 4])[1]
    keys = blobs[:, 2].astype(np.int64)
    for neighbour in neighbours.T:
        cells = np.floor((blobs[neighbour, :2] - blobs[:, :2]) / _KEY_CELL_PX + 0.25).astype(np.int64) % 64
        keys = keys << 13 | cells[:, 0] << 7 | cells[:, 1] << 1 | blobs[neighbour, 2].astype(np.int64)
    return keys


def _propose_shifts(blobs: dict[int, np.ndarray]) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
    """Pairs of fields that share two keys or more, with the shift that each shared key implies."""
    keys_by_field = {index: _compute_keys(one) for index, one in blobs.items()}
    # A regular pattern repeats its keys, and fits at many shifts.
    blobs = {index: blobs[index] for index, own in keys_by_field.items() if len(np.unique(own)) > 0.9 * len(own)}
    if len(blobs) < 2:
        return
    keys = np.concatenate([keys_by_field[index] for index in blobs])
    owners = np.repeat(list(blobs), [len(one) for one in blobs.values()])
    order = np.argsort(keys, kind="stable")
    keys, owners, points = keys[order], owners[order], np.concatenate(list(blobs.values()))[order, :2]
    partners = []
    for gap in range(1, _MAX_KEY_PARTNERS + 1):
        starts = np.flatnonzero((keys[gap:] == keys[:-gap]) & (owners[gap:] != owners[:-gap]))
        partners.append(np.stack([starts, starts + gap]))
    first, second = np.concatenate(partners, axis=1)
    shifts = points[first] - points[second]
    cells = np.floor(shifts / 8 + 0.5).astype(np.int64) % 256
    votes = (owners[first] << 20 | owners[second]) << 16 | cells[:, 0] << 8 | cells[:, 1]
    order = np.argsort(votes)
    votes, shifts = votes[order], shifts[order]
    for pair in np.unique(votes[1:][votes[1:] == votes[:-1]] >> 16).tolist():
        yield divmod(pair, 1 << 20), shifts[slice(*np.searchsorted(votes, [pair << 16, pair + 1 << 16]))][:500]


def _confirm_shift(first: np.ndarray, second: np.ndarray, proposals: np.ndarray) -> np.ndarray | None:
    """The best supported shift, if enough of the blobs in the shared area then coincide."""
    is_near = np.abs(proposals - proposals[:, None]).max(axis=2) <= _TOLERANCE_PX
    support = is_near.sum(axis=1)
    is_best = is_near[support.argmax()]
    if support[~is_best].max(initial=0) > max(1, support.max() / 2):
        return None
    shift = np.median(proposals[is_best], axis=0)
    fixed, moved = first[:, :2], second[:, :2] + shift
    low, high = np.maximum(fixed.min(0), moved.min(0)), np.minimum(fixed.max(0), moved.max(0))
    fixed, moved = (points[((points >= low - 1) & (points <= high + 1)).all(1)] for points in (fixed, moved))
    match_count = (np.abs(fixed - moved[:, None]).max(axis=2) <= _TOLERANCE_PX).any(axis=1).sum()
    share = _MIN_MATCH_SHARE if np.abs(shift).max() > _TOLERANCE_PX else _MIN_UNSHIFTED_MATCH_SHARE
    return shift if match_count >= max(_MIN_MATCH_COUNT, share * max(len(fixed), len(moved))) else None


def compute_weights(sizes: Sequence[tuple[int, int]], shifts: dict[tuple[int, int], np.ndarray]) -> list[float]:
    """The share of each field that counts, if an area is split among the fields that show it. Sizes are (x, y)."""
    covers = defaultdict(list)
    for (first, second), shift in shifts.items():
        covers[first].append((shift, shift + sizes[second]))
        covers[second].append((-shift, sizes[first] - shift))
    weights = [1.0] * len(sizes)
    for index, boxes in covers.items():
        multiplicity = np.ones((_COVERAGE_GRID, _COVERAGE_GRID))
        for box in boxes:
            (left, top), (right, bottom) = (_COVERAGE_GRID * np.array(box) / sizes[index]).round().clip(0).astype(int)
            multiplicity[top:bottom, left:right] += 1
        weights[index] = float(np.mean(1 / multiplicity))
    return weights
