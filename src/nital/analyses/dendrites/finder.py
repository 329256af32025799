"""The spacing at which rows of arms explain an image best, and all the rows near that spacing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from nital.analyses.dendrites.profiles import MIN_ARM_COUNT, PITCH_PX
from nital.analyses.dendrites.rows import Row, find_rows
from nital.errors import NotMeasurableError
from nital.image.lazy import LazyArray, map_pixels
from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile, Window, add_margin, split_tiles
from nital.measure.bands import Labels
from nital.parallel import map_in_threads

NO_DENDRITES = f"No dendrites were found: the structure is not one of rows of {MIN_ARM_COUNT} or more parallel arms."
TOO_FEW_ROWS = (
    f"No dendrites were found with certainty: rows of {MIN_ARM_COUNT} or more arms are hardly more frequent than by "
    "chance. Click the arms and the metal between them, or draw lines."
)
TOO_FINE = (
    "No dendrites were found with certainty: the only regular rows are much finer than the main structure, as in a "
    "eutectic. Click the arms and the metal between them, or draw lines."
)
NO_MAPPED_ROWS = f"The primary phase has no row of {MIN_ARM_COUNT} or more evenly spaced arms. Draw lines."
MIN_SPACING_PX = 5.6
SCALE_RATIO = math.sqrt(2)
MAX_LEVEL_RATIO = 1.6
MAX_SPACING_RATIO = 1.3
"""Between a row and the median row."""
MAX_SPACING_PER_WIDTH, WIDTH_PER_SIGMA = 3, 2.2
MIN_TAUGHT_SCORE = 2.5
CHANCE_SCORE, MIN_BEST_SCORE = 4.0, 9.5
MIN_EVIDENCE, CLEAR_EVIDENCE = 0.025, 0.1
LAMELLA_WEIGHT = -3
MAX_COARSE_SHARE = 0.25
MAX_RIVAL_EVIDENCE = 0.5
"""Of the best scale's, at any scale that is not its neighbour."""
MIN_CONTRAST = 0.12
"""Of the image's range of grey levels."""
SURVEY_SIDE_PX = 48 * PITCH_PX
TILE_PX, MARGIN_PX = 3072, 384
_SURVEY_ANGLE_COUNT, _ANGLE_COUNT = 15, 24
_MAX_MARK_COUNT = 30
_SIGMAS_PX = SCALE_RATIO ** np.arange(14)


@dataclass(frozen=True)
class Scale:
    """`evidence` is the rows' score beyond chance, weighted by their share of the image's variance.

    It is negative where the rows are lamellae. `level_px` is the spacing that was searched for. `orientation` is
    the rows' mean direction with its angle doubled, of length 1 if they are all parallel.
    """

    level_px: float
    spacing_px: float
    sign: int
    evidence: float
    orientation: complex


def find_dendrites(image: Micrograph) -> list[Row]:
    """Raises `NotMeasurableError` unless rows make up more of the structure than they do by chance."""
    if not (scales := survey_scales(image, MIN_SPACING_PX, math.inf, (1, -1))):
        raise NotMeasurableError(NO_DENDRITES)
    scales = [coarse for coarse in scales if not any(_are_arms_of(fine, coarse) for fine in scales)]
    best = scales[0]
    rivals = [one.evidence for one in scales if not 0.5 < one.spacing_px / best.spacing_px < 2]
    if any(-one.evidence > best.evidence for one in scales if 0.4 < one.spacing_px / best.spacing_px < 1.5):
        raise NotMeasurableError(NO_DENDRITES)
    if best.evidence < MIN_EVIDENCE or max(rivals, default=0) > MAX_RIVAL_EVIDENCE * best.evidence:
        raise NotMeasurableError(TOO_FEW_ROWS)
    if any(one.spacing_px > 3 * best.spacing_px and one.evidence > MIN_EVIDENCE for one in scales) or (
        best.evidence < CLEAR_EVIDENCE and _measure_coarse_share(image, best.spacing_px) > MAX_COARSE_SHARE
    ):
        raise NotMeasurableError(TOO_FINE)
    rows = collect_rows(image, best)
    if max((row.score for row in rows), default=0) < MIN_BEST_SCORE:
        raise NotMeasurableError(TOO_FEW_ROWS)
    return rows


def _are_arms_of(fine: Scale, coarse: Scale) -> bool:
    """Whether the `coarse` rows are parallel dendrites, with the `fine` rows running along them."""
    is_across = (fine.orientation * coarse.orientation.conjugate()).real < -0.7
    return is_across and fine.evidence > CLEAR_EVIDENCE and fine.spacing_px < coarse.spacing_px / 2


def find_mapped_rows(is_primary: Labels, valid: Labels) -> list[Row]:
    """The rows in a map that is known to show dendrites, at a spacing that suits the thickness of its arms."""
    picture = Micrograph(map_pixels(partial(np.multiply, np.uint8(255)), is_primary), 255, valid=valid)
    radii = _find_ridges(_read_middle_tile(picture).pixels)[1]
    width_px = 2 * float(np.quantile(radii, 0.5, weights=radii, method="inverted_cdf")) if radii.size else 0
    return _find_rows_by_width(picture, width_px, 1)


def _find_ridges(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (n, 2) x and y at which the distance from the mask's edge peaks, and those distances."""
    distances = cv2.distanceTransform(np.pad(mask.view(np.uint8), 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
    is_peak = (distances > 0) & (distances >= cv2.dilate(distances, np.ones((3, 3), np.uint8)))
    return np.argwhere(is_peak)[:, ::-1], distances[is_peak]


def sample_interior(mask: Labels) -> np.ndarray:
    """Marks along the middle of the thicker parts of a bool mask; for a mosaic, within its first tile."""
    points, radii = _find_ridges(np.asarray(mask[:TILE_PX, :TILE_PX]))
    if not len(points):
        raise NotMeasurableError(NO_MAPPED_ROWS)
    return points[radii >= np.quantile(radii, 0.5, weights=radii, method="inverted_cdf")]


def find_marked_rows(image: Micrograph, arms: np.ndarray, gaps: np.ndarray) -> list[Row]:
    """(n, 2) marks on the arms and between them give the arms' polarity and width.

    A pixel classifier would close the thin films between neighbouring arms.
    """
    arm_levels, gap_levels = (
        np.array([_sample_blurred_levels(image, point) for point in points[:: len(points) // _MAX_MARK_COUNT + 1]])
        for points in (arms, gaps)
    )
    sign = 1 if np.median(arm_levels[:, 0]) > np.median(gap_levels[:, 0]) else -1
    # Blurring changes the middle of an arm most where the blur is about as wide as the arm.
    changes = (-sign * np.diff(arm_levels, axis=1))[:, _SIGMAS_PX[1:] < max(*image.shape, 32) / 16]
    return _find_rows_by_width(image, WIDTH_PER_SIGMA * float(np.median(_SIGMAS_PX[changes.argmax(1)])), sign)


def _sample_blurred_levels(image: Micrograph, point: np.ndarray) -> list[float]:
    """The Gaussian mean around `point` for each of `_SIGMAS_PX`."""
    (x, y), reach = point, int(2.5 * _SIGMAS_PX[-1])
    window = add_margin((slice(y, y + 1), slice(x, x + 1)), reach, image.shape).outer
    grey = image.read_window(window).to_grey()
    offsets = [np.arange(side.start, side.stop) - centre for side, centre in zip(window, (y, x), strict=True)]
    weights = [[np.exp(-0.5 * (one / sigma) ** 2) for one in offsets] for sigma in _SIGMAS_PX]
    return [down @ grey @ across / (down.sum() * across.sum()) for down, across in weights]


def _find_rows_by_width(image: Micrograph, width_px: float, sign: int) -> list[Row]:
    low = max(MIN_SPACING_PX, width_px)
    scales = survey_scales(image, low, max(low, width_px * MAX_SPACING_PER_WIDTH), (sign,), MIN_TAUGHT_SCORE)
    if not (rows := collect_rows(image, scales[0], MIN_TAUGHT_SCORE) if scales else []):
        raise NotMeasurableError(NO_MAPPED_ROWS)
    return rows


def label_phases(image: Micrograph, rows: Sequence[Row]) -> LazyArray:
    """1 for the grey levels of the arms in `rows`, and 2 for the others."""
    x, y = rows[0].points.astype(int).clip(0, np.subtract(image.shape[::-1], 1)).T
    grey = image.read_window(np.s_[y.min() : y.max() + 1, x.min() : x.max() + 1]).to_grey8()[y - y.min(), x - x.min()]
    limit = float(np.median(grey)) - rows[0].sign * rows[0].contrast / 2
    return LazyArray(image.shape, np.dtype(np.uint8), partial(_label_window, image, limit, rows[0].sign))


def _label_window(image: Micrograph, limit: float, sign: float, window: Window) -> np.ndarray:
    part = image.read_window(window)
    return (2 - (sign * (part.to_grey8() - limit) > 0).view(np.uint8)) * part.get_valid_mask()


def _read_middle_tile(image: Micrograph) -> Micrograph:
    tiles = split_tiles(image.shape, TILE_PX)
    return image.read_window(tiles[len(tiles) // 2].core)


def _measure_coarse_share(image: Micrograph, spacing_px: float) -> float:
    """Of the image's variance, in patches of several spacings. Arms are the coarsest part of a casting."""
    part = _read_middle_tile(image)
    grey, valid = part.to_grey(), part.get_valid_mask()
    narrow, wide = (cv2.blur(grey, (round(factor * spacing_px),) * 2) for factor in (3, 24))
    return float((narrow - wide)[valid].var() / (grey - wide)[valid].var())


def survey_scales(
    image: Micrograph,
    min_spacing_px: float,
    max_spacing_px: float,
    signs: Sequence[int],
    min_score: float = CHANCE_SCORE,
) -> list[Scale]:
    """Those that have rows, best first. A mosaic is surveyed in its middle tile."""
    part = _read_middle_tile(image)
    grey, valid = part.to_grey8(), part.get_valid_mask()
    max_spacing_px = min(max_spacing_px, max(part.shape) / (MIN_ARM_COUNT + 1), min(part.shape) / 2)
    count = math.floor(math.log(max(max_spacing_px / min_spacing_px, 0.1), SCALE_RATIO)) + 1

    def survey_level(level: int) -> list[Scale]:
        spacing_px = min_spacing_px * SCALE_RATIO**level
        picture = _crop_busiest(_resize_image(grey, valid, spacing_px))
        if not (values := picture[np.isfinite(picture)]).size:
            return []
        rows = find_rows(picture, _get_min_contrast(values), min_score, _SURVEY_ANGLE_COUNT, SCALE_RATIO**0.75, signs)
        scales = []
        for sign in {row.sign for row in rows}:
            own = [row for row in rows if row.sign == sign]
            weights = [(row.score - min_score) * (row.contrast * row.spacing_px) ** 2 + 1e-9 for row in own]
            spacing = float(np.average([row.spacing_px for row in own], weights=weights)) * spacing_px / PITCH_PX
            total = np.dot(weights, [LAMELLA_WEIGHT if row.is_lamellar else 1 for row in own])
            angles = np.angle([complex(*(row.points[-1] - row.points[0])) for row in own])
            orientation = complex(np.average(np.exp(2j * angles), weights=weights))
            scales.append(Scale(spacing_px, spacing, int(sign), float(total) / (variance * values.size), orientation))
        return scales

    variance = float(grey[valid].var()) + 1 if valid.any() else 1.0
    found = [scale for scales in map_in_threads(survey_level, range(count)) for scale in scales]
    return sorted(found, key=lambda scale: -scale.evidence)


def collect_rows(image: Micrograph, scale: Scale, min_score: float = CHANCE_SCORE) -> list[Row]:
    """Each counts in the tile that holds its middle."""

    def search_tile(tile: Tile) -> list[Row]:
        part = image.read_window(tile.outer)
        picture = _resize_image(part.to_grey8(), part.get_valid_mask(), scale.level_px)
        if not (values := picture[np.isfinite(picture)]).size:
            return []
        rows = find_rows(picture, _get_min_contrast(values), min_score, _ANGLE_COUNT, MAX_LEVEL_RATIO, [scale.sign])
        factor, origin = np.divide(part.shape, picture.shape)[::-1], (tile.outer[1].start, tile.outer[0].start)
        low, high = np.array([(side.start, side.stop) for side in tile.core[::-1]]).T
        rows = [row.transform(factor, origin) for row in rows if not row.is_lamellar]
        return [row for row in rows if ((low <= row.points.mean(0)) & (row.points.mean(0) < high)).all()]

    rows = [row for rows in map_in_threads(search_tile, split_tiles(image.shape, TILE_PX, MARGIN_PX)) for row in rows]
    if not rows:
        return []
    spacings, scores = np.array([(row.spacing_px, row.score) for row in rows]).T
    usual_px = np.quantile(spacings, 0.5, weights=scores - min_score + 0.1, method="inverted_cdf")
    return [row for row in rows if abs(math.log(row.spacing_px / usual_px)) <= math.log(MAX_SPACING_RATIO)]


def _get_min_contrast(values: np.ndarray) -> float:
    return max(MIN_CONTRAST * float(np.ptp(np.quantile(values[::3], [0.002, 0.998]))), 3)


def _resize_image(grey: np.ndarray, valid: np.ndarray, spacing_px: float) -> np.ndarray:
    """float32 with that spacing at `PITCH_PX`, and NaN where it is not `valid`."""
    size = [max(1, round(length * PITCH_PX / spacing_px)) for length in grey.shape[::-1]]
    interpolation = cv2.INTER_AREA if spacing_px > PITCH_PX else cv2.INTER_CUBIC
    picture = cv2.GaussianBlur(cv2.resize(grey, size, interpolation=interpolation).astype(np.float32), (0, 0), 0.6)
    picture[cv2.resize(valid.view(np.uint8), size, interpolation=cv2.INTER_NEAREST) == 0] = np.nan
    return picture


def _crop_busiest(picture: np.ndarray) -> np.ndarray:
    """The tile of at most `SURVEY_SIDE_PX` with the most detail at the scale of arms."""
    detail = np.nan_to_num(np.square(picture - cv2.blur(picture, (PITCH_PX + 1,) * 2)))
    shape = np.minimum(picture.shape, SURVEY_SIDE_PX)
    totals = cv2.boxFilter(detail, -1, shape[::-1].tolist(), anchor=(0, 0), borderType=cv2.BORDER_CONSTANT)
    totals = totals[: picture.shape[0] - shape[0] + 1, : picture.shape[1] - shape[1] + 1]
    top, left = np.unravel_index(totals.argmax(), totals.shape)
    return np.ascontiguousarray(picture[top : top + shape[0], left : left + shape[1]])
