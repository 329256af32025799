"""The certificates of a project's runs: a draft after each set of runs, and its issues on request."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from nital.errors import NitalError
from nital.io.atomic import write_text
from nital.project.records import ProjectSettings
from nital.report.certificate import issue_certificate
from nital.report.certificate.order import Order, read_order
from nital.report.lab import load_lab
from nital.results.schema import Verdict
from nital.settings import Record

DRAFT_NAME = "certificate.pdf"
_RECORD_NAME = "certificate.json"
_SAMPLE_DETAILS = {"material", "operator", "approver"}
_SUFFIXES = ".pdf", ".lims.csv", ".lims.json"


class CertificateRecord(Record):
    """The latest certificate of these `runs`. Its `file` lies in the first, and is downloaded as `download_name`."""

    file: str
    download_name: str
    number: str
    issue: int
    is_draft: bool
    verdict: Verdict | None
    runs: list[str]


def collect_details(settings: ProjectSettings) -> dict[str, Any]:
    """The arguments of `issue_certificate`. Raises `NitalError` for one that is invalid, such as a date."""
    details = settings.order.model_dump(exclude_none=True) | settings.sample.model_dump(include=_SAMPLE_DETAILS)
    Order(**{name: value for name, value in details.items() if name in Order.model_fields})
    return details


def write_draft(directories: Sequence[Path], settings: ProjectSettings) -> None:
    issue = issue_certificate(directories, directories[0] / DRAFT_NAME, draft=True, **collect_details(settings))
    _write_record(directories, DRAFT_NAME, issue)


def issue_report(directories: Sequence[Path], settings: ProjectSettings, **arguments: Any) -> None:
    """With the order's details as they are now. Each issue keeps its files. `arguments` are its reason and so on."""
    if not load_lab().name.strip():
        raise NitalError("A certificate needs the lab's name. Save it under Lab details.")
    if not (details := collect_details(settings))["approver"]:
        raise NitalError("A certificate needs the name of its approver.")
    with tempfile.TemporaryDirectory() as temporary:
        issue = issue_certificate(directories, path := Path(temporary, DRAFT_NAME), **details | arguments)
        for suffix in _SUFFIXES:
            shutil.copyfile(path.with_suffix(suffix), (directories[0] / issue.file_name).with_suffix(suffix))
    _write_record(directories, issue.file_name, issue)


def _write_record(directories: Sequence[Path], file: str, issue: Any) -> None:
    values = {name: getattr(issue, name) for name in ("number", "issue", "is_draft", "verdict")}
    record = CertificateRecord(
        file=file, download_name=issue.file_name, runs=[one.name for one in directories], **values
    )
    write_text(directories[0] / _RECORD_NAME, record.model_dump_json(indent=1))


def read_certificate_record(directory: Path) -> CertificateRecord | None:
    try:
        return CertificateRecord.model_validate_json((directory / _RECORD_NAME).read_bytes())
    except OSError, ValidationError:
        return None


def apply_order_file(settings: ProjectSettings, path: Path) -> ProjectSettings:
    """With the details in a LIMS file. Where that has several orders, the project's order number selects one."""
    values = read_order(path, settings.order.order).model_dump(mode="json", exclude_unset=True)
    sample = {name: values.pop(name) for name in _SAMPLE_DETAILS & values.keys()}
    return settings.apply_patch({"order": values, "sample": sample})
