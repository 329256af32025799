"""From a classifier's scores to the good share of a field, free of how many good grains were clicked.

A probability mixes the evidence in a grain with the share of good grains in the training set. Here the
evidence is isolated, as a likelihood ratio, and each field's share is then estimated from its own grains alone.
"""

from dataclasses import dataclass

import numpy as np

from nital.learning.activations import logit, sigmoid
from nital.settings import Settings

_SHARES = (np.arange(1000) + 0.5) / 1000
_MAX_EVIDENCE = 12.0
_MIN_PROBABILITY = 1e-3  # forests and neighbours give probabilities of exactly 0 and 1


class Calibration(Settings):
    """The log likelihood ratio of good to bad is `slope` times the classifier's log odds, plus `offset`."""

    slope: float
    offset: float

    @staticmethod
    def fit(probabilities: np.ndarray, good: np.ndarray) -> Calibration:
        """Platt's sigmoid on held-out probabilities, with both classes weighing the same."""
        from sklearn.linear_model import LogisticRegression

        counts = np.bincount(good)[good]
        target = np.where(good, counts + 1, 1) / (counts + 2)
        weights = np.concatenate([target, 1 - target]) * np.tile(len(good) / counts, 2)
        scores, outcomes = np.tile(_compute_log_odds(probabilities), 2)[:, None], np.repeat([1, 0], len(good))
        line = LogisticRegression().fit(scores, outcomes, weights)
        slope, offset = (line.coef_[0, 0], line.intercept_[0]) if line.coef_[0, 0] > 0 else (0, 0)
        return Calibration(slope=float(slope), offset=float(offset))

    def compute_evidence(self, probabilities: np.ndarray) -> np.ndarray:
        return self.slope * _compute_log_odds(probabilities) + self.offset


@dataclass(frozen=True, eq=False)
class GoodArea:
    """Each grain's probability and call, and the share of all grain area that is called good, with a 95% interval."""

    probabilities: np.ndarray
    good: np.ndarray
    percent: float
    interval_percent: tuple[float, float]


def estimate_good_area(probabilities: np.ndarray, areas_px: np.ndarray, calibration: Calibration | None) -> GoodArea:
    """Without a calibration, which takes some labels to fit, grains are simply called at a probability of one half.

    With one, the likeliest grains are called good until they cover the expected good area. Cutting at one half would
    push the share towards 0 or 100% wherever the classifier is unsure.
    """
    if calibration is None:
        good = probabilities > 0.5
        low, _, high = _compute_share_quantiles(np.where(good, np.inf, -np.inf), areas_px)
    else:
        evidence = calibration.compute_evidence(probabilities)
        low, share, high = _compute_share_quantiles(evidence, areas_px)
        order = np.argsort(-probabilities, kind="stable")
        probabilities = sigmoid(evidence + logit(share))
        good = np.empty(len(order), bool)
        good[order] = np.cumsum(areas_px[order]) - areas_px[order] / 2 < np.sum(probabilities * areas_px)
    percent = float(100 * areas_px[good].sum() / areas_px.sum())
    return GoodArea(probabilities, good, percent, (min(100 * low, percent), max(100 * high, percent)))


def _compute_share_quantiles(evidence: np.ndarray, areas_px: np.ndarray) -> list[float]:
    """The 2.5, 50 and 97.5% points of the good share's posterior, from a flat prior.

    Grains count by area, and together as Kish's effective number, so the interval holds both the chance of which
    grains fell in the field and the classifier's uncertainty about them.
    """
    steps, step = np.unique(np.round(20 * evidence.clip(-_MAX_EVIDENCE, _MAX_EVIDENCE)), return_inverse=True)
    areas = areas_px.astype(np.float64)
    weights = np.bincount(step, areas) * areas.sum() / np.square(areas).sum()
    log_likelihood = (np.log1p(_SHARES[:, None] * np.expm1(steps / 20)) * weights).sum(1)
    cumulative = np.cumsum(np.exp(log_likelihood - log_likelihood.max()))
    return _SHARES[np.searchsorted(cumulative, np.array([0.025, 0.5, 0.975]) * cumulative[-1])].tolist()


def _compute_log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
