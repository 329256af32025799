"""The pipeline's results in the form that the page shows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import count
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict, field_validator

from nital.analyses.counts.definition import CountAnalysis
from nital.analyses.dimensions.definition import TemplateEntry
from nital.io.calibration.scale import NO_SCALE
from nital.measure.estimate import Estimate
from nital.project.images import Point, get_window_box
from nital.project.live import LiveField
from nital.project.manual import describe_annotations, describe_count
from nital.project.options import format_name, replace_option_names
from nital.project.overlays import OVERLAY_OPACITY
from nital.report.footer import Legend
from nital.report.formatting import format_interval, format_value
from nital.report.palette import EXCLUDED, INK, get_class_colour, to_css
from nital.results.limits import get_worst_verdict
from nital.results.quantity import Quantity
from nital.results.schema import Chart, Failure, ImageResult, SpecimenResult, Verdict
from nital.runs.corrections import SPLIT, Tool
from nital.runs.definition import AnalysisDefinition, Measurement
from nital.runs.label_edits import get_origin
from nital.runs.roles import RoleAnalysis
from nital.segmentation.class_map import IGNORE, MOUNT
from nital.settings import Record

_LINE_TOOLS = "split", "merge"  # strokes whose radius has no effect
_ROLE_COLOURS = {MOUNT: INK, IGNORE: EXCLUDED}
_ALERT_TEXT = "unlike the training"


class Score(Record):
    """Scores on held-out labels, by name. `is_current` is False if the labels have changed since."""

    figures: dict[str, float | None]
    by_class: dict[str, float | None] = {}  # noqa: RUF012
    is_current: bool = True


class Thresholds(Record):
    """The threshold method's limits, with the class numbers from dark to bright."""

    limits: tuple[float, ...]
    order: tuple[int, ...]
    histogram: list[int]


class QuantityRow(Record):
    """A `Quantity` and its estimate. `more_fields_needed` and `verdict` are a specimen's."""

    key: str
    name: str
    label: str
    group: str
    colour: str | None
    is_headline: bool
    is_text: bool
    value: int | float | str | None
    text: str
    interval_text: str
    more_fields_needed: int | None = None
    verdict: Verdict | None = None


class ToolSpec(Record):
    """A `Tool`, and the `analysis` under which its edits are stored."""

    name: str
    label: str
    gesture: str
    hint: str
    choices: tuple[str, ...]
    has_radius: bool
    needs_result: bool
    point_count: int
    analysis: str


class RoleSpec(Record):
    """A `Role`, with the colour of its clicks."""

    name: str
    hint: str
    is_required: bool
    substitutes: tuple[str, ...]
    colour: str


class View(Record):
    """One image in one analysis.

    `source` is "final" where the figures are those of a run, and "preview" where a quick model made them. `window` is
    the x, y, width and height that the figures and the PNG `overlay` cover. `hints` are the (x, y) most worth labelling
    next, and `command` trains the same model from within the project's directory. `examples` are the good and bad
    clicks that count, and `example_counts` their numbers by image key. `missing_input` says what to do before a model
    can be trained, and `alert` why the figures may be far off.
    """

    model_config = ConfigDict(ser_json_bytes="base64")

    source: Literal["none", "preview", "final"] = "none"
    window: tuple[int, int, int, int]
    overlay: bytes | None = None
    opacity: float = OVERLAY_OPACITY
    rows: Sequence[QuantityRow] = ()
    legend: Sequence[dict[str, str]] = ()
    charts: Sequence[Chart] = ()
    cause: str | None = None
    missing_input: str | None = None
    alert: str | None = None
    needs_scale: bool = False
    has_objects: bool = False
    tools: Sequence[ToolSpec] = ()
    roles: Sequence[RoleSpec] = ()
    route: str | None = None
    edit_count: int = 0
    is_refused: bool = False
    annotations: Sequence[dict[str, Any]] = ()
    template: Sequence[TemplateEntry] = ()
    count: dict[str, Any] | None = None
    notes: Sequence[str] = ()
    score: Score | None = None
    thresholds: Thresholds | None = None
    hints: Sequence[Point] = ()
    examples: Sequence[tuple[str, Point]] = ()
    example_counts: dict[str, tuple[int, int]] | None = None
    command: list[str] | None = None

    @field_validator("notes")
    @classmethod
    def _replace_option_names(cls, notes: Sequence[str]) -> list[str]:
        return list(map(replace_option_names, notes))


class SpecimenView(Record):
    """`verdict` holds once `is_complete`. With `is_stale`, the figures are those of an earlier model."""

    name: str
    image_count: int
    measured_count: int
    is_complete: bool
    is_stale: bool = False
    verdict: Verdict | None
    notes: list[str]
    rows: list[QuantityRow]


def build_row(quantity: Quantity, estimate: Estimate, **values: Any) -> QuantityRow:
    return QuantityRow(
        key=quantity.key,
        name=quantity.name,
        label=quantity.title,
        group=quantity.group,
        colour=quantity.colour and to_css(quantity.colour),
        is_headline=quantity.headline,
        is_text=isinstance(estimate.value, str) or (estimate.value is None and quantity.aggregation == "mode"),
        value=estimate.value,
        text=format_value(quantity, estimate),
        interval_text=format_interval(quantity, estimate) if estimate.interval else "",
        **values,
    )


def build_rows(quantities: Sequence[Quantity], estimates: Mapping[str, Estimate]) -> list[QuantityRow]:
    """Of the quantities that have a value."""
    known = [
        quantity for quantity in quantities if quantity.key in estimates and estimates[quantity.key].value is not None
    ]
    return [build_row(quantity, estimates[quantity.key]) for quantity in known]


def describe_tools(tools: Sequence[Tool], analysis: str) -> list[ToolSpec]:
    return [
        ToolSpec(
            **{
                name: getattr(tool, name)
                for name in ("name", "label", "gesture", "hint", "choices", "needs_result", "point_count")
            },
            has_radius=tool.gesture == "stroke" and tool.name not in _LINE_TOOLS,
            analysis=analysis,
        )
        for tool in tools
        if (analysis, tool.name) != ("grains", "paint")  # see `build_adjustment`
    ]


def describe_roles(definition: AnalysisDefinition, legend: Legend) -> list[RoleSpec]:
    """A role has the colour of its name in the overlay's legend, or else one that no other has."""
    roles = definition.roles if isinstance(definition, RoleAnalysis) else ()
    classes = [role.name for role in roles if role.name not in _ROLE_COLOURS]
    known = {name: colour for name, colour in legend if name in classes} | _ROLE_COLOURS
    unused = (colour for colour in map(get_class_colour, count()) if colour not in known.values())
    return [RoleSpec(**asdict(role), colour=to_css(known.get(role.name) or next(unused))) for role in roles]


def build_view(field: LiveField, result: ImageResult, measurement: Measurement, **values: Any) -> View:
    """`values` are further fields of the view, such as its `overlay`."""
    definition, rows = field.definition, build_rows(field.definition.quantities, result.estimates)
    shown_colours = {row.colour for row in rows if row.is_headline}
    legend = [{"label": label, "colour": to_css(colour)} for label, colour in measurement.overlay.legend]
    if result.cause:  # a scale helps only if its absence is the cause
        lacks_scale = not result.pixel_size_um and bool(re.search(r"--pixel-size|(the|a|no) scale\b", result.cause))
    else:
        lacks_scale = not result.pixel_size_um and any(q.needs_scale and q.headline for q in definition.quantities)
    causes = [estimate.cause for estimate in result.estimates.values() if not lacks_scale]
    # The advice in NO_SCALE names command-line options; the page has buttons for it.
    notes = [note for note in (*result.warnings, *causes) if note not in (None, NO_SCALE, result.cause)]
    alert = next((note for note in notes if note and _ALERT_TEXT in note), None)
    defaults: dict[str, Any] = {
        "alert": alert,
        "route": result.route,
        "is_refused": bool(field.segmentation.cause),
        "annotations": describe_annotations(
            measurement.overlay.annotations, field.image.shape, get_origin(field.window)
        ),
        "template": getattr(definition.options, "template", ()),
        "count": describe_count(definition, field.image, field.segmentation)
        if isinstance(definition, CountAnalysis)
        else None,
        "roles": describe_roles(definition, measurement.overlay.legend),
        "source": "final",
        "window": get_window_box(field.window),
        "rows": rows,
        "legend": [item for item in legend if item["colour"] not in shown_colours],
        "charts": [chart for chart in result.charts if chart.kind == "profile"],
        "cause": result.cause and replace_option_names(result.cause),
        "needs_scale": lacks_scale,
        "has_objects": "x_px" in measurement.objects,
        "tools": describe_tools(definition.tools, definition.kind),
        "notes": list(map(replace_option_names, dict.fromkeys(note for note in notes if note and note != alert))),
    }
    return View(**defaults | values)


def build_specimen_view(
    definition: AnalysisDefinition,
    specimen: SpecimenResult,
    image_count: int,
    failures: Sequence[Failure],
    unmatched_limits: Sequence[str],
) -> SpecimenView:
    """`unmatched_limits` name no quantity. They get a row, so that they can be cleared, and rule out a pass."""
    verdicts = {check.quantity: check.verdict for check in specimen.limits}
    rows = [
        build_row(
            quantity,
            specimen.estimates.get(quantity.key, Estimate()),
            more_fields_needed=(statistics := specimen.statistics.get(quantity.key)) and statistics.more_fields_needed,
            verdict=verdicts.get(quantity.name),
        )
        for quantity in definition.quantities
        if quantity.key in specimen.estimates or quantity.name in verdicts or quantity.headline
    ]
    rows += [build_row(Quantity(name, name), Estimate(), verdict="inconclusive") for name in unmatched_limits]
    unmatched = [f"{name} has a limit but is not measured with these options." for name in unmatched_limits]
    own_verdict = definition.judge(specimen.estimates)[0]
    has_own_verdict = own_verdict in ("fail", "waiver")
    own_notes = [f"By {definition.standard or definition.title.lower()}: {own_verdict}. The report has the details."]
    failed = [f"{failure.image}: {failure.cause}" for failure in failures if failure.specimen == specimen.specimen]
    measured_count = len(specimen.images) + len(failed)
    # Beside a pass, any shortfalls are those of quantities that have no limit.
    shortfalls = [] if specimen.verdict == "pass" else specimen.shortfalls
    shortfalls = [shortfall for shortfall in shortfalls if shortfall not in (specimen.cause or "")]
    return SpecimenView(
        name=specimen.specimen,
        image_count=image_count,
        measured_count=measured_count,
        is_complete=measured_count == image_count,
        verdict=get_worst_verdict([specimen.verdict, "inconclusive" if unmatched else None]),
        notes=list(
            map(
                replace_option_names,
                filter(
                    None,
                    [
                        *unmatched,
                        *own_notes * has_own_verdict,
                        specimen.cause,
                        *shortfalls,
                        *failed,
                        *specimen.warnings,
                    ],
                ),
            )
        ),
        rows=rows,
    )


def build_object_table(field: LiveField, objects: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The columns with values, and each object's centre in the whole image. Sizes in px give way to those in µm.

    `anchors` are pixels at which a click meets each object, whose centre may lie outside it.
    """
    if "x_px" not in objects:
        return {"columns": [], "centres": [], "anchors": []}
    known = {key: column for key, column in objects.items() if column.dtype.kind != "f" or np.isfinite(column).any()}
    hidden = {"x_px", "y_px", *(key.rpartition("_")[0] + "_px" for key in known if key.endswith(("_um", "_um2")))}
    first_keys = [field.definition.object_name, *(key for key, column in known.items() if column.dtype.kind == "U")]
    known = {key: known[key] for key in (*first_keys, *known) if key in known}
    centres = np.column_stack([objects["x_px"], objects["y_px"]]) + get_origin(field.window) + 0.5
    return {
        "columns": [
            {"key": key, "title": format_name(key), "values": _to_json_values(column)}
            for key, column in known.items()
            if key not in hidden
        ],
        "centres": np.nan_to_num(centres).round(1).tolist(),
        "anchors": (_find_anchors(field, objects) + get_origin(field.window)).tolist(),
    }


def _get_label_numbers(field: LiveField, objects: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """Each row's number in the label image, where that numbers the objects."""
    return objects.get(field.definition.object_name) if SPLIT in field.definition.tools else None


def _find_anchors(field: LiveField, objects: Mapping[str, np.ndarray]) -> np.ndarray:
    centres = np.nan_to_num(np.column_stack([objects["x_px"], objects["y_px"]]))
    anchors = np.rint(centres).astype(int).clip(0, np.subtract(field.image.shape[::-1], 1))
    if (numbers := _get_label_numbers(field, objects)) is not None:
        labels = np.asarray(field.segmentation.labels)
        missed = np.flatnonzero(labels[anchors[:, 1], anchors[:, 0]] != numbers)
        positions = np.flatnonzero(np.isin(labels, numbers[missed], kind="table"))
        found, first = np.unique(labels.ravel()[positions], return_index=True)
        missed = missed[np.isin(numbers[missed], found)]
        rows, columns = np.divmod(positions[first[np.searchsorted(found, numbers[missed])]], labels.shape[1])
        anchors[missed] = np.column_stack([columns, rows])
    return anchors


def find_object_row(field: LiveField, measurement: Measurement, point: Point) -> int | None:
    """The row of the object at (x, y), or else of the one with the nearest centre."""
    objects = measurement.objects
    if not len(objects.get("x_px", ())):
        return None
    numbers = _get_label_numbers(field, objects)
    if numbers is not None and len(rows := np.flatnonzero(numbers == field.get_label(point))):
        return int(rows[0])
    x, y = point - get_origin(field.window)
    return int(np.nanargmin(np.hypot(objects["x_px"] - x, objects["y_px"] - y)))


def _to_json_values(column: np.ndarray) -> list[Any]:
    return np.where(np.isfinite(column), column, None).tolist() if column.dtype.kind == "f" else column.tolist()  # type: ignore[call-overload]
