"""`nital grains train`."""

from pathlib import Path
from typing import Annotated

import typer

from nital.cli.options import Images, OutputModel, OverwriteModel, Reading, drop_unset
from nital.cli.terminal import print_message, print_warning


def train(
    images: Images,
    *,
    labels: Annotated[Path, typer.Option(metavar="DIR", help="Corrected grain label images, named like the images.")],
    output: OutputModel,
    steps: Annotated[int | None, typer.Option(metavar="N", help="Training steps (600).")] = None,
    overwrite: OverwriteModel = False,
    reading: Reading,
) -> None:
    """Adapt the grain finder to your own corrected label images. Needs the extra `finetune`."""
    from nital.analyses.grains.training import train_grains
    from nital.report.formatting import SIMULATED

    result = train_grains(images, labels, output, reading=reading, overwrite=overwrite, **drop_unset(steps=steps))
    if result.finder.simulated:
        print_message(SIMULATED)
    if result.matched_before is None or result.matched_after is None:
        print_warning("With one image, none could be held out, so there is no score.")
    else:
        print_message(
            f"Grains matched (AP50) on {', '.join(result.held_out)}, held out: "
            f"{result.matched_before:.2f} before, {result.matched_after:.2f} after."
        )
        if result.matched_after < result.matched_before:
            print_warning("The shipped network did better there. Correct more images, or keep to the shipped one.")
    print_message(f"Wrote {output}")
