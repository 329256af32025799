"""The most accurate phase method where full masks exist: a whole network, trained on the lab's images."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from nital.image.micrograph import Micrograph, to_rgb
from nital.image.tiles import Tile, Window
from nital.learning.model_file import Member
from nital.networks.inputs import build_input_tensor
from nital.networks.runtime import Network
from nital.parallel import map_in_threads
from nital.segmentation.lighting import flatten_illumination, interpolate_blocks, measure_surroundings, mirror_excluded
from nital.segmentation.logits import decode_logits
from nital.settings import Settings


class FinetuneOptions(Settings):
    """Steps, not minutes, so that the same input gives the same model."""

    steps: int = Field(default=3000, ge=2, le=1_000_000)


@dataclass(frozen=True, eq=False)
class NetworkSegmenter:
    method: ClassVar[str] = "finetune"
    margin: ClassVar[int] = 96
    summary: ClassVar[str] = "a fine-tuned network"

    network: Network
    class_count: int
    contrast: float
    colour: bool

    def survey(self, image: Micrograph) -> np.ndarray:
        return measure_surroundings(image)

    def classify(
        self, part: Micrograph, tile: Tile, survey: np.ndarray, with_probabilities: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The mean answer over four quarter turns."""
        values = build_network_input(part, tile.outer, survey, self.contrast, self.colour)

        def compute_rotated_logits(turns: int) -> np.ndarray:
            rotated = np.ascontiguousarray(np.rot90(values, turns))
            logits = self.network.run("maps", build_input_tensor(rotated), (self.class_count, *rotated.shape[:2]))
            return np.rot90(logits, -turns, (1, 2))[:, *tile.inner]

        return decode_logits(
            np.ascontiguousarray(reduce(np.add, map_in_threads(compute_rotated_logits, range(4))) / 4),
            with_probabilities,
        )

    def serialize(self) -> tuple[dict[str, Any], dict[str, Member]]:
        settings = {"class_count": self.class_count, "contrast": self.contrast, "colour": self.colour}
        return settings, {"network.onnx": self.network.graph}

    @classmethod
    def deserialize(cls, settings: Mapping[str, Any], members: Mapping[str, Member]) -> Self:
        network = Network.checked(members["network.onnx"])
        return cls(network, int(settings["class_count"]), float(settings["contrast"]), bool(settings["colour"]))


def build_network_input(
    part: Micrograph, window: Window, survey: np.ndarray, contrast: float, colour: bool
) -> np.ndarray:
    """Flattened RGB. The brightness that flattening removes returns as a tint, which a grey trunk starts blind to."""
    part = mirror_excluded(part)
    flat = to_rgb(flatten_illumination(part.to_float() if colour else part.to_grey(), survey, window, contrast))
    return flat + np.log(2 * interpolate_blocks(survey[0], window))[..., None] * np.array([0.5, 0, -0.5], np.float32)
