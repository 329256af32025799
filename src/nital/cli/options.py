"""The arguments and groups of options that commands share."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

Images = Annotated[list[Path], typer.Argument(metavar="IMAGES", help="Image files, directories, or a mix of both.")]
LabelImages = Annotated[list[Path], typer.Argument(metavar="LABEL_IMAGES", help="Label files, directories, or both.")]
OutputDirectory = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Directory to write into.")]
OutputModel = Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="Model file (.nital) to write.")]
OverwriteStudy = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier study in the directory.")]
OverwriteModel = Annotated[bool, typer.Option("--overwrite", help="Replace the model file if it exists.")]
PointsFile = Annotated[Path | None, typer.Option(metavar="CSV", help="Labelled points: image,x,y,phase.")]
LabelDirectory = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Strokes or masks, named like the images; 0 is unlabelled.")
]
ClassesFile = Annotated[
    Path | None, typer.Option("--classes", metavar="FILE", help="Phase names, one a line, which fixes their numbers.")
]


@dataclass(frozen=True)
class OptionGroup:
    """Marks a parameter that stands for all the options of `build`, and receives what `build` makes of them."""

    build: Callable[..., Any]


def make_option(panel: str, help: str, *names: str, **settings: Any) -> Any:
    """A Typer option shown under a heading of the help page."""
    return typer.Option(*names, help=help, rich_help_panel=panel, **settings)


def drop_unset(**values: Any) -> dict[str, Any]:
    """The options that the user typed, so that the others keep their defaults or a recipe's values."""
    return {name: value for name, value in values.items() if value is not None and value != []}


_reading = functools.partial(make_option, "Scale and exclusions")


def _build_read_options(
    pixel_size: Annotated[float | None, _reading("Micrometres per pixel.", metavar="UM")] = None,
    objective: Annotated[str | None, _reading("A preset saved with `nital objective save`.", metavar="NAME")] = None,
    scale_bar: Annotated[
        str | None, _reading("Length of the burnt-in scale bar, such as 200um.", metavar="LENGTH")
    ] = None,
    bit_depth: Annotated[int | None, _reading("Bits the camera fills, such as 12.", metavar="BITS")] = None,
    crop: Annotated[str | None, _reading("Count only this rectangle, in pixels.", metavar="X,Y,W,H")] = None,
    mask: Annotated[Path | None, _reading("An image whose black pixels are left out.", metavar="PATH")] = None,
    keep_bars: Annotated[
        bool | None, _reading("Do not look for info bars and scale bars to leave out.", "--keep-bars")
    ] = None,
    keep_mount: Annotated[
        bool | None, _reading("Do not look for mount, empty corners and annotations to leave out.", "--keep-mount")
    ] = None,
) -> Any:
    from nital.io.options import ReadOptions

    return ReadOptions(
        **drop_unset(
            pixel_size_um=pixel_size,
            objective=objective,
            scale_bar=scale_bar,
            bit_depth=bit_depth,
            crop=crop,
            mask=mask,
            keep_bars=keep_bars,
            keep_mount=keep_mount,
        )
    )


if TYPE_CHECKING:
    from nital.io.options import ReadOptions

    Reading = ReadOptions
else:
    Reading = Annotated[Any, OptionGroup(_build_read_options)]
    """Annotate a keyword-only parameter with this to get `--pixel-size` and the like as one `ReadOptions`."""
