"""The structure network's training images, other than the scene simulator's, with their sampling weights.

Images without masks are model-labelled from grey levels: a pixel between two thresholds may be either class.
"""

import cv2
import numpy as np

from nital.networks.structure_samples import (
    CONSTITUENT_FLAG,
    MATRIX_FLAG,
    SPECIMEN_FLAGS,
    VOID_FLAG,
    LabelledImage,
    measure_intercept_px,
)
from nital.simulate.aluminium import simulate_aluminium
from nital.simulate.steel import simulate_steel
from nital.simulate.truth import Material

VALIDATION_PREFIXES = ("field01", "field02", "field24", "field25", "12-", "19-", "28-", "30-")
SINGLE_PHASE = Material.PLAIN_GRAINS, Material.TWINNED_GRAINS, Material.CONTRASTED_GRAINS


def read_image(path, zoom=1.0):
    pixels = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)
    return cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)


def compute_relative_grey(pixels, sigma_px):
    """Grey level relative to the bright phase nearby."""
    grey = cv2.GaussianBlur(pixels.mean(2, dtype=np.float32), (0, 0), sigma_px)
    return grey / cv2.GaussianBlur(cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((91, 91))), (0, 0), 40)


def filter_mask(mask, operation, diameter_px):
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter_px, diameter_px))
    return cv2.morphologyEx(mask.view(np.uint8), operation, disc) > 0


def label_porous_grains(pixels):
    is_dark = filter_mask(compute_relative_grey(pixels, 1.5) < 0.6, cv2.MORPH_DILATE, 7)
    return np.where(is_dark, MATRIX_FLAG | VOID_FLAG, MATRIX_FLAG)


def label_polished_iron(pixels):
    grey = compute_relative_grey(pixels, 0.6)
    return np.select([grey < 0.5, grey < 0.82], [VOID_FLAG, MATRIX_FLAG | VOID_FLAG], MATRIX_FLAG)


def label_etched_iron(pixels):
    grey = compute_relative_grey(pixels, 1.5)
    is_dark = filter_mask(filter_mask(grey < 0.75, cv2.MORPH_OPEN, 5), cv2.MORPH_DILATE, 7)
    return np.select([filter_mask(grey < 0.25, cv2.MORPH_OPEN, 17), is_dark], [VOID_FLAG, SPECIMEN_FLAGS], MATRIX_FLAG)


def label_ferrite_pearlite(pixels):
    levels = np.uint8(200 * compute_relative_grey(pixels, 0.4).clip(0, 1.2))
    threshold = cv2.threshold(levels, 0, 255, cv2.THRESH_OTSU)[0]
    conditions = [filter_mask(levels < threshold - 5, cv2.MORPH_OPEN, 3), levels < threshold + 8]
    return np.select(conditions, [CONSTITUENT_FLAG, MATRIX_FLAG | CONSTITUENT_FLAG], MATRIX_FLAG)


def label_pearlite_islands(pixels):
    """For a steel whose etched ferrite boundaries are as dark as the brighter parts of its pearlite."""
    grey = compute_relative_grey(pixels, 1.5)
    is_pearlite = filter_mask(filter_mask(grey < 0.8, cv2.MORPH_CLOSE, 5), cv2.MORPH_OPEN, 7)
    is_near = filter_mask(filter_mask(grey < 0.88, cv2.MORPH_OPEN, 3), cv2.MORPH_DILATE, 3)
    return np.select([is_pearlite, is_near], [CONSTITUENT_FLAG, SPECIMEN_FLAGS], MATRIX_FLAG)


def create_image(pixels, instances, label, size_px, has_grains, materials):
    """`label` is the class flags, or a function that computes them from the pixels."""
    zeros = np.zeros(pixels.shape[:2], np.uint8)
    class_flags = zeros + np.asarray(label(pixels) if callable(label) else label, np.uint8)
    if size_px is None:
        size_px = measure_intercept_px(instances, class_flags & MATRIX_FLAG > 0)
    return LabelledImage(pixels, zeros if instances is None else instances, class_flags, size_px, has_grains, materials)


def load_grain_set(directory, label, materials, hold_out):
    for path in sorted((directory / "images").iterdir()):
        if not (hold_out and path.name.startswith(VALIDATION_PREFIXES)):
            instances = cv2.imread(str(directory / "masks" / f"{path.stem}.png"), cv2.IMREAD_UNCHANGED)
            pixels = read_image(path, min(1, 45 / measure_intercept_px(instances, instances > 0)))
            instances = cv2.resize(instances, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            yield create_image(pixels, instances, label, None, True, materials)


def load_unlabelled(data_directory, pattern, label, size_px, has_grains, materials, zoom=1.0, crop=(0, 1, 0, 1)):
    """`crop` leaves out mount and annotations: top, bottom, left and right, as fractions of the image."""
    paths = sorted(data_directory.glob(pattern))
    if not paths:
        raise FileNotFoundError(f"No image matches {pattern} in {data_directory}.")
    for path in paths:
        pixels = read_image(path, zoom)
        top, bottom, left, right = (np.repeat(pixels.shape[:2], 2) * crop).astype(int)
        pixels = np.ascontiguousarray(pixels[top:bottom, left:right])
        yield create_image(pixels, None, label, size_px, has_grains, materials)


def simulate_demo_images(count):
    """Fields of `nital simulate`, from seeds that no test or benchmark uses."""
    for seed in range(10**6, 10**6 + count):
        pixels = cv2.cvtColor((field := simulate_aluminium((512, 512), seed)).pixels, cv2.COLOR_GRAY2RGB)
        yield create_image(pixels, field.grains, MATRIX_FLAG, None, True, (Material.CONTRASTED_GRAINS,))
        if seed % 2:
            steel = simulate_steel((512, 512), seed, ("air-cooled", "quenched", "mixed")[seed % 3])
            class_flags = np.where(steel.phases == 1, MATRIX_FLAG, CONSTITUENT_FLAG)
            instances, pixels = np.where(steel.phases == 1, steel.grains + 1, 1), np.dstack([steel.pixels] * 3)
            yield create_image(pixels, instances, class_flags, None, True, (Material.FERRITE_PEARLITE,))


def list_unlabelled_sources():
    """Rows of a probability and the arguments of `load_unlabelled`. Each image's licence allows training."""
    iron, steel, two_phase = (Material.CAST_IRON,), (Material.FERRITE_PEARLITE,), (Material.TWO_PHASE,)
    martensite, other, twinned = (Material.MARTENSITE,), (Material.OTHER,), (Material.TWINNED_GRAINS,)
    dendrites, unetched, solid = (Material.DENDRITES,), (Material.UNETCHED,), MATRIX_FLAG | CONSTITUENT_FLAG
    left, top, inner = (0, 1, 0, 0.75), (0, 0.84, 0.02, 0.98), (0.02, 0.97, 0.02, 0.97)
    return [
        (0.004, "unlabelled/training/SUS304_200*.jpg", MATRIX_FLAG, 33, True, twinned),
        (0.004, "unlabelled/training/SUS304_500*.jpg", MATRIX_FLAG, 82, True, twinned),
        (0.004, "unlabelled/training/435Q_500*.jpg", MATRIX_FLAG, 31, True, (Material.PLAIN_GRAINS,)),
        (0.004, "unlabelled/training/435Q_1000*.jpg", MATRIX_FLAG, 62, True, (Material.PLAIN_GRAINS,)),
        (0.006, "unlabelled/training/ductile-iron-c.JPG", label_etched_iron, 28, True, iron),
        (0.012, "unlabelled/training/ferrite-pearlite-*", label_ferrite_pearlite, 7.5, True, steel),
        (0.006, "unlabelled/ferrite-pearlite-4130*", label_ferrite_pearlite, 7, True, steel, 1, left),
        (0.004, "unlabelled/ductile-iron-unetched-*", label_polished_iron, 30, False, iron, 0.5),
        (0.004, "unlabelled/grey-iron*", label_polished_iron, 20, False, iron, 1, left),
        (0.007, "unlabelled/martensite*", CONSTITUENT_FLAG, 20, False, martensite, 1, left),
        (0.003, "unlabelled/aluminium-7075*", SPECIMEN_FLAGS, 25, False, unetched, 1, left),
        (0.008, "phases/superalloy/train/images/*", SPECIMEN_FLAGS, 50, False, other + two_phase),
        (0.012, "real/decarb/1045-*", label_ferrite_pearlite, 12, True, steel, 1, (0.55, 1, 0.04, 0.96)),
        (0.01, "real/steel/aisi-1018.jpg", label_pearlite_islands, 38, True, steel, 0.5),
        (0.005, "real/steel/martensite-water-quenched.jpg", CONSTITUENT_FLAG, 25, False, martensite, 0.7, inner),
        (0.004, "real/other/carbonitrided-*", CONSTITUENT_FLAG, 25, False, martensite, 0.7, (0, 0.88, 0.1, 1)),
        (0.003, "real/other/plate-precipitates.jpg", SPECIMEN_FLAGS, 25, False, other, 1, top),
        (0.003, "real/two-phase/spheroidised-*", SPECIMEN_FLAGS, 25, False, other, 0.7, top),
        (0.003, "real/two-phase/duplex-s32205.jpg", solid, 20, False, two_phase, 1, (0, 0.84, 0.42, 0.98)),
        (0.002, "real/two-phase/wc-co-6.tif", SPECIMEN_FLAGS, 50, None, two_phase),
        (0.003, "real/two-phase/ti64-bimodal.png", solid, 45, None, two_phase, 1, inner),
        (0.003, "real/dendrites/lead-tin-*", SPECIMEN_FLAGS, 40, False, dendrites),
        (0.002, "real/iron/ductile-sem.png", label_polished_iron, 30, False, iron),
    ]


def load_training_images(data_directory, hold_out):
    """Images and the probability of drawing each. The remainder of the probability is the scene simulator's."""
    grains = data_directory / "grains"
    groups = [
        (0.07, load_grain_set(grains / "316l/train", label_porous_grains, SINGLE_PHASE[:2], hold_out)),
        (0.12, load_grain_set(grains / "colour-contrast/train", MATRIX_FLAG, SINGLE_PHASE[2:], hold_out)),
        (0.03, simulate_demo_images(24)),
        *((weight, load_unlabelled(data_directory, *row)) for weight, *row in list_unlabelled_sources()),
    ]
    images, probabilities = [], []
    for weight, source in groups:
        group = list(source)
        images += group
        probabilities += [weight / len(group)] * len(group)
    return images, probabilities
