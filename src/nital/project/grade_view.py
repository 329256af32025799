"""The view of the grade: a quick classifier after each click, and the trained model once it is there."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nital.analyses.grade.grading.classifier import MIN_LABELS_PER_CLASS
from nital.analyses.grade.grading.feature_settings import FeatureSettings
from nital.analyses.grade.grading.features import GrainFeatures, measure_features
from nital.analyses.grade.grading.labelled import GrainField
from nital.analyses.grade.grading.model import GradeModel
from nital.analyses.grade.grading.training import GradeOptions, fit_grader
from nital.cache import LRUCache
from nital.image.micrograph import Micrograph
from nital.io.hashing import hash_array
from nital.io.reading import get_depth
from nital.project.background import Worker
from nital.project.catalog import ImageEntry, Snapshot
from nital.project.grain_examples import GrainLabeller, resolve_clicks
from nital.project.images import Point
from nital.project.live import LiveField, LivePipeline
from nital.project.overlays import encode_overlay
from nital.project.records import CLICK_KINDS
from nital.project.trainers import GradeTrainer
from nital.project.views import Score, View, build_view, describe_tools
from nital.runs.corrections import MERGE, SPLIT
from nital.runs.label_edits import get_origin

_HINT_COUNT = 5
_PREVIEW_CLASSIFIER = "lr-l2"
_TOOLS = describe_tools([SPLIT, MERGE], "grains")


@dataclass(frozen=True, eq=False)
class _PreviewModel(GradeModel):
    """Takes its features from a cache, so that a click costs only the classifier. It is never stored."""

    viewer: GradeViewer

    def measure(self, image: Micrograph, labels: Any) -> GrainFeatures:
        return self.viewer.get_features(image, labels, self.settings)

    def save(self, path: str | Path) -> None:
        Path(path).touch()


class GradeViewer:
    def __init__(self, pipeline: LivePipeline, labeller: GrainLabeller, trainer: GradeTrainer) -> None:
        self._pipeline, self._labeller, self._trainer = pipeline, labeller, trainer
        self._features: LRUCache[GrainFeatures] = LRUCache(128)
        self._fields: LRUCache[GrainField] = LRUCache(512)
        self._previews: LRUCache[GradeModel] = LRUCache(4)
        self._feature_settings: FeatureSettings | None = None
        self.warm_up: Worker[None] = Worker()

    def get_view(self, snapshot: Snapshot, entry: ImageEntry, centre: Point) -> View:
        grains = self._labeller.get_grains(snapshot, entry, centre)
        clicks = resolve_clicks(grains, entry).clicks
        counts = {
            clicked.key: self._labeller.get_examples(snapshot, clicked).get_counts()
            for clicked in snapshot.find_edited(*CLICK_KINDS)
        }
        examples = [(click.kind, click.points[0]) for click in clicks.values()]
        values: dict[str, Any] = {"tools": _TOOLS, "examples": examples, "example_counts": counts}
        if grains.segmentation.cause or not all(sum(pair[index] for pair in counts.values()) for index in (0, 1)):
            result, measurement = self._pipeline.measure_field(grains)
            if not result.cause:
                self.warm_up.submit(grains.key, lambda: self._warm_up(entry, grains))
            values |= {"source": "none", "rows": (), "has_objects": False, "needs_scale": False}
            values["missing_input"] = self._trainer.get_missing_input(snapshot)
            return build_view(grains, result, measurement, overlay=encode_overlay(measurement.overlay), **values)

        model = self._trainer.get_model(snapshot)
        definition = self._pipeline.get_definition(
            snapshot, "grade", {"model": model or self._fit_preview(snapshot, grains)}
        )
        field = self._pipeline.get_field(definition, snapshot, entry, centre)
        result, measurement = self._pipeline.measure_field(field)
        view = build_view(
            field,
            result,
            measurement,
            source="final" if model else "preview",
            overlay=encode_overlay(measurement.overlay),
            score=_get_score(model or self._trainer.latest_model, model is not None),
            hints=[] if result.cause else _find_least_certain(field, measurement.objects, entry),
            command=self._trainer.build_command(snapshot),
            needs_scale=False,
            **values,
        )
        return view.model_copy(update={"notes": [*view.notes, *(model.grader.record.notes if model else ())]})

    def get_features(self, image: Micrograph, labels: Any, settings: FeatureSettings) -> GrainFeatures:
        key = hash_array(image.pixels), hash_array(labels), settings
        return self._features.get(key, lambda: measure_features(image, labels, settings))

    def _get_feature_settings(self, grains: LiveField) -> FeatureSettings:
        size_px = grains.segmentation.data.size_px
        self._feature_settings = self._feature_settings or FeatureSettings.for_grain_size(size_px)
        return self._feature_settings

    def _measure_grains(self, grains: LiveField) -> GrainFeatures:
        return self.get_features(grains.image, grains.segmentation.labels, self._get_feature_settings(grains))

    def _warm_up(self, entry: ImageEntry, grains: LiveField) -> None:
        """Measure the grains and import the classifier's libraries before the first clicks need them."""
        features = self._measure_grains(grains)
        is_good = dict(zip(features.numbers.tolist(), (True, False), strict=False))
        fit_grader(
            [GrainField(entry.ref.id, features, is_good)], GradeOptions(classifier=_PREVIEW_CLASSIFIER), validate=False
        )

    def _build_field(self, snapshot: Snapshot, entry: ImageEntry) -> GrainField:
        clicks = self._labeller.get_examples(snapshot, entry).clicks
        features = self._measure_grains(self._labeller.get_grains(snapshot, entry))
        return GrainField(entry.ref.id, features, {number: click.kind == "good" for number, click in clicks.items()})

    def _fit_preview(self, snapshot: Snapshot, grains: LiveField) -> GradeModel:
        entries = {
            self._labeller.get_key(snapshot, entry): entry
            for entry in snapshot.find_edited(*CLICK_KINDS)
            if self._labeller.get_examples(snapshot, entry).clicks
        }

        def fit() -> GradeModel:
            fields = [
                self._fields.get(key, partial(self._build_field, snapshot, entry)) for key, entry in entries.items()
            ]
            labels = [is_good for field in fields for is_good in field.good.values()]
            has_enough = min(sum(labels), len(labels) - sum(labels)) >= MIN_LABELS_PER_CLASS
            options = GradeOptions(classifier=_PREVIEW_CLASSIFIER, features=("all",) if has_enough else None)
            grader, settings = fit_grader(fields, options, validate=False), self._get_feature_settings(grains)
            finder = grains.definition.finder  # type: ignore[attr-defined]
            return _PreviewModel(grader, finder, settings, None, get_depth(grains.image), False, self)

        return self._previews.get((*entries, get_depth(grains.image)), fit)


def _get_score(model: GradeModel | None, is_current: bool) -> Score | None:
    if model is None or (scores := model.grader.record.scores) is None:
        return None
    return Score(figures={"AUC": scores.auc, "accuracy": scores.accuracy}, is_current=is_current)


def _find_least_certain(field: LiveField, objects: Mapping[str, np.ndarray], entry: ImageEntry) -> list[Point]:
    """The centres of unclicked grains that are large enough to judge."""
    numbers, centres = objects["grain"], np.rint([objects["x_px"], objects["y_px"]]).astype(int).T
    is_candidate = field.segmentation.labels[centres[:, 1], centres[:, 0]] == numbers
    is_candidate &= ~np.isin(numbers, list(resolve_clicks(field, entry).clicks))
    is_candidate &= objects["area_px"] >= np.median(objects["area_px"]) / 2
    order = np.argsort(np.abs(objects["good_probability"] - 0.5), kind="stable")
    return list(map(tuple, (centres + get_origin(field.window))[order[is_candidate[order]][:_HINT_COUNT]].tolist()))
