"""An image's stored scale, specimen, exclusions and corrections, in the form that the pipeline takes."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from nital.project.catalog import ImageEntry, Snapshot
from nital.project.drawing import draw_uncounted
from nital.project.records import CLICK_KINDS, REGION, Edit
from nital.project.scales import get_default_scale, is_legacy_sample
from nital.runs.corrections import Correction, Tool
from nital.runs.fields import Adjustment, Field
from nital.runs.grouping import assign_specimens
from nital.runs.recipe import Recipe
from nital.text import fold_name, format_count, format_name_list

_PHASE_MAP_READERS = ("grains",)  # the map is corrected in one panel, for all
_GENERATED_NAME = re.compile(r"project-\d{4}-\d\d-\d\d(-\d+)?")  # of a project that was started without a directory


def get_edit_sources(kind: str) -> tuple[str, ...]:
    """The analyses whose edits apply to this one. A grade is given to the grains as they were corrected."""
    return ("grade", "grains") if kind == "grade" else (kind,)


def list_regions(entry: ImageEntry, kind: str) -> tuple[Edit, ...]:
    return tuple(edit for edit in entry.get_edits(REGION) if edit.analysis in get_edit_sources(kind))


def build_adjustment(snapshot: Snapshot, entry: ImageEntry, kind: str = "", tools: Sequence[Tool] = ()) -> Adjustment:
    """With the regions of the analysis `kind`, and the corrections for it that its `tools` can apply."""
    outlines, regions, scale = entry.get_edits("exclusion"), list_regions(entry, kind), entry.scale
    inclusions = entry.get_edits("inclusion")
    notes = [
        _describe_areas(outlines, "{} excluded"),
        _describe_areas(regions, "Measured only within {}"),
        _describe_areas(inclusions, "{} counted that nital took for mount"),
    ]
    edits = (
        edit
        for edit in entry.edits
        if edit.analysis in get_edit_sources(kind)
        or (kind in _PHASE_MAP_READERS and edit.analysis == "phases" and edit.kind in ("correction", "paint"))
    )
    return Adjustment(
        pixel_size_um=scale.pixel_size_um if scale else None,
        scale_source=scale.source if scale else "",
        default_scale=get_default_scale(snapshot, entry),
        excluded=partial(draw_uncounted, outlines, regions) if outlines or regions else None,
        included=tuple(edit.points[0] for edit in inclusions),
        notes=tuple(filter(None, notes)),
        corrections=tuple(correction for edit in edits for correction in to_corrections(snapshot, edit, tools)),
        specimen=_get_own_specimen(snapshot, entry),
    )


def _describe_areas(edits: Sequence[Edit], template: str) -> str | None:
    centres = ("({}, {})".format(*np.mean(edit.points, 0).astype(int)) for edit in edits)
    return f"{template.format(format_count(len(edits), 'area'))}, near {format_name_list(centres)}." if edits else None


def to_corrections(snapshot: Snapshot, edit: Edit, tools: Sequence[Tool]) -> list[Correction]:
    """None if no tool applies, as for a training label or for a phase that the model does not have."""
    name, value = edit.kind, edit.value
    if edit.kind in CLICK_KINDS:
        name, value = "reclassify", edit.kind
    elif edit.kind == "correction":
        class_names = {0: None} | {phase.id: phase.name for phase in snapshot.settings.classes}
        if edit.phase not in class_names:
            return []
        name, value = "paint", class_names[edit.phase]
    for tool in tools:
        choices = {fold_name(choice): choice for choice in tool.choices}
        if tool.name == name and (value is None or fold_name(value) in choices):
            choice, is_click = value and choices[fold_name(value)], tool.gesture == "click" and not edit.radius_px
            return [
                Correction(tool=name, points=points, radius_px=edit.radius_px, value=choice, name=edit.name)
                for points in (zip(edit.points) if is_click else [edit.points])
            ]
    return []


def _get_own_specimen(snapshot: Snapshot, entry: ImageEntry) -> str | None:
    name = entry.record.specimen if entry.record else None
    if name or snapshot.settings.sample.specimen:
        return name
    if is_legacy_sample(snapshot, entry):
        return "Simulated"
    is_in_unnamed_directory = "/" not in entry.ref.id and _GENERATED_NAME.fullmatch(entry.ref.path.parent.name)
    return "Specimen 1" if is_in_unnamed_directory else None


@lru_cache(2)
def get_specimen_names(snapshot: Snapshot) -> dict[str, str]:
    """By image key, as a run assigns them."""
    fields = {
        key: Field(entry.ref, entry.output_name, adjustment=Adjustment(specimen=_get_own_specimen(snapshot, entry)))
        for key, entry in (snapshot.images | snapshot.hidden).items()
    }
    names = assign_specimens(list(fields.values()), Recipe(kind="grains", sample=snapshot.settings.sample))
    return {key: names[field.ref.id] for key, field in fields.items()}


def list_left_out(snapshot: Snapshot, kind: str) -> list[ImageEntry]:
    """The images that a person left out of this analysis, or removed from a specimen that is still in the project."""
    names = get_specimen_names(snapshot)
    specimens = {names[key] for key in snapshot.images}
    return [entry for entry in snapshot.images.values() if kind in entry.skipped_analyses] + [
        entry
        for entry in snapshot.hidden.values()
        if entry.record and entry.record.is_removed and not entry.record.combined_into and names[entry.key] in specimens
    ]
