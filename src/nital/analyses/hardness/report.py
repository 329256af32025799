"""The table of indents, the profile and the hardness map."""

from collections.abc import Sequence

import cv2
import numpy as np

from nital.analyses.hardness.traverse import Profile
from nital.io.writing import encode_picture
from nital.measure.details import Variation
from nital.report.axes import Mark, Plot, Rule
from nital.report.page import Figure
from nital.report.palette import BAD, GOOD
from nital.report.plots import draw_heat_map
from nital.results.schema import ImageResult, ResultTable

MAX_LISTED_COUNT = 100
_MAP_CELL_COUNT = 225


def build_indent_table(fields: Sequence[ImageResult], unit: str) -> ResultTable:
    rows = [
        [
            f"{field.image}, {number}",
            "; ".join(indent["flags"]),
            " × ".join(f"{length_um:.1f}" for length_um in indent["diagonals_um"] or ()),
            indent["depth_um"] and f"{indent['depth_um']:.0f}",
            indent["hardness"] and f"{indent['hardness']:.{int(indent['hardness'] < 100)}f}",
        ]
        for field in fields
        for number, indent in enumerate(field.indents, 1)
    ]
    caption = "Indents" + f": the first {MAX_LISTED_COUNT} of {len(rows):,}" * (len(rows) > MAX_LISTED_COUNT)
    header = ["Indent", "Flags", "Diagonals, µm", "Depth, µm", f"Hardness, {unit}" if unit else "Hardness"]
    return ResultTable(caption=caption, header=header, rows=rows[:MAX_LISTED_COUNT], text_columns=2)


def plot_traverse(specimen: str, profile: Profile, unit: str, limit: float | None, depth_um: float | None) -> Figure:
    points = profile.depths_um, profile.hardness
    marks = [Mark("line", *points, GOOD), Mark("dots", *points, GOOD, size=5)]
    rules = [Rule("y", limit, BAD, f"limit {limit:.0f}")] if limit else []
    rules += [Rule("x", depth_um, BAD, f"depth {depth_um:.0f} µm")] if depth_um else []
    return Plot("Depth, µm", unit, marks, rules).to_figure(f"Hardness profile of {specimen}")


def draw_hardness_map(field: ImageResult, unit: str) -> Figure | None:
    """Each point takes the hardness of the nearest indent within one spacing. None unless the indents form a grid."""
    from scipy.spatial import KDTree

    points = np.array([(one["x"], one["y"], one["hardness"]) for one in field.indents if one["hardness"]]).reshape(
        -1, 3
    )
    if len(points) < 4:
        return None
    tree = KDTree(points[:, :2])
    spacing_px = float(np.median(tree.query(tree.data, 2)[0][:, 1]))
    hull = cv2.convexHull(points[:, :2].astype(np.float32))
    if cv2.contourArea(hull) < spacing_px**2 * len(points) / 5:  # a traverse
        return None
    start, stop = tree.mins - spacing_px / 2, tree.maxes + spacing_px / 2
    cell_px = max(1, round((stop - start).max() / _MAP_CELL_COUNT))
    grid = np.dstack(np.meshgrid(*(np.arange(*ends, cell_px) for ends in zip(start, stop, strict=True))))
    values = np.append(points[:, 2], np.nan)[tree.query(grid, distance_upper_bound=spacing_px)[1]]
    variation = Variation(quantity=unit, cell_px=cell_px, values=values.tolist())
    picture = draw_heat_map(variation, field.pixel_size_um, field.simulated)
    return Figure(encode_picture(picture, ".png"), f"Hardness map of {field.image}")
