"""From a micrograph and a model to a phase label image."""

from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from nital.image.micrograph import Micrograph
from nital.image.resampling import get_covering_window, get_source_positions, resample_image, unzoom_labels
from nital.image.tiles import Tile, Window, get_full_window, get_window_shape, intersect_window, split_tiles
from nital.io.reading import read_micrograph
from nital.networks.shipped import STRIDE
from nital.parallel import call_concurrently, run_in_threads
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.segmenter import Segmenter

TILE_PX = 1024


@dataclass(frozen=True, eq=False)
class PhaseMap:
    """uint8 `labels` (0 is excluded) and, if asked for, (rows, columns, classes) `probabilities` from 0 to 255."""

    labels: np.ndarray
    probabilities: np.ndarray | None = None
    warnings: tuple[str, ...] = ()
    image: Micrograph | None = None
    classes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"PhaseMap(shape={self.labels.shape}, classes={self.classes})"

    def _repr_html_(self) -> str:
        from nital.report.notebook import render_phase_map

        return render_phase_map(self.image, self.labels, self.classes)

    @property
    def uncertainty(self) -> np.ndarray:
        """0 where one class is certain, 255 where the best two are tied."""
        if self.probabilities is None:
            raise ValueError("uncertainty needs the probabilities: segment with with_probabilities=True")
        best, second = np.zeros((2, *self.labels.shape), np.uint8)
        for plane in np.moveaxis(self.probabilities, 2, 0):
            second = np.maximum(second, np.minimum(best, plane))
            best = np.maximum(best, plane)
        return (255 - (best - second)) * (self.labels > 0)


@dataclass(frozen=True, eq=False)
class PhasePlan:
    """What is settled from the whole image before any tile is classified. See `PhaseModel.adapt`."""

    model: PhaseModel
    zoom: Fraction
    survey: Any
    warnings: tuple[str, ...]
    method_error: float = 0


def segment_phases(
    image: Micrograph | np.ndarray | str | Path, model: PhaseModel, with_probabilities: bool = False
) -> PhaseMap:
    """Classify every pixel of one image.

    Parameters
    ----------
    image : path, Micrograph, or (rows, columns[, 3]) array
        It is rescaled first if its pixel size and the model's are known and differ.
    model : PhaseModel
    with_probabilities : bool
        Also return each class's probability.

    Returns
    -------
    PhaseMap
        `labels` is (rows, columns) uint8: 0 is excluded, and n is `model.classes[n - 1]`.

    Examples
    --------
    >>> image = np.repeat([[50, 200]], 32, axis=1).repeat(64, axis=0).astype(np.uint8)
    >>> nital.segment_phases(image, nital.train_phases(image, method="threshold")).labels[0, 30:34].tolist()
    [1, 1, 2, 2]
    """
    image = read_micrograph(image, usual_depth=model.depth)
    plan = plan_phases(image, model)
    phase_map = segment_tile(image, plan, get_full_window(image.shape), with_probabilities)
    return replace(phase_map, warnings=plan.warnings, image=image, classes=model.classes)


def plan_phases(image: Micrograph, model: PhaseModel) -> PhasePlan:
    model, zoom, method_error = model.adapt(image)
    view = resample_image(image, zoom)
    detector, needs_constant_light = model.drift_detector, model.method in ("glcm", "threshold")
    survey, warnings = call_concurrently(
        lambda: model.segmenter.survey(view),
        lambda: detector.check_image(view, needs_constant_light) if detector else (),
    )
    if zoom != 1 and model.pixel_size_um:
        warnings += (f"Rescaled by {float(zoom):.3g} to the model's {model.pixel_size_um:.4g} µm per pixel.",)
    return PhasePlan(model, zoom, survey, warnings, method_error)


def segment_tile(image: Micrograph, plan: PhasePlan, core: Window, with_probabilities: bool = False) -> PhaseMap:
    """The map of any window: exactly that part of the whole image's. Multiples of `TILE_PX` waste no work."""
    view = resample_image(image, plan.zoom)
    working = get_covering_window(core, plan.zoom, view.shape)
    depth = len(plan.model.classes) if with_probabilities else 0
    labels, probabilities = classify_window(view, plan.model.segmenter, plan.survey, working, depth)
    if plan.zoom != 1:
        labels = unzoom_labels(labels, working, plan.zoom, core).astype(np.uint8)
        rows, columns = (np.rint(positions).astype(int) for positions in get_source_positions(working, plan.zoom, core))
        probabilities = probabilities[rows[:, None], columns]
    if image.valid is not None:
        valid = np.asarray(image.valid[core])
        labels *= valid
        probabilities *= valid[..., None]
    return PhaseMap(labels, probabilities if with_probabilities else None)


def split_model_tiles(shape: tuple[int, int], margin: int) -> list[Tile]:
    """Tiles depend on the image's size alone, so that no answer depends on the window or the number of cores."""
    margin = -(-margin // STRIDE) * STRIDE
    if max(shape) > 4 * TILE_PX:
        return split_tiles(shape, TILE_PX, margin, align=TILE_PX)
    return split_tiles(shape, TILE_PX if max(shape) > TILE_PX else TILE_PX // 2 + 128, margin, align=STRIDE)


def classify_window(
    image: Micrograph, segmenter: Segmenter, survey: Any, window: Window, probability_count: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    labels = np.empty(get_window_shape(window), np.uint8)
    probabilities = np.empty((*labels.shape, probability_count), np.uint8)

    def classify(tile: Tile) -> None:
        source, target = intersect_window(tile.core, window), intersect_window(window, tile.core)
        classes, tile_probabilities = segmenter.classify(
            image.read_window(tile.outer), tile, survey, probability_count > 0
        )
        labels[target] = classes[source]
        if tile_probabilities is not None:
            scaled = cv2.convertScaleAbs(tile_probabilities.reshape(len(tile_probabilities), -1), alpha=255)
            probabilities[target] = scaled.reshape(tile_probabilities.shape)[source]

    tiles = split_model_tiles(image.shape, segmenter.margin)
    run_in_threads(classify, [tile for tile in tiles if labels[intersect_window(window, tile.core)].size])
    return labels, probabilities
