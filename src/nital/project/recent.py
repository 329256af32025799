"""The list of recently opened projects, kept in the user's home directory."""

import datetime
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from nital.errors import NitalError
from nital.io.atomic import write_bytes

_MAX_PROJECTS = 12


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
