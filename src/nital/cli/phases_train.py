"""`nital phases train`."""

import functools
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from nital.cli.options import (
    ClassesFile,
    Images,
    LabelDirectory,
    OptionGroup,
    OutputModel,
    OverwriteModel,
    PointsFile,
    Reading,
    drop_unset,
    make_option,
)
from nital.cli.terminal import print_message, print_warning

if TYPE_CHECKING:
    from nital.segmentation.phase_model import PhaseModel

_make_glcm_option = functools.partial(make_option, "Method glcm (chosen on held-out images unless given)")
_make_threshold_option = functools.partial(make_option, "Method threshold")


def _collect_method_options(
    preset: Annotated[
        str | None, _make_glcm_option("The paper's recipe for naive-bayes, knn, lda or tree.", metavar="NAME")
    ] = None,
    classifier: Annotated[
        str | None, _make_glcm_option("naive-bayes, naive-bayes-weibull, knn, lda or tree.", metavar="NAME")
    ] = None,
    window: Annotated[int | None, _make_glcm_option("Odd width of the window.", metavar="PX")] = None,
    features: Annotated[str | None, _make_glcm_option("Such as intensity,T9,contrast.", metavar="NAMES")] = None,
    levels: Annotated[int | None, _make_glcm_option("Grey levels, 2 to 32.", metavar="N")] = None,
    distance: Annotated[int | None, _make_glcm_option("Distance between paired pixels (1).", metavar="PX")] = None,
    direction: Annotated[
        float | None, _make_glcm_option("Anticlockwise from horizontal (0).", metavar="DEGREES")
    ] = None,
    limits: Annotated[
        list[int] | None,
        _make_threshold_option(
            "A grey limit, 0 to 255; repeat it for more classes (Otsu's).", "--grey-limit", metavar="GREY"
        ),
    ] = None,
    correct_shading: Annotated[
        bool | None, _make_threshold_option("Even out the light first (on).", "--correct-shading/--no-correct-shading")
    ] = None,
    min_area_px: Annotated[
        int | None, _make_threshold_option("Smaller specks count as matrix (4).", metavar="N")
    ] = None,
    steps: Annotated[int | None, make_option("Method finetune", "Training steps (3000).", metavar="N")] = None,
) -> dict[str, Any]:
    values = drop_unset(**locals())
    return values | drop_unset(features=features and [name.strip() for name in features.split(",")])


def train_model(
    images: Images,
    *,
    output: OutputModel,
    points: PointsFile = None,
    labels: LabelDirectory = None,
    classes: ClassesFile = None,
    method: Annotated[
        Literal["hybrid", "glcm", "threshold", "finetune"], typer.Option(case_sensitive=False, help="How to learn.")
    ] = "hybrid",
    overwrite: OverwriteModel = False,
    reading: Reading,
    options: Annotated[dict[str, Any], OptionGroup(_collect_method_options)],
) -> None:
    """Learn the phases of a material from points, strokes or masks."""
    from nital.analyses.phases.training import train_phases

    model = train_phases(
        images, points, labels, output, classes=classes, method=method, reading=reading, overwrite=overwrite, **options
    )
    print_model_summary(model)
    print_message(f"Wrote {output}")


def print_model_summary(model: PhaseModel) -> None:
    from nital.report.formatting import SIMULATED

    if model.simulated:
        print_message(SIMULATED)
    print_message(f"Trained {model.method}: {model.segmenter.summary}.")
    print_message("Classes: " + ", ".join(f"{number} {name}" for number, name in enumerate(model.classes, 1)))
    if model.scores:
        print_message(f"Estimated from held-out labels: mean IoU {model.scores.mean_iou:.2f}")
    elif model.method != "threshold":
        print_warning(
            "There are too few labels to hold any out, so there is no score. Label more patches of each class."
        )
    if not (error := model.fraction_error):
        return
    width = max(map(len, model.classes))
    for index, name in enumerate(model.classes):
        iou = model.scores.iou[index] if model.scores else None
        score = "too few labels to score" if iou is None else f"IoU {iou:.2f}"
        fraction = f"{error.reference_percents[index]:4.1f}% ± {error.half_widths[index]:.1f}"
        print_message(f"  {name:<{width}}  {fraction}  {score}")
    print_message("± is the model's own error in points. Runs add it to each interval; more labels reduce it.")
