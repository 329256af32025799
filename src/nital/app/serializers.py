"""The JSON that the page receives. `static/types.js` describes the same shapes."""

import base64
from collections import Counter, defaultdict
from dataclasses import asdict
from functools import lru_cache
from typing import Any

from nital.app.state import AppState
from nital.errors import NitalError
from nital.io.calibration.objectives import read_objectives
from nital.io.writing import encode_picture
from nital.kernels import COMPILING, is_compiling
from nital.project.adjustments import get_edit_sources, get_specimen_names
from nital.project.background import Task, Worker
from nital.project.catalog import MAX_UNASKED_PAGES, ImageEntry, Snapshot
from nital.project.display import TILE_PX
from nital.project.history import Change
from nital.project.options import describe_options, is_trained_here
from nital.project.overlays import UNCERTAIN
from nital.project.recent import describe_project
from nital.project.recipes import describe_recipe, list_files
from nital.project.reports import list_measured_kinds, list_reports
from nital.project.service import ProjectService
from nital.report.palette import BAD, EXCLUDED, GOOD, get_class_colour, to_css
from nital.runs.recipe import FERRITE_PEARLITE
from nital.runs.registry import DEFINITIONS, get_definition, get_summary, list_kinds

type Json = dict[str, Any]

_COLOURS = {"good": GOOD, "bad": BAD, "excluded": EXCLUDED, "uncertain": UNCERTAIN}
_CONSTANTS = {
    "tile_px": TILE_PX,
    "colours": {name: to_css(colour) for name, colour in _COLOURS.items()},
    "built_in_models": [FERRITE_PEARLITE],
}


def serialize_status(state: AppState) -> Json:
    """Small enough to poll. `revision` changes whenever the project or a view may have."""
    service = state.service
    workers: list[Worker[Any]] = [
        service.runner,
        service.composer,
        *(trainer.worker for trainer in service.list_trainers()),
    ]
    return {
        "revision": f"{state.session_id} {service.project.revision} {sum(w.finished_count for w in workers)}",
        "training": {name: _serialize_task(trainer.worker.task) for name, trainer in service.trainers.items()},
        "run": _serialize_task(service.runner.task),
        "composite": (task := service.composer.task)
        and {**(_serialize_task(task) or {}), "id": task.key, "result": task.result and asdict(task.result)},
        "survey": _serialize_task(service.survey.worker.task),
        "measured_count": service.pipeline.measured_count,
        "uncertain_percent": service.phase_viewer.uncertain_percent,
        "wait_notice": COMPILING if is_compiling() else None,
        "is_receiving": bool(service.project.watcher and service.project.watcher.list_pending()),
        "export_error": service.exporter.task and service.exporter.task.error,
    }


def serialize_project(state: AppState, client_id: str) -> Json:
    service, status = state.service, serialize_status(state)
    project = service.project
    snapshot, history = project.snapshot, project.histories[client_id]
    settings, specimen_names = snapshot.settings.model_dump(mode="json"), get_specimen_names(snapshot)
    stroke_counts = Counter(edit.phase for entry in snapshot.images.values() for edit in entry.edits)
    for index, phase in enumerate(settings["classes"]):
        phase |= {"colour": to_css(get_class_colour(index)), "stroke_count": stroke_counts[phase["id"]]}
    recipes: list[Json]
    if service.fixed_recipe:
        recipes = [describe_recipe(service.fixed_recipe, None) | {"files": []}]
        for recipe in service.pipeline.fixed_recipes:
            values = recipe.model_dump(mode="json")
            settings["limits"][recipe.kind] = values["limits"]
            settings["options"][recipe.kind] = {"template": values.get("template")}
    else:
        recipes = [describe_recipe(path, snapshot.settings) for path in list_files(service.recipes_directory, ".toml")]
    return {
        "status": status,
        "session_id": state.session_id,
        "directory": to_printable(project.directory),
        "name": snapshot.settings.name or to_printable(project.directory.name),
        "can_switch_project": state.can_switch_project,
        "is_read_only": project.is_read_only,
        "can_undo": bool(history.undo),
        "can_redo": bool(history.redo),
        "read_errors": list(map(to_printable, snapshot.read_errors)),
        "missing": _serialize_missing(snapshot),
        "settings": settings,
        "images": [
            {
                "key": entry.key,
                "id": entry.ref.id,
                "specimen": specimen_names[entry.key],
                "skipped_analyses": entry.skipped_analyses,
                "edit_counts": _count_edits(snapshot, entry),
            }
            for entry in snapshot.images.values()
        ],
        "removed": [
            {"key": entry.key, "id": entry.ref.id}
            for entry in snapshot.hidden.values()
            if entry.record and entry.record.is_removed
        ],
        "stacks": _serialize_stacks(snapshot),
        "analyses": _serialize_analyses(service, snapshot),
        "fixed_recipe": service.fixed_recipe and service.fixed_recipe.stem,
        "recipes": recipes,
        "reports": [asdict(one) | {"record": one.record and one.record.model_dump()} for one in list_reports(project)],
        "constants": _CONSTANTS,
    }


def serialize_changes(changes: list[Change]) -> Json:
    """The image and the analysis in which an undo or a redo shows, where there is exactly one."""
    keys = {change.key for change in changes} - {None}
    edits = {
        edit for change in changes for edit in {*change.before.get("edits", ())} ^ {*change.after.get("edits", ())}
    }
    analyses = {edit.analysis for edit in edits}
    return {"key": keys.pop() if len(keys) == 1 else None, "analysis": analyses.pop() if len(analyses) == 1 else None}


def serialize_recent_projects(state: AppState) -> list[Json]:
    return [
        {"directory": str(recent.directory), "opened": f"{recent.opened:%Y-%m-%d %H:%M}"}
        | describe_project(recent.directory)
        for recent in (state.list_recent_projects() if state.can_switch_project else ())
        if recent.directory != state.service.project.directory and recent.directory.is_dir()
    ]


def serialize_image(service: ProjectService, key: str) -> Json:
    entry, snapshot = service.project.get_image(key), service.project.snapshot
    image = service.images.load_image(snapshot, entry)
    cutout = image.scale_bar_cutout
    initial_range, value_range = service.renderer.get_ranges(entry)
    identity = service.project.identify_image(key).model_dump(include={"sha256", "size_bytes", "page"})
    return {
        "key": key,
        "id": entry.ref.id,
        "identity": identity | {"image": entry.ref.id},
        "width": image.shape[1],
        "height": image.shape[0],
        "pixel_size_um": image.pixel_size_um,
        "scale_source": image.scale_source,
        "scale_bar_png": None if cutout is None else base64.b64encode(encode_picture(cutout, ".png")).decode(),
        "has_own_scale": entry.scale is not None,
        "has_info_bar": image.info_bar_rows > 0,
        "simulated": image.simulated,
        "initial_range": initial_range,
        "value_range": value_range,
        "edits": [edit.model_dump() for edit in snapshot.settings.filter_edits(entry.edits)],
    }


def serialize_objectives() -> list[Json]:
    try:
        return [{"name": name, **preset.model_dump(mode="json")} for name, preset in read_objectives().items()]
    except NitalError:
        return []  # saving or choosing a preset reports the cause


def to_printable(text: object) -> str:
    """A path's bytes need not be UTF-8."""
    return str(text).encode("utf-8", "replace").decode()


def _serialize_stacks(snapshot: Snapshot) -> list[Json]:
    """The files of many images, from which pages are chosen."""
    by_file = defaultdict(list)
    for entry in sorted((snapshot.images | snapshot.hidden).values(), key=lambda entry: entry.ref.page or 0):
        by_file[entry.ref.path].append(entry)
    return [
        {
            "id": entries[0].ref.id.rpartition("#")[0],
            "keys": [entry.key for entry in entries],
            "is_undecided": path in snapshot.undecided_files,
        }
        for path, entries in by_file.items()
        if len(entries) > MAX_UNASKED_PAGES
    ]


def _serialize_missing(snapshot: Snapshot) -> list[Json]:
    """`copy` is an image in the project with the same content, if there is one."""
    copies = {
        (entry.record.sha256, entry.record.page): {"key": entry.key, "id": entry.ref.id}
        for entry in snapshot.images.values()
        if entry.record
    }
    return [
        {"key": entry.key, "id": record.image, "copy": copies.get((record.sha256, record.page))}
        for entry in snapshot.missing.values()
        if (record := entry.record) and (record.edits or record.scale) and not record.is_notice_dismissed
    ]


def _count_edits(snapshot: Snapshot, entry: ImageEntry) -> Counter[str]:
    """By analysis. Where phases are trained here, only their labels are counted."""
    counts_labels = is_trained_here(snapshot.settings, "phases")
    return Counter(
        edit.analysis
        for edit in snapshot.settings.filter_edits(entry.edits)
        if edit.analysis and (edit.analysis != "phases" or (edit.kind == "label") == counts_labels)
    )


def _serialize_analyses(service: ProjectService, snapshot: Snapshot) -> list[Json]:
    settings = snapshot.settings
    edited = {edit.analysis for entry in snapshot.images.values() for edit in entry.edits}
    measured = list_measured_kinds(service.project)
    model_names = [path.name for path in list_files(service.recipes_directory, ".nital")]
    return [
        {
            "name": kind,
            "title": kind.capitalize(),
            "description": description,
            "is_used": kind in edited
            or kind in measured
            or bool(settings.options.get(kind) or settings.limits.get(kind)),
            "is_trained_here": is_trained_here(settings, kind),
            "excludes_mount": get_definition(kind).excludes_mount,
            "missing_input": service.get_missing_input(snapshot, kind),
            "edit_sources": get_edit_sources(kind),
            "options": [field.model_dump() for field in describe_options(settings, kind, model_names)],
        }
        for kind, description in _list_summaries(tuple(DEFINITIONS)).items()
    ]


@lru_cache(1)
def _list_summaries(_registered_kinds: tuple[str, ...]) -> dict[str, str]:
    """Cached, because the registry lists its package on each call."""
    return {kind: get_summary(kind).strip().partition("\n")[0] for kind in list_kinds()}


def _serialize_task(task: Task[Any] | None) -> Json | None:
    if task is None:
        return None
    step, done, total = task.progress
    return {"state": task.state, "step": step, "done": done, "total": total, "error": task.error}
