"""PNG, JPEG and BMP."""

from pathlib import Path

import imagecodecs
import numpy as np
from PIL import BmpImagePlugin, ExifTags, Image, JpegImagePlugin, PngImagePlugin

from nital.io.calibration.header import Calibration
from nital.io.calibration.sidecars import read_sidecar_calibration
from nital.io.formats.plane import SIMULATED_SOFTWARE, Plane, apply_orientation, check_size, locate_plane

PNG_BIT_DEPTH_OFFSET = 24


def _open_image(path: Path) -> Image.Image:
    # Not Image.open: its size guard is a process-wide setting, and nital has its own limit.
    with path.open("rb") as file:
        first = file.read(1)
    readers = {b"\x89": PngImagePlugin.PngImageFile, b"\xff": JpegImagePlugin.JpegImageFile}
    return readers.get(first, BmpImagePlugin.BmpImageFile)(path)


def count_planes(path: Path) -> int:
    with _open_image(path) as image:
        return getattr(image, "n_frames", 1)


def read_plane(path: Path, page: int) -> Plane:
    with _open_image(path) as image:
        check_size(image.height, image.width)
        locate_plane([{"frame": getattr(image, "n_frames", 1)}], page)
        image.seek(page)
        pixels, palette = _decode_image(image, path)
        # The base method reads the header only; the PNG class's own would decode the image again.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        simulated = image.info.get("Software") == SIMULATED_SOFTWARE
        gain = _get_sample_gain(path) if image.format == "PNG" and image.mode == "L" else 1
    pixels = apply_orientation(pixels, orientation)
    calibration = read_sidecar_calibration(path, pixels) or Calibration()
    return Plane(pixels, calibration, palette, simulated, written_by_nital=simulated, sample_gain=gain)


def _get_sample_gain(path: Path) -> int:
    """Decoders stretch the 2- and 4-bit samples of a grey PNG to 255."""
    with path.open("rb") as file:
        bit_depth = file.read(PNG_BIT_DEPTH_OFFSET + 1)[-1]
    return 255 // (2**bit_depth - 1)


def _decode_image(image: Image.Image, path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    if image.format == "PNG" and image.mode not in ("P", "1") and not getattr(image, "is_animated", False):
        # Faster than Pillow, which also cuts 16-bit colour to 8 bits.
        return imagecodecs.png_decode(path.read_bytes()), None
    if image.mode == "P":
        entries = Image.frombytes("P", (256, 1), bytes(range(256)))
        entries.putpalette(image.getpalette() or [])
        entries.info = dict(image.info)
        return np.asarray(image), np.asarray(entries.convert("RGBA"))[0]
    return np.asarray(image.convert("RGB") if image.mode == "CMYK" else image), None
