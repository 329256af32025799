"""How well two sets of grains agree."""

import numpy as np


def compute_ap50(truth: np.ndarray, found: np.ndarray) -> float:
    """AP50: matches over matches, misses and false grains, where a match overlaps by more than half its union."""
    known = truth > 0
    truth, found = truth[known].astype(np.int64), found[known]
    base = int(found.max()) + 1
    pairs, overlap = np.unique(truth * base + found, return_counts=True)
    true_grain, predicted_grain = np.divmod(pairs, base)
    true_areas, found_areas = np.bincount(truth), np.bincount(found)
    union = true_areas[true_grain] + found_areas[predicted_grain] - overlap
    matches = np.count_nonzero((2 * overlap > union) & (predicted_grain > 0))
    return float(matches / (np.count_nonzero(true_areas) + np.count_nonzero(found_areas[1:]) - matches))
