"""The dimensions of each kind of joint, as drawings. The terms follow ISO 17659 and ISO 5817."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from nital.analyses.dimensions.drawing import Drawing
from nital.analyses.weld.section import Line, Section, WeldFace
from nital.errors import NotMeasurableError

type Joint = Literal["fillet", "butt", "spot", "bead"]

THICKNESS = "sheet thickness"
DIMENSIONS: dict[Joint, tuple[str, ...]] = {
    "fillet": ("throat", "leg 1", "leg 2", "penetration 1", "penetration 2", "convexity", THICKNESS),
    "butt": (
        *("width", "root width", "depth", "height", "root height", "misalignment", "sagging", "undercut"),
        THICKNESS,
    ),
    "spot": ("nugget diameter", "indentation 1", "indentation 2", THICKNESS),
    "bead": ("width", "depth", "height"),
}

_MAX_PARALLEL_DEG = 30
_TOE_SHARE = 0.15  # of a face's width, on each side of a toe
_MIN_CORNER_DEG = 25
_MIN_FILLET_SHARE = 0.3  # of the widest face


@dataclass(frozen=True, eq=False)
class WeldGeometry:
    """`plates` are the fitted faces, and `dilution` the share of a bead's area that lies below its plate's."""

    drawings: list[Drawing]
    plates: list[Line] = field(default_factory=list)
    dilution: float | None = None
    warnings: tuple[str, ...] = ()


def _draw_length(name: str, start: np.ndarray, end: np.ndarray) -> Drawing:
    return Drawing("length", name, np.array([start, end]))


def _draw_extreme(name: str, ends: np.ndarray, normal: np.ndarray, points: np.ndarray) -> Drawing:
    """How far `points` reach beyond the line through `ends`, on the side of `normal`; 0 if none does."""
    across = np.subtract(*ends)[::-1] * [-1, 1]
    heights = (points - ends[0]) @ (across * np.sign(across @ normal) / np.linalg.norm(across))
    extreme = points[heights.argmax()] if heights.max(initial=0) > 0 else ends.mean(0)
    return Drawing("offset", name, np.array([*ends, extreme]))


def _draw_thickness(section: Section, plates: list[Line]) -> list[Drawing]:
    """Of the thinner plate, if both are seen whole."""
    lines = [ends for plate in plates if (ends := section.measure_thickness(plate)) is not None]
    thinnest = sorted(lines, key=lambda ends: float(np.linalg.norm(np.subtract(*ends))))[:1]
    return [_draw_length(THICKNESS, *ends) for ends in thinnest if len(lines) == len(plates)]


def _get_open_face(section: Section) -> WeldFace:
    if not section.faces:
        raise NotMeasurableError("The weld metal does not reach the surface. For a nugget, choose the joint spot.")
    return section.faces[0]


def _are_parallel(first: Line, second: Line) -> bool:
    return abs(first.normal @ second.normal) > np.cos(np.radians(_MAX_PARALLEL_DEG))


def _fit_flat_plates(section: Section, face: WeldFace) -> list[Line]:
    plates = [section.fit_plate(face, side) for side in (0, 1)]
    if not _are_parallel(*plates):
        raise NotMeasurableError("The faces beside the weld meet at an angle. Choose the joint fillet.")
    return plates


def measure_fillet(section: Section) -> WeldGeometry:
    """Plate 1 is the one nearer to level. Each fillet of a double weld is drawn."""
    drawings, all_plates, widest = [], [], _get_open_face(section)
    for face in (one for one in section.faces if one.width >= _MIN_FILLET_SHARE * widest.width):
        try:
            plates = [section.fit_plate(face, side) for side in (0, 1)]
            if _are_parallel(*plates):
                raise NotMeasurableError("The faces beside the weld are parallel. Choose the joint butt or bead.")
        except NotMeasurableError as error:
            if face is widest:
                raise
            raise NotMeasurableError(f"A second face of the weld cannot be measured. {error}") from None
        root, normal = plates[0].intersect(plates[1]), plates[0].normal + plates[1].normal
        toes = np.array([_find_toe(face, side, plates[side]) for side in (0, 1)])
        outline = min(section.outlines, key=lambda curve: np.linalg.norm(curve - face.points[0], axis=1).min())
        for number, side in enumerate(sorted((0, 1), key=lambda side: -abs(plates[side].normal[1])), 1):
            ends, others = np.array([root, toes[side]]), section.faces
            is_shared = sum(np.linalg.norm(outline - one.points[0], axis=1).min() < 3 for one in others) > 1
            own = outline[plates[1 - side].get_heights(outline) >= 0] if is_shared else outline
            drawings.append(_draw_length(f"leg {number}", *ends))
            drawings.append(_draw_extreme(f"penetration {number}", ends, -plates[side].normal, own))
        throat = Drawing("offset", "throat", np.array([*toes, root]))
        nearest = face.points[np.linalg.norm(face.points - root, axis=1).argmin()]
        is_concave = np.linalg.norm(nearest - root) < (throat.compute_value() or 0) - 1
        drawings.append(_draw_length("throat", root, nearest) if is_concave else throat)
        drawings.append(_draw_extreme("convexity", toes, normal, face.points))
        all_plates += plates
    return WeldGeometry([*drawings, *_draw_thickness(section, all_plates[:2])], all_plates)


def _find_toe(face: WeldFace, side: int, plate: Line) -> np.ndarray:
    """Where the surface comes down to the plate. A weld's thin tip is hard to tell from parent metal."""
    beyond = face.sides[side][: round(_TOE_SHARE * face.width)]
    is_level = plate.get_heights(beyond) <= 1
    return plate.project(beyond[is_level.argmax()] if is_level.any() else face.toes[side])


def measure_butt(section: Section) -> WeldGeometry:
    """The wider side is the face. Heights are taken from the line that joins the two plates at the toes."""
    face = _get_open_face(section)
    plates = _fit_flat_plates(section, face)
    normal = (plates[0].normal + plates[1].normal) / np.linalg.norm(plates[0].normal + plates[1].normal)
    ends, drawings = _draw_butt_side(face, plates, normal, "")
    margin = round(_TOE_SHARE * len(face.points))
    drawings.append(_draw_extreme("sagging", ends, -normal, face.points[margin : len(face.points) - margin]))
    drawings.append(_draw_extreme("depth", ends, -normal, np.concatenate(section.outlines)))
    middle = ends.mean(0)
    first, second = (np.array([plate.origin, plate.project(middle)]) for plate in plates)
    drawings.append(Drawing("offset", "misalignment", np.array([*first, second[1]])))
    undercuts = [
        _draw_extreme("undercut", np.array([plate.origin, end]), -normal, np.concatenate([side[:margin], rim[:margin]]))
        for plate, end, side, rim in zip(plates, ends, face.sides, (face.points, face.points[::-1]), strict=True)
    ]
    drawings += [max(undercuts, key=lambda one: one.compute_value() or 0), *_draw_thickness(section, plates)]
    depth = -plates[0].get_heights(np.concatenate(section.outlines)).min()
    for root in section.faces[1:]:
        if -plates[0].get_heights(root.points.mean(0)) > depth / 2:
            root_plates = [section.fit_plate(root, side, parallel_to=plates[1 - side]) for side in (0, 1)]
            return WeldGeometry(
                drawings + _draw_butt_side(root, root_plates, -normal, "root ")[1], plates + root_plates
            )
    return WeldGeometry(drawings, plates, warnings=("The weld does not reach the far face, so it has no root width.",))


def _draw_butt_side(
    face: WeldFace, plates: list[Line], normal: np.ndarray, prefix: str
) -> tuple[np.ndarray, list[Drawing]]:
    """The toes on their plates' faces, and the width and the excess metal."""
    ends = np.array([plate.project(toe) for plate, toe in zip(plates, face.toes, strict=True)])
    level = ends - np.outer((ends - ends.mean(0)) @ normal, normal)
    return ends, [_draw_length(f"{prefix}width", *level), _draw_extreme(f"{prefix}height", ends, normal, face.points)]


def measure_bead(section: Section) -> WeldGeometry:
    face = _get_open_face(section)
    if len(section.outlines) > 1:
        raise NotMeasurableError(f"There are {len(section.outlines)} fusion zones. Draw a region around one.")
    is_in_view = min(map(len, face.sides)) > face.width / 2  # a wide bead may leave room for one common fit only
    if is_in_view:
        _fit_flat_plates(section, face)
    plate, outline = section.fit_plate(face, 0, 1), section.outlines[0]
    ends = np.array([_find_bead_edge(face, side, plate, outline) for side in (0, 1)])
    drawings = [
        _draw_length("width", *ends),
        _draw_extreme("depth", ends, -plate.normal, outline),
        _draw_extreme("height", ends, plate.normal, face.points),
    ]
    heights = plate.get_heights(np.argwhere(section.weld)[:, ::-1])
    return WeldGeometry(drawings, [plate], float(np.mean(np.clip(0.5 - heights, 0, 1))))


def _find_bead_edge(face: WeldFace, side: int, plate: Line, outline: np.ndarray) -> np.ndarray:
    """Where the zone's side crosses the plate's face, or its toe if that lies further out or below the face."""
    toe, outward = face.toes[side], face.toes[side] - face.toes[1 - side]
    if plate.get_heights(toe) > _TOE_SHARE * np.ptp(plate.get_heights(outline)):  # on the bead's own slope
        return _find_toe(face, side, plate)
    if (corner := _find_crown_foot(face, side, plate)) is not None:
        return plate.project((corner + toe) / 2)  # the two marks of the toe err independently
    own_side = outline[(outline - face.toes.mean(0)) @ outward > 0]
    crossings = own_side[np.abs(plate.get_heights(own_side)) <= 0.75]
    return plate.project(max([toe, *crossings], key=lambda point: float(point @ outward)))


def _find_crown_foot(face: WeldFace, side: int, plate: Line) -> np.ndarray | None:
    """The corner, on the face near this toe, from which a high crown rises."""
    if plate.get_heights(face.points).max() < _TOE_SHARE * face.width:
        return None
    reach = max(2, round(_TOE_SHARE * face.width))
    arm = (reach + 1) // 2
    surface = np.concatenate([face.sides[side][:arm][::-1], face.points[:: 1 - 2 * side][: reach + arm]])
    chords = surface[arm:] - surface[:-arm]
    slopes = np.degrees(np.arctan2(chords @ plate.normal, np.abs(chords @ plate.direction)))
    turns = np.minimum(slopes[arm:] - slopes[:-arm], slopes[arm:])
    return surface[arm + turns.argmax()] if turns.max(initial=0) > _MIN_CORNER_DEG else None


def measure_spot(section: Section) -> WeldGeometry:
    """Indentation 1 is that of the upper face."""
    nugget = max(section.outlines, key=len)
    centre, surface = nugget.mean(0), np.concatenate([np.zeros((0, 2)), *section.surfaces])
    along, across = np.linalg.svd(nugget - centre, full_matrices=False)[2]
    across, radius = across * np.copysign(1, -across[1]), np.ptp((nugget - centre) @ along) / 2
    positions, plates, drawings = (surface - centre) @ along / radius, [], []
    for number, normal in enumerate((across, -across), 1):
        is_outer = (surface - centre) @ normal > 0.9 * ((nugget - centre) @ normal).max()
        plates.append(section.fit_line(surface[is_outer & (np.abs(np.abs(positions) - 3) < 1.7)], 2 * radius))
        ends = np.array([plates[-1].project(centre + sign * 1.3 * radius * along) for sign in (-1, 1)])
        drawings.append(
            _draw_extreme(f"indentation {number}", ends, -normal, surface[is_outer & (np.abs(positions) < 1)])
        )
    if not _are_parallel(*plates):
        raise NotMeasurableError("The outer faces of the sheets are not parallel.")
    normal = (plates[0].normal - plates[1].normal) / np.linalg.norm(plates[0].normal - plates[1].normal)
    top, bottom = (plate.project(centre) for plate in plates)
    shares = (top - surface) @ normal / ((top - bottom) @ normal)
    gap = shares[(np.abs(shares - 0.5) < 0.35) & (np.abs(np.abs(positions) - 2) < 1.2)]
    has_gap = len(gap) > _TOE_SHARE * radius
    plane = Line(top + (np.percentile(gap, [10, 90]).mean() if has_gap else 0.5) * (bottom - top), normal, nugget)
    if not len(crossings := nugget[np.abs(plane.get_heights(nugget)) <= 0.75]):
        raise NotMeasurableError("The nugget does not reach the plane between the sheets.")
    ends = np.array([plane.project(crossings[(crossings @ (sign * along)).argmax()]) for sign in (-1, 1)])
    thinner = min((top, bottom), key=lambda point: abs(float(plane.get_heights(point))))
    shift = 1.3 * radius * plane.direction
    drawings += [
        _draw_length("nugget diameter", *ends),
        _draw_length(THICKNESS, thinner + shift, plane.project(thinner) + shift),
    ]
    warning = "No gap shows the plane between the sheets, so they were taken as equally thick."
    return WeldGeometry(drawings, plates, warnings=() if has_gap else (warning,))


MEASURERS: dict[Joint, Callable[[Section], WeldGeometry]] = {
    "fillet": measure_fillet,
    "butt": measure_butt,
    "spot": measure_spot,
    "bead": measure_bead,
}
