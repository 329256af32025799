"""The mask of pixels that count."""

from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from nital.errors import NitalError
from nital.image.lazy import LazyArray, map_pixels
from nital.image.tiles import Window, get_full_window, get_window_shape, intersect_window
from nital.io.depth import split_samples
from nital.io.discovery import ImageRef, find_images
from nital.io.formats.detect import is_zarr, read_plane
from nital.io.names import ImageIndex, strip_suffix
from nital.io.options import ReadOptions
from nital.io.shapes.classes import read_marking_shapes
from nital.io.shapes.files import get_image_stem, is_shape_file, iter_shape_files
from nital.io.shapes.shape import Shape, draw_shapes


@dataclass(frozen=True, eq=False)
class _ValidMaskReader:
    kept: Window
    boxes: tuple[Window, ...]
    masks: tuple[Any, ...]

    def __call__(self, window: Window) -> np.ndarray:
        valid = np.zeros(get_window_shape(window), bool)
        valid[intersect_window(window, self.kept)] = True
        for box in self.boxes:
            valid[intersect_window(window, box)] = False
        for mask in self.masks:
            valid &= mask[window]
        return valid


def build_valid_mask(
    pixels: Any, ref: ImageRef, options: ReadOptions, boxes: tuple[Window, ...] = (), present: Any = None
) -> Any:
    """Inside the crop, the mask and `present`, and outside `boxes`. None for all pixels, and lazy for a mosaic."""
    shape = pixels.shape[:2]
    frame = get_full_window(shape)
    masks = [] if present is None else [present]
    if options.mask is not None:
        masks.append(_read_mask(options.mask, ref, shape))
    if not masks and not boxes and options.crop is None:
        return None
    rule = _ValidMaskReader(
        frame if options.crop is None else _get_crop_window(options.crop, shape), boxes, tuple(masks)
    )
    if isinstance(pixels, LazyArray):
        return LazyArray(shape, np.dtype(bool), rule)
    valid = rule(frame)
    if not valid.any():
        raise NitalError(
            "every pixel is excluded (transparent, or outside the crop or mask). Masks keep what is not 0."
        )
    return None if valid.all() else valid


def _get_crop_window(crop: tuple[int, int, int, int], shape: tuple[int, ...]) -> Window:
    x, y, width, height = crop
    if x + width > shape[1] or y + height > shape[0]:
        raise NitalError(
            f"the crop {x},{y},{width},{height} (x,y,width,height) reaches outside the {shape[1]} x {shape[0]} image."
        )
    return slice(y, y + height), slice(x, x + width)


def _read_mask(path: Path, ref: ImageRef, shape: tuple[int, ...]) -> Any:
    mask = _find_paired_mask(path, ref) if path.is_dir() and not is_zarr(path) else ImageRef(path, path.name)
    if is_shape_file(mask.path):
        if not (areas := [one for one in read_marking_shapes(mask.path, shape) if one.get_rings()]):
            raise NitalError(f"the mask {mask.id} holds no polygon, rectangle or oval.")
        return LazyArray(shape, np.dtype(bool), partial(_draw_areas, areas))
    pixels, present = split_samples(read_plane(mask.path, mask.page))
    if pixels.shape[:2] != shape:
        raise NitalError(
            f"the mask {mask.id} is {pixels.shape[1]} x {pixels.shape[0]}, but the image {shape[1]} x {shape[0]}."
        )
    masks = (map_pixels(_is_not_black, pixels), *([] if present is None else [present]))
    return LazyArray(shape, np.dtype(bool), _ValidMaskReader(get_full_window(shape), (), masks))


def _draw_areas(areas: list[Shape], window: Window) -> np.ndarray:
    return draw_shapes(areas, [1] * len(areas), window) > 0


def _is_not_black(pixels: np.ndarray) -> np.ndarray:
    return np.atleast_3d(pixels).max(axis=2) > 0


def _find_paired_mask(directory: Path, ref: ImageRef) -> ImageRef:
    found = _build_index(directory.resolve(), directory.stat().st_mtime_ns).find_candidates(ref.id)
    if len(found) != 1 or not found[0].path.exists():
        _build_index.cache_clear()  # a subdirectory may have changed since it was listed
        found = _build_index(directory.resolve(), directory.stat().st_mtime_ns).find_candidates(ref.id)
    if len(found) != 1:
        raise NitalError(
            f"expected one mask such as {strip_suffix(ref.id)}.png in {directory}, found {len(found)}. "
            "An all-white mask keeps the whole image."
        )
    return found[0]


@lru_cache(maxsize=4)
def _build_index(directory: Path, version: int) -> ImageIndex:
    """Files of shapes, if there are any: LabelMe keeps them beside the micrographs, which are no masks."""
    paths = iter_shape_files(directory)
    refs = [ImageRef(path, get_image_stem(path.relative_to(directory).as_posix())) for path in paths]
    return ImageIndex(refs or find_images(directory))
