"""Preparing pictures for the networks, the same way in training and in use."""

from dataclasses import dataclass
from itertools import cycle

import cv2
import numpy as np

from nital.networks.shipped import STRIDE

MIN_SPREAD = 0.015  # so that the noise of a blank field is not blown up into structure


@dataclass(frozen=True)
class Levels:
    """The mean (one, or one per colour) and deviation that bring values from 0 to 1 to a network's range."""

    mean: tuple[float, ...]
    spread: float

    @classmethod
    def of(cls, values: np.ndarray, valid: np.ndarray | None = None) -> Levels:
        mean, deviation = cv2.meanStdDev(values, mask=None if valid is None else valid.view(np.uint8))
        return cls(tuple(mean.ravel().tolist()), float(np.sqrt(np.mean(deviation**2) + MIN_SPREAD**2)))

    def build_input(
        self, values: np.ndarray, valid: np.ndarray | None = None, channel_count: int = 3
    ) -> dict[str, np.ndarray]:
        """A session's input from grey or RGB: standardised RGB, 0 outside `valid`. Further channels are left unset."""
        planes = cv2.split(pad_to_stride(values))
        tensor = np.empty((1, channel_count, *planes[0].shape), np.float32)
        for plane, mean, channel in zip(cycle(planes), np.broadcast_to(self.mean, 3), tensor[0], strict=False):
            cv2.addWeighted(plane, 1 / self.spread, plane, 0, -mean / self.spread, channel)
        if valid is not None:
            tensor[0, :3] *= pad_to_stride(valid.view(np.uint8))
        return {"image": tensor}


def pad_to_stride(values: np.ndarray) -> np.ndarray:
    """`values` itself if it needs no padding."""
    bottom, right = (-length % STRIDE for length in values.shape[:2])
    return cv2.copyMakeBorder(values, 0, bottom, 0, right, cv2.BORDER_REFLECT) if bottom or right else values


def build_input_tensor(values: np.ndarray) -> dict[str, np.ndarray]:
    """A session's input, from (rows, columns) or (rows, columns, channels)."""
    return {"image": np.array([cv2.split(pad_to_stride(values))])}
