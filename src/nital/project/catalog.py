"""The images of a project directory, each matched with its stored record."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from nital.errors import NitalError
from nital.io.discovery import ImageRef, find_images, iter_image_files
from nital.io.hashing import hash_file, hash_json
from nital.io.names import assign_output_names
from nital.project.records import FORMAT_VERSION, Edit, ImageRecord, ProjectSettings, Scale, Strokes
from nital.settings import Settings

DATA_DIRECTORY_NAME = "nital"
MAX_UNASKED_PAGES = 4
"""The images of a file with more pages than this join the project only when they have been chosen."""

_SIDECAR_NAME = re.compile(r"(.+?)((?:-(?:tiff?|png|jpe?g|bmp))?\.hdr|\.txt|(?:\.\w{3,4})?_meta\.xml)", re.IGNORECASE)


class FileStatus(NamedTuple):
    """Changes whenever the file may have. `size_bytes` is 0 for an OME-Zarr directory."""

    size_bytes: int
    inode: int
    modified_ns: int
    changed_ns: int
    created_ns: int


@dataclass(frozen=True, eq=False)
class ImageEntry:
    """One image. `key` identifies its content: it survives a rename or a touch, and changes if the pixels may have.

    `record` is None until the content has been hashed, and `record_path` until the record has been saved.
    `status` is None if the file is missing. `sidecars` are the statuses of the files that may hold its scale.
    """

    key: str
    ref: ImageRef
    output_name: str = ""
    status: FileStatus | None = None
    record: ImageRecord | None = None
    record_path: Path | None = None
    sidecars: tuple[FileStatus | None, ...] = ()

    @property
    def content_key(self) -> Hashable:
        """A cache key for all that is read from the disk."""
        return self.key, self.sidecars

    @property
    def scale(self) -> Scale | None:
        return self.record.scale if self.record else None

    @property
    def edits(self) -> tuple[Edit, ...]:
        return self.record.edits if self.record else ()

    @property
    def skipped_analyses(self) -> tuple[str, ...]:
        return self.record.skipped_analyses if self.record else ()

    def get_edits(self, *kinds: str) -> tuple[Edit, ...]:
        return tuple(edit for edit in self.edits if edit.kind in kinds)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """An immutable state of a project.

    `missing` holds the records whose image is not in the directory. `hidden` are the images that were removed from
    the project and the pages that were not chosen, and `undecided_files` those whose pages are yet to be chosen.
    """

    settings: ProjectSettings
    images: dict[str, ImageEntry] = field(default_factory=dict)
    missing: dict[str, ImageEntry] = field(default_factory=dict)
    read_errors: tuple[str, ...] = ()
    hidden: dict[str, ImageEntry] = field(default_factory=dict)
    undecided_files: tuple[Path, ...] = ()

    def find_entry(self, key: str) -> ImageEntry | None:
        return self.images.get(key) or self.hidden.get(key) or self.missing.get(key)

    def find_edited(self, *kinds: str) -> list[ImageEntry]:
        return [entry for entry in self.images.values() if entry.get_edits(*kinds)]

    def list_fields(self, kind: str) -> list[ImageEntry]:
        """The images that count towards the results of this analysis."""
        return [entry for entry in self.images.values() if kind not in entry.skipped_analyses]

    def get_strokes(self, entry: ImageEntry, kind: str = "label") -> Strokes:
        return self.settings.number_strokes(entry.get_edits(kind))

    def with_entry(self, entry: ImageEntry) -> Snapshot:
        if entry.key in self.hidden:
            return replace(self, hidden=self.hidden | {entry.key: entry})
        if entry.status:
            return replace(self, images=self.images | {entry.key: entry})
        return replace(self, missing=self.missing | {entry.key: entry})


def read_file_status(path: Path) -> FileStatus | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    created_ns = stat.st_ctime_ns if os.name == "nt" else stat.st_mtime_ns
    return FileStatus(0 if path.is_dir() else stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns, created_ns)


def split_sidecar_name(name: str) -> tuple[str, str] | None:
    """The stem of the image that a file of this name would describe, and the rest of the name.

    >>> split_sidecar_name("a-2-tif.hdr"), split_sidecar_name("a.tif")
    (('a-2', '-tif.hdr'), None)
    """
    return (match[1], match[2]) if (match := _SIDECAR_NAME.fullmatch(name)) else None


def find_sidecars(directory: Path) -> dict[str, list[Path]]:
    """By the stem of their image, in lower case."""
    sidecars = defaultdict(list)
    for path in sorted(directory.iterdir()) if directory.is_dir() else ():
        if parts := split_sidecar_name(path.name):
            sidecars[parts[0].casefold()].append(path)
    return sidecars


@lru_cache(8192)
def _hash_content(path: Path, _: FileStatus | None) -> str:
    return hash_file(path)


def create_record(entry: ImageEntry) -> ImageRecord:
    assert entry.status
    sha256 = _hash_content(entry.ref.path, entry.status)
    record = ImageRecord(image=entry.ref.id, sha256=sha256, size_bytes=entry.status.size_bytes, page=entry.ref.page)
    return record.model_copy(update={"inode": entry.status.inode})


def create_missing_entry(directory: Path, record: ImageRecord, path: Path | None = None) -> ImageEntry:
    key = hash_json([record.sha256, record.page, record.image, path and path.name])[:16]
    return ImageEntry(key, ImageRef(directory / record.image, record.image, record.page), "", None, record, path)


def read_record[Stored: Settings](path: Path, record_type: type[Stored]) -> Stored:
    """Raises OSError if the file cannot be opened, and NitalError if its content is invalid."""
    try:
        values = dict(json.loads(path.read_bytes()))
        if values.pop("format_version", 1) > FORMAT_VERSION:
            raise ValueError("it was written by a newer nital")
        return record_type(**values)
    except (ValueError, TypeError) as error:
        raise NitalError(f"Cannot read {path}: {error}. It was left as it is; restore it, or upgrade nital.") from None


def scan_directory(
    directory: Path, settings: ProjectSettings, previous: Snapshot, is_complete: Callable[[Path], bool]
) -> Snapshot:
    """List the images that are complete, and attach their records. Images that `previous` knows keep their keys."""
    present = previous.images | previous.hidden
    refs = _list_images(directory, is_complete, present.values())
    names, known = assign_output_names(refs), [*present.values(), *previous.missing.values()]
    unchanged_keys = {(entry.ref, entry.status): entry.key for entry in present.values()}
    hashed_statuses = {entry.ref: entry.status for entry in present.values() if entry.record and entry.status}
    sidecars = {parent: find_sidecars(parent) for parent in {ref.path.parent for ref in refs}}
    files = {}
    for ref in refs:
        if status := read_file_status(ref.path):
            # A changed file that another program has locked keeps its earlier status until it can be hashed.
            if hashed_statuses.get(ref, status) != status and not _try_hash(ref.path, status):
                status = hashed_statuses[ref]
            key = unchanged_keys.get((ref, status)) or hash_json([ref.id, status])[:16]
            own_sidecars = tuple(map(read_file_status, sidecars[ref.path.parent][ref.path.stem.casefold()]))
            files[ref.id] = ImageEntry(key, ref, names[ref.id], status, sidecars=own_sidecars)

    saved, read_errors = _read_entries(directory, known)
    unsaved = [entry for entry in known if entry.record and not entry.record_path]
    missing = []
    for sources in saved, unsaved:
        matches = match_files(sources, [entry for entry in files.values() if not entry.record])
        for source in sources:
            if not (file := matches.get(source)):
                missing.append(replace(source, status=None))
                continue
            is_known = source.key in present or source.key in previous.missing
            key = source.key if is_known and (file.ref, file.status) not in unchanged_keys else file.key
            files[file.ref.id] = replace(file, key=key, record=source.record, record_path=source.record_path)
    images = {entry.key: entry for entry in files.values()}
    absent = {entry.key: entry for entry in missing if entry.key not in images}
    hidden_keys, undecided_files = _find_hidden_images(list(images.values()), settings)
    hidden = {key: images.pop(key) for key in hidden_keys}
    return Snapshot(settings, images, absent, read_errors, hidden, undecided_files)


def _list_images(directory: Path, is_complete: Callable[[Path], bool], known: Iterable[ImageEntry]) -> list[ImageRef]:
    """A file that is still being written is not opened. One that was only touched stays listed meanwhile."""
    paths = list(iter_image_files(directory)) if directory.is_dir() else []
    hashes = {entry.ref.path: entry.record for entry in known if entry.record}

    def is_unchanged(path: Path) -> bool:
        record, status = hashes.get(path), read_file_status(path)
        is_same_size = record and status and record.size_bytes == status.size_bytes
        return bool(record and is_same_size and _try_hash(path, status) in (record.sha256, None))

    incomplete = [path for path in paths if not is_complete(path) and not is_unchanged(path)]
    return find_images(directory, incomplete) if len(paths) > len(incomplete) else []


def _find_hidden_images(entries: list[ImageEntry], settings: ProjectSettings) -> tuple[list[str], tuple[Path, ...]]:
    """The keys of the images that do not count, and the files whose pages are yet to be chosen."""
    by_file = defaultdict(list)
    for entry in entries:
        by_file[entry.ref.path].append(entry)
    keys, undecided = {entry.key for entry in entries if entry.record and entry.record.is_removed}, []
    for path, pages in by_file.items():
        if len(pages) <= MAX_UNASKED_PAGES:
            continue
        chosen = settings.pages.get(_try_hash(path, pages[0].status) or "") if settings.pages else None
        if chosen is None and not any(entry.record_path for entry in pages):  # with edits, it was in use before
            chosen = ()
            undecided.append(path)
        keys |= {entry.key for entry in pages if chosen is not None and entry.ref.page not in chosen}
    return [entry.key for entry in entries if entry.key in keys], tuple(undecided)


def _read_entries(directory: Path, known: Iterable[ImageEntry]) -> tuple[list[ImageEntry], tuple[str, ...]]:
    known_by_path = {entry.record_path: entry for entry in known}
    entries, errors = [], []
    for path in sorted((directory / DATA_DIRECTORY_NAME / "edits").glob("[!.]*.json")):
        try:
            record = read_record(path, ImageRecord)
        except NitalError as error:
            errors.append(str(error))
        except OSError as error:
            if path in known_by_path:  # locked by another program for the moment
                entries.append(known_by_path[path])
            else:
                errors.append(f"Cannot open {path}: {error.strerror}. Its edits return when it can be read.")
        else:
            entry = known_by_path.get(path) or create_missing_entry(directory, record, path)
            entries.append(replace(entry, record=record))
    return entries, tuple(errors)


_MATCH_RULES: tuple[Callable[[ImageRecord, ImageEntry], bool], ...] = (
    lambda record, file: bool(record.inode and file.status and file.status.inode == record.inode),
    lambda record, file: file.ref.id == record.image,
    lambda record, file: True,
)


def match_files(sources: list[ImageEntry], files: Iterable[ImageEntry]) -> dict[ImageEntry, ImageEntry]:
    """Pair each source's record with a file of its content.

    Among identical files the order is: same inode (the renamed original, not its copy), same name, oldest.
    """
    candidates: dict[tuple[int, int | None], list[ImageEntry]] = {}
    for file in sorted(files, key=lambda file: (file.status and file.status.created_ns, len(file.ref.id))):
        assert file.status
        candidates.setdefault((file.status.size_bytes, file.ref.page), []).append(file)
    matches: dict[ImageEntry, ImageEntry] = {}
    for rule in _MATCH_RULES:
        for source in sources:
            if (record := source.record) and source not in matches:
                same_size = candidates.get((record.size_bytes, record.page), [])
                if match := next((f for f in same_size if rule(record, f) and _has_content(f, record)), None):
                    matches[source] = match
                    same_size.remove(match)
    return matches


def _has_content(file: ImageEntry, record: ImageRecord) -> bool:
    return _try_hash(file.ref.path, file.status) == record.sha256


def _try_hash(path: Path, status: FileStatus | None) -> str | None:
    try:
        return _hash_content(path, status)
    except NitalError:
        return None
