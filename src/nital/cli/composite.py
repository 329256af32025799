"""`nital stitch` and `nital focus-stack`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nital.cli.command import SOME_FAILED
from nital.cli.options import Images, Reading
from nital.cli.terminal import print_error, print_message, print_warning

if TYPE_CHECKING:
    from nital.composite.inputs import Composite

OutputImage = Annotated[Path, typer.Option("--output", "-o", metavar="FILE.ome.tif", help="The image to write.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing file.")]


def stitch_tiles(tiles: Images, output: OutputImage, overwrite: Overwrite = False, *, reading: Reading) -> None:
    """Join overlapping tiles, in any order, into one calibrated image."""
    from nital.composite import stitching

    _print_composite(stitching.stitch_tiles(tiles, output, reading=reading, overwrite=overwrite))


def stack_focus(images: Images, output: OutputImage, overwrite: Overwrite = False, *, reading: Reading) -> None:
    """Merge a focus series into one sharp image."""
    from nital.composite import focus

    _print_composite(focus.stack_focus(images, output, reading=reading, overwrite=overwrite))


def _print_composite(result: Composite) -> None:
    scale = f"{result.pixel_size_um:.4g} µm per pixel" if result.pixel_size_um else "no scale"
    count = f"{len(result.positions)} of {len(result.positions) + len(result.failed)}"
    print_message(f"{result.path}: {result.width} x {result.height} pixels from {count} images, {scale}")
    for warning in result.warnings:
        print_warning(warning)
    for image_id, cause in result.failed.items():
        print_error(f"{image_id} was left out: {cause}")
    if result.failed:
        raise typer.Exit(SOME_FAILED)
