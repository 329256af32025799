"""Zeiss CZI. Each scene, channel, slice and time point is one image; a scene's tiles are put together."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from czifile import CziDirectoryEntryDV, CziFile, CziSubBlockSegmentData

from nital.io.calibration.header import Calibration
from nital.io.formats.plane import Plane, check_size, locate_plane

# Rounding makes the subsampling of small tiles vary; pyramid levels differ by a factor of 2 or more.
MAX_LEVEL_RATIO = 1.25


@dataclass(frozen=True)
class _Tile:
    """`start` and `size` are (row, column) in logical pixels, which may be stored subsampled to `stored_size`."""

    start: np.ndarray
    size: np.ndarray
    stored_size: np.ndarray
    entry: CziDirectoryEntryDV

    @property
    def subsampling(self) -> np.ndarray:
        return self.size / self.stored_size


def _list_images(file: CziFile) -> list[list[_Tile]]:
    """The tiles of each image at its finest stored level."""
    images = defaultdict(list)
    for entry in file.filtered_subblock_directory:
        axes = [entry.dims.index(axis) for axis in "YX"]
        position = sorted(item for item in zip(entry.dims, entry.start, strict=True) if item[0] not in "YXS")
        start, size, stored_size = (np.take(values, axes) for values in (entry.start, entry.shape, entry.stored_shape))
        images[entry.scene_index, *position].append(_Tile(start, size, stored_size, entry))
    return [_select_finest_level(images[key]) for key in sorted(images)]


def _select_finest_level(tiles: list[_Tile]) -> list[_Tile]:
    finest = min(tile.subsampling.max() for tile in tiles)
    return [tile for tile in tiles if tile.subsampling.max() <= MAX_LEVEL_RATIO * finest]


def count_planes(path: Path) -> int:
    with CziFile(path) as file:
        return len(_list_images(file))


def read_plane(path: Path, page: int) -> Plane:
    with CziFile(path) as file:
        images = _list_images(file)
        locate_plane([{"image": len(images)}], page)
        tiles = images[page]
        subsampling = max(tiles, key=lambda tile: tile.size.prod()).subsampling
        origin = np.min([tile.start for tile in tiles], axis=0)
        offsets = [np.rint((tile.start - origin) / subsampling).astype(int) for tile in tiles]
        ends = [offset + tile.stored_size for offset, tile in zip(offsets, tiles, strict=True)]
        rows, columns = np.max(ends, axis=0).tolist()
        check_size(rows, columns)
        sample_count = min(3, tiles[0].entry.shape[-1])
        pixels = np.zeros((rows, columns, sample_count), np.dtype(tiles[0].entry.dtype).base)
        present = np.zeros((rows, columns), bool)
        for tile, (top, left), (bottom, right) in zip(tiles, offsets, ends, strict=True):
            segment = tile.entry.read_segment_data(file)
            if not isinstance(segment, CziSubBlockSegmentData):
                continue  # deleted
            values = segment.data().reshape(*tile.stored_size, tile.entry.shape[-1])[..., :sample_count]
            mask = segment.mask()
            mask = np.ones(tile.stored_size, bool) if mask is None else mask
            np.copyto(pixels[top:bottom, left:right], values, where=mask[..., None])
            present[top:bottom, left:right] |= mask
        return Plane(pixels, _parse_calibration(file.metadata(), subsampling), present=present)


def _parse_calibration(xml: str | None, subsampling: np.ndarray) -> Calibration:
    root = ElementTree.fromstring(xml or "<none/>")
    height_um, width_um = (
        float(root.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") or 0) * 1e6 * factor
        for axis, factor in zip("YX", subsampling.tolist(), strict=True)
    )
    bits = int(root.findtext(".//Information/Image/ComponentBitCount") or 0)
    return Calibration("CZI metadata", width_um or None, height_um or None, bits=bits or None)
