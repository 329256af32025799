"""The schema of `results.json`. Whatever is unknown is None, and every interval is a 95% one."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, Literal

from pydantic import ConfigDict, Field, PrivateAttr, ValidationError

from nital.errors import NitalError
from nital.measure.details import GrainDetails, Nodularity, PhaseDetails, Variation
from nital.measure.estimate import Estimate, Interval
from nital.results.quantity import KeyPath, Quantity
from nital.settings import Record, describe_error

if TYPE_CHECKING:
    import pandas

FORMAT_VERSION: Final = 1

type Verdict = Literal["pass", "waiver", "inconclusive", "fail"]


class Chart(Record):
    """A plot of one field, as (x, y) points by series name.

    A "histogram" has the upper limit of each class as x, unless `tick_labels` names the classes by x; it is summed over
    a specimen's fields and shown in percent. A "profile" is drawn for each field, with vertical `markers` by name.
    """

    kind: Literal["histogram", "profile"]
    title: str
    x_label: str
    y_label: str = "Share, %"
    series: dict[str, list[tuple[float, float | None]]]
    tick_labels: dict[float, str] = {}
    markers: dict[str, float] = {}


class Values(Record):
    """`estimates` has every quantity by key. Each is also an attribute, at its `Quantity.paths`.

    The declared attributes are present, as None, in the results of every analysis.
    """

    model_config = ConfigDict(extra="allow")

    fractions_percent: dict[str, float] | None = None
    fraction_intervals_percent: dict[str, Interval | None] | None = None
    phases: dict[str, PhaseDetails] | None = None
    grain_count: int | None = None
    g_planimetric: float | None = None
    g_planimetric_interval: Interval | None = None
    g_intercept: float | None = None
    g_intercept_interval: Interval | None = None
    g_abrams: float | None = None
    g_abrams_interval: Interval | None = None
    g_iso: float | None = None
    g_iso_interval: Interval | None = None
    g_largest: float | None = None
    good_area_percent: float | None = None
    good_area_interval_percent: Interval | None = None
    grade: str | None = None
    predicted_gloss_gu: float | None = None
    verdict: Verdict | None = None
    warnings: list[str] = []
    estimates: dict[str, Estimate] = {}

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class _FieldIdentity(Record):
    image: str
    specimen: str = ""
    sha256: str | None = None
    width: int
    height: int
    pixel_size_um: float | None = None
    scale_source: str | None = None
    white_level: float | None = None
    info_bar_rows: int = 0
    simulated: bool = False


class ImageResult(Values, _FieldIdentity):
    """`cause` says why the image has no numbers. `files` maps a role, such as "labels", to a path in the output.

    `route` says how the numbers were obtained: "automatic", "clicks", "model", "labels", "own readings", or several
    of these joined by "and". `shortfalls` say what could not be seen or was left out by nital, which rules out a pass.
    `exclusions` say what a person left out. `weight` is the share of the field that counts where others overlap it.
    `landmarks` serve to find those, and are dropped from the finished result.
    """

    cause: str | None = None
    route: str | None = None
    duplicate_of: str | None = None
    pixel_sha256: str | None = None
    fingerprint: str | None = None
    landmarks: str | None = Field(default=None, exclude_if=lambda value: value is None)
    weight: float = 1.0
    is_featureless: bool = False
    shortfalls: list[str] = []
    exclusions: list[str] = []
    excluded_percent: float | None = None
    area_mm2: float | None = None
    nodularity: Nodularity | None = None
    grains: GrainDetails | None = None
    corrections: list[str] = []
    charts: list[Chart] = []
    variation: list[Variation] = []
    files: dict[str, str] = {}

    @property
    def area_px(self) -> float:
        return self.width * self.height * (1 - (self.excluded_percent or 0) / 100)


class FieldStatistics(Record):
    """`mean` is the specimen's value, pooled as its quantity's aggregation says."""

    fields: int
    mean: float
    standard_deviation: float | None = None
    half_width: float | None = None
    relative_accuracy_percent: float | None = None
    more_fields_needed: int | None = None


class LimitCheck(Record):
    """`quantity` is a `Quantity.name`. `cause` says why the verdict is inconclusive.

    `label` names a requirement of the analysis's own, such as one letter of a VDG P202 key.
    """

    quantity: str
    label: str | None = None
    min: float | None
    max: float | None
    allowed: tuple[str, ...] | None = None
    value: float | str | None
    interval: Interval | None
    verdict: Verdict
    cause: str | None = None


class _SpecimenIdentity(Record):
    specimen: str
    images: list[str]


class SpecimenResult(Values, _SpecimenIdentity):
    """`statistics` is by quantity key. `shortfalls` are the gaps in its sampling, and `cause` explains its verdict.

    `own_verdict` is the part of the verdict that no limit accounts for, such as a grade's.
    """

    statistics: dict[str, FieldStatistics] = {}
    limits: list[LimitCheck] = []
    shortfalls: list[str] = []
    cause: str | None = None
    own_verdict: Verdict | None = None


class Failure(Record):
    image: str
    cause: str
    specimen: str = ""


class ModelRecord(Record):
    name: str
    sha256: str


class ResultTable(Record):
    """A table of the analysis's own for the certificate. The first `text_columns` columns are aligned left."""

    caption: str
    header: list[str]
    rows: list[list[str | int | float | None]]
    text_columns: int = 1


class RunResult(Record):
    """Everything that a run measured: `images`, `specimens`, and the images that `failed` or a person `left_out`."""

    format_version: Literal[1] = FORMAT_VERSION
    nital_version: str
    kind: str
    title: str = ""
    standard: str = ""
    method: str
    simulated: bool
    classes: list[str]
    models: list[ModelRecord]
    recipe: dict[str, Any]
    procedure: list[str] = []
    quantities: list[Quantity] = []
    images: list[ImageResult]
    specimens: list[SpecimenResult]
    failed: list[Failure]
    left_out: list[Failure] = []
    tables: list[ResultTable] = []
    object_file: str | None = None

    _directory: Path | None = PrivateAttr(None)
    _object_tables: dict[str, Any] = PrivateAttr(default_factory=dict)
    _object_csv: bytes | None = PrivateAttr(None)
    _previews: dict[str, bytes] = PrivateAttr(default_factory=dict)

    @classmethod
    def load(cls, path: str | Path) -> RunResult:
        """Read the results of a run.

        Parameters
        ----------
        path : path
            `results.json`, or the directory that holds it.

        Returns
        -------
        RunResult
        """
        from nital.results.migration import add_quantities

        path = Path(path, "results.json") if Path(path).is_dir() else Path(path)
        try:
            result = cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise NitalError(
                f"{path} is not a results file of format {FORMAT_VERSION}: {describe_error(error)}"
            ) from None
        except OSError as error:
            raise NitalError(f"Cannot read the results of a finished run: {describe_error(error)}.") from None
        result = result if result.title else add_quantities(result)
        result._directory = path.absolute().parent
        return result

    def to_dataframe(self, table: Literal["fields", "specimens", "objects"] = "fields") -> pandas.DataFrame:
        """One row for each field, specimen or object, with the columns of the CSV files."""
        from nital.report.notebook import build_dataframe

        return build_dataframe(self, table)

    def plot(self, quantity: str | None = None, ax: Any = None) -> Any:
        """Draw a quantity (by default the first main one) for each field on Matplotlib axes, and return them."""
        from nital.report.notebook import plot_quantity

        return plot_quantity(self, quantity, ax)

    def plot_histogram(self, specimen: str | None = None, ax: Any = None) -> Any:
        """Draw the size distribution of a specimen (by default the first) on Matplotlib axes, and return them."""
        from nital.report.notebook import plot_histogram

        return plot_histogram(self, specimen, ax)

    def _repr_html_(self) -> str:
        from nital.report.notebook import render_result

        return render_result(self)

    def __repr__(self) -> str:
        counts = f"{len(self.images)} images, {len(self.specimens)} specimens, {len(self.failed)} failed"
        return f"<RunResult {self.kind}: {counts}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunResult) and self.__dict__ == other.__dict__


def publish_estimates(quantities: Iterable[Quantity], estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    """The values and intervals, nested as their quantities' paths say. Top-level keys are present even if unknown."""
    published: dict[str, Any] = {}
    for quantity in quantities:
        estimate = estimates.get(quantity.key, Estimate())
        has_interval = quantity.is_average or estimate.interval is not None
        path, interval_path = quantity.paths
        for keys, value in (path, estimate.value), (interval_path if has_interval else (), estimate.interval):
            if keys and quantity.key in estimates:
                _set_nested(published, keys, value)
            elif keys:
                published.setdefault(str(keys[0]), None)
    return published


def _set_nested(container: Any, keys: KeyPath, value: Any) -> None:
    key: Any = keys[0]
    rest = keys[1:]
    if isinstance(container, list):
        container.extend([None] * (key + 1 - len(container)))
    if not rest:
        container[key] = value
        return
    if (container[key] if isinstance(container, list) else container.get(key)) is None:
        container[key] = [] if isinstance(rest[0], int) else {}
    _set_nested(container[key], rest, value)
