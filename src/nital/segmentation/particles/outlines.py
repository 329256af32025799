"""Sub-pixel outlines and tones of labelled particles. A pixel is a tenth of the smallest nodule."""

from dataclasses import dataclass

import cv2
import numpy as np

from nital.image.tiles import add_margin
from nital.kernels import compile_kernel
from nital.measure.bands import Labels, iter_padded_bands, skip_background
from nital.measure.regions import DIRECTIONS, Regions, measure_regions
from nital.segmentation.particles.brightness import METAL
from nital.segmentation.particles.segmenter import NEIGHBOURHOOD, Surface

_ANGLES = 2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS
_HEADINGS = np.round([np.cos(_ANGLES), np.sin(_ANGLES)], 12)
_HARD_EDGE_OFFSET = 0.25  # what `Regions` assumes between the last pixel centre and the outline


@dataclass(frozen=True, eq=False)
class Outlines:
    """One row for each particle. `tones` is the brightness just inside its outline, as a share of the metal's."""

    numbers: np.ndarray
    regions: Regions
    area_px: np.ndarray
    tones: np.ndarray


def measure_outlines(surface: Surface, labels: Labels, counted: Labels, origin: tuple[int, int] = (0, 0)) -> Outlines:
    """`regions.reach` and `area_px` follow the half-contrast contour wherever the labels end at it.

    `origin` is the image's row and column at which `labels` start.
    """
    numbers, regions = measure_regions(labels, counted)
    rows_by_label = np.zeros(numbers.max(initial=0) + 1, np.int64)
    rows_by_label[numbers] = np.arange(len(numbers))
    reach, sums = np.full((len(numbers), DIRECTIONS), -np.inf, np.float32), np.zeros((len(numbers), 3))
    noise = METAL * surface.brightness.noise
    for rows, band in iter_padded_bands(labels, counted):
        tile = add_margin((rows, slice(0, labels.shape[1])), len(NEIGHBOURHOOD), labels.shape)
        down, across = (slice(one.start + at, one.stop + at) for one, at in zip(tile.outer, origin, strict=True))
        relative = surface.read_relative((down, across))
        minimum = cv2.erode(relative, NEIGHBOURHOOD)
        _trace_band(
            band, rows.start, relative, minimum, tile.inner[0].start, noise, rows_by_label, _HEADINGS, reach, sums
        )
    tones = (sums[:, 1] / sums[:, 2] + 1.5 * noise) / METAL  # noise lowers a minimum
    return Outlines(numbers, Regions(regions.sums, reach), np.maximum(regions.area_px + sums[:, 0], 1), tones)


@compile_kernel
def _trace_band(
    band: np.ndarray,
    top: int,
    relative: np.ndarray,
    minimum: np.ndarray,
    first_row: int,
    noise: float,
    rows_by_label: np.ndarray,
    headings: np.ndarray,
    reach: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Adds to `reach`, and to the `sums` of area correction, tone and edge count. `band` is padded by one pixel."""
    last_row, last_column = relative.shape[0] - 1, relative.shape[1] - 1
    for row in range(1, band.shape[0] - 1):
        y = first_row + row - 1
        above, here, below = band[row - 1], band[row], band[row + 1]
        following = skip_background(here, 1)
        while following < here.size - 1:
            x, label = following - 1, here[following]
            following = skip_background(here, following + 1)
            if here[x] == label and here[x + 2] == label and above[x + 1] == label and below[x + 1] == label:
                continue
            for side in range(4):
                down, across = (side & 1) * (side - 2), (~side & 1) * (side - 1)
                neighbour = band[row + down, x + 1 + across]
                if neighbour == label:
                    continue
                index, core, offset = rows_by_label[label], float(minimum[y, x]), _HARD_EDGE_OFFSET
                if neighbour == 0:
                    inner, outer = float(relative[y, x]), float(relative[y + down, x + across])
                    level = (core + METAL) / 2 + noise
                    if 0 < outer - inner < 0.85 * (METAL - core) and inner - 2 < level < outer + 2:
                        offset = min(max((level - inner) / (outer - inner), 0), 1)
                        before = relative[max(y - abs(across), 0), max(x - abs(down), 0)]
                        after = relative[min(y + abs(across), last_row), min(x + abs(down), last_column)]
                        # A slanting edge is met along rows and along columns, which share its correction.
                        sums[index, 0] += (offset - 0.5) / (1 + ((float(after) - before) / (2 * (outer - inner))) ** 2)
                sums[index, 1] += core
                sums[index, 2] += 1
                is_subpixel = offset != _HARD_EDGE_OFFSET
                edge_x, edge_y = x + is_subpixel * offset * across, top + row - 1 + is_subpixel * offset * down
                for k in range(DIRECTIONS):
                    far = edge_x * headings[0, k] + edge_y * headings[1, k] - is_subpixel * _HARD_EDGE_OFFSET
                    reach[index, k] = np.maximum(reach[index, k], far)
