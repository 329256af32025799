"""The default phase method: filters, GLCM, colour and a small encoder, feeding a small classifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile
from nital.learning.model_file import Member, read_member_array
from nital.networks.runtime import Network
from nital.segmentation.hybrid.features import FEATURE_VERSION, MARGIN_PX, HybridFeatures
from nital.segmentation.hybrid.head import Head
from nital.segmentation.hybrid.votes import VOTE_WEIGHT, add_neighbour_votes
from nital.segmentation.logits import decode_logits, discount_absent_classes


@dataclass(frozen=True, eq=False)
class HybridSegmenter:
    """It carries its own copy of the encoder, so its answers outlast any change to the shipped one."""

    method: ClassVar[str] = "hybrid"
    margin: ClassVar[int] = MARGIN_PX

    features: HybridFeatures
    head: Head
    vote_weight: float = VOTE_WEIGHT

    @property
    def class_count(self) -> int:
        return len(self.head.class_bias)

    @property
    def summary(self) -> str:
        return f"{len(self.head.hidden_weights)} features of {'colour and ' * self.features.colour}texture"

    def survey(self, image: Micrograph) -> np.ndarray:
        return self.features.survey(image)

    def classify(
        self, part: Micrograph, tile: Tile, survey: np.ndarray, with_probabilities: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        stack = self.features.compute(part, tile.outer, survey)
        logits = self.head.compute_logit_maps(stack, tile.inner)
        discount_absent_classes(logits, part.get_valid_mask()[tile.inner], self.head.class_priors)
        if self.vote_weight:
            add_neighbour_votes(logits, stack.get_grey(part.shape)[tile.inner], self.vote_weight)
        return decode_logits(logits, with_probabilities)

    def serialize(self) -> tuple[dict[str, Any], dict[str, Member]]:
        features = self.features
        settings = {"feature_version": features.version, "contrast": features.contrast, "colour": features.colour}
        settings["vote_weight"] = self.vote_weight
        arrays = dict(vars(self.head))
        arrays["usual_shares"] = arrays.pop("class_priors")
        return settings, {"encoder.onnx": features.encoder.graph, **arrays}

    @classmethod
    def deserialize(cls, settings: Mapping[str, Any], members: Mapping[str, Member]) -> Self:
        version, contrast = settings["feature_version"], float(settings["contrast"])
        if version not in range(1, FEATURE_VERSION + 1) or not contrast > 0:
            raise ValueError(f"unsupported feature_version {version!r} or contrast {contrast}")
        encoder = Network.checked(members["encoder.onnx"])
        features = HybridFeatures(encoder, contrast, bool(settings["colour"]), version)
        hidden_weights = read_member_array(members, "hidden_weights", np.float32, (len(features.family_of), None))
        hidden = hidden_weights.shape[1]
        class_weights = read_member_array(members, "class_weights", np.float32, (hidden, None))
        hidden_bias = read_member_array(members, "hidden_bias", np.float32, (hidden,))
        by_class = (
            read_member_array(members, name, np.float32, class_weights.shape[1:])
            for name in ("class_bias", "usual_shares")
        )
        head = Head(hidden_weights, hidden_bias, class_weights, *by_class)
        return cls(features, head, float(settings.get("vote_weight", 0)))
