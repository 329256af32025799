"""The pictures and plots of a run's report."""

import io
from collections import defaultdict
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from PIL import Image

from nital.parallel import map_in_threads
from nital.report.page import Block, Figure, Gallery
from nital.report.plots import plot_fields, plot_histograms, plot_profile
from nital.results.quantity import Quantity
from nital.results.schema import Chart, ImageResult, RunResult

type ReadFile = Callable[[str], bytes]

MAX_PICTURE_COUNT = 12
_PICTURE_PX = {1: 1400, 2: 960, 3: 720}  # by the number of columns


def select_fields[Field](fields: Sequence[Field], count: int = MAX_PICTURE_COUNT) -> list[Field]:
    """Up to `count`, spread evenly."""
    indices = np.unique(np.linspace(0, len(fields) - 1, min(count, len(fields))).round().astype(int))
    return [fields[index] for index in indices]


def build_gallery(pictures: Sequence[tuple[str, str]], read_file: ReadFile, columns: int | None = None) -> list[Block]:
    """`pictures` are paths from `ImageResult.files`, each with its caption."""
    columns = columns or {1: 1, 2: 2, 4: 2}.get(len(pictures), 3)
    side_px = _PICTURE_PX[columns]
    figures = list(
        map_in_threads(lambda entry: Figure(_shrink_picture(read_file(entry[0]), side_px), entry[1]), pictures)
    )
    return [Gallery(figures, columns)] if figures else []


def build_overlays(result: RunResult, read_file: ReadFile) -> list[Block]:
    selected = select_fields(list(enumerate(result.images, 1)))
    blocks = build_gallery(
        [(field.files["overlay"], f"{number}. {field.image}") for number, field in selected], read_file
    )
    if len(selected) < len(result.images):
        blocks.append(
            f"These are {len(selected)} of {len(result.images):,} fields. The directory overlays has them all."
        )
    maps = [
        (field.files[f"variation/{index}"], f"{field.image}: variation of {variation.quantity}")
        for _, field in selected
        for index, variation in enumerate(field.variation, 1)
    ]
    return blocks + build_gallery(maps[:MAX_PICTURE_COUNT], read_file, 2)


def build_scale_bars(result: RunResult, read_file: ReadFile) -> list[Block]:
    """One cut-out for each distinct reading."""
    fields = {field.scale_source: field for field in result.images if "scale bar" in field.files}
    selected = select_fields(list(fields.values()))
    return build_gallery(
        [(one.files["scale bar"], f"{one.image}: {one.scale_source}") for one in selected], read_file, 3
    )


def _shrink_picture(content: bytes, side_px: int) -> bytes:
    buffer = io.BytesIO()
    with Image.open(io.BytesIO(content)) as picture:
        if (factor := side_px / max(picture.size)) >= 1:
            return content
        size = max(1, round(factor * picture.width)), max(1, round(factor * picture.height))
        picture.draft("RGB", size)  # a JPEG decodes faster at a half, quarter or eighth of its size
        pixels = cv2.resize(np.asarray(picture), size)
    Image.fromarray(pixels).save(buffer, "JPEG", quality=80)
    return buffer.getvalue()


def build_plots(result: RunResult) -> list[Figure]:
    by_unit: dict[str, list[Quantity]] = defaultdict(list)
    for quantity in result.quantities if len(result.images) > 1 else ():
        if quantity.headline and any(
            field.estimates[quantity.key].interval for field in result.images if quantity.key in field.estimates
        ):
            by_unit[quantity.unit].append(quantity)
    caption = "Each field with its 95% interval" + "; limits dashed" * any(one.limits for one in result.specimens)
    figures = [plot_fields(result, quantities).to_figure(caption) for quantities in by_unit.values()]
    for specimen in result.specimens[:MAX_PICTURE_COUNT]:
        for charts in group_histograms([field for field in result.images if field.specimen == specimen.specimen]):
            figures.append(plot_histograms(charts).to_figure(f"{charts[0].title} in {specimen.specimen}"))
    profiles = [(field, chart) for field in result.images for chart in field.charts if chart.kind == "profile"]
    return figures + [
        plot_profile(chart).to_figure(f"{chart.title} in {field.image}") for field, chart in select_fields(profiles)
    ]


def group_histograms(fields: Sequence[ImageResult]) -> list[list[Chart]]:
    """The histograms that can be summed: those with one title and one unit."""
    groups = defaultdict(list)
    for field in fields:
        for chart in field.charts:
            if chart.kind == "histogram" and any(chart.series.values()) and not field.duplicate_of:
                groups[chart.title, chart.x_label].append(chart)
    return list(groups.values())
