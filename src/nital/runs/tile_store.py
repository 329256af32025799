"""A mosaic's finished tiles on disk, read back as lazy arrays. One file a tile, so that a mosaic resumes too."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np

from nital.image.lazy import LazyArray
from nital.image.tiles import Tile, Window, get_window_shape, intersect_window
from nital.io.atomic import write_bytes
from nital.measure.labels import remap_labels
from nital.parallel import run_in_threads

STRIP_ROWS = 128


def pack_tile(layers: Mapping[str, np.ndarray], whole: Mapping[str, np.ndarray]) -> bytes:
    """`layers` cover the tile's core and are compressed in strips, to be read a few rows at a time."""
    members = dict(whole) | {"layers": np.array([[name, layer.dtype.str] for name, layer in layers.items()])}
    for name, layer in layers.items():
        for top in range(0, len(layer), STRIP_ROWS):
            strip = layer[top : top + STRIP_ROWS]
            members[f"{name}@{top}"] = np.frombuffer(imagecodecs.zstd_encode(strip.tobytes(), level=1), np.uint8)
    buffer = io.BytesIO()
    np.savez(buffer, **members)  # type: ignore[arg-type]
    return buffer.getvalue()


@dataclass(frozen=True, eq=False)
class TileStore:
    directory: Path
    tiles: Sequence[Tile]

    def get_path(self, index: int) -> Path:
        return self.directory / f"{index}.npz"

    def save(self, index: int, packed: bytes) -> None:
        write_bytes(self.get_path(index), packed)

    def read_member(self, index: int, name: str) -> np.ndarray:
        with np.load(self.get_path(index)) as members:
            return members[name]

    def open_layers(self, tables: Sequence[np.ndarray] | None = None) -> dict[str, LazyArray]:
        """The whole frame of each layer. `tables[i]` turns the labels of tile i into those of the frame."""
        shape = tuple(part.stop for part in self.tiles[-1].core)
        return {
            name: LazyArray(shape, np.dtype(kind), _Layer(self, name, kind, tables if name == "labels" else None))
            for name, kind in self.read_member(0, "layers").tolist()
        }


@dataclass(frozen=True, eq=False)
class _Layer:
    store: TileStore
    name: str
    dtype: str
    tables: Sequence[np.ndarray] | None

    def __call__(self, window: Window) -> np.ndarray:
        result = np.empty(get_window_shape(window), self.dtype)
        indices = [
            index for index, tile in enumerate(self.store.tiles) if result[intersect_window(window, tile.core)].size
        ]
        run_in_threads(partial(self._read_into, result, window), indices)
        return result

    def _read_into(self, result: np.ndarray, window: Window, index: int) -> None:
        core = self.store.tiles[index].core
        rows, columns = intersect_window(core, window)
        height, width = get_window_shape(core)
        with np.load(self.store.get_path(index)) as members:
            for top in range(rows.start - rows.start % STRIP_ROWS, min(rows.stop, height), STRIP_ROWS):
                strip = np.empty((min(STRIP_ROWS, height - top), width), self.dtype)
                imagecodecs.zstd_decode(members[f"{self.name}@{top}"], out=strip.reshape(-1).view(np.uint8).data)
                target = slice(core[0].start + top, core[0].start + top + len(strip)), core[1]
                part = strip[intersect_window(target, window)[0]]
                if self.tables is not None:
                    remap_labels(part, self.tables[index])
                result[intersect_window(window, target)] = part[:, columns]
