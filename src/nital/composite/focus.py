"""`stack_focus`."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from nital.composite.inputs import Composite, Frame, Sources, convert_samples, open_frames
from nital.io.options import ReadOptions
from nital.parallel import map_in_threads
from nital.progress import track_progress

_ALIGNMENT_SIDE_PX = 512
_MIN_CORRELATION = 0.5
# Changing blur mimics a motion of this size, in thumbnail pixels, and resampling would only soften the image.
_MIN_MOTION_PX = 0.35
_SHARPNESS_SIGMA_PX = 5
# With weights of sharpness to this power, a frame of half the contrast of the best contributes 0.4%.
_WEIGHT_EXPONENT = 4


def stack_focus(
    images: Sources,
    output: str | Path,
    *,
    pixel_size_um: float | None = None,
    reading: ReadOptions | None = None,
    overwrite: bool = False,
) -> Composite:
    """Merge a focus series of one field into one sharp, calibrated OME-TIFF.

    The frames are aligned to the middle one, whose size and scale the result has. Each pixel comes from the frames
    with the most fine detail around it. A frame that shows another field is left out and named in `failed`.

    Parameters
    ----------
    images : path or list of paths
        Files and directories, or one file with a page for each focus position.
    output : path
        The `.ome.tif` to write.
    pixel_size_um : float, optional
        The frames' scale, if they have none.
    reading : ReadOptions, optional
        The scale, crop and mask of each frame.
    overwrite : bool
        Replace `output` if it exists.

    Returns
    -------
    Composite

    Examples
    --------
    >>> import cv2, tifffile
    >>> field = nital.simulate_steel((128, 128)).pixels
    >>> tifffile.imwrite("series.tif", [cv2.blur(field, (3, 3)), field])
    >>> list(nital.stack_focus("series.tif", "sharp.ome.tif", pixel_size_um=0.5).positions)
    ['series.tif#1', 'series.tif#2']
    """
    output = Path(output)
    with open_frames(images, output, reading, pixel_size_um, overwrite) as inputs:
        rows, columns = shape = Counter(frame.shape for frame in inputs.frames).most_common(1)[0][0]
        cause = f"its size differs from the {columns} x {rows} pixels of the others."
        inputs.leave_out({frame.id: cause for frame in inputs.frames if frame.shape != shape})
        transforms = _align_frames(inputs.frames)
        cause = "it does not show the same field as the others, or is too blurred to tell."
        inputs.leave_out({frame.id: cause for frame in inputs.frames if frame.id not in transforms})
        inputs.write_image(output, _fuse_frames(inputs.frames, transforms))
    corners = {name: np.linalg.inv(transforms[name])[:2, 2].tolist() for name in (one.id for one in inputs.frames)}
    positions = {name: (x, y) for name, (x, y) in corners.items()}
    return Composite(output, columns, rows, inputs.pixel_size_um, positions, inputs.failed, inputs.warnings)


def _align_frames(frames: Sequence[Frame]) -> dict[str, np.ndarray]:
    """By id, the 3 x 3 transform from the result's pixels to the frame's. Frames of another field are absent."""
    factor = -(-max(frames[0].shape) // _ALIGNMENT_SIDE_PX)
    thumbnails = list(map_in_threads(partial(_build_thumbnail, factor), frames))
    to_thumbnail = np.array([[1, 0, (1 - factor) / 2], [0, 1, (1 - factor) / 2], [0, 0, factor]]) / factor
    best: dict[int, np.ndarray] = {}
    order = sorted(range(len(frames)), key=lambda index: abs(index - len(frames) // 2))
    for reference in order:  # the middle frame may itself be the stray one
        if reference in best or 2 * len(best) > len(frames):
            continue
        aligned = {reference: np.eye(3)}
        for index in track_progress([index for index in order if index != reference], "Aligning frames"):
            # Neighbours in the series differ least in blur.
            for neighbour in sorted(aligned, key=lambda other: abs(other - index))[:3]:
                if (step := _estimate_motion(thumbnails[neighbour], thumbnails[index])) is not None:
                    aligned[index] = step @ aligned[neighbour]
                    break
        best = max(best, aligned, key=len)
    corners = np.array([(x, y, 1) for x in (0, thumbnails[0].shape[1]) for y in (0, len(thumbnails[0]))]).T
    return {
        frames[index].id: np.linalg.inv(to_thumbnail) @ transform @ to_thumbnail
        if np.abs(transform @ corners - corners).max() > _MIN_MOTION_PX
        else np.eye(3)
        for index, transform in best.items()
    }


def _build_thumbnail(factor: int, frame: Frame) -> np.ndarray:
    """Band-passed at a scale that survives defocus."""
    grey = cv2.resize(frame.read_grey(), None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    detail = cv2.GaussianBlur(grey, (0, 0), 2) - cv2.GaussianBlur(grey, (0, 0), 12)
    if (valid := frame.read_valid()) is not None:  # a burnt-in bar does not move with the field
        is_valid = cv2.resize(valid.view(np.uint8), grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
        detail *= cv2.blur(cv2.erode(is_valid, np.ones((25, 25), np.uint8)).astype(np.float32), (13, 13))
    return detail / (detail.std() + 1e-12)


def _estimate_motion(reference: np.ndarray, moving: np.ndarray) -> np.ndarray | None:
    """The translation and magnification from `reference` to `moving`; None if they show different fields."""
    size = reference.shape[::-1]
    surface = cv2.idft(cv2.mulSpectrums(cv2.dft(moving), cv2.dft(reference), 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
    half, transform = np.array(size) // 2, np.eye(3)
    transform[:2, 2] = (cv2.minMaxLoc(surface)[3] + half) % size - half
    y, x = np.indices(reference.shape, np.float32) - half[::-1, None, None]
    with suppress(np.linalg.LinAlgError):
        for _ in range(15):
            warped = _warp_image(moving, transform, cv2.INTER_LINEAR)
            inside = (
                cv2.erode(
                    _warp_mask(np.ones(moving.shape, bool), transform), np.ones((17, 17), np.uint8), borderValue=0
                )
                > 0
            )
            inside[1::2] = inside[:, 1::2] = False
            mean = (warped + reference) / 2
            dx, dy = (cv2.Sobel(mean, -1, *order, scale=1 / 8)[inside] for order in ((1, 0), (0, 1)))
            # The last two terms absorb the change of contrast and of blur.
            terms = np.array(
                [dx, dy, dx * x[inside] + dy * y[inside], mean[inside], cv2.Laplacian(mean, -1)[inside]], float
            )
            shift_x, shift_y, zoom = np.linalg.solve(terms @ terms.T, terms @ (reference - warped)[inside])[:3]
            transform = transform @ [
                [1 + zoom, 0, shift_x - zoom * half[0]],
                [0, 1 + zoom, shift_y - zoom * half[1]],
                [0, 0, 1],
            ]
            if max(abs(shift_x), abs(shift_y), abs(zoom) * half.max()) < 0.02:
                is_same_field = (
                    inside.mean() > 1 / 10 and np.corrcoef(reference[inside], warped[inside])[0, 1] > _MIN_CORRELATION
                )
                return transform if is_same_field else None
    return None


def _warp_image(values: np.ndarray, transform: np.ndarray, interpolation: int) -> np.ndarray:
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(values, transform[:2], values.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)


def _warp_mask(mask: np.ndarray, transform: np.ndarray) -> np.ndarray:
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(mask.view(np.uint8), transform[:2], mask.shape[::-1], flags=flags)


def _fuse_frames(frames: Sequence[Frame], transforms: dict[str, np.ndarray]) -> np.ndarray:
    is_colour = any(frame.is_colour for frame in frames)

    def weigh_frame(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        values, valid = frame.read_pixels(as_colour=is_colour).astype(np.float32), frame.read_valid()
        detail = cv2.Laplacian(cv2.GaussianBlur(frame.read_grey(), (0, 0), 1), cv2.CV_32F) ** 2
        valid = np.ones(frame.shape, bool) if valid is None else valid
        detail[cv2.erode(valid.view(np.uint8), np.ones((9, 9), np.uint8)) == 0] = 0
        sharpness = cv2.GaussianBlur(detail, (0, 0), _SHARPNESS_SIGMA_PX)
        if not np.array_equal(transform := transforms[frame.id], np.eye(3)):
            values, valid = _warp_image(values, transform, cv2.INTER_LANCZOS4), _warp_mask(valid, transform)
            sharpness = _warp_image(sharpness, transform, cv2.INTER_LINEAR)
        return values, (sharpness + np.float64(1e-20)) ** _WEIGHT_EXPONENT * valid

    result = np.zeros((*frames[0].shape, 3 if is_colour else 1), np.float32)
    total_weight = np.zeros(frames[0].shape)
    for values, weight in track_progress(map_in_threads(weigh_frame, frames), "Merging frames", len(frames)):
        total_weight += weight
        share = (weight / np.maximum(total_weight, np.finfo(float).tiny)).astype(np.float32)
        result += share[..., None] * (np.atleast_3d(values) - result)
    is_covered = total_weight > 0
    return convert_samples(
        result if is_colour else result[..., 0], frames[0].dtype, None if is_covered.all() else is_covered
    )
