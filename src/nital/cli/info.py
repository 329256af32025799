"""`nital info`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from nital.cli.options import Reading
from nital.cli.terminal import print_message, print_warning


def show_info(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="An image file; add #2 for its second image.")],
    *,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    reading: Reading,
) -> None:
    """Show an image's size, its scale and what is excluded, as nital reads them."""
    from nital.io.calibration.scale import NO_SCALE
    from nital.io.describe import describe_image
    from nital.text import format_name_list

    details = describe_image(image, reading)
    if as_json:
        print_message(json.dumps(details, indent=1))
        return
    scale = details["pixel_size_um"] and f"{details['pixel_size_um']:.6g} µm per pixel ({details['scale_source']})"
    mode = "grey" if details["channels"] == 1 else "colour"
    lines = {
        "size": f"{details['width']} x {details['height']} pixels",
        "pixels": f"{mode}, {details['dtype']}, white {details['white_level']:g}",
        "scale": scale or NO_SCALE,
        "info bar": f"{details['info_bar_rows']} rows" if details["info_bar_rows"] else "none",
        "scale bar": f"{details['scale_bar_px']:g} pixels long" if details["scale_bar_px"] else "none",
        "excluded": f"{details['excluded_percent']:.1f}%",
        "also holds": format_name_list(details["images"][1:]),
    }
    print_message(details["image"] + " (simulated)" * details["simulated"])
    for name, text in lines.items():
        if text:
            print_message(f"  {name:12}{text}")
    for warning in details["warnings"]:
        print_warning(warning)
