"""Progress reporting: the library reports, and whichever front end is listening shows it."""

import html
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

type Listener = Callable[[str, int, int | None], None]
"""Called with the task, the steps done and their total. It cancels the work by raising."""

notices = logging.getLogger("nital.progress")
"""Explains long waits. Its records are warnings only so that Python prints them by default."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_notebook_bars: dict[str, tuple[float, Any]] = {}


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report_progress(task: str, done: int, total: int | None) -> None:
    if listener := _listener.get():
        listener(task, done, total)
    elif "ipykernel" in sys.modules and total:
        _show_notebook_bar(task, done, total)


def _show_notebook_bar(task: str, done: int, total: int) -> None:
    """An HTML bar for a task that has run for a second; it is cleared when the task ends."""
    from IPython import get_ipython
    from IPython.display import HTML, display

    if get_ipython() is None:  # ipykernel is imported, but this is no notebook
        return
    now = time.monotonic()
    next_update, handle = _notebook_bars[task] if done and task in _notebook_bars else (now + 1, None)
    if done >= total:
        _notebook_bars.pop(task, None)
        if handle:
            handle.update(HTML(""))
        return
    if now >= next_update:
        bar = HTML(f'<progress value="{done}" max="{total}"></progress> {html.escape(task)}: {done} of {total}')
        handle = handle or display(bar, display_id=True)
        handle.update(bar)
        next_update = now + 0.2
    _notebook_bars[task] = next_update, handle


def track_progress[Item](items: Iterable[Item], task: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, reporting each when it is done."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    report_progress(task, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        report_progress(task, done, total)
