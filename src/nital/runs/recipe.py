"""A lab's procedure as one TOML file: the analysis and its options, the scale, exclusions and limits."""

import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self, get_args

import tomli_w
from pydantic import BaseModel, Field

from nital.errors import NitalError
from nital.io.atomic import write_text
from nital.io.options import ReadOptions
from nital.io.tables.delimited import read_text
from nital.results.limits import Limit
from nital.runs.registry import get_definition
from nital.settings import Settings

FERRITE_PEARLITE = "ferrite-pearlite"
"""The name of the built-in phase model, accepted in place of a path."""
IDENTITY_FIELDS = "specimen", "operator", "approver", "notes"

_SCALE_FIELDS = "pixel_size_um", "objective", "scale_bar"


class Sample(Settings):
    """Details for the report. `specimen` puts every field into one specimen of that name."""

    specimen: str | None = None
    material: str | None = None
    etchant: str | None = None
    section: str | None = None
    operator: str | None = None
    approver: str | None = None
    notes: str | None = None


class Recipe(Settings):
    """A procedure: everything about a run but its images, their identity and its output directory.

    `kind` selects the analysis, and the instance is of that analysis's subclass, which adds its options.

    Parameters
    ----------
    kind : str
        Such as "phases" or "grains".
    reading : ReadOptions or dict
        Scale and exclusions.
    limits : dict
        By quantity, such as ``{"G": {"min": 7}}``.
    sample : dict
        `material`, `etchant` and `section`, for the report.
    specimens : path, optional
        A CSV with the columns `image,specimen`.

    Examples
    --------
    >>> nital.Recipe(kind="grains", method="threshold").method
    'threshold'
    """

    format_version: Literal[1] = 1
    kind: str
    specimens: Path | None = None
    reading: ReadOptions = Field(default_factory=ReadOptions)
    limits: dict[str, Limit] = Field(default_factory=dict)
    sample: Sample = Field(default_factory=Sample)

    def __new__(cls, /, **values: Any) -> Any:
        return super().__new__(get_definition(values["kind"]).options_model if "kind" in values else cls)

    @staticmethod
    def load(path: str | Path) -> Recipe:
        """Read a TOML file. Paths in it are relative to its directory."""
        if len(recipes := load_recipes(path)) > 1:
            raise NitalError(f"The recipe {path} holds several analyses. Run it with `nital run --recipe`.")
        return recipes[0]

    def save(self, path: str | Path) -> None:
        """Write the procedure as TOML, without the specimen, operator, approver and notes."""
        write_text(path, self.to_toml(Path(path).parent))

    def to_toml(self, directory: Path | None = None) -> str:
        return tomli_w.dumps(self.drop_identity().to_dict(directory))

    def to_dict(self, directory: Path | None = None) -> dict[str, Any]:
        """What differs from the defaults. Files within `directory` are named relative to it, and others in full."""

        def locate(file: Path) -> Path:
            file = file.resolve()
            return (
                file.relative_to(directory.resolve())
                if directory and file.is_relative_to(directory.resolve())
                else file
            )

        values = self.map_paths(locate).model_dump(mode="json", exclude_defaults=True, exclude_none=True)
        return {"format_version": self.format_version} | values

    def drop_identity(self) -> Self:
        return self.copy_with(sample=self.sample.copy_with(**dict.fromkeys(IDENTITY_FIELDS)))

    def map_paths(self, function: Callable[[Path], Path]) -> Self:
        """A copy with `function` applied to every file that the recipe names."""
        return _map_paths(self, function)

    def list_paths(self) -> list[Path]:
        paths: list[Path] = []
        self.map_paths(lambda path: paths.append(path) or path)  # type: ignore[func-returns-value]
        return paths

    def merge(self, /, **changes: Any) -> Self:
        """A copy with these settings. Tables are merged, None changes nothing, and a new scale replaces the old."""
        values = self.model_dump(exclude_defaults=True)
        for name, change in changes.items():
            if isinstance(change, BaseModel):
                change = change.model_dump(exclude_unset=True)
            if isinstance(change, Mapping):
                table = values.get(name, {})
                if name == "reading" and any(change.get(scale) is not None for scale in _SCALE_FIELDS):
                    table = {key: value for key, value in table.items() if key not in _SCALE_FIELDS}
                change = table | dict(change)
            if change is not None and change != {}:
                values[name] = change
        return type(self)(**values)

    @classmethod
    def iter_options(cls) -> Iterator[tuple[str | None, str, Any]]:
        """The analysis's own options: the table that holds each (or None), its name and its pydantic field."""
        for name, field in cls.model_fields.items():
            if name in Recipe.model_fields:
                continue
            if isinstance(table := field.annotation, type) and issubclass(table, BaseModel):
                yield from ((name, *entry) for entry in table.model_fields.items())
            else:
                yield None, name, field


def load_recipes(path: str | Path) -> list[Recipe]:
    """The analyses in a recipe file: one, or one for each `[[analyses]]` table over the settings that precede them."""
    path = Path(path)
    try:
        values = tomllib.loads(read_text(path))
        tables = values.pop("analyses", [{}])
        if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise NitalError("analyses: expected one [[analyses]] table for each analysis")
        recipes = [
            Recipe(**values | ({"kind": table["kind"]} if "kind" in table else {})).merge(**table) for table in tables
        ]
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise NitalError(f"{path} is not valid TOML: {error}. Write Windows paths in 'single quotes'.") from None
    except NitalError as error:
        raise NitalError(f"Recipe {path}: {error}") from None
    return [recipe.map_paths(lambda file: path.absolute().parent / file) for recipe in recipes]


def save_recipes(path: str | Path, recipes: list[Recipe]) -> None:
    """Write one recipe file that `load_recipes` reads back."""
    tables = [recipe.drop_identity().to_dict(Path(path).parent) for recipe in recipes]
    write_text(path, tomli_w.dumps(tables[0] if len(tables) == 1 else {"analyses": tables}))


def is_path_option(field: Any) -> bool:
    return Path in get_args(field.annotation)


def _map_paths[Model: BaseModel](settings: Model, function: Callable[[Path], Path]) -> Model:
    changes: dict[str, Any] = {}
    for name, value in settings:
        if isinstance(value, BaseModel):
            changes[name] = _map_paths(value, function)
        elif isinstance(value, Path) and str(value) != FERRITE_PEARLITE:
            if "\0" in str(value):
                raise NitalError(f"{name}: a path cannot hold a null character")
            changes[name] = function(value)
    return settings.model_copy(update=changes)
