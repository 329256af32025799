import os
import runpy
from pathlib import Path

import pytest
from hypothesis import settings

from nital.progress import notices

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # idle BLAS threads would spin against the other test process
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
notices.disabled = True  # which test compiles first is a matter of order


@pytest.fixture(scope="session")
def data():
    """The folder of real micrographs, which are not part of the project."""
    folder = Path(os.environ.get("NITAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the real micrographs: set NITAL_DATA to their folder")
    return folder


@pytest.fixture
def spot_analysis():
    """Registers the example analysis for one test, and gives its module's names."""
    from nital.runs.registry import DEFINITIONS

    yield runpy.run_path(str(Path(__file__).parent / "analyses" / "spot_analysis.py"))
    del DEFINITIONS["spots"]


@pytest.fixture(scope="session")
def commands():
    """Every command by its words, such as "grains run"."""
    from typer.main import get_command

    from nital.cli.main import app

    def iter_commands(group, prefix):
        for name in group.list_commands(None):
            command = group.get_command(None, name)
            yield from (
                iter_commands(command, f"{name} ") if hasattr(command, "commands") else [(prefix + name, command)]
            )

    return dict(iter_commands(get_command(app), ""))
