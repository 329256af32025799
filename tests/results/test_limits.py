import pytest
from hypothesis import given
from hypothesis import strategies as st

from nital.errors import NitalError
from nital.measure.estimate import Estimate
from nital.results.limits import Limit, check_limit, get_worst_verdict, parse_limits, resolve_limits
from nital.results.quantity import Quantity

QUANTITIES = [
    Quantity("g_planimetric", "G", aliases=("G",)),
    Quantity("pearlite fraction_percent", "pearlite", "%", name="pearlite"),
    Quantity("good_area_percent", "Good area", "%"),
]


@pytest.mark.parametrize(
    ("value", "interval", "verdict"),
    [
        (20, (15, 25), "pass"),
        (16, (14, 18), "inconclusive"),
        (26, (24, 28), "inconclusive"),
        (20, (10, 30), "inconclusive"),
        (20, (18, None), "inconclusive"),
        (30, (26, None), "fail"),
        (14, None, "fail"),
        (None, None, "inconclusive"),
        ("B", None, "inconclusive"),
    ],
)
def test_verdicts(value, interval, verdict):
    check = check_limit("p", Limit(min=15, max=25), Estimate(value=value, interval=interval))
    assert (check.verdict, bool(check.cause)) == (verdict, verdict == "inconclusive")


def test_text_is_limited_by_a_list():
    (limit,) = parse_limits(["grade = a | B"]).values()
    assert [check_limit("grade", limit, Estimate(value=grade)).verdict for grade in "ABC"] == ["pass", "pass", "fail"]


def test_worst_verdict_stands():
    assert get_worst_verdict(["waiver", "pass", None]) == "waiver"
    assert get_worst_verdict(["inconclusive", "fail"]) == "fail"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("G >= -1", {"G": Limit(min=-1)}),
        ("retained austenite<=0,5%", {"retained austenite": Limit(max=0.5)}),
        ("pores≤0,125", {"pores": Limit(max=0.125)}),
        ("pearlite=15..25.5", {"pearlite": Limit(min=15, max=25.5)}),
    ],
)
def test_limits_as_typed(text, expected):
    assert parse_limits([text]) == expected


@pytest.mark.parametrize("text", ["n>=1,000", "n=1..12,500", "n>=1 000", "n>=1.000,5", "n>7", "n=7"])
def test_ambiguous_limits_are_refused(text):
    with pytest.raises(NitalError):
        parse_limits([text])


@given(st.text("G<>=.,-1 %|", max_size=9))
def test_any_limit_is_parsed_or_refused(text):
    try:
        ((name, limit),) = parse_limits([text]).items()
    except NitalError:
        return
    assert name and limit.model_dump(exclude_none=True)


def test_all_limits_on_one_quantity_apply():
    limits = parse_limits(["G>=7", "G>=5", "g_planimetric<=9", "g<=12"])
    assert resolve_limits(QUANTITIES, limits) == {"g_planimetric": Limit(min=7, max=9)}


def test_later_layer_replaces_only_the_ends_that_it_gives():
    resolved = resolve_limits(QUANTITIES, {"G": Limit(min=7, max=9)}, {"g_planimetric": Limit(min=6)})
    assert resolved == {"g_planimetric": Limit(min=6, max=9)}


def test_limits_that_cannot_apply_are_refused():
    assert list(resolve_limits(QUANTITIES, parse_limits(["PEARLITE<=1", "good area>=1"]))) == [
        "pearlite",
        "good_area_percent",
    ]
    with pytest.raises(NitalError, match=r"'perlite'.*pearlite"):
        resolve_limits(QUANTITIES, {"perlite": Limit(max=1)})
    with pytest.raises(NitalError, match="min 3 is above max 2"):
        parse_limits(["G>=3", "G<=2"])
