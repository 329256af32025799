"""Labelling an image that does not fit in memory, tile by tile, with its grains joined across the seams."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nital.image.lazy import LazyArray
from nital.image.tiles import Tile, split_tiles
from nital.measure.components import group_linked
from nital.progress import track_progress
from nital.runs.tile_store import TileStore, pack_tile
from nital.runs.workers import Workers

TILE_PX = 2048
MAX_TILE_FACTOR = 3  # times TILE_PX, margins included
TILE_MARGINS = 24
ALIGN_PX = 1024
SEAM_PX = 32  # neighbours are compared this far to each side of their seam


@dataclass(frozen=True, eq=False)
class TilePlan:
    """`label` gives 2-D layers over `tile.outer`, one of them "labels". It must be picklable.

    With a `margin`, the labels are int32 grains numbered within each tile, and are joined. `data`, `route` and
    `method_errors` become the segmentation's.
    """

    label: Callable[[Tile], dict[str, np.ndarray]]
    margin: int = 0
    warnings: tuple[str, ...] = ()
    data: Any = None
    route: str | None = None
    method_errors: Mapping[str, float] | None = None


def label_mosaic(shape: tuple[int, int], plan: TilePlan, directory: Path, workers: Workers) -> dict[str, LazyArray]:
    """Each layer over the whole frame, backed by files in `directory`. Tiles that are there already are kept."""
    size = _get_tile_size_px(plan.margin)
    store = TileStore(directory, split_tiles(shape, size, plan.margin, align=min(ALIGN_PX, size)))
    missing = [index for index in range(len(store.tiles)) if not store.get_path(index).exists()]
    packed = workers.map(partial(_label_tile, plan), (store.tiles[index] for index in missing))
    for index, data in zip(missing, track_progress(packed, "Tiles", len(missing)), strict=True):
        store.save(index, data)
    return store.open_layers(_assign_frame_numbers(store) if plan.margin else None)


def _get_tile_size_px(margin: int) -> int:
    """Margins are labelled twice, so wide ones get larger tiles, as far as memory allows."""
    preferred = min(TILE_MARGINS * margin, MAX_TILE_FACTOR * TILE_PX - 2 * margin)
    return max(TILE_PX, preferred // ALIGN_PX * ALIGN_PX)


def _label_tile(plan: TilePlan, tile: Tile) -> bytes:
    layers = plan.label(tile)
    seams = _extract_seams(layers["labels"], tile, min(plan.margin, SEAM_PX)) if plan.margin else {}
    return pack_tile({name: layer[tile.inner] for name, layer in layers.items()}, seams)


def _extract_seams(labels: np.ndarray, tile: Tile, reach: int) -> dict[str, np.ndarray]:
    """The strips astride the core's four edges, and which labels occur in the core."""
    rows, columns = tile.inner

    def span_edge(edge: int) -> slice:
        return slice(max(edge - reach, 0), edge + reach)

    in_core = np.zeros(int(labels.max()) + 1, bool)
    in_core[labels[tile.inner]] = True
    return {
        "in_core": in_core,
        "top": labels[span_edge(rows.start), columns],
        "bottom": labels[span_edge(rows.stop), columns],
        "left": labels[rows, span_edge(columns.start)],
        "right": labels[rows, span_edge(columns.stop)],
    }


def _assign_frame_numbers(store: TileStore) -> list[np.ndarray]:
    """For each tile, the number in the whole frame, from 1, of each of its labels."""
    in_core = [store.read_member(index, "in_core") for index in range(len(store.tiles))]
    offsets = np.cumsum([0, *map(len, in_core)])
    at = {(tile.core[0].start, tile.core[1].start): index for index, tile in enumerate(store.tiles)}
    links = [np.zeros((0, 2), int)]
    for index, tile in enumerate(store.tiles):
        rows, columns = tile.core
        for corner, near, far in (
            ((rows.stop, columns.start), "bottom", "top"),
            ((rows.start, columns.stop), "right", "left"),
        ):
            if corner in at:
                pairs = _match_grains(store.read_member(index, near), store.read_member(at[corner], far))
                links.append(pairs + offsets[[index, at[corner]]])
    groups = group_linked(offsets[-1], np.concatenate(links))
    is_grain = np.concatenate(in_core)
    is_grain[offsets[:-1]] = False
    is_kept = np.zeros(len(groups), bool)
    is_kept[groups[is_grain]] = True
    return np.split((np.cumsum(is_kept) * is_kept).astype(np.int32)[groups], offsets[1:-1])


def _match_grains(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, 2) labels of two views of one strip that are each other's best overlap."""
    both = (first > 0) & (second > 0)
    keys, overlaps = np.unique(first[both].astype(np.int64) << 32 | second[both], return_counts=True)
    pairs = np.column_stack(np.divmod(keys, 1 << 32))[np.argsort(-overlaps, kind="stable")]
    best_of_first, best_of_second = (np.unique(side, return_index=True)[1] for side in pairs.T)
    return pairs[np.intersect1d(best_of_first, best_of_second)]
