"""What `--points` and `--labels` say about a run's images, by role."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.io.hashing import hash_array, hash_file
from nital.io.label_mapping import LabelMapping
from nital.io.labels import infer_training_mapping, read_label_image
from nital.io.tables.annotations import Point, check_inside
from nital.runs.training_set import TrainingSet, check_label_shape
from nital.segmentation.class_map import Marks
from nital.text import fold_name


@dataclass(frozen=True, eq=False)
class Annotations:
    """`points` and `label_sources` are by image id. The classes of `mapping` are among `roles`."""

    roles: tuple[str, ...]
    points: Mapping[str, list[Point]] = field(default_factory=dict)
    label_sources: Mapping[str, Path | np.ndarray] = field(default_factory=dict)
    mapping: LabelMapping | None = None

    @staticmethod
    def collect(training_set: TrainingSet, roles: tuple[str, ...], classes: Sequence[str] | None) -> Annotations:
        """`classes` name the label images' values; by default they are numbered as `roles`."""
        points, mapping = defaultdict(list), None
        for point in training_set.points:
            points[point.image].append(point)
        if sources := training_set.label_sources:
            mapping = infer_training_mapping(sources.values(), match_roles(classes or roles, roles), bool(points))
            for note in mapping.notes:
                logging.getLogger("nital").warning(note)
        return Annotations(roles, dict(points), sources, mapping)

    def __contains__(self, image_id: str) -> bool:
        return image_id in self.points or image_id in self.label_sources

    def read_labels(self, image: Micrograph) -> np.ndarray:
        """uint8 numbers into `roles` from 1, with the points drawn over the label image."""
        labels = np.zeros(image.shape, np.uint8)
        if self.mapping and (source := self.label_sources.get(image.id)) is not None:
            stored = read_label_image(source, image_shape=image.shape, mapping=self.mapping).pixels
            check_label_shape(stored, image)
            numbers = [0, *(self.roles.index(name) + 1 for name in self.mapping.class_names)]
            labels = np.array(numbers, np.uint8)[self.mapping.apply(stored)]
        check_inside(points := self.points.get(image.id, []), image.shape)
        for point in points:
            labels[point.y, point.x] = self.roles.index(point.label) + 1
        return labels

    def read_marks(self, image: Micrograph) -> Marks:
        if image.id in self.label_sources:
            return Marks.from_labels(self.read_labels(image), self.roles)
        check_inside(points := self.points.get(image.id, []), image.shape)
        indices = [self.roles.index(point.label) for point in points]
        return Marks.from_points(np.array([(point.x, point.y) for point in points]), np.array(indices), self.roles)

    def compute_key(self) -> list[object]:
        """Changes with the annotations."""
        points = [(one.image, one.x, one.y, one.label) for group in self.points.values() for one in group]
        hashes = [hash_file(one) if isinstance(one, Path) else hash_array(one) for one in self.label_sources.values()]
        return [points, hashes, self.mapping and self.mapping.class_names]


def match_roles(names: Sequence[str], roles: Sequence[str]) -> tuple[str, ...]:
    """The role of each class name, whatever its letter case."""
    spellings = {fold_name(role): role for role in roles}
    if unknown := [name for name in names if fold_name(name) not in spellings]:
        raise NitalError(f"The class {unknown[0]!r} is no role of this analysis. Its roles are {', '.join(roles)}.")
    return tuple(spellings[fold_name(name)] for name in names)
