"""Writing label images, maps and pictures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import imagecodecs
import numpy as np

from nital.errors import NitalError
from nital.io.atomic import atomic_path, write_bytes
from nital.io.formats.plane import SIMULATED_SOFTWARE, SOFTWARE

type Palette = Sequence[Sequence[int]] | np.ndarray
JPEG_QUALITY = 90
_STRIP_ROWS = 128


def get_label_dtype(max_label: int) -> np.dtype:
    return np.dtype(np.uint8 if max_label < 2**8 else np.uint16 if max_label < 2**16 else np.uint32)


def build_palette_tags(palette: Palette | None, dtype: np.dtype) -> dict[str, Any]:
    """Arguments for tifffile. `palette[n]` is the 8-bit RGB of label n, from 0."""
    if palette is None or dtype != np.uint8:
        return {"photometric": "minisblack"}
    colours = np.zeros((256, 3), np.uint16)
    colours[: len(palette)] = np.asarray(palette)[:256]
    return {"photometric": "palette", "colormap": colours.T * np.uint16(257)}


def write_labels(
    path: str | Path,
    labels: np.ndarray,
    pixel_size_um: float | None = None,
    palette: Palette | None = None,
    simulated: bool = False,
) -> None:
    """A compressed TIFF of the smallest type that fits, which ImageJ opens with its scale.

    Parameters
    ----------
    path : path
    labels : (rows, columns) array of int
    pixel_size_um : float, optional
        The scale, in µm per pixel.
    palette : (n, 3) array of uint8, optional
        The RGB of each label from 0.
    simulated : bool
        Marks the labels of a simulated image.

    Examples
    --------
    >>> nital.write_labels("labels.tif", np.array([[1, 2]]), pixel_size_um=0.5)
    >>> nital.read_labels("labels.tif").tolist()
    [[1, 2]]
    """
    stored = labels.astype(get_label_dtype(int(labels.max(initial=0))), copy=False)
    software = SIMULATED_SOFTWARE if simulated else SOFTWARE
    _write_tiff(path, stored, pixel_size_um, build_palette_tags(palette, stored.dtype) | {"software": software})


def write_map(path: str | Path, array: np.ndarray, pixel_size_um: float | None = None) -> None:
    """A map such as uncertainty. (rows, columns, classes) is written as one page per class."""
    stored = array.astype({"f": np.float32, "b": np.uint8}.get(array.dtype.kind, array.dtype), copy=False)
    pages = np.moveaxis(stored, 2, 0) if stored.ndim == 3 else stored
    _write_tiff(path, pages, pixel_size_um, {"photometric": "minisblack", "software": SOFTWARE})


def _write_tiff(path: str | Path, array: np.ndarray, pixel_size_um: float | None, tags: dict[str, Any]) -> None:
    import tifffile

    from nital.io.calibration.imagej import build_scale_tags

    tags = tags | build_scale_tags(pixel_size_um, page_count=len(array) if array.ndim == 3 else 1)
    # zlib-ng is several times as fast on labels as the encoder that tifffile would choose.
    strips = (
        bytes(imagecodecs.zlibng_encode(np.ascontiguousarray(page[top : top + _STRIP_ROWS]), level=2))
        for page in array.reshape(-1, *array.shape[-2:])
        for top in range(0, len(page), _STRIP_ROWS)
    )
    tags |= {"shape": array.shape, "dtype": array.dtype, "compression": "zlib", "rowsperstrip": _STRIP_ROWS}
    with atomic_path(path) as temporary:
        tifffile.imwrite(temporary, strips, **tags)


def encode_picture(array: np.ndarray, suffix: str) -> bytes:
    """uint8 grey, RGB or RGBA as the bytes of a ".png" or ".jpg" file."""
    suffix = "." + suffix.lower().lstrip(".")
    if array.ndim == 3:
        array = cv2.cvtColor(array, cv2.COLOR_RGB2BGR if array.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    settings = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if suffix in (".jpg", ".jpeg") else []
    succeeded, data = cv2.imencode(suffix, array, settings)
    if not succeeded:
        raise NitalError(f"A picture of {array.shape[1]} x {array.shape[0]} pixels cannot be saved as {suffix}.")
    return data.tobytes()


def write_picture(path: str | Path, array: np.ndarray) -> None:
    write_bytes(path, encode_picture(array, Path(path).suffix))
