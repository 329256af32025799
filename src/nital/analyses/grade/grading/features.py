"""The 17 per-grain features of the aluminium paper's Table 3."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from nital.analyses.grade.grading.feature_settings import FeatureSettings
from nital.analyses.grade.grading.sums import COLUMN_SUM, INTERIOR, PERIMETER, ROW_SUM, GrainSums, sum_grains
from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.image.resampling import resample_image
from nital.image.tiles import Tile, split_tiles
from nital.parallel import map_in_threads
from nital.text import fold_name

PAPER_NAMES = {
    "brightness": "Brightness",
    "brightness_dev": "Brightness_Dev",
    "entropy_original": "Entropy_Original",
    "maximum": "Maximum",
    "minimum": "Minimum",
    "median": "Median",
    "mode": "Mode",
    "mode_proportion": "Mode_proportion",
    "over_180_rate": "Over_180_rate",
    "kurtosis": "Kurtosis",
    "skewness": "Skewness",
    "impurities_percentage": "Impurities_Percentage",
    "entropy_impurity": "Entropy_Impurity",
    "grayscale_ave_back": "Grayscale_Ave_Back",
    "grayscale_dev_back": "Grayscale_Dev_Back",
}
GREY_FEATURES = tuple(PAPER_NAMES)
"""What a classifier may use. The other two of the 17 are area and perimeter."""

PAPER_SELECTION = ("impurities_percentage", "brightness_dev", "mode", "kurtosis", "over_180_rate")

_TILE_PX = 1024
_TILE_BATCH_SIZE = 24
_GRAIN_BATCH_SIZE = 1024  # their histograms fit the cache
_MIN_INTERIOR_PX = 8


@dataclass(frozen=True, eq=False)
class GrainFeatures:
    """One row for each grain number in `numbers`, which rise. `table` has the columns `GREY_FEATURES`.

    Areas, perimeters and the (row, column) `centres` are in the image's own pixels.
    """

    numbers: np.ndarray
    table: np.ndarray
    areas_px: np.ndarray
    perimeters_px: np.ndarray
    centres: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.table[:, GREY_FEATURES.index(name)]

    def get_rows(self, numbers: Iterable[int]) -> np.ndarray:
        return np.searchsorted(self.numbers, list(numbers))

    @staticmethod
    def from_sums(sums: GrainSums) -> GrainFeatures:
        areas = sums.areas
        centres = sums.outline[:, [ROW_SUM, COLUMN_SUM]] / areas[:, None]
        lots = (sums[start : start + _GRAIN_BATCH_SIZE] for start in range(0, max(1, len(areas)), _GRAIN_BATCH_SIZE))
        table = np.concatenate(list(map_in_threads(_compute_grey_features, lots)))
        return GrainFeatures(sums.numbers, table, areas, sums.outline[:, PERIMETER], centres)

    @staticmethod
    def concatenate(parts: Sequence[GrainFeatures]) -> GrainFeatures:
        """Parts that share no grain."""
        fields = [np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)]
        order = np.argsort(fields[0])
        return GrainFeatures(*(array[order] for array in fields))


def get_feature_columns(names: Iterable[str]) -> tuple[int, ...]:
    """Columns of `GrainFeatures.table`. Letter case does not matter, so the paper's spelling works too."""
    names = list(dict.fromkeys(map(fold_name, names)))
    for name in names or [""]:
        if name not in GREY_FEATURES:
            raise NitalError(f"There is no grain feature {name!r}. Use some of {', '.join(GREY_FEATURES)}.")
    return tuple(map(GREY_FEATURES.index, names))


def measure_features(
    image: Micrograph, labels: Any, settings: FeatureSettings, zoom: Fraction = Fraction(1)
) -> GrainFeatures:
    """Measure tile by tile, so that `image` and its `labels` may be mosaics on disk. Tiles change no value.

    Label 0 is no grain. With a `zoom` to a model's pixel size, grey features come from the rescaled image, since some
    depend on how many pixels a grain has.
    """
    features = _measure_in_batches(image, labels, settings)
    if zoom != 1:
        view = resample_image(image, zoom)
        rescaled = _measure_in_batches(view, _ZoomedLabels(labels, zoom, view.shape), settings)
        _, rows, rescaled_rows = np.intersect1d(features.numbers, rescaled.numbers, return_indices=True)
        features.table[rows] = rescaled.table[rescaled_rows]  # a grain lost in downsampling keeps its own
    return features


def render_impurity_images(image: Micrograph, settings: FeatureSettings) -> tuple[np.ndarray, np.ndarray]:
    """The paper's impurity image (particles black on white) and background image (the original without them)."""
    grey = image.to_grey8()
    clean = ~settings.find_impurities(grey, image.valid)
    return np.uint8(255) * clean, grey * clean


def _measure_in_batches(image: Micrograph, labels: Any, settings: FeatureSettings) -> GrainFeatures:
    def sum_tile(tile: Tile) -> GrainSums:
        part = image.read_window(tile.outer)
        grey, corner = part.to_grey8(), (tile.outer[0].start, tile.outer[1].start)
        impurities = settings.find_impurities(grey, part.valid)
        return sum_grains(grey, impurities, np.asarray(labels[tile.outer]), settings.rim_px, tile.inner, corner)

    tiles = split_tiles(image.shape, _TILE_PX, settings.margin)
    batches = [tiles[start : start + _TILE_BATCH_SIZE] for start in range(0, len(tiles), _TILE_BATCH_SIZE)]
    last_batch = _find_last_batches(labels, batches[1:])
    finished, sums = [], GrainSums.zeros(np.zeros(0, np.intp))
    for index, batch in enumerate(batches):  # histograms are large, so each is dropped once its grain is complete
        sums = GrainSums.total([sums, *map_in_threads(sum_tile, batch)])
        is_complete = np.array([last_batch.get(number, 0) == index for number in sums.numbers.tolist()], bool)
        finished.append(GrainFeatures.from_sums(sums[is_complete]))
        sums = sums[~is_complete]
    return GrainFeatures.concatenate(finished)


def _find_last_batches(labels: Any, later_batches: Sequence[Sequence[Tile]]) -> dict[int, int]:
    def list_numbers(tile: Tile) -> list[int]:
        return np.flatnonzero(np.bincount(np.ravel(labels[tile.core]))).tolist()

    batches = enumerate(later_batches, 1)
    return {
        number: index for index, batch in batches for found in map_in_threads(list_numbers, batch) for number in found
    }


@dataclass(frozen=True, eq=False)
class _ZoomedLabels:
    labels: Any
    zoom: Fraction
    shape: tuple[int, int]

    def __getitem__(self, window: tuple[slice, slice]) -> np.ndarray:
        rows, columns = (
            np.minimum((np.arange(part.start, part.stop) + 0.5) / float(self.zoom), length - 1).astype(int)
            for part, length in zip(window, self.labels.shape, strict=True)
        )
        source = np.asarray(self.labels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
        return source[rows - rows[0]][:, columns - columns[0]]


def _compute_grey_features(sums: GrainSums) -> np.ndarray:
    """From the interior, or from the whole of a grain too thin to have one."""
    thin = sums.histograms[:, INTERIOR].sum(1, keepdims=True) < _MIN_INTERIOR_PX
    counts, impure = (np.where(thin, both.sum(1), both[:, INTERIOR]) for both in (sums.histograms, sums.impurities))
    counts, levels = counts.astype(np.int64), np.arange(256)
    moments = counts @ levels[:, None] ** np.arange(3)
    pixels, cumulative = moments[:, 0], counts.cumsum(1)
    background = np.where(impure[:, :1] < moments[:, :1], moments - impure, moments)
    impure_share = impure[:, 0] / pixels
    spread = counts.std(1, keepdims=True)
    scores = (counts - counts.mean(1, keepdims=True)) / np.where(spread > 0, spread, 1)
    squares = scores * scores

    def get_ranked(ranks: np.ndarray) -> np.ndarray:
        return (cumulative > ranks[:, None]).argmax(1)

    features = {
        "entropy_original": _compute_entropy(counts / pixels[:, None]),
        "maximum": get_ranked(pixels - 1),
        "minimum": get_ranked(0 * pixels),
        "median": (get_ranked((pixels - 1) // 2) + get_ranked(pixels // 2)) / 2,
        "mode": counts.argmax(1),
        "mode_proportion": counts.max(1) / pixels,
        "over_180_rate": counts[:, 181:].sum(1) / pixels,
        "kurtosis": (squares * squares).mean(1) - 3,
        "skewness": (squares * scores).mean(1),
        "impurities_percentage": 100 * impure_share,
        "entropy_impurity": _compute_entropy(np.column_stack([impure_share, 1 - impure_share])),
    }
    features["brightness"], features["brightness_dev"] = _compute_mean_and_deviation(moments)
    features["grayscale_ave_back"], features["grayscale_dev_back"] = _compute_mean_and_deviation(background)
    return np.column_stack([features[name] for name in GREY_FEATURES])


def _compute_mean_and_deviation(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, mean_square = moments[:, 1:].T / moments[:, 0]
    return mean, np.sqrt(np.maximum(mean_square - mean**2, 0))


def _compute_entropy(shares: np.ndarray) -> np.ndarray:
    return 0.0 - (shares * np.log(np.where(shares > 0, shares, 1))).sum(1)
