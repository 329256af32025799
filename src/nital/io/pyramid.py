"""Tiled, pyramidal OME-TIFF from an array that need not fit in memory."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from tifffile import TiffWriter

from nital.io.atomic import atomic_path
from nital.io.formats.plane import SIMULATED_SOFTWARE, SOFTWARE
from nital.io.writing import Palette, build_palette_tags
from nital.parallel import get_thread_count

TILE = 512


def write_pyramid(
    path: str | Path,
    array: Any,
    pixel_size_um: float | None = None,
    palette: Palette | None = None,
    simulated: bool = False,
    is_micrograph: bool = False,
) -> None:
    """Write (rows, columns) labels, halved by nearest pixel, or (rows, columns, 3) RGB, halved by averaging.

    A micrograph may also be grey, and a second or fourth channel is alpha.
    `array` is anything with `shape`, `dtype` and slicing. It is read once, one row of tiles at a time.
    """
    shapes = [tuple(array.shape)]
    while max(shapes[-1][:2]) > TILE:
        shapes.append((*(-(-length // 2) for length in shapes[-1][:2]), *array.shape[2:]))
    dtype = np.dtype(array.dtype)
    channel_count = array.shape[2] if len(array.shape) == 3 else 1
    tags = {"photometric": "rgb"} if channel_count >= 3 else build_palette_tags(palette, dtype)
    if channel_count in (2, 4):
        tags |= {"planarconfig": "contig", "extrasamples": ["unassalpha"]}
    tags |= {"dtype": dtype, "tile": (TILE, TILE), "compression": "zlib", "compressionargs": {"level": 1}}
    tags |= {
        "maxworkers": get_thread_count(),
        "buffersize": 2**25,
        "software": SIMULATED_SOFTWARE if simulated else SOFTWARE,
    }
    scale = {"PhysicalSizeX": pixel_size_um, "PhysicalSizeY": pixel_size_um} if pixel_size_um else {}
    with atomic_path(path) as temporary, ExitStack() as stack:
        writer = stack.enter_context(TiffWriter(temporary, bigtiff=True, ome=True))
        bands = _iter_source_bands(array)
        for level, shape in enumerate(shapes):
            # Each level leaves its half-size copy on disk for the next.
            halved = stack.enter_context(tempfile.TemporaryFile(dir=temporary.parent))
            level_tags: dict[str, Any] = {"subfiletype": 1}
            if level == 0:
                # A fixed UUID, so that the same labels give the same bytes.
                identity = {"UUID": "urn:uuid:00000000-0000-0000-0000-000000000000", "Creator": SOFTWARE}
                level_tags = {"subifds": len(shapes) - 1, "metadata": scale | identity}
            if pixel_size_um:
                level_tags |= {"resolution": (1e4 / pixel_size_um / 2**level,) * 2, "resolutionunit": "CENTIMETER"}
            writer.write(
                _iter_tiles(bands, halved, is_micrograph or channel_count > 1), shape=shape, **tags, **level_tags
            )
            if level + 1 < len(shapes):
                bands = _iter_stored_bands(halved, shapes[level + 1], dtype)


def _iter_source_bands(array: Any) -> Iterator[np.ndarray]:
    for top in range(0, array.shape[0], TILE):
        yield np.asarray(array[top : top + TILE, 0 : array.shape[1]])
        # Pages of a memory map count as this process's memory until they are handed back.
        if isinstance(array, np.memmap) and array.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
            array._mmap.madvise(mmap.MADV_DONTNEED)  # type: ignore[attr-defined]


def _iter_stored_bands(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> Iterator[np.ndarray]:
    file.seek(0)
    while data := file.read(TILE * int(np.prod(shape[1:])) * dtype.itemsize):
        yield np.frombuffer(data, dtype).reshape(-1, *shape[1:])


def _iter_tiles(bands: Iterable[np.ndarray], halved: IO[bytes], is_averaged: bool) -> Iterator[np.ndarray]:
    for band in bands:
        halved.write((_halve_band(band) if is_averaged else band[::2, ::2]).tobytes())
        for left in range(0, band.shape[1], TILE):
            yield np.array(band[:, left : left + TILE])


def _halve_band(band: np.ndarray) -> np.ndarray:
    if band.shape[2:] == (2,):  # OpenCV has no fast path for two channels
        return cv2.merge([_halve_band(channel) for channel in cv2.split(band)])
    even = cv2.copyMakeBorder(band, 0, band.shape[0] % 2, 0, band.shape[1] % 2, cv2.BORDER_REPLICATE)
    return cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
