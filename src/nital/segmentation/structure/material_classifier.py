"""A linear correction of the structure network's survey, from the texture encoder's descriptors of the same window.

The encoder imitates a network that has seen many real pictures, so its descriptors carry over from simulated
materials to real ones better than the structure network's own.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from nital.networks.runtime import Network
from nital.networks.shipped import DESCRIPTOR_SIZE, SURVEY_SIZE, read_shipped_array, read_shipped_graph
from nital.simulate.truth import Material
from nital.texture.filters import downsample_blocks

WEIGHT_SHAPE = SURVEY_SIZE + 2 * DESCRIPTOR_SIZE + 1, 2 + len(Material)


@dataclass(frozen=True, eq=False)
class MaterialClassifier:
    """float32 `weights` of `WEIGHT_SHAPE` take `describe_window`'s features to a survey."""

    encoder: Network
    weights: np.ndarray

    def correct_survey(self, tensor: np.ndarray, survey: np.ndarray) -> np.ndarray:
        return describe_window(self.encoder, tensor, survey) @ self.weights


@cache
def load_material_classifier() -> MaterialClassifier:
    return MaterialClassifier(Network(read_shipped_graph("encoder-8bit")), read_shipped_array("material"))


def describe_window(encoder: Network, tensor: np.ndarray, survey: np.ndarray) -> np.ndarray:
    """From the structure network's input and survey: that survey, the descriptors' means and deviations, and 1."""
    grey = tensor[:, :3].mean(1, keepdims=True)
    descriptor = encoder.run("descriptor", {"image": (grey - grey.mean()) / (grey.std() + 0.05)})
    cells = downsample_blocks(descriptor.reshape(-1, descriptor.shape[2]), 2).reshape(DESCRIPTOR_SIZE, -1)
    return np.concatenate([survey, cells.mean(1), cells.std(1), [1]], dtype=np.float32)
