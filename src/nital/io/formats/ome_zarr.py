"""OME-Zarr 0.4 to 0.6, at full resolution. Three channels are read as RGB."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from nital import limits
from nital.errors import NitalError
from nital.image.lazy import LazyArray
from nital.image.tiles import Window
from nital.io.calibration.header import Calibration
from nital.io.calibration.units import to_um
from nital.io.formats.plane import (
    Plane,
    check_size,
    count_stack_planes,
    locate_plane,
    translate_decode_errors,
)
from nital.io.formats.tiff_windows import MAX_SEGMENT_BYTES


@dataclass(frozen=True)
class _Image:
    path: Path
    sizes: dict[str, int]
    calibration: Calibration

    @property
    def stack(self) -> dict[str, int]:
        return {axis: size for axis, size in self.sizes.items() if axis not in ("y", "x") and (axis, size) != ("c", 3)}


def _list_images(path: Path) -> list[_Image]:
    """The group's own image, or those of its subgroups, as converters of multi-series files write them."""
    node = zarr.open(path, mode="r")
    attributes: Any = node.attrs.get("ome", node.attrs)
    if "multiscales" in attributes:
        # Several entries are pyramids of one image, such as by different methods of downsampling.
        pyramids = [_parse_multiscale(path, description) for description in attributes["multiscales"]]
        return sorted(pyramids, key=lambda image: -image.sizes["x"])[:1]
    names = sorted(node.group_keys(), key=lambda name: name.zfill(9)) if isinstance(node, zarr.Group) else []
    return [image for name in names if name != "labels" for image in _list_images(path / name)]


def _parse_multiscale(path: Path, description: dict[str, Any]) -> _Image:
    level = description["datasets"][0]
    if not (path / level["path"]).resolve().is_relative_to(path.resolve()):
        raise NitalError(f"its pixels ({level['path']}) lie outside the directory.")
    shape = zarr.open_array(path / level["path"], mode="r").shape
    axes, steps = _get_axes_and_steps(description, level)
    names = ["c" if axis.get("type") == "channel" else axis["name"].lower() for axis in axes]
    um = {name: to_um(float(step), axis.get("unit", "")) for name, axis, step in zip(names, axes, steps, strict=True)}
    calibration = Calibration("OME-Zarr metadata", um["x"], um["y"]).drop_print_resolution()
    return _Image(path / level["path"], dict(zip(names, shape, strict=True)), calibration)


def _get_axes_and_steps(description: dict[str, Any], level: dict[str, Any]) -> tuple[list[dict[str, Any]], np.ndarray]:
    """The axes of the physical coordinate system, and the size of a pixel of `level` along each."""
    inner, outer = (part.get("coordinateTransformations", []) for part in (level, description))
    if "coordinateSystems" not in description:
        axes = [{"name": axis} if isinstance(axis, str) else axis for axis in description.get("axes", "tczyx")]
        return axes, _multiply_scales(inner + outer, len(axes))
    systems = {system["name"]: system["axes"] for system in description["coordinateSystems"]}
    name = _get_system_name(inner[0].get("output")) if inner else None
    axes = systems.get(name, next(iter(systems.values())))
    if not any(to_um(1, axis.get("unit", "")) for axis in axes):
        for transformation in outer:
            target = systems.get(_get_system_name(transformation.get("output")), [])
            if _get_system_name(transformation.get("input")) == name and len(target) == len(axes):
                return target, _multiply_scales([*inner, transformation], len(axes))
    return axes, _multiply_scales(inner, len(axes))


def _get_system_name(reference: Any) -> str | None:
    return reference.get("name") if isinstance(reference, dict) else reference


def _multiply_scales(transformations: list[dict[str, Any]], axis_count: int) -> np.ndarray:
    """NaN, which gives no scale, after a transformation that is more than scaling and translation."""
    steps = np.ones(axis_count)
    for transformation in transformations:
        if transformation.get("type") == "sequence":
            steps *= _multiply_scales(transformation["transformations"], axis_count)
        elif transformation.get("type") not in ("translation", "identity"):
            steps *= transformation.get("scale", np.nan)
    return steps


def count_planes(path: Path) -> int:
    if not (images := _list_images(path)):
        raise NitalError("expected OME-Zarr, found Zarr with no `multiscales` entry.")
    return count_stack_planes([image.stack for image in images])


def read_plane(path: Path, page: int) -> Plane:
    images = _list_images(path)
    number, position = locate_plane([image.stack for image in images], page)
    image = images[number]
    rows, columns = image.sizes["y"], image.sizes["x"]
    array = zarr.open_array(image.path.resolve(), mode="r")
    by_window = int(np.prod(array.chunks)) * array.dtype.itemsize <= MAX_SEGMENT_BYTES
    check_size(rows, columns, by_window)
    shape = (rows, columns, 3) if image.sizes.get("c") == 3 else (rows, columns)
    lazy = LazyArray(shape, array.dtype, _WindowReader(path, array, tuple(image.sizes), position))
    return Plane(lazy if by_window and rows * columns > limits.MOSAIC_PIXELS else lazy[:, :], image.calibration)


@dataclass(frozen=True, eq=False)
class _WindowReader:
    path: Path
    array: zarr.Array
    axes: tuple[str, ...]
    position: dict[str, int]

    def __call__(self, window: Window) -> np.ndarray:
        index: dict[str, Any] = {"c": slice(None), "y": window[0], "x": window[1], **self.position}
        with translate_decode_errors(self.path):
            block = np.asarray(self.array[tuple(index[axis] for axis in self.axes)])
        kept = [axis for axis in self.axes if axis not in self.position]
        return np.ascontiguousarray(block.transpose([kept.index(axis) for axis in "yxc" if axis in kept]))
