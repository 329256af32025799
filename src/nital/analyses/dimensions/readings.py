"""From drawings to quantities, estimates, a table and annotations."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nital.analyses.dimensions.drawing import KINDS, Drawing, Measure, cross
from nital.measure.estimate import Estimate
from nital.measure.readings import estimate_mean
from nital.report.annotations import Annotation
from nital.report.page import format_cell
from nital.results.quantity import OPTICAL_RESOLUTION_UM, Quantity

COLOUR = (255, 214, 0)
UNITS: dict[Measure, tuple[str, str, int]] = {
    "length": ("µm", "um", 1),
    "diameter": ("µm", "um", 1),
    "angle": ("°", "deg", 0),
    "area": ("µm²", "um2", 2),
}
"""The unit, its suffix in keys, and the power of the pixel size."""

_TICK_SHARE = 0.008  # of the image's longer side
_MAX_HANDLE_COUNT = 60


def list_variants(mean: Quantity, **paths: Any) -> list[Quantity]:
    """A dimension's mean, and its extremes, by which a limit holds for every drawing."""
    extremes = [
        mean.model_copy(
            update={
                "key": f"{end}_{mean.key}",
                "name": f"{end} {mean.name}",
                "label": f"{mean.label}, {label}",
                "aggregation": end,
                "headline": False,
                "group": "Extremes",
                "sampled_as": mean.key,
                "aliases": (),
                "path": paths.get(end),
            }
        )
        for end, label in (("min", "smallest"), ("max", "largest"))
    ]
    return [mean, *extremes]


def estimate_drawings(
    drawings: Sequence[Drawing], keys: Mapping[str, str], pixel_size_um: float | None, is_sample: bool = True
) -> dict[str, Estimate]:
    """The estimates of `list_variants`. `keys` are those of the means, by the name of the drawings.

    Unless the drawings of a name are a sample, the interval of their mean reaches from the smallest to the largest.
    """
    groups = defaultdict(list)
    for drawing in drawings:
        if KINDS[drawing.kind].measure and (value := convert_value(drawing, pixel_size_um)) is not None:
            groups[keys[drawing.name]].append((value, _estimate_resolution(drawing, pixel_size_um or 1)))
    estimates = {}
    for key, pairs in groups.items():
        values, resolution = np.array([value for value, _ in pairs]), max(half_width for _, half_width in pairs) or None
        mean = estimate_mean(values)
        interval = (is_sample and mean.interval) or (float(values.min()), float(values.max()))
        estimates[key] = replace(mean, interval=interval, resolution=resolution)
        for end, value in ("min", values.min()), ("max", values.max()):
            estimates[f"{end}_{key}"] = Estimate(value=float(value), count=len(values), resolution=resolution)
    return estimates


def convert_value(drawing: Drawing, pixel_size_um: float | None) -> float | None:
    """In the unit of its measure; None for a remark, and where the scale is needed but unknown."""
    if not (measure := KINDS[drawing.kind].measure) or (value := drawing.compute_value()) is None:
        return None
    exponent = UNITS[measure][2]
    return value * (pixel_size_um or 1) ** exponent if pixel_size_um or not exponent else None


def _estimate_resolution(drawing: Drawing, pixel_size_um: float) -> float:
    """The effect of each point's uncertain position, where that is not the pipeline's figure for a length."""
    if drawing.kind not in ("angle", "circle", "area", "offset"):
        return 0
    error_px = min(max(OPTICAL_RESOLUTION_UM / pixel_size_um, 1), 16) / np.sqrt(2)
    points, exponent = drawing.points, UNITS[KINDS[drawing.kind].measure or "length"][2]
    if drawing.kind == "area":
        gradient = (np.roll(points, 1, axis=0) - np.roll(points, -1, axis=0)) / 2
    else:
        step_px, value = 1e-3, drawing.compute_value() or 0
        shifts = step_px * np.eye(points.size).reshape(-1, *points.shape)
        gradient = np.array([(replace(drawing, points=points + one).compute_value() or 0) - value for one in shifts])
        gradient /= step_px
    return float(np.linalg.norm(gradient)) * error_px * pixel_size_um**exponent


def build_drawing_table(drawings: Sequence[Drawing], pixel_size_um: float | None) -> dict[str, np.ndarray]:
    if not (measured := [drawing for drawing in drawings if KINDS[drawing.kind].measure]):
        return {}
    x, y = np.array([drawing.points.mean(0) for drawing in measured]).T
    units = [UNITS[KINDS[drawing.kind].measure or "length"] for drawing in measured]
    return {
        "drawing": np.arange(1, len(measured) + 1),
        "name": np.array([drawing.name for drawing in measured]),
        "kind": np.array([drawing.kind for drawing in measured]),
        "x_px": x,
        "y_px": y,
        "value": np.array([convert_value(drawing, pixel_size_um or 1) for drawing in measured]),
        "unit": np.array([unit if pixel_size_um else unit.replace("µm", "px") for unit, _, _ in units]),
    }


def annotate_drawing(drawing: Drawing, pixel_size_um: float | None, shape: tuple[int, int]) -> Annotation:
    points, tick_px = drawing.points, max(2, _TICK_SHARE * max(shape))
    paths, guides, anchor = [points], [], points.mean(0)
    match drawing.kind:
        case "length":
            paths = _add_ticks(points, tick_px)
        case "offset" | "parallels":
            ends = drawing.get_perpendicular()
            paths, anchor = _add_ticks(ends, tick_px), ends.mean(0)
            guides = [np.array([points[0], points[1], ends[0]]), *[points[2:]] * (drawing.kind == "parallels")]
        case "path":
            anchor = points[(len(points) - 1) // 2 : len(points) // 2 + 1].mean(0)
        case "angle":
            arms = points[::2] - points[1]
            turn = np.arctan2(cross(*arms), arms[0] @ arms[1])
            arc = _build_arc(points[1], 0.4 * np.linalg.norm(arms, axis=1).min(), np.arctan2(*arms[0, ::-1]), turn)
            guides, anchor = [arc], arc[len(arc) // 2]
        case "circle":
            anchor = drawing.get_centre()
            paths = [_build_arc(anchor, np.linalg.norm(points[0] - anchor), 0, 2 * np.pi), anchor[None]]
        case "area":
            paths = [np.vstack([ring, ring[:1]]) for ring in (points, *drawing.other_rings)]
        case "arrow":
            heading = np.arctan2(*(points[0] - points[1])[::-1])
            barbs = _build_arc(points[1], 3 * tick_px, heading - 0.4, 0.8)[[0, -1]]
            paths, anchor = [points, np.array([barbs[0], points[1], barbs[1]])], points[0]
    handles = points.tolist() if len(points) <= _MAX_HANDLE_COUNT else points[:1].tolist()
    return Annotation(
        paths, COLOUR, guides, _format_label(drawing, pixel_size_um), tuple(anchor), drawing.name, handles
    )


def _format_label(drawing: Drawing, pixel_size_um: float | None) -> str:
    if not (measure := KINDS[drawing.kind].measure):
        return "" if drawing.name == KINDS["arrow"].label else drawing.name
    value, (unit, _, exponent) = convert_value(drawing, pixel_size_um or 1) or 0, UNITS[measure]
    if measure == "angle":
        return f"{drawing.name}: {value:.1f}°"
    if not pixel_size_um:
        unit = unit.replace("µm", "px")
    elif value >= 1000**exponent:
        value, unit = value / 1000**exponent, unit.replace("µm", "mm")
    digits = format_cell(round(value, 1) if value < 100 and (pixel_size_um or 1) > 0.1 and "mm" not in unit else value)
    return f"{drawing.name}: {'Ø ' * (measure == 'diameter')}{digits} {unit}"


def _add_ticks(ends: np.ndarray, tick_px: float) -> list[np.ndarray]:
    if not (length := np.linalg.norm(ends[1] - ends[0])):
        return [ends[:1]]
    tick = (ends[1] - ends[0])[::-1] * [-1, 1] * tick_px / length
    return [ends, *(np.array([end - tick, end + tick]) for end in ends)]


def _build_arc(centre: np.ndarray, radius: Any, start: float, turn: float) -> np.ndarray:
    angles = start + np.linspace(0, turn, 3 + int(30 * abs(turn)))
    return centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])
