"""The simplest model that may explain the labels: one grey threshold between dark and bright classes.

Where it does, it fixes the boundary between the two groups, and the classifier only tells apart the classes within
each. Texture features alone would blur that boundary over their own, much larger, window.
"""

from dataclasses import dataclass

import numpy as np

from nital.segmentation.hybrid.interior import split_otsu
from nital.segmentation.hybrid.table import LabelledTable, PixelTable

_GREY_FAMILIES = ("median grey", "fine filters")  # the first fine filter is flattened locally, which suits vignetting
_TEXTURE_FAMILIES = ("coarse filters", "GLCM", "encoder", "pooled encoder")
_MIN_SEPARABILITY = 0.72  # one Gaussian peak has 0.64
_MIN_SEPARABILITY_GAIN = 0.05  # over texture, which sees a fine structure as a mixture of every ratio
_MAX_POINT_EXCEPTIONS, _MAX_STROKE_EXCEPTIONS = 0.14, 0.06  # as fractions of a class's labels
_MAX_FINE_CORRELATION = 0.83  # of grey with its blur of a brush radius; it is about 0.7 for grains of 8 px
_MAX_SPARSE_SITE_COUNT = 60  # per class; with more, the labels locate the boundaries themselves


@dataclass(frozen=True, eq=False)
class GreySplit:
    """Feature `column` is above `threshold` in the classes for which `is_bright` is set."""

    column: int
    threshold: float
    is_bright: np.ndarray

    def find_allowed_classes(self, features: np.ndarray) -> np.ndarray:
        """(pixels, classes) booleans from (pixels, features)."""
        return (features[:, self.column, None] > self.threshold) == self.is_bright


def find_grey_split(
    labelled: LabelledTable, unlabelled: PixelTable, families: np.ndarray, class_count: int
) -> GreySplit | None:
    """None unless the grey values are bimodal and divide the images more cleanly than texture does.

    Features must be standardised.
    """
    classes, labelled_features, unlabelled_features = labelled.classes, labelled.features[0], unlabelled.features[0]
    columns = [int(np.argmax(families == family)) for family in _GREY_FAMILIES]
    splits = {column: split_otsu(unlabelled_features[:, column]) for column in columns}
    column = max(splits, key=lambda column: splits[column][1])
    threshold, separability = splits[column]
    weights = labelled.weights / np.bincount(classes, labelled.weights)[classes]
    bright_fractions = np.bincount(classes, weights * (labelled_features[:, column] > threshold), class_count)
    present = np.unique(classes)
    spread, middle = np.ptp(bright_fractions[present]), np.mean(np.sort(bright_fractions[present])[[0, -1]])
    is_undecided = np.abs(bright_fractions[present] - middle) < 0.3 * spread
    if separability < _MIN_SEPARABILITY or spread < 0.2 or is_undecided.any():
        return None
    is_bright = bright_fractions > middle

    is_contradicted = (labelled_features[:, column] > threshold) != is_bright[classes]
    # A stroke that crosses a grain boundary is no exception; one that lies largely on the wrong side is.
    sites = labelled.group_sites()[1]
    is_exception = (np.bincount(sites, weights * is_contradicted) / np.bincount(sites, weights))[sites] > 0.3
    exception_fraction = np.bincount(classes, weights * is_exception).max()
    if labelled.is_brushed:
        # A brush wider than the grains paints a mixture. In a coarse structure, the exceptions are deliberate.
        sharp, blurred = (
            unlabelled_features[:, np.argmax(families == name)] for name in ("fine filters", "coarse filters")
        )
        is_explained = (
            exception_fraction <= _MAX_STROKE_EXCEPTIONS or np.corrcoef(sharp, blurred)[0, 1] <= _MAX_FINE_CORRELATION
        )
    else:
        is_sparse = np.median(labelled.count_sites(class_count)[present]) <= _MAX_SPARSE_SITE_COUNT
        is_explained = exception_fraction <= _MAX_POINT_EXCEPTIONS and is_sparse
    if not is_explained:
        return None
    is_texture = np.isin(families, _TEXTURE_FAMILIES)
    direction = _fit_ridge(labelled_features[:, is_texture], is_bright[classes] * 2.0 - 1, weights)
    texture_separability = split_otsu(unlabelled_features[:, is_texture] @ direction)[1]
    if texture_separability >= _MIN_SEPARABILITY and separability < texture_separability + _MIN_SEPARABILITY_GAIN:
        return None
    return GreySplit(column, threshold, is_bright)


def _fit_ridge(features: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = (weights / weights.sum()).astype(np.float32)
    centred = features - weights @ features
    weighted = centred.T * weights
    return np.linalg.solve(weighted @ centred + 3 * np.eye(features.shape[1]), weighted @ targets).astype(np.float32)
