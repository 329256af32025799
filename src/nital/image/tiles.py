"""Windows of a frame, and cutting it into tiles with margins."""

from collections.abc import Iterable
from dataclasses import dataclass

type Window = tuple[slice, slice]


@dataclass(frozen=True)
class Tile:
    """`core` is the part a tile answers for and `outer` adds its margin; both are in frame coordinates."""

    core: Window
    outer: Window

    @property
    def inner(self) -> Window:
        """The core, relative to `outer`."""
        return intersect_window(self.outer, self.core)


def add_margin(core: Window, margin: int, shape: tuple[int, ...]) -> Tile:
    rows, columns = (
        slice(max(0, part.start - margin), min(length, part.stop + margin))
        for part, length in zip(core, shape[:2], strict=True)
    )
    return Tile(core, (rows, columns))


def split_tiles(shape: tuple[int, ...], size: int, margin: int = 0, align: int = 1) -> list[Tile]:
    """Near-equal tiles of about `size` or less, row by row, starting on multiples of `align`."""

    def split_axis(length: int) -> list[slice]:
        count = -(-length // size)
        step = -(-length // (count * align)) * align
        return [slice(start, min(start + step, length)) for start in range(0, length, step)]

    return [
        add_margin((rows, columns), margin, shape) for rows in split_axis(shape[0]) for columns in split_axis(shape[1])
    ]


def intersect_window(window: Window, other: Window) -> Window:
    """The part of `other` inside `window`, relative to `window`; empty where they do not meet."""
    rows, columns = (
        slice(max(0, part.start - frame.start), max(0, min(part.stop, frame.stop) - frame.start))
        for frame, part in zip(window, other, strict=True)
    )
    return rows, columns


def get_window_shape(window: Window) -> tuple[int, int]:
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def get_full_window(shape: tuple[int, ...]) -> Window:
    return slice(0, shape[0]), slice(0, shape[1])


def get_centre_window(shape: tuple[int, ...], side: int) -> Window:
    """A square about the centre, cut off at the frame."""
    rows, columns = (slice(length // 2, length // 2) for length in shape[:2])
    return add_margin((rows, columns), side // 2, shape).outer


def place_square_window(corner: Iterable[float], side: int, shape: tuple[int, int]) -> Window:
    """A square with that top-left (row, column), shifted into the frame. It overhangs a frame shorter than `side`."""
    top, left = (int(max(min(start, length - side), 0)) for start, length in zip(corner, shape, strict=True))
    return slice(top, top + side), slice(left, left + side)
