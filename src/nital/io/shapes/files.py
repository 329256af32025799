"""Finding and reading files of shapes, and pairing them with images."""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import numpy as np

from nital.errors import NitalError
from nital.io.formats.plane import translate_decode_errors
from nital.io.shapes.shape import ShapeFile
from nital.limits import MAX_TABLE_BYTES

_READERS = {".roi": "imagej", ".zip": "imagej", ".json": "labelme"}
_ROI_SET_NAME = re.compile(r"(^|[/_ .-])roi(s|set)?$|(?<![^/])roiset[_ -]", re.IGNORECASE)
_MAX_COORDINATE = 10**7


def is_shape_file(path: object) -> bool:
    return isinstance(path, Path) and path.suffix.lower() in _READERS and not path.is_dir()


def read_shapes(path: str | Path) -> ShapeFile:
    """The shapes of an ImageJ `.roi` or `RoiSet.zip`, or of LabelMe JSON, in the file's order."""
    path = Path(path)
    if not is_shape_file(path):
        raise NitalError(f"Expected an ImageJ .roi or RoiSet.zip, or LabelMe .json, found {path.name}.")
    with translate_decode_errors(path):
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise NitalError(f"the file is above the limit of {MAX_TABLE_BYTES // 2**20} MiB.")
        found = import_module(f"nital.io.shapes.{_READERS[path.suffix.lower()]}").read_shape_file(path)
        for shape in found.shapes:
            points = np.concatenate([shape.points, *shape.other_rings])
            if not len(points) or not (np.abs(points) < _MAX_COORDINATE).all():
                raise ValueError(f"the shape {shape.name!r} has no valid coordinates")
        return found


def iter_shape_files(directory: Path) -> Iterator[Path]:
    """The files under `directory` that hold shapes. Other archives and other JSON are skipped."""
    for path in sorted(filter(is_shape_file, directory.rglob("*"))):
        if any(part.startswith(".") for part in path.relative_to(directory).parts):
            continue
        with translate_decode_errors(path), path.open("rb") as file:
            start = file.read(4096)
        if b'"shapes"' in start if path.suffix.lower() == ".json" else start[:4] == b"Iout" or b".roi" in start:
            yield path


def get_image_stem(name: str) -> str:
    """The image that a shape file is named after: `a.json`, `a_RoiSet.zip`, `RoiSet_a.zip`, `a/RoiSet.zip` give `a`."""
    return _ROI_SET_NAME.sub("", name.rpartition(".")[0])
