"""The `.nital` file: a zip of a JSON manifest, plain arrays and ONNX graphs. Nothing in it is code."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from nital import limits
from nital.errors import NitalError
from nital.io.atomic import write_bytes

FORMAT_VERSION = 1
Kind = Literal["phases", "grains", "grade"]
Member = bytes | np.ndarray

_MANIFEST = "manifest.json"
_ARRAY_SUFFIX = ".npy"
_CORRUPTION_ERRORS = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def write_model(path: str | Path, kind: Kind, manifest: Mapping[str, Any], members: Mapping[str, Member]) -> None:
    """Write atomically. The same model always gives the same bytes."""
    check_model_path(path, overwrite=True)
    header = {"format_version": FORMAT_VERSION, "kind": kind, "model": manifest}
    files = {_MANIFEST: json.dumps(header, indent=1, ensure_ascii=False, allow_nan=False).encode("utf-8")}
    for name, member in sorted(members.items()):
        if isinstance(member, np.ndarray):
            files[name + _ARRAY_SUFFIX] = _pack_array(member)
        else:
            files[name] = member
    _check_sizes(path, {name: len(content) for name, content in files.items()})
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)  # dated 1980, whenever it is written
            entry.create_system = 0
            # A network's weights hardly shrink, and trying takes most of the time of saving.
            archive.writestr(entry, content, zipfile.ZIP_STORED if name.endswith(".onnx") else zipfile.ZIP_DEFLATED)
    write_bytes(Path(path), buffer.getvalue())


def read_model(path: str | Path, kind: Kind) -> tuple[dict[str, Any], dict[str, Member]]:
    """The manifest and members as they were written. Build the model from them inside `translate_model_errors`."""
    with _open_archive(path) as (archive, header):
        if header["kind"] != kind:
            raise NitalError(
                f"{path} is a {header['kind']} model, but a {kind} model is needed. "
                f"Use it with `nital {header['kind']} run`, or make one with `nital {kind} train`."
            )
        members: dict[str, Member] = {}
        for name in archive.namelist():
            if name.endswith(_ARRAY_SUFFIX):
                members[name.removesuffix(_ARRAY_SUFFIX)] = _unpack_array(_read_member(archive, name))
            elif name != _MANIFEST:
                members[name] = _read_member(archive, name)
        return dict(header["model"]), members


@contextmanager
def translate_model_errors(path: str | Path) -> Iterator[None]:
    """Report what goes wrong while building a model from its file as a fault of that file."""
    try:
        yield
    except _CORRUPTION_ERRORS as error:
        if isinstance(error, NitalError) and str(path) in str(error):
            raise
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise NitalError(
            f"{path} is damaged or is not a nital model ({cause}). Copy the file again, or train the model again."
        ) from error


def read_member_array(
    members: Mapping[str, Member], name: str, dtype: Any, shape: tuple[int | None, ...]
) -> np.ndarray:
    """A member, checked to be a finite array of that type and shape (None: any length), as kernels rely on."""
    array = members[name]
    if not isinstance(array, np.ndarray) or array.dtype != dtype or array.ndim != len(shape):
        raise ValueError(f"{name} should be a {len(shape)}-dimensional array of {np.dtype(dtype)}")
    if any(expected not in (None, found) for expected, found in zip(shape, array.shape, strict=True)):
        raise ValueError(f"{name} should have the shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds values that are not finite")
    return array


def add_prefix[AnyMember: Member](prefix: str, members: Mapping[str, AnyMember]) -> dict[str, AnyMember]:
    """Put one part's members under a common path prefix."""
    return {f"{prefix}/{name}": member for name, member in members.items()}


def strip_prefix[AnyMember: Member](prefix: str, members: Mapping[str, AnyMember]) -> dict[str, AnyMember]:
    """The inverse of `add_prefix`."""
    directory = f"{prefix}/"
    return {name.removeprefix(directory): member for name, member in members.items() if name.startswith(directory)}


@contextmanager
def _open_archive(path: str | Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    try:
        with translate_model_errors(path), zipfile.ZipFile(path) as archive:
            _check_sizes(path, {entry.filename: entry.file_size for entry in archive.infolist()})
            header = json.loads(_read_member(archive, _MANIFEST))
            if header["format_version"] > FORMAT_VERSION:
                raise NitalError(
                    f"{path} has model format {header['format_version']}, but this nital reads up to "
                    f"{FORMAT_VERSION}. Upgrade nital."
                )
            if header["kind"] not in get_args(Kind):
                raise ValueError(f"unknown kind {header['kind']!r}")
            yield archive, header
    except OSError as error:
        raise NitalError(f"Cannot read the model {path}: {error.strerror}. Give the path of a .nital file.") from error


def _check_sizes(path: str | Path, sizes: Mapping[str, int]) -> None:
    for what, found, limit in [
        ("bytes when unpacked", sum(sizes.values()), limits.MAX_MODEL_BYTES),
        ("bytes of manifest", sizes.get(_MANIFEST, 0), limits.MAX_MANIFEST_BYTES),
        ("members", len(sizes), limits.MAX_MODEL_MEMBERS),
    ]:
        if found > limit:
            raise NitalError(f"The model {path} is too large: it has {found:,} {what}, and the limit is {limit:,}.")


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    entry = archive.getinfo(name)
    # zipfile stops at the asked size only for these two methods; the others could unpack without bound.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} uses an unsupported compression")
    with archive.open(entry) as stream:
        return stream.read(entry.file_size)


def _pack_array(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, np.asarray(array, order="C"), version=(1, 0), allow_pickle=False)
    return buffer.getvalue()


def _unpack_array(content: bytes) -> np.ndarray:
    """`np.load` would allocate whatever shape the header claims; this is bounded by the bytes that are there."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, column_major, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biuf" or column_major:
        raise ValueError(f"an array should hold numbers in row order, but holds {dtype}")
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape).copy()


def check_model_path(path: str | Path | None, overwrite: bool = False) -> None:
    """Refuse a directory, a file that is no model, and an existing model unless `overwrite`."""
    if path is None or not Path(path).exists():
        return
    if Path(path).is_dir():
        raise NitalError(f"{path} is a directory. Name the model file, such as {Path(path, 'model.nital')}.")
    if not Path(path).stat().st_size:
        return
    if Path(path).suffix.lower() != ".nital" and not _is_model(path):
        raise NitalError(f"{path} exists and is not a model. Choose another name, ending in .nital.")
    if not overwrite:
        raise NitalError(f"{path} already exists. Choose another name, or give --overwrite to replace it.")


def _is_model(path: str | Path) -> bool:
    try:
        with _open_archive(path):
            return True
    except NitalError:
        return False
