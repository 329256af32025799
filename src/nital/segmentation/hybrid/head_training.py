"""Fitting the hybrid method's classifier from few, partly wrong labels and many unlabelled pixels."""

from dataclasses import replace

import numpy as np

from nital.kernels import compile_vector_kernel
from nital.learning.activations import softmax
from nital.segmentation.hybrid.grey_split import GreySplit, find_grey_split
from nital.segmentation.hybrid.head import Head
from nital.segmentation.hybrid.optimiser import Optimiser
from nital.segmentation.hybrid.table import SPARSE_SITE_COUNT, LabelledTable, PixelTable
from nital.segmentation.logits import compute_prior_shift, estimate_class_priors

MAX_IMAGE_SHIFT = 0.5  # beyond half, a label in an image of one phase would become another image's phase
HIDDEN_COUNT = 32
_BATCH_SIZE = 128
_MAX_STATISTICS_COUNT = 2000  # pixels that suffice for a mean or a rate
_SPARSE_STEP_COUNT, _STEP_COUNT = 500, 1000  # more steps would memorise a few labels
_LEARNING_RATE = 6e-3
_DROPOUT, _FINE_DROPOUT = 0.35, 0.2
_LABEL_NOISE = 0.1
_EXPOSURE_SIGMA = 0.15  # of log brightness
# Each round of self-training leans further towards the common classes, and many more would diverge.
_MIN_ROUND_COUNT, _MAX_ROUND_COUNT, _STEPS_PER_ROUND = 3, 6, 80
_INTERIOR_WEIGHT = 0.45
_STROKE_PRIOR_TOLERANCE = 0.25  # strokes sample few patches, so a small estimated imbalance is mostly their bias
_FINE_FAMILIES = ("fine filters", "grey", "fine variance", "median grey")
_LIGHTING_FAMILIES = ("brightness", "surroundings")


def fit_head(
    labelled: LabelledTable,
    unlabelled: PixelTable,
    families: np.ndarray,
    class_count: int,
    step_count: int | None = None,
    seed: int = 0,
    max_image_shift: float = MAX_IMAGE_SHIFT,
    hidden_count: int = HIDDEN_COUNT,
) -> Head:
    """`families` names each feature's family.

    Classes are drawn equally often, however much of each was painted. After a third of the steps, half of each batch
    is unlabelled pixels in one view, with the classes that `_assign_pseudo_labels` gives them.

    Each labelled pixel moves up to `max_image_shift` of the way from its image's mean features to another image's.
    Otherwise a class that was labelled in one image alone is recognised by that image's etch, focus and contrast.
    """
    rng = np.random.default_rng(seed)
    mean, scale = _compute_standardisation(
        np.concatenate([table.subsample(_MAX_STATISTICS_COUNT).features[:3] for table in (labelled, unlabelled)], 1),
        families,
    )
    labelled, unlabelled = _standardise(labelled, mean, scale), _standardise(unlabelled, mean, scale)
    is_present = np.bincount(labelled.classes, minlength=class_count) > 0
    priors = is_present / np.count_nonzero(is_present)
    sparsity = _compute_sparsity(labelled, class_count)
    step_count = step_count or int(np.interp(sparsity, [0.5, 1], [_STEP_COUNT, _SPARSE_STEP_COUNT]))
    step_count = round(step_count * max(1, np.count_nonzero(is_present) / 6) ** 0.7)
    prior_tolerance = _STROKE_PRIOR_TOLERANCE if labelled.is_brushed else 0
    if split := find_grey_split(labelled, unlabelled, families, class_count):
        is_allowed = split.find_allowed_classes(labelled.features[0])[np.arange(len(labelled)), labelled.classes]
        labelled = replace(labelled, weights=labelled.weights * is_allowed + 1e-9)

    optimiser = Optimiser(len(families), hidden_count, priors, rng)
    head = optimiser.head
    dropout = np.where(np.isin(families, _FINE_FAMILIES), 0 if split else _FINE_DROPOUT, _DROPOUT)
    dropout[families == "colour"] = 0  # no other feature can stand in for these
    masks = ((rng.random((8 * _BATCH_SIZE, len(families)), np.float32) > dropout) / (1 - dropout)).astype(np.float32)
    brightness = int(np.argmax(families == "brightness"))
    exposures = rng.standard_normal(len(masks), np.float32) * _EXPOSURE_SIGMA * scale[brightness] * masks[:, brightness]
    image_indices, image_means, target_images = _compute_image_means(labelled, unlabelled)
    shifts = rng.random(len(masks), np.float32) * np.float32(max_image_shift if target_images.size else 0)
    target_images = rng.choice(target_images if target_images.size else [0], len(masks))

    warm_up_steps = step_count // (6 if split else 3)
    round_count = min(max(step_count // _STEPS_PER_ROUND, _MIN_ROUND_COUNT), _MAX_ROUND_COUNT)
    round_steps = -(-(step_count - warm_up_steps) // round_count)
    weights = labelled.weights / np.bincount(labelled.classes, labelled.weights)[labelled.classes]
    sources = [(labelled.features, labelled.classes, _draw_batches(weights, len(labelled.features), step_count, rng))]
    batch, targets = np.empty((2 * _BATCH_SIZE, len(families)), np.float32), np.empty(2 * _BATCH_SIZE, np.int64)
    label_noises = np.zeros(2 * _BATCH_SIZE, np.float32)
    for step, mask_start in enumerate(rng.integers(6 * _BATCH_SIZE, size=step_count)):
        if step >= warm_up_steps and (step - warm_up_steps) % round_steps == 0:
            pseudo_labels = _assign_pseudo_labels(head, labelled, unlabelled, split, prior_tolerance, sparsity)
            # Behind a threshold the pseudo-labels are reliable, so their draws may follow the areas more closely.
            weights = np.bincount(pseudo_labels)[pseudo_labels] ** (-0.5 if split else -1.0)
            draws = _draw_batches(weights, len(unlabelled.features), round_steps, rng)
            sources[1:] = [(unlabelled.features, pseudo_labels, draws)]
        for index, (features, classes, draws) in enumerate(sources):
            part, (views, rows) = np.s_[index * _BATCH_SIZE : (index + 1) * _BATCH_SIZE], draws[step % len(draws)]
            targets[part] = classes[rows]
            _gather_rows(features, views, rows, batch[part])
            if index == 0:
                pairs = image_indices[rows], target_images[mask_start:]
                _shift_between_images(batch[part], image_means, *pairs, shifts[mask_start:])
        used = np.s_[: len(sources) * _BATCH_SIZE]
        _add_noise(batch[used], masks[mask_start:], brightness, exposures[mask_start:])
        label_noises[:_BATCH_SIZE] = _LABEL_NOISE if step > step_count // 15 else 0
        rate = _LEARNING_RATE * min(1, (step + 1) / 20) * (1 - step / step_count)
        optimiser.run_step(batch[used], targets[used], label_noises[used], rate)

    logits = head.compute_logits(unlabelled.features[0])
    shift = compute_prior_shift(softmax(logits), priors, prior_tolerance)
    hidden_weights = head.hidden_weights * scale[:, None]
    return Head(
        hidden_weights,
        head.hidden_bias - mean @ hidden_weights,
        head.class_weights.copy(),
        head.class_bias + shift,
        estimate_class_priors(logits + shift),
    )


def _compute_sparsity(labelled: LabelledTable, class_count: int) -> float:
    """1 up to `SPARSE_SITE_COUNT` sites in the median class, and inversely proportional to their count above it."""
    site_counts = labelled.count_sites(class_count)
    return min(1.0, SPARSE_SITE_COUNT / float(np.median(site_counts[site_counts > 0])))


def _compute_image_means(labelled: LabelledTable, unlabelled: PixelTable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each labelled pixel's image index, each image's mean features, and the images with labels of several classes."""
    images, indices = np.unique(labelled.images, return_inverse=True)
    is_in_image = (unlabelled.images == images[:, None]).astype(np.float32)
    means = is_in_image @ unlabelled.features[0] / np.maximum(is_in_image.sum(1, keepdims=True), 1)
    class_counts = np.bincount(np.unique([indices, labelled.classes], axis=1)[0])
    return indices, means, np.flatnonzero(class_counts > 1)


@compile_vector_kernel
def _gather_rows(features: np.ndarray, views: np.ndarray, rows: np.ndarray, batch: np.ndarray) -> None:
    for index in range(len(batch)):
        source, target = features[views[index], rows[index]], batch[index]
        for column in range(len(target)):
            target[column] = source[column]


@compile_vector_kernel
def _add_noise(batch: np.ndarray, masks: np.ndarray, brightness: int, exposures: np.ndarray) -> None:
    for row in range(len(batch)):
        for column in range(batch.shape[1]):
            batch[row, column] *= masks[row, column]
        batch[row, brightness] += exposures[row]


@compile_vector_kernel
def _shift_between_images(
    batch: np.ndarray, means: np.ndarray, sources: np.ndarray, targets: np.ndarray, shifts: np.ndarray
) -> None:
    for row in range(len(batch)):
        source, target, shift = sources[row], targets[row], shifts[row]
        for column in range(batch.shape[1]):
            batch[row, column] += shift * (means[target, column] - means[source, column])


def _assign_pseudo_labels(
    head: Head,
    labelled: LabelledTable,
    unlabelled: PixelTable,
    split: GreySplit | None,
    prior_tolerance: float,
    sparsity: float,
) -> np.ndarray:
    """Each unlabelled pixel's class, from all its views together and from its interior pixel."""
    probabilities = softmax(head.compute_logits(unlabelled.features)).mean(0)
    interior_probabilities = softmax(head.compute_logits(unlabelled.interior_features))
    if split:
        probabilities = (interior_probabilities + 1e-6) * split.find_allowed_classes(unlabelled.features[0])
        probabilities /= probabilities.sum(1, keepdims=True)
    else:
        # A thin phase has no interior: the ascent leaves it, which shows at its own labels.
        labelled = labelled.subsample(_MAX_STATISTICS_COUNT)
        class_count, classes = len(head.class_bias), labelled.classes
        hits, interior_hits = (
            np.bincount(classes, labelled.weights * (head.compute_logits(features).argmax(1) == classes), class_count)
            for features in (labelled.features[0], labelled.interior_features)
        )
        reliability = np.minimum(interior_hits / np.maximum(hits, 1e-9), 1) ** 8
        # Many labels locate the boundaries better than the edges do, which erode a faint, thin phase.
        weight = _INTERIOR_WEIGHT * sparsity * reliability[probabilities.argmax(1), None]
        probabilities = softmax(
            weight * np.log(interior_probabilities + 1e-6) + (1 - weight) * np.log(probabilities + 1e-6)
        )
    shift = compute_prior_shift(probabilities, head.class_priors, prior_tolerance)
    return (np.log(probabilities + 1e-30) + shift).argmax(1)


def _compute_standardisation(features: np.ndarray, families: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, deviation = features.mean((0, 1)), features.std((0, 1)) + 1e-3
    for name in ("encoder", "pooled encoder"):  # whitened fully, their weak components would drown the strong ones
        if (family := families == name).any():
            deviation[family] = np.sqrt(deviation[family] * deviation[family].mean())
    colour = families == "colour"  # few features, so they get more weight; but a tint too faint to see is the camera's
    deviation[colour] = deviation[colour] / 4 + 0.015
    deviation[np.isin(families, _LIGHTING_FAMILIES)] += 0.05
    deviation[np.isin(families, _FINE_FAMILIES + _LIGHTING_FAMILIES)] /= 2.5  # the encoder outnumbers them
    return mean, 1 / deviation


def _standardise[Table: PixelTable](table: Table, mean: np.ndarray, scale: np.ndarray) -> Table:
    features, interior_features = table.features - mean, table.interior_features - mean
    features *= scale
    interior_features *= scale
    return replace(table, features=features, interior_features=interior_features)


def _draw_batches(weights: np.ndarray, view_count: int, batch_count: int, rng: np.random.Generator) -> np.ndarray:
    """(batches, 2, `_BATCH_SIZE`): uniformly random views, and rows drawn by `weights`."""
    weights = weights.astype(float)
    rows = rng.choice(len(weights), (batch_count, _BATCH_SIZE), p=weights / weights.sum())
    return np.stack([rng.integers(view_count, size=rows.shape), rows], 1)
