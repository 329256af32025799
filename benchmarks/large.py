"""Mosaics, long batches, a cluster and kills, all on simulated images (Linux).

Usage: large.py [mosaic] [agreement] [batch] [kills] [options]. At the default sizes, `mosaic` takes many minutes.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import tifffile
from common import measure_peak_memory_mb, print_table
from PIL import Image

JOBS = {"phases": "steel", "grains": "aluminium", "grade": "aluminium"}
SMALL = 1500, 2000


def build_command(*arguments, mosaic_from_px=None, tile_px=None):
    """A command line, optionally with the mosaic limit lowered and smaller tiles."""
    setup = f"import nital.limits as m; m.MOSAIC_PIXELS = {mosaic_from_px};" if mosaic_from_px else ""
    setup += f"import nital.runs.mosaic as m; m.TILE_PX = {tile_px}; m.MAX_TILE_FACTOR = 1;" if tile_px else ""
    return [sys.executable, "-c", f"{setup}from nital.cli import main; main()", *map(str, arguments)]


def run_quietly(command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def measure_command(command):
    start = time.perf_counter()
    memory_mb = measure_peak_memory_mb(command)
    return time.perf_counter() - start, memory_mb


class Bench:
    """Simulated fields and the models trained on them, made when first needed."""

    def __init__(self, directory):
        self.directory = directory

    def simulate_fields(self, material):
        directory = self.directory / material
        if not directory.exists():
            run_quietly(build_command("simulate", material, "-o", directory, "--count", 4))
        return directory

    def run(self, job, images, output, *more, **sizes):
        model = self.directory / f"{job}.nital"
        if job != "grains" and not model.exists():
            data = self.simulate_fields(JOBS[job])
            run_quietly(build_command(job, "train", data / "images", "--points", data / "points.csv", "-o", model))
        models = [] if job == "grains" else ["--model", model]
        options = ["--pixel-size", 0.5, "--keep-bars", "-o", self.directory / output, *models, *more]
        return build_command(job, "run", images, *options, **sizes)

    def write_mosaic(self, job, shape, name, offset=0):
        """A tiled TIFF of any size: one simulated field, mirrored again and again."""
        field = np.asarray(Image.open(min((self.simulate_fields(JOBS[job]) / "images").iterdir())))
        mirrored = np.pad(field, [(0, field.shape[0]), (0, field.shape[1]), (0, 0)][: field.ndim], "symmetric")
        steps = np.arange(256) + offset
        tiles = (
            mirrored.take(top + steps, 0, mode="wrap").take(left + steps, 1, mode="wrap")
            for top in range(0, shape[0], 256)
            for left in range(0, shape[1], 256)
        )
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        tifffile.imwrite(
            path, tiles, shape=(*shape, *field.shape[2:]), dtype=field.dtype, tile=(256, 256), bigtiff=True
        )
        return path

    def write_batch(self, job, shape, count, name):
        shutil.rmtree(self.directory / name, ignore_errors=True)
        for number in range(count):
            self.write_mosaic(job, shape, f"{name}/{number}.tif", offset=37 * number)
        return self.directory / name

    def read_results(self, output):
        return json.loads((self.directory / output / "results.json").read_bytes())


def report_mosaic(bench, arguments):
    """Speeds leave out start-up, which is timed on one tiny image."""
    rows, side = [], arguments.side
    for job in arguments.jobs:
        tiny = bench.run(job, bench.write_mosaic(job, (256, 256), "tiny.tif"), "out", "--overwrite")
        start_up = min(measure_command(tiny)[0] for _ in range(2))
        small = bench.write_batch(job, SMALL, arguments.small_images, "small")
        small_speed = (
            arguments.small_images
            * np.prod(SMALL)
            / (measure_command(bench.run(job, small, "out", "--overwrite"))[0] - start_up)
        )
        lowered = {"mosaic_from_px": side**2 - 1, "tile_px": arguments.tile}
        seconds, memory_mb = measure_command(
            bench.run(job, bench.write_mosaic(job, (side, side), "mosaic.tif"), "out", "--overwrite", **lowered)
        )
        speed = side**2 / (seconds - start_up)
        rows.append(
            [
                job,
                f"{seconds:.0f}",
                f"{memory_mb:.0f}",
                f"{speed / 1e6:.1f}",
                f"{small_speed / 1e6:.1f}",
                f"{speed / small_speed:.0%}",
            ]
        )
    print_table([f"{side**2 / 1e9:.3g} Gpx", "seconds", "peak MB", "Mpx/s", "Mpx/s on 3 Mpx images", "ratio"], rows)


def report_agreement(bench, arguments):
    from distributed import LocalCluster

    rows, side = [], arguments.agreement_side
    lowered = {"mosaic_from_px": side**2 - 1, "tile_px": arguments.tile}
    preload = f"import nital.limits as m; m.MOSAIC_PIXELS = {side**2 - 1}"
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, preload=[preload], **loopback) as cluster:
        for job in arguments.jobs:
            images = bench.write_batch(job, (500, 600), 2, "mixed")
            bench.write_mosaic(job, (side, side), "mixed/mosaic.tif")
            run_quietly(bench.run(job, images, "whole", "--overwrite"))
            run_quietly(bench.run(job, images, "tiled", "--overwrite", **lowered))
            run_quietly(
                bench.run(job, images, "cluster", "--overwrite", "--scheduler", cluster.scheduler_address, **lowered)
            )
            if job == "phases":
                whole, tiled = (
                    tifffile.imread(bench.directory / run / "labels/mosaic.tif") for run in ("whole", "tiled")
                )
                found = f"{(whole == tiled).mean():.4%} of pixels agree"
            else:
                whole, tiled = (bench.read_results(run)["images"][-1]["grain_count"] for run in ("whole", "tiled"))
                found = f"{tiled} grains against {whole} ({tiled / whole - 1:+.3%})"
            rows.append(
                [
                    job,
                    found,
                    "equal"
                    if read_outputs(bench.directory / "cluster") == read_outputs(bench.directory / "tiled")
                    else "DIFFERENT",
                ]
            )
    print_table([f"{side} px square", "tiled against whole", "cluster against local"], rows)


def report_batch(bench, arguments):
    rows, first = [], None
    for count in arguments.images // 10, arguments.images:
        seconds, memory_mb = measure_command(
            bench.run("grains", bench.write_batch("grains", (480, 640), count, "many"), f"many{count}", "--overwrite")
        )
        first = first or seconds
        report_mb = (bench.directory / f"many{count}/report.html").stat().st_size / 1e6
        rows.append([count, f"{seconds:.1f}", f"{seconds / first:.1f}", f"{memory_mb:.0f}", f"{report_mb:.1f}"])
    print_table(["grain images, 640 x 480", "seconds", "ratio", "peak MB", "report, MB"], rows)


def read_outputs(directory):
    """What a user sees, without the two files that hold the time, which are only checked for being whole."""
    found = {}
    for path in directory.rglob("*"):
        name = path.relative_to(directory).as_posix()
        if path.is_file() and "/." not in f"/{name}":
            data = path.read_bytes()
            found[name] = {".html": data.endswith(b"</html>"), ".xlsx": zipfile.is_zipfile(path)}.get(path.suffix, data)
    return found


def report_kills(bench, arguments):
    """Each kill falls between the claiming of the directory and the end of the run, a small mosaic included."""
    images, out = bench.write_batch("grains", (300, 400), 5, "few"), bench.directory / "killed"
    bench.write_mosaic("grains", (700, 700), "few/mosaic.tif")
    command = bench.run("grains", images, out.name, mosaic_from_px=200_000, tile_px=384)

    def start_run():
        shutil.rmtree(out, ignore_errors=True)
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while not out.exists() and process.poll() is None:
            time.sleep(0.002)
        return process, time.time()

    for _ in range(2):  # the first run may compile
        process, start = start_run()
        assert process.wait() == 0
    seconds, expected = (out / "results.json").stat().st_mtime - start, read_outputs(out)
    rng, interrupted, corrupt, equal = random.Random(0), 0, 0, 0
    while interrupted < arguments.kills:
        process, _ = start_run()
        time.sleep(rng.uniform(0, seconds))
        process.kill()
        process.wait()
        if not (out / "results.json").exists():
            interrupted += 1
            corrupt += sum(data != expected[name] for name, data in read_outputs(out).items())
            run_quietly(command)
            equal += read_outputs(out) == expected
    print_table(
        ["kills", "corrupt files", "resumed runs equal to the uninterrupted one"], [[interrupted, corrupt, equal]]
    )


if __name__ == "__main__":
    parts = {"mosaic": report_mosaic, "batch": report_batch, "kills": report_kills, "agreement": report_agreement}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="all of them if none is named")
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--side", type=int, default=32_000, help="of the mosaic, in pixels")
    parser.add_argument("--agreement-side", type=int, default=7000, help="of the image that is run whole and tiled")
    parser.add_argument("--tile", type=int, help="in place of nital's own tile size")
    parser.add_argument("--small-images", type=int, default=8)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--work", type=Path, help="a directory that keeps the models between calls; needs 5 GB")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as temporary:
        for name, part in parts.items():
            if name in (arguments.parts or parts):
                part(Bench(arguments.work or Path(temporary)), arguments)
