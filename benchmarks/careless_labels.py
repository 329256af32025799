"""Generators of labels as people give them, from full masks. Each maps a list of masks to a list of label images."""

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from nital.simulate.structure import grow_polycrystal, smooth_noise

BRUSH_RADIUS_PX = 6  # the app's default


def list_classes(masks):
    return np.unique(np.concatenate([np.unique(mask[mask > 0]) for mask in masks]))


def sample_uniform_points(masks, rng, point_counts):
    """`point_counts[k]` uniformly random pixels of the k-th class."""
    labels = [np.zeros_like(mask) for mask in masks]
    for label, point_count in zip(list_classes(masks), point_counts, strict=True):
        indices = [np.flatnonzero(mask == label) for mask in masks]
        areas = np.array([len(found) for found in indices])
        for image, count in enumerate(rng.multinomial(point_count, areas / areas.sum())):
            labels[image].flat[rng.choice(indices[image], count)] = label
    return labels


def sample_centre_clicks(masks, rng, click_count=15):
    """Clicks at local maxima of each class's distance transform, with probability proportional to its square."""
    labels = [np.zeros_like(mask) for mask in masks]
    for label in list_classes(masks):
        peaks = []
        for image, mask in enumerate(masks):
            depth = ndimage.distance_transform_edt(np.pad(mask == label, 1))[1:-1, 1:-1]
            indices = np.flatnonzero((depth == ndimage.maximum_filter(depth, 21)) & (depth > 0))
            peaks += [(image, index, depth.flat[index]) for index in indices]
        weights = np.array([depth**2 for *_, depth in peaks])
        for chosen in rng.choice(len(peaks), min(click_count, len(peaks)), replace=False, p=weights / weights.sum()):
            labels[peaks[chosen][0]].flat[peaks[chosen][1]] = label
    return labels


def widen_strokes(strokes, radius_px=BRUSH_RADIUS_PX):
    """The same strokes with a wider brush, not clipped to their phase."""
    widened = []
    for labels in strokes:
        centres = sum(label * skeletonize(labels == label) for label in range(1, labels.max() + 1))
        distance, nearest = ndimage.distance_transform_edt(centres == 0, return_indices=True)
        widened.append((centres[*nearest] * (distance <= radius_px + 0.5)).astype(np.uint8))
    return widened


def paint_straight_strokes(mask, rng, stroke_count=3, length_px=50, radius_px=BRUSH_RADIUS_PX, candidate_count=200):
    """For each class, the `stroke_count` purest of `candidate_count` random straight strokes."""
    labels = np.zeros_like(mask)
    for label in list_classes([mask]):
        candidates = []
        for _ in range(candidate_count):
            start = rng.uniform(length_px, np.array(mask.shape[::-1]) - length_px)
            angle = rng.uniform(0, 2 * np.pi)
            ends = np.array([start, start + length_px * np.array([np.cos(angle), np.sin(angle)])], int).tolist()
            candidates.append(np.flatnonzero(cv2.line(np.zeros_like(mask), *ends, 1, 2 * radius_px)))
        for indices in sorted(candidates, key=lambda indices: np.mean(mask.flat[indices] == label))[-stroke_count:]:
            labels.flat[indices] = label
    return labels


def corrupt_labels(labels, rng, error_rate=0.05):
    """Give `error_rate` of the points or strokes (connected components) another class."""
    classes, corrupted = list_classes(labels), [image.copy() for image in labels]
    for source, target in zip(labels, corrupted, strict=True):
        for label in classes:
            components, count = ndimage.label(source == label, np.ones((3, 3)))
            for component in np.flatnonzero(rng.random(count) < error_rate) + 1:
                target[components == component] = rng.choice(classes[classes != label])
    return corrupted


def simulate_fine_steel(seed, shape=(384, 512), grain_px=8):
    """Grey pixels and the mask of a ferrite-pearlite steel whose grains are narrower than the default brush."""
    rng = np.random.default_rng(seed)
    crystal = grow_polycrystal(shape, grain_px, rng, waviness=0.08)
    is_pearlite = (rng.random(crystal.count + 1) < 0.3)[crystal.grains]
    pearlite = crystal.spread(rng.normal(0.42, 0.07, crystal.count + 1)) + 0.1 * smooth_noise(shape, 1.2, rng)
    ferrite = crystal.spread(rng.normal(0.76, 0.03, crystal.count + 1))
    surface = np.where(is_pearlite, pearlite, ferrite) * (1 - 0.4 * crystal.lines(1 + 0 * crystal.boundary_draw))
    grey = ndimage.gaussian_filter(surface, 0.7) + rng.normal(0, 0.02, shape)
    return (255 * grey).clip(0, 255).astype(np.uint8), is_pearlite.astype(np.uint8) + 1
