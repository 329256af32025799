"""Each pixel as matrix, constituent (pearlite, martensite, eutectic), void (graphite, pores) or non-specimen."""

from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import cv2
import numpy as np

from nital.image.micrograph import Micrograph
from nital.image.resampling import get_covering_window, get_source_positions, resample_image, round_zoom
from nital.image.tiles import Window, get_full_window
from nital.networks.runtime import Network
from nital.segmentation.structure.inference import (
    compute_class_probabilities,
    load_structure_network,
    predict_window,
    select_classes,
)
from nital.segmentation.structure.survey import MAX_ZOOM, StructureSurvey, survey_structure
from nital.simulate.truth import CLASS_COUNT, CONSTITUENT, MATRIX, NON_SPECIMEN, VOID, Material

__all__ = [
    "CONSTITUENT",
    "MATRIX",
    "NON_SPECIMEN",
    "VOID",
    "ClassMap",
    "ClassPlan",
    "classify_structure",
    "plan_classes",
]

_MIN_INTERCEPT_PX, _MAX_INTERCEPT_PX = 18, 64
_GRAPHITE_LOGIT = 0.6  # prior correction: in cast iron, a dark patch is likelier graphite than in the training data


@dataclass(frozen=True)
class ClassPlan:
    """What is decided from the whole image. The network classifies at `zoom`."""

    survey: StructureSurvey
    zoom: Fraction
    network: Network


@dataclass(frozen=True, eq=False)
class ClassMap:
    """uint8 `classes` and, on request, (rows, columns, 4) `probabilities` from 0 to 255."""

    classes: np.ndarray
    probabilities: np.ndarray | None


def plan_classes(image: Micrograph, network: Network | None = None) -> ClassPlan:
    """Keep the image's own resolution, which shows lamellae and laths best, unless its grains are out of range."""
    network = network or load_structure_network()
    survey = survey_structure(image, network)
    zoom = np.clip(survey.intercept_px, _MIN_INTERCEPT_PX, _MAX_INTERCEPT_PX) / survey.intercept_px
    if not survey.has_grains:
        zoom = np.clip(zoom, 1 / 2, 1)
    return ClassPlan(survey, Fraction(1) if 0.8 < zoom < 1.25 else round_zoom(min(float(zoom), MAX_ZOOM)), network)


def classify_structure(
    image: Micrograph, plan: ClassPlan, window: Window | None = None, with_probabilities: bool = False
) -> ClassMap:
    """The classes of any window, exactly that part of the whole image's. Excluded pixels are `NON_SPECIMEN`."""
    window = window or get_full_window(image.shape)
    view = resample_image(image, plan.zoom)
    working = get_covering_window(window, plan.zoom, view.shape)
    convert = partial(_to_probabilities, _GRAPHITE_LOGIT * (plan.survey.material == Material.CAST_IRON))
    planes = predict_window(plan.network, view, plan.survey.levels, working, convert, CLASS_COUNT)
    if plan.zoom != 1:
        for axis, positions in enumerate(get_source_positions(working, plan.zoom, window), 1):
            planes = _interpolate_axis(planes, positions, axis)
    if image.valid is not None:
        is_excluded = ~np.asarray(image.valid[window])
        planes *= ~is_excluded
        planes[NON_SPECIMEN, is_excluded] = 255
    return ClassMap(select_classes(planes), cv2.merge(list(planes)) if with_probabilities else None)


def _to_probabilities(void_logit: float, maps: np.ndarray) -> np.ndarray:
    maps[2 + VOID] += void_logit
    maps[2 + CONSTITUENT] -= void_logit
    return (255 * compute_class_probabilities(maps) + 0.5).astype(np.uint8)


def _interpolate_axis(planes: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
    """Linear interpolation in integers, so that the result does not depend on the window's origin."""
    lower, weight = np.divmod(np.rint(256 * positions + 1e-3).astype(int), 256)
    upper_weight = weight.astype(np.uint16).reshape(-1, *[1] * (2 - axis))
    total = planes.take(lower, axis) * (256 - upper_weight) + planes.take(lower + 1, axis, mode="clip") * upper_weight
    return ((total + 128) >> 8).astype(np.uint8)
