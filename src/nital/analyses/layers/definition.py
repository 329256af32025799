"""Layer thickness on a cross-section."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from nital.analyses.layers.editing import ADD_LINE, DELETE_READING, DRAG, Coating, build_segmentation
from nital.analyses.layers.phase_picture import paint_phases
from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.measure.curves import split_curve
from nital.measure.estimate import Estimate
from nital.measure.layers import Face
from nital.measure.readings import estimate_mean
from nital.report.overlay import Overlay
from nital.report.palette import BAD, build_label_palette, get_class_colour
from nital.results.quantity import Quantity
from nital.results.schema import Chart, ImageResult
from nital.runs.api import make_run_function
from nital.runs.corrections import Segmentation
from nital.runs.definition import AnalysisDefinition, Measurement
from nital.runs.recipe import Recipe
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.surface.section import MIN_THICKNESS_PX, Section, find_sections

MAX_LAYER_COUNT = 5
GROUP_COUNT = 10
MIN_HALF_WIDTH_PX = 0.5
COARSE_THICKNESS_PX = 10

NO_LAYER = (
    "No layer was found between the mount and the substrate. A layer must differ from both in brightness, colour or "
    f"texture, and be at least {MIN_THICKNESS_PX} pixels thick."
)
METHOD = (
    "Interfaces are traced between the mount and the substrate. Thickness is read along normals to the smoothed "
    "substrate line; normals that leave the frame are skipped, and bare spots count as zero. A shrinkage gap is not a "
    f"layer. One field's interval comes from {GROUP_COUNT} consecutive groups of readings, and is at least half a "
    "pixel. It does not cover a tilted section, which reads thickness / cos(tilt)."
)


class LayerRecipe(Recipe):
    layer_count: int | None = Field(
        default=None,
        ge=1,
        le=MAX_LAYER_COUNT,
        description="The number of layers. Fainter interfaces are dropped; a field with fewer layers gets no number.",
    )
    model: Path | None = Field(
        default=None, description="A model from `nital phases train` with a class `mount` and one for each material."
    )


def _iter_quantities() -> Iterator[Quantity]:
    for index in range(MAX_LAYER_COUNT):
        for key, label, aggregation in (
            ("thickness_um", "thickness", "mean"),
            ("min_thickness_um", "minimum", "min"),
            ("max_thickness_um", "maximum", "max"),
        ):
            yield Quantity(
                f"layer_{index + 1}_{key}",
                f"Layer {index + 1} {label}",
                "µm",
                aggregation=aggregation,
                headline=aggregation == "mean",
                path=("layers", index, key),
                aliases=() if index else (key,),
                min_count=5,
                count_name="readings",
            )
    yield Quantity("total_thickness_um", "All layers", "µm", min_count=5, count_name="readings")
    yield Quantity("layer_count", "Layers", aggregation="max", precision=0)


class LayerAnalysis(AnalysisDefinition[LayerRecipe]):
    """Measure the thickness of each layer between the mount and the substrate."""

    kind = "layers"
    options_model = LayerRecipe
    title = "Layer thickness"
    standard = "ASTM B487 and ISO 1463"
    object_name = "reading"
    excludes_mount = False
    tools = DRAG, DELETE_READING, ADD_LINE
    quantities = tuple(_iter_quantities())

    def __init__(self, options: LayerRecipe, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        self.model = self.open_model("model", PhaseModel.load)
        if self.model:
            self.depth, self.simulated = self.model.depth, self.model.simulated

    def segment(self, image: Micrograph) -> Segmentation:
        """An image without layers keeps its cause in the data, so that lines can still be drawn on it."""
        try:
            sections = find_sections(paint_phases(image, self.model) if self.model else image)
            faces, warnings = self._select_faces(sections)
        except NotMeasurableError as error:
            return build_segmentation(image, Coating((), cause=str(error)))
        return build_segmentation(image, Coating(faces), warnings)

    def _select_faces(self, sections: list[Section]) -> tuple[tuple[Face, ...], tuple[str, ...]]:
        expected = self.options.layer_count
        sections = [section.reduce_layers(expected) if expected else section for section in sections]
        counts = [len(section.paths) - 1 for section in sections]
        if not any(counts):
            raise NotMeasurableError(NO_LAYER)
        found = expected if expected and expected in counts else next(filter(None, counts))
        if expected and found != expected:
            raise NotMeasurableError(f"layer_count is {expected}, but only {found} could be told apart.")
        if found > MAX_LAYER_COUNT:
            raise NotMeasurableError(
                f"{found} bands were found, which suggests a banded structure. At most {MAX_LAYER_COUNT} layers are "
                "measured; give --layer-count."
            )
        faces = tuple(
            Face(
                np.array([section.grid.to_points(path) for path in section.paths]),
                np.array([section.grid.get_visible_mask(path) for path in section.paths]),
                section.grid.is_closed,
            )
            for section, count in zip(sections, counts, strict=True)
            if count == found
        )
        skipped = f"{len(sections) - len(faces)} of {len(sections)} faces have other layers or none, and were left out."
        return faces, (skipped,) * (len(faces) < len(sections))

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        coating: Coating = segmentation.data
        lines, positions = coating.collect_readings()
        thicknesses_px = np.linalg.norm(lines[:, :, 1] - lines[:, :, 0], axis=2)
        is_read = np.isfinite(thicknesses_px)
        if not is_read.any(0).all():
            raise NotMeasurableError(coating.cause or "A layer has no reading: each left the frame or was deleted.")
        estimates = {"layer_count": Estimate(value=lines.shape[1])}
        if image.pixel_size_um:
            estimates |= _estimate_thicknesses(thicknesses_px * image.pixel_size_um, image.pixel_size_um)
        warnings = [
            f"Layer {index + 1} is only {mean:.1f} pixels thick. Use a higher magnification."
            for index, mean in enumerate(np.nanmean(thicknesses_px, 0))
            if mean < COARSE_THICKNESS_PX
        ]
        reading_indices, layer_indices = np.nonzero(is_read)
        pixel_size_um, (x, y) = image.pixel_size_um or np.nan, lines[is_read].mean(1).T
        objects = {
            "reading": reading_indices + 1,
            "layer": layer_indices + 1,
            "x_px": x,
            "y_px": y,
            "position_um": positions[reading_indices] * pixel_size_um,
            "thickness_px": thicknesses_px[is_read],
            "thickness_um": thicknesses_px[is_read] * pixel_size_um,
            "drawn": np.isnan(positions[reading_indices]),
        }
        charts = [_build_chart(positions, thicknesses_px, image.pixel_size_um)] if coating.faces else []
        return Measurement(estimates, _build_overlay(image, segmentation, lines), objects, charts, warnings)

    def derive(self, estimates: Mapping[str, Estimate], fields: Sequence[ImageResult]) -> Mapping[str, Estimate]:
        """Where fields differ in their number of layers, the same number may mean different materials."""
        if len({field.estimates["layer_count"].value for field in fields}) < 2:
            return {}
        cause = "The fields differ in their number of layers, so layers were not pooled. Give --layer-count."
        return {key: Estimate(cause=cause) for key in estimates if key.startswith("layer_") and key != "layer_count"}

    def describe_method(self) -> list[str]:
        return [METHOD, *["The materials were first identified with the phase model."] * bool(self.model)]


def _estimate_thicknesses(thicknesses_um: np.ndarray, pixel_size_um: float) -> dict[str, Estimate]:
    estimates = {}
    series = {f"layer_{index + 1}": values for index, values in enumerate(thicknesses_um.T)}
    for name, values in (series | {"total": thicknesses_um.sum(1)}).items():
        if not (values := values[np.isfinite(values)]).size:
            continue
        estimates[f"{name}_thickness_um"] = estimate_mean(values, MIN_HALF_WIDTH_PX * pixel_size_um, GROUP_COUNT)
        if name in series:
            estimates[f"{name}_min_thickness_um"] = Estimate(value=float(values.min()), count=len(values))
            estimates[f"{name}_max_thickness_um"] = Estimate(value=float(values.max()), count=len(values))
    return estimates


def _build_chart(positions_px: np.ndarray, thicknesses_px: np.ndarray, pixel_size_um: float | None) -> Chart:
    unit, factor = ("µm", pixel_size_um) if pixel_size_um else ("px", 1)
    series = {}
    for index, values in enumerate(thicknesses_px.T):
        points = factor * np.column_stack([positions_px, values])
        series[f"Layer {index + 1}"] = points[np.isfinite(points).all(1)].round(3).tolist()
    return Chart(
        kind="profile",
        title="Thickness along the section",
        x_label=f"Position, {unit}",
        y_label=f"Thickness, {unit}",
        series=series,
    )


def _build_overlay(image: Micrograph, segmentation: Segmentation, readings: np.ndarray) -> Overlay:
    legend = [(f"layer {index + 1}", get_class_colour(index)) for index in range(readings.shape[1])]
    lines = [
        (line, colour)
        for index, (_, colour) in enumerate(legend)
        for line in readings[:, index]
        if np.isfinite(line).all()
    ]
    for face in segmentation.data.faces:
        for curve in map(face.get_curve, range(len(face.interfaces))):
            lines += [(part, BAD) for part in split_curve(curve)]
    return Overlay(
        segmentation.labels,
        [*legend, ("interface", BAD)],
        build_label_palette(len(legend)),
        opacity=0.12,
        counted=image.valid,
        has_background=True,
        lines=lines,
    )


run_layers = make_run_function(
    LayerAnalysis,
    example="""
    >>> import numpy as np
    >>> image = np.repeat(np.uint8([30, 220, 140]), [60, 20, 120])[:, None].repeat(300, axis=1)
    >>> round(nital.run_layers(image, pixel_size_um=0.5).images[0].layers[0]["thickness_um"], 1)
    10.0
    """,
)
