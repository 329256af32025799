"""The specimen's surface, and each indent's depth below it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from nital.analyses.hardness.indent import Indent
from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.io.calibration.units import parse_length_um
from nital.io.discovery import ImageRef
from nital.io.tables.annotations import index_by_image
from nital.io.tables.delimited import read_table
from nital.measure.curves import compute_segment_distances
from nital.segmentation.structure.non_specimen import exclude_non_specimen

_MAX_MASK_SIDE_PX = 4096
# Dark corners of a vignetted field, and indents that touch the frame, are smaller than this share of the image.
_MIN_MOUNT_SHARE = 0.01
_MAX_UNITLESS_DEPTH_MM = 50
_DEPTH_COLUMNS = {"depth": "", "depth_mm": "mm", "depth_um": "um", "depth_µm": "um"}


def find_mount_edges(image: Micrograph, indents: Sequence[Indent]) -> list[np.ndarray]:
    """(n, 2) polylines along which metal meets mount. Mount that holds one of `indents` is shadow, and is ignored."""
    if (specimen := exclude_non_specimen(replace(image, valid=None))).valid is None:
        return []
    step = -(-max(image.shape) // _MAX_MASK_SIDE_PX)
    is_mount = ~specimen.valid[::step, ::step]
    is_imaged = np.ones_like(is_mount) if image.valid is None else image.valid[::step, ::step]
    is_inner = cv2.erode(is_imaged.view(np.uint8), np.ones((7, 7), np.uint8), borderValue=0) > 0
    edges = []
    for contour in cv2.findContours(is_mount.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        points = contour[:, 0]
        is_edge = is_inner[points[:, 1], points[:, 0]]
        is_too_small = cv2.contourArea(contour) < _MIN_MOUNT_SHARE * is_mount.size
        if is_too_small or (
            not is_edge.all() and any(is_mount[tuple((one.centre[::-1] / step).astype(int))] for one in indents)
        ):
            continue
        parts = np.split(np.arange(len(points)), np.flatnonzero(np.diff(is_edge)) + 1)
        edges += [
            step * cv2.approxPolyDP(points[part], 1, False)[:, 0].astype(float) for part in parts if is_edge[part[0]]
        ]
    return [edge for edge in edges if len(edge) > 1 and not any(_is_outline_of(edge, indent) for indent in indents)]


def _is_outline_of(edge: np.ndarray, indent: Indent) -> bool:
    return bool(np.hypot(*(edge - indent.centre).T).max() < indent.length_px)


def build_frame_edge(shape: tuple[int, int], side: str) -> np.ndarray:
    (left, top), (right, bottom) = (-0.5, -0.5), np.array(shape[::-1]) - 0.5
    row, column = top if side == "top" else bottom, left if side == "left" else right
    return np.array([(left, row), (right, row)] if side in ("top", "bottom") else [(column, top), (column, bottom)])


def measure_depth_px(point: np.ndarray, surface: Sequence[np.ndarray]) -> float | None:
    segments = [np.stack([line[:-1], line[1:]], axis=1) for line in surface]
    return float(compute_segment_distances(point, np.concatenate(segments)).min()) if segments else None


def read_depths(path: Path, refs: Sequence[ImageRef]) -> dict[str, float]:
    """Depths in µm by image id, from the columns `image,depth`. They are in mm unless the heading says otherwise."""
    names = list(read_table(path, ["image"], list(_DEPTH_COLUMNS)).columns)[1:]
    table = read_table(path, ["image", column := names[0] if names else "depth"])
    unit = table.units[column] or _DEPTH_COLUMNS[column]
    try:
        unit_um = parse_length_um(f"1 {unit or 'mm'}")
    except NitalError:
        raise NitalError(f"{path.name}: expected depths in mm or µm, found the unit {unit!r}.") from None
    depths = table.parse_numbers(column, lambda _: 1000_000 / unit_um)
    for row, depth in zip(table.rows, depths, strict=True):
        if depth < 0 or (not unit and depth > _MAX_UNITLESS_DEPTH_MM):
            raise table.build_error(
                row,
                f"expected a depth of 0 to {_MAX_UNITLESS_DEPTH_MM} mm, found {depth:g}. "
                "For µm, write the heading depth (µm).",
            )
    if not depths:
        raise NitalError(f"{path.name} has no rows under its header.")
    return index_by_image(table, refs, [depth * unit_um for depth in depths])
