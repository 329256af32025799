"""The hybrid method's classifier, one hidden layer, applied to every pixel of a feature stack.

Its first layer is linear, so coarse features are projected on their own grid and only the result is enlarged.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from nital.image.tiles import Window
from nital.kernels import compile_vector_kernel
from nital.segmentation.hybrid.features import FeatureStack

_CHUNK_SIZE = 512


@dataclass(frozen=True, eq=False)
class Head:
    """float32 (features, hidden), (hidden,), (hidden, classes), (classes,) and (classes,)."""

    hidden_weights: np.ndarray
    hidden_bias: np.ndarray
    class_weights: np.ndarray
    class_bias: np.ndarray
    class_priors: np.ndarray

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        """(..., classes) from (..., features)."""
        hidden = features @ self.hidden_weights
        hidden += self.hidden_bias
        return np.maximum(hidden, 0, out=hidden) @ self.class_weights + self.class_bias

    def compute_logit_maps(self, stack: FeatureStack, window: Window) -> np.ndarray:
        """(classes, rows, columns) over a window of the stack that starts on a multiple of 4."""
        fine, quarter, eighth = stack.grids
        weights = np.split(self.hidden_weights, np.cumsum([len(fine), len(quarter)]))
        hidden = np.empty((len(self.hidden_bias), *eighth.shape[1:]), np.float32)
        hidden[:] = self.hidden_bias[:, None, None]
        _project_planes(eighth.reshape(len(eighth), -1), weights[2], hidden.reshape(len(hidden), -1))
        hidden = np.stack([cv2.resize(plane, None, fx=2, fy=2) for plane in hidden])
        _project_planes(quarter.reshape(len(quarter), -1), weights[1], hidden.reshape(len(hidden), -1))
        rows, columns = window
        logits = np.empty((len(self.class_bias), rows.stop - rows.start, columns.stop - columns.start), np.float32)
        logits[:] = self.class_bias[:, None, None]
        hidden = np.pad(hidden, ((0, 0), (1, 1), (1, 1)), "edge")
        _compute_output_logits(fine, hidden, weights[0], self.class_weights, rows.start, columns.start, logits)
        return logits


def average_heads(heads: Sequence[Head]) -> Head:
    """One head whose logits are the mean of theirs."""
    return Head(
        np.hstack([head.hidden_weights for head in heads]),
        np.hstack([head.hidden_bias for head in heads]),
        np.vstack([head.class_weights for head in heads]) / len(heads),
        np.mean([head.class_bias for head in heads], 0),
        np.mean([head.class_priors for head in heads], 0),
    )


@compile_vector_kernel
def _add_weighted_planes(
    planes: np.ndarray, start: int, weights: np.ndarray, totals: np.ndarray, total_start: int, length: int
) -> None:
    """Add `weights.T @ planes[:, start:]` to `totals[:, total_start:]`, over `length` columns.

    A pass takes four planes into two totals, since loads and stores cost more than the arithmetic.
    """
    blocked_planes, blocked_totals = len(planes) // 4 * 4, len(totals) // 2 * 2
    for f in range(0, blocked_planes, 4):
        a, b, c, d = planes[f, start:], planes[f + 1, start:], planes[f + 2, start:], planes[f + 3, start:]
        for t in range(0, blocked_totals, 2):
            first, second = totals[t, total_start:], totals[t + 1, total_start:]
            ua, ub, uc, ud = weights[f, t], weights[f + 1, t], weights[f + 2, t], weights[f + 3, t]
            va, vb, vc, vd = weights[f, t + 1], weights[f + 1, t + 1], weights[f + 2, t + 1], weights[f + 3, t + 1]
            for x in range(length):
                xa, xb, xc, xd = a[x], b[x], c[x], d[x]
                first[x] += ua * xa + ub * xb + uc * xc + ud * xd
                second[x] += va * xa + vb * xb + vc * xc + vd * xd
    for t in range(len(totals)):
        total = totals[t, total_start:]
        for f in range(blocked_planes if t < blocked_totals else 0, len(planes)):
            plane, weight = planes[f, start:], weights[f, t]
            for x in range(length):
                total[x] += weight * plane[x]


@compile_vector_kernel
def _project_planes(planes: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, planes.shape[1], _CHUNK_SIZE):
        _add_weighted_planes(planes, start, weights, out, start, min(_CHUNK_SIZE, planes.shape[1] - start))


@compile_vector_kernel
def _compute_output_logits(
    fine: np.ndarray,
    coarse: np.ndarray,
    fine_weights: np.ndarray,
    class_weights: np.ndarray,
    top: int,
    left: int,
    logits: np.ndarray,
) -> None:
    """`coarse` is the hidden layer's input so far, at stride 4 with a border of one cell."""
    planes, outputs = fine.reshape(len(fine), -1), logits.reshape(len(logits), -1)
    hidden, line = np.empty((len(coarse), 2 * _CHUNK_SIZE), np.float32), np.empty(_CHUNK_SIZE // 2 + 2, np.float32)
    near, far = np.float32(0.125), np.float32(0.375)
    for y in range(logits.shape[1]):
        cell_row, down = (top + y + 2) // 4, np.float32((top + y + 2) % 4 * 0.25 + 0.125)
        for start in range(0, logits.shape[2], 2 * _CHUNK_SIZE):
            length = min(2 * _CHUNK_SIZE, logits.shape[2] - start)
            cells, first = (length + 3) // 4, (left + start) // 4
            for unit in range(len(coarse)):
                above, below, total = coarse[unit, cell_row, first:], coarse[unit, cell_row + 1, first:], hidden[unit]
                for x in range(cells + 2):
                    line[x] = above[x] + down * (below[x] - above[x])
                for x in range(cells):
                    middle = line[x + 1]
                    before, after = line[x] - middle, line[x + 2] - middle
                    total[4 * x], total[4 * x + 1] = middle + far * before, middle + near * before
                    total[4 * x + 2], total[4 * x + 3] = middle + near * after, middle + far * after
            offset, zero = (top + y) * fine.shape[2] + left + start, np.int64(0)
            _add_weighted_planes(planes, offset, fine_weights, hidden, zero, length)
            for total in hidden:
                for x in range(length):  # ReLU without a masked store
                    total[x] = np.float32(0.5) * (total[x] + abs(total[x]))
            _add_weighted_planes(hidden, zero, class_weights, outputs, y * logits.shape[2] + start, length)
