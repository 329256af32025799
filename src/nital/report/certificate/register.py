"""The register of issued certificates: a directory for each number, with a record and the PDF of every issue."""

import datetime
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from nital.errors import NitalError
from nital.io.atomic import write_text
from nital.io.hashing import hash_json
from nital.report.lab import get_lab_file
from nital.results.schema import Verdict
from nital.settings import Record, describe_error
from nital.text import fold_name

_LOCK_TIMEOUT_S = 60


class Change(Record):
    """`item` names what changed since the issue before: a detail, or a result of a `specimen`."""

    specimen: str = ""
    item: str
    before: str | None
    after: str | None


class Issue(Record):
    """One issue of a certificate. A draft is not registered, and does not use up its number.

    `statements` are the printed values by specimen ("" for the order) and item, and `rows` those of the LIMS files.
    `checksums` are those of the runs' results. `replaces` is the date of the issue before.
    """

    format_version: Literal[1] = 1
    number: str
    issue: int = 1
    date: datetime.date
    is_draft: bool = False
    replaces: datetime.date | None = None
    reason: str | None = None
    changes: tuple[Change, ...] = ()
    customer: str | None
    order: str | None
    verdict: Verdict | None
    checksums: list[str]
    statements: dict[str, dict[str, str]]
    rows: list[dict[str, Any]]

    @property
    def file_name(self) -> str:
        """For a download or a copy."""
        return f"{_to_file_name(self.number)}-{'draft' if self.is_draft else f'issue-{self.issue}'}.pdf"

    def get_pdf_path(self, language: str, paper: str) -> Path:
        return _get_directory(self.number) / f"issue-{self.issue}-{language}-{paper}.pdf"

    def list_pdfs(self) -> list[Path]:
        """The register's copies: one for each language and paper size that it was written in."""
        return sorted(_get_directory(self.number).glob(f"issue-{self.issue}-*.pdf"))


def get_register_directory() -> Path:
    return get_lab_file().with_name("certificates")


def _to_file_name(number: str) -> str:
    return re.sub(r"[^\w-]+", "_", number)[:50]


def _get_directory(number: str) -> Path:
    """Numbers that differ only in letter case are one number."""
    return get_register_directory() / f"{_to_file_name(fold_name(number))}-{hash_json(fold_name(number))[:8]}"


@contextmanager
def lock_register() -> Iterator[None]:
    from filelock import FileLock, Timeout

    (directory := get_register_directory()).mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(directory / ".lock", timeout=_LOCK_TIMEOUT_S):
            yield
    except Timeout:
        raise NitalError(f"Another program keeps the register {directory} locked. Try again.") from None


def read_issues(number: str) -> list[Issue]:
    """Oldest first."""
    return sorted(map(_read_issue, _get_directory(number).glob("issue-*.json")), key=lambda issue: issue.issue)


def add_issue(issue: Issue) -> None:
    write_text(_get_directory(issue.number) / f"issue-{issue.issue}.json", issue.model_dump_json())


def _read_issue(path: Path) -> Issue:
    try:
        return Issue.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise NitalError(f"{path} is damaged: {describe_error(error)}. Restore it from a backup.") from None


def list_certificates(search: str = "") -> list[Issue]:
    """Search the lab's register of issued certificates.

    Parameters
    ----------
    search : str, optional
        Words that must all occur, in any letter case, in the number, date, verdict, order details or specimens.

    Returns
    -------
    list of Issue
        Newest first, each with its `number`, `issue`, `date`, `customer`, `order`, `verdict` and `list_pdfs()`.

    Examples
    --------
    >>> nital.list_certificates("no such customer")
    []
    """

    def is_match(issue: Issue) -> bool:
        details = [*issue.statements, *(text for part in issue.statements.values() for text in part.values())]
        text = fold_name(" ".join([issue.number, str(issue.date), issue.reason or "", *details]))
        return all(word in text for word in fold_name(search).split())

    issues = filter(is_match, map(_read_issue, get_register_directory().glob("*/issue-*.json")))
    return sorted(issues, key=lambda issue: (issue.date, issue.number, issue.issue), reverse=True)
