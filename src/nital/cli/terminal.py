"""Messages and progress bars."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nital.progress import listening, notices


def print_message(message: str = "") -> None:
    """Print a result. Nothing in it is taken for markup."""
    _print(message, sys.stdout)


def print_warning(message: str) -> None:
    _print(f"Warning: {message}", sys.stderr)


def print_error(message: str) -> None:
    _print(f"Error: {message}", sys.stderr)


def _print(message: str, stream: Any) -> None:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    print(message.encode(encoding, "replace").decode(encoding), file=stream, flush=True)


class _LogPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.name == notices.name:
            _print(record.getMessage(), sys.stderr)
        else:
            (print_warning if record.levelno >= logging.WARNING else print_message)(record.getMessage())


@contextmanager
def log_to_terminal() -> Iterator[None]:
    log, printer = logging.getLogger("nital"), _LogPrinter()
    log.setLevel(logging.INFO)
    log.addHandler(printer)
    try:
        yield
    finally:
        log.removeHandler(printer)


@contextmanager
def show_progress_bars() -> Iterator[None]:
    """One bar for each task in progress, on a terminal only."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty())
    bars: dict[str, TaskID] = {}
    lock = threading.Lock()

    def show(task: str, done: int, total: int | None) -> None:
        with lock:
            if task not in bars:
                bars[task] = progress.add_task(task, total=total)
                progress.start()
            progress.update(bars[task], completed=done, total=total)
            if done == total:
                progress.remove_task(bars.pop(task))
                if not bars:
                    progress.stop()

    try:
        with listening(show):
            yield
    finally:
        progress.stop()
