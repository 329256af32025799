"""The spread of grain sizes: distribution, outliers (E930) and duplex structures (E1181)."""

from statistics import NormalDist

import numpy as np

from nital.measure.details import Population, SizeClass
from nital.measure.grain_number import convert_area_to_g
from nital.measure.intercepts import Box
from nital.measure.regions import Regions

CLASSES_PER_DOUBLING = 3
OUTLIER_GAP_G = 3
OUTLIER_SHARE = 0.05
OUTLIER_CHANCE = 0.002  # that a log-normal sample of this many grains has one so large
MAX_OUTLIER_COUNT = 100
SEPARATED_GAP_G = 3
WIDE_GAP_G = 4
SEPARATED_SHARE = 0.8  # of the variance, between the two populations; splitting one log-normal gives 0.64
MIN_WHOLE_COUNT = 20


def compute_frame_weights(regions: Regions, box: Box) -> np.ndarray:
    """Large grains are cut more often, so each whole one stands for the inverse of its chance to fit in the frame."""
    left, right, top, bottom = regions.box
    width, height = box[1] - box[0] + 1, box[3] - box[2] + 1
    positions = np.maximum(width - (right - left + 1), 1).astype(float) * np.maximum(height - (bottom - top + 1), 1)
    return width * height / positions


def compute_percentiles(diameters: np.ndarray, weights: np.ndarray) -> tuple[float, float, float] | None:
    if not len(diameters):
        return None
    d10, d50, d90 = np.percentile(diameters, [10, 50, 90], weights=weights, method="inverted_cdf").tolist()
    return d10, d50, d90


def bin_sizes(diameters: np.ndarray, weights: np.ndarray) -> list[SizeClass]:
    """The class limits are the same for every field, so that fields can be pooled."""
    if not len(diameters):
        return []
    steps = np.ceil(CLASSES_PER_DOUBLING * np.log2(diameters)).astype(int)
    counts, areas = (np.bincount(steps - steps.min(), share) for share in (weights, weights * diameters**2))
    return [
        SizeClass(
            up_to=2 ** ((steps.min() + index) / CLASSES_PER_DOUBLING),
            count_percent=100 * counts[index] / counts.sum(),
            area_percent=100 * areas[index] / areas.sum(),
        )
        for index in range(len(counts))
    ]


def has_outliers(areas: np.ndarray, is_cut: np.ndarray) -> bool:
    """E930's case: the largest grains are 3 G or more coarser than the rest and cover 5% of the area or less.

    They must also lie beyond the log-normal tail of the rest, which is fitted to the upper half of the whole grains.
    """
    order = np.argsort(-areas, kind="stable")
    areas, is_cut = areas[order], is_cut[order]
    candidate_count = int(np.searchsorted(np.cumsum(areas), OUTLIER_SHARE * areas.sum(), side="right"))
    counts = np.cumsum(np.where(is_cut, 0.5, 1)[::-1])[::-1]
    mean_areas = np.cumsum(areas[::-1])[::-1] / counts  # of each grain and all smaller ones
    is_coarse = areas[:candidate_count] >= 2**OUTLIER_GAP_G * mean_areas[1 : candidate_count + 1]
    for index in np.flatnonzero(is_coarse)[:MAX_OUTLIER_COUNT]:
        sizes = np.log(areas[index + 1 :][~is_cut[index + 1 :]])
        coarse_count = np.count_nonzero(areas >= 2**OUTLIER_GAP_G * mean_areas[index + 1])
        if len(sizes) < MIN_WHOLE_COUNT or coarse_count > candidate_count:
            break
        median = np.median(sizes)
        deviation = np.sqrt(2 * np.mean(np.maximum(sizes - median, 0) ** 2))
        if np.log(areas[index]) > median - deviation * NormalDist().inv_cdf(OUTLIER_CHANCE / len(areas)):
            return True
    return False


def split_duplex_populations(
    areas_px: np.ndarray, is_cut: np.ndarray, pixel_size_um: float | None
) -> tuple[Population, Population] | None:
    """The fine and the coarse grains, if the area divides between two sizes.

    The split is Otsu's, on log2 of the area (which is G but for its sign), weighted by area. Cut grains help only on
    the coarse side: a small cut grain may be the corner of a large one.
    """
    order = np.argsort(areas_px, kind="stable")
    areas, is_cut = areas_px[order], is_cut[order]
    if np.count_nonzero(~is_cut) < MIN_WHOLE_COUNT:
        return None
    weights = areas * (~is_cut | (areas > areas[~is_cut].mean()))
    weights, sizes = weights / weights.sum(), np.log2(areas)
    sizes -= weights @ sizes
    fine_share, fine_sum = np.cumsum(weights)[:-1], np.cumsum(weights * sizes)[:-1]
    splits = np.flatnonzero((fine_share > OUTLIER_SHARE) & (fine_share < 1 - OUTLIER_SHARE))
    if not len(splits):
        return None
    balance = fine_share[splits] * (1 - fine_share[splits])
    between = fine_sum[splits] ** 2 / balance
    best = int(np.argmax(between))
    gap_g = -fine_sum[splits[best]] / balance[best]
    is_separated = between[best] >= SEPARATED_SHARE * (weights @ sizes**2)
    if gap_g < (SEPARATED_GAP_G if is_separated else WIDE_GAP_G):
        return None

    def describe_population(part: slice) -> Population:
        mean_area_px = areas[part].sum() / np.where(is_cut[part], 0.5, 1).sum()
        g = convert_area_to_g(mean_area_px * pixel_size_um**2) if pixel_size_um else None
        return Population(g=g, area_percent=100 * areas[part].sum() / areas.sum())

    return describe_population(slice(splits[best] + 1)), describe_population(slice(splits[best] + 1, None))
