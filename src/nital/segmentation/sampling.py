"""A seeded, stratified sample of the labelled pixels, grouped for holding out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from nital.errors import NitalError
from nital.segmentation.examples import Example

REGION_GRID = (2, 3)


@dataclass(frozen=True, eq=False)
class PixelSample:
    """One entry a pixel, ordered by image.

    `images` indexes the examples and `classes` counts from 0. `weights` says how many labelled pixels each stands for.
    `groups` are what validation holds out together: an image, or a region of one that alone shows some class.
    """

    images: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    classes: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def holds_out_whole_images(self) -> bool:
        return len(np.unique(self.groups)) == len(np.unique(self.images))

    def select(self, rows: np.ndarray) -> PixelSample:
        return PixelSample(*(column[rows] for column in vars(self).values()))

    def iter_images(self) -> Iterator[tuple[int, slice]]:
        """Each sampled example's index and its slice of the sample."""
        for image, start, count in zip(*np.unique(self.images, return_index=True, return_counts=True), strict=True):
            yield int(image), slice(start, start + count)


def sample_pixels(examples: Iterable[Example], class_count: int, per_class: int = 1000, seed: int = 0) -> PixelSample:
    """Up to `per_class` pixels of each class, spread evenly over the images that show it. Reads each example once."""
    rng = np.random.default_rng(seed)
    candidates: dict[tuple[int, int], tuple[np.ndarray, int]] = {}
    for image, example in enumerate(examples):
        for label in range(class_count):
            indices = np.flatnonzero(example.labels == label + 1)
            if len(indices):
                chosen = rng.choice(indices, min(per_class, len(indices)), replace=False)
                candidates[image, label] = np.column_stack(np.divmod(chosen, example.labels.shape[1])), len(indices)
    labelled_classes = sorted({label for _, label in candidates})
    if len(labelled_classes) < 2:
        raise NitalError(
            f"Training needs labels of two classes or more, but found {len(labelled_classes)}. Add labels."
        )

    quotas: dict[tuple[int, int], int] = {}
    single_image_indices = set()
    for label in labelled_classes:
        keys = sorted((key for key in candidates if key[1] == label), key=lambda key: candidates[key][1])
        remaining = per_class
        for position, key in enumerate(keys):  # what a sparse image cannot fill passes to the richer ones
            quotas[key] = min(candidates[key][1], max(1, remaining // (len(keys) - position)))
            remaining -= quotas[key]
        if len(keys) == 1:
            single_image_indices.add(keys[0][0])

    counts = [quotas[key] for key in candidates]
    images, classes = np.repeat(list(candidates), counts, axis=0).T
    rows, columns = np.concatenate([positions[: quotas[key]] for key, (positions, _) in candidates.items()]).T
    weights = np.repeat([total / quotas[key] for key, (_, total) in candidates.items()], counts)
    groups = images * np.prod(REGION_GRID)
    for image in single_image_indices:
        in_image = images == image
        groups[in_image] += _assign_bands(rows[in_image], REGION_GRID[0]) * REGION_GRID[1] + _assign_bands(
            columns[in_image], REGION_GRID[1]
        )
    return PixelSample(images, rows, columns, classes, weights, groups)


def _assign_bands(positions: np.ndarray, count: int) -> np.ndarray:
    """Which of `count` equally filled bands each position lies in."""
    return np.searchsorted(np.quantile(positions, np.arange(1, count) / count), positions)
