"""`nital app`."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from nital.cli.terminal import print_message

_M_ARENA_MAX = -8  # from malloc.h


def app(
    directory: Annotated[
        Path | None,
        typer.Argument(metavar="[FOLDER]", help="Micrographs to work on. Without it, try samples or drop files."),
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 takes the last one used, or any free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in the default browser.")] = True,
    recipe: Annotated[Path | None, typer.Option(metavar="TOML", help="For operators: offer only this recipe.")] = None,
) -> None:
    """Label, measure and report in the browser."""
    import signal
    import webbrowser

    from nital.app.server import AppServer
    from nital.progress import listening

    _limit_malloc_arenas()
    server = AppServer(directory, port, recipe)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the training files are finished either way
    print_message(f"nital is at {server.address}")
    print_message("Your work is saved as you go. Press Ctrl+C here to stop.")
    if browser:
        threading.Thread(target=webbrowser.open, args=(server.address,), daemon=True).start()
    with suppress(KeyboardInterrupt), listening(None):
        server.run()


def _limit_malloc_arenas() -> None:
    """glibc keeps freed memory apart for each thread, which adds a third to the app's peak on large images."""
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)
