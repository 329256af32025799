"""The steel paper's method: speed and memory against its peers."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import measure_peak_memory_mb, print_table, time_best
from peers import time_glcm
from phases import load_training_examples
from sklearn.neighbors import KNeighborsClassifier

from nital.image.micrograph import Micrograph
from nital.io.tables.annotations import read_class_names
from nital.io.writing import write_picture
from nital.parallel import get_thread_count
from nital.segmentation.glcm.options import GlcmOptions
from nital.segmentation.phase_map import segment_phases
from nital.segmentation.phase_training import fit_phase_model
from nital.texture.glcm import texture_maps

ORFEO = "otbcli_HaralickTextureExtraction"


def make_patchwork(examples, shape):
    """The training images side by side at random offsets, so that few windows repeat."""
    random = np.random.default_rng(0)
    pieces = [example.image.to_grey8() for example in examples]
    rows, columns = (-(-length // side) for length, side in zip(shape, pieces[0].shape, strict=True))

    def make_patch():
        return np.roll(pieces[random.integers(len(pieces))], random.integers(480, size=2), (0, 1))

    return np.block([[make_patch() for _ in range(columns)] for _ in range(rows)])[: shape[0], : shape[1]].copy()


def measure_orfeo_rate(grey, scratch):
    """Mpx/s at window 61, less the time that the program takes to start."""

    def measure_seconds(side):
        write_picture(scratch / "crop.png", grey[:side, :side])
        settings = {"xrad": 30, "yrad": 30, "xoff": 1, "yoff": 0, "min": 0, "max": 255, "nbbin": 8}
        command = [ORFEO, "-in", scratch / "crop.png", "-out", scratch / "maps.tif", "-texture", "simple"]
        command += [part for name, value in settings.items() for part in (f"-parameters.{name}", str(value))]
        return time_best(partial(subprocess.run, command, check=True, capture_output=True), 1 if side > 8 else 2)

    return (320**2 - 8**2) / 1e6 / (measure_seconds(320) - measure_seconds(8))


def benchmark_maps(grey, scratch):
    texture_maps(grey[:50, :50])
    seconds = {161: [], 61: []}
    for window in [*seconds] * 7:  # in turns, so that a busy moment hurts both alike
        seconds[window].append(time_best(partial(texture_maps, grey, window), 1))
    rates = {window: grey.size / 1e6 / min(times) for window, times in seconds.items()}
    peers = [("scikit-image loop, 6 features", 161, 1 / time_glcm(grey, 10**6))]
    if shutil.which(ORFEO):
        peers.append(("Orfeo ToolBox, 8 features", 61, measure_orfeo_rate(grey, scratch)))
    else:
        print(f"{ORFEO} was not found (Debian's otb-bin), so Orfeo ToolBox is left out.\n")
    rows = [["nital, 19 features", window, f"{rate:.1f}", ""] for window, rate in rates.items()]
    rows += [[name, window, f"{rate:.4f}", f"{rates[window] / rate:,.0f}"] for name, window, rate in peers]
    print_table([f"Texture maps of 3 Mpx, {get_thread_count()} threads", "window", "Mpx/s", "nital is faster by"], rows)
    print(f"Window 161 costs {rates[61] / rates[161]:.2f} times window 61.\n")


def compare_with_scikit_learn(segmenter, grey):
    """Both classify the same ready-made features of a strip, on one thread."""
    maps = texture_maps(grey, segmenter.glcm.window, features=segmenter.features)
    table = np.stack([values[700:748].ravel() for values in maps.values()], axis=1)
    classifier_under_test, state = segmenter.classifier, segmenter.classifier.state_
    peer = KNeighborsClassifier(int(state["k"])).fit(state["samples"], state["labels"])
    scaled = (table - state["centre"]) / state["scale"]
    ratio = time_best(partial(peer.predict, scaled), 2) / time_best(partial(classifier_under_test.predict, table))
    differing = np.count_nonzero(peer.predict(scaled) != classifier_under_test.predict(table))
    print(f"k-NN is {ratio:.1f} times as fast as scikit-learn's; {differing} of {len(table):,} answers differ.\n")


def benchmark_classifiers(examples, classes, grey, scratch):
    write_picture(scratch / "12mpx.png", make_patchwork(examples, (3000, 4000)))
    recipes = {name: GlcmOptions(preset=name) for name in ("naive-bayes", "lda", "tree", "knn")}
    recipes["naive-bayes, Weibull"] = GlcmOptions(preset="naive-bayes", classifier="naive-bayes-weibull")
    recipes["lda, all features, 16 levels"] = GlcmOptions(preset="tree", classifier="lda", window=41, levels=16)
    rows, models = [], {name: fit_phase_model(examples, classes, "glcm", options) for name, options in recipes.items()}
    for name, model in models.items():
        seconds = time_best(partial(segment_phases, Micrograph(grey), model), 2)
        model.save(scratch / "model.nital")
        memory = ""
        if name in ("tree", "knn"):
            run = ["phases", "run", scratch / "12mpx.png", "--model", scratch / "model.nital", "-o", scratch / name]
            memory = f"{measure_peak_memory_mb([sys.executable, '-c', 'from nital.cli import main; main()', *run]):.0f}"
        rows.append([name, f"{grey.size / 1e6 / seconds:.1f}", memory])
    print_table(["Table 9 recipe", "Mpx/s, features included", "peak MB of `phases run` on 12 Mpx"], rows)
    compare_with_scikit_learn(models["knn"].segmenter, grey)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    directory = parser.parse_args().data / "phases" / "steel-mosaic"
    examples, classes = load_training_examples(directory, "points"), read_class_names(directory / "classes.txt")
    grey = make_patchwork(examples, (1536, 2048))
    with tempfile.TemporaryDirectory() as scratch:
        benchmark_maps(grey, Path(scratch))
        benchmark_classifiers(examples, classes, grey, Path(scratch))


if __name__ == "__main__":
    main()
