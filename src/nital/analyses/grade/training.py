"""`nital grade train`, from files to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nital.analyses.grade.grading.model import GradeModel
from nital.analyses.grade.grading.scale import PAPER_SCALE, GradeScale
from nital.analyses.grade.grading.training import GradeOptions, fit_grader
from nital.analyses.grade.training_fields import load_fields
from nital.io.discovery import Paths
from nital.io.options import ReadOptions
from nital.learning.model_file import check_model_path
from nital.runs.fields import Adjustments
from nital.segmentation.grain_plan import GrainFinder
from nital.segmentation.structure.finder import LearnedFinder


def train_grade(
    images: Paths,
    points: str | Path | None = None,
    gloss: str | Path | None = None,
    output: str | Path | None = None,
    *,
    classifier: str | None = None,
    features: Sequence[str] | None = None,
    scale: GradeScale | str | Path | None = None,
    finder: GrainFinder | None = None,
    feature_settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    reading: ReadOptions | None = None,
    overwrite: bool = False,
    adjustments: Adjustments | None = None,
) -> GradeModel:
    """Train a grade model from clicks on grains, gloss readings or both.

    Parameters
    ----------
    images : paths
    points : path, optional
        A CSV file of `image,x,y,label`, with the labels good and bad.
    gloss : path, optional
        A CSV file of `image,gloss`, in gloss units. The scale's area limits are fitted to it.
    output : path, optional
        The model file to write.
    classifier, features, seed
        As in `GradeOptions`.
    scale : GradeScale or path, optional
        By default the aluminium paper's.
    finder : GrainFinder, optional
        Stored in the model. By default the shipped one.
    feature_settings : mapping, optional
        Fields of `FeatureSettings`. Those that are not given follow the grain size.
    reading : ReadOptions, optional
        Scale, crop, mask and bit depth.
    overwrite : bool
        Replace an existing model at `output`.
    adjustments : callable, optional
        Gives each image's own scale, exclusions and grain corrections, as for a run.

    Returns
    -------
    GradeModel
        `grader.record` holds the held-out scores, and notes such as clicks that disagreed.

    Examples
    --------
    >>> model = nital.train_grade("alloy/images", "alloy/points.csv", output="alloy.nital")  # doctest: +SKIP
    """
    check_model_path(output, overwrite)
    scale = GradeScale.load(scale) if isinstance(scale, str | Path) else scale or PAPER_SCALE
    options = GradeOptions(classifier=classifier, features=features, scale=scale, seed=seed)
    finder = finder or LearnedFinder.shipped()
    training_fields = load_fields(images, points, gloss, finder, reading, feature_settings, adjustments)
    grader = fit_grader(training_fields.fields, options)
    record = grader.record.model_copy(update={"notes": training_fields.warnings + grader.record.notes})
    grader = replace(grader, record=record)
    model = GradeModel(
        grader,
        finder,
        training_fields.settings,
        training_fields.pixel_size_um,
        training_fields.depth,
        training_fields.simulated,
    )
    if output is not None:
        model.save(output)
    return model
