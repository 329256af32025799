"""Scales and info bars of instrument files, false finds of bars, and the cost of reading. Usage: formats.py DATA"""

import json
import math
import sys
from pathlib import Path

import numpy as np
from common import print_table, time_best
from PIL import Image

from nital.io.discovery import find_images
from nital.io.options import ReadOptions
from nital.io.reading import read_micrograph


def check_instrument_files(directory):
    rows, scales, invented, bars = [], [], [], []
    for name, expected in json.loads((directory / "expected.json").read_text(encoding="utf-8")).items():
        image = read_micrograph(find_images(directory / name)[0])
        found, true, true_rows = image.pixel_size_um, expected["pixel_size_um"], expected["info_bar_rows"]
        if true is None:
            invented.append(found is not None)
        else:
            scales.append(math.isclose(found or 0, true, rel_tol=expected["pixel_size_rtol"]))
        if true_rows is not None:
            bars.append(abs(image.info_bar_rows - true_rows) <= 2)
        rows.append([name, found, true, image.info_bar_rows, true_rows])
    print_table(["file", "µm per pixel", "expected", "info bar rows", "expected"], rows)
    names = "scales right", "scales invented", "info bars within 2 rows"
    return [[name, f"{sum(hits)} of {len(hits)}"] for name, hits in zip(names, (scales, invented, bars), strict=True)]


def decode_with_pillow(path):
    with Image.open(path) as image:
        return np.asarray(image)


def main(data):
    summary = check_instrument_files(data / "formats")
    refs = find_images(sorted(data.glob("*/*/*/images")))
    false_finds = sum(read_micrograph(ref).valid is not None for ref in refs)
    invented_count = sum(read_micrograph(ref).scale_bar_cutout is not None for ref in refs)
    scaled = ReadOptions(pixel_size_um=1)
    ours = time_best(lambda: [read_micrograph(ref, scaled).shape for ref in refs])
    unscaled = time_best(lambda: [read_micrograph(ref).shape for ref in refs])
    theirs = time_best(lambda: [decode_with_pillow(ref.path).shape for ref in refs])
    summary.append(["benchmark images with a false bar", f"{false_finds} of {len(refs)}"])
    summary.append(
        ["time to read them and look for bars, against Pillow's decoding alone", f"{ours / theirs:.2f} times"]
    )
    summary.append(["the same with no scale, which searches for a bar to read", f"{unscaled / theirs:.2f} times"])
    summary.append(["benchmark images with an invented scale", f"{invented_count} of {len(refs)}"])
    print_table(["check", "result"], summary)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
