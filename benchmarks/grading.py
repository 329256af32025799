"""Grading: accuracy on simulated fields, since no graded real ones are public, then speed.

Usage: python benchmarks/grading.py [--only accuracy|speed|study] [--seed N] [--test-fields N]
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import print_table, time_best
from scipy import ndimage, stats
from skimage.measure import regionprops, regionprops_table
from skimage.segmentation import find_boundaries
from sklearn.metrics import roc_curve

from nital.analyses.grade.grading.feature_settings import FeatureSettings
from nital.analyses.grade.grading.features import GREY_FEATURES, GrainFeatures
from nital.analyses.grade.grading.sums import sum_grains
from nital.analyses.grade.training import train_grade
from nital.io.labels import read_labels
from nital.io.reading import read_micrograph
from nital.io.writing import write_picture
from nital.learning.validation import compute_confusion_matrix
from nital.parallel import get_thread_count, map_in_threads
from nital.segmentation.grain_map import find_grains
from nital.simulate.aluminium import simulate_aluminium
from nital.simulate.datasets import write_simulated

TRAINING_FIELDS = 21  # about 1,200 clicks, at 1:5
GRADES, PASSING = "ABCDE", 2


def run_command(*arguments):
    command = [sys.executable, "-c", "from nital.cli import main; main()", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def grade_field(directory, models, truth):
    """Each model's grade, which of the found grains are truly good for most of their area, and the true grains."""
    image, true_labels = (
        read_micrograph(directory / "images" / truth["image"]),
        read_labels(directory / "masks" / truth["image"]),
    )
    first = next(iter(models.values()))
    labels = find_grains(image, first.finder).labels
    features = first.measure(image, labels)
    good_area = np.bincount(labels.ravel(), np.isin(true_labels, truth["good_grains"]).ravel())[features.numbers]
    grades = {name: model.grader.grade(features) for name, model in models.items()}
    exact = first.measure(image, true_labels)
    return grades, good_area > features.areas_px / 2, exact, np.isin(exact.numbers, truth["good_grains"])


def benchmark_difficulty(grains, good):
    table = np.vstack([part.table for part in grains])
    curves = [roc_curve(np.concatenate(good), column) for column in table.T]
    best = [0.5 + np.abs(true - false).max() / 2 for false, true, _ in curves]
    return f"{max(best):.1%} balanced accuracy ({GREY_FEATURES[np.argmax(best)]})"


def benchmark_accuracy(training, clicked, scratch, seed, count):
    directory = scratch / "test"
    write_simulated("aluminium", directory, count, seed=seed + 1)
    truths = json.loads((directory / "truth.json").read_text(encoding="utf-8"))["images"]
    models = {"clicks": clicked, "gloss alone": train_grade(training / "images", gloss=training / "gloss.csv")}
    grades, goods, exact, exact_good = zip(
        *map_in_threads(partial(grade_field, directory, models), truths), strict=True
    )
    good, true_grades = np.concatenate(goods), np.array([GRADES.index(truth["grade"]) for truth in truths])
    areas = np.concatenate([field["clicks"].grains.areas_px for field in grades])
    clickable = areas > np.median(areas) / 5  # the simulator's rule for which grains get clicked

    columns, confusions, should_not_pass = {}, [], true_grades >= PASSING
    for name in models:
        found = [field[name] for field in grades]
        right = np.concatenate([one.area.good for one in found]) == good
        errors = np.array([one.area.percent - t["good_area_percent"] for one, t in zip(found, truths, strict=True)])
        given = np.array([GRADES.index(one.band.name) for one in found])
        columns[name] = {
            "grain accuracy, all grains found": f"{right.mean():.1%}",
            f"grain accuracy, without slivers ({1 - clickable.mean():.0%} of grains)": f"{right[clickable].mean():.1%}",
            "grain accuracy, by area": f"{np.average(right, weights=areas):.1%}",
            "good recall / bad recall, all grains": f"{right[good].mean():.1%} / {right[~good].mean():.1%}",
            "grade of the true good area": f"{np.mean(given == true_grades):.0%}",
            "false passes": f"{np.sum(given[should_not_pass] < PASSING)} of {should_not_pass.sum()}",
            "error in good area, points: mean ± deviation": f"{errors.mean():+.2f} ± {errors.std(ddof=1):.2f}",
        }
        matrix = compute_confusion_matrix(true_grades, given, len(GRADES))
        confusions += [[name, grade, *row] for grade, row in zip(GRADES, matrix, strict=True)]
    record = clicked.grader.record
    print(
        f"Simulated. Trained on {record.good_clicks} good and {record.bad_clicks} bad clicks in {record.images} fields."
    )
    print(f"The best threshold on one feature of the true grains reaches {benchmark_difficulty(exact, exact_good)}.\n")
    rows = [[measure, *(column[measure] for column in columns.values())] for measure in columns["clicks"]]
    print_table([f"{count} unseen fields, {len(good):,} grains", *models], rows)
    print_table(["Trained on", "true grade", *(f"graded {grade}" for grade in GRADES)], confusions)


def measure_with_regionprops(grey, impurities, labels):
    """The same 15 grey features from the interiors, then area and perimeter from the whole grains."""

    def compute_grey_features(mask, image):
        values, impure = (image[mask] & 255).astype(np.uint8), image[mask] > 255
        counts, background = np.bincount(values, minlength=256), values[~impure] if not impure.all() else values
        scores, share = (counts - counts.mean()) / counts.std(), impure.mean()
        return (
            *(values.mean(), values.std(), stats.entropy(counts), values.max(), values.min(), np.median(values)),
            *(counts.argmax(), counts.max() / len(values), np.mean(values > 180)),
            *(np.mean(scores**4) - 3, np.mean(scores**3), 100 * share, stats.entropy([share, 1 - share])),
            *(background.mean(), background.std()),
        )

    interiors = labels * ~ndimage.maximum_filter(find_boundaries(labels), 3)
    packed = grey + np.uint16(256) * impurities
    regions = regionprops(interiors, packed, extra_properties=[compute_grey_features])
    inside = {region.label: region.compute_grey_features for region in regions}
    return inside, regionprops_table(labels, properties=["area", "perimeter"])


def benchmark_speed(model, scratch):
    field = simulate_aluminium((1536, 2048), seed=2)
    grey, labels, impurities = field.pixels, field.grains, FeatureSettings().find_impurities(field.pixels)

    def run_nital_features():
        return GrainFeatures.from_sums(sum_grains(grey, impurities, labels, rim_px=2))

    run_peer = partial(measure_with_regionprops, grey, impurities, labels)
    table, found = run_peer()[0], run_nital_features()
    same = np.isclose(found.table[found.get_rows(table)], list(table.values())).all(1).mean()
    ratio = time_best(run_peer, 2) / time_best(run_nital_features, 5)

    model.save(scratch / "grade.nital")
    for index in range(9):
        write_picture(scratch / "batch" / f"{index}.png", np.roll(grey, 100 * index, axis=1))

    def run(images):
        shutil.rmtree(scratch / "out", ignore_errors=True)
        run_command("grade", "run", images, "--model", scratch / "grade.nital", "-o", scratch / "out")

    one, nine = (
        time_best(partial(run, scratch / "batch" / "0.png")),
        time_best(partial(run, scratch / "batch"), 1),
    )
    rows = [
        ["one image from a cold command, with overlay and report", f"{one:.2f} s"],
        ["each further image of a batch", f"{(nine - one) / 8:.2f} s"],
        [f"features of {len(found):,} grains against regionprops, one thread", f"{ratio:.1f} times as fast"],
        ["grains with the same features in both (the others have no interior)", f"{same:.1%}"],
    ]
    print_table([f"3 Mpx, {get_thread_count()} threads", "measured"], rows)


def benchmark_study(training, scratch):
    command = "grade", "study", training / "images", "--points", training / "points.csv", "-o", scratch / "study"
    print(f"The study of all 18 models took {time_best(partial(run_command, *command), 1):.0f} s.\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["accuracy", "speed", "study"])
    parser.add_argument("--seed", type=int, default=100, help="of the training set; the test set has the next")
    parser.add_argument("--test-fields", type=int, default=100)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch, training = Path(temporary), Path(temporary, "training")
        write_simulated("aluminium", training, TRAINING_FIELDS, seed=arguments.seed)
        if arguments.only != "study":
            model = train_grade(training / "images", training / "points.csv")
        if arguments.only in (None, "accuracy"):
            benchmark_accuracy(training, model, scratch, arguments.seed, arguments.test_fields)
        if arguments.only in (None, "speed"):
            benchmark_speed(model, scratch)
        if arguments.only in (None, "study"):
            benchmark_study(training, scratch)


if __name__ == "__main__":
    main()
