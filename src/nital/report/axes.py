"""One description of a plot, rendered as SVG for reports or on Matplotlib axes for notebooks.

Matplotlib takes longer to import and to draw one plot than most analyses take for an image, so reports do without it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from nital.report.page import Figure, render_template
from nital.report.palette import Colour, to_css

type Ticks = Sequence[tuple[float, str]]

MAX_TICK_COUNT = 8
_FRAME = {"left": 56, "right": 434, "top": 9, "bottom": 179}  # points, within the template's 446 x 216
_MARGIN = 0.05


@dataclass(frozen=True, eq=False)
class Mark:
    """A series of points, in which NaN is a gap. `size` is the line width or dot diameter in points.

    An "area" is a filled polygon. A mark with a `label` appears in the legend.
    """

    kind: Literal["line", "dots", "area"]
    x: np.ndarray
    y: np.ndarray
    colour: Colour
    label: str = ""
    size: float = 1.5


@dataclass(frozen=True)
class Rule:
    """A dashed line across the plot, at `value` on `axis`."""

    axis: Literal["x", "y"]
    value: float
    colour: Colour
    label: str = ""


@dataclass(frozen=True, eq=False)
class Plot:
    """Limits and ticks that are not given are derived from the marks and rules."""

    x_label: str
    y_label: str
    marks: Sequence[Mark]
    rules: Sequence[Rule] = ()
    x_limits: tuple[float, float] | None = None
    x_ticks: Ticks | None = None
    starts_at_zero: bool = False

    def draw(self, ax: Any) -> None:
        """On Matplotlib axes."""
        for mark in self.marks:
            style = {"color": to_css(mark.colour), "label": mark.label}
            if mark.kind == "area":
                ax.fill(mark.x, mark.y, linewidth=0, **style)
            else:
                line_format = "o" if mark.kind == "dots" else "-"
                ax.plot(mark.x, mark.y, line_format, linewidth=mark.size, markersize=mark.size, **style)
        for rule in self.rules:
            draw_rule = ax.axvline if rule.axis == "x" else ax.axhline
            draw_rule(rule.value, color=to_css(rule.colour), linestyle="--", linewidth=1, label=rule.label)
        if self.x_ticks:
            ax.set_xticks(*zip(*self.x_ticks, strict=True))
        ax.set(xlabel=self.x_label, ylabel=self.y_label, xlim=self.x_limits)
        if self.starts_at_zero:
            ax.set_ylim(bottom=0)

    def to_figure(self, caption: str) -> Figure:
        """SVG. The document sets the legend, as text in any script."""
        x_limits, y_limits = self.x_limits or self._compute_limits("x"), self._compute_limits("y")

        def scale_x(values: Any) -> Any:
            return np.interp(values, x_limits, (_FRAME["left"], _FRAME["right"])).round(2)

        def scale_y(values: Any) -> Any:
            return np.interp(values, y_limits, (_FRAME["bottom"], _FRAME["top"])).round(2)

        svg = render_template(
            "plot.svg",
            plot=self,
            paths=[(mark, _format_path(mark.kind, scale_x(mark.x), scale_y(mark.y))) for mark in self.marks],
            rules=[(rule, (scale_x if rule.axis == "x" else scale_y)(rule.value)) for rule in self.rules],
            x_ticks=[(scale_x(x), text) for x, text in self.x_ticks or choose_ticks(*x_limits, MAX_TICK_COUNT)],
            y_ticks=[(scale_y(y), text) for y, text in choose_ticks(*y_limits, 6)],
            **_FRAME,
        )
        labelled: list[Mark | Rule] = [*self.marks, *self.rules]
        return Figure(svg, caption, [(one.label, one.colour) for one in labelled if one.label])

    def _compute_limits(self, axis: str) -> tuple[float, float]:
        values = np.concatenate(
            [*(getattr(mark, axis) for mark in self.marks), [rule.value for rule in self.rules if rule.axis == axis]]
        )
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0, 0)
        if axis == "y" and self.starts_at_zero:
            return 0, (1 + _MARGIN) * high if high > 0 else 1
        margin = _MARGIN * ((abs(high) or 1) if math.isclose(low, high) else high - low)
        return low - margin, high + margin


def choose_ticks(low: float, high: float, max_count: int, min_step: float = 0) -> Ticks:
    """At most `max_count` multiples of 1, 2 or 5 times a power of ten, from `low` to `high`, with their labels."""
    min_step = max(min_step, (high - low) / (max_count - 1))
    decade = 10.0 ** math.floor(math.log10(min_step))
    step = next(digit * decade for digit in (1, 2, 5, 10) if digit * decade >= min_step)
    decimals = max(0, -math.floor(math.log10(step)))
    values = (index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1))
    return [(value, f"{value:.{decimals}f}") for value in values]


def _format_path(kind: str, xs: np.ndarray, ys: np.ndarray) -> str:
    """SVG path data. Each stretch starts with a segment of no length, which a round cap shows as a dot."""
    commands, is_connected = [], False
    for x, y in zip(xs.tolist(), ys.tolist(), strict=True):
        if is_known := math.isfinite(x + y):
            commands.append(f"L{x},{y}" if is_connected else f"M{x},{y}h0")
        is_connected = is_known and kind != "dots"
    return "".join(commands)
