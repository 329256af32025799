"""Running specimen results, from fields that are measured in the background."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping

from nital.errors import NitalError
from nital.progress import track_progress
from nital.project.adjustments import get_specimen_names, list_left_out
from nital.project.background import Worker
from nital.project.catalog import ImageEntry, Snapshot
from nital.project.images import MAX_LIVE_PIXELS
from nital.project.live import LivePipeline
from nital.project.views import SpecimenView, build_specimen_view
from nital.results.limits import Limit, resolve_limits
from nital.results.schema import Failure
from nital.runs.definition import AnalysisDefinition
from nital.runs.pipeline import summarise_fields
from nital.runs.run import LEFT_OUT
from nital.settings import describe_error

_START_DELAY_S = 0.5

type OwnDefinitions = Mapping[str, AnalysisDefinition | str | None]
"""By image key, the definition with its specimen's model; None during the training, or why that failed."""


class SpecimenSurvey:
    def __init__(self, pipeline: LivePipeline) -> None:
        self._pipeline = pipeline
        self.worker: Worker[None] = Worker()
        self._errors: dict[Hashable, str] = {}
        self._latest: dict[str, list[SpecimenView]] = {}
        self._generation = 0

    def retry_failed(self) -> None:
        self._generation += bool(self._errors)
        self._errors = {}

    def summarise(
        self, definition: AnalysisDefinition, snapshot: Snapshot, first_key: str, own_definitions: OwnDefinitions
    ) -> list[SpecimenView]:
        """Of the fields measured so far. The others are started, beginning with the specimen of image `first_key`."""
        names, fields, failures, remaining = get_specimen_names(snapshot), [], [], {}
        entries, keys = snapshot.list_fields(definition.kind), []
        for entry in entries:
            if not isinstance(own := own_definitions.get(entry.key, definition), AnalysisDefinition):
                failures += [Failure(image=entry.ref.id, cause=own, specimen=names[entry.key])] if own else []
                continue
            keys.append(key := self._pipeline.get_result_key(own, snapshot, entry))
            if result := self._pipeline.peek_result(key):
                fields.append(result.model_copy(update={"image": entry.ref.id, "specimen": names[entry.key]}))
            elif error := self._errors.get(key):
                failures.append(Failure(image=entry.ref.id, cause=error, specimen=names[entry.key]))
            else:
                remaining[key] = entry, own
        if remaining:
            ordered = dict(sorted(remaining.items(), key=lambda item: names[item[1][0].key] != names.get(first_key)))
            task_key = frozenset(keys), names.get(first_key), self._generation
            self.worker.submit(task_key, lambda: self._measure_fields(snapshot, ordered), _START_DELAY_S)
        limits = snapshot.settings.limits.get(definition.kind, {})
        if self._pipeline.fixed_recipes:
            limits = resolve_limits(definition.quantities, definition.options.limits)
        unmatched = list_unmatched_limits(definition, limits)
        matched = {name: limit for name, limit in limits.items() if name not in unmatched}
        image_counts = Counter(names[entry.key] for entry in entries)
        left_out = [
            Failure(image=entry.ref.id, cause=LEFT_OUT, specimen=names[entry.key])
            for entry in list_left_out(snapshot, definition.kind)
            if not image_counts[names[entry.key]]
        ]
        _, specimens = summarise_fields(definition, fields, matched, failures, left_out)
        views = [
            build_specimen_view(definition, specimen, image_counts[specimen.specimen], failures, unmatched)
            for specimen in specimens
        ]
        self._latest[definition.kind] = views
        return views

    def get_stale_summary(self, kind: str) -> list[SpecimenView]:
        """The last summary, for the time that a new model is being trained."""
        self.worker.cancel()
        return [view.model_copy(update={"is_stale": True}) for view in self._latest.get(kind, [])]

    def _measure_fields(
        self, snapshot: Snapshot, entries: Mapping[Hashable, tuple[ImageEntry, AnalysisDefinition]]
    ) -> None:
        for key, (entry, definition) in track_progress(entries.items(), "Measuring", len(entries)):
            try:
                if math.prod(self._pipeline.images.read_original(entry).shape) > MAX_LIVE_PIXELS:
                    raise NitalError("It is too large for live figures. A run measures it.")
                self._pipeline.measure_field(self._pipeline.get_field(definition, snapshot, entry))
            except (NitalError, OSError, MemoryError) as error:
                self._errors[key] = describe_error(error) or type(error).__name__
                self._pipeline.measured_count += 1


def list_unmatched_limits(definition: AnalysisDefinition, limits: Mapping[str, Limit]) -> list[str]:
    """The names of limits that were set under other options or another model, and match no quantity now."""
    names = {quantity.name for quantity in definition.quantities}
    return [name for name in limits if name not in names]
