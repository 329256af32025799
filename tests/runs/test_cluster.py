"""A real scheduler and two worker processes, all on loopback."""

import json
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import tifffile
from PIL import Image

from nital import limits, run_grains, run_phases
from nital.errors import NitalError
from nital.progress import listening
from nital.runs import mosaic, workers

distributed = pytest.importorskip("distributed", reason='needs the extra "cluster"')

MOSAIC_PIXELS = 100_000


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    def start(program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", "--scheduler-file", file, *arguments]
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        processes.append(subprocess.Popen(command + loopback, stderr=subprocess.DEVNULL, cwd=tmp_path))

    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "3s")  # how long a dead worker is waited for
    file, processes = tmp_path / "scheduler.json", []
    preload = f"import nital.limits; nital.limits.MOSAIC_PIXELS = {MOSAIC_PIXELS}"
    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny", "--preload", preload)
        deadline = time.monotonic() + 120
        while not (file.exists() and file.read_bytes().endswith(b"}")) and time.monotonic() < deadline:
            time.sleep(0.1)
        address = json.loads(file.read_bytes())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield SimpleNamespace(address=address, workers=processes[1:], client=client)
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_the_cluster_s_results_equal_the_local_ones_though_a_worker_is_killed(
    cluster, etched, pore_folder, pore_model, tmp_path, monkeypatch, outputs
):
    def kill_a_worker_midway(task, done, total):
        if (task, done) == ("Tiles", 2):
            cluster.workers[0].kill()

    monkeypatch.setattr(limits, "MOSAIC_PIXELS", MOSAIC_PIXELS)
    monkeypatch.setattr(mosaic, "TILE_PX", 192)
    tifffile.imwrite(pore_folder / "A/mosaic.tif", etched(9, (500, 600)), tile=(128, 128))
    Image.fromarray(etched(1)).save(pore_folder / "grains.png")
    (pore_folder / "broken.png").write_bytes(b"broken")
    runs = {
        "grains": lambda out, **options: run_grains(pore_folder, out, pixel_size_um=1, **options),
        "phases": lambda out, **options: run_phases(pore_folder, pore_model, out, **options),
    }
    for name, run in runs.items():
        with listening(kill_a_worker_midway):
            result = run(tmp_path / f"{name}-cluster", scheduler=cluster.address)
        assert len(result.images) == 5 and result.images[2].variation
        assert result == run(tmp_path / name)
        assert outputs(tmp_path / f"{name}-cluster") == outputs(tmp_path / name)
    assert len(cluster.client.nthreads()) == 1


def test_a_missing_scheduler_is_told_before_anything_is_written(pore_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unused, pytest.raises(NitalError, match="No Dask scheduler answers"):
        unused.bind(("127.0.0.1", 0))
        run_grains(pore_folder, tmp_path / "out", scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}")
    assert not (tmp_path / "out").exists()
