"""The analyses with roles on real images: automatic, from clicks, under changes of camera, and a plain baseline.

python benchmarks/real.py DATA [automatic] [clicks] [stability] [baseline]

`real_clicks.json` holds model-labelled clicks for the images that have none in the data's own `cases.json`.
"""

import argparse
import json
import logging
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np
from common import load_scorer, print_table
from skimage.filters import threshold_multiotsu, threshold_otsu

import nital
from nital.runs.api import run_analysis
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment

MAIN_KEYS = {
    "layers": "layer_1_thickness_um",
    "decarb": "total_depth_um",
    "iron": "graphite_percent",
    "dendrites": "arm_spacing_um",
    "porosity": "porosity_percent",
}
OUTCOMES = "right", "refused", "wrong"


def measure_field(kind, source, clicks=None, **options):
    corrections = tuple(Correction(tool="teach", points=points, value=role) for role, points in (clicks or {}).items())
    return run_analysis(kind, source, adjustments=lambda ref: Adjustment(corrections=corrections), **options).images[0]


def print_outcomes(title, counts):
    print_table([title, *OUTCOMES], [(task, *(count[one] for one in OUTCOMES)) for task, count in counts.items()])


def report_clicks(directory, cases, scorer):
    own_clicks = json.loads(Path(__file__).with_name("real_clicks.json").read_text(encoding="utf-8"))
    counts = defaultdict(Counter)
    for case in cases:
        if clicks := case.get("clicks") or own_clicks.get(case["file"]):
            values = measure_field(case["analysis"], directory / case["file"], clicks, pixel_size_um=1).model_dump()
            values["layers"] = [layer["thickness_um"] for layer in values.get("layers") or []] or None
            outcome, found = scorer.classify_values(values, case["expected"])
            counts[case["analysis"]][outcome] += 1
            if outcome != "right":
                print(f"{case['file']}: {outcome} {found}")
    print_outcomes("From clicks", counts)


def iter_variations(image):
    pixels, valid = image.to_uint8(), image.get_valid_mask()
    yield pixels[:, ::-1], valid[:, ::-1], 1
    yield np.rot90(pixels), np.rot90(valid), 1
    for gamma in (0.7, 1.4):
        yield cv2.LUT(pixels, np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)), valid, 1
    for zoom, interpolation in (0.7, cv2.INTER_AREA), (2, cv2.INTER_CUBIC):
        resized = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=interpolation)
        yield resized, cv2.resize(np.uint8(valid), resized.shape[1::-1], interpolation=cv2.INTER_NEAREST) > 0, zoom
    yield cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], cv2.IMREAD_UNCHANGED), valid, 1


def report_stability(directory, cases, scorer):
    """Of the images that get a number: whether the number of each of seven variations lies in its interval."""
    counts = defaultdict(Counter)
    for case in cases:
        kind, image = (
            case["analysis"],
            nital.read_micrograph(directory / case["file"], nital.ReadOptions(pixel_size_um=1)),
        )
        if not (estimate := measure_field(kind, image).estimates.get(MAIN_KEYS[kind])) or not estimate.interval:
            continue
        for pixels, valid, zoom in iter_variations(image):
            copy = nital.Micrograph(pixels.copy(), 255, pixel_size_um=1 / zoom, valid=valid.copy())
            found, (low, high) = measure_field(kind, copy).estimates.get(MAIN_KEYS[kind]), estimate.interval
            counts[kind]["refused" if not found else "within" if low <= found.value <= high else "outside"] += 1
    keys = "within", "refused", "outside"
    print_table(["Variations", *keys], [(kind, *(count[key] for key in keys)) for kind, count in counts.items()])


def run_baseline(kind, grey):
    """Otsu's thresholds, with the surface taken to lie along the side that is darkest."""
    grey = cv2.GaussianBlur(grey, (0, 0), 1)
    is_dark = grey <= threshold_otsu(grey)
    if kind in ("iron", "porosity"):
        return {MAIN_KEYS[kind]: 100 * is_dark.mean()}
    if kind == "dendrites":
        chord_count = np.count_nonzero(np.diff(is_dark, axis=0)) + np.count_nonzero(np.diff(is_dark, axis=1))
        return {"arm_spacing_um": 4 * is_dark.size / chord_count}
    grey = min((np.rot90(grey, turn) for turn in range(4)), key=lambda turned: turned[:10].mean())
    if kind == "layers":
        return {"layers": [float(np.mean(np.sum(np.digitize(grey, threshold_multiotsu(grey)) == 1, 0)))]}
    shares = (grey <= threshold_otsu(grey[2 * len(grey) // 3 :])).mean(1)
    rim, core_share = shares.argmin(), shares[2 * len(grey) // 3 :].mean()
    return {"total_depth_um": rim + np.argmax(shares[rim:] > 0.9 * core_share) - np.argmax(shares < 0.5)}


def report_baseline(directory, cases, scorer):
    counts = defaultdict(Counter)
    for case in cases:
        image = nital.read_micrograph(directory / case["file"], nital.ReadOptions(pixel_size_um=1))
        values = run_baseline(case["analysis"], image.to_grey8()[: image.shape[0] - image.info_bar_rows])
        if expected := {key: value for key, value in case["expected"].items() if key in values}:
            counts[case["analysis"]][scorer.classify_values(values, expected)[0]] += 1
    print_outcomes("Baseline", counts)


def report_automatic(directory, cases, scorer):
    print_outcomes("Automatic", scorer.score_directory(directory, [*MAIN_KEYS, "ferrite-pearlite", "unsuitable"]))


if __name__ == "__main__":
    reports = {
        "automatic": report_automatic,
        "clicks": report_clicks,
        "stability": report_stability,
        "baseline": report_baseline,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", choices=reports)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    directory = arguments.data / "real"
    cases = json.loads((directory / "cases.json").read_text(encoding="utf-8"))
    for name in arguments.parts or reports:
        selected = [case for case in cases if case.get("analysis") in MAIN_KEYS]
        reports[name](directory, selected, load_scorer(arguments.data, "score_real"))
