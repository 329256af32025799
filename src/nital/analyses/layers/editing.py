"""The faces of a coated section, their label image and readings, and the tool that moves an interface."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nital.analyses.readings import Reading
from nital.image.drawing import draw_polygons
from nital.image.micrograph import Micrograph
from nital.measure.bands import Labels
from nital.measure.curves import drag_curve, join_curves
from nital.measure.layers import Face, measure_face
from nital.runs.corrections import Correction, Segmentation, Tool
from nital.segmentation.surface.section import Section

MAX_LAYER_COUNT = 5
LAYERS = tuple(f"layer {number}" for number in range(1, MAX_LAYER_COUNT + 1))


@dataclass(frozen=True, eq=False)
class Coating:
    """All `faces` have the same layers. `bare_faces` have none, and `skipped_count` further faces were not measured."""

    faces: tuple[Face, ...] = ()
    bare_faces: tuple[Face, ...] = ()
    skipped_count: int = 0

    @staticmethod
    def from_sections(sections: Sequence[Section], layer_count: int, skipped_count: int = 0) -> Coating:
        faces, bare_faces = (
            tuple(section.to_face() for section in sections if len(section.paths) == count + 1)
            for count in (layer_count, 0)
        )
        return Coating(faces, bare_faces, skipped_count + len(sections) - len(faces) - len(bare_faces))

    def list_readings(self) -> tuple[list[Reading], np.ndarray]:
        """One for each layer on each normal, and by `Reading.index` the position along the section in pixels."""
        readings, positions = [], np.zeros(0)
        for found in map(measure_face, self.faces):
            readings += [
                Reading(LAYERS[layer], found.crossings[index, layer : layer + 2], len(positions) + index)
                for index, layer in np.argwhere(np.isfinite(found.thicknesses_px)).tolist()
            ]
            positions = np.append(positions, found.positions_px + positions.max(initial=0))
        return readings, positions

    def draw_layers(self, image: Micrograph) -> Labels:
        """Numbered from the surface inwards."""
        polygons = [
            (number, polygon)
            for face in self.faces
            for number in range(1, len(face.interfaces))
            for polygon in join_curves(face.get_curve(number - 1), face.get_curve(number))
        ]
        return draw_polygons(image, polygons)


def _drag_interfaces(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    faces = list(segmentation.data.faces)
    for correction in corrections:
        start, end = correction.points[0], correction.points[-1]
        distances = np.array([np.linalg.norm(face.interfaces - start, axis=2).min(1) for face in faces])
        face_index, index = np.unravel_index(distances.argmin(), distances.shape)
        interfaces = faces[face_index].interfaces.copy()
        interfaces[index] = drag_curve(interfaces[index], start, end)
        faces[face_index] = replace(faces[face_index], interfaces=interfaces)
    coating = replace(segmentation.data, faces=tuple(faces))
    return replace(segmentation, labels=coating.draw_layers(image), data=coating)


DRAG = Tool("drag", "Drag interface", "line", "Drag an interface to where it belongs.", _drag_interfaces)
