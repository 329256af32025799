"""From examples to a phase model, by any method."""

import logging
from collections.abc import Mapping, Sequence
from statistics import median_low, mode
from typing import Any

import numpy as np

from nital.errors import NitalError
from nital.image.resampling import get_zoom_to, resample_image
from nital.io.reading import get_depth
from nital.learning.validation import Scores
from nital.networks.shipped import require_torch
from nital.segmentation.drift import DriftDetector, describe_patches
from nital.segmentation.examples import Example, LazyExamples, map_images
from nital.segmentation.finetune.segmenter import FinetuneOptions
from nital.segmentation.fraction_error import UNDECIDED_ERROR_POINTS, FractionError
from nital.segmentation.glcm.options import GlcmOptions
from nital.segmentation.glcm.training import train_glcm
from nital.segmentation.hybrid.training import train_hybrid
from nital.segmentation.phase_model import METHODS, PhaseModel
from nital.segmentation.segmenter import Segmenter
from nital.segmentation.threshold.training import GreyOptions, train_threshold

_OPTIONS: dict[str, Any] = {"glcm": GlcmOptions, "threshold": GreyOptions, "finetune": FinetuneOptions}


def parse_method_options(method: str, values: Mapping[str, Any]) -> Any:
    """The method's own options, checked. One that belongs to another method is an error, not ignored."""
    if method not in METHODS:
        raise NitalError(f"There is no method {method!r}. Use {', '.join(METHODS)}.")
    kind = _OPTIONS.get(method)
    if foreign := sorted(values.keys() - (kind.model_fields.keys() if kind else set())):
        raise NitalError(f"The method {method} has no use for {', '.join(foreign)}. Choose the method with --method.")
    return kind(**values) if kind else None


def fit_phase_model(
    examples: Sequence[Example], classes: Sequence[str], method: str = "hybrid", options: Any = None
) -> PhaseModel:
    """`options` are the method's own: `GlcmOptions`, `GreyOptions` or `FinetuneOptions`. Hybrid has none."""
    if method == "finetune":
        require_torch("The method finetune")
    properties = map_images(examples, lambda image: (image.pixel_size_um, get_depth(image), image.simulated), "Reading")
    sizes, depths, simulated = zip(*properties, strict=True)
    known = [size for size in sizes if size]
    pixel_size_um = median_low(known) if known else None
    if len(set(known)) > 1 and method != "threshold":
        sources = examples
        examples = LazyExamples(lambda index: _resample_example(sources[index], pixel_size_um), len(sources))
    drift_detector = DriftDetector.fit(map_images(examples, describe_patches, "Describing the images"))
    segmenter, scores, fraction_error = _train_segmenter(method, examples, len(classes), options)
    if fraction_error:
        _warn_of_undecided_classes(classes, fraction_error)
    return PhaseModel(
        tuple(classes), segmenter, pixel_size_um, mode(depths), scores, any(simulated), drift_detector, fraction_error
    )


def _warn_of_undecided_classes(classes: Sequence[str], error: FractionError) -> None:
    pairs = zip(classes, error.half_widths, strict=True)
    if undecided := [f"{name} (±{width:.0f} points)" for name, width in pairs if width > UNDECIDED_ERROR_POINTS]:
        logging.getLogger(__name__).warning(
            f"The labels do not decide the fraction of {', '.join(undecided)}. "
            "Label each phase in every image that shows it, and train again."
        )


def _train_segmenter(
    method: str, examples: Sequence[Example], class_count: int, options: Any
) -> tuple[Segmenter, Scores | None, FractionError | None]:
    if method == "hybrid":
        return train_hybrid(examples, class_count)
    if method == "threshold":
        return train_threshold(examples, class_count, options), None, None
    segmenter: Segmenter
    if method == "glcm":
        segmenter, scores = train_glcm(examples, class_count, options)
    else:
        from nital.segmentation.finetune.training import train_finetune

        segmenter, scores = train_finetune(examples, class_count, options)
    return segmenter, scores, FractionError.from_scores(scores) if scores else None


def _resample_example(example: Example, pixel_size_um: float | None) -> Example:
    """Each label moves to its new position, so that single points survive downsampling."""
    zoom = get_zoom_to(example.image, pixel_size_um)
    if zoom == 1:
        return example
    image = resample_image(example.image, zoom).read_window(np.s_[:, :])
    if zoom > 1:
        rows, columns = (
            np.minimum((np.arange(new) + 0.5) / float(zoom), old - 1).astype(int)
            for new, old in zip(image.shape, example.labels.shape, strict=True)
        )
        return Example(image, example.labels[rows[:, None], columns] * image.get_valid_mask())
    labels = np.zeros(image.shape, np.uint8)
    positions = np.nonzero(example.labels)
    labels[tuple(((axis + 0.5) * float(zoom)).astype(int) for axis in positions)] = example.labels[positions]
    return Example(image, labels * image.get_valid_mask())
