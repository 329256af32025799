"""The command line."""

import atexit
import gc


def main() -> None:
    from nital.cli.main import app

    atexit.register(gc.freeze)  # sweeping the libraries' objects on the way out would take a third of a short run
    app(prog_name="nital")
