"""Simulated fields written as a data set: images, masks, points and the truth."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from nital.errors import NitalError
from nital.io.atomic import atomic_path, write_text
from nital.io.tables.delimited import write_csv
from nital.limits import MAX_SIMULATED_PIXELS, MIN_SIMULATED_SIDE
from nital.parallel import map_in_threads
from nital.progress import track_progress
from nital.simulate.aluminium import AluminiumField, simulate_aluminium
from nital.simulate.steel import STEEL_CLASSES, SteelField, Treatment, simulate_steel
from nital.simulate.structure import Shape

_TREATMENTS: tuple[Treatment, ...] = ("mixed", "air-cooled", "quenched")
_POINTS_PER_PHASE = 40
_CLICKS_PER_FIELD = {"good": 10, "bad": 50}  # the aluminium paper's 1:5
_SEEDS_PER_SET = 15 * 10**6  # a multiple of the five grades and the three treatments


def write_simulated(kind: str, folder: str | Path, count: int = 6, shape: Shape = (768, 1024), seed: int = 0) -> None:
    """Write `count` fields of "steel" or "aluminium". Different seeds share no field.

    Parameters
    ----------
    kind : {"steel", "aluminium"}
    folder : path
        Gets `images/`, `masks/`, `points.csv` and `truth.json`.
    count : int
    shape : (int, int)
        Rows and columns.
    seed : int
        The same seed gives the same field.

    Examples
    --------
    >>> nital.write_simulated("steel", "steel", 1, (64, 96))
    >>> nital.read_micrograph("steel/images/steel-001.png").simulated
    True
    """
    if kind not in ("steel", "aluminium"):
        raise NitalError(f"nital simulates steel or aluminium, not {kind!r}.")
    if min(shape) < MIN_SIMULATED_SIDE or shape[0] * shape[1] > MAX_SIMULATED_PIXELS:
        raise NitalError(
            f"A simulated field needs sides of {MIN_SIMULATED_SIDE} pixels or more and at most "
            f"{MAX_SIMULATED_PIXELS:,} pixels in all; {shape[1]}x{shape[0]} was asked for."
        )
    if count < 1 or seed < 0:
        raise NitalError(f"The count must be 1 or more and the seed 0 or more; they are {count} and {seed}.")
    folder = Path(folder)
    names = [f"{kind}-{number:03}.png" for number in range(1, count + 1)]
    _check_output_directory(folder, names)

    def write_field(index: int) -> tuple[dict[str, Any], list[tuple[Any, ...]]]:
        field_seed = seed * _SEEDS_PER_SET + index
        rng = np.random.default_rng(field_seed)
        truth: dict[str, Any]
        if kind == "steel":
            steel = simulate_steel(shape, field_seed, _TREATMENTS[index % 3])
            pixels, mask, points = steel.pixels, steel.phases, _sample_steel_points(steel, rng)
            shares = 100 * np.bincount(mask.ravel(), minlength=4)[1:] / mask.size
            fractions = dict(zip(STEEL_CLASSES, shares.tolist(), strict=True))
            truth = {"treatment": _TREATMENTS[index % 3], "fractions_percent": fractions}
        else:
            alloy = simulate_aluminium(shape, field_seed)
            pixels, mask, points = alloy.pixels, alloy.grains.astype(np.uint16), _sample_aluminium_points(alloy, rng)
            truth = {
                "grain_count": int(alloy.grains.max()),
                "good_grains": np.flatnonzero(alloy.good).tolist(),
                "good_area_percent": alloy.good_area_percent,
                "grade": alloy.grade,
                "gloss": round(alloy.gloss_gu, 1),
            }
        _write_marked_png(folder / "images" / names[index], pixels)
        _write_marked_png(folder / "masks" / names[index], mask)
        return {"image": names[index], **truth}, [(names[index], *point) for point in points]

    fields = list(track_progress(map_in_threads(write_field, range(count)), f"Simulating {kind}", count))
    header = ("image", "x", "y", "phase" if kind == "steel" else "label")
    write_csv(folder / "points.csv", header, [point for _, points in fields for point in points])
    if kind == "steel":
        write_text(folder / "classes.txt", "\n".join(STEEL_CLASSES) + "\n")
    else:
        write_csv(folder / "gloss.csv", ("image", "gloss"), [(truth["image"], truth["gloss"]) for truth, _ in fields])
    record = {"simulated": True, "kind": kind, "seed": seed, "images": [truth for truth, _ in fields]}
    write_text(folder / "truth.json", json.dumps(record, indent=1))


def _check_output_directory(directory: Path, names: list[str]) -> None:
    """Only an earlier simulation that this one wholly replaces may be written over."""
    images = {path.name for path in (directory / "images").glob("*")}
    is_occupied = images or any(
        (directory / name).exists() for name in ("masks", "points.csv", "classes.txt", "gloss.csv")
    )
    if is_occupied and not ((directory / "truth.json").exists() and images <= set(names)):
        raise NitalError(f"{directory} already holds other images or labels. Choose an empty directory.")


def _write_marked_png(path: Path, pixels: np.ndarray) -> None:
    mark = PngInfo()
    mark.add_text("Software", "nital simulate")
    with atomic_path(path) as temporary:
        Image.fromarray(pixels).save(temporary, "PNG", pnginfo=mark, compress_level=1)


def _sample_steel_points(field: SteelField, rng: np.random.Generator) -> Iterator[tuple[int, int, str]]:
    for number, name in enumerate(STEEL_CLASSES, 1):
        inside = np.flatnonzero(field.phases == number)
        for index in rng.choice(inside, min(_POINTS_PER_PHASE, len(inside)), replace=False):
            row, column = divmod(int(index), field.phases.shape[1])
            yield column, row, name


def _sample_aluminium_points(field: AluminiumField, rng: np.random.Generator) -> Iterator[tuple[int, int, str]]:
    """One click near the middle of each chosen grain. Nobody clicks on slivers."""
    areas = np.bincount(field.grains.ravel())
    rows, columns = (
        (np.bincount(field.grains.ravel(), axis.ravel()) / np.maximum(areas, 1)).astype(int)
        for axis in np.indices(field.grains.shape)
    )
    clickable = (areas > np.median(areas) / 5) & (field.grains[rows, columns] == np.arange(len(areas)))
    for label, wanted in _CLICKS_PER_FIELD.items():
        for grain in rng.permutation(np.flatnonzero(clickable & (field.good == (label == "good"))))[:wanted]:
            yield int(columns[grain]), int(rows[grain]), label
