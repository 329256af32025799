"""The default grain finder: the structure network, a watershed, and merging across weak borders."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np

from nital.image.masks import open_mask
from nital.image.micrograph import Micrograph
from nital.image.resampling import get_covering_window, resample_image, round_zoom, unzoom_labels
from nital.image.tiles import Window
from nital.learning.model_file import Member, read_model, translate_model_errors, write_model
from nital.measure.labels import remap_labels
from nital.measure.one_phase import select_phase_grains
from nital.networks.runtime import Network
from nital.networks.shipped import STRIDE, read_shipped_graph
from nital.segmentation.grain_plan import NO_GRAINS, GrainPlan, Stages
from nital.segmentation.structure import boundary_model
from nital.segmentation.structure.inference import (
    compute_boundary_strength,
    load_structure_network,
    predict_window,
    select_classes,
)
from nital.segmentation.structure.material import explain_missing_grains, survey_whole_image
from nital.segmentation.structure.survey import MAX_ZOOM, WORKING_INTERCEPT_PX, StructureSurvey, survey_structure
from nital.segmentation.structure.watershed import segment_watershed
from nital.simulate.truth import CLASS_COUNT, CONSTITUENT, MATRIX, NON_SPECIMEN, VOID, Material

_WIDTH_PER_INTERCEPT = 1.15
_MIN_ENLARGEMENT = 1.3  # less costs time and sharpness and gains nothing
_MIN_ETCHED_INTERCEPT_PX = 19  # etched lines give the same G there as at the working intercept, in half the time
_MIN_CONSTITUENT_WIDTH_PX, _MIN_VOID_WIDTH_PX = 3, 9
_MIN_MATRIX_WIDTH = 0.2  # of the mean intercept
_SMALL_IMAGE_PX = 400_000  # enlarging a larger image more than twice costs too much time
_CONTRAST_OFFSET = 0.05  # the boundary network draws stronger borders
_CONTRAST_MEMBER = "contrast.onnx"


@dataclass(frozen=True, eq=False)
class LearnedFinder:
    """The grain finder that uses a structure network.

    Parameters
    ----------
    network : Network
        The shipped network, or one adapted by `train_grains`.
    weakest_border : float
        Regions merge across borders whose strength, from 0 to 1, is below this.
    least_area_px : float
        Smaller regions join a neighbour. In pixels at the working zoom, where the mean intercept is 27.
    simulated : bool
        Whether the network was adapted to simulated images.
    contrast_network : Network, optional
        A boundary network that outlines grains that differ only in tone, in place of `network`.

    Examples
    --------
    >>> nital.LearnedFinder.shipped().method
    'learned'
    """

    method: ClassVar[str] = "learned"
    member_name: ClassVar[str] = "structure.onnx"
    smoothing_px: ClassVar[float] = 0.5  # more erases small grains, which biases G

    network: Network
    weakest_border: float = 0.52
    least_area_px: float = 20.0
    simulated: bool = False
    contrast_network: Network | None = None

    @staticmethod
    def shipped() -> LearnedFinder:
        return LearnedFinder(load_structure_network(), contrast_network=Network(read_shipped_graph("boundaries-8bit")))

    @staticmethod
    def load(path: str | Path) -> LearnedFinder:
        with translate_model_errors(path):
            return LearnedFinder.deserialize(*read_model(path, "grains"))

    @staticmethod
    def deserialize(settings: Mapping[str, Any], members: Mapping[str, Any]) -> LearnedFinder:
        kind = BoundaryFinder if BoundaryFinder.member_name in members else LearnedFinder
        return kind(
            Network.checked(members[kind.member_name]),
            float(settings["weakest_border"]),
            float(settings["least_area_px"]),
            bool(settings["simulated"]),
            Network.checked(members[_CONTRAST_MEMBER]) if _CONTRAST_MEMBER in members else None,
        )

    def save(self, path: str | Path) -> None:
        write_model(path, "grains", *self.serialize())

    def serialize(self) -> tuple[dict[str, Any], dict[str, Member]]:
        settings = {name: getattr(self, name) for name in ("method", "weakest_border", "least_area_px", "simulated")}
        networks = {self.member_name: self.network, _CONTRAST_MEMBER: self.contrast_network}
        return settings, {name: network.graph for name, network in networks.items() if network}

    def plan(self, image: Micrograph) -> GrainPlan:
        """The whole image decides whether there are grains. The zoom and the levels are those of the valid area."""
        whole, is_restricted = survey_whole_image(image, self.network)
        survey = survey_structure(image, self.network) if is_restricted else whole
        survey = survey if survey.has_grains == whole.has_grains else whole
        max_zoom = MAX_ZOOM if math.prod(image.shape) < _SMALL_IMAGE_PX else 2
        has_lines_only = survey.material in (Material.PLAIN_GRAINS, Material.TWINNED_GRAINS)
        min_intercept_px = _MIN_ETCHED_INTERCEPT_PX if has_lines_only else WORKING_INTERCEPT_PX
        intercept_px = min(max(survey.intercept_px, min_intercept_px), WORKING_INTERCEPT_PX)
        zoom = min(intercept_px / survey.intercept_px, max_zoom)
        survey = replace(survey, zoom=Fraction(1) if 1 < zoom < _MIN_ENLARGEMENT else round_zoom(zoom))
        return GrainPlan(self, explain_missing_grains(whole), _WIDTH_PER_INTERCEPT * survey.intercept_px, survey)

    def label(self, image: Micrograph, plan: GrainPlan, window: Window, stages: Stages | None) -> np.ndarray:
        zoom = plan.survey.zoom
        view = resample_image(image, zoom)
        working = get_covering_window(window, zoom, view.shape, STRIDE)
        labels, strength = self._label_view(view, plan.survey, working)
        if stages is not None:
            stages["boundary-strength"] = cv2.resize(strength, image.shape[::-1])
        return unzoom_labels(labels, working, zoom, window)

    def _label_view(self, view: Micrograph, survey: StructureSurvey, window: Window) -> tuple[np.ndarray, np.ndarray]:
        if self.contrast_network and _is_tone_contrasted(survey):
            levels = survey.levels.levels
            strength, _ = boundary_model.predict_strength_and_brightness(self.contrast_network, view, levels, window)
            finder = replace(self, weakest_border=self.weakest_border + _CONTRAST_OFFSET)
            return finder._segment_strength(strength), strength
        strength, classes = predict_window(self.network, view, survey.levels, window, _to_strength_and_classes, 2)
        if survey.has_grains and survey.is_two_phase:
            return self._segment_matrix(strength, classes, survey.intercept_px * float(survey.zoom)), strength
        # Dark grains of one phase are no constituent. Nor are colonies and packets where the user assumes grains.
        if not survey.has_grains or survey.material in (Material.TWINNED_GRAINS, Material.CONTRASTED_GRAINS):
            classes[classes == CONSTITUENT] = MATRIX
        labels = self._segment_strength(strength)
        if classes.any():
            _mark_other_phases(labels, classes)
        return labels, strength

    def _segment_matrix(self, strength: np.ndarray, classes: np.ndarray, intercept_px: float) -> np.ndarray:
        """Other phases are barriers between grains. Lines and small pores are matrix, and bright lamellae are not."""
        is_other = open_mask(classes != MATRIX, _MIN_VOID_WIDTH_PX, cv2.MORPH_ELLIPSE)
        is_other |= open_mask(classes == CONSTITUENT, _MIN_CONSTITUENT_WIDTH_PX, cv2.MORPH_ELLIPSE)
        is_matrix = open_mask(~is_other, int(_MIN_MATRIX_WIDTH * intercept_px) | 1, cv2.MORPH_ELLIPSE)
        strength[~is_matrix] = 255
        regions = self._segment_strength(strength)
        grains = select_phase_grains(regions, is_matrix, _WIDTH_PER_INTERCEPT * intercept_px)
        _, others = cv2.connectedComponents((grains == 0).view(np.uint8), connectivity=4)
        labels = np.where(grains > 0, grains, -others - grains.max())
        labels[open_mask(classes == NON_SPECIMEN, _MIN_VOID_WIDTH_PX, cv2.MORPH_ELLIPSE)] = 0
        return labels

    def _segment_strength(self, strength: np.ndarray) -> np.ndarray:
        cv2.GaussianBlur(strength, (0, 0), self.smoothing_px, strength)
        return segment_watershed(strength, 255 * self.weakest_border, self.least_area_px)


class BoundaryFinder(LearnedFinder):
    """A stored model whose network has no classes: every region is a grain, except dark mount."""

    member_name: ClassVar[str] = "boundaries.onnx"
    smoothing_px: ClassVar[float] = 1

    def plan(self, image: Micrograph) -> GrainPlan:
        scale = boundary_model.find_working_scale(image, self.network)
        return GrainPlan(
            self, None if scale.has_grains else NO_GRAINS, _WIDTH_PER_INTERCEPT * scale.intercept_px, scale
        )

    def _label_view(self, view: Micrograph, survey: Any, window: Window) -> tuple[np.ndarray, np.ndarray]:
        strength, brightness = boundary_model.predict_strength_and_brightness(self.network, view, survey.levels, window)
        labels = self._segment_strength(strength)
        boundary_model.clear_mount(labels, brightness, survey.levels)
        return labels, strength


def _is_tone_contrasted(survey: StructureSurvey) -> bool:
    return survey.material == Material.CONTRASTED_GRAINS and survey.class_fractions[VOID] < 0.015


def _to_strength_and_classes(maps: np.ndarray) -> np.ndarray:
    return np.stack([compute_boundary_strength(maps), select_classes(maps[2:])])


def _mark_other_phases(labels: np.ndarray, classes: np.ndarray) -> None:
    """Negate the labels of regions that are mostly not matrix, and set those that are mostly non-specimen to 0."""
    count = int(labels.max()) + 1
    keys = (CLASS_COUNT * labels[::2, ::2] + classes[::2, ::2]).ravel()
    areas = np.bincount(keys, minlength=CLASS_COUNT * count).reshape(count, CLASS_COUNT)
    half_areas = areas.sum(1) / 2
    signs = np.select([areas[:, NON_SPECIMEN] > half_areas, areas[:, MATRIX] < half_areas], [0, -1], 1)
    remap_labels(labels, (signs * np.arange(count)).astype(np.int32))
