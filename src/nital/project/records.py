"""What a project stores: its settings, and one record of edits for each image."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StringConstraints, field_validator, model_validator

from nital.learning.two_class import check_model_name
from nital.limits import MAX_CLASSES
from nital.results.limits import Limit
from nital.runs.recipe import Sample
from nital.segmentation.glcm.options import ClassifierName
from nital.settings import Settings
from nital.text import fold_name

FORMAT_VERSION = 2
PROJECT_MODEL = "project"
"""As the value of a phase model's option: the model that is trained on this project's strokes."""

Coordinate = Annotated[int, Field(ge=0, lt=2**24)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=60, pattern=r"^[^\p{Cc}]*$")]

CLICK_KINDS = "good", "bad"
BUILT_IN_KINDS = "label", "correction", "exclusion", "inclusion", *CLICK_KINDS
"""The kinds of edit that are not tools of an `AnalysisDefinition`, and whose analysis follows from the kind."""
REGION = "region"
"""The kind of an outline to which one analysis is confined."""

_DEFAULT_ANALYSES = {
    **dict.fromkeys(("label", "correction"), "phases"),
    **dict.fromkeys(("split", "merge"), "grains"),
    **dict.fromkeys(CLICK_KINDS, "grade"),
}


class Edit(Settings):
    """One gesture, as (x, y) in the image's own pixels.

    `kind` is one of `BUILT_IN_KINDS`, `REGION` or the name of a tool of `analysis`, and `value` one of that tool's
    choices; `name` is a drawing's. A tool for clicks is applied at each point. `phase` is a class's id, or 0 for the
    eraser. An exclusion, and an inclusion of what was taken for mount, have no `analysis`, since they apply to all.
    """

    model_config = ConfigDict(defer_build=False)  # a request's body must be built beforehand

    kind: Name
    points: tuple[tuple[Coordinate, Coordinate], ...] = Field(min_length=1, max_length=20_000)
    radius_px: int = Field(0, ge=0, le=500)
    phase: int = Field(0, ge=0)
    analysis: Name | None = None
    value: str | None = Field(None, max_length=200)
    name: str | None = Field(None, max_length=200, pattern=r"^[^\p{Cc}]*$")

    @model_validator(mode="before")
    @classmethod
    def _infer_analysis(cls, values: Any) -> Any:
        """Format 1 stored no analysis."""
        if isinstance(values, dict) and (values.get("kind") in BUILT_IN_KINDS or not values.get("analysis")):
            return values | {"analysis": _DEFAULT_ANALYSES.get(str(values.get("kind")))}
        return values


class Scale(Settings):
    """`bar_image_shape` is the rows and columns of the image on whose scale bar it was measured."""

    pixel_size_um: float = Field(ge=1e-6, le=1e4)
    source: str = Field(default="typed in", max_length=200)
    bar_image_shape: tuple[int, int] | None = None


class ImageRecord(Settings):
    """One image's edits, oldest first. They belong to the content with this `sha256`, whatever its name.

    `image` and `inode` tell identical files apart. `change_ids` are those of the last requests that were applied.
    An image that `is_removed` does not count; it may have been `combined_into` a mosaic or a focus stack.
    """

    model_config = ConfigDict(defer_build=False)

    format_version: Literal[2] = 2
    image: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    size_bytes: int
    page: int | None = None
    inode: int | None = None
    scale: Scale | None = None
    specimen: Name | None = None
    skipped_analyses: tuple[Name, ...] = ()
    edits: tuple[Edit, ...] = ()
    change_ids: tuple[str, ...] = ()
    is_notice_dismissed: bool = False
    is_removed: bool = False
    combined_into: str | None = None


class PhaseClass(Settings):
    id: int = Field(ge=1)
    name: Name


class Order(Settings):
    """What the certificate says about the order, as typed. See `write_certificate`."""

    customer: str | None = None
    order: str | None = None
    heat: str | None = None
    number: str | None = None
    paper: Literal["a4", "letter"] = "a4"
    customer_address: str | None = None
    description: str | None = None
    specimens: dict[str, dict[str, str]] = Field(default_factory=dict)
    specification: str | None = None
    decision_rule: Literal["guarded", "simple"] | None = None
    received: str | None = None
    tested: str | None = None
    place: str | None = None
    deviations: str | None = None
    language: str | None = None


class ProjectSettings(Settings):
    """`scale` is the default for images that have none. `options` and `limits` are by analysis, as in a recipe.

    Class ids are never reused, so that the strokes of a removed class cannot pass to a new one. `pages` are those
    that were chosen from a file of many images, by the file's SHA-256.
    """

    format_version: Literal[2] = 2
    name: Name | None = None
    classes: tuple[PhaseClass, ...] = Field(
        default_factory=lambda: (PhaseClass(id=1, name="Phase 1"), PhaseClass(id=2, name="Phase 2"))
    )
    last_class_id: int = 2
    scale: Scale | None = None
    phase_method: Literal["hybrid", "glcm", "threshold", "finetune"] = "hybrid"
    glcm_classifier: ClassifierName | None = None
    grey_limits: tuple[Annotated[int, Field(ge=0, le=255)], ...] | None = None
    grain_method: Literal["learned", "threshold"] = "learned"
    grade_classifier: str | None = None
    sample: Sample = Field(default_factory=Sample)
    order: Order = Field(default_factory=Order)
    options: dict[str, dict[str, Any]] = Field(default_factory=dict)
    limits: dict[str, dict[str, Limit]] = Field(default_factory=dict)
    pages: dict[str, tuple[int, ...]] = Field(default_factory=dict)

    @field_validator("classes")
    @classmethod
    def _check_classes(cls, classes: tuple[PhaseClass, ...]) -> tuple[PhaseClass, ...]:
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(f"there must be 2 to {MAX_CLASSES} phases")
        if len({fold_name(phase.name) for phase in classes}) < len(classes):
            raise ValueError("each phase needs its own name")
        return classes

    @field_validator("grade_classifier")
    @classmethod
    def _check_classifier(cls, name: str | None) -> str | None:
        if name is not None:
            check_model_name(name)
        return name

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(phase.name for phase in self.classes)

    def apply_patch(self, patch: Mapping[str, Any]) -> ProjectSettings:
        """A copy with a JSON merge patch (RFC 7386) applied, so that clients overwrite only what they changed."""
        return ProjectSettings(**_merge_patch(self.model_dump(), patch))

    def filter_edits(self, edits: Iterable[Edit]) -> list[Edit]:
        """The edits without the strokes of removed classes, which stay stored so that an undo restores them."""
        class_ids = {0, *(phase.id for phase in self.classes)}
        return [edit for edit in edits if edit.phase in class_ids]

    def with_class(self, class_id: int | None, name: str | None) -> ProjectSettings:
        """Add a class (no id), remove one (no name) or rename one."""
        if class_id is None:
            new = PhaseClass(id=self.last_class_id + 1, name=name or f"Phase {self.last_class_id + 1}")
            return self.copy_with(classes=(*self.classes, new), last_class_id=new.id)
        if name is None:
            return self.copy_with(classes=[phase for phase in self.classes if phase.id != class_id])
        renamed = PhaseClass(id=class_id, name=name)
        settings = self.copy_with(classes=[renamed if phase.id == class_id else phase for phase in self.classes])
        old_names = [phase.name for phase in self.classes if phase.id == class_id]
        return settings._rename_phase_references(old_names[0], renamed.name) if old_names else settings

    def _rename_phase_references(self, old_name: str, new_name: str) -> ProjectSettings:
        """Limits and options name a phase, and must follow it."""

        def rename(value: Any) -> Any:
            if isinstance(value, dict):
                return {rename(key): rename(item) for key, item in value.items()}
            match = isinstance(value, str) and re.fullmatch(rf"{re.escape(old_name)}( [a-z]+_\w+)?", value)
            return new_name + (match[1] or "") if match else value

        kinds = [] if self.options.get("phases", {}).get("model") else ["phases"]
        kinds += [kind for kind, options in self.options.items() if PROJECT_MODEL in options.values()]
        limits, options = (
            table | {kind: rename(table[kind]) for kind in kinds if kind in table}
            for table in (self.limits, self.options)
        )
        return self.copy_with(limits=limits, options=options)

    def number_strokes(self, strokes: Iterable[Edit], names: Iterable[str] | None = None) -> Strokes:
        """Each stroke with its class's number among `names`, by default the project's. Other classes are dropped."""
        class_numbers = {fold_name(name): number for number, name in enumerate(names or self.class_names, 1)}
        numbers = {0: 0} | {
            phase.id: class_numbers[fold_name(phase.name)]
            for phase in self.classes
            if fold_name(phase.name) in class_numbers
        }
        return tuple((stroke, numbers[stroke.phase]) for stroke in strokes if stroke.phase in numbers)


type Strokes = tuple[tuple[Edit, int], ...]


def _merge_patch(target: Any, patch: Any) -> Any:
    if not isinstance(patch, Mapping):
        return patch
    target = target if isinstance(target, dict) else {}
    merged = target | {name: _merge_patch(target.get(name), value) for name, value in patch.items()}
    return {name: value for name, value in merged.items() if value is not None}
