import csv
import io
import xml.etree.ElementTree as ET

import numpy as np
import openpyxl
import pytest
from matplotlib.figure import Figure

from nital.image.micrograph import Micrograph
from nital.report import page
from nital.report.axes import choose_ticks
from nital.report.footer import add_footer
from nital.report.object_table import describe_object_tables, write_object_rows
from nital.report.overlay import build_grain_overlay, build_phase_overlay
from nital.report.palette import BOUNDARY, get_class_colours, to_css
from nital.report.plots import plot_histograms, plot_profile
from nital.report.tables import render_workbook
from nital.results.schema import Chart

NASTY = '<script>alert("x")</script>'


def test_text_never_becomes_markup():
    blocks = [
        NASTY,
        page.Table([NASTY], [[NASTY], [page.Badge(NASTY)]], NASTY),
        page.Gallery([page.Figure("<svg/>", NASTY, [(NASTY, (0, 0, 0))])]),
        page.Cards([page.Card(NASTY, NASTY, NASTY)], NASTY),
        page.KeyValues({NASTY: NASTY}),
        page.Notice([NASTY]),
        page.Code(NASTY),
        page.Signatures({NASTY: NASTY}),
    ]
    html = page.Document(NASTY, [page.Section(NASTY, blocks)], NASTY, NASTY).to_html()
    assert "<script" not in html
    assert html.count("&lt;script&gt;") == 23
    assert "<dt>&lt;script" in html


def test_histograms_of_fields_are_summed():
    charts = [
        Chart(kind="histogram", title="t", x_label="x", series={"n": points}) for points in ([(1, 3)], [(1, 3), (2, 2)])
    ]
    plot_histograms(charts).draw(ax := Figure().subplots())
    assert ax.patches[0].get_xy()[1:8:4, 1].tolist() == [75, 25]


def test_svg_points_and_rules_lie_at_their_tick_labels():
    series = {"a": [(0, 0), (10, 40), (20, None), (30, 20), (40, 20)]}
    chart = Chart(kind="profile", title="t", x_label=NASTY, series=series, markers={"depth": 30})
    figure = plot_profile(chart).to_figure("caption")
    svg = ET.fromstring(figure.content)
    texts = svg.findall("{*}text")
    x, y = ({one.text: one.get(axis) for one in texts if ("dy" in one.attrib) == (axis == "y")} for axis in ("x", "y"))
    paths = {one.get("stroke"): one.get("d") for one in svg.findall("{*}path")}
    line, rule = (paths[to_css(colour)] for _, colour in figure.legend)
    assert line == f"M{x['0']},{y['0']}h0L{x['10']},{y['40']}M{x['30']},{y['20']}h0L{x['40']},{y['20']}"
    assert rule.startswith(f"M{x['30']},") and NASTY in x


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(0, 105, "0 50 100"), (-0.013, 0.021, "-0.01 0.00 0.01 0.02"), (7.96, 8.31, "8.0 8.1 8.2 8.3")],
)
def test_ticks_are_round_numbers(low, high, expected):
    ticks = choose_ticks(low, high, 6)
    assert [text for _, text in ticks] == expected.split()
    assert [value for value, _ in ticks] == pytest.approx(list(map(float, expected.split())))


def test_every_class_has_its_own_colour():
    assert len(set(get_class_colours(32))) == 32


def test_overlays_show_classes_boundaries_and_what_is_left_out():
    labels = np.repeat([[1, 2, 0]], 40, 0).repeat(20, 1)
    image = Micrograph(np.full(labels.shape, 100, np.uint8))
    picture = build_phase_overlay(labels, {"a": 50, "b": 50}, opacity=1).paint(image)
    assert [tuple(picture[5, x]) for x in (5, 25)] == get_class_colours(2)
    assert len(np.unique(picture[:, 40:])) == 2  # hatched
    picture = build_grain_overlay(labels).paint(image)
    assert tuple(picture[5, 19]) == BOUNDARY and tuple(picture[5, 5]) == (100, 100, 100)


@pytest.mark.parametrize(
    ("pixel_size_um", "step", "bar_px"), [(0.4, 1, 125), (0.4, 4, 125), (0.003, 1, 167), (None, 1, 200)]
)
def test_the_scale_bar_has_its_true_length(pixel_size_um, step, bar_px):
    framed = add_footer(np.zeros((10, 1000, 3), np.uint8), [], pixel_size_um, step=step)
    dark = np.r_[0, (framed[10:, :, 0] < 60).ravel(), 0]
    starts, stops = np.flatnonzero(np.diff(dark)).reshape(-1, 2).T
    assert (stops - starts).max() == bar_px


def test_names_stay_text_in_a_workbook():
    workbook = render_workbook({"Fields": (["=1+1"], [["=A1"], ["{=A1}"], ["http://localhost"], [1.5]])})
    cells = openpyxl.load_workbook(io.BytesIO(workbook))["Fields"]["A"]
    assert [(cell.data_type, cell.hyperlink) for cell in cells] == [("s", None)] * 4 + [("n", None)]


def test_object_rows_keep_names_and_leave_unknown_values_empty(tmp_path):
    name = '=%d,nan,"<ä>".png'
    columns = {
        "n": np.array([1234567, 2]),
        "a": np.full(2, np.nan),
        "b": np.array([np.nan, 0.5]),
        "t": np.array(["x,y", "=1"]),
    }
    tables = [(name, columns)].__iter__
    header, row_count = describe_object_tables(tables)
    workbook = render_workbook({"Grains": (header, [])})
    workbook = write_object_rows(tmp_path / "g.csv", header, tables, {name: False}, workbook, 1)
    assert row_count == 2 and list(csv.reader((tmp_path / "g.csv").read_text(encoding="utf-8-sig").splitlines())) == [
        ["image", *columns, "simulated"],
        [f"'{name}", "1234567", "", "", "x,y", "0"],
        [f"'{name}", "2", "", "0.5", "'=1", "0"],
    ]
    sheet = openpyxl.load_workbook(io.BytesIO(workbook))["Grains"]
    assert list(sheet.values)[1:] == [(name, 1234567, None, None, "x,y", 0), (name, 2, None, 0.5, "=1", 0)]
    assert sheet["E3"].data_type == "s"
