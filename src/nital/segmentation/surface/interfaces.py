"""All the interfaces of a strip: steps in brightness, colour or texture that run along most of its length."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from nital.segmentation.surface.steps import accumulate_rows, compute_steps, find_peaks
from nital.segmentation.surface.strip import GREY, Strip
from nital.segmentation.surface.tracing import measure_aligned, trace_interface

WINDOWS = 3, 8, 24, 72
"""Rows averaged on each side of a step."""
BLOCK_COUNT = 16
MAX_FLANK_ROWS = 4
MAX_INTERFACE_COUNT = 12
_MARGIN = 1
_TRIAL_COUNT = 4


@dataclass(frozen=True, eq=False)
class Interface:
    """`score` is its step over the smallest that counts. `window` is the one that it was found with."""

    path: np.ndarray
    window: int
    score: float


@dataclass(frozen=True, eq=False)
class _Proposal:
    interface: Interface
    guide: np.ndarray
    channel: int
    sign: float


def find_interfaces(strip: Strip) -> list[Interface]:
    """From the first row to the last. Empty if the baseline follows no interface."""
    column_count, row_count = strip.grid.valid.shape
    top, bottom, flat = (np.full(column_count, row) for row in (0, row_count, strip.grid.baseline_row))
    window = int(np.clip(8 * strip.grid.column_pitch_px, 16, 48))
    first = trace_interface(strip, flat, top, bottom, window)
    first = trace_interface(strip, first, top, bottom, 8)
    interfaces = [Interface(first, 8, np.inf)]
    if not _is_consistent(strip, first, top, bottom):
        # The path may have switched between two interfaces near the baseline.
        found = _split_region(strip, np.maximum(flat - 4 * window, 0), np.minimum(flat + 4 * window, row_count), [flat])
        if found is None or not _is_consistent(strip, found.path, top, bottom):
            return []
        interfaces = [found]
    index = 0
    while index <= len(interfaces) < MAX_INTERFACE_COUNT:
        paths = [top, *(interface.path for interface in interfaces), bottom]
        guides = [path for path in paths[index : index + 2] if path is not top and path is not bottom]
        if (found := _split_region(strip, paths[index], paths[index + 1], [*guides, flat])) is None:
            index += 1
            continue
        trial = [*interfaces[:index], found, *interfaces[index:]]
        _retrace_interfaces(strip, trial, top, bottom)
        # A path that falls back onto its neighbour would be proposed again and again.
        if (np.diff([one.path for one in trial], axis=0) > 0).mean(1).min() < 0.1:
            index += 1
        else:
            interfaces = trial
    return interfaces


def _retrace_interfaces(strip: Strip, interfaces: list[Interface], top: np.ndarray, bottom: np.ndarray) -> None:
    """A new interface makes its neighbours' histograms purer."""
    for index, interface in enumerate(interfaces):
        paths = [top, *(one.path for one in interfaces), bottom]
        window = min(interface.window, 24)
        path = trace_interface(strip, interface.path, paths[index], paths[index + 2], window)
        interfaces[index] = Interface(path, interface.window, interface.score)


def _split_region(strip: Strip, upper: np.ndarray, lower: np.ndarray, guides: list[np.ndarray]) -> Interface | None:
    # Guides that are parallel to within a few rows would propose the same steps.
    guides = [
        guide for index, guide in enumerate(guides) if all(np.std(guide - other) > 1.5 for other in guides[:index])
    ]
    proposals = [proposal for guide in guides for proposal in _propose_steps(strip, upper, lower, guide)]
    rejected: list[Interface] = []
    # Wide windows come first: their histograms describe whole layers.
    for proposal in sorted(proposals, key=lambda one: -min(one.interface.score, 3) * one.interface.window**0.2):
        start = proposal.interface
        if any(
            one.window == start.window and np.median(np.abs(one.path - start.path)) < one.window / 2 for one in rejected
        ):
            continue
        path = trace_interface(strip, start.path, upper, lower, start.window)
        is_flank = any(_is_flank(strip, path, neighbour, proposal) for neighbour in (upper, lower))
        if (
            not is_flank
            and _is_sharp(strip, path, upper, lower, proposal)
            and _is_continuous(strip, path, upper, lower)
        ):
            return Interface(path, start.window, start.score)
        rejected.append(start)
        if len(rejected) > 2 * _TRIAL_COUNT:
            break
    return None


def _propose_steps(strip: Strip, upper: np.ndarray, lower: np.ndarray, guide: np.ndarray) -> list[_Proposal]:
    """Steps parallel to `guide` that stand out from the structure's own steps of the same size."""
    first, last = int(np.quantile(upper - guide, 0.1)), int(np.quantile(lower - guide, 0.9))
    if last - first < 6:
        return []
    origin = guide + first
    totals = accumulate_rows(
        *measure_aligned(strip, origin, last - first, upper + _MARGIN, lower - _MARGIN, BLOCK_COUNT)
    )
    proposals = []
    for window in WINDOWS:
        stride = max(1, window // 8)
        steps, min_steps = compute_steps(totals, window, _MARGIN if window > 3 else 0, stride)
        for index, channel, score, sign in find_peaks(steps, min_steps, window, stride, 2 * _TRIAL_COUNT):
            path = np.clip(origin + index * stride, upper, lower)
            proposals.append(_Proposal(Interface(path, window, score), guide, channel, sign))
    return proposals


def _is_consistent(strip: Strip, path: np.ndarray, upper: np.ndarray, lower: np.ndarray) -> bool:
    """Whether the two sides differ in the same way all along, and by more than either varies."""
    for window in WINDOWS[1:3]:
        totals = accumulate_rows(*measure_aligned(strip, path - window - 2, 2 * window + 4, upper, lower, BLOCK_COUNT))
        steps, min_steps = (values[window + 2] for values in compute_steps(totals, window, 2, 1))
        is_measured = np.isfinite(steps[GREY])
        if is_measured.sum() >= 0.4 * BLOCK_COUNT:
            steps, min_steps = steps[:, is_measured], min_steps[:, is_measured]
            if (np.abs(steps.mean(1)) > np.maximum(min_steps.mean(1), 2.5 * steps.std(1))).any():
                return True
    return False


def _is_flank(strip: Strip, path: np.ndarray, neighbour: np.ndarray, proposal: _Proposal) -> bool:
    """Whether the step is only the blur of a neighbouring interface: close to it, and in the same direction."""
    if np.median(np.abs(path - neighbour)) > MAX_FLANK_ROWS:
        return False
    sums, counts = measure_aligned(strip, neighbour - 1, 2, neighbour - 1, neighbour + 1, 1)
    above, below = sums[0, :, proposal.channel] / np.maximum(counts[0], 1)
    return bool(np.sign(below - above) == proposal.sign)


def _is_sharp(strip: Strip, path: np.ndarray, upper: np.ndarray, lower: np.ndarray, proposal: _Proposal) -> bool:
    """Whether the step lies between two plateaus, unlike blur, edge rounding, shading or a diffusion zone."""
    window = proposal.interface.window
    reach, half_width = max(window, 12), max(2, window // 5)
    # A path that follows single grains would make any gradient look sharp.
    stiff = proposal.guide + median_filter(path - proposal.guide, len(path) // 40 * 2 + 1, mode="nearest")
    is_open = (path - upper >= 2) & (lower - path >= 2)
    sums, counts = measure_aligned(strip, stiff - reach, 2 * reach, upper, np.where(is_open, lower, 0), 1)
    is_measured = counts[0] > 0.5 * counts.max()
    profile = np.where(is_measured, proposal.sign * sums[0, :, proposal.channel] / np.maximum(counts[0], 1), np.nan)
    half_width = min(half_width, max(2, min(is_measured[:reach].sum(), is_measured[reach:].sum()) // 4))
    slope = profile[2 * half_width - 1 :] - profile[: 1 - 2 * half_width]
    centre = reach - half_width
    near = slope[centre - half_width : centre + half_width + 1]
    peak = np.nanmax(near, initial=0)
    if peak < 1 or not all((side < 0.3 * peak).any() for side in (slope[:centre], slope[centre + 1 :])):
        return False
    # A layer ends with the step: beyond it, the level must not go on changing by as much again.
    total = np.nanmean(profile[reach:][-reach // 2 :] if is_measured[-1] else profile[reach:]) - np.nanmean(
        profile[:reach]
    )
    return bool(peak > 0.35 * total)


def _is_continuous(strip: Strip, path: np.ndarray, upper: np.ndarray, lower: np.ndarray) -> bool:
    """Whether there is material of fairly even thickness on both sides, along at least half the length."""
    valid = strip.grid.valid
    is_visible = valid[np.arange(len(path)), path.clip(0, valid.shape[1] - 1)]
    for thickness in (path - upper)[is_visible], (lower - path)[is_visible]:
        present = thickness[thickness >= 2]
        if len(present) < max(0.5 * len(thickness), 0.25 * len(path)):
            return False
        low, middle, high = np.quantile(present, [0.25, 0.5, 0.75])
        if high - low > 0.6 * middle + 3:
            return False
    return True
