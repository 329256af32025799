"""Detecting an appearance in the training images that no label covers.

Every classifier may extrapolate to it in the same wrong way, so their disagreement does not reveal it.
"""

import numpy as np

from nital.segmentation.hybrid.table import LabelledTable, PixelTable

_MAX_PIXEL_COUNT = 1000
_SITE_QUANTILE, _SQUARED_DISTANCE_FACTOR = 0.9, 1.5
_TOLERATED_FRACTION = 0.05  # well-labelled images reach this, mostly at junctions of phases


def estimate_novel_fraction(labelled: LabelledTable, unlabelled: PixelTable, families: np.ndarray) -> float:
    """The fraction of pixels whose texture is farther from every label than labels at different sites are apart.

    A pixel counts only if its interior pixel is that far too, since labels avoid boundaries.
    """
    is_texture = np.isin(families, ("encoder", "pooled encoder"))
    labelled, unlabelled = labelled.subsample(_MAX_PIXEL_COUNT), unlabelled.subsample(_MAX_PIXEL_COUNT)
    views, sites = labelled.features[..., is_texture], labelled.group_sites()[1]
    references = np.concatenate(views)

    def compute_squared_distances(features: np.ndarray) -> np.ndarray:
        return (features**2).sum(1)[:, None] + (references**2).sum(1) - 2 * features @ references.T

    between_sites = np.where(sites[:, None] == np.tile(sites, len(views)), np.inf, compute_squared_distances(views[0]))
    limit = _SQUARED_DISTANCE_FACTOR * np.quantile(between_sites.min(1), _SITE_QUANTILE, method="lower")
    is_novel = [
        compute_squared_distances(features[:, is_texture]).min(1) > limit
        for features in (unlabelled.features[0], unlabelled.interior_features)
    ]
    return max(0.0, float(np.all(is_novel, 0).mean()) - _TOLERATED_FRACTION)
