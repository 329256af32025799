"""Writes that leave either the old file or the whole new one."""

import os
import time
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from nital.errors import NitalError

_SYNC_THREAD_COUNT = 16  # they wait for the disk, which serves concurrent requests in one journal commit
_RETRY_DELAYS_S = 0.01, 0.03, 0.1, 0.3, 0.6, 1.0

_is_sync_deferred = ContextVar("is_sync_deferred", default=False)


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """A hidden temporary path beside `path`, with its suffix, that replaces it when the block succeeds."""
    path = Path(path)
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}.partial{path.suffix}")
    try:
        with _translate_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            if not _is_sync_deferred.get():
                _sync_file(temporary)
            replace_file(temporary, path)
    finally:
        with suppress(OSError):
            temporary.unlink()


def replace_file(source: Path, target: Path) -> None:
    """Rename over `target`. On Windows, a virus scanner or an indexer may deny that for a moment."""
    for delay_s in _RETRY_DELAYS_S:
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(delay_s)
    source.replace(target)


@contextmanager
def defer_sync() -> Iterator[None]:
    """Files written in this block may not survive a power failure until `sync_files` has returned for them."""
    token = _is_sync_deferred.set(True)
    try:
        yield
    finally:
        _is_sync_deferred.reset(token)


def sync_files(paths: Iterable[Path]) -> None:
    def sync_file(path: Path) -> None:
        with _translate_write_errors(path):
            _sync_file(path)

    paths = list(paths)
    try:
        with ThreadPoolExecutor(_SYNC_THREAD_COUNT) as pool:
            list(pool.map(sync_file, paths))
    except RuntimeError:  # there is no memory for another thread
        list(map(sync_file, paths))


def _sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NitalError(
            f"Cannot write {path}: {error.strerror or error}. Check that the directory is writable, "
            "the disk has room and no other program has the file open."
        ) from error


def write_bytes(path: str | Path, data: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(data)


def write_text(path: str | Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8"))
