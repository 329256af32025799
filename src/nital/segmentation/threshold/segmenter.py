"""Phases that grey value alone tells apart: porosity, graphite, inclusions."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import cv2
import numpy as np

from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile
from nital.learning.model_file import Member
from nital.measure.components import replace_small_components
from nital.segmentation.lighting import interpolate_blocks
from nital.segmentation.threshold.shading import estimate_shading, estimate_shading_v1

_SHADING_ESTIMATORS = {1: estimate_shading_v1, 2: estimate_shading}


@dataclass(frozen=True)
class ThresholdSegmenter:
    """`order` lists the classes (from 1) from dark to bright. Specks under `min_area_px` go to `matrix`."""

    method: ClassVar[str] = "threshold"

    limits: tuple[float, ...]
    order: tuple[int, ...]
    matrix: int
    class_count: int
    correct_shading: bool
    min_area_px: int
    shading_version: int = 2

    @property
    def margin(self) -> int:
        return min(self.min_area_px, 1024)

    @property
    def summary(self) -> str:
        return "grey limits at " + ", ".join(f"{limit:g}" for limit in self.limits) + " of 255"

    def survey(self, image: Micrograph) -> np.ndarray | None:
        return _SHADING_ESTIMATORS[self.shading_version](image) if self.correct_shading else None

    def classify(
        self, part: Micrograph, tile: Tile, survey: np.ndarray | None, with_probabilities: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        class_of_grey = np.array(self.order, np.uint8)[np.searchsorted(self.limits, np.arange(256))]
        labels: np.ndarray = cv2.LUT(remove_shading(part, tile, survey), class_of_grey)
        if part.valid is not None:
            labels[~part.valid] = self.matrix
        if self.min_area_px > 1:
            replace_small_components(labels, self.min_area_px, self.matrix)
        labels = labels[tile.inner]
        return labels, np.eye(self.class_count, dtype=np.float32)[labels - 1] if with_probabilities else None

    def serialize(self) -> tuple[dict[str, Any], dict[str, Member]]:
        return asdict(self), {}

    @classmethod
    def deserialize(cls, settings: Mapping[str, Any], members: Mapping[str, Member]) -> Self:
        restored = cls(
            **{"shading_version": 1, **settings, **{key: tuple(settings[key]) for key in ("limits", "order")}}
        )
        if restored.shading_version not in _SHADING_ESTIMATORS:
            raise ValueError(f"unknown shading_version {restored.shading_version!r}")
        numbers = {*restored.order, restored.matrix}
        if len(restored.order) != len(restored.limits) + 1 or not numbers <= set(range(1, restored.class_count + 1)):
            raise ValueError("its limits and classes do not match")
        return restored


def remove_shading(part: Micrograph, tile: Tile, gain: np.ndarray | None) -> np.ndarray:
    if gain is None:
        return part.to_grey8()
    rows, columns = part.shape
    return cv2.divide(part.to_grey8(), interpolate_blocks(gain, tile.outer)[:rows, :columns], dtype=cv2.CV_8U)
