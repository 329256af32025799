"""`nital grade train` and `nital grade study`."""

import functools
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nital.cli.options import (
    Images,
    OptionGroup,
    OutputDirectory,
    OutputModel,
    OverwriteModel,
    OverwriteStudy,
    Reading,
    drop_unset,
    make_option,
)
from nital.cli.terminal import print_message, print_warning
from nital.errors import NitalError
from nital.learning.model_names import MODEL_NAMES

_make_grain_option = functools.partial(make_option, "Grains and their features")
_POINTS = "Clicks on grains: image,x,y,label (good or bad)."


def _collect_training_options(
    method: Annotated[Literal["learned", "threshold"], _make_grain_option("How grains are found.")] = "learned",
    grain_model: Annotated[Path | None, _make_grain_option("From `nital grains train`.", metavar="MODEL")] = None,
    grain_size_px: Annotated[
        float | None, _make_grain_option("Typical width, for --method threshold.", metavar="N")
    ] = None,
    features: Annotated[
        str | None, _make_grain_option("Names with commas, paper, or all. Default: selected.", metavar="NAMES")
    ] = None,
    rim_px: Annotated[
        int | None, _make_grain_option("Width of the boundary left out of each grain.", metavar="N")
    ] = None,
    impurity_window_px: Annotated[
        int | None, _make_grain_option("Window of the particle threshold.", metavar="N")
    ] = None,
    impurity_offset: Annotated[
        float | None, _make_grain_option("Grey levels by which a particle is darker.", metavar="N")
    ] = None,
    seed: Annotated[int, typer.Option(help="Seed of SMOTE and the models.")] = 0,
) -> dict[str, Any]:
    from nital.segmentation.grain_plan import GrainFinder
    from nital.segmentation.structure.finder import LearnedFinder
    from nital.segmentation.threshold.grains import ThresholdFinder, ThresholdOptions

    finder: GrainFinder | None = None
    if method == "threshold":
        if grain_model:
            raise NitalError("--grain-model is for the learned method; the threshold method takes none.")
        finder = ThresholdFinder(ThresholdOptions(**drop_unset(grain_size_px=grain_size_px)))
    elif grain_size_px:
        raise NitalError("--grain-size-px is for --method threshold; the learned method finds the size itself.")
    elif grain_model:
        finder = LearnedFinder.load(grain_model)
    return {
        "finder": finder,
        "features": None if features is None else features.replace(",", " ").split(),
        "feature_settings": drop_unset(
            rim_px=rim_px, impurity_window_px=impurity_window_px, impurity_offset=impurity_offset
        ),
        "seed": seed,
    }


TrainingOptions = Annotated[dict[str, Any], OptionGroup(_collect_training_options)]


def train_model(
    images: Images,
    *,
    points: Annotated[Path | None, typer.Option(metavar="CSV", help=_POINTS)] = None,
    gloss: Annotated[Path | None, typer.Option(metavar="CSV", help="One reading an image: image,gloss.")] = None,
    output: OutputModel,
    classifier: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"best, or one of {', '.join(MODEL_NAMES)}. Default: xgboost.")
    ] = None,
    scale: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own scale; see `nital grade scale`.")] = None,
    overwrite: OverwriteModel = False,
    training_options: TrainingOptions,
    reading: Reading,
) -> None:
    """Learn good and bad grains from clicks, from gloss readings, or from both."""
    from nital.analyses.grade.description import describe_grader
    from nital.analyses.grade.training import train_grade
    from nital.report.formatting import SIMULATED

    model = train_grade(
        images,
        points,
        gloss,
        output,
        classifier=classifier,
        scale=scale,
        reading=reading,
        overwrite=overwrite,
        **training_options,
    )
    for note in model.grader.record.notes:
        print_warning(note)
    for line in [SIMULATED] * model.simulated + describe_grader(model.grader):
        print_message(line)
    print_message(f"Model: {output}")


def run_study(
    images: Images,
    *,
    points: Annotated[Path, typer.Option(metavar="CSV", help=_POINTS)],
    output: OutputDirectory,
    classifier: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A model to compare; may be repeated. Default: all 18.")
    ] = None,
    training_options: TrainingOptions,
    overwrite: OverwriteStudy = False,
    reading: Reading,
) -> None:
    """Compare grain features and 18 classifiers on your clicks, as the aluminium paper does."""
    from nital.analyses.grade.study import study_grade
    from nital.report.formatting import SIMULATED
    from nital.report.study_files import PAGE

    result = study_grade(
        images, points, output, classifiers=classifier, reading=reading, overwrite=overwrite, **training_options
    )
    for note in result.notes:
        print_warning(note)
    if result.simulated:
        print_message(SIMULATED)
    if result.best:
        scores = result.scores["leak_free"][result.best]
        print_message(
            f"Best without leaks: {result.best}, with accuracy {scores.accuracy:.1%}, good recall "
            f"{scores.good_recall:.1%}, bad recall {scores.bad_recall:.1%} and AUC {scores.auc:.3f}."
        )
    print_message(f"Report: {output / PAGE}")
