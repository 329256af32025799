"""What nital makes of a file, for `nital info`."""

from pathlib import Path
from typing import Any

from nital.image.lazy import iter_block_windows
from nital.io.discovery import find_images
from nital.io.formats.detect import detect_format
from nital.io.options import ReadOptions
from nital.io.reading import read_micrograph


def describe_image(path: str | Path, options: ReadOptions | None = None) -> dict[str, Any]:
    """Plain values, ready for JSON. Of a file's several images it describes the first, and `images` names them all."""
    refs = find_images(path, [options.mask] if options else [])
    image = read_micrograph(refs[0], options)
    height, width = image.shape
    kept = width * height
    if image.valid is not None:
        kept = sum(int(image.valid[window].sum()) for window in iter_block_windows(image.valid))
    return {
        "image": image.id,
        "format": detect_format(refs[0].path),
        "width": width,
        "height": height,
        "channels": 3 if image.is_colour else 1,
        "dtype": image.pixels.dtype.name,
        "white_level": image.white_level,
        "pixel_size_um": image.pixel_size_um,
        "scale_source": image.scale_source,
        "info_bar_rows": image.info_bar_rows,
        "scale_bar_px": image.scale_bar_px,
        "excluded_percent": 100 - 100 * kept / (width * height),
        "simulated": image.simulated,
        "images": [ref.id for ref in refs],
        "warnings": list(image.warnings),
    }
