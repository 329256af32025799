"""Dimensions that a person draws."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, StringConstraints, field_validator

from nital.analyses.dimensions.drawing import KINDS, Drawing, DrawingKind, Measure
from nital.analyses.dimensions.editing import DRAWING_TOOLS, ERASE, MOVE, RENAME, apply_edits, list_unsnapped_drawings
from nital.analyses.dimensions.files import ImageDrawings, read_drawings
from nital.analyses.dimensions.readings import (
    UNITS,
    annotate_drawing,
    build_drawing_table,
    estimate_drawings,
    list_variants,
)
from nital.errors import NitalError, NotMeasurableError
from nital.image.lazy import map_pixels
from nital.image.micrograph import Micrograph
from nital.io.calibration.scale import Scale
from nital.io.discovery import ImageRef
from nital.io.options import ReadOptions
from nital.measure.estimate import Estimate
from nital.report.overlay import Overlay
from nital.results.quantity import Quantity
from nital.results.schema import ImageResult
from nital.runs.api import make_run_function
from nital.runs.corrections import OWN_READINGS, Segmentation
from nital.runs.definition import AnalysisDefinition, Measurement
from nital.runs.fields import collect_fields
from nital.runs.recipe import Recipe
from nital.settings import Settings
from nital.text import fold_name, format_name_list

NO_DRAWING = "Nothing has been measured on this image. Draw on it in the app, or give --drawings."
METHOD = (
    "The dimensions were drawn by hand, and their ends may have been snapped to the nearest edge. Drawings of one "
    "name are averaged within a field, and then over the fields. The interval of a single drawing covers the "
    "resolution and the scale, but not how the dimension varies elsewhere on the part."
)
_MAX_NAME_COUNT = 500


class TemplateEntry(Settings):
    """A drawing that every specimen needs. `sketch` has its points as fractions of the image's width and height."""

    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    kind: DrawingKind = "length"
    hint: str = ""
    sketch: tuple[tuple[float, float], ...] = ()


class DimensionRecipe(Recipe):
    drawings: Path | None = Field(
        default=None,
        description="A project of the app, or ImageJ .roi or RoiSet.zip or LabelMe files named like the images.",
        json_schema_extra={"metavar": "FILE_OR_DIR"},
    )
    template: tuple[TemplateEntry, ...] = Field(
        default=(), description="The drawings that each specimen needs, such as 'wall,bore:circle,chamfer:angle'."
    )

    @field_validator("template", mode="before")
    @classmethod
    def _parse_template(cls, template: Any) -> Any:
        if not isinstance(template, str):
            return template
        parts = (entry.partition(":") for entry in template.split(",") if entry.strip())
        return [{"name": name, "kind": kind.strip().lower() or "length"} for name, _, kind in parts]


class DimensionAnalysis(AnalysisDefinition[DimensionRecipe]):
    """Measure the lengths, distances, angles, circles and areas that were drawn on each image."""

    kind = "dimensions"
    options_model = DimensionRecipe
    title = "Dimensions"
    object_name = "drawing"
    excludes_mount = False
    tools = *DRAWING_TOOLS, MOVE, RENAME, ERASE

    def __init__(self, options: DimensionRecipe, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        self._by_image: dict[str, ImageDrawings] = {}
        self._names: dict[str, tuple[str, Measure]] = {}
        self.quantities = []
        for entry in options.template:
            self._add_quantities(entry.name, entry.kind)

    def _add_quantities(self, name: str, kind: DrawingKind) -> str | None:
        """The key of the name's mean, or None for a remark. Letter case does not tell names apart."""
        if not (measure := KINDS[kind].measure):
            return None
        is_new = fold_name(name) not in self._names
        name, known = self._names.setdefault(fold_name(name), (name, measure))
        if known != measure:
            raise NitalError(f"{name!r} names both a drawing of {known} and one of {measure}. Rename one of them.")
        if len(self._names) > _MAX_NAME_COUNT:
            raise NitalError(f"More than {_MAX_NAME_COUNT} names: give drawings of the same dimension the same name.")
        unit, field = UNITS[measure][0], f"{measure}_{UNITS[measure][1]}"
        if is_new:
            path = "dimensions", name
            mean = Quantity(f"{name} {field}", name, unit, name=name, headline=True, path=(*path, field))
            added = list_variants(mean, min=(*path, f"min_{field}"), max=(*path, f"max_{field}"))
            if measure == "diameter":
                values = {"name": f"{name} radius", "aggregation": "derived", "sampled_as": mean.key}
                added.append(
                    Quantity(f"{name} radius_um", f"{name}, radius", unit, path=(*path, "radius_um"), **values)
                )
            self.quantities = [*self.quantities, *added]
        return f"{name} {field}"

    def prepare_run(self, sources: Sequence[Any]) -> Any:
        refs = [field.ref for field in collect_fields(sources)]
        if (given := self._models.get("drawings")) is not None:
            self._by_image = dict.fromkeys((ref.id for ref in refs), ImageDrawings(_convert_drawings(given, refs)))
        elif self.options.drawings:
            self._by_image = read_drawings(self.options.drawings, refs)
        for found in self._by_image.values():
            for drawing in list_unsnapped_drawings(found.drawings, found.edits):
                self._add_quantities(drawing.name, drawing.kind)
        return {
            image: [[(one.kind, one.name, one.points.tolist()) for one in found.drawings], found.edits]
            for image, found in self._by_image.items()
        }

    def read(self, source: Any, options: ReadOptions, **scales: Any) -> Micrograph:
        """A scale that was set for the image in the app's project holds here too."""
        found = self._by_image.get(source.id) if isinstance(source, ImageRef) else None
        if found and found.pixel_size_um and not scales.get("image_scale"):
            scales["image_scale"] = Scale(found.pixel_size_um, "set for this image in the app")
        return super().read(source, options, **scales)

    def segment(self, image: Micrograph) -> Segmentation:
        found = self._by_image.get(image.id, ImageDrawings())
        if found.image_shape not in (None, image.shape):
            raise NotMeasurableError(
                "The drawings were made on an image of {1} x {0} pixels, ".format(*found.image_shape)
                + "but this one has {1} x {0}.".format(*image.shape)
            )
        labels = map_pixels(_to_background, image.pixels)
        return Segmentation(labels, data=found.drawings, reading_edits=tuple(found.edits), route=OWN_READINGS)

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        drawings = apply_edits(image, segmentation.data or (), segmentation.reading_edits)
        keys = {one.name: key for one in drawings if (key := self._add_quantities(one.name, one.kind))}
        annotations = [annotate_drawing(drawing, image.pixel_size_um, image.shape) for drawing in drawings]
        frame = np.add(image.shape[::-1], 1)
        outside = [one.name for one in drawings if ((one.points < -1.5) | (one.points > frame)).any()]
        return Measurement(
            estimate_drawings(drawings, keys, image.pixel_size_um),
            Overlay(segmentation.labels, has_background=True, annotations=annotations),
            build_drawing_table(drawings, image.pixel_size_um),
            cause=None if keys else segmentation.cause or NO_DRAWING,
            route=OWN_READINGS,
            shortfalls=[f"{format_name_list(outside)} reaches outside the image."] * bool(outside),
        )

    def derive(self, estimates: Mapping[str, Estimate], fields: Sequence[ImageResult]) -> Mapping[str, Estimate]:
        return {
            key.replace(" diameter_um", " radius_um"): estimates[key].convert(lambda diameter: diameter / 2)
            for name, measure in list(self._names.values())
            if (key := f"{name} diameter_um") in estimates and measure == "diameter"
        }

    def describe_method(self) -> list[str]:
        return [METHOD]


def _to_background(values: np.ndarray) -> np.ndarray:
    return np.zeros(values.shape[:2], np.uint8)


def _convert_drawings(given: Any, refs: Sequence[ImageRef]) -> list[Drawing]:
    if len(refs) > 1:
        raise NitalError(f"drawings: a list serves one image, found {len(refs)}. Give a directory of files instead.")
    try:
        return [Drawing(kind, str(name), np.array(points, float)) for name, kind, points in given]
    except (TypeError, ValueError) as error:
        raise NitalError(f"drawings: expected a path, or a list of (name, kind, points): {error}") from None


run_dimensions = make_run_function(
    DimensionAnalysis,
    example="""
    >>> image = nital.simulate_steel((64, 64)).pixels
    >>> drawings = [("bore", "circle", [(0, 0), (6, 0), (0, 8)])]
    >>> nital.run_dimensions(image, drawings=drawings, pixel_size_um=1).images[0].dimensions["bore"]["radius_um"]
    5.0
    """,
)
