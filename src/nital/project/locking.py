"""The right to write in a project, which one app holds at a time."""

from pathlib import Path

from filelock import FileLock, Timeout

from nital.errors import NitalError
from nital.io.discovery import OUTPUT_MARKER
from nital.io.hashing import hash_json


class SaveError(NitalError):
    """The change is valid but could not be written, and may be retried."""


class WriteLock:
    """Two lock files, because opening a project must write nothing in it.

    The one in `lock_directory` is taken on opening and excludes this user's other apps. The one in the project is
    taken with the first write, or on opening if it exists, and also excludes other users and computers.
    """

    def __init__(self, data_directory: Path, lock_directory: Path | None = None) -> None:
        self._data_directory = data_directory
        name = f"{hash_json(str(data_directory.resolve()))[:16]}.lock"
        self._user_lock = FileLock(lock_directory / name, timeout=0, thread_local=False) if lock_directory else None
        self._project_lock = FileLock(data_directory / ".lock", timeout=0, thread_local=False)
        self.is_contended = False

    @property
    def is_held(self) -> bool:
        return self._project_lock.is_locked

    def reserve(self) -> None:
        """Take the locks that need no new file in the project, and set `is_contended`."""
        locks = [self._user_lock, self._project_lock if Path(self._project_lock.lock_file).exists() else None]
        try:
            for lock in locks:
                if lock and not lock.is_locked:
                    _acquire_if_writable(lock)
        except Timeout:
            self.release()
            self.is_contended = True
        else:
            self.is_contended = False

    def acquire(self) -> None:
        directory = self._data_directory.parent
        self.reserve()
        try:
            if self.is_contended:
                raise Timeout(self._project_lock.lock_file)
            self._data_directory.mkdir(exist_ok=True)
            if not (marker := self._data_directory / OUTPUT_MARKER).exists():
                marker.touch()
            if not self.is_held:
                self._project_lock.acquire()
        except Timeout:
            raise SaveError(f"Another nital app is editing {directory}. Use that one, or close it.") from None
        except OSError as error:
            raise SaveError(f"Cannot write in {directory}: {error.strerror}. Work on a copy of it.") from None

    def release(self) -> None:
        for lock in filter(None, (self._project_lock, self._user_lock)):
            lock.release(force=True)


def _acquire_if_writable(lock: FileLock) -> None:
    try:
        lock.acquire()
    except Timeout:
        raise
    except OSError:
        return  # read-only storage, which the first write reports
