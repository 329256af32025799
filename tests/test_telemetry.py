"""Nothing that nital imports sends or records telemetry. No test here uses a network."""

import functools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import nital

ROOT = Path(__file__).parents[1]
# Records the variable at the moment that ONNX Runtime is imported, and refuses any connection from Python.
PROBE = """
import os, sys
def audit(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print("ORT_DISABLE_TELEMETRY:", os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
    if event in ("socket.connect", "socket.getaddrinfo"):
        os._exit(3)
sys.addaudithook(audit)
"""
COMMAND = "sys.argv = ['nital', 'grains', 'run', 'a.png', '-o', 'out']; import runpy; "
ENTRY_POINTS = {
    "python": "import nital; nital.find_grains('a.png')",
    "command": COMMAND + "runpy.run_module('nital', run_name='__main__')",
    "frozen program": COMMAND + f"runpy.run_path({str(ROOT / 'packaging' / 'launcher.py')!r})",
    "worker": "import pickle; pickle.load(open('task.pickle', 'rb'))()",
}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_onnx_runtime_starts_with_telemetry_off_and_keeps_no_device_id(entry_point, tmp_path):
    Image.fromarray(nital.simulate_aluminium((128, 128)).pixels).save(tmp_path / "a.png")
    (tmp_path / "task.pickle").write_bytes(pickle.dumps(functools.partial(nital.find_grains, "a.png")))
    (home := tmp_path / "home").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    environment |= {"ORT_DISABLE_TELEMETRY": "0", "HOME": str(home), "MPLCONFIGDIR": str(tmp_path / "matplotlib")}
    output = subprocess.check_output(
        [sys.executable, "-c", PROBE + ENTRY_POINTS[entry_point]], cwd=tmp_path, env=environment, text=True
    )
    assert "ORT_DISABLE_TELEMETRY: 1" in output
    assert [path for path in home.rglob("*") if path.is_file() and "fontconfig" not in path.parts] == []


def test_app_gives_nothing_to_opentelemetry(monkeypatch):
    from fastapi import FastAPI

    from nital.app import server

    settings = []
    monkeypatch.setattr(server, "FastAPI", lambda **values: settings.append(values["telemetry"]) or FastAPI(**values))
    server.create_app(None, "token", set())
    assert settings == [{"auto_configure": False, "tracing": False, "metrics": False, "logs": False}]
