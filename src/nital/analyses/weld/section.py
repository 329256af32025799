"""A weld's cross-section as curves: the surface of the metal, the weld's faces on it, and the plates' faces."""

from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from nital.analyses.dimensions.drawing import cross
from nital.analyses.weld.fusion_zone import PARENT, WELD, fill_holes
from nital.errors import NotMeasurableError
from nital.measure.curves import compute_arc_length, split_runs
from nital.measure.labels import fill_from_nearest
from nital.segmentation.class_map import IGNORE, ClassMap

_MIN_ZONE_SHARE = 0.1  # of the largest fusion zone's area
_MIN_ZONE_PX = 25
# As shares of the weld's size:
_MIN_FACE_LENGTH, _MAX_FACE_GAP = 0.08, 0.15
_PLATE_RANGE = 0.05, 2
_FIT_TOLERANCE, _MAX_TOE_DISTANCE = 0.012, 0.25
_CANDIDATE_COUNT = 20
_ROUGHNESS_RATIO = 5
_MAX_TAPER_DEG = 10


@dataclass(frozen=True, eq=False)
class Line:
    """A plate's face. Its unit `normal` points out of the metal, and `support` are the surface's points on it."""

    origin: np.ndarray
    normal: np.ndarray
    support: np.ndarray

    @property
    def direction(self) -> np.ndarray:
        return self.normal[::-1] * [-1, 1]

    def get_heights(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ self.normal

    def project(self, point: np.ndarray) -> np.ndarray:
        return point - self.get_heights(point) * self.normal

    def intersect(self, other: Line) -> np.ndarray:
        return np.linalg.solve([self.normal, other.normal], [self.origin @ self.normal, other.origin @ other.normal])


@dataclass(frozen=True, eq=False)
class WeldFace:
    """Where weld metal lies open, from toe to toe. `sides` are the surface beyond each toe, leading away from it."""

    points: np.ndarray
    sides: tuple[np.ndarray, np.ndarray]

    @property
    def toes(self) -> np.ndarray:
        return self.points[[0, -1]]

    @property
    def width(self) -> float:
        return float(np.linalg.norm(np.subtract(*self.toes)))


class Section:
    """Curves are (n, 2) arrays of x and y. `faces` are sorted from the widest down."""

    def __init__(self, class_map: ClassMap) -> None:
        from scipy.ndimage import map_coordinates

        is_unknown = (np.asarray(class_map.labels) == 0) | np.asarray(class_map.select(IGNORE))
        labels = np.asarray(class_map.labels).astype(np.int32)
        labels = fill_from_nearest(labels * ~is_unknown, is_unknown) if not is_unknown.all() else labels
        known = ClassMap(labels.astype(np.uint8), class_map.roles)
        _, zones, stats, _ = cv2.connectedComponentsWithStats(known.select(WELD).view(np.uint8))
        if not len(areas := stats[1:, cv2.CC_STAT_AREA]) or areas.max() < _MIN_ZONE_PX:
            raise NotMeasurableError("No weld metal was found.")
        self.weld = fill_holes(np.r_[False, areas >= _MIN_ZONE_SHARE * areas.max()][zones])
        parts = cv2.connectedComponents(known.select(WELD, PARENT).view(np.uint8), connectivity=4)[1]
        self.metal = fill_holes(
            (np.bincount(parts[self.weld & (parts > 0)], minlength=parts.max() + 1) > 0)[parts] | self.weld
        )
        self.size_px = 1.5 * float(np.sqrt(areas.max()))
        border = np.pad(np.zeros(np.subtract(labels.shape, 2).clip(0), bool), 1, constant_values=True)
        rim = self.weld & cv2.dilate((~self.weld).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        self.is_cut = bool((self.weld & border).any() or (rim & is_unknown).sum() > _MAX_FACE_GAP * self.size_px)

        self.outlines = [curve - 1 for curve in _trace_curves(np.pad(self.weld, 1))]
        self.surfaces = _trace_curves(self.metal)
        is_weld = cv2.GaussianBlur(self.weld * np.float32(2) - self.metal, (0, 0), 1)
        faces = [
            face
            for surface in self.surfaces
            for face in self._split_faces(surface, map_coordinates(is_weld, surface.T[::-1], order=1) > 0)
        ]
        self.faces = sorted(faces, key=lambda face: -face.width)

    def _split_faces(self, surface: np.ndarray, is_weld: np.ndarray) -> list[WeldFace]:
        if np.array_equal(surface[0], surface[-1]) and (runs := split_runs(~is_weld)):
            longest = max(runs, key=lambda run: run.stop - run.start)
            surface, is_weld = (np.roll(one, -(longest.start + longest.stop) // 2, 0) for one in (surface, is_weld))
        for gap in split_runs(~is_weld):
            if gap.start and gap.stop < len(surface) and gap.stop - gap.start < _MAX_FACE_GAP * self.size_px:
                is_weld[gap] = True
        runs = [run for run in split_runs(is_weld) if run.stop - run.start >= max(3, _MIN_FACE_LENGTH * self.size_px)]
        bounds = [0, *(end for run in runs for end in (run.start, run.stop)), len(surface)]
        return [
            WeldFace(
                surface[run], (surface[bounds[2 * index] : run.start][::-1], surface[run.stop : bounds[2 * index + 3]])
            )
            for index, run in enumerate(runs)
        ]

    def fit_plate(self, face: WeldFace, *sides: int, parallel_to: Line | None = None) -> Line:
        """One straight face through the surface on these `sides` of the weld, which passes near their toes."""
        size_px = max(self.size_px, face.width)
        near, far = (round(share * size_px) for share in _PLATE_RANGE)
        points = np.concatenate([face.sides[side][near:far] for side in sides])
        return self.fit_line(points, size_px, face.toes[list(sides)], parallel_to)

    def fit_line(
        self, points: np.ndarray, size_px: float, toes: np.ndarray | None = None, parallel_to: Line | None = None
    ) -> Line:
        """The line through most of these surface points, so that spatter, bubbles and corners do no harm."""
        tolerance = max(1, _FIT_TOLERANCE * size_px)
        if len(points) < max(5, _MIN_FACE_LENGTH * size_px):
            raise NotMeasurableError("Too little of a plate's face is in view beside the weld.")
        samples = points[np.linspace(0, len(points) - 1, _CANDIDATE_COUNT).astype(int)]
        starts, ends = np.array(list(combinations(samples, 2))).transpose(1, 0, 2)
        directions = (ends - starts) / np.maximum(np.linalg.norm(ends - starts, axis=1), 1e-9)[:, None]
        distances = np.abs(cross(directions[:, None], points - starts[:, None]))
        is_allowed = directions.any(1)
        if toes is not None:
            is_allowed &= (
                np.abs(cross(directions[:, None], toes - starts[:, None])).max(1) <= _MAX_TOE_DISTANCE * size_px
            )
        if parallel_to:
            is_allowed &= np.abs(directions @ parallel_to.normal) < np.sin(np.radians(_MAX_TAPER_DEG))
        if not is_allowed.any():
            raise NotMeasurableError("No straight face of a plate leads to the weld's toe.")
        max_residual = _ROUGHNESS_RATIO * tolerance
        residuals = distances[np.where(is_allowed, np.minimum(distances, max_residual).sum(1), np.inf).argmin()]
        for _ in range(3):  # on a rough face the band widens, so that the line runs through its mean
            support = points[
                residuals <= np.clip(3 * np.median(residuals[residuals <= max_residual]), tolerance, max_residual)
            ]
            origin = support.mean(0)
            normal = np.linalg.svd(support - origin, full_matrices=False)[2][1]
            residuals = np.abs((points - origin) @ normal)
        inward, outward = (self.sample_metal(support + sign * (2 + max_residual) * normal).mean() for sign in (-1, 1))
        return Line(origin, normal if inward >= outward else -normal, support)

    def sample_metal(self, points: np.ndarray) -> np.ndarray:
        """Beyond the frame, the metal is taken to go on as it is at the edge."""
        x, y = np.moveaxis(np.rint(points).astype(int).clip(0, np.subtract(self.metal.shape[::-1], 1)), -1, 0)
        return self.metal[y, x]

    def measure_thickness(self, plate: Line) -> np.ndarray | None:
        """The ends of a line through the plate, of median length. None if its far face is out of view."""
        starts = np.array([plate.project(point) for point in plate.support[:: max(1, len(plate.support) // 15)]])
        depths = np.arange(3, max(self.metal.shape), 0.25)
        is_metal = self.sample_metal(starts[:, None] - depths[:, None] * plate.normal)
        thicknesses = np.where(is_metal.all(1), np.inf, depths[is_metal.argmin(1)])
        if not np.isfinite(thicknesses[index := np.argsort(thicknesses)[len(starts) // 2]]):
            return None
        return np.array([starts[index], starts[index] - thicknesses[index] * plate.normal])


def _trace_curves(mask: np.ndarray) -> list[np.ndarray]:
    """A mask's boundaries to a fraction of a pixel, a pixel apart. They are open where they meet the frame."""
    from skimage.measure import find_contours

    curves = []
    for contour in find_contours(cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.8), 0.5):
        lengths = compute_arc_length(contour)
        positions = np.linspace(0, lengths[-1], round(lengths[-1]) + 2)
        curves.append(np.column_stack([np.interp(positions, lengths, values) for values in contour.T[::-1]]))
    return curves
