"""The hybrid method's speed, memory and stability, and its results on two cases of careless labels."""

import argparse
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import careless_labels as careless
import numpy as np
from common import load_scorer, measure_peak_memory_mb, print_table, time_best
from peers import Peer, add_file_output
from phases import SETS, compute_percents, load_split, load_test_examples, load_training_examples, train_model
from PIL import Image

import nital
from nital.image.tiles import get_full_window
from nital.runs.training_set import load_examples
from nital.segmentation.examples import Example
from nital.segmentation.hybrid.preview import Preview
from nital.segmentation.hybrid.training import choose_features
from nital.segmentation.phase_training import fit_phase_model

TRANSFORMS = {
    "exposure +20%": lambda grey: grey * 1.2,
    "exposure -20%": lambda grey: grey * 0.8,
    "20% gradient": lambda grey: grey * np.linspace(0.9, 1.1, grey.shape[1]),
    "quarter turn": np.rot90,
}


def measure_percents(pixels, model):
    labels = nital.segment_phases(np.clip(np.rint(pixels), 0, 255).astype(np.uint8), model).labels
    return compute_percents(labels, len(model.classes))


def time_added_image(pixels, model, peer, directory):
    """Seconds that one more image adds to a run, and to the peer's script, with labels and overlay written."""
    paths = [directory / f"{index}.png" for index in range(8)]
    for path in paths:
        Image.fromarray(pixels).save(path)
    # A new directory for each run: an existing one would be resumed from its checkpoints.
    few, many = (
        time_best(lambda part=paths[:count]: nital.run_phases(part, model, tempfile.mkdtemp(dir=directory)), 2)
        for count in (2, 8)
    )
    with chdir(directory):
        run_peer = add_file_output(lambda grey: peer.predict(grey / np.float32(255)))
        return (many - few) / 6, time_best(lambda: run_peer(np.asarray(Image.open(paths[0]))), 1)


def benchmark_speed(options):
    directory = options.data / "phases/uhcs"
    examples = load_training_examples(directory, "strokes")
    model, peer = train_model(directory, examples), Peer(standardise=True).fit(examples)
    large = np.pad(load_test_examples(directory)[0].image.to_grey8(), ((0, 3000), (0, 4000)), "symmetric")[:3000, :4000]
    image = nital.Micrograph(np.ascontiguousarray(large[:1500, :2000]))
    seconds = time_best(lambda: nital.segment_phases(image, model), 4)
    peer_seconds = time_best(lambda: peer.predict(image.to_grey()), 2)
    with tempfile.TemporaryDirectory() as scratch:
        Image.fromarray(large).save(path := Path(scratch, "large.tif"))
        model.save(stored := Path(scratch, "model.nital"))
        command = [sys.executable, "-m", "nital", "phases", "run", path, "--model", stored, "-o", Path(scratch, "out")]
        memory = measure_peak_memory_mb(command)
        run_seconds, peer_run_seconds = time_added_image(image.pixels, model, peer, Path(scratch))
    header = ["hybrid, 3 Mpx (Mpx/s)", "peer (Mpx/s)", "ratio", "`phases run` on 12 Mpx (MB)"]
    row = [f"{3 / seconds:.1f}", f"{3 / peer_seconds:.2f}", f"{peer_seconds / seconds:.1f}", f"{memory:.0f}"]
    header += ["`phases run` per added image (s)", "peer (s)", "ratio"]
    row += [f"{run_seconds:.2f}", f"{peer_run_seconds:.1f}", f"{peer_run_seconds / run_seconds:.1f}"]
    print_table(header, [row])


def benchmark_lighting(options):
    rows = []
    for name in SETS:
        directory = options.data / "phases" / name
        examples, fields = load_split(directory, "points", options.validate)
        model, images = train_model(directory, examples), [field.image.to_grey8() for field in fields]
        before = np.array([measure_percents(image, model) for image in images])
        changes = [
            np.abs([measure_percents(transform(image), model) for image in images] - before)
            for transform in TRANSFORMS.values()
        ]
        rows.append([name, *(f"{change.max():.1f} ({change.max(1).mean():.1f})" for change in changes)])
    print_table(["largest change of a fraction in points (mean over images)", *TRANSFORMS], rows)


def compare_with_preview(example, names, image):
    """The trained model, and its labels and the app's preview's on `image`."""
    model, preview = fit_phase_model([example], names), Preview(choose_features([example])[0])
    head = preview.fit([preview.describe(example)], len(names))
    return (
        model,
        nital.segment_phases(image, model).labels,
        preview.predict(image, head, get_full_window(image.shape)).labels,
    )


def benchmark_cases(options):
    iron, case = options.data / "unlabelled", options.data.parent / "cases/ductile-iron-a"
    (clicked,), names = load_examples(
        iron / "ductile-iron-a.JPG", case / "points.csv", classes=["ferrite", "graphite", "pearlite"]
    )
    cases = [
        ("ductile iron, 15 clicks a phase", clicked, names, clicked.image, nital.read_labels(case / "reference.png"))
    ]
    for seed in range(3):
        (pixels, mask), (unseen, truth) = (careless.simulate_fine_steel(2 * seed + offset) for offset in (10, 11))
        strokes = careless.paint_straight_strokes(mask, np.random.default_rng(seed))
        painted = Example(nital.Micrograph(pixels), strokes)
        cases.append(
            (f"simulated fine steel {seed}", painted, ("ferrite", "pearlite"), nital.Micrograph(unseen), truth)
        )
    rows = []
    for title, example, names, image, truth in cases:
        model, labels, preview_labels = compare_with_preview(example, names, image)
        iou = load_scorer(options.data).score_phases([(truth, labels)])["miou"]
        percents = [
            " / ".join(f"{p:.1f}" for p in compute_percents(one, len(names))) for one in (truth, labels, preview_labels)
        ]
        rows.append([title, f"{iou:.2f}", f"{model.scores.mean_iou:.2f}", *percents])
        if example is clicked:
            other = measure_percents(nital.read_micrograph(iron / "ductile-iron-b.JPG").pixels, model)
            print(f"The same model gives {other[1]:.1f}% graphite on ductile-iron-b.\n")
    print_table(["case", "mean IoU", "printed IoU", "reference (%)", "model (%)", "preview (%)"], rows)


PARTS = {"speed": benchmark_speed, "lighting": benchmark_lighting, "cases": benchmark_cases}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--validate", action="store_true", help="use held-out `train` images, for tuning")
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments)
