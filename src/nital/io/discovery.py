"""Finding images in files and directories, and giving each an id."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nital.errors import NitalError
from nital.io.formats.detect import IMAGE_SUFFIXES, count_planes, detect_format, is_zarr
from nital.io.tables.delimited import read_text

type Paths = str | Path | Iterable[str | Path]
OUTPUT_MARKER = ".nital-output"
# Release 0.1 left the marker empty, and wrote a run's images into these subdirectories.
LEGACY_OUTPUT_NAMES = frozenset(
    (
        "labels",
        "overlays",
        "marks",
        "variation",
        "stages",
        "probabilities",
        "uncertainty",
        "phases",
        "impurities",
        "background",
    )
)


@dataclass(frozen=True)
class ImageRef:
    """`page` counts from 0 and is None in a file of one image; the id shows it from 1, as `stack.tif#1`."""

    path: Path
    id: str
    page: int | None = None


def find_images(inputs: Paths, exclude: Iterable[str | Path | None] = ()) -> list[ImageRef]:
    """Every image in these files and directories, once. A corrupt file is listed, and fails by name when it is read.

    Files and directories in `exclude`, such as a mask or label images, are left out. An excluded directory that is
    itself an input, or contains one, does not hide that input.
    """
    found: dict[tuple[Path, int | None], int] = {}
    given = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(item) for item in inputs]
    excluded = {Path(path).resolve() for path in exclude if path}
    for item in given:
        item, page = split_page(item)
        # Not resolve(): a link is known by its own name.
        root = Path(os.path.normpath(item.absolute()))
        if not root.exists():
            raise NitalError(f"{item} does not exist. Check the path.")
        if root.is_dir() and not is_zarr(root):
            for path in iter_image_files(root):
                if _is_excluded(path, root, excluded):
                    continue
                for number in _list_pages(path):
                    found.setdefault((path, number), len(path.relative_to(root).parts))
        elif not (excluded and len(given) > 1 and root.resolve() in excluded):
            for number in _list_pages(root) if page is None else [page]:
                found.setdefault((root, number), 1)
    if not found:
        where = ", ".join(map(str, given)) or "the empty list of inputs"
        raise NitalError(f"No images in {where}. nital reads PNG, JPEG, BMP, TIFF, CZI, LIF and OME-Zarr.")
    # Where ids from different inputs meet, all take in parent directories until they differ.
    for parents in range(max(len(path.parts) for path, _ in found)):
        refs = [_build_ref(path, page, depth + parents) for (path, page), depth in found.items()]
        if len({ref.id for ref in refs}) == len(refs):
            break
    return refs


def _is_excluded(path: Path, root: Path, excluded: set[Path]) -> bool:
    below_root = (path, *path.parents)[: len(path.relative_to(root).parts)]
    return bool(excluded) and any(part.resolve() in excluded for part in below_root)


def _build_ref(path: Path, page: int | None, depth: int) -> ImageRef:
    parts = [part for part in (path.drive.strip(":\\"), *path.parts[1:]) if part]
    name = os.fsencode("/".join(parts[-depth:])).decode("utf-8", "backslashreplace")
    return ImageRef(path, name if page is None else f"{name}#{page + 1}", page)


def split_page(path: Path) -> tuple[Path, int | None]:
    """`stack.tif#2` is page 1 of `stack.tif`, unless a file has that very name."""
    match = re.fullmatch(r"(.+)#([1-9]\d*)", path.name)
    return (path.with_name(match[1]), int(match[2]) - 1) if match and not path.exists() else (path, None)


def iter_image_files(directory: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Images under a directory in natural order (2 before 10), without hidden files and nital's own outputs."""
    if directory.resolve() in ancestors:
        return  # a link back up the tree
    try:
        entries = sorted(directory.iterdir(), key=_get_natural_key)
    except OSError as error:
        raise NitalError(f"Cannot look through {directory}: {error.strerror}.") from error
    output_names = _read_output_names(directory) or ()
    for path in entries:
        if path.name.startswith(".") or path.name in ("__MACOSX", "$RECYCLE.BIN", "System Volume Information"):
            continue
        if path.is_dir() and not is_zarr(path):
            if path.name not in output_names and _read_output_names(path) is not None:
                yield from iter_image_files(path, ancestors | {directory.resolve()})
        elif path.suffix.lower() in IMAGE_SUFFIXES or _is_image(path):
            yield path


def _read_output_names(directory: Path) -> Collection[str] | None:
    """The subdirectories that the marker lists as nital's output; None if all of `directory` is output."""
    marker = directory / OUTPUT_MARKER
    if not marker.is_file():
        return ()
    if names := read_text(marker).strip().splitlines():
        return names
    return LEGACY_OUTPUT_NAMES if (directory / "results.json").is_file() else None


def _get_natural_key(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.casefold()), path.name


def _is_image(path: Path) -> bool:
    try:
        return (path.is_file() or path.is_dir()) and detect_format(path) is not None
    except OSError:
        return False


def _list_pages(path: Path) -> Sequence[int | None]:
    try:
        count = count_planes(path)
    except NitalError:
        return [None]
    return range(count) if count > 1 else [None]
