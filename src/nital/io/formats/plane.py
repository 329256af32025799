"""What a format's reader hands over."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from nital import limits
from nital.errors import NitalError
from nital.io.calibration.header import Calibration

SOFTWARE = "nital"
SIMULATED_SOFTWARE = "nital simulate"


@dataclass(frozen=True, eq=False)
class Plane:
    """One image as stored: (rows, columns) or (rows, columns, samples), where a second or fourth sample is alpha.

    With a `palette` (entries, 3 or 4 of uint8) the pixels are indices into it.
    """

    pixels: Any
    calibration: Calibration = field(default_factory=Calibration)
    palette: np.ndarray | None = None
    simulated: bool = False
    warnings: tuple[str, ...] = ()
    written_by_nital: bool = False
    """In label files with this mark, 0 is certain to mean excluded."""
    present: Any = None
    """False where the file holds no data: between tiles, or in tiles that were masked or never written."""
    is_inverted: bool = False
    """0 is shown as white. That changes a micrograph's brightness, and not a label's number."""
    sample_gain: int = 1
    """The factor by which the decoder expanded samples of fewer than 8 bits."""


@contextmanager
def translate_decode_errors(path: Path) -> Iterator[None]:
    """Decoders raise almost anything on a damaged file; name the file and the cause instead."""
    try:
        yield
    except NitalError as error:
        raise NitalError(str(error) if path.name in str(error) else f"{path.name}: {error}") from None
    except ImportError:
        raise  # a broken install, not a broken file
    except (FileNotFoundError, PermissionError) as error:
        raise NitalError(f"Cannot open {path}: {error.strerror}.") from error
    except Exception as error:
        raise NitalError(
            f"{path.name} is truncated or corrupt ({str(error)[:200] or type(error).__name__}). "
            "Copy or export it again."
        ) from error


def check_size(rows: int, columns: int, by_window: bool = False) -> None:
    """Refuse from the header, before memory is taken."""
    limit = limits.MAX_MOSAIC_PIXELS if by_window else limits.MAX_WHOLE_PIXELS
    if rows < 1 or columns < 1:
        raise NitalError(f"the image is empty ({columns} x {rows} pixels).")
    if rows * columns > limit:
        fix = "Split it into parts." if by_window else "Save it as a tiled TIFF or as OME-Zarr."
        raise NitalError(f"{columns} x {rows} pixels is above the limit of {limit:,} for this kind of file. {fix}")


def locate_plane(stacks: list[Mapping[str, int]], index: int) -> tuple[int, dict[str, int]]:
    """Which stack holds the file's `index`-th image, and where along each of that stack's axes."""
    for number, sizes in enumerate(stacks):
        if index < (count := math.prod(sizes.values())):
            return number, dict(zip(sizes, map(int, np.unravel_index(index, tuple(sizes.values()))), strict=True))
        index -= count
    raise NitalError(f"there is no such image in the file, which holds {count_stack_planes(stacks)}.")


def count_stack_planes(stacks: list[Mapping[str, int]]) -> int:
    return sum(math.prod(sizes.values()) for sizes in stacks)


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF or TIFF orientation, as viewers do."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
