"""The options that every run takes, and how its results are printed."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nital.cli.command import COULD_NOT_START, SOME_FAILED
from nital.cli.options import OptionGroup, drop_unset, make_option
from nital.cli.terminal import print_error, print_message, print_warning

if TYPE_CHECKING:
    from nital.results.schema import RunResult

MAX_WARNING_COUNT = 20

_results = functools.partial(make_option, "Specimens and limits")
_sample = functools.partial(make_option, "Details for the report", metavar="TEXT")
_batch = functools.partial(make_option, "Running")


def _build_run_options(
    recipe: Annotated[
        Path | None, _batch("A saved procedure (TOML). Other options override it.", metavar="FILE")
    ] = None,
    overwrite: Annotated[bool, _batch("Replace the results of another run in the directory.", "--overwrite")] = False,
    pdf: Annotated[bool, _batch("Also write the report as report.pdf.", "--pdf")] = False,
    scheduler: Annotated[str | None, _batch("Run on the Dask cluster at this address.", metavar="ADDRESS")] = None,
    specimen: Annotated[str | None, _results("Name of the one specimen that all fields show.", metavar="NAME")] = None,
    specimens: Annotated[
        Path | None, _results("A CSV with image,specimen. Otherwise each directory is a specimen.", metavar="CSV")
    ] = None,
    limit: Annotated[
        list[str] | None, _results('Such as "G>=7" or "pearlite=15..25". May be repeated.', metavar="TEXT")
    ] = None,
    material: Annotated[str | None, _sample("Alloy and condition.")] = None,
    etchant: Annotated[str | None, _sample("Such as 2% nital.")] = None,
    section: Annotated[str | None, _sample("Such as longitudinal.")] = None,
    operator: Annotated[str | None, _sample("Who took the images.")] = None,
    approver: Annotated[str | None, _sample("Who signs the report.")] = None,
    notes: Annotated[str | None, _sample("Anything else.")] = None,
) -> dict[str, Any]:
    sample = drop_unset(
        specimen=specimen,
        material=material,
        etchant=etchant,
        section=section,
        operator=operator,
        approver=approver,
        notes=notes,
    )
    return drop_unset(
        recipe=recipe,
        overwrite=overwrite,
        scheduler=scheduler,
        specimens=specimens,
        limits=limit,
        pdf=pdf,
        sample=sample,
    )


Running = Annotated[dict[str, Any], OptionGroup(_build_run_options)]
"""Annotate a keyword-only parameter with this to get `--recipe`, `--limit` and the rest as keyword arguments."""


def print_result(result: RunResult, output: Path) -> None:
    """Print a run's outcome."""
    from nital.report.formatting import SIMULATED, format_specimen
    from nital.report.run_report import group_warnings

    warnings = group_warnings(result)
    for line in warnings[:MAX_WARNING_COUNT]:
        print_warning(line)
    if len(warnings) > MAX_WARNING_COUNT:
        print_warning(f"The report has {len(warnings) - MAX_WARNING_COUNT} more warnings.")
    for failure in result.failed:
        print_error(f"{failure.image}: {failure.cause}")
    if result.simulated:
        print_message(SIMULATED)
    for specimen in result.specimens:
        print_message(format_specimen(result.quantities, specimen))
    print_message(f"Report: {output / 'report.html'}")


def exit_for_failures(results: list[RunResult]) -> None:
    if any(result.failed for result in results):
        raise typer.Exit(SOME_FAILED if any(result.images for result in results) else COULD_NOT_START)
