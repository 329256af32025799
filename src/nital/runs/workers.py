"""Where work is done: on this computer's cores, or on a Dask cluster. Both run the same functions."""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

from nital import __version__
from nital.errors import NitalError
from nital.parallel import limit_threads, map_in_threads

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 60


class Workers(Protocol):
    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        on_lost: Callable[[Item, str], Result] | None = None,
    ) -> Iterator[Result]:
        """Results in order, with few in flight. `on_lost` answers for an item on which workers keep dying."""


class LocalWorkers:
    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], on_lost: Any = None
    ) -> Iterator[Result]:
        return map_in_threads(function, items)


class ClusterWorkers:
    def __init__(self, client: Any) -> None:
        self._client = client

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        on_lost: Callable[[Item, str], Result] | None = None,
    ) -> Iterator[Result]:
        from distributed import KilledWorker

        pending: deque[tuple[Item, Any]] = deque()

        def pop_result() -> Result:
            item, future = pending.popleft()
            try:
                return future.result()
            except KilledWorker:
                cause = "the cluster's workers kept dying on it. Give each worker more memory."
                if on_lost is None:
                    raise NitalError(cause) from None
                return on_lost(item, cause)

        # The function holds the model. It is sent once, as a task: scattered data would die with its worker.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = self._client.submit(_unpickle_function, pickle.dumps(function), __version__, pure=False)
        for item in items:
            pending.append((item, self._client.submit(_call_function, shared, partial(_return_item, item), pure=False)))
            while len(pending) > 2 * max(1, sum(self._client.nthreads().values())):
                yield pop_result()
        while pending:
            yield pop_result()


def _unpickle_function(packed: bytes, version: str) -> Any:
    if version != __version__:
        raise NitalError(f"The cluster's workers have nital {__version__}, but this is {version}. Install the same.")
    return pickle.loads(packed)


def _return_item[Item](item: Item) -> Item:
    """Items travel inside a partial, where Dask does not take their dataclasses apart."""
    return item


def _call_function[Item, Result](function: Callable[[Item], Result], item: Callable[[], Item]) -> Result:
    with limit_threads(1):
        return function(item())


@contextmanager
def open_workers(scheduler: str | None = None) -> Iterator[Workers]:
    """This computer, or the cluster whose scheduler is at that address."""
    if scheduler is None:
        yield LocalWorkers()
        return
    try:
        from distributed import Client
    except ImportError:
        raise NitalError('--scheduler needs Dask: install nital with its "cluster" extra.') from None
    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NitalError(f"No Dask scheduler answers at {scheduler} ({error}). Check the address.") from None
    from distributed.client import FutureCancelledError

    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise NitalError(f"The cluster at {scheduler} has no workers. Start one with `dask worker`.") from None
        try:
            yield ClusterWorkers(client)
        except FutureCancelledError:
            raise NitalError(f"The scheduler at {scheduler} was lost. Run the command again to carry on.") from None
