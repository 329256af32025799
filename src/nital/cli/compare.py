"""`nital compare`."""

from pathlib import Path
from typing import Annotated

import typer

from nital.cli.certificate import RunDirectories
from nital.cli.options import OutputDirectory
from nital.cli.terminal import print_message, print_warning


def compare_runs(
    run_directories: RunDirectories,
    output: OutputDirectory,
    baseline: Annotated[str | None, typer.Option(metavar="NAME", help="The specimen to compare with.")] = None,
    quantity: Annotated[list[str] | None, typer.Option(metavar="NAME", help="As in limits. May be repeated.")] = None,
    dates: Annotated[Path | None, typer.Option(metavar="CSV", help="specimen,date for a control chart.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier comparison.")] = False,
) -> None:
    """Tell whether specimens differ, and by how much."""
    from nital.report import comparison

    found = comparison.compare_runs(
        run_directories, output, baseline=baseline, quantities=quantity or (), dates=dates, overwrite=overwrite
    )
    for note in found.notes:
        print_warning(note)
    for line in (*found.lines, f"Report: {output / comparison.REPORT_FILE}"):
        print_message(line)
