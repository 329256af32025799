"""The analyses by kind. A shipped one is a package under `nital.analyses`, and is imported on first use."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from nital.errors import NitalError

if TYPE_CHECKING:
    from nital.runs.definition import AnalysisDefinition

LABEL_PREFIX = "measure-"
"""Of the kinds that measure label images. Each is defined in the package of its plain kind."""
LABEL_KINDS = "measure-phases", "measure-grains"

_PACKAGE = "nital.analyses"
_DISPLAY_ORDER = (
    "phases",
    "grains",
    "grade",
    "iron",
    "porosity",
    "inclusions",
    "particles",
    "layers",
    "decarb",
    "dendrites",
    "hardness",
    "dimensions",
    "weld",
    "counts",
)

DEFINITIONS: dict[str, type[AnalysisDefinition]] = {}


def register_definition(definition: type[AnalysisDefinition]) -> None:
    DEFINITIONS[definition.kind] = definition


def list_kinds() -> list[str]:
    """The kinds of analysis that read micrographs. No definition is imported."""
    kinds = dict.fromkeys([*_DISPLAY_ORDER, *_list_packages(), *DEFINITIONS])
    return [kind for kind in kinds if kind not in LABEL_KINDS and (kind in DEFINITIONS or kind in _list_packages())]


def get_summary(kind: str) -> str:
    """One line about the analysis, without importing a shipped definition."""
    is_shipped = kind in _list_packages()
    return (importlib.import_module(f"{_PACKAGE}.{kind}") if is_shipped else DEFINITIONS[kind]).__doc__ or ""


def get_definition(kind: object) -> type[AnalysisDefinition]:
    if isinstance(kind, str):
        if kind not in DEFINITIONS and (package := kind.removeprefix(LABEL_PREFIX)) in _list_packages():
            importlib.import_module(f"{_PACKAGE}.{package}.definition")
        if kind in DEFINITIONS:
            return DEFINITIONS[kind]
    raise NitalError(f"kind: expected one of {', '.join([*list_kinds(), *LABEL_KINDS])}, found {kind!r}")


def _list_packages() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__) if module.ispkg]
