"""The runs in a directory: one, or those of a recipe of several analyses, which count only once all have finished."""

import re
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from nital.errors import NitalError
from nital.io.atomic import write_text
from nital.results.record import CHECKPOINT_DIRECTORY, RECORD_FILE, RESULTS_FILE, load_verified
from nital.results.schema import RunResult
from nital.settings import Record

MANIFEST_FILE = f"{CHECKPOINT_DIRECTORY}/analyses.json"


class Manifest(Record):
    """`names` are the subdirectories of a recipe's analyses."""

    names: list[str]
    is_finished: bool = False


def read_manifest(directory: Path) -> Manifest | None:
    try:
        return Manifest.model_validate_json((directory / MANIFEST_FILE).read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return None
    except ValidationError:
        return Manifest(names=[])


def write_manifest(directory: Path, manifest: Manifest) -> None:
    write_text(directory / MANIFEST_FILE, manifest.model_dump_json())


def list_unrecorded_members(directory: Path) -> list[Path]:
    """The subdirectories that a recipe of release 0.2, which wrote no manifest, may have written."""
    members = []
    for path in sorted(directory.glob(f"[!.]*/{RESULTS_FILE}")):
        if (path.parent / RECORD_FILE).exists():
            continue
        with path.open("rb") as file:
            kind = re.search(rb'"kind": *"([^"]*)"', file.read(1000))
        if kind and re.fullmatch(rb"%b(-\d+)?" % re.escape(kind[1]), path.parent.name.encode(errors="replace")):
            members.append(path.parent)
    return members


def load_runs(paths: str | Path | Iterable[str | Path]) -> dict[Path, RunResult]:
    """By directory, the verified results at `paths`."""
    return {directory: load_verified(directory) for directory in find_runs(paths)}


def find_runs(paths: str | Path | Iterable[str | Path]) -> list[Path]:
    """The runs' directories. `paths` are results files, runs' directories, or directories of runs."""
    paths = [paths] if isinstance(paths, str | Path) else paths
    directories = dict.fromkeys(directory for path in paths for directory in _find_runs(Path(path).resolve()))
    if not directories:
        raise NitalError("Expected the directory of at least one run.")
    return list(directories)


def _find_runs(path: Path) -> list[Path]:
    directory = path.parent if path.name == RESULTS_FILE else path
    manifest, outer = read_manifest(directory), read_manifest(directory.parent)
    if outer and directory.name in outer.names:
        _check_finished(directory.parent, outer)
    if manifest:
        _check_finished(directory, manifest)
    if (directory / RESULTS_FILE).is_file():
        if directory == path and (members := list_unrecorded_members(directory)):
            raise NitalError(
                f"{directory} holds a run of its own and others in subdirectories ({members[0].name}), of which some "
                f"may be outdated. Name each {RESULTS_FILE} that is meant."
            )
        return [directory]
    if not (found := [file.parent for file in sorted(directory.glob(f"[!.]*/{RESULTS_FILE}"))]):
        raise NitalError(f"{path} holds no finished run: there is no {RESULTS_FILE} in it.")
    order = {name: index for index, name in enumerate(manifest.names if manifest else ())}
    return sorted(found, key=lambda member: order.get(member.name, len(order)))


def _check_finished(directory: Path, manifest: Manifest) -> None:
    missing = [name for name in manifest.names if not (directory / name / RESULTS_FILE).is_file()]
    if missing or not manifest.is_finished:
        detail = f": {', '.join(missing)} has no results" if missing else ""
        raise NitalError(f"The recipe's run in {directory} did not finish{detail}. Repeat its command.")
