"""`nital phases study`, from files to files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from nital.analyses.phases.study_report import TITLE, write_phase_study
from nital.io.discovery import Paths
from nital.io.options import ReadOptions
from nital.progress import track_progress
from nital.report.study_files import check_study_directory
from nital.runs.training_set import TrainingSet, load_examples
from nital.segmentation.glcm.options import GlcmOptions
from nital.segmentation.glcm.study import PhaseStudy, run_phase_study


def study_phases(
    images: Paths,
    points: str | Path,
    output: str | Path,
    *,
    classes: str | Path | None = None,
    windows: Sequence[int] | None = None,
    levels: int | None = None,
    distance: int | None = None,
    direction: float | None = None,
    relieff_instances: Literal["all", "paper"] = "all",
    seed: int = 0,
    reading: ReadOptions | None = None,
    overwrite: bool = False,
) -> PhaseStudy:
    """Repeat the steel paper's comparison of windows, features and classifiers on these images.

    Parameters
    ----------
    images : paths
        Images without points take no part in the comparison, but get their area fractions like the others.
    points : path
        A CSV file of `image,x,y,phase`.
    output : path
        The directory for `report.html` and the CSV tables.
    classes : path, optional
        Class names, one a line.
    windows : sequence of int, optional
        Odd window widths in pixels.
    levels, distance, direction, relieff_instances, seed
        As in `GlcmOptions`.
    reading : ReadOptions, optional
        Crop, mask and bit depth.
    overwrite : bool
        Whether to replace an earlier study in `output`.

    Returns
    -------
    PhaseStudy

    Examples
    --------
    >>> nital.study_phases("steel/images", "steel/points.csv", "study", windows=[61, 161])  # doctest: +SKIP
    """
    options = GlcmOptions(
        levels=levels, distance=distance, direction=direction, relieff_instances=relieff_instances, seed=seed
    )
    check_study_directory(Path(output), TITLE, overwrite)
    examples, names = load_examples(images, points, classes=classes, options=reading)
    all_images = TrainingSet(images, reading, points=points, keep_unlabelled=True)
    indices = track_progress(range(len(all_images)), "Measuring fractions")
    micrographs = (all_images.read(index).image for index in indices)
    study = run_phase_study(examples, names, micrographs, options, windows)
    write_phase_study(study, Path(output))
    return study
