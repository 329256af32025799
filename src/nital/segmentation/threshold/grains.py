"""The aluminium paper's grain finder: equalise, smooth, threshold, tidy, and number what is enclosed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import cv2
import numpy as np
from pydantic import Field

from nital.image.masks import label_with_statistics
from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile, Window, get_centre_window
from nital.learning.model_file import Member
from nital.measure.labels import fill_from_nearest, remap_labels
from nital.segmentation.grain_plan import NO_GRAINS, GrainPlan, Regions, Stages
from nital.settings import Settings

_INITIAL_SIZE_PX = 50
_SURVEY_PX = 1024


class ThresholdOptions(Settings):
    """The paper gives no values. Sizes left as None follow from the grain size, itself estimated if None."""

    grain_size_px: float | None = Field(default=None, ge=3, le=5000, description="Typical width of a grain.")
    clahe_clip: float = Field(
        default=2.0, ge=0, le=100, description="Contrast limit of the equalisation; 0 turns it off."
    )
    median_px: int | None = Field(default=None, ge=1, le=99, description="Width of the median filter.")
    bilateral_px: int | None = Field(default=None, ge=1, le=49, description="Width of the bilateral filter.")
    impurity_window_px: int | None = Field(default=None, ge=3, le=255, description="Window of the particle threshold.")
    impurity_offset: float = Field(default=30, ge=0, le=255, description="Grey levels by which a particle is darker.")
    boundary_window_px: int | None = Field(default=None, ge=3, le=9999, description="Window of the boundary threshold.")
    boundary_offset: float = Field(default=8, ge=0, le=255, description="Grey levels by which a boundary is darker.")
    closing_px: int | None = Field(default=None, ge=1, le=199, description="Widest gap in a boundary that is closed.")
    opening_px: int | None = Field(default=None, ge=1, le=199, description="Narrowest neck that a grain may have.")
    least_area_px: int | None = Field(default=None, ge=1, description="Area of the smallest grain.")


def threshold_impurities(grey8: np.ndarray, window_px: int = 15, offset: float = 30) -> np.ndarray:
    """Second-phase particles: pixels more than `offset` grey levels below the median of their window.

    A mean in place of the median would take the rim of a dark grain beside a bright one for particles.
    """
    return cv2.subtract(cv2.medianBlur(grey8, window_px | 1), grey8) > offset


@dataclass(frozen=True)
class ThresholdFinder:
    method: ClassVar[str] = "threshold"

    options: ThresholdOptions = field(default_factory=ThresholdOptions)

    @staticmethod
    def deserialize(settings: Mapping[str, Any]) -> ThresholdFinder:
        return ThresholdFinder(ThresholdOptions(**settings["options"]))

    def serialize(self) -> tuple[dict[str, Any], dict[str, Member]]:
        return {"method": self.method, "options": self.options.model_dump()}, {}

    def plan(self, image: Micrograph) -> GrainPlan:
        """Try the chain on the middle of the image, and again with the grain size that it finds."""
        part = image.read_window(get_centre_window(image.shape, _SURVEY_PX))
        option = self.options.grain_size_px
        size_px, is_closed = option or _INITIAL_SIZE_PX, False
        for _ in range(1 if option else 2):
            areas = np.sort(
                np.bincount((self._label_interiors(part, size_px, None) * part.get_valid_mask()).ravel())[1:]
            )
            is_closed = bool(np.count_nonzero(areas) >= 4 and areas[-1] < 0.7 * areas.sum())
            if not is_closed:
                size_px = option or 3 * size_px  # a wider closing may bridge the gaps
                continue
            typical = areas[np.searchsorted(np.cumsum(areas), 0.3 * areas.sum())]  # leaks inflate the upper half
            size_px = option or 1.2 * float(np.sqrt(typical))
        return GrainPlan(self, None if is_closed else NO_GRAINS, size_px)

    def label(self, image: Micrograph, plan: GrainPlan, window: Window, stages: Stages | None) -> Regions:
        cell = _get_clahe_cell_px(plan.size_px)
        rows, columns = (slice(part.start // cell * cell, part.stop) for part in window)
        tile = Tile(window, (rows, columns))
        interiors = self._label_interiors(image.read_window(tile.outer), plan.size_px, stages)
        return Regions(np.ascontiguousarray(fill_from_nearest(interiors, interiors == 0)[tile.inner]))

    def _label_interiors(self, part: Micrograph, size_px: float, stages: Stages | None) -> np.ndarray:
        """Grains without their boundaries."""
        options = self.options

        def get_odd_size(option: int | None, fraction: float, minimum: int = 1) -> int:
            return (option or max(minimum, int(fraction * size_px))) | 1

        def create_disc(width: int) -> np.ndarray:
            return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))

        grey = part.to_grey8()
        if part.valid is not None and part.valid.any():
            grey = np.where(part.valid, grey, np.uint8(np.median(grey[part.valid])))
        equalised = _equalise_histogram(grey, options.clahe_clip, _get_clahe_cell_px(size_px))
        median = cv2.medianBlur(equalised, get_odd_size(options.median_px, 0.03, 3 if size_px > 30 else 1))
        width = get_odd_size(options.bilateral_px, 0.05, 3)
        smooth = cv2.bilateralFilter(median, width, 25, width / 2)
        window = get_odd_size(options.boundary_window_px, 0.5, 7)
        dark: np.ndarray = cv2.adaptiveThreshold(
            smooth, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, window, options.boundary_offset
        )
        lines = np.uint8(255) * (_label_large_components(dark, 8, size_px**2 / 25) > 0)  # specks are particles
        boundaries: np.ndarray = cv2.morphologyEx(
            lines, cv2.MORPH_CLOSE, create_disc(get_odd_size(options.closing_px, 0.06, 3))
        )
        inside = cv2.morphologyEx(~boundaries, cv2.MORPH_OPEN, create_disc(get_odd_size(options.opening_px, 0.14, 3)))
        if stages is not None:
            impurities = threshold_impurities(
                smooth, min(255, get_odd_size(options.impurity_window_px, 0.25, 7)), options.impurity_offset
            )
            stages |= {"1-grey": grey, "2-clahe": equalised, "3-median": median, "4-bilateral": smooth}
            stages |= {"5-impurities": np.uint8(255) * ~impurities, "6-background": grey * ~impurities}
            stages |= {"7-boundary-threshold": ~dark, "8-closed": ~boundaries, "9-opened": inside}
        return _label_large_components(inside, 4, options.least_area_px or size_px**2 / 40)


def _get_clahe_cell_px(size_px: float) -> int:
    return int(np.clip(3 * size_px, 32, 512))


def _equalise_histogram(grey: np.ndarray, clip: float, cell_px: int) -> np.ndarray:
    """CLAHE in cells of a fixed size, so that a tile and the whole image agree."""
    if not clip:
        return grey
    rows, columns = grey.shape
    padded = cv2.copyMakeBorder(grey, 0, -rows % cell_px, 0, -columns % cell_px, cv2.BORDER_REFLECT)
    cells = padded.shape[1] // cell_px, padded.shape[0] // cell_px
    return np.ascontiguousarray(cv2.createCLAHE(clip, cells).apply(padded)[:rows, :columns])


def _label_large_components(mask: np.ndarray, connectivity: int, min_area_px: float) -> np.ndarray:
    labels, statistics = label_with_statistics(mask, connectivity)
    remap_labels(labels, np.arange(len(statistics), dtype=np.int32) * (statistics[:, cv2.CC_STAT_AREA] >= min_area_px))
    return labels
