"""Maps of how a result varies over a mosaic."""

import math
from collections.abc import Sequence

import numpy as np

from nital.measure.details import Variation
from nital.measure.fractions import PhaseTally
from nital.measure.grain_number import convert_area_to_g
from nital.measure.regions import Regions

CELLS = 32**2
GRAINS_PER_CELL = 100
MIN_COVERAGE = 0.25  # cells that hold less of the specimen than this share of the usual cell are left empty


def map_fractions(tally: PhaseTally, classes: Sequence[str]) -> list[Variation]:
    step = max(1, round(math.sqrt(math.prod(tally.blocks.shape[:2]) / CELLS)))
    cells = tally.blocks
    for axis in 0, 1:
        cells = np.add.reduceat(cells, np.arange(0, cells.shape[axis], step), axis)
    counted = cells.sum(axis=2)
    percent = 100 * cells / np.maximum(counted, 1)[..., None]
    return [_build_map(f"{name}, %", step * tally.block_px, percent[..., i], counted) for i, name in enumerate(classes)]


def map_grain_size(regions: Regions, shape: tuple[int, ...], pixel_size_um: float | None) -> Variation:
    """From the grains whose centres lie in each cell."""
    cell_px, area = _sum_by_cell(regions, shape, regions.area_px)
    mean_area = np.maximum(area, 1) / np.maximum(_sum_by_cell(regions, shape, np.where(regions.is_cut, 0.5, 1))[1], 1)
    if pixel_size_um is None:
        return _build_map("mean grain area, px", cell_px, mean_area, area)
    return _build_map("G", cell_px, np.vectorize(convert_area_to_g)(mean_area * pixel_size_um**2), area)


def map_area_share(quantity: str, regions: Regions, shape: tuple[int, ...], chosen: np.ndarray) -> Variation:
    """Percent of the grain area in each cell that belongs to the `chosen` grains."""
    cell_px, area = _sum_by_cell(regions, shape, regions.area_px)
    share = _sum_by_cell(regions, shape, regions.area_px * chosen)[1] / np.maximum(area, 1)
    return _build_map(quantity, cell_px, 100 * share, area)


def _sum_by_cell(regions: Regions, shape: tuple[int, ...], weights: np.ndarray) -> tuple[int, np.ndarray]:
    cell_px = math.ceil(math.sqrt(max(shape[0] * shape[1] / CELLS, GRAINS_PER_CELL * regions.area_px.mean())))
    x, y = regions.centre
    edges = [np.arange(0, length + cell_px, cell_px) for length in shape[:2]]
    return cell_px, np.histogram2d(y, x, edges, weights=weights)[0]


def _build_map(quantity: str, cell_px: int, values: np.ndarray, cover: np.ndarray) -> Variation:
    is_known = cover >= MIN_COVERAGE * np.median(cover[cover > 0])
    return Variation(
        quantity=quantity, cell_px=cell_px, values=np.where(is_known, values.round(3), np.array(None)).tolist()
    )
