"""`nital objective save`, `nital objective calibrate` and `nital objective list`."""

from pathlib import Path
from typing import Annotated

import typer

from nital.cli.options import Reading
from nital.cli.terminal import print_message
from nital.errors import NitalError


def save_preset(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Such as 50x.")],
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="Any image taken with that objective and camera.")],
    *,
    reading: Reading,
) -> None:
    """Save an image's scale (from --pixel-size, --scale-bar or the file) with its size and today's date."""
    from nital.io.calibration.objectives import save_objective
    from nital.io.reading import read_micrograph

    sample = read_micrograph(image, reading)
    if sample.pixel_size_um is None:
        raise NitalError(f"{image} holds no scale. Give --pixel-size, or --scale-bar if it shows one.")
    height, width = sample.shape
    path = save_objective(name, sample.pixel_size_um, width, height)
    print_message(f"Saved {name} in {path}: {sample.pixel_size_um:.6g} µm per pixel at {width} x {height} pixels.")


def calibrate_preset(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Such as 50x.")],
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="A stage micrometer, through that objective.")],
    division: Annotated[str, typer.Option(metavar="LENGTH", help="Between neighbouring lines, such as 10um.")],
    uncertainty: Annotated[
        str, typer.Option(metavar="LENGTH", help="Of a length on the micrometer, from its certificate (k = 2).")
    ] = "1um",
    valid_days: Annotated[int, typer.Option(metavar="N", help="Until the calibration expires.")] = 365,
) -> None:
    """Measure the pixel size on a stage micrometer, and save it with its uncertainty, date and expiry."""
    from nital.io.calibration.units import parse_length_um
    from nital.measure.micrometer import calibrate_objective

    preset, reading = calibrate_objective(
        name, image, parse_length_um(division), parse_length_um(uncertainty), valid_days
    )
    print_message(f"Found {reading.line_count} lines, {reading.pitch_px:.5g} pixels apart.")
    print_message(f"Saved {preset.describe(name)}: {preset.pixel_size_um:.6g} µm per pixel.")


def list_presets() -> None:
    """List the saved objectives."""
    from nital.io.calibration.objectives import get_objectives_file, read_objectives

    presets = read_objectives()
    print_message(f"{get_objectives_file()}{':' if presets else ' holds no objectives yet.'}")
    for name, preset in presets.items():
        size = f"{preset.width} x {preset.height} pixels"
        print_message(
            f"  {name}: {preset.pixel_size_um:.6g} µm per pixel at {size}, {preset.describe(name).partition(', ')[2]}"
        )
