"""From image files, clicks and gloss readings to the measured fields that grading learns from."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median, median_low, mode
from typing import Any

import numpy as np

from nital.analyses.grade.grading.feature_settings import FeatureSettings
from nital.analyses.grade.grading.features import measure_features
from nital.analyses.grade.grading.labelled import BAD, GOOD, GrainField, label_grains
from nital.errors import NitalError
from nital.image.resampling import get_zoom_to
from nital.image.tiles import get_full_window
from nital.io.depth import Depth
from nital.io.discovery import Paths
from nital.io.options import ReadOptions
from nital.io.reading import get_depth
from nital.parallel import map_in_threads
from nital.progress import track_progress
from nital.runs.corrections import OBJECT_TOOLS, Segmentation, apply_corrections
from nital.runs.fields import Adjustments
from nital.runs.training_set import TrainingSet
from nital.segmentation.grain_map import label_window, plan_grains
from nital.segmentation.grain_plan import GrainFinder, GrainPlan


@dataclass(frozen=True, eq=False)
class TrainingFields:
    """The fields, and what a model must remember of how they were measured."""

    fields: list[GrainField]
    settings: FeatureSettings
    pixel_size_um: float | None
    depth: Depth
    simulated: bool
    warnings: tuple[str, ...]


def load_fields(
    images: Paths,
    points: str | Path | None,
    gloss: str | Path | None,
    finder: GrainFinder,
    reading: ReadOptions | None = None,
    feature_settings: Mapping[str, Any] | None = None,
    adjustments: Adjustments | None = None,
) -> TrainingFields:
    """Only images with clicks or a reading are read. `FeatureSettings` that are not given follow the grain size."""
    if points is None and gloss is None:
        raise NitalError("There is nothing to learn from. Give --points with good and bad clicks, --gloss, or both.")
    given = FeatureSettings(**(feature_settings or {})).model_dump(exclude_unset=True)
    training_set = TrainingSet(
        images, reading, adjustments, points=points, point_column="label", class_names=(GOOD, BAD), gloss=gloss
    )
    indices = range(len(training_set))

    def survey_image(index: int) -> tuple[GrainPlan, float | None, Depth, bool]:
        image = training_set.read(index).image
        if not isinstance(image.pixels, np.ndarray):
            raise NitalError(f"{image.id} is a mosaic, too large to train on. Train on single fields cut from it.")
        return plan_grains(image, finder), image.pixel_size_um, get_depth(image), image.simulated

    plans, sizes_um, depths, simulated = zip(
        *track_progress(map_in_threads(survey_image, indices), "Reading", len(indices)), strict=True
    )
    pixel_size_um = median_low(known) if (known := [size for size in sizes_um if size]) else None
    widths_px = [
        plan.size_px * (size_um / pixel_size_um if size_um else 1)
        for plan, size_um in zip(plans, sizes_um, strict=True)
        if plan.has_structure
    ]
    if not widths_px:
        raise NitalError("No grain structure was found in any of the images. Check the etch, or try another --method.")
    settings = FeatureSettings.for_grain_size(median(widths_px)).model_copy(update=given)

    def measure_field(index: int) -> tuple[GrainField, list[str]]:
        item, plan = training_set.read(index), plans[index]
        image = item.image
        labels = label_window(image, plan, get_full_window(image.shape))
        labels = apply_corrections(OBJECT_TOOLS, image, Segmentation(labels), item.adjustment.corrections).labels
        good, warnings = label_grains(labels, item.points)
        features = measure_features(image, labels, settings, get_zoom_to(image, pixel_size_um))
        if not plan.has_structure:
            warnings = [f"{image.id} shows no grain structure, and was left out."]
        elif pixel_size_um and not image.pixel_size_um:
            warnings.append(f"{image.id} has no pixel size, and was taken to have the others' {pixel_size_um:.4g} µm.")
        return GrainField(image.id, features, good, training_set.gloss_gu.get(image.id)), warnings

    results = list(track_progress(map_in_threads(measure_field, indices), "Measuring grains", len(indices)))
    fields, warnings = [field for field, _ in results], tuple(line for _, lines in results for line in lines)
    if training_set.points and not any(field.good for field in fields):
        cause = warnings[0] if warnings else "They lie outside the crop or in excluded area."
        raise NitalError(f"None of the clicks could be used. {cause}")
    return TrainingFields(fields, settings, pixel_size_um, mode(depths), any(simulated), warnings)
