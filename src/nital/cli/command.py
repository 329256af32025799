"""Turning a plain function into a command.

A command imports the library inside its body, so that `--help` stays quick.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from nital.cli.options import OptionGroup
from nital.cli.terminal import log_to_terminal, print_error, show_progress_bars
from nital.errors import OUT_OF_MEMORY, NitalError, is_out_of_memory

SOME_FAILED = 1
COULD_NOT_START = 2
INTERRUPTED = 130


def wrap_command(function: Callable[..., Any]) -> Callable[..., None]:
    """Expand the option groups of a function, show its progress, and print input errors without a traceback."""
    groups: dict[str, Callable[..., Any]] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(function).parameters.values():
        mark = getattr(parameter.annotation, "__metadata__", [None])[0]
        if isinstance(mark, OptionGroup):
            groups[parameter.name] = mark.build
            parameters += inspect.signature(mark.build).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(function)
    def wrapper(**values: Any) -> None:
        with _exit_on_input_errors(), log_to_terminal(), show_progress_bars():
            for name, build in groups.items():
                values[name] = build(**{key: values.pop(key) for key in inspect.signature(build).parameters})
            function(**values)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    wrapper.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return wrapper


@contextmanager
def _exit_on_input_errors() -> Iterator[None]:
    from pydantic import ValidationError

    from nital.settings import describe_error

    try:
        yield
    except (NitalError, OSError, ValidationError) as error:
        print_error(describe_error(error))
        raise typer.Exit(COULD_NOT_START) from None
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        print_error(OUT_OF_MEMORY)
        raise typer.Exit(COULD_NOT_START) from None
    except KeyboardInterrupt:
        print_error("Interrupted. A run resumes when the same command is given again.")
        raise typer.Exit(INTERRUPTED) from None
