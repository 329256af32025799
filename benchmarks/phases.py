"""Phase accuracy on the four real sets, from clean and careless labels, beside the peer."""

import argparse
import time
from pathlib import Path

import careless_labels as careless
import numpy as np
from common import load_scorer, print_table
from peers import Peer

import nital
from nital.runs.training_set import load_examples
from nital.segmentation.examples import Example
from nital.segmentation.phase_training import fit_phase_model, parse_method_options

SETS = ("steel-mosaic", "uhcs", "metaldam", "superalloy")
CARELESS_KINDS = ("centre-clicks", "wide-strokes", "wrong-points", "unbalanced-points")
DEFAULT_ROWS = [f"hybrid:{kind}" for kind in ("points", "strokes", *CARELESS_KINDS)]
DEFAULT_ROWS += ["peer:points", "peer:strokes", "glcm:points"]


def get_label_arguments(directory, kind):
    source = {"points": directory / "train/points.csv"} if kind == "points" else {"labels": directory / "train" / kind}
    return source | {"classes": directory / "classes.txt"}


def load_training_examples(directory, kind):
    """`kind` is points, strokes, masks or one of `CARELESS_KINDS`."""
    source = (
        {"wide-strokes": "strokes", "wrong-points": "points"}.get(kind, "masks") if kind in CARELESS_KINDS else kind
    )
    examples = list(load_examples(directory / "train/images", **get_label_arguments(directory, source))[0])
    labels, rng = [example.labels for example in examples], np.random.default_rng(0)
    if kind == "centre-clicks":
        labels = careless.sample_centre_clicks(labels, rng)
    elif kind == "wide-strokes":
        labels = careless.widen_strokes(labels)
    elif kind == "wrong-points":
        labels = careless.corrupt_labels(labels, rng)
    elif kind == "unbalanced-points":
        ratios = np.array([1, 10, *[1] * (len(careless.list_classes(labels)) - 2)])
        labels = careless.sample_uniform_points(labels, rng, 735 * ratios // ratios.sum())
    return [Example.from_labels(example.image, new) for example, new in zip(examples, labels, strict=True)]


def load_test_examples(directory):
    return list(load_examples(directory / "test/images", labels=directory / "test/masks")[0])


def load_split(directory, kind, validate):
    """Training and scoring examples. With `validate`, every third `train` image stands in for `test`."""
    examples = load_training_examples(directory, kind)
    if not validate:
        return examples, load_test_examples(directory)
    held_out = load_training_examples(directory, "masks")[1::3]
    return [example for example in examples if example.image.id not in {one.image.id for one in held_out}], held_out


def compute_percents(labels, class_count):
    return 100 * np.bincount(labels.ravel(), minlength=class_count + 1)[1:] / np.count_nonzero(labels)


def train_model(directory, examples, method="hybrid"):
    classes = (directory / "classes.txt").read_text(encoding="utf-8").split()
    return fit_phase_model(examples, classes, method, parse_method_options(method, {}))


def evaluate_method(data, name, method, kind, validate):
    """Mean IoU, fraction error, processor seconds of training, and whether the model's error covers each fraction's."""
    directory = data / "phases" / name
    examples, fields = load_split(directory, kind, validate)
    start, model = time.process_time(), None
    if method == "peer":
        peers = [Peer(standardise).fit(examples) for standardise in (False, True)]
        predictors = [lambda image, peer=peer: peer.predict(image.to_grey()) for peer in peers]
    else:
        model = train_model(directory, examples, method)
        predictors = [lambda image: nital.segment_phases(image, model).labels]
    seconds = (time.process_time() - start) / len(predictors)
    trials = [[(field.labels, predict(field.image)) for field in fields] for predict in predictors]
    score, pairs = max(((load_scorer(data).score_phases(pairs), pairs) for pairs in trials), key=lambda t: t[0]["miou"])
    covered = []
    for truth, predicted in pairs if model and model.fraction_error else ():
        expected, found = (compute_percents(labels[truth > 0], len(model.classes)) for labels in (truth, predicted))
        half_widths = [model.fraction_error.compute_half_width(*item) for item in enumerate(found)]
        covered += (np.abs(found - expected) <= half_widths).tolist()
    return score["miou"], score["fraction_error_points"], seconds, np.mean(covered or np.nan)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", default=DEFAULT_ROWS, help="METHOD:KIND, such as hybrid:points")
    parser.add_argument("--validate", action="store_true", help="score held-out `train` images, for tuning")
    options = parser.parse_args()
    rows = []
    for row in options.rows:
        results = [evaluate_method(options.data, name, *row.split(":"), options.validate) for name in SETS]
        ious, errors, seconds, coverages = zip(*results, strict=True)
        figures = [f"{iou:.3f}" for iou in (*ious, np.mean(ious))]
        figures += [f"{np.mean(errors):.1f}", f"{100 * np.mean(coverages):.0f}", f"{max(seconds):.0f}"]
        figures[5] += f" ({', '.join(f'{error:.1f}' for error in errors)})"
        rows.append([row.replace(":", " from "), *figures])
    extras = ["fraction error (points)", "within the model's error (%)", "longest training (CPU s)"]
    print_table(["method", *SETS, "mean", *extras], rows)


if __name__ == "__main__":
    main()
