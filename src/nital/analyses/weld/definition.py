"""The dimensions of a weld's cross-section."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import Field

from nital.analyses.dimensions.editing import DRAWING_TOOLS, ERASE, MOVE, apply_edits
from nital.analyses.dimensions.readings import annotate_drawing, build_drawing_table, estimate_drawings, list_variants
from nital.analyses.weld.fusion_zone import GRID_SIDE_PX, PARENT, WELD, classify_weld, sample_marks
from nital.analyses.weld.joints import DIMENSIONS, MEASURERS, THICKNESS, Joint, WeldGeometry
from nital.analyses.weld.section import Section
from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.limits import MAX_WHOLE_PIXELS
from nital.measure.estimate import Estimate
from nital.report.annotations import Annotation
from nital.report.overlay import Overlay
from nital.report.palette import build_label_palette, get_class_colour
from nital.results.quantity import Quantity
from nital.results.schema import ImageResult
from nital.runs.api import make_run_function
from nital.runs.corrections import OWN_READINGS, Segmentation
from nital.runs.definition import Measurement
from nital.runs.role_training import make_train_function
from nital.runs.roles import Role, RoleAnalysis, RoleRecipe
from nital.segmentation.class_map import MOUNT, ClassMap, Marks
from nital.segmentation.phase_model import PhaseModel

OUTLINE_ERROR = 0.05
"""The method's half-width, as a share of a dimension that was found from clicks. One cell of the grid adds to it."""
NO_CLICKS = "A weld is outlined from a few clicks on weld metal, parent metal and mount."
CUT_ZONE = "The fusion zone reaches the frame or an excluded area, so part of it was not seen."
UNCHECKED = "The fusion zone was outlined by a model. Click on this section to confirm it."
METHOD = (
    "The fusion zone, without the heat-affected zone, was outlined on the etched section. Each plate's face was "
    "fitted away from the weld and extended as a straight line. Terms follow ISO 17659; no quality level of ISO 5817 "
    "is assigned."
)

_SECONDARY = "convexity", "root height", "sagging", "undercut", THICKNESS
_BUTT_LABELS = {"height": "Excess metal", "root height": "Excess metal at the root", "width": "Face width"}


class WeldRecipe(RoleRecipe):
    joint: Joint = Field(default="fillet", description="The kind of joint; a melt pool is a bead.")
    sheet_thickness_um: float | None = Field(
        default=None, gt=0, description="The t of limits such as throat_per_t, in place of the measured thickness."
    )


@dataclass(frozen=True, eq=False)
class _Weld:
    geometry: WeldGeometry
    outlines: Sequence[np.ndarray] = ()
    is_cut: bool = False
    cause: str | None = None


def _get_key(name: str) -> str:
    return f"{name.replace(' ', '_')}_um"


def _iter_quantities(joint: Joint) -> Iterator[Quantity]:
    for name in DIMENSIONS[joint]:
        label = (_BUTT_LABELS if joint == "butt" else {}).get(name, name.capitalize())
        mean = Quantity(key := _get_key(name), label, "µm", headline=name not in _SECONDARY, sampled_as=key)
        yield from list_variants(mean, min=(), max=())
        if name != THICKNESS:
            values: dict[str, Any] = {"aggregation": "derived", "sampled_as": key, "needs_scale": True, "path": ()}
            stem, group = key.removesuffix("_um"), "In terms of the sheet thickness t"
            yield Quantity(f"{stem}_per_t", f"{label} / t", precision=2, group=group, **values)
            if name == "nugget diameter":
                yield Quantity(f"{stem}_per_sqrt_t", f"{label} / √t, both in mm", precision=2, group=group, **values)
    if joint == "bead":
        yield Quantity("area_um2", "Area", "µm²", headline=True)
        yield Quantity("dilution_percent", "Dilution", "%", headline=True)


class WeldAnalysis(RoleAnalysis[WeldRecipe]):
    """Outline a weld's fusion zone from a few clicks, and measure its dimensions."""

    kind = "weld"
    options_model = WeldRecipe
    object_name = "dimension"
    roles = (
        Role(WELD, "Click the weld metal, far apart and near its ends."),
        Role(PARENT, "Click the parent metal around the weld, also in the heat-affected zone."),
        Role(MOUNT, "Click the resin or the background beside each face."),
    )

    def __init__(self, options: WeldRecipe, models: Mapping[str, Any] | None = None) -> None:
        hint = "Choose a dimension, and click its two ends. It replaces the one that was found."
        draw = replace(DRAWING_TOOLS[0], label="Draw", hint=hint, choices=DIMENSIONS[options.joint])
        self.tools = MOVE, draw, ERASE
        super().__init__(options, models)
        self.title = "Bead or melt pool" if options.joint == "bead" else f"{options.joint.capitalize()} weld"
        self.quantities = list(_iter_quantities(options.joint))

    def propose(self, image: Micrograph) -> ClassMap:
        raise NotMeasurableError(NO_CLICKS)

    def classify_marks(self, image: Micrograph, marks: Marks) -> ClassMap:
        if math.prod(image.shape) > MAX_WHOLE_PIXELS:
            raise NotMeasurableError(f"A weld is measured on up to {MAX_WHOLE_PIXELS:,} pixels. Reduce the image.")
        return classify_weld(image, marks)

    def classify_with_model(self, image: Micrograph, model: PhaseModel) -> ClassMap:
        """The model's map only gives the seeds, since it knows nothing of a weld's shape."""
        marks = sample_marks(super().classify_with_model(image, model))
        if missing := self.find_missing_roles(marks.roles):
            raise NotMeasurableError(f"The model finds no {missing[0].name} in this image.")
        return self.classify_marks(image, marks)

    def build_segmentation(self, image: Micrograph, class_map: ClassMap) -> Segmentation:
        """Labels are 1 for weld metal and 2 for parent metal. They are kept where the joint does not fit them."""
        section = Section(class_map)
        labels = (2 * section.metal.view(np.uint8) - section.weld).astype(np.uint8)
        try:
            return Segmentation(
                labels, data=_Weld(MEASURERS[self.options.joint](section), section.outlines, section.is_cut)
            )
        except NotMeasurableError as error:
            return Segmentation(labels, data=_Weld(WeldGeometry([]), section.outlines, cause=str(error)))

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        weld: _Weld = segmentation.data or _Weld(WeldGeometry([]), cause=segmentation.cause)
        edits = [edit.copy_with(name=edit.value or edit.name) for edit in segmentation.reading_edits]
        drawn = {edit.name for edit in edits if edit.tool == "length"}
        found = [drawing for drawing in weld.geometry.drawings if drawing.name not in drawn]
        drawings = [one for one in apply_edits(image, found, edits) if one.name in DIMENSIONS[self.options.joint]]
        keys = {one.name: _get_key(one.name) for one in drawings}
        estimates = estimate_drawings(drawings, keys, image.pixel_size_um, is_sample=False)
        if weld.geometry.dilution is not None:
            area_um2 = np.count_nonzero(segmentation.labels == 1) * (image.pixel_size_um or 0) ** 2
            values = {"dilution_percent": 100 * weld.geometry.dilution} | ({"area_um2": area_um2} if area_um2 else {})
            estimates |= {key: Estimate(value=value, interval=(value, value)) for key, value in values.items()}
        if segmentation.route != "labels":
            cell_um = max(1, max(image.shape) / GRID_SIDE_PX) * (image.pixel_size_um or 0)
            own = {_get_key(one.name) for one in drawings if one not in found}
            estimates |= {
                key: replace(
                    one, systematic=math.hypot(OUTLINE_ERROR * (one.number or 0), cell_um * key.endswith("_um"))
                )
                for key, one in estimates.items()
                if key.removeprefix("min_").removeprefix("max_") not in own
            }
        return Measurement(
            estimates,
            _build_overlay(image, segmentation, weld, drawings),
            build_drawing_table(drawings, image.pixel_size_um),
            warnings=[*weld.geometry.warnings, *filter(None, [weld.cause] * bool(drawings))],
            cause=None if drawings else weld.cause or "Every dimension was deleted.",
            route=None if found else OWN_READINGS,
            shortfalls=[CUT_ZONE] * weld.is_cut + [UNCHECKED] * (bool(found) and segmentation.route == "model"),
        )

    def derive(self, estimates: Mapping[str, Estimate], fields: Sequence[ImageResult]) -> Mapping[str, Estimate]:
        given = self.options.sheet_thickness_um
        thickness = Estimate(value=given) if given else estimates.get(_get_key(THICKNESS), Estimate())
        ratios = {}
        for quantity in self.quantities:
            if quantity.aggregation == "derived" and quantity.sampled_as in estimates and thickness.number:
                exponent = 0.5 if quantity.key.endswith("_sqrt_t") else 1
                ratios[quantity.key] = _divide_by_thickness(estimates[quantity.sampled_as], thickness, exponent)
        return ratios

    def describe_method(self) -> list[str]:
        return [METHOD]


def _divide_by_thickness(length: Estimate, thickness: Estimate, exponent: float) -> Estimate:
    """Both in mm. The interval takes the less favourable end of each."""

    def divide(length_um: Any, thickness_um: Any) -> Any:
        return length_um / 1000 / (thickness_um / 1000) ** exponent if length_um is not None and thickness_um else None

    (low, high), (thin, thick) = (one.interval or (one.number, one.number) for one in (length, thickness))
    return Estimate(value=divide(length.number, thickness.number), interval=(divide(low, thick), divide(high, thin)))


def _build_overlay(image: Micrograph, segmentation: Segmentation, weld: _Weld, drawings: Sequence[Any]) -> Overlay:
    colour = get_class_colour(0)
    return Overlay(
        segmentation.labels,
        [("fusion zone", colour), ("parent metal", get_class_colour(1))],
        build_label_palette(2),
        opacity=0.12,
        counted=image.valid,
        has_background=True,
        lines=[(outline, colour) for outline in weld.outlines],
        annotations=[
            *(Annotation([], colour, keeps_clear=outline) for outline in weld.outlines),
            *(annotate_drawing(drawing, image.pixel_size_um, image.shape) for drawing in drawings),
        ],
    )


run_weld = make_run_function(
    WeldAnalysis,
    example="""
    >>> import numpy as np
    >>> rows, columns = np.indices((200, 400))
    >>> labels = np.where(np.hypot(rows - 79.5, columns - 200) < 50, 1, np.where(rows < 80, 3, 2))
    >>> image = np.uint8([0, 120, 200, 20])[labels]
    >>> round(nital.run_weld(image, labels=[labels], joint="bead", pixel_size_um=2).images[0].dilution_percent)
    50
    """,
)
train_weld = make_train_function(WeldAnalysis)
