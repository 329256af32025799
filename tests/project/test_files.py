"""Files that are added, replaced, removed or still being written, and the scales that they get."""

import io
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile

from nital.errors import NitalError
from nital.io.writing import encode_picture, write_picture
from nital.project import catalog, watcher
from nital.project.records import Edit, Scale
from nital.project.scales import measure_scale_bar
from nital.project.store import Project
from nital.project.upload import add_file


def make_pixels(seed, shape=(240, 320)):
    return np.random.default_rng(seed).integers(90, 160, shape, np.uint8)


def encode_tiff(seed):
    tifffile.imwrite(buffer := io.BytesIO(), make_pixels(seed))
    return buffer.getvalue()


def encode_jeol_sidecar(bar_um):
    """The bar is 100 pixels long."""
    return f"$CM_FORMAT JEOL\n$CM_FULL_SIZE 320 240\n$$SM_MICRON_BAR 100\n$$SM_MICRON_MARKER {bar_um}um\n".encode()


def add_files(service, files):
    batch = {}
    for name, content in files.items():
        add_file(service.project, name, io.BytesIO(content), batch)
    service.refresh()


def get_keys(project):
    return {entry.ref.id: key for key, entry in project.snapshot.images.items()}


def get_pixel_sizes(service):
    snapshot = service.project.snapshot
    return {entry.ref.id: service.images.get_pixel_size(snapshot, entry) for entry in snapshot.images.values()}


@pytest.mark.parametrize("scope", ["default", "all"])
def test_a_scale_bar_sets_no_scale_of_another_image_size_or_of_an_image_with_its_own_bar(tmp_path, open_service, scope):
    with_bar = make_pixels(3)
    with_bar[195:235, 180:310] = 255
    with_bar[222:228, 195:295] = 0
    cv2.putText(with_bar, "20 um", (215, 215), cv2.FONT_HERSHEY_SIMPLEX, 0.55, 0, 1, cv2.LINE_AA)
    images = {"a": make_pixels(0), "b": make_pixels(1), "binned": make_pixels(2, (120, 160)), "with-bar": with_bar}
    for name, pixels in images.items():
        write_picture(tmp_path / f"{name}.png", pixels)
    service, scale = open_service(tmp_path), measure_scale_bar("50 um", (0, 0), (100, 0), (240, 320))
    assert "binned.png" in service.set_scale(get_keys(service.project)["a.png"], scale, scope)
    write_picture(tmp_path / "later.png", make_pixels(4, (480, 640)))
    service.refresh()
    expected = {"a.png": 0.5, "b.png": 0.5, "binned.png": None, "later.png": None}
    assert get_pixel_sizes(service) == expected | {"with-bar.png": pytest.approx(0.2, rel=0.02)}


@pytest.mark.parametrize("second_name", ["X.tif", "X.TIFF"])
def test_files_of_the_same_name_keep_their_own_sidecars(tmp_path, open_service, second_name):
    service = open_service(tmp_path)
    add_files(service, {"X.tif": encode_tiff(0), "X.txt": encode_jeol_sidecar(10)})
    for _ in range(2):
        add_files(service, {second_name: encode_tiff(1), "X.txt": encode_jeol_sidecar(50)})
    assert get_pixel_sizes(service) == {"X.tif": 0.1, f"X-2{Path(second_name).suffix}": 0.5}


def test_a_sidecar_that_comes_alone_is_used_only_where_its_image_is_certain(tmp_path, open_service):
    service = open_service(tmp_path)
    for name, seed in ("X.tif", 0), ("X.tif", 1), ("Y.tif", 2):
        add_files(service, {name: encode_tiff(seed)})
    assert set(get_pixel_sizes(service).values()) == {None}
    with pytest.raises(NitalError, match="together with its own image"):
        add_files(service, {"X.txt": encode_jeol_sidecar(50)})
    add_files(service, {"Y.txt": encode_jeol_sidecar(20)})
    add_files(service, {"X.tif": encode_tiff(1), "X.txt": encode_jeol_sidecar(50)})
    assert get_pixel_sizes(service) == {"X.tif": None, "X-2.tif": 0.5, "Y.tif": 0.2}


def test_a_broken_file_is_replaced_by_its_new_export_and_kept_aside(tmp_path, open_service):
    service, content = open_service(tmp_path), encode_picture(make_pixels(0), ".png")
    add_files(service, {"a.png": content[:999]})
    add_files(service, {"a.png": content})
    assert list(get_keys(service.project)) == ["a.png"]
    assert (tmp_path / "a.png").read_bytes() == content
    assert (tmp_path / "nital/replaced/a.png").read_bytes() == content[:999]


def test_a_removed_image_keeps_its_file_and_returns_with_its_edits(tmp_path, open_service):
    service = open_service(tmp_path)
    add_files(service, {"a.tif": encode_tiff(0), "b.tif": encode_tiff(1)})
    key, edit = get_keys(service.project)["a.tif"], Edit(kind="label", points=[(3, 4)], phase=1)
    service.add_edit(key, edit)
    for restore in (
        lambda: service.revert_step("undo"),
        lambda: service.set_removed([key], False),
        lambda: add_files(service, {"a.tif": encode_tiff(0)}),
    ):
        service.set_removed([key], True)
        assert list(get_keys(Project(tmp_path))) == ["b.tif"]
        assert not service.project.snapshot.missing
        restore()
        assert [entry.edits for entry in service.project.snapshot.images.values()] == [(edit,), ()]


def test_the_pages_of_a_large_stack_join_only_when_chosen(tmp_path, open_service, monkeypatch):
    with tifffile.TiffWriter(tmp_path / "stack.tif") as writer:
        for seed in range(6):
            writer.write(make_pixels(seed))
    service = open_service(tmp_path)
    assert not service.project.snapshot.images
    with pytest.raises(NitalError, match=r"which images of stack\.tif"):
        service.run_analyses(["grains"])
    service.choose_pages(next(iter(service.project.snapshot.hidden)), [1, 4])
    assert list(get_keys(Project(tmp_path))) == ["stack.tif#2", "stack.tif#5"]

    service.set_scale(get_keys(service.project)["stack.tif#2"], Scale(pixel_size_um=1))
    (tmp_path / "nital/project.json").write_text('{"format_version": 2}', encoding="utf-8")  # it stored no choice
    assert len(Project(tmp_path).snapshot.images) == 6


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp"])
def test_a_half_written_file_is_not_listed_however_long_its_writer_pauses(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(watcher, "SETTLE_TIME_S", 0)
    content = encode_tiff(0) if suffix == ".tif" else cv2.imencode(suffix, make_pixels(0))[1].tobytes()
    project, path = Project(tmp_path, is_watched=True), tmp_path / f"a{suffix}"
    for length in 0, 12, len(content) // 2, len(content) - 99:
        path.write_bytes(content[:length])
        project.refresh()
        assert not project.snapshot.images
    path.write_bytes(content)
    assert project.watcher.has_changes()
    project.refresh()
    assert list(get_keys(project)) == [path.name]


def test_a_file_is_not_opened_while_it_changes_and_a_broken_one_is_listed_in_the_end(tmp_path, monkeypatch):
    project = Project(tmp_path, is_watched=True)
    (tmp_path / "a.tif").write_bytes(encode_tiff(0)[:9999])
    with monkeypatch.context() as patch:
        patch.setattr(watcher, "SETTLE_TIME_S", 600)
        for module, name in (watcher, "detect_format"), (catalog, "find_images"):
            patch.setattr(module, name, lambda *_: pytest.fail("the file was opened"))
        project.refresh()
    monkeypatch.setattr(watcher, "SETTLE_TIME_S", 0)
    monkeypatch.setattr(watcher, "WRITE_TIMEOUT_S", 0)
    project.refresh()
    assert list(get_keys(project)) == ["a.tif"]


def test_a_renamed_image_is_never_taken_for_a_half_written_one(tmp_path):
    (tmp_path / "a.tif").write_bytes(encode_tiff(0))
    project = Project(tmp_path, is_watched=True)
    shutil.move(tmp_path / "a.tif", tmp_path / "b.tif")
    project.refresh()
    assert list(get_keys(project)) == ["b.tif"]
