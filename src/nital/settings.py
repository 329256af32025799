"""Base classes of validated settings and stored records, and one-line descriptions of their errors."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from nital.errors import NitalError


class Settings(BaseModel):
    """Frozen options that refuse unknown names, with a `NitalError` for bad values."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise NitalError(describe_error(error)) from None

    def copy_with(self, /, **changes: Any) -> Self:
        """A copy with these values, checked like any others."""
        return type(self)(**dict(self) | changes)


class Record(BaseModel):
    """A frozen part of a stored result."""

    model_config = ConfigDict(frozen=True, defer_build=True)


def describe_error(error: BaseException) -> str:
    """One line that names the cause."""
    if isinstance(error, ValidationError):
        return "; ".join(_describe_entry(entry) for entry in error.errors(include_url=False))
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def _describe_entry(entry: Any) -> str:
    name = ".".join(map(str, entry["loc"]))
    if entry["type"] == "value_error":
        problem = str(entry["ctx"]["error"])
    elif entry["type"] == "extra_forbidden":
        problem = "there is no setting of this name"
    elif entry["type"] == "missing":
        problem = "this setting is required"
    else:
        problem = f"{entry['msg']}, found {entry['input']!r}"
    return f"{name}: {problem}" if name else problem
