"""The files that are written for one image."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np

from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, get_window_shape
from nital.io.atomic import atomic_path, write_bytes
from nital.io.writing import encode_picture, write_labels, write_map, write_picture
from nital.measure.bands import Labels
from nital.measure.details import Variation
from nital.report.footer import Legend, add_footer
from nital.report.overlay import MAX_SIDE_PX, Overlay, get_line_width_px, get_preview_step
from nital.report.palette import EXCLUDED, build_label_palette
from nital.report.plots import draw_heat_map
from nital.results.record import get_private_path
from nital.results.schema import ImageResult
from nital.runs.corrections import Segmentation
from nital.runs.definition import DrawPicture, Measurement

type Files = dict[str, tuple[str, Callable[[Path], None]]]

MOSAIC_OVERLAY_STEP = 2  # at full size, compressing the overlay would take a third as long as finding the labels
PREVIEW_SIDE_PX = 900


def list_field_files(
    name: str, image: Micrograph, segmentation: Segmentation, measurement: Measurement, result: ImageResult
) -> Files:
    """By role, each file's path in the output directory and its writer. A mosaic's "overlay" must be written last."""
    files: Files = {}
    for role, array in {"labels": segmentation.labels, **segmentation.maps}.items():
        files[role] = f"{role}/{name}.tif", partial(_write_array, role, array, result)
    for role, picture in segmentation.pictures.items():
        files[role] = f"{role}/{name}.png", partial(write_picture, array=picture)
    for index, variation in enumerate(result.variation, 1):
        files[f"variation/{index}"] = f"variation/{index}/{name}.png", partial(_write_variation, variation, result)
    if image.scale_bar_cutout is not None:
        files["scale bar"] = f"scale-bars/{name}.jpg", partial(write_picture, array=image.scale_bar_cutout)
    if measurement.objects:
        files["objects"] = get_private_path(result.image, ".npy"), partial(_write_objects, measurement.objects)

    overlay, step = measurement.overlay, get_preview_step(image.shape)
    encode_crop = cache(partial(_encode_crop, overlay, image, result))  # roles often share a window
    for role, window in measurement.crops.items():
        files[role] = f"{role}/{name}.jpg", partial(_write_crop, encode_crop, window)
    if isinstance(image.pixels, LazyArray):
        files["overlay pyramid"] = f"overlays/{name}.tif", partial(_write_overlay_pyramid, overlay, image)
        files["overlay"] = f"overlays/{name}.jpg", partial(_write_pyramid_preview, overlay.legend, result)
        return files
    painted = overlay.paint(image, step=step, line_px=get_line_width_px(image.shape))
    files["overlay"] = f"overlays/{name}.jpg", partial(_write_with_footer, painted, overlay.legend, step, result)
    for role, draw in measurement.pictures.items():
        files[role] = f"{role}/{name}.jpg", partial(_write_drawn, draw, painted, step, result)
    return files


def render_preview(image: Micrograph, measurement: Measurement, result: ImageResult) -> bytes | None:
    """A small JPEG of the overlay, for a run that writes no files. A mosaic has none."""
    if isinstance(image.pixels, LazyArray):
        return None
    step = -(-max(image.shape) // PREVIEW_SIDE_PX)
    painted = measurement.overlay.paint(image, step=step)
    return encode_picture(_add_result_footer(painted, measurement.overlay.legend, step, result), ".jpg")


def _write_array(role: str, array: Labels, result: ImageResult, path: Path) -> None:
    is_phases = role == "phases" or (role == "labels" and result.phases is not None)
    palette = build_label_palette(len(result.fractions_percent or ())) if is_phases else None
    if isinstance(array, LazyArray):
        from nital.io.pyramid import write_pyramid

        write_pyramid(path, array, result.pixel_size_um, palette, simulated=result.simulated)
    elif role in ("labels", "phases"):
        write_labels(path, array, result.pixel_size_um, palette, simulated=result.simulated)
    else:
        write_map(path, array, result.pixel_size_um)


def _write_objects(columns: Mapping[str, np.ndarray], path: Path) -> None:
    with atomic_path(path) as temporary:
        np.save(temporary, np.rec.fromarrays(list(columns.values()), names=list(columns)), allow_pickle=False)


def _write_variation(variation: Variation, result: ImageResult, path: Path) -> None:
    write_picture(path, draw_heat_map(variation, result.pixel_size_um, result.simulated))


def _add_result_footer(picture: np.ndarray, legend: Legend, step: float, result: ImageResult) -> np.ndarray:
    legend = [*legend, *[("excluded", EXCLUDED)] * bool(result.excluded_percent)]
    note = " ".join(["NOT MEASURED"] * bool(result.cause) + ["SIMULATED"] * result.simulated)
    return add_footer(picture, legend, result.pixel_size_um, note, step)


def _write_with_footer(picture: np.ndarray, legend: Legend, step: float, result: ImageResult, path: Path) -> None:
    write_picture(path, _add_result_footer(picture, legend, step, result))


def _encode_crop(overlay: Overlay, image: Micrograph, result: ImageResult, window: Window) -> bytes:
    step = get_preview_step(get_window_shape(window))
    return encode_picture(_add_result_footer(overlay.paint(image, window, step), overlay.legend, step, result), ".jpg")


def _write_crop(encode: Callable[[Window], bytes], window: Window, path: Path) -> None:
    write_bytes(path, encode(window))


def _write_drawn(draw: DrawPicture, painted: np.ndarray, step: int, result: ImageResult, path: Path) -> None:
    _write_with_footer(*draw(painted, step), result, path)


def _write_overlay_pyramid(overlay: Overlay, image: Micrograph, path: Path) -> None:
    from nital.io.pyramid import write_pyramid

    step = MOSAIC_OVERLAY_STEP

    def paint_window(window: Window) -> np.ndarray:
        rows, columns = (slice(step * part.start, step * part.stop) for part in window)
        return overlay.paint(image, (rows, columns), step)

    shape = *(-(-length // step) for length in image.shape), 3
    write_pyramid(
        path, LazyArray(shape, np.dtype(np.uint8), paint_window), image.pixel_size_um and step * image.pixel_size_um
    )


def _write_pyramid_preview(legend: Legend, result: ImageResult, path: Path) -> None:
    """From the pyramid that has just been written beside it."""
    import tifffile

    with tifffile.TiffFile(path.with_suffix(".tif")) as pyramid:
        picture = next(level for level in pyramid.series[0].levels if max(level.shape) <= MAX_SIDE_PX).asarray()
    _write_with_footer(picture, legend, result.width / picture.shape[1], result, path)
