"""A quick stand-in for the hybrid method while someone is painting: cached features at half resolution, fewer steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from threadpoolctl import ThreadpoolController

from nital.cache import LRUCache
from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile, Window, get_window_shape
from nital.io.hashing import hash_array
from nital.parallel import map_in_threads
from nital.segmentation.examples import Example
from nital.segmentation.hybrid.features import MARGIN_PX, FeatureStack, HybridFeatures
from nital.segmentation.hybrid.head import Head
from nital.segmentation.hybrid.head_training import fit_head
from nital.segmentation.hybrid.interior import compute_edge_distance, find_interior_positions
from nital.segmentation.hybrid.segmenter import HybridSegmenter
from nital.segmentation.hybrid.table import LabelledTable, PixelTable, compute_label_weights, compute_site_ids
from nital.segmentation.logits import decode_logits, discount_absent_classes
from nital.segmentation.phase_map import PhaseMap, classify_window, split_model_tiles
from nital.texture.filters import downsample_blocks

_CACHE_BYTES = 2**28
_SAMPLE_CACHE_COUNT = 32  # at most a few MB each
_STEP_COUNT = 120
_PIXELS_PER_CLASS = 500
_UNLABELLED_COUNT = 3000


@dataclass(frozen=True, eq=False)
class Painted:
    """One image's part of the training tables. Keep it until that image's labels change."""

    labelled: LabelledTable
    unlabelled: PixelTable


@dataclass(frozen=True, eq=False)
class _TileData:
    """What a tile contributes whatever its labels. `stack` is at half the image's resolution."""

    stack: FeatureStack
    edge_distance: np.ndarray
    unlabelled: PixelTable


@dataclass(frozen=True, eq=False)
class _TileSample:
    """A tile's labelled pixels of the lowest random `ranks`, which include its part of the whole image's sample."""

    labelled: LabelledTable
    ranks: np.ndarray
    unlabelled: PixelTable


class Preview:
    """Images are keyed by identity, so pass the same `Micrograph` object for as long as it is unchanged."""

    def __init__(self, features: HybridFeatures) -> None:
        self.features = features
        self.identity = object()
        """Stands for this preview in a cache's key without keeping its features alive."""
        self._surveys: LRUCache[np.ndarray] = LRUCache(8)
        self._tiles: LRUCache[_TileData] = LRUCache(
            _CACHE_BYTES,
            lambda data: sum(grid.nbytes for grid in data.stack.grids) + data.edge_distance.nbytes,
        )
        self._samples: LRUCache[_TileSample] = LRUCache(_SAMPLE_CACHE_COUNT)
        self._libraries = ThreadpoolController()

    def warm(self, image: Micrograph, window: Window) -> None:
        """Compute a window's features before the first stroke."""
        shapes = (len(self.features.family_of), 1), (1,), (1, 1), (1,), (1,)
        self.predict(image, Head(*(np.zeros(shape, np.float32) for shape in shapes)), window)

    def describe(self, example: Example) -> Painted:
        """The example must have at least one label. Only tiles whose labels have changed are sampled again."""
        tiles = split_model_tiles(example.image.shape, MARGIN_PX)

        def get_sample(tile: Tile) -> _TileSample | None:
            labels = example.labels[tile.outer]
            if not labels[tile.inner].any():
                return None
            key = example.image, *_get_corner(tile), hash_array(labels)
            return self._samples.get(key, lambda: self._sample_tile(example.image, tile, labels))

        samples = list(map_in_threads(get_sample, tiles))
        unlabelled = [
            sample.unlabelled if sample else self._get_tile_data(example.image, tile).unlabelled
            for tile, sample in zip(tiles, samples, strict=True)
            if sample or len(tiles) <= 4
        ]
        labelled = LabelledTable.concatenate([sample.labelled for sample in samples if sample])
        ranks = np.concatenate([sample.ranks for sample in samples if sample])
        return Painted(labelled.select(_select_lowest(ranks, labelled.classes)), PixelTable.concatenate(unlabelled))

    def fit(self, painted: Sequence[Painted], class_count: int) -> Head:
        labelled = LabelledTable.concatenate(_number_images([one.labelled for one in painted]))
        unlabelled_parts = _number_images([one.unlabelled for one in painted])
        step = max(1, sum(len(one.unlabelled) for one in painted) // _UNLABELLED_COUNT)
        unlabelled = PixelTable.concatenate([table.select(np.s_[::step]) for table in unlabelled_parts])
        with self._libraries.limit(limits=1, user_api="blas"):
            return fit_head(labelled, unlabelled or labelled, self.features.family_of, class_count, _STEP_COUNT)

    def predict(self, image: Micrograph, head: Head, window: Window, with_probabilities: bool = False) -> PhaseMap:
        segmenter = _CachedSegmenter(self.features, head)
        count = segmenter.class_count if with_probabilities else 0
        labels, probabilities = classify_window(
            image, segmenter, lambda tile: self._get_tile_data(image, tile).stack, window, count
        )
        if image.valid is not None:
            labels *= np.asarray(image.valid[window])
        return PhaseMap(labels, probabilities if with_probabilities else None)

    def _sample_tile(self, image: Micrograph, tile: Tile, labels: np.ndarray) -> _TileSample:
        """`labels` covers `tile.outer`."""
        data, core = self._get_tile_data(image, tile), labels[tile.inner]
        in_core = np.stack(np.divmod(np.flatnonzero(core > 0), core.shape[1]))
        ranks = np.random.default_rng(_get_corner(tile)).random(in_core.shape[1:])
        selected = np.sort(_select_lowest(ranks, core[*in_core]))  # in memory order, which samples faster
        in_tile, in_image = (
            in_core[:, selected] + [[side.start] for side in window] for window in (tile.inner, tile.core)
        )
        labelled = LabelledTable(
            **vars(_sample_table(data.stack, data.edge_distance, in_tile)),
            classes=labels[*in_tile].astype(int) - 1,
            weights=compute_label_weights(labels, in_tile),
            sites=compute_site_ids(in_image),
        )
        return _TileSample(labelled, ranks[selected], data.unlabelled)

    def _get_tile_data(self, image: Micrograph, tile: Tile) -> _TileData:
        survey = self._surveys.get(image, lambda: self.features.survey(image))

        def compute_tile_data() -> _TileData:
            part, rng = image.read_window(tile.outer), np.random.default_rng(0)
            stack = self.features.compute(part, tile.outer, survey)
            edge_distance = compute_edge_distance(stack.get_grey(part.shape))
            stack = _halve_stack(stack)
            random = np.stack([rng.integers(side.start, side.stop, _UNLABELLED_COUNT // 2) for side in tile.inner])
            random = random[:, part.get_valid_mask()[*random]]
            return _TileData(stack, edge_distance, _sample_table(stack, edge_distance, random))

        return self._tiles.get((image, *_get_corner(tile)), compute_tile_data)


def _get_corner(tile: Tile) -> tuple[int, int]:
    return tile.core[0].start, tile.core[1].start


def _select_lowest(ranks: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The indices of each class's `_PIXELS_PER_CLASS` lowest `ranks`."""
    order = np.argsort(ranks)
    return np.concatenate([order[classes[order] == index][:_PIXELS_PER_CLASS] for index in np.unique(classes)])


def _number_images[Table: PixelTable](tables: Sequence[Table]) -> list[Table]:
    return [replace(table, images=table.images + index) for index, table in enumerate(tables)]


def _sample_table(stack: FeatureStack, edge_distance: np.ndarray, positions: np.ndarray) -> PixelTable:
    interior = find_interior_positions(edge_distance, positions)
    # Training gathers rows, which is several times as fast where each is contiguous.
    features, interior_features = (np.ascontiguousarray(stack.sample(*one // 2)) for one in (positions, interior))
    return PixelTable(features[None], interior_features, np.zeros(positions.shape[1], int))


def _halve_stack(stack: FeatureStack) -> FeatureStack:
    """Every grid at half its resolution. Fine features are sampled, since averaging would change their statistics."""
    fine, *coarse = stack.grids
    quarter, eighth = (np.stack([downsample_blocks(plane, 2) for plane in grid]) for grid in coarse)
    return FeatureStack((np.ascontiguousarray(fine[:, ::2, ::2]), quarter, eighth))


class _CachedSegmenter(HybridSegmenter):
    """Classifies every second pixel and interpolates. Its survey is the function that gives a tile's halved stack."""

    def classify(
        self, part: Micrograph, tile: Tile, survey: Any, with_probabilities: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        rows, columns = (slice(side.start // 2, (side.stop + 1) // 2) for side in tile.inner)
        logits = self.head.compute_logit_maps(survey(tile), (rows, columns))
        discount_absent_classes(logits, part.get_valid_mask()[tile.inner][::2, ::2], self.head.class_priors)
        height, width = get_window_shape(tile.inner)
        enlarged = np.empty((len(logits), 2 * logits.shape[1], 2 * logits.shape[2]), np.float32)
        for plane, target in zip(logits, enlarged, strict=True):
            cv2.resize(plane, target.shape[::-1], target)
        return decode_logits(enlarged[:, :height, :width], with_probabilities)
