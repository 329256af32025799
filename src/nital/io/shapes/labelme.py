"""LabelMe's JSON."""

import base64
import json
from pathlib import Path, PureWindowsPath
from typing import Any

import cv2
import numpy as np

from nital.errors import NitalError
from nital.io.shapes.shape import Shape, ShapeFile, ShapeKind, build_rectangle, trace_rings

_KINDS: dict[str, ShapeKind] = {
    "polygon": "polygon",
    "rectangle": "polygon",
    "oriented_rectangle": "polygon",
    "line": "line",
    "linestrip": "path",
    "point": "point",
    "points": "point",
}


def read_shape_file(path: Path) -> ShapeFile:
    document = json.loads(path.read_bytes())
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
        raise NitalError('expected LabelMe JSON with a list of "shapes", found other JSON.')
    rows, columns = document.get("imageHeight"), document.get("imageWidth")
    return ShapeFile(
        tuple(map(_convert_shape, document["shapes"])),
        PureWindowsPath(document.get("imagePath") or "").name or None,
        (int(rows), int(columns)) if rows and columns else None,
    )


def _convert_shape(entry: dict[str, Any]) -> Shape:
    name, shape_type = str(entry.get("label") or ""), entry.get("shape_type") or "polygon"
    points = np.array(entry["points"], float).reshape(-1, 2)
    if shape_type == "circle":
        return Shape("ellipse", name, points[0] + np.eye(3, 2, -1) * np.hypot(*(points[1] - points[0])))
    if shape_type == "mask":
        mask: Any = cv2.imdecode(np.frombuffer(base64.b64decode(entry["mask"]), np.uint8), cv2.IMREAD_GRAYSCALE)
        rings = [ring + np.floor(points[0]) for ring in trace_rings(mask > 0)]
        return Shape("polygon", name, rings[0], tuple(rings[1:]))
    if shape_type not in _KINDS:
        raise NitalError(f"the shape {name!r} has the unknown shape_type {shape_type!r}.")
    is_diagonal = shape_type == "rectangle" and len(points) == 2
    return Shape(_KINDS[shape_type], name, build_rectangle(*points) if is_diagonal else points)
