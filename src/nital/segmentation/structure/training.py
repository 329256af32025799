"""Adapting the structure network to a lab's own corrected grains."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nital.errors import NitalError
from nital.image.micrograph import Micrograph, to_rgb
from nital.networks.runtime import Network
from nital.networks.shipped import read_shipped_graph, require_torch
from nital.progress import track_progress
from nital.segmentation.grain_map import find_grains
from nital.segmentation.structure.agreement import compute_ap50
from nital.segmentation.structure.finder import LearnedFinder

DEFAULT_STEPS = 600
_MAX_HELD_OUT_COUNT = 4


@dataclass(frozen=True)
class Adaptation:
    """The fraction of grains matched (AP50) on images held out of training; None with a single image."""

    finder: LearnedFinder
    held_out: tuple[str, ...]
    matched_before: float | None
    matched_after: float | None


def adapt_finder(pairs: Sequence[tuple[Micrograph, np.ndarray]], steps: int = DEFAULT_STEPS) -> Adaptation:
    """Train on most of the (image, grains) pairs, score on the rest, and finish on all of them."""
    require_torch("Training the grain network")
    from nital.networks.structure_samples import LabelledImage, label_grain_image
    from nital.networks.structure_training import adapt_network

    if steps < 1:
        raise NitalError(f"steps must be 1 or more, found {steps}.")
    for image, grains in pairs:
        if grains.max() < 2:
            raise NitalError(f"The labels of {image.id} show fewer than two grains. Number each grain from 1.")
    images = [label_grain_image(to_rgb(image.to_uint8()), grains) for image, grains in pairs]
    held_out = range(len(pairs))[1::5][:_MAX_HELD_OUT_COUNT]
    finder = LearnedFinder(Network(read_shipped_graph("structure")), simulated=any(one.simulated for one, _ in pairs))

    def score_finder(candidate: LearnedFinder) -> float:
        scored = track_progress([pairs[index] for index in held_out], "Scoring held-out images")
        return float(np.mean([compute_ap50(truth, find_grains(image, candidate).labels) for image, truth in scored]))

    def train_finder(start: LearnedFinder, samples: Sequence[LabelledImage]) -> LearnedFinder:
        return replace(start, network=Network(adapt_network(start.network.graph, samples, steps)))

    before = after = None
    if held_out:
        before, steps = score_finder(LearnedFinder.shipped()), -(-steps // 2)
        training_images = [image for index, image in enumerate(images) if index not in held_out]
        finder = train_finder(finder, training_images)
        after = score_finder(finder)
    finder = train_finder(finder, images)
    return Adaptation(finder, tuple(pairs[index][0].id for index in held_out), before, after)
