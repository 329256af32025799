"""Background tasks. A newer task cancels the one before it."""

import logging
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Literal

from nital.errors import NitalError
from nital.parallel import check_cancellation, get_thread_count, limit_threads
from nital.progress import listening
from nital.settings import describe_error

_CLOSE_TIMEOUT_S = 30


class TaskCancelled(BaseException):
    """Not an Exception, so that no per-image error handler catches it."""


@dataclass(eq=False)
class Task[Result]:
    key: Hashable
    state: Literal["waiting", "running", "done", "failed", "cancelled"] = "waiting"
    progress: tuple[str, int, int | None] = ("", 0, None)
    result: Result | None = None
    error: str | None = None
    is_cancelled: bool = False
    start_event: threading.Event = field(default_factory=threading.Event)
    end_event: threading.Event = field(default_factory=threading.Event)

    def cancel(self) -> None:
        self.is_cancelled = True
        self.start_event.set()

    def update_progress(self, step: str, done: int, total: int | None) -> None:
        self.progress = step, done, total
        self.raise_if_cancelled()

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise TaskCancelled


class Worker[Result]:
    """Runs one task at a time, leaving `reserved_cores` free for interactive requests.

    A cancelled task stops at its next progress report or, if the worker reserves no core, at its next tile.
    """

    def __init__(self, reserved_cores: int = 1) -> None:
        self.task: Task[Result] | None = None
        self.finished_count = 0
        self._reserved_cores, self._is_closed = reserved_cores, False
        self._submit_lock, self._run_lock = threading.Lock(), threading.Lock()

    def submit(self, key: Hashable, function: Callable[[], Result], delay_s: float = 0) -> Task[Result]:
        """The current task if it has this `key`; otherwise a new one that replaces it and starts after `delay_s`."""
        with self._submit_lock:
            if self.task is None or self.task.key != key or self.task.is_cancelled:
                self.cancel()
                self.task = Task(key, is_cancelled=self._is_closed)
                threading.Thread(target=self._run_task, args=(self.task, function, delay_s), daemon=True).start()
            if not delay_s:
                self.task.start_event.set()
            return self.task

    def cancel(self) -> None:
        if self.task:
            self.task.cancel()

    def close(self) -> None:
        self._is_closed = True
        self.cancel()
        if self._run_lock.acquire(timeout=_CLOSE_TIMEOUT_S):
            self._run_lock.release()

    def _run_task(self, task: Task[Result], function: Callable[[], Result], delay_s: float) -> None:
        task.start_event.wait(delay_s)
        thread_count = max(1, get_thread_count() - self._reserved_cores)
        check = None if self._reserved_cores else task.raise_if_cancelled
        try:
            with (
                self._run_lock,
                listening(task.update_progress),
                limit_threads(thread_count),
                check_cancellation(check),
            ):
                task.update_progress("Starting", 0, None)
                task.state = "running"
                task.result = function()
                task.state = "done"
        except TaskCancelled:
            task.state = "cancelled"
        except Exception as error:
            if not isinstance(error, NitalError | OSError | MemoryError):
                logging.getLogger(__name__).exception("Unexpected error in a background task: %r", error)
            task.error, task.state = describe_error(error) or type(error).__name__, "failed"
        finally:
            self.finished_count += task.state != "cancelled"
            task.end_event.set()
