"""Secondary dendrite arm spacing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nital.analyses.readings import MAX_CLICK_DISTANCE_PX
from nital.errors import NotMeasurableError
from nital.image.drawing import draw_polygons
from nital.image.micrograph import Micrograph
from nital.measure.curves import compute_segment_distances
from nital.measure.estimate import Estimate, get_t_quantile
from nital.measure.readings import estimate_mean
from nital.report.overlay import Overlay
from nital.report.palette import BAD, BOUNDARY
from nital.results.quantity import Quantity
from nital.runs.api import make_run_function
from nital.runs.corrections import Correction, Segmentation, Tool
from nital.runs.definition import AnalysisDefinition, Measurement
from nital.runs.recipe import Recipe
from nital.segmentation.dendrites.finder import find_dendrites
from nital.segmentation.dendrites.rows import MIN_ARM_COUNT, Row, count_dendrites
from nital.segmentation.dendrites.spectrum import count_periods

MIN_LINE_COUNT = 10
MAX_SPECTRAL_DIFFERENCE = 0.2
_CHECKED_ROW_COUNT = 40

METHOD = (
    f"Each line crosses a row of at least {MIN_ARM_COUNT} parallel secondary arms, parallel to the trunk, from the "
    "centre of the first arm to that of the last. Its spacing is L / (n - 1), for length L and n arms. The result is "
    "the mean over lines, with the interval t s / sqrt(dendrites): both sides of a trunk count as one. The "
    "spectral spacing is the median of the dominant periods along the lines, and is a cross-check only."
)


@dataclass(frozen=True, eq=False)
class Dendrites:
    """`cause` says why no `rows` were found."""

    rows: tuple[Row, ...]
    cause: str = "Every line was deleted."


def _build_segmentation(image: Micrograph, dendrites: Dendrites, warnings: tuple[str, ...] = ()) -> Segmentation:
    """Its labels are a narrow band along each line, with the line's number."""
    polygons = []
    for number, row in enumerate(dendrites.rows, 1):
        start, end = row.points[[0, -1]]
        side = (end - start)[::-1] * (-1, 1) / (4 * (len(row.points) - 1))
        polygons.append((number, np.array([start - side, end - side, end + side, start + side])))
    return Segmentation(draw_polygons(image, polygons), warnings, data=dendrites)


def _add_lines(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    rows, warnings = segmentation.data.rows, segmentation.warnings
    for correction in corrections:
        start, end = np.array(correction.points, float)[[0, -1]]
        if (arm_count := round(count_periods(image, start, end)) + 1) >= MIN_ARM_COUNT:
            rows += (Row(np.linspace(start, end, arm_count)),)
        else:
            warnings += (
                f"The line from {correction.points[0]} crosses fewer than {MIN_ARM_COUNT} arms, and is not used.",
            )
    return _build_segmentation(image, replace(segmentation.data, rows=rows), warnings)


def _delete_lines(image: Micrograph, segmentation: Segmentation, corrections: Sequence[Correction]) -> Segmentation:
    rows = list(segmentation.data.rows)
    for correction in corrections:
        segments = np.array([row.points[[0, -1]] for row in rows]).reshape(-1, 2, 2)
        distances = compute_segment_distances(np.array(correction.points[0]), segments)
        if distances.min(initial=np.inf) <= MAX_CLICK_DISTANCE_PX:
            del rows[distances.argmin()]
    return _build_segmentation(image, replace(segmentation.data, rows=tuple(rows)), segmentation.warnings)


def _estimate_half_width(rows: Sequence[Row]) -> float:
    """In pixels, over dendrites: the lines on both sides of one trunk are not independent readings."""
    count = count_dendrites(rows)
    deviation = float(np.std([row.spacing_px for row in rows], ddof=1)) if count > 1 else 0
    return get_t_quantile(max(count - 1, 1)) * deviation / math.sqrt(count)


class DendriteAnalysis(AnalysisDefinition[Recipe]):
    """Find rows of secondary dendrite arms, and measure their spacing."""

    kind = "dendrites"
    title = "Dendrite arm spacing"
    standard = "BDG P220"
    object_name = "line"
    tools = (
        Tool("add", "Add line", "line", "Drag from the centre of the first arm to that of the last.", _add_lines),
        Tool("delete", "Delete line", "click", "Click a line to leave it out.", _delete_lines),
    )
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
        ),
        Quantity("line_count", "Lines", aggregation="sum", precision=0),
        Quantity("spectral_spacing_um", "Spectral spacing (cross-check)", "µm"),
    )

    def segment(self, image: Micrograph) -> Segmentation:
        """An image without dendrites keeps its cause in the data, so that lines can still be drawn on it."""
        try:
            return _build_segmentation(image, Dendrites(tuple(find_dendrites(image))))
        except NotMeasurableError as error:
            return _build_segmentation(image, Dendrites((), str(error)))

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        rows: Sequence[Row] = segmentation.data.rows
        if not rows:
            raise NotMeasurableError(segmentation.data.cause)
        lengths_px, spacings_px = np.array([(row.length_px, row.spacing_px) for row in rows]).T
        checked = rows[:: -(-len(rows) // _CHECKED_ROW_COUNT)]
        spectral_px = float(
            np.median([row.length_px / max(count_periods(image, *row.points[[0, -1]]), 1) for row in checked])
        )
        warnings = []
        if abs(ratio := spectral_px / spacings_px.mean() - 1) > MAX_SPECTRAL_DIFFERENCE:
            warnings.append(f"The spectral spacing differs by {ratio:+.0%}. Check the arms marked on the overlay.")

        estimates = {"line_count": Estimate(value=len(rows))}
        if image.pixel_size_um:
            spacings_um = spacings_px * image.pixel_size_um
            mean = estimate_mean(spacings_um, image.pixel_size_um * _estimate_half_width(rows))
            estimates["arm_spacing_um"] = replace(mean, numerator=float(spacings_um.sum()), denominator=len(rows))
            estimates["spectral_spacing_um"] = Estimate(value=spectral_px * image.pixel_size_um)
        pixel_size_um = image.pixel_size_um or np.nan
        x, y = np.array([row.points[[0, -1]].mean(0) for row in rows]).T
        objects = {
            "line": np.arange(1, len(rows) + 1),
            "x_px": x,
            "y_px": y,
            "arm_count": np.array([len(row.points) for row in rows]),
            "length_px": lengths_px,
            "length_um": lengths_px * pixel_size_um,
            "spacing_px": spacings_px,
            "spacing_um": spacings_px * pixel_size_um,
        }
        lines = [(row.points[[0, -1]], BOUNDARY) for row in rows]
        lines += [(point[None], BAD) for row in rows for point in row.points]
        legend = [("line", BOUNDARY), ("arm", BAD)]
        overlay = Overlay(segmentation.labels, legend, counted=image.valid, has_background=True, lines=lines)
        return Measurement(estimates, overlay, objects, warnings=warnings)

    def describe_method(self) -> list[str]:
        return [METHOD]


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
