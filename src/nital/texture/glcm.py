"""Grey-level co-occurrence (GLCM) texture features, at every pixel or at chosen points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

import numpy as np

from nital import limits
from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, add_margin, get_full_window
from nital.io.reading import read_micrograph
from nital.parallel import run_in_threads
from nital.texture.glcm_counts import compute_pair_bins, count_at_points, describe_block, describe_counts
from nital.texture.glcm_features import FEATURES, build_feature_mask, get_feature_rows

BAND_ROWS = 128


@dataclass(frozen=True)
class Glcm:
    """Which pairs count: `direction` in degrees anticlockwise from horizontal, `distance` along its main axis."""

    window: int = 161
    levels: int = 8
    distance: int = 1
    direction: float = 0

    def __post_init__(self) -> None:
        for name, low, high in [
            ("window", 3, limits.MAX_GLCM_WINDOW),
            ("levels", 2, 32),
            ("distance", 1, self.window - 1),
        ]:
            value = getattr(self, name)
            if not isinstance(value, Integral) or not low <= int(value) <= high:
                raise NitalError(f"The {name} must be a whole number from {low} to {high}, but is {value}.")
            object.__setattr__(self, name, int(value))
        if self.window % 2 == 0:
            raise NitalError(f"The window must be odd to have a centre, but is {self.window}. Try {self.window + 1}.")
        if not math.isfinite(self.direction):
            raise NitalError(f"The direction must be an angle in degrees, but is {self.direction}.")

    @property
    def radius(self) -> int:
        return self.window // 2

    @property
    def offset(self) -> tuple[int, int]:
        """Rows down and columns right from a pixel to its partner."""
        sine, cosine = math.sin(math.radians(self.direction)), math.cos(math.radians(self.direction))
        scale = self.distance / max(abs(sine), abs(cosine))
        return -round(sine * scale), round(cosine * scale)

    @property
    def reach(self) -> tuple[int, int]:
        """How far past its centre a window's last pair starts."""
        return self.radius - abs(self.offset[0]), self.radius - abs(self.offset[1])


class PairImage:
    """An image's pixel pairs, from which any window's features follow."""

    def __init__(self, image: Micrograph, glcm: Glcm) -> None:
        self.glcm = glcm
        self.grey = image.to_grey8()
        valid = None if image.valid is None else np.asarray(image.valid)
        self.pairs = np.ascontiguousarray(compute_pair_bins(self.grey, valid, glcm.levels, glcm.offset))

    def fill(self, block: Window, features: Sequence[str], out: np.ndarray, out_top: int = 0) -> None:
        """Write the block's features into the float32 (features, rows, columns) `out`, from row `out_top` down."""
        glcm, rows = self.glcm, get_feature_rows(features)
        corner = int(block[0].start), int(block[1].start)
        centres = self.grey[block].copy()
        describe_block(
            self.pairs,
            centres,
            corner,
            glcm.radius,
            glcm.reach,
            glcm.levels,
            rows,
            build_feature_mask(rows),
            out,
            out_top,
        )

    def at(self, ys: np.ndarray, xs: np.ndarray, features: Sequence[str]) -> np.ndarray:
        """float32 (points, features)."""
        glcm, rows = self.glcm, get_feature_rows(features)
        counts = np.zeros((len(ys), glcm.levels * (glcm.levels + 1) // 2 + 1), np.int32)
        count_at_points(self.pairs, ys.astype(np.int64), xs.astype(np.int64), glcm.radius, glcm.reach, counts)
        return describe_counts(counts, self.grey[ys, xs], glcm.levels, rows, build_feature_mask(rows))


def split_bands(block: Window, height: int = BAND_ROWS) -> list[Window]:
    rows, columns = block
    return [(slice(top, min(top + height, rows.stop)), columns) for top in range(rows.start, rows.stop, height)]


def texture_maps(
    image: str | Path | np.ndarray | Micrograph,
    window: int = 161,
    *,
    features: Sequence[str] = FEATURES,
    levels: int = 8,
    distance: int = 1,
    direction: float = 0,
) -> dict[str, np.ndarray]:
    """Haralick and Soh features of the grey-level co-occurrence matrix around every pixel.

    Parameters
    ----------
    image : path, Micrograph, or (rows, columns[, 3]) array
    window : int
        Odd width in pixels. A window is cut off at the image's edge, and pairs with an excluded pixel are left out.
    features : sequence of str
        Names, or the steel paper's codes "T1" to "T19".
    levels : int
        Grey values 0 to 255 fall into this many bins of equal width, counted from 1.
    distance, direction
        The offset between paired pixels: in pixels, and in degrees anticlockwise from horizontal.

    Returns
    -------
    dict of str to (rows, columns) float32 array
        The matrix is symmetric and sums to 1, and logarithms are natural.

    References
    ----------
    Haralick, Shanmugam and Dinstein, IEEE Trans. SMC 3 (1973) 610; Soh and Tsatsoulis, IEEE Trans. GRS 37 (1999) 780.

    Examples
    --------
    >>> stripes = np.tile(np.uint8([0, 255]), (4, 4))
    >>> float(texture_maps(stripes, window=3)["contrast"][2, 2])
    49.0
    """
    glcm, names = Glcm(window, levels, distance, direction), _validate_feature_names(features)
    micrograph = read_micrograph(image)
    if not isinstance(micrograph.pixels, np.ndarray):
        raise NitalError(f"{micrograph.id} is a mosaic, too large for whole maps. Pass a `window` of it at a time.")
    height, width = micrograph.shape
    pairs = PairImage(micrograph, glcm)
    maps = np.empty((len(names), height, width), np.float32)
    run_in_threads(
        lambda band: pairs.fill(band, names, maps, band[0].start), split_bands(get_full_window(micrograph.shape))
    )
    return dict(zip(names, maps, strict=True))


def texture_at_points(
    image: str | Path | np.ndarray | Micrograph,
    rows: Sequence[int] | np.ndarray,
    columns: Sequence[int] | np.ndarray,
    window: int = 161,
    *,
    features: Sequence[str] = FEATURES,
    levels: int = 8,
    distance: int = 1,
    direction: float = 0,
) -> dict[str, np.ndarray]:
    """Exactly `texture_maps(...)[name][rows, columns]`, without computing the rest of the maps.

    Parameters
    ----------
    rows, columns : (n,) integer arrays
        Pixel positions, from 0.
    image, window, features, levels, distance, direction
        As for `texture_maps`.

    Returns
    -------
    dict of str to (n,) float32 array

    Examples
    --------
    >>> stripes = np.tile(np.uint8([0, 255]), (4, 4))
    >>> texture_at_points(stripes, [2], [2], window=3)["contrast"].tolist()
    [49.0]
    """
    glcm, names = Glcm(window, levels, distance, direction), _validate_feature_names(features)
    micrograph = read_micrograph(image)
    ys, xs = np.asarray(rows, np.int64), np.asarray(columns, np.int64)
    if ys.ndim != 1 or ys.shape != xs.shape:
        raise NitalError(
            f"Rows and columns must be two lists of one length, but have shapes {ys.shape} and {xs.shape}."
        )
    height, width = micrograph.shape
    for y, x in zip(ys, xs, strict=True):
        if not (0 <= y < height and 0 <= x < width):
            raise NitalError(f"Row {y}, column {x} lies outside the image's {height} rows and {width} columns.")
    return dict(zip(names, describe_points(micrograph, ys, xs, glcm, names).T, strict=True))


def describe_points(
    image: Micrograph, ys: np.ndarray, xs: np.ndarray, glcm: Glcm, features: Sequence[str], tile_size: int = 2048
) -> np.ndarray:
    """float32 (points, features). Reads only the tiles that hold points, so it serves mosaics too."""
    table = np.empty((len(ys), len(features)), np.float32)
    tiles = ys // tile_size * image.shape[1] + xs // tile_size
    for tile in np.unique(tiles):
        here = tiles == tile
        y, x = ys[here], xs[here]
        outer = add_margin(np.s_[y.min() : y.max() + 1, x.min() : x.max() + 1], glcm.radius, image.shape).outer
        table[here] = PairImage(image.read_window(outer), glcm).at(y - outer[0].start, x - outer[1].start, features)
    return table


def _validate_feature_names(features: Sequence[str]) -> list[str]:
    names = [features] if isinstance(features, str) else list(features)
    get_feature_rows(names)
    return names
