"""The class map that every geometry reads, and the marks from which one is made."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from nital.image.lazy import map_pixels
from nital.measure.bands import Labels

MOUNT, IGNORE = "mount", "ignore"
"""The roles that are valid in every analysis."""


@dataclass(frozen=True, eq=False)
class ClassMap:
    """uint8 `labels` at the image's size, lazy for a mosaic: n is `roles[n - 1]`, and 0 does not count.

    `roles` are those that the source of the map can tell apart. `errors` are its own 95% half-widths of their area
    fractions in percentage points, by role. `data` is what a source hands to its own analysis, such as sub-pixel
    outlines; the geometry must work without it.
    """

    labels: Labels
    roles: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    errors: dict[str, float] = field(default_factory=dict)
    data: Any = None

    def select(self, *roles: str) -> Labels:
        """The bool mask of these roles. One that the map lacks selects nothing."""
        return map_pixels(partial(np.take, np.array([False, *(role in roles for role in self.roles)])), self.labels)

    def select_specimen(self) -> Labels:
        return self.select(*(role for role in self.roles if role not in (MOUNT, IGNORE)))


@dataclass(frozen=True, eq=False)
class Marks:
    """Labelled pixels of one image, from clicks, strokes or an automatic proposal.

    `points` are (n, 2) integer x and y, and `indices` point into `roles`, each of which has at least one.
    """

    points: np.ndarray
    indices: np.ndarray
    roles: tuple[str, ...]

    @staticmethod
    def from_labels(labels: np.ndarray, roles: Sequence[str]) -> Marks:
        """From a label image in which 0 is unlabelled and n is `roles[n - 1]`."""
        rows, columns = np.nonzero(labels)
        return Marks.from_points(np.column_stack([columns, rows]), labels[rows, columns] - 1, roles)

    @staticmethod
    def from_points(points: np.ndarray, indices: np.ndarray, roles: Sequence[str]) -> Marks:
        """Drops the roles that have no point."""
        used, indices = np.unique(np.asarray(indices, int), return_inverse=True)
        return Marks(np.asarray(points, int).reshape(-1, 2), indices, tuple(roles[index] for index in used))

    def get_points(self, role: str) -> np.ndarray:
        return self.points[self.indices == (self.roles.index(role) if role in self.roles else -1)]

    def select(self, is_kept: np.ndarray) -> Marks:
        return Marks.from_points(self.points[is_kept], self.indices[is_kept], self.roles)

    def to_labels(self, shape: tuple[int, int], roles: Sequence[str] | None = None) -> np.ndarray:
        """uint8, numbered by `roles` (by default its own) from 1."""
        numbers = np.array([(roles or self.roles).index(role) + 1 for role in self.roles], np.uint8)
        labels = np.zeros(shape, np.uint8)
        labels[self.points[:, 1], self.points[:, 0]] = numbers[self.indices]
        return labels
