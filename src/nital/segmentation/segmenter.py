"""What every phase method provides once it is trained."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile
from nital.learning.model_file import Member


class Segmenter(Protocol):
    """Looks once at the whole image, then answers tile by tile, the same however it is tiled."""

    method: ClassVar[str]

    @property
    def margin(self) -> int:
        """Pixels of context that a tile needs on each side."""

    @property
    def class_count(self) -> int: ...

    @property
    def summary(self) -> str:
        """A phrase that tells the user what was trained."""

    def survey(self, image: Micrograph) -> Any:
        """Whatever depends on the whole image, such as its lighting."""

    def classify(
        self, part: Micrograph, tile: Tile, survey: Any, with_probabilities: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """From `tile.outer`'s pixels, the core's uint8 classes from 1 and (rows, columns, classes) probabilities."""

    def serialize(self) -> tuple[dict[str, Any], dict[str, Member]]:
        """Settings for the manifest, and the model file's other members."""

    @classmethod
    def deserialize(cls, settings: Mapping[str, Any], members: Mapping[str, Member]) -> Self: ...
