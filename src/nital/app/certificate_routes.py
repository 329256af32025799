"""Requests about the lab, its register, and the certificates and comparisons of finished runs."""

import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Query
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from pydantic import Base64Bytes, ConfigDict

from nital.app.serializers import Json, serialize_project
from nital.app.state import ClientId, Service, State
from nital.errors import NitalError
from nital.io.names import check_file_name
from nital.project.certificates import apply_order_file, issue_report
from nital.project.options import replace_option_names
from nital.project.reports import RESULTS_DIRECTORY_NAME, find_certificate
from nital.report.certificate.register import list_certificates, read_issues
from nital.report.lab import load_lab, save_lab
from nital.settings import Settings

router = APIRouter(prefix="/api")

REPORT_HEADERS = {
    # Reports embed their styles and images, and need no script.
    "Content-Security-Policy": "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; "
    "frame-ancestors 'none'"
}
_MAX_LISTED_ISSUES = 100


class LabRequest(Settings):
    """See `save_lab`. The signing key is a path, which only the command line may set."""

    model_config = ConfigDict(defer_build=False)

    name: str
    address: str
    logo: Base64Bytes | None = None
    accreditation: str | None = None
    mark: Base64Bytes | None = None
    editions: list[str] | None = None
    language: str | None = None
    wording: str | None = None


@router.get("/lab")
def get_lab() -> Json:
    lab = load_lab()
    return lab.model_dump(mode="json", exclude={"key"}) | {"has_key": lab.key is not None}


@router.post("/lab")
def update_lab(request: LabRequest) -> Json:
    save_lab(**dict(request))
    return get_lab()


@router.post("/order")
def load_order(
    state: State, client_id: ClientId, name: Annotated[str, Body()], content: Annotated[Base64Bytes, Body()]
) -> Json:
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, check_file_name(name))).write_bytes(content)
        try:
            state.service.project.update_settings(lambda settings: apply_order_file(settings, path))
        except NitalError as error:
            raise NitalError(replace_option_names(str(error))) from None
    return serialize_project(state, client_id)


@router.post("/reports/{run}/issue")
def issue_certificate(
    state: State,
    client_id: ClientId,
    run: str,
    reason: Annotated[str | None, Body()] = None,
    key_password: Annotated[str | None, Body()] = None,
) -> Json:
    project = state.service.project
    project.acquire_write_lock()
    try:
        issue_report(
            find_certificate(project, run)[1], project.snapshot.settings, reason=reason, key_password=key_password
        )
    except NitalError as error:
        raise NitalError(replace_option_names(str(error))) from None
    project.revision += 1
    return serialize_project(state, client_id)


@router.get("/reports/{run}/verification")
def verify_report(service: Service, run: str) -> list[Json]:
    from nital.report.certificate.verification import verify_certificate

    return list(map(asdict, verify_certificate(*find_certificate(service.project, run)).findings))


@router.get("/comparison")
def compare_reports(service: Service, run: Annotated[list[str], Query()]) -> Response:
    from nital.report.comparison import compare_runs

    root = service.project.data_directory / RESULTS_DIRECTORY_NAME
    try:
        comparison = compare_runs([root / check_file_name(name) for name in run])
    except NitalError as error:
        return PlainTextResponse(str(error), 400)  # it is shown in a tab of its own
    return HTMLResponse(comparison.document.to_html(), headers=REPORT_HEADERS)


@router.get("/register")
def search_register(search: str = "") -> list[Json]:
    names = {"number", "issue", "date", "customer", "order", "verdict", "reason"}
    return [issue.model_dump(mode="json", include=names) for issue in list_certificates(search)[:_MAX_LISTED_ISSUES]]


@router.get("/register/pdf")
def download_issue(number: str, issue: int) -> FileResponse:
    for candidate in read_issues(number):
        if candidate.issue == issue and (paths := candidate.list_pdfs()):
            return FileResponse(paths[0], filename=candidate.file_name)
    raise HTTPException(404)
