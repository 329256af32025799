"""`nital simulate` and `nital demo`."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from nital.cli.options import OutputDirectory
from nital.cli.terminal import print_message
from nital.errors import NitalError


def write_images(
    kind: Annotated[Literal["steel", "aluminium"], typer.Argument(case_sensitive=False)],
    output: OutputDirectory,
    count: Annotated[int, typer.Option(metavar="N", help="Number of images.")] = 6,
    size: Annotated[str, typer.Option(metavar="WxH", help="Width and height in pixels.")] = "1024x768",
    seed: Annotated[int, typer.Option(metavar="S", help="Different seeds share no image.")] = 0,
) -> None:
    """Make micrographs with exact truth: images, masks, points and truth.json."""
    from nital.simulate.datasets import write_simulated

    if not (sides := re.fullmatch(r"\s*(\d+)\s*[xX×]\s*(\d+)\s*", size)):
        raise NitalError(f"Expected a size such as 1024x768, found {size!r}.")
    write_simulated(kind, output, count, (int(sides[2]), int(sides[1])), seed)
    print_message(f"Wrote {count} simulated images of {kind} to {output}")


def show_demo(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Directory to write into.")] = Path(
        "nital-demo"
    ),
) -> None:
    """Try nital on simulated micrographs: phase fractions, grain size and a grade."""
    from nital.analyses.demo import run_demo
    from nital.report.formatting import SIMULATED, format_specimen

    print_message(SIMULATED)
    for step in run_demo(output):
        print_message(f"\n{step.title}")
        for specimen in step.result.specimens:
            print_message(f"  found  {format_specimen(step.result.quantities, specimen)}")
        print_message(f"  truth  {step.truth}")
        print_message(f"  report {step.report}")
