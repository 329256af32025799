"""On Windows, a file that another program has open cannot be replaced or deleted, and often not read."""

import errno
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from nital.io.labels import read_labels
from nital.io.writing import write_picture
from nital.project.locking import SaveError
from nital.project.records import Edit
from nital.project.store import Project

FIRST = Edit(kind="label", points=[(3, 4), (20, 4)], radius_px=2, phase=1)
SECOND = Edit(kind="label", points=[(9, 12)], phase=2)


@pytest.fixture
def lock_file(monkeypatch):
    """Within the block, operations on the file fail with a sharing violation."""

    @contextmanager
    def lock(locked, allow_reading=True):
        def guard(method):
            def call(path, *arguments, **options):
                if locked in (path, *arguments):
                    raise PermissionError(errno.EACCES, "The file is being used by another process", str(locked))
                return method(path, *arguments, **options)

            return call

        with monkeypatch.context() as patch:
            for name in "replace", "unlink", *(() if allow_reading else ("open", "read_bytes")):
                patch.setattr(Path, name, guard(getattr(Path, name)))
            yield

    return lock


@pytest.fixture
def service(tmp_path, open_service):
    write_picture(tmp_path / "a.png", np.random.default_rng(0).integers(0, 255, (21, 33), np.uint8))
    service = open_service(tmp_path)
    service.add_edit(get_entry(service).key, FIRST)
    service.files.export()
    return service


def get_entry(service):
    (entry,) = service.project.snapshot.images.values()
    return entry


def read_edits(directory):
    (entry,) = Project(directory).snapshot.images.values()
    return entry.edits


def test_a_locked_record_refuses_changes_until_it_is_released(service, lock_file, tmp_path):
    entry = get_entry(service)
    with lock_file(entry.record_path):
        for change in lambda: service.add_edit(entry.key, SECOND, change_id="1"), lambda: service.revert_step("undo"):
            with pytest.raises(SaveError, match="another process"):
                change()
    assert read_edits(tmp_path) == get_entry(service).edits == (FIRST,)
    for _ in range(2):
        service.add_edit(entry.key, SECOND, change_id="1")
    assert read_edits(tmp_path) == (FIRST, SECOND)
    assert list(entry.record_path.parent.iterdir()) == [entry.record_path]


def test_unreadable_records_are_not_taken_for_lost_ones_by_a_scan(service, lock_file, tmp_path):
    service.patch_settings({"sample": {"material": "C45"}})
    for path in get_entry(service).record_path, tmp_path / "nital/project.json":
        with lock_file(path, allow_reading=False):
            service.refresh()
            snapshot = service.project.snapshot
        assert (get_entry(service).edits, snapshot.settings.sample.material, snapshot.read_errors) == (
            (FIRST,),
            "C45",
            (),
        )


def test_an_edit_on_an_image_that_is_locked_and_touched_is_kept(service, lock_file, tmp_path):
    key = get_entry(service).key
    (tmp_path / "a.png").touch()
    with lock_file(tmp_path / "a.png", allow_reading=False):
        service.add_edit(key, SECOND)
        assert get_entry(service).key == key
    service.refresh()
    assert (get_entry(service).key, read_edits(tmp_path)) == (key, (FIRST, SECOND))


def test_a_locked_training_file_stops_no_edit_and_is_exported_later(service, lock_file, tmp_path):
    labels = tmp_path / "nital/phases/labels/a.tif"
    with lock_file(labels):
        service.add_edit(get_entry(service).key, SECOND)
        assert service.exporter.task.end_event.wait(60)
        assert "another process" in service.exporter.task.error
    assert read_edits(tmp_path) == (FIRST, SECOND)
    service.refresh()
    assert service.exporter.task.end_event.wait(60)
    assert read_labels(labels)[12, 9] == 2
