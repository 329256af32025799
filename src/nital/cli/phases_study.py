"""`nital phases study`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from nital.cli.options import ClassesFile, Images, OutputDirectory, OverwriteStudy, Reading, make_option
from nital.cli.terminal import print_message


def run_study(
    images: Images,
    points: Annotated[Path, typer.Option(metavar="CSV", help="Labelled points: image,x,y,phase.")],
    output: OutputDirectory,
    classes: ClassesFile = None,
    window: Annotated[
        list[int] | None,
        make_option("Texture", "A window size to try; may be repeated. Default: 11 to 161.", metavar="PX"),
    ] = None,
    levels: Annotated[int, make_option("Texture", "Grey levels, 2 to 32.")] = 8,
    distance: Annotated[int, make_option("Texture", "Distance between paired pixels.", metavar="PX")] = 1,
    direction: Annotated[float, make_option("Texture", "Anticlockwise from horizontal.", metavar="DEGREES")] = 0,
    relieff_instances: Annotated[
        Literal["all", "paper"],
        make_option("Texture", "Points that ReliefF visits; the paper takes the root of their count."),
    ] = "all",
    seed: Annotated[int, typer.Option(min=0, help="Seed of the random split.")] = 0,
    *,
    overwrite: OverwriteStudy = False,
    reading: Reading,
) -> None:
    """Compare texture windows, features and classifiers on your points, as the steel paper does."""
    from nital.analyses.phases.study import study_phases
    from nital.report.formatting import SIMULATED
    from nital.report.study_files import PAGE

    found = study_phases(
        images,
        points,
        output,
        classes=classes,
        windows=window,
        levels=levels,
        distance=distance,
        direction=direction,
        relieff_instances=relieff_instances,
        seed=seed,
        reading=reading,
        overwrite=overwrite,
    )
    if found.simulated:
        print_message(SIMULATED)
    for trial in found.best if found.held_out else ():
        scores = found.held_out[trial]
        print_message(
            f"{trial.classifier:<20} window {trial.window:>3}, {trial.size:>2} features: "
            f"held-out accuracy {scores.accuracy:.1%}, mean IoU {scores.mean_iou:.2f}"
        )
    print_message(f"Report: {output / PAGE}")
