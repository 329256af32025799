"""What the pipeline learns from a field whatever the analysis: its identity, its faults and what a person left out."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.io.calibration.objectives import parse_calibration
from nital.io.hashing import hash_array, hash_json
from nital.measure.bands import Labels
from nital.measure.estimate import Estimate
from nital.measure.overlap import compute_blob_response, encode_landmarks, get_thumbnail_step, shrink_grey
from nital.measure.quality import BLURRED, MIN_DETAIL_LEVELS, Quality, check_exposure, check_image_quality
from nital.results.quantity import Quantity
from nital.runs.corrections import OWN_READINGS
from nital.runs.definition import AnalysisDefinition
from nital.runs.fields import Adjustment
from nital.runs.grouping import compute_fingerprint


@dataclass(frozen=True)
class Inspection:
    """`values` are keys of the `ImageResult`. `scale_uncertainty_percent` is expanded, and None if it is unknown."""

    quality: Quality
    scale_uncertainty_percent: float | None = None
    values: dict[str, Any] = field(default_factory=dict)

    def get_cause(
        self, quantities: Sequence[Quantity], estimates: Mapping[str, Estimate], route: str | None = None
    ) -> str | None:
        """Why the field gets no numbers: it shows nothing, or it is blurred and nothing was found in it."""
        if route == OWN_READINGS:  # a person's numbers stand, and the fault remains a shortfall
            return None
        values = [estimates[one.key].value for one in quantities if one.headline and one.key in estimates]
        is_empty = bool(values) and not any(values)
        return self.quality.cause or (BLURRED if is_empty and BLURRED in self.quality.shortfalls else None)


def inspect_field(
    definition: AnalysisDefinition, image: Micrograph, labels: Labels, adjustment: Adjustment, sha256: str | None
) -> Inspection:
    """`sha256` is the source file's."""
    quality = Quality() if definition.reads_labels else check_image_quality(image)
    values: dict[str, Any] = {"exclusions": _describe_exclusions(definition, adjustment)}
    if isinstance(image.pixels, LazyArray):  # reading it again would take too long, so its file and page are hashed
        values["pixel_sha256"] = hash_json([sha256 or image.id, image.id.partition("#")[2]])
    else:
        if definition.reads_labels:
            grey = _draw_boundaries(np.asarray(labels))
            values["pixel_sha256"] = hash_array(labels)
        else:
            grey = image.to_grey8()
            values |= {"pixel_sha256": hash_array(image.pixels), "fingerprint": compute_fingerprint(image)}
        step = get_thumbnail_step(image.shape)
        thumbnail = shrink_grey(grey, step)
        valid = (shrink_grey(image.get_valid_mask().view(np.uint8) * np.uint8(255), step) == 255).view(np.uint8)
        fine = compute_blob_response(thumbnail.astype(np.float32), valid)
        coarse = compute_blob_response(shrink_grey(thumbnail, 2).astype(np.float32), shrink_grey(valid, 2))
        values["landmarks"] = f"{encode_landmarks(fine, step)} {encode_landmarks(coarse, 2 * step)}"
        if not definition.reads_labels:
            detail = np.abs(fine).max() if fine.any() else np.ptp(thumbnail)  # a tiny image has no response
            values["is_featureless"] = bool(detail < MIN_DETAIL_LEVELS)
            is_areal = any(one.aggregation in ("area", "ratio") for one in definition.quantities)
            quality += check_exposure(thumbnail, valid, is_areal)
    uncertainty_percent, expiry = parse_calibration(image.scale_source or "")
    if expiry and expiry < datetime.date.today():
        quality += Quality(shortfalls=(f"The objective's calibration expired on {expiry}.",))
    quality += Quality(shortfalls=(quality.cause,) if quality.cause else ())
    return Inspection(quality, uncertainty_percent, values)


def _draw_boundaries(labels: np.ndarray) -> np.ndarray:
    """A picture of a label image that does not depend on how its regions are numbered."""
    is_boundary = np.zeros(labels.shape, bool)
    is_boundary[1:] = labels[1:] != labels[:-1]
    is_boundary[:, 1:] |= labels[:, 1:] != labels[:, :-1]
    return is_boundary.view(np.uint8) * np.uint8(255)


def _describe_exclusions(definition: AnalysisDefinition, adjustment: Adjustment) -> list[str]:
    reading, exclusions = definition.options.reading, []
    if reading.crop:
        exclusions.append("Cropped to {2} x {3} pixels at ({0}, {1}).".format(*reading.crop))
    if reading.mask:
        exclusions.append(f"Masked with {reading.mask.name}.")
    if adjustment.excluded:
        exclusions.append("Areas were excluded by hand.")
    return exclusions
