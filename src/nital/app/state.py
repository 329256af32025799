"""The project that the server has open, and the request dependencies that give access to it."""

import datetime
import uuid
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Header, Request

from nital.errors import NitalError
from nital.project.catalog import DATA_DIRECTORY_NAME
from nital.project.locking import SaveError
from nital.project.recent import RecentProject, add_recent_project, read_recent_projects
from nital.project.service import ProjectService
from nital.project.upload import find_unused_path


class AppState:
    """Without a `directory`, projects are created in `home`/nital-projects. `session_id` changes with the project."""

    def __init__(self, directory: Path | None, home: Path, recipe: Path | None = None) -> None:
        if directory and not directory.is_dir():
            raise NitalError(f"{directory} is not a folder. Give the folder that holds the micrographs.")
        self._home, self._recipe, self._recent_path = home, recipe, home / ".nital" / "recent.json"
        self.can_switch_project, self.port = directory is None, 0
        self.service, self.session_id = self._open_service(directory), uuid.uuid4().hex

    def open_project(self, directory: Path | None) -> None:
        """Switch to a recent project, or to a new one if `directory` is None."""
        if not self.can_switch_project:
            raise NitalError("This app was started on one folder. Start nital app without a folder to choose another.")
        if directory == self.service.project.directory:
            return
        if directory and not (self.is_recent(directory) and directory.is_dir()):
            raise NitalError(f"{directory} is not a recent project, or it has been moved.")
        previous, self.service, self.session_id = self.service, self._open_service(directory), uuid.uuid4().hex
        previous.close()
        self.remember_project()

    def remember_project(self) -> None:
        if self.service.project.snapshot.images and not self.service.project.is_read_only:
            add_recent_project(self._recent_path, self.service.project.directory, self.port)

    def list_recent_projects(self) -> list[RecentProject]:
        """Newest first, and then the older ones in `home`/nital-projects."""
        recent = read_recent_projects(self._recent_path)
        known = {project.directory for project in recent}
        older = [
            RecentProject(directory=path.parent, opened=datetime.datetime.fromtimestamp(path.stat().st_mtime), port=0)
            for path in (self._home / "nital-projects").glob(f"*/{DATA_DIRECTORY_NAME}")
            if path.parent not in known
        ]
        return recent + sorted(older, key=lambda project: project.opened, reverse=True)

    def is_recent(self, directory: Path) -> bool:
        return any(project.directory == directory for project in self.list_recent_projects())

    def list_previous_ports(self) -> list[int]:
        """The ports at which a browser may hold unsaved edits of this project, most likely first."""
        directory = self.service.project.directory
        recent = [
            project
            for project in read_recent_projects(self._recent_path)
            if self.can_switch_project or project.directory == directory or not project.directory.exists()
        ]
        return [project.port for project in sorted(recent, key=lambda project: project.directory != directory)]

    def _open_service(self, directory: Path | None) -> ProjectService:
        directory = directory or find_unused_path(self._home / "nital-projects" / f"project-{datetime.date.today()}")
        return ProjectService(directory, self._recipe, self._home / ".nital" / "locks", is_watched=True)


async def _get_state(request: Request, x_nital_session: Annotated[str | None, Header()] = None) -> AppState:
    state: AppState = request.app.state.nital
    if request.method != "GET" and x_nital_session not in (None, state.session_id):
        raise SaveError("Another project has been opened in this app.")
    return state


State = Annotated[AppState, Depends(_get_state)]


async def _get_service(state: State) -> ProjectService:
    return state.service


Service = Annotated[ProjectService, Depends(_get_service)]
ClientId = Annotated[str, Header(alias="X-Nital-Client", max_length=64, default_factory=str)]
