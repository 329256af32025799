"""Results and images in a notebook: HTML summaries, data frames and plots."""

import io
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.io.writing import encode_picture
from nital.report.figures import build_gallery, group_histograms
from nital.report.footer import add_footer
from nital.report.formatting import SIMULATED
from nital.report.overlay import Overlay, build_grain_overlay, build_phase_overlay
from nital.report.page import Block, Figure, KeyValues, Notice, render_fragment
from nital.report.plots import plot_fields, plot_histograms
from nital.report.run_report import group_warnings
from nital.report.summary import build_specimen_overview
from nital.report.tables import build_field_rows, build_specimen_rows
from nital.results.limits import find_quantity
from nital.results.record import JOURNAL_FILE
from nital.results.schema import RunResult

if TYPE_CHECKING:
    import pandas

_SIDE_PX = 720


def build_dataframe(result: RunResult, table: str) -> pandas.DataFrame:
    import pandas

    if table in ("fields", "specimens"):
        return pandas.DataFrame((build_field_rows if table == "fields" else build_specimen_rows)(result))
    if table != "objects":
        raise NitalError(f"table: expected 'fields', 'specimens' or 'objects', found {table!r}.")
    if result._directory and result.object_file:
        if result._object_csv is None and not _is_current(result):
            raise NitalError(f"Another run has replaced this one in {result._directory}, so its objects are gone.")
        source = io.BytesIO(result._object_csv) if result._object_csv else result._directory / result.object_file
        objects = pandas.read_csv(source, dtype={"image": str}, encoding="utf-8-sig")
        return objects.astype({"cut": bool}) if "cut" in objects else objects
    parts = [pandas.DataFrame({"image": image, **columns}) for image, columns in result._object_tables.items()]
    return pandas.concat(parts, ignore_index=True) if parts else pandas.DataFrame(columns=["image"])


def _is_current(result: RunResult) -> bool:
    """Whether the files in the result's directory are still its own."""
    if not (directory := result._directory) or (directory / JOURNAL_FILE).exists():
        return False
    with suppress(NitalError):
        return RunResult.load(directory).model_dump_json() == result.model_dump_json()
    return False


def plot_quantity(result: RunResult, name: str | None, ax: Any) -> Any:
    plotted = [one for one in result.quantities if one.headline and one.aggregation != "sum"] or result.quantities
    if not plotted:
        raise NitalError("The run has no results to plot.")
    quantity = find_quantity(name, result.quantities) if name else plotted[0]
    plot_fields(result, [quantity]).draw(ax := ax or _create_axes())
    ax.set_ylabel(quantity.title)
    return ax


def plot_histogram(result: RunResult, specimen: str | None, ax: Any) -> Any:
    specimen = specimen or result.specimens[0].specimen
    if not (groups := group_histograms([field for field in result.images if field.specimen == specimen])):
        raise NitalError(f"The specimen {specimen!r} has no size distribution.")
    plot_histograms(groups[0]).draw(ax := ax or _create_axes())
    ax.legend()
    return ax


def _create_axes() -> Any:
    from matplotlib import pyplot

    return pyplot.subplots()[1]


def render_result(result: RunResult) -> str:
    blocks: list[Block] = [*[SIMULATED] * result.simulated, *build_specimen_overview(result)]
    blocks += [Figure(preview, image) for image, preview in result._previews.items()]
    if (directory := result._directory) and _is_current(result):
        overlays = [(field.files["overlay"], field.image) for field in result.images[:1]]
        blocks += build_gallery(
            [one for one in overlays if (directory / one[0]).is_file()], lambda name: (directory / name).read_bytes(), 3
        )
    causes = [f"{specimen.specimen}: {specimen.cause}" for specimen in result.specimens if specimen.cause]
    notes = [*causes, *group_warnings(result), *(f"{failure.image}: {failure.cause}" for failure in result.failed)]
    return render_fragment([*blocks, *([Notice(notes)] if notes else [])])


def render_micrograph(image: Micrograph) -> str:
    scale = f"{image.pixel_size_um:.4g} µm per pixel ({image.scale_source})" if image.pixel_size_um else "none"
    overlay = Overlay(np.broadcast_to(np.uint8(0), image.shape), counted=image.valid, has_background=True)
    return _render_image(
        image, overlay, {"Image": image.id, "Size": f"{image.shape[1]} x {image.shape[0]}", "Scale": scale}
    )


def render_phase_map(image: Micrograph | None, labels: np.ndarray, classes: Sequence[str]) -> str:
    areas = np.bincount(labels.ravel(), minlength=len(classes) + 1)[1:]
    names = classes or [f"phase {number}" for number in range(1, len(areas) + 1)]
    percents = dict(zip(names, 100 * areas / (areas.sum() or 1), strict=True))
    values = {name: f"{percent:.1f}%" for name, percent in percents.items()}
    return _render_image(
        image or Micrograph(np.full(labels.shape, 200, np.uint8)), build_phase_overlay(labels, percents), values
    )


def render_grain_map(image: Micrograph, labels: np.ndarray, warnings: Sequence[str]) -> str:
    values = {"Grains": f"{int(labels.max()):,}"} | ({"Warnings": " ".join(warnings)} if warnings else {})
    return _render_image(image, build_grain_overlay(labels), values)


def _render_image(image: Micrograph, overlay: Overlay, values: dict[str, str]) -> str:
    step = -(-max(image.shape) // _SIDE_PX)
    picture = add_footer(
        overlay.paint(image, step=step), overlay.legend, image.pixel_size_um, "SIMULATED" * image.simulated, step
    )
    return render_fragment([Figure(encode_picture(picture, ".jpg")), KeyValues(values)])
