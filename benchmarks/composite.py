"""Accuracy, speed and memory of stitching, and the sharpness of focus stacks. Usage: composite.py DATA [PART...]

PART is placement, grains, speed, memory or focus. m2stitch is compared where it is installed.
"""

import contextlib
import importlib.util
import io
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import tifffile
from common import measure_peak_memory_mb, print_table

import nital
from nital.io.discovery import find_images

OVERLAP_SHARE, NOISE, CORNER_BRIGHTNESS = 0.1, 3, 0.75


def cut_tiles(pixels, directory, count=3, seed=0):
    """count x count shuffled tiles with jitter, noise and vignetting. Returns their true x and y by name."""
    generator, expected = np.random.default_rng(seed), {}
    size = ((np.array(pixels.shape[1::-1]) - 8) / (count - OVERLAP_SHARE * (count - 1))).astype(int)
    y, x = np.mgrid[-1 : 1 : size[1] * 1j, -1 : 1 : size[0] * 1j]
    light = CORNER_BRIGHTNESS ** ((x * x + y * y) / 2)
    for number, cell in zip(generator.permutation(count**2), np.ndindex(count, count), strict=True):
        x, y = expected[f"{number}.tif"] = cell * size * (1 - OVERLAP_SHARE) + generator.uniform(1, 7, 2)
        tile = cv2.warpAffine(pixels, np.array([[1, 0, -x], [0, 1, -y]]), size.tolist(), flags=cv2.INTER_LANCZOS4)
        tile = (tile.T * light.T).T + generator.normal(0, NOISE, tile.shape)
        tifffile.imwrite(directory / f"{number}.tif", tile.clip(0, 255).round().astype(np.uint8))
    return expected


def stitch_directory(directory):
    return nital.stitch_tiles(directory, directory / ".mosaic.ome.tif", pixel_size_um=1, overwrite=True)


def read_pixels(source):
    return nital.read_micrograph(source, nital.ReadOptions(pixel_size_um=1, keep_bars=True)).to_uint8()


def measure_placement(data, scratch):
    """Each real image is cut into nine tiles, and one tile of the image before it is added."""
    errors, placed_count, accepted_count, foreign = [], 0, 0, None
    refs = find_images([data / "real"], [data / "real" / name for name in ("files", "indents")])
    for ref in refs:
        if min((pixels := read_pixels(ref)).shape[:2]) < 700 or "-mask" in ref.id:
            continue
        expected = cut_tiles(pixels, directory := Path(tempfile.mkdtemp(dir=scratch)))
        if foreign is not None and "tiles" not in ref.id:
            tifffile.imwrite(directory / "foreign.tif", foreign)
        foreign, positions = tifffile.imread(directory / "0.tif"), {}
        with contextlib.suppress(nital.NitalError):
            positions = stitch_directory(directory).positions
        accepted_count += positions.pop("foreign.tif", None) is not None
        offsets = np.array([positions[name] - expected[name] for name in positions] or [(0, 0)])
        errors.append(np.hypot(*(offsets - offsets.mean(axis=0)).T).max())
        placed_count += len(positions)
        if len(positions) < 9 or errors[-1] > 0.5:
            print(f"{ref.id}: {len(positions)} of 9 placed, largest error {errors[-1]:.2f} px")
    row = [len(errors), f"{placed_count} of {9 * len(errors)}", f"{np.median(errors):.2f}", f"{max(errors):.2f}"]
    print_table(
        ["images", "tiles placed", "median of the largest error, px", "largest, px", "foreign tiles accepted"],
        [[*row, accepted_count]],
    )


def measure_grains(data, scratch):
    rows = []
    for ref in find_images(data / "unlabelled" / "two-magnifications")[::2]:
        expected = cut_tiles(pixels := read_pixels(ref), directory := Path(tempfile.mkdtemp(dir=scratch)))
        mosaic = stitch_directory(directory)
        left, top = np.min(list(expected.values()), axis=0).round().astype(int)
        sources = pixels[top : top + mosaic.height, left : left + mosaic.width], mosaic.path
        numbers = [nital.run_grains(one, pixel_size_um=1).images[0].g_planimetric for one in sources]
        rows.append([ref.id, *(number and round(number, 3) for number in numbers)])
    print_table(["image", "G of the whole", "G of the mosaic"], rows)


def stitch_with_opencv(paths, output):
    """With its default confidence threshold: a lower one accepts false matches, and can exhaust the memory."""
    stitcher = cv2.Stitcher.create(cv2.Stitcher_SCANS)
    status, mosaic = stitcher.stitch([cv2.imread(str(path)) for path in paths])
    if status == cv2.Stitcher_OK:
        cv2.imwrite(str(output), mosaic)
    return f"{len(stitcher.component())} tiles, status {status}"


def align_with_m2stitch(paths):
    """It needs the grid, and gives only positions."""
    import m2stitch

    tiles = np.array([cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths], float)
    rows, columns = [0, 1, 2, 3, 4, 4, 3, 2, 1, 0], [0] * 5 + [1] * 5
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            m2stitch.stitch_images(tiles, rows, columns, row_col_transpose=False, ncc_threshold=0.1)
    except AssertionError as error:
        return f"failed: {error}"
    return "positions only"


def measure_speed(data, scratch):
    paths, output = sorted((data / "real" / "tiles").glob("*.jpg")), scratch / "mosaic.tif"
    methods = {
        "nital": lambda: f"{len(nital.stitch_tiles(paths, output, pixel_size_um=1, overwrite=True).positions)} tiles",
        "OpenCV Stitcher (SCANS)": lambda: stitch_with_opencv(paths, output),
    }
    if importlib.util.find_spec("m2stitch"):
        methods["m2stitch"] = lambda: align_with_m2stitch(paths)
    rows = []
    for name, method in methods.items():
        times = []
        for _ in range(1 if name == "m2stitch" else 3):
            start, processor_start = time.perf_counter(), time.process_time()
            outcome = method()
            times.append((time.perf_counter() - start, time.process_time() - processor_start))
        rows.append([name, *(f"{seconds:.2f}" for seconds in np.min(times, axis=0)), outcome])
    print_table(["ten real tiles", "seconds", "processor seconds", "outcome"], rows)


def measure_memory(data, scratch):
    rows = []
    for count in (4, 8, 16):
        noise = np.random.default_rng(0).integers(0, 256, (240 * count, 320 * count), np.uint8)
        scene = cv2.resize(noise, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
        cut_tiles(scene, directory := Path(tempfile.mkdtemp(dir=scratch)), count)
        command = [
            sys.executable,
            "-m",
            "nital",
            "stitch",
            directory,
            "--pixel-size",
            1,
            "-o",
            scratch / f"{count}.tif",
        ]
        start = time.perf_counter()
        rows.append([count**2, round(measure_peak_memory_mb(command)), f"{time.perf_counter() - start:.1f}"])
    print_table(["shuffled tiles of 0.8 Mpx", "peak memory, MB", "seconds"], rows)


def measure_focus(data, scratch):
    """A real image on a simulated slope, with a drift of the field between seven frames."""
    rows = []
    for ref in find_images(data / "unlabelled" / "two-magnifications")[::4]:
        pixels, directory = read_pixels(ref), Path(tempfile.mkdtemp(dir=scratch))
        blurred = np.array([cv2.GaussianBlur(pixels, (0, 0), 1e-3 + 1.5 * step) for step in range(7)])
        y, x = np.indices(pixels.shape[:2])
        frames = [blurred[abs(7 * x // pixels.shape[1] - index), y, x] for index in range(7)]
        for index, frame in enumerate(frames):
            tifffile.imwrite(directory / f"{index}.tif", np.roll(frame, 2 * (index - 3), axis=0))
        merged = read_pixels(nital.stack_focus(directory, directory / "sharp.ome.tif", pixel_size_um=1).path)
        rows.append([ref.id, *(f"{(one.astype(float) - pixels)[8:-8].std():.1f}" for one in (frames[3], merged))])
    print_table(["image", "RMS error of the middle frame, grey levels", "of the stack"], rows)


if __name__ == "__main__":
    for part in sys.argv[2:] or ["placement", "grains", "speed", "memory", "focus"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[f"measure_{part}"](Path(sys.argv[1]), Path(scratch))
