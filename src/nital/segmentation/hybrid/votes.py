"""Neighbours vote on a pixel's class, unless an edge of the image lies between them.

The votes spread by the recursive domain-transform filter (Gastal and Oliveira, 2011). Stored models depend on the
constants here.
"""

import cv2
import numpy as np

from nital.kernels import compile_vector_kernel
from nital.segmentation.logits import decode_logits

VOTE_WEIGHT = 6.0  # logits for a unanimous vote
_RANGE_PX = 150  # where the image is perfectly flat
_EDGE_COST_PX = 30  # of a step of the mean size; it grows with the step's square


def add_neighbour_votes(logits: np.ndarray, grey: np.ndarray, weight: float) -> None:
    """Add `weight` times each class's share of the votes to (classes, rows, columns) `logits`, in place."""
    steps = (cv2.filter2D(grey, -1, np.array(kernel, np.float32)) for kernel in ([[-1], [1]], [[-1, 1]]))
    down, across = (np.abs(step, out=step) for step in steps)
    mean_step = (cv2.mean(down)[0] + cv2.mean(across)[0]) / 2 + 1e-6
    for step in (down, across):
        cv2.multiply(step, step, step, -_EDGE_COST_PX / _RANGE_PX / mean_step**2)
        cv2.exp(np.maximum(step, -20, out=step) - np.float32(1 / _RANGE_PX), step)
    _spread_votes(decode_logits(logits, False)[0], down, across, np.float32(weight), logits)


@compile_vector_kernel
def _spread_votes(
    labels: np.ndarray, down: np.ndarray, across: np.ndarray, weight: np.float32, logits: np.ndarray
) -> None:
    """`down` and `across` are the fractions of a vote that pass between a pixel and the one before it."""
    class_count, row_count, column_count = logits.shape
    votes = np.zeros_like(logits)
    floor = np.float32(1e-6)  # keeps decaying votes from becoming subnormal numbers, which are slow
    for y in range(row_count):
        for x in range(column_count):
            votes[labels[y, x] - 1, y, x] = weight
        for x in range(1, column_count):
            for c in range(class_count):
                votes[c, y, x] += across[y, x] * (votes[c, y, x - 1] - votes[c, y, x]) + floor
        for x in range(column_count - 1, 0, -1):
            for c in range(class_count):
                votes[c, y, x - 1] += across[y, x] * (votes[c, y, x] - votes[c, y, x - 1])
    for c in range(class_count):
        for y in range(1, row_count):
            _blend_rows(votes[c, y], votes[c, y - 1], down[y])
        for y in range(row_count - 1, 0, -1):
            _blend_rows(votes[c, y - 1], votes[c, y], down[y])
    logits += votes


@compile_vector_kernel
def _blend_rows(row: np.ndarray, neighbour: np.ndarray, fractions: np.ndarray) -> None:
    for x in range(len(row)):
        row[x] += fractions[x] * (neighbour[x] - row[x])
