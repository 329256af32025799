"""For any pixel, the nearby interior pixel that it reaches without crossing an edge.

People label the middle of a patch, so a classifier is most reliable there. Self-training copies the class of that
interior pixel out to the patch's edge. A textured patch is all edges, so its interior is the point farthest from the
smooth patches; otherwise its rim would be handed to them.
"""

import cv2
import numpy as np

from nital.kernels import compile_kernel
from nital.texture.filters import blur_image

_MAX_STEP_COUNT = 16
_SMOOTH_RADIUS_PX, _EDGE_HALF_WIDTH_PX = 3, 1.5
_TEXTURED = -100
_NEIGHBOURS = ((0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1))


def compute_edge_distance(grey: np.ndarray) -> np.ndarray:
    """Distance in pixels to the nearest edge; within an edge, negative and lowest at the steepest gradient.

    Outside the smooth patches it is `_TEXTURED` less the distance to the nearest one.
    """
    smooth = blur_image(grey, 1)
    gradient = cv2.magnitude(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1))
    threshold = np.float32(max(split_otsu(gradient[::7, ::7].ravel())[0], 1e-6))
    distance = cv2.distanceTransform((gradient < threshold).view(np.uint8), cv2.DIST_L2, 5)
    core_distance = cv2.distanceTransform((distance < _SMOOTH_RADIUS_PX).view(np.uint8), cv2.DIST_L2, 5)
    is_textured = core_distance > _SMOOTH_RADIUS_PX + _EDGE_HALF_WIDTH_PX
    distance -= np.clip(gradient / threshold - 1, 0, -_TEXTURED)
    return np.where(is_textured, _TEXTURED - core_distance, distance)


@compile_kernel
def find_interior_positions(edge_distance: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Steepest ascent of `edge_distance` from (2, n) `positions`, rows and columns; descent in a texture."""
    row_count, column_count = edge_distance.shape
    interior = positions.copy()
    for index in range(positions.shape[1]):
        sign = -1 if edge_distance[positions[0, index], positions[1, index]] < _TEXTURED else 1
        for _ in range(_MAX_STEP_COUNT):
            row, column = interior[0, index], interior[1, index]
            for down, across in _NEIGHBOURS:
                y, x = min(max(row + down, 0), row_count - 1), min(max(column + across, 0), column_count - 1)
                if sign * (edge_distance[y, x] - edge_distance[interior[0, index], interior[1, index]]) > 0:
                    interior[0, index], interior[1, index] = y, x
    return interior


def split_otsu(values: np.ndarray) -> tuple[float, float]:
    """Otsu's threshold of continuous `values`, and the share of their variance that the split explains."""
    values = np.sort(values.clip(*np.quantile(values, [0.005, 0.995]))).astype(float)
    if values[0] == values[-1]:
        return float(values[0]), 0.0
    counts = np.arange(1, len(values))
    between_variances = np.cumsum(values - values.mean())[:-1] ** 2 / (counts * (len(values) - counts))
    index = between_variances.argmax()
    return float(values[index : index + 2].mean()), float(between_variances[index] / values.var())
