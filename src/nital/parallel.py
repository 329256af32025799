"""Threads. Kernels release the GIL, so one ordered map serves tiles, images and folds alike."""

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

_local = threading.local()
_cancellation_check = contextvars.ContextVar[Callable[[], None] | None]("cancellation_check", default=None)


def get_thread_count() -> int:
    """Threads the caller may use: `NITAL_THREADS`, else every core; inside a parallel map, its item's share."""
    if limit := getattr(_local, "limit", None):
        return limit() if callable(limit) else limit
    return max(1, int(os.environ.get("NITAL_THREADS") or os.process_cpu_count() or 1))


@contextmanager
def limit_threads(count: int | Callable[[], int] | None) -> Iterator[None]:
    """Set `get_thread_count` for this thread; None leaves it as it is."""
    before = getattr(_local, "limit", None)
    _local.limit = count or before
    try:
        yield
    finally:
        _local.limit = before


@contextmanager
def check_cancellation(check: Callable[[], None] | None) -> Iterator[None]:
    """Other threads call `check` before each item of work that this block gives them. It cancels by raising."""
    token = _cancellation_check.set(check)
    try:
        yield
    finally:
        _cancellation_check.reset(token)


def map_in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, on every core, with only a few items in flight so that memory stays flat.

    Each call has one thread, until fewer items are left than threads. Those then share the idle ones.
    """
    items = iter(items)
    first = list(islice(items, 2))
    threads = get_thread_count()
    if threads == 1 or len(first) < 2:
        yield from map(function, chain(first, items))
        return

    pending: deque[Future[Result]] = deque()
    last: list[Future[Result]] = []

    def get_share() -> int:
        return max(1, threads // (sum(not future.done() for future in last) or threads))

    pool = ThreadPoolExecutor(threads)
    try:
        for item in chain(first, items):
            pending.append(pool.submit(contextvars.copy_context().run, _call_in_thread, get_share, function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        last = list(pending)
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def run_in_threads[Item](function: Callable[[Item], object], items: Iterable[Item]) -> None:
    """`map_in_threads` for functions that write their result in place."""
    deque(map_in_threads(function, items), maxlen=0)


def call_concurrently(main: Callable[[], Any], *others: Callable[[], Any]) -> list[Any]:
    """The results of independent calls. `main` runs in this thread and may use every core; the others get one each."""
    if get_thread_count() == 1:
        return [function() for function in (main, *others)]
    with ThreadPoolExecutor(len(others)) as pool:
        futures = [pool.submit(contextvars.copy_context().run, _call_in_thread, 1, other) for other in others]
        return [main(), *(future.result() for future in futures)]


def map_ahead[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, with the calls in order in one other thread, while this one yields a result or takes an item."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from map(function, first)
        return
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(function, first[0])
        for item in chain(first[1:], items):
            previous, pending = pending, pool.submit(function, item)
            yield previous.result()
        yield pending.result()


def _call_in_thread(limit: int | Callable[[], int], function: Callable[..., Any], *arguments: Any) -> Any:
    if check := _cancellation_check.get():
        check()
    with limit_threads(limit):
        return function(*arguments)
