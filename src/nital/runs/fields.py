"""The fields of a run, and the one loader that turns a field into a `Micrograph`."""

import functools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.io.calibration.scale import Scale
from nital.io.discovery import ImageRef, find_images
from nital.io.hashing import hash_array, hash_file
from nital.io.names import assign_output_names
from nital.io.options import ReadOptions
from nital.runs.corrections import Correction
from nital.text import format_name_list

type Source = str | Path | ImageRef | np.ndarray | Micrograph
type Images = Source | Iterable[Source]


@dataclass(frozen=True, eq=False)
class Adjustment:
    """What a person has set for one image.

    Parameters
    ----------
    pixel_size_um, scale_source
        The image's own scale, which wins over the run's options and the file.
    excluded : callable
        Gets the image's shape and returns the boolean mask to leave out.
    correct : callable
        Gets the labels before they are measured (lazy ones for a mosaic) and returns the corrected ones.
    notes : tuple of str
        Listed in the report.
    fingerprint : str
        Any text that changes whenever `correct` would act differently. Without one, the result is never reused.
    corrections : tuple of Correction
        Uses of the analysis's editing tools, oldest first.
    specimen : str
        The specimen that the image shows.
    default_scale : Scale
        Applies only if nothing else gives the image a scale.
    included : tuple of (x, y)
        Points in areas that were taken for mount or annotation, and are to count.
    """

    pixel_size_um: float | None = None
    scale_source: str = "set for this image"
    excluded: Callable[[tuple[int, int]], np.ndarray] | None = None
    correct: Callable[[Any], Any] | None = None
    notes: tuple[str, ...] = ()
    fingerprint: str | None = None
    corrections: tuple[Correction, ...] = ()
    specimen: str | None = None
    default_scale: Scale | None = None
    included: tuple[tuple[int, int], ...] = ()


type Adjustments = Callable[[ImageRef], Adjustment | None]


@dataclass(frozen=True, eq=False)
class Field:
    """One input. `name` is its path among the outputs, and `pixels` is set for one given in memory."""

    ref: ImageRef
    name: str
    pixels: np.ndarray | Micrograph | None = None
    adjustment: Adjustment = Adjustment()

    @property
    def source(self) -> ImageRef | np.ndarray | Micrograph:
        return self.ref if self.pixels is None else self.pixels

    def hash_content(self) -> str:
        if self.pixels is not None:
            return hash_array(self.pixels.pixels if isinstance(self.pixels, Micrograph) else self.pixels)
        if self.ref.page is None:
            return hash_file(self.ref.path)
        status = self.ref.path.stat()
        return _hash_stack(self.ref.path, status.st_mtime_ns, status.st_size)


@functools.lru_cache(16)
def _hash_stack(path: Path, *version: int) -> str:
    """The pages of one file share its hash."""
    return hash_file(path)


def load_image(
    read: Callable[..., Micrograph], source: Any, options: ReadOptions, adjustment: Adjustment | None = None
) -> Micrograph:
    """The image with its scale and all its exclusions. `read` is `AnalysisDefinition.read` or `read_micrograph`."""
    adjustment = adjustment or Adjustment()
    image_scale = Scale(adjustment.pixel_size_um, adjustment.scale_source) if adjustment.pixel_size_um else None
    read_source = functools.partial(read, source, image_scale=image_scale, default_scale=adjustment.default_scale)
    image = read_source(options)
    if adjustment.included and image.valid is not None:
        image = _include_areas(image, read_source(options.copy_with(keep_mount=True)), adjustment.included)
    if adjustment.excluded:
        image = replace(image, valid=image.get_valid_mask() & ~adjustment.excluded(image.shape))
        if not image.valid.any():
            raise NitalError("every pixel is excluded")
    return image


def _include_areas(image: Micrograph, whole: Micrograph, points: Sequence[tuple[int, int]]) -> Micrograph:
    """`image` with those of its excluded areas that hold one of `points` (x, y) and are valid in `whole`."""
    import cv2

    valid = np.asarray(image.valid)
    areas = cv2.connectedComponents((np.asarray(whole.get_valid_mask()) & ~valid).view(np.uint8))[1]
    is_included = np.isin(areas, [areas[y, x] for x, y in points]) & (areas > 0)
    return replace(image, valid=valid | is_included) if areas[~is_included].any() else whole


def collect_fields(
    images: Images, exclude: Sequence[Path | None] = (), adjustments: Adjustments | None = None
) -> list[Field]:
    """Files and directories first, then arrays. `exclude` are paths that are not images of the specimen."""
    given = [images] if isinstance(images, str | os.PathLike | ImageRef | np.ndarray | Micrograph) else list(images)
    paths = [item for item in given if isinstance(item, str | os.PathLike)]
    refs = find_images(paths, exclude) if paths or not given else []
    refs += [replace(item, path=item.path.absolute()) for item in given if isinstance(item, ImageRef)]
    arrays = [item for item in given if not isinstance(item, str | os.PathLike | ImageRef)]
    pixels = {}
    for number, item in enumerate(arrays, 1):
        if not isinstance(item, np.ndarray | Micrograph):
            raise NitalError(f"Expected paths or NumPy arrays as images, found {type(item).__name__}.")
        name = Path(item.id).name if isinstance(item, Micrograph) else "image"
        name = f"image-{number}" if name == "image" and len(arrays) > 1 else name
        refs.append(ImageRef(Path(name), name))
        pixels[name] = item
    if repeated := [name for name, count in Counter(ref.id for ref in refs).items() if count > 1]:
        raise NitalError(f"Several images have the same id ({format_name_list(repeated)}). Rename them.")
    names = assign_output_names(refs)
    return [
        Field(ref, names[ref.id], pixels.get(ref.id), (adjustments and adjustments(ref)) or Adjustment())
        for ref in refs
    ]
