"""Which class each stored value of a label image stands for, decided once for a set of images."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from nital.errors import NitalError
from nital.limits import MAX_CLASSES
from nital.text import format_count, format_name_list

WHITE_VALUES = (255, 65535)
MAX_INFO_BAR_SHARE = 0.25
MIN_ZERO_CLASS_SHARE = 0.05
# Strokes leave at least this share unlabelled; evenly spaced values, as in dense masks, need the higher share.
MIN_BACKGROUND_SHARE, MIN_EVEN_BACKGROUND_SHARE = 0.5, 0.9


@dataclass(frozen=True)
class LabelMapping:
    """Class `n` is named `class_names[n - 1]` and stored as `values[n - 1]` (None if no image holds it)."""

    values: tuple[int | None, ...]
    class_names: tuple[str, ...]
    notes: tuple[str, ...] = ()

    def apply(self, labels: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
        """uint8 class numbers from 1, with 0 for other values and outside `valid`."""
        classes = np.zeros(labels.shape, np.uint8)
        for number, value in enumerate(self.values, 1):
            if value is not None:
                classes[labels == value] = number
        return classes if valid is None else classes * valid


@dataclass
class ValueCounts:
    """Pixel counts by stored value, over the valid pixels of a set of label images."""

    counts: Counter[int] = field(default_factory=Counter)
    has_zeros_in_specimen: bool = False
    """False while all zeros form a strip under the picture, where an info bar was excluded."""

    def add(self, labels: np.ndarray, valid: np.ndarray | None = None) -> None:
        values, counts = np.unique(labels if valid is None else labels[valid], return_counts=True)
        self.counts.update(dict(zip(map(int, values), counts.tolist(), strict=True)))
        if 0 in values:
            strip_rows = int(np.argmax(labels.any(axis=1)[::-1]))
            is_strip = 0 < strip_rows <= MAX_INFO_BAR_SHARE * len(labels) and labels[:-strip_rows].all()
            self.has_zeros_in_specimen |= not is_strip

    def merge(self, other: ValueCounts) -> None:
        self.counts.update(other.counts)
        self.has_zeros_in_specimen |= other.has_zeros_in_specimen

    def may_have_zero_class(self) -> bool:
        """Programs that number from 0 give it to the matrix; a few zeros are patches that nobody labelled."""
        return self.has_zeros_in_specimen and self.get_share(0) >= MIN_ZERO_CLASS_SHARE

    def get_share(self, value: int) -> float:
        return self.counts[value] / max(1, self.counts.total())


def map_phase_values(found: ValueCounts, class_names: Sequence[str] | None) -> LabelMapping:
    """The mapping for dense phase maps, in which every pixel that is not excluded has a class."""
    values, names = sorted(found.counts), tuple(class_names or ())
    if not values:
        return map_class_numbers(values, names)
    if len(values) <= 2 and values[0] == 0 and values[-1] in (1, *WHITE_VALUES) and len(names) <= 2:
        return _map_binary_values(values[-1], names)
    has_ignore_value = values[-1] in WHITE_VALUES and len(values) > 1 and 0 < values[-2] <= MAX_CLASSES
    if has_ignore_value:
        ignored = values.pop()
        note = f"Label value {ignored} ({100 * found.get_share(ignored):.3g}% of the pixels) was excluded."
    has_zero_class = found.may_have_zero_class() or (has_ignore_value and 0 in values)
    if not _are_class_numbers(values, names):
        mapping = _map_grey_levels([value for value in values if value or found.has_zeros_in_specimen], names)
    elif has_zero_class and (len(names) == values[-1] + 1 or (has_ignore_value and not names)):
        mapping = _map_in_order(range(values[-1] + 1), names)
    elif has_zero_class and len(names) > values[-1]:
        raise NitalError(
            f"the label values {_format_values(values)} are ambiguous with {len(names)} class names: 0 may be "
            f"{names[0]} or excluded. Give {values[-1] + 1} names if 0 is a phase, or {values[-1]} if it is excluded."
        )
    else:
        mapping = map_class_numbers(values, names)
        if found.has_zeros_in_specimen and len(names) != values[-1]:
            share = 100 * found.get_share(0)
            advice = "If it is a phase, add 1 to all labels."
            mapping = _add_note(mapping, f"Label value 0 ({share:.3g}% of the pixels) was excluded. {advice}")
    return _add_note(mapping, note) if has_ignore_value else mapping


def map_training_values(found: ValueCounts, class_names: Sequence[str] | None, has_points: bool) -> LabelMapping:
    """The mapping for training labels: strokes on black or white, or dense masks."""
    values, names = sorted(found.counts), tuple(class_names or ())
    if len(values) == 2 and values[0] == 0 and values[1] in WHITE_VALUES:
        # Strokes of one class train nothing without points, so this is a dense mask.
        if not has_points and len(names) <= 2:
            return _map_binary_values(values[1], names)
        return _map_in_order([values[1], *[None] * (len(names) - 1)], names)
    background = _find_background(found, names)
    if background:
        values.remove(background)
    if background and values[:1] == [0] and len(names) in (0, len(values)):
        return _map_in_order(values, names)
    if _are_class_numbers(values, names):
        is_dense = background is None and found.may_have_zero_class() and not has_points
        if is_dense and len(names) == values[-1] + 1:
            return _map_in_order(range(len(names)), names)
        if names or not background:
            return map_class_numbers(values, names)
    keeps_zero = background is None and found.has_zeros_in_specimen
    return _map_grey_levels([value for value in values if value or keeps_zero], names)


def map_class_numbers(values: Sequence[int], names: Sequence[str]) -> LabelMapping:
    """nital's own convention: 0 is excluded and 1, 2, ... are the classes."""
    maximum, limit = max(values, default=0), len(names) or MAX_CLASSES
    if maximum > limit:
        fix = "Add its name to --classes" if names else "Number the phases 1, 2, 3..., or use `measure grains`"
        raise NitalError(f"expected phase labels from 0 to {limit}, found {maximum}. {fix}.")
    count = len(names) or maximum
    return LabelMapping(tuple(range(1, count + 1)), tuple(names) or _get_default_names(count))


def _find_background(found: ValueCounts, names: Sequence[str]) -> int | None:
    """The value of unlabelled pixels: black or white, where most pixels have it."""
    values = sorted(found.counts)
    if not values or (not _are_class_numbers(values, names) and len(names) == len(values) and 0 not in values):
        return None
    if values[-1] in WHITE_VALUES and (len(values) == 1 or 0 < values[-2] <= MAX_CLASSES):
        return values[-1]
    steps = np.diff(sorted({0, *values}))
    is_even = len(steps) > 1 and values[-1] in WHITE_VALUES and np.ptp(steps) <= 1
    min_share = MIN_EVEN_BACKGROUND_SHARE if is_even and len(names) != len(values) - 1 else MIN_BACKGROUND_SHARE
    return next((value for value in (0, *WHITE_VALUES) if found.get_share(value) > min_share), None)


def _are_class_numbers(values: Sequence[int], names: Sequence[str]) -> bool:
    """As opposed to grey levels, which are larger than the class count and never consecutive."""
    is_consecutive = any(high - low == 1 for low, high in pairwise(sorted({0, *values})))
    return is_consecutive or max(values, default=0) <= (len(names) or MAX_CLASSES)


def _map_binary_values(white: int, names: Sequence[str]) -> LabelMapping:
    if len(names) == 2:
        return _map_in_order((0, white), names)
    return _map_in_order((white, 0), (*names, "other") if names else ())


def _map_grey_levels(values: Sequence[int], names: Sequence[str]) -> LabelMapping:
    if len(values) == len(names) or (not names and len(values) <= MAX_CLASSES):
        return _map_in_order(values, names)
    if len(values) == len(names) + 1 and values[0] == 0:
        return _map_in_order(values[1:], names)
    # A renormalised export that lacks a class: n classes are stored as k * white / n, or as k * white / (n - 1) from 0.
    white, count = WHITE_VALUES[values[-1] > WHITE_VALUES[0]], len(names)
    candidates = set()
    for levels in (np.linspace(0, white, count + 1)[1:], np.linspace(0, white, count)):
        stored = tuple(next((value for value in values if abs(value - level) <= 1), None) for level in levels)
        if {value for value in values if value} <= set(stored):
            candidates.add(stored)
    if len(candidates) != 1:
        raise NitalError(
            f"found {format_count(len(values), 'label value')} ({_format_values(values)}) for "
            f"{count or f'at most {MAX_CLASSES}'} classes. Number the phases 1, 2, 3..., "
            "or give --classes with one name for each value."
        )
    return _map_in_order(candidates.pop(), names)


def _map_in_order(values: Iterable[int | None], names: Sequence[str]) -> LabelMapping:
    values = tuple(values)
    names = tuple(names) or _get_default_names(len(values))
    pairs = ", ".join(f"{value} as {name}" for value, name in zip(values, names, strict=True) if value is not None)
    is_identity = values == tuple(range(1, len(values) + 1))
    return LabelMapping(values, names, () if is_identity else (f"The label values were read as follows: {pairs}.",))


def _add_note(mapping: LabelMapping, note: str) -> LabelMapping:
    return LabelMapping(mapping.values, mapping.class_names, (*mapping.notes, note))


def _get_default_names(count: int) -> tuple[str, ...]:
    return tuple(f"phase {number}" for number in range(1, count + 1))


def _format_values(values: Iterable[int]) -> str:
    return format_name_list(map(str, values))
