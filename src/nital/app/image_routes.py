"""Requests about one image: its tiles, its live results and its edits."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Body, Path, Query
from fastapi.responses import JSONResponse, Response
from pydantic import ConfigDict

from nital.app.serializers import Json, serialize_image, serialize_project
from nital.app.state import ClientId, Service, State
from nital.io.calibration.objectives import save_objective
from nital.project.records import Edit, Scale
from nital.project.scales import ScaleScope, get_objective_scale, measure_scale_bar
from nital.settings import Settings

router = APIRouter(prefix="/api/images/{key}")

_IMMUTABLE_HEADERS = {"Cache-Control": "private, max-age=86400, immutable"}  # a key identifies the content

Fraction = Annotated[float, Query(ge=0, le=1)]


class ScaleRequest(Settings):
    """A bar's `length` with its two `ends`, a `pixel_size_um` or an `objective`. None of them removes the scale.

    `save_as` also stores the scale as an objective preset of that name.
    """

    model_config = ConfigDict(defer_build=False)

    scope: ScaleScope = "image"
    length: str | None = None
    ends: tuple[tuple[float, float], tuple[float, float]] = ((0, 0), (0, 0))
    pixel_size_um: float | None = None
    objective: str | None = None
    save_as: str | None = None


@router.get("")
def get_image(service: Service, key: str) -> Response:
    return JSONResponse(serialize_image(service, key))


@router.get("/thumbnail")
def get_thumbnail(service: Service, key: str) -> Response:
    content = service.renderer.render_thumbnail(service.project.get_image(key))
    return Response(content, media_type="image/jpeg", headers=_IMMUTABLE_HEADERS)


@router.get("/tiles/{level}/{column}/{row}")
def get_tile(
    service: Service,
    key: str,
    level: Annotated[int, Path(ge=0, le=20)],
    column: int,
    row: int,
    low: Fraction = 0,
    high: Fraction = 1,
) -> Response:
    content, subtype = service.renderer.render_tile(service.project.get_image(key), level, column, row, (low, high))
    return Response(content, media_type=f"image/{subtype}", headers=_IMMUTABLE_HEADERS)


@router.get("/views/{analysis}")
def get_view(service: Service, key: str, analysis: str, x: int = 0, y: int = 0, uncertainty: bool = False) -> Response:
    view = service.get_view(analysis, key, (x, y), uncertainty)
    return Response(view.model_dump_json(), media_type="application/json")


@router.get("/objects/{analysis}")
def get_objects(service: Service, key: str, analysis: str, x: int = 0, y: int = 0) -> Response:
    return JSONResponse(service.get_objects(analysis, key, (x, y)))


@router.get("/objects/{analysis}/row")
def find_object(service: Service, key: str, analysis: str, x: int, y: int) -> int | None:
    return service.find_object(analysis, key, (x, y))


@router.post("/edits")
def add_edit(
    state: State,
    client_id: ClientId,
    key: str,
    edit: Edit,
    change_id: Annotated[str | None, Query(max_length=64)] = None,
) -> Json:
    state.service.add_edit(key, edit, client_id, change_id)
    return serialize_project(state, client_id)


@router.post("/clear")
def clear_edits(
    state: State, client_id: ClientId, key: str, analysis: Annotated[str, Body()], kinds: Annotated[list[str], Body()]
) -> Json:
    state.service.clear_edits(key, analysis, kinds, client_id)
    return serialize_project(state, client_id)


@router.post("/transfer")
def transfer_edits(state: State, client_id: ClientId, key: str, source: Annotated[str, Body(embed=True)]) -> Json:
    state.service.transfer_edits(source, key, client_id)
    return serialize_project(state, client_id)


@router.post("/scale")
def set_scale(state: State, client_id: ClientId, key: str, request: ScaleRequest) -> Json:
    service = state.service
    height, width = service.images.read_original(service.project.get_image(key)).shape
    scale: Scale | None
    if request.objective is not None:
        others = () if request.scope == "image" else service.project.snapshot.images.values()
        scale = get_objective_scale(
            request.objective, [(height, width), *filter(None, map(service.images.read_shape, others))]
        )
    elif request.length is not None:
        scale = measure_scale_bar(request.length, *request.ends, (height, width))
    else:
        scale = None if request.pixel_size_um is None else Scale(pixel_size_um=request.pixel_size_um)
    unscaled = service.set_scale(key, scale, request.scope, client_id)
    if scale and request.save_as:
        save_objective(request.save_as, scale.pixel_size_um, width, height)
    return serialize_project(state, client_id) | {"unscaled": unscaled}


@router.post("/pages")
def choose_pages(state: State, client_id: ClientId, key: str, pages: Annotated[list[int], Body(embed=True)]) -> Json:
    state.service.choose_pages(key, pages, client_id)
    return serialize_project(state, client_id)


@router.post("/micrometer")
def calibrate_from_micrometer(
    service: Service,
    key: str,
    name: Annotated[str, Body()],
    division_um: Annotated[float, Body()],
    uncertainty_um: Annotated[float, Body()],
) -> Json:
    """Saves an objective preset from this image of a stage micrometer."""
    from nital.measure.micrometer import calibrate_objective

    pixels = np.asarray(service.images.read_original(service.project.get_image(key)).pixels)
    preset, _ = calibrate_objective(name, pixels, division_um, uncertainty_um)
    return {"pixel_size_um": preset.pixel_size_um, "description": preset.describe(name)}
