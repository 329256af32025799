"""The depth of decarburisation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nital.analyses.decarb.pearlite import CORE, FERRITE, classify_metal
from nital.analyses.decarb.rim import Rim, build_rim, find_surfaces
from nital.analyses.readings import (
    ADD,
    DELETE,
    Reading,
    ReadingRecipe,
    describe_route,
    edit_readings,
    make_reading_tool,
)
from nital.errors import NotMeasurableError
from nital.image.drawing import draw_polygons
from nital.image.micrograph import Micrograph
from nital.measure.bands import Labels
from nital.measure.curves import drag_curve, join_curves, split_curve
from nital.measure.depth_profile import DepthProfile, measure_depths
from nital.measure.estimate import Estimate
from nital.measure.readings import estimate_mean
from nital.report.overlay import Overlay
from nital.report.palette import BAD, build_label_palette, get_class_colour
from nital.results.quantity import Quantity
from nital.results.schema import Chart
from nital.runs.api import make_run_function
from nital.runs.corrections import Correction, Segmentation, Tool
from nital.runs.definition import Measurement
from nital.runs.role_training import make_train_function
from nital.runs.roles import Role, RoleAnalysis
from nital.segmentation.class_map import MOUNT, ClassMap, Marks
from nital.segmentation.surface.mapped import trace_mapped_sections
from nital.segmentation.surface.marked import trace_marked_sections
from nital.segmentation.surface.section import NO_SURFACE

DEPTHS = "complete", "total"
POCKET = "pocket"
MIN_RELATIVE_HALF_WIDTH = 0.05
_CHART_POINT_COUNT = 80

METHOD = (
    "Depth is taken along normals from the metal's surface, beneath any scale. The core's share of pearlite is the "
    "mean of the deepest third of the field, which must be level. A ramp is fitted to the share against depth: the "
    "complete depth ends at 10% of the core's share, and the total depth at 90%. These thresholds are nital's own; the "
    "standards leave them to the eye. Each reading covers one stretch of the surface. The greatest depths are the "
    "deepest readings, or the tip of a pocket of free ferrite. The sampling error is the wider of the fit's and the "
    "readings'."
)


@dataclass(frozen=True, eq=False)
class Decarburisation:
    """`segments` are a rim's index and columns, one for each reading. `skipped_count` faces were not traced."""

    rims: tuple[Rim, ...] = ()
    segments: tuple[tuple[int, np.ndarray], ...] = ()
    skipped_count: int = 0

    @property
    def pitch_px(self) -> float:
        return max((rim.grid.row_pitch_px for rim in self.rims), default=1)

    @cached_property
    def profile(self) -> DepthProfile | None:
        """None without segments. Raises `NotMeasurableError` if they give no depth."""
        if not self.segments:
            return None
        depths_px = self.pitch_px * (0.5 + np.arange(max(rim.grid.valid.shape[1] for rim in self.rims)))
        counts = np.array(
            [
                [mask.sum(0) for mask in self.rims[index].align_cells(columns, depths_px)]
                for index, columns in self.segments
            ]
        )
        return measure_depths(counts[:, 0], counts[:, 1])

    @property
    def depths_px(self) -> np.ndarray:
        """(segments, 2) complete and total depths."""
        return self.profile.readings * self.pitch_px if self.profile else np.zeros((0, 2))

    @cached_property
    def readings(self) -> list[Reading]:
        """A line to the total depth of each segment, by its index, and then one to the tip of each pocket."""

        def draw_line(rim: Rim, column: int, depth_px: float) -> np.ndarray:
            return np.array([rim.to_points(depth)[column] for depth in (0, depth_px)])

        readings = [
            Reading(DEPTHS[1], draw_line(self.rims[rim], columns[len(columns) // 2], depths[1]), index)
            for index, ((rim, columns), depths) in enumerate(zip(self.segments, self.depths_px, strict=True))
        ]
        for rim in self.rims:
            profile = self.profile
            if profile and (
                tip := rim.find_pocket(len(profile.shares), profile.core_share, self.pitch_px * profile.depths[1])
            ):
                readings.append(Reading(POCKET, draw_line(rim, *tip), len(readings)))
        return readings

    def list_boundaries(self) -> list[np.ndarray]:
        """For each rim, the (3, columns, 2) curves of the surface, the complete depth and the total depth."""
        boundaries = []
        for index, rim in enumerate(self.rims if self.profile else ()):
            depths = np.full((3, len(rim.surface)), np.nan)
            depths[0] = 0
            for (rim_index, columns), reading in zip(self.segments, self.depths_px, strict=True):
                if rim_index == index:
                    depths[1:, columns] = reading[:, None]
            boundaries.append(np.array([rim.to_points(depth) for depth in depths]))
        return boundaries

    def draw_zones(self, image: Micrograph) -> Labels:
        """Label 1 is the completely and label 2 the partly decarburised zone."""
        polygons = [
            (number, polygon)
            for curves in self.list_boundaries()
            for number in (1, 2)
            for polygon in join_curves(curves[number - 1], curves[number])
            if self.profile and self.profile.depths[number - 1]
        ]
        return draw_polygons(image, polygons)


def _drag_surface(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    rims = list(segmentation.data.rims)
    for correction in corrections:
        start, end = correction.points[0], correction.points[-1]
        index = int(np.argmin([np.nanmin(np.hypot(*(rim.to_points(0) - start).T), initial=np.inf) for rim in rims]))
        grid = rims[index].grid
        offsets = drag_curve(rims[index].to_points(0), start, end) - grid.origins
        rims[index] = replace(rims[index], surface=(offsets * grid.normals).sum(1) / grid.row_pitch_px)
    data = replace(segmentation.data, rims=tuple(rims))
    try:
        return replace(segmentation, labels=data.draw_zones(image), data=data)
    except NotMeasurableError as error:
        return replace(segmentation, data=None, cause=str(error))


class DecarbAnalysis(RoleAnalysis[ReadingRecipe]):
    """Measure the complete and the total depth of decarburisation in an etched steel."""

    kind = "decarb"
    options_model = ReadingRecipe
    title = "Decarburisation"
    standard = "ASTM E1077 and ISO 3887"
    object_name = "reading"
    roles = (
        Role(MOUNT, "Click the resin and any scale, at three to five places along the surface."),
        Role(FERRITE, "Click ferrite near the surface, at three to five places along it."),
        Role(CORE, "Click the pearlite, or whatever the core shows in place of ferrite."),
    )
    tools = (
        Tool("drag", "Drag surface", "line", "Drag the metal's surface to where it belongs.", _drag_surface),
        make_reading_tool(DELETE, "Delete reading", "click", "Click a reading to leave its stretch out."),
        make_reading_tool(ADD, "Add line", "line", "Drag from the surface to the end of the zone.", DEPTHS[::-1]),
    )
    quantities = (
        *(
            Quantity(
                f"{name}_depth_um", f"{name.title()} depth", "µm", headline=True, min_count=5, count_name="readings"
            )
            for name in DEPTHS
        ),
        *(
            Quantity(
                f"max_{name}_depth_um", f"Greatest {name} depth", "µm", aggregation="max", sampled_as=f"{name}_depth_um"
            )
            for name in DEPTHS
        ),
        Quantity("core_pearlite_percent", "Pearlite in the core", "%"),
    )
    check_tolerances = {"total_depth_um": (0.25, 0), "core_pearlite_percent": (0.3, 5)}  # noqa: RUF012

    def propose(self, image: Micrograph) -> ClassMap:
        sections, skipped_count = find_surfaces(image)
        return replace(classify_metal(image, sections), data=(sections, skipped_count))

    def classify_marks(self, image: Micrograph, marks: Marks) -> ClassMap:
        metal = np.vstack([marks.get_points(FERRITE), marks.get_points(CORE)])
        sections, skipped_count = trace_marked_sections(image, [marks.get_points(MOUNT), metal])
        return replace(classify_metal(image, sections, marks), data=(sections, skipped_count))

    def build_segmentation(self, image: Micrograph, class_map: ClassMap) -> Segmentation:
        sections, skipped_count = class_map.data or trace_mapped_sections(class_map, [[MOUNT], [FERRITE, CORE]])
        rims = tuple(build_rim(class_map, section) for section in sections)
        segments = tuple((index, columns) for index, rim in enumerate(rims) for columns in rim.split_segments())
        if not segments:
            raise NotMeasurableError(NO_SURFACE)
        data = Decarburisation(rims, segments, skipped_count)
        return Segmentation(data.draw_zones(image), data=data)

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        data: Decarburisation = segmentation.data or Decarburisation()
        readings = edit_readings(data.readings, segmentation, self.options.keep_automatic, _draw_line)
        labels, kept = (
            segmentation.labels,
            [one.index for one in readings if one.index is not None and one.name != POCKET],
        )
        if len(kept) < len(data.segments):
            data = replace(data, segments=tuple(data.segments[index] for index in kept))
            labels, readings = data.draw_zones(image), [*data.readings[: len(kept)], *readings[len(kept) :]]
        depths_px = np.array([np.where(np.equal(DEPTHS, one.name), one.length_px, np.nan) for one in readings])
        depths_px[: len(kept)] = data.depths_px
        is_pocket = np.array([one.name == POCKET for one in readings])
        depths_px[is_pocket] = np.array([one.length_px for one in readings])[is_pocket, None]

        estimates = _estimate_depths(data, depths_px, is_pocket, image.pixel_size_um) if image.pixel_size_um else {}
        charts = []
        if data.profile:
            estimates["core_pearlite_percent"] = Estimate(value=100 * data.profile.core_share)
            charts.append(_build_chart(data.profile, data.pitch_px, image.pixel_size_um))
        x, y = np.array([one.ends.mean(0) for one in readings]).T
        objects = {"reading": np.arange(1, len(readings) + 1), "x_px": x, "y_px": y}
        for name, values in zip(DEPTHS, depths_px.T, strict=True):
            objects |= {f"{name}_depth_px": values, f"{name}_depth_um": values * (image.pixel_size_um or np.nan)}
        objects |= {"pocket": is_pocket, "drawn": np.array([one.index is None for one in readings])}

        legend = [("surface", BAD), *((f"{name} depth", get_class_colour(index)) for index, name in enumerate(DEPTHS))]
        lines = [
            (part, colour)
            for curves in data.list_boundaries()
            for curve, (_, colour) in zip(curves[::-1], legend[::-1], strict=True)
            for part in split_curve(curve)
        ]
        lines += [(one.ends, BAD) for one in readings]
        overlay = Overlay(
            labels, legend, build_label_palette(2), 0.15, counted=image.valid, has_background=True, lines=lines
        )
        skipped = f"{data.skipped_count} of {len(data.rims) + data.skipped_count} faces could not be measured."
        return Measurement(
            estimates,
            overlay,
            objects,
            charts,
            route=describe_route(segmentation, readings),
            shortfalls=[skipped] * bool(data.skipped_count and kept),
        )

    def describe_method(self) -> list[str]:
        return [METHOD]


def _draw_line(correction: Correction) -> Reading:
    return Reading(correction.value or DEPTHS[1], np.array(correction.points, float)[[0, -1]])


def _estimate_depths(
    data: Decarburisation, depths_px: np.ndarray, is_pocket: np.ndarray, pixel_size_um: float
) -> dict[str, Estimate]:
    estimates = {}
    for index, name in enumerate(DEPTHS):
        depths_um = pixel_size_um * depths_px[:, index]
        if (values := depths_um[np.isfinite(depths_um) & ~is_pocket]).size:
            min_half_width = 0.0
            if data.profile:
                fitted = float(data.profile.half_widths[index]) * data.pitch_px * pixel_size_um
                min_half_width = max(fitted, MIN_RELATIVE_HALF_WIDTH * float(values.mean()))
            estimates[f"{name}_depth_um"] = estimate_mean(values, min_half_width)
            estimates[f"max_{name}_depth_um"] = Estimate(value=float(np.nanmax(depths_um)), count=len(values))
    return estimates


def _build_chart(profile: DepthProfile, pitch_px: float, pixel_size_um: float | None) -> Chart:
    unit, factor = ("µm", pixel_size_um * pitch_px) if pixel_size_um else ("px", pitch_px)
    groups = np.array_split(np.arange(len(profile.shares)), min(len(profile.shares), _CHART_POINT_COUNT))
    points: list[tuple[float, float | None]] = [
        (factor * (rows.mean() + 0.5), 100 * profile.shares[rows].mean()) for rows in groups
    ]
    return Chart(
        kind="profile",
        title="Pearlite against depth",
        x_label=f"Depth, {unit}",
        y_label="Pearlite, %",
        series={"Pearlite": points, "Core": [(depth, 100 * profile.core_share) for depth in (0, points[-1][0])]},
        markers={f"{name.title()} depth": factor * depth for name, depth in zip(DEPTHS, profile.depths, strict=True)},
    )


run_decarb = make_run_function(
    DecarbAnalysis,
    example="""
    >>> import numpy as np
    >>> image = np.full((400, 400), 200, np.uint8)
    >>> image[:60] = 20
    >>> image[110:, np.arange(400) % 20 < 8] = 80
    >>> round(nital.run_decarb(image, pixel_size_um=1).images[0].total_depth_um, -1)
    50.0
    """,
)
train_decarb = make_train_function(DecarbAnalysis)
