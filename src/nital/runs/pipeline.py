"""The one pipeline: load, segment, correct, measure, summarise. Runs and the app both call these steps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nital.errors import NotMeasurableError
from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.image.perturbation import UNSTABLE, perturb_image
from nital.image.tiles import Window, get_window_shape
from nital.io.calibration.scale import NO_SCALE
from nital.measure.bands import count_nonzero
from nital.parallel import call_concurrently
from nital.report.overlay import Overlay
from nital.results.limits import Limit
from nital.results.schema import Failure, ImageResult, SpecimenResult, publish_estimates
from nital.results.specimens import summarise_specimens
from nital.results.uncertainty import add_uncertainties
from nital.runs.corrections import (
    OWN_READINGS,
    TEACH,
    Correction,
    Segmentation,
    apply_corrections,
    describe_corrections,
)
from nital.runs.definition import AnalysisDefinition, Measurement
from nital.runs.fields import Adjustment, load_image
from nital.runs.grouping import mark_duplicates
from nital.runs.inspection import inspect_field
from nital.runs.mosaic import label_mosaic
from nital.runs.self_check import add_method_errors, compare_estimates
from nital.runs.workers import LocalWorkers, Workers


def load_field(definition: AnalysisDefinition, source: Any, adjustment: Adjustment | None = None) -> Micrograph:
    return load_image(definition.read, source, definition.options.reading, adjustment)


def segment_field(
    definition: AnalysisDefinition,
    image: Micrograph,
    tile_directory: Path | None = None,
    workers: Workers | None = None,
    corrections: Sequence[Correction] = (),
) -> Segmentation:
    """A mosaic is labelled tile by tile, and its lazy labels are backed by files in `tile_directory`.

    Of `corrections`, only the uses of the Teach tool count here.
    """
    try:
        clicks = [correction for correction in corrections if correction.tool == TEACH]
        segmentation = _segment_image(definition, image, tile_directory, workers, clicks)
        if definition.check_tolerances and segmentation.route == "automatic" and segmentation.method_errors is None:
            errors = _check_segmentation(definition, image, segmentation, tile_directory, workers)
            return replace(segmentation, method_errors=errors)
        return segmentation
    except NotMeasurableError as error:
        is_lazy = isinstance(image.pixels, LazyArray)
        labels = LazyArray(image.shape, np.dtype(np.uint8), _read_zeros) if is_lazy else np.zeros(image.shape, np.uint8)
        return Segmentation(labels, cause=str(error))


def _segment_image(
    definition: AnalysisDefinition,
    image: Micrograph,
    tile_directory: Path | None,
    workers: Workers | None,
    clicks: Sequence[Correction] = (),
) -> Segmentation:
    plan = None
    if tile_directory and isinstance(image.pixels, LazyArray):
        plan = definition.plan_click_tiles(image, clicks) if clicks else definition.plan_tiles(image)
    if plan is None or tile_directory is None:
        return definition.segment_clicks(image, clicks) if clicks else definition.segment(image)
    layers = label_mosaic(image.shape, plan, tile_directory, workers or LocalWorkers())
    return Segmentation(
        layers.pop("labels"), plan.warnings, layers, data=plan.data, route=plan.route, method_errors=plan.method_errors
    )


def _check_segmentation(
    definition: AnalysisDefinition,
    image: Micrograph,
    segmentation: Segmentation,
    tile_directory: Path | None,
    workers: Workers | None,
) -> dict[str, float]:
    """The method errors by quantity. An image without a scale is checked in pixels."""
    image = replace(image, pixel_size_um=image.pixel_size_um or 1.0)
    if (measurement := definition.measure(image, segmentation)).cause:
        return {}
    copy = perturb_image(image, definition.check_zoom)
    try:
        copy_segmentation = _segment_image(definition, copy, tile_directory and tile_directory / "check", workers)
        copy_estimates = definition.measure(copy, copy_segmentation).estimates
    except NotMeasurableError:
        raise NotMeasurableError(UNSTABLE.format("the structure is not found")) from None
    quantities = {quantity.key: quantity for quantity in definition.quantities}
    return compare_estimates(quantities, definition.check_tolerances, measurement.estimates, copy_estimates)


def _read_zeros(window: Window) -> np.ndarray:
    return np.zeros(get_window_shape(window), np.uint8)


def correct_field(
    definition: AnalysisDefinition, image: Micrograph, segmentation: Segmentation, adjustment: Adjustment
) -> Segmentation:
    segmentation = apply_corrections(definition.tools, image, segmentation, adjustment.corrections)
    if adjustment.correct and not segmentation.cause:
        return replace(segmentation, labels=adjustment.correct(segmentation.labels))
    return segmentation


def measure_field(
    definition: AnalysisDefinition,
    image: Micrograph,
    segmentation: Segmentation,
    adjustment: Adjustment | None = None,
    sha256: str | None = None,
) -> tuple[ImageResult, Measurement]:
    """`segmentation` is already corrected; `adjustment` gives the notes on that. `sha256` is the source file's."""
    adjustment, is_mosaic = adjustment or Adjustment(), isinstance(image.pixels, LazyArray)
    measurement, inspection = call_concurrently(
        partial(_measure_or_explain, definition, image, segmentation),
        partial(inspect_field, definition, image, segmentation.labels, adjustment, sha256),
    )
    if cause := inspection.get_cause(definition.quantities, measurement.estimates, measurement.route):
        measurement = _measure_or_explain(definition, image, Segmentation(segmentation.labels, cause=cause))
    route = measurement.route or segmentation.route
    method_errors = segmentation.method_errors if route != OWN_READINGS else None
    estimates = add_method_errors(measurement.estimates, method_errors or {})
    estimates = add_uncertainties(
        definition.quantities, estimates, image.pixel_size_um, inspection.scale_uncertainty_percent
    )
    estimates |= definition.derive(estimates, ()) if estimates else {}

    shortfalls = [*image.shortfalls, *measurement.shortfalls, *inspection.quality.shortfalls]
    warnings = [*image.warnings, *segmentation.warnings, *measurement.warnings, *inspection.quality.warnings]
    warnings += shortfalls
    if measurement.cause:
        warnings.append(measurement.cause)
    elif not image.pixel_size_um and any(quantity.needs_scale for quantity in definition.quantities):
        warnings.insert(0, NO_SCALE)
    notes = adjustment.notes or ("The labels were corrected.",) * bool(adjustment.correct)
    counted = image.valid if measurement.counted is None else measurement.counted
    area_px = math.prod(image.shape) if counted is None else count_nonzero(counted)
    result = ImageResult(
        image=image.id,
        sha256=sha256,
        shortfalls=list(dict.fromkeys(shortfalls)),
        width=image.shape[1],
        height=image.shape[0],
        pixel_size_um=image.pixel_size_um,
        scale_source=image.scale_source,
        white_level=image.white_level,
        info_bar_rows=image.info_bar_rows,
        simulated=image.simulated or definition.simulated,
        excluded_percent=100 - 100 * area_px / math.prod(image.shape),
        area_mm2=image.pixel_size_um and area_px * (image.pixel_size_um / 1000) ** 2,
        estimates=estimates,
        cause=measurement.cause,
        route=None if measurement.cause else route,
        verdict=definition.judge({key: replace(one, interval=None) for key, one in estimates.items()})[0],
        warnings=list(dict.fromkeys(warnings)),
        corrections=[*notes, *describe_corrections(definition.tools, adjustment.corrections)],
        charts=list(measurement.charts),
        variation=list(measurement.variation()) if is_mosaic else [],
        **inspection.values,
        **publish_estimates(definition.quantities, estimates) | dict(measurement.details),
    )
    return result, measurement


def _measure_or_explain(definition: AnalysisDefinition, image: Micrograph, segmentation: Segmentation) -> Measurement:
    try:
        if not (cause := segmentation.cause) or segmentation.reading_edits:
            return definition.measure(image, segmentation)
    except NotMeasurableError as error:
        cause = str(error)
    return Measurement({}, Overlay(segmentation.labels, counted=image.valid, has_background=True), cause=cause)


def summarise_fields(
    definition: AnalysisDefinition,
    fields: Sequence[ImageResult],
    limits: Mapping[str, Limit],
    failures: Sequence[Failure] = (),
    left_out: Sequence[Failure] = (),
) -> tuple[list[ImageResult], list[SpecimenResult]]:
    """The fields with their duplicates and overlaps marked, and one result for each specimen."""
    fields = mark_duplicates(fields, definition.quantities)
    return fields, summarise_specimens(definition, fields, limits, failures, left_out)
