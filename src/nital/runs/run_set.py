"""Several analyses into one directory, and the earlier runs that a different recipe supersedes there."""

from collections.abc import Collection
from pathlib import Path

from nital.errors import NitalError
from nital.results.record import RESULTS_FILE
from nital.results.run_set import list_member_runs, read_manifest
from nital.runs.output_directory import archive_run, find_archive_directory
from nital.runs.transaction import move_files


def find_superseded_runs(output: Path, names: Collection[str], overwrite: bool) -> list[Path]:
    """The runs in `output` that would be taken for part of a new one. `names` are its subdirectories, if it has any.

    Without `overwrite`, any such run is an error. A run that a person put in a subdirectory then stays as it is.
    """
    manifest = read_manifest(output)
    members = [path for path in list_member_runs(output) if path.name not in names]
    if manifest or not overwrite:
        members = [path for path in members if manifest and path.name in manifest.names]
    superseded = [*members, *[output] * (bool(names) and (output / RESULTS_FILE).exists())]
    if superseded and not overwrite:
        raise NitalError(
            f"{output} holds the results of another recipe. "
            "Choose another output directory, or give --overwrite to replace what is there."
        )
    return superseded


def archive_runs(output: Path, superseded: Collection[Path]) -> None:
    """Move them into the archive of `output`."""
    archive = find_archive_directory(output)
    if output in superseded:
        archive_run(output, archive)
    if moves := [(path.name, f"{archive}/{path.name}") for path in superseded if path != output]:
        move_files(output, moves)
