"""Training of the phase and grade models in the background."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from nital.analyses.grade.grading.model import GradeModel
from nital.analyses.grade.training import train_grade
from nital.errors import NitalError
from nital.image.tiles import get_full_window
from nital.io.depth import Depth
from nital.io.reading import get_depth
from nital.io.training_images import make_common_depth_reader
from nital.progress import report_progress
from nital.project.adjustments import build_adjustment
from nital.project.background import Task, Worker
from nital.project.catalog import DATA_DIRECTORY_NAME, ImageEntry, Snapshot
from nital.project.drawing import draw_strokes, find_labelled_classes
from nital.project.grain_examples import GrainLabeller
from nital.project.images import ImageCache, get_image_key
from nital.project.live import LivePipeline
from nital.project.records import CLICK_KINDS
from nital.project.store import Project
from nital.project.training_files import TrainingFiles
from nital.segmentation.examples import Example, LazyExamples
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.phase_training import fit_phase_model, parse_method_options

TRAINING_DELAY_S = 0.8


class Trainer[Model](ABC):
    """`latest_model` is the last one that was finished, whatever has changed since.

    `on_trained` is called with each new model, in the background, before the model is returned to anyone.
    """

    reserved_cores = 1

    def __init__(self, project: Project, images: ImageCache) -> None:
        self._project, self._images = project, images
        self.worker: Worker[Model] = Worker(self.reserved_cores)
        self.latest_model: Model | None = None
        self.on_trained: Callable[[Model], object] = lambda model: None

    @abstractmethod
    def get_missing_input(self, snapshot: Snapshot) -> str | None:
        """What to do before anything can be trained."""

    @abstractmethod
    def get_key(self, snapshot: Snapshot) -> Hashable:
        """A cache key for all that decides the model."""

    @abstractmethod
    def _train_model(self, snapshot: Snapshot) -> Model: ...

    def start_training(self, delay_s: float | None = None) -> Task[Model]:
        """The task for the project as it is now."""
        snapshot = self._project.snapshot
        if missing_input := self.get_missing_input(snapshot):
            raise NitalError(missing_input)

        def train() -> Model:
            self.on_trained(model := self._train_model(snapshot))
            report_progress("Finishing", 1, 1)
            self.latest_model = model
            return model

        return self.worker.submit(self.get_key(snapshot), train, TRAINING_DELAY_S if delay_s is None else delay_s)

    def get_model(self, snapshot: Snapshot) -> Model | None:
        """Never blocks: training starts after a delay, if it has not yet."""
        task = self.start_training()
        return task.result if task.key == self.get_key(snapshot) else None

    def wait_for_model(self) -> Model:
        """Forwards the training's progress, and follows any edits made meanwhile."""
        if (task := self.worker.task) and task.error:
            task.cancel()  # the cause, such as a full disk, may be gone
        while True:
            task = self.start_training(0)
            report_progress(*task.progress)
            if task.end_event.wait(0.1) and not task.is_cancelled:
                if task.result is None:
                    raise NitalError(task.error)
                return task.result

    def get_error(self) -> str | None:
        return self.worker.task.error if self.worker.task else None

    def cancel_if_stale(self) -> None:
        if (task := self.worker.task) and task.key != self.get_key(self._project.snapshot):
            task.cancel()

    def _build_reading_arguments(self, snapshot: Snapshot, entries: Sequence[ImageEntry]) -> list[str] | None:
        """The options that make the command line read `entries` as the app does. None if their scales allow none."""
        arguments = ["--mask", f"{DATA_DIRECTORY_NAME}/masks"] if snapshot.find_edited("exclusion") else []
        if not snapshot.settings.scale and not any(entry.scale for entry in entries):
            return arguments
        sizes_um = {self._images.get_pixel_size(snapshot, entry) for entry in entries}
        if len(sizes_um) > 1:
            return None
        return arguments if None in sizes_um else ["--pixel-size", str(sizes_um.pop()), *arguments]


class PhaseTrainer(Trainer[PhaseModel]):
    reserved_cores = 0  # a stroke cancels the training, which frees the cores for the preview

    def get_missing_input(self, snapshot: Snapshot) -> str | None:
        if snapshot.settings.phase_method == "threshold" or len(find_painted_classes(snapshot)) > 1:
            return None
        return "Name your phases and paint a stroke on at least two of them."

    def get_key(self, snapshot: Snapshot) -> Hashable:
        settings = snapshot.settings
        images = tuple((get_image_key(snapshot, e), snapshot.get_strokes(e)) for e in _list_training_images(snapshot))
        return settings.class_names, settings.phase_method, tuple(get_method_options(snapshot).items()), images

    def build_command(self, snapshot: Snapshot) -> list[str] | None:
        if len(find_painted_classes(snapshot)) < 2:
            return None
        if (reading := self._build_reading_arguments(snapshot, _list_training_images(snapshot))) is None:
            return None
        method, options = snapshot.settings.phase_method, get_method_options(snapshot)
        words = [
            "nital",
            "phases",
            "train",
            ".",
            "--labels",
            f"{DATA_DIRECTORY_NAME}/phases/labels",
            "--method",
            method,
        ]
        words += ["--classifier", options["classifier"]] if "classifier" in options else []
        words += [word for limit in options.get("limits", ()) for word in ("--grey-limit", str(limit))]
        return [*words, *reading, "-o", "phases.nital"]

    def load_example(self, snapshot: Snapshot, entry: ImageEntry, depth: Depth | None = None) -> Example:
        image = self._images.load_image(snapshot, entry, depth=depth)
        strokes = snapshot.get_strokes(entry) if len(find_painted_classes(snapshot)) > 1 else ()
        return Example.from_labels(image, draw_strokes(strokes, get_full_window(image.shape)))

    def _train_model(self, snapshot: Snapshot) -> PhaseModel:
        settings = snapshot.settings
        entries = [entry for entry in _list_training_images(snapshot) if entry.edits or self._images.read_shape(entry)]
        read = make_common_depth_reader(
            entries, lambda entry, depth: self._images.load_image(snapshot, entry, depth=depth)
        )
        examples = LazyExamples(
            lambda index: self.load_example(snapshot, entries[index], get_depth(read(entries[index]))), len(entries)
        )
        options = parse_method_options(settings.phase_method, get_method_options(snapshot))
        return fit_phase_model(examples, settings.class_names, settings.phase_method, options)


def find_painted_classes(snapshot: Snapshot) -> set[int]:
    strokes = map(snapshot.get_strokes, snapshot.find_edited("label"))
    return {number for image_strokes in strokes for number in find_labelled_classes(image_strokes)}


def get_method_options(snapshot: Snapshot) -> dict[str, Any]:
    """Grey limits apply only while there is one fewer of them than classes to tell apart."""
    settings, painted_count = snapshot.settings, len(find_painted_classes(snapshot))
    if settings.phase_method == "glcm" and settings.glcm_classifier:
        return {"classifier": settings.glcm_classifier}
    limit_count = (painted_count if painted_count > 1 else len(settings.classes)) - 1
    if settings.phase_method == "threshold" and len(settings.grey_limits or ()) == limit_count:
        return {"limits": settings.grey_limits}
    return {}


def _list_training_images(snapshot: Snapshot) -> list[ImageEntry]:
    """With no labels, thresholds are set from every image."""
    if len(find_painted_classes(snapshot)) < 2:
        return list(snapshot.images.values())
    return [entry for entry in snapshot.find_edited("label") if find_labelled_classes(snapshot.get_strokes(entry))]


class GradeTrainer(Trainer[GradeModel]):
    def __init__(self, project: Project, pipeline: LivePipeline, labeller: GrainLabeller, files: TrainingFiles) -> None:
        super().__init__(project, pipeline.images)
        self._pipeline, self._labeller, self._files = pipeline, labeller, files

    def get_missing_input(self, snapshot: Snapshot) -> str | None:
        kinds = {kind for entry in snapshot.images.values() for kind in self._labeller.peek_kinds(snapshot, entry)}
        return None if len(kinds) == len(CLICK_KINDS) else "Click at least one good and one bad grain."

    def get_key(self, snapshot: Snapshot) -> Hashable:
        images = tuple(self._labeller.get_key(snapshot, entry) for entry in snapshot.find_edited(*CLICK_KINDS))
        return snapshot.settings.grade_classifier, images

    def build_command(self, snapshot: Snapshot) -> list[str] | None:
        settings, entries = snapshot.settings, snapshot.find_edited(*CLICK_KINDS)
        reading = self._build_reading_arguments(snapshot, entries)
        if reading is None or any(edit.analysis == "grains" for entry in entries for edit in entry.edits):
            return None
        words = ["nital", "grade", "train", ".", "--points", f"{DATA_DIRECTORY_NAME}/grade/points.csv"]
        words += ["--method", "threshold"] if settings.grain_method == "threshold" else []
        words += ["--classifier", settings.grade_classifier] if settings.grade_classifier else []
        return [*words, *reading, "-o", "grade.nital"]

    def _train_model(self, snapshot: Snapshot) -> GradeModel:
        self._files.export("grade")
        grains: Any = self._pipeline.get_grain_definition(snapshot)
        entries = {entry.ref.id: entry for entry in snapshot.images.values()}
        return train_grade(
            self._project.directory,
            self._project.data_directory / "grade" / "points.csv",
            classifier=snapshot.settings.grade_classifier,
            finder=grains.finder,
            adjustments=lambda ref: build_adjustment(snapshot, entries[ref.id], "grains", grains.tools),
        )
