"""The tree of commands. Each is built on first use, so that starting any one stays quick."""

from functools import cache
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from nital import __version__
from nital.cli import (
    certificate,
    compare,
    composite,
    grade_scale,
    grade_training,
    grains_train,
    info,
    objectives,
    phases_study,
    phases_train,
    rois,
    simulate,
    validate,
)
from nital.cli.analysis_command import build_run_command, build_train_command, run_recipe
from nital.cli.app import app as browser_app
from nital.cli.command import wrap_command
from nital.cli.terminal import print_message
from nital.runs.registry import LABEL_KINDS, LABEL_PREFIX, get_summary, list_kinds

_COMMANDS: dict[str, Any] = {
    "app": browser_app,
    "demo": simulate.show_demo,
    "run": run_recipe,
    "certificate": certificate.write_certificate,
    "verify": certificate.verify_certificate,
    "register": certificate.search_register,
    "compare": compare.compare_runs,
    "lab": certificate.save_lab,
    "validate": validate.validate_software,
    "info": info.show_info,
    "stitch": composite.stitch_tiles,
    "focus-stack": composite.stack_focus,
    "rois": rois.export_rois,
    "simulate": simulate.write_images,
}
_SUBCOMMANDS: dict[str, dict[str, Any]] = {
    "phases": {"train": phases_train.train_model, "study": phases_study.run_study},
    "grains": {"train": grains_train.train},
    "grade": {"train": grade_training.train_model, "study": grade_training.run_study, "scale": grade_scale.show_scale},
    "objective": {
        "save": objectives.save_preset,
        "calibrate": objectives.calibrate_preset,
        "list": objectives.list_presets,
    },
}


def _create_group(help: str, commands: dict[str, Any], kinds: dict[str, str]) -> typer.Typer:
    """`kinds` has, by command name, the analyses to run."""

    @cache
    def collect_commands() -> dict[str, Any]:
        train = "run" in kinds and "train" not in commands and build_train_command(kinds["run"])
        return commands | ({"train": train} if train else {})

    class LazyGroup(TyperGroup):
        def list_commands(self, ctx: Any) -> list[str]:
            return list(dict.fromkeys([*kinds, *collect_commands(), *self.commands]))

        def get_command(self, ctx: Any, cmd_name: str) -> Any:
            if cmd_name not in self.commands:
                commands = {} if cmd_name in kinds else collect_commands()
                # An unknown name is compared with the others, for a suggestion.
                for name in [cmd_name] if cmd_name in kinds or cmd_name in commands else commands:
                    single = typer.Typer(add_completion=False)
                    single.command(name)(wrap_command(commands.get(name) or build_run_command(kinds[name])))
                    self.add_command(typer.main.get_command(single))
            return super().get_command(ctx, cmd_name)

    return typer.Typer(
        cls=LazyGroup, help=help, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )


def _print_version(requested: bool) -> None:
    if requested:
        print_message(f"nital {__version__}")
        raise typer.Exit


def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def create_app() -> typer.Typer:
    app = _create_group("Quantitative metallography from micrographs.", _COMMANDS, {})
    app.callback()(_parse_global_options)
    for kind in list_kinds():
        group = _create_group(get_summary(kind), _SUBCOMMANDS.get(kind, {}), {"run": kind})
        app.add_typer(group, name=kind, rich_help_panel="Analyses")
    label_kinds = {kind.removeprefix(LABEL_PREFIX): kind for kind in LABEL_KINDS}
    app.add_typer(
        _create_group("Measure label images from any program.", {}, label_kinds),
        name="measure",
        rich_help_panel="Analyses",
    )
    app.add_typer(
        _create_group("Keep the pixel size of each objective under a name.", _SUBCOMMANDS["objective"], {}),
        name="objective",
    )
    return app


app = create_app()
