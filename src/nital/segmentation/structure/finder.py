"""The default grain finder: the structure network, a watershed, and merging across weak borders."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np

from nital.image.masks import open_mask
from nital.image.micrograph import Micrograph
from nital.image.resampling import get_covering_window, resample_image, round_zoom, unzoom_labels
from nital.image.tiles import Window, get_window_shape
from nital.learning.model_file import Member, read_member_array, read_model, translate_model_errors, write_model
from nital.measure.labels import remap_labels
from nital.measure.one_phase import select_phase_grains
from nital.networks.runtime import Network
from nital.networks.shipped import STRIDE, read_shipped_graph
from nital.segmentation.grain_plan import NO_GRAINS, GrainPlan, Regions, Stages
from nital.segmentation.lighting import mirror_excluded
from nital.segmentation.structure import boundary_model
from nital.segmentation.structure.binder import find_binder
from nital.segmentation.structure.borders import Borders, measure_contrast, merge_across
from nital.segmentation.structure.fragments import WIDTH_PER_INTERCEPT, absorb_fragments
from nital.segmentation.structure.inference import (
    compute_boundary_strength,
    load_structure_network,
    predict_window,
    select_classes,
)
from nital.segmentation.structure.material import explain_missing_grains, share_survey, survey_whole_image
from nital.segmentation.structure.material_classifier import WEIGHT_SHAPE, MaterialClassifier, load_material_classifier
from nital.segmentation.structure.survey import (
    MAX_ZOOM,
    WORKING_INTERCEPT_PX,
    StructureSurvey,
    get_valid_frame,
    spread_windows,
    survey_structure,
)
from nital.segmentation.structure.twins import mark_twin_borders
from nital.segmentation.structure.watershed import segment_watershed
from nital.simulate.truth import CONSTITUENT, MATRIX, VOID, Material

VERSION = 2
_MAX_MIRRORED_PX = 600_000  # at the working zoom; a larger image has grains enough for its errors to cancel
_MIN_ENLARGEMENT = 1.3  # less costs time and sharpness and gains nothing
_MIN_ETCHED_INTERCEPT_PX = 19  # etched lines give the same G there as at the working intercept, in half the time
_MIN_CONSTITUENT_WIDTH_PX, _MIN_VOID_WIDTH_PX = 3, 9
_MIN_MATRIX_WIDTH = 0.2  # of the mean intercept
_SMALL_IMAGE_PX = 400_000  # enlarging a larger image more than twice costs too much time
_MIN_BINDER_PROBABILITY = 0.2  # two distinct tones must confirm it
_CONTRAST_OFFSET = 0.05  # the boundary network draws stronger borders
_CONTRAST_MEMBER, _ENCODER_MEMBER, _MATERIAL_MEMBER = "contrast.onnx", "encoder.onnx", "material_weights"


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
    version : int
        1 in earlier models, which neither average a mirror image nor merge twins and invisible borders.
    material_classifier : MaterialClassifier, optional
        Corrects the shipped network's decision about the material, and whether it shows grains.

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
    version: int = VERSION
    material_classifier: MaterialClassifier | None = None

    @staticmethod
    def shipped() -> LearnedFinder:
        return LearnedFinder(
            load_structure_network(),
            contrast_network=Network(read_shipped_graph("boundaries-8bit")),
            material_classifier=load_material_classifier(),
        )

    @staticmethod
    def load(path: str | Path) -> LearnedFinder:
        with translate_model_errors(path):
            return LearnedFinder.deserialize(*read_model(path, "grains"))

    @staticmethod
    def deserialize(settings: Mapping[str, Any], members: Mapping[str, Any]) -> LearnedFinder:
        if (version := settings.get("version", 1)) not in range(1, VERSION + 1):
            raise ValueError(f"unsupported version {version!r} of the grain finder")
        classifier = None
        if _ENCODER_MEMBER in members:
            weights = read_member_array(members, _MATERIAL_MEMBER, np.float32, WEIGHT_SHAPE)
            classifier = MaterialClassifier(Network.checked(members[_ENCODER_MEMBER]), weights)
        kind = BoundaryFinder if BoundaryFinder.member_name in members else LearnedFinder
        return kind(
            Network.checked(members[kind.member_name]),
            float(settings["weakest_border"]),
            float(settings["least_area_px"]),
            bool(settings["simulated"]),
            Network.checked(members[_CONTRAST_MEMBER]) if _CONTRAST_MEMBER in members else None,
            version,
            classifier,
        )

    def save(self, path: str | Path) -> None:
        write_model(path, "grains", *self.serialize())

    def serialize(self) -> tuple[dict[str, Any], dict[str, Member]]:
        settings = {
            name: getattr(self, name) for name in ("method", "weakest_border", "least_area_px", "simulated", "version")
        }
        networks = {self.member_name: self.network, _CONTRAST_MEMBER: self.contrast_network}
        members: dict[str, Member] = {name: network.graph for name, network in networks.items() if network}
        if classifier := self.material_classifier:
            members |= {_ENCODER_MEMBER: classifier.encoder.graph, _MATERIAL_MEMBER: classifier.weights}
        return settings, members

    def plan(self, image: Micrograph) -> GrainPlan:
        """The whole image decides whether there are grains. The zoom and the levels are those of the valid area."""
        whole, is_restricted = survey_whole_image(image, self.network, self.material_classifier)
        survey = survey_structure(image, self.network, self.material_classifier) if is_restricted else whole
        survey = survey if survey.has_grains == whole.has_grains else whole
        max_zoom = MAX_ZOOM if math.prod(image.shape) < _SMALL_IMAGE_PX else 2
        has_lines_only = survey.material in (Material.PLAIN_GRAINS, Material.TWINNED_GRAINS)
        min_intercept_px = _MIN_ETCHED_INTERCEPT_PX if has_lines_only else WORKING_INTERCEPT_PX
        intercept_px = min(max(survey.intercept_px, min_intercept_px), WORKING_INTERCEPT_PX)
        zoom = min(intercept_px / survey.intercept_px, max_zoom)
        survey = replace(survey, zoom=Fraction(1) if 1 < zoom < _MIN_ENLARGEMENT else round_zoom(zoom))
        if survey.has_grains and survey.material_probabilities[Material.TWO_PHASE] > _MIN_BINDER_PROBABILITY:
            frame = [(int(start * survey.zoom), int(stop * survey.zoom)) for start, stop in get_valid_frame(image)]
            survey = replace(survey, binder=find_binder(resample_image(image, survey.zoom), spread_windows(frame)))
        size_px = WIDTH_PER_INTERCEPT * survey.intercept_px
        is_steel = survey.is_corrected and survey.is_two_phase and whole.material == Material.FERRITE_PEARLITE
        cause = explain_missing_grains(whole)
        return GrainPlan(self, cause, size_px, survey, is_single_phase=not survey.is_two_phase, is_steel=is_steel)

    def label(self, image: Micrograph, plan: GrainPlan, window: Window, stages: Stages | None) -> Regions:
        zoom = plan.survey.zoom
        view = resample_image(image, zoom)
        working = get_covering_window(window, zoom, view.shape, STRIDE)
        labels, strength = self._label_view(view, plan.survey, working)
        if stages is not None:
            stages["boundary-strength"] = cv2.resize(strength, image.shape[::-1])
        points = np.empty((0, 2))
        if self.version > 1 and plan.survey.has_grains:
            points = _merge_false_borders(labels, strength, view.read_window(working), plan.survey)
            if plan.survey.is_two_phase:
                absorb_fragments(labels, plan.survey.intercept_px * float(zoom))
        points = ((points + 0.5 + _get_corner(working)) / float(zoom)).astype(int) - _get_corner(window)
        is_inside = ((points >= 0) & (points < get_window_shape(window))).all(1)
        return Regions(unzoom_labels(labels, working, zoom, window), points[is_inside])

    def _label_view(self, view: Micrograph, survey: StructureSurvey, window: Window) -> tuple[np.ndarray, np.ndarray]:
        is_mirrored = self.version > 1 and math.prod(view.shape) <= _MAX_MIRRORED_PX
        if self.contrast_network and _is_tone_contrasted(survey):
            strength = boundary_model.predict_strength(
                self.contrast_network, view, survey.levels.levels, window, is_mirrored
            )
            finder = replace(self, weakest_border=self.weakest_border + _CONTRAST_OFFSET)
            return finder._segment_strength(strength), strength
        strength, classes = predict_window(
            self.network, view, survey.levels, window, _to_strength_and_classes, 2, is_mirrored
        )
        if survey.binder:
            classes[survey.binder.mark(mirror_excluded(view.read_window(window)).to_grey8())] = CONSTITUENT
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
        grains = select_phase_grains(regions, is_matrix, WIDTH_PER_INTERCEPT * intercept_px)
        _, others = cv2.connectedComponents((grains == 0).view(np.uint8), connectivity=4)
        return np.where(grains > 0, grains, -others - grains.max())

    def _segment_strength(self, strength: np.ndarray) -> np.ndarray:
        cv2.GaussianBlur(strength, (0, 0), self.smoothing_px, strength)
        return segment_watershed(strength, 255 * self.weakest_border, self.least_area_px)


class BoundaryFinder(LearnedFinder):
    """A stored model whose network has no classes, so every region is a grain."""

    member_name: ClassVar[str] = "boundaries.onnx"
    smoothing_px: ClassVar[float] = 1

    def plan(self, image: Micrograph) -> GrainPlan:
        scale = boundary_model.find_working_scale(image, self.network)
        return GrainPlan(self, None if scale.has_grains else NO_GRAINS, WIDTH_PER_INTERCEPT * scale.intercept_px, scale)

    def _label_view(self, view: Micrograph, survey: Any, window: Window) -> tuple[np.ndarray, np.ndarray]:
        strength = boundary_model.predict_strength(self.network, view, survey.levels, window)
        return self._segment_strength(strength), strength


def share_plan(plan: GrainPlan, survey_specimen: Callable[[], Sequence[StructureSurvey]]) -> GrainPlan:
    """A `LearnedFinder`'s plan after `share_survey`. Only whether there are grains is shared."""
    if not isinstance(own := plan.survey, StructureSurvey):
        return plan
    shared = share_survey(own, survey_specimen)
    if shared.has_grains == own.has_grains:
        return plan
    return replace(plan, cause=explain_missing_grains(shared), survey=shared, is_single_phase=not shared.is_two_phase)


def _get_corner(window: Window) -> list[int]:
    return [side.start for side in window]


def _merge_false_borders(
    labels: np.ndarray, strength: np.ndarray, part: Micrograph, survey: StructureSurvey
) -> np.ndarray:
    """Merge invisible borders and twins in place. Returns the (n, 2) rows and columns of the twin boundaries."""
    borders = Borders.find(labels if part.valid is None else labels * part.valid)
    contrast = measure_contrast(borders, labels, mirror_excluded(part).to_uint8())
    is_invisible = contrast.mark_invisible(255 * survey.levels.levels.spread)
    is_twin = np.zeros_like(is_invisible)
    if survey.material == Material.TWINNED_GRAINS:
        is_twin = mark_twin_borders(borders, labels, strength) & ~contrast.is_grooved & ~is_invisible
    is_gone = merge_across(labels, borders, is_invisible | is_twin)
    return np.column_stack([borders.average(borders.rows), borders.average(borders.columns)])[is_gone & is_twin]


def _is_tone_contrasted(survey: StructureSurvey) -> bool:
    return not survey.binder and survey.material == Material.CONTRASTED_GRAINS and survey.class_fractions[VOID] < 0.015


def _to_strength_and_classes(maps: np.ndarray) -> np.ndarray:
    return np.stack([compute_boundary_strength(maps), select_classes(maps[2:])])


def _mark_other_phases(labels: np.ndarray, classes: np.ndarray) -> None:
    """Negate the labels of regions that are mostly not matrix. Mount has been excluded before."""
    count = int(labels.max()) + 1
    sampled = labels[::2, ::2].ravel()
    matrix_areas = np.bincount(sampled, classes[::2, ::2].ravel() == MATRIX, count)
    signs = np.where(2 * matrix_areas < np.bincount(sampled, minlength=count), -1, 1)
    remap_labels(labels, (signs * np.arange(count)).astype(np.int32))
