"""Copying files into a project. No existing file is overwritten."""

import filecmp
import itertools
import shutil
import tempfile
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Literal

from nital.errors import NitalError
from nital.io.atomic import atomic_path
from nital.io.formats.detect import IMAGE_SUFFIXES
from nital.io.names import check_file_name
from nital.project.catalog import read_record
from nital.project.recipes import RECIPE_SUFFIXES, RECIPES_DIRECTORY_NAME
from nital.project.records import ImageRecord, PhaseClass, ProjectSettings, Scale
from nital.project.scales import SAMPLE_SCALE_SOURCE
from nital.project.store import DATA_DIRECTORY_NAME, Project

type SampleKind = Literal["steel", "aluminium"]

_SIDECAR_SUFFIXES = (".txt", ".hdr")  # instruments store the scale in these
_SAMPLE_SHAPE, _SAMPLE_COUNT, _SAMPLE_PIXEL_SIZE_UM = (768, 1024), 4, 0.5


def find_unused_path(path: Path) -> Path:
    """`path`, or the first of `name-2`, `name-3`, ... that does not exist."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(candidate for candidate in itertools.chain([path], numbered) if not candidate.exists())


def add_file(project: Project, name: str, content: BinaryIO) -> None:
    """Store an image under the relative path `name`, or a recipe or model among the project's recipes."""
    parts, suffix = [check_file_name(part) for part in name.split("/")], PurePosixPath(name).suffix.lower()
    is_supported = suffix in (*RECIPE_SUFFIXES, *_SIDECAR_SUFFIXES, *IMAGE_SUFFIXES)
    if not is_supported or parts[0].casefold() == DATA_DIRECTORY_NAME:
        raise NitalError(f"{name} is neither an image (PNG, JPEG, BMP, TIFF, CZI, LIF) nor a recipe or model.")
    _prepare_directory(project)
    if suffix in RECIPE_SUFFIXES:
        path = project.data_directory / RECIPES_DIRECTORY_NAME / parts[-1]
    else:
        path = project.directory.joinpath(*parts)
    if not path.resolve().is_relative_to(project.directory.resolve()):
        raise NitalError(f"{name} would lie outside the project.")
    with atomic_path(target := find_unused_path(path)) as temporary, temporary.open("wb") as file:
        shutil.copyfileobj(content, file)
    if target != path and filecmp.cmp(path, target, shallow=False):
        target.unlink()
    elif target != path and suffix not in IMAGE_SUFFIXES:
        target.unlink()  # these are found by name, so another name would pair them wrongly
        raise NitalError(f"The project already holds a different {path.name}. Remove it from {path.parent} first.")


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
