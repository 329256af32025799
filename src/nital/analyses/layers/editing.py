"""The faces of a coated section, its label image, and the tools that correct them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nital.image.drawing import draw_polygons
from nital.image.micrograph import Micrograph
from nital.measure.curves import compute_segment_distances, drag_curve, join_curves
from nital.measure.layers import Face, measure_face
from nital.measure.readings import MAX_CLICK_DISTANCE_PX
from nital.runs.corrections import Correction, Segmentation, Tool


@dataclass(frozen=True, eq=False)
class Coating:
    """`edits` are the uses of the tools that add and delete readings. `cause` says why there are no `faces`."""

    faces: tuple[Face, ...]
    edits: tuple[Correction, ...] = ()
    cause: str = ""

    def collect_readings(self) -> tuple[np.ndarray, np.ndarray]:
        """(readings, layers, 2, 2) ends, NaN for a layer that is not read, and positions along the section in pixels.

        A line that was drawn reads the nearest layer only, and its position is NaN.
        """
        layer_count = len(self.faces[0].interfaces) - 1 if self.faces else 1
        lines, positions = np.zeros((0, layer_count, 2, 2)), np.zeros(0)
        for readings in map(measure_face, self.faces):
            lines = np.concatenate([lines, np.stack([readings.crossings[:, :-1], readings.crossings[:, 1:]], 2)])
            positions = np.append(positions, readings.positions_px + positions.max(initial=0))
        is_read = np.isfinite(lines).all((2, 3)).any(1)
        lines, positions = lines[is_read], positions[is_read]
        for edit in self.edits:
            distances = compute_segment_distances(np.mean(edit.points, 0), lines.reshape(-1, 2, 2))
            reading, layer = divmod(int(np.nanargmin(distances)), layer_count) if len(lines) else (0, 0)
            if edit.tool == ADD_LINE.name:
                line = np.full((1, layer_count, 2, 2), np.nan)
                line[0, layer] = edit.points[0], edit.points[-1]
                lines, positions = np.concatenate([lines, line]), np.append(positions, np.nan)
            elif len(lines) and np.nanmin(distances) <= MAX_CLICK_DISTANCE_PX:
                lines, positions = np.delete(lines, reading, 0), np.delete(positions, reading)
        return lines, positions


def build_segmentation(image: Micrograph, coating: Coating, warnings: tuple[str, ...] = ()) -> Segmentation:
    """Its labels number the layers from the surface inwards."""
    polygons = [
        (number, polygon)
        for face in coating.faces
        for number in range(1, len(face.interfaces))
        for polygon in join_curves(face.get_curve(number - 1), face.get_curve(number))
    ]
    return Segmentation(draw_polygons(image, polygons), warnings, data=coating)


def _drag_interfaces(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    faces = list(segmentation.data.faces)
    for correction in corrections if faces else ():
        start, end = correction.points[0], correction.points[-1]
        distances = np.array([np.linalg.norm(face.interfaces - start, axis=2).min(1) for face in faces])
        face_index, index = np.unravel_index(distances.argmin(), distances.shape)
        interfaces = faces[face_index].interfaces.copy()
        interfaces[index] = drag_curve(interfaces[index], start, end)
        faces[face_index] = replace(faces[face_index], interfaces=interfaces)
    return build_segmentation(image, replace(segmentation.data, faces=tuple(faces)), segmentation.warnings)


def _record_edits(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    return replace(segmentation, data=replace(segmentation.data, edits=(*segmentation.data.edits, *corrections)))


DRAG = Tool("drag", "Drag interface", "line", "Drag an interface to where it belongs.", _drag_interfaces)
DELETE_READING = Tool("delete", "Delete reading", "click", "Click a reading to leave it out.", _record_edits)
ADD_LINE = Tool("add", "Add line", "line", "Drag across one layer, from interface to interface.", _record_edits)
