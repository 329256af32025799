"""What training any kind of model asks of its images."""

from collections.abc import Callable, Sequence
from functools import cache

from nital.image.micrograph import Micrograph
from nital.io.depth import Depth
from nital.io.reading import get_depth


def make_common_depth_reader[Source](
    sources: Sequence[Source], read: Callable[[Source, Depth | None], Micrograph]
) -> Callable[[Source], Micrograph]:
    """A reader that gives the images one white level. Alone, a dim 12-bit image would pass for a bright 10-bit one."""

    @cache
    def get_max_depth(dtype: str) -> Depth:
        depths = (get_depth(read(source, None)) for source in sources)
        return max((depth for depth in depths if depth.dtype == dtype), key=lambda depth: depth.white_level)

    def read_at_common_depth(source: Source) -> Micrograph:
        image = read(source, None)
        depth = get_depth(image)
        return (
            image
            if depth.dtype == "uint8" or depth == get_max_depth(depth.dtype)
            else read(source, get_max_depth(depth.dtype))
        )

    return read_at_common_depth
