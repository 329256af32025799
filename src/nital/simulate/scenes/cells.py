"""Geometry of grains, twins and colonies."""

import cv2
import numpy as np
from skimage.measure import label as label_components

from nital.kernels import compile_kernel, compile_vector_kernel
from nital.simulate.scenes.canvas import (
    COLUMNS,
    OUTPUT_SIZE,
    ROWS,
    Rng,
    blur_image,
    generate_fractal_noise,
    generate_noise,
)


@compile_vector_kernel
def assign_cells(seeds: np.ndarray, size: int, radius: float) -> np.ndarray:
    """Weighted Voronoi cells. A seed is (row, column, offset, angle, axis ratio, growth rate)."""
    cost, cells = np.full((size, size), 1e9, np.float32), np.zeros((size, size), np.int32)
    for index in range(len(seeds)):
        row, column, offset, angle, ratio, rate = seeds[index]
        sine, cosine, extent = np.sin(angle), np.cos(angle), radius * rate
        height = extent * np.sqrt(ratio * sine**2 + cosine**2 / ratio)
        width = extent * np.sqrt(ratio * cosine**2 + sine**2 / ratio)
        for y in range(max(0, int(row - height)), min(size, int(row + height) + 1)):
            for x in range(max(0, int(column - width)), min(size, int(column + width) + 1)):
                u, v = (x - column) * cosine + (y - row) * sine, (y - row) * cosine - (x - column) * sine
                distance = np.sqrt(u * u / ratio + v * v * ratio + offset * offset) / rate
                if distance < cost[y, x]:
                    cost[y, x], cells[y, x] = distance, index
    return cells


@compile_kernel
def colour_cells(cells: np.ndarray, cell_count: int, start_colours: np.ndarray) -> np.ndarray:
    """Greedy graph colouring with 12 colours, so that neighbouring cells fall in different channels."""
    neighbours, degree = np.zeros((cell_count, 40), np.int32), np.zeros(cell_count, np.int32)
    for y in range(len(cells) - 1):
        for x in range(len(cells) - 1):
            for other in (cells[y + 1, x], cells[y, x + 1]):
                if other != cells[y, x]:
                    high, low = max(other, cells[y, x]), min(other, cells[y, x])
                    if degree[high] < 40 and not (neighbours[high, : degree[high]] == low).any():
                        neighbours[high, degree[high]] = low
                        degree[high] += 1
    colours = start_colours.copy()
    for index in range(cell_count):
        used = colours[neighbours[index, : degree[index]]]
        for _ in range(12):
            if (used == colours[index]).any():
                colours[index] = (colours[index] + 1) % 12
    return colours


def generate_cells(
    size_px: float, rng: Rng, size: int, elongation: float = 1, irregularity: float = 0.1, duplex: bool = False
) -> np.ndarray:
    margin = size_px * np.sqrt(elongation)
    count = max(3, int(1.35 * (size + 2 * margin) ** 2 / size_px**2))
    seeds = np.empty((count, 6), np.float32)
    seeds[:, :2] = rng.uniform(-margin, size + margin, (count, 2))
    seeds[:, 2] = rng.uniform(0, 0.6 * size_px, count)
    seeds[:, 3] = rng.uniform(0, np.pi) + rng.normal(0, 0.08, count) if elongation > 1 else rng.uniform(0, np.pi, count)
    seeds[:, 4] = elongation * rng.lognormal(0, 1.5 * irregularity, count)
    seeds[:, 5] = rng.lognormal(0, irregularity, count).clip(0.6, 1.8)
    if duplex:
        seeds[rng.random(count) < 0.05, 5] *= rng.uniform(1.8, 3)
    return assign_cells(seeds, size, 2.0 * size_px)


def smooth_cells(
    cells: np.ndarray,
    is_matrix: np.ndarray,
    size_px: float,
    rng: Rng,
    waviness: float,
    min_level: float | np.ndarray | None = None,
    colour_count: int = 12,
) -> np.ndarray:
    """Threshold dynamics at half size, giving curved boundaries and 120 degree junctions. Label 0 is not matrix.

    A `min_level` above 1/3 opens the junctions, and one above 1/2 the boundaries too. A `colour_count` under 12 joins
    some neighbours into concave grains.
    """
    colours = colour_cells(cells, len(is_matrix), rng.integers(12, size=len(is_matrix))) % colour_count
    channel_map = np.where(is_matrix, colours, 12)[cells]
    sigma_px = size_px / 2 * rng.uniform(0.05 if min_level is None else 0.1, 0.16)
    if min_level is None:
        min_level = 0 if is_matrix.all() else rng.uniform(0.25, 0.47)
    shift_x, shift_y = (
        waviness
        * size_px
        * (generate_noise(0.6 * size_px, rng) + rng.uniform(0, 0.35) * generate_noise(size_px / 5, rng))
        for _ in range(2)
    )
    map_x, map_y = (COLUMNS + shift_x) / 2, (ROWS + shift_y) / 2
    best, result = np.full(ROWS.shape, min_level, np.float32), np.zeros(ROWS.shape, np.uint8)
    for channel in range(colour_count):
        level = cv2.remap(
            blur_image((channel_map == channel).astype(np.float32), sigma_px),
            map_x,
            map_y,
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REFLECT,
        )
        np.putmask(result, level > best, channel + 1)
        np.maximum(best, level, out=best)
    return label_components(result, connectivity=1).astype(np.int32)


def generate_colonies(size_px: float, rng: Rng) -> np.ndarray:
    cells = generate_cells(max(size_px / 2, 3), rng, OUTPUT_SIZE, irregularity=0.25).astype(np.float32)
    map_x, map_y = (
        (grid + np.float32(0.1 * size_px) * generate_fractal_noise(size_px / 2, rng)) / 2 for grid in (COLUMNS, ROWS)
    )
    return cv2.remap(cells, map_x, map_y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT).astype(np.int32)


@compile_vector_kernel
def add_twins(grains: np.ndarray, probability: float, max_band_count: int, kink_px: float, seed: int) -> np.ndarray:
    """Regions `3 * grain + variant`: thin lamellae, wide bands, single planes, stepped and terminating twins.

    Twins grow about `kink_px` into the neighbouring grains, which kinks the grain boundary where they end.
    """
    np.random.seed(seed)
    count = grains.max() + 1
    moments = np.zeros((count, 3))
    for y in range(len(grains)):
        for x in range(len(grains)):
            moments[grains[y, x], 0] += 1
            moments[grains[y, x], 1] += y
            moments[grains[y, x], 2] += x
    min_log_width = np.random.uniform(-3.6, -2.2)
    bands, band_counts = np.zeros((count, 8, 7), np.float32), np.zeros(count, np.int32)
    for grain in range(1, count):
        area = max(moments[grain, 0], 1)
        diameter, row, column = np.sqrt(area), moments[grain, 1] / area, moments[grain, 2] / area
        if np.random.random() > probability or diameter < 14:
            continue
        band_counts[grain] = np.random.randint(1, max_band_count + 1)
        angle, turn = np.random.uniform(0, np.pi), np.random.uniform(0.6, 2.5)
        for index in range(band_counts[grain]):
            variant = 2 if index > 0 and np.random.random() < 0.22 else 1
            sine, cosine = np.sin(angle + turn * (variant - 1)), np.cos(angle + turn * (variant - 1))
            low = row * sine + column * cosine + diameter * np.random.uniform(-0.55, 0.45)
            width = (
                1e4
                if np.random.random() < 0.25
                else max(2.0, diameter * np.exp(np.random.uniform(min_log_width, -0.5)))
            )
            direction = 1.0 if np.random.random() < 0.5 else -1.0
            end = direction * (row * cosine - column * sine) + diameter * np.random.uniform(-0.3, 0.4)
            band = bands[grain, index]
            band[0], band[1], band[2], band[3], band[5], band[6] = sine, cosine, low, low + width, direction, variant
            band[4] = end if np.random.random() < (0.25 if width < 1e4 else 0.1) else 1e5
    regions, last = np.empty_like(grains), len(grains) - 1
    for y in range(len(grains)):
        for x in range(len(grains)):
            regions[y, x] = 3 * grains[y, x] + _get_twin_variant(bands, band_counts, grains[y, x], y, x)
    for y in range(len(grains)):
        for x in range(len(grains)):
            grain = grains[y, x]
            if regions[y, x] > 3 * grain and grain % 3:
                sine, cosine, _, _, _, direction, _ = bands[grain, 0]
                for step in range(1, int(kink_px) + 1):
                    v = min(max(int(y - step * direction * cosine + 0.5), 0), last)
                    u = min(max(int(x + step * direction * sine + 0.5), 0), last)
                    if grains[v, u] != grain:
                        regions[v, u] = regions[y, x]
    return regions


@compile_kernel
def _get_twin_variant(bands: np.ndarray, band_counts: np.ndarray, grain: int, y: int, x: int) -> int:
    variant = 0
    is_beside_first = y * bands[grain, 0, 0] + x * bands[grain, 0, 1] < bands[grain, 0, 2]
    for index in range(band_counts[grain]):
        sine, cosine, low, high, end, direction, band_variant = bands[grain, index]
        is_inside = low < y * sine + x * cosine < high and direction * (y * cosine - x * sine) < end
        if is_inside and (band_variant == 1 or is_beside_first):
            variant = int(band_variant)
    return variant


@compile_kernel
def mark_edges(regions: np.ndarray, random_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Grain boundary and twin boundary pixels, each holding a value in (0, 1] that is constant per region pair."""
    boundaries, twins = np.zeros(regions.shape, np.float32), np.zeros(regions.shape, np.float32)
    for y in range(len(regions) - 1):
        for x in range(len(regions) - 1):
            for other in (regions[y + 1, x], regions[y, x + 1]):
                if other != regions[y, x]:
                    target = twins if other // 3 == regions[y, x] // 3 else boundaries
                    target[y, x] = 1 - (random_values[other] + random_values[regions[y, x]]) % 1
    return boundaries, twins


def render_lines(edges: np.ndarray, width_px: float, strength: np.ndarray, sharpness: float) -> np.ndarray:
    sigma_px = max(width_px / 2.4, 0.6)
    profile = blur_image(np.where(edges > 0, strength, 0).astype(np.float32), sigma_px) * np.float32(2.3 * sigma_px)
    return np.tanh(np.abs(profile) ** np.float32(sharpness) * np.float32(1.3))
