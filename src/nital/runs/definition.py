"""`AnalysisDefinition`: all that differs between analyses.

The command, the recipe, the Python function, the tables, the limits, the report and the app's panel are derived from
it.
"""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.image.perturbation import ZOOM
from nital.image.tiles import Window
from nital.io.depth import Depth
from nital.io.hashing import hash_file
from nital.io.options import ReadOptions
from nital.io.reading import read_micrograph
from nital.measure.bands import Labels
from nital.measure.details import Variation
from nital.measure.estimate import Estimate
from nital.parallel import call_concurrently
from nital.report.footer import Legend
from nital.report.overlay import Overlay
from nital.report.page import Section
from nital.results.quantity import Quantity
from nital.results.schema import Chart, ImageResult, LimitCheck, ModelRecord, ResultTable, RunResult, Verdict
from nital.runs.corrections import Correction, Segmentation, Tool
from nital.runs.fields import Field
from nital.runs.mosaic import TilePlan
from nital.runs.recipe import Recipe
from nital.runs.registry import register_definition
from nital.runs.self_check import Tolerance
from nital.segmentation.structure.non_specimen import exclude_non_specimen

type DrawPicture = Callable[[np.ndarray, int], tuple[np.ndarray, Legend, int]]
"""From the painted overlay and its step in pixels to a further picture, its legend and its step."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """What `AnalysisDefinition.measure` finds in one field.

    `estimates` are by quantity key; leave out those that do not apply to this field. `objects` are the columns of the
    object table (see `build_object_table`). `details` become further keys of the image's result. `pictures`, and
    `crops` of the overlay at full size, become JPEG files in the directory of their name. `variation` is called for
    mosaics only. `counted` is non-zero where the field was measured, if that is less than the image's valid area. With
    a `cause`, the field counts as not measured. `route` replaces the segmentation's, where a person's readings count.
    `shortfalls` say what was left out or could not be seen: the numbers stand, but the specimen cannot pass.
    """

    estimates: Mapping[str, Estimate]
    overlay: Overlay
    objects: Mapping[str, np.ndarray] = field(default_factory=dict)
    charts: Sequence[Chart] = ()
    warnings: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    pictures: Mapping[str, DrawPicture] = field(default_factory=dict)
    crops: Mapping[str, Window] = field(default_factory=dict)
    variation: Callable[[], Sequence[Variation]] = tuple
    counted: Labels | None = None
    cause: str | None = None
    route: str | None = None
    shortfalls: Sequence[str] = ()


class AnalysisDefinition[Options: Recipe](ABC):
    """A subclass that sets `kind` is registered, and its docstring is the command's help.

    An instance is bound to one recipe and its models. It is pickled for a cluster's workers.
    """

    kind: ClassVar[str]
    options_model: ClassVar[type[Recipe]] = Recipe
    """The recipe of this kind. Its further fields become command-line options and keyword arguments."""
    object_name: ClassVar[str] = "object"
    """The object table is written to a CSV file and a sheet named by its plural."""
    reads_labels: ClassVar[bool] = False
    """Whether the inputs are label images and not micrographs."""
    excludes_mount: ClassVar[bool] = True
    """Whether the loader takes mount, empty corners and annotations out of the image's valid area."""
    check_tolerances: ClassVar[Mapping[str, Tolerance]] = {}
    """By quantity, how far an automatic result may move in the pipeline's check. With none, there is no check."""
    check_zoom: ClassVar[Fraction] = ZOOM

    title: str
    quantities: Sequence[Quantity]
    """All that may be reported or limited, in display order."""
    standard: str = ""
    method: str = ""
    tools: Sequence[Tool] = ()
    classes: tuple[str, ...] = ()
    """The names of labels 1.., where the labels or the map "phases" are classes."""
    simulated: bool = False
    depth: Depth | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "kind" in vars(cls):
            register_definition(cls)

    def __init__(self, options: Options, models: Mapping[str, Any] | None = None) -> None:
        """`models` are models in memory, by the name of the option that would give their file."""
        self.options = options
        self.model_records: list[ModelRecord] = []
        self._models = dict(models or {})

    def open_model[Model](self, option: str, load: Callable[[Path], Model]) -> Model | None:
        """The model of that option, or None. Its hash is recorded in the results."""
        if (model := self._models.get(option)) is not None:
            with tempfile.TemporaryDirectory() as directory:
                model.save(path := Path(directory, "model.nital"))
                self.model_records.append(ModelRecord(name="given in Python", sha256=hash_file(path)))
        elif path := getattr(self.options, option):
            model, sha256 = call_concurrently(lambda: load(path), lambda: hash_file(path))
            self.model_records.append(ModelRecord(name=path.name, sha256=sha256))
        return model

    def require_model[Model](self, model: Model | None) -> Model:
        if model is None:
            raise NitalError("This run needs a model. Give --model, or a --recipe that names one.")
        return model

    def prepare_run(self, sources: Sequence[Any]) -> Any:
        """Called once with all inputs, before any is measured. What it returns joins the run's settings."""
        return None

    def prepare_specimens(self, fields: Sequence[Field], specimens: Mapping[str, str]) -> Any:
        """Called after `prepare_run`, with each image id's specimen. What it returns joins the run's settings."""
        return None

    def read(self, source: Any, options: ReadOptions, **scales: Any) -> Micrograph:
        image = read_micrograph(source, options, self.depth, **scales)
        return exclude_non_specimen(image) if self.excludes_mount and not options.keep_mount else image

    @abstractmethod
    def segment(self, image: Micrograph) -> Segmentation:
        """Image to labels. Raise `NotMeasurableError` for an image that does not suit the analysis."""

    def segment_clicks(self, image: Micrograph, clicks: Sequence[Correction]) -> Segmentation:
        """`segment` for an image with uses of the Teach tool."""
        raise NitalError(f"{self.kind} has no roles to teach")

    def plan_tiles(self, image: Micrograph) -> TilePlan | None:
        """`segment` for a mosaic, tile by tile. With None, `segment` gets the mosaic, whose arrays are lazy."""
        return None

    def plan_click_tiles(self, image: Micrograph, clicks: Sequence[Correction]) -> TilePlan | None:
        """`plan_tiles` for `segment_clicks`."""
        return None

    @abstractmethod
    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        """Corrected labels to numbers. It may raise `NotMeasurableError` too."""

    def select_fields(self, quantity: Quantity, fields: Sequence[ImageResult]) -> Sequence[ImageResult]:
        """Those of a specimen's measured fields that serve this quantity."""
        return fields

    def derive(self, estimates: Mapping[str, Estimate], fields: Sequence[ImageResult]) -> Mapping[str, Estimate]:
        """The "derived" quantities, from a specimen's pooled estimates and fields, or a field's and no `fields`."""
        return {}

    def judge(self, estimates: Mapping[str, Estimate]) -> tuple[Verdict | None, str | None]:
        """A verdict of the analysis's own, besides those of limits, and the cause if it is inconclusive.

        A specimen is judged with its intervals, and a single field by its values alone.
        """
        return None, None

    def check_requirements(self, estimates: Mapping[str, Estimate]) -> Sequence[LimitCheck]:
        """A specimen's checks against what the options require, such as a key. They join those of its limits."""
        return ()

    def build_certificate_tables(self, result: RunResult) -> Sequence[ResultTable]:
        """Tables that the standard wants reported beside the quantities."""
        return ()

    def describe_method(self) -> list[str]:
        """Paragraphs for the report: how the labels were made, the rules used, and those that are unconfirmed."""
        return []

    def build_sections(self, result: RunResult, read_file: Callable[[str], bytes]) -> list[Section]:
        """Further sections of the report. `read_file` takes a path from `ImageResult.files`."""
        return []
