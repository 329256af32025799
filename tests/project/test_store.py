import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

from nital.errors import NitalError
from nital.io.discovery import find_images
from nital.io.labels import read_labels
from nital.io.writing import write_picture
from nital.project import upload
from nital.project.adjustments import get_specimen_names
from nital.project.locking import SaveError
from nital.project.records import Edit, Scale
from nital.project.store import Project

FIXTURE = Path(__file__).with_name("format-1")
STROKE = Edit(kind="label", points=[(3, 4), (20, 4)], radius_px=2, phase=1)
OTHER = Edit(kind="label", points=[(9, 12)], phase=2)


@pytest.fixture
def directory(tmp_path):
    for seed, name in enumerate(["a.png", "b.png"]):
        write_picture(tmp_path / "lab" / name, np.random.default_rng(seed).integers(0, 255, (21, 33), np.uint8))
    return tmp_path / "lab"


def get_keys(service):
    return {entry.ref.id: key for key, entry in service.project.snapshot.images.items()}


def read_edits(directory):
    return {entry.ref.id: entry.edits for entry in Project(directory).snapshot.images.values()}


def read_files(directory):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def edited(directory, open_service):
    service = open_service(directory)
    service.add_edit(get_keys(service)["a.png"], STROKE)
    service.files.export()
    return service


def test_a_project_of_format_1_opens(tmp_path):
    snapshot = Project(shutil.copytree(FIXTURE, tmp_path / "old")).snapshot
    (entry,) = snapshot.images.values()
    assert snapshot.settings.class_names == ("Ferrit", "Perlit ä")
    assert (snapshot.settings.scale.pixel_size_um, entry.scale.pixel_size_um) == (0.5, 0.25)
    assert [edit.kind for edit in entry.edits] == [
        "label",
        "correction",
        "split",
        "merge",
        "good",
        "bad",
        "exclusion",
    ]
    assert [edit.analysis for edit in entry.edits] == [*["phases"] * 2, *["grains"] * 2, *["grade"] * 2, None]
    assert not (snapshot.missing or snapshot.read_errors)


def test_a_project_of_format_2_opens(tmp_path):
    snapshot = Project(shutil.copytree(FIXTURE.with_name("format-2"), tmp_path / "copy")).snapshot
    (entry,), settings = snapshot.images.values(), snapshot.settings
    assert (entry.record.specimen, entry.skipped_analyses) == ("bar 1", ("grains",))
    assert [(edit.analysis, edit.kind, edit.value) for edit in entry.edits] == [("iron", "reclassify", "flake")]
    assert (settings.order.heat, settings.options) == ("42", {"iron": {"standard": "astm-e2567"}})
    assert settings.limits["iron"]["nodularity_percent"].min == 80


def test_looking_writes_nothing(directory, open_service):
    before, service = read_files(directory), open_service(directory)
    service.get_view("phases", get_keys(service)["a.png"])
    service.refresh()
    service.close()
    assert read_files(directory) == before
    assert not (directory / "nital").exists()


def test_opening_an_edited_project_writes_nothing(edited, directory, open_service):
    edited.close()
    before = read_files(directory)
    open_service(directory).files.export()
    assert read_files(directory) == before


def test_an_edit_is_on_disk_at_once_and_the_sources_are_untouched(directory, open_service):
    before, service = read_files(directory), open_service(directory)
    service.add_edit(get_keys(service)["a.png"], STROKE)
    assert read_edits(directory) == {"a.png": (STROKE,), "b.png": ()}
    service.close()
    assert before.items() <= read_files(directory).items()
    assert [ref.id for ref in find_images(directory)] == ["a.png", "b.png"]


def test_undo_and_redo_reach_the_disk_and_the_training_files(edited, directory):
    labels = directory / "nital/phases/labels/a.tif"
    assert [change.key for change in edited.revert_step("undo")] == [get_keys(edited)["a.png"]]
    edited.files.export()
    assert read_edits(directory)["a.png"] == ()
    assert not labels.exists()
    edited.revert_step("redo")
    edited.files.export()
    assert read_labels(labels).shape == (21, 33)
    assert read_labels(labels)[4, 3:21].tolist() == [1] * 18
    edited.revert_step("undo")
    edited.add_edit(get_keys(edited)["b.png"], OTHER)
    assert not edited.project.histories[""].redo


def test_edits_follow_their_image_when_the_folder_moves_and_names_are_swapped(edited, directory, open_service):
    edited.close()
    moved = directory.rename(directory.with_name("实验室"))
    for old, new in ("a", "x"), ("b", "a"), ("x", "b"):
        (moved / f"{old}.png").rename(moved / f"{new}.png")
    assert read_edits(moved) == {"a.png": (), "b.png": (STROKE,)}
    reopened = open_service(moved)
    reopened.refresh()
    reopened.close()
    assert [path.name for path in (moved / "nital/phases/labels").iterdir()] == ["b.tif"]


def test_a_replaced_image_gets_no_edits_until_the_original_returns(edited, directory):
    key, original = get_keys(edited)["a.png"], (directory / "a.png").read_bytes()
    write_picture(directory / "a.png", np.zeros((21, 33), np.uint8))
    edited.add_edit(key, OTHER)
    assert read_edits(directory)["a.png"] == ()
    assert [entry.ref.id for entry in edited.project.snapshot.missing.values()] == ["a.png"]
    (directory / "back.png").write_bytes(original)
    assert read_edits(directory)["back.png"] == (STROKE, OTHER)


def test_a_copy_of_an_image_does_not_take_its_edits(edited, directory):
    shutil.copy(directory / "a.png", directory / "0.png")
    assert read_edits(directory) == {"0.png": (), "a.png": (STROKE,), "b.png": ()}


@pytest.mark.parametrize("is_open", [True, False])
def test_a_renamed_image_keeps_its_edits_when_it_is_then_copied(edited, directory, is_open):
    if not is_open:
        edited.close()
    (directory / "a.png").rename(directory / "z.png")
    for copy_name in "0.png", "a.png":
        shutil.copy2(directory / "z.png", directory / copy_name)
    assert [name for name, edits in read_edits(directory).items() if edits] == ["z.png"]
    if is_open:
        edited.refresh()
    (directory / "z.png").rename(directory / "y.png")
    assert [name for name, edits in read_edits(directory).items() if edits] == ["y.png"]


def test_the_edits_of_a_deleted_duplicate_can_be_moved_to_its_copy(edited, directory):
    shutil.copy(directory / "a.png", directory / "copy.png")
    edited.refresh()
    keys = get_keys(edited)
    edited.add_edit(keys["copy.png"], OTHER)
    (directory / "a.png").unlink()
    edited.refresh()
    with pytest.raises(NitalError, match="not a copy"):
        edited.transfer_edits(keys["a.png"], keys["b.png"])
    edited.transfer_edits(keys["a.png"], keys["copy.png"])
    assert read_edits(directory)["copy.png"] == (STROKE, OTHER)


def test_undo_reverts_only_the_clients_own_change(edited, directory):
    edited.patch_settings({"limits": {"grains": {"G": {"min": 5}}}, "sample": {"material": "C45"}}, "first")
    edited.patch_settings({"limits": {"grains": {"G": {"max": 8}}}, "sample": {"operator": "QA"}}, "second")
    edited.revert_step("undo", "first")
    settings = Project(directory).snapshot.settings
    assert (settings.sample.material, settings.sample.operator) == (None, "QA")
    assert settings.limits["grains"]["G"].model_dump(exclude_none=True) == {"max": 8}


def test_pages_of_one_file_keep_their_own_edits(tmp_path, open_service):
    tifffile.imwrite(tmp_path / "stack.tif", np.zeros((2, 21, 33), np.uint8), photometric="minisblack")
    service = open_service(tmp_path)
    service.add_edit(get_keys(service)["stack.tif#2"], STROKE)
    service.close()
    (tmp_path / "stack.tif").rename(tmp_path / "new.tif")
    assert read_edits(tmp_path) == {"new.tif#1": (), "new.tif#2": (STROKE,)}


def test_a_full_disk_refuses_the_edit_and_keeps_the_earlier_ones(edited, directory, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        for change in lambda: edited.add_edit(get_keys(edited)["a.png"], OTHER), lambda: edited.revert_step("undo"):
            with pytest.raises(SaveError, match="No space left"):
                change()
    assert read_edits(directory)["a.png"] == (STROKE,)
    edited.add_edit(get_keys(edited)["a.png"], OTHER)
    assert read_edits(directory)["a.png"] == (STROKE, OTHER)


@pytest.mark.skipif(os.name == "nt", reason="Windows does not rename a folder that is in use")
def test_a_folder_moved_while_open_is_not_made_anew(edited, directory):
    moved = directory.rename(directory.with_name("moved"))
    with pytest.raises(SaveError, match="is gone"):
        edited.add_edit(get_keys(edited)["a.png"], OTHER)
    assert not directory.exists()
    moved.rename(directory)
    edited.add_edit(get_keys(edited)["a.png"], OTHER)
    assert read_edits(directory)["a.png"] == (STROKE, OTHER)


def test_a_second_app_waits_its_turn_and_then_keeps_the_first_ones_edits(directory, open_service):
    first, second = open_service(directory), open_service(directory)
    first.add_edit(get_keys(first)["a.png"], STROKE)
    with pytest.raises(SaveError, match="Another nital app"):
        second.add_edit(get_keys(second)["a.png"], OTHER)
    first.close()
    second.add_edit(get_keys(second)["a.png"], OTHER)
    assert read_edits(directory)["a.png"] == (STROKE, OTHER)


def test_a_damaged_record_is_named_and_left_alone(edited, directory, open_service):
    edited.close()
    (record_path,) = (directory / "nital/edits").iterdir()
    record_path.write_bytes(b"{ broken")
    service = open_service(directory)
    service.add_edit(get_keys(service)["a.png"], OTHER)
    assert record_path.name in service.project.snapshot.read_errors[0]
    assert record_path.read_bytes() == b"{ broken"


def test_newer_projects_and_foreign_folders_are_refused(directory):
    write_picture(directory / "nital" / "etched.png", np.zeros((4, 4), np.uint8))
    with pytest.raises(NitalError, match="holds other files"):
        Project(directory)
    (directory / "nital/project.json").write_text('{"format_version": 3}', encoding="utf-8")
    with pytest.raises(NitalError, match="newer nital"):
        Project(directory)


def test_strokes_of_a_removed_class_pass_to_no_other(edited, directory):
    edited.add_edit(get_keys(edited)["a.png"], OTHER)
    for class_id, name in (None, "Bainit ä"), (1, None), (None, "new"):
        edited.update_settings(lambda settings, change=(class_id, name): settings.with_class(*change))
    edited.files.export()
    assert (directory / "nital/phases/classes.txt").read_text(encoding="utf-8") == "Phase 2\nBainit ä\nnew\n"
    labels = read_labels(directory / "nital/phases/labels/a.tif")
    assert (np.count_nonzero(labels), labels[12, 9]) == (1, 1)


@pytest.mark.parametrize("name", ["phase 2", " ", "two\nlines"])
def test_invalid_class_names_are_refused(edited, name):
    with pytest.raises(NitalError):
        edited.update_settings(lambda settings: settings.with_class(1, name))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (Edit(kind="label", points=[(33, 0)], phase=1), "outside"),
        (Edit(kind="label", points=[(0, 0)], phase=9), "removed"),
        (Edit(kind="exclusion", points=[(0, 0), (32, 0), (32, 20), (0, 20)]), "whole image"),
    ],
)
def test_invalid_edits_are_refused(edited, edit, cause):
    with pytest.raises(NitalError, match=cause):
        edited.add_edit(get_keys(edited)["a.png"], edit)


def get_pixel_sizes(service):
    snapshot = service.project.snapshot
    return {entry.ref.id: service.images.get_pixel_size(snapshot, entry) for entry in snapshot.images.values()}


def add_calibrated_image(service):
    options = {"imagej": True, "resolution": (5, 5), "metadata": {"unit": "um"}}
    tifffile.imwrite(service.project.directory / "calibrated.tif", np.ones((21, 33), np.uint8), **options)
    service.refresh()


def test_the_default_scale_reaches_only_images_without_one_and_all_is_one_undo_step(edited, directory):
    shutil.copy(directory / "b.png", directory / "c.png")
    add_calibrated_image(edited)
    edited.set_scale(get_keys(edited)["a.png"], Scale(pixel_size_um=2))
    edited.set_scale(get_keys(edited)["b.png"], Scale(pixel_size_um=0.5), "default")
    expected = {"a.png": 2, "b.png": 0.5, "c.png": 0.5, "calibrated.tif": 0.2}
    assert get_pixel_sizes(edited) == expected
    edited.set_scale(get_keys(edited)["b.png"], Scale(pixel_size_um=3), "all")
    assert get_pixel_sizes(edited) == dict.fromkeys(expected, 3)
    edited.revert_step("undo")
    assert get_pixel_sizes(edited) == expected


@pytest.mark.parametrize("is_format_1", [False, True])
def test_the_samples_scale_and_specimen_pass_to_no_other_image(
    directory, tmp_path, open_service, monkeypatch, is_format_1
):
    monkeypatch.setattr(upload, "_SAMPLE_SHAPE", (64, 64))
    service = open_service(tmp_path / "samples")
    upload.add_samples(service.project, "steel")
    if is_format_1:
        service.close()
        shutil.rmtree(tmp_path / "samples/nital/edits")
        settings = '{"format_version": 1, "scale": {"pixel_size_um": 0.5, "source": "simulated"}}'
        (tmp_path / "samples/nital/project.json").write_text(settings, encoding="utf-8")
        service = open_service(tmp_path / "samples")
    shutil.copy(directory / "a.png", tmp_path / "samples")
    add_calibrated_image(service)
    sizes, specimens = get_pixel_sizes(service), get_specimen_names(service.project.snapshot)
    assert (sizes["steel-001.png"], sizes["a.png"], sizes["calibrated.tif"]) == (0.5, None, 0.2)
    assert specimens[get_keys(service)["a.png"]] != specimens[get_keys(service)["steel-001.png"]]
