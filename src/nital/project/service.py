"""An open project, with every operation that a front end can request."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from nital.cache import LRUCache
from nital.errors import NitalError
from nital.io.names import check_file_name
from nital.project.adjustments import get_edit_sources
from nital.project.background import Task, Worker
from nital.project.catalog import DATA_DIRECTORY_NAME, Snapshot
from nital.project.composites import CompositeKind, CompositeSummary, combine_images
from nital.project.display import TileRenderer
from nital.project.edit_validation import EditValidator
from nital.project.grade_view import GradeViewer
from nital.project.grain_examples import GrainLabeller
from nital.project.history import Change, Direction
from nital.project.images import ImageCache, Point
from nital.project.live import LiveField, LivePipeline
from nital.project.manual import MANUAL_KINDS
from nital.project.options import build_recipe, is_trained_here, list_trained_models
from nital.project.overlays import encode_overlay
from nital.project.phase_view import PhaseViewer
from nital.project.recipes import RECIPES_DIRECTORY_NAME, attach_models, list_conflicts, load_project_recipes
from nital.project.records import Edit, ImageRecord, ProjectSettings, Scale
from nital.project.reports import Procedure, run_procedures
from nital.project.scales import ScaleScope, is_transferable
from nital.project.store import Project
from nital.project.survey import SpecimenSurvey, list_unmatched_limits
from nital.project.teaching import RoleTrainers, list_clicks, warm_up_teaching
from nital.project.trainers import GradeTrainer, PhaseTrainer, Trainer
from nital.project.training_files import TrainingFiles
from nital.project.upload import Batch
from nital.project.views import SpecimenView, View, build_object_table, build_view, find_object_row
from nital.project.watcher import SETTLE_TIME_S
from nital.results.limits import resolve_limits
from nital.runs.definition import AnalysisDefinition
from nital.runs.recipe import Recipe, load_recipes, save_recipes
from nital.runs.registry import get_definition
from nital.text import format_name_list

_EXPORT_DELAY_S = 0.7
_EXPORT_TIMEOUT_S = 60


class ProjectService:
    """With `fixed_recipe`, only that recipe can be run. `client_id` selects an undo history."""

    def __init__(
        self,
        directory: str | Path,
        fixed_recipe: Path | None = None,
        lock_directory: Path | None = None,
        is_watched: bool = False,
    ) -> None:
        self.project, self.images = Project(directory, lock_directory, is_watched), ImageCache()
        self.upload_batches: LRUCache[Batch] = LRUCache(8)
        self.fixed_recipe = fixed_recipe
        fixed_recipes = load_recipes(fixed_recipe) if fixed_recipe else ()
        self.recipes_directory = self.project.data_directory / RECIPES_DIRECTORY_NAME
        self.renderer, self.pipeline = TileRenderer(self.images), LivePipeline(self.images, self.recipes_directory)
        self.pipeline.fixed_recipes = fixed_recipes
        self.survey, self.labeller = SpecimenSurvey(self.pipeline), GrainLabeller(self.pipeline)
        self.files = TrainingFiles(self.project, self.images, self.labeller)
        phase_trainer = PhaseTrainer(self.project, self.images)
        grade_trainer = GradeTrainer(self.project, self.pipeline, self.labeller, self.files)
        self.trainers: dict[str, Trainer[Any]] = {"phases": phase_trainer, "grade": grade_trainer}
        self.role_trainers = RoleTrainers(self.project, self.pipeline)
        self.phase_viewer = PhaseViewer(self.pipeline, phase_trainer)
        self.grade_viewer = GradeViewer(self.pipeline, self.labeller, grade_trainer)
        self.exporter: Worker[None] = Worker()
        self.warm_up: Worker[None] = Worker()
        self.runner: Worker[list[Path]] = Worker(reserved_cores=0)
        self.composer: Worker[CompositeSummary] = Worker(reserved_cores=0)
        self._validator = EditValidator(self.pipeline, self.labeller, self._wait_for_definition)
        self._viewed_key = ""
        self.project.reserve_write_lock()

    def list_trainers(self) -> list[Trainer[Any]]:
        return [*self.trainers.values(), *self.role_trainers.list_trainers()]

    def get_missing_input(self, snapshot: Snapshot, kind: str) -> str | None:
        """What to do before the models of this analysis can be trained."""
        for source in list_trained_models(snapshot.settings, kind).values():
            if missing_input := self.trainers[source].get_missing_input(snapshot):
                return missing_input if source == kind else f"Under {source.capitalize()}: {missing_input}"
        return None

    def get_view(self, kind: str, key: str, centre: Point = (0, 0), uncertainty: bool = False) -> View:
        """`centre` is the (x, y) in the middle of the viewer, which matters on very large images."""
        entry, snapshot, self._viewed_key = self.project.get_image(key), self.project.snapshot, key
        if kind == "phases":
            return self.phase_viewer.get_view(snapshot, entry, centre, uncertainty)
        if kind == "grade" and is_trained_here(snapshot.settings, kind):
            return self.grade_viewer.get_view(snapshot, entry, centre)
        field = self.pipeline.get_field(self._wait_for_definition(kind, key), snapshot, entry, centre)
        if field.segmentation.cause and len(list_clicks(entry, kind)) == 1:
            self.warm_up.submit(field.key[0], lambda: warm_up_teaching(field))
        result, measurement = self.pipeline.measure_field(field)
        edit_count = len(snapshot.settings.filter_edits(entry.edits))
        view = build_view(
            field, result, measurement, overlay=encode_overlay(measurement.overlay), edit_count=edit_count
        )
        if kind == "grains" and self.files.list_corrected_images(snapshot):
            labels = f"{DATA_DIRECTORY_NAME}/grains/labels"
            command = ["nital", "grains", "train", ".", "--labels", labels, "-o", "grains.nital"]
            view = view.model_copy(update={"command": command})
        return view

    def get_objects(self, kind: str, key: str, centre: Point = (0, 0)) -> dict[str, Any]:
        field = self._get_field(kind, key, centre)
        return build_object_table(field, self.pipeline.measure_field(field)[1].objects)

    def find_object(self, kind: str, key: str, point: Point) -> int | None:
        """The index, in the rows of `get_objects`, of the object at (x, y)."""
        field = self._get_field(kind, key, point)
        return find_object_row(field, self.pipeline.measure_field(field)[1], point)

    def get_specimens(self, kind: str) -> list[SpecimenView]:
        """The running results. Fields that have not been measured are started in the background."""
        snapshot = self.project.snapshot
        if self.get_missing_input(snapshot, kind):
            return []
        sources = list_trained_models(snapshot.settings, kind)
        models = {option: self.trainers[source].get_model(snapshot) for option, source in sources.items()}
        if None in models.values():
            has_failed = any(self.trainers[source].get_error() for source in sources.values())
            return [] if has_failed else self.survey.get_stale_summary(kind)
        image_trainers = self.role_trainers.find_image_trainers(snapshot, kind)

        @cache
        def peek_definition(trainer: Trainer[Any]) -> AnalysisDefinition | str | None:
            if model := trainer.get_model(snapshot):
                return self.pipeline.get_definition(snapshot, kind, {"model": model})
            return trainer.get_error()

        own_definitions = {key: peek_definition(trainer) for key, trainer in image_trainers.items()}
        definition = self.pipeline.get_definition(snapshot, kind, models)
        return self.survey.summarise(definition, snapshot, self._viewed_key, own_definitions)

    def add_edit(self, key: str, edit: Edit, client_id: str = "", change_id: str | None = None) -> None:
        """A request whose `change_id` has been applied is ignored, and a second click takes the first back.

        The edits of a missing image are kept for it.
        """
        entry = self.project.get_entry(key)
        if entry.record and change_id in entry.record.change_ids:
            return
        replaced = self._validator.validate_edit(self.project.snapshot, entry, edit) if entry.status else []
        is_second_click = replaced and (replaced[-1].kind, replaced[-1].value) == (edit.kind, edit.value)
        added = () if is_second_click else (edit,)

        def update(record: ImageRecord) -> dict[str, Any]:
            if change_id in record.change_ids:
                return {}
            return {"edits": (*(earlier for earlier in record.edits if earlier not in replaced), *added)}

        with self._record_step(client_id):
            self.project.update_record(key, update, change_id)
        if edit.kind == "label":
            self.phase_viewer.prepare_preview(self.project.snapshot)

    def clear_edits(self, key: str, analysis: str, kinds: Sequence[str], client_id: str = "") -> None:
        def is_cleared(edit: Edit) -> bool:
            return edit.kind in kinds and edit.analysis in (None, *get_edit_sources(analysis))

        with self._record_step(client_id):
            self.project.update_record(key, lambda record: {"edits": [e for e in record.edits if not is_cleared(e)]})

    def set_scale(self, key: str, scale: Scale | None, scope: ScaleScope = "image", client_id: str = "") -> list[str]:
        """Returns the ids of the images in `scope` that a scale bar's scale may not serve.

        With the scope "default" and no `scale`, only the project's default is removed. On an operator's page, a scale
        for more than one image is that of the whole order, also of images that are added later.
        """
        is_order_scale = self.fixed_recipe is not None and scope != "image"
        scope = "all" if is_order_scale else scope
        others = [entry for entry in self.project.snapshot.images.values() if scope != "image" and entry.key != key]
        refused = [entry for entry in others if scale and not is_transferable(scale, entry)]
        keys = [key] if scale or scope != "default" else []
        keys += [entry.key for entry in others if scope == "all" and entry not in refused]
        with self._record_step(client_id):
            if scope == "default" or is_order_scale:
                self.project.update_settings(lambda settings: settings.copy_with(scale=scale))
            for target in keys:
                self.project.update_record(target, lambda _: {"scale": scale})
        find_pixel_size = partial(self.images.find_pixel_size, self.project.snapshot)
        return [entry.ref.id for entry in refused if scope == "all" or not find_pixel_size(entry)]

    def set_removed(self, keys: Sequence[str], is_removed: bool, client_id: str = "") -> None:
        """Take these images out of the project, or put them back. Their files and edits stay."""
        with self._record_step(client_id):
            for key in keys:
                self.project.update_record(key, lambda _: {"is_removed": is_removed, "combined_into": None})

    def choose_pages(self, key: str, pages: Sequence[int], client_id: str = "") -> None:
        """Which images of the file that holds the image `key` belong to the project."""
        choice = {self.project.identify_image(key).sha256: pages}
        self.update_settings(lambda settings: settings.copy_with(pages=settings.pages | choice), client_id)

    def set_specimens(self, names: Mapping[str, str | None], client_id: str = "") -> None:
        """`names` is by image key. None returns an image to the specimen of its directory."""
        with self._record_step(client_id):
            for key, name in names.items():
                self.project.update_record(key, lambda _, name=name: {"specimen": name})  # type: ignore[misc]

    def set_skipped(self, keys: Sequence[str], kind: str, is_skipped: bool, client_id: str = "") -> None:
        """Leave these images out of one analysis's specimens and runs, or count them again."""

        def update(record: ImageRecord) -> dict[str, Any]:
            return {"skipped_analyses": sorted({*record.skipped_analyses} - {kind} | ({kind} if is_skipped else set()))}

        with self._record_step(client_id):
            for key in keys:
                self.project.update_record(key, update)

    def patch_settings(self, patch: Mapping[str, Any], client_id: str = "") -> None:
        """Options that their analysis's options model rejects are not stored."""

        def update(settings: ProjectSettings) -> ProjectSettings:
            settings = settings.apply_patch(patch)
            for kind in patch.get("options") or ():
                build_recipe(settings, kind, self.recipes_directory)
            return settings

        if patch.keys() <= {"name", "sample", "order"}:  # a text field has its own undo
            self.project.update_settings(update)
        else:
            self.update_settings(update, client_id)

    def update_settings(self, update: Callable[[ProjectSettings], ProjectSettings], client_id: str = "") -> None:
        with self._record_step(client_id):
            self.project.update_settings(update)

    def dismiss_missing(self) -> None:
        """Hide the notice about missing images. Their edits are kept."""
        for key, entry in self.project.snapshot.missing.items():
            if entry.record_path:
                self.project.update_record(key, lambda _: {"is_notice_dismissed": True})

    def transfer_edits(self, missing_key: str, key: str, client_id: str = "") -> None:
        """Move the edits of a missing image to an image with the same content."""
        source, target = self.project.identify_image(missing_key), self.project.identify_image(key)
        if (source.sha256, source.page) != (target.sha256, target.page) or missing_key == key:
            raise NitalError(f"{target.image} is not a copy of {source.image}.")
        with self._record_step(client_id):
            self.project.update_record(
                key, lambda record: {"edits": source.edits + record.edits, "scale": record.scale or source.scale}
            )
            self.project.update_record(missing_key, lambda _: {"edits": (), "scale": None})

    def revert_step(self, direction: Direction, client_id: str = "") -> list[Change]:
        changes = self.project.revert_step(direction, client_id)
        self._handle_change()
        return changes

    def refresh(self) -> None:
        """Scan for new, moved and changed images, and update the training files that are out of date."""
        self.project.refresh()
        if self._list_pending_files():
            time.sleep(SETTLE_TIME_S)
            self.project.refresh()
        self.survey.retry_failed()
        self._handle_change()

    def poll_directory(self) -> None:
        """Take over from an app that has stopped, and scan the directory if a file in it has changed."""
        if self.project.is_read_only:
            self.project.reserve_write_lock()
        if self.project.watcher and self.project.watcher.has_changes():
            with suppress(NitalError):  # the next request that needs the directory reports the cause
                self.project.refresh()

    def save_recipe(self, name: str, kinds: Sequence[str], pixel_size_um: float | None = None) -> Task[list[Path]]:
        """Writes NAME.toml, and its models once they are trained. `pixel_size_um` fixes the recipe's scale."""
        path = self.recipes_directory / f"{check_file_name(name := name.strip())}.toml"
        settings = self.project.snapshot.settings
        teachers = {kind: self.role_trainers.find_trainer(self.project.snapshot, kind, None) for kind in kinds}
        options = {
            kind: list_trained_models(settings, kind) | ({"model": kind} if teachers[kind] else {}) for kind in kinds
        }
        sources = {source for kind in kinds for source in options[kind].values()}
        model_paths = {
            source: path.with_name(f"{name}-{source}.nital" if len(sources) > 1 else f"{name}.nital")
            for source in sources
        }
        if any(file.exists() for file in (path, *model_paths.values())):
            raise NitalError(f"There is already a recipe or model named {name}. Choose another name.")

        def save() -> list[Path]:
            procedures, recipes = [self._wait_for_procedure(kind, for_run=False) for kind in kinds], []
            self.project.acquire_write_lock()
            for recipe, models, *_ in procedures:
                if teacher := teachers[recipe.kind]:
                    models = {**models, "model": teacher.wait_for_model()}
                paths = {option: model_paths[source] for option, source in options[recipe.kind].items()}
                recipes.append(attach_models(recipe, models, paths).merge(reading={"pixel_size_um": pixel_size_um}))
            save_recipes(path, recipes)
            return [path]

        return self._start_run(save)

    def run_analyses(self, kinds: Sequence[str]) -> Task[list[Path]]:
        """Measure every image as the project stands. The task's result is the output directories."""
        return self._start_run(lambda: self._run_procedures(list(map(self._wait_for_procedure, kinds))))

    def run_recipe(self, name: str, overrides_panel: bool = False) -> Task[list[Path]]:
        """A recipe that contradicts the project's own limits or options is run only with `overrides_panel`."""
        fixed = self.fixed_recipe
        recipes = load_recipes(fixed) if fixed else load_project_recipes(self.recipes_directory, name)
        if not (fixed or overrides_panel) and (conflicts := list_conflicts(recipes, self.project.snapshot.settings)):
            raise NitalError(f"The recipe {name} differs from this project's settings. {' '.join(conflicts)}")
        recipes = [self.pipeline.complete_recipe(self.project.snapshot, recipe) for recipe in recipes]
        procedures = [Procedure(recipe, is_operated=bool(fixed)) for recipe in recipes]
        return self._start_run(lambda: self._run_procedures(procedures))

    def adopt_recipe(self, name: str, client_id: str = "") -> None:
        """Take a saved recipe's options and limits into the panels in which a person draws or counts."""
        options, limits = {}, {}
        for recipe in load_project_recipes(self.recipes_directory, name):
            if recipe.kind in MANUAL_KINDS:
                values = recipe.to_dict(self.recipes_directory)
                options[recipe.kind] = {key: value for key, value in values.items() if key not in Recipe.model_fields}
                quantities = self.pipeline.build_definition(recipe).quantities
                limits[recipe.kind] = resolve_limits(quantities, recipe.limits)
        self.update_settings(
            lambda old: old.copy_with(options=old.options | options, limits=old.limits | limits), client_id
        )

    def combine_images(self, kind: CompositeKind, keys: Sequence[str]) -> Task[CompositeSummary]:
        self._check_idle()
        entries = list(map(self.project.get_image, keys))
        self.survey.worker.cancel()
        return self.composer.submit(uuid.uuid4().hex, lambda: combine_images(self.project, self.images, kind, entries))

    def close(self) -> None:
        """Stop the background tasks, but finish the training files."""
        workers: list[Worker[Any]] = [
            self.runner,
            self.composer,
            self.survey.worker,
            *(t.worker for t in self.list_trainers()),
        ]
        phases = self.phase_viewer
        for worker in *workers, self.warm_up, phases.warm_up, phases.fitter, phases.rater, self.grade_viewer.warm_up:
            worker.close()
        if self.exporter.task:
            self._export_training_files(0).end_event.wait(_EXPORT_TIMEOUT_S)
        self.project.close()

    def _wait_for_models(self, kind: str) -> dict[str, Any]:
        get_definition(kind)
        if missing_input := self.get_missing_input(self.project.snapshot, kind):
            raise NitalError(missing_input)
        sources = list_trained_models(self.project.snapshot.settings, kind)
        return {option: self.trainers[source].wait_for_model() for option, source in sources.items()}

    def _wait_for_definition(self, kind: str, key: str = "") -> AnalysisDefinition:
        """With the model that serves the image `key`, if its specimen has been taught."""
        models = self._wait_for_models(kind)
        if trainer := self.role_trainers.find_image_trainers(self.project.snapshot, kind).get(key):
            models["model"] = trainer.wait_for_model()
        return self.pipeline.get_definition(self.project.snapshot, kind, models)

    def _wait_for_procedure(self, kind: str, for_run: bool = True) -> Procedure:
        models, snapshot = self._wait_for_models(kind), self.project.snapshot
        limits = snapshot.settings.limits.get(kind, {})
        definition = self.pipeline.get_definition(snapshot, kind, models)
        if unmatched := list_unmatched_limits(definition, limits):
            raise NitalError(
                f"{kind.capitalize()} has a limit on {unmatched[0]}, which it no longer measures. Clear it."
            )
        recipe = self.pipeline.build_recipe(snapshot, kind)
        recipe = recipe.copy_with(limits=limits, sample=snapshot.settings.sample)
        image_trainers = self.role_trainers.find_image_trainers(snapshot, kind) if for_run else {}
        own_definitions = {
            key: self.pipeline.get_definition(snapshot, kind, {"model": trainer.wait_for_model()})
            for key, trainer in image_trainers.items()
        }
        return Procedure(recipe, models, definition, own_definitions)

    def _get_field(self, kind: str, key: str, centre: Point) -> LiveField:
        definition = self._wait_for_definition(kind, key)
        return self.pipeline.get_field(definition, self.project.snapshot, self.project.get_image(key), centre)

    def _run_procedures(self, procedures: Sequence[Procedure]) -> list[Path]:
        self.survey.worker.cancel()
        return run_procedures(self.project, self.project.snapshot, procedures, self.pipeline)

    def _list_pending_files(self) -> list[Path]:
        return self.project.watcher.list_pending() if self.project.watcher else []

    def _check_idle(self) -> None:
        for task, activity in (
            (self.runner.task, "A run is still going"),
            (self.composer.task, "Images are being combined"),
        ):
            if task and not task.end_event.is_set():
                raise NitalError(f"{activity}. Wait for it, or cancel it.")

    def _start_run(self, function: Callable[[], list[Path]]) -> Task[list[Path]]:
        self._check_idle()
        self.refresh()
        if pending := self._list_pending_files():
            raise NitalError(f"{format_name_list(path.name for path in pending)} is still being written. Try again.")
        if undecided := self.project.snapshot.undecided_files:
            raise NitalError(f"Choose which images of {format_name_list(path.name for path in undecided)} to measure.")
        if not self.project.snapshot.images:
            raise NitalError("There are no images yet. Drop some onto the page.")
        return self.runner.submit(object(), function)

    @contextmanager
    def _record_step(self, client_id: str) -> Iterator[None]:
        with self.project.record_step(client_id):
            yield
        self._handle_change()

    def _handle_change(self) -> None:
        for trainer in self.list_trainers():
            trainer.cancel_if_stale()
        if not self.project.is_read_only:
            self._export_training_files(_EXPORT_DELAY_S)

    def _export_training_files(self, delay_s: float) -> Task[None]:
        if (task := self.exporter.task) and task.error:
            task.cancel()
        return self.exporter.submit(self.project.revision, self.files.export, delay_s)
