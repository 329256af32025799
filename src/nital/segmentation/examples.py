"""The input of phase training: images with some or all of their pixels labelled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nital.cache import LRUCache
from nital.image.micrograph import Micrograph
from nital.io.tables.annotations import Point
from nital.parallel import map_in_threads
from nital.progress import track_progress

_CACHE_BYTES = 192 * 2**20


@dataclass(frozen=True, eq=False)
class Example:
    """`labels` is uint8 at the image's size: 0 unlabelled or excluded, 1.. the classes."""

    image: Micrograph
    labels: np.ndarray

    @staticmethod
    def from_labels(
        image: Micrograph, labels: np.ndarray | None, points: Sequence[Point] = (), class_names: Sequence[str] = ()
    ) -> Example:
        """Draw `points` over a copy of `labels`, and clear the image's excluded area."""
        numbers = np.zeros(image.shape, np.uint8) if labels is None else labels.astype(np.uint8)
        for point in points:
            numbers[point.y, point.x] = class_names.index(point.label) + 1
        if image.valid is not None:
            numbers *= image.get_valid_mask()
        return Example(image, numbers)


class LazyExamples(Sequence[Example]):
    """Loaded on demand into a bounded cache, so that memory does not grow with their number."""

    def __init__(self, load: Callable[[int], Example], count: int) -> None:
        self._load, self._count = load, count
        self._cache: LRUCache[Example] = LRUCache(
            _CACHE_BYTES, lambda example: example.image.bytes_held + example.labels.nbytes
        )

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        selection = range(self._count)[index]
        if isinstance(selection, range):
            return [self[position] for position in selection]
        return self._cache.get(selection, lambda: self._load(selection))


def map_images[Result](
    examples: Sequence[Example], function: Callable[[Micrograph], Result], description: str
) -> list[Result]:
    """Load the images and apply `function` to them, on every core."""
    results = map_in_threads(lambda index: function(examples[index].image), range(len(examples)))
    return list(track_progress(results, description, len(examples)))
