"""Reading one window of a tiled or striped TIFF, decoding only the tiles or strips under it."""

from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tifffile import TiffFile, TiffPage

from nital.cache import LRUCache
from nital.errors import NitalError
from nital.image.lazy import LazyArray
from nital.image.tiles import Window, get_window_shape, intersect_window
from nital.io.formats.plane import translate_decode_errors

MAX_SEGMENT_BYTES = 128 * 2**20
# A compressed strip spans the whole width, so the windows of one row would each decode it again.
STRIP_CACHE_BYTES = 384 * 2**20

_strips: LRUCache[np.ndarray] = LRUCache(STRIP_CACHE_BYTES, lambda strip: strip.nbytes)


def open_lazy_pixels(path: Path, pages: list[Any], shifts: list[int]) -> LazyArray | None:
    """The pages as the channels of one image, or None where a single strip is too large to decode."""
    header = pages[0].keyframe
    if not _is_raw(header) and np.prod(header.chunks) * header.dtype.itemsize > MAX_SEGMENT_BYTES:
        return None
    channels = header.samplesperpixel * len(pages)
    shape = (header.imagelength, header.imagewidth, *([channels] if channels > 1 else []))
    page_offsets = tuple((page.index, shift) for page, shift in zip(pages, shifts, strict=True))
    return LazyArray(shape, header.dtype, _WindowReader(path.resolve(), _get_file_stamp(path), page_offsets))


def build_written_mask(pages: list[Any]) -> LazyArray | None:
    """False in the tiles or strips that a sparse file leaves unwritten; None if there are none."""
    header = pages[0].keyframe
    if all(all(page.databytecounts) for page in pages):
        return None
    shape = header.imagelength, header.imagewidth
    segment_shape = header.tilelength or header.rowsperstrip, header.tilewidth or header.imagewidth
    grid = [-(-length // size) for length, size in zip(shape, segment_shape, strict=True)]
    written = np.reshape([page.databytecounts for page in pages], (-1, *grid)).all(axis=0)
    return LazyArray(shape, np.dtype(bool), partial(_expand_segments, written, segment_shape))


def _expand_segments(values: np.ndarray, segment_shape: tuple[int, int], window: Window) -> np.ndarray:
    rows, columns = (np.arange(part.start, part.stop) // size for part, size in zip(window, segment_shape, strict=True))
    return values[rows][:, columns]


def _get_file_stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, int(status.st_mtime)


def _is_raw(page: TiffPage) -> bool:
    whole_bytes = page.dtype is not None and page.bitspersample == 8 * page.dtype.itemsize
    return whole_bytes and not page.is_tiled and page.compression == page.predictor == page.fillorder == 1


@dataclass(frozen=True)
class _WindowReader:
    path: Path
    stamp: tuple[int, int]
    page_offsets: tuple[tuple[int, int], ...]

    def __call__(self, window: Window) -> np.ndarray:
        with translate_decode_errors(self.path), self.path.open("rb", buffering=0) as file:
            if _get_file_stamp(self.path) != self.stamp:
                raise NitalError("the file changed while it was being read. Run again.")
            version = self.path.stat().st_mtime_ns
            layouts = [_read_layout(self.path, version, *page) for page in self.page_offsets]
            parts = [layout.read(file, window, plane) for layout in layouts for plane in range(layout.planes)]
        pixels = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
        return pixels[..., 0] if pixels.shape[2] == 1 else pixels


class _Layout:
    """Where a page's segments lie and how to decode them. It keeps no file open."""

    def __init__(self, page: TiffPage, shift: int) -> None:
        self.planes, _, self.rows, self.columns, self.samples = page.shaped
        self.segment_rows = page.tilelength or page.rowsperstrip
        self.segment_columns = page.tilewidth or self.columns
        self.down, self.across = -(-self.rows // self.segment_rows), -(-self.columns // self.segment_columns)
        self.offsets, self.lengths = [offset + shift for offset in page.dataoffsets], page.databytecounts
        self.dtype = np.dtype(page.dtype)
        self.stored_dtype = self.dtype.newbyteorder(page.parent.byteorder)
        self.is_raw, self.is_tiled = _is_raw(page), page.is_tiled
        self.decode, self.jpeg = page.decode, {"jpegtables": page.jpegtables, "jpegheader": page.jpegheader}

    def read(self, file: BinaryIO, window: Window, plane: int) -> np.ndarray:
        if self.is_raw:
            return self._read_rows(file, window, plane)
        out = np.zeros((*get_window_shape(window), self.samples), self.dtype)
        rows, columns = (
            range(part.start // size, -(-part.stop // size))
            for part, size in zip(window, (self.segment_rows, self.segment_columns), strict=True)
        )
        for row, column in product(rows, columns):
            index = (plane * self.down + row) * self.across + column
            if self.lengths[index]:  # stitchers leave empty tiles unwritten
                decode = partial(self._decode_segment, file, index)
                segment = decode() if self.is_tiled else _strips.get((self, index), decode)
                top, left = row * self.segment_rows, column * self.segment_columns
                area = slice(top, top + segment.shape[0]), slice(left, left + segment.shape[1])
                out[intersect_window(window, area)] = segment[intersect_window(area, window)]
        return out

    def _decode_segment(self, file: BinaryIO, index: int) -> np.ndarray:
        file.seek(self.offsets[index])
        segment: Any = self.decode(file.read(self.lengths[index]), index, **self.jpeg)[0]
        return segment[0]

    def _read_rows(self, file: Any, window: Window, plane: int) -> np.ndarray:
        out = np.empty((*get_window_shape(window), self.samples), self.stored_dtype)
        pixel_bytes = self.samples * self.dtype.itemsize
        for row, line in enumerate(out.view(np.uint8), window[0].start):
            strip, within = divmod(row, self.segment_rows)
            file.seek(self.offsets[plane * self.down + strip] + (within * self.columns + window[1].start) * pixel_bytes)
            if file.readinto(line) != line.nbytes:
                raise ValueError("part of its pixel data is missing")
        return out.astype(self.dtype, copy=False)


@lru_cache(maxsize=8)
def _read_layout(path: Path, version: int, index: int, shift: int) -> _Layout:
    with TiffFile(path, _multifile=False) as file:
        return _Layout(file.pages[index].aspage(), shift)
