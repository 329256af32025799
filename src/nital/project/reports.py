"""Runs over a project's images, and their certificate. Each run gets a new directory, so no report is overwritten."""

import datetime
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count, groupby
from pathlib import Path
from typing import Any, NamedTuple

from nital.errors import NitalError
from nital.io.discovery import ImageRef
from nital.io.hashing import hash_file
from nital.io.reading import read_micrograph
from nital.progress import track_progress
from nital.project.adjustments import build_adjustment, list_left_out
from nital.project.catalog import ImageEntry, Snapshot
from nital.project.certificates import (
    DRAFT_NAME,
    CertificateRecord,
    collect_details,
    read_certificate_record,
    write_draft,
)
from nital.project.live import LivePipeline
from nital.project.recipes import attach_models
from nital.project.store import Project
from nital.project.upload import find_unused_path
from nital.report.formatting import format_specimen
from nital.results.limits import get_worst_verdict, resolve_limits
from nital.results.record import load_verified
from nital.results.schema import ModelRecord, Verdict
from nital.runs.definition import AnalysisDefinition
from nital.runs.fields import Adjustment, load_image
from nital.runs.recipe import Recipe
from nital.runs.run import run_definition
from nital.text import format_name_list

RESULTS_DIRECTORY_NAME = "results"
_MAX_LISTED_RUNS = 40
_TIME_FORMAT = "%Y-%m-%d-%H%M%S"
_TIME_LENGTH = len("2000-01-01-000000")


class Procedure(NamedTuple):
    """A `recipe`, the `models` in memory that complete it by option, and the definition of its live results.

    `own_definitions` are, by image key, those with the model that a specimen's clicks have trained.
    `is_operated` is set on an operator's page, which has no panel to ask for the scale.
    """

    recipe: Recipe
    models: Mapping[str, Any] = {}
    live_definition: AnalysisDefinition | None = None
    own_definitions: Mapping[str, AnalysisDefinition] = {}
    is_operated: bool = False


@dataclass(frozen=True)
class RunSummary:
    """`lines` give each specimen's result."""

    directory: str
    title: str
    image_count: int
    lines: list[str]
    failed: list[str]
    verdict: Verdict | None
    is_verified: bool = True


@dataclass(frozen=True)
class Report:
    """The runs that were started together. `certificate` is a path within the results directory.

    The certificate is written last. Without one a run may be missing, and then there is no `verdict`; nor is there
    if a run has been changed or deleted since.
    """

    finished: str
    certificate: str | None
    record: CertificateRecord | None
    verdict: Verdict | None
    runs: list[RunSummary]


def run_procedures(
    project: Project,
    snapshot: Snapshot,
    procedures: Sequence[Procedure],
    pipeline: LivePipeline,
) -> list[Path]:
    """Run each on every image and draft one certificate. Returns the output directories; a failure removes them."""
    collect_details(snapshot.settings)
    for procedure in procedures:
        _check_procedure(snapshot, procedure, pipeline)
    project.acquire_write_lock()
    root, start = project.data_directory / RESULTS_DIRECTORY_NAME, datetime.datetime.now()
    times = (f"{start + datetime.timedelta(seconds=offset):{_TIME_FORMAT}}" for offset in count())
    prefix = next(time for time in times if not any(root.glob(f"{time}-*")))
    entries = {entry.ref.id: entry for entry in (snapshot.images | snapshot.hidden).values()}

    def get_adjustment(definition: AnalysisDefinition, ref: ImageRef) -> Adjustment:
        return build_adjustment(snapshot, entries[ref.id], definition.kind, definition.tools)

    directories: list[Path] = []
    try:
        for recipe, models, live_definition, own_definitions, _ in procedures:
            directories.append(directory := find_unused_path(root / f"{prefix}-{recipe.kind}"))
            recipe = attach_models(recipe, models, {option: directory / f"{option}.nital" for option in models})
            sample = snapshot.settings.sample.model_dump(exclude_none=True)
            definition = pipeline.build_definition(recipe.drop_identity().merge(sample=sample))
            if live_definition:
                sources = dict.fromkeys(snapshot.images, live_definition) | dict(own_definitions)
                pipeline.share_segmentations(sources, definition, snapshot)
            for number, own in enumerate(dict.fromkeys(own_definitions.values()), 1):
                own.model.save(path := directory / f"taught-{number}.nital")  # type: ignore[attr-defined]
                definition.model_records.append(ModelRecord(name=path.name, sha256=hash_file(path)))
            refs = [entry.ref for entry in snapshot.list_fields(recipe.kind)]
            left_out = [entry.ref for entry in list_left_out(snapshot, recipe.kind)]
            adjustments = partial(get_adjustment, definition)
            run_definition(definition, refs, directory, adjustments=adjustments, left_out=left_out)
    except BaseException:
        for directory in directories:
            shutil.rmtree(directory, ignore_errors=True)
        raise
    write_draft(directories, snapshot.settings)
    return directories


def _check_procedure(snapshot: Snapshot, procedure: Procedure, pipeline: LivePipeline) -> None:
    """Raise before any work if a limit names no quantity, or if a result would be missing for want of a scale."""
    recipe = procedure.recipe
    if not snapshot.list_fields(recipe.kind):
        raise NitalError(f"Every image is left out of {recipe.kind.capitalize()}.")
    quantities = (procedure.live_definition or pipeline.build_definition(recipe)).quantities
    limits = resolve_limits(quantities, recipe.limits)
    required = [q for q in quantities if q.name in limits or (q.headline and procedure.is_operated)]
    if not (scaled := [q.label for q in required if q.needs_scale]) or recipe.reading.pixel_size_um:
        return

    def lacks_scale(entry: ImageEntry) -> bool:
        try:
            image = load_image(read_micrograph, entry.ref, recipe.reading, build_adjustment(snapshot, entry))
        except NitalError:
            return False  # the run names it with its cause
        return not image.pixel_size_um

    entries = track_progress([entry for entry in snapshot.list_fields(recipe.kind) if not entry.scale], "Scales")
    if unscaled := [entry.ref.id for entry in entries if lacks_scale(entry)]:
        raise NitalError(f"Set the scale first: {scaled[0]} needs one, and {format_name_list(unscaled)} has none.")


def list_measured_kinds(project: Project) -> set[str]:
    runs = (project.data_directory / RESULTS_DIRECTORY_NAME).glob("*/")
    return {path.name[_TIME_LENGTH + 1 :].partition("-")[0] for path in runs}


def list_reports(project: Project) -> list[Report]:
    """Newest first."""
    paths = sorted((project.data_directory / RESULTS_DIRECTORY_NAME).glob("*/results.json"), reverse=True)
    reports = []
    for _, group in groupby(paths, lambda path: path.parent.name[:_TIME_LENGTH]):
        reports.append(
            _read_report(dict(sorted(((one, one.stat().st_mtime) for one in group), key=lambda item: item[1])))
        )
        if sum(len(report.runs) for report in reports) >= _MAX_LISTED_RUNS:
            break
    return reports


def _read_report(times: Mapping[Path, float]) -> Report:
    """`times` are those at which each run's results were written."""
    runs, directories = [_read_run(path, time) for path, time in times.items()], [path.parent for path in times]
    finished = f"{datetime.datetime.fromtimestamp(max(times.values())):%Y-%m-%d %H:%M}"
    first = next((directory for directory in directories if (directory / DRAFT_NAME).exists()), None)
    record = read_certificate_record(first) if first else None
    is_whole = not record or {*record.runs} == {run.directory for run in runs}
    if not (first and is_whole and all(run.is_verified for run in runs)):
        return Report(finished, None, None, None, runs)
    verdict = record.verdict if record else get_worst_verdict(run.verdict for run in runs)
    return Report(finished, f"{first.name}/{record.file if record else DRAFT_NAME}", record, verdict, runs)


def find_certificate(project: Project, first_run: str) -> tuple[Path, list[Path]]:
    """The current PDF that lies in the directory `first_run`, and the directories of all its runs."""
    root = project.data_directory / RESULTS_DIRECTORY_NAME
    for report in list_reports(project):
        if report.certificate and report.certificate.partition("/")[0] == first_run:
            names = report.record.runs if report.record else [run.directory for run in report.runs]
            return root / report.certificate, [root / name for name in names]
    raise NitalError(f"The runs of {first_run} are incomplete or have been changed. Run them again.")


@lru_cache(2 * _MAX_LISTED_RUNS)
def _read_run(path: Path, _modified: float) -> RunSummary:
    try:
        result = load_verified(path.parent)
    except NitalError as error:
        return RunSummary(path.parent.name, path.parent.name, 0, [], [str(error)], None, is_verified=False)
    return RunSummary(
        path.parent.name,
        result.title,
        len(result.images),
        [format_specimen(result.quantities, specimen) for specimen in result.specimens],
        [f"{failure.image}: {failure.cause}" for failure in result.failed],
        get_worst_verdict(specimen.verdict for specimen in result.specimens),
    )
