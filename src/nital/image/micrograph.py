"""The one input type."""

from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from nital.image.tiles import Window
from nital.image.white_level import get_shift_deficit, infer_white_level


@dataclass(frozen=True, eq=False)
class Micrograph:
    """Pixels, their scale, and which of them count.

    Parameters
    ----------
    pixels : (rows, columns) or (rows, columns, 3) array
        Grey or RGB values as stored: uint8, uint16 or float32. For a mosaic, a lazy array that reads from disk when
        sliced; call `read_window` before asking for values.
    white_level : float, optional
        The value of white. By default the smallest usual level that holds the valid pixels, hot pixels aside:
        255, 1023, 4095, 16383 or 65535, or 1 for floats from 0 to 1.
    id : str, optional
        The image's name in results.
    pixel_size_um : float, optional
        The side of a pixel in µm. `scale_source` says where it came from.
    valid : (rows, columns) bool array, optional
        The pixels that count. None for all.

    Examples
    --------
    >>> import numpy as np
    >>> nital.Micrograph(np.full((4, 4), 3000, np.uint16)).white_level
    4095.0
    """

    pixels: Any
    white_level: float = 0.0
    id: str = "image"
    pixel_size_um: float | None = None
    scale_source: str | None = None
    valid: Any = None
    info_bar_rows: int = 0
    simulated: bool = False
    warnings: tuple[str, ...] = ()
    scale_bar_px: float | None = None
    inferred_white_level: float | None = field(default=None, repr=False)
    """Equal to `white_level` if none was given; --bit-depth or a model's white level may then replace it."""
    shift_deficit: float = field(default=0, repr=False)
    """See `get_shift_deficit`."""
    shortfalls: tuple[str, ...] = ()
    """Why area that was excluded without a person's word may be specimen, which rules out a pass."""
    scale_bar_cutout: np.ndarray | None = field(default=None, repr=False)
    """The burnt-in bar that gave the scale, as RGB with its measured ends marked."""

    def __post_init__(self) -> None:
        if not self.white_level:
            object.__setattr__(self, "white_level", infer_white_level(self.pixels, self.valid))
            object.__setattr__(self, "inferred_white_level", self.white_level)
            object.__setattr__(self, "shift_deficit", get_shift_deficit(self.pixels, self.valid, self.white_level))

    @property
    def full_scale(self) -> float:
        """The value that `to_float` maps to 1."""
        return self.white_level - self.shift_deficit

    def __repr__(self) -> str:
        scale = f"{self.pixel_size_um:.4g} µm per pixel" if self.pixel_size_um else "no scale"
        return f"<Micrograph {self.id}: {self.shape[1]} x {self.shape[0]} {self.pixels.dtype}, {scale}>"

    def _repr_html_(self) -> str:
        from nital.report.notebook import render_micrograph

        return render_micrograph(self)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def is_colour(self) -> bool:
        return len(self.pixels.shape) == 3

    @property
    def bytes_held(self) -> int:
        """In memory; a mosaic holds none."""
        return sum(part.nbytes for part in (self.pixels, self.valid) if isinstance(part, np.ndarray))

    def read_window(self, window: Window) -> Micrograph:
        """That part of the image, in memory."""
        valid = None if self.valid is None else np.asarray(self.valid[window])
        return replace(self, pixels=np.asarray(self.pixels[window]), valid=valid)

    def to_float(self) -> np.ndarray:
        """float32 from 0 to 1, grey or RGB."""
        pixels = np.asarray(self.pixels)
        values = np.divide(pixels, np.float32(self.full_scale), dtype=np.float32)
        # Only hot and excluded pixels can lie above the white level.
        return values if pixels.dtype == np.uint8 else np.minimum(values, 1, out=values)

    def to_grey(self) -> np.ndarray:
        """float32 luminance from 0 to 1."""
        return cv2.cvtColor(self.to_float(), cv2.COLOR_RGB2GRAY) if self.is_colour else self.to_float()

    def to_uint8(self) -> np.ndarray:
        """uint8 grey or RGB, rounded, so that one picture gives the same values at any bit depth."""
        pixels = np.asarray(self.pixels)
        if pixels.dtype == np.uint8 and self.white_level == 255:
            return pixels
        return cv2.convertScaleAbs(pixels, alpha=255 / self.full_scale)

    def to_grey8(self) -> np.ndarray:
        """uint8 luminance."""
        return cv2.cvtColor(self.to_uint8(), cv2.COLOR_RGB2GRAY) if self.is_colour else self.to_uint8()

    def get_valid_mask(self) -> np.ndarray:
        return np.ones(self.shape, bool) if self.valid is None else np.asarray(self.valid)


def to_rgb(values: np.ndarray) -> np.ndarray:
    return values if values.ndim == 3 else cv2.cvtColor(values, cv2.COLOR_GRAY2RGB)
