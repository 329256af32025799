"""Several analyses into one directory, and the earlier runs that a different recipe supersedes there."""

import logging
from collections.abc import Collection
from pathlib import Path

from nital.errors import NitalError
from nital.results.record import RESULTS_FILE
from nital.results.run_set import list_unrecorded_members, read_manifest
from nital.runs.output_directory import archive_run, find_archive_directory
from nital.runs.transaction import move_files


def find_superseded_runs(output: Path, names: Collection[str], overwrite: bool) -> list[Path]:
    """The runs in `output` that would be taken for part of a new one. `names` are its subdirectories, if it has any.

    Without `overwrite`, any such run is an error. A run that a person put in a subdirectory stays as it is.
    """
    if manifest := read_manifest(output):
        members = [output / name for name in manifest.names if (output / name / RESULTS_FILE).exists()]
    else:
        members = list_unrecorded_members(output) if overwrite else []
    members = [path for path in members if path.name not in names and path.resolve().parent == output.resolve()]
    superseded = [*members, *[output] * (bool(names) and (output / RESULTS_FILE).exists())]
    if superseded and not overwrite:
        raise NitalError(
            f"{output} holds the results of another recipe. "
            "Choose another output directory, or give --overwrite to replace what is there."
        )
    return superseded


def archive_runs(output: Path, superseded: Collection[Path]) -> None:
    """Move them into the archive of `output`."""
    if not superseded:
        return
    archive = find_archive_directory(output)
    logging.getLogger("nital").info("The runs that this one supersedes are in %s.", output / archive)
    if output in superseded:
        archive_run(output, archive)
    if moves := [(path.name, f"{archive}/{path.name}") for path in superseded if path != output]:
        move_files(output, moves)
