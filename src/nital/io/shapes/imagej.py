"""ImageJ's `.roi` and `RoiSet.zip`."""

import logging
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from nital.errors import NitalError
from nital.io.atomic import atomic_path
from nital.io.shapes.shape import Shape, ShapeFile, ShapeKind, build_rectangle, trace_rings
from nital.limits import MAX_TABLE_BYTES

_OPEN_KINDS: dict[ROI_TYPE, ShapeKind] = {
    ROI_TYPE.POINT: "point",
    ROI_TYPE.LINE: "line",
    ROI_TYPE.POLYLINE: "path",
    ROI_TYPE.FREELINE: "path",
    ROI_TYPE.ANGLE: "angle",
}
_MOVE_TO, _LINE_TO, _CLOSE = 0, 1, 4  # the segment types of a composite ROI
_MAX_INTEGER_COORDINATE = 60_535

logging.getLogger("roifile").addHandler(logging.NullHandler())


def read_shape_file(path: Path) -> ShapeFile:
    if not zipfile.is_zipfile(path):
        return ShapeFile((_convert_roi(ImagejRoi.frombytes(path.read_bytes()), path.stem),))
    with zipfile.ZipFile(path) as archive:
        # macOS adds a hidden "._NAME.roi" for each member.
        members = [one for one in archive.infolist() if Path(one.filename).match("[!.]*.roi", case_sensitive=False)]
        if sum(member.file_size for member in members) > MAX_TABLE_BYTES:
            raise NitalError(f"its ROIs are above the limit of {MAX_TABLE_BYTES // 2**20} MiB.")
        return ShapeFile(
            tuple(_convert_roi(ImagejRoi.frombytes(archive.read(one)), Path(one.filename).stem) for one in members)
        )


def _convert_roi(roi: ImagejRoi, default_name: str) -> Shape:
    position = roi.position or max(roi.z_position, roi.t_position)
    rings = [np.asarray(ring, float) for ring in roi.coordinates(multi=True)]
    shape = Shape("polygon", roi.name or default_name, rings[0], page=position - 1 if position else None)
    if kind := _OPEN_KINDS.get(roi.roitype):
        # ImageJ puts whole coordinates of lines and points at pixel centres, and those of areas at pixel corners.
        kind = "arrow" if roi.subtype == ROI_SUBTYPE.ARROW else kind
        return replace(shape, kind=kind, points=rings[0] + 0.5, width_px=roi.float_stroke_width or roi.stroke_width)
    if roi.subtype == ROI_SUBTYPE.TEXT:
        return replace(shape, kind="text", points=np.array([[roi.left, roi.top]], float), text=roi.text.strip())
    if roi.subtype == ROI_SUBTYPE.ELLIPSE:
        centre, axis = np.array([roi.x1 + roi.x2, roi.y1 + roi.y2]) / 2, np.array([roi.x2 - roi.x1, roi.y2 - roi.y1])
        normal = np.array([-axis[1], axis[0]]) / np.hypot(*axis)
        minor_axis = normal * np.ptp(rings[0] @ normal)
        return replace(shape, kind="ellipse", points=centre + np.array([(0, 0), axis, minor_axis]) / 2)
    if roi.composite or roi.roitype not in (ROI_TYPE.OVAL, ROI_TYPE.RECT):
        return replace(shape, other_rings=tuple(rings[1:]))
    start, end = np.array([(roi.left, roi.top), (roi.right, roi.bottom)], float)
    if roi.subpixelrect:
        start, end = np.cumsum([(roi.xd, roi.yd), (roi.widthd, roi.heightd)], axis=0)
    if roi.roitype == ROI_TYPE.RECT:
        return replace(shape, points=build_rectangle(start, end))
    return replace(shape, kind="ellipse", points=(start + end + np.vstack([(0, 0), np.diag(end - start)])) / 2)


def write_rois(path: str | Path, labels: np.ndarray) -> int:
    """Write the objects of a label image as an ImageJ `RoiSet.zip`, and return their count.

    Each ROI follows the pixel edges, holes included, so ImageJ measures the same area. It is named after its label
    value; further connected parts with that value are named `3-2`, `3-3` and so on.

    Parameters
    ----------
    path : path
    labels : (rows, columns) array of int
        0 is background.

    Examples
    --------
    >>> import numpy as np
    >>> nital.write_rois("RoiSet.zip", np.array([[1, 0, 2]]))
    2
    """
    if labels.ndim != 2 or labels.dtype.kind not in "biu":
        raise NitalError(f"labels: expected a 2-D array of whole numbers, found {labels.dtype} {labels.shape}.")
    if max(labels.shape) > _MAX_INTEGER_COORDINATE:
        raise NitalError(
            f"ImageJ ROIs reach {_MAX_INTEGER_COORDINATE:,} pixels, found a side of {max(labels.shape):,}."
        )
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for roi in _iter_object_rois(labels):
            archive.writestr(zipfile.ZipInfo(f"{roi.name}.roi"), roi.tobytes())
        return len(archive.filelist)


def _iter_object_rois(labels: np.ndarray) -> Iterator[ImagejRoi]:
    from scipy.ndimage import find_objects

    for value, window in enumerate(find_objects(labels.astype(np.int32, copy=False)), 1):
        if window is None:
            continue
        _, parts, statistics, _ = cv2.connectedComponentsWithStats((labels[window] == value).view(np.uint8))
        for number, (left, top, width, height, _) in enumerate(statistics[1:].tolist(), 1):
            origin = window[1].start + left, window[0].start + top
            rings = [ring + origin for ring in trace_rings(parts[top : top + height, left : left + width] == number)]
            roi = ImagejRoi(name=f"{value}-{number}" if number > 1 else str(value), left=origin[0], top=origin[1])
            roi.right, roi.bottom = roi.left + width, roi.top + height
            if len(rings) == 1:
                roi.roitype, roi.n_coordinates = ROI_TYPE.TRACED, len(rings[0])
                roi.integer_coordinates = rings[0] - origin
            else:
                segments = [np.c_[[_MOVE_TO] + [_LINE_TO] * (len(ring) - 1), ring] for ring in rings]
                roi.multi_coordinates = np.concatenate([np.append(one, _CLOSE) for one in segments], dtype=np.float32)
                roi.roitype, roi.shape_roi_size = ROI_TYPE.RECT, len(roi.multi_coordinates)
            yield roi
