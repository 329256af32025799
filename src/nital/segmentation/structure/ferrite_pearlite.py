"""The built-in phase model for ferrite-pearlite steel: the hybrid method, trained on each image from its own seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import product

import cv2
import numpy as np

from nital.errors import NotMeasurableError
from nital.image.masks import open_mask
from nital.image.micrograph import Micrograph
from nital.image.perturbation import UNSTABLE, perturb_image
from nital.image.resampling import resample_image, round_zoom
from nital.image.tiles import Window, get_full_window, place_square_window
from nital.io.depth import Depth
from nital.parallel import call_concurrently
from nital.segmentation.examples import Example
from nital.segmentation.fraction_error import FractionError
from nital.segmentation.hybrid.features import HybridFeatures
from nital.segmentation.hybrid.preview import Preview
from nital.segmentation.hybrid.segmenter import HybridSegmenter
from nital.segmentation.lighting import estimate_contrast
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.segmenter import Segmenter
from nital.segmentation.structure.classes import MATRIX, ClassPlan, classify_structure
from nital.segmentation.structure.ferrite_seeds import FERRITE, MIN_SEED_COUNT, PEARLITE, find_seeds
from nital.segmentation.structure.inference import StructureLevels, load_structure_network
from nital.segmentation.structure.material import explain_other_material, identify_material, share_survey
from nital.segmentation.structure.survey import MAX_ZOOM, StructureSurvey, get_valid_frame
from nital.segmentation.threshold.segmenter import ThresholdSegmenter
from nital.simulate.truth import Material

# Errors reach 3.5 points on the steel-mosaic training images, and more against the references of real steels.
_ERROR = FractionError(half_widths=(5, 5), reference_percents=(40, 60))
_MIN_INTERCEPT_PX, _MAX_INTERCEPT_PX, _MAX_ENLARGEMENT = 14, 40, 2  # for the hybrid method
_NETWORK_INTERCEPT_PX = 22
_SAMPLE_SIDE_PX = 576  # a view larger than four such windows is sampled
_POINTS_PER_CLASS = 500
_DOES_NOT_APPLY = "The ferrite-pearlite model does not apply: {}. Train a model for it."
_MIN_NODULE_ROUNDNESS, _MAX_NODULE_PERCENT = 0.7, 1  # pearlite fills the gaps between grains, so it is concave
_CHANCE_NODULE_COUNT = 3
_MAX_CHANGED_PERCENT = 15  # of the map; the edges of very fine grains alone move by 11


@dataclass(frozen=True, eq=False)
class SteelFit:
    """`labels` are the classes of the samples, and `undecided_percent` is their area without a seed."""

    segmenter: Segmenter
    labels: list[np.ndarray]
    undecided_percent: float


@dataclass(frozen=True, eq=False)
class FerritePearliteModel(PhaseModel):
    """It holds no classifier of its own. `survey_specimen` gives the surveys of an image's specimen."""

    survey_specimen: Callable[[Micrograph], Sequence[StructureSurvey]] | None = None

    @property
    def method(self) -> str:
        return "structure"

    def adapt(self, image: Micrograph) -> tuple[PhaseModel, Fraction, float]:
        survey = identify_material(image)
        if self.survey_specimen:
            survey = share_survey(survey, partial(self.survey_specimen, image))
        if cause := explain_other_material(survey):
            raise NotMeasurableError(_DOES_NOT_APPLY.format(cause))
        if survey.material == Material.PEARLITE:  # its intercept is that of the lamellae, which are no ferrite
            survey = replace(survey, intercept_px=max(survey.intercept_px, _MAX_INTERCEPT_PX))
        zoom, samples = sample_view(image, survey)
        intercept_px, copies = survey.intercept_px * float(zoom), [perturb_image(sample) for sample in samples]
        copy_intercept_px = intercept_px * copies[0].shape[0] / samples[0].shape[0]
        fit, copy_fit = call_concurrently(
            lambda: fit_steel(samples, survey, intercept_px), lambda: fit_steel(copies, survey, copy_intercept_px)
        )
        if _measure_nodule_percent(fit.labels, intercept_px) > _MAX_NODULE_PERCENT:
            raise NotMeasurableError(
                _DOES_NOT_APPLY.format("the image shows round nodules, like graphite in cast iron")
            )
        return replace(self, segmenter=fit.segmenter), zoom, _compare_fits(fit, copy_fit)


def load_ferrite_pearlite_model() -> FerritePearliteModel:
    """A model with the classes ferrite and pearlite, for any usual magnification and tint.

    Segmenting an image of another material, or one whose map is not stable, raises `NotMeasurableError`.
    """
    classes, segmenter = ("ferrite", "pearlite"), _make_constant_segmenter(FERRITE)
    return FerritePearliteModel(classes, segmenter, None, Depth("uint8", 255), None, False, None, _ERROR)


def sample_view(image: Micrograph, survey: StructureSurvey) -> tuple[Fraction, list[Micrograph]]:
    """The zoom for the hybrid method, and the image at that zoom: whole, or as four windows."""
    zoom = min(
        np.clip(survey.intercept_px, _MIN_INTERCEPT_PX, _MAX_INTERCEPT_PX) / survey.intercept_px, _MAX_ENLARGEMENT
    )
    zoom = Fraction(1) if 0.8 < zoom < 1.25 else round_zoom(float(zoom))
    view = resample_image(image, zoom)
    frame = [
        (int(start * zoom), min(int(stop * zoom), length))
        for (start, stop), length in zip(get_valid_frame(image), view.shape, strict=True)
    ]
    windows: list[Window] = [(slice(*frame[0]), slice(*frame[1]))]
    if math.prod(stop - start for start, stop in frame) > 4 * _SAMPLE_SIDE_PX**2:
        corners = product(
            *(start + (stop - start) * np.array([0.25, 0.75]) - _SAMPLE_SIDE_PX / 2 for start, stop in frame)
        )
        windows = [place_square_window(corner, _SAMPLE_SIDE_PX, view.shape) for corner in corners]
    samples = [replace(view.read_window(window), info_bar_rows=0) for window in windows]
    if not (samples := [sample for sample in samples if np.count_nonzero(sample.get_valid_mask()) >= 1024]):
        raise NotMeasurableError("Too little of the image is valid to tell ferrite from pearlite.")
    return zoom, samples


def fit_steel(samples: list[Micrograph], survey: StructureSurvey, intercept_px: float) -> SteelFit:
    """`intercept_px` is in the samples' pixels."""
    seeds = [find_seeds(sample, _predict_ferrite(sample, survey, intercept_px), intercept_px) for sample in samples]
    masks = [sample.get_valid_mask() for sample in samples]
    counts = np.sum([np.bincount(one[mask], minlength=3) for one, mask in zip(seeds, masks, strict=True)], 0)
    undecided_percent = 100 * counts[0] / counts.sum()
    if counts[1:].min() < MIN_SEED_COUNT:
        label = FERRITE if counts[FERRITE] > counts[PEARLITE] else PEARLITE
        return SteelFit(
            _make_constant_segmenter(label), [label * mask.view(np.uint8) for mask in masks], undecided_percent
        )
    features = HybridFeatures.suiting([estimate_contrast(sample) for sample in samples], samples[0].is_colour)
    preview, rng = Preview(features), np.random.default_rng(0)
    # Single points: the rim of a painted area counts less, and here it is what places the edges.
    rates = np.array([0, *(_POINTS_PER_CLASS / counts[1:])], np.float32)
    points = [one * (rng.random(one.shape, np.float32) < rates[one]) for one in seeds]
    head = preview.fit(
        [preview.describe(Example(*pair)) for pair in zip(samples, points, strict=True) if pair[1].any()], 2
    )
    labels = [preview.predict(sample, head, get_full_window(sample.shape)).labels for sample in samples]
    return SteelFit(HybridSegmenter(features, head), labels, undecided_percent)


def _predict_ferrite(sample: Micrograph, survey: StructureSurvey, intercept_px: float) -> np.ndarray:
    """The network's probability, averaged over a zoom that shows colonies and the sample's own, which shows texture."""
    survey, planes = replace(survey, levels=StructureLevels.measure(sample)), []
    zoom = round_zoom(min(_NETWORK_INTERCEPT_PX / intercept_px, MAX_ZOOM))
    for one in sorted({zoom, max(zoom, Fraction(1))}):
        found = classify_structure(sample, ClassPlan(survey, one, load_structure_network()), with_probabilities=True)
        assert found.probabilities is not None
        planes.append(found.probabilities[..., MATRIX])
    return np.mean(planes, 0, np.float32) / 255


def _measure_nodule_percent(labels: list[np.ndarray], intercept_px: float) -> float:
    """The area of round, dark islands, in percent of the valid area. The largest few may be round by chance."""
    areas_px = []
    for one in labels:
        is_dark = open_mask(one == PEARLITE, max(5, int(intercept_px / 4) | 1), cv2.MORPH_ELLIPSE)
        for contour in cv2.findContours(is_dark.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
            island_px = -cv2.contourArea(contour, oriented=True)  # negative for a hole
            circle_px = np.pi * cv2.minEnclosingCircle(contour)[1] ** 2
            if island_px > max((0.4 * intercept_px) ** 2, _MIN_NODULE_ROUNDNESS * circle_px):
                areas_px.append(island_px)
    return 100 * sum(sorted(areas_px)[:-_CHANCE_NODULE_COUNT]) / sum(map(np.count_nonzero, labels))


def _compare_fits(fit: SteelFit, copy_fit: SteelFit) -> float:
    """The method error of the fraction, in percentage points. Raises `NotMeasurableError` if the maps differ."""
    counts = np.zeros((3, 3))
    for labels, copy_labels in zip(fit.labels, copy_fit.labels, strict=True):
        restored = cv2.resize(copy_labels[:, ::-1], labels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        counts += np.bincount((3 * labels + restored).ravel(), minlength=9).reshape(3, 3)
    percents = 100 * counts[1:, 1:] / max(counts[1:, 1:].sum(), 1)
    if percents[0, 1] + percents[1, 0] > _MAX_CHANGED_PERCENT:
        raise NotMeasurableError(UNSTABLE.format("ferrite and pearlite are found in other places") + " Train a model.")
    return math.hypot(percents[0, 1] - percents[1, 0], fit.undecided_percent / 2)


def _make_constant_segmenter(label: int) -> Segmenter:
    return ThresholdSegmenter((), (label,), label, 2, False, 1)
