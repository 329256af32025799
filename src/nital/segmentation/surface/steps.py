"""Steps between the rows of a strip, measured in blocks of columns, and those on which the blocks agree."""

import numpy as np

from nital.kernels import compile_kernel
from nital.segmentation.surface.strip import GREY, TEXTURE

MIN_STEP_TO_BACKGROUND = 2.2
MIN_STEP_TO_SPREAD = 2.5


def accumulate_rows(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(rows + 1, channels + 1, blocks) running totals of the output of `measure_aligned`; the counts come last."""
    totals = np.zeros((sums.shape[1] + 1, sums.shape[2] + 1, len(sums)))
    totals[1:, :-1], totals[1:, -1] = sums.transpose(1, 2, 0), counts.T
    return np.cumsum(totals, 0, out=totals)


@compile_kernel
def compute_steps(totals: np.ndarray, window: int, margin: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """(positions, channels, blocks): the step at every `stride`-th row boundary, and the smallest that counts.

    A step is the mean of `window` rows below minus that above, and NaN where a side has too few pixels.
    """
    row_count, channel_count, block_count = len(totals) - 1, totals.shape[1] - 1, totals.shape[2]
    min_count = 1.0
    for row in range(row_count):
        for block in range(block_count):
            min_count = max(min_count, (totals[row + 1, -1, block] - totals[row, -1, block]) * max(0.9, window / 4))
    steps = np.full((-(-row_count // stride), channel_count, block_count), np.nan, np.float32)
    min_steps = steps.copy()
    for index in range(len(steps)):
        above, below = max(index * stride - margin, 0), min(index * stride + margin, row_count)
        top, bottom = max(above - window, 0), min(below + window, row_count)
        for block in range(block_count):
            upper_count = totals[above, -1, block] - totals[top, -1, block]
            lower_count = totals[bottom, -1, block] - totals[below, -1, block]
            for channel in range(channel_count if min(upper_count, lower_count) >= min_count else 0):
                upper = (totals[above, channel, block] - totals[top, channel, block]) / upper_count
                lower = (totals[bottom, channel, block] - totals[below, channel, block]) / lower_count
                level, min_step = min(upper, lower), 3.0
                if channel == GREY:
                    min_step = 4 + 0.025 * level
                elif channel == TEXTURE:
                    min_step = 4 + 0.4 * level if window > 8 else np.inf
                elif channel == channel_count - 1:  # the matrix's grey shifts a little where grain boundaries crowd
                    min_step = 6 + 0.05 * level
                steps[index, channel, block], min_steps[index, channel, block] = lower - upper, min_step
    return steps, min_steps


def find_peaks(
    steps: np.ndarray, min_steps: np.ndarray, window: int, stride: int, trial_count: int
) -> list[tuple[int, int, float, float]]:
    """Position, channel, score and sign of the steps that exceed `min_steps`, their own spread and the background."""
    ratios = steps / min_steps
    # Sorting is slow, so only steps that enough blocks reach are scored.
    measured_counts = np.isfinite(steps[:, :1]).sum(2)
    agreeing_counts = np.maximum((ratios >= 1).sum(2), (ratios <= -1).sum(2))
    is_candidate = (measured_counts >= 0.6 * steps.shape[2]) & (agreeing_counts >= 0.6 * measured_counts)
    scores, consensus = np.zeros((2, *is_candidate.shape))
    scores[is_candidate], consensus[is_candidate] = (_compute_consensus(one[is_candidate]) for one in (ratios, steps))
    peaks, reach, gap = [], (12 * window + 59) // stride, (window + 2) // stride + 1
    for _ in range(trial_count):
        index, channel = divmod(int(scores.argmax()), scores.shape[1])
        if (score := scores[index, channel]) < 1:
            break
        own, sides = steps[index, channel], steps[:, channel]
        median = _compute_quantile(own, 0.5)
        limits = [
            MIN_STEP_TO_BACKGROUND * _compute_quantile(np.abs(side), 0.7)
            for side in (sides[max(index - reach, 0) : max(index - gap + 1, 0)], sides[index + gap : index + reach + 1])
            if np.isfinite(side).sum() > len(own) * 2 * window / stride
        ]
        # A step far above the background may vary along the strip, as at a gap of uneven width.
        own_limit = min(
            MIN_STEP_TO_SPREAD * _compute_quantile(np.abs(own - median), 0.6), 4 * max(limits, default=np.inf)
        )
        score = min(score, consensus[index, channel] / max([own_limit, *limits, 1e-6]))
        scores[max(index - window // stride, 0) : index + window // stride + 1, channel] = 0
        if score >= 1:
            peaks.append((index, channel, float(score), float(np.sign(median))))
    return peaks


def _compute_consensus(steps: np.ndarray) -> np.ndarray:
    """For each row of (n, blocks) `steps`, the size that 60% of the measured blocks reach in one direction."""
    counts, ordered, rows = np.isfinite(steps).sum(1), np.sort(steps, 1), np.arange(len(steps))
    ranks = (0.4 * counts).astype(int)
    return np.maximum(ordered[rows, ranks], -ordered[rows, counts - 1 - ranks]).clip(0)


def _compute_quantile(values: np.ndarray, share: float) -> float:
    """`np.nanquantile`, at a tenth of its cost for small arrays."""
    ordered = np.sort(values[np.isfinite(values)])
    rank, weight = divmod(share * (len(ordered) - 1), 1)
    return float((1 - weight) * ordered[int(rank)] + weight * ordered[int(rank) + (weight > 0)])
