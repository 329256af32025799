"""Fitting an indent's four sides, each a shallow parabola, and placing the tips where they meet."""

import numpy as np

from nital.kernels import compile_kernel, compile_vector_kernel

_BRIGHT_FACET_WEIGHT = 0.7
_RHOMBUS_SAMPLE_COUNT = 20


@compile_kernel
def sample_point(level: np.ndarray, x: float, y: float) -> float:
    """Bilinear, with the border repeated."""
    x, y = min(max(x, 0.0), level.shape[1] - 1.001), min(max(y, 0.0), level.shape[0] - 1.001)
    column, row = int(x), int(y)
    top = level[row, column] + (x - column) * (level[row, column + 1] - level[row, column])
    bottom = level[row + 1, column] + (x - column) * (level[row + 1, column + 1] - level[row + 1, column])
    return top + (y - row) * (bottom - top)


@compile_kernel
def sample_strip(
    level: np.ndarray, start: np.ndarray, end: np.ndarray, bulge: float, shares: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """(shares along the side, offsets outwards). `bulge` is the side's sagitta as a share of its length."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    length = np.hypot(dx, dy)
    strip = np.empty((len(shares), len(offsets)), np.float32)
    for row, share in enumerate(shares):
        for column, offset in enumerate(offsets):
            outwards = offset / length + 4 * bulge * share * (1 - share)
            strip[row, column] = sample_point(
                level, start[0] + share * dx + outwards * dy, start[1] + share * dy - outwards * dx
            )
    return strip


@compile_vector_kernel
def search_curve(
    strip: np.ndarray, shares: np.ndarray, reach: int, bend_reach: int, polarity: int
) -> tuple[float, float, float, int]:
    """The curve along which `strip` steps most: its offsets at both ends and its sagitta, in columns, and its polarity.

    Polarity 1 is dark inside; 0 tries both. The square root keeps a short, strong edge from outweighing a long one.
    """
    rows, columns = strip.shape
    steps = np.zeros((rows, columns), np.float32)
    for row in range(rows):
        for column in range(1, columns - 1):
            step = strip[row, column + 1] - strip[row, column - 1]
            steps[row, column] = np.sign(step) * np.sqrt(abs(step))
    best, found, sums = -np.inf, (0.0, 0.0, 0.0, 1), np.empty(2 * reach + 1, np.float32)
    first = columns // 2 - reach
    for tilt in range(-reach, reach + 1):
        for bend in range(-bend_reach, bend_reach + 1):
            sums[:] = 0
            for row in range(rows):
                share = shares[row]
                position = first + tilt * (share - 0.5) + bend * (4 * share * (1 - share) - 0.5)
                values, fraction = steps[row, int(position) :], np.float32(position - int(position))
                for shift in range(len(sums)):
                    sums[shift] += values[shift] + fraction * (values[shift + 1] - values[shift])
            for shift in range(len(sums)):
                sign = polarity or (1 if sums[shift] >= 0 else -1)
                score = sums[shift] * (1 if sign > 0 else -_BRIGHT_FACET_WEIGHT) - 1e-3 * (abs(tilt) + abs(bend))
                if score > best:
                    middle = shift - reach - bend / 2
                    best, found = score, (middle - tilt / 2, middle + tilt / 2, float(bend), sign)
    return found


@compile_kernel
def fit_sides(
    level: np.ndarray,
    tips: np.ndarray,
    bulges: np.ndarray,
    polarities: np.ndarray,
    step_px: float,
    reach: int,
    bend_reach: int,
    margin: float,
) -> np.ndarray:
    """New tips, in pixels of `level`. It updates `bulges` and `polarities`, and skips `margin` of each end."""
    shares = np.linspace(margin, 1 - margin, 20)
    half = reach + (reach + bend_reach + 1) // 2 + 2
    offsets = np.arange(-half, half + 1) * step_px
    ends = np.empty((4, 2, 2))
    for side in range(4):
        start, end = tips[side], tips[(side + 1) % 4]
        length = np.hypot(end[0] - start[0], end[1] - start[1])
        along = 0.3 * (shares[1] - shares[0])
        strip = sample_strip(level, start, end, bulges[side], shares - along, offsets) + sample_strip(
            level, start, end, bulges[side], shares + along, offsets
        )
        first, last, bend, polarities[side] = search_curve(strip, shares, reach, bend_reach, polarities[side])
        normal = np.array([end[1] - start[1], start[0] - end[0]]) / length * step_px
        ends[side, 0], ends[side, 1] = start + first * normal, end + last * normal
        bulges[side] += bend * step_px / length
    return intersect_sides(ends)


@compile_kernel
def intersect_sides(ends: np.ndarray) -> np.ndarray:
    """The tips where the lines through each side's two `ends` meet."""
    tips = np.empty((4, 2))
    for side in range(4):
        own, before = ends[side, 1] - ends[side, 0], ends[side - 1, 1] - ends[side - 1, 0]
        gap = ends[side - 1, 1] - ends[side, 0]
        tips[side] = ends[side, 0] + own * (gap[0] * before[1] - gap[1] * before[0]) / (
            own[0] * before[1] - own[1] * before[0]
        )
    return tips


@compile_kernel
def _score_rhombus(level: np.ndarray, pose: np.ndarray, step_px: float, has_bright_facets: bool) -> float:
    """`pose` is the centre's x and y, the angle, and both half-diagonals."""
    cos, sin, total = np.cos(pose[2]), np.sin(pose[2]), 0.0
    length = np.hypot(pose[3], pose[4])
    for along, across in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        normal_u, normal_v = step_px * along * pose[4] / length, step_px * across * pose[3] / length
        dx, dy, side_total = normal_u * cos - normal_v * sin, normal_u * sin + normal_v * cos, 0.0
        for index in range(_RHOMBUS_SAMPLE_COUNT):
            share = (index + 1) / (_RHOMBUS_SAMPLE_COUNT + 1)
            u, v = along * share * pose[3], across * (1 - share) * pose[4]
            x, y = pose[0] + u * cos - v * sin, pose[1] + u * sin + v * cos
            step = sample_point(level, x + dx, y + dy) - sample_point(level, x - dx, y - dy)
            side_total += np.sign(step) * np.sqrt(abs(step))
        total += max(side_total, -_BRIGHT_FACET_WEIGHT * side_total) if has_bright_facets else side_total
    return total


@compile_kernel
def fit_rhombus(level: np.ndarray, pose: np.ndarray, step_px: float, is_square: bool) -> np.ndarray:
    """The pose of `_score_rhombus` near `pose`, by pattern search."""
    best = _score_rhombus(level, pose, step_px, is_square)
    slenderness = 1.0 if is_square else 4.0
    for halving in range(3):
        for _ in range(6):
            before = best
            for move in range(8 if is_square else 10):
                trial, step, axis = pose.copy(), step_px / 2**halving * (1 - 2 * (move % 2)), move // 2
                if axis < 2:
                    step *= slenderness if axis == 0 else 1.0
                    trial[0] += step * np.cos(pose[2] + axis * np.pi / 2)
                    trial[1] += step * np.sin(pose[2] + axis * np.pi / 2)
                else:
                    trial[axis] += step * (1 / pose[3] if axis == 2 else slenderness if axis == 3 else 1.0)
                    trial[4] = trial[3] if is_square else max(trial[4], step_px)
                score = _score_rhombus(level, trial, step_px, is_square)
                if score > best:
                    best, pose = score, trial
            if best == before:
                break
    return pose
