"""Finding the indents of an image or a mosaic."""

from dataclasses import replace

import cv2
import numpy as np

from nital.analyses.hardness.evidence import MIN_SCORE, score_indent
from nital.analyses.hardness.fitting import fit_outlines, refine_tips
from nital.analyses.hardness.indent import Indent, IndentShape
from nital.analyses.hardness.proposals import iter_proposals
from nital.analyses.hardness.pyramid import Pyramid
from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile, split_tiles
from nital.parallel import map_in_threads
from nital.progress import track_progress

MIN_LENGTH_PX = {"vickers": 24, "knoop": 60, "brinell": 40}
MOSAIC_MARGIN_PX = 512
CUT = "it is cut by the edge of the image or by excluded area"
INDISTINCT = "its edges are too indistinct to place the tips"

_MOSAIC_TILE_PX = 3072
# The search ends after this many proposals in a row have failed.
_MAX_FAILURE_COUNT = 24
_CLEAR_SCORE = 0.8
_MAX_SPREAD_SHARE = 0.04
# The least spread of an outline that is not clear. Knoop's acute tips move far for a small error of an edge.
_UNCLEAR_SPREAD_SHARES = {"vickers": 0.03, "knoop": 0.1, "brinell": 0.01}
# One load makes indents of similar size, so a faint one must be within this factor of the clearest.
_MAX_LENGTH_RATIO = 1.6
# The free outline is kept unless the regular one scores this much more.
_FREE_OUTLINE_BONUS = 0.05


def find_indents(
    image: Micrograph, shape: IndentShape, length_range_px: tuple[float, float] = (0, np.inf)
) -> list[Indent]:
    """In reading order. Those that cannot be measured have a `cause`."""
    length_range_px = max(length_range_px[0], MIN_LENGTH_PX[shape]), length_range_px[1]

    def search_tile(tile: Tile) -> list[tuple[float, Indent]]:
        origin = np.array([tile.outer[1].start, tile.outer[0].start])
        found = _search_image(image.read_window(tile.outer), shape, length_range_px)
        moved = [(score, replace(indent, tips=indent.tips + origin)) for score, indent in found]
        return [
            one
            for one in moved
            if all(part.start - 1 <= x < part.stop + 1 for part, x in zip(tile.core, one[1].centre[::-1], strict=True))
        ]

    if isinstance(image.pixels, LazyArray):
        tiles = split_tiles(image.shape, _MOSAIC_TILE_PX, MOSAIC_MARGIN_PX)
        parts = track_progress(map_in_threads(search_tile, tiles), "Finding indents", len(tiles))
        scored = _drop_overlaps([one for part in parts for one in part])
    else:
        scored = _search_image(image, shape, length_range_px)
    indents = [
        indent
        for score, indent in scored
        if score >= _CLEAR_SCORE or abs(np.log(indent.length_px / scored[0][1].length_px)) < np.log(_MAX_LENGTH_RATIO)
    ]
    return sort_indents(indents)


def sort_indents(indents: list[Indent]) -> list[Indent]:
    """Row by row."""
    rows: list[list[Indent]] = []
    for indent in sorted(indents, key=lambda one: one.centre[1]):
        if not rows or indent.centre[1] - rows[-1][-1].centre[1] > np.ptp(indent.tips[:, 1]) / 2:
            rows.append([])
        rows[-1].append(indent)
    return [indent for row in rows for indent in sorted(row, key=lambda one: one.centre[0])]


def fit_indent(pyramid: Pyramid, rough: Indent) -> tuple[float, Indent]:
    outlines = fit_outlines(pyramid, rough)
    scores = [score_indent(pyramid, outline) for outline in outlines]
    return max(scores), outlines[-1 if scores[-1] + _FREE_OUTLINE_BONUS >= scores[0] else 0]


def _search_image(
    image: Micrograph, shape: IndentShape, length_range_px: tuple[float, float]
) -> list[tuple[float, Indent]]:
    """Scores and indents, best first."""
    if min(image.shape) < length_range_px[0]:
        return []
    pyramid, failure_count = Pyramid.build(image.to_uint8()), 0
    proposals = [
        (score, Indent(shape, tips)) for score, tips in iter_proposals(pyramid, shape, 1.5 * length_range_px[0])
    ]
    found: list[tuple[float, Indent]] = []
    for _, rough in sorted(proposals, key=lambda one: -one[0] * one[1].length_px ** 0.15):
        if failure_count == _MAX_FAILURE_COUNT:
            break
        if rough.length_px > 1.3 * length_range_px[1] or any(
            score >= _CLEAR_SCORE and is_overlapping(rough, one) for score, one in found
        ):
            continue
        score, indent = fit_indent(pyramid, rough)
        if (
            score >= MIN_SCORE
            and length_range_px[0] <= indent.length_px <= length_range_px[1]
            and _is_valid(image, indent.centre)
        ):
            found.append((score, indent))
            failure_count = 0
        else:
            failure_count += 1
    return [(score, _finish_indent(image, pyramid, indent, score)) for score, indent in _drop_overlaps(found)]


def _finish_indent(image: Micrograph, pyramid: Pyramid, indent: Indent, score: float) -> Indent:
    """Fits from a smaller and a larger start show whether the image decides the outline."""
    starts = [replace(indent, tips=indent.centre + zoom * (indent.tips - indent.centre)) for zoom in (0.92, 1.08)]
    refits = [refine_tips(pyramid, fit_indent(pyramid, start)[1]) for start in starts]
    _, indent, _ = fits = sorted([refine_tips(pyramid, indent), *refits], key=lambda one: one.length_px)
    spread_px = fits[-1].length_px - fits[0].length_px
    if score < _CLEAR_SCORE:
        spread_px = max(spread_px, _UNCLEAR_SPREAD_SHARES[indent.shape] * indent.length_px)
    if not all(_is_valid(image, point) for point in indent.get_outline()):
        return replace(indent, cause=CUT)
    return replace(indent, spread_px=spread_px, cause=INDISTINCT * (spread_px > _MAX_SPREAD_SHARE * indent.length_px))


def _is_valid(image: Micrograph, point: np.ndarray) -> bool:
    x, y = np.rint(point).astype(int).tolist()
    return 0 <= y < image.shape[0] and 0 <= x < image.shape[1] and (image.valid is None or bool(image.valid[y, x]))


def is_overlapping(indent: Indent, other: Indent) -> bool:
    """Whether either holds the other's centre."""
    if np.abs(indent.centre - other.centre).max() > max(indent.side_px, other.side_px):
        return False
    return any(
        cv2.pointPolygonTest(first.tips.astype(np.float32), second.centre.tolist(), True) > -0.05 * first.side_px
        for first, second in ((indent, other), (other, indent))
    )


def _drop_overlaps(scored: list[tuple[float, Indent]]) -> list[tuple[float, Indent]]:
    kept: list[tuple[float, Indent]] = []
    for score, indent in sorted(scored, key=lambda one: -one[0]):
        if not any(is_overlapping(indent, other) for _, other in kept):
            kept.append((score, indent))
    return kept
