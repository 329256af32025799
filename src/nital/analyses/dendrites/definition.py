"""Secondary dendrite arm spacing."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nital.analyses.dendrites.editing import EDITORS, TOOLS, draw_line
from nital.analyses.dendrites.finder import (
    find_dendrites,
    find_mapped_rows,
    find_marked_rows,
    label_phases,
    sample_interior,
)
from nital.analyses.dendrites.profiles import MIN_ARM_COUNT
from nital.analyses.dendrites.rows import Row, count_dendrites
from nital.analyses.dendrites.spectrum import count_periods
from nital.analyses.readings import Reading, ReadingRecipe, describe_route, edit_readings
from nital.image.drawing import draw_polygons
from nital.image.micrograph import Micrograph
from nital.measure.bands import Labels
from nital.measure.estimate import Estimate, get_t_quantile
from nital.measure.readings import estimate_mean
from nital.report.overlay import Overlay
from nital.report.palette import BAD, BOUNDARY
from nital.results.quantity import Quantity
from nital.runs.api import make_run_function
from nital.runs.corrections import Segmentation
from nital.runs.definition import Measurement
from nital.runs.role_training import make_train_function
from nital.runs.roles import Role, RoleAnalysis
from nital.segmentation.class_map import ClassMap, Marks
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.role_classifier import exclude_unmarked_mount
from nital.segmentation.structure.non_specimen import exclude_non_specimen

PRIMARY, INTERDENDRITIC = "primary", "interdendritic"
MIN_LINE_COUNT = 10
MAX_SPECTRAL_DIFFERENCE = 0.2
SELECTION_ERROR = 0.08
"""The relative method error of rows that nital found: closely spaced arms fuse, so their rows are missed more often."""
_CHECKED_ROW_COUNT = 40

METHOD = (
    f"Each line crosses a row of at least {MIN_ARM_COUNT} parallel secondary arms, parallel to the trunk, from the "
    "centre of the first arm to that of the last. Its spacing is L / (n - 1), for length L and n arms. The result is "
    "the mean over lines, with the sampling error t s / sqrt(dendrites): both sides of a trunk count as one. The "
    "spectral spacing is the median of the dominant periods along the lines, and is a cross-check only."
)


class DendriteAnalysis(RoleAnalysis[ReadingRecipe]):
    """Find rows of secondary dendrite arms, and measure their spacing."""

    kind = "dendrites"
    options_model = ReadingRecipe
    title = "Dendrite arm spacing"
    standard = "BDG P220"
    object_name = "line"
    roles = (
        Role(PRIMARY, "Click inside three to five dendrite arms."),
        Role(INTERDENDRITIC, "Click between the arms, and on any eutectic."),
    )
    tools = TOOLS
    quantities = (
        Quantity(
            "arm_spacing_um",
            "Secondary arm spacing",
            "µm",
            aggregation="ratio",
            headline=True,
            aliases=("sdas",),
            min_count=MIN_LINE_COUNT,
            count_name="lines",
            resolution_um=0,
        ),
        Quantity("line_count", "Lines", aggregation="sum", precision=0),
        Quantity("spectral_spacing_um", "Spectral spacing (cross-check)", "µm", resolution_um=0),
    )
    check_tolerances = {"arm_spacing_um": (0.15, 0)}  # noqa: RUF012

    def propose(self, image: Micrograph) -> ClassMap:
        specimen = image if self.options.reading.keep_mount else exclude_non_specimen(image)
        return _build_class_map(specimen, find_dendrites(specimen))

    def classify_marks(self, image: Micrograph, marks: Marks) -> ClassMap:
        if {*marks.roles} - {PRIMARY, INTERDENDRITIC}:  # only a classifier can outline mount or area to ignore
            specimen = replace(image, valid=super().classify_marks(image, marks).select_specimen())
        else:
            specimen = image if self.options.reading.keep_mount else exclude_unmarked_mount(image, marks)
        return _build_class_map(specimen, find_marked_rows(specimen, *map(marks.get_points, (PRIMARY, INTERDENDRITIC))))

    def classify_with_model(self, image: Micrograph, model: PhaseModel) -> ClassMap:
        """The innermost points of the model's classes serve as marks."""
        class_map = super().classify_with_model(image, model)
        specimen = replace(image, valid=class_map.select_specimen(), warnings=class_map.warnings)
        points = (sample_interior(class_map.select(role)) for role in (PRIMARY, INTERDENDRITIC))
        return _build_class_map(specimen, find_marked_rows(specimen, *points))

    def build_segmentation(self, image: Micrograph, class_map: ClassMap) -> Segmentation:
        rows = class_map.data or find_mapped_rows(class_map.select(PRIMARY), class_map.select_specimen())
        return Segmentation(_draw_bands(image, [row.points for row in rows]), data=rows)

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        rows: Sequence[Row] = segmentation.data or ()
        automatic = [Reading("line", row.points, index) for index, row in enumerate(rows)]
        shown = edit_readings(automatic, segmentation, self.options.keep_automatic, partial(draw_line, image), EDITORS)
        warnings = [
            "The line from ({:.0f}, {:.0f}) ".format(*line.points[0])
            + f"has fewer than {MIN_ARM_COUNT} arms, and is not used."
            for line in shown
            if len(line.points) < MIN_ARM_COUNT or not line.length_px
        ]
        legend = [("line", BOUNDARY), ("arm", BAD)]
        marks = [(line.ends, BOUNDARY) for line in shown] + [
            (point[None], BAD) for line in shown for point in line.points
        ]
        overlay = Overlay(segmentation.labels, legend, counted=image.valid, has_background=True, lines=marks)
        if not (lines := [line for line in shown if len(line.points) >= MIN_ARM_COUNT and line.length_px]):
            return Measurement({}, overlay, cause=" ".join(warnings))

        lengths_px, arm_counts = (
            np.array([line.length_px for line in lines]),
            np.array([len(line.points) for line in lines]),
        )
        spacings_px = lengths_px / (arm_counts - 1)
        checked = lines[:: -(-len(lines) // _CHECKED_ROW_COUNT)]
        spectral_px = float(np.median([line.length_px / max(count_periods(image, *line.ends), 1) for line in checked]))
        if abs(ratio := spectral_px / spacings_px.mean() - 1) > MAX_SPECTRAL_DIFFERENCE:
            warnings.append(f"The spectral spacing differs by {ratio:+.0%}. Check the arms marked on the overlay.")

        estimates = {"line_count": Estimate(value=len(lines))}
        if image.pixel_size_um:
            spacings_um = spacings_px * image.pixel_size_um
            reach_px = 1.5 * float(np.median(spacings_px)) + float(np.median([row.arm_length_px for row in rows] or 0))
            half_width = _estimate_half_width(spacings_um, count_dendrites([line.points for line in lines], reach_px))
            mean = estimate_mean(spacings_um, half_width)
            total_um = float(spacings_um.sum())
            found_um = float(spacings_um[[line.index is not None for line in lines]].sum())
            systematic = SELECTION_ERROR * found_um / len(lines) or None
            estimates["arm_spacing_um"] = replace(
                mean, numerator=total_um, denominator=len(lines), systematic=systematic
            )
            estimates["spectral_spacing_um"] = Estimate(value=spectral_px * image.pixel_size_um)
        pixel_size_um = image.pixel_size_um or np.nan
        x, y = np.array([line.ends.mean(0) for line in lines]).T
        objects = {
            "line": np.arange(1, len(lines) + 1),
            "x_px": x,
            "y_px": y,
            "arm_count": arm_counts,
            "length_px": lengths_px,
            "length_um": lengths_px * pixel_size_um,
            "spacing_px": spacings_px,
            "spacing_um": spacings_px * pixel_size_um,
            "drawn": np.array([line.index is None for line in lines]),
        }
        if segmentation.reading_edits:
            overlay = replace(overlay, labels=_draw_bands(image, [line.points for line in lines]))
        return Measurement(estimates, overlay, objects, warnings=warnings, route=describe_route(segmentation, lines))

    def describe_method(self) -> list[str]:
        return [METHOD]


def _build_class_map(specimen: Micrograph, rows: Sequence[Row]) -> ClassMap:
    return ClassMap(label_phases(specimen, rows), (PRIMARY, INTERDENDRITIC), specimen.warnings, data=rows)


def _draw_bands(image: Micrograph, lines: Sequence[np.ndarray]) -> Labels:
    """A narrow band along each line, with the line's number."""
    polygons = []
    for number, points in enumerate(lines, 1):
        start, end = points[[0, -1]]
        side = (end - start)[::-1] * (-1, 1) / (4 * (len(points) - 1))
        polygons.append((number, np.array([start - side, end - side, end + side, start + side])))
    return draw_polygons(image, polygons)


def _estimate_half_width(spacings: np.ndarray, dendrite_count: int) -> float:
    """Over dendrites: the lines on both sides of one trunk are not independent readings."""
    deviation = float(spacings.std(ddof=1)) if dendrite_count > 1 else 0
    return get_t_quantile(max(dendrite_count - 1, 1)) * deviation / math.sqrt(dendrite_count)


run_dendrites = make_run_function(
    DendriteAnalysis,
    example="""
    >>> import numpy as np
    >>> image = np.full((200, 260), 50, np.uint8)
    >>> image[50:62, 40:210] = 220
    >>> for left in range(55, 200, 25):
    ...     image[50:130, left : left + 14] = 220
    >>> round(nital.run_dendrites(image, pixel_size_um=1).images[0].arm_spacing_um)
    25
    """,
)
train_dendrites = make_train_function(DendriteAnalysis)
