"""Running the structure network on windows of an image."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from nital.image.micrograph import Micrograph, to_rgb
from nital.image.tiles import Tile, Window, get_window_shape, intersect_window, split_tiles
from nital.learning.activations import sigmoid
from nital.networks.inputs import Levels, pad_to_stride
from nital.networks.runtime import Network
from nital.networks.shipped import STRIDE, read_shipped_graph
from nital.parallel import run_in_threads
from nital.segmentation.lighting import mirror_excluded
from nital.simulate.truth import CLASS_COUNT

TILE_PX = 640
_CONTEXT_PX = 32


@cache
def load_structure_network() -> Network:
    return Network(read_shipped_graph("structure-8bit"))


@dataclass(frozen=True)
class StructureLevels:
    """`bright_level` is the 95th percentile of grey, from 0 to 1."""

    levels: Levels
    bright_level: float

    @classmethod
    def measure(cls, part: Micrograph) -> StructureLevels:
        values = to_rgb(part.to_float())
        grey = (values.reshape(-1, 3) if part.valid is None else values[part.valid])[::7].mean(1)
        return cls(Levels.of(values, part.valid), max(float(np.quantile(grey, 0.95)), 0.02))

    def build_input(self, part: Micrograph) -> dict[str, np.ndarray]:
        """Standardised RGB, and brightness relative to `bright_level`. Excluded pixels have no effect."""
        values = pad_to_stride(mirror_excluded(part).to_float())
        grey = cv2.transform(values, np.full((1, 3), 1 / 3)) if values.ndim == 3 else values
        feed = self.levels.build_input(values, channel_count=4)
        brightness = cv2.addWeighted(grey, 4 / self.bright_level, grey, 0, -3, feed["image"][0, 3])
        np.minimum(brightness, 3, out=brightness)
        return feed


def compute_class_probabilities(maps: np.ndarray) -> np.ndarray:
    """float32 (classes, rows, columns) from the network's `maps`."""
    logits = maps[2 : 2 + CLASS_COUNT]
    odds = np.exp(logits - logits.max(0))
    return odds / odds.sum(0)


def select_classes(scores: np.ndarray) -> np.ndarray:
    """uint8 argmax along the first axis, several times faster than NumPy's."""
    classes, best = np.zeros(scores.shape[1:], np.uint8), scores.max(0)
    for index in reversed(range(len(scores))):
        np.putmask(classes, scores[index] == best, index)
    return classes


def compute_boundary_strength(maps: np.ndarray) -> np.ndarray:
    """uint8, high near a boundary and where a pixel lies shallow in its grain."""
    boundary, depth = sigmoid(maps[:2])
    return cv2.addWeighted(boundary, 127.5, depth, -127.5, 127.5, dtype=cv2.CV_8U)


def predict_maps(network: Network, feed: dict[str, np.ndarray], is_mirrored: bool) -> np.ndarray:
    """With `is_mirrored`, averaged with those of the mirror image, in which the network's guesses fall elsewhere."""
    maps = network.run("maps", feed)
    if is_mirrored:
        maps += network.run("maps", {"image": np.ascontiguousarray(feed["image"][..., ::-1, :])})[:, ::-1]
        maps *= 0.5
    return maps


def predict_window(
    network: Network,
    view: Micrograph,
    levels: StructureLevels,
    window: Window,
    convert: Callable[[np.ndarray], np.ndarray],
    plane_count: int,
    is_mirrored: bool = False,
) -> np.ndarray:
    """uint8 (`plane_count`, rows, columns): `convert` of the network's maps. Wholly excluded tiles are 0.

    Tiles depend only on the size of `view`, so every window gives exactly its part of the whole result.
    """
    planes = np.zeros((plane_count, *get_window_shape(window)), np.uint8)

    def predict_tile(tile: Tile) -> None:
        part = view.read_window(tile.outer)
        if part.valid is None or part.valid.any():
            maps = predict_maps(network, levels.build_input(part), is_mirrored)[:, *tile.inner]
            planes[:, *intersect_window(window, tile.core)] = convert(maps[:, *intersect_window(tile.core, window)])

    tiles = split_tiles(view.shape, TILE_PX, _CONTEXT_PX, align=STRIDE)
    run_in_threads(predict_tile, [tile for tile in tiles if planes[:, *intersect_window(window, tile.core)].size])
    return planes
