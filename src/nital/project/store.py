"""A project on disk. Each change is written atomically before it shows in memory. Opening writes nothing."""

import os
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nital.errors import NitalError
from nital.io.atomic import write_text
from nital.io.discovery import OUTPUT_MARKER, iter_image_files
from nital.project.catalog import (
    DATA_DIRECTORY_NAME,
    ImageEntry,
    Snapshot,
    create_missing_entry,
    create_record,
    match_files,
    read_file_status,
    read_record,
    scan_directory,
)
from nital.project.history import Change, Direction, History, revert_value
from nital.project.locking import SaveError, WriteLock
from nital.project.records import ImageRecord, ProjectSettings
from nital.project.watcher import DirectoryWatcher

_CHANGE_ID_COUNT = 8
_UNDOABLE_FIELDS = {"scale", "specimen", "skipped_analyses", "edits", "is_removed"}


class Project:
    """`snapshot` is the current state, and `revision` increases with each change to it."""

    def __init__(self, directory: str | Path, lock_directory: Path | None = None, is_watched: bool = False) -> None:
        """A `directory` that does not exist is created when images are added. See `WriteLock` for `lock_directory`.

        With `is_watched`, files that another program may still be writing are not listed.
        """
        self.directory = Path(os.path.normpath(Path(directory).absolute()))
        self.watcher = DirectoryWatcher(self.directory) if is_watched else None
        self.data_directory = self.directory / DATA_DIRECTORY_NAME
        if self.data_directory.exists() and not self._owns_data_directory():
            raise NitalError(f"nital keeps its work in {self.data_directory}, but that holds other files. Rename it.")
        self.revision = 0
        self.histories: dict[str, History] = defaultdict(History)
        self.snapshot = Snapshot(ProjectSettings())
        self._mutex = threading.RLock()
        self._write_lock = WriteLock(self.data_directory, lock_directory)
        self._step: list[Change] | None = None
        self.refresh()

    @property
    def is_read_only(self) -> bool:
        """Whether another app had the project open at the last check."""
        return self._write_lock.is_contended

    def refresh(self) -> None:
        """Scan the directory again."""
        with self._mutex:
            if self.snapshot.images and not self.directory.is_dir():
                return
            is_complete = self.watcher.is_complete if self.watcher else lambda _: True
            scanned = scan_directory(self.directory, self._read_settings(), self.snapshot, is_complete)
            self.revision += _get_content(scanned) != _get_content(self.snapshot)
            self.snapshot = scanned
            for entry in scanned.images.values() if self._write_lock.is_held else ():
                if entry.record and entry.record_path and entry.record.image != entry.ref.id:
                    with suppress(SaveError):  # the new name is stored with the next edit instead
                        self._write_record(entry, entry.record)

    def get_image(self, key: str) -> ImageEntry:
        """The image's entry, under its current name."""
        if not (entry := self.get_entry(key)).status:
            raise NitalError(f"{entry.ref.id} is missing or has changed. Choose another image from the list.")
        return entry

    def get_entry(self, key: str) -> ImageEntry:
        """Like `get_image`, but also for an image that has gone missing."""
        entry = self.snapshot.images.get(key) or self.snapshot.hidden.get(key)
        if entry and read_file_status(entry.ref.path) == entry.status:
            return entry
        self._check_directory()
        self.refresh()
        if not (entry := self.snapshot.find_entry(key)):
            raise NitalError("That image has been moved or changed. Choose it again from the list.")
        return entry

    def identify_image(self, key: str) -> ImageRecord:
        """Hash the image's content if that has not been done, so that its key survives a rename."""
        entry = self.get_entry(key)
        record = entry.record or create_record(entry)
        with self._mutex:
            if not (entry := self.get_entry(key)).record:
                self.snapshot = self.snapshot.with_entry(entry := replace(entry, record=record))
            return entry.record or record

    def find_image_key(self, record: ImageRecord, allow_missing: bool) -> str | None:
        """The key of the image with this record's content. With `allow_missing`, one is registered if there is none."""
        with self._mutex:
            self.refresh()
            source = create_missing_entry(self.directory, record)
            if match := match_files([source], self.snapshot.images.values()).get(source):
                return match.key
            if not allow_missing:
                return None
            for entry in self.snapshot.missing.values():
                if entry.record and (entry.record.sha256, entry.record.page) == (record.sha256, record.page):
                    return entry.key
            self.snapshot = self.snapshot.with_entry(source)
            return source.key

    @contextmanager
    def record_step(self, client_id: str = "") -> Iterator[None]:
        """The changes made in the block become one step in this client's undo history."""
        with self._mutex:
            step: list[Change] = []
            self._step = step
            try:
                yield
            finally:
                self._step = None
                if step:
                    self.histories[client_id].undo.append(step)
                    self.histories[client_id].redo.clear()

    def update_settings(self, update: Callable[[ProjectSettings], ProjectSettings]) -> None:
        with self._mutex:
            self.acquire_write_lock()
            before = self.snapshot.settings
            after = update(before)
            # Class ids are never reused, even after an undo.
            after = after.model_copy(update={"last_class_id": max(before.last_class_id, after.last_class_id)})
            if after != before:
                _write_json(self.data_directory / "project.json", after.model_dump_json(indent=1))
                self.snapshot, self.revision = replace(self.snapshot, settings=after), self.revision + 1
                self._record_change(Change(None, before.model_dump(), after.model_dump()))
                if after.pages != before.pages:
                    self.refresh()

    def update_record(
        self, key: str, update: Callable[[ImageRecord], dict[str, Any]], change_id: str | None = None
    ) -> None:
        """`update` returns the new values of fields. `change_id` is stored, so that a retry can be recognised."""
        with self._mutex:
            self.acquire_write_lock()
            before = self.identify_image(key)
            after = before.copy_with(**update(before))
            if after != before:
                change_ids = (*after.change_ids, *filter(None, [change_id]))[-_CHANGE_ID_COUNT:]
                self._write_record(self.get_entry(key), after.model_copy(update={"change_ids": change_ids}))
                fields = [{name: getattr(record, name) for name in _UNDOABLE_FIELDS} for record in (before, after)]
                self._record_change(Change(key, *fields))
                if after.is_removed != before.is_removed:
                    self.refresh()

    def revert_step(self, direction: Direction, client_id: str = "") -> list[Change]:
        """Undo or redo this client's last step, and return its changes."""
        with self._mutex:
            history = self.histories[client_id]
            source, target = (history.undo, history.redo) if direction == "undo" else (history.redo, history.undo)
            if not source:
                return []
            inverse: list[Change] = []
            self._step = inverse
            try:
                while source[-1]:
                    self._revert_change(source[-1][-1])
                    source[-1].pop()
                source.pop()
            finally:
                self._step = None
                if inverse:
                    target.append(inverse)
            return inverse

    def reserve_write_lock(self) -> None:
        """Exclude other apps if none has the project open. Sets `is_read_only`."""
        with self._mutex:
            state = self._write_lock.is_contended, self._write_lock.is_held
            self._write_lock.reserve()
            if state != (self._write_lock.is_contended, self._write_lock.is_held):
                self.revision += 1
                self.refresh()

    def acquire_write_lock(self) -> None:
        """Become the only writer, and load what another app wrote before."""
        with self._mutex:
            self._check_directory()
            if not self._write_lock.is_held:
                self._write_lock.acquire()
                self.revision += 1
                self.refresh()

    def close(self) -> None:
        self._write_lock.release()

    def _owns_data_directory(self) -> bool:
        if any((self.data_directory / name).exists() for name in (OUTPUT_MARKER, "project.json", "edits")):
            return True
        return self.data_directory.is_dir() and next(iter_image_files(self.data_directory), None) is None

    def _read_settings(self) -> ProjectSettings:
        try:
            return read_record(path := self.data_directory / "project.json", ProjectSettings)
        except FileNotFoundError, NotADirectoryError:
            return ProjectSettings()
        except OSError as error:
            if self.revision:  # locked by another program for the moment
                return self.snapshot.settings
            raise NitalError(f"Cannot open {path}: {error.strerror}.") from None

    def _check_directory(self) -> None:
        # A write would recreate the directory, and separate the edits from their images.
        if not self.directory.is_dir():
            raise SaveError(f"{self.directory} is gone. Move it back, or start nital app on its new location.")

    def _record_change(self, change: Change) -> None:
        if self._step is not None:
            self._step.append(change)

    def _revert_change(self, change: Change) -> None:
        def revert_settings(settings: ProjectSettings) -> ProjectSettings:
            return ProjectSettings(**revert_value(settings.model_dump(), change.before, change.after))

        def revert_record(record: ImageRecord) -> dict[str, Any]:
            return {
                name: revert_value(getattr(record, name), change.before[name], change.after[name])
                for name in _UNDOABLE_FIELDS
            }

        if change.key is None:
            self.update_settings(revert_settings)
        elif self.snapshot.find_entry(change.key):
            self.update_record(change.key, revert_record)

    def _write_record(self, entry: ImageEntry, record: ImageRecord) -> None:
        self._check_directory()
        if entry.status:
            identity = {"image": entry.ref.id, "inode": entry.status.inode, "is_notice_dismissed": False}
            record = record.model_copy(update=identity)
        path = entry.record_path or self.data_directory / "edits" / f"{record.sha256[:12]}-{uuid.uuid4().hex[:6]}.json"
        _write_json(path, record.model_dump_json())
        self.snapshot = self.snapshot.with_entry(replace(entry, record=record, record_path=path))
        self.revision += 1


def _write_json(path: Path, text: str) -> None:
    try:
        write_text(path, text)
    except NitalError as error:
        raise SaveError(str(error)) from None


def _get_content(snapshot: Snapshot) -> object:
    images = [(entry.content_key, entry.ref, entry.record_path and entry.record) for entry in snapshot.images.values()]
    return snapshot.settings, snapshot.read_errors, images, list(snapshot.missing), list(snapshot.hidden)
