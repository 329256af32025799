"""What can be asked of the steel paper's method, and the recipes that the paper ends with."""

from dataclasses import dataclass
from typing import Literal

from nital.settings import Settings

ClassifierName = Literal["naive-bayes", "naive-bayes-weibull", "knn", "lda", "tree"]
PresetName = Literal["naive-bayes", "knn", "lda", "tree"]

PAPER_WINDOWS = (61, 81, 101, 121, 161)
WINDOWS = (11, 21, 31, 41, *PAPER_WINDOWS)
PAPER_LEVELS = 8
LEVELS = (PAPER_LEVELS, 16)  # 32 often scores a little higher still, at a third of the speed
CANDIDATES = ("intensity", *(f"T{number}" for number in range(1, 20)))


@dataclass(frozen=True)
class Preset:
    classifier: ClassifierName
    window: int
    features: tuple[str, ...]
    levels: int = PAPER_LEVELS


PRESETS: dict[PresetName, Preset] = {
    "naive-bayes": Preset("naive-bayes", 161, ("intensity", "T9", "T10")),
    "knn": Preset("knn", 161, ("intensity", "T9", "T10", "T1", "T4")),
    "lda": Preset("lda", 101, ("intensity", "T9", "T10", "T1", "T13", "T16")),
    "tree": Preset("tree", 161, CANDIDATES),
}


class GlcmOptions(Settings):
    """What is left at None comes from the preset, or else is chosen on held-out images.

    `distance` and `direction` are not searched: at None they are the paper's 1 pixel and 0 degrees.
    """

    window: int | None = None
    features: tuple[str, ...] | None = None
    classifier: ClassifierName | None = None
    preset: PresetName | None = None
    levels: int | None = None
    distance: int | None = None
    direction: float | None = None
    relieff_instances: Literal["all", "paper"] = "all"
    seed: int = 0

    def with_preset(self) -> GlcmOptions:
        """These options with their gaps filled from the preset."""
        preset = vars(PRESETS[self.preset]) if self.preset else {}
        return self.model_copy(update={name: value for name, value in preset.items() if getattr(self, name) is None})
