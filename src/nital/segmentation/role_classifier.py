"""Class maps by the hybrid method: from one image's marks, or from a saved model."""

from dataclasses import replace
from functools import partial

import numpy as np

from nital.cache import LRUCache
from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, get_full_window
from nital.io.reading import get_depth
from nital.measure.bands import sample_labels
from nital.segmentation.class_map import MOUNT, ClassMap, Marks
from nital.segmentation.examples import Example
from nital.segmentation.hybrid.features import HybridFeatures
from nital.segmentation.hybrid.preview import Preview
from nital.segmentation.hybrid.segmenter import HybridSegmenter
from nital.segmentation.lighting import estimate_contrast
from nital.segmentation.phase_map import PhasePlan, plan_phases, segment_tile
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.structure.non_specimen import exclude_non_specimen

# By the identity of the image, so that a further click computes no features.
_specimens: LRUCache[Micrograph] = LRUCache(2)
_previews: LRUCache[Preview] = LRUCache(2)


def exclude_unmarked_mount(image: Micrograph, marks: Marks) -> Micrograph:
    """The image without the mount that is found, unless a mark is of the role mount or lies on what was found."""
    if MOUNT in marks.roles:
        return image
    specimen = _specimens.get(image, lambda: exclude_non_specimen(image))
    return specimen if select_valid_marks(specimen, marks).points.shape == marks.points.shape else image


def select_valid_marks(image: Micrograph, marks: Marks) -> Marks:
    """Those in the image's valid area."""
    if image.valid is None:
        return marks
    return marks.select(sample_labels(image.valid, marks.points[:, 1], marks.points[:, 0]) > 0)


def classify_marks(image: Micrograph, marks: Marks) -> ClassMap:
    """`marks` have two roles or more, and lie in the image's valid area."""
    preview = _previews.get(image, lambda: Preview(HybridFeatures.suiting([estimate_contrast(image)], image.is_colour)))
    head = preview.fit([preview.describe(Example(image, marks.to_labels(image.shape)))], len(marks.roles))
    if isinstance(image.pixels, LazyArray):
        segmenter = HybridSegmenter(preview.features, head)
        return classify_with_model(image, PhaseModel(marks.roles, segmenter, None, get_depth(image), None, False))
    return ClassMap(preview.predict(image, head, get_full_window(image.shape)).labels, marks.roles, image.warnings)


def classify_with_model(image: Micrograph, model: PhaseModel) -> ClassMap:
    """Its roles are the model's classes."""
    plan = plan_phases(image, model)
    label = partial(_label_window, image, plan)
    is_lazy = isinstance(image.pixels, LazyArray)
    labels = LazyArray(image.shape, np.dtype(np.uint8), label) if is_lazy else label(get_full_window(image.shape))
    class_map = ClassMap(labels, model.classes, (*image.warnings, *plan.warnings))
    if error := model.fraction_error:
        return replace(class_map, errors=dict(zip(model.classes, error.half_widths, strict=True)))
    return class_map


def _label_window(image: Micrograph, plan: PhasePlan, window: Window) -> np.ndarray:
    return segment_tile(image, plan, window).labels
