"""Class maps by the hybrid method: from one image's marks, or from a saved model."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from nital.cache import LRUCache
from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, add_margin, get_full_window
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

_EDGE_BAND_PX = 5  # the classifier's edges lie up to half of this from the image's
_SIDE_WINDOW_PX = 13
_MIN_STEP_DEVIATIONS = 2.0
_UNCERTAIN_PROBABILITIES = 51, 204  # of 255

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
    found = preview.predict(image, head, get_full_window(image.shape), with_probabilities=True)
    assert found.probabilities is not None
    # A role's error is half the area where it is neither likely nor unlikely.
    sample, (low, high) = found.probabilities[::3, ::3][found.labels[::3, ::3] > 0], _UNCERTAIN_PROBABILITIES
    errors = 50 * ((sample > low) & (sample < high)).sum(0) / max(len(sample), 1)
    labels = snap_edges(found.labels, image.to_grey8())
    return ClassMap(labels, marks.roles, image.warnings, dict(zip(marks.roles, errors.tolist(), strict=True)))


def snap_edges(labels: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Where neighbouring classes differ in grey level, their edge moves to halfway between the two levels."""
    band, window = np.ones((_EDGE_BAND_PX,) * 2, np.uint8), (_SIDE_WINDOW_PX,) * 2
    is_interior = cv2.erode(labels, band) == cv2.dilate(labels, band)
    at_edge = np.flatnonzero(~is_interior & (labels > 0))
    counts = np.bincount(labels.take(at_edge))
    if np.count_nonzero(counts) < 2:
        return labels
    values, classes, sides = grey.astype(np.float32), np.flatnonzero(counts), []
    # Thin features have no interior, so their edge pixels describe them.
    weights = np.where(is_interior, np.float32(1), np.float32(0.02))
    for label in classes:
        is_own = labels == label
        own = weights * is_own
        weight, total, squares = (cv2.blur(one, window).take(at_edge) for one in (own, own * values, own * values**2))
        mean = total / np.maximum(weight, 1e-6)
        is_near = cv2.dilate(is_own.view(np.uint8), band).take(at_edge) > 0
        sides.append([np.where(is_near, mean, np.inf), np.maximum(squares / np.maximum(weight, 1e-6) - mean**2, 0)])
    means, variances = np.swapaxes(sides, 0, 1)
    positions, current = np.arange(len(at_edge)), np.searchsorted(classes, labels.take(at_edge))
    nearest = np.abs(means - values.take(at_edge)).argmin(0)
    step = np.abs(means[nearest, positions] - means[current, positions])
    is_step = step > _MIN_STEP_DEVIATIONS * np.sqrt(variances[nearest, positions] + variances[current, positions])
    snapped = labels.copy()
    snapped.put(at_edge[is_step], classes[nearest[is_step]])
    return snapped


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
    tile = add_margin(window, _SIDE_WINDOW_PX, image.shape)
    return snap_edges(segment_tile(image, plan, tile.outer).labels, image.read_window(tile.outer).to_grey8())[
        tile.inner
    ]
