"""Pictures of what each grain size method counted, so that a person can check it."""

import cv2
import numpy as np

from nital.measure.grain_map import GrainMeasurement
from nital.measure.intercepts import Traverse
from nital.report.footer import Legend
from nital.report.palette import Colour

LARGE_PX = 1200
CLEAR_GRAIN_PX = 16
PATH: Colour = (255, 150, 0)
_KINDS: list[tuple[str, Colour]] = [
    ("crossing, 1", (230, 30, 30)),
    ("tangent, 1", (255, 235, 0)),
    ("triple point, 1.5", (0, 190, 110)),
    ("edge of the phase, 0.5", (70, 0, 130)),
]
METHODS = {"planimetric": "Planimetric count", "heyn": "Heyn lines", "abrams": "Abrams circles"}


def draw_marks(grains: GrainMeasurement, method: str, overlay: np.ndarray, step: int) -> tuple[np.ndarray, Legend, int]:
    """The marks over an RGB overlay that shows every `step`-th pixel, the legend with the counts, and the new step.

    A large overlay is halved where its grains stay easy to see.
    """
    grain_px = float(np.sqrt(grains.regions.area_px.mean())) / step
    if max(overlay.shape) > LARGE_PX and min(overlay.shape[:2]) > 1 and grain_px >= 2 * CLEAR_GRAIN_PX:
        picture = cv2.resize(overlay, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        step, grain_px = 2 * step, grain_px / 2
    else:
        picture = overlay.copy()
    radius = round(np.clip(grain_px / 10, 1, max(picture.shape) / 200 + 1))
    if method == "planimetric":
        is_cut = grains.regions.is_cut
        kinds = np.where(grains.is_corner, 2, is_cut)
        names = [("whole, 1", _KINDS[0][1]), ("cut, 1/2", _KINDS[1][1]), ("corner, 1/4", _KINDS[2][1])]
        return (
            picture,
            _draw_dots(picture, np.column_stack(grains.regions.centre) / step, kinds, names, round(1.3 * radius)),
            step,
        )
    traverse: Traverse = getattr(grains, method)
    paths = [(path[[0, -1]] if method == "heyn" else path).astype(np.int32) // step for path in traverse.paths]
    cv2.polylines(picture, paths, False, PATH, 1 + radius // 3)
    return picture, _draw_dots(picture, traverse.marks[:, :2] / step, traverse.marks[:, 2], _KINDS, radius), step


def _draw_dots(picture: np.ndarray, positions: np.ndarray, kinds: np.ndarray, names: Legend, radius: int) -> Legend:
    dot = np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius + 0.3
    height, width = picture.shape[:2]
    offsets = (np.argwhere(dot) - radius) @ [width, 1]
    pixels = picture.view("V3").reshape(-1)  # whole pixels are set several times faster than their channels
    legend = []
    for kind, (name, colour) in enumerate(names):
        if len(centres := np.rint(positions[kinds == kind]).astype(int)):
            centres = centres.clip(radius, [width - 1 - radius, height - 1 - radius])
            pixels.put((centres @ [1, width])[:, None] + offsets, np.void(bytes(colour)), mode="clip")
            legend.append((f"{name} (×{len(centres)})", colour))
    return legend
