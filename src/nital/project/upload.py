"""Copying files into a project. No existing file is overwritten; an unreadable one that is replaced is kept aside."""

import filecmp
import itertools
import shutil
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Literal

from nital.errors import NitalError
from nital.io.atomic import atomic_path
from nital.io.formats.detect import IMAGE_SUFFIXES, count_planes, read_plane
from nital.io.names import check_file_name
from nital.project.catalog import DATA_DIRECTORY_NAME, read_record, split_sidecar_name
from nital.project.recipes import RECIPE_SUFFIXES, RECIPES_DIRECTORY_NAME
from nital.project.records import ImageRecord, PhaseClass, ProjectSettings, Scale
from nital.project.scales import SAMPLE_SCALE_SOURCE
from nital.project.store import Project

type SampleKind = Literal["steel", "aluminium"]
type Batch = dict[tuple[Path, str], str]
"""By an added image's directory and its stem in lower case, the stem under which it was stored."""

_REPLACED_DIRECTORY_NAME = "replaced"
_SAMPLE_SHAPE, _SAMPLE_COUNT, _SAMPLE_PIXEL_SIZE_UM = (768, 1024), 4, 0.5


def find_unused_path(path: Path) -> Path:
    """`path`, or the first of `name-2`, `name-3`, ... that does not exist."""
    return next(candidate for candidate in _iter_numbered_paths(path) if not candidate.exists())


def _iter_numbered_paths(path: Path) -> Iterator[Path]:
    return itertools.chain([path], (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2)))


def add_file(project: Project, name: str, content: BinaryIO, batch: Batch | None = None) -> None:
    """Store an image or its sidecar under the relative path `name`, or a recipe or model among the project's recipes.

    `batch` holds the images that were added together with this file; they must come before their sidecars.
    """
    parts, suffix = [check_file_name(part) for part in name.split("/")], PurePosixPath(name).suffix.lower()
    sidecar_parts, batch = split_sidecar_name(parts[-1]), {} if batch is None else batch
    is_supported = sidecar_parts or suffix in (*RECIPE_SUFFIXES, *IMAGE_SUFFIXES)
    if not is_supported or parts[0].casefold() == DATA_DIRECTORY_NAME:
        raise NitalError(f"{name} is neither an image (PNG, JPEG, BMP, TIFF, CZI, LIF) nor a recipe or model.")
    _prepare_directory(project)
    if suffix in RECIPE_SUFFIXES:
        path = project.data_directory / RECIPES_DIRECTORY_NAME / parts[-1]
    else:
        path = project.directory.joinpath(*parts)
    if not path.resolve().is_relative_to(project.directory.resolve()):
        raise NitalError(f"{name} would lie outside the project.")
    received = project.data_directory / f".upload-{uuid.uuid4().hex}"
    with atomic_path(received) as temporary, temporary.open("wb") as file:
        shutil.copyfileobj(content, file)
    try:
        if sidecar_parts:
            path = _locate_sidecar(path, *sidecar_parts, batch)
        elif suffix in IMAGE_SUFFIXES:
            path = _locate_image(project, path, received, batch)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(received, path)
        elif not filecmp.cmp(path, received, shallow=False):  # these are found by name, so no other name will do
            advice = "" if sidecar_parts else f" Rename it, or remove the other from {path.parent}."
            raise NitalError(f"The project already holds a different {path.name}, which was kept.{advice}")
    finally:
        received.unlink(missing_ok=True)
    if project.watcher:
        project.watcher.mark_complete(path)


def _list_images_by_stem(directory: Path) -> dict[str, list[Path]]:
    images = defaultdict(list)
    for path in directory.iterdir() if directory.is_dir() else ():
        if path.suffix.lower() in IMAGE_SUFFIXES:
            images[path.stem.casefold()].append(path)
    return images


def _locate_image(project: Project, path: Path, received: Path, batch: Batch) -> Path:
    """The path of an identical file, of an unreadable one that it replaces, or an unused one.

    Sidecars are found by the stem, so only images of one batch share a stem.
    """
    images, key = _list_images_by_stem(path.parent), (path.parent, path.stem.casefold())
    for target in _iter_numbered_paths(path):
        if not (others := images[target.stem.casefold()]) or (batch.get(key) == target.stem and not target.exists()):
            break
        if target.is_file() and filecmp.cmp(target, received, shallow=False):
            _restore_image(project, target)
            break
        if others == [target] and not _is_readable(target) and _is_readable(received):
            (archive := project.data_directory / _REPLACED_DIRECTORY_NAME).mkdir(exist_ok=True)
            shutil.move(target, find_unused_path(archive / target.name))
            break
    batch[key] = target.stem
    return target


def _locate_sidecar(path: Path, stem: str, ending: str, batch: Batch) -> Path:
    if stored_stem := batch.get((path.parent, stem.casefold())):
        return path.with_name(stored_stem + ending)
    if _list_images_by_stem(path.parent)[f"{stem.casefold()}-2"]:
        raise NitalError(f"Several images were named {stem}. Add {path.name} together with its own image.")
    return path


def _is_readable(path: Path) -> bool:
    try:
        read_plane(path, count_planes(path) - 1)
    except NitalError:
        return False
    return True


def _restore_image(project: Project, path: Path) -> None:
    for key, entry in project.snapshot.hidden.items():
        if entry.ref.path == path and entry.record:
            project.update_record(key, lambda _: {"is_removed": False, "combined_into": None})


def import_record(project: Project, name: str, content: BinaryIO) -> None:
    """Store `project.json` or a file of `edits/` from a dropped project. The project must have no images yet."""
    if project.snapshot.images:
        raise NitalError("Another project's edits can be copied into an empty project only.")
    _prepare_directory(project)
    is_settings = check_file_name(name) == "project.json"
    path = project.data_directory / (name if is_settings else f"edits/{name}")
    if path.suffix != ".json" or path.exists():
        raise NitalError(f"Cannot import {name}: expected a .json file that the project does not have yet.")
    with atomic_path(path) as temporary:
        temporary.write_bytes(content.read())
        read_record(temporary, ProjectSettings if is_settings else ImageRecord)


def add_samples(project: Project, kind: SampleKind) -> None:
    """Add simulated images. Their scale and specimen are stored with each image, so that no other inherits them."""
    from nital.simulate.datasets import write_simulated
    from nital.simulate.steel import STEEL_CLASSES

    if project.snapshot.images:
        raise NitalError("Sample images go into an empty project only.")
    with tempfile.TemporaryDirectory() as directory:
        write_simulated(kind, directory, _SAMPLE_COUNT, _SAMPLE_SHAPE, 0)
        for path in sorted(Path(directory, "images").iterdir()):
            with path.open("rb") as file:
                add_file(project, path.name, file)
    project.refresh()
    scale = Scale(pixel_size_um=_SAMPLE_PIXEL_SIZE_UM, source=SAMPLE_SCALE_SOURCE)
    for key in project.snapshot.images:
        project.update_record(key, lambda _: {"scale": scale, "specimen": f"Simulated {kind}"})
    if kind == "steel":
        classes = [PhaseClass(id=number, name=name) for number, name in enumerate(STEEL_CLASSES, 1)]
        project.update_settings(lambda settings: settings.copy_with(classes=classes, last_class_id=len(classes)))


def _prepare_directory(project: Project) -> None:
    if not project.snapshot.images:
        project.directory.mkdir(parents=True, exist_ok=True)
    project.acquire_write_lock()
