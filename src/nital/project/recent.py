"""The list of recently opened projects, kept in the user's home directory."""

import datetime
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from nital.errors import NitalError
from nital.io.atomic import write_bytes
from nital.project.catalog import DATA_DIRECTORY_NAME, read_record
from nital.project.certificates import read_certificate_record
from nital.project.records import ProjectSettings
from nital.project.reports import RESULTS_DIRECTORY_NAME

_MAX_PROJECTS = 200


class RecentProject(BaseModel):
    """`port` is reused, because a browser keeps unsaved edits for one port only."""

    directory: Path
    opened: datetime.datetime
    port: int


_ADAPTER = TypeAdapter(list[RecentProject])


def read_recent_projects(path: Path) -> list[RecentProject]:
    """Newest first, including those whose directory no longer exists."""
    try:
        return _ADAPTER.validate_json(path.read_bytes())
    except OSError, ValidationError:
        return []


def add_recent_project(path: Path, directory: Path, port: int) -> None:
    others = [project for project in read_recent_projects(path) if project.directory != directory]
    newest = RecentProject(directory=directory, opened=datetime.datetime.now(), port=port)
    with suppress(NitalError, ValueError):  # a read-only home or a path that is not UTF-8 must not stop the app
        write_bytes(path, _ADAPTER.dump_json([newest, *others][:_MAX_PROJECTS], indent=1))


def describe_project(directory: Path) -> dict[str, str]:
    """What a person would search for: its name, and the customer, order, heat and certificate numbers."""
    try:
        settings = read_record(directory / DATA_DIRECTORY_NAME / "project.json", ProjectSettings)
    except NitalError, OSError:
        settings = ProjectSettings()
    order = settings.order
    details = {"": order.customer, "order ": order.order, "heat ": order.heat}
    parts = [prefix + text for prefix, text in details.items() if text]
    records = map(
        read_certificate_record, sorted((directory / DATA_DIRECTORY_NAME / RESULTS_DIRECTORY_NAME).glob("*/"))
    )
    numbers = dict.fromkeys(filter(None, [*(one.number for one in records if one and not one.is_draft), order.number]))
    parts += [f"certificate {', '.join(numbers)}"] * bool(numbers)
    return {"name": settings.name or directory.name, "details": " · ".join(parts)}
