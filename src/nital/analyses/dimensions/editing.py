"""The tools that make, move, rename and delete drawings, and the snapping of their points to edges."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from nital.analyses.dimensions.drawing import KINDS, Drawing
from nital.analyses.readings import MAX_CLICK_DISTANCE_PX, make_reading_tool
from nital.image.micrograph import Micrograph
from nital.image.tiles import add_margin
from nital.runs.corrections import Correction
from nital.runs.label_edits import get_bounds, get_origin

_MIN_EDGE_STEP = 12  # grey levels
_MIN_EDGE_RATIO = 4  # to the median gradient around the click, which is that of noise and texture


DRAWING_TOOLS = tuple(
    replace(make_reading_tool(kind, spec.label, "click", spec.hint), gesture="points", point_count=spec.point_count)
    for kind, spec in KINDS.items()
)
MOVE = make_reading_tool("move-handle", "Adjust", "line", "Drag a handle.")
RENAME = make_reading_tool("rename", "Rename", "click", "Click a drawing to rename it.")
ERASE = make_reading_tool("erase", "Delete", "click", "Click a drawing to remove it.")


def apply_edits(image: Micrograph, drawings: Sequence[Drawing], edits: Sequence[Correction]) -> list[Drawing]:
    """An edit's `radius_px` is the distance within which its points snap to an edge.

    A drawing is addressed by its nearest point, among those of the edit's `name` if it has one and is no renaming.
    """
    drawings = list(drawings)
    for edit in edits:
        if edit.tool in KINDS:
            radius_px = edit.radius_px if KINDS[edit.tool].measure else 0
            points = np.array([snap_point(image, point, radius_px) for point in edit.points])
            drawings.append(Drawing(edit.tool, edit.name or KINDS[edit.tool].label, points))
        elif found := _find_handle(drawings, edit, None if edit.tool == RENAME.name else edit.name):
            index, handle = found
            if edit.tool == ERASE.name:
                del drawings[index]
            elif edit.tool == RENAME.name:
                drawings[index] = replace(drawings[index], name=edit.name or drawings[index].name)
            else:
                points = drawings[index].points.copy()
                points[handle] = snap_point(image, edit.points[-1], edit.radius_px)
                drawings[index] = replace(drawings[index], points=points)
    return drawings


def list_unsnapped_drawings(drawings: Sequence[Drawing], edits: Sequence[Correction]) -> list[Drawing]:
    """`apply_edits` without the image, which gives the same names and kinds."""
    return apply_edits(Micrograph(np.zeros((1, 1), np.uint8), 255), drawings, edits)


def _find_handle(drawings: Sequence[Drawing], edit: Correction, name: str | None) -> tuple[int, int] | None:
    """The indices of the drawing and of its point. Of equally near ones, the newest drawing's."""
    candidates = [
        (float(distance), -index, handle)
        for index, drawing in enumerate(drawings)
        if name in (None, drawing.name)
        for handle, distance in enumerate(np.linalg.norm(drawing.points - edit.points[0], axis=1))
        if distance <= MAX_CLICK_DISTANCE_PX or name
    ]
    return (-min(candidates)[1], min(candidates)[2]) if candidates else None


def snap_point(image: Micrograph, point: Sequence[int], radius_px: int) -> np.ndarray:
    """`point` (x, y) moved at right angles onto the nearest clear edge within `radius_px`, to a fraction of a pixel."""
    from scipy.ndimage import map_coordinates

    clicked = np.array(point, float)
    window = add_margin(get_bounds([point], 0), 3 * radius_px + 8, image.shape).outer
    if not radius_px or min(side.stop - side.start for side in window) < 2:
        return clicked
    sigma = max(1, radius_px / 6)
    smooth = cv2.GaussianBlur(image.read_window(window).to_grey8().astype(np.float32), (0, 0), sigma)
    gradient = np.stack(np.gradient(smooth)[::-1], -1)
    magnitude, local = np.linalg.norm(gradient, axis=2), clicked - get_origin(window)
    positions = np.indices(magnitude.shape)[::-1].transpose(1, 2, 0)
    is_near = np.linalg.norm(positions - local, axis=2) <= radius_px + 0.5
    threshold = max(_MIN_EDGE_STEP / (sigma * np.sqrt(2 * np.pi)), _MIN_EDGE_RATIO * float(np.median(magnitude)))
    is_strong = is_near & (magnitude >= max(threshold, magnitude[is_near].max(initial=0) / 2))
    positions, centre = positions[is_strong], magnitude[is_strong]
    normals = gradient[is_strong] / centre[:, None]
    before, after = (
        map_coordinates(magnitude, (positions + sign * normals).T[::-1], order=1, mode="nearest") for sign in (-1, 1)
    )
    if not len(ridge := np.flatnonzero((centre >= before) & (centre > after))):
        return clicked
    index = ridge[np.linalg.norm(positions[ridge] - local, axis=1).argmin()]
    peak = (before[index] - after[index]) / (2 * (before[index] - 2 * centre[index] + after[index]))
    return clicked + normals[index] * ((positions[index] - local) @ normals[index] + peak)
