"""Training the hybrid method, and estimating its errors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from nital.learning.activations import softmax
from nital.learning.validation import Scores, Split, compute_confusion_matrix, split_group_folds
from nital.parallel import call_concurrently, map_in_threads
from nital.progress import track_progress
from nital.segmentation.examples import Example, map_images
from nital.segmentation.fraction_error import FractionError
from nital.segmentation.hybrid.features import HybridFeatures
from nital.segmentation.hybrid.head import Head, average_heads
from nital.segmentation.hybrid.head_training import HIDDEN_COUNT, MAX_IMAGE_SHIFT, fit_head
from nital.segmentation.hybrid.novelty import estimate_novel_fraction
from nital.segmentation.hybrid.segmenter import HybridSegmenter
from nital.segmentation.hybrid.table import LabelledTable, PixelTable
from nital.segmentation.hybrid.views import build_tables
from nital.segmentation.lighting import estimate_contrast

_FOLD_COUNT, _FOLD_STEP_COUNT, _MAX_FOLD_UNLABELLED_COUNT = 4, 400, 4000
# Labels that decide the classes give the same fractions at any of these; the others get a large error.
_FOLD_IMAGE_SHIFTS = (0, 2 * MAX_IMAGE_SHIFT, MAX_IMAGE_SHIFT, MAX_IMAGE_SHIFT)
_FINAL_SEEDS = 0, _FOLD_COUNT + 1
_MIN_STROKE_PX, _MIN_STROKE_LIKELIHOOD = 4, 0.02


def train_hybrid(
    examples: Sequence[Example], class_count: int, with_scores: bool = True
) -> tuple[HybridSegmenter, Scores | None, FractionError | None]:
    features, shapes = choose_features(examples)
    labelled, unlabelled, sample = build_tables(examples, shapes, class_count, features)

    def fit_alternative(rows: np.ndarray, index: int) -> Head:
        is_seen = np.isin(unlabelled.images, labelled.images[rows])
        seen = unlabelled.select(is_seen) if is_seen.any() else unlabelled
        tables = labelled.select(rows), seen.subsample(_MAX_FOLD_UNLABELLED_COUNT)
        return fit_head(
            *tables, features.family_of, class_count, _FOLD_STEP_COUNT, index + 1, _FOLD_IMAGE_SHIFTS[index]
        )

    def fit_segmenter(table: LabelledTable) -> HybridSegmenter:
        """Two heads vary less with the seed than one. At half the width, they cost the same to apply."""
        hidden_count = min(max(HIDDEN_COUNT // 2, 4 * class_count), HIDDEN_COUNT)  # many classes need the full width
        fit = partial(fit_head, table, unlabelled, features.family_of, class_count, None, hidden_count=hidden_count)
        return HybridSegmenter(features, average_heads(list(map_in_threads(fit, _FINAL_SEEDS))))

    # Threads only slow matrices this small, and their number could change the last digits.
    with threadpool_limits(1, "blas"):
        if not with_scores:
            return fit_segmenter(labelled), None, None
        folds = split_group_folds(sample.groups, labelled.classes, _FOLD_COUNT)
        subsets = [train for train, _ in folds] or [np.arange(len(labelled))] * 2
        work = map_in_threads(lambda index: fit_alternative(subsets[index], index), range(len(subsets)))
        alternatives = list(track_progress(work, "Estimating errors", len(subsets)))
        cleaned = _discount_wrong_strokes(labelled, folds, alternatives)
        segmenter, novel_fraction = call_concurrently(
            lambda: fit_segmenter(cleaned), lambda: estimate_novel_fraction(labelled, unlabelled, features.family_of)
        )
        predicted = segmenter.head.compute_logits(unlabelled.features[0]).argmax(1)
        repredicted = np.stack([head.compute_logits(unlabelled.features[0]).argmax(1) for head in alternatives])
        error_rates = _compute_disagreement_rates(predicted, repredicted, class_count)
        held_out_rates = _compute_held_out_rates(labelled, sample.weights, folds, alternatives)
    areas = np.bincount(predicted, minlength=class_count) / len(predicted)
    error = _estimate_fraction_error(unlabelled, predicted, repredicted, held_out_rates, areas, novel_fraction)
    if not folds:
        return segmenter, None, error
    return segmenter, _combine_error_rates(held_out_rates, error_rates, areas), error


def _discount_wrong_strokes(labelled: LabelledTable, folds: Sequence[Split], heads: Sequence[Head]) -> LabelledTable:
    """Set aside the parts of strokes that a model without them firmly contradicts, where it knows their class well.

    The loss in `fit_head` copes with wrong points, but a wrong stroke has enough pixels to be memorised.
    """
    likelihoods = np.ones(len(labelled))
    for (_, test), head in zip(folds, heads, strict=False):
        balanced_logits = head.compute_logits(labelled.features[:, test]) - np.log(head.class_priors + 1e-6)
        likelihoods[test] = softmax(balanced_logits).mean(0)[np.arange(len(test)), labelled.classes[test]]
    sites = labelled.group_sites()[1]
    likelihoods = (np.bincount(sites, likelihoods * labelled.weights) / np.bincount(sites, labelled.weights))[sites]
    is_wrong = (np.bincount(sites)[sites] >= _MIN_STROKE_PX) & (likelihoods < _MIN_STROKE_LIKELIHOOD)
    for index in np.unique(labelled.classes):
        in_class = labelled.classes == index
        is_wrong[in_class] &= np.median(likelihoods[in_class]) > 0.5
    return replace(labelled, weights=labelled.weights * np.where(is_wrong, 1e-3, 1))


def _compute_held_out_rates(
    labelled: LabelledTable, sampling_weights: np.ndarray, folds: Sequence[Split], heads: Sequence[Head]
) -> np.ndarray:
    """(true, predicted) rates on held-out labels; rows of zeros for classes that could not be held out."""
    class_count = len(heads[0].class_bias)
    confusion = np.zeros((class_count, class_count))
    for (_, test), head in zip(folds, heads, strict=False):
        predicted = head.compute_logits(labelled.features[0, test]).argmax(1)
        weights = labelled.weights[test] * sampling_weights[test]
        confusion += compute_confusion_matrix(labelled.classes[test], predicted, class_count, weights)
    site_counts, is_tested = labelled.count_sites(class_count), confusion.any(1, keepdims=True)
    # Fifteen correct clicks do not show that there are no errors: a quarter of a label is added to each cell.
    counts = _normalise_rows(confusion) * site_counts[:, None] + 0.25 * (site_counts > 0) / max(class_count - 1, 1)
    return _normalise_rows(counts * is_tested)


def _compute_disagreement_rates(predicted: np.ndarray, repredicted: np.ndarray, class_count: int) -> np.ndarray:
    """Between the model and its alternatives at random pixels, which include the boundaries that labels avoid."""
    confusion = compute_confusion_matrix(np.broadcast_to(predicted, repredicted.shape), repredicted, class_count)
    return _normalise_rows(confusion)


def _combine_error_rates(held_out_rates: np.ndarray, disagreement_rates: np.ndarray, areas: np.ndarray) -> Scores:
    """Each kind of error at the higher of its two rates."""
    is_tested = held_out_rates.any(1)
    rates = np.maximum(held_out_rates, disagreement_rates) * is_tested[:, None]
    np.fill_diagonal(rates, 0)
    np.fill_diagonal(rates, np.maximum(1 - rates.sum(1), 0) * is_tested)
    return compute_area_scores(rates, areas)


def _estimate_fraction_error(
    unlabelled: PixelTable,
    predicted: np.ndarray,
    repredicted: np.ndarray,
    held_out_rates: np.ndarray,
    areas: np.ndarray,
    novel_fraction: float,
) -> FractionError:
    """In quadrature: the RMS change of an image's fractions between equally good models, the area that they dispute,
    the bias on held-out labels, and the area that no label resembles. The models share most of their labels, so the
    first two are scaled up."""
    _, images, pixel_counts = np.unique(unlabelled.images, return_inverse=True, return_counts=True)
    one_hot = np.eye(len(areas))
    changes = np.zeros((len(pixel_counts), len(repredicted), len(areas)))
    np.add.at(changes, images, one_hot[repredicted.T] - one_hot[predicted][:, None])
    variance = (changes**2 / pixel_counts[:, None, None]).sum(0).mean(0) / pixel_counts.sum()
    bias = areas @ held_out_rates - areas * held_out_rates.any(1)
    disagreement = np.abs(one_hot[repredicted] - one_hot[predicted]).mean((0, 1))

    half_widths = 100 * np.sqrt(9 * variance + (2 * disagreement) ** 2 + bias**2 + novel_fraction**2).clip(max=1)
    return FractionError(tuple(half_widths.tolist()), tuple((100 * areas).tolist()))


def compute_area_scores(confusion: np.ndarray, areas: np.ndarray) -> Scores:
    """Each class counts by its estimated area. Counted by its labels, a rare class would look far better than it is."""
    return Scores.from_confusion(_normalise_rows(confusion) * np.maximum(areas / areas.sum(), 1e-3)[:, None])


def _normalise_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.maximum(matrix.sum(1, keepdims=True), 1e-12)


def choose_features(examples: Sequence[Example]) -> tuple[HybridFeatures, list[tuple[int, int]]]:
    """The features that suit these images, and the images' shapes."""
    properties = map_images(
        examples, lambda image: (estimate_contrast(image), image.is_colour, image.shape), "Measuring contrast"
    )
    contrasts, colours, shapes = zip(*properties, strict=True)
    return HybridFeatures.suiting(contrasts, any(colours)), list(shapes)
