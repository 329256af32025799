import threading
import time

import pytest

from nital.parallel import (
    call_concurrently,
    check_cancellation,
    get_thread_count,
    limit_threads,
    map_ahead,
    map_in_threads,
    run_in_threads,
)


def test_concurrent_calls_overlap_and_only_the_first_may_use_every_thread():
    barrier = threading.Barrier(3, timeout=30)

    def wait_for_others():
        barrier.wait()
        return get_thread_count()

    with limit_threads(4):
        assert call_concurrently(*[wait_for_others] * 3) == [4, 1, 1]


def test_items_share_the_idle_threads_only_once_no_item_is_waiting():
    barrier = threading.Barrier(2, timeout=30)

    def get_share(expected):
        deadline = time.monotonic() + 30
        barrier.wait()
        while get_thread_count() < expected and time.monotonic() < deadline:
            time.sleep(0.001)
        share = get_thread_count()
        barrier.wait()
        return share

    with limit_threads(2):
        assert list(map_in_threads(get_share, [1] * 8)) == [1] * 8
    with limit_threads(6):
        assert list(map_in_threads(get_share, [3, 3])) == [3, 3]


@pytest.mark.parametrize("thread_count", [1, 2])
def test_error_of_a_concurrent_call_is_raised(thread_count):
    with limit_threads(thread_count), pytest.raises(ZeroDivisionError):
        call_concurrently(lambda: 1, lambda: 1 / 0)


def test_no_item_starts_after_cancellation():
    started = []

    def raise_once_started():
        if started:
            raise KeyboardInterrupt

    with limit_threads(2), check_cancellation(raise_once_started), pytest.raises(KeyboardInterrupt):
        run_in_threads(started.append, range(20))
    assert 1 <= len(started) <= 2


@pytest.mark.parametrize("item_count", [0, 1, 2, 9])
def test_map_ahead_calls_in_order_and_at_most_one_item_early(item_count):
    called = []
    results = map_ahead(lambda item: called.append(item) or item, range(item_count))
    assert [(result, len(called) <= result + 2) for result in results] == [(n, True) for n in range(item_count)]
    assert called == list(range(item_count))
