"""What the hybrid method knows about each pixel, each family held at the coarsest grid that serves it.

Stored models depend on every number here. A change needs a new `FEATURE_VERSION`, with the earlier ones kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from nital.image.micrograph import Micrograph, to_rgb
from nital.image.tiles import Window
from nital.kernels import compile_kernel
from nital.networks.inputs import build_input_tensor, pad_to_stride
from nital.networks.runtime import Network
from nital.networks.shipped import DESCRIPTOR_SIZE, read_shipped_graph
from nital.segmentation.lighting import (
    BLACK_LEVEL,
    flatten_illumination,
    interpolate_blocks,
    measure_surroundings,
    mirror_excluded,
)
from nital.texture.filters import (
    PER_SCALE,
    blur_image,
    compute_orientation_maps,
    compute_scale_space,
    downsample_blocks,
)
from nital.texture.local_glcm import compute_cell_texture_maps

FEATURE_VERSION = 2
MARGIN_PX = 64
STRIDES = (1, 4, 8)

_FINE_SIGMAS_PX = (0.7, 1.4, 2.8)
_COARSE_SIGMAS_CELLS = (1.4, 2.8, 5.6)
_ORIENTATION_SIGMAS_CELLS = (0.7, 2, 5)
_GLCM_WINDOWS_CELLS = (3, 5, 15)
_GLCM_FEATURES = ("contrast", "energy", "entropy", "homogeneity", "correlation", "cluster_shade", "variance")
_POOLED_COUNT = 48
_WIDE_SIGMA_BLOCKS = 20


@dataclass(frozen=True, eq=False)
class FeatureStack:
    """(features, rows, columns) at each of `STRIDES`."""

    grids: tuple[np.ndarray, np.ndarray, np.ndarray]

    def get_grey(self, shape: tuple[int, int]) -> np.ndarray:
        """The flattened, lightly smoothed image, without the padding beyond `shape`."""
        return self.grids[0][0, : shape[0], : shape[1]]

    def sample(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(points, features), interpolated from the coarse grids."""
        parts = [self.grids[0][:, rows, columns]]
        for stride, grid in zip(STRIDES[1:], self.grids[1:], strict=True):
            y, x = (
                ((positions + 0.5) / stride - 0.5).clip(0, length - 1).astype(np.float32)
                for positions, length in zip((rows, columns), grid.shape[1:], strict=True)
            )
            parts.append(np.empty((len(grid), len(rows)), np.float32))
            _interpolate_planes(grid, y, x, parts[-1])
        return np.concatenate(parts).T


@dataclass(frozen=True, eq=False)
class HybridFeatures:
    """`contrast` is typical of the training images, and `colour` says whether any of them had colour."""

    encoder: Network
    contrast: float
    colour: bool
    version: int = FEATURE_VERSION

    @staticmethod
    def suiting(contrasts: Sequence[float], colour: bool) -> HybridFeatures:
        """With the shipped encoder, for images of these typical contrasts."""
        return HybridFeatures(Network(read_shipped_graph("encoder-8bit")), float(np.median(contrasts)), colour)

    @property
    def families(self) -> list[dict[str, int]]:
        """For each grid, how many features each family has there, in order."""
        fine_v2 = {"grey": 2, "fine variance": 1, "median grey": 1} if self.version > 1 else {}
        return [
            {"fine filters": PER_SCALE * len(_FINE_SIGMAS_PX), **fine_v2, "colour": 4 * self.colour},
            {
                "coarse filters": PER_SCALE * len(_COARSE_SIGMAS_CELLS) + 2 * len(_ORIENTATION_SIGMAS_CELLS),
                "GLCM": len(_GLCM_WINDOWS_CELLS) * len(_GLCM_FEATURES),
                "brightness": 1,
                "surroundings": 2 * (self.version > 1),
            },
            {"encoder": DESCRIPTOR_SIZE, "pooled encoder": _POOLED_COUNT},
        ]

    @property
    def family_of(self) -> np.ndarray:
        return np.array([name for grid in self.families for name, count in grid.items() for _ in range(count)])

    def survey(self, image: Micrograph) -> np.ndarray:
        return measure_surroundings(image, wide_sigma_blocks=_WIDE_SIGMA_BLOCKS if self.version > 1 else None)

    def compute(self, part: Micrograph, window: Window, survey: np.ndarray) -> FeatureStack:
        """`part` is that window of an image, and `survey` is of the whole image."""
        part = mirror_excluded(part)
        grey = part.to_grey()
        flat = flatten_illumination(grey, survey, window, self.contrast)
        fine = np.empty((sum(self.families[0].values()), *flat.shape), np.float32)
        compute_scale_space(flat, _FINE_SIGMAS_PX, fine)
        if self.version > 1:
            _compute_grey_planes(
                grey, flat, interpolate_blocks(survey[2], window), fine[PER_SCALE * len(_FINE_SIGMAS_PX) :]
            )
        if self.colour:
            red, green, blue = cv2.split(pad_to_stride(to_rgb(part.to_float())))
            luminance = (red + green + blue) / 3 + 0.05
            for planes, tint in ((fine[-4:-2], (red - green) / luminance), (fine[-2:], (blue - green) / luminance)):
                blur_image(blur_image(tint, 0.5, planes[0]), 2, planes[1])
        levels = cv2.convertScaleAbs(cv2.max(flat, -2.56), alpha=50, beta=128)
        quarter = [
            compute_scale_space(downsample_blocks(flat, 4), _COARSE_SIGMAS_CELLS),
            compute_orientation_maps(flat, 4, _ORIENTATION_SIGMAS_CELLS),
            compute_cell_texture_maps(levels, _GLCM_WINDOWS_CELLS, _GLCM_FEATURES),
            np.log(interpolate_blocks(survey[0], window, 4))[None],
        ]
        if self.version > 1:
            contrast, level = (interpolate_blocks(blocks, window, 4) for blocks in (survey[1], survey[0] / survey[2]))
            quarter.append(np.log([contrast, level]))
        descriptor = self.encoder.run(
            "descriptor", build_input_tensor(flat), (DESCRIPTOR_SIZE, *downsample_blocks(levels, 8).shape)
        )
        pooled = [blur_image(plane, 2.5) for plane in descriptor[:_POOLED_COUNT]]
        return FeatureStack((fine, np.concatenate(quarter), np.concatenate([descriptor, pooled])))


@compile_kernel
def _interpolate_planes(planes: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for index, plane in enumerate(planes):
        for point in range(len(rows)):
            top, left = int(rows[point]), int(columns[point])
            bottom, right = min(top + 1, plane.shape[0] - 1), min(left + 1, plane.shape[1] - 1)
            upper = plane[top, left] + (columns[point] - left) * (plane[top, right] - plane[top, left])
            lower = plane[bottom, left] + (columns[point] - left) * (plane[bottom, right] - plane[bottom, left])
            out[index, point] = upper + (rows[point] - top) * (lower - upper)


def _compute_grey_planes(grey: np.ndarray, flat: np.ndarray, wide_mean: np.ndarray, out: np.ndarray) -> None:
    """Grey relative to a mean so wide that no particle affects it: at two scales, and as an edge-preserving median.

    The third plane is the log variance of the finest detail.
    """
    relative = blur_image((pad_to_stride(grey) + BLACK_LEVEL) / wide_mean, 0.8, out[0])
    blur_image(relative, 2.2, out[1])
    detail = flat - blur_image(flat, 1.2)
    np.log(blur_image(detail * detail, 1.5) + np.float32(1e-3), out=out[2])
    cv2.medianBlur(relative, 5, out[3])
