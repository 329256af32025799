"""The one loader for training: it finds images, pairs them with points and label images, and reads them as runs do."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.io.calibration.scale import resolve_objective
from nital.io.depth import Depth
from nital.io.label_mapping import LabelMapping
from nital.io.labels import infer_training_mapping, pair_labels, read_label_image
from nital.io.options import ReadOptions
from nital.io.reading import read_micrograph
from nital.io.tables.annotations import Point, check_inside, read_class_names, read_gloss, read_points
from nital.io.training_images import make_common_depth_reader
from nital.limits import MAX_CLASSES
from nital.runs.fields import Adjustment, Adjustments, Field, Images, collect_fields, load_image
from nital.segmentation.examples import Example, LazyExamples
from nital.segmentation.structure.non_specimen import exclude_non_specimen
from nital.text import format_name_list

type LabelInput = str | Path | np.ndarray | Sequence[np.ndarray]
type ClassNames = str | Path | Sequence[str]

_MAX_LABELLED_MOUNT_FRACTION = 0.01  # of an image's labels: a stroke may stray over the specimen's edge

_logger = logging.getLogger("nital")


@dataclass(frozen=True, eq=False)
class TrainingImage:
    """`labels` are the label image's stored values. `points` are only those in the image's valid area."""

    image: Micrograph
    labels: np.ndarray | None
    points: list[Point]
    adjustment: Adjustment


class TrainingSet:
    """The images that have points, labels or a gloss reading; with none given or `keep_unlabelled`, all images."""

    def __init__(
        self,
        images: Images,
        options: ReadOptions | None = None,
        adjustments: Adjustments | None = None,
        *,
        points: str | Path | None = None,
        point_column: str = "phase",
        class_names: Sequence[str] | None = None,
        labels: LabelInput | None = None,
        gloss: str | Path | None = None,
        keep_unlabelled: bool = False,
    ) -> None:
        self.options = resolve_objective(options or ReadOptions())
        label_directory = Path(labels) if isinstance(labels, str | Path) else None
        fields = collect_fields(images, [self.options.mask, label_directory], adjustments)
        if (points or label_directory) and any(field.pixels is not None for field in fields):
            raise NitalError("Points and label files name image files. With arrays, give the labels as arrays too.")
        refs = [field.ref for field in fields]
        self.points = read_points(points, refs, point_column, class_names) if points else []
        self.gloss_gu = read_gloss(gloss, refs) if gloss else {}
        self.label_sources: dict[str, Path | np.ndarray] = {}
        if isinstance(labels, str | Path):
            self.label_sources |= pair_labels(labels, refs)
        elif labels is not None:
            self.label_sources |= _pair_arrays(labels, fields)
        self._points_by_image = defaultdict(list)
        for point in self.points:
            self._points_by_image[point.image].append(point)
        annotated_ids = {*self._points_by_image, *self.label_sources, *self.gloss_gu}
        self.fields = [
            field for field in fields if field.ref.id in annotated_ids or keep_unlabelled or not annotated_ids
        ]
        self._read_image = make_common_depth_reader(self.fields, self._load_image)
        self._logged_warnings: set[str] = set()

    def __len__(self) -> int:
        return len(self.fields)

    def read(self, index: int, mapping: LabelMapping | None = None) -> TrainingImage:
        """Read and check one image and its labels. Nothing is cached. `mapping` numbers the shapes of a ROI file."""
        field = self.fields[index]
        image, points, labels = self._read_image(field), self._points_by_image.get(field.ref.id, []), None
        check_inside(points, image.shape)
        if (source := self.label_sources.get(field.ref.id)) is not None:
            labels = read_label_image(source, image_shape=image.shape, mapping=mapping).pixels
            check_label_shape(labels, image)
        if not self.options.keep_mount:
            image = self._exclude_unlabelled_mount(image, labels, points)
        if points and image.valid is not None:
            valid = image.get_valid_mask()
            if rows := [str(point.row) for point in points if not valid[point.y, point.x]]:
                self._warn_once(
                    f"{points[0].file}: {len(rows)} of the {len(points)} points of {image.id} lie outside the crop or "
                    f"in excluded area, and were not used (rows {format_name_list(rows)})."
                )
            points = [point for point in points if valid[point.y, point.x]]
        return TrainingImage(image, labels, points, field.adjustment)

    def _load_image(self, field: Field, depth: Depth | None) -> Micrograph:
        return load_image(partial(read_micrograph, usual_depth=depth), field.source, self.options, field.adjustment)

    def _exclude_unlabelled_mount(
        self, image: Micrograph, labels: np.ndarray | None, points: list[Point]
    ) -> Micrograph:
        if (specimen := exclude_non_specimen(image)) is image:
            return image
        is_labelled = np.zeros(image.shape, bool)
        if labels is not None:
            is_labelled = (labels != 0) & (labels != 255)  # strokes are drawn on black or on white
        for point in points:
            is_labelled[point.y, point.x] = True
        on_mount = ~specimen.get_valid_mask()[is_labelled & image.get_valid_mask()]
        if on_mount.sum() <= _MAX_LABELLED_MOUNT_FRACTION * on_mount.size:
            return specimen
        self._warn_once(
            f"{image.id} has labels on an area that looks like mount, so it was kept. Give --keep-mount in runs too."
        )
        return image

    def _warn_once(self, message: str) -> None:
        if message not in self._logged_warnings:
            self._logged_warnings.add(message)
            _logger.warning(message)


def load_examples(
    images: Images,
    points: str | Path | None = None,
    labels: LabelInput | None = None,
    classes: ClassNames | None = None,
    options: ReadOptions | None = None,
    adjustments: Adjustments | None = None,
) -> tuple[Sequence[Example], tuple[str, ...]]:
    """A training set of phases, with the points drawn over the label images, and its class names.

    Without `classes`, a `classes.txt` in or just above the label directory, or beside the points, gives the names.
    Failing that, names from points are numbered in alphabetical order.
    """
    given_names = find_class_names(classes, points, labels)
    training_set = TrainingSet(images, options, adjustments, points=points, class_names=given_names, labels=labels)
    point_names = sorted({point.label for point in training_set.points}, key=str.casefold)
    names, mapping = tuple(given_names or point_names), None
    if training_set.label_sources:
        if point_names and given_names is None:
            raise NitalError("Points name their phases and label images number them. Give --classes to link the two.")
        mapping = infer_training_mapping(training_set.label_sources.values(), given_names, bool(point_names))
        names = mapping.class_names
        for note in mapping.notes:
            _logger.warning(note)
    elif len(point_names) == 1:
        first, last = training_set.points[0], training_set.points[-1]
        raise NitalError(
            f"{first.file}, rows {first.row} to {last.row}: every point is {first.label!r}. "
            "Training needs points of two classes or more."
        )
    if len(names) > MAX_CLASSES:
        raise NitalError(f"There are {len(names)} classes, and the limit is {MAX_CLASSES}.")
    if len(set(names)) < len(names):
        raise NitalError(f"Each class needs its own name, but they are {', '.join(names)}.")

    def load_example(index: int) -> Example:
        item = training_set.read(index, mapping)
        numbers = mapping.apply(item.labels) if mapping and item.labels is not None else None
        return Example.from_labels(item.image, numbers, item.points, names)

    examples = LazyExamples(load_example, len(training_set))
    if training_set.options.crop or training_set.options.mask:
        _check_classes_remain(examples, names, set(point_names))
    return examples, names


def check_label_shape(labels: np.ndarray, image: Micrograph) -> None:
    if labels.shape != image.shape:
        found, expected = ("x".join(map(str, shape[::-1])) for shape in (labels.shape, image.shape))
        raise NitalError(f"The labels of {image.id} are {found} pixels, but the image is {expected}.")


def _check_classes_remain(examples: Sequence[Example], names: Sequence[str], labelled_names: set[str]) -> None:
    """A class with no labels left would be reported as 0% in every image."""
    remaining = {names[number - 1] for example in examples for number in np.unique(example.labels) if number}
    if lost := sorted(labelled_names - remaining):
        raise NitalError(f"All points of {format_name_list(lost)} lie outside the crop or mask. Add points inside it.")


def _pair_arrays(labels: np.ndarray | Sequence[np.ndarray], fields: Sequence[Field]) -> dict[str, np.ndarray]:
    arrays = [np.asarray(array) for array in ([labels] if getattr(labels, "ndim", None) == 2 else labels)]
    if len(arrays) != len(fields) or any(array.dtype.kind not in "biu" or array.min() < 0 for array in arrays):
        raise NitalError(f"Expected {len(fields)} arrays of labels, each of whole numbers from 0.")
    return {field.ref.id: array for field, array in zip(fields, arrays, strict=True)}


def find_class_names(classes: ClassNames | None, *sources: LabelInput | None) -> list[str] | None:
    if classes is not None:
        return read_class_names(classes) if isinstance(classes, str | Path) else list(classes)
    for source in (Path(source).absolute() for source in sources if isinstance(source, str | Path)):
        for directory in (source, source.parent):
            if (directory / "classes.txt").is_file():
                return read_class_names(directory / "classes.txt")
    return None
