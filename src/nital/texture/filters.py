"""Smoothed brightness, edges and ridges at several scales."""

from collections.abc import Sequence

import cv2
import numpy as np

from nital.kernels import compile_vector_kernel

PER_SCALE = 4


def compute_scale_space(image: np.ndarray, sigmas: Sequence[float], out: np.ndarray | None = None) -> np.ndarray:
    """(4 * scales, rows, columns): for each rising sigma the Gaussian, its gradient size and Hessian eigenvalues.

    Derivatives are scaled by sigma, and none changes when the image is turned or mirrored.
    """
    out = np.empty((PER_SCALE * len(sigmas), *image.shape), np.float32) if out is None else out
    previous_sigma = 0.0
    for index, sigma in enumerate(sigmas):
        step = np.sqrt(sigma**2 - previous_sigma**2)
        planes = out[PER_SCALE * index : PER_SCALE * (index + 1)]
        image, previous_sigma = blur_image(image, step, planes[0]), sigma
        _compute_derivatives(cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REFLECT), np.float32(sigma), planes)
    return out


def blur_image(image: np.ndarray, sigma: float, out: np.ndarray | None = None) -> np.ndarray:
    side = 2 * round(3 * sigma) + 1
    return cv2.GaussianBlur(image, (side, side), sigma, out, borderType=cv2.BORDER_REFLECT)


def downsample_blocks(image: np.ndarray, factor: int) -> np.ndarray:
    """Means of square blocks, of an image whose sides are multiples of `factor`."""
    return cv2.resize(image, (image.shape[1] // factor, image.shape[0] // factor), interpolation=cv2.INTER_AREA)


def compute_orientation_maps(image: np.ndarray, stride: int, sigmas: Sequence[float]) -> np.ndarray:
    """The log energy and the coherence of the structure tensor, per `stride` pixels, pooled over `sigmas` of those."""
    down, across = (cv2.Sobel(image, -1, 1 - axis, axis, scale=1 / 8, borderType=cv2.BORDER_REFLECT) for axis in (1, 0))
    products = [downsample_blocks(product, stride) for product in (down * down, across * across, down * across)]
    maps = []
    for sigma in sigmas:
        down2, across2, mixed = (blur_image(product, sigma) for product in products)
        energy = down2 + across2 + 1e-4
        maps += [np.log(energy), np.sqrt((down2 - across2) ** 2 + 4 * mixed**2) / energy]
    return np.stack(maps)


@compile_vector_kernel
def _compute_derivatives(padded: np.ndarray, sigma: np.float32, planes: np.ndarray) -> None:
    half, quarter = np.float32(0.5), np.float32(0.25)
    for y in range(planes.shape[1]):
        above, current, below = padded[y], padded[y + 1], padded[y + 2]
        gradient, larger, smaller = planes[1, y], planes[2, y], planes[3, y]
        for x in range(planes.shape[2]):
            down, across = below[x + 1] - above[x + 1], current[x + 2] - current[x]
            gradient[x] = np.sqrt(np.sqrt(down * down + across * across) * half * sigma)
        for x in range(planes.shape[2]):
            yy = above[x + 1] + below[x + 1] - current[x + 1] - current[x + 1]
            xx = current[x] + current[x + 2] - current[x + 1] - current[x + 1]
            xy = (above[x] + below[x + 2] - above[x + 2] - below[x]) * quarter
            half_gap = np.sqrt(quarter * (yy - xx) * (yy - xx) + xy * xy)
            larger[x] = (half * (yy + xx) + half_gap) * sigma * sigma
            smaller[x] = (half * (yy + xx) - half_gap) * sigma * sigma
