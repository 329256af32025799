"""Stitching a project's tiles, or merging its focus series, into one image that takes their place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

from nital.errors import NitalError
from nital.io.calibration.scale import ROUNDING_TOLERANCE
from nital.project.adjustments import get_specimen_names
from nital.project.catalog import ImageEntry
from nital.project.images import ImageCache
from nital.project.options import replace_option_names
from nital.project.store import Project
from nital.text import format_name_list

type CompositeKind = Literal["mosaic", "focus"]


@dataclass(frozen=True)
class CompositeSummary:
    """`key` is the new image's. `notes` name the sources that did not fit, which stay in the project."""

    key: str
    notes: list[str]


def combine_images(
    project: Project, images: ImageCache, kind: CompositeKind, entries: Sequence[ImageEntry]
) -> CompositeSummary:
    """The sources are removed from the project, or their area would count twice. Their files stay."""
    from nital.composite.focus import stack_focus
    from nital.composite.stitching import stitch_tiles

    if len(entries) < 2:
        raise NitalError("Tick two images or more.")
    project.acquire_write_lock()
    first, specimen = entries[0].ref.path, get_specimen_names(project.snapshot)[entries[0].key]
    paths = (first.with_name(f"{first.stem}-{kind}{f'-{number}' * (number > 1)}.ome.tif") for number in count(1))
    combine, output = stitch_tiles if kind == "mosaic" else stack_focus, next(p for p in paths if not p.exists())
    composite = combine(
        [entry.ref for entry in entries], output, pixel_size_um=_get_common_pixel_size(project, images, entries)
    )
    if project.watcher:
        project.watcher.mark_complete(output)
    project.refresh()
    result = next(entry for entry in project.snapshot.images.values() if entry.ref.path == output)
    if get_specimen_names(project.snapshot)[result.key] != specimen:
        project.update_record(result.key, lambda _: {"specimen": specimen})
    for entry in entries:
        if entry.ref.id not in composite.failed:
            project.update_record(entry.key, lambda _: {"is_removed": True, "combined_into": result.ref.id})
    notes = [*(f"{name} was not used: {cause}" for name, cause in composite.failed.items()), *composite.warnings]
    if edited := [entry.ref.id for entry in entries if entry.edits]:
        notes.append(f"The edits of {format_name_list(edited)} were not carried over.")
    return CompositeSummary(result.key, list(map(replace_option_names, notes)))


def _get_common_pixel_size(project: Project, images: ImageCache, entries: Sequence[ImageEntry]) -> float | None:
    """None unless a scale was set in the app; the files' own are then compared when they are read."""
    if not project.snapshot.settings.scale and not any(entry.scale for entry in entries):
        return None
    sizes = [size for entry in entries if (size := images.find_pixel_size(project.snapshot, entry))]
    if sizes and not math.isclose(min(sizes), max(sizes), rel_tol=ROUNDING_TOLERANCE):
        raise NitalError(f"The images differ in scale, from {min(sizes):.4g} to {max(sizes):.4g} µm per pixel.")
    return sizes[0] if sizes else None
