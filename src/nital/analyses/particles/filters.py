"""Conditions on the columns of the particle table, and size classes, as users type them."""

import operator
import re
from collections.abc import Mapping

import numpy as np

from nital.measure.regions import Regions, build_object_table

COLUMNS = (*list(build_object_table(np.zeros(0), Regions.empty(0), 1))[1:], "solidity")
_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"\s*(\w+)\s*([<>]=?)\s*([-+]?(?:\d+(?:[.,]\d+)?|\.\d+))\s*")


def parse_filter(text: str) -> list[tuple[str, str, float]]:
    """Column, operator and value of each condition. Raises ValueError.

    >>> parse_filter("Diameter_um >= 0,5, aspect_ratio<2")
    [('diameter_um', '>=', 0.5), ('aspect_ratio', '<', 2.0)]
    """
    conditions = []
    for part in filter(str.strip, re.split(r";|,(?!\d)|\band\b", text.lower().replace("≥", ">=").replace("≤", "<="))):
        if not (match := _CONDITION.fullmatch(part)):
            raise ValueError(f"expected a condition such as diameter_um>=2, found {part.strip()!r}")
        if match[1] not in COLUMNS:
            raise ValueError(f"expected one of the columns {', '.join(COLUMNS)}, found {match[1]!r}")
        conditions.append((match[1], match[2], float(match[3].replace(",", "."))))
    return conditions


def apply_filter(conditions: list[tuple[str, str, float]], table: Mapping[str, np.ndarray]) -> np.ndarray:
    """The bool mask of the rows that meet all conditions."""
    return np.all(
        [np.ones(len(table["cut"]), bool), *(_OPERATORS[sign](table[name], value) for name, sign, value in conditions)],
        0,
    )


def parse_size_classes(text: str) -> list[float]:
    """Rising limits, separated by commas, or by spaces or semicolons if they have decimal commas. Raises ValueError.

    >>> parse_size_classes("1,2.5,10"), parse_size_classes("0,5; 2")
    ([1.0, 2.5, 10.0], [0.5, 2.0])
    """
    parts = re.split(r"\s*;\s*|,?\s+" if re.search(r"[;\s]", text.strip()) else ",", text.strip())
    try:
        limits = [float(part.replace(",", ".")) for part in parts if part]
    except ValueError:
        limits = []
    if not limits or len(limits) > 50 or not np.isfinite(limits).all() or (np.diff([0, *limits]) <= 0).any():
        raise ValueError(f"expected up to 50 rising diameters above 0, such as 1,2,5, found {text!r}")
    return limits
