"""A traced face of a cross-section, and the class map that it stands for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nital.image.drawing import draw_polygons
from nital.image.micrograph import Micrograph
from nital.measure.bands import Labels
from nital.measure.layers import Face
from nital.segmentation.surface.strip import Grid

NO_SURFACE = "No specimen surface was found. The field must show the mount and the metal, with the edge between them."


@dataclass(frozen=True, eq=False)
class Section:
    """`paths` are fractional rows of `grid`, from the surface inwards. `direction` is 1 if rows count that way."""

    grid: Grid
    paths: Sequence[np.ndarray]
    direction: int

    def to_face(self) -> Face:
        points = np.array([self.grid.to_points(path) for path in self.paths])
        return Face(points, np.array([self.grid.get_visible_mask(path) for path in self.paths]), self.grid.is_closed)


def draw_sections(image: Micrograph, sections: Sequence[Section], region_count: int) -> Labels:
    """Labels 1 for the mount, `region_count` for the substrate and those between for the layers; 0 beyond the grids."""
    polygons = []
    for section in sections:
        valid = section.grid.valid
        ends = [valid.argmax(1) - 0.5, valid.shape[1] - 0.5 - valid[:, ::-1].argmax(1)][:: section.direction]
        curves = [section.grid.to_points(rows)[valid.any(1)] for rows in (ends[0], *section.paths, ends[1])]
        curves = [np.vstack([curve, curve[:1]]) if section.grid.is_closed else curve for curve in curves]
        numbers = [*range(1, len(section.paths) + 1), region_count]
        polygons += [
            (number, np.vstack([curves[index], curves[index + 1][::-1]])) for index, number in enumerate(numbers)
        ]
    return draw_polygons(image, polygons)
