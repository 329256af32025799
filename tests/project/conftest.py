import contextlib
import shutil

import pytest

from nital.project.service import ProjectService
from nital.simulate.datasets import write_simulated


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    root = tmp_path_factory.mktemp("simulated")
    write_simulated("steel", root / "steel", 2, (161, 203), 0)
    write_simulated("aluminium", root / "aluminium", 2, (300, 400), 1)
    return root


@pytest.fixture
def open_service(tmp_path_factory):
    lock_directory = tmp_path_factory.mktemp("locks")
    with contextlib.ExitStack() as stack:
        yield lambda directory: stack.enter_context(contextlib.closing(ProjectService(directory, None, lock_directory)))


@pytest.fixture
def steel(simulated, tmp_path, open_service):
    return open_service(shutil.copytree(simulated / "steel" / "images", tmp_path / "Gefüge 钢"))


@pytest.fixture
def aluminium(simulated, tmp_path, open_service):
    return open_service(shutil.copytree(simulated / "aluminium" / "images", tmp_path / "profiles"))
