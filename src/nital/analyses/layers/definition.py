"""Layer thickness on a cross-section."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np
from pydantic import Field

from nital.analyses.layers.editing import DRAG, LAYERS, MAX_LAYER_COUNT, Coating
from nital.analyses.layers.phase_picture import MOUNT_NAMES, paint_phases
from nital.analyses.layers.proposal import MIN_THICKNESS_PX, select_layers
from nital.analyses.readings import (
    ADD,
    DELETE,
    Reading,
    ReadingRecipe,
    describe_route,
    edit_readings,
    find_nearest_reading,
    make_reading_tool,
)
from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.measure.bands import count_nonzero
from nital.measure.curves import split_curve
from nital.measure.estimate import Estimate
from nital.measure.layers import estimate_thickness
from nital.report.overlay import Overlay
from nital.report.palette import BAD, build_label_palette, get_class_colour
from nital.results.quantity import Quantity
from nital.results.schema import Chart, ImageResult
from nital.runs.api import make_run_function
from nital.runs.corrections import Correction, Segmentation
from nital.runs.definition import Measurement
from nital.runs.role_training import make_train_function
from nital.runs.roles import Role, RoleAnalysis
from nital.segmentation.class_map import MOUNT, ClassMap, Marks
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.surface.mapped import trace_mapped_sections
from nital.segmentation.surface.marked import trace_marked_sections
from nital.segmentation.surface.section import Section, draw_sections
from nital.segmentation.surface.stack import find_stacks
from nital.text import fold_name, format_count

SUBSTRATE = "substrate"
COARSE_THICKNESS_PX = 10
_STATISTICS = (
    ("thickness_um", "thickness", "mean"),
    ("min_thickness_um", "minimum", "min"),
    ("max_thickness_um", "maximum", "max"),
)

NO_LAYER = (
    "No layer was found between the mount and the substrate. A layer must differ from both in brightness, colour or "
    f"texture, and be at least {MIN_THICKNESS_PX} pixels thick."
)
NO_SUBSTRATE = (
    f"No area has the role substrate. In a label image it is the value {MAX_LAYER_COUNT + 2}, unless --classes lists "
    "the roles that the values stand for."
)
METHOD = (
    "Interfaces are traced between the mount and the substrate. Thickness is read along normals to the smoothed "
    "substrate line; normals that leave the frame are skipped, and bare spots count as zero. A shrinkage gap is not a "
    "layer. One field's sampling error comes from ten consecutive groups of readings. The interval does not cover a "
    "tilted section, which reads thickness / cos(tilt)."
)


class LayerRecipe(ReadingRecipe):
    layer_count: int | None = Field(
        default=None,
        ge=1,
        le=MAX_LAYER_COUNT,
        description="The number of layers. Fainter interfaces are dropped; a field with fewer layers gets no number.",
    )


def _iter_quantities() -> Iterator[Quantity]:
    sampling = {"min_count": 5, "count_name": "readings"}
    for index in range(MAX_LAYER_COUNT):
        for key, label, aggregation in _STATISTICS:
            yield Quantity(
                f"layer_{index + 1}_{key}",
                f"Layer {index + 1} {label}",
                "µm",
                aggregation=aggregation,
                headline=aggregation == "mean",
                path=("layers", index, key),
                **sampling,
            )
    for key, label, _ in _STATISTICS:
        yield Quantity(key, f"Layer {label}", "µm", aggregation="derived", path=(), only_with_limit=True, **sampling)
    yield Quantity("total_thickness_um", "All layers", "µm", **sampling)
    yield Quantity("layer_count", "Layers", aggregation="max", precision=0, sampled_as="layer_count")


class LayerAnalysis(RoleAnalysis[LayerRecipe]):
    """Measure the thickness of each layer between the mount and the substrate."""

    kind = "layers"
    options_model = LayerRecipe
    title = "Layer thickness"
    standard = "ASTM B487 and ISO 1463"
    object_name = "reading"
    roles = (
        Role(MOUNT, "Click the resin outside the surface, at three to five places along it."),
        Role(LAYERS[0], "Click the outermost layer, at three to five places along it."),
        *(Role(name, "Click the next layer inwards, if there is one.", is_required=False) for name in LAYERS[1:]),
        Role(SUBSTRATE, "Click the metal beneath the layers, at three to five places along it."),
    )
    tools = (
        DRAG,
        make_reading_tool(DELETE, "Delete reading", "click", "Click a reading to leave it out."),
        make_reading_tool(ADD, "Add line", "line", "Drag across one layer, from interface to interface.", LAYERS),
    )
    quantities = tuple(_iter_quantities())
    check_tolerances = {"layer_count": (0, 0)} | {
        f"layer_{number}_thickness_um": (0.15, 0) for number in range(1, MAX_LAYER_COUNT + 1)
    }
    check_zoom = Fraction(9, 8)  # a smaller copy would lose the thinnest layers

    def propose(self, image: Micrograph) -> ClassMap:
        expected = self.options.layer_count
        stacks, skipped_count = find_stacks(image)
        stacks = [select_layers(stack, expected) for stack in stacks]
        if not any(counts := [len(stack.paths) - 1 for stack in stacks]):
            raise NotMeasurableError(NO_LAYER)
        found = expected if expected and expected in counts else next(filter(None, counts))
        if expected and found != expected:
            raise NotMeasurableError(f"layer_count is {expected}, but only {found} could be told apart.")
        if found > MAX_LAYER_COUNT:
            raise NotMeasurableError(
                f"{found} bands were found, which suggests a banded structure. At most {MAX_LAYER_COUNT} layers are "
                "measured; give --layer-count."
            )
        return _build_class_map(image, [stack.to_section() for stack in stacks], found, skipped_count)

    def find_missing_roles(self, marked: Sequence[str]) -> list[Role]:
        """Layers are numbered without a gap."""
        if not {*marked} <= {*self.role_names}:  # a phase model's materials
            return [] if MOUNT in marked else [self.roles[0]]
        count = max([1, *(LAYERS.index(role) + 1 for role in marked if role in LAYERS)])
        return [role for role in self.roles if role.name in _list_regions(count) and role.name not in marked]

    def has_enough_marks(self, marks: Marks) -> bool:
        return not self.find_missing_roles(marks.roles)

    def classify_marks(self, image: Micrograph, marks: Marks) -> ClassMap:
        layer_count = sum(role in LAYERS for role in marks.roles)
        sections, skipped_count = trace_marked_sections(image, list(map(marks.get_points, _list_regions(layer_count))))
        return _build_class_map(image, sections, layer_count, skipped_count)

    def build_training_labels(self, image: Micrograph, marks: Marks, roles: Sequence[str]) -> np.ndarray:
        """The regions that the marks outline teach a model far more than the marks do."""
        if not self.has_enough_marks(marks):
            return marks.to_labels(image.shape, roles)
        class_map = self.classify_marks(image, marks)
        numbers = np.array([0, *(roles.index(role) + 1 for role in class_map.roles)], np.uint8)
        labels = marks.to_labels(image.shape, roles)
        return np.where(labels > 0, labels, numbers[np.asarray(class_map.labels)])

    def match_model_classes(self, classes: Sequence[str]) -> tuple[str, ...]:
        """A phase model may name materials in place of roles."""
        names = tuple(map(fold_name, classes))
        return tuple(MOUNT if name in MOUNT_NAMES else name for name in names)

    def classify_with_model(self, image: Micrograph, model: PhaseModel) -> ClassMap:
        class_map = super().classify_with_model(image, model)
        if {*class_map.roles} <= {*self.role_names}:
            return class_map
        return self.propose(paint_phases(image, class_map))

    def build_segmentation(self, image: Micrograph, class_map: ClassMap) -> Segmentation:
        coating = class_map.data
        if coating is None:
            if not count_nonzero(class_map.select(SUBSTRATE)):
                raise NotMeasurableError(NO_SUBSTRATE)
            layer_count = sum(role in LAYERS for role in class_map.roles)
            sections, skipped_count = trace_mapped_sections(class_map, [[role] for role in _list_regions(layer_count)])
            coating = Coating.from_sections(sections, layer_count, skipped_count)
        return Segmentation(coating.draw_layers(image), data=coating)

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        coating: Coating = segmentation.data or Coating()
        automatic, positions_px = coating.list_readings()
        readings = edit_readings(automatic, segmentation, self.options.keep_automatic, partial(_draw_line, automatic))
        if not readings:
            raise NotMeasurableError("No layer has a reading: each normal leaves the frame.")
        is_drawn = np.array([reading.index is None for reading in readings])
        if is_drawn.all():
            coating, segmentation = Coating(), replace(segmentation, labels=Coating().draw_layers(image))
        layers = np.array([LAYERS.index(reading.name) for reading in readings])
        layer_count = max([layers.max() + 1, *(len(face.interfaces) - 1 for face in coating.faces)])
        # Each drawn line gets a row of its own after those of the normals.
        rows = np.array([len(positions_px) + n if one.index is None else one.index for n, one in enumerate(readings)])
        thicknesses_px = np.full((rows.max() + 1, layer_count), np.nan)
        thicknesses_px[rows, layers] = [reading.length_px for reading in readings]

        estimates = {"layer_count": Estimate(value=int(layer_count))}
        if image.pixel_size_um:
            estimates |= _estimate_thicknesses(thicknesses_px * image.pixel_size_um, bool(coating.bare_faces))
        warnings = [
            f"Layer {index + 1} is only {mean:.1f} pixels thick. Use a higher magnification."
            for index in np.unique(layers)
            if (mean := np.nanmean(thicknesses_px[:, index])) < COARSE_THICKNESS_PX
        ]
        pixel_size_um, (x, y) = image.pixel_size_um or np.nan, np.array([one.ends.mean(0) for one in readings]).T
        positions_px = np.append(positions_px, np.full(len(readings), np.nan))[: len(thicknesses_px)]
        objects = {
            "reading": np.unique(rows, return_inverse=True)[1] + 1,
            "layer": layers + 1,
            "x_px": x,
            "y_px": y,
            "position_um": positions_px[rows] * pixel_size_um,
            "thickness_px": thicknesses_px[rows, layers],
            "thickness_um": thicknesses_px[rows, layers] * pixel_size_um,
            "drawn": is_drawn,
        }
        return Measurement(
            estimates,
            _build_overlay(image, segmentation, coating, readings, layer_count),
            objects,
            [_build_chart(positions_px, thicknesses_px, image.pixel_size_um)] if coating.faces else [],
            warnings,
            route=describe_route(segmentation, readings),
            shortfalls=_describe_other_faces(coating),
        )

    def derive(self, estimates: Mapping[str, Estimate], fields: Sequence[ImageResult]) -> Mapping[str, Estimate]:
        """Where fields differ in their number of layers, the same number may mean different materials."""
        plain_keys = [key for key, _, _ in _STATISTICS]
        if len({field.estimates["layer_count"].value for field in fields}) > 1:
            cause = "The fields differ in their number of layers, so layers were not pooled. Give --layer-count."
            keys = [key for key in estimates if key.startswith("layer_") and key != "layer_count"]
            return dict.fromkeys([*keys, *plain_keys], Estimate(cause=cause))
        if (count := estimates["layer_count"].value) == 1:
            return {key: estimates[f"layer_1_{key}"] for key in plain_keys if f"layer_1_{key}" in estimates}
        cause = "There are {} layers, so a limit on {} must name its layer, as in layer_1_{}."
        return {key: Estimate(cause=cause.format(count, key, key)) for key in plain_keys}

    def describe_method(self) -> list[str]:
        return [METHOD]


def _list_regions(layer_count: int) -> tuple[str, ...]:
    return MOUNT, *LAYERS[:layer_count], SUBSTRATE


def _build_class_map(image: Micrograph, sections: Sequence[Section], layer_count: int, skipped_count: int) -> ClassMap:
    coating = Coating.from_sections(sections, layer_count, skipped_count)
    known = [section for section in sections if len(section.paths) in (1, layer_count + 1)]
    return ClassMap(draw_sections(image, known, layer_count + 2), _list_regions(layer_count), data=coating)


def _draw_line(automatic: Sequence[Reading], correction: Correction) -> Reading:
    """Without a chosen layer, it reads that of the nearest automatic reading."""
    ends = np.array(correction.points, float)[[0, -1]]
    nearest = find_nearest_reading(automatic, ends.mean(0))
    return Reading(correction.value or (nearest.name if nearest else LAYERS[0]), ends)


def _describe_other_faces(coating: Coating) -> list[str]:
    total = format_count(len(coating.faces) + len(coating.bare_faces) + coating.skipped_count, "face")
    notes = {
        f"No layer was found on {len(coating.bare_faces)} of {total}, so the minimum is 0.": len(coating.bare_faces),
        f"{coating.skipped_count} of {total} could not be measured with the others.": coating.skipped_count,
    }
    return [note for note, count in notes.items() if count]


def _estimate_thicknesses(thicknesses_um: np.ndarray, has_bare_face: bool) -> dict[str, Estimate]:
    """From (readings, layers), with NaN where a layer is not read."""
    estimates: dict[str, Estimate] = {}
    means = []
    for number, values in enumerate(thicknesses_um.T, 1):
        found = estimate_thickness(values)
        if has_bare_face:
            found = found[0], replace(found[1], value=0.0), found[2]
        estimates |= {f"layer_{number}_{key}": one for (key, _, _), one in zip(_STATISTICS, found, strict=True)}
        means.append(found[0])
    total = estimate_thickness(thicknesses_um.sum(1))[0]
    if total.value is None and all(mean.interval for mean in means):  # lines drawn on each layer apart
        low, high = np.sum([mean.interval for mean in means], 0).tolist()
        total = Estimate(value=(low + high) / 2, interval=(low, high), count=min(mean.count or 0 for mean in means))
    return estimates | {"total_thickness_um": total}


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


def _build_overlay(
    image: Micrograph, segmentation: Segmentation, coating: Coating, readings: Sequence[Reading], layer_count: int
) -> Overlay:
    legend = [(name, get_class_colour(index)) for index, name in enumerate(LAYERS[:layer_count])]
    lines = [(reading.ends, get_class_colour(LAYERS.index(reading.name))) for reading in readings]
    for face in (*coating.faces, *coating.bare_faces):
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
train_layers = make_train_function(LayerAnalysis)
