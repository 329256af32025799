"""What a user can say about how images are read."""

import re
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from nital.errors import NitalError
from nital.io.calibration.objectives import Objective
from nital.io.calibration.units import parse_length_um
from nital.settings import Settings


class ReadOptions(Settings):
    """How images are read: their scale, bit depth and exclusions.

    `pixel_size_um` (µm per pixel), `objective` and `scale_bar` each override the file's metadata. If several are
    given, they must agree within 2%.

    Examples
    --------
    >>> ReadOptions(pixel_size_um=0.5, crop="0,0,1024,700").crop
    (0, 0, 1024, 700)
    """

    pixel_size_um: float | None = Field(default=None, gt=0)
    objective: str | None = None
    """The name of a preset in `objectives_file`."""
    objectives_file: Path | None = None
    """Defaults to `objectives.get_objectives_file()`."""
    objective_preset: Objective | None = Field(default=None, exclude=True, repr=False)
    """Set by `resolve_objective`. It is pickled for workers, and never stored in a recipe."""
    scale_bar: str | None = None
    """The length printed at the burnt-in scale bar, such as "200um", in place of the one that nital reads."""
    bit_depth: int | None = Field(default=None, ge=8, le=16)
    crop: tuple[int, int, int, int] | None = None
    """x, y, width and height of the part that counts; the text "x,y,width,height" is accepted too."""
    mask: Path | None = None
    """An image that is 0 where pixels do not count, or a directory of them paired by id."""
    keep_bars: bool = False
    """Count info bars and burnt-in scale bars as specimen."""
    keep_mount: bool = False
    """Count the mounting resin round the specimen as specimen."""

    @field_validator("scale_bar")
    @classmethod
    def _check_length(cls, text: str | None) -> str | None:
        if text is not None:
            parse_length_um(text)
        return text

    @field_validator("crop", mode="before")
    @classmethod
    def _parse_crop(cls, crop: Any) -> tuple[int, ...] | None:
        if crop is None:
            return None
        parts = re.split(r"\s*[,;\s]\s*", crop.strip()) if isinstance(crop, str) else crop
        if isinstance(parts, list | tuple) and len(parts) == 4 and all(str(part).isdecimal() for part in parts):
            numbers = tuple(int(part) for part in parts)
            if min(numbers[2:]) > 0:
                return numbers
        raise NitalError(f"Expected x,y,width,height in whole pixels, such as 0,0,1024,700, found {crop!r}.")
