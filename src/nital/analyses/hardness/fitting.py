"""From a rough outline to an indent's tips."""

from dataclasses import replace

import numpy as np

from nital.analyses.hardness.edges import fit_rhombus, fit_sides, intersect_sides, sample_strip
from nital.analyses.hardness.indent import KNOOP_RATIO, Indent, build_tips
from nital.analyses.hardness.pyramid import Pyramid

# Steps are shares of a side's length. A pass has its step, the reach of a shift and of a bend in steps, and the share
# of each end that it skips.
_RHOMBUS_STEPS = {"vickers": (1 / 14, 1 / 28, 1 / 50), "knoop": (1 / 22, 1 / 44, 1 / 88)}
_SIDE_PASSES = {
    "vickers": ((1 / 50, 4, 3, 0.08), (1 / 112, 3, 3, 0.06), (1 / 224, 3, 3, 0.05)),
    "knoop": ((1 / 72, 2, 0, 0.15), (1 / 144, 3, 0, 0.15), (1 / 400, 4, 0, 0.15)),
}
_MIN_STEP_PX = 0.35
_RAY_COUNT = 96
# Under Gaussian blur, a sharp tip lies this multiple of its fade from 50% to 20% contrast beyond the 20% point.
_FADE_MULTIPLES = {"vickers": -0.2, "knoop": 0.6}


def fit_outlines(pyramid: Pyramid, rough: Indent) -> list[Indent]:
    """The regular outline nearest to `rough`, and then that with each side free, if it stays close."""
    if rough.shape == "brinell":
        return [_fit_circle(pyramid, _fit_circle(pyramid, _fit_circle(pyramid, rough, 0.25), 0.08), 0.03)]
    (along, across) = (rough.tips[:2] - rough.tips[2:]) / 2
    pose = np.array([*rough.centre, np.arctan2(along[1], along[0]), np.hypot(*along), np.hypot(*across)])
    for share in _RHOMBUS_STEPS[rough.shape]:
        level, size = pyramid.select_level(step_px := max(1.0, share * np.hypot(*pose[3:])))
        units = np.array([size, size, 1, size, size])
        pose = units * fit_rhombus(level, pose / units, step_px / size, rough.shape == "vickers")
    tips, bulges, polarities = build_tips(pose[:2], *pose[2:]), np.zeros(4), np.full(4, int(rough.shape == "knoop"))
    regular = Indent(rough.shape, tips, polarities=polarities)
    for share, *search in _SIDE_PASSES[rough.shape]:
        level, size = pyramid.select_level(max(1, step_px := share * regular.side_px))
        tips = size * fit_sides(level, tips / size, bulges, polarities, max(step_px / size, _MIN_STEP_PX), *search)
        if not np.abs(tips - regular.tips).max() < regular.side_px / 3:
            return [regular]
    return [regular, Indent(rough.shape, tips, bulges, polarities)]


def _locate_edges(strip: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the offset and the height of the steepest rise."""
    rises, rows = np.gradient(strip, axis=1), np.arange(len(strip))
    peaks = rises[:, 2:-2].argmax(axis=1) + 2
    # The centroid of the peak's upper half, because interpolated pixels give it a flat top.
    near = np.abs(np.arange(len(offsets)) - peaks[:, None]) <= len(offsets) // 4
    weights = np.maximum(rises - rises[rows, peaks, None] / 2, 0) * near + 1e-9
    return weights @ offsets / weights.sum(axis=1), np.maximum(rises[rows, peaks], 0)


def _fit_robustly(terms: np.ndarray, values: np.ndarray, weights: np.ndarray, scale: float) -> np.ndarray:
    """Weighted least squares in which residuals beyond `scale` count less and less."""
    residuals = values - np.median(values)
    for tolerance in (4 * scale, 2 * scale, scale, scale):
        weighted = terms.T * weights / (1 + (residuals / tolerance) ** 2) ** 2
        solution = np.linalg.solve(weighted @ terms + 1e-9 * np.eye(terms.shape[1]), weighted @ values)
        residuals = values - terms @ solution
    return solution


def sample_rays(level: np.ndarray, centre: np.ndarray, radius: float, offsets: np.ndarray) -> np.ndarray:
    """(rays round the circle, offsets from `radius`)."""
    angles = np.linspace(0, 2 * np.pi, _RAY_COUNT, endpoint=False)
    ends, shares = centre + radius * np.c_[np.cos(angles), np.sin(angles)], 1 + offsets / radius
    return np.array([sample_strip(level, centre, end, 0.0, shares, np.zeros(1))[:, 0] for end in ends])


def _fit_circle(pyramid: Pyramid, indent: Indent, reach_share: float) -> Indent:
    """An ellipse, whose axes are the two diameters."""
    radius, angles = indent.length_px / 2, np.linspace(0, 2 * np.pi, _RAY_COUNT, endpoint=False)
    reach_px = max(4, reach_share * radius + np.ptp(indent.diagonals_px) / 4)
    level, size = pyramid.select_level(max(1, reach_px / 5))
    offsets = np.linspace(-reach_px, reach_px, 25)
    edges, heights = _locate_edges(sample_rays(level, indent.centre / size, radius / size, offsets / size), offsets)
    terms = np.c_[np.ones(_RAY_COUNT), np.cos(angles), np.sin(angles), np.cos(2 * angles), np.sin(2 * angles)]
    growth, x, y, *ovality = _fit_robustly(terms, edges, np.sqrt(heights), reach_px / 4)
    radii = np.maximum(1, radius + growth + np.hypot(*ovality) * np.array([1, -1]))
    return replace(indent, tips=build_tips(indent.centre + np.array([x, y]), np.arctan2(*ovality[::-1]) / 2, *radii))


def refine_tips(pyramid: Pyramid, indent: Indent) -> Indent:
    """Each tip from the two stretches of edge next to it, and no further out than the indent can be seen to reach."""
    if indent.shape == "brinell":
        return indent
    level, size = pyramid.select_level(max(1, indent.side_px / 400))
    tips = indent.tips / size
    offsets = np.linspace(-1, 1, 25) * max(3.5, indent.side_px / size / 60)
    shares = (
        np.linspace(0.25, 0.85, 40)
        if indent.shape == "knoop"
        else np.linspace(max(0.04, 3.5 * size / indent.side_px), 0.4, 40)
    )
    lines, sigmas = np.empty((2, 4, 2, 2)), []
    for side, (start, end) in enumerate(zip(tips, np.roll(tips, -1, axis=0), strict=True)):
        normal = np.array([end[1] - start[1], start[0] - end[0]])
        for index in (0, 1):
            # Both tips of a straight Knoop side use the stretch that blur keeps apart from the other side.
            own = 1 - shares if (side % 2 if indent.shape == "knoop" else index) else shares
            strip = indent.polarities[side] * sample_strip(level, start, end, indent.bulges[side], own, offsets)
            edges, heights = _locate_edges(strip, offsets)
            first, slope = _fit_robustly(np.c_[np.ones(len(own)), own], edges, np.sqrt(heights), offsets[-1] / 5)
            # The tangent at the tip, of the parabola plus the correction.
            share = np.array([0.0, 1.0])
            outwards = (first + slope * share) / np.hypot(*normal) + 4 * indent.bulges[side] * np.abs(share - index)
            lines[index, side] = start + share[:, None] * (end - start) + outwards[:, None] * normal
            sigmas.append(
                np.median(np.ptp(strip, axis=1) / (heights + 1e-6)) * (offsets[1] - offsets[0]) / np.sqrt(2 * np.pi)
            )
    refined = np.array([intersect_sides(np.array([lines[1, side - 1], lines[0, side]] * 2))[1] for side in range(4)])
    refined = np.where(np.abs(refined - tips).max(axis=1, keepdims=True) < 0.15 * indent.side_px / size, refined, tips)
    indent = replace(indent, tips=refined)
    return replace(indent, tips=size * _shorten_tips(level, indent, float(np.median(sigmas))))


def _shorten_tips(level: np.ndarray, indent: Indent, sigma: float) -> np.ndarray:
    """A blunt tip fades out before its edges meet, and moves in to where it does. `sigma` is the blur."""
    tips, is_knoop = indent.tips.copy(), indent.shape == "knoop"
    slope = 1 / KNOOP_RATIO if is_knoop else 1
    for index in range(0, 4, 2 if is_knoop else 1):
        if min(indent.polarities[index - 1], indent.polarities[index]) < 0:
            continue
        radius = float(np.hypot(*(axis := indent.tips[index] - indent.centre)))
        along = np.arange(-min(radius / 2, 6 * sigma + (0.3 * radius if is_knoop else 4)), 2 + sigma, 0.25)
        across = np.linspace(-1, 1, 41) * (5 * sigma + slope * -along[0])
        strip = sample_strip(level, indent.centre, indent.tips[index], 0.0, 1 + along / radius, across)
        distances = (np.abs(across) + slope * along[:, None]) / np.hypot(1, slope)
        darkest = np.where(distances < 2 * sigma, strip, np.inf).min(axis=1)
        background = np.median(strip[distances > 2 * sigma])
        contrasts = (background - darkest) / max(background - darkest.min(), 1)
        half = len(along) - 1 - int((contrasts[::-1] >= 0.5).argmax())
        if (is_faded := contrasts[half:] < 0.2).any():
            fade = is_faded.argmax() * 0.25
            tips[index] += axis / radius * min(0, along[half] + (1 + _FADE_MULTIPLES[indent.shape]) * fade)
    return tips
