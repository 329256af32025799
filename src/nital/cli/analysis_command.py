"""The `run` command of an analysis, derived from its definition, and `nital run`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from nital.cli.options import (
    ClassesFile,
    Images,
    LabelDirectory,
    LabelImages,
    OutputDirectory,
    OutputModel,
    OverwriteModel,
    PointsFile,
    Reading,
    drop_unset,
)
from nital.cli.phases_train import print_model_summary
from nital.cli.running import Running, exit_for_failures, print_result
from nital.cli.terminal import print_message
from nital.errors import NitalError

_METAVARS = {int: "N", float: "X", str: "TEXT", Path: "FILE"}


def build_run_command(kind: str) -> Callable[..., None]:
    """A function whose signature has one option for each of the analysis's own."""
    from nital.runs.api import run_analysis
    from nital.runs.registry import get_definition

    definition = get_definition(kind)
    options = list(definition.options_model.iter_options())

    def run(images: Any, output: Path, reading: Any, running: dict[str, Any], **values: Any) -> None:
        settings: dict[str, Any] = {}
        for table, name, _ in options:
            (settings.setdefault(table, {}) if table else settings).update(drop_unset(**{name: values[name]}))
        result = run_analysis(kind, images, output, reading=reading, **settings, **running)
        print_result(result, output)
        exit_for_failures([result])

    tables = definition.options_model.model_fields
    annotations = {"images": LabelImages if definition.reads_labels else Images, "output": OutputDirectory}
    own = {name: _annotate_option(name, field, table and tables[table].title) for table, name, field in options}
    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                annotation=annotation,
                default=None if name in own else inspect.Parameter.empty,
            )
            for name, annotation in (annotations | own | {"reading": Reading, "running": Running}).items()
        ]
    )
    run.__doc__ = definition.__doc__
    return run


def build_train_command(kind: str) -> Callable[..., None] | None:
    """None for an analysis without roles."""
    from nital.runs.registry import get_definition
    from nital.runs.role_training import make_train_function
    from nital.runs.roles import RoleAnalysis

    if not issubclass(definition := get_definition(kind), RoleAnalysis):
        return None

    def train(
        images: Images,
        *,
        output: OutputModel,
        points: PointsFile = None,
        labels: LabelDirectory = None,
        classes: ClassesFile = None,
        overwrite: OverwriteModel = False,
        reading: Reading,
    ) -> None:
        train_model = make_train_function(definition)
        print_model_summary(
            train_model(images, points, labels, output, classes=classes, reading=reading, overwrite=overwrite)
        )
        print_message(f"Wrote {output}")

    train.__doc__ = f"Learn the roles ({', '.join(role.name for role in definition.roles)}) from clicks or labels."
    return train


def _annotate_option(name: str, field: Any, panel: str | None) -> Any:
    """Values reach the recipe as typed, so that it alone validates them. None leaves its value as it is."""
    annotation = getattr(field.annotation, "__value__", field.annotation)
    members = [annotation] if get_origin(annotation) is Literal else get_args(annotation) or [annotation]
    member = getattr(members[0], "__value__", members[0])
    metavar = (field.json_schema_extra or {}).get("metavar") or _METAVARS.get(member, "TEXT")
    if get_origin(member) is Literal:
        metavar = "|".join(map(str, get_args(member)))
    value_type = Path if metavar == "FILE" else member if member in (bool, int, float) else str
    flag, description = name.replace("_", "-"), field.description or ""
    if field.default not in (None, False):
        description += f" Default: {'on' if field.default is True else field.default}."
    names = f"--{flag}/--no-{flag}" if field.default is True else f"--{flag}"
    option = typer.Option(names, help=description, metavar=None if member is bool else metavar, rich_help_panel=panel)
    return Annotated[value_type | None, option]


def run_recipe(images: Images, *, output: OutputDirectory, reading: Reading, running: Running) -> None:
    """Run the procedure in a --recipe, such as the recipe.toml that every run writes."""
    if "recipe" not in running:
        raise NitalError("`nital run` needs --recipe. Without one, use a command such as `nital grains run`.")
    from nital.runs import api

    found = api.run_recipe(images=images, output=output, reading=reading, **running)
    results = found if isinstance(found, list) else [found]
    for result in results:
        print_result(
            result, output / result._directory.name if isinstance(found, list) and result._directory else output
        )
    exit_for_failures(results)
