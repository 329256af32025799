"""`nital grade study`, from files to files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nital.analyses.grade.grading.study import GradeStudy, run_grade_study
from nital.analyses.grade.grading.training import GradeOptions
from nital.analyses.grade.study_report import TITLE, write_grade_study
from nital.analyses.grade.training_fields import load_fields
from nital.io.discovery import Paths
from nital.io.options import ReadOptions
from nital.learning.model_names import MODEL_NAMES
from nital.learning.two_class import check_model_name
from nital.report.study_files import check_study_directory
from nital.segmentation.grain_plan import GrainFinder
from nital.segmentation.structure.finder import LearnedFinder


def study_grade(
    images: Paths,
    points: str | Path,
    output: str | Path,
    *,
    classifiers: Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    finder: GrainFinder | None = None,
    feature_settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    reading: ReadOptions | None = None,
    overwrite: bool = False,
) -> GradeStudy:
    """Repeat the aluminium paper's comparison of features and classifiers on these clicks.

    Parameters
    ----------
    images : paths
    points : path
        A CSV file of `image,x,y,label`, with the labels good and bad.
    output : path
        The directory for `report.html` and the CSV tables.
    classifiers : sequence of str, optional
        By default all 18.
    features, finder, feature_settings, seed, reading
        As for `train_grade`.
    overwrite : bool
        Whether to replace an earlier study in `output`.

    Returns
    -------
    GradeStudy

    Examples
    --------
    >>> nital.study_grade("alloy/images", "alloy/points.csv", "study").best  # doctest: +SKIP
    'xgboost'
    """
    options, names = GradeOptions(features=features, seed=seed), list(dict.fromkeys(classifiers or MODEL_NAMES))
    for name in names:
        check_model_name(name)
    check_study_directory(Path(output), TITLE, overwrite)
    training_fields = load_fields(images, points, None, finder or LearnedFinder.shipped(), reading, feature_settings)
    study = run_grade_study(
        training_fields.fields, options.get_columns(), names, seed, training_fields.warnings, training_fields.simulated
    )
    write_grade_study(study, Path(output))
    return study
