"""What grading learns from: fields of measured grains, with clicks on some of them or a gloss reading."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nital.analyses.grade.grading.features import GrainFeatures
from nital.errors import NitalError
from nital.io.tables.annotations import Point, check_inside
from nital.learning.validation import Split, split_group_folds
from nital.text import format_name_list

GOOD, BAD = "good", "bad"


@dataclass(frozen=True, eq=False)
class GrainField:
    """One image. `good` says, by grain number, whether each labelled grain is good."""

    id: str
    features: GrainFeatures
    good: Mapping[int, bool] = field(default_factory=dict)
    gloss_gu: float | None = None


def label_grains(labels: Any, clicks: Sequence[Point]) -> tuple[dict[int, bool], list[str]]:
    """The verdict on each clicked grain of one image, and a warning for the clicks that could not be used."""
    check_inside(clicks, labels.shape)
    on_grain = defaultdict(list)
    for click in clicks:
        on_grain[int(labels[click.y : click.y + 1, click.x : click.x + 1][0, 0])].append(click)
    good, warnings = {}, []
    for number, found in on_grain.items():
        rows = format_name_list(str(click.row) for click in found)
        where = f"{found[0].file}, {'rows' if len(found) > 1 else 'row'} {rows}"
        if number == 0:
            warnings.append(f"{where}: no grain of {found[0].image} lies there. Left out.")
        elif len({click.label for click in found}) > 1:
            warnings.append(
                f"{where}: these clicks disagree on one grain of {found[0].image}, near x={found[0].x}, "
                f"y={found[0].y}. Left out: delete one, or check that two grains were not merged there."
            )
        else:
            good[number] = found[0].label == GOOD
    return good, warnings


@dataclass(frozen=True, eq=False)
class LabelledGrains:
    """The labelled grains of all fields in one table. `good` is 0 or 1, and `images` indexes the fields."""

    table: np.ndarray
    good: np.ndarray
    centres: np.ndarray
    images: np.ndarray

    @staticmethod
    def from_fields(fields: Iterable[GrainField]) -> LabelledGrains:
        parts = []
        for index, one in enumerate(fields):
            numbers, grains = sorted(one.good), one.features
            rows, good = grains.get_rows(numbers), np.array([one.good[number] for number in numbers], np.intp)
            parts.append((grains.table[rows], good, grains.centres[rows], 0 * good + index))
        good_count, count = sum(part[1].sum() for part in parts), sum(len(part[1]) for part in parts)
        if not 0 < good_count < count:
            raise NitalError(
                f"Training needs both good and bad grains, but found {good_count} good and {count - good_count} bad. "
                "Click grains of both kinds."
            )
        return LabelledGrains(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def __len__(self) -> int:
        return len(self.good)

    @property
    def minority_count(self) -> int:
        return int(np.bincount(self.good, minlength=2).min())

    @property
    def can_hold_out_images(self) -> bool:
        return all(len(np.unique(self.images[self.good == label])) > 1 for label in (0, 1))

    def split_folds(self, count: int) -> list[Split]:
        """Whole images where both kinds occur in two or more, and otherwise upright strips of the images."""
        groups = self.images
        if not self.can_hold_out_images:
            groups = np.empty(len(self), np.intp)
            groups[np.lexsort((self.centres[:, 1], self.images))] = np.arange(len(self)) * count // len(self)
        folds = split_group_folds(groups, self.good, count)
        return folds if sum(len(test) for _, test in folds) == len(self) else []
