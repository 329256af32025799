"""Where indents may lie: outline templates of every size and angle, matched to the directions of the gradient."""

from collections.abc import Iterator
from functools import cache

import cv2
import numpy as np

from nital.analyses.hardness.indent import IndentShape, build_regular_tips
from nital.analyses.hardness.pyramid import Pyramid
from nital.kernels import compile_kernel, compile_vector_kernel

_DIRECTION_COUNT = 18
_SAMPLES_PER_SIDE = 5
# Half-diagonals of the templates, in pixels of the level that is searched. Each set spans an octave.
_RADII = {"vickers": (7.0, 8.3, 9.9, 11.8), "knoop": (10.0, 12.0, 14.3, 17.0), "brinell": (6.0, 7.1, 8.5, 10.1)}
_ANGLES_DEG = {"vickers": range(5, 95, 10), "knoop": range(0, 180, 10), "brinell": range(1)}
_MIN_SCORE = 0.3
_MAX_COUNT_PER_LEVEL = 500


def iter_proposals(pyramid: Pyramid, shape: IndentShape, min_diagonal_px: float) -> Iterator[tuple[float, np.ndarray]]:
    """Scores up to 1, each with its tips."""
    poses, offsets = _build_templates(shape)
    margin = int(np.abs(offsets[..., :2]).max())
    for index, level in enumerate(pyramid.levels):
        if 2 * _RADII[shape][-1] * 2**index < min_diagonal_px:
            continue
        responses = _compute_responses(*_compute_gradients(level), margin)
        scores, best = _match_templates(
            responses, offsets + np.array([margin, margin, 0], np.int32), *level.shape, shape == "vickers"
        )
        y, x = np.nonzero((scores >= _MIN_SCORE) & (scores == cv2.dilate(scores, np.ones((7, 7), np.uint8))))
        for peak in np.argsort(-scores[y, x])[:_MAX_COUNT_PER_LEVEL]:
            point = y[peak], x[peak]
            yield float(scores[point]), build_regular_tips(shape, np.array(point[::-1]), *poses[best[point]]) * 2**index


def _compute_gradients(level: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradient, and the magnitude that counts as a full edge: a faint one does where its surroundings are flat."""
    dx, dy = (cv2.Scharr(level, -1, *order, scale=1 / 32) for order in ((1, 0), (0, 1)))
    magnitude = cv2.magnitude(dx, dy)
    return dx, dy, magnitude + 0.5 * cv2.blur(magnitude, (15, 15)) + 0.3


@cache
def _build_templates(shape: IndentShape) -> tuple[list[tuple[float, float]], np.ndarray]:
    """Angles and radii, and (templates, 4 sides, samples, 3): x, y and the index of the outward direction."""
    poses = [(np.radians(angle), radius) for radius in _RADII[shape] for angle in _ANGLES_DEG[shape]]
    shares, templates = (np.arange(_SAMPLES_PER_SIDE) + 0.5) / _SAMPLES_PER_SIDE, []
    for angle, radius in poses:
        tips = build_regular_tips(shape, np.zeros(2), angle, radius)
        sides = np.roll(tips, -1, axis=0) - tips
        points = tips[:, None] + shares[:, None] * sides[:, None]
        directions = np.arctan2(-sides[:, :1], sides[:, 1:]).repeat(_SAMPLES_PER_SIDE, axis=1)
        if shape == "brinell":
            directions = (np.arange(4)[:, None] + shares) * np.pi / 2
            points = radius * np.dstack([np.cos(directions), np.sin(directions)])
        elif shape == "knoop":  # blur keeps the edges of a thin tip apart
            points += 0.6 * np.dstack([np.cos(directions), np.sin(directions)])
        templates.append(np.dstack([points, directions / np.pi * _DIRECTION_COUNT]))
    offsets = np.rint(templates).astype(np.int32)
    offsets[..., 2] %= 2 * _DIRECTION_COUNT
    return poses, offsets


@compile_vector_kernel
def _compute_responses(dx: np.ndarray, dy: np.ndarray, full_edge: np.ndarray, margin: int) -> np.ndarray:
    """For each direction, up to 24 where the values rise that way, down to -24 where they fall, and 0 off that axis."""
    rows, columns = dx.shape
    responses = np.zeros((2 * _DIRECTION_COUNT, rows + 2 * margin, columns + 2 * margin), np.int8)
    for y in range(rows):
        unit_x, unit_y = np.float32(24) * dx[y] / full_edge[y], np.float32(24) * dy[y] / full_edge[y]
        for direction in range(_DIRECTION_COUNT):
            angle = direction * np.pi / _DIRECTION_COUNT
            cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
            rising, falling = (
                responses[direction, y + margin, margin:],
                responses[direction + _DIRECTION_COUNT, y + margin, margin:],
            )
            for x in range(columns):
                along, across = (
                    unit_x[x] * cos + unit_y[x] * sin,
                    np.float32(1.3) * abs(unit_y[x] * cos - unit_x[x] * sin),
                )
                value = np.int8(np.maximum(along - across, np.float32(0)) + np.minimum(along + across, np.float32(0)))
                rising[x], falling[x] = value, -value
    return responses


@compile_kernel
def _match_templates(
    responses: np.ndarray, offsets: np.ndarray, rows: int, columns: int, has_bright_facets: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The best score at each pixel and its template. The weakest side counts double."""
    scores, best = np.zeros((rows, columns), np.int16), np.zeros((rows, columns), np.uint8)
    total, weakest = np.empty(columns, np.int16), np.empty(columns, np.int16)
    for y in range(rows):
        row_scores, row_best = scores[y], best[y]
        for template in range(len(offsets)):
            total[:], weakest[:] = 0, 1000
            for side in offsets[template]:
                a, b, c, d, e = (
                    responses[side[0, 2], y + side[0, 1], side[0, 0] :],
                    responses[side[1, 2], y + side[1, 1], side[1, 0] :],
                    responses[side[2, 2], y + side[2, 1], side[2, 0] :],
                    responses[side[3, 2], y + side[3, 1], side[3, 0] :],
                    responses[side[4, 2], y + side[4, 1], side[4, 0] :],
                )
                for x in range(columns):
                    value = np.int16(np.int8(a[x] + b[x] + c[x] + d[x] + e[x]))
                    value = np.maximum(value, np.int16(((value >> 2) - value) * has_bright_facets))
                    total[x] += value
                    weakest[x] = np.minimum(weakest[x], value)
            for x in range(columns):
                score = np.int16(total[x] + weakest[x])
                row_best[x] += np.uint8((template - row_best[x]) * (score > row_scores[x]))
                row_scores[x] = np.maximum(row_scores[x], score)
    return scores.astype(np.float32) / np.float32(24 * 5 * _SAMPLES_PER_SIDE), best
