"""Grain finding on the real sets, across magnifications, and its speed."""

import argparse
import contextlib
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import load_scorer, print_table, time_best
from peers import add_file_output, measure_watershed_grains
from PIL import Image
from skimage import io

import nital
from nital.segmentation.grain_map import plan_grains
from nital.segmentation.structure.ferrite_pearlite import load_ferrite_pearlite_model
from nital.segmentation.structure.non_specimen import exclude_non_specimen

SETS = ("316l", "colour-contrast", "nist-steel")
FINDERS = {"learned": nital.LearnedFinder.shipped(), "threshold, no options": nital.ThresholdFinder()}
IMAGE_COUNT = 9
STEELS = {"435Q": (500, 1000), "SUS304": (200, 500)}


def measure_accuracy(data):
    rows = []
    for name in SETS:
        directory, row = data / "grains" / name / "test", [name]
        images = sorted((directory / "images").iterdir())
        truths = [nital.read_labels(directory / "masks" / f"{image.stem}.png").astype(np.int64) for image in images]
        for finder in FINDERS.values():
            found = (nital.find_grains(image, finder).labels for image in images)
            # A field called grainless is scored as one grain.
            score = load_scorer(data).score_grains(
                [(t, g if g.any() else g + 1) for t, g in zip(truths, found, strict=True)]
            )
            row.append(f"{score['ap50']:.3f} / {score['g_error']:.2f} ({score['g_bias']:+.2f})")
        rows.append(row)
    print_table(["AP50 / error in G (bias)", *FINDERS], rows)


def compare_magnifications(data):
    rows = []
    for steel, powers in STEELS.items():
        directory = data / "unlabelled/two-magnifications"
        runs = [nital.run_grains(sorted(directory.glob(f"{steel}_{n}_*")), pixel_size_um=74 / n) for n in powers]
        numbers = [run.specimens[0].g_planimetric for run in runs]
        figures = [f"{number:.2f} at {power}x" for number, power in zip(numbers, powers, strict=True)]
        rows.append([steel, *figures, f"{abs(numbers[0] - numbers[1]):.2f}"])
    print_table(["steel", "G", "G", "difference"], rows)


def check_merges(data):
    """Against model-labelled strokes that each lie within one parent grain."""
    rows = []
    for name, strokes in json.loads(
        (data.resolve().parent / "cases/twins/merges.json").read_text(encoding="utf-8")
    ).items():
        found = nital.find_grains(data / "unlabelled" / name)
        joined_count = sum(len({found.labels[y, x] for x, y in stroke}) == 1 for stroke in strokes)
        rows.append([name, found.labels.max(), found.twin_count, f"{joined_count} of {len(strokes)}"])
    print_table(["image", "grains", "twins merged", "strokes within one grain"], rows)
    areas = np.bincount(nital.find_grains(data / "unlabelled/ferrite-pearlite-s50c.JPG").labels.ravel())[1:]
    print(f"The s50c has {len(areas)} ferrite grains, {np.mean(areas < 200):.0%} of them under 200 px.\n")


def list_decisions(data):
    groups = {
        "unlabelled, with grains": ["unlabelled/[bf]*", "unlabelled/aus*", "unlabelled/ductile-iron-[ab]*"],
        "grain sets": ["grains/*/test/images/*"],
        "unlabelled, grainless": ["unlabelled/*unetched*", "unlabelled/martensite*", "unlabelled/aluminium*"],
        "real, grainless": ["real/dendrites/*", "real/iron/grey*", "real/steel/martensite*", "real/steel/bainite*"],
        "uhcs and superalloy, grainless": ["phases/uhcs/test/images/*", "phases/superalloy/test/images/*"],
    }
    rows = []
    for name, patterns in groups.items():
        paths = [path for pattern in patterns for path in sorted(data.glob(pattern))]
        found_count = sum(plan_grains(nital.read_micrograph(path)).has_structure for path in paths)
        rows.append([name, f"{found_count} of {len(paths)}"])
    print_table(["images", "given a G"], rows)


def measure_mount(data):
    image = nital.read_micrograph(data / "unlabelled/brass-twins-mount-scale-bar.jpg")
    strip = np.s_[385:1590]
    valid = np.zeros(image.shape, bool)
    valid[strip] = True
    variants = {"found": image, "cropped": image.pixels[strip], "masked": nital.Micrograph(image.pixels, valid=valid)}
    numbers = {name: nital.run_grains(one, pixel_size_um=0.5).images[0].g_planimetric for name, one in variants.items()}
    print_table(["the brass's mount", "G"], [[name, f"{number:.2f}"] for name, number in numbers.items()])
    images = map(nital.read_micrograph, sorted(data.glob("*/*/*/images/*")))
    losses = [one.get_valid_mask().mean() - exclude_non_specimen(one).get_valid_mask().mean() for one in images]
    print(f"Largest area excluded from {len(losses)} benchmark images: {max(losses):.2%}")


def measure_ferrite(data):
    directory, model, rows = data / "phases/steel-mosaic/test", load_ferrite_pearlite_model(), []
    for path in sorted((directory / "images").iterdir()):
        maps = nital.read_labels(directory / "masks" / path.name), nital.segment_phases(path, model).labels
        rows.append([path.name, *(f"{100 * np.mean(labels == 1):.1f}" for labels in maps)])
    print_table(["ferrite (%)", "mask", "ferrite-pearlite model"], rows)


def run_in_new_directory(source):
    """A run into an earlier output directory would reuse its results."""
    nital.run_grains(source, tempfile.mkdtemp(dir="."), pixel_size_um=0.5)


def measure_speed(data):
    files = {
        "316l (90 px grains)": data / "grains/316l/test/images/field06.jpg",
        "SUS304 at 200x (60 px)": data / "unlabelled/two-magnifications/SUS304_200_1.jpg",
        "ductile iron (25 px)": data / "unlabelled/ductile-iron-a.JPG",
    }
    rows, run_peer = [], add_file_output(measure_watershed_grains)
    for name, path in files.items():
        pixels = io.imread(path)
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            Path("images").mkdir()
            for index in range(IMAGE_COUNT):  # shifted, since a run measures identical images once
                Image.fromarray(pixels[index:]).save(f"images/{index}.jpg", quality=95)
            one, many = (time_best(partial(run_in_new_directory, source)) for source in ("images/0.jpg", "images"))
            seconds = (many - one) / (IMAGE_COUNT - 1)
            peer_seconds = time_best(lambda: run_peer(io.imread("images/0.jpg")))
        rows.append([name, f"{seconds:.2f}", f"{peer_seconds:.2f}", f"{peer_seconds / seconds:.1f}"])
    print_table(["grains run, per added image", "nital (s)", "scikit-image (s)", "ratio"], rows)


def measure_growth(_):
    field, rows = nital.simulate_steel((1000, 1000), 0, "air-cooled").pixels, []
    field = field.reshape(500, 2, 500, 2).mean((1, 3)).astype(np.uint8)
    for side in (1000, 3000, 9000):
        image, found = nital.Micrograph(np.pad(field, (0, side - 500), "symmetric")), []
        seconds = time_best(
            lambda i=image, f=found: f.append(nital.find_grains(i).labels.max()), 2 if side < 5000 else 1
        )
        rows.append([f"{found[0]:,}", f"{seconds:.2f}", f"{1e6 * seconds / found[0]:.0f}"])
    print_table(["simulated grains", "seconds", "µs a grain"], rows)


if __name__ == "__main__":
    parts = {
        "accuracy": measure_accuracy,
        "magnifications": compare_magnifications,
        "merges": check_merges,
        "decisions": list_decisions,
        "mount": measure_mount,
        "ferrite": measure_ferrite,
        "speed": measure_speed,
        "growth": measure_growth,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.data)
