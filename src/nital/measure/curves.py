"""Geometry of plane curves, each an (n, 2) array of x and y."""

import numpy as np
from scipy.ndimage import gaussian_filter1d


def compute_arc_length(points: np.ndarray) -> np.ndarray:
    """The distance along the curve from its first point to each point."""
    return np.concatenate([[0], np.hypot(*np.diff(points, axis=0).T).cumsum()])


def resample_curve(points: np.ndarray, pitch: float, is_closed: bool) -> np.ndarray:
    """Equally spaced points, about `pitch` apart. A closed curve does not repeat its first point."""
    points = np.vstack([points, points[:1]]) if is_closed else points
    arc = compute_arc_length(points)
    positions = np.linspace(0, arc[-1], max(3, round(arc[-1] / pitch)), endpoint=not is_closed)
    return np.column_stack([np.interp(positions, arc, values) for values in points.T])


def smooth_curve(points: np.ndarray, sigma: float, is_closed: bool) -> np.ndarray:
    """Gaussian smoothing over `sigma` points. The smoothed residual is added back, so that circles do not shrink."""
    margin = 0 if is_closed else int(4 * sigma) + 1
    if margin:
        count = min(len(points), max(3, int(2 * sigma)))
        before, after = (
            np.polynomial.polynomial.polyval(-np.arange(1, margin + 1), np.polyfit(np.arange(count), end, 1)[::-1]).T
            for end in (points[:count], points[::-1][:count])
        )
        points = np.vstack([before[::-1], points, after])
    mode = "wrap" if is_closed else "nearest"
    smoothed = gaussian_filter1d(points.astype(float), sigma, axis=0, mode=mode)
    smoothed += gaussian_filter1d(points - smoothed, sigma, axis=0, mode=mode)
    return smoothed[margin : len(smoothed) - margin]


def compute_normals(points: np.ndarray, is_closed: bool) -> np.ndarray:
    """Unit normals. On a curve that runs along +x they point along +y."""
    tangents = np.roll(points, -1, 0) - np.roll(points, 1, 0) if is_closed else np.gradient(points, axis=0)
    return tangents[:, ::-1] * (-1, 1) / np.maximum(np.hypot(*tangents.T), 1e-9)[:, None]


def intersect_curve(origins: np.ndarray, directions: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each line, the signed distance from its origin to the nearest crossing of the curve, or NaN.

    A NaN point breaks the curve.
    """
    distances = np.full(len(origins), np.nan)
    for index, (origin, direction) in enumerate(zip(origins, directions, strict=True)):
        along, across = (points - origin) @ direction, (points - origin) @ (-direction[1], direction[0])
        starts = np.flatnonzero((across[:-1] * across[1:] <= 0) & (across[:-1] != across[1:]))
        if starts.size:
            shares = across[starts] / (across[starts] - across[starts + 1])
            crossings = along[starts] + shares * (along[starts + 1] - along[starts])
            distances[index] = crossings[np.abs(crossings).argmin()]
    return distances


def drag_curve(points: np.ndarray, start: tuple[int, int], end: tuple[int, int]) -> np.ndarray:
    """The curve with its point nearest to `start` moved to `end`. A longer drag carries more neighbours along."""
    anchor = points[np.nanargmin(np.hypot(*(points - start).T))]
    sigma = max(3 * float(np.hypot(*(end - anchor))), 20)
    return points + np.exp(-0.5 * ((points - anchor) ** 2).sum(1) / sigma**2)[:, None] * (end - anchor)


def split_runs(is_set: np.ndarray) -> list[slice]:
    """The runs of consecutive True values."""
    edges = np.flatnonzero(np.diff(is_set, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def split_curve(points: np.ndarray) -> list[np.ndarray]:
    """The parts between NaN points."""
    return [points[run] for run in split_runs(np.isfinite(points).all(1))]


def join_curves(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """Polygons between two curves with corresponding points, wherever neither is NaN."""
    return [np.vstack([part[:, :2], part[::-1, 2:]]) for part in split_curve(np.hstack([first, second]))]


def compute_segment_distances(point: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """From one point to each of the (n, 2, 2) `segments`."""
    offsets, spans = point - segments[:, 0], segments[:, 1] - segments[:, 0]
    shares = ((offsets * spans).sum(1) / np.maximum((spans**2).sum(1), 1e-9)).clip(0, 1)
    return np.hypot(*(offsets - shares[:, None] * spans).T)
