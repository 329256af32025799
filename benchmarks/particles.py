"""Cast iron, porosity and inclusions against a scikit-image script, on simulated and on real images.

python benchmarks/particles.py [accuracy] [cameras] [etched] [speed] [memory] [--megapixels N ...]
python benchmarks/particles.py real stability --data DIRECTORY
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import tifffile
from skimage import filters, measure

import nital
from nital.analyses.inclusions.severity import compute_continuous_severity
from nital.runs.api import run_analysis
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment
from nital.simulate.camera import vary_camera
from nital.simulate.particles import simulate_inclusions, simulate_iron, simulate_porosity

SIMULATORS = {"iron": simulate_iron, "porosity": simulate_porosity, "inclusions": simulate_inclusions}
CONDITIONS = {
    "even light": {"unevenness": 0},
    "uneven light": {"unevenness": 0.2},
    "uneven light and mount": {"unevenness": 0.2, "mount_share": 0.15},
}
KEYS = {"iron": ["graphite_percent", "nodules_per_mm2"], "porosity": ["porosity_percent"], "inclusions": list("ACD")}
VARIATIONS = "mirror", "turn", "gamma 0.7", "gamma 1.4", "size 0.7", "size 2", "JPEG 70"
SEEDS = range(7000, 7020)
PORE_CLICKS = {
    "pores/archaeological-section-in-mount.jpg": {
        "pore": [(512, 196), (495, 272), (210, 459), (334, 711), (397, 590)],
        "metal": [(612, 382), (478, 650), (286, 516), (430, 362), (649, 631)],
        "mount": [(113, 114), (879, 190), (899, 669)],
    },
    "pores/foam-coarse.jpg": {
        "pore": [(1426, 358), (570, 427), (1344, 1548), (2017, 1120), (1161, 937)],
        "metal": [(1059, 366), (1711, 488), (815, 896), (1752, 1548), (1915, 814)],
    },
    "pores/foam-connected.jpg": {
        "pore": [(912, 284), (2392, 1445), (84, 1261), (1769, 1076), (488, 1221)],
        "metal": [(882, 822), (2218, 947), (2068, 1056), (947, 947), (573, 1271)],
    },
    "pores/sintered-sem.jpg": {
        "pore": [(733, 276), (436, 453), (943, 379), (263, 514), (338, 189)],
        "metal": [(65, 164), (560, 280), (923, 247), (197, 478), (791, 428)],
    },
}
"""Model-labelled."""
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
    return {key: getattr(field, key) for key in KEYS[kind]}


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


def list_real_cases(data: Path) -> list[dict]:
    cases = json.loads((data / "real/cases.json").read_text(encoding="utf-8"))
    return [case for case in cases if case.get("analysis") in ("iron", "porosity")]


def compare_real_images(data: Path) -> None:
    print("Real images: the reference, then automatic, from clicks, and by the script")
    for case in list_real_cases(data):
        kind, path, clicks = (
            case["analysis"],
            data / "real" / case["file"],
            PORE_CLICKS.get(case["file"], case.get("clicks")),
        )
        corrections = tuple(
            Correction(tool="teach", points=tuple(map(tuple, points)), value=role)
            for role, points in (clicks or {}).items()
        )
        fields = [
            run_analysis(
                kind, path, pixel_size_um=1, adjustments=lambda _, own=own: Adjustment(corrections=own)
            ).images[0]
            for own in [(), corrections][: 1 + bool(clicks)]
        ]
        image, key = nital.read_micrograph(path), KEYS[kind][0]
        script = run_script(kind, image.to_grey8()[: image.shape[0] - image.info_bar_rows])[key]
        values = [case["expected"].values(), *([getattr(field, one) for one in case["expected"]] for field in fields)]
        columns = (" ".join(f"{one:.1f}" if isinstance(one, float) else str(one) for one in own) for own in values)
        print(f"{path.name:36}", *(f"{one:22}" for one in columns), f"script {script:.1f}", flush=True)


def vary_image(pixels: np.ndarray, name: str) -> tuple[np.ndarray, float]:
    """The uint8 picture under one of `VARIATIONS`, and its zoom."""
    kind, _, number = name.partition(" ")
    if kind == "size":
        interpolation = cv2.INTER_AREA if float(number) < 1 else cv2.INTER_CUBIC
        return cv2.resize(pixels, None, fx=float(number), fy=float(number), interpolation=interpolation), float(number)
    if kind == "gamma":
        return np.rint(255 * (pixels / 255) ** float(number)).astype(np.uint8), 1
    if kind == "JPEG":
        return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(number)])[1], -1), 1
    return np.ascontiguousarray(pixels[:, ::-1] if kind == "mirror" else np.rot90(pixels)), 1


def measure_stability(data: Path) -> None:
    print(
        "Real images that get a result: whether each variation's form, fractions and nodularity stay in its intervals"
    )
    counts, keys = Counter(), ("graphite_percent", "nodularity_percent", "pearlite_percent", "porosity_percent")
    for case in list_real_cases(data):
        image = nital.read_micrograph(data / "real" / case["file"], nital.ReadOptions(pixel_size_um=1))
        if (expected := run_analysis(case["analysis"], image).images[0]).cause:
            continue
        for name in VARIATIONS:
            (pixels, zoom), (valid, _) = (
                vary_image(one, name) for one in (image.to_uint8(), image.get_valid_mask() * np.uint8(255))
            )
            copy = nital.Micrograph(pixels, pixel_size_um=1 / zoom, valid=valid > 127)
            field = run_analysis(case["analysis"], copy).images[0]
            intervals = {key: one.interval for key, one in expected.estimates.items() if key in keys and one.interval}
            values = {key: getattr(field, key) for key in intervals if getattr(field, key) is not None}
            is_within = all(intervals[key][0] - 1e-9 <= one <= intervals[key][1] + 1e-9 for key, one in values.items())
            is_within &= getattr(field, "graphite_form", None) == getattr(expected, "graphite_form", None)
            counts[outcome := "refused" if field.cause else "within" if is_within else "outside"] += 1
            if outcome != "within":
                print(f"{case['file']}: {name}: {outcome} {values or ''}", flush=True)
    print(dict(counts))


def measure_etched_iron() -> None:
    print("Etched iron by form and pearlite, 4 images each: how many get numbers and the right form; largest errors")
    for form, pearlite_percent in product(("spheroidal", "vermicular", "flake"), (0, 30, 70, 90, 100)):
        rows = []
        for seed in SEEDS[:4]:
            image = simulate_iron((600, 800), form=form, pearlite_percent=pearlite_percent, seed=seed)
            field = run_analysis("iron", image.pixels, pixel_size_um=1).images[0]
            if not field.cause:
                errors = [abs((getattr(field, key) or 0) - image.truth[key]) for key in ETCHED_KEYS]
                rows.append([field.graphite_form == form, *errors])
        graphite, pearlite = np.max(rows, 0)[1:] if rows else (np.nan, np.nan)
        counts = f"{len(rows)} {sum(row[0] for row in rows)}"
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
    parser.add_argument("--data", type=Path, help="The directory of real micrographs.")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        run_child(*arguments.child)
    else:
        parts = {
            "accuracy": compare_accuracy,
            "cameras": compare_cameras,
            "real": lambda: compare_real_images(arguments.data),
            "stability": lambda: measure_stability(arguments.data),
            "etched": measure_etched_iron,
            "speed": compare_speed,
            "memory": lambda: measure_memory(arguments.megapixels),
        }
        for part in arguments.parts:
            parts[part]()
