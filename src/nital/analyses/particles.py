"""What the analyses of dark particles share: cast iron, porosity and inclusions."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np

from nital.errors import NitalError
from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile, Window, get_full_window
from nital.measure.bands import Labels
from nital.results.schema import Chart
from nital.runs.corrections import Segmentation
from nital.runs.definition import AnalysisDefinition
from nital.runs.mosaic import TilePlan
from nital.runs.recipe import Recipe
from nital.segmentation.particles.segmenter import TILE_MARGIN_PX, Surface, survey_surface

OUTLINE_METHOD = (
    "Brightness is taken relative to the surrounding metal, which corrects uneven light. Each particle is outlined at "
    "half its own contrast. Mount, straight scratches, soft-edged stains and specks under 4 pixels are left out."
)
STANDARDS_NOTE = "The rules follow published summaries of the standards, which were not read in full."


class ParticlePlan(Protocol):
    """All that is decided from the whole image. It becomes `Segmentation.data`."""

    @property
    def surface(self) -> Surface: ...

    def label(self, window: Window) -> dict[str, np.ndarray]: ...


class ParticleAnalysis[Options: Recipe](AnalysisDefinition[Options]):
    method = "local contrast"
    excludes_mount = False  # `survey_surface` does, to the pixel, and can tell a dark coating from mount
    has_grey_constituent = False
    """Whether a large grey region at the frame is part of the structure, and not mount or substrate."""

    @abstractmethod
    def plan_particles(self, surface: Surface) -> ParticlePlan:
        """Raise `NotMeasurableError` for an image that does not suit the analysis."""

    def _build_plan(self, image: Micrograph) -> ParticlePlan:
        return self.plan_particles(survey_surface(image, self.options.reading.keep_mount, self.has_grey_constituent))

    def segment(self, image: Micrograph) -> Segmentation:
        plan = self._build_plan(image)
        layers = plan.label(get_full_window(image.shape))
        return Segmentation(layers.pop("labels"), plan.surface.warnings, layers, data=plan)

    def plan_tiles(self, image: Micrograph) -> TilePlan:
        plan = self._build_plan(image)
        return TilePlan(partial(_label_tile, plan), TILE_MARGIN_PX, plan.surface.warnings, plan)


def _label_tile(plan: ParticlePlan, tile: Tile) -> dict[str, np.ndarray]:
    return plan.label(tile.outer)


def get_counted_mask(segmentation: Segmentation) -> Labels:
    """The specimen without mount, substrate and exclusions; never None."""
    valid = segmentation.data.surface.image.valid
    return np.broadcast_to(True, segmentation.labels.shape) if valid is None else valid


def map_windows(function: partial[np.ndarray], like: Labels, dtype: type) -> Labels:
    """`function` of a window, evaluated now for an image in memory and on each read for a mosaic."""
    if isinstance(like, LazyArray):
        return LazyArray(like.shape, np.dtype(dtype), function)
    return function(get_full_window(like.shape))


def find_overridden_rows(segmentation: Segmentation, numbers: np.ndarray, classes: Sequence[str]) -> dict[int, int]:
    """By row in `numbers`, the index into `classes` that a person gave the particle."""
    overrides = segmentation.find_overrides()
    if unknown := set(overrides.values()) - set(classes):
        raise NitalError(f"a correction gives the class {unknown.pop()!r}, but the classes are {', '.join(classes)}")
    rows = np.flatnonzero(np.isin(numbers, list(overrides))).tolist()
    return {row: classes.index(overrides[numbers[row]]) for row in rows}


def build_size_chart(
    title: str,
    x_label: str,
    classes: Sequence[float],
    class_indices: np.ndarray,
    areas: np.ndarray,
    tick_labels: dict[float, str] | None = None,
) -> Chart:
    """A histogram by count and by area. `class_indices` gives each particle's index into `classes`."""
    series: dict[str, list[tuple[float, float | None]]] = {
        name: list(zip(classes, np.bincount(class_indices, weights, len(classes)).tolist(), strict=True))
        for name, weights in (("by count", None), ("by area", areas))
    }
    return Chart(kind="histogram", title=title, x_label=x_label, series=series, tick_labels=tick_labels or {})


def outline_window(window: Window) -> np.ndarray:
    """A closed line for `Overlay.lines`."""
    (top, bottom), (left, right) = ((part.start, part.stop - 1) for part in window)
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)])
