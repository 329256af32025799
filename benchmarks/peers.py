"""What a researcher would script with scikit-image, on every core where it can use them."""

import time
from functools import cache
from pathlib import Path

import numpy as np
import tifffile
from common import time_best
from scipy import ndimage
from skimage import color, feature, filters, io, measure, segmentation, util
from sklearn.ensemble import RandomForestClassifier

MAX_PIXEL_COUNT = 30_000
GLCM_PROPERTIES = ("contrast", "dissimilarity", "homogeneity", "ASM", "correlation", "entropy")
GRAIN_PROPERTIES = ("area", "centroid", "perimeter", "axis_major_length", "orientation")


class Peer:
    """The best open peer for phases: `multiscale_basic_features` at sigma 1 to 16 and a forest of 100 trees."""

    def __init__(self, standardise=False):
        self.standardise = standardise
        self.forest = RandomForestClassifier(100, n_jobs=-1, random_state=0)

    def features(self, grey):
        grey = (grey - grey.mean()) / grey.std() if self.standardise else grey
        return feature.multiscale_basic_features(grey, sigma_min=1)

    def fit(self, examples):
        pairs = ((self.features(example.image.to_grey()), example.labels) for example in examples)
        return self.fit_features(pairs, MAX_PIXEL_COUNT // len(examples))

    def fit_features(self, pairs, pixels_each=MAX_PIXEL_COUNT):
        rng, rows, classes = np.random.default_rng(0), [], []
        for features, labels in pairs:
            indices = rng.permutation(np.flatnonzero(labels))[:pixels_each]
            rows.append(features.reshape(-1, features.shape[-1])[indices])
            classes.append(labels.ravel()[indices])
        self.forest.fit(np.concatenate(rows), np.concatenate(classes))
        return self

    def predict(self, grey):
        return self.predict_features(self.features(grey))

    def predict_features(self, features):
        return self.forest.predict(features.reshape(-1, features.shape[-1])).reshape(features.shape[:2])


def time_glcm(grey, pixels):
    """For that many windows of 161 pixels, scaled up from at most 2,000."""
    levels, timed = grey // 32, min(pixels, 2000)

    def loop():
        for index in range(timed):
            row, column = divmod(index, 100)
            matrix = feature.graycomatrix(levels[row : row + 161, column : column + 161], [1], [0], 8, True, True)
            for name in GLCM_PROPERTIES:
                feature.graycoprops(matrix, name)

    return time_best(loop) * pixels / timed


def time_directory(work, directory):
    """For `work(pixels)` on every image, scaled up from ten images or a 1.3 Mpx corner. That flatters the peer."""
    paths = sorted(Path(directory).iterdir())
    work(io.imread(paths[0])[:200, :200])
    seconds = []
    for path in paths[:10]:
        start = time.perf_counter()
        pixels = io.imread(path)
        reading, part = time.perf_counter() - start, pixels[:1000, :1280]
        seconds.append(reading + time_best(lambda part=part: work(part), 1) * pixels.size / part.size)
    return np.mean(seconds) * len(paths)


def add_file_output(find):
    """`find`, then a label file and an overlay."""

    def work(pixels):
        labels = find(pixels)
        tifffile.imwrite("peer.tif", labels, compression="zlib")
        io.imsave("peer.jpg", util.img_as_ubyte(segmentation.mark_boundaries(pixels, labels)), check_contrast=False)

    return work


@cache
def train_forest():
    pixels, labels = (io.imread(f"steel-teach/{part}/steel-001.png") for part in ("images", "masks"))
    return Peer().fit_features([(Peer().features(pixels), labels)], 1000)


def predict_forest_phases(pixels):
    return train_forest().predict(pixels)


def time_training(directory):
    """The features of every image, and one forest."""
    pixels, labels = (io.imread(f"{directory}/{part}/steel-001.png")[:512, :512] for part in ("images", "masks"))
    pairs = [(Peer().features(pixels), labels)]
    return time_directory(Peer().features, f"{directory}/images") + time_best(lambda: Peer().fit_features(pairs), 1)


def threshold_otsu_phases(pixels):
    return np.digitize(pixels, filters.threshold_multiotsu(pixels)).astype(np.uint8) + 1


def segment_watershed_grains(pixels):
    grey = color.rgb2gray(pixels) if pixels.ndim == 3 else pixels / 255
    inside = filters.gaussian(grey, 1) > filters.threshold_local(grey, 31, offset=0.02)
    depth = ndimage.distance_transform_edt(inside)
    return segmentation.watershed(-depth, measure.label(depth > 2))


def build_grain_table(labels):
    return measure.regionprops_table(labels, properties=GRAIN_PROPERTIES)


def measure_particles(pixels):
    smooth = filters.gaussian(pixels, 0.6)
    labels = measure.label(smooth < filters.threshold_otsu(smooth))
    measure.regionprops_table(labels, properties=("area", "centroid", "feret_diameter_max"))
    return labels


def measure_watershed_grains(pixels):
    build_grain_table(labels := segment_watershed_grains(pixels))
    return labels
