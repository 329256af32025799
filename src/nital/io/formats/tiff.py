"""TIFF and BigTIFF: which images a file holds, and whose header describes them."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from nital import limits
from nital.errors import NitalError
from nital.image.lazy import map_pixels
from nital.io.calibration import imagej, keyence, lext, olympus, ome, tescan, thermo_fei, zeiss_sem
from nital.io.calibration.header import Calibration
from nital.io.calibration.sidecars import read_sidecar_calibration
from nital.io.formats.plane import (
    SIMULATED_SOFTWARE,
    SOFTWARE,
    Plane,
    apply_orientation,
    check_size,
    count_stack_planes,
    locate_plane,
)
from nital.io.formats.tiff_windows import build_written_mask, open_lazy_pixels

PREVIEW_NAMES = ("thumbnail", "preview", "overview", "label", "macro", "label image", "macro image")
MIN_THUMBNAIL_REDUCTION = 3
_TAG_READERS = imagej, zeiss_sem, thermo_fei, tescan, olympus, keyence, lext

# tifffile logs what nital goes on to report itself.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def _open_file(path: Path) -> TiffFile:
    file = TiffFile(path, _multifile=False)
    try:
        # tifffile stops quietly where the chain of pages leaves the file, which would lose the rest.
        if not len(file.pages):
            raise ValueError("it holds no image")
        file.filehandle.seek(file.pages.next_page_offset or 0)
        following = file.filehandle.read(file.tiff.offsetsize)
        if int.from_bytes(following, "little" if file.byteorder == "<" else "big") >= file.filehandle.size:
            raise ValueError(f"it ends after page {len(file.pages)}, and more are announced")
    except BaseException:
        file.close()
        raise
    return file


def _list_series(file: TiffFile) -> list[TiffPageSeries]:
    """Every series but thumbnails and previews."""
    if lext.is_lext(file.pages.first):
        return file.series[:1]  # its maps of intensity and height are no further fields
    found = [
        series
        for series in file.series
        if not (series.keyframe.is_reduced or series.keyframe.is_mask or series.name.casefold() in PREVIEW_NAMES)
    ]
    if len(found) > 1 and olympus.is_preview(found[0].keyframe, found[1].keyframe):
        return found[1:]
    if not found:
        return list(file.series)
    largest = max((series.keyframe for series in found), key=lambda page: page.imagewidth)
    return [series for series in found if not _is_thumbnail(file, series.keyframe, largest)]


def _is_thumbnail(file: TiffFile, page: TiffPage, largest: TiffPage) -> bool:
    """Much smaller than `largest`, of the same aspect ratio, and without a scale that makes it another field."""
    reduction = largest.imagewidth / max(1, page.imagewidth)
    if reduction < MIN_THUMBNAIL_REDUCTION or abs(largest.imagelength / reduction - page.imagelength) > 1.5:
        return False
    size_um, largest_size_um = (
        (ome.read_page_calibration(file, one.index) or Calibration()).pixel_width_um for one in (page, largest)
    )
    return not size_um or math.isclose(size_um, reduction * (largest_size_um or 0), rel_tol=0.05)


def _has_colour_channels(series: TiffPageSeries) -> bool:
    return series.sizes.get("C") == 3 and series.keyframe.samplesperpixel == 1 and series.axes.endswith("YX")


def _has_stacked_samples(page: TiffPage) -> bool:
    grey = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
    return grey and page.samplesperpixel not in (1, 3) and not any(page.extrasamples)


def _get_stack_sizes(series: TiffPageSeries) -> Mapping[str, int]:
    page = series.keyframe
    if page.imagedepth > 1:
        raise NitalError("volume tiles are not read. Save the slices as pages.")
    page_count = math.prod(series.shape) // max(1, page.size) // (3 if _has_colour_channels(series) else 1)
    return {"page": page_count, "sample": page.samplesperpixel if _has_stacked_samples(page) else 1}


def _get_page_numbers(series: TiffPageSeries, index: int) -> list[int]:
    """The pages of `series` that make its image `index`: one, or the three channels."""
    if not _has_colour_channels(series):
        return [index]
    numbers = np.arange(math.prod(series.shape[:-2])).reshape(series.shape[:-2])
    return np.moveaxis(numbers, series.axes.index("C"), -1).reshape(-1, 3)[index].tolist()


def count_planes(path: Path) -> int:
    with _open_file(path) as file:
        return count_stack_planes([_get_stack_sizes(series) for series in _list_series(file)])


def read_plane(path: Path, page: int) -> Plane:
    with _open_file(path) as file:
        kept = _list_series(file)
        number, position = locate_plane([_get_stack_sizes(series) for series in kept], page)
        series, header = kept[number], kept[number].keyframe
        numbers = _get_page_numbers(series, position["page"])
        # ImageJ saves large stacks with one header, and the planes one after another.
        pages: list[Any] = [header if series.is_truncated else series[number] for number in numbers]
        shifts = [number * header.nbytes for number in numbers] if series.is_truncated else None
        pixels = _read_pixels(path, header, pages, shifts)
        if _has_stacked_samples(header):
            pixels = map_pixels(partial(np.take, indices=position["sample"], axis=2), pixels)
        pixels = _select_colour_samples(pixels, header)
        present: Any = build_written_mask(pages)
        if present is not None and isinstance(pixels, np.ndarray):
            present = apply_orientation(present[:, :], _get_orientation(header))
        skipped_count = 0 if lext.is_lext(header) else len(file.series) - len(kept)
        simulated = header.software == SIMULATED_SOFTWARE
        return Plane(
            pixels,
            _read_calibration(path, header, pages[0].index, pixels),
            _get_palette(header) if len(pages) == 1 else None,
            simulated,
            (f"{skipped_count} preview image(s) in the file were left out.",) if skipped_count else (),
            written_by_nital=simulated or header.software == SOFTWARE or f'Creator="{SOFTWARE}"' in header.description,
            present=present,
            is_inverted=header.photometric == PHOTOMETRIC.MINISWHITE,
        )


def _read_pixels(path: Path, header: TiffPage, pages: list[Any], shifts: list[int] | None) -> Any:
    """`shifts` are the byte offsets of planes that have no page of their own."""
    check_size(header.imagelength, header.imagewidth, by_window=True)
    if header.samplesperpixel > limits.MAX_CLASSES or header.dtype is None:
        raise NitalError(f"{header.samplesperpixel} samples of {header.bitspersample} bits per pixel are not read.")
    if any(page is None for page in pages):
        raise NitalError("this image's pixels lie in another file. Export it as a single TIFF.")
    offsets = shifts or [0] * len(pages)
    for page, offset in zip(pages, offsets, strict=True):
        end = offset + max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))
        if end > header.parent.filehandle.size or len(page.dataoffsets) < math.prod(header.chunked):
            raise ValueError("part of its pixel data is missing")
    is_mosaic = header.imagelength * header.imagewidth > limits.MOSAIC_PIXELS
    if (is_mosaic and _get_orientation(header) == 1) or shifts:
        lazy = open_lazy_pixels(path, pages, offsets)
        if lazy is not None:
            return lazy if is_mosaic else lazy[:, :]
    check_size(header.imagelength, header.imagewidth)
    planes = [page.asarray(maxworkers=1) for page in pages]
    pixels = planes[0] if len(planes) == 1 else np.dstack(planes)
    return apply_orientation(np.moveaxis(pixels, 0, -1) if header.axes == "SYX" else pixels, _get_orientation(header))


def _get_orientation(page: TiffPage) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _select_colour_samples(pixels: Any, page: TiffPage) -> Any:
    decoded_to_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression in (6, 7, 33003, 33005)
    if page.photometric > PHOTOMETRIC.PALETTE and not decoded_to_rgb:
        raise NitalError(f"expected grey or RGB, found {PHOTOMETRIC(page.photometric).name} colour. Save it as RGB.")
    if pixels.ndim == 3 and pixels.shape[2] > 3 and not any(page.extrasamples):
        return map_pixels(partial(np.take, indices=[0, 1, 2], axis=2), pixels)  # padding, not alpha
    return pixels


def _get_palette(page: TiffPage) -> np.ndarray | None:
    is_indexed = page.photometric == PHOTOMETRIC.PALETTE and page.bitspersample <= 8
    if not is_indexed or page.colormap is None:
        return None
    return (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)


def _read_calibration(path: Path, header: TiffPage, page_index: int, pixels: Any) -> Calibration:
    """The first header with a scale wins. The resolution tags alone are a print size, never a scale."""
    candidates = [
        ome.read_page_calibration(header.parent, page_index),
        *(maker.read_tag_calibration(header, pixels) for maker in _TAG_READERS),
        read_sidecar_calibration(path, pixels),
    ]
    found = [candidate.drop_print_resolution() for candidate in candidates if candidate]
    best = min(found, key=lambda candidate: not candidate.pixel_width_um, default=Calibration())
    return replace(best, bits=best.bits or _get_stated_bits(header))


def _get_stated_bits(page: TiffPage) -> int | None:
    if page.bitspersample not in (1, 8, 16, 32, 64) and page.photometric != PHOTOMETRIC.PALETTE:
        return page.bitspersample
    maximum = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    return maximum.bit_length() if maximum in (1023, 4095, 16383) else None
