"""What the structure network finds in a whole image: its material, and whether and at what size it shows grains."""

from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product

import numpy as np
from scipy.special import softmax

from nital.image.micrograph import Micrograph
from nital.image.resampling import resample_image, round_zoom
from nital.image.tiles import Window
from nital.networks.inputs import Levels
from nital.networks.runtime import Network
from nital.parallel import map_in_threads
from nital.segmentation.structure.binder import Binder
from nital.segmentation.structure.inference import StructureLevels, compute_class_probabilities
from nital.segmentation.structure.material_classifier import MaterialClassifier
from nital.simulate.truth import MATRIX, NON_SPECIMEN, Material

WORKING_INTERCEPT_PX = 27
WINDOW_PX = 192
MAX_ZOOM = 3
# Textures pass for single-phase grains most easily, and ferrite beside much pearlite scores lowest among true grains.
_MIN_GRAIN_LOGIT, _MIN_FERRITE_GRAIN_LOGIT = 2.5, 0.0
_MAX_LOGIT = 6  # bounds the influence of one window
_SURE_PROBABILITY = 0.9  # such a window needs no second opinion
_AMPLE_WINDOW_COUNT = 6
_MIN_SIDE_PX = 96
_ZOOM_TOLERANCE = 0.45  # octaves between a trial zoom and the zoom that it suggests


@dataclass(frozen=True)
class StructureSurvey:
    """The result at one `zoom`. `intercept_px` is in image pixels, and has no meaning without grains.

    `is_consistent` says whether the intercept seen at that zoom is the working intercept. `is_corrected` is set
    after a `MaterialClassifier`, whose probabilities are sharper.
    """

    zoom: Fraction
    intercept_px: float
    grain_logit: float
    class_fractions: tuple[float, ...]
    material_probabilities: tuple[float, ...]
    levels: StructureLevels
    is_consistent: bool = True
    is_corrected: bool = False
    binder: Binder | None = None

    @property
    def has_grains(self) -> bool:
        return self.is_consistent and self.grain_margin > 0

    @property
    def grain_margin(self) -> float:
        """By how much `grain_logit` exceeds the limit for this material."""
        probability = max(self.material_probabilities[one] for one in (Material.FERRITE_PEARLITE, Material.TWO_PHASE))
        has_second_phase = probability > (0.5 if self.is_corrected else 0.4) and self.class_fractions[MATRIX] > 0.15
        return self.grain_logit - (_MIN_FERRITE_GRAIN_LOGIT if has_second_phase else _MIN_GRAIN_LOGIT)

    @property
    def is_two_phase(self) -> bool:
        """Whether pearlite, martensite, graphite or a binder lies beside the matrix."""
        may_have_two = self.material in (Material.FERRITE_PEARLITE, Material.CAST_IRON, Material.TWO_PHASE)
        return self.binder is not None or (may_have_two and self.class_fractions[MATRIX] < 0.97)

    @property
    def material(self) -> Material:
        return Material(int(np.argmax(self.material_probabilities)))


def survey_structure(
    image: Micrograph, network: Network, classifier: MaterialClassifier | None = None
) -> StructureSurvey:
    """Zoom until the intercept that the network sees is the working intercept. Only there do grains count as found."""
    frame = get_valid_frame(image)
    min_side_px, max_side_px = sorted(stop - start for start, stop in frame)
    min_zoom = max(min(1, _MIN_SIDE_PX / min_side_px), 1 / 32)

    def limit_zoom(zoom: float) -> Fraction:
        return round_zoom(float(np.clip(zoom, min_zoom, MAX_ZOOM)))

    def is_consistent(survey: StructureSurvey) -> bool:
        return (
            abs(np.log2(float(limit_zoom(WORKING_INTERCEPT_PX / survey.intercept_px) / survey.zoom))) < _ZOOM_TOLERANCE
        )

    samplers: dict[Fraction, _WindowSampler] = {}

    def get_sampler(target_zoom: float) -> _WindowSampler:
        zoom = limit_zoom(target_zoom)
        return samplers.setdefault(zoom, _WindowSampler(resample_image(image, zoom), zoom, frame, network, classifier))

    default_zoom = 1 if max_side_px < 900 else 1 / 2
    rejected = []
    for start_zoom in (default_zoom, default_zoom / 4, default_zoom * 2):
        sampler = get_sampler(start_zoom)
        for _ in range(4):
            survey = sampler.survey_sparsely()
            if is_consistent(survey) and is_consistent(survey := sampler.survey_fully()):
                if survey.has_grains:
                    return survey
                rejected.append(survey)
                break
            sampler = get_sampler(WORKING_INTERCEPT_PX / survey.intercept_px)
    return rejected[0] if rejected else replace(get_sampler(default_zoom).survey_fully(), is_consistent=False)


class _WindowSampler:
    """Evaluates windows spread over one zoomed view, each at most once."""

    def __init__(
        self,
        view: Micrograph,
        zoom: Fraction,
        frame: list[tuple[int, int]],
        network: Network,
        classifier: MaterialClassifier | None,
    ) -> None:
        self.view, self.zoom, self.network, self.classifier = view, zoom, network, classifier
        self.windows = spread_windows([(int(start * zoom), -(-stop * zoom // 1)) for start, stop in frame])
        self.results: dict[int, np.ndarray | None] = {}

    def survey_sparsely(self) -> StructureSurvey:
        count = len(self.windows)
        return self._survey(np.linspace(0, count - 1, 2 + count // 8).round().astype(int).tolist())

    def survey_fully(self) -> StructureSurvey:
        """Every other window, then all, unless those evaluated so far clearly show grains of one size."""
        for step in (2, 1):
            if not self._are_grains_clear():
                self._survey(list(range(0, len(self.windows), step)))
        return self._survey([])

    def _are_grains_clear(self) -> bool:
        rows = [row for row in self.results.values() if row is not None]
        if not len(rows) == len(self.results) >= 2:
            return False
        weight, log_intercept, grain_logit = np.array(rows).T[:3]
        if len(rows) >= _AMPLE_WINDOW_COUNT:
            return bool(np.average(grain_logit, weights=weight) > _MIN_GRAIN_LOGIT + 2)
        return bool(weight.min() > 0.7 and grain_logit.min() > _MAX_LOGIT - 1 and np.ptp(log_intercept) < 0.3)

    def _survey(self, indices: list[int]) -> StructureSurvey:
        indices = sorted(set(indices) - set(self.results))
        self.results.update(zip(indices, map_in_threads(self._evaluate_window, indices), strict=True))
        rows = np.array([row for row in self.results.values() if row is not None])
        if not len(rows):
            probabilities = tuple(float(material == Material.OTHER) for material in Material)
            levels = StructureLevels(Levels((0.5,), 1), 1)
            return StructureSurvey(
                self.zoom, WORKING_INTERCEPT_PX / float(self.zoom), -_MAX_LOGIT, (0, 0, 0, 1), probabilities, levels
            )
        weights, log_intercepts, grain_logits = rows.T[:3]
        log_intercept = np.average(log_intercepts, weights=weights / (1 + np.exp(-grain_logits)))
        bright_level, spread, *mean = np.average(rows[:, 3:8], 0, weights).tolist()
        return StructureSurvey(
            self.zoom,
            float(2**log_intercept / self.zoom),
            float(np.average(grain_logits, weights=weights)),
            tuple(np.average(rows[:, 8:12], 0, weights).tolist()),
            tuple(np.average(rows[:, 12:], 0, weights).tolist()),
            StructureLevels(Levels(tuple(mean), spread), bright_level),
            is_corrected=self.classifier is not None,
        )

    def _evaluate_window(self, index: int) -> np.ndarray | None:
        """Weight, log2 intercept, grain logit, five levels, class fractions and material probabilities."""
        part = self.view.read_window(self.windows[index])
        valid = part.get_valid_mask()
        if np.count_nonzero(valid) < min(256, valid.size):
            return None
        levels = StructureLevels.measure(part)
        maps, survey = self.network.run_all(["maps", "survey"], feed := levels.build_input(part))
        if self.classifier and (survey[1] < _MAX_LOGIT or softmax(survey[2:]).max() < _SURE_PROBABILITY):
            survey = self.classifier.correct_survey(feed["image"], survey)
        probabilities = np.zeros(len(Material))
        probabilities[: len(survey) - 2] = softmax(survey[2:])
        fractions = compute_class_probabilities(maps[:, ::4, ::4]).mean((1, 2))
        weight = (valid.mean() * (1 - fractions[NON_SPECIMEN])) ** 4 + 1e-9
        logit = np.clip(survey[1], -_MAX_LOGIT, _MAX_LOGIT)
        statistics = levels.bright_level, levels.levels.spread, *levels.levels.mean
        return np.array([weight, np.clip(survey[0] + 5, 1, 8), logit, *statistics, *fractions, *probabilities])


def get_valid_frame(image: Micrograph) -> list[tuple[int, int]]:
    """(start, stop) of the rows and of the columns that hold valid pixels; the whole frame for a mosaic."""
    if not isinstance(image.valid, np.ndarray) or not image.valid.any():
        return [(0, length) for length in image.shape]
    ends = (np.flatnonzero(image.valid.any(axis))[[0, -1]].tolist() for axis in (1, 0))
    return [(first, last + 1) for first, last in ends]


def spread_windows(frame: list[tuple[int, int]]) -> list[Window]:
    """Up to 5 by 5 windows, evenly spread between the (start, stop) of rows and of columns."""

    def spread_slices(start: int, stop: int) -> list[slice]:
        side = min(WINDOW_PX, stop - start)
        count = int(np.clip(round(np.log2((stop - start) / side) + 1), 1, 5))
        middles = (start + (stop - start) * (2 * index + 1) // (2 * count) for index in range(count))
        firsts = (int(np.clip(middle - side // 2, start, stop - side)) for middle in middles)
        return [slice(first, first + side) for first in firsts]

    return list(product(spread_slices(*frame[0]), spread_slices(*frame[1])))
