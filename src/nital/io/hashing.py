"""SHA-256 of files, arrays and settings, to tell whether they have changed."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from nital.errors import NitalError


def hash_file(path: str | Path) -> str:
    """Of a file's bytes; for an OME-Zarr directory, of its files' names and hashes."""
    path = Path(path)
    if path.is_dir():
        names = sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
        return hashlib.sha256("".join(f"{name}\0{hash_file(path / name)}\n" for name in names).encode()).hexdigest()
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise NitalError(f"Cannot open {path}: {error.strerror}.") from error


def hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def hash_array(array: Any) -> str:
    hashed = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    for rows in range(0, array.shape[0], 256):
        hashed.update(np.ascontiguousarray(array[rows : rows + 256]).data)
    return hashed.hexdigest()
