"""Fine-tuning a network on phase labels. Needs PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nital.image.tiles import get_full_window, split_tiles
from nital.learning.validation import Scores, compute_confusion_matrix, split_group_folds
from nital.networks.architecture import UNet
from nital.networks.augment import augment_intensity, sample_random_view
from nital.networks.exchange import export_onnx, load_weights, read_weights
from nital.networks.fitting import Batch, fit_network, stack_samples
from nital.networks.runtime import Network
from nital.networks.shipped import STRIDE, read_shipped_graph
from nital.progress import track_progress
from nital.segmentation.examples import Example, LazyExamples
from nital.segmentation.finetune.segmenter import FinetuneOptions, NetworkSegmenter, build_network_input
from nital.segmentation.hybrid.training import choose_features, compute_area_scores, train_hybrid
from nital.segmentation.phase_map import classify_window
from nital.segmentation.sampling import PixelSample, sample_pixels

_SIDE, _BATCH = 160, 8
_MAX_PATCH_COUNT, _PATCH_PX = 200, 1280
_GREYS_PER_UNIT = 24  # pieces are kept as uint8
_HELD_OUT_SHARE_OF_STEPS = 0.4


@dataclass(frozen=True, eq=False)
class _Patch:
    pixels: np.ndarray
    labels: np.ndarray


def train_finetune(
    examples: Sequence[Example], class_count: int, options: FinetuneOptions | None = None
) -> tuple[NetworkSegmenter, Scores | None]:
    """Train with a fifth of the labels held out, score on those, and go on with all of them."""
    steps = (options or FinetuneOptions()).steps
    sample = sample_pixels(examples, class_count, 5000)
    features, _ = choose_features(examples)
    segmenter = NetworkSegmenter(features.encoder, class_count, features.contrast, features.colour)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = UNet(class_count)
    load_weights(
        network,
        {name: weight for name, weight in read_weights(read_shipped_graph("encoder")).items() if "trunk" in name},
    )

    def train_network(training_examples: Sequence[Example], count: int, rate: float) -> NetworkSegmenter:
        patches, rng = _prepare_patches(training_examples, segmenter), np.random.default_rng(count)
        pixel_sample = sample_pixels(patches, class_count, 4000)  # type: ignore[arg-type]
        probabilities = 1 / np.bincount(pixel_sample.classes)[pixel_sample.classes]
        probabilities = np.cumsum(
            0.3 * probabilities / probabilities.sum() + 0.7 * pixel_sample.weights / pixel_sample.weights.sum()
        )
        fit_network(
            network,
            lambda: stack_samples([_sample_view(patches, pixel_sample, probabilities, rng) for _ in range(_BATCH)]),
            _compute_loss,
            count,
            rate,
        )
        return replace(segmenter, network=Network(export_onnx(network)))

    scores = None
    if folds := split_group_folds(sample.groups, sample.classes, 5):
        held_out, first_steps = folds[-1][1], max(1, int(steps * _HELD_OUT_SHARE_OF_STEPS))
        scores = _score_held_out(
            train_network(_remove_held_out(examples, sample, held_out), first_steps, 2e-3), examples, sample, held_out
        )
        steps -= first_steps
    return train_network(examples, steps, 1.5e-3), scores


def _remove_held_out(examples: Sequence[Example], sample: PixelSample, held_out: np.ndarray) -> Sequence[Example]:
    """The examples less the held-out images, or with the labels in the held-out regions wiped."""
    kept = np.unique(np.delete(sample.images, held_out))

    def load_example(position: int) -> Example:
        example, in_image = examples[kept[position]], held_out[sample.images[held_out] == kept[position]]
        labels = example.labels.copy()
        for group in np.unique(sample.groups[in_image]):
            rows, columns = (axis[sample.groups == group] for axis in (sample.rows, sample.columns))
            labels[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1] = 0
        return Example(example.image, labels)

    return LazyExamples(load_example, len(kept))


def _prepare_patches(examples: Sequence[Example], segmenter: NetworkSegmenter) -> list[_Patch]:
    """Where labels are sparse, the hybrid method fills in the rest. The network then sees each class in its true
    share, not in the share that was painted, and sees borders, which strokes keep away from."""
    labelled, valid = np.sum([(np.count_nonzero(e.labels), e.image.get_valid_mask().sum()) for e in examples], 0)
    teacher = train_hybrid(examples, segmenter.class_count, with_scores=False)[0] if labelled < 0.9 * valid else None
    patches = []
    for example in track_progress(examples, "Preparing the images"):
        image, survey = example.image, segmenter.survey(example.image)
        teacher_survey = teacher and teacher.survey(image)
        cores = [tile.core for tile in split_tiles(image.shape, _PATCH_PX, align=STRIDE)]
        cores.sort(key=lambda core: -np.count_nonzero(np.bincount(example.labels[core].ravel())[1:]))
        for core in cores[: max(1, _MAX_PATCH_COUNT // len(examples))]:
            part, labels = image.read_window(core), example.labels[core]
            if teacher:
                labels = np.where(
                    labels, labels, classify_window(image, teacher, teacher_survey, core)[0] * part.get_valid_mask()
                )
            values = build_network_input(part, core, survey, segmenter.contrast, segmenter.colour)
            pixels = cv2.convertScaleAbs(np.maximum(values * _GREYS_PER_UNIT + 128, 0))
            patches.append(_Patch(pixels[: labels.shape[0], : labels.shape[1]], labels))
    return patches


def _sample_view(
    patches: Sequence[_Patch], pixel_sample: PixelSample, probabilities: np.ndarray, rng: np.random.Generator
) -> Batch:
    index = min(int(np.searchsorted(probabilities, rng.random())), len(probabilities) - 1)
    patch, around = patches[pixel_sample.images[index]], (pixel_sample.rows[index], pixel_sample.columns[index])
    pixels, labels = sample_random_view(patch.pixels, patch.labels, _SIDE, rng.lognormal(0, 0.17), rng, around)
    values = (augment_intensity(pixels / np.float32(255), rng, 0.4) * 255 - 128) * (
        rng.lognormal(0, 0.15) / _GREYS_PER_UNIT
    )
    values += rng.normal(0, 0.1) * np.array([1, 0, -1], np.float32)
    return values.astype(np.float32), labels.astype(np.int64)


def _compute_loss(logits: Tensor, _: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy, and soft IoU so that a rare class counts too."""
    truth = (labels[:, None] == torch.arange(1, logits.shape[1] + 1, device=labels.device)[:, None, None]).float()
    logs = functional.log_softmax(logits.contiguous(), 1)
    shares, true = logs.exp() * (labels > 0)[:, None], truth.sum((0, 2, 3))
    intersection = (shares * truth).sum((0, 2, 3))
    iou = (intersection + 20) / (shares.sum((0, 2, 3)) + true - intersection + 20)
    return -(logs * truth).sum() / true.sum().clamp(min=1) + 1 - iou.mean()


def _score_held_out(
    segmenter: NetworkSegmenter, examples: Sequence[Example], sample: PixelSample, held_out: np.ndarray
) -> Scores:
    predictions, areas = [], np.zeros(segmenter.class_count)
    for index in track_progress(np.unique(sample.images[held_out]), "Scoring on held-out labels"):
        image, in_image = examples[index].image, held_out[sample.images[held_out] == index]
        labels = classify_window(image, segmenter, segmenter.survey(image), get_full_window(image.shape))[0] - 1
        predictions.append(labels[sample.rows[in_image], sample.columns[in_image]])
        areas += np.bincount(labels[image.get_valid_mask()], minlength=len(areas))
    return compute_area_scores(
        compute_confusion_matrix(
            sample.classes[held_out], np.concatenate(predictions), len(areas), sample.weights[held_out]
        ),
        areas,
    )
