"""The grade scale: which good area and which gloss earn which grade. It is data, since it depends on the alloy."""

import tomllib
from itertools import pairwise
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from nital.errors import NitalError
from nital.io.tables.delimited import read_text
from nital.settings import Settings


class Band(Settings):
    """One grade, with the lowest good area and gloss that earn it. The last grade takes the rest, and has neither."""

    name: str = Field(min_length=1, max_length=40)
    verdict: Literal["pass", "waiver", "fail"]
    from_area_percent: float | None = None
    from_gloss_gu: float | None = None


class GradeScale(Settings):
    """`grades` run from best to worst."""

    grades: tuple[Band, ...] = Field(min_length=2, max_length=26)

    @model_validator(mode="after")
    def _check_bands(self) -> Self:
        *upper, last = self.grades
        if len({band.name for band in self.grades}) < len(self.grades):
            raise ValueError("two grades have the same name")
        if last.from_area_percent is not None or last.from_gloss_gu is not None:
            raise ValueError(f"the last grade, {last.name}, takes whatever is left, so it can have no limit")
        if len(self.area_limits) < len(upper) or len(self.gloss_limits) not in (0, len(upper)):
            raise ValueError("every grade but the last needs from_area_percent, and all or none of them from_gloss_gu")
        for limits in (self.area_limits, self.gloss_limits):
            if any(better <= worse for better, worse in pairwise(limits)):
                raise ValueError(f"limits must fall from the best grade to the worst, but are {limits}")
        return self

    @property
    def area_limits(self) -> list[float]:
        return [band.from_area_percent for band in self.grades if band.from_area_percent is not None]

    @property
    def gloss_limits(self) -> list[float]:
        return [band.from_gloss_gu for band in self.grades if band.from_gloss_gu is not None]

    def get_band_by_area(self, good_area_percent: float) -> Band:
        return self.grades[sum(good_area_percent < limit for limit in self.area_limits)]

    def get_band_by_gloss(self, gloss_gu: float) -> Band:
        """As in the paper, a reading on the top limit earns the top grade, and one on another limit the grade below."""
        top, *others = self.gloss_limits
        return self.grades[(gloss_gu < top) + sum(gloss_gu <= limit for limit in others)]

    def get_bands_between(self, low_percent: float, high_percent: float) -> tuple[Band, ...]:
        """The grades that an interval of good area reaches, best first."""
        best, worst = (self.grades.index(self.get_band_by_area(end)) for end in (high_percent, low_percent))
        return self.grades[best : worst + 1]

    def with_area_limits(self, limits: list[float]) -> GradeScale:
        bands = zip(self.grades, [*limits, None], strict=True)
        return GradeScale(grades=tuple(band.model_copy(update={"from_area_percent": limit}) for band, limit in bands))

    def to_toml(self) -> str:
        import tomli_w

        return "\n".join("[[grades]]\n" + tomli_w.dumps(band.model_dump(exclude_none=True)) for band in self.grades)

    @staticmethod
    def load(path: str | Path) -> GradeScale:
        text = read_text(Path(path))
        try:
            return GradeScale(**tomllib.loads(text))
        except (tomllib.TOMLDecodeError, NitalError) as error:
            raise NitalError(
                f"{path} is not a grade scale ({error}). `nital grade scale` prints one to edit."
            ) from None


PAPER_SCALE = GradeScale(
    grades=(
        Band(name="A", verdict="pass", from_area_percent=70, from_gloss_gu=530),
        Band(name="B", verdict="pass", from_area_percent=55, from_gloss_gu=500),
        Band(name="C", verdict="waiver", from_area_percent=35, from_gloss_gu=470),
        Band(name="D", verdict="fail", from_area_percent=20, from_gloss_gu=440),
        Band(name="E", verdict="fail"),
    )
)
"""The aluminium paper's Table 11, for its EN AW-6013 with Keller's etch."""
