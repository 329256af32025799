"""In Chromium: no edit is lost, and the page says what has been saved."""

import errno
import os
import re
import shutil
from pathlib import Path

import pytest

from nital.project.service import ProjectService
from nital.project.store import Project

expect = pytest.importorskip("playwright.sync_api").expect

FIRST_IMAGE = "steel-001.png"


def count_edits(directory):
    return {entry.ref.id: len(entry.edits) for entry in Project(directory).snapshot.images.values() if entry.edits}


def read_settings(directory):
    return Project(directory).snapshot.settings


def paint_row(tab, y):
    tab.drag((10, y), (40, y), wait=False)


def wait_for_banner(tab, text):
    expect(tab.page.locator("#banners")).to_contain_text(text)


@pytest.mark.parametrize("is_moved", [False, True])
def test_strokes_and_details_made_while_stopped_are_saved_by_the_next_start(start_server, open_tab, steel, is_moved):
    server = start_server(steel)
    old = open_tab(server.address)
    old.wait_until_idle()
    server.stop()
    directory = steel.rename(steel.with_name("moved")) if is_moved else steel
    paint_row(old, 10)
    paint_row(old, 50)
    old.press("Report", "tab")
    old.page.get_by_label("Heat").fill("42")
    wait_for_banner(old, "3 edits not saved yet")

    restarted = start_server(directory)
    assert restarted.address != server.address
    new = open_tab(restarted.address)
    expect(new.page.locator("#toast")).to_contain_text("3 unsaved edits recovered")
    assert (count_edits(directory), read_settings(directory).order.heat) == ({FIRST_IMAGE: 2}, "42")
    old.page.bring_to_front()
    wait_for_banner(old, "Your work is saved: go on in the new page")


def test_unsaved_strokes_reach_another_port_as_a_download_and_no_other_project(
    start_server, open_tab, steel, aluminium
):
    server = start_server(steel)
    old, port = open_tab(server.address), int(re.search(r":(\d+)/", server.address)[1])
    old.wait_until_idle()
    server.stop()
    paint_row(old, 10)
    with old.page.expect_download() as download:
        old.press("Download")
    open_tab(start_server(aluminium, port=port).address).wait_until_idle()
    new = open_tab(start_server(steel).address)
    new.wait_until_idle()
    assert count_edits(steel) == count_edits(aluminium) == {}
    for _ in range(2):
        new.drop_files({download.value.suggested_filename: Path(download.value.path()).read_bytes()})
        expect(new.page.get_by_label(FIRST_IMAGE)).to_contain_text("1 label")
        new.expect_saved()
    assert count_edits(steel) == {FIRST_IMAGE: 1}


def test_renaming_or_touching_the_open_image_keeps_the_stroke_the_image_and_the_history(start_server, open_tab, steel):
    tab = open_tab(start_server(steel).address)
    tab.wait_until_idle()
    (steel / FIRST_IMAGE).rename(steel / "z.png")
    paint_row(tab, 10)
    thumbnail = tab.page.get_by_label("z.png")
    expect(thumbnail).to_contain_text("1 label")
    os.utime(steel / "z.png", (1e9, 1e9))
    paint_row(tab, 50)
    expect(thumbnail).to_contain_text("2 labels")
    expect(thumbnail).to_have_attribute("aria-current", "true")
    assert count_edits(steel) == {"z.png": 2}
    for _ in range(2):
        tab.keys.press("Control+z")
    expect(thumbnail).not_to_contain_text("label")


def test_a_stroke_on_a_removed_image_is_kept_and_its_banner_can_be_dismissed(
    start_server, open_tab, steel, tmp_path, monkeypatch
):
    tab = open_tab(start_server(steel).address)
    tab.wait_until_idle()
    monkeypatch.setattr(ProjectService, "poll_directory", lambda _: None)  # the stroke comes before the next poll
    (steel / FIRST_IMAGE).rename(tmp_path / "away.png")
    paint_row(tab, 10)
    wait_for_banner(tab, f"Missing or changed: {FIRST_IMAGE}")
    tab.press("Dismiss")
    expect(tab.page.locator("#banners")).not_to_contain_text("Missing")
    tab.page.reload()
    assert "Missing" not in tab.get_text("#banners")
    (tmp_path / "away.png").rename(steel / "back.png")
    assert count_edits(steel) == {"back.png": 1}


def test_two_tabs_keep_each_others_details_and_undo_only_their_own_edits(start_server, open_tab, steel):
    address = start_server(steel).address
    first, second = open_tab(address), open_tab(address)
    first.drag((10, 10), (40, 10))
    first.expect_saved()
    second.drag((10, 50), (40, 50))
    expect(first.page.get_by_label(FIRST_IMAGE)).to_contain_text("2 labels")
    first.page.reload()
    first.wait_until_idle()
    first.keys.press("Control+z")
    expect(first.page.get_by_label("Undo")).to_be_disabled()
    (edit,) = next(iter(Project(steel).snapshot.images.values())).edits
    assert edit.points[0] == (10, 50)

    for tab in first, second:
        tab.press("Report", "tab")
        tab.page.get_by_label("Material").focus()
    first.page.get_by_label("Material").fill("C45")
    second.page.get_by_label("Operator").fill("QA 2")
    for tab in first, second:
        expect(tab.page.get_by_label("Material")).to_have_value("C45")
        expect(tab.page.get_by_label("Operator")).to_have_value("QA 2")
    sample = read_settings(steel).sample
    assert (sample.material, sample.operator) == ("C45", "QA 2")


def test_a_second_app_is_read_only_from_the_start_and_a_cancelled_scale_stays_cancelled(start_server, open_tab, steel):
    first = start_server(steel)
    tab = open_tab(start_server(steel).address)
    wait_for_banner(tab, "Read-only")
    tab.drag((10, 10), (40, 10))
    tab.press("No scale")
    tab.page.get_by_label("Pixel size").fill("2")
    tab.press("Set scale")
    expect(tab.page.get_by_role("dialog")).to_contain_text("Another nital app")
    tab.press("Cancel")
    first.stop()
    expect(tab.page.locator("#banners")).not_to_contain_text("Read-only")
    tab.drag((10, 50), (40, 50))
    expect(tab.page.get_by_label(FIRST_IMAGE)).to_contain_text("1 label")
    snapshot = Project(steel).snapshot
    assert [snapshot.settings.scale, *(entry.scale for entry in snapshot.images.values())] == [None] * 3


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [(os, "fsync", OSError(errno.ENOSPC, "No space left on device")), (Path, "replace", PermissionError(13, "In use"))],
)
def test_an_edit_that_cannot_be_written_is_shown_as_unsaved_and_survives_a_reload(
    start_server, open_tab, steel, monkeypatch, owner, name, error
):
    def raise_error(*_):
        raise error

    tab = open_tab(start_server(steel).address)
    tab.page.on("dialog", lambda dialog: dialog.accept())
    tab.wait_until_idle()
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, raise_error)
        paint_row(tab, 10)
        wait_for_banner(tab, "1 edit not saved yet")
        tab.page.reload()
        wait_for_banner(tab, error.strerror)
        assert count_edits(steel) == {}
    tab.expect_saved()
    assert count_edits(steel) == {FIRST_IMAGE: 1}


def test_removing_a_painted_phase_asks_first_and_its_strokes_no_longer_count(start_server, open_tab, steel):
    tab = open_tab(start_server(steel).address)
    tab.press("Add a phase")
    expect(tab.page.get_by_label("Name of phase 3")).to_be_focused()
    tab.drag((10, 10), (40, 10))
    thumbnail = tab.page.get_by_label(FIRST_IMAGE)
    expect(thumbnail).to_contain_text("1 label")
    tab.page.locator("#class-3").hover()
    tab.press("Remove Phase 3")
    expect(tab.page.get_by_role("dialog")).to_contain_text("1 stroke")
    tab.page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(thumbnail).not_to_contain_text("label")
    assert "1 label" not in tab.get_text("#panel")
    tab.keys.press("Control+z")
    expect(thumbnail).to_contain_text("1 label")


def test_a_dropped_project_brings_its_edits_and_recent_projects_lead_back(start_server, open_tab, steel, tmp_path):
    server = start_server(steel)
    tab = open_tab(server.address)
    tab.drag((10, 10), (40, 10))
    tab.expect_saved()
    server.stop()
    shutil.copytree(steel, copy := tmp_path / "stick" / "order 7")
    files = [path for path in copy.rglob("[!.]*") if path.is_file()]

    tab = open_tab(start_server(None).address)
    tab.press(steel.name)
    expect(tab.page.get_by_label(FIRST_IMAGE)).to_contain_text("1 label")
    tab.drop_files({path.relative_to(copy.parent).as_posix(): path.read_bytes() for path in files})
    expect(tab.page.get_by_role("dialog")).to_contain_text("Copied with its edits")
    (created,) = (tmp_path / "home/nital-projects").iterdir()
    assert count_edits(created) == count_edits(steel) == {FIRST_IMAGE: 1}
    assert len(Project(steel).snapshot.images) == 2
