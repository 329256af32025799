"""Grain size on exact patterns, the cost of measuring, and how often one image's interval covers the true fraction.

Usage: measurements.py [DATA] [--fields N]
"""

import argparse
import math
from pathlib import Path

import cv2
import numpy as np
from common import print_table
from scipy.spatial import KDTree
from scipy.special import ndtri

import nital
from nital.measure.fractions import estimate_fractions, tally_phases
from nital.measure.grain_number import convert_area_to_g, convert_intercept_to_g

SIDE = 256


def label_nearest_seed(seeds, side):
    pixels = np.indices((side, side)).reshape(2, -1).T
    return KDTree(seeds).query(pixels)[1].reshape(side, side) + 1


def draw_voronoi(side, size_px, rng):
    """Seeds at exactly one per size² within the frame, and the mean area and intercept of a Poisson mosaic."""
    seeds = rng.uniform(0, side, (round((side / size_px) ** 2), 2))
    tiled = np.concatenate([seeds + side * np.array([i, j]) for i in (-1, 0, 1) for j in (-1, 0, 1)])
    area = side**2 / len(seeds)
    return label_nearest_seed(tiled, side), area, math.pi / 4 * math.sqrt(area)


def draw_hexagons(side, size_px, rng):
    edge = size_px / math.sqrt(1.5 * math.sqrt(3))
    steps = np.arange(-2 * side // size_px, 2 * side // size_px)
    angle = rng.uniform(0, math.pi) + np.array([0, math.pi / 3])
    basis = math.sqrt(3) * edge * np.column_stack([np.cos(angle), np.sin(angle)])
    seeds = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) @ basis + rng.uniform(0, size_px, 2)
    return label_nearest_seed(seeds, side), size_px**2, math.pi * size_px**2 / (6 * edge)


def report_grain_size_errors(rng):
    rows = []
    for pattern in draw_voronoi, draw_hexagons:
        for size_px, side in (12, 600), (20, 1000), (40, 1600):
            labels, area, intercept = pattern(side, size_px, rng)
            found = nital.measure_grains(labels, pixel_size_um=1).images[0]
            errors = [found.g_planimetric - convert_area_to_g(area)]
            errors += [g - convert_intercept_to_g(intercept) for g in (found.g_intercept, found.g_abrams)]
            rows.append(
                [
                    pattern.__name__.removeprefix("draw_"),
                    size_px,
                    found.grain_count,
                    *(f"{error:+.3f}" for error in errors),
                ]
            )
    print_table(["pattern", "grain size, px", "grains", "planimetric G error", "Heyn", "Abrams"], rows)


def report_nist_mask(data):
    (path,) = (data / "grains/nist-steel/test/masks").iterdir()
    found = nital.measure_grains(path, pixel_size_um=0.2252).images[0]
    numbers = [f"{g:.2f}" for g in (found.g_planimetric, found.g_intercept, found.g_abrams, found.g_iso)]
    print_table(
        ["mask", "grains", "planimetric G", "Heyn", "Abrams", "ISO 643"], [["nist-steel", found.grain_count, *numbers]]
    )


def make_blob_generator(sigma_x, sigma_y):
    """Thresholded Gaussian noise, whose true fraction is known exactly."""
    kernels = [cv2.getGaussianKernel(8 * sigma + 1, sigma) for sigma in (sigma_x, sigma_y)]
    deviation = math.sqrt((kernels[0] ** 2).sum() * (kernels[1] ** 2).sum())

    def generate_field(fraction, rng):
        x, y = 4 * sigma_x, 4 * sigma_y
        noise = rng.standard_normal((SIDE + 2 * y, SIDE + 2 * x), np.float32)
        return cv2.sepFilter2D(noise, -1, *kernels)[y:-y, x:-x] < ndtri(fraction) * deviation

    return generate_field


def make_disc_generator(radius):
    """Discs that fall independently and may overlap."""
    offsets = np.arange(-radius, radius + 1)
    disc = (np.hypot(offsets[:, None], offsets) <= radius).astype(np.uint8)

    def generate_field(fraction, rng):
        centres = rng.random((SIDE + 2 * radius,) * 2, np.float32) < 1 - (1 - fraction) ** (1 / disc.sum())
        return cv2.dilate(centres.view(np.uint8), disc)[radius:-radius, radius:-radius] > 0

    return generate_field


def report_coverage(fields, rng):
    structures = {f"blobs, blur {sigma} px": make_blob_generator(sigma, sigma) for sigma in (2, 4, 8)}
    structures |= {"bands, blur 16 x 2 px": make_blob_generator(16, 2), "discs, radius 5 px": make_disc_generator(5)}
    fractions = 0.05, 0.2, 0.5
    rows = []
    for name, generate_field in structures.items():
        row = [name]
        for fraction in fractions:
            covered = 0
            for _ in range(fields):
                interval = estimate_fractions(tally_phases(2 - generate_field(fraction, rng).view(np.uint8), 2))[0][1]
                covered += interval is not None and interval[0] <= 100 * fraction <= interval[1]
            row.append(f"{100 * covered / fields:.1f}%")
        rows.append(row)
    print_table([f"coverage of {fields} fields, {SIDE} px square", *(f"fraction {f:.0%}" for f in fractions)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--fields", type=int, default=1000)
    arguments = parser.parse_args()
    report_grain_size_errors(np.random.default_rng(0))
    if arguments.data:
        report_nist_mask(arguments.data)
    report_coverage(arguments.fields, np.random.default_rng(1))
