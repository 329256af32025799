"""A project's saved recipes, each beside the models that it names."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from nital.errors import NitalError
from nital.io.names import check_file_name
from nital.project.catalog import read_file_status
from nital.project.manual import MANUAL_KINDS
from nital.project.options import format_name
from nital.project.records import ProjectSettings
from nital.results.limits import Limit
from nital.runs.recipe import Recipe, is_path_option, load_recipes
from nital.text import format_name_list

RECIPES_DIRECTORY_NAME = "recipes"
RECIPE_SUFFIXES = (".toml", ".nital")


def list_files(directory: Path, suffix: str) -> list[Path]:
    return sorted(directory.glob(f"[!.]*{suffix}"), key=lambda path: path.name.casefold())


def attach_models(recipe: Recipe, models: Mapping[str, Any], paths: Mapping[str, Path]) -> Recipe:
    """Save each of `models` at its entry in `paths`, and return the recipe that names them. Both are by option."""
    for option, model in models.items():
        if not paths[option].exists():
            model.save(paths[option])
    return recipe.copy_with(**{option: paths[option] for option in models})


def load_project_recipes(directory: Path, name: str) -> list[Recipe]:
    """A recipe that came through the browser may name only the files beside it."""
    recipes = load_recipes(directory / f"{check_file_name(name)}.toml")
    for path in (path for recipe in recipes for path in recipe.list_paths()):
        if not path.resolve().is_relative_to(directory.resolve()):
            raise NitalError(f"The recipe {name} names a file outside the project. Open it with nital app --recipe.")
        if not path.exists():
            raise NitalError(f"The recipe {name} needs {path.name}. Load that file too.")
    return recipes


def describe_recipe(path: Path, settings: ProjectSettings | None) -> dict[str, Any]:
    """Its name, a line about its content, the names of its files beside it, and its conflicts with `settings`."""
    description = {"name": path.stem, "files": [path.name], "conflicts": [], "pixel_size_um": None, "manual_kinds": []}
    try:
        recipes = _load_cached(path, read_file_status(path))
    except NitalError as error:
        return description | {"description": str(error)}
    kinds = ", ".join(recipe.kind for recipe in recipes).capitalize()
    models = {file.name: None for recipe in recipes for file in recipe.list_paths() if file.parent == path.parent}
    limits = [f"{name} {_format_limit(limit)}" for recipe in recipes for name, limit in recipe.limits.items()]
    return description | {
        "description": f"{kinds}; {format_name_list(limits) or 'no limits'}",
        "files": [path.name, *models],
        "conflicts": list_conflicts(recipes, settings) if settings else [],
        "manual_kinds": [recipe.kind for recipe in recipes if recipe.kind in MANUAL_KINDS],
        "pixel_size_um": recipes[0].reading.pixel_size_um,
    }


def list_conflicts(recipes: Sequence[Recipe], settings: ProjectSettings) -> list[str]:
    """One sentence for each limit and option that is set in the project's panels, and is another in the recipes."""
    conflicts = []
    for recipe in recipes:
        for name, limit in settings.limits.get(recipe.kind, {}).items():
            if (stored := recipe.limits.get(name)) != limit:
                found = _format_limit(stored) if stored else "none"
                conflicts.append(f"The limit on {name} is {_format_limit(limit)} here, and {found} in the recipe.")
        paths = {name for _, name, field in recipe.iter_options() if is_path_option(field)}
        for name, value in settings.options.get(recipe.kind, {}).items():
            if name not in (*paths, "template") and not _has_value(recipe, name, value):
                conflicts.append(f"The option {format_name(name)} is not the recipe's.")
    return conflicts


def _has_value(recipe: Recipe, name: str, value: Any) -> bool:
    try:
        return recipe.merge(**{name: value}).to_dict() == recipe.to_dict()
    except NitalError:
        return False


def _format_limit(limit: Limit) -> str:
    ends = [f"{sign} {end:g}" for sign, end in (("≥", limit.min), ("≤", limit.max)) if end is not None]
    return " and ".join(ends) or f"= {' or '.join(limit.allowed or ())}"


@lru_cache(256)
def _load_cached(path: Path, _status: object) -> list[Recipe]:
    return load_recipes(path)
