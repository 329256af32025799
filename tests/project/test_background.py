import threading

from nital.errors import NitalError
from nital.progress import report_progress
from nital.project.background import Worker


def test_a_newer_task_stops_the_one_that_is_running():
    worker, started = Worker(), threading.Event()

    def run_forever():
        started.set()
        while True:
            report_progress("Working", 0, None)

    old = worker.submit("old", run_forever)
    assert started.wait(30)
    new = worker.submit("new", lambda: 7)
    assert new.end_event.wait(30)
    assert (old.state, new.state, new.result) == ("cancelled", "done", 7)
    assert worker.submit("new", run_forever) is new


def test_a_delayed_task_can_be_dropped_or_hurried():
    worker, done = Worker(), []
    worker.submit(1, lambda: done.append(1), delay_s=600)
    worker.submit(2, lambda: done.append(2), delay_s=600)
    assert worker.submit(2, list).end_event.wait(30)
    assert done == [2]


def test_a_failure_is_kept_in_words():
    def raise_error():
        raise NitalError("No labels.")

    task = Worker().submit(1, raise_error)
    assert task.end_event.wait(30)
    assert (task.state, task.error) == ("failed", "No labels.")
