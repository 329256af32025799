"""How well an outline's surroundings show that it is an indent, and no pore, particle or grain."""

import numpy as np

from nital.analyses.hardness.edges import sample_strip
from nital.analyses.hardness.fitting import sample_rays
from nital.analyses.hardness.indent import Indent
from nital.analyses.hardness.pyramid import Pyramid

MIN_SCORE = 0.62
# Structure imitates a small indent more easily. Each halving of this length costs `_SIZE_PENALTY` or more.
_DISTINCT_LENGTH_PX = 150
_SIZE_PENALTY = 0.065
# Elastic recovery and pile-up bend a side by up to this share of its length; a round pore bends it by 0.2.
_MAX_BULGE = 0.07
_MAX_CENTRE_OFFSET, _MAX_SKEW, _MAX_DIAGONAL_RATIO = 0.04, 0.06, 1.15
_KNOOP_RATIO_RANGE = 5.2, 10.5


def score_indent(pyramid: Pyramid, indent: Indent) -> float:
    """About 0.8 for a clean outline, and more where ridges show along the diagonals."""
    size_penalty = _SIZE_PENALTY * max(0, np.log2(_DISTINCT_LENGTH_PX / indent.length_px)) ** 1.4
    if indent.shape == "brinell":
        return _score_circle(pyramid, indent) - size_penalty
    sides = np.array([_score_sides(pyramid, indent, count) for count in (40, 20)])
    first, second = indent.tips[2:] - indent.tips[:2]
    lengths = np.hypot(*first), np.hypot(*second)
    # Where the diagonals cross, as a share of each from its middle.
    offset = np.abs(np.linalg.lstsq(np.c_[first, -second], indent.tips[1] - indent.tips[0])[0] - 0.5).max()
    if indent.shape == "knoop":
        if not _KNOOP_RATIO_RANGE[0] < lengths[0] / lengths[1] < _KNOOP_RATIO_RANGE[1]:
            return 0
        return float(sides.mean() + _correlate_rhombus(pyramid, indent) - 0.5 - max(0, offset - 0.1) - size_penalty)
    excess = [
        3 * (np.abs(indent.bulges).max() - _MAX_BULGE),
        3 * (offset - _MAX_CENTRE_OFFSET),
        2 * (abs(first @ second) / np.prod(lengths) - _MAX_SKEW),
        max(lengths) / min(lengths) - _MAX_DIAGONAL_RATIO,
        sides.mean() - sides.mean(axis=0).min() - 0.25,  # a side that is missing
        min(0.25, 0.2 * (np.count_nonzero(indent.polarities < 0) - 1)),  # label boxes are bright squares too
    ]
    ridges = np.mean([_score_ridges(pyramid, indent, count) for count in (40, 20)])
    return float(sides.mean() + ridges / 2 - np.maximum(excess, 0).sum() - size_penalty)


def _measure_alignment(strip: np.ndarray, row_step: float, column_step: float) -> float:
    """Up to 1 where `strip` rises across its middle column and not along it; about 0 for texture."""
    along, across = (part[:, 1:4] @ [0.25, 0.5, 0.25] for part in np.gradient(strip, row_step, column_step))
    magnitudes = np.hypot(along, across)
    return float(np.mean((across - np.abs(along)) / (magnitudes + 0.15 * np.median(magnitudes) + 0.2)))


def _score_sides(pyramid: Pyramid, indent: Indent, sample_count: int) -> list[float]:
    step_px = indent.side_px / sample_count / (1.5 if indent.shape == "knoop" else 1)
    level, size = pyramid.select_level(max(1, step_px))
    tips, shares, step = indent.tips / size, np.linspace(0.03, 0.97, sample_count), max(0.7, step_px / size)
    row_step, scores = indent.side_px / size * (shares[1] - shares[0]), []
    for side, polarity in enumerate(indent.polarities):
        strip = polarity * sample_strip(
            level, tips[side], tips[(side + 1) % 4], indent.bulges[side], shares, np.arange(-4, 5) * step
        )
        # A drawn line has an edge too, but the same brightness on both sides.
        is_step = strip[2:-2, -2:].mean(axis=1) > strip[2:-2, :2].mean(axis=1)
        scores.append(_measure_alignment(strip[:, 2:-2], row_step, step) - max(0, 0.8 - is_step.mean()))
    return scores


def _score_ridges(pyramid: Pyramid, indent: Indent, sample_count: int) -> float:
    """The share of the gradient beside the half-diagonals that is constant along them."""
    level, size = pyramid.select_level(max(1, step_px := indent.side_px / sample_count))
    offsets, shares, scores = np.arange(-4, 5) * max(0.7, step_px / size), np.linspace(0.15, 0.7, 16), []
    for tip in indent.tips / size:
        strip = sample_strip(level, indent.centre / size, tip, 0.0, shares, offsets)
        along, across = np.diff(strip, axis=0), np.diff(strip, axis=1)
        total = (across**2).sum(axis=1).mean() + (along**2).sum(axis=1).mean()
        scores.append((across.mean(axis=0) ** 2).sum() / (total + 0.5))
    return float(np.mean(scores))


def _correlate_rhombus(pyramid: Pyramid, indent: Indent) -> float:
    """Of the surroundings with a dark rhombus, over and above a straight band: a grain boundary does not taper."""
    half_width = np.hypot(*(indent.tips[1] - indent.tips[3])) / 2
    level, size = pyramid.select_level(max(1, half_width / 6))
    along, across = np.linspace(-1.3, 1.3, 52), np.linspace(-1.6, 1.6, 20)
    strip = sample_strip(
        level, indent.tips[0] / size, indent.tips[2] / size, 0.0, (along + 1) / 2, across * half_width / size
    )
    model = np.clip(0.5 + 3 * (np.abs(along)[:, None] + np.abs(across) - 1), 0, 1)
    strip, model = strip - strip.mean(axis=0), model - model.mean(axis=0)
    return float((strip * model).sum() / (np.linalg.norm(strip) * np.linalg.norm(model) + 1e-6))


def _score_circle(pyramid: Pyramid, indent: Indent) -> float:
    radius = indent.length_px / 2
    level, size = pyramid.select_level(step_px := max(1, radius / 40))
    strip = sample_rays(level, indent.centre / size, radius / size, np.arange(-2, 3) * step_px / size)
    alignment = _measure_alignment(strip, 2 * np.pi * radius / size / len(strip), step_px / size)
    return alignment + 0.05 - max(0, np.ptp(indent.diagonals_px) / indent.length_px - 0.06)
