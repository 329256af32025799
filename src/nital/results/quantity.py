"""What an analysis reports, as data. Pooling, limits, tables and the report are derived from it."""

import re
from typing import Any, Literal

from nital.settings import Record

type KeyPath = tuple[str | int, ...]
type Aggregation = Literal["mean", "area", "ratio", "sum", "max", "min", "mode", "derived"]

OPTICAL_RESOLUTION_UM = 0.8
"""The accuracy of a length under a light microscope, as ASTM B487 states it."""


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
    sampled_as : str
        The key of the quantity that this one is a variant of. A pass needs that one's sampling too, and none of its
        causes. Without it, a quantity that has no minimum of its own, and is derived or no `headline`, needs the
        sampling of every headline quantity. Its own key exempts it.
    resolution_um : float
        The half-width that the optics add to a length from edge to edge; at least one pixel is used. It is 0.8 for
        the units µm and mm. Give 0 for a spacing or a mean intercept, which edge positions do not bias.
    scale_exponent : int
        The power of the pixel size in the value, for the calibration's uncertainty. Set automatically from the unit.
    on_certificate : bool
        Whether the certificate lists it although it is neither a `headline` nor limited.
    only_with_limit : bool
        Whether the tables and the report leave it out unless a limit names it.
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
    sampled_as: str = ""
    resolution_um: float = 0
    scale_exponent: int = 0
    on_certificate: bool = False
    only_with_limit: bool = False

    def __init__(self, key: str, label: str, unit: str = "", **values: Any) -> None:
        length = re.search("(per )?[µm]m(²)?", unit)
        defaults = {
            "name": key,
            "needs_scale": bool(length),
            "scale_exponent": (-1 if length[1] else 1) * (2 if length[2] else 1) if length else 0,
            "resolution_um": OPTICAL_RESOLUTION_UM if unit in ("µm", "mm") else 0,
            "bounds": (0, 100 if unit == "%" else None),
        }
        super().__init__(**defaults | values | {"key": key, "label": label, "unit": unit})

    @property
    def title(self) -> str:
        return f"{self.label}, {self.unit}" if self.unit else self.label

    @property
    def is_average(self) -> bool:
        """Whether a specimen's value estimates a mean, and so needs a sampling interval."""
        return self.aggregation in ("mean", "area", "ratio")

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
