"""`nital validate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nital.cli.command import SOME_FAILED
from nital.cli.terminal import print_error, print_message


def validate_software(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.pdf", help="The report to write.")],
    references: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Your own images: image,analysis,quantity,value,tolerance.")
    ] = None,
    analysis: Annotated[list[str] | None, typer.Option(metavar="KIND", help="Only this one. May be repeated.")] = None,
    paper: Annotated[Literal["a4", "letter"], typer.Option(case_sensitive=False, help="The page size.")] = "a4",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Check every analysis on images of known geometry, and write the report for an auditor."""
    from nital.validation import report

    found = report.validate_software(output, references, analyses=analysis or (), paper=paper, overwrite=overwrite)
    for check in found.failures:
        value = check.cause if check.found is None else f"found {check.found:.4g}."
        print_error(f"{check.analysis}, {check.quantity}: expected {check.expected:.4g} ± {check.tolerance:g}; {value}")
    total = len(found.checks) + len(found.references)
    print_message(
        f"{'PASSED' if found else 'FAILED'}: {total - len(found.failures)} of {total} values within tolerance."
    )
    print_message(f"Report: {output}")
    if not found:
        raise typer.Exit(SOME_FAILED)
