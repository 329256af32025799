"""The depth of decarburisation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nital.analyses.decarb.rim import Rim, find_rims
from nital.errors import NotMeasurableError
from nital.image.drawing import draw_polygons
from nital.image.micrograph import Micrograph
from nital.measure.curves import compute_segment_distances, drag_curve, join_curves, split_curve
from nital.measure.depth_profile import DepthProfile, measure_depths
from nital.measure.estimate import Estimate
from nital.measure.readings import MAX_CLICK_DISTANCE_PX, estimate_mean
from nital.report.overlay import Overlay
from nital.report.palette import BAD, build_label_palette, get_class_colour
from nital.results.quantity import Quantity
from nital.results.schema import Chart
from nital.runs.api import make_run_function
from nital.runs.corrections import Correction, Segmentation, Tool
from nital.runs.definition import AnalysisDefinition, Measurement
from nital.runs.recipe import Recipe

DEPTHS = "complete", "total"
MIN_RELATIVE_HALF_WIDTH = 0.05
_CHART_POINT_COUNT = 80

METHOD = (
    "Depth is taken along normals from the metal's surface, beneath any scale. The structure network identifies "
    "pearlite in windows from the surface to the core, and a pixel classifier fitted to those windows maps it. "
    "The core's share of it is the mean of the deepest third of the field, which must be "
    "level. A ramp is fitted to the share against depth: the complete depth ends at 10% of the core's share, and the "
    "total depth at 90%. These thresholds are nital's own; the standards leave them to the eye. Each reading covers "
    "one stretch of the surface, and the greatest depths are the deepest readings. The interval is the wider of the "
    "fit's and the readings'."
)


@dataclass(frozen=True, eq=False)
class Decarburisation:
    """`segments` are a rim's index and columns, one for each reading, and `drawn` the lines that a person added.

    Without a `profile`, `cause` says why.
    """

    rims: tuple[Rim, ...] = ()
    segments: tuple[tuple[int, np.ndarray], ...] = ()
    drawn: tuple[Correction, ...] = ()
    profile: DepthProfile | None = None
    cause: str = "Every reading was deleted."

    @property
    def pitch_px(self) -> float:
        return max((rim.grid.row_pitch_px for rim in self.rims), default=1)

    def list_readings(self) -> tuple[np.ndarray, np.ndarray]:
        """(readings, 2) complete and total depths in pixels, NaN where not read, and the (readings, 2, 2) lines."""
        depths, lines = [], []
        readings = self.profile.readings * self.pitch_px if self.profile else []
        for (index, columns), reading in zip(self.segments, readings, strict=False):
            depths.append(reading)
            lines.append([self.rims[index].to_points(depth)[columns[len(columns) // 2]] for depth in (0, reading[1])])
        for line in self.drawn:
            lines.append(list(ends := np.array(line.points)[[0, -1]]))
            depths.append(np.where(np.equal(DEPTHS, line.value or "total"), np.hypot(*(ends[1] - ends[0])), np.nan))
        return np.reshape(depths, (-1, 2)), np.reshape(lines, (-1, 2, 2))

    def list_boundaries(self) -> list[np.ndarray]:
        """For each rim, the (3, columns, 2) curves of the surface, the complete depth and the total depth."""
        boundaries, readings = [], self.list_readings()[0]
        for index, rim in enumerate(self.rims if self.profile else ()):
            depths = np.full((3, len(rim.surface)), np.nan)
            depths[0] = 0
            for (rim_index, columns), reading in zip(self.segments, readings, strict=False):
                if rim_index == index:
                    depths[1:, columns] = reading[:, None]
            boundaries.append(np.array([rim.to_points(depth) for depth in depths]))
        return boundaries


def _build_segmentation(image: Micrograph, data: Decarburisation) -> Segmentation:
    """Profiles the segments. Label 1 is the completely and label 2 the partly decarburised zone."""
    data = replace(data, profile=None)
    if data.segments:
        depths_px = data.pitch_px * (0.5 + np.arange(max(rim.grid.valid.shape[1] for rim in data.rims)))
        counts = np.array([data.rims[index].count_pixels(columns, depths_px) for index, columns in data.segments])
        try:
            data = replace(data, profile=measure_depths(counts[:, 0], counts[:, 1]))
        except NotMeasurableError as error:
            data = replace(data, cause=str(error))
    polygons = [
        (number, polygon)
        for curves in data.list_boundaries()
        for number in (1, 2)
        for polygon in join_curves(curves[number - 1], curves[number])
        if data.profile and data.profile.depths[number - 1]
    ]
    return Segmentation(draw_polygons(image, polygons), data=data)


def _drag_surface(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    rims = list(segmentation.data.rims)
    for correction in corrections if rims else ():
        start, end = correction.points[0], correction.points[-1]
        index = int(np.argmin([np.nanmin(np.hypot(*(rim.to_points(0) - start).T), initial=np.inf) for rim in rims]))
        grid = rims[index].grid
        offsets = drag_curve(rims[index].to_points(0), start, end) - grid.origins
        rims[index] = replace(rims[index], surface=(offsets * grid.normals).sum(1) / grid.row_pitch_px)
    return _build_segmentation(image, replace(segmentation.data, rims=tuple(rims)))


def _delete_readings(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    for correction in corrections:
        data: Decarburisation = segmentation.data
        distances = compute_segment_distances(np.array(correction.points[0]), data.list_readings()[1])
        if distances.min(initial=np.inf) > MAX_CLICK_DISTANCE_PX:
            continue
        index, segments, drawn = int(distances.argmin()), list(data.segments), list(data.drawn)
        automatic_count = len(distances) - len(drawn)
        if index < automatic_count:
            del segments[index]
        else:
            del drawn[index - automatic_count]
        segmentation = _build_segmentation(image, replace(data, segments=tuple(segments), drawn=tuple(drawn)))
    return segmentation


def _add_lines(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    return replace(segmentation, data=replace(segmentation.data, drawn=(*segmentation.data.drawn, *corrections)))


class DecarbAnalysis(AnalysisDefinition[Recipe]):
    """Measure the complete and the total depth of decarburisation in an etched ferrite-pearlite steel."""

    kind = "decarb"
    title = "Decarburisation"
    standard = "ASTM E1077 and ISO 3887"
    object_name = "reading"
    excludes_mount = False
    tools = (
        Tool("drag", "Drag surface", "line", "Drag the metal's surface to where it belongs.", _drag_surface),
        Tool("delete", "Delete reading", "click", "Click a reading to leave its stretch out.", _delete_readings),
        Tool("add", "Add line", "line", "Drag from the surface to the end of the zone.", _add_lines, DEPTHS[::-1]),
    )
    quantities = (
        *(
            Quantity(
                f"{name}_depth_um", f"{name.title()} depth", "µm", headline=True, min_count=5, count_name="readings"
            )
            for name in DEPTHS
        ),
        *(Quantity(f"max_{name}_depth_um", f"Greatest {name} depth", "µm", aggregation="max") for name in DEPTHS),
        Quantity("core_pearlite_percent", "Pearlite in the core", "%"),
    )

    def segment(self, image: Micrograph) -> Segmentation:
        """An image without a depth keeps its cause in the data, so that lines can still be drawn on it."""
        try:
            rims = find_rims(image)
        except NotMeasurableError as error:
            return _build_segmentation(image, Decarburisation(cause=str(error)))
        segments = tuple((index, columns) for index, rim in enumerate(rims) for columns in rim.split_segments())
        return _build_segmentation(image, Decarburisation(rims, segments))

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        data: Decarburisation = segmentation.data
        depths_px, lines = data.list_readings()
        if not len(lines):
            raise NotMeasurableError(data.cause)
        estimates = _estimate_depths(data, depths_px, image.pixel_size_um) if image.pixel_size_um else {}
        charts = []
        if data.profile:
            estimates["core_pearlite_percent"] = Estimate(value=100 * data.profile.core_share)
            charts.append(_build_chart(data.profile, data.pitch_px, image.pixel_size_um))
        x, y = lines.mean(1).T
        objects = {"reading": np.arange(1, len(lines) + 1), "x_px": x, "y_px": y}
        for name, values in zip(DEPTHS, depths_px.T, strict=True):
            objects |= {f"{name}_depth_px": values, f"{name}_depth_um": values * (image.pixel_size_um or np.nan)}

        legend = [("surface", BAD), *((f"{name} depth", get_class_colour(index)) for index, name in enumerate(DEPTHS))]
        drawn = [
            (part, colour)
            for curves in data.list_boundaries()
            for curve, (_, colour) in zip(curves[::-1], legend[::-1], strict=True)
            for part in split_curve(curve)
        ]
        drawn += [(line, BAD) for line in lines]
        overlay = Overlay(
            segmentation.labels,
            legend,
            build_label_palette(2),
            0.15,
            counted=image.valid,
            has_background=True,
            lines=drawn,
        )
        return Measurement(estimates, overlay, objects, charts)

    def describe_method(self) -> list[str]:
        return [METHOD]


def _estimate_depths(data: Decarburisation, depths_px: np.ndarray, pixel_size_um: float) -> dict[str, Estimate]:
    estimates = {}
    for index, name in enumerate(DEPTHS):
        values = pixel_size_um * depths_px[np.isfinite(depths_px[:, index]), index]
        if values.size:
            half_width = data.profile.half_widths[index] * data.pitch_px * pixel_size_um if data.profile else 0
            min_half_width = max(float(half_width), MIN_RELATIVE_HALF_WIDTH * float(values.mean()), pixel_size_um)
            estimates[f"{name}_depth_um"] = estimate_mean(values, min_half_width)
            estimates[f"max_{name}_depth_um"] = Estimate(value=float(values.max()), count=len(values))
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
