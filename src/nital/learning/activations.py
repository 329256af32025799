"""Between probabilities and log odds."""

from typing import Any

import numpy as np


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Along the last axis. It is moved first, because NumPy reduces a short last axis slowly."""
    planes = np.ascontiguousarray(np.moveaxis(logits, -1, 0))
    shares = np.exp(planes - planes.max(0))
    return np.moveaxis(shares / shares.sum(0), 0, -1)


def logit(share: Any) -> Any:
    return np.log(share / (1 - share))
