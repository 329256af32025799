"""Choosing a reader by what a file holds, whatever its suffix."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from nital import limits
from nital.errors import NitalError
from nital.io.formats.plane import Plane, translate_decode_errors

IMAGE_SUFFIXES = frozenset(
    {
        ".png",
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".bmp",
        ".tif",
        ".tiff",
        ".btf",
        ".tf8",
        ".czi",
        ".lif",
        ".lext",
        ".zarr",
    }
)
_READERS = {"PNG": "bitmap", "JPEG": "bitmap", "BMP": "bitmap", "TIFF": "tiff", "CZI": "czi", "LIF": "lif"}


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def detect_format(path: Path) -> str | None:
    """The name of the format, or None where it is not one that nital reads."""
    if path.is_dir():
        return "OME-Zarr" if is_zarr(path) else None
    with path.open("rb") as file:
        start = file.read(18)
    if start.startswith(b"\x89PNG"):
        return "PNG"
    if start.startswith(b"\xff\xd8\xff"):
        return "JPEG"
    if start.startswith(b"BM") and start[15:18] == bytes(3):
        return "BMP"
    if start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
        return "TIFF"
    if start.startswith(b"ZISRAWFILE"):
        return "CZI"
    return "LIF" if start.startswith(b"\x70\0\0\0") and start[8:9] == b"*" else None


def _import_reader(path: Path) -> ModuleType:
    name = detect_format(path)
    if name is None:
        found = "a directory" if path.is_dir() else "other content" if path.stat().st_size else "an empty file"
        raise NitalError(f"expected a PNG, JPEG, BMP, TIFF, CZI, LIF or OME-Zarr image, found {found}.")
    # Imported on demand, so that a run pays only for the libraries its files need.
    return import_module(f"nital.io.formats.{_READERS.get(name, 'ome_zarr')}")


def count_planes(path: Path) -> int:
    """How many images the file holds, from its header."""
    with translate_decode_errors(path):
        count = _import_reader(path).count_planes(path)
        if count == 0:
            raise ValueError("it holds no image")
        if count > limits.MAX_IMAGES_PER_FILE:
            raise NitalError(f"{count:,} images in one file is above the limit of {limits.MAX_IMAGES_PER_FILE:,}.")
        return count


def read_plane(path: Path, page: int | None = None) -> Plane:
    """The image at `page`, counted from 0. Without a page the file must hold exactly one."""
    if page is None and (count := count_planes(path)) > 1:
        raise NitalError(f"{path.name} holds {count} images. Name one, from {path.name}#1 to {path.name}#{count}.")
    with translate_decode_errors(path):
        return _import_reader(path).read_plane(path, page or 0)
