"""Detecting changes in a project's directory, and the files that another program is still writing."""

import heapq
import os
import threading
import time
from pathlib import Path

from nital.errors import NitalError
from nital.io.discovery import iter_image_files
from nital.io.formats.detect import count_planes, detect_format, read_plane
from nital.project.catalog import DATA_DIRECTORY_NAME, FileStatus, read_file_status

SETTLE_TIME_S = 0.5
"""A new or changed file is not opened until its status has stayed the same for this long."""
WRITE_TIMEOUT_S = 20
"""A file that has been incomplete and unchanged for this long is listed, as unreadable."""

_MAX_WRITER_COUNT = 32  # of files that other programs may be writing at once
_MAX_LOAD = 0.1  # the share of the time that polling a large directory may take


class DirectoryWatcher:
    """It polls, because network drives send no notifications. Times are this computer's, for a server's may differ."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._poll_lock, self._next_poll = directory, threading.Lock(), 0.0
        self._statuses = _list_statuses(directory)
        self._pending: dict[Path, tuple[FileStatus, float]] = {}
        self._complete: dict[Path, FileStatus] = {}
        self._newest_ns = _find_newest_time(self._statuses)
        for path in iter_image_files(directory) if directory.is_dir() else ():
            status = read_file_status(path)
            if status and (time.time() - _get_time_ns(status) / 1e9 > WRITE_TIMEOUT_S or self._is_whole(path, status)):
                self._complete[path] = status

    def _is_whole(self, path: Path, status: FileStatus) -> bool:
        """Only the newest files are decoded, so that a directory that has just been copied opens quickly."""
        return _get_time_ns(status) < self._newest_ns or _is_decodable(path)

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
        if not is_moved and (age_s < SETTLE_TIME_S or (age_s < WRITE_TIMEOUT_S and not self._is_whole(path, status))):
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
            self._newest_ns = _find_newest_time(self._statuses)
            self._next_poll = start + (time.monotonic() - start) / _MAX_LOAD
            return self._statuses != previous or any(map(self.is_complete, self.list_pending()))
        finally:
            self._poll_lock.release()


def _get_time_ns(status: FileStatus) -> int:
    return max(status.modified_ns, status.changed_ns)


def _find_newest_time(statuses: dict[Path, FileStatus]) -> int:
    """The time from which on a file is among the newest."""
    times = heapq.nlargest(_MAX_WRITER_COUNT, map(_get_time_ns, statuses.values()))
    return times[-1] if len(times) == _MAX_WRITER_COUNT else 0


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
