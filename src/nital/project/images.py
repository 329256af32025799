"""A project's images in memory, with their scales and exclusions applied."""

import math
from collections.abc import Hashable
from functools import partial

from nital.cache import LRUCache
from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, get_full_window
from nital.io.depth import Depth
from nital.io.discovery import ImageRef
from nital.io.options import ReadOptions
from nital.io.reading import get_depth, read_micrograph
from nital.project.adjustments import build_adjustment, list_regions
from nital.project.catalog import ImageEntry, Snapshot
from nital.project.scales import may_have_bar
from nital.runs.definition import AnalysisDefinition
from nital.runs.fields import Adjustment, load_image
from nital.runs.pipeline import load_field
from nital.segmentation.structure.non_specimen import exclude_non_specimen

MAX_LIVE_PIXELS = 32 * 2**20
"""Larger images are analysed live only in a window around the centre of the viewer. A run covers all of them."""

_LIVE_WINDOW_PX = 2048
_DEFAULT_READING = ReadOptions()
PIXELS_ONLY = ReadOptions(pixel_size_um=1)
"""With a scale given, no time is spent on reading a scale bar."""

type Point = tuple[int, int]


def get_live_window(shape: tuple[int, ...], centre: Point, max_pixels: float = MAX_LIVE_PIXELS) -> Window:
    """The full frame, or the square on a fixed grid that best surrounds `centre` (x, y)."""
    if math.prod(shape) <= max_pixels:
        return get_full_window(shape)
    step = _LIVE_WINDOW_PX // 2
    starts = (
        step * max(0, min(round(position / step) - 1, math.ceil(length / step) - 2))
        for position, length in zip(centre[::-1], shape, strict=True)
    )
    rows, columns = (
        slice(start, min(start + _LIVE_WINDOW_PX, length)) for start, length in zip(starts, shape, strict=True)
    )
    return rows, columns


def get_window_box(window: Window) -> tuple[int, int, int, int]:
    """x, y, width and height."""
    rows, columns = window
    return columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start


def get_image_key(snapshot: Snapshot, entry: ImageEntry, kind: str = "") -> Hashable:
    """A cache key for an image's pixels, scale and valid mask, within the regions of the analysis `kind`."""
    outlines = entry.get_edits("exclusion", "inclusion") + list_regions(entry, kind)
    return entry.content_key, outlines, entry.scale or snapshot.settings.scale, entry.scale is None


class ImageCache:
    """The same request returns the same object for as long as it is cached."""

    def __init__(self) -> None:
        self._images: LRUCache[Micrograph] = LRUCache(2**29, lambda image: image.bytes_held + 2**22)
        self._pixel_sizes: LRUCache[float | None] = LRUCache(4096)
        self._shapes: dict[str, tuple[int, int]] = {}

    def read_original(self, entry: ImageEntry, depth: Depth | None = None) -> Micrograph:
        """`depth` is that of a model's training images."""
        image = self._images.get((entry.content_key, entry.ref), lambda: read_micrograph(entry.ref))
        if depth is None or depth == get_depth(image):
            return image
        key = entry.content_key, entry.ref, depth
        return self._images.get(key, lambda: read_micrograph(entry.ref, usual_depth=depth))

    def _choose_source(self, entry: ImageEntry, depth: Depth | None) -> Micrograph | ImageRef:
        """How a bar is read depends on the scales that are set, so such a file is read again, as a run reads it."""
        original = self.read_original(entry, depth)
        return entry.ref if may_have_bar(original) else original

    def load_field(self, snapshot: Snapshot, entry: ImageEntry, definition: AnalysisDefinition) -> Micrograph:
        """The image as the pipeline's loader gives it. Definitions that read alike share it, and its pixels."""
        is_plain = type(definition).read is AnalysisDefinition.read and definition.options.reading == _DEFAULT_READING
        reader_key = (definition.depth, definition.excludes_mount) if is_plain else definition

        def load() -> Micrograph:
            source = self._choose_source(entry, definition.depth) if is_plain else entry.ref
            return load_field(definition, source, build_adjustment(snapshot, entry, definition.kind))

        return self._images.get((get_image_key(snapshot, entry, definition.kind), entry.ref, reader_key), load)

    def load_image(self, snapshot: Snapshot, entry: ImageEntry, depth: Depth | None = None) -> Micrograph:
        """The image with its scale and the exclusions that a person drew, as training takes it."""
        original = self.read_original(entry, depth)
        if not (entry.scale or snapshot.settings.scale or entry.get_edits("exclusion")):
            return original
        return self._images.get(
            (get_image_key(snapshot, entry), entry.ref, get_depth(original)),
            lambda: load_image(
                partial(read_micrograph, usual_depth=depth),
                self._choose_source(entry, depth),
                _DEFAULT_READING,
                build_adjustment(snapshot, entry),
            ),
        )

    def load_specimen(self, snapshot: Snapshot, entry: ImageEntry) -> Micrograph:
        """`load_image` without the mount, for a preview that has no definition yet."""
        image = self.load_image(snapshot, entry)

        def read(source: Micrograph, options: ReadOptions, **_: object) -> Micrograph:
            return source if options.keep_mount else exclude_non_specimen(source)

        adjustment = Adjustment(included=build_adjustment(snapshot, entry).included)
        return self._images.get(
            (image, adjustment.included), lambda: load_image(read, image, _DEFAULT_READING, adjustment)
        )

    def get_pixel_size(self, snapshot: Snapshot, entry: ImageEntry) -> float | None:
        return self._pixel_sizes.get(
            get_image_key(snapshot, entry), lambda: self.load_image(snapshot, entry).pixel_size_um
        )

    def find_pixel_size(self, snapshot: Snapshot, entry: ImageEntry) -> float | None:
        """Like `get_pixel_size`, but None for a file that cannot be read."""
        try:
            return self.get_pixel_size(snapshot, entry)
        except NitalError:
            return None

    def read_shape(self, entry: ImageEntry) -> tuple[int, int] | None:
        """None for a file that cannot be read."""
        if entry.key not in self._shapes:
            try:
                image = self._images.peek((entry.content_key, entry.ref)) or read_micrograph(entry.ref, PIXELS_ONLY)
            except NitalError:
                return None
            self._shapes[entry.key] = image.shape
        return self._shapes[entry.key]
