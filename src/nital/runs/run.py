"""An analysis over many images, from the inputs to the directory of results."""

import datetime
import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from nital import __version__
from nital.errors import OUT_OF_MEMORY, NitalError
from nital.io.atomic import defer_sync, write_bytes, write_text
from nital.io.calibration.scale import resolve_objective
from nital.io.discovery import ImageRef
from nital.io.hashing import hash_json
from nital.parallel import call_concurrently
from nital.progress import track_progress
from nital.report.run_report import build_report
from nital.report.tables import write_tables
from nital.results.limits import Limit, resolve_limits
from nital.results.quantity import Quantity
from nital.results.record import RECORD_FILE, RESULTS_FILE, get_private_path, serialise_result
from nital.results.run_set import MANIFEST_FILE, Manifest, write_manifest
from nital.results.schema import Failure, RunResult
from nital.results.specimens import summarise_specimens
from nital.runs.checkpoint import Checkpoint
from nital.runs.definition import AnalysisDefinition
from nital.runs.field_runner import FieldResult, FieldRunner, OpenImage, describe_failure
from nital.runs.fields import Adjustments, Field, Images, collect_fields
from nital.runs.grouping import assign_specimens, mark_duplicates
from nital.runs.output_directory import (
    ARCHIVE_DIRECTORY,
    RECIPE_FILE,
    OutputDirectory,
    open_output_directory,
)
from nital.runs.recipe import Recipe, is_path_option
from nital.runs.run_set import archive_runs, find_superseded_runs
from nital.runs.workers import Workers, open_workers
from nital.text import format_name_list

MAX_KEPT_OBJECT_BYTES = 2**24
LEFT_OUT = "Left out by the operator."

log = logging.getLogger("nital")


@dataclass(frozen=True, eq=False)
class RunPlan:
    """A run whose inputs, options and limits have been checked. `specimens` are by image id."""

    definition: AnalysisDefinition
    recipe: Recipe
    fields: Sequence[Field]
    specimens: Mapping[str, str]
    left_out: list[Failure]
    settings_key: str
    open_output: Callable[[], AbstractContextManager[OutputDirectory | None]]

    def check_output(self) -> None:
        """Raise the refusal that the output directory would give."""
        with self.open_output() as target:
            if target:
                target.check_extends_earlier(self.fields, self.specimens)


def run_definition(
    definition: AnalysisDefinition,
    images: Images,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    pdf: bool = False,
    scheduler: str | None = None,
    **arguments: Any,
) -> RunResult:
    """Measure every image, write the results into `output` if there is one, and return them.

    `arguments` are those of `plan_run`. An image that fails is listed in `failed` and stops no other. A run that was
    interrupted, or cancelled by its progress listener, resumes in the same directory.
    """
    plan = plan_run(definition, images, output, overwrite, **arguments)
    return execute_plans({"": plan}, output, overwrite, pdf, scheduler)[0]


def plan_run(
    definition: AnalysisDefinition,
    images: Images,
    output: str | Path | None,
    overwrite: bool = False,
    limits: Mapping[str, Limit] | None = None,
    adjustments: Adjustments | None = None,
    recipe_file: Path | None = None,
    left_out: Sequence[ImageRef] = (),
) -> RunPlan:
    """`limits` replace the ends of the recipe's limits that they give.

    The images that a person has `left_out` are not read, but the results and the certificate name them.
    """
    reading = definition.options.reading
    _check_paths(images, output, reading.mask)
    fields = collect_fields(images, definition.options.list_paths(), adjustments)
    definition.options = definition.options.model_copy(update={"reading": resolve_objective(reading)})
    preparation = definition.prepare_run([field.source for field in fields])
    limits = resolve_limits(definition.quantities, definition.options.limits, limits or {})
    recipe = definition.options.model_copy(update={"limits": limits})
    skipped = collect_fields(left_out, adjustments=adjustments) if left_out else []
    specimens = assign_specimens([*fields, *skipped], recipe)
    omissions = [Failure(image=one.ref.id, cause=LEFT_OUT, specimen=specimens[one.ref.id]) for one in skipped]
    settings = _collect_settings(definition)
    settings_key = hash_json([settings, preparation, definition.prepare_specimens(fields, specimens)])

    open_output: Any = nullcontext
    if output is not None:
        inputs = [*recipe.list_paths(), *(field.ref.path for field in fields if field.pixels is None)]
        inputs += _check_recipe_file(recipe_file, recipe, definition.quantities, Path(output))
        settings |= {name: recipe.to_dict().get(name) for name in ("limits", "sample")}
        open_output = partial(open_output_directory, Path(output).absolute(), settings, inputs, overwrite)
    return RunPlan(definition, recipe, fields, specimens, omissions, settings_key, open_output)


def execute_plans(
    plans: Mapping[str, RunPlan],
    output: str | Path | None,
    overwrite: bool = False,
    pdf: bool = False,
    scheduler: str | None = None,
) -> list[RunResult]:
    """`plans` are by their subdirectory of `output`, which is "" for a single analysis."""
    execute = partial(_execute_plan, overwrite=overwrite, pdf=pdf, scheduler=scheduler)
    if output is None:
        return list(map(execute, plans.values()))
    output, names = Path(output).absolute(), [name for name in plans if name]
    superseded = find_superseded_runs(output, names, overwrite)
    if names:
        for plan in plans.values():
            plan.check_output()
    if names or superseded:
        write_manifest(output, Manifest(names=[*names, *(path.name for path in superseded if path != output)]))
    results = list(map(execute, plans.values()))
    archive_runs(output, superseded)
    if names:
        write_manifest(output, Manifest(names=names, is_finished=True))
    else:
        (output / MANIFEST_FILE).unlink(missing_ok=True)
    return results


def _execute_plan(plan: RunPlan, overwrite: bool, pdf: bool, scheduler: str | None) -> RunResult:
    definition, recipe, fields, specimens = plan.definition, plan.recipe, plan.fields, plan.specimens
    settings_key, limits = plan.settings_key, plan.recipe.limits
    with open_workers(scheduler) as workers, plan.open_output() as target:
        if target:
            target.check_extends_earlier(fields, specimens)
            runner = FieldRunner(definition, settings_key, Checkpoint(target.path), target.staging, overwrite)
        else:
            runner = FieldRunner(definition, settings_key, preview_image=fields[0].ref.id)
        # Images and tiles are spread over the cores already, and BLAS's own threads would spin against them.
        with _find_blas().limit(limits=1), closing(_run_fields(runner, fields, workers)) as running:
            outcomes = list(track_progress(running, "Images", len(fields)))
            for index, outcome in enumerate(outcomes if len(fields) > 1 else ()):
                if isinstance(outcome, Failure) and outcome.cause == OUT_OF_MEMORY:  # another image may have held it
                    (outcomes[index],) = _run_fields(runner, fields[index : index + 1], workers)
        finished = [outcome for outcome in outcomes if isinstance(outcome, FieldResult)]
        failures = [
            one.model_copy(update={"specimen": specimens[one.image]}) for one in outcomes if isinstance(one, Failure)
        ]
        measured = [one.result.model_copy(update={"specimen": specimens[one.result.image]}) for one in finished]
        measured = mark_duplicates(measured, definition.quantities)
        specimen_results = summarise_specimens(definition, measured, limits, failures, plan.left_out)
        keys = {key for row in (*measured, *specimen_results) for key in row.estimates}
        result = RunResult(
            nital_version=__version__,
            kind=recipe.kind,
            title=definition.title,
            standard=definition.standard,
            method=definition.method,
            simulated=definition.simulated or any(field.simulated for field in measured),
            classes=list(definition.classes),
            models=definition.model_records,
            recipe=recipe.to_dict(),
            procedure=definition.describe_method(),
            quantities=[
                one
                for one in definition.quantities
                if one.name in limits or (one.key in keys and not one.only_with_limit)
            ],
            images=measured,
            specimens=specimen_results,
            failed=failures,
            left_out=plan.left_out,
            object_file=f"{definition.object_name}s.csv" if target else None,
        )
        result = result.model_copy(update={"tables": list(definition.build_certificate_tables(result))})
        if target:
            _store_result(plan, result, finished, target, pdf)
        else:
            result._object_tables = {one.result.image: one.objects for one in finished if one.objects}
            result._previews = {one.result.image: one.preview for one in finished if one.preview}
    return result


@cache
def _find_blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _run_fields(runner: FieldRunner, fields: Sequence[Field], workers: Workers) -> Any:
    with closing(workers.map(runner, fields, describe_failure)) as outcomes:  # type: ignore[type-var]
        for outcome in outcomes:
            yield runner.finish_mosaic(outcome, workers) if isinstance(outcome, OpenImage) else outcome


def _check_paths(images: Images, output: str | Path | None, mask: Path | None) -> None:
    """Mistakes that would fail every image are reported once, before anything is written."""
    if mask is not None and not mask.exists():
        raise NitalError(f"The mask {mask} does not exist. Check the path.")
    for path in images if isinstance(images, list | tuple) else [images]:
        if (
            output is not None
            and isinstance(path, str | os.PathLike)
            and Path(path).is_dir()
            and Path(path).resolve() == Path(output).resolve()
        ):
            raise NitalError(
                f"The output directory is the directory of images. Choose another, such as {Path(path, 'results')}."
            )


def _check_recipe_file(
    recipe_file: Path | None, recipe: Recipe, quantities: Sequence[Quantity], output: Path
) -> list[Path]:
    """The run's own recipe file is an input, and is never rewritten."""
    if recipe_file is None or recipe_file.resolve() != (output / RECIPE_FILE).resolve():
        return []
    stored = Recipe.load(recipe_file)
    if stored.copy_with(limits=resolve_limits(quantities, stored.limits)).to_toml() != recipe.to_toml():
        raise NitalError(
            f"The options change the recipe {recipe_file}, which this run would then replace. "
            "Choose another output directory."
        )
    return [recipe_file]


def _collect_settings(definition: AnalysisDefinition) -> dict[str, Any]:
    """What decides each image's result, flat so that a refusal can name what differs. Models count by hash."""
    recipe = definition.options
    settings = {"nital version": __version__, "model": [model.sha256 for model in definition.model_records]}
    ignored = {"format_version", "limits", "sample", "specimens"}
    ignored |= {name for table, name, field in recipe.iter_options() if table is None and is_path_option(field)}
    for name, value in recipe.to_dict().items():
        if name not in ignored:
            settings |= value if isinstance(value, dict) else {name: value}
    return settings


def _store_result(
    plan: RunPlan,
    result: RunResult,
    finished: Sequence[FieldResult],
    target: OutputDirectory,
    pdf: bool,
) -> None:
    definition, recipe = plan.definition, plan.recipe
    target.check_succeeded(result)
    if target.is_protected and (changed := [one.result.image for one in finished if one.state == "changed"]):
        target.refuse(f"holds results of {format_name_list(changed)} with another scale, mask or correction")
    staging = target.staging.directory
    staged_images = {one.result.image for one in finished if one.state != "kept"}
    roots = {field.image: staging if field.image in staged_images else target.path for field in result.images}
    paths = {name: roots[field.image] / name for field in result.images for name in field.files.values()}

    def iter_object_tables() -> Iterator[tuple[str, Mapping[str, np.ndarray]]]:
        for image, root in roots.items():
            if (path := root / get_private_path(image, ".npy")).exists():
                table = np.load(path)
                yield image, {name: table[name] for name in table.dtype.names}

    def read_file(name: str) -> bytes:
        return paths[name].read_bytes()

    def write_documents() -> list[str]:
        recipe_text = recipe.copy_with(specimens=None).to_toml
        report = build_report(result, read_file, recipe_text(), definition.build_sections(result, read_file))
        content, checksum = serialise_result(result)
        sources = {one.ref.id: str(one.ref.path.absolute()) for one in plan.fields if one.pixels is None}
        record = {"checksum": checksum, "date": datetime.date.today().isoformat(), "sources": sources}
        write_text(staging / RECORD_FILE, json.dumps(record))  # pydantic would refuse a path that is not Unicode
        contents = {"report.html": report.to_html().encode(), RESULTS_FILE: content}
        if pdf:
            contents["report.pdf"] = report.to_pdf()
        if (target.path / RECIPE_FILE).resolve() not in target.inputs:
            contents[RECIPE_FILE] = recipe_text(target.path).encode()
        for name, content in contents.items():
            write_bytes(staging / name, content)
        return list(contents)

    with defer_sync():
        documents, sheets, _ = call_concurrently(
            write_documents,
            partial(write_tables, staging, result, iter_object_tables),
            partial(target.sync_fields, result, staged_images),
        )
    is_extension = target.is_protected and result != target.earlier
    target.commit(result, staged_images, [*sheets, *documents])
    result._directory = target.path
    if (objects := target.path / str(result.object_file)).stat().st_size <= MAX_KEPT_OBJECT_BYTES:
        result._object_csv = objects.read_bytes()  # a later run may replace the file
    if kept_count := len(finished) - len(staged_images):
        log.info("Kept the finished results of %d of %d images.", kept_count, len(finished))
    if is_extension:
        log.info("The earlier report and tables are in %s.", target.path / ARCHIVE_DIRECTORY)
