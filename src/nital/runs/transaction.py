"""Moving several files as one step: either all moves happen or none does, even if the process is killed."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nital.errors import NitalError
from nital.io.atomic import sync_files, write_text
from nital.parallel import call_concurrently
from nital.runs.checkpoint import CHECKPOINT_DIRECTORY

_JOURNAL = f"{CHECKPOINT_DIRECTORY}/journal.json"


def move_files(directory: Path, moves: Sequence[tuple[str, str]], unsynced: Sequence[Path] = ()) -> None:
    """Apply (source, target) moves within `directory`, in order. No target may exist when its turn comes.

    The files `unsynced` are synced to disk first.
    """
    call_concurrently(lambda: sync_files(unsynced), lambda: write_text(directory / _JOURNAL, json.dumps(moves)))
    try:
        for source, target in moves:
            (directory / target).parent.mkdir(parents=True, exist_ok=True)
            (directory / source).replace(directory / target)
    except BaseException as error:
        with suppress(OSError):
            roll_back(directory)
        if isinstance(error, OSError):
            raise NitalError(
                f"Cannot replace {Path(source).name} in {directory}: {error.strerror or error}. "
                "The earlier results are "
                "kept. Close any program that has the file open, such as Excel, and repeat the command."
            ) from error
        raise
    (directory / _JOURNAL).unlink()


def roll_back(directory: Path) -> None:
    """Undo the moves of an unfinished `move_files`, if there is one."""
    if not (directory / _JOURNAL).exists():
        return
    for move in reversed(json.loads((directory / _JOURNAL).read_bytes())):
        source, target = (directory / name for name in move)
        is_inside = all(path.resolve().is_relative_to(directory.resolve()) for path in (source, target))
        if is_inside and target.exists() and not source.exists():
            target.replace(source)
    (directory / _JOURNAL).unlink()
