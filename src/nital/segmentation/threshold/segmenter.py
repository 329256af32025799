"""Phases that grey value alone tells apart: porosity, graphite, inclusions."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import cv2
import numpy as np

from nital.errors import NitalError, NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile, split_tiles
from nital.learning.model_file import Member
from nital.measure.components import replace_small_components
from nital.segmentation.lighting import interpolate_blocks
from nital.segmentation.threshold.limits import find_grey_limits
from nital.segmentation.threshold.shading import estimate_shading, estimate_shading_v1

_SHADING_ESTIMATORS = {1: estimate_shading_v1, 2: estimate_shading}
_MAX_MISSED_SHARE, _NEGLIGIBLE_FRACTION = 0.1, 1e-4  # of the second phase, and of the image


@dataclass(frozen=True)
class ThresholdSegmenter:
    """`order` lists the classes (from 1) from dark to bright. Specks under `min_area_px` go to `matrix`.

    With `saw_one_phase`, the limit is a guess, and an image whose second phase it would miss is refused.
    """

    method: ClassVar[str] = "threshold"

    limits: tuple[float, ...]
    order: tuple[int, ...]
    matrix: int
    class_count: int
    correct_shading: bool
    min_area_px: int
    shading_version: int = 2
    saw_one_phase: bool = False

    @property
    def margin(self) -> int:
        return min(self.min_area_px, 1024)

    @property
    def summary(self) -> str:
        return "grey limits at " + ", ".join(f"{limit:g}" for limit in self.limits) + " of 255"

    def survey(self, image: Micrograph) -> np.ndarray | None:
        gain = _SHADING_ESTIMATORS[self.shading_version](image) if self.correct_shading else None
        if self.saw_one_phase and not self._is_limit_suitable(*count_grey_values(image, gain)):
            raise NotMeasurableError(
                f"The model was trained on images of one phase, and its grey limit of {self.limits[0]:g} misses the "
                "second phase in this image. Train it on this image, or give --grey-limit."
            )
        return gain

    def _is_limit_suitable(self, counts: np.ndarray, block_histogram: np.ndarray) -> bool:
        """Whether the image has one phase too, or its own limit would classify nearly the same pixels."""
        histogram = counts[0]
        if np.count_nonzero(histogram) < 2:
            return True
        try:
            limits = find_grey_limits(histogram, 2, block_histogram)
        except NitalError:  # a texture
            return False
        if not limits:
            return True
        fraction, own_fraction = np.cumsum(histogram)[[int(self.limits[0]), int(limits[0])]] / histogram.sum()
        tolerance = max(_MAX_MISSED_SHARE * min(own_fraction, 1 - own_fraction), _NEGLIGIBLE_FRACTION)
        return bool(abs(fraction - own_fraction) <= tolerance)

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


def count_grey_values(
    image: Micrograph, gain: np.ndarray | None, labels: np.ndarray | None = None, class_count: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Histograms of the valid, flattened grey: (`class_count` + 1, 256) by label, and one of 4 x 4 block means."""
    counts, block_histogram = np.zeros((class_count + 1, 256), np.int64), np.zeros(256, np.int64)
    for tile in split_tiles(image.shape, 2048, align=16):
        part = image.read_window(tile.core)
        grey, valid = remove_shading(part, tile, gain), part.get_valid_mask()
        keys = grey if labels is None else labels[tile.core].astype(np.int32) * 256 + grey
        counts += np.bincount(keys[valid], minlength=counts.size).reshape(counts.shape)
        block_histogram += np.bincount(cv2.blur(grey, (4, 4))[::4, ::4][valid[::4, ::4]], minlength=256)
    return counts, block_histogram


def remove_shading(part: Micrograph, tile: Tile, gain: np.ndarray | None) -> np.ndarray:
    if gain is None:
        return part.to_grey8()
    rows, columns = part.shape
    return cv2.divide(part.to_grey8(), interpolate_blocks(gain, tile.outer)[:rows, :columns], dtype=cv2.CV_8U)
