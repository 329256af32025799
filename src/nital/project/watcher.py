"""Detecting changes in a project's directory, and the files that another program is still writing."""

import os
import threading
import time
from pathlib import Path

from nital.errors import NitalError
from nital.io.formats.detect import count_planes, detect_format, read_plane
from nital.project.catalog import DATA_DIRECTORY_NAME, FileStatus, read_file_status

SETTLE_TIME_S = 0.5
"""A new or changed file is not opened until its status has stayed the same for this long."""
WRITE_TIMEOUT_S = 20
"""A file that has been incomplete and unchanged for this long is listed, as unreadable."""

_MAX_LOAD = 0.1  # the share of the time that polling a large directory may take


class DirectoryWatcher:
    """It polls, because network drives send no notifications. Times are this computer's, for a server's may differ."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._poll_lock, self._next_poll = directory, threading.Lock(), 0.0
        self._statuses = _list_statuses(directory)
        self._pending: dict[Path, tuple[FileStatus, float]] = {}
        self._complete = {
            path: status
            for path, status in self._statuses.items()
            if time.time() - max(status.modified_ns, status.changed_ns) / 1e9 > WRITE_TIMEOUT_S or _is_decodable(path)
        }

    def list_pending(self) -> list[Path]:
        """The files that `is_complete` has held back."""
        return [path for path in list(self._pending) if path.exists()]

    def mark_complete(self, path: Path) -> None:
        """For a file that nital has written itself."""
        if status := read_file_status(path):
            self._complete[path] = status
            self._pending.pop(path, None)

    def is_complete(self, path: Path) -> bool:
        if (status := read_file_status(path)) is None:
            return False
        if (known := self._complete.get(path)) == status or (known and _is_renamed(known, status)):
            return True
        if (pending := self._pending.get(path)) is None or pending[0] != status:
            self._pending[path] = pending = status, time.monotonic()
        age_s = time.monotonic() - pending[1]
        is_moved = any(_is_renamed(other, status) for other in list(self._complete.values()))
        if not is_moved and (age_s < SETTLE_TIME_S or (age_s < WRITE_TIMEOUT_S and not _is_decodable(path))):
            return False
        self._complete[path] = status
        self._pending.pop(path, None)
        return True

    def has_changes(self) -> bool:
        """Whether a scan may find something new."""
        if time.monotonic() < self._next_poll or not self._poll_lock.acquire(blocking=False):
            return False
        try:
            start, previous = time.monotonic(), self._statuses
            self._statuses = _list_statuses(self._directory)
            self._next_poll = start + (time.monotonic() - start) / _MAX_LOAD
            return self._statuses != previous or any(map(self.is_complete, self.list_pending()))
        finally:
            self._poll_lock.release()


def _is_renamed(known: FileStatus, status: FileStatus) -> bool:
    return bool(known.inode) and known[:3] == status[:3]


def _is_decodable(path: Path) -> bool:
    """False for an image that is cut short, and for a file that has no content yet. Any other file counts as whole."""
    try:
        if detect_format(path) is None:
            with path.open("rb") as file:
                return any(start := file.read(64)) and not start.startswith(b"BM")  # BMP is known by its 18th byte
        read_plane(path, count_planes(path) - 1)
    except NitalError, OSError:
        return False
    return True


def _list_statuses(directory: Path) -> dict[Path, FileStatus]:
    statuses = {}
    for root, directories, names in os.walk(directory):
        stores = [name for name in directories if name.lower().endswith(".zarr")]
        skipped = {*stores, *[DATA_DIRECTORY_NAME] * (root == str(directory))}
        directories[:] = [name for name in directories if name not in skipped and not name.startswith(".")]
        for path in (Path(root, name) for name in (*names, *stores) if not name.startswith(".")):
            if status := read_file_status(path):
                statuses[path] = status
    return statuses
