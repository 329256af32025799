"""A cache for expensive values that threads share."""

import threading
from collections.abc import Callable, Hashable

import cachetools


class LRUCache[Value]:
    """Holds values up to a total size of `capacity`. Each is computed once, by one thread.

    A value larger than `capacity` evicts all others and is still held.
    """

    def __init__(self, capacity: int, get_size: Callable[[Value], int] = lambda _: 1) -> None:
        self._values = cachetools.LRUCache[Hashable, Value](capacity, lambda value: min(get_size(value), capacity))
        self._condition = threading.Condition()
        memoize = cachetools.cached(self._values, key=lambda key, _: key, condition=self._condition)
        self.get: Callable[[Hashable, Callable[[], Value]], Value] = memoize(lambda _, compute: compute())

    def peek(self, key: Hashable) -> Value | None:
        with self._condition:
            return self._values.get(key)
