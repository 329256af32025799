"""Gradient steps on the hybrid method's classifier."""

import numpy as np

from nital.kernels import compile_vector_kernel
from nital.segmentation.hybrid.head import Head

_WEIGHT_DECAY = 0.5


class Optimiser:
    """AdamW on a `Head` whose arrays are views of one vector."""

    def __init__(self, feature_count: int, hidden_count: int, priors: np.ndarray, rng: np.random.Generator) -> None:
        shapes = [(feature_count, hidden_count), (hidden_count,), (hidden_count, len(priors)), (len(priors),)]
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        self._values, self._gradient, self._momentum, self._variance = np.zeros((4, ends[-1]), np.float32)

        def unpack_head(vector: np.ndarray) -> Head:
            parts = [part.reshape(shape) for part, shape in zip(np.split(vector, ends[:-1]), shapes, strict=True)]
            return Head(*parts, class_priors=priors)  # type: ignore[misc]

        self.head, self._head_gradient = unpack_head(self._values), unpack_head(self._gradient)
        for weights in (self.head.hidden_weights, self.head.class_weights):
            weights[:] = rng.standard_normal(weights.shape) * 0.5 / np.sqrt(len(weights))
        self._decay = (self._values != 0) * np.float32(_WEIGHT_DECAY)
        self._step = 0

    def run_step(self, batch: np.ndarray, targets: np.ndarray, label_noises: np.ndarray, rate: float) -> None:
        """The loss of each row of `batch` is -log(p + its label noise), where p is the probability of its target.

        With noise, a label that contradicts the others stops pulling, instead of being memorised.
        """
        head, gradient = self.head, self._head_gradient
        hidden = batch @ head.hidden_weights
        hidden += head.hidden_bias
        np.maximum(hidden, 0, out=hidden)
        error = hidden @ head.class_weights
        _convert_logits_to_errors(error, head.class_bias, targets, label_noises)
        hidden_error = error @ head.class_weights.T
        hidden_error *= hidden > 0
        np.matmul(batch.T, hidden_error, out=gradient.hidden_weights)
        np.matmul(hidden.T, error, out=gradient.class_weights)
        ones = np.ones(len(batch), np.float32)
        gradient.hidden_bias[:], gradient.class_bias[:] = ones @ hidden_error, ones @ error
        self._step += 1
        rates = np.float32(rate), np.float32((1 - 0.98**self._step) ** 0.5)
        _update_adam(self._values, self._gradient, self._momentum, self._variance, self._decay, *rates)


@compile_vector_kernel
def _convert_logits_to_errors(
    logits: np.ndarray, bias: np.ndarray, targets: np.ndarray, label_noises: np.ndarray
) -> None:
    """Replace (rows, classes) `logits`, which lack `bias`, by the loss's gradient."""
    row_count, class_count = logits.shape
    for row in range(row_count):
        maximum, total = np.float32(-1e30), np.float32(0)
        for index in range(class_count):
            maximum = max(maximum, logits[row, index] + bias[index])
        for index in range(class_count):
            # The floor keeps subnormal numbers, which are slow, out of the matrix products.
            logits[row, index] = np.exp(max(logits[row, index] + bias[index] - maximum, np.float32(-30)))
            total += logits[row, index]
        likelihood, noise = logits[row, targets[row]] / total, label_noises[row]
        weight = likelihood * (1 + noise) / (likelihood + noise)
        for index in range(class_count):
            logits[row, index] = weight * (logits[row, index] / total - (index == targets[row]))


@compile_vector_kernel
def _update_adam(
    values: np.ndarray,
    gradient: np.ndarray,
    momentum: np.ndarray,
    variance: np.ndarray,
    decay: np.ndarray,
    rate: np.float32,
    bias_correction: np.float32,
) -> None:
    for i in range(len(values)):
        momentum[i] += np.float32(0.1) * (gradient[i] - momentum[i])
        variance[i] += np.float32(0.02) * (gradient[i] * gradient[i] - variance[i])
        update = bias_correction * momentum[i] / (np.sqrt(variance[i]) + np.float32(1e-8))
        values[i] -= rate * (update + decay[i] * values[i])
