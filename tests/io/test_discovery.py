import errno
import hashlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nital.errors import NitalError
from nital.io.atomic import atomic_path, write_text
from nital.io.discovery import OUTPUT_MARKER, ImageRef, find_images
from nital.io.hashing import hash_file
from nital.io.names import ImageIndex, assign_output_names, check_file_name


def write_images(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(directory / name, "PNG")


def test_directory_listing_skips_hidden_files_and_outputs(tmp_path):
    write_images(tmp_path, "10.png", "2.PNG", "钢/no suffix", ".hidden.png", "out/labels/1.tif")
    for name in ("2.txt", "points.csv", "broken.tif"):
        write_text(tmp_path / name, "BM is not a bitmap")
    (tmp_path / "out" / OUTPUT_MARKER).touch()
    assert [ref.id for ref in find_images(tmp_path)] == ["2.PNG", "10.png", "broken.tif", "钢/no suffix"]
    assert [ref.id for ref in find_images(tmp_path / "out" / "labels")] == ["1.tif"]


def test_ids_stay_apart_and_no_file_counts_twice(tmp_path):
    write_images(tmp_path, "A/1.png", "B/1.png")
    refs = find_images([tmp_path / "A", tmp_path / "B", tmp_path / "A" / "1.png"])
    assert [ref.id for ref in refs] == ["A/1.png", "B/1.png"]
    assert ImageIndex(refs).match("D:\\old\\b\\1.PNG") == refs[1]


def test_nothing_found(tmp_path):
    with pytest.raises(NitalError, match="No images"):
        find_images(tmp_path)
    with pytest.raises(NitalError, match="does not exist"):
        find_images(tmp_path / "gone")


@given(st.sets(st.from_regex(r"[aA](_png)?(_2)?\.(png|PNG|jpg)(#1)?", fullmatch=True), min_size=1))
def test_output_names_never_collide(ids):
    names = assign_output_names([ImageRef(Path(name), name) for name in sorted(ids)])
    assert len({name.lower() for name in names.values()}) == len(ids)


def test_a_full_disk_leaves_the_old_file(tmp_path):
    write_text(path := tmp_path / "a.txt", "old")
    with pytest.raises(NitalError, match="No space"), atomic_path(path) as temporary:
        temporary.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert list(tmp_path.iterdir()) == [path]
    assert hash_file(path) == hashlib.sha256(b"old").hexdigest()


def test_masks_and_labels_are_not_fields(tmp_path):
    for name in ("a.png", "mask.png", "labels/a.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    exclude = [tmp_path / "mask.png", tmp_path / "labels", None]
    assert [ref.id for ref in find_images(tmp_path, exclude)] == ["a.png"]
    assert [ref.id for ref in find_images(sorted(tmp_path.glob("*.png")), exclude)] == ["a.png"]
    assert len(find_images(tmp_path, [tmp_path])) == 3


@pytest.mark.parametrize(
    "name", ["nul .png", "CONIN$.png", "com¹", "钢" * 90, "a/b", "a\\b", "c:", ".a", "a.", "a?", ""]
)
def test_unsafe_file_names_are_refused(name):
    with pytest.raises(NitalError, match="cannot name a file"):
        check_file_name(name)


@pytest.mark.parametrize("name", ["null.png", "Stahl ü 1.5.tif", "钢" * 60])
def test_ordinary_file_names_pass(name):
    assert check_file_name(name) == name


@pytest.mark.parametrize(
    ("marker", "has_results", "expected"),
    [
        ("overlays\n", True, ["a.png", "labels/a.png"]),
        ("", True, ["a.png"]),
        ("", False, []),
    ],
)
def test_a_run_among_micrographs_hides_only_its_own_images(tmp_path, marker, has_results, expected):
    for name in ("b.png", "lot/a.png", "lot/labels/a.png", "lot/overlays/a.png", *["lot/results.json"] * has_results):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "lot" / ".nital-output").write_text(marker, encoding="utf-8")
    assert [ref.id for ref in find_images(tmp_path)] == ["b.png", *(f"lot/{name}" for name in expected)]
    if expected:
        assert [ref.id for ref in find_images(tmp_path / "lot")] == expected
