"""An analysis's options in a project: the form that shows them, and the recipe that they make."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from nital.errors import NitalError
from nital.io.names import check_file_name
from nital.learning.model_names import TITLES
from nital.project.records import PROJECT_MODEL, ProjectSettings
from nital.runs.recipe import FERRITE_PEARLITE, Recipe, is_path_option
from nital.runs.registry import get_definition
from nital.runs.roles import RoleAnalysis
from nital.segmentation.glcm.options import ClassifierName
from nital.settings import Record

TRAINED_KINDS = "phases", "grade"

_UNITS = {"um": "µm", "um2": "µm²", "mm": "mm", "mm2": "mm²", "px": "px", "percent": "%", "deg": "°", "degrees": "°"}
_READING_OPTIONS = {"keep_mount": "Also measure what looks like mount or annotation."}
_PHASE_PRESET_LABELS = {"grains": "Grains of one phase", "counts": "Fill in the grid with"}
_PRIMARY_OPTIONS = {("weld", "joint"), ("counts", "method"), ("counts", "blind"), ("hardness", "test")}
_PHASE_METHODS = {
    "hybrid": "Texture and colour (hybrid)",
    "glcm": "Co-occurrence texture (GLCM)",
    "threshold": "Grey level (threshold)",
    "finetune": "Fine-tuned network (slow)",
}

type Choices = list[tuple[Any, str]]


class OptionField(Record):
    """One control of the form. `path` locates its value in `ProjectSettings`, and `choices` are values with labels.

    Each choice of a "preset" sets several options of the table at `path` together.
    """

    path: tuple[str, ...]
    label: str
    description: str = ""
    type: Literal["boolean", "choice", "preset", "number", "text"] = "choice"
    is_list: bool = False
    is_primary: bool = False
    choices: Choices = []  # noqa: RUF012
    default: Any = None


def format_name(name: str) -> str:
    """An option's or a column's name as a label.

    >>> format_name("min_area_um2")
    'Min area, µm²'
    """
    stem, _, suffix = name.rpartition("_")
    label = f"{stem}, {_UNITS[suffix]}" if stem and suffix in _UNITS else name
    return label[0].upper() + label[1:].replace("_", " ")


def replace_option_names(text: str) -> str:
    """A message with the labels of the form in place of command-line options.

    >>> replace_option_names("--keep-mount switches this off.")
    '“Keep mount” switches this off.'
    """
    return re.sub(r"--([a-z][\w-]+)", lambda match: f"“{format_name(match[1].replace('-', '_'))}”", text)


def is_trained_here(settings: ProjectSettings, kind: str) -> bool:
    return kind in TRAINED_KINDS and not settings.options.get(kind, {}).get("model")


def list_trained_models(settings: ProjectSettings, kind: str) -> dict[str, str]:
    """By option name, the analysis whose model, trained in this project, that option takes."""
    options = settings.options.get(kind, {})
    names = [name for name in _list_path_options(kind) if options.get(name) == PROJECT_MODEL]
    return dict.fromkeys(names, "phases") | ({"model": kind} if is_trained_here(settings, kind) else {})


def build_recipe(settings: ProjectSettings, kind: str, models_directory: Path) -> Recipe:
    """Without limits, and without the models of `list_trained_models`. Other models lie in `models_directory`."""
    options = dict(settings.options.get(kind, {}))
    unknown = (options.keys() - {"reading"}) & Recipe.model_fields.keys()
    if unknown := unknown | dict(options.get("reading") or {}).keys() - _READING_OPTIONS.keys():
        raise NitalError(f"{', '.join(unknown)} is not an option of {kind}.")
    for name in _list_path_options(kind):
        if options.get(name) == PROJECT_MODEL:
            del options[name]
        elif options.get(name) not in (None, FERRITE_PEARLITE):
            options[name] = models_directory / check_file_name(str(options[name]))
    if kind == "grains":
        options["method"] = settings.grain_method
        options.pop("model" if settings.grain_method == "threshold" else "threshold", None)
    return Recipe(kind=kind, **{name: value for name, value in options.items() if value != {}})


def describe_options(settings: ProjectSettings, kind: str, model_names: list[str]) -> list[OptionField]:
    """The fields of the definition's options model, and those for training. `model_names` are the files on offer."""
    fields = [_describe_phase_presets(settings, kind)] if kind in _PHASE_PRESET_LABELS else []
    for field in _describe_definition_options(kind):
        name = field.path[2]
        if (
            kind in _PHASE_PRESET_LABELS and name in ("phase", "phase_model") and not model_names
        ) or name == "template":
            continue
        if (kind, name) in _PRIMARY_OPTIONS:
            field = field.model_copy(update={"is_primary": True})
        if name in _list_path_options(kind):
            if not name.endswith("model"):  # the page has tools in place of files of points or drawings
                continue
            is_phase_model = name == "phase_model" or kind == "phases"
            choices: Choices = [(None, "Trained in this project" if kind in TRAINED_KINDS else "Default")]
            choices += [(PROJECT_MODEL, "Trained under Phases")] * (name == "phase_model")
            choices += [(FERRITE_PEARLITE, f"Built-in {FERRITE_PEARLITE}")] * is_phase_model
            choices += [(model_name, model_name) for model_name in model_names]
            if len(choices) > 1:
                changes = {"type": "choice", "choices": choices, "default": None, "is_primary": kind in TRAINED_KINDS}
                fields.append(field.model_copy(update=changes))
        elif kind != "grains" or not (name == "method" or (name == "threshold" and settings.grain_method != name)):
            fields.append(field)
    fields += _describe_training_options(settings, kind)
    if get_definition(kind).excludes_mount or issubclass(get_definition(kind), RoleAnalysis):
        fields += [
            OptionField(
                path=("options", kind, "reading", name),
                label=format_name(name),
                description=description,
                type="boolean",
                default=False,
            )
            for name, description in _READING_OPTIONS.items()
        ]
    return fields


def _describe_phase_presets(settings: ProjectSettings, kind: str) -> OptionField:
    choices: Choices = [({"phase_model": None, "phase": None}, "None chosen")]
    choices += [
        ({"phase_model": FERRITE_PEARLITE, "phase": name}, f"{name} (built-in model)")
        for name in ("ferrite", "pearlite")
    ]
    choices += [
        ({"phase_model": PROJECT_MODEL, "phase": name}, f"{name} (painted under Phases)")
        for name in settings.class_names
    ]
    return OptionField(
        path=("options", kind), label=_PHASE_PRESET_LABELS[kind], type="preset", choices=choices, is_primary=True
    )


def _describe_training_options(settings: ProjectSettings, kind: str) -> Iterator[OptionField]:
    def describe(name: str, label: str, titles: dict[Any, str]) -> OptionField:
        return OptionField(
            path=(name,),
            label=label,
            choices=list(titles.items()),
            default=next(iter(titles)),
            is_primary=kind == "phases",
        )

    is_trained = is_trained_here(settings, kind)
    if kind == "phases" and is_trained:
        methods = {name: title for name, title in _PHASE_METHODS.items() if name != "finetune" or _has_torch()}
        yield describe("phase_method", "Method", methods)
        if settings.phase_method == "glcm":
            classifiers = {None: "Best on held-out labels"} | {name: name for name in get_args(ClassifierName)}
            yield describe("glcm_classifier", "Classifier", classifiers)
    if kind == "grade" and is_trained:
        yield describe("grade_classifier", "Classifier", {None: "Automatic", **TITLES})
    if kind == "grains" or (kind == "grade" and is_trained):
        titles = {"learned": "Boundary network", "threshold": "Adaptive threshold"}
        yield describe("grain_method", "Grains are found by", titles)


@cache
def _has_torch() -> bool:
    return find_spec("torch") is not None


def _list_path_options(kind: str) -> list[str]:
    return _find_path_options(get_definition(kind).options_model)


@cache
def _find_path_options(options_model: type[Recipe]) -> list[str]:
    return [name for table, name, field in options_model.iter_options() if table is None and is_path_option(field)]


def _describe_definition_options(kind: str) -> list[OptionField]:
    return _describe_model(kind, get_definition(kind).options_model)


@cache
def _describe_model(kind: str, options_model: type[Recipe]) -> list[OptionField]:
    return [
        _describe_field(("options", kind, *filter(None, [table]), name), field)
        for table, name, field in options_model.iter_options()
        if table is None or not is_path_option(field)
    ]


def _describe_field(path: tuple[str, ...], field: FieldInfo) -> OptionField:
    adapter: TypeAdapter[Any] = TypeAdapter(field.annotation)  # type: ignore[arg-type]
    root = adapter.json_schema()

    def resolve(schema: dict[str, Any]) -> dict[str, Any]:
        if "$ref" in schema:
            return resolve(root["$defs"][schema["$ref"].rpartition("/")[2]])
        variants = [resolve(variant) for variant in schema.get("anyOf", ()) if variant.get("type") != "null"]
        return schema if not variants else variants[0] if len(variants) == 1 else {"type": "string"}

    schema = resolve(root)
    is_list = schema.get("type") == "array"
    schema = resolve(schema.get("items") or schema.get("prefixItems", [{}])[0]) if is_list else schema
    default = (
        None if field.is_required() else adapter.dump_python(field.get_default(call_default_factory=True), mode="json")
    )
    values = [True, False] if schema.get("type") == "boolean" and default is None else schema.get("enum", [])
    choices: Choices = [
        (value, {True: "yes", False: "no"}[value] if isinstance(value, bool) else str(value)) for value in values
    ]
    control = {"boolean": "boolean", "number": "number", "integer": "number"}.get(schema.get("type", ""), "text")
    return OptionField(
        path=path,
        label=field.title or format_name(path[-1]),
        description=replace_option_names(field.description or ""),
        type="choice" if choices and not is_list else control,  # type: ignore[arg-type]
        is_list=is_list,
        choices=[(None, "Automatic")] * (default is None) + choices if choices else [],
        default=default,
    )
