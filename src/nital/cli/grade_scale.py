"""`nital grade scale`."""

from pathlib import Path
from typing import Annotated

import typer

from nital.cli.options import OverwriteModel
from nital.cli.terminal import print_message
from nital.errors import NitalError


def show_scale(
    model: Annotated[Path | None, typer.Argument(metavar="[MODEL]", help="Without one, the paper's scale.")] = None,
    replacement: Annotated[
        Path | None, typer.Option("--set", metavar="FILE", help="An edited scale to put in.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write the scale, or with --set the new model."),
    ] = None,
    overwrite: OverwriteModel = False,
) -> None:
    """Show a model's grade scale as TOML, or write a copy of the model with another."""
    from nital.analyses.grade.grading.model import GradeModel
    from nital.analyses.grade.grading.scale import PAPER_SCALE, GradeScale
    from nital.io.atomic import write_text
    from nital.learning.model_file import check_model_path

    if replacement:
        if not (model and output):
            raise NitalError("--set needs a model and a name for its copy: nital grade scale MODEL --set FILE -o COPY")
        check_model_path(output, overwrite)
        GradeModel.load(model).with_scale(GradeScale.load(replacement)).save(output)
        print_message(f"Model: {output}")
        return
    text = (GradeModel.load(model).grader.scale if model else PAPER_SCALE).to_toml()
    if output is None:
        print_message(text)
    elif output.exists() and not (overwrite and output.suffix == ".toml"):
        raise NitalError(f"{output} exists already. Choose another name for the scale, such as scale.toml.")
    else:
        write_text(output, text)
