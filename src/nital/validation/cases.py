"""The built-in cases: for each analysis an image, its exact values and their tolerances."""

import math
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nital.validation import scenes

type Inputs = tuple[np.ndarray, dict[str, Any]]


@dataclass(frozen=True)
class Case:
    """`prepare` gives the image and the run's options. `expected` has a value and its tolerance by limit name.

    `unconfirmed` are rules that the analysis's own description of its method does not list.
    """

    kind: str
    description: str
    prepare: Callable[[], Inputs]
    expected: Mapping[str, tuple[float, float]]
    unconfirmed: str = ""


def _prepare_phases() -> Inputs:
    import nital

    image = scenes.draw_ellipses([(15, 15)], 50, (6, 8))
    y, x = np.indices(image.shape) % 50 - 24.5
    strokes = np.select([np.hypot(x, y) < 11, np.hypot(x, y) > 19], [1, 2]).astype(np.uint8)
    model = nital.train_phases([image], labels=[strokes], classes=["dark", "light"])
    return scenes.draw_ellipses([(20, 15)], 50, (6, 8)), {"model": model}


def _prepare_grade() -> Inputs:
    import nital
    from nital.io.tables.delimited import write_csv
    from nital.io.writing import write_picture

    with tempfile.TemporaryDirectory() as directory:
        points = []
        for count in range(6, 36, 3):
            image, is_good = scenes.draw_rated_squares(count, seed=count)
            write_picture(Path(directory, f"{count}.png"), image)
            points += [
                (f"{count}.png", 40 * column + 20, 40 * row + 20, "good" if good else "bad")
                for (row, column), good in np.ndenumerate(is_good)
            ]
        write_csv(path := Path(directory, "points.csv"), ["image", "x", "y", "label"], points)
        model = nital.train_grade(directory, path, finder=nital.ThresholdFinder())
    return scenes.draw_rated_squares(26, seed=1)[0], {"model": model}


def _prepare_squares() -> Inputs:
    """The frame cuts the outer squares in half, as the count assumes."""
    rows, columns = (np.indices((400, 400)) + 10) // 20
    return 1 + 21 * rows + columns, {}


def _prepare_weld() -> Inputs:
    image = scenes.render_scene((260, 500), lambda x, y: np.array([0, 120, 200, 20])[scenes.label_bead(x, y)])
    labels = scenes.label_bead(*np.indices(image.shape)[::-1] + 0.5).astype(np.uint8)
    return image, {"joint": "bead", "labels": [labels]}


def _prepare_dimensions() -> Inputs:
    corners = [(50, 50), (110, 50), (50, 130)]
    drawings = [
        ("bore", "circle", corners),
        ("triangle", "area", corners),
        ("bevel", "angle", [(90, 0), (0, 0), (90, 90)]),
    ]
    return scenes.draw_indent(120), {"drawings": drawings}


def _prepare_counts() -> Inputs:
    from nital.analyses.counts.pattern import place_grid
    from nital.runs.corrections import Correction
    from nital.runs.fields import Adjustment

    image = scenes.draw_ellipses([(15, 15)], 50, (6, 6))
    scores = zip(place_grid((300, 300), 100).tolist(), ["1"] * 22 + ["0.5"] * 6 + ["0"] * 72, strict=True)
    corrections = tuple(Correction(tool="points", points=(point,), value=score) for point, score in scores)
    return image, {"adjustments": lambda _: Adjustment(corrections=corrections)}


_HEXAGON_G = 1 + math.log2(64516 / (30**2 * 3**0.5 / 2))
_GRAIN_RULES = (
    "Unconfirmed: 50 grains a field, the formulas for the grains of one phase, the anisotropy index and the geometric "
    "mean for elongated grains (ASTM E112); the limits for a duplex structure (E1181); ISO 643's counting details."
)
_PHASE_RULES = "Unconfirmed: the formulas of ASTM E1245 and E1268, and E562's rule for the number of fields."

CASES = [
    Case(
        "phases",
        "Ellipses of 40 x 30 µm in cells of 50 µm, with a model trained on discs",
        _prepare_phases,
        {"dark": (100 * math.pi * 20 * 15 / 50**2, 1.5)},
        _PHASE_RULES,
    ),
    Case(
        "measure-phases",
        "A label image of bands 10 µm thick, 40 µm apart",
        lambda: (1 + np.tile((np.arange(400)[:, None] + 20) % 40 < 10, 400), {"classes": ["matrix", "band"]}),
        {"band": (25, 0.01), "band mean_free_path_um": (30, 0.1), "band band_spacing_um": (40, 0.15)},
    ),
    Case(
        "grains",
        "Hexagons 30 µm across, found by the shipped network",
        lambda: (scenes.draw_hexagons((480, 640), 30), {}),
        {"G": (_HEXAGON_G, 0.15), "heyn_intercept_um": (math.pi * 30 / 4, 1.2)},
        _GRAIN_RULES,
    ),
    Case(
        "grains",
        "The same, found by thresholds",
        lambda: (scenes.draw_hexagons((480, 640), 30), {"method": "threshold"}),
        {"G": (_HEXAGON_G, 0.15)},
    ),
    Case(
        "measure-grains",
        "A label image of squares of 20 µm",
        _prepare_squares,
        {"G": (1 + math.log2(64516 / 400), 0.01), "mean_area_um2": (400, 1)},
    ),
    Case("grade", "26 good squares of 40, with a model trained on others", _prepare_grade, {"good_area": (65, 2)}),
    Case(
        "iron",
        "Ellipses 40 µm long and 40, 30, 21 and 10 µm wide, in cells of 80 µm",
        lambda: (scenes.draw_ellipses([(20, 20), (20, 15), (20, 10.5), (20, 5)], 80, (6, 8)), {}),
        {
            "nodularity": (100 * 35 / 50.5, 1),
            "graphite": (100 * math.pi * 20 * 50.5 / 4 / 80**2, 0.3),
            "nodules_per_mm2": (0.5 / 0.08**2, 0.5),
        },
    ),
    Case(
        "porosity",
        "Discs of 20 and 40 µm in cells of 100 µm",
        lambda: (scenes.draw_ellipses([(10, 10), (20, 20)], 100, (4, 6)), {}),
        {"porosity": (100 * math.pi * 250 / 100**2, 0.2), "pore_count": (24, 0), "largest_pore": (40, 1.5)},
    ),
    Case(
        "inclusions",
        "Three grey bars of 100 x 3 µm, and five dark discs of 5 µm in a line of 105 µm",
        lambda: (scenes.draw_inclusions(), {}),
        {"A thin": (1.5, 0), "B thin": (1, 0), "C thin": (0, 0), "D thin": (0, 0)},
    ),
    Case(
        "layers",
        "A layer of 20 µm that slopes at 30°",
        lambda: (scenes.draw_coating(20, 30), {}),
        {"layer_1_thickness_um": (20, 0.8), "layer_count": (1, 0)},
    ),
    Case(
        "decarb",
        "Pearlite that rises evenly from 50 to 250 µm deep, in cells of 10 µm",
        lambda: (scenes.draw_rim(50, 250), {}),
        {"complete_depth": (70, 10), "total_depth": (230, 15)},
    ),
    Case(
        "particles",
        "Three discs of 10 µm to each of 20 µm, in cells of 40 µm",
        lambda: (scenes.draw_ellipses([(5, 5)] * 3 + [(10, 10)], 40, (8, 8)), {}),
        {"particle_count": (64, 0), "d50_um": (10, 0.3), "d50_by_area_um": (20, 0.4)},
    ),
    Case("dendrites", "Six arms 25 µm apart", lambda: (scenes.draw_dendrite(25), {}), {"arm_spacing": (25, 0.6)}),
    Case(
        "hardness",
        "A Vickers indent of 120 µm at 10 kgf",
        lambda: (scenes.draw_indent(120), {"test": "HV10"}),
        {"hardness": (1.8544 * 10 / 0.12**2, 25)},
    ),
    Case(
        "weld",
        "A bead of half-ellipses, 200 µm wide, 40 high and 60 deep, given as a label image",
        _prepare_weld,
        {"width_um": (200, 2), "height_um": (40, 1), "depth_um": (60, 1), "dilution_percent": (60, 1)},
    ),
    Case(
        "dimensions",
        "A right triangle with legs of 60 and 80 µm, its circle, and an angle, given as drawings",
        _prepare_dimensions,
        {"bore radius_um": (50, 0.01), "triangle area_um2": (2400, 0.1), "bevel angle_deg": (45, 0.01)},
    ),
    Case("counts", "100 scored points: 22 inside and 6 on a boundary", _prepare_counts, {"manual_percent": (25, 0)}),
]
