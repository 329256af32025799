"""The inputs and the result that stitching and focus stacking share."""

import math
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from nital.errors import NitalError
from nital.image.lazy import LazyArray
from nital.image.micrograph import to_rgb
from nital.image.tiles import Window
from nital.io.calibration.scale import CONFLICT_TOLERANCE, resolve_objective
from nital.io.discovery import ImageRef, find_images
from nital.io.formats.detect import read_plane
from nital.io.options import ReadOptions
from nital.io.reading import convert_plane
from nital.limits import MOSAIC_PIXELS
from nital.parallel import map_in_threads
from nital.progress import track_progress

type Sources = str | Path | Iterable[str | Path | ImageRef]

MIN_SIDE_PX = 48
_FULL_WINDOW = slice(None), slice(None)


@dataclass(frozen=True)
class Composite:
    """The file that `stitch_tiles` or `stack_focus` wrote.

    Attributes
    ----------
    path : Path
    width, height : int
    pixel_size_um : float or None
    positions : dict
        By image id, the x and y in the file of each input's top left corner.
    failed : dict
        By image id, why an input was left out.
    warnings : tuple of str
    """

    path: Path
    width: int
    height: int
    pixel_size_um: float | None
    positions: dict[str, tuple[float, float]]
    failed: dict[str, str]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Frame:
    """One input, decoded into a temporary file so that memory does not grow with the input count."""

    id: str
    path: Path
    shape: tuple[int, int]
    dtype: np.dtype
    is_colour: bool
    has_mask: bool
    pixel_size_um: float | None
    stage_position_um: tuple[float, float] | None
    simulated: bool
    warnings: tuple[str, ...]

    @property
    def size(self) -> np.ndarray:
        """Width and height."""
        return np.array(self.shape[::-1])

    def read_pixels(self, window: Window = _FULL_WINDOW, as_colour: bool = False) -> np.ndarray:
        pixels = np.array(np.memmap(self.path, self.dtype, "r", shape=(*self.shape, *[3] * self.is_colour))[window])
        return to_rgb(pixels) if as_colour else pixels

    def read_grey(self, window: Window = _FULL_WINDOW) -> np.ndarray:
        pixels = self.read_pixels(window)
        return (cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if self.is_colour else pixels).astype(np.float32)

    def read_valid(self, window: Window = _FULL_WINDOW) -> np.ndarray | None:
        return (
            np.array(np.memmap(_get_mask_path(self.path), bool, "r", shape=self.shape)[window])
            if self.has_mask
            else None
        )


@dataclass
class FrameSet:
    """Inputs of one sample type and one scale. `failed` has the cause for each other input."""

    frames: list[Frame]
    directory: Path
    failed: dict[str, str] = field(default_factory=dict)

    def leave_out(self, causes: dict[str, str]) -> None:
        self.failed |= causes
        self.frames = [frame for frame in self.frames if frame.id not in causes]
        if len(self.frames) < 2:
            image_id, cause = next(iter(self.failed.items()))
            raise NitalError(f"Fewer than two images fit together. {image_id}: {cause}")

    @property
    def pixel_size_um(self) -> float | None:
        sizes_um = [frame.pixel_size_um for frame in self.frames if frame.pixel_size_um]
        return statistics.median_low(sizes_um) if sizes_um else None

    @property
    def warnings(self) -> tuple[str, ...]:
        if self.pixel_size_um:
            return tuple(dict.fromkeys(warning for frame in self.frames for warning in frame.warnings))
        return ("No input has a scale, so the result has none. Give --pixel-size, --objective or --scale-bar.",)

    def write_image(self, output: Path, pixels: np.ndarray | LazyArray) -> None:
        from nital.io.pyramid import write_pyramid

        simulated = any(frame.simulated for frame in self.frames)
        write_pyramid(output, pixels, self.pixel_size_um, simulated=simulated, is_micrograph=True)


@contextmanager
def open_frames(
    images: Sources, output: Path, reading: ReadOptions | None, pixel_size_um: float | None, overwrite: bool
) -> Iterator[FrameSet]:
    reading = reading or ReadOptions()
    reading = resolve_objective(reading if pixel_size_um is None else reading.copy_with(pixel_size_um=pixel_size_um))
    refs = _find_inputs(images, output, reading, overwrite)
    output.parent.mkdir(parents=True, exist_ok=True)
    # Beside the output: the system's temporary directory may be small, or held in memory.
    with tempfile.TemporaryDirectory(prefix=".nital-", dir=output.parent, ignore_cleanup_errors=True) as directory:
        results = map_in_threads(partial(_store_frame, Path(directory), reading), enumerate(refs))
        loaded = list(track_progress(results, "Reading images", len(refs)))
        found = FrameSet([one for one in loaded if isinstance(one, Frame)], Path(directory))
        found.leave_out({ref.id: one for ref, one in zip(refs, loaded, strict=True) if isinstance(one, str)})
        found.leave_out(dict(_iter_mismatches(found)))
        yield found


def _find_inputs(images: Sources, output: Path, reading: ReadOptions, overwrite: bool) -> list[ImageRef]:
    if output.suffix.lower() not in (".tif", ".tiff"):
        raise NitalError(f"output: expected a file name that ends in .ome.tif, found {output.name}.")
    if output.exists() and not overwrite:
        raise NitalError(f"{output} exists already. Choose another name, or give --overwrite to replace it.")
    given = [images] if isinstance(images, str | Path) else list(images)
    if others := [one for one in given if not isinstance(one, str | Path | ImageRef)]:
        raise NitalError(f"images: expected paths of files or directories, found {type(others[0]).__name__}.")
    refs, paths = [one for one in given if isinstance(one, ImageRef)], [x for x in given if not isinstance(x, ImageRef)]
    refs += find_images(paths, [reading.mask]) if paths else []
    replaced = [ref for ref in refs if ref.path.resolve() == output.resolve()]
    if replaced and not read_plane(output, replaced[0].page).written_by_nital:
        raise NitalError(f"{output} is one of the input images. Choose another name for the output.")
    refs = [ref for ref in refs if ref not in replaced]
    if len(refs) < 2:
        raise NitalError(f"Expected two or more images, found {len(refs)}.")
    return refs


def _store_frame(directory: Path, reading: ReadOptions, item: tuple[int, ImageRef]) -> Frame | str:
    """The frame, or why it cannot be read."""
    path, ref = directory / f"{item[0]}.raw", item[1]
    try:
        plane = read_plane(ref.path, ref.page)
        image = convert_plane(ref, plane, reading)
    except NitalError as error:
        return str(error).removeprefix(f"{ref.id}: ")
    rows, columns = image.shape[0] - (0 if reading.keep_bars else image.info_bar_rows), image.shape[1]
    if min(rows, columns) < MIN_SIDE_PX or rows * columns > MOSAIC_PIXELS:
        return f"expected {MIN_SIDE_PX} pixels a side to {MOSAIC_PIXELS // 10**6} Mpx, found {columns} x {rows}."
    image.pixels[:rows].tofile(path)
    if has_mask := image.valid is not None and not image.valid[:rows].all():
        image.valid[:rows].tofile(_get_mask_path(path))
    return Frame(
        ref.id,
        path,
        (rows, columns),
        image.pixels.dtype,
        image.is_colour,
        has_mask,
        image.pixel_size_um,
        plane.calibration.stage_position_um,
        image.simulated,
        image.warnings,
    )


def _get_mask_path(path: Path) -> Path:
    return path.with_suffix(".valid")


def _iter_mismatches(found: FrameSet) -> Iterator[tuple[str, str]]:
    dtype, size_um = Counter(frame.dtype for frame in found.frames).most_common(1)[0][0], found.pixel_size_um or 0
    for frame in found.frames:
        if frame.dtype != dtype:
            yield frame.id, f"its samples are {frame.dtype}, and those of the others {dtype}."
        elif frame.pixel_size_um and not math.isclose(frame.pixel_size_um, size_um, rel_tol=CONFLICT_TOLERANCE):
            yield (
                frame.id,
                f"its scale is {frame.pixel_size_um:.4g} µm per pixel, and that of the others {size_um:.4g}.",
            )


def convert_samples(values: np.ndarray, dtype: np.dtype, is_covered: np.ndarray | None) -> np.ndarray:
    """float32 `values`, rounded to `dtype`. `is_covered` becomes an alpha channel."""
    white = 1 if dtype.kind == "f" else np.iinfo(dtype).max
    if dtype.kind != "f":
        values = cv2.add(values, 0, dtype=cv2.CV_8U if dtype == np.uint8 else cv2.CV_16U)  # type: ignore[call-overload]
    return values if is_covered is None else cv2.merge([values, is_covered * dtype.type(white)])
