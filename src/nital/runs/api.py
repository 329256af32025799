"""Whole runs from Python. Each takes files, directories or arrays, and writes nothing unless it is given `output`."""

import inspect
import logging
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from nital.errors import NitalError
from nital.results.limits import Limit, parse_limits
from nital.results.schema import RunResult
from nital.runs.definition import AnalysisDefinition
from nital.runs.fields import Images
from nital.runs.recipe import IDENTITY_FIELDS, Recipe, is_path_option, load_recipes
from nital.runs.registry import get_definition
from nital.runs.run import RunPlan, execute_plans, plan_run

_EXECUTION_ARGUMENTS = "overwrite", "pdf", "scheduler"
_RUN_ARGUMENTS = *_EXECUTION_ARGUMENTS, "adjustments"
_DOCSTRING = """{summary}

Parameters
----------
{images} : path, array or Micrograph, or a list of them
    Files, directories, or arrays of shape (rows, columns){channels}.
output : path, optional
    The directory for the report, tables, label images and overlays. Without it nothing is written.
{options}pixel_size_um : float, optional
    The scale, in µm per pixel.
recipe : path or Recipe, optional
    A saved procedure, which the other arguments override.
reading, sample : dict, optional
    The recipe's tables of those names; see `ReadOptions`.
limits : dict or list of str, optional
    Such as ``{{"NAME": {{"min": 7}}}}`` or ``["NAME>=7"]``.
specimens : path, optional
    A CSV with the columns `image,specimen`. Without it each directory is a specimen.
overwrite, pdf, scheduler
    As on the command line.
adjustments : callable, optional
    From an image's `ImageRef` to an `Adjustment` or None.

Returns
-------
RunResult
    {standard}An image that fails is listed in `failed`.
"""


def run_analysis(kind: str, images: Images, output: str | Path | None = None, **arguments: Any) -> RunResult:
    """Run the analysis of that `kind`; `arguments` are those of its own function, such as `run_grains`."""
    execution = {name: arguments.pop(name) for name in _EXECUTION_ARGUMENTS if name in arguments}
    plan = _plan_analysis(kind, images, output, bool(execution.get("overwrite")), **arguments)
    return execute_plans({"": plan}, output, **execution)[0]


def _plan_analysis(kind: str, images: Images, output: str | Path | None, overwrite: bool, **arguments: Any) -> RunPlan:
    source = arguments.pop("recipe", None)
    recipe_file = Path(source) if isinstance(source, str | Path) else None
    recipe = _drop_stored_identity(Recipe.load(recipe_file)) if recipe_file else source or Recipe(kind=kind)
    if recipe.kind != kind:
        raise NitalError(f"The recipe is for a run of kind {recipe.kind!r}, not {kind!r}. Use `nital run --recipe`.")
    adjustments = arguments.pop("adjustments", None)
    limits = _to_limits(arguments.pop("limits", None) or {})
    definition = build_definition(recipe, **arguments)
    return plan_run(definition, images, output, overwrite, limits, adjustments, recipe_file)


def build_definition(recipe: Recipe, pixel_size_um: float | None = None, **settings: Any) -> AnalysisDefinition:
    """The recipe's analysis, with `settings` overriding it. A model may be given as an object in place of its path."""
    models = {}
    for table, name, field in recipe.iter_options():
        if table is None and is_path_option(field) and not isinstance(settings.get(name), str | Path | None):
            models[name] = settings.pop(name)
        elif (field.json_schema_extra or {}).get("metavar") == "FILE" and isinstance(settings.get(name), str):
            settings[name] = Path(settings[name])
    if dict(settings.get("sample") or {}).get("specimen"):
        recipe = recipe.copy_with(specimens=None)
    if pixel_size_um is not None:
        reading = settings.get("reading") or {}
        reading = reading if isinstance(reading, Mapping) else reading.model_dump(exclude_unset=True)
        settings["reading"] = {**reading, "pixel_size_um": pixel_size_um}
    recipe = recipe.copy_with(**dict.fromkeys(models)).merge(**settings)
    return get_definition(recipe.kind)(recipe.map_paths(Path.resolve), models)  # full paths also hold on a cluster


def run_recipe(
    recipe: Recipe | str | Path, images: Images, output: str | Path | None = None, **arguments: Any
) -> RunResult | list[RunResult]:
    """Run a saved procedure of any kind.

    Parameters
    ----------
    recipe : path or Recipe
    images, output, **arguments
        As for the analysis's own function, such as `run_grains`.

    Returns
    -------
    RunResult, or a list of them for a recipe of several analyses
        Each of several is written to the subdirectory of `output` named by its kind.

    Examples
    --------
    >>> labels = nital.simulate_steel((64, 64), treatment="air-cooled").phases
    >>> nital.run_recipe(nital.Recipe(kind="measure-phases"), labels).kind
    'measure-phases'
    """
    recipes = [recipe] if isinstance(recipe, Recipe) else load_recipes(recipe)
    if len(recipes) == 1:
        return run_analysis(recipes[0].kind, images, output, recipe=recipe, **arguments)
    if arguments.get("limits"):
        raise NitalError("A recipe of several analyses takes its limits from its own [analyses.limits] tables.")
    recipes = list(map(_drop_stored_identity, recipes))
    execution = {name: arguments.pop(name) for name in _EXECUTION_ARGUMENTS if name in arguments}
    images = list(images) if isinstance(images, Iterator) else images
    plans, kinds, overwrite = {}, [one.kind for one in recipes], bool(execution.get("overwrite"))
    for index, one in enumerate(recipes):  # a mistake in any of them stops the run before it starts
        name = one.kind if kinds.count(one.kind) == 1 else f"{one.kind}-{index + 1}"
        directory = output and Path(output, name)
        plans[name] = _plan_analysis(one.kind, images, directory, overwrite, recipe=one, **arguments)
    return execute_plans(plans, output, **execution)


def make_run_function(
    definition: type[AnalysisDefinition], positional: Sequence[str] = (), example: str = ""
) -> Callable[..., RunResult]:
    """The Python function of an analysis. The options in `positional` come between the images and `output`."""
    images = "labels" if definition.reads_labels else "images"
    options = {table or name: field.description for table, name, field in definition.options_model.iter_options()}
    for table in {table for table, _, _ in definition.options_model.iter_options() if table}:
        names = [name for parent, name, _ in definition.options_model.iter_options() if parent == table]
        options[table] = f"A dict of {', '.join(names)}."
    keywords = [*options, "pixel_size_um", "recipe", "reading", "sample", "limits", "specimens", *_RUN_ARGUMENTS]
    parameter = inspect.Parameter
    signature = inspect.Signature(
        [
            parameter(images, parameter.POSITIONAL_OR_KEYWORD),
            *(parameter(name, parameter.POSITIONAL_OR_KEYWORD, default=None) for name in (*positional, "output")),
            *(parameter(name, parameter.KEYWORD_ONLY, default=None) for name in keywords if name not in positional),
        ],
        return_annotation=RunResult,
    )

    def run(*args: Any, **kwargs: Any) -> RunResult:
        arguments = signature.bind(*args, **kwargs).arguments
        return run_analysis(definition.kind, arguments.pop(images), **arguments)

    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__name__ = run.__qualname__ = (
        definition.kind.replace("-", "_") if definition.reads_labels else f"run_{definition.kind}"
    )
    run.__module__ = definition.__module__
    run.__doc__ = _DOCSTRING.format(
        summary=definition.__doc__,
        images=images,
        channels="" if definition.reads_labels else " or (rows, columns, 3)",
        options="".join(f"{name} : optional\n    {description}\n" for name, description in options.items()),
        standard=f"By the method of {definition.standard}. " if definition.standard else "",
    ) + (f"\nExamples\n--------\n{textwrap.dedent(example).strip()}\n" if example else "")
    return run


def _to_limits(limits: Mapping[str, Any] | Sequence[str]) -> dict[str, Limit]:
    if not isinstance(limits, Mapping):
        return parse_limits([limits] if isinstance(limits, str) else limits)
    return {name: limit if isinstance(limit, Limit) else Limit(**limit) for name, limit in limits.items()}


def _drop_stored_identity(recipe: Recipe) -> Recipe:
    if names := [name for name in IDENTITY_FIELDS if getattr(recipe.sample, name)]:
        options = ", ".join(f"--{name}" for name in names)
        logging.getLogger("nital").warning(
            "A recipe is a procedure, so its %s were not used. Give %s for this run.", ", ".join(names), options
        )
    return recipe.drop_identity()
