"""What a grain finder settles from the whole image before it looks at any tile."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from nital.image.micrograph import Micrograph
from nital.image.tiles import Window
from nital.learning.model_file import Member

type Stages = dict[str, np.ndarray]

NO_GRAINS = "No grain structure was found, so no grains are counted. Check the etch and the focus."


@dataclass(frozen=True)
class GrainPlan:
    """`cause` says why no grains were found. `size_px` is a grain's typical width; `survey` is the finder's own.

    `is_steel` is set where the shipped finder sees ferrite and pearlite. A `ferrite_plan` then replaces its matrix.
    """

    finder: GrainFinder
    cause: str | None
    size_px: float
    survey: Any = None
    is_assumed: bool = False
    is_single_phase: bool = False
    is_steel: bool = False
    ferrite_plan: Any = None

    @property
    def has_structure(self) -> bool:
        return self.cause is None or self.is_assumed

    def assume_grains(self) -> GrainPlan:
        return replace(self, is_assumed=True)

    @property
    def margin(self) -> int:
        """Context that lets neighbouring tiles agree on the grains between them."""
        return int(np.clip(3.5 * self.size_px, 96, 2048))

    @property
    def warnings(self) -> tuple[str, ...]:
        if self.cause and self.is_assumed:
            return ("Grains were assumed (--assume-grains), although no grain structure was found. Check the overlay.",)
        if self.cause:
            return (self.cause,)
        if self.size_px < 9:
            return (f"The grains are only about {self.size_px:.0f} pixels across. Use a higher magnification.",)
        return ()


@dataclass(frozen=True, eq=False)
class Regions:
    """int32 `labels` of closed regions in any numbering: positive for grains, and negative for other phases.

    `twin_points` are (n, 2) rows and columns within `labels`, one on each twin boundary that was merged away.
    """

    labels: np.ndarray
    twin_points: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))


class GrainFinder(Protocol):
    @property
    def method(self) -> str: ...

    def plan(self, image: Micrograph) -> GrainPlan: ...

    def label(self, image: Micrograph, plan: GrainPlan, window: Window, stages: Stages | None) -> Regions:
        """Adds a picture of each stage to `stages`."""

    def serialize(self) -> tuple[dict[str, Any], dict[str, Member]]:
        """Settings and members from which `restore_finder` makes it again."""
