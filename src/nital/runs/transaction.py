"""Moving several files as one step: either all moves happen or none does, even if the process is killed."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nital.errors import NitalError
from nital.io.atomic import replace_file, sync_files, write_text
from nital.parallel import call_concurrently
from nital.results.record import JOURNAL_FILE


def move_files(directory: Path, moves: Sequence[tuple[str, str]], unsynced: Sequence[Path] = ()) -> None:
    """Apply (source, target) moves within `directory`, in order. No target but the last may exist at its turn.

    The last move completes the step, so a file that it replaces is there at all times. The files `unsynced` are
    synced to disk first.
    """
    call_concurrently(lambda: sync_files(unsynced), lambda: write_text(directory / JOURNAL_FILE, json.dumps(moves)))
    try:
        for source, target in moves:
            (directory / target).parent.mkdir(parents=True, exist_ok=True)
            replace_file(directory / source, directory / target)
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
    (directory / JOURNAL_FILE).unlink()


def roll_back(directory: Path) -> None:
    """Undo the moves of an unfinished `move_files`, if there is one."""
    if not (directory / JOURNAL_FILE).exists():
        return
    moves = json.loads((directory / JOURNAL_FILE).read_bytes())
    is_complete = not moves or not (directory / moves[-1][0]).exists()
    for move in () if is_complete else reversed(moves):
        source, target = (directory / name for name in move)
        is_inside = all(path.resolve().is_relative_to(directory.resolve()) for path in (source, target))
        if is_inside and target.exists() and not source.exists():
            replace_file(target, source)
    (directory / JOURNAL_FILE).unlink()
