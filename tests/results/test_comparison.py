import datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy.stats import ttest_ind

import nital
from nital.measure.estimate import Estimate
from nital.report.comparison import compare_runs
from nital.results.comparison import Sample, compare_samples
from nital.results.quantity import Quantity
from nital.results.schema import ImageResult, RunResult
from nital.results.specimens import summarise_specimens
from nital.results.uncertainty import add_uncertainties

QUANTITIES = [Quantity(key, key.upper(), headline=True) for key in "abc"]


def make_run(specimens, own_deviation=0, systematic=None):
    """`specimens` has, by name, a value or a row of values for each field."""
    rules = SimpleNamespace(
        quantities=QUANTITIES,
        derive=lambda *_: {},
        select_fields=lambda _, fields: fields,
        judge=lambda _: (None, None),
        check_requirements=lambda _: (),
    )

    def make_field(name, row):
        margin = 1.96 * own_deviation
        estimates = {
            key: Estimate(
                value=value, interval=(value - margin, value + margin) if margin else None, systematic=systematic
            )
            for key, value in zip("abc", np.atleast_1d(row).tolist(), strict=False)
        }
        return ImageResult(
            image=name, specimen=name, width=1, height=1, estimates=add_uncertainties(QUANTITIES, estimates, 1)
        )

    fields = [make_field(name, row) for name, rows in specimens.items() for row in rows]
    described = {"nital_version": "1", "kind": "k", "title": "K", "method": "", "simulated": False, "recipe": {}}
    return RunResult(
        **described,
        **dict.fromkeys(("classes", "models", "failed"), ()),
        quantities=QUANTITIES,
        images=fields,
        specimens=summarise_specimens(rules, fields, {}),
    )


WORKED = {"old": range(10, 15), "new": range(13, 18)}


def test_worked_difference():
    found = compare_runs(make_run(WORKED))
    assert found.differences[0].interval == approx((3 - 2.31, 3 + 2.31), abs=0.005)
    assert found.lines == ["A is higher in new than in old: +3.00 (+0.69 to +5.31)."]
    assert compare_runs(make_run(WORKED), baseline="NEW").differences[0].difference == -3


def test_interval_is_welch_s():
    first, second = [9.0, 12, 10, 11, 13, 8], [20.0, 11, 17, 25, 14, 19]
    expected, found = ttest_ind(second, first, equal_var=False), compare_runs(make_run({"1": first, "2": second}))
    assert found.differences[0].interval == approx(tuple(expected.confidence_interval()))
    assert found.differences[0].p_value == approx(expected.pvalue)


def test_model_error_hides_a_difference_that_it_could_explain():
    assert compare_runs(make_run(WORKED, systematic=2)).differences[0].conclusion == "no difference shown"


def test_one_field_without_an_interval_is_not_judged():
    found = compare_runs(make_run({"1": [10], "2": [90]}))
    assert found.differences[0].conclusion == "cannot be judged" and "One field" in found.notes[0]


@pytest.mark.parametrize(("field_counts", "deviation"), [((1, 1), 3), ((2, 2), 3), ((3, 8), 3), ((5, 5), 3)])
def test_equal_specimens_rarely_differ_in_any_of_three_quantities(field_counts, deviation):
    def has_difference():
        run = make_run({str(i): generator.normal(50, deviation, (n, 3)) for i, n in enumerate(field_counts)}, 1)
        samples = [Sample(one.specimen, run, one, None) for one in run.specimens]
        return any(one.conclusion == "differs" for one in compare_samples(*samples, QUANTITIES))

    generator = np.random.default_rng(0)
    assert np.mean([has_difference() for _ in range(400)]) <= 0.06


def test_control_chart_orders_by_date_and_names_the_outlier(tmp_path):
    values = [10, 11, 10, 11, 10, 11, 10, 11, 10, 20]
    run = make_run({f"heat {day}": [value, value + 0.2] for day, value in reversed(list(enumerate(values, 1)))})
    rows = "".join(f"Heat {day};{day}.1.2027\n" for day in range(1, 11))
    (tmp_path / "dates.csv").write_text(f"Specimen;Date\n{rows}", encoding="utf-8")
    (chart,) = compare_runs(run, dates=tmp_path / "dates.csv").control_charts
    assert chart.limits == approx((11.5 - 2.66 * 2, 11.5 + 2.66 * 2)) and chart.outside == ["heat 10"]
    assert chart.dates[0] == datetime.date(2027, 1, 1)
    with pytest.raises(nital.NitalError, match="no date for heat 10"):
        compare_runs(run, dates={"heat 1": chart.dates[0]})


def test_runs_with_other_scales_and_methods_are_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    squares = np.arange(1, 401).reshape(20, 20).repeat(8, axis=0).repeat(8, axis=1)
    fields = [squares, squares[:120], squares[:, :120], squares[:120, :120]]
    nital.measure_grains(fields, "fine", pixel_size_um=1)
    nital.measure_grains(fields, "coarse", pixel_size_um=2, measure={"deformation_axis": "vertical"})
    found = compare_runs(["fine", "coarse"], "out")
    g = found.differences[0]
    assert (g.quantity, g.specimen, g.conclusion) == ("g_planimetric", "coarse: specimen", "differs")
    assert g.difference == approx(-2) and "vertical" in found.notes[0] and "1 µm and 2 µm" in found.notes[0]
    assert found.lines[0] in Path("out/comparison.html").read_text(encoding="utf-8")
    assert len(Path("out/differences.csv").read_text(encoding="utf-8").splitlines()) == 1 + len(found.to_dataframe())
    for arguments, message in ((["fine", "coarse"], "out"), "exists already"), (("fine",), "two or more specimens"):
        with pytest.raises(nital.NitalError, match=message):
            compare_runs(*arguments)
