"""From class scores to labels that follow the specimen, not the share of each class that was labelled."""

import cv2
import numpy as np

from nital.learning.activations import softmax

_MIN_PRIOR = 0.003  # a labelled class is never ruled out
_PRIOR_SHIFT_GAIN = 0.85  # estimated priors run to extremes, so the correction is damped
_TEMPERATURE = 2  # the classifier is overconfident on unseen images
_LOG_PRIOR_TOLERANCE = 1.5  # fields differ: a prior may fall this far before its class is discounted
_MAX_DISCOUNT = 7
_SAMPLING_PX, _MIN_SAMPLE_COUNT = 9, 100


def compute_prior_shift(probabilities: np.ndarray, training_priors: np.ndarray, tolerance: float = 0) -> np.ndarray:
    """What to add to the logits of a classifier that saw the classes in `training_priors`.

    `probabilities` are its outputs at random pixels of the training images, from which the true shares are estimated
    by expectation-maximisation. A class never seen is ruled out. Log ratios shrink towards 0 by `tolerance`.
    """
    is_present = training_priors > 0
    change = _estimate_log_prior_ratio(probabilities, training_priors, iteration_count=6, min_prior=_MIN_PRIOR)
    change -= np.clip(change, -tolerance, tolerance)
    return np.where(is_present, _PRIOR_SHIFT_GAIN * change, -1e4).astype(np.float32)


def estimate_class_priors(logits: np.ndarray) -> np.ndarray:
    """What `discount_absent_classes` compares with, from (pixels, classes) at random pixels of the training images."""
    return softmax(logits / _TEMPERATURE).mean(0)


def discount_absent_classes(logits: np.ndarray, valid: np.ndarray, priors: np.ndarray) -> None:
    """Suppress a phase that is absent from a field, by lowering its (classes, rows, columns) logits in place.

    Only a phase that is far rarer here than in training is held back. A patch that shows it clearly anywhere is
    spared whole, so that true traces keep their size.
    """
    sampled = logits[:, ::_SAMPLING_PX, ::_SAMPLING_PX][:, valid[::_SAMPLING_PX, ::_SAMPLING_PX]].T
    if len(sampled) < _MIN_SAMPLE_COUNT:
        return
    change = _estimate_log_prior_ratio(
        softmax(sampled / _TEMPERATURE), priors, iteration_count=10, min_prior=_MIN_PRIOR / 3
    )
    shifts = np.clip(_TEMPERATURE * (change + _LOG_PRIOR_TOLERANCE), -_MAX_DISCOUNT, 0).astype(np.float32)
    if not shifts.any():
        return
    plain, strict = decode_logits(logits, False)[0], decode_logits(logits + shifts[:, None, None], False)[0]
    for index in np.flatnonzero(shifts):
        count, patches = cv2.connectedComponents(((plain == index + 1) & valid).view(np.uint8))
        discounts = np.full(count, shifts[index])
        discounts[patches[strict == index + 1]] = 0
        discounts[0] = shifts[index]
        logits[index] += discounts[patches]


def _estimate_log_prior_ratio(
    probabilities: np.ndarray, expected: np.ndarray, iteration_count: int, min_prior: float
) -> np.ndarray:
    """The log of each class's share over the `expected` one (Saerens, Latinne and Decaestecker, 2002)."""
    is_present = expected > 1e-9
    probabilities, ratio = probabilities.astype(float), is_present.astype(float)
    for _ in range(iteration_count):
        shares = ratio * (1 / (probabilities @ ratio + 1e-30) @ probabilities) / len(probabilities)
        ratio[is_present] = np.maximum(shares[is_present], min_prior) / expected[is_present]
    return np.log(ratio + 1e-30)


def decode_logits(logits: np.ndarray, with_probabilities: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """Labels from 1 and optional probabilities, from (classes, rows, columns)."""
    labels, best = np.ones(logits.shape[1:], np.uint8), logits[0].copy()
    for number, plane in enumerate(logits[1:], 2):  # several times faster than argmax across planes
        np.maximum(labels, (plane > best) * np.uint8(number), out=labels)
        np.maximum(best, plane, out=best)
    if not with_probabilities:
        return labels, None
    shares = np.exp(logits - best)
    return labels, np.stack(shares / shares.sum(0), -1)
