"""Clicks on an analysis's roles, and the models by which they serve a specimen's other fields."""

from collections.abc import Hashable
from typing import cast

from nital.project.adjustments import build_adjustment, get_specimen_names
from nital.project.catalog import ImageEntry, Snapshot
from nital.project.images import get_image_key
from nital.project.live import LiveField, LivePipeline
from nital.project.records import Edit
from nital.project.store import Project
from nital.project.trainers import Trainer
from nital.runs.corrections import TEACH, Correction
from nital.runs.pipeline import segment_field
from nital.runs.registry import get_definition
from nital.runs.roles import RoleAnalysis
from nital.segmentation.phase_model import PhaseModel


def list_clicks(entry: ImageEntry, kind: str) -> list[Edit]:
    return [edit for edit in entry.get_edits(TEACH) if edit.analysis == kind]


class RoleTrainer(Trainer[PhaseModel]):
    """Learns from the images of one `specimen`, or of all, on which every required role has been clicked."""

    reserved_cores = 0  # a click cancels the training, which frees the cores for its result

    def __init__(self, project: Project, pipeline: LivePipeline, kind: str, specimen: str | None) -> None:
        super().__init__(project, pipeline.images)
        self._pipeline, self._kind, self._specimen = pipeline, kind, specimen

    def list_taught_images(self, snapshot: Snapshot) -> list[ImageEntry]:
        """None where a stored model has been chosen, which then serves the fields without clicks."""
        if snapshot.settings.options.get(self._kind, {}).get("model") or self._pipeline.fixed_recipes:
            return []
        names = get_specimen_names(snapshot)
        entries = [
            entry
            for entry in snapshot.list_fields(self._kind)
            if self._specimen in (None, names[entry.key]) and list_clicks(entry, self._kind)
        ]
        definition = cast(RoleAnalysis, entries and self._pipeline.get_definition(snapshot, self._kind, {}))
        return [
            entry
            for entry in entries
            if not definition.find_missing_roles([click.value or "" for click in list_clicks(entry, self._kind)])
        ]

    def get_missing_input(self, snapshot: Snapshot) -> str | None:
        return None if self.list_taught_images(snapshot) else "Click each role on one image first."

    def get_key(self, snapshot: Snapshot) -> Hashable:
        images = [
            (get_image_key(snapshot, entry, self._kind), *list_clicks(entry, self._kind))
            for entry in self.list_taught_images(snapshot)
        ]
        return repr(snapshot.settings.options.get(self._kind, {}).get("reading")), *images

    def _train_model(self, snapshot: Snapshot) -> PhaseModel:
        recipe = self._pipeline.build_recipe(snapshot, self._kind)
        definition = cast(RoleAnalysis, self._pipeline.build_definition(recipe))
        entries = {entry.ref.id: entry for entry in self.list_taught_images(snapshot)}
        return definition.train(
            [entry.ref for entry in entries.values()],
            lambda ref: build_adjustment(snapshot, entries[ref.id], self._kind, definition.tools),
        )


class RoleTrainers:
    """One trainer for each analysis and specimen."""

    def __init__(self, project: Project, pipeline: LivePipeline) -> None:
        self._project, self._pipeline = project, pipeline
        self._trainers: dict[tuple[str, str | None], RoleTrainer] = {}

    def list_trainers(self) -> list[RoleTrainer]:
        return list(self._trainers.values())

    def find_trainer(self, snapshot: Snapshot, kind: str, specimen: str | None) -> RoleTrainer | None:
        """None unless an image of this specimen, or with None of any, has been taught."""
        if not issubclass(get_definition(kind), RoleAnalysis):
            return None
        trainer = self._trainers.setdefault(
            (kind, specimen), RoleTrainer(self._project, self._pipeline, kind, specimen)
        )
        return trainer if trainer.list_taught_images(snapshot) else None

    def find_image_trainers(self, snapshot: Snapshot, kind: str) -> dict[str, RoleTrainer]:
        """By image key, for the images that have no clicks of their own in a specimen that has."""
        names = get_specimen_names(snapshot)
        clicked = {key for key, entry in snapshot.images.items() if list_clicks(entry, kind)}
        trainers = {name: self.find_trainer(snapshot, kind, name) for name in {names[key] for key in clicked}}
        return {key: trainer for key in snapshot.images if key not in clicked and (trainer := trainers.get(names[key]))}


def warm_up_teaching(field: LiveField) -> None:
    """Segment from invented clicks while a person makes the first real ones, which then find the features cached."""
    definition, (rows, columns) = cast(RoleAnalysis, field.definition), field.image.shape
    roles = [role.name for role in definition.roles if role.is_required]
    clicks = [
        Correction(tool=TEACH, points=((columns // 2, (2 * index + 1) * rows // (2 * len(roles))),), value=role)
        for index, role in enumerate(roles)
    ]
    segment_field(definition, field.image, corrections=clicks)
