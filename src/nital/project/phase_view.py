"""The view of phases: a preview after each stroke, and the pipeline's result once the model is trained."""

from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from typing import Any

import cv2
import numpy as np

from nital.analyses.phases.quantities import list_fraction_quantities
from nital.cache import LRUCache
from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, get_centre_window, get_full_window
from nital.measure.fractions import measure_fractions, tally_phases
from nital.parallel import call_concurrently
from nital.progress import report_progress, track_progress
from nital.project.adjustments import build_adjustment, list_regions
from nital.project.background import Worker
from nital.project.catalog import ImageEntry, Snapshot
from nital.project.images import Point, get_image_key, get_live_window, get_window_box
from nital.project.live import LiveField, LivePipeline, move_corrections
from nital.project.options import is_trained_here
from nital.project.overlays import encode_exclusion_overlay, encode_phase_overlay, encode_uncertainty_overlay
from nital.project.trainers import PhaseTrainer, find_painted_classes, get_method_options
from nital.project.views import Score, Thresholds, View, build_rows, build_view
from nital.runs.corrections import Segmentation, apply_corrections, make_paint_tool
from nital.runs.label_edits import draw_shapes, get_origin
from nital.segmentation.examples import Example
from nital.segmentation.hybrid.features import HybridFeatures
from nital.segmentation.hybrid.head import Head
from nital.segmentation.hybrid.preview import Painted, Preview
from nital.segmentation.lighting import estimate_contrast
from nital.segmentation.phase_map import PhaseMap, classify_window, segment_phases
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.threshold.limits import compute_otsu_limits
from nital.segmentation.threshold.training import GreyOptions, train_threshold

_MAX_LIVE_PIXELS = 7_000_000
_RATING_WINDOW_PX = 640
_MAX_RATED_IMAGES = 200
_RATING_DELAY_S = 0.3
_HINT_COUNT = 3
_MIN_HINT_UNCERTAINTY = 40
_OPACITY, _UNCERTAINTY_OPACITY = 0.4, 0.7
_NO_GREY_LIMIT = "The grey levels show no clear limit between the phases. Set it with the slider, or paint examples."


class PhaseViewer:
    """`uncertain_percent` is, by image key, the share of each image that the latest model was unsure of."""

    def __init__(self, pipeline: LivePipeline, trainer: PhaseTrainer) -> None:
        self._pipeline, self._images, self._trainer = pipeline, pipeline.images, trainer
        self._preview: Preview | None = None
        self._samples: LRUCache[tuple[Painted, ...]] = LRUCache(256)
        self._heads: LRUCache[Head] = LRUCache(8)
        self._uncertainties: LRUCache[np.ndarray] = LRUCache(4)
        self._last_request: tuple[Snapshot, ImageEntry, Point] | None = None
        self.warm_up: Worker[None] = Worker(reserved_cores=0)
        self.fitter: Worker[Head] = Worker(reserved_cores=0)
        self.rater: Worker[None] = Worker()
        self.uncertain_percent: dict[str, float] = {}
        trainer.on_trained = self._prepare_final_view

    def get_view(self, snapshot: Snapshot, entry: ImageEntry, centre: Point, uncertainty: bool = False) -> View:
        settings = snapshot.settings
        if not is_trained_here(settings, "phases"):
            self.uncertain_percent = {}
            return self._build_final_view(self._get_field(snapshot, entry, centre, None), False)
        self._last_request = snapshot, entry, centre
        keeps_mount = settings.options.get("phases", {}).get("reading", {}).get("keep_mount")
        image = (self._images.load_image if keeps_mount else self._images.load_specimen)(snapshot, entry)
        window = get_live_window(image.shape, centre, _MAX_LIVE_PIXELS)
        uses_thresholds, is_ready = settings.phase_method == "threshold", not self._trainer.get_missing_input(snapshot)
        model = self._trainer.get_model(snapshot) if is_ready else None
        if not uses_thresholds and (model or not is_ready):
            self.warm_up.submit((image, get_window_box(window)), lambda: self._get_preview(image).warm(image, window))
        if not is_ready:
            self.uncertain_percent = {}
            overlay = None if image.valid is None else encode_exclusion_overlay(np.asarray(image.valid[window]))
            return View(window=get_window_box(window), overlay=overlay, opacity=_OPACITY, notes=image.warnings)

        if model:
            view = self._build_final_view(
                self._get_field(snapshot, entry, centre, model), uncertainty and not uses_thresholds
            )
        elif uses_thresholds:
            view = self._build_threshold_preview(snapshot, entry, image, window)
        else:
            self.rater.cancel()
            preview = self._get_preview(image)
            phase_map = preview.predict(image, self._fit_head(snapshot, preview), window, uncertainty)
            view = _build_preview(snapshot, entry, image, window, phase_map)
        changes: dict[str, Any] = {"tools": (), "command": self._trainer.build_command(snapshot)}
        if not uses_thresholds:
            painted = find_painted_classes(snapshot)
            unpainted = [name for number, name in enumerate(settings.class_names, 1) if number not in painted]
            changes["notes"] = [*view.notes, *(f"{name} has no labels yet." for name in unpainted)]
            changes["score"] = _get_score(model or self._trainer.latest_model, model is not None)
            if model:
                self.rater.submit(model, lambda: self._rate_images(snapshot, model), _RATING_DELAY_S)
        elif model:
            changes["thresholds"] = _describe_thresholds(model.segmenter, image.read_window(window))
        return view.model_copy(update=changes)

    def prepare_preview(self, snapshot: Snapshot) -> None:
        """Start on the preview of a new stroke, which the page is about to request. `get_view` reports any error."""
        is_previewed = is_trained_here(snapshot.settings, "phases") and snapshot.settings.phase_method != "threshold"
        if is_previewed and (preview := self._preview) and not self._trainer.get_missing_input(snapshot):
            self.fitter.submit(object(), lambda: self._fit_head(snapshot, preview))

    def _get_field(self, snapshot: Snapshot, entry: ImageEntry, centre: Point, model: PhaseModel | None) -> LiveField:
        definition = self._pipeline.get_definition(snapshot, "phases", {"model": model} if model else {})
        return self._pipeline.get_field(definition, snapshot, entry, centre, _MAX_LIVE_PIXELS)

    def _prepare_final_view(self, model: PhaseModel) -> None:
        """Compute the result on screen beforehand, so that no stroke waits for it. `get_view` reports any error."""
        if self._last_request:
            with suppress(NitalError):
                self._pipeline.measure_field(self._get_field(*self._last_request, model))

    def _build_final_view(self, field: LiveField, with_uncertainty: bool) -> View:
        def compute_uncertainty() -> np.ndarray:
            model = field.definition.model  # type: ignore[attr-defined]
            return segment_phases(field.image, model, with_probabilities=True).uncertainty

        result, measurement = self._pipeline.measure_field(field)
        uncertainty = (
            self._uncertainties.get(field.key, compute_uncertainty) if with_uncertainty and not result.cause else None
        )
        overlay = _describe_overlay(field.segmentation.labels, len(field.definition.classes), uncertainty, field.window)
        return build_view(field, result, measurement, **overlay)

    def _build_threshold_preview(
        self, snapshot: Snapshot, entry: ImageEntry, image: Micrograph, window: Window
    ) -> View:
        part, class_count = image.read_window(window), len(snapshot.settings.classes)
        examples = [Example(part, np.zeros(part.shape, np.uint8))]
        if len(find_painted_classes(snapshot)) > 1:
            examples = [self._trainer.load_example(snapshot, labelled) for labelled in snapshot.find_edited("label")]
        changes: dict[str, Any] = {}
        try:
            segmenter = train_threshold(examples, class_count, GreyOptions(**get_method_options(snapshot)))
        except NitalError:
            limits = compute_otsu_limits(_compute_histogram(part), class_count)
            segmenter = train_threshold(examples, class_count, GreyOptions(limits=tuple(limits)))
            changes = {"source": "none", "rows": (), "cause": _NO_GREY_LIMIT}
        labels, _ = classify_window(part, segmenter, segmenter.survey(part), get_full_window(part.shape))
        view = _build_preview(snapshot, entry, image, window, PhaseMap(labels * part.get_valid_mask()))
        return view.model_copy(update=changes | {"thresholds": _describe_thresholds(segmenter, part)})

    def _get_preview(self, image: Micrograph) -> Preview:
        """Its features suit the first image that is viewed, or the first in colour."""
        if self._preview is None or (image.is_colour and not self._preview.features.colour):
            self._preview = Preview(HybridFeatures.suiting([estimate_contrast(image)], image.is_colour))
        return self._preview

    def _fit_head(self, snapshot: Snapshot, preview: Preview) -> Head:
        entries: dict[Hashable, ImageEntry] = {
            (preview.identity, get_image_key(snapshot, entry), snapshot.get_strokes(entry)): entry
            for entry in snapshot.find_edited("label")
        }
        class_count = len(snapshot.settings.classes)

        def sample_features(entry: ImageEntry) -> tuple[Painted, ...]:
            example = self._trainer.load_example(snapshot, entry)
            return (preview.describe(example),) if example.labels.any() else ()

        def fit() -> Head:
            samples = [
                s for key, entry in entries.items() for s in self._samples.get(key, partial(sample_features, entry))
            ]
            if not samples:
                raise NitalError("All the labels lie in excluded area. Paint on the specimen.")
            return preview.fit(samples, class_count)

        return self._heads.get((*entries, class_count), fit)

    def _rate_images(self, snapshot: Snapshot, model: PhaseModel) -> None:
        """Segment the centre of each image, to say which one to label next."""
        entries, percents = list(snapshot.images.values()), {}
        for entry in track_progress(entries[:: 1 + len(entries) // _MAX_RATED_IMAGES], "Rating the images"):
            with suppress(NitalError):
                image = self._images.load_image(snapshot, entry, depth=model.depth)
                centre = image.read_window(get_centre_window(image.shape, _RATING_WINDOW_PX))
                phase_map = segment_phases(centre, model, with_probabilities=True)
                if (counted := phase_map.labels > 0).any():
                    percents[entry.key] = 100 * float(np.mean(phase_map.uncertainty[counted] > 127))
        report_progress("Rating the images", 1, 1)
        self.uncertain_percent = percents


def _build_preview(
    snapshot: Snapshot, entry: ImageEntry, image: Micrograph, window: Window, phase_map: PhaseMap
) -> View:
    """The fractions only, which is all that can be measured between two strokes."""
    classes = snapshot.settings.class_names
    tools, quantities = [make_paint_tool(classes)], list_fraction_quantities(classes)
    corrections = move_corrections(build_adjustment(snapshot, entry, "phases", tools).corrections, window)
    labels = apply_corrections(tools, image, Segmentation(phase_map.labels), corrections).labels
    if regions := list_regions(entry, "phases"):
        labels = labels * draw_shapes(((region.points, None, 1) for region in regions), window)
    uncertainty = None if phase_map.probabilities is None else phase_map.uncertainty
    fractions, overlay = call_concurrently(
        lambda: measure_fractions(tally_phases(labels, len(classes))) if labels.any() else [],
        lambda: _describe_overlay(labels, len(classes), uncertainty, window),
    )
    return View(
        source="preview",
        window=get_window_box(window),
        rows=build_rows(quantities, {quantity.key: one for quantity, one in zip(quantities, fractions, strict=False)}),
        notes=[*image.warnings, *phase_map.warnings],
        **overlay,
    )


def _describe_overlay(labels: Any, class_count: int, uncertainty: np.ndarray | None, window: Window) -> dict[str, Any]:
    if uncertainty is None:
        return {"overlay": encode_phase_overlay(labels, class_count), "opacity": _OPACITY}
    hints = _find_uncertain_points(uncertainty, window)
    return {"overlay": encode_uncertainty_overlay(uncertainty), "opacity": _UNCERTAINTY_OPACITY, "hints": hints}


def _get_score(model: PhaseModel | None, is_current: bool) -> Score | None:
    if model is None or (scores := model.scores) is None:
        return None
    figures: dict[str, float | None] = {"Mean IoU": scores.mean_iou, "accuracy": scores.accuracy}
    return Score(figures=figures, by_class=dict(zip(model.classes, scores.iou, strict=True)), is_current=is_current)


def _compute_histogram(image: Micrograph) -> np.ndarray:
    return np.bincount(image.to_grey8()[::2, ::2][image.get_valid_mask()[::2, ::2]], minlength=256)


def _describe_thresholds(segmenter: Any, image: Micrograph) -> Thresholds:
    return Thresholds(limits=segmenter.limits, order=segmenter.order, histogram=_compute_histogram(image).tolist())


def _find_uncertain_points(uncertainty: np.ndarray, window: Window) -> list[Point]:
    """The centres of the widest uncertain areas. Thin bands along boundaries are not worth a stroke."""
    cell_px = max(1, min(max(uncertainty.shape) // 60, *uncertainty.shape))
    rows, columns = (length // cell_px for length in uncertainty.shape)
    cells = cv2.resize(
        uncertainty[: rows * cell_px, : columns * cell_px], (columns, rows), interpolation=cv2.INTER_AREA
    )
    cells = cv2.GaussianBlur(cells, (0, 0), 0.8, borderType=cv2.BORDER_CONSTANT)
    points = []
    for _ in range(_HINT_COUNT):
        _, maximum, _, cell = cv2.minMaxLoc(cells)
        if maximum > _MIN_HINT_UNCERTAINTY:
            points.append(tuple((get_origin(window) + cell_px * np.array(cell) + cell_px // 2).tolist()))
        cv2.circle(cells, cell, 9, [0], -1)
    return points
