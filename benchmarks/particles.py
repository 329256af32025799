"""Cast iron, porosity and inclusions against a scikit-image script, on simulated images.

python benchmarks/particles.py [accuracy] [cameras] [etched] [speed] [memory] [--megapixels N ...]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import tifffile
from skimage import filters, measure

import nital
from nital.analyses.inclusions.severity import compute_continuous_severity
from nital.runs.api import run_analysis
from nital.simulate.camera import vary_camera
from nital.simulate.particles import simulate_inclusions, simulate_iron, simulate_porosity

SIMULATORS = {"iron": simulate_iron, "porosity": simulate_porosity, "inclusions": simulate_inclusions}
CONDITIONS = {
    "even light": {"unevenness": 0},
    "uneven light": {"unevenness": 0.2},
    "uneven light and mount": {"unevenness": 0.2, "mount_share": 0.15},
}
KEYS = {"iron": ["graphite_percent", "nodules_per_mm2"], "porosity": ["porosity_percent"], "inclusions": list("ACD")}
SEEDS = range(7200, 7220)
ETCHED_KEYS = "graphite_percent", "pearlite_percent"


def run_script(kind: str, pixels: np.ndarray) -> dict[str, float]:
    """Otsu's threshold and `regionprops`, at 1 µm per pixel."""
    smooth = filters.gaussian(pixels, 0.6, preserve_range=True)
    mask = smooth < filters.threshold_otsu(smooth)
    regions = [one for one in measure.regionprops(measure.label(mask), smooth) if one.area >= 4]
    areas, lengths, tones = np.array([(one.area, one.feret_diameter_max, one.intensity_min) for one in regions]).T
    if kind == "porosity":
        return {"porosity_percent": 100 * mask.mean(), "largest_pore_um": lengths.max()}
    if kind == "iron":
        is_nodule = (lengths >= 10) & (4 * areas / (np.pi * lengths**2) >= 0.6)
        return {"graphite_percent": 100 * mask.mean(), "nodules_per_mm2": 1e6 * is_nodule.sum() / mask.size}
    is_elongated, is_grey = lengths**2 > 3 * areas, tones > 0.42 * np.median(smooth)
    centres = np.array([one.centroid for one in regions])[~is_elongated]
    is_near = (np.abs(centres[:, None] - centres) < (15, 45)).all(2)
    totals = lengths[is_elongated & is_grey].sum(), lengths[is_elongated & ~is_grey].sum(), (is_near.sum(1) == 1).sum()
    return {name: compute_continuous_severity("ABCD".index(name), one) for name, one in zip("ACD", totals, strict=True)}


def run_nital(kind: str, pixels: np.ndarray) -> dict[str, float]:
    field = run_analysis(kind, pixels, pixel_size_um=1).images[0]
    if field.cause:
        return dict.fromkeys(KEYS[kind], 0)  # a refusal counts as an error of 100%
    if kind == "inclusions":
        return {name: field.continuous_severities[f"{name} thin"] for name in "ACD"}
    return {key: getattr(field, key) or 0 for key in KEYS[kind]}


def compare_accuracy() -> None:
    print("Mean relative error, 6 images each")
    for kind, simulate in SIMULATORS.items():
        for condition, options in CONDITIONS.items():
            errors = []
            for seed in SEEDS[:6]:
                image = simulate(seed=seed, **options)
                truth = [image.truth[key] for key in KEYS[kind]]
                if kind == "inclusions":
                    truth = [compute_continuous_severity("ABCD".index(key), image.truth[key]) for key in KEYS[kind]]
                results = run_nital(kind, image.pixels), run_script(kind, image.pixels)
                errors.append([[one[key] for key in KEYS[kind]] for one in results] / np.array(truth) - 1)
            ours, script = np.abs(errors).mean((0, 2))
            print(f"{kind:11} {condition:23} nital {ours:6.1%}   script {script:6.1%}", flush=True)


def compare_cameras() -> None:
    print("Under varied cameras, 20 images each: refused; inside the interval; mean relative error, and the script's")
    for kind, options in [
        ("iron", {}),
        ("iron", {"form": "flake"}),
        ("iron", {"form": "vermicular"}),
        ("iron", {"pearlite_percent": 40}),
        ("porosity", {}),
    ]:
        rows, key = [], KEYS[kind][0]
        for seed in SEEDS:
            image = SIMULATORS[kind]((600, 800), seed=seed, **options)
            pixels, zoom = vary_camera(image.pixels, seed)
            estimate = run_analysis(kind, pixels, pixel_size_um=1 / zoom).images[0].estimates.get(key)
            if estimate and estimate.interval:
                truth, script = image.truth[key], run_script(kind, cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))[key]
                low, high = estimate.interval
                rows.append([low <= truth <= high, abs(estimate.value / truth - 1), abs(script / truth - 1)])
        covered, ours, script = np.mean(rows, 0) * (len(rows), 1, 1)
        print(
            f"{kind:9} {options!s:26} {len(SEEDS) - len(rows)}   {covered:.0f}   {ours:.1%}   {script:.1%}", flush=True
        )


def measure_etched_iron() -> None:
    print("Etched iron by form and pearlite, 4 images each: how many get numbers, form and pearlite; largest errors")
    for form, pearlite_percent in product(("spheroidal", "vermicular", "flake"), (0, 30, 70, 90, 100)):
        rows = []
        for seed in SEEDS[:4]:
            image = simulate_iron((600, 800), form=form, pearlite_percent=pearlite_percent, seed=seed)
            field = run_analysis("iron", image.pixels, pixel_size_um=1).images[0]
            if not field.cause:
                errors = [abs(np.array(getattr(field, key), float) - image.truth[key]) for key in ETCHED_KEYS]
                rows.append([field.graphite_form == form, *errors])
        graphite, pearlite = np.fmax.reduce(rows)[1:] if rows else (np.nan, np.nan)
        counts = f"{len(rows)} {sum(row[0] for row in rows)} {sum(np.isfinite(row[2]) for row in rows)}"
        print(f"{form:11} {pearlite_percent:3}%   {counts}   graphite {graphite:.1f}   pearlite {pearlite:.1f}")


def compare_speed() -> None:
    print("CPU seconds per added 1920 x 1440 image in memory")
    for kind, simulate in SIMULATORS.items():
        images = [simulate((1440, 1920), seed=seed).pixels for seed in range(5)]
        run_nital(kind, images[0]), run_script(kind, images[0])
        times = [time.process_time()]
        run_analysis(kind, images[:1], pixel_size_um=1)
        times.append(time.process_time())
        run_analysis(kind, images, pixel_size_um=1)
        times.append(time.process_time())
        for image in images:
            run_script(kind, image)
        first, batch, script = np.diff([*times, time.process_time()])
        ours, script = (batch - first) / (len(images) - 1), script / len(images)
        print(f"{kind:11} nital {ours:.3f}   script {script:.3f}   ratio {script / ours:.1f}", flush=True)


def measure_memory(megapixels: list[int]) -> None:
    print("Peak memory of the command on a tiled TIFF")
    for kind, simulate in SIMULATORS.items():
        tile = simulate((1024, 1024), unevenness=0, **({"scratch_count": 0} if kind == "porosity" else {})).pixels
        for size in megapixels:
            count = round(1000 * size**0.5 / 1024)
            with tempfile.TemporaryDirectory() as directory:
                path, shape = Path(directory, "mosaic.tif"), (1024 * count,) * 2
                tifffile.imwrite(path, (tile for _ in range(count**2)), shape=shape, dtype="u1", tile=tile.shape)
                start = time.perf_counter()
                command = [sys.executable, __file__, "--child", kind, str(path)]
                output = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
                print(f"{kind:11} {size:5} Mpx   {output}   {time.perf_counter() - start:.0f} s", flush=True)


def run_child(kind: str, path: str) -> None:
    result: nital.RunResult = run_analysis(kind, path, Path(path).with_name("results"), pixel_size_um=1)
    if result.failed or result.images[0].cause:
        sys.exit(str(result.failed or result.images[0].cause))
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["accuracy", "etched", "speed"])
    parser.add_argument("--megapixels", nargs="+", type=int, default=[150, 1000])
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        run_child(*arguments.child)
    else:
        parts = {
            "accuracy": compare_accuracy,
            "cameras": compare_cameras,
            "etched": measure_etched_iron,
            "speed": compare_speed,
            "memory": lambda: measure_memory(arguments.megapixels),
        }
        for part in arguments.parts:
            parts[part]()
