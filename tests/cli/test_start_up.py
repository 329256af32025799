import os
import subprocess
import sys

from nital.kernels import COMPILING


def test_compiling_is_announced_and_happens_once(tmp_path):
    command = [sys.executable, "-m", "nital", "simulate", "steel", "--count", "1", "--size", "64x64", "-o", tmp_path]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    runs = [subprocess.run(command, capture_output=True, text=True, env=environment, check=True) for _ in range(2)]
    assert [run.stderr.splitlines() for run in runs] == [[COMPILING], []]
