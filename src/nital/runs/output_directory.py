"""A run's output directory. New files are staged, and replace a finished run in one step or not at all."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn

from nital.errors import NitalError
from nital.io.atomic import defer_sync, sync_files, write_text
from nital.io.discovery import OUTPUT_MARKER, iter_image_files
from nital.results.record import CHECKPOINT_DIRECTORY, RECORD_FILE, RESULTS_FILE, get_private_path
from nital.results.schema import RunResult
from nital.runs.checkpoint import Checkpoint
from nital.runs.fields import Field
from nital.runs.transaction import move_files, roll_back
from nital.text import format_name_list

RECIPE_FILE = "recipe.toml"
SUMMARY_FILES = RESULTS_FILE, "results.xlsx", "report.html", "report.pdf", "fields.csv", "specimens.csv", RECIPE_FILE
ARCHIVE_DIRECTORY = "earlier"

_FIELD_DIRECTORIES = "labels", "overlays"
_ARCHIVED_RESULTS = "archived.json"
_STAGING, _REPLACED, _SETTINGS = (f"{CHECKPOINT_DIRECTORY}/{name}" for name in ("new", "old", "settings.json"))


@dataclass(frozen=True)
class OutputDirectory:
    """`earlier` is the finished run that it holds, and `inputs` are the files that the new run reads."""

    path: Path
    overwrite: bool
    earlier: RunResult | None
    inputs: frozenset[Path]
    settings: dict[str, Any]

    @property
    def staging(self) -> Checkpoint:
        return Checkpoint(self.path / _STAGING)

    @property
    def is_protected(self) -> bool:
        """Whether it holds measurements that this run may add to but not replace."""
        return bool(self.earlier and self.earlier.images and not self.overwrite)

    def refuse(self, cause: str) -> NoReturn:
        raise NitalError(
            f"{self.path} {cause}. Choose another output directory, or give --overwrite to replace what is there."
        )

    def check_extends_earlier(self, fields: Sequence[Field], specimens: Mapping[str, str]) -> None:
        """Without --overwrite, images may be added to a finished run, and nothing else may change."""
        if not self.is_protected or self.earlier is None:
            return
        try:
            earlier_settings = dict(json.loads((self.path / _SETTINGS).read_bytes()))
        except OSError, ValueError, TypeError:
            self.refuse("holds the results of another run")
        if changed := [
            name for name in earlier_settings | self.settings if earlier_settings.get(name) != self.settings.get(name)
        ]:
            differences = "kind of run" if "kind" in changed else format_name_list(changed)
            self.refuse(f"holds the results of another run, which differs in: {differences}")
        by_id = {field.ref.id: field for field in fields}
        images = self.earlier.images
        if others := [
            one.image for one in images if one.image not in by_id or by_id[one.image].hash_content() != one.sha256
        ]:
            self.refuse(f"holds results of other images ({format_name_list(others)})")
        if others := [one.specimen for one in images if one.specimen != specimens[one.image]]:
            self.refuse(f"holds results of other specimens ({format_name_list(dict.fromkeys(others))})")

    def check_succeeded(self, result: RunResult) -> None:
        """Measurements are never replaced by a run that has failures of its own."""
        if not self.earlier or not self.earlier.images:
            return
        if self.overwrite and result.images:
            accepted = {failure.image for failure in self.earlier.failed}
        else:
            accepted = {one.image for one in result.failed if result.images} - {
                one.image for one in self.earlier.images
            }
        if failures := [f"{one.image}: {one.cause}" for one in result.failed if one.image not in accepted]:
            raise NitalError(
                f"The earlier results in {self.path} are kept, because images failed. {format_name_list(failures)}"
            )

    def sync_fields(self, result: RunResult, staged_images: set[str]) -> None:
        """Sync the staged files of these images to disk, as `commit` requires."""
        sync_files(self.staging.directory / name for name in self._list_staged_files(result, staged_images))

    def _list_staged_files(self, result: RunResult, staged_images: set[str]) -> list[str]:
        return [name for name in _list_files(result, staged_images) if (self.staging.directory / name).is_file()]

    def commit(self, result: RunResult, staged_images: set[str], summaries: Sequence[str]) -> None:
        """Move the staged files of these images and these summaries into the directory, `results.json` last."""
        staging = self.staging.directory
        earlier_files = {name for name in _list_files(self.earlier) if (self.path / name).is_file()}
        earlier_summaries = [name for name in _list_summaries(self.earlier) if _is_own_file(self.path / name)]
        incoming = self._list_staged_files(result, staged_images)
        incoming += [_SETTINGS, RECORD_FILE, *sorted(summaries, key=lambda name: name == RESULTS_FILE)]
        backup = _REPLACED
        if not self.is_protected:
            outgoing = [*earlier_summaries, *sorted(earlier_files - set(_list_files(result)))]
        elif result == self.earlier:  # only what is missing is restored
            incoming, outgoing = [name for name in incoming if not (self.path / name).exists()], []
            incoming = [name for name in incoming if name != RECORD_FILE]  # it is that of the results as staged
        else:
            incoming, outgoing = [name for name in incoming if name not in earlier_files], earlier_summaries
            backup = find_archive_directory(self.path)
        outgoing = [name for name in outgoing if (self.path / name).resolve() not in self.inputs]
        displaced = [name for name in incoming if name not in outgoing and (self.path / name).exists()]
        self.check_inputs(displaced)
        self.check_free(
            [name for name in displaced if name not in earlier_files and not name.startswith(CHECKPOINT_DIRECTORY)]
        )
        directories = _get_directories(_list_files(result))
        self.check_directories(directories)

        emptied = _get_directories(outgoing) - directories
        with defer_sync():
            write_text(staging / _SETTINGS, json.dumps(self.settings))
            write_text(staging / OUTPUT_MARKER, _format_marker(directories | emptied))
        displaced += [OUTPUT_MARKER] * (self.path / OUTPUT_MARKER).exists()
        moves = [(name, f"{backup}/{name}") for name in outgoing if name != RESULTS_FILE]
        moves += [(name, f"{_REPLACED}/{name}") for name in displaced if name != RESULTS_FILE]
        unsynced = [staging / name for name in (OUTPUT_MARKER, _SETTINGS, RECORD_FILE, *summaries)]
        if RESULTS_FILE in outgoing and backup != _REPLACED:  # the original stays until the last move replaces it
            shutil.copy2(self.path / RESULTS_FILE, staging / _ARCHIVED_RESULTS)
            unsynced.append(staging / _ARCHIVED_RESULTS)
            moves.append((f"{_STAGING}/{_ARCHIVED_RESULTS}", f"{backup}/{RESULTS_FILE}"))
        moves += [(f"{_STAGING}/{name}", name) for name in (OUTPUT_MARKER, *incoming)]
        move_files(self.path, moves, unsynced)
        _remove_empty_directories(self.path, outgoing)
        if emptied:
            remaining = {name for name in emptied if (self.path / name).is_dir()}
            write_text(self.path / OUTPUT_MARKER, _format_marker(directories | remaining))
        shutil.rmtree(self.path / _REPLACED, ignore_errors=True)
        _remove_files(staging)

    def check_inputs(self, existing: Sequence[str]) -> None:
        resolved = {(self.path / name).resolve() for name in existing}
        if clashes := [str(path) for path in self.inputs if not resolved.isdisjoint([path, *path.parents])]:
            raise NitalError(
                f"The inputs {format_name_list(clashes)} lie where this run would write. "
                "Choose another output directory."
            )

    def check_free(self, existing: Sequence[str]) -> None:
        """These paths, which no run wrote, would be replaced."""
        if existing and not self.overwrite:
            self.refuse(f"already holds {format_name_list(existing)}")

    def check_directories(self, names: set[str]) -> None:
        """These are about to be marked as output, which would hide a user's own images in them from later runs."""
        owned = _get_directories(_list_files(self.earlier))
        if self.earlier is None and (self.path / OUTPUT_MARKER).exists():
            return  # they are left from a run whose record is gone
        for directory in (self.path / name for name in sorted(names - owned)):
            if directory.is_dir() and any(iter_image_files(directory)):
                raise NitalError(
                    f"{directory} holds images that no run of nital wrote. Choose another output directory."
                )


@contextmanager
def open_output_directory(
    path: Path, settings: Mapping[str, Any], inputs: Sequence[Path], overwrite: bool
) -> Iterator[OutputDirectory]:
    """Lock the directory for one run, or say why it cannot be used."""
    from filelock import FileLock, Timeout

    is_new = not (path / CHECKPOINT_DIRECTORY).exists()
    (path / CHECKPOINT_DIRECTORY).mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / CHECKPOINT_DIRECTORY / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise NitalError(f"Another run is writing to {path}. Wait for it, or choose another directory.") from None
    try:
        roll_back(path)
        shutil.rmtree(path / _REPLACED, ignore_errors=True)
        earlier = None
        with suppress(NitalError):
            earlier = RunResult.load(path)
        output = OutputDirectory(
            path,
            overwrite,
            earlier,
            frozenset(map(Path.resolve, inputs)),
            json.loads(json.dumps(settings, default=str)),
        )
        existing = [name for name in (*SUMMARY_FILES, *_FIELD_DIRECTORIES) if (path / name).exists()]
        existing = [name for name in existing if name != RECIPE_FILE or (path / name).resolve() not in output.inputs]
        output.check_inputs(existing)
        output.check_free([] if earlier else existing)
        output.check_directories(set(_FIELD_DIRECTORIES))
        is_new = False
        output.staging.directory.mkdir(exist_ok=True)
        yield output
    finally:
        lock.release()
        if is_new:
            shutil.rmtree(path / CHECKPOINT_DIRECTORY, ignore_errors=True)


def find_archive_directory(path: Path) -> str:
    """An unused one, relative to the output directory `path`."""
    return next(name for number in count(1) if not (path / (name := f"{ARCHIVE_DIRECTORY}/{number}")).exists())


def archive_run(path: Path, archive: str) -> None:
    """Move all files of the run in `path` into its subdirectory `archive`."""
    with open_output_directory(path, {}, [], overwrite=True) as output:
        names = [*_list_files(output.earlier), _SETTINGS, RECORD_FILE, *_list_summaries(output.earlier)[1:]]
        names = [name for name in (*names, RESULTS_FILE) if _is_own_file(path / name)]
        move_files(path, [(name, f"{archive}/{name}") for name in names])
        _remove_empty_directories(path, names)


def _list_files(result: RunResult | None, images: set[str] | None = None) -> list[str]:
    """The per-image files of a run. A stored result is not trusted to name paths outside its directory."""
    fields = [field for field in (result.images if result else ()) if images is None or field.image in images]
    names = [name for field in fields for name in field.files.values()]
    names += [get_private_path(field.image, suffix) for field in fields for suffix in (".json", ".npy")]
    return [name for name in names if _is_relative(name) and "/" in name]


def _list_summaries(result: RunResult | None) -> list[str]:
    if result is None:
        return []
    object_file = result.object_file or ("grains.csv" if any(field.grains for field in result.images) else None)
    return [*SUMMARY_FILES, *([object_file] if object_file and _is_relative(object_file) else [])]


def _get_directories(names: Sequence[str]) -> set[str]:
    return {PurePosixPath(name).parts[0] for name in names if "/" in name} - {CHECKPOINT_DIRECTORY}


def _format_marker(directories: set[str]) -> str:
    return "".join(f"{name}\n" for name in sorted({"labels", *directories}))


def _remove_files(directory: Path) -> None:
    """The subdirectories stay for the next run: on some disks, removing each takes as long as a sync."""
    for parent, _, names in directory.walk():
        for name in names:
            with suppress(OSError):
                (parent / name).unlink()


def _is_own_file(path: Path) -> bool:
    """A report.pdf may be one that a person printed from the page and signed."""
    return path.is_file() and (path.suffix != ".pdf" or b"<xmp:CreatorTool>Typst" in path.read_bytes())


def _is_relative(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _remove_empty_directories(root: Path, removed: Sequence[str]) -> None:
    for directory in sorted({root / parent for name in removed for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            directory.rmdir()
