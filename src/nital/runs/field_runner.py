"""One field's way through a run: the pipeline, its files, and reuse of an earlier result."""

import shutil
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import cv2

from nital.errors import OUT_OF_MEMORY, NitalError, is_out_of_memory
from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.io.hashing import hash_array, hash_json
from nital.results.record import CHECKPOINT_DIRECTORY
from nital.results.schema import Failure, ImageResult
from nital.runs.checkpoint import Checkpoint
from nital.runs.corrections import Segmentation
from nital.runs.definition import AnalysisDefinition
from nital.runs.field_files import list_field_files, render_preview
from nital.runs.fields import Field
from nital.runs.pipeline import correct_field, load_field, measure_field, segment_field
from nital.runs.workers import Workers
from nital.settings import describe_error

# OpenCV and threads have their own exceptions for a lack of memory; `describe_failure` raises their other ones again.
_FIELD_ERRORS = NitalError, OSError, MemoryError, cv2.error, RuntimeError


@dataclass(frozen=True)
class FieldResult:
    """`state` compares it with the finished run in the output directory. Without one, its objects stay in memory."""

    result: ImageResult
    state: Literal["new", "kept", "changed"] = "new"
    objects: Any = field(default_factory=dict)
    preview: bytes | None = None


@dataclass(frozen=True, eq=False)
class OpenImage:
    field: Field
    image: Micrograph
    sha256: str
    key: str
    is_changed: bool


@dataclass(frozen=True, eq=False)
class FieldRunner:
    """`record` holds the finished run and `staging` this one; with neither, nothing is written."""

    definition: AnalysisDefinition
    settings_key: str
    record: Checkpoint | None = None
    staging: Checkpoint | None = None
    overwrite: bool = False
    preview_image: str | None = None

    def __call__(self, field: Field) -> FieldResult | Failure | OpenImage:
        """A mosaic is returned open, for `finish_mosaic` to share its tiles among the workers."""
        try:
            opened = self._open_image(field)
            if isinstance(opened, FieldResult) or isinstance(opened.image.pixels, LazyArray):
                return opened
            segmentation = segment_field(self.definition, opened.image, corrections=field.adjustment.corrections)
            return self._complete_field(opened, segmentation)
        except _FIELD_ERRORS as error:
            return describe_failure(field, error)

    def finish_mosaic(self, mosaic: OpenImage, workers: Workers) -> FieldResult | Failure:
        with tempfile.TemporaryDirectory() as temporary:
            tile_directory = (self.staging.directory if self.staging else Path(temporary)) / ".tiles" / mosaic.key[:24]
            try:
                corrections = mosaic.field.adjustment.corrections
                segmentation = segment_field(self.definition, mosaic.image, tile_directory, workers, corrections)
                result = self._complete_field(mosaic, segmentation)
            except _FIELD_ERRORS as error:
                return describe_failure(mosaic.field, error)
            shutil.rmtree(tile_directory, ignore_errors=True)
            return result

    def _open_image(self, field: Field) -> OpenImage | FieldResult:
        if self.staging and not self.staging.directory.is_dir():
            raise NitalError(
                f"the directory {self.staging.directory} is out of reach. A cluster's workers must share it."
            )
        adjustment, sha256 = field.adjustment, field.hash_content()
        image = replace(load_field(self.definition, field.source, adjustment), id=field.ref.id)
        # The loaded image's properties cover sidecar files, objective presets and masks, however they have changed.
        properties = image.pixel_size_um, image.scale_source, image.white_level, image.info_bar_rows, image.warnings
        valid = None if image.valid is None else hash_array(image.valid)
        edits = adjustment.notes, adjustment.fingerprint, adjustment.correct is not None, adjustment.corrections
        key = hash_json([self.settings_key, sha256, field.name, properties, valid, edits])
        if self.record is None or self.staging is None:
            return OpenImage(field, image, sha256, key, False)

        is_reusable = bool(adjustment.fingerprint or not adjustment.correct)
        recorded, staged = self.record.read_entry(image.id), self.staging.read_entry(image.id)
        is_changed = recorded is not None and not (is_reusable and recorded.key == key)
        if recorded and not is_changed and self.record.has_files(recorded, verify_content=self.overwrite):
            return FieldResult(recorded.result, "kept")
        if staged and is_reusable and staged.key == key and self.staging.has_files(staged, verify_content=True):
            return FieldResult(staged.result, "changed" if is_changed else "new")
        return OpenImage(field, image, sha256, key, is_changed)

    def _complete_field(self, opened: OpenImage, segmentation: Segmentation) -> FieldResult:
        field, image = opened.field, opened.image
        segmentation = correct_field(self.definition, image, segmentation, field.adjustment)
        result, measurement = measure_field(self.definition, image, segmentation, field.adjustment, opened.sha256)
        if not (result.route or result.cause):  # only an analysis with roles has several
            result = result.model_copy(update={"route": "labels" if self.definition.reads_labels else "automatic"})
        if self.staging is None:
            preview = render_preview(image, measurement, result) if image.id == self.preview_image else None
            return FieldResult(result, objects=measurement.objects, preview=preview)
        files = list_field_files(field.name, image, segmentation, measurement, result)
        public = {role: path for role, (path, _) in files.items() if not path.startswith(CHECKPOINT_DIRECTORY)}
        result = result.model_copy(update={"files": public})
        last = public["overlay"] if isinstance(image.pixels, LazyArray) else None
        self.staging.write(opened.key, result, dict(files.values()), last)
        return FieldResult(result, "changed" if opened.is_changed else "new")


def describe_failure(field: Field, error: BaseException | str) -> Failure:
    if isinstance(error, BaseException) and is_out_of_memory(error):
        error = OUT_OF_MEMORY
    elif isinstance(error, cv2.error | RuntimeError):
        raise error
    cause = error if isinstance(error, str) else describe_error(error)
    cause = cause.encode(errors="backslashreplace").decode()  # a path need not be valid Unicode
    return Failure(image=field.ref.id, cause=cause.removeprefix(f"{field.ref.id}: "))
