"""The pipeline's steps for one image at a time, each cached so that an edit repeats only the steps after it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path
from typing import Any

import numpy as np

from nital.cache import LRUCache
from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, get_full_window
from nital.limits import MAX_WHOLE_PIXELS
from nital.project.adjustments import build_adjustment, get_specimen_names, to_corrections
from nital.project.catalog import ImageEntry, Snapshot, read_file_status
from nital.project.images import MAX_LIVE_PIXELS, ImageCache, Point, get_image_key, get_live_window, get_window_box
from nital.project.manual import MANUAL_KINDS, extend_template
from nital.project.options import build_recipe
from nital.project.records import Edit
from nital.results.schema import ImageResult
from nital.runs.api import build_definition
from nital.runs.corrections import TEACH, Correction, Segmentation
from nital.runs.definition import AnalysisDefinition, Measurement
from nital.runs.fields import Adjustment, Field
from nital.runs.label_edits import get_origin
from nital.runs.pipeline import correct_field, measure_field, segment_field
from nital.runs.recipe import Recipe
from nital.runs.registry import get_definition
from nital.segmentation.grain_cache import GrainCache

_CACHE_BYTES = 2**27


@dataclass(frozen=True, eq=False)
class LiveField:
    """An image, or a `window` of a large one. `key` is a cache key for all that decided `segmentation`."""

    key: tuple[Hashable, tuple[Correction, ...]]
    definition: AnalysisDefinition
    window: Window
    image: Micrograph
    segmentation: Segmentation
    adjustment: Adjustment
    is_whole: bool

    def get_label(self, point: Sequence[int]) -> int:
        """The label at (x, y) of the whole image; 0 outside the window."""
        x, y = point - get_origin(self.window)
        is_inside = 0 <= y < self.image.shape[0] and 0 <= x < self.image.shape[1]
        return int(self.segmentation.labels[y, x]) if is_inside else 0


class LivePipeline:
    """Training and runs share `grain_cache`, so that each image's grains are found once.

    `fixed_recipes` are those of an operator's page, which replace the project's options.
    """

    def __init__(self, images: ImageCache, models_directory: Path) -> None:
        self.images, self.models_directory = images, models_directory
        self.fixed_recipes: Sequence[Recipe] = ()
        self.grain_cache = GrainCache()
        self.measured_count = 0
        self._definitions: LRUCache[AnalysisDefinition] = LRUCache(16)
        self._segmentations: LRUCache[Segmentation] = LRUCache(_CACHE_BYTES, _get_segmentation_bytes)
        self._corrected: LRUCache[Segmentation] = LRUCache(_CACHE_BYTES, _get_segmentation_bytes)
        self._measurements: LRUCache[tuple[ImageResult, Measurement]] = LRUCache(
            _CACHE_BYTES, lambda pair: 4 * pair[0].width * pair[0].height
        )
        self._results: LRUCache[ImageResult] = LRUCache(4096)

    def build_recipe(self, snapshot: Snapshot, kind: str) -> Recipe:
        fixed = (recipe for recipe in self.fixed_recipes if recipe.kind == kind)
        return self.complete_recipe(
            snapshot, next(fixed, None) or build_recipe(snapshot.settings, kind, self.models_directory)
        )

    def complete_recipe(self, snapshot: Snapshot, recipe: Recipe) -> Recipe:
        """With the names that have been drawn, and with the scale that an operator has typed for the order."""
        if self.fixed_recipes and (scale := snapshot.settings.scale) and not scale.bar_image_shape:
            recipe = recipe.merge(reading={"pixel_size_um": scale.pixel_size_um})
        return extend_template(recipe, snapshot, self.images) if recipe.kind == "dimensions" else recipe

    def get_definition(self, snapshot: Snapshot, kind: str, models: Mapping[str, Any]) -> AnalysisDefinition:
        """The same object for as long as the options and `models` stay the same."""
        recipe = self.build_recipe(snapshot, kind)
        key = type(recipe), recipe.model_dump_json(), *map(read_file_status, recipe.list_paths()), *models.items()
        if get_definition(kind).prepare_specimens is AnalysisDefinition.prepare_specimens:
            return self._definitions.get(key, lambda: self.build_definition(recipe, models))
        # What is decided for a whole specimen, such as its rolling direction, depends on all its fields.
        entries, names = snapshot.list_fields(kind), get_specimen_names(snapshot)
        specimens = {entry.ref.id: names[entry.key] for entry in entries}

        def build() -> AnalysisDefinition:
            definition = self.build_definition(recipe, models)
            fields = [Field(e.ref, e.output_name, adjustment=build_adjustment(snapshot, e, kind)) for e in entries]
            definition.prepare_specimens(fields, specimens)
            return definition

        return self._definitions.get(
            (key, *specimens.items(), *(get_image_key(snapshot, e, kind) for e in entries)), build
        )

    def get_grain_definition(self, snapshot: Snapshot) -> AnalysisDefinition:
        """Finds the grains that are graded: all of them, whatever the options of grain size select."""

        def build() -> AnalysisDefinition:
            definition: Any = self.build_definition(Recipe(kind="grains").merge(method=snapshot.settings.grain_method))
            definition.matrix_only = False
            return definition

        return self._definitions.get(snapshot.settings.grain_method, build)

    def build_definition(self, recipe: Recipe, models: Mapping[str, Any] | None = None) -> AnalysisDefinition:
        definition: Any = build_definition(recipe, **models or {})
        if hasattr(definition, "finder") and self.grain_cache not in vars(definition.finder).values():
            definition.finder = self.grain_cache.wrap_finder(definition.finder)
        return definition

    def share_segmentations(
        self, sources: Mapping[str, AnalysisDefinition], target: AnalysisDefinition, snapshot: Snapshot
    ) -> None:
        """Let `target`, a run's definition, segment each image as its live definition does, and reuse what that has.

        `sources` are by image key. They have the options of `target`, and may have a specimen's own model.
        """
        entries = {entry.ref.id: entry for entry in snapshot.images.values()}

        def segment(image: Micrograph) -> Segmentation:
            source = sources[(entry := entries[image.id]).key]
            cached = self._segmentations.peek(((source, get_image_key(snapshot, entry, source.kind), None), ()))
            is_same = cached and cached.labels.shape == image.shape and read_file_status(entry.ref.path) == entry.status
            return cached if cached and is_same else source.segment(image)

        target.segment = segment  # type: ignore[method-assign]
        target.plan_tiles = lambda image: sources[entries[image.id].key].plan_tiles(image)  # type: ignore[method-assign]

    def get_field(
        self,
        definition: AnalysisDefinition,
        snapshot: Snapshot,
        entry: ImageEntry,
        centre: Point = (0, 0),
        max_pixels: float = MAX_LIVE_PIXELS,
    ) -> LiveField:
        """Load, segment and correct. An image above `max_pixels` is cut to a window around `centre`.

        One that is taught, drawn on or counted is not, since every click counts wherever it lies.
        """
        image = self.images.load_field(snapshot, entry, definition)
        adjustment = build_adjustment(snapshot, entry, definition.kind, definition.tools)
        needs_whole = definition.kind in MANUAL_KINDS or _get_clicks(adjustment.corrections)
        window = get_live_window(image.shape, centre, MAX_WHOLE_PIXELS if needs_whole else max_pixels)
        is_whole = window == get_full_window(image.shape)
        part = image if is_whole and isinstance(image.pixels, np.ndarray) else image.read_window(window)
        adjustment = replace(adjustment, corrections=move_corrections(adjustment.corrections, window))
        key = definition, get_image_key(snapshot, entry, definition.kind), None if is_whole else get_window_box(window)
        segmentation = self._correct_field(key, definition, part, adjustment.corrections)
        return LiveField((key, adjustment.corrections), definition, window, part, segmentation, adjustment, is_whole)

    def measure_field(self, field: LiveField) -> tuple[ImageResult, Measurement]:
        def measure() -> tuple[ImageResult, Measurement]:
            return measure_field(field.definition, field.image, field.segmentation, field.adjustment)

        result, measurement = self._measurements.get(field.key, measure)
        if field.is_whole and not self._results.peek(field.key):
            self._results.get(field.key, lambda: result)
            self.measured_count += 1
        return result, measurement

    def get_result_key(self, definition: AnalysisDefinition, snapshot: Snapshot, entry: ImageEntry) -> Hashable:
        """`LiveField.key` of the whole image, without loading it."""
        corrections = build_adjustment(snapshot, entry, definition.kind, definition.tools).corrections
        return (definition, get_image_key(snapshot, entry, definition.kind), None), corrections

    def peek_result(self, key: Hashable) -> ImageResult | None:
        return self._results.peek(key)

    def check_edit(self, definition: AnalysisDefinition, snapshot: Snapshot, entry: ImageEntry, edit: Edit) -> None:
        """Refuse a correction that changes nothing, so that the report lists none such."""
        tools = {tool.name: tool for tool in definition.tools}
        if not (added := to_corrections(snapshot, edit, definition.tools)):
            raise NitalError(f"{definition.kind} has no tool {edit.kind!r} with the value {edit.value!r}.")
        tool = tools[added[0].tool]
        if (edit.radius_px and tool.gesture == "stroke") or tool.name == TEACH or definition.kind == "counts":
            return
        if definition.kind == "dimensions":  # measuring teaches a definition the names, so a refusal would leave one
            definition = self.build_definition(definition.options)
        field = self.get_field(definition, snapshot, entry, edit.points[0])
        if (before := field.segmentation).cause and tool.needs_result:
            raise NitalError(f"This image has no result to correct. {before.cause}")
        corrections = *field.adjustment.corrections, *move_corrections(added, field.window)
        key = field.key[0]
        after = self._correct_field(key, definition, field.image, corrections)
        if after.find_overrides() != before.find_overrides() or not np.array_equal(after.labels, before.labels):
            return
        # A tool may also change `Segmentation.data`, such as a list of readings, which only measuring shows.
        adjustment = replace(field.adjustment, corrections=corrections)
        corrected = replace(field, key=(key, corrections), segmentation=after, adjustment=adjustment)
        is_unchanged = after.data is before.data and after.reading_edits == before.reading_edits
        if is_unchanged or _is_same_measurement(self.measure_field(field)[1], self.measure_field(corrected)[1]):
            reasons = [warning for warning in after.warnings if warning not in before.warnings]
            raise NitalError(f"That changes nothing. {' '.join(reasons) or tool.hint}")

    def _correct_field(
        self, key: Hashable, definition: AnalysisDefinition, image: Micrograph, corrections: tuple[Correction, ...]
    ) -> Segmentation:
        clicks = _get_clicks(corrections)
        if not (corrections := tuple(correction for correction in corrections if correction.tool != TEACH)):
            return self._segmentations.get((key, clicks), lambda: segment_field(definition, image, corrections=clicks))

        def correct() -> Segmentation:
            # A tool gets its consecutive uses together, so only the steps before those are reused.
            start = len(list(dropwhile(lambda other: other.tool == corrections[-1].tool, reversed(corrections))))
            if not (base := self._corrected.peek((key, clicks, corrections[:start]))):
                base, start = self._correct_field(key, definition, image, clicks), 0
            return correct_field(definition, image, base, Adjustment(corrections=corrections[start:]))

        return self._corrected.get((key, clicks, corrections), correct)


def _get_clicks(corrections: Sequence[Correction]) -> tuple[Correction, ...]:
    return tuple(correction for correction in corrections if correction.tool == TEACH)


def move_corrections(corrections: Sequence[Correction], window: Window) -> tuple[Correction, ...]:
    """Those that reach into the window, in its coordinates."""
    origin, end = get_origin(window), (window[1].stop, window[0].stop)
    return tuple(
        correction.model_copy(update={"points": tuple(map(tuple, (points - origin).tolist()))})
        for correction in corrections
        if ((points := np.array(correction.points)).max(0) >= origin).all() and (points.min(0) < end).all()
    )


def _is_same_measurement(first: Measurement, second: Measurement) -> bool:
    columns = [{key: column.tobytes() for key, column in item.objects.items()} for item in (first, second)]
    drawings = [[(one.name, one.handles) for one in item.overlay.annotations] for item in (first, second)]
    return first.estimates == second.estimates and columns[0] == columns[1] and drawings[0] == drawings[1]


def _get_segmentation_bytes(segmentation: Segmentation) -> int:
    return sum(np.asarray(array).nbytes for array in (segmentation.labels, *segmentation.maps.values()))
