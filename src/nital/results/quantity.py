"""What an analysis reports, as data. Pooling, limits, tables and the report are derived from it."""

import re
from typing import Any, Literal

from nital.settings import Record

type KeyPath = tuple[str | int, ...]
type Aggregation = Literal["mean", "area", "ratio", "sum", "max", "min", "mode", "derived"]


class Quantity(Record):
    """One reported value.

    Parameters
    ----------
    key, label, unit : str
        `key` names its `Estimate` and its column in the tables.
    bounds : (float or None, float or None)
        The possible values, to which intervals are clipped. Those in percent end at 100.
    precision : int or None
        Decimals shown; None gives three significant figures.
    aggregation : str
        How fields combine into a specimen. "mean": equally weighted. "area": weighted by counted area. "ratio": summed
        numerators over summed denominators. "sum", "max", "min". "mode": the text with the largest summed numerator
        (or the most fields). "derived": computed from other estimates by `AnalysisDefinition.derive`.
    headline : bool
        Whether it is a main result, shown first in the report, the terminal and the app.
    group : str
        The caption of its table in the report.
    aliases : tuple of str
        Further names for limits. `name`, if given, is the one that results show.
    path, interval_path : tuple or None
        Where `results.json` has its value and interval; by default `key` and `key_interval`. An empty tuple leaves it
        in `estimates` only.
    needs_scale : bool
        Set automatically for units of length.
    min_count, count_name, min_field_count, min_area_mm2
        The sampling that a pass needs: summed `Estimate.count` (of `count_name`), fields and area.
    """

    key: str
    label: str
    unit: str = ""
    bounds: tuple[float | None, float | None] = (0, None)
    precision: int | None = None
    aggregation: Aggregation = "mean"
    headline: bool = False
    group: str = ""
    colour: tuple[int, int, int] | None = None
    name: str = ""
    aliases: tuple[str, ...] = ()
    path: KeyPath | None = None
    interval_path: KeyPath | None = None
    needs_scale: bool = False
    min_count: int = 0
    count_name: str = "objects"
    min_field_count: int = 0
    min_area_mm2: float = 0

    def __init__(self, key: str, label: str, unit: str = "", **values: Any) -> None:
        defaults = {
            "name": key,
            "needs_scale": bool(re.search("[µm]m", unit)),
            "bounds": (0, 100 if unit == "%" else None),
        }
        super().__init__(**defaults | values | {"key": key, "label": label, "unit": unit})

    @property
    def title(self) -> str:
        return f"{self.label}, {self.unit}" if self.unit else self.label

    @property
    def paths(self) -> tuple[KeyPath, KeyPath]:
        """Of the value and of the interval."""
        path = (self.key,) if self.path is None else self.path
        default = path and (*path[:-1], f"{path[-1]}_interval")
        return path, default if self.interval_path is None else self.interval_path

    @property
    def interval_columns(self) -> tuple[str, str]:
        """`g_iso` gives `g_iso_low`, and `good_area_percent` gives `good_area_low_percent`."""
        stem = self.key.removesuffix("_percent")
        suffix = self.key.removeprefix(stem)
        stem = stem.removesuffix("fraction") if stem.endswith(" fraction") else f"{stem}_"
        return f"{stem}low{suffix}", f"{stem}high{suffix}"
