"""What the analyses of separate particles share: cast iron, porosity, inclusions and particles."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

import cv2
import numpy as np

from nital.analyses.particles.marks import (
    SPECIMEN,
    CombinedLabels,
    MarkParticles,
    build_extent,
    choose_extent,
    clear_rim,
    find_disagreements,
    join_mount,
    plan_threshold,
    restrict_class_map,
)
from nital.cache import LRUCache
from nital.errors import NitalError, NotMeasurableError
from nital.image.lazy import LazyArray, map_pixels, map_windows
from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile, Window, add_margin, get_full_window
from nital.io.hashing import hash_array
from nital.measure.bands import Labels
from nital.measure.components import replace_small_components
from nital.measure.estimate import Estimate
from nital.measure.fractions import measure_fractions, tally_phases
from nital.measure.regions import Regions
from nital.results.schema import Chart
from nital.runs.corrections import Correction, Segmentation
from nital.runs.mosaic import TilePlan
from nital.runs.roles import RoleAnalysis, RoleRecipe
from nital.segmentation.class_map import IGNORE, MOUNT, ClassMap, Marks
from nital.segmentation.particles.segmenter import MIN_AREA_PX, TILE_MARGIN_PX, Surface, survey_surface
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.role_classifier import classify_marks
from nital.segmentation.structure.non_specimen import exclude_non_specimen

ROLE_LAYER = "roles"
"""The map of `Segmentation.maps` that numbers each pixel's role as label images do."""
OUTLINE_METHOD = (
    "Without clicks, labels or a model, brightness is taken relative to the surrounding metal, which corrects uneven "
    "light, and each particle is outlined at half its own contrast. Mount, straight scratches, soft-edged stains and "
    "specks under 4 pixels are left out."
)
_MAX_CLICK_COUNT = 200
_EDGE_ERROR_PX = 0.2  # by which a camera's gamma moves an outline
STANDARDS_NOTE = "The rules follow published summaries of the standards, which were not read in full."

_rules: LRUCache[tuple[Surface, MarkParticles | None]] = LRUCache(2)  # so that a further click plans nothing


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known of a whole field. It is the `data` of a proposed class map, and of every segmentation.

    `doubts` say why the automatic map rules out a pass, by the start of each quantity's key. With `is_plain`, the image
    has two distinct tones, so a camera can move only the edges and their error stands for the pipeline's self-check.
    `roles` and `errors` are the class map's.
    """

    surface: Surface | None = None
    doubts: Mapping[str, str] = field(default_factory=dict)
    is_plain: bool = False
    roles: tuple[str, ...] = ()
    errors: Mapping[str, float] = field(default_factory=dict)

    def add_doubts(self, estimates: Mapping[str, Estimate]) -> dict[str, Estimate]:
        causes = {key: cause for start, cause in self.doubts.items() for key in estimates if key.startswith(start)}
        return {key: replace(one, cause=one.cause or causes.get(key)) for key, one in estimates.items()}


class ParticleAnalysis[Options: RoleRecipe](RoleAnalysis[Options]):
    """Its segmentation numbers the connected parts of `particle_roles`, and has the map `ROLE_LAYER`."""

    method = "local contrast"
    particle_roles: ClassVar[tuple[str, ...]]
    unmeasured_roles: ClassVar[tuple[str, ...]] = (MOUNT, IGNORE)

    def number_particles(self, mask: np.ndarray) -> np.ndarray:
        """int32 labels of a uint8 mask, without specks."""
        replace_small_components(mask, MIN_AREA_PX, 0)
        return cv2.connectedComponents(mask)[1]

    def exclude_mount(self, image: Micrograph, is_polished: bool) -> Micrograph:
        return image if self.options.reading.keep_mount else exclude_non_specimen(image, is_polished)

    def plan_particles(self, surface: Surface) -> MarkParticles:
        """The grey-level rule that is tried against clicks. Raises `NotMeasurableError` if there is none."""
        raise NotMeasurableError("This analysis has no grey-level rule.")

    def find_specimen(self, image: Micrograph) -> Micrograph:
        """The image without the mount that the finder sees."""
        return self.exclude_mount(image, is_polished=True)

    def iter_extents(self, image: Micrograph, marks: Marks) -> Iterator[ClassMap]:
        """Candidates for the measured area, as maps of `SPECIMEN` and `unmeasured_roles`, the likeliest first."""
        specimen = self.find_specimen(image)
        yield build_extent(image, specimen)
        yield build_extent(image, image)

    def classify_marks(self, image: Micrograph, marks: Marks) -> ClassMap:
        """Mount is as dark as particles, so its marks choose among extents. Only if none fits are they classified."""
        is_regional = np.isin(marks.roles, list({*self.unmeasured_roles} - {IGNORE}))
        if (extent := choose_extent(self.iter_extents(image, marks), marks)) is None:
            taught = join_mount(super().classify_marks(image, marks), marks, self.particle_roles)
            return self._refine_particles(image, marks, taught)
        marks = marks.select(~is_regional[marks.indices])
        return self._refine_particles(image, marks, restrict_class_map(classify_marks(image, marks), extent))

    def classify_with_model(self, image: Micrograph, model: PhaseModel) -> ClassMap:
        """Where the finder sees mount, what the model calls mount elsewhere is a particle."""
        taught, specimen = super().classify_with_model(image, model), self.find_specimen(image)
        if specimen.valid is image.valid:
            return taught
        roles = tuple(self.particle_roles[0] if role == MOUNT else role for role in taught.roles)
        return self.restrict_model_map(image, replace(taught, roles=roles), build_extent(image, specimen))

    def restrict_model_map(self, image: Micrograph, taught: ClassMap, extent: ClassMap) -> ClassMap:
        """Within `extent`, and without the blurred rim of the mount, which a classifier takes for particles."""
        matrix = next(
            index
            for index, role in enumerate(taught.roles, 1)
            if role not in (*self.particle_roles, *self.unmeasured_roles)
        )
        read = partial(clear_rim, taught.labels, taught.select(*self.particle_roles), extent.select(SPECIMEN), matrix)
        return restrict_class_map(replace(taught, labels=map_windows(read, image.pixels, np.uint8)), extent)

    def _refine_particles(self, image: Micrograph, marks: Marks, taught: ClassMap) -> ClassMap:
        """`taught` with the particles of `plan_particles` or else of a threshold, if those agree with the marks."""
        role, measured = (
            self.particle_roles[0],
            [one for one in taught.roles if one in self.role_names and one not in self.unmeasured_roles],
        )
        specimen = replace(image, valid=taught.select(*measured))

        def plan_rule() -> tuple[Surface, MarkParticles | None]:
            surface = survey_surface(specimen)
            try:
                mark = self.plan_particles(surface)
            except NotMeasurableError:
                return surface, None
            return surface, mark(get_full_window(image.shape)).__getitem__ if surface.is_in_memory else mark

        is_mosaic, marks = (
            isinstance(image.pixels, LazyArray),
            marks.select(np.isin(marks.roles, measured)[marks.indices]),
        )
        if role not in marks.roles:
            return taught
        key = None if is_mosaic else (image, self.kind, self.options.model_dump_json(), hash_array(specimen.valid))
        surface, own_rule = plan_rule() if is_mosaic else _rules.get(key, plan_rule)
        for rule in own_rule, plan_threshold(surface, marks, role):
            if rule and (points := find_disagreements(rule, marks, role, image.shape, is_mosaic)):
                break
        else:
            return replace(taught, data=Survey(surface))
        fixed = tuple(index for index, one in enumerate(taught.roles, 1) if one not in measured)
        combined = CombinedLabels(taught.labels, rule, taught.roles.index(role) + 1, fixed, *points)
        errors = {one: error for one, error in taught.errors.items() if one != role}
        return replace(
            taught, labels=map_windows(combined.read, image.pixels, np.uint8), errors=errors, data=Survey(surface)
        )

    def build_training_labels(self, image: Micrograph, marks: Marks, roles: Sequence[str]) -> np.ndarray:
        """A model learns from the whole class map that a few clicks give, which shows it the particles' edges."""
        labels = super().build_training_labels(image, marks, roles)
        if (
            isinstance(image.pixels, LazyArray)
            or len(marks.points) > _MAX_CLICK_COUNT
            or self.find_missing_roles(marks.roles)
        ):
            return labels
        class_map = self.classify_marks(image, marks)
        numbers = np.array([0, *(roles.index(role) + 1 if role in roles else 0 for role in class_map.roles)], np.uint8)
        return np.where(labels > 0, labels, numbers[class_map.labels])

    def build_segmentation(self, image: Micrograph, class_map: ClassMap) -> Segmentation:
        layers = self._label_window(class_map, get_full_window(image.shape))
        survey = _get_survey(class_map)
        return Segmentation(
            layers.pop("labels"), (), layers, data=survey, method_errors={} if survey.is_plain else None
        )

    def plan_tiles(self, image: Micrograph) -> TilePlan:
        return self.plan_click_tiles(image, ())

    def plan_click_tiles(self, image: Micrograph, clicks: Sequence[Correction]) -> TilePlan:
        class_map, route = self.build_class_map(image, clicks)
        label = partial(self._label_tile, class_map)
        return TilePlan(label, TILE_MARGIN_PX, class_map.warnings, _get_survey(class_map), route)

    def _label_tile(self, class_map: ClassMap, tile: Tile) -> dict[str, np.ndarray]:
        return self._label_window(class_map, tile.outer)

    def _label_window(self, class_map: ClassMap, window: Window) -> dict[str, np.ndarray]:
        numbers = np.zeros(256, np.uint8)
        numbers[1 : len(class_map.roles) + 1] = [self._get_role_number(role) for role in class_map.roles]
        roles = cv2.LUT(np.asarray(class_map.labels[window]), numbers)
        mask = self.select_roles(roles, *self.particle_roles).view(np.uint8)
        return {"labels": self.number_particles(mask), ROLE_LAYER: roles}

    def _get_role_number(self, role: str) -> int:
        """0 for a region that this analysis does not know."""
        return self.role_names.index(role) + 1 if role in self.role_names else 0

    def select_roles(self, layer: Labels, *roles: str) -> Labels:
        """The bool mask of these roles in a `ROLE_LAYER`."""
        table = np.zeros(256, np.uint8)
        table[[self.role_names.index(role) + 1 for role in roles]] = 1
        return map_pixels(partial(_look_up_mask, table), layer)

    def select_counted(self, segmentation: Segmentation) -> Labels:
        """The measured area."""
        roles = (role for role in self.role_names if role not in self.unmeasured_roles)
        return self.select_roles(segmentation.maps[ROLE_LAYER], *roles)


def _look_up_mask(table: np.ndarray, values: np.ndarray) -> np.ndarray:
    return cv2.LUT(values, table).view(bool)


def _get_survey(class_map: ClassMap) -> Survey:
    return replace(class_map.data or Survey(), roles=class_map.roles, errors=class_map.errors)


def get_surface(image: Micrograph, segmentation: Segmentation, counted: Labels) -> Surface:
    """For outlines to a fraction of a pixel. The automatic route has surveyed it already."""
    return segmentation.data.surface or survey_surface(replace(image, valid=counted))


def assemble_class_map(
    extent: ClassMap, survey: Survey, roles: tuple[str, ...], classify: Callable[[Window], np.ndarray]
) -> ClassMap:
    """`classify` numbers a window's pixels by `roles` from 1, in uint8."""
    labels = map_windows(partial(_classify_with_margin, classify, extent.labels.shape), extent.labels, np.uint8)
    return restrict_class_map(ClassMap(labels, roles, data=survey), extent)


def _classify_with_margin(
    classify: Callable[[Window], np.ndarray], shape: tuple[int, int], window: Window
) -> np.ndarray:
    tile = add_margin(window, TILE_MARGIN_PX, shape)
    return classify(tile.outer)[tile.inner]


def estimate_area_error(segmentation: Segmentation, role: str, regions: Regions, area_px: int) -> float | None:
    """In percentage points: the class map's own error, and unless it was given as labels at least that of edges."""
    error = segmentation.data.errors.get(role)
    if segmentation.route == "labels":
        return error
    return max(error or 0, 100 * _EDGE_ERROR_PX * float(regions.perimeter_px.sum()) / area_px)


def measure_particle_fraction(labels: Labels, counted: Labels) -> tuple[Estimate, int]:
    """The particles' share of the counted area, and that area in pixels."""
    tally = tally_phases(map_windows(partial(_read_phases, labels, counted), labels, np.uint8), 2)
    if not (area_px := int(tally.area_px.sum())):
        raise NotMeasurableError("No specimen is left after the mount and the exclusions are removed.")
    return measure_fractions(tally)[1], area_px


def _read_phases(labels: Labels, counted: Labels, window: Window) -> np.ndarray:
    """0 not counted, 1 matrix, 2 particle."""
    return ((labels[window] > 0).view(np.uint8) + np.uint8(1)) * counted[window]


def find_overridden_rows(segmentation: Segmentation, numbers: np.ndarray, classes: Sequence[str]) -> dict[int, int]:
    """By row in `numbers`, the index into `classes` that a person gave the particle."""
    overrides = segmentation.find_overrides()
    if unknown := set(overrides.values()) - set(classes):
        raise NitalError(f"a correction gives the class {unknown.pop()!r}, but the classes are {', '.join(classes)}")
    rows = np.flatnonzero(np.isin(numbers, list(overrides))).tolist()
    return {row: classes.index(overrides[numbers[row]]) for row in rows}


def build_size_chart(
    title: str,
    x_label: str,
    classes: Sequence[float],
    class_indices: np.ndarray,
    areas: np.ndarray,
    tick_labels: dict[float, str] | None = None,
    counts: np.ndarray | None = None,
) -> Chart:
    """A histogram by count and by area. `class_indices` gives each particle's index into `classes`."""
    series: dict[str, list[tuple[float, float | None]]] = {
        name: list(zip(classes, np.bincount(class_indices, weights, len(classes)).tolist(), strict=True))
        for name, weights in (("by count", counts), ("by area", areas))
    }
    return Chart(kind="histogram", title=title, x_label=x_label, series=series, tick_labels=tick_labels or {})


def build_diameter_chart(
    title: str, regions: Regions, pixel_size_um: float | None, weights: np.ndarray | None = None
) -> Chart:
    """Classes are half an octave wide, and the same in every field."""
    classes = np.ceil(2 * np.log2(regions.diameter_px * (pixel_size_um or 1))).astype(int)
    return build_size_chart(
        title if pixel_size_um else f"{title} in pixels",
        f"Diameter of the circle of equal area, {'µm' if pixel_size_um else 'pixels'}",
        (2 ** (np.arange(classes.min(), classes.max() + 1) / 2)).tolist(),
        classes - classes.min(),
        regions.area_px * (pixel_size_um or 1) ** 2 * (1 if weights is None else weights),
        counts=weights,
    )


def outline_window(window: Window) -> np.ndarray:
    """A closed line for `Overlay.lines`."""
    (top, bottom), (left, right) = ((part.start, part.stop - 1) for part in window)
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)])
