"""The steel paper's comparison of windows, feature subsets and classifiers, on anyone's labelled images."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nital.image.micrograph import Micrograph
from nital.image.tiles import split_tiles
from nital.learning.validation import Scores, compute_confusion_matrix, split_group_folds, split_randomly
from nital.segmentation.examples import Example
from nital.segmentation.glcm.options import GlcmOptions
from nital.segmentation.glcm.search import FOLDS, GlcmSearch, Trial, select_best_trial
from nital.segmentation.glcm.segmenter import GlcmSegmenter
from nital.segmentation.threshold.limits import compute_otsu_limits
from nital.texture.glcm import Glcm
from nital.texture.glcm_features import INTENSITY

OTSU = "otsu"
_MAX_OTSU_BANDS = 4  # the search is exhaustive
_TILE_SIZE = 2048


@dataclass(frozen=True)
class Otsu:
    """Thresholds of the images' pooled histogram. Each band between them goes to its commonest labelled class."""

    thresholds: tuple[int, ...]
    class_of_grey: np.ndarray
    scores: Scores


@dataclass(frozen=True, eq=False)
class PhaseStudy:
    """`held_out` scores whole images (or regions) that training never saw, and `random` the paper's 80:20 split.

    `rankings` gives each window's features with their ReliefF weights, best first. `histograms` is (classes, 256)
    counts of the labelled pixels' grey values. `fractions_percent` is by image, then by classifier.
    """

    classes: tuple[str, ...]
    glcms: Mapping[int, Glcm]
    rankings: Mapping[int, Sequence[tuple[str, float]]]
    held_out: Mapping[Trial, Scores]
    random: Mapping[Trial, Scores]
    holds_out_whole_images: bool
    best: Sequence[Trial]
    histograms: np.ndarray
    otsu: Otsu
    fractions_percent: Mapping[str, Mapping[str, np.ndarray]]
    pixel_sizes_um: frozenset[float]
    simulated: bool

    def features(self, trial: Trial) -> list[str]:
        return [name for name, _ in self.rankings[trial.window][: trial.size]]


def run_phase_study(
    examples: Sequence[Example],
    classes: Sequence[str],
    images: Iterable[Micrograph],
    options: GlcmOptions,
    windows: Sequence[int] | None = None,
) -> PhaseStudy:
    """Compare recipes on the `examples`, then measure the `images` with each classifier's best."""
    search = GlcmSearch(examples, len(classes), options, windows)
    sample = search.sample
    held_out = search.compute_scores(split_group_folds(sample.groups, sample.classes, FOLDS), "Holding out images")
    train, test = split_randomly(sample.classes, seed=options.seed)
    random = search.compute_scores([(train, test)] if len(test) else [], "Splitting at random")
    deciding = held_out or random
    names = dict.fromkeys(trial.classifier for trial in deciding)
    best = [select_best_trial(deciding, [trial for trial in deciding if trial.classifier == name]) for name in names]
    best.sort(key=lambda trial: -deciding[trial].mean_iou)

    segmenters: dict[str, GlcmSegmenter] = {trial.classifier: GlcmSegmenter.from_trial(search, trial) for trial in best}
    counts, greys, sizes, simulated = {}, {}, set(), False
    for image in images:
        counts[image.id], greys[image.id] = _count_pixels(image, segmenters, len(classes))
        sizes.add(image.pixel_size_um)
        simulated |= image.simulated
    grey = next(iter(search.tables.values()))[:, search.features.index(INTENSITY)].astype(np.intp)
    otsu = _fit_otsu(np.sum(list(greys.values()), axis=0), grey, sample.classes, len(classes))
    for name, histogram in greys.items():
        counts[name][OTSU] = np.bincount(otsu.class_of_grey, histogram, len(classes))

    return PhaseStudy(
        classes=tuple(classes),
        glcms=search.glcms,
        rankings={window: _rank_features(search.features, search.compute_weights(window)) for window in search.glcms},
        held_out=held_out,
        random=random,
        holds_out_whole_images=sample.holds_out_whole_images,
        best=best,
        histograms=np.array([np.bincount(grey[sample.classes == n], minlength=256) for n in range(len(classes))]),
        otsu=otsu,
        fractions_percent={
            name: {method: 100 * pixels / max(1, pixels.sum()) for method, pixels in methods.items()}
            for name, methods in counts.items()
        },
        pixel_sizes_um=frozenset(size for size in sizes if size),
        simulated=simulated,
    )


def _rank_features(features: Sequence[str], weights: np.ndarray) -> list[tuple[str, float]]:
    return sorted(zip(features, weights.tolist(), strict=True), key=lambda entry: -entry[1])


def _count_pixels(
    image: Micrograph, segmenters: Mapping[str, GlcmSegmenter], class_count: int
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each segmenter's pixels by class, and the grey-level histogram."""
    counts = {name: np.zeros(class_count, np.int64) for name in segmenters}
    histogram = np.zeros(256, np.int64)
    for tile in split_tiles(
        image.shape, _TILE_SIZE, max((segmenter.margin for segmenter in segmenters.values()), default=0)
    ):
        part = image.read_window(tile.outer)
        valid = part.get_valid_mask()[tile.inner]
        histogram += np.bincount(part.to_grey8()[tile.inner][valid], minlength=256)
        for name, segmenter in segmenters.items():
            labels, _ = segmenter.classify(part, tile, None, with_probabilities=False)
            counts[name] += np.bincount(labels[valid] - 1, minlength=class_count)
    return counts, histogram


def _fit_otsu(histogram: np.ndarray, grey: np.ndarray, classes: np.ndarray, class_count: int) -> Otsu:
    band_count = min(class_count, _MAX_OTSU_BANDS, int(np.count_nonzero(histogram)))
    thresholds = compute_otsu_limits(histogram, band_count) if band_count > 1 else []
    band_of_grey = np.searchsorted(thresholds, np.arange(256))
    class_of_grey = compute_confusion_matrix(band_of_grey[grey], classes, class_count).argmax(1)[band_of_grey]
    scores = Scores.from_confusion(compute_confusion_matrix(classes, class_of_grey[grey], class_count))
    return Otsu(tuple(int(value) for value in thresholds), class_of_grey, scores)
