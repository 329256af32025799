"""The hybrid classifier's training data: features of labelled and of random pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import cv2
import numpy as np

SPARSE_SITE_COUNT = 30  # in the median class
_MAX_BRUSH_RADIUS_PX = 12
_SITE_PX = 32


@dataclass(frozen=True, eq=False)
class PixelTable:
    """`features` is (views, pixels, features), and view 0 is the image as it is.

    `interior_features` is (pixels, features) in view 0, at each pixel's interior pixel. `images` identifies its image.
    """

    features: np.ndarray
    interior_features: np.ndarray
    images: np.ndarray

    def __len__(self) -> int:
        return len(self.images)

    def select[Table: PixelTable](self: Table, rows: np.ndarray | slice) -> Table:
        columns = {name: values[rows] for name, values in vars(self).items() if name != "features"}
        return type(self)(features=self.features[:, rows], **columns)

    def subsample[Table: PixelTable](self: Table, max_count: int) -> Table:
        return self.select(np.s_[:: 1 + len(self) // max_count])

    @classmethod
    def concatenate[Table: PixelTable](cls: type[Table], tables: Sequence[Table]) -> Table:
        names = [field.name for field in fields(cls)]
        return cls(
            *(np.concatenate([vars(table)[name] for table in tables], int(name == "features")) for name in names)
        )


@dataclass(frozen=True, eq=False)
class LabelledTable(PixelTable):
    """`classes` count from 0. See `compute_label_weights` and `compute_site_ids` for `weights` and `sites`."""

    classes: np.ndarray
    weights: np.ndarray
    sites: np.ndarray

    @property
    def is_brushed(self) -> bool:
        """Whether the labels are mostly strokes, not points or masks."""
        return bool(np.mean(self.weights < 0.5) > 0.25)

    def group_sites(self) -> tuple[np.ndarray, np.ndarray]:
        """For each site of one class in one image, the row of its first pixel; and for each pixel, its site's index.

        A site is a roughly independent label: a stroke counts far less than its pixels.
        """
        keys = (self.images.astype(np.int64) << 40 | self.sites) << 6 | self.classes
        return np.unique(keys, return_index=True, return_inverse=True)[1:]

    def count_sites(self, class_count: int) -> np.ndarray:
        return np.bincount(self.classes[self.group_sites()[0]], minlength=class_count)


def compute_label_weights(labels: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Trust in the labels at (2, n) `positions`: 1 for points and masks, and falling to 0 from a stroke's centre line
    to its rim, where a wide brush spills over into other phases."""
    top, left = np.maximum(positions.min(1) - 2 * _MAX_BRUSH_RADIUS_PX, 0)
    bottom, right = positions.max(1) + 2 * _MAX_BRUSH_RADIUS_PX
    depth = cv2.distanceTransform((labels[top:bottom, left:right] > 0).view(np.uint8), cv2.DIST_L2, 5)
    depth = np.minimum(depth, _MAX_BRUSH_RADIUS_PX)
    # A pixel's own stroke is the deepest point within a brush radius; a diagonal reaches 1.4 times as far.
    centre_depth = cv2.dilate(depth, np.ones((_MAX_BRUSH_RADIUS_PX + 3,) * 2, np.uint8))
    rows, columns = positions[0] - top, positions[1] - left
    radii = centre_depth[rows, columns]
    # The exponent grows with the radius, so that the trusted band is equally narrow for any brush.
    return (depth[rows, columns] / radii) ** np.maximum(4, 1.5 * radii)


def compute_site_ids(positions: np.ndarray) -> np.ndarray:
    """The cell of a coarse grid that each of (2, n) `positions` lies in."""
    rows, columns = positions.astype(np.int64) // _SITE_PX
    return rows << 20 | columns
