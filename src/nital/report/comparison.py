"""Comparing runs or specimens: the differences in words, tables and plots."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nital.dates import parse_date
from nital.errors import NitalError
from nital.io.atomic import write_text
from nital.io.tables.delimited import read_table, write_csv
from nital.measure.estimate import Estimate
from nital.report.axes import MAX_TICK_COUNT, Mark, Plot, Rule
from nital.report.formatting import SIMULATED, format_estimate, get_precision
from nital.report.page import Block, Document, Figure, Gallery, Notice, Section, Table, render_fragment
from nital.report.palette import BAD, INK, get_class_colour
from nital.results.comparison import (
    MIN_CHART_POINTS,
    ControlChart,
    Difference,
    Sample,
    build_control_chart,
    compare_samples,
    list_method_differences,
)
from nital.results.limits import find_quantity
from nital.results.quantity import Quantity
from nital.results.record import read_record
from nital.results.run_set import load_runs
from nital.results.schema import RunResult
from nital.text import fold_name, format_name_list

if TYPE_CHECKING:
    import pandas

REPORT_FILE, TABLE_FILE = "comparison.html", "differences.csv"

_METHOD = (
    "Each specimen is compared with the baseline, with its fields as the units (Welch's interval). The interval also "
    "holds each specimen's method, calibration and resolution errors, which more fields do not reduce. A difference is "
    "stated only if it holds at 95% for all of the pair's quantities together (Holm's rule). An interval that includes "
    "zero does not show that two specimens are equal: its ends say how large a difference could be."
)


@dataclass(frozen=True)
class Comparison:
    """`lines` give each of the `differences` in words. `notes` name what weakens them, such as different methods."""

    differences: list[Difference]
    lines: list[str]
    notes: list[str]
    control_charts: list[ControlChart]
    document: Document

    def to_dataframe(self) -> pandas.DataFrame:
        """The rows of `differences.csv`."""
        import pandas

        return pandas.DataFrame(map(_to_row, self.differences))

    def _repr_html_(self) -> str:
        return render_fragment([block for section in self.document.sections for block in section.blocks])


def compare_runs(
    runs: str | Path | RunResult | Iterable[str | Path | RunResult],
    output: str | Path | None = None,
    *,
    baseline: str | None = None,
    quantities: Sequence[str] = (),
    dates: str | Path | Mapping[str, datetime.date] | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Compare the specimens of one or more runs with a baseline.

    Parameters
    ----------
    runs : path or RunResult, or a list of them
        Specimens are compared with those of the same analysis.
    output : path, optional
        The directory for `comparison.html` and `differences.csv`. Without it nothing is written.
    baseline : str, optional
        The specimen that the others are compared with; by default the first.
    quantities : list of str, optional
        Named as in limits. By default the main results and those with limits.
    dates : path or dict, optional
        A CSV with the columns `specimen,date`, or dates by specimen, for a control chart. By default the runs' dates.
    overwrite : bool
        Whether to replace an earlier comparison in `output`.

    Returns
    -------
    Comparison
        `differences`, `lines` in words, `notes` and `control_charts`.

    Examples
    --------
    >>> import numpy as np
    >>> def measure(percents):
    ...     fields = [1 + (np.arange(100) < percent) * np.ones((9, 1), int) for percent in percents]
    ...     return nital.measure_phases(fields, classes=["ferrite", "pearlite"])
    >>> found = nital.compare_runs([measure(range(10, 15)), measure(range(80, 85))], quantities=["pearlite"])
    >>> found.differences[0].difference, found.differences[0].conclusion
    (70.0, 'differs')
    """
    paths = [Path(output, name) for name in (REPORT_FILE, TABLE_FILE)] if output is not None else []
    if not overwrite and (existing := [path for path in paths if path.exists()]):
        raise NitalError(f"{existing[0]} exists already. Choose another directory, or give --overwrite to replace it.")
    samples = _collect_samples([runs] if isinstance(runs, str | Path | RunResult) else list(runs), dates)
    if baseline and not any(_has_name(sample, baseline) for sample in samples):
        raise NitalError(
            f"baseline: expected one of {format_name_list(one.name for one in samples)}, found {baseline!r}."
        )
    groups = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: not (baseline and _has_name(sample, baseline))):
        groups[sample.kind].append(sample)
    for name in quantities:
        find_quantity(name, [quantity for sample in samples for quantity in sample.result.quantities])
    notes = [
        f"{group[0].name} has no other {kind} result to be compared with."
        for kind, group in groups.items()
        if len(group) < 2
    ]
    differences: list[Difference] = []
    lines: list[str] = []
    charts: list[ControlChart] = []
    sections = []
    for group in (group for group in groups.values() if len(group) > 1):
        selected = _select_quantities(group, quantities)
        found = [one for other in group[1:] for one in compare_samples(group[0], other, list(selected.values()))]
        own_lines = [_describe_difference(one, selected[one.quantity]) for one in found]
        own_charts = [chart for quantity in selected.values() if (chart := build_control_chart(group, quantity))]
        own_lines += [_describe_chart(chart, selected[chart.quantity]) for chart in own_charts]
        notes += _list_notes(group, found)
        if dates and not own_charts:
            notes.append(f"A control chart needs {MIN_CHART_POINTS} specimens with values, on more than one date.")
        sections.append(
            Section(group[0].result.title, [*own_lines, *_build_blocks(group, selected, found, own_charts)])
        )
        differences, lines, charts = differences + found, lines + own_lines, charts + own_charts
    if not differences:
        raise NitalError(
            "Expected two or more specimens with a value of the same quantity, found: "
            f"{format_name_list(f'{one.name} ({one.kind})' for one in samples)}."
        )
    first = [Section("Read first", [Notice(notes)])] if notes else []
    banner = SIMULATED if any(sample.result.simulated for sample in samples) else ""
    subtitle = format_name_list(dict.fromkeys(sample.name for sample in samples))
    document = Document("Comparison", [*first, *sections, Section("Method", [_METHOD])], subtitle, banner)
    if paths:
        rows = list(map(_to_row, differences))
        write_csv(paths[1], list(rows[0]), [list(row.values()) for row in rows])
        write_text(paths[0], document.to_html())
    return Comparison(differences, lines, notes, charts, document)


def _has_name(sample: Sample, name: str) -> bool:
    return fold_name(name) in map(fold_name, (sample.name, sample.specimen.specimen, sample.name.rpartition(": ")[0]))


def _collect_samples(runs: Sequence[str | Path | RunResult], dates: Any) -> list[Sample]:
    named: list[tuple[str, RunResult, datetime.date | None]] = []
    for number, run in enumerate(runs, 1):
        for directory, result in [(run._directory, run)] if isinstance(run, RunResult) else load_runs(run).items():
            record = directory and read_record(directory)
            name = Path(run).resolve().name if isinstance(run, str | Path) else directory and directory.name
            named.append((name or f"run {number}", result, record.date if record else None))
    rows = [(name, result, specimen, date) for name, result, date in named for specimen in result.specimens]
    kinds = [result.kind.removeprefix("measure-") for _, result, _, _ in rows]
    counts = Counter((kind, row[2].specimen) for kind, row in zip(kinds, rows, strict=True))
    samples, used = [], Counter[tuple[str, str]]()
    for kind, (run_name, result, specimen, date) in zip(kinds, rows, strict=True):
        name = specimen.specimen if counts[kind, specimen.specimen] == 1 else f"{run_name}: {specimen.specimen}"
        used[kind, name] += 1
        samples.append(Sample(f"{name} ({used[kind, name]})" if used[kind, name] > 1 else name, result, specimen, date))
    if dates is None:
        return samples
    given = dates if isinstance(dates, Mapping) else _read_dates(dates)
    found = [next((date for name, date in given.items() if _has_name(sample, name)), None) for sample in samples]
    if missing := [sample.name for sample, date in zip(samples, found, strict=True) if not date]:
        raise NitalError(f"dates: there is no date for {format_name_list(missing)}.")
    return [Sample(one.name, one.result, one.specimen, date) for one, date in zip(samples, found, strict=True)]


def _read_dates(path: str | Path) -> dict[str, datetime.date]:
    table = read_table(path, ["specimen", "date"])
    dates: dict[str, datetime.date] = {}
    for row, name, text in zip(table.rows, table.columns["specimen"], table.columns["date"], strict=True):
        try:
            date = parse_date(text)
        except ValueError as error:
            raise table.build_error(row, f"{error}.") from None
        if dates.setdefault(name, date) != date:
            raise table.build_error(row, f"{name} has two dates.")
    return dates


def _select_quantities(group: Sequence[Sample], names: Sequence[str]) -> dict[str, Quantity]:
    """By key. Totals and texts are left out: a total depends on the number of fields."""
    available = list({one.key: one for sample in reversed(group) for one in sample.result.quantities}.values())
    if not names:
        limited = {check.quantity for sample in group for check in sample.specimen.limits}
        available = [one for one in available if one.headline or one.name in limited]
        return {one.key: one for one in available if one.aggregation not in ("sum", "mode")}
    selected = {}
    for name in names:
        try:
            quantity = find_quantity(name, available)
        except NitalError:  # it is another analysis's
            continue
        selected[quantity.key] = quantity
    return selected


def _list_notes(group: Sequence[Sample], differences: Sequence[Difference]) -> list[str]:
    notes = []
    for sample in group[1:]:
        if found := list_method_differences(group[0], sample):
            notes.append(f"{group[0].name} and {sample.name} were measured differently ({'; '.join(found)}).")
        if not any(one.specimen == sample.name for one in differences):
            notes.append(f"{group[0].name} and {sample.name} have no quantity with a value in common.")
    if single := [one.name for one in group if 0 < one.field_count < 1.5]:
        notes.append(
            f"One field cannot show how a specimen varies, so no difference is certain: {format_name_list(single)}."
        )
    return notes + [f"{one.name}: {' '.join(one.specimen.shortfalls)}" for one in group if one.specimen.shortfalls]


def _format_difference(one: Difference, quantity: Quantity) -> str:
    decimals = get_precision(quantity, Estimate(value=max(abs(one.value), abs(one.baseline_value)))) + 1
    interval = " ({:+z.{n}f} to {:+z.{n}f})".format(*one.interval, n=decimals) if one.interval else ""
    return f"{one.difference:+z.{decimals}f}{interval}"


def _describe_difference(one: Difference, quantity: Quantity) -> str:
    direction = "higher" if one.difference > 0 else "lower"
    words = {
        "differs": f"is {direction} in {one.specimen} than in {one.baseline}",
        "may differ": f"may be {direction} in {one.specimen} than in {one.baseline}; measure more fields",
        "no difference shown": f"shows no difference between {one.specimen} and {one.baseline}",
        "cannot be judged": f"has no sampling interval, so it cannot tell {one.specimen} from {one.baseline}",
    }
    unit = {"": "", "%": " percentage points"}.get(quantity.unit, f" {quantity.unit}")
    return f"{quantity.label} {words[one.conclusion]}: {_format_difference(one, quantity)}{unit}."


def _describe_chart(chart: ControlChart, quantity: Quantity) -> str:
    outside = f"outside them: {format_name_list(chart.outside)}" if chart.outside else "no specimen is outside them"
    return f"{quantity.label} has the control limits {chart.limits[0]:.3g} to {chart.limits[1]:.3g}; {outside}."


def _to_row(one: Difference) -> dict[str, Any]:
    low, high = one.interval or (None, None)
    row = one.model_dump(exclude={"interval", "p_value", "conclusion"})
    return row | {"low": low, "high": high, "p_value": one.p_value, "conclusion": one.conclusion}


def _build_blocks(
    group: Sequence[Sample],
    quantities: Mapping[str, Quantity],
    differences: Sequence[Difference],
    charts: Sequence[ControlChart],
) -> list[Block]:
    numbers = {sample.name: number for number, sample in enumerate(group, 1)}
    shown = [quantities[key] for key in dict.fromkeys(one.quantity for one in differences)]
    rows = [
        [str(numbers[sample.name]), sample.name, len(sample.fields)]
        + [format_estimate(quantity, sample.get_estimate(quantity)) for quantity in shown]
        for sample in group
    ]
    header = ["No.", "Specimen", "Fields", *(quantity.title for quantity in shown)]
    figures = []
    for quantity in shown:
        own = [one for one in differences if one.quantity == quantity.key]
        figures += [_plot_fields(group, quantity), _plot_differences(own, numbers, quantity)]
    figures += [_plot_chart(chart, quantities[chart.quantity]) for chart in charts]
    return [Table(header, rows, "Results, with 95% intervals", 2), Gallery(figures)]


def _build_specimen_plot(y_label: str, marks: list[Mark], count: int, rules: Sequence[Rule] = ()) -> Plot:
    ticks = [(number, str(number)) for number in range(1, count + 1, -(-count // (2 * MAX_TICK_COUNT)))]
    return Plot("Specimen no.", y_label, marks, rules, (0.5, count + 0.5), ticks)


def _plot_fields(group: Sequence[Sample], quantity: Quantity) -> Figure:
    points = [
        (number, field.estimates.get(quantity.key, Estimate()).number)
        for number, sample in enumerate(group, 1)
        for field in sample.fields
    ]
    x, y = np.array(points, float).reshape(-1, 2).T
    values = np.array([sample.get_estimate(quantity).number for sample in group], float)
    marks = [
        Mark("dots", x - 0.08, y, get_class_colour(0), "field", 4),
        Mark("dots", np.arange(len(group)) + 1.08, values, INK, "specimen", 7),
    ]
    return _build_specimen_plot(quantity.title, marks, len(group)).to_figure(f"{quantity.label} in each field")


def _plot_differences(differences: Sequence[Difference], numbers: Mapping[str, int], quantity: Quantity) -> Figure:
    x = np.array([numbers[one.specimen] for one in differences], float)
    ends = np.array([(*(one.interval or (None, None)), None) for one in differences], float)
    marks = [
        Mark("line", x.repeat(3), ends.ravel(), get_class_colour(0)),
        Mark("dots", x, np.array([one.difference for one in differences]), get_class_colour(0), size=7),
    ]
    plot = _build_specimen_plot("Difference", marks, len(numbers), [Rule("y", 0, INK)])
    return plot.to_figure(f"{quantity.title}: difference from {differences[0].baseline}, with its 95% interval")


def _plot_chart(chart: ControlChart, quantity: Quantity) -> Figure:
    x, values = np.arange(1.0, len(chart.values) + 1), np.array(chart.values)
    marks = [Mark("line", x, values, get_class_colour(0), size=1), Mark("dots", x, values, get_class_colour(0), size=5)]
    if (is_outside := np.isin(chart.specimens, chart.outside)).any():
        marks.append(Mark("dots", x[is_outside], values[is_outside], BAD, "outside the limits", 8))
    rules = [Rule("y", chart.centre, INK), *(Rule("y", limit, BAD) for limit in chart.limits)]
    ticks = [(index, str(date)) for index, date in enumerate(chart.dates, 1)][:: -(-len(x) // 4)]
    plot = Plot("Date", quantity.title, marks, rules, (0.5, len(x) + 0.5), ticks)
    return plot.to_figure(f"Control chart of {quantity.label}: the mean, and limits at three standard deviations")
