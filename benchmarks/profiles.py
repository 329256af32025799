"""Layers, decarburisation and dendrites: accuracy on simulated images from varied cameras, refusals, and speed.

python benchmarks/profiles.py [DATA] [--count N] [--only accuracy|refusal|speed]
"""

import argparse
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from common import print_table

import nital
from nital.io.discovery import find_images
from nital.runs.api import build_definition
from nital.runs.pipeline import load_field, measure_field, segment_field
from nital.simulate.camera import vary_camera
from nital.simulate.dendrites import simulate_dendrites
from nital.simulate.sections import COATINGS, simulate_coating, simulate_decarburisation

FIRST_SEED = 91_000  # a seed that is ever debugged becomes a test, and the benchmark moves on to fresh ones
KEYS = {
    "layers": [f"layer_{number}_thickness_um" for number in range(1, 6)],
    "decarb": ["complete_depth_um", "total_depth_um"],
    "dendrites": ["arm_spacing_um"],
}
DEFINITIONS = {kind: build_definition(nital.Recipe(kind=kind), pixel_size_um=1) for kind in KEYS}


def iter_varied_samples(samples):
    """Each as another camera would save it, with its true values at that size."""
    for seed, (pixels, expected) in enumerate(samples, FIRST_SEED):
        varied, zoom = vary_camera(pixels, seed)
        yield varied, zoom * np.array(expected)


def measure_estimates(kind, source):
    """The main results in pixels; empty where the image gets no number."""
    definition = DEFINITIONS[kind]
    image = load_field(definition, source)
    estimates = measure_field(definition, image, segment_field(definition, image))[0].estimates
    return [estimates[key] for key in KEYS[kind] if key in estimates]


def score_accuracy(name, kind, samples, share, min_tolerance_px=0):
    """`samples` yields pixels with their true values. A wrong number of layers counts as outside and not covered."""
    errors, counts = [], Counter()
    for pixels, expected in iter_varied_samples(samples):
        found = measure_estimates(kind, pixels)
        if len(found) != len(expected):
            counts.update(["outside", "uncovered"] if found else ["refused"])
            continue
        differences = np.abs(np.subtract([one.value for one in found], expected))
        errors += list(100 * differences / expected)
        is_within = differences <= np.maximum(share * np.array(expected), min_tolerance_px)
        is_covered = [
            one.interval and one.interval[0] <= true <= one.interval[1]
            for one, true in zip(found, expected, strict=True)
        ]
        counts["within" if is_within.all() else "outside"] += 1
        counts["uncovered"] += any(
            not (within or covered) for within, covered in zip(is_within, is_covered, strict=True)
        )
    keys = "within", "outside", "uncovered", "refused"
    return name, *(counts[key] for key in keys), f"{np.median(errors):.1f}", f"{max(errors):.0f}"


def report_accuracy(count):
    seeds, rows = range(FIRST_SEED, FIRST_SEED + count), []
    for index, coating in enumerate(COATINGS):
        sections = (simulate_coating(seed=seed + index * count, coating=coating) for seed in seeds)
        samples = ((section.pixels, section.values_px) for section in sections)
        rows.append(score_accuracy(f"layers, {coating} (2% or 1 px)", "layers", samples, 0.02, 1))
    sections = (simulate_decarburisation(seed=seed, depth_share=0.15 + 0.05 * (seed % 5)) for seed in seeds)
    rows.append(
        score_accuracy("decarb, both depths (15%)", "decarb", ((one.pixels, one.values_px) for one in sections), 0.15)
    )
    castings = (simulate_dendrites(seed=seed) for seed in seeds)
    rows.append(
        score_accuracy("dendrites (5%)", "dendrites", ((one.pixels, [one.spacing_px]) for one in castings), 0.05)
    )
    print_table(
        [
            "Case (tolerance)",
            "Within",
            "Outside",
            "Also outside its interval",
            "Refused",
            "Median error, %",
            "Worst, %",
        ],
        rows,
    )


def report_refusal(count, data):
    seeds = range(FIRST_SEED, FIRST_SEED + count)
    groups = [
        (
            "bare sections",
            ["layers", "dendrites"],
            (simulate_coating(seed=seed, coating="bare").pixels for seed in seeds),
        ),
        (
            "core outside the field",
            ["decarb"],
            (simulate_decarburisation((600, 800), seed, 1.1).pixels for seed in seeds),
        ),
        ("simulated steel", list(KEYS), (nital.simulate_steel((480, 640), seed).pixels for seed in seeds)),
    ]
    if data:
        groups.append(("real, unlabelled", list(KEYS), find_images([data / "unlabelled"])))
        groups.append(("real, test splits", list(KEYS), find_images(sorted(data.glob("*/*/test/images")))))
    rows = []
    for name, kinds, sources in groups:
        numbered = np.array([[bool(measure_estimates(kind, source)) for kind in kinds] for source in sources])
        counts = dict(zip(kinds, numbered.sum(0), strict=True))
        rows.append((name, len(numbered), *(counts.get(kind, "") for kind in KEYS)))
    print_table(["Unsuitable images", "Images", *(f"With a number: {kind}" for kind in KEYS)], rows)


def report_speed():
    rows = []
    for kind, simulate in zip(
        KEYS, (partial(simulate_coating, coating="duplex"), simulate_decarburisation, simulate_dendrites), strict=True
    ):
        pixels, seconds = simulate((1536, 2048), 3).pixels, []
        for _ in range(3):
            start = time.process_time()
            values = measure_estimates(kind, pixels)
            seconds.append(time.process_time() - start)
        rows.append((kind, f"{min(seconds):.2f}", bool(values)))
    print_table(["3 Mpx: load, segment and measure", "CPU seconds", "Measured"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--count", type=int, default=15)
    parser.add_argument("--only", choices=["accuracy", "refusal", "speed"])
    arguments = parser.parse_args()
    if arguments.only in (None, "accuracy"):
        report_accuracy(arguments.count)
    if arguments.only in (None, "refusal"):
        report_refusal(arguments.count, arguments.data)
    if arguments.only in (None, "speed"):
        report_speed()
