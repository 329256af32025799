"""The files that the command line trains from, exported after each edit."""

import json
import math
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from nital.image.tiles import get_full_window
from nital.io.atomic import write_bytes, write_text
from nital.io.hashing import hash_json
from nital.io.names import strip_suffix
from nital.io.tables.delimited import write_csv
from nital.io.writing import encode_picture, write_labels
from nital.measure.labels import renumber_labels
from nital.project.catalog import ImageEntry, Snapshot
from nital.project.drawing import draw_exclusions, draw_strokes, find_labelled_classes
from nital.project.grain_examples import GrainLabeller
from nital.project.images import MAX_LIVE_PIXELS, ImageCache
from nital.project.records import CLICK_KINDS
from nital.project.store import Project
from nital.report.palette import build_label_palette

_MANIFEST_NAME = ".written.json"

type FileSpecs = Iterator[tuple[str, object, Callable[[Path], None]]]
"""For each file: its path within the subdirectory, all that decides its content, and its writer."""


class TrainingFiles:
    def __init__(self, project: Project, images: ImageCache, labeller: GrainLabeller) -> None:
        self._project, self._images, self._labeller = project, images, labeller
        self._listers = {
            "phases": self._list_phase_files,
            "masks": self._list_masks,
            "grade": self._list_grade_files,
            "grains": self._list_grain_files,
        }
        self._locks = {name: threading.Lock() for name in self._listers}

    def export(self, *subdirectories: str) -> None:
        """Write the files that are missing or out of date, by default in every subdirectory."""
        for name in subdirectories or self._listers:
            with self._locks[name]:
                self._write_files(self._project.data_directory / name, self._listers[name](self._project.snapshot))

    def list_corrected_images(self, snapshot: Snapshot) -> list[ImageEntry]:
        """Those whose corrected grains are exported."""
        return [
            entry
            for entry in snapshot.images.values()
            if any(edit.analysis == "grains" for edit in entry.edits)
            and 0 < math.prod(self._images.read_shape(entry) or [0]) <= MAX_LIVE_PIXELS
        ]

    def _write_files(self, directory: Path, specs: FileSpecs) -> None:
        expected = {name: (hash_json(content), write) for name, content, write in specs}
        try:
            written = dict(json.loads((directory / _MANIFEST_NAME).read_bytes()))
        except OSError, ValueError, TypeError:
            written = {}
        outdated = [
            name
            for name, (digest, _) in expected.items()
            if written.get(name) != digest or not (directory / name).exists()
        ]
        obsolete = [
            name
            for name in written
            if name not in expected and (directory / name).resolve().is_relative_to(directory.resolve())
        ]
        if not outdated and not obsolete:
            return
        self._project.acquire_write_lock()
        # The digests are cleared first, so that no file passes for up to date after a crash.
        write_text(directory / _MANIFEST_NAME, json.dumps(written | dict.fromkeys(outdated + obsolete)))
        for name in obsolete:
            (directory / name).unlink(missing_ok=True)
        for name in outdated:
            expected[name][1](directory / name)
        write_text(directory / _MANIFEST_NAME, json.dumps({name: digest for name, (digest, _) in expected.items()}))

    def _list_phase_files(self, snapshot: Snapshot) -> FileSpecs:
        class_names = snapshot.settings.class_names

        def write(entry: ImageEntry, path: Path) -> None:
            window = get_full_window(self._images.read_original(entry).shape)
            write_labels(
                path, draw_strokes(snapshot.get_strokes(entry), window), palette=build_label_palette(len(class_names))
            )

        if labelled := snapshot.find_edited("label"):
            yield "classes.txt", class_names, partial(write_text, text="\n".join(class_names) + "\n")
        for entry in labelled:
            if find_labelled_classes(strokes := snapshot.get_strokes(entry)):
                yield f"labels/{entry.output_name}.tif", (_get_content_id(entry), strokes), partial(write, entry)

    def _list_grade_files(self, snapshot: Snapshot) -> FileSpecs:
        entries = snapshot.find_edited(*CLICK_KINDS)

        def write(path: Path) -> None:
            rows = [
                (entry.ref.id, *click.points[0], click.kind)
                for entry in entries
                for click in self._labeller.get_examples(snapshot, entry).clicks.values()
            ]
            write_csv(path, header=("image", "x", "y", "label"), rows=rows)

        if entries:
            yield (
                "points.csv",
                [(entry.ref.id, _get_grain_inputs(snapshot, entry, "grade")) for entry in entries],
                write,
            )

    def _list_masks(self, snapshot: Snapshot) -> FileSpecs:
        """A directory of masks needs one for every image."""

        def write(entry: ImageEntry, path: Path) -> None:
            valid = ~draw_exclusions(entry.get_edits("exclusion"), self._images.read_shape(entry) or (1, 1))
            write_bytes(path, encode_picture(valid.view(np.uint8) * np.uint8(255), ".png"))

        for entry in snapshot.images.values() if snapshot.find_edited("exclusion") else ():
            # Images that differ only in their suffix find their masks by the full name.
            name = f"{entry.output_name}.png" if entry.output_name == strip_suffix(entry.ref.id) else entry.ref.id
            yield name, (entry.status and entry.status.size_bytes, entry.get_edits("exclusion")), partial(write, entry)

    def _list_grain_files(self, snapshot: Snapshot) -> FileSpecs:
        def write(entry: ImageEntry, path: Path) -> None:
            grains = self._labeller.get_grains(snapshot, entry)
            write_labels(path, renumber_labels(np.array(grains.segmentation.labels)), grains.image.pixel_size_um)

        for entry in self.list_corrected_images(snapshot):
            yield f"labels/{entry.output_name}.tif", _get_grain_inputs(snapshot, entry), partial(write, entry)


def _get_content_id(entry: ImageEntry) -> object:
    return entry.record and (entry.record.sha256, entry.record.page)


def _get_grain_inputs(snapshot: Snapshot, entry: ImageEntry, *analyses: str) -> object:
    edits = [edit for edit in entry.edits if edit.analysis in (None, "grains", *analyses)]
    return _get_content_id(entry), edits, snapshot.settings.grain_method, entry.scale, snapshot.settings.scale
