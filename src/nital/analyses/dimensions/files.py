"""Drawings from the app's project, from ImageJ ROIs and from LabelMe JSON, paired with their images."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from nital.analyses.dimensions.drawing import Drawing, DrawingKind
from nital.errors import NitalError
from nital.io.discovery import ImageRef
from nital.io.hashing import hash_file
from nital.io.names import ImageIndex
from nital.io.shapes.files import get_image_stem, iter_shape_files, read_shapes
from nital.io.shapes.shape import Shape
from nital.runs.corrections import Correction
from nital.text import format_name_list

_SHAPE_KINDS: dict[str, DrawingKind] = {"line": "length", "polygon": "area", "point": "text"}
_MAX_CIRCLE_ELONGATION = 1.01


@dataclass
class ImageDrawings:
    """`edits` apply after `drawings`. `image_shape` and `pixel_size_um` are those that their source states."""

    drawings: list[Drawing] = field(default_factory=list)
    edits: list[Correction] = field(default_factory=list)
    image_shape: tuple[int, int] | None = None
    pixel_size_um: float | None = None


def read_drawings(path: Path, refs: Sequence[ImageRef]) -> dict[str, ImageDrawings]:
    """By image id. Raises `NitalError` if `path` holds none for these images."""
    if not path.exists():
        raise NitalError(f"drawings: {path} does not exist. Check the path.")
    data_directory = next((one for one in (path / "nital", path) if (one / "edits").is_dir()), None)
    found = _read_project(data_directory, refs) if data_directory else {}
    if not (found := found or _read_shape_files(path, refs)):
        raise NitalError(
            f"{path} holds no drawings for {format_name_list(ref.id for ref in refs)}. Expected a project of the "
            "app, or ImageJ or LabelMe files that are named like the images."
        )
    return found


def _read_project(data_directory: Path, refs: Sequence[ImageRef]) -> dict[str, ImageDrawings]:
    """Records are paired with images by content, as in the app. Of identical files, the one of their name wins."""
    records, found = defaultdict[tuple, list](list), {}
    for path in sorted(data_directory.glob("edits/[!.]*.json")):
        try:
            record = json.loads(path.read_bytes())
            edits = [_to_correction(edit) for edit in record.get("edits", ()) if edit.get("analysis") == "dimensions"]
            drawn = ImageDrawings([], edits, None, (record.get("scale") or {}).get("pixel_size_um"))
            records[record["sha256"], record.get("page")] += [(record["image"], drawn)] * bool(edits)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise NitalError(f"Cannot read {path}: {error!r}.") from None
    for ref in refs if any(records.values()) else ():
        if ref.path.is_file() and (candidates := records[hash_file(ref.path), ref.page]):
            found[ref.id] = min(candidates, key=lambda candidate: not candidate[0].endswith(ref.id))[1]
    return found


def _to_correction(edit: dict[str, Any]) -> Correction:
    return Correction(tool=edit["kind"], points=edit["points"], radius_px=edit["radius_px"], name=edit.get("name"))


def _read_shape_files(path: Path, refs: Sequence[ImageRef]) -> dict[str, ImageDrawings]:
    index, found = ImageIndex(refs), defaultdict[str, ImageDrawings](ImageDrawings)
    for file in iter_shape_files(path) if path.is_dir() else [path]:
        content = read_shapes(file)
        stem = get_image_stem(file.relative_to(path).as_posix() if path.is_dir() else file.name)
        names = [name for name in (stem, content.image_name) if name]
        is_only_image = len({ref.path for ref in refs}) == 1 and not (path.is_dir() and names)
        for shape in content.shapes:
            page = f"#{(shape.page or 0) + 1}"
            matches = (index.find_candidates(name) or index.find_candidates(name + page) for name in names)
            on_page = [ref for ref in refs if is_only_image and ref.page in (None, shape.page or 0)]
            if len(candidates := next(filter(None, matches), on_page)) > 1:
                raise NitalError(f"{file.name} fits several images ({format_name_list(ref.id for ref in candidates)}).")
            for ref in candidates:
                found[ref.id].drawings.append(_to_drawing(shape))
                found[ref.id].image_shape = content.image_shape or found[ref.id].image_shape
    return dict(found)


def _to_drawing(shape: Shape) -> Drawing:
    name, points = " ".join((shape.text or shape.name).split()), shape.points - 0.5
    if shape.kind == "ellipse":
        centre, axes = points[0], points[1:] - points[0]
        if max(radii := np.linalg.norm(axes, axis=1)) > _MAX_CIRCLE_ELONGATION * min(radii):
            return Drawing("area", name or "Area", shape.get_rings()[0] - 0.5)
        return Drawing("circle", name or "Circle", centre + np.array([axes[0], axes[1], -axes[0]]))
    kind: Any = _SHAPE_KINDS.get(shape.kind, shape.kind)
    rings = tuple(ring - 0.5 for ring in shape.other_rings)
    return Drawing(kind, name or kind.capitalize(), points[:1] if kind == "text" else points, rings)
