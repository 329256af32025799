"""`RoleAnalysis`: an analysis whose geometry reads a class map, from clicks, labels, a model or its own proposal."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from nital.errors import NitalError, NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.image.tiles import get_full_window
from nital.runs.annotations import Annotations, match_roles
from nital.runs.corrections import TEACH, Correction, Segmentation, Tool, keep_segmentation
from nital.runs.definition import AnalysisDefinition
from nital.runs.fields import Adjustments, Images
from nital.runs.label_edits import draw_shapes
from nital.runs.recipe import Recipe
from nital.runs.training_set import TrainingSet, find_class_names
from nital.segmentation.class_map import IGNORE, MOUNT, ClassMap, Marks
from nital.segmentation.examples import Example, LazyExamples
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.role_classifier import (
    classify_marks,
    classify_with_model,
    exclude_unmarked_mount,
    select_valid_marks,
)
from nital.segmentation.structure.non_specimen import exclude_non_specimen

MIN_DENSE_SHARE = 0.5
"""A label image that covers this share of the valid area is the class map itself; a sparser one holds strokes."""
_MAX_MARK_COUNT = 200_000


@dataclass(frozen=True)
class Role:
    """A class that a geometry needs. `hint` says where to click. Any of `substitutes` also meets `is_required`."""

    name: str
    hint: str
    is_required: bool = True
    substitutes: tuple[str, ...] = ()


_COMMON_ROLES = (
    Role(MOUNT, "Click the resin or the empty area around the specimen.", is_required=False),
    Role(IGNORE, "Click text, stains or anything else that must not count.", is_required=False),
)


class RoleRecipe(Recipe):
    points: Path | None = Field(default=None, description="Clicks on each role: a CSV of image,x,y,phase.")
    labels: Path | None = Field(
        default=None,
        description="Strokes or complete label images, named like the images; 0 is unlabelled.",
        json_schema_extra={"metavar": "DIR"},
    )
    classes: Path | None = Field(default=None, description="The role of each label value, one a line.")
    model: Path | None = Field(default=None, description="A model from this analysis's `train`.")


class RoleAnalysis[Options: RoleRecipe](AnalysisDefinition[Options]):
    """A subclass declares `roles` and `build_segmentation`, and may `propose` a class map without help."""

    options_model: ClassVar[type[Recipe]] = RoleRecipe
    excludes_mount = False  # each route decides, so that a click can overrule the finder
    roles: Sequence[Role]
    """In the order in which they are clicked, and numbered in label images. Mount and ignore are appended."""

    def __init__(self, options: Options, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        self.roles = (*self.roles, *(one for one in _COMMON_ROLES if all(one.name != own.name for own in self.roles)))
        self.role_names = tuple(role.name for role in self.roles)
        hint = "Click three to five places in each role."
        self.tools = (Tool(TEACH, "Teach", "click", hint, keep_segmentation, self.role_names), *self.tools)
        self.annotations = Annotations(self.role_names)
        self._marked_roles: set[str] = set()
        self._dense_image_ids: set[str] = set()
        self.model = self.open_model("model", PhaseModel.load)
        if self.model:
            self.depth, self.simulated = self.model.depth, self.model.simulated
            if missing := self.find_missing_roles(self.match_model_classes(self.model.classes)):
                raise NitalError(
                    f"model needs a class named {missing[0].name}; its classes are {', '.join(self.model.classes)}."
                )

    @abstractmethod
    def build_segmentation(self, image: Micrograph, class_map: ClassMap) -> Segmentation:
        """What `measure` reads, from the class map and nothing of how that was made."""

    def propose(self, image: Micrograph) -> ClassMap:
        """The automatic route. Raise `NotMeasurableError` with the cause where it finds no structure."""
        raise NotMeasurableError("This analysis has no automatic route.")

    def classify_marks(self, image: Micrograph, marks: Marks) -> ClassMap:
        """`marks` have every required role. Override it to use what the geometry knows, such as an order."""
        return classify_marks(image if self.options.reading.keep_mount else exclude_unmarked_mount(image, marks), marks)

    def classify_with_model(self, image: Micrograph, model: PhaseModel) -> ClassMap:
        roles = self.match_model_classes(model.classes)
        keeps_mount = self.options.reading.keep_mount or MOUNT in roles
        class_map = classify_with_model(image if keeps_mount else exclude_non_specimen(image), model)
        return replace(class_map, roles=roles, errors=dict(zip(roles, class_map.errors.values(), strict=False)))

    def match_model_classes(self, classes: Sequence[str]) -> tuple[str, ...]:
        return match_roles(classes, self.role_names)

    def find_missing_roles(self, marked: Sequence[str]) -> list[Role]:
        """The roles that must still be clicked, in order."""
        return [role for role in self.roles if role.is_required and not {role.name, *role.substitutes} & {*marked}]

    def has_enough_marks(self, marks: Marks) -> bool:
        """Whether an image's own marks decide its map. If not, it gets the model of all the run's marks."""
        return self._marked_roles - {MOUNT, IGNORE} <= {*marks.roles} and not self.find_missing_roles(marks.roles)

    def build_training_labels(self, image: Micrograph, marks: Marks, roles: Sequence[str]) -> np.ndarray:
        """The labels, numbered by `roles` from 1, that a model learns from these marks."""
        return marks.to_labels(image.shape, roles)

    def prepare_run(self, sources: Sequence[Any]) -> Any:
        if not (training_set := self._open_training_set(sources)):
            return None
        if self.model:
            raise NitalError("Give either --model, or --points and --labels. To improve a model, train it again.")
        marks = self._read_all_marks(training_set)
        is_decided = [
            field.ref.id in self._dense_image_ids or self.has_enough_marks(own)
            for field, own in zip(training_set.fields, marks, strict=True)
        ]
        if sum(is_decided) < len(sources):
            self.model = self.fit_model(training_set, marks)
        return self.annotations.compute_key()

    def train(self, images: Images, adjustments: Adjustments | None = None) -> PhaseModel:
        """A model of the recipe's points and labels, and of the Teach corrections in `adjustments`."""
        training_set = self._open_training_set(images, adjustments)
        training_set = training_set or TrainingSet(images, self.options.reading.copy_with(keep_mount=True), adjustments)
        return self.fit_model(training_set, self._read_all_marks(training_set))

    def _open_training_set(self, images: Images, adjustments: Adjustments | None = None) -> TrainingSet | None:
        points, labels = self.options.points, self._models.get("labels", self.options.labels)
        if "points" in self._models:
            raise NitalError(f"points: expected the path of a CSV file, found {type(self._models['points']).__name__}.")
        if points is None and labels is None:
            return None
        reading = self.options.reading.copy_with(keep_mount=True)
        training_set = TrainingSet(
            images, reading, adjustments, points=points, class_names=self.role_names, labels=labels
        )
        classes = find_class_names(self._models.get("classes", self.options.classes), labels)
        self.annotations = Annotations.collect(training_set, self.role_names, classes)
        return training_set

    def _read_all_marks(self, training_set: TrainingSet) -> list[Marks]:
        """For each image of the set. Large label images are thinned, since only their roles and a sample matter."""
        found = []
        for index, field in enumerate(training_set.fields):
            image = replace(training_set.read(index).image, id=field.ref.id)
            clicks = [one for one in field.adjustment.corrections if one.tool == TEACH]
            marks = self._read_marks(image, clicks)
            if not clicks and len(marks.points) >= MIN_DENSE_SHARE * np.count_nonzero(image.get_valid_mask()):
                self._dense_image_ids.add(image.id)
            found.append(marks if len(marks.points) <= _MAX_MARK_COUNT else _thin_marks(marks))
        self._marked_roles = {role for marks in found for role in marks.roles}
        return found

    def fit_model(self, training_set: TrainingSet, marks: Sequence[Marks]) -> PhaseModel:
        from nital.segmentation.phase_training import fit_phase_model

        roles = [role for role in self.role_names if role in self._marked_roles]
        if missing := self.find_missing_roles(roles):
            raise NitalError(f"No point or label in the valid area has the role {missing[0].name}. {missing[0].hint}")
        indices = [index for index, one in enumerate(marks) if one.roles]

        def load_example(position: int) -> Example:
            image, own = training_set.read(indices[position]).image, marks[indices[position]]
            image = image if self.options.reading.keep_mount or MOUNT in roles else exclude_unmarked_mount(image, own)
            return Example.from_labels(image, self.build_training_labels(image, own, roles))

        return fit_phase_model(LazyExamples(load_example, len(indices)), roles)

    def _read_marks(self, image: Micrograph, clicks: Sequence[Correction]) -> Marks:
        """`clicks` replace the image's annotations."""
        if not clicks:
            return select_valid_marks(image, self.annotations.read_marks(image))
        numbers = [self.role_names.index(match_roles([one.value or ""], self.role_names)[0]) + 1 for one in clicks]
        shapes = [(one.points, one.radius_px, number) for one, number in zip(clicks, numbers, strict=True)]
        if any(one.radius_px for one in clicks):
            marks = Marks.from_labels(draw_shapes(shapes, get_full_window(image.shape)), self.role_names)
        else:
            rows = np.array([(x, y, number - 1) for points, _, number in shapes for x, y in points])
            rows = rows[((rows[:, :2] >= 0) & (rows[:, :2] < image.shape[::-1])).all(1)]
            marks = Marks.from_points(rows[:, :2], rows[:, 2], self.role_names)
        return select_valid_marks(image, marks)

    def segment(self, image: Micrograph) -> Segmentation:
        return self.segment_clicks(image, ())

    def segment_clicks(self, image: Micrograph, clicks: Sequence[Correction]) -> Segmentation:
        class_map, route = self.build_class_map(image, clicks)
        segmentation = self.build_segmentation(image, class_map)
        return replace(segmentation, warnings=(*class_map.warnings, *segmentation.warnings), route=route)

    def build_class_map(self, image: Micrograph, clicks: Sequence[Correction]) -> tuple[ClassMap, str]:
        """The map and its route. The image's own `clicks` come first, then its annotations, then the model."""
        if not clicks and image.id in self._dense_image_ids:
            absent = [role.name for role in self.find_missing_roles(list(self._marked_roles))]
            roles = [role for role in self.role_names if role in {*self._marked_roles, *absent}]
            numbers = [0, *(roles.index(role) + 1 if role in roles else 0 for role in self.role_names)]
            labels = np.array(numbers, np.uint8)[self.annotations.read_labels(image)]
            return ClassMap(labels * image.get_valid_mask(), tuple(roles)), "labels"
        if clicks or image.id in self.annotations:
            marks = self._read_marks(image, clicks)
            if clicks and (missing := self.find_missing_roles(marks.roles)):
                raise NotMeasurableError(f"The role {missing[0].name} has no click yet. {missing[0].hint}")
            if clicks or self.has_enough_marks(marks):
                return self.classify_marks(image, marks), "clicks"
        if self.model:
            return self.classify_with_model(image, self.model), "model"
        return self.propose(image), "automatic"


def _thin_marks(marks: Marks) -> Marks:
    """A seeded sample with an equal quota for each role."""
    quotas = _MAX_MARK_COUNT / len(marks.roles) / np.bincount(marks.indices)
    return marks.select(np.random.default_rng(0).random(len(marks.points)) < quotas[marks.indices])
