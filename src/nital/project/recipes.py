"""A project's saved recipes, each beside the models that it names."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from nital.errors import NitalError
from nital.io.names import check_file_name
from nital.project.catalog import read_file_status
from nital.runs.recipe import Recipe, load_recipes
from nital.text import format_count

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


def describe_recipe(path: Path) -> dict[str, Any]:
    """Its name, a line about its content, and the names of its files in the same directory."""
    return _describe_recipe(path, read_file_status(path))


@lru_cache(256)
def _describe_recipe(path: Path, _status: object) -> dict[str, Any]:
    try:
        recipes = load_recipes(path)
    except NitalError as error:
        return {"name": path.stem, "description": str(error), "files": [path.name]}
    kinds = ", ".join(recipe.kind for recipe in recipes).capitalize()
    models = {file.name: None for recipe in recipes for file in recipe.list_paths() if file.parent == path.parent}
    description = f"{kinds}; {format_count(sum(len(recipe.limits) for recipe in recipes), 'limit')}"
    return {"name": path.stem, "description": description, "files": [path.name, *models]}
