"""An indent's geometry, and the hardness that it gives."""

import math
import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from nital.errors import NitalError

type IndentShape = Literal["vickers", "knoop", "brinell"]

KNOOP_RATIO = 7.11
_NUMBER = r"(\d{1,4}(?:\.\d{1,4})?)"
_DWELL = r"(?:/\d{1,3})?"


@dataclass(frozen=True)
class HardnessTest:
    shape: IndentShape
    load_kgf: float
    ball_mm: float = 0

    @staticmethod
    def parse(text: str) -> HardnessTest:
        """`HV1`, `hk 0,5` or `HBW10/3000`. A dwell time, as in `HV30/20`, is ignored."""
        compact = re.sub(r"\s", "", text).upper().replace(",", ".")
        if (match := re.fullmatch(f"H([VK]){_NUMBER}{_DWELL}", compact)) and 0 < float(match[2]) <= 120:
            return HardnessTest("vickers" if match[1] == "V" else "knoop", float(match[2]))
        if (
            (match := re.fullmatch(f"HB[WS]?{_NUMBER}/{_NUMBER}{_DWELL}", compact))
            and 0 < float(match[1]) <= 10
            and float(match[2])
        ):
            return HardnessTest("brinell", float(match[2]), float(match[1]))
        raise NitalError(
            f"Expected a test with its load in kgf, such as HV1, HV0.3, HK0.5 or HBW10/3000, found {text!r}."
        )

    @property
    def name(self) -> str:
        prefix = {"vickers": "HV", "knoop": "HK", "brinell": f"HBW{self.ball_mm:g}/"}[self.shape]
        return f"{prefix}{self.load_kgf:g}"

    def compute_hardness(self, length_um: float) -> float | None:
        """None for a Brinell indent that is wider than its ball."""
        length_mm, ball_mm = length_um / 1000, self.ball_mm
        if self.shape != "brinell":
            return (1.8544 if self.shape == "vickers" else 14.229) * self.load_kgf / length_mm**2
        if length_mm >= ball_mm:
            return None
        return 2 * self.load_kgf / (math.pi * ball_mm * (ball_mm - math.sqrt(ball_mm**2 - length_mm**2)))


@dataclass(frozen=True, eq=False)
class Indent:
    """`tips` are (4, 2) x and y in order round the indent, with pixel centres at whole numbers.

    A Knoop indent starts on its long diagonal, and a Brinell indent's tips are the ends of two diameters.
    `bulges` are the sides' sagittas as shares of their lengths, and `polarities` are -1 for sides with a bright facet.
    `spread_px` is how far the length moves between fits. With a `cause`, the indent is shown and not measured.
    """

    shape: IndentShape
    tips: np.ndarray
    bulges: np.ndarray = field(default_factory=lambda: np.zeros(4))
    polarities: np.ndarray = field(default_factory=lambda: np.ones(4, np.int64))
    spread_px: float = 0
    cause: str = ""
    is_edited: bool = False

    @property
    def centre(self) -> np.ndarray:
        return self.tips.mean(axis=0)

    @property
    def diagonals_px(self) -> np.ndarray:
        """Those that are measured: one for Knoop, else two."""
        return np.hypot(*(self.tips[:2] - self.tips[2:]).T)[: 1 if self.shape == "knoop" else 2]

    @property
    def length_px(self) -> float:
        return float(self.diagonals_px.mean())

    @property
    def side_px(self) -> float:
        return float(np.linalg.norm(self.tips[:2] - self.tips[2:]) / 2)

    def get_outline(self) -> np.ndarray:
        if self.shape != "brinell":
            return self.tips
        angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
        return self.centre + np.c_[np.cos(angles), np.sin(angles)] @ (self.tips[:2] - self.tips[2:]) / 2


def build_tips(centre: np.ndarray, angle: float, radius: float, other_radius: float) -> np.ndarray:
    """Of a rhombus whose first half-diagonal has this `angle` and `radius`."""
    along, across = (
        radius * np.array([np.cos(angle), np.sin(angle)]),
        other_radius * np.array([-np.sin(angle), np.cos(angle)]),
    )
    return centre + np.array([along, across, -along, -across])


def build_regular_tips(shape: IndentShape, centre: np.ndarray, angle: float, radius: float) -> np.ndarray:
    return build_tips(centre, angle, radius, radius / (KNOOP_RATIO if shape == "knoop" else 1))
