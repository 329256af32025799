"""The command line."""

import atexit
import gc
import glob
import os
import sys


def expand_wildcards(arguments: list[str]) -> list[str]:
    """Windows shells leave `~`, `*` and `?` to the program. Typer's expansion would also take `bar[1]` for `bar1`."""
    expanded = []
    for argument in map(os.path.expanduser, arguments):
        is_pattern = "*" in argument or "?" in argument
        matches = glob.glob(argument.replace("[", "[[]"), recursive=True) if is_pattern else []  # noqa: PTH207
        expanded += sorted(matches) or [argument]
    return expanded


def main() -> None:
    from nital.cli.main import app

    atexit.register(gc.freeze)  # sweeping the libraries' objects on the way out would take a third of a short run
    app(args=expand_wildcards(sys.argv[1:]) if os.name == "nt" else None, prog_name="nital")
