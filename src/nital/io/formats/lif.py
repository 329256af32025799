"""Leica LIF. Each plane of each series is one image."""

from pathlib import Path
from typing import Any

from liffile import LifFile

from nital.errors import NitalError
from nital.io.calibration.header import Calibration
from nital.io.calibration.units import to_um
from nital.io.formats.plane import Plane, check_size, count_stack_planes, locate_plane


def _get_stack_sizes(image: Any) -> dict[str, int]:
    return {axis: size for axis, size in image.sizes.items() if axis not in ("Y", "X", "S")}


def count_planes(path: Path) -> int:
    with LifFile(path) as file:
        return count_stack_planes([_get_stack_sizes(image) for image in file.images])


def read_plane(path: Path, page: int) -> Plane:
    with LifFile(path) as file:
        images: list[Any] = list(file.images)
        number, position = locate_plane([_get_stack_sizes(image) for image in images], page)
        image = images[number]
        if [axis for axis in image.dims if axis != "S"][-2:] != ["Y", "X"]:
            raise NitalError(f"expected an X-Y picture, found the axes {', '.join(image.dims)}.")
        check_size(image.sizes["Y"], image.sizes["X"])
        description = image.xml_element.find("Data/Image/ImageDescription")
        bits = int(description.find("Channels/ChannelDescription").get("Resolution"))
        steps_um, stage_um = (_get_step_um(description, 1), _get_step_um(description, 2)), None
        if image.tilescan and (tile := position.get("M", 0)) < len(image.tilescan):
            stage_um = 1e6 * float(image.tilescan["pos_x"][tile]), 1e6 * float(image.tilescan["pos_y"][tile])
        calibration = Calibration("LIF metadata", *steps_um, bits=bits, stage_position_um=stage_um)
        return Plane(image.frame(**position), calibration)


def _get_step_um(description: Any, axis_id: int) -> float | None:
    """Length runs from the centre of the first pixel to that of the last."""
    axis = description.find(f"Dimensions/DimensionDescription[@DimID='{axis_id}']")
    return to_um(abs(float(axis.get("Length", 0))) / (int(axis.get("NumberOfElements")) - 1), axis.get("Unit", ""))
