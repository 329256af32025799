"""Score `weld` on the real sections in $NITAL_DATA/real/welds, from model-labelled clicks and with no drag.

The melt pools' references are their authors' masks.
Each is also measured with its clicks moved at random. The other sections have no reference: look at their overlays.
"""

import argparse
import os
from pathlib import Path

import cv2
import numpy as np
from common import print_table

from nital.analyses.weld.definition import run_weld
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment

ROLES = "weld", "parent", "mount"
JITTER_PX, JITTER_COUNT = 30, 6
# By file: the joint, and for each role the x and y of its clicks.
CASES = {
    "melt-pool-1.jpg": (
        "bead",
        [810, 260, 730, 340, 900, 380, 820, 560],
        [600, 400, 1030, 380, 820, 720, 400, 900],
        [300, 120, 810, 110, 1300, 120],
    ),
    "melt-pool-2.jpg": (
        "bead",
        [1060, 700, 680, 640, 1450, 640, 1060, 810],
        [380, 700, 1750, 700, 1060, 950, 600, 1200],
        [300, 545, 1060, 545, 1800, 545],
    ),
    "butt-13c.jpg": (
        "butt",
        [1109, 458, 1390, 480, 1271, 887, 1308, 1330],
        [370, 887, 2143, 887, 998, 554, 1508, 665],
        [665, 111, 813, 1737, 1700, 1700],
    ),
    "butt-1a.jpg": (
        "butt",
        [1271, 665, 1308, 1035, 1271, 1367],
        [421, 887, 2121, 887, 1079, 887, 1508, 1035],
        [495, 148, 2121, 185, 643, 1774, 1293, 429],
    ),
    "butt-3c.jpg": (
        "butt",
        [1035, 628, 1589, 628, 1330, 1035, 1345, 1441],
        [333, 1035, 2254, 1035, 865, 776, 1759, 813],
        [628, 185, 1885, 222, 702, 1811],
    ),
    "butt-7a.jpg": (
        "butt",
        [1293, 532, 1316, 939, 1293, 1345],
        [370, 939, 2143, 939, 983, 939, 1633, 939],
        [961, 89, 1922, 163, 739, 1752],
    ),
    "double-fillet-lack-of-fusion.jpg": (
        "fillet",
        [400, 552, 339, 585, 627, 552, 688, 585],
        [506, 203, 512, 506, 264, 673, 718, 688],
        [203, 264, 839, 203, 718, 476],
    ),
    "double-v-butt-aluminium.jpg": (
        "butt",
        [169, 95, 245, 93, 207, 127, 207, 182],
        [60, 133, 332, 127, 136, 138, 278, 138],
        [93, 24, 93, 220, 321, 225, 71, 68],
    ),
    "laser-clad-bead.jpeg": (
        "bead",
        [279, 116, 147, 197, 426, 197, 309, 212],
        [132, 266, 353, 263, 500, 263],
        [88, 65, 485, 65, 279, 35],
    ),
}
TOE_ROWS = {"melt-pool-1.jpg": 271, "melt-pool-2.jpg": 578}


def measure_section(path, joint, clicks, output=None):
    corrections = tuple(
        Correction(tool="teach", points=[point], value=role)
        for role, points in zip(ROLES, clicks, strict=True)
        for point in np.reshape(points, (-1, 2)).tolist()
    )
    adjustment = Adjustment(corrections=corrections)
    return run_weld(
        path, output, joint=joint, pixel_size_um=1, overwrite=True, adjustments=lambda _: adjustment
    ).images[0]


def score_pool(path, clicks):
    """One row for the mask's whole extent, and one for its width at the toes and its depth below them."""
    mask = cv2.imread(str(path.with_name(f"{path.stem}-mask.png")), cv2.IMREAD_GRAYSCALE) > 0
    _, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    toe_row, rng, found = TOE_ROWS[path.name], np.random.default_rng(1), []
    for index in range(1 + JITTER_COUNT):
        # The mount of one section is a thin gap, so its clicks stay.
        moved = [np.add(one, rng.integers(-JITTER_PX, JITTER_PX + 1, len(one)) * bool(index)) for one in clicks[:2]]
        field = measure_section(path, "bead", [*moved, clicks[2]])
        found.append([field.width_um, field.depth_um + field.height_um, field.width_um, field.depth_um])
    references = [width, height, int(mask[toe_row + 3].sum()), top + height - toe_row]
    errors = 100 * (np.array(found) / references - 1)
    ranges = [f"{column[0]:+.1f} ({column.min():+.1f} to {column.max():+.1f})" for column in errors.T]
    click_count = sum(map(len, clicks)) // 2
    return [[path.name, click_count, "whole mask", *ranges[:2]], [path.name, click_count, "at the toes", *ranges[2:]]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="Also write every section's report here.")
    output, directory = parser.parse_args().output, Path(os.environ["NITAL_DATA"], "real/welds")
    rows = [row for name in TOE_ROWS for row in score_pool(directory / name, CASES[name][1:])]
    print_table(["Melt pool", "clicks", "against", "width error, %", "depth error, %"], rows)
    for name, (joint, *clicks) in CASES.items() if output else ():
        print(name, measure_section(directory / name, joint, clicks, output / name).cause or "measured")


if __name__ == "__main__":
    main()
