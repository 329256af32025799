"""Plots of results, and the heat map of a mosaic."""

import math
from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from nital.measure.details import Variation
from nital.measure.estimate import Estimate
from nital.report.axes import MAX_TICK_COUNT, Mark, Plot, Rule, choose_ticks
from nital.report.footer import add_footer
from nital.report.palette import get_class_colour
from nital.results.quantity import Quantity
from nital.results.schema import Chart, RunResult

_HEAT_MAP_PX = 900


def plot_fields(result: RunResult, quantities: Sequence[Quantity]) -> Plot:
    """Each field's value and interval, for quantities of one unit, with their limits as dashed lines."""
    marks, rules, field_count = [], [], len(result.images)
    for index, quantity in enumerate(quantities):
        estimates = [field.estimates.get(quantity.key, Estimate()) for field in result.images]
        values = np.array([one.number for one in estimates], float)
        intervals = np.array([(*(one.interval or (None, None)), None) for one in estimates], float)
        x = np.arange(1, field_count + 1) + (index - (len(quantities) - 1) / 2) * 0.4 / len(quantities)
        colour = quantity.colour or get_class_colour(index)
        marks.append(Mark("line", x.repeat(3), intervals.ravel(), colour, size=min(1.1, 80 / field_count)))
        marks.append(Mark("dots", x, values, colour, quantity.label, max(2.5, min(6, 200 / field_count))))
        checks = [
            check for specimen in result.specimens[:1] for check in specimen.limits if check.quantity == quantity.name
        ]
        rules += [Rule("y", end, colour) for check in checks for end in (check.min, check.max) if end is not None]
    limits = 0.5, field_count + 0.5
    return Plot("Field", quantities[0].unit, marks, rules, limits, choose_ticks(*limits, MAX_TICK_COUNT, min_step=1))


def plot_histograms(charts: Sequence[Chart]) -> Plot:
    """The sum of several fields' histograms, each series in percent of its total."""
    totals: dict[str, dict[float, float]] = defaultdict(lambda: defaultdict(float))
    for chart in charts:
        for name, points in chart.series.items():
            for x, y in points:
                totals[name][x] += y or 0
    classes = sorted({x for series in totals.values() for x in series})
    tick_labels = {x: label for chart in charts for x, label in chart.tick_labels.items()}
    positions, width, marks = np.arange(len(classes)), 0.86 / len(totals), []
    for index, (name, series) in enumerate(totals.items()):
        heights = 100 * np.array([series.get(x, 0) for x in classes]) / (sum(series.values()) or 1)
        corners = positions[:, None] + index * width - 0.43 + [0, 0, width, width]
        marks.append(
            Mark("area", corners.ravel(), np.outer(heights, [0, 1, 1, 0]).ravel(), get_class_colour(index), name)
        )
    ticks = [
        (index + (0 if tick_labels else 0.5), tick_labels.get(x) or f"{float(f'{x:.2g}'):g}")
        for index, x in enumerate(classes)
    ][:: math.ceil(len(classes) / MAX_TICK_COUNT)]
    limits = -0.7, len(classes) - 0.3
    return Plot(charts[0].x_label, charts[0].y_label, marks, x_limits=limits, x_ticks=ticks, starts_at_zero=True)


def plot_profile(chart: Chart) -> Plot:
    marks = []
    for index, (name, points) in enumerate(chart.series.items()):
        x, y = np.array(points, float).reshape(-1, 2).T
        marks.append(Mark("line", x, y, get_class_colour(index), name))
    rules = [
        Rule("x", x, get_class_colour(index), name) for index, (name, x) in enumerate(chart.markers.items(), len(marks))
    ]
    return Plot(chart.x_label, chart.y_label, marks, rules, starts_at_zero=True)


def draw_heat_map(variation: Variation, pixel_size_um: float | None, simulated: bool = False) -> np.ndarray:
    """An RGB picture of the cells in viridis, with white for those outside the specimen."""
    values = np.array(variation.values, float)
    low, high = np.nanmin(values), np.nanmax(values)
    ramp = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS).reshape(256, 3)[:, ::-1]
    cells = ramp[np.nan_to_num(255 * (values - low) / (high - low or 1)).astype(int)]
    cells[np.isnan(values)] = 255
    zoom = max(1, _HEAT_MAP_PX // max(values.shape))
    legend = [
        (f"{low + (high - low) * level / 255:.3g}", tuple(ramp[level].tolist())) for level in (0, 64, 128, 191, 255)
    ]
    picture = cells.repeat(zoom, axis=0).repeat(zoom, axis=1)
    return add_footer(
        picture, legend, pixel_size_um, variation.quantity + " SIMULATED" * simulated, variation.cell_px / zoom
    )
