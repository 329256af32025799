"""Requests about the whole project: settings, history, files and runs. Each change returns the new project state."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from nital.app.certificate_routes import REPORT_HEADERS
from nital.app.serializers import (
    Json,
    serialize_changes,
    serialize_objectives,
    serialize_project,
    serialize_recent_projects,
    serialize_status,
    to_printable,
)
from nital.app.state import ClientId, Service, State
from nital.errors import NitalError
from nital.project.composites import CompositeKind
from nital.project.history import Direction
from nital.project.records import ImageRecord
from nital.project.upload import SampleKind, add_file, add_samples, import_record

router = APIRouter()

_PROTECTED_SETTINGS = {"classes", "last_class_id", "scale", "pages"}


@router.get("/api/status")
async def get_status(state: State) -> Json:
    await run_in_threadpool(state.service.poll_directory)
    return serialize_status(state)


@router.get("/api/project")
def get_project(state: State, client_id: ClientId) -> Json:
    return serialize_project(state, client_id)


@router.get("/api/recent")
def list_recent_projects(state: State) -> list[Json]:
    return serialize_recent_projects(state)


@router.get("/api/objectives")
def list_objectives() -> list[Json]:
    return serialize_objectives()


@router.post("/api/open")
def open_project(state: State, client_id: ClientId, directory: Annotated[Path | None, Body(embed=True)] = None) -> Json:
    state.open_project(directory)
    return serialize_project(state, client_id)


@router.post("/api/refresh")
def refresh_project(state: State, client_id: ClientId) -> Json:
    state.service.refresh()
    state.remember_project()
    return serialize_project(state, client_id)


@router.post("/api/settings")
def patch_settings(state: State, client_id: ClientId, patch: Annotated[dict[str, Any], Body()]) -> Json:
    if protected := patch.keys() & _PROTECTED_SETTINGS:
        raise NitalError(f"{', '.join(protected)} cannot be set this way.")
    state.service.patch_settings(patch, client_id)
    return serialize_project(state, client_id)


@router.post("/api/classes")
def update_class(
    state: State,
    client_id: ClientId,
    id: Annotated[int | None, Body()] = None,
    name: Annotated[str | None, Body()] = None,
) -> Json:
    state.service.update_settings(lambda settings: settings.with_class(id, name), client_id)
    return serialize_project(state, client_id)


@router.get("/api/specimens/{analysis}")
def get_specimens(service: Service, analysis: str) -> list[Json]:
    return [specimen.model_dump(mode="json") for specimen in service.get_specimens(analysis)]


@router.post("/api/specimens")
def set_specimens(state: State, client_id: ClientId, names: Annotated[dict[str, str | None], Body()]) -> Json:
    state.service.set_specimens(names, client_id)
    return serialize_project(state, client_id)


@router.post("/api/skipped/{analysis}")
def set_skipped(
    state: State,
    client_id: ClientId,
    analysis: str,
    keys: Annotated[list[str], Body()],
    is_skipped: Annotated[bool, Body()],
) -> Json:
    state.service.set_skipped(keys, analysis, is_skipped, client_id)
    return serialize_project(state, client_id)


@router.post("/api/removed")
def set_removed(
    state: State, client_id: ClientId, keys: Annotated[list[str], Body()], is_removed: Annotated[bool, Body()]
) -> Json:
    state.service.set_removed(keys, is_removed, client_id)
    return serialize_project(state, client_id)


@router.post("/api/history/{direction}")
def revert_step(state: State, client_id: ClientId, direction: Direction) -> Json:
    changes = state.service.revert_step(direction, client_id)
    return serialize_project(state, client_id) | {"changed": serialize_changes(changes)}


@router.post("/api/missing/dismiss")
def dismiss_missing(state: State, client_id: ClientId) -> Json:
    state.service.dismiss_missing()
    return serialize_project(state, client_id)


@router.post("/api/recovery")
def resolve_unsaved_change(
    state: State,
    directory: Annotated[str, Body()],
    image: ImageRecord | None = None,
    force: Annotated[bool, Body()] = False,
) -> Json:
    """Whether a change that was made in `directory`, while `image` was open, belongs to the open project.

    It does if the directory is the same, or if it has been moved (or with `force`) and the image is here.
    """
    project = state.service.project
    is_same = directory == to_printable(project.directory)
    is_moved = state.is_recent(Path(directory)) and not Path(directory).exists()
    key = project.find_image_key(image, allow_missing=is_same) if image and (is_same or is_moved or force) else None
    return {"is_accepted": is_same or key is not None, "key": key}


@router.post("/api/samples/{kind}")
def create_samples(state: State, client_id: ClientId, kind: SampleKind) -> Json:
    add_samples(state.service.project, kind)
    state.remember_project()
    return serialize_project(state, client_id)


@router.put("/api/{destination}")
async def upload_file(
    service: Service, destination: Literal["files", "records"], name: str, request: Request, batch: str = ""
) -> Json:
    """The files that were dropped together have the same `batch`."""
    with tempfile.TemporaryFile() as file:
        async for chunk in request.stream():
            file.write(chunk)
        file.seek(0)
        store = partial(add_file, batch=service.upload_batches.get(batch, dict))
        await run_in_threadpool(store if destination == "files" else import_record, service.project, name, file)  # type: ignore[arg-type]
    return {}


@router.post("/api/recipes")
def save_recipe(
    state: State,
    client_id: ClientId,
    name: Annotated[str, Body()],
    analyses: Annotated[list[str], Body(min_length=1)],
    pixel_size_um: Annotated[float | None, Body()] = None,
) -> Json:
    state.service.save_recipe(name, analyses, pixel_size_um)
    return serialize_project(state, client_id)


@router.post("/api/recipes/adopt")
def adopt_recipe(state: State, client_id: ClientId, name: Annotated[str, Body(embed=True)]) -> Json:
    state.service.adopt_recipe(name, client_id)
    return serialize_project(state, client_id)


@router.post("/api/run")
def start_run(
    state: State,
    client_id: ClientId,
    recipe: Annotated[str, Body()] = "",
    analyses: Annotated[list[str] | None, Body()] = None,
    overrides_panel: Annotated[bool, Body()] = False,
) -> Json:
    if analyses and not state.service.fixed_recipe:
        state.service.run_analyses(analyses)
    else:
        state.service.run_recipe(recipe, overrides_panel)
    return serialize_project(state, client_id)


@router.post("/api/composites/{kind}")
def combine_images(
    state: State, client_id: ClientId, kind: CompositeKind, keys: Annotated[list[str], Body(embed=True)]
) -> Json:
    state.service.combine_images(kind, keys)
    return serialize_project(state, client_id)


@router.post("/api/cancel")
def cancel_run(state: State, client_id: ClientId) -> Json:
    state.service.runner.cancel()
    state.service.composer.cancel()
    return serialize_project(state, client_id)


@router.get("/files/{subdirectory}/{name:path}")
def download_file(
    service: Service, subdirectory: Literal["results", "recipes"], name: str, filename: str = ""
) -> FileResponse:
    root = service.project.directory.resolve() / service.project.data_directory.name / subdirectory
    if "\0" in name or "\\" in name or ":" in name or name.startswith("/"):
        raise HTTPException(404)
    if not (path := (root / name).resolve()).is_relative_to(root) or not path.is_file():
        raise HTTPException(404)
    is_inline = path.suffix in (".html", ".jpg", ".png")
    return FileResponse(path, filename=None if is_inline else filename or path.name, headers=REPORT_HEADERS)
