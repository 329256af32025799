"""The translation between two tiles: proposed from thumbnails, then verified and refined at full resolution."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import cv2
import numpy as np

from nital.cache import LRUCache
from nital.composite.inputs import Frame
from nital.image.tiles import Window

_CACHE_BYTES = 32 * 2**20
_PEAK_COUNT = 4
_MIN_PEAK_SIGMAS = 4.5
_MIN_COARSE_CORRELATION = 0.3
_MIN_CORRELATION = 0.25
# The standard score of the correlation over blocks. A single pore or edge that happens to fit scores about 2.
_MIN_SIGNIFICANCE, _MIN_PREDICTED_SIGNIFICANCE = 5.0, 3.0
# Parallel lines fix one axis only. This is the least ratio of the peak's two principal curvatures.
_MIN_ISOTROPY = 0.03
_AMBIGUOUS_CORRELATION_RATIO = 0.85
_MIN_OVERLAP_PX = 12
_MAX_PATCH_PX = 1024


@dataclass(frozen=True, eq=False)
class Match:
    """`shift` is the x and y of tile `second` relative to tile `first`."""

    first: int
    second: int
    shift: np.ndarray
    weight: float
    correlation: float = 0


def get_overlap(shape: Sequence[int], other_shape: Sequence[int], shift: np.ndarray) -> tuple[Window, Window]:
    """The common area in each of two images, the second of which lies at the whole-pixel `shift`."""
    x, y = map(int, shift)
    top, left = max(0, y), max(0, x)
    bottom, right = max(top, min(shape[0], other_shape[0] + y)), max(left, min(shape[1], other_shape[1] + x))
    return (slice(top, bottom), slice(left, right)), (slice(top - y, bottom - y), slice(left - x, right - x))


class Matcher:
    """`thumbnail_px` is the longest side of the thumbnails."""

    def __init__(self, frames: Sequence[Frame], thumbnail_px: int) -> None:
        self.frames = frames
        largest = np.max([frame.shape for frame in frames], axis=0)
        self.factor = -(-int(largest.max()) // thumbnail_px)
        self._spectrum_shape = np.array([cv2.getOptimalDFTSize(int(side)) for side in largest // self.factor])
        self._cache = LRUCache[tuple[np.ndarray, np.ndarray]](_CACHE_BYTES, lambda pair: 2 * pair[1].nbytes)

    def search_match(self, pair: tuple[int, int], distance_px: float | None = None) -> Match | None:
        """The one shift that fits, if there is one. `distance_px` is the length of the stage's move."""
        tolerance_px = 0.05 * max(self.frames[pair[0]].shape)
        candidates = sorted(self._iter_candidates(*pair), key=lambda one: -one[0])
        shifts = [one for _, one in candidates if abs(np.hypot(*one) - (distance_px or np.hypot(*one))) < tolerance_px]
        found = [self._refine_shift(pair, shift, self.factor + 2, _MIN_SIGNIFICANCE) for shift in shifts[:_PEAK_COUNT]]
        matches = sorted(filter(None, found), key=lambda match: -match.correlation)
        rivals = [
            one.shift for one in matches if one.correlation > _AMBIGUOUS_CORRELATION_RATIO * matches[0].correlation
        ]
        return matches[0] if matches and np.ptp(rivals, axis=0).max() <= 2 else None

    def verify_match(self, pair: tuple[int, int], shift: np.ndarray) -> Match | None:
        """The fit near a `shift` that other matches predict."""
        return self._refine_shift(pair, np.rint(shift).astype(int), 2 * self.factor + 4, _MIN_PREDICTED_SIGNIFICANCE)

    def get_thumbnail(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The band-passed thumbnail and its whitened spectrum."""
        return self._cache.get(index, partial(self._compute_thumbnail, self.frames[index]))

    def _compute_thumbnail(self, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = np.maximum(np.array(frame.shape) // self.factor, 1)
        if (path := frame.path.with_suffix(f".{self.factor}")).exists():
            stored = np.split(np.fromfile(path, np.float32), [rows * columns])
            return stored[0].reshape(rows, columns), stored[1].reshape(self._spectrum_shape)
        window = slice(rows * self.factor), slice(columns * self.factor)
        grey, valid = cv2.resize(frame.read_grey(window), (columns, rows), interpolation=cv2.INTER_AREA), None
        if (mask := frame.read_valid(window)) is not None:
            valid = cv2.resize(mask.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA) > 0.99
        detail = _extract_detail(grey, valid, 0.5)
        padded = np.pad(detail, [(0, int(side)) for side in self._spectrum_shape - detail.shape])
        spectrum = cv2.dft(padded)
        # Partial whitening. In OpenCV's packed layout the imaginary parts of `power` are 0, and must stay so.
        power = cv2.mulSpectrums(spectrum, spectrum, 0, conjB=True)
        spectrum = cv2.mulSpectrums(spectrum, np.where(power > 0, np.maximum(power, 1e-12) ** -0.35, power), 0)
        np.concatenate([detail, spectrum], axis=None, dtype=np.float32).tofile(path)
        return detail, spectrum

    def _iter_candidates(self, first: int, second: int) -> Iterator[tuple[float, np.ndarray]]:
        """Scores and full-resolution shifts. Each peak of the circular correlation stands for four shifts."""
        (detail, spectrum), (other_detail, other_spectrum) = self.get_thumbnail(first), self.get_thumbnail(second)
        surface = cv2.idft(cv2.mulSpectrums(spectrum, other_spectrum, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
        (rows, columns), threshold = surface.shape, _MIN_PEAK_SIGMAS * cv2.norm(surface) / np.sqrt(surface.size)
        if surface.max() <= threshold:
            return
        is_peak = (surface > threshold) & (surface == cv2.dilate(surface, np.ones((5, 5), np.uint8)))
        is_peak[np.ix_(range(-2, 3), range(-2, 3))] = False  # dust and sensor patterns correlate at no shift
        peaks = np.flatnonzero(is_peak)
        for peak in peaks[np.argsort(-surface.flat[peaks])[:_PEAK_COUNT]]:
            y, x = divmod(peak, columns)
            for shift in map(np.array, product((x, x - columns), (y, y - rows))):
                window, other_window = get_overlap(detail.shape, other_detail.shape, shift)
                part, other_part = detail[window], other_detail[other_window]
                if min(part.shape) >= 3 and (correlation := _correlate(part, other_part)) > _MIN_COARSE_CORRELATION:
                    yield correlation * np.sqrt(part.size), shift * self.factor

    def _refine_shift(self, pair: tuple[int, int], shift: np.ndarray, radius: int, min_score: float) -> Match | None:
        frames = [self.frames[index] for index in pair]
        windows = [_limit_window(window) for window in get_overlap(frames[0].shape, frames[1].shape, shift)]
        if (side := min(part.stop - part.start for part in windows[0])) < _MIN_OVERLAP_PX:
            return None
        sigma, radius = max(0.8, self.factor / 6), min(radius, side // 2)
        patch, other_patch = (
            _extract_detail(frame.read_grey(window), frame.read_valid(window), sigma)
            for frame, window in zip(frames, windows, strict=True)
        )
        surface = cv2.matchTemplate(np.pad(patch, radius), other_patch, cv2.TM_CCORR)
        x, y = cv2.minMaxLoc(surface)[3]
        if not (0 < x < 2 * radius and 0 < y < 2 * radius):
            return None
        offset = np.array([x, y]) - radius
        window, other_window = get_overlap(patch.shape, patch.shape, offset)
        correlation = _correlate(patch[window], other_patch[other_window])
        score = _compute_block_score(patch[window] * other_patch[other_window], round(10 * sigma))
        # The sums cover less area at a larger offset, which would pull the peak inwards.
        area = np.outer(*(patch.shape[axis] - np.abs(offset[1 - axis] + np.arange(-1, 2)) for axis in (0, 1)))
        fraction = _locate_peak(surface[y - 1 : y + 2, x - 1 : x + 2] / area)
        if fraction is None or correlation < _MIN_CORRELATION or score < min_score:
            return None
        return Match(*pair, shift + offset + fraction, score * correlation, correlation)


def _limit_window(window: Window) -> Window:
    margins = (max(0, part.stop - part.start - _MAX_PATCH_PX) // 2 for part in window)
    rows, columns = (slice(part.start + one, part.stop - one) for part, one in zip(window, margins, strict=True))
    return rows, columns


def _extract_detail(grey: np.ndarray, valid: np.ndarray | None, sigma: float) -> np.ndarray:
    """Band-passed, with its contrast levelled so that one strong edge does not outweigh the texture."""
    box = (2 * round(4 * sigma + 1) + 1,) * 2
    detail = cv2.GaussianBlur(grey, (0, 0), sigma) - cv2.blur(grey, box)
    if valid is not None:
        detail *= cv2.erode(valid.view(np.uint8), np.ones(box, np.uint8))
    energy = cv2.sqrBoxFilter(detail, cv2.CV_32F, (3 * box[0],) * 2)
    return detail / np.sqrt(np.abs(energy) + np.float32(0.3 * energy.mean() + 1e-12))


def _correlate(first: np.ndarray, second: np.ndarray) -> float:
    return float(cv2.sumElems(first * second)[0] / (cv2.norm(first) * cv2.norm(second) + 1e-12))


def _compute_block_score(products: np.ndarray, block_px: int) -> float:
    size = max(1, products.shape[1] // block_px), max(1, products.shape[0] // block_px)
    blocks = cv2.resize(products, size, interpolation=cv2.INTER_AREA)
    return float(blocks.sum() / (cv2.norm(blocks) + 1e-12))


def _locate_peak(values: np.ndarray) -> np.ndarray | None:
    """The offset of the maximum of a quadratic through 3 x 3 `values`; None for a ridge."""
    mixed = (values[0, 0] + values[2, 2] - values[0, 2] - values[2, 0]) / 4
    curvature = -np.array([[np.diff(values[1], 2)[0], mixed], [mixed, np.diff(values[:, 1], 2)[0]]])
    low, high = np.linalg.eigvalsh(curvature)
    if low <= _MIN_ISOTROPY * high:
        return None
    return np.linalg.solve(curvature, [values[1, 2] - values[1, 0], values[2, 1] - values[0, 1]]).clip(-2, 2) / 2
