"""Grey limits from a 256-bin histogram, without labels."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d

from nital.errors import NitalError

_MAX_OTSU_CLASSES = 5
_GREY_VALUES = np.arange(256)
_MIN_CONTRAST = 8  # grey levels between the means of two phases
_NOISE_SIGMAS = 5  # Gaussian noise reaches this far in 3 pixels of 10 million
_MIN_TAIL_FRACTION = 1e-5


def find_grey_limits(histogram: np.ndarray, class_count: int, block_histogram: np.ndarray) -> list[float]:
    """Otsu's limits where each separates two populations; a limit that would split one peak moves out to its tail.

    `block_histogram` counts the means of 4 x 4 pixels, which average noise away but keep structure. The list is empty
    if two classes were expected and there is one phase.
    """
    limits = compute_otsu_limits(histogram, class_count)
    while not _separates_populations(histogram, limits):
        limits = compute_otsu_limits(histogram, len(limits)) if len(limits) > 1 else []
    if len(limits) == class_count - 1:
        return limits

    # Otsu's criterion weighs a class by its area, so it misses a phase of a fraction of a percent.
    edges = [0, *(int(limit) + 1 for limit in limits), 256]
    tails = [_find_tail(histogram, edges[0], edges[1], -1), _find_tail(histogram, edges[-2], edges[-1], 1)]
    limits += [limit for _, limit in sorted(filter(None, tails), reverse=True)[: class_count - 1 - len(limits)]]
    if len(limits) == class_count - 1:
        return sorted(limits)
    sigma = _estimate_peak(histogram)[1]
    if class_count > 2 or (sigma > _MIN_CONTRAST and _estimate_peak(block_histogram)[1] > sigma / 2):
        raise NitalError(
            f"Grey value separates {len(limits) + 1} of the {class_count} classes in these images. "
            "Give --grey-limit or labels, or use --method hybrid for phases that differ in texture."
        )
    return []


def find_noise_limit(histogram: np.ndarray) -> int:
    """A limit well outside the noise of a single phase."""
    median, sigma = _estimate_peak(histogram)
    noise_width = max(_NOISE_SIGMAS * sigma, _MIN_CONTRAST)
    return int(min(median / 2, median - noise_width) if median > noise_width else min(2 * (median + noise_width), 255))


def compute_otsu_limits(histogram: np.ndarray, class_count: int) -> list[float]:
    """Multi-level Otsu thresholds, each centred in any gap of the histogram."""
    from skimage.filters import threshold_multiotsu

    if class_count > _MAX_OTSU_CLASSES:
        raise NitalError(
            f"Otsu's method finds at most {_MAX_OTSU_CLASSES} classes, not {class_count}. Give --grey-limit."
        )
    greys = np.flatnonzero(histogram)
    if len(greys) < class_count:
        raise NitalError(f"The images hold {len(greys)} grey values, too few for {class_count} classes.")
    cuts = threshold_multiotsu(classes=class_count, hist=(histogram[greys[0] :], _GREY_VALUES[greys[0] :]))
    above = np.searchsorted(greys, cuts, side="right").clip(1, len(greys) - 1)
    return ((greys[above - 1] + greys[above]) // 2).tolist()


def _separates_populations(histogram: np.ndarray, limits: list[float]) -> bool:
    """Whether each limit lies in a valley between two peaks, or far out on the flank of one."""
    density = gaussian_filter1d(histogram.astype(float), 2)
    segments = [slice(*edges) for edges in pairwise([0, *(int(limit) + 1 for limit in limits), 256])]
    for darker, brighter in pairwise(segments):
        if not histogram[darker].any() or not histogram[brighter].any():
            return False
        means = [np.average(_GREY_VALUES[segment], weights=histogram[segment]) for segment in (darker, brighter)]
        low_peak, high_peak = sorted(density[segment].max() for segment in (darker, brighter))
        if means[1] - means[0] < _MIN_CONTRAST or density[brighter.start] > max(0.8 * low_peak, 0.2 * high_peak):
            return False
    return True


def _find_tail(histogram: np.ndarray, start: int, stop: int, direction: int) -> tuple[int, int] | None:
    """The pixel count beyond the noise of the peak in `start:stop`, and a limit halfway from the peak to them."""
    median, sigma = _estimate_peak(histogram * ((start <= _GREY_VALUES) & (stop > _GREY_VALUES)))
    noise_width = max(_NOISE_SIGMAS * sigma, _MIN_CONTRAST)
    tail = histogram * (direction * (_GREY_VALUES - median) > noise_width)
    if tail.sum() < max(4, _MIN_TAIL_FRACTION * histogram.sum()):
        return None
    distance = max(abs(_estimate_peak(tail)[0] - median) / 2, 0.7 * noise_width)
    return int(tail.sum()), int(median + direction * distance)


def _estimate_peak(histogram: np.ndarray) -> tuple[int, float]:
    """The median, and the standard deviation of a Gaussian with the same central 68%."""
    low, median, high = np.searchsorted(np.cumsum(histogram), histogram.sum() * np.array([0.16, 0.5, 0.84]))
    return int(median), float(high - low) / 2
