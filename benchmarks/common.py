"""Timing, scoring and printing shared by the benchmarks."""

import importlib.util
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path


def time_best(function, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(str(cell) for cell in row) + " |")
    print(flush=True)


def load_scorer(data, name="score"):
    """The data's own scoring script, which lies beside the data folder."""
    spec = importlib.util.spec_from_file_location(name, Path(data).resolve().parent / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def serve_app(*arguments, **environment):
    """The address and process number of a `nital app`."""
    command = [sys.executable, "-m", "nital", "app", *arguments, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as server:
        try:
            yield server.stdout.readline().split()[-1], server.pid
        finally:
            server.terminate()


def measure_peak_memory_mb(command):
    """Run a command to its end and return its peak resident memory (Linux)."""
    # A child's peak starts at its parent's size, so a small parent is put in between.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", launcher, *map(str, command)])) / 1024
