"""Limits: parsing them, matching them to quantities, and judging estimates against them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import model_validator

from nital.errors import NitalError
from nital.measure.estimate import Estimate
from nital.results.quantity import Quantity
from nital.results.schema import LimitCheck, Verdict
from nital.settings import Settings
from nital.text import fold_name, format_name_list

_WORST_FIRST: tuple[Verdict, ...] = "fail", "inconclusive", "waiver", "pass"
STRADDLES = "The interval straddles the limit: measure more fields."
_THICKNESS_MULTIPLE = r"(?P<name>[^<>=≥≤]+)(?P<bound>(?:[<>]?=|[≥≤])[\s\d.,]*\d)\s*\*?\s*(?P<unit>t|√t|sqrt\(t\))\s*"
_NUMBER = r"\s*([-+]?(?:\d+(?:[.,]\d+)?|[.,]\d+))\s*%?\s*"


class Limit(Settings):
    """The numbers that a specification accepts, both ends included, or the texts that it `allowed`."""

    min: float | None = None
    max: float | None = None
    allowed: tuple[str, ...] | None = None

    @model_validator(mode="after")
    def _check_range(self) -> Limit:
        if self.min is None and self.max is None and self.allowed is None:
            raise ValueError("a limit needs a min, a max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min {self.min:g} is above max {self.max:g}")
        return self

    def intersect(self, other: Limit) -> Limit:
        """The limit that holds where both do."""
        return Limit(
            min=max((end for end in (self.min, other.min) if end is not None), default=None),
            max=min((end for end in (self.max, other.max) if end is not None), default=None),
            allowed=tuple(text for text in self.allowed if text in other.allowed)
            if self.allowed and other.allowed
            else self.allowed or other.allowed,
        )


def parse_limits(texts: Iterable[str]) -> dict[str, Limit]:
    """Limits as typed. Several on one name all apply.

    >>> parse_limits(["pearlite=15..25", "pearlite>=18", "grade=A|B"])
    {'pearlite': Limit(min=18.0, max=25.0, allowed=None), 'grade': Limit(min=None, max=None, allowed=('A', 'B'))}

    A multiple of the sheet thickness t limits the quantity that is divided by it.

    >>> list(parse_limits(["depth_um>=0.7t", "nugget_diameter >= 4*sqrt(t)"]))
    ['depth_per_t', 'nugget_diameter_per_sqrt_t']
    """
    limits: dict[str, Limit] = {}
    for name, limit in map(_parse_limit, texts):
        limits[name] = limit.intersect(limits.get(name, limit))
    return limits


def _parse_limit(text: str) -> tuple[str, Limit]:
    name = r"\s*(.*[^<>=\s])\s*"
    if relative := re.fullmatch(_THICKNESS_MULTIPLE, text):
        suffix = "_per_t" if relative["unit"] == "t" else "_per_sqrt_t"
        text = f"{relative['name'].strip().removesuffix('_um')}{suffix}{relative['bound']}"
    patterns = {
        f"(?:>=|≥){_NUMBER}": ["min"],
        f"(?:<=|≤){_NUMBER}": ["max"],
        rf"={_NUMBER}\.\.{_NUMBER}": ["min", "max"],
    }
    for pattern, ends in patterns.items():
        if match := re.fullmatch(name + pattern, text):
            numbers: dict[str, Any] = dict(zip(ends, map(_parse_number, match.groups()[1:]), strict=True))
            return match[1], Limit(**numbers)
    if match := re.fullmatch(rf"{name}=\s*([^\W\d][^<>=]*)", text):
        return match[1], Limit(allowed=tuple(part.strip() for part in match[2].split("|")))
    raise NitalError(f'Expected a limit such as "G>=7", "pores<=0.5" or "pearlite=15..25", in quotes; found {text!r}.')


def _parse_number(text: str) -> float:
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        raise NitalError(
            f"The limit {text} may have decimals or a thousands separator. "
            f"Write {text.replace(',', '')} or {float(text.replace(',', '.')):g}."
        )
    return float(text.replace(",", "."))


def find_quantity(name: str, quantities: Sequence[Quantity]) -> Quantity:
    """By name, key or alias. An exact name wins; otherwise letter case, spaces and the unit's suffix do not matter."""

    def normalise(text: str) -> str:
        return re.sub(r"[\s_]+", "_", fold_name(text))

    exact = [quantity for quantity in quantities if quantity.name == name]
    named = [q for q in quantities if normalise(name) in map(normalise, (q.name, q.key, *q.aliases))]
    shortened = [q for q in quantities if normalise(name) == re.sub(r"_(percent|um2?)$", "", normalise(q.key))]
    if found := exact or named or shortened:
        return found[0]
    names = format_name_list((quantity.name for quantity in sorted(quantities, key=lambda q: not q.headline)), 20)
    raise NitalError(f"There is a limit on {name!r}, but this run measures only {names}.")


def resolve_limits(quantities: Sequence[Quantity], *layers: Mapping[str, Limit]) -> dict[str, Limit]:
    """The limits by `Quantity.name`. Within a layer all apply; a later layer replaces only the ends that it gives."""
    resolved: dict[str, Limit] = {}
    for limits in layers:
        layer: dict[str, Limit] = {}
        for given_name, limit in limits.items():
            name = find_quantity(given_name, quantities).name
            layer[name] = limit.intersect(layer.get(name, limit))
        for name, limit in layer.items():
            resolved[name] = resolved.get(name, limit).copy_with(**limit.model_dump(exclude_none=True))
    return resolved


def check_limit(name: str, limit: Limit, estimate: Estimate, shortfalls: Sequence[str] = ()) -> LimitCheck:
    """Pass if the whole interval is within the limit and there is no shortfall; fail if it is wholly outside."""
    verdict: Verdict = "inconclusive"
    value, cause = estimate.value, None
    if value is None:
        cause = " ".join(shortfalls) or "There is no value."
    elif isinstance(value, str) != (limit.allowed is not None):
        cause = f"The limit does not suit the value {value!r}: give texts with '=', and numbers with '<=' or '>='."
    elif isinstance(value, str):
        verdict = "pass" if fold_name(value) in map(fold_name, limit.allowed or ()) else "fail"
    else:
        low, high = _close_interval(*(estimate.interval or (value, value)))
        lowest, highest = _close_interval(limit.min, limit.max)
        if lowest <= low and high <= highest:
            verdict = "pass"
        elif high < lowest or low > highest:
            verdict = "fail"
        else:
            cause = " ".join([STRADDLES, *shortfalls])
    if verdict == "pass" and shortfalls:
        verdict, cause = "inconclusive", " ".join(shortfalls)
    return LimitCheck(
        quantity=name, **dict(limit), value=value, interval=estimate.interval, verdict=verdict, cause=cause
    )


def _close_interval(low: float | None, high: float | None) -> tuple[float, float]:
    return -math.inf if low is None else low, math.inf if high is None else high


def list_shortfalls(check: LimitCheck) -> list[str]:
    """What rules out a pass, whatever the decision rule."""
    return [text] if (text := (check.cause or "").removeprefix(STRADDLES).strip()) else []


def split_sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.?]) (?=[^a-z])", text) if text else []


def join_causes(causes: Iterable[str | None]) -> str | None:
    """One text with each sentence once."""
    return " ".join(dict.fromkeys(part for cause in causes for part in split_sentences(cause or ""))) or None


def get_worst_verdict(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    found = set(verdicts)
    return next((verdict for verdict in _WORST_FIRST if verdict in found), None)
