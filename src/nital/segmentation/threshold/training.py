"""Setting the grey limits: from labels, by Otsu's method, or as typed."""

import logging
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pydantic import Field

from nital.errors import NitalError
from nital.progress import track_progress
from nital.segmentation.examples import Example
from nital.segmentation.threshold.limits import find_grey_limits, find_noise_limit
from nital.segmentation.threshold.segmenter import ThresholdSegmenter, count_grey_values
from nital.segmentation.threshold.shading import estimate_shading
from nital.settings import Settings


class GreyOptions(Settings):
    """`limits` are rising grey values, 0 to 255; a pixel at a limit belongs to the darker class. None means Otsu."""

    limits: tuple[float, ...] | None = None
    correct_shading: bool = True
    min_area_px: int = Field(default=4, ge=1, le=100_000)


def get_default_class_names(options: GreyOptions) -> tuple[str, ...]:
    middle = len(options.limits or [0]) - 1
    return ("dark", *(f"grey {number}" if middle > 1 else "grey" for number in range(1, middle + 1)), "bright")


def train_threshold(
    examples: Sequence[Example], class_count: int, options: GreyOptions | None = None
) -> ThresholdSegmenter:
    """Limits are set once, from all the images, so that a field with no pores is not split in two.

    Classes run from dark to bright, unless there are labels: these then order them and set the limits.
    """
    options = options or GreyOptions()
    counts = np.zeros((class_count + 1, 256), np.int64)
    block_histogram = np.zeros(256, np.int64)
    for example in track_progress(examples, "Reading grey values"):
        gain = estimate_shading(example.image) if options.correct_shading else None
        image_counts, image_blocks = count_grey_values(example.image, gain, example.labels, class_count)
        counts, block_histogram = counts + image_counts, block_histogram + image_blocks
    histogram, labelled = counts.sum(0), np.flatnonzero(counts[1:].sum(1)) + 1
    if len(labelled) > 1:
        densities = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        order = labelled[np.argsort(densities[labelled] @ np.arange(256))].tolist()
        label_limits = sorted(
            _find_best_limit(densities[darker], densities[brighter]) for darker, brighter in pairwise(order)
        )
    else:
        order, label_limits = list(range(1, class_count + 1)), None
    limits = tuple(
        map(float, options.limits or label_limits or find_grey_limits(histogram, class_count, block_histogram))
    )
    if saw_one_phase := not limits:
        limits = (float(find_noise_limit(histogram)),)
        logging.getLogger("nital").warning(
            "The images show one phase, so the limit is set outside its noise, at %d. "
            "To measure a second phase, train on an image that shows it or give --grey-limit.",
            *limits,
        )
    if len(limits) != len(order) - 1:
        raise NitalError(f"{len(order)} classes need {len(order) - 1} grey limits, but {len(limits)} were given.")
    if not all(low <= high for low, high in pairwise((0, *limits, 255))):
        raise NitalError(f"Grey limits must rise and lie from 0 to 255, but they are {limits}.")
    matrix = order[np.bincount(np.searchsorted(limits, np.arange(256)), histogram).argmax()]
    return ThresholdSegmenter(
        limits,
        tuple(order),
        matrix,
        class_count,
        options.correct_shading,
        options.min_area_px,
        saw_one_phase=saw_one_phase,
    )


def _find_best_limit(darker: np.ndarray, brighter: np.ndarray) -> int:
    gain = np.cumsum(darker - brighter)
    return int(np.flatnonzero(gain > gain.max() - 1e-9).mean())
