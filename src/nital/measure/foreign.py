"""Grain label images as other programs draw them: with lines of 0 between the grains, or as a binary picture."""

import cv2
import numpy as np

from nital.errors import NitalError
from nital.measure.boundary_gaps import find_bridges
from nital.measure.components import label_components
from nital.measure.labels import fill_from_nearest, renumber_labels
from nital.text import format_count

MAX_LINE_WIDTH_PX = 40
MIN_LINE_SHARE = 0.02  # of the transitions between grains that cross zeros, from which the zeros count as lines
MAX_SLIVER_SHARE = 0.02  # of the area-weighted mean grain area
MAX_OPEN_SHARE = 0.25  # of the line crossings


def tidy_grain_labels(labels: np.ndarray, valid: np.ndarray | None = None) -> tuple[np.ndarray, list[str]]:
    """int32 grains that meet with no lines between them and 0 only where excluded, and notes on what was assumed.

    Only the pixels in `valid` decide how `labels` is read.
    """
    valid = np.ones(labels.shape, bool) if valid is None else np.asarray(valid)
    notes: list[str] = []
    grains = renumber_labels(labels * valid)
    has_zeros = bool((valid & (labels == 0)).any())
    level_count = int(grains.max()) + has_zeros
    pieces, piece_labels = label_components(grains)
    is_repeated = len(piece_labels) > 2 * level_count + 2
    if level_count == 2 and (has_zeros or len(piece_labels) > 3):
        grains, notes = _label_boundary_map(grains == grains.max(), valid)
    elif is_repeated and _is_blurred_binary(labels[valid]):
        grains, notes = _label_boundary_map(labels > 127, valid)
    elif is_repeated:
        grains = pieces
        notes.append("Most label numbers occur in several places, so each separate piece was counted as a grain.")
    elif labels.max() <= labels.size:
        grains = (labels * valid).astype(np.int32)  # keeps the other program's numbers in grains.csv
    return _fill_lines(grains, valid) * valid, notes


def _is_blurred_binary(values: np.ndarray) -> bool:
    """A black and white map after JPEG compression or anti-aliasing."""
    return bool(224 <= values.max() <= 255 and ((values < 32) | (values >= 224)).mean() >= 0.8 and values.min() < 32)


def _label_boundary_map(binary: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The regions between the lines, which are the value with the shorter runs, after closing gaps in them."""
    values, lengths = _encode_runs(np.where(valid, binary, -1).astype(np.int8))
    is_inverted = np.median(lengths[values == 1]) < np.median(lengths[values == 0])
    interiors = (binary ^ is_inverted) & valid
    bridges = find_bridges(valid & ~interiors, valid, float(lengths[values == 1 - is_inverted].mean()))
    unbridged_count = len(label_components(interiors, diagonal=False)[1])
    grains = label_components(interiors & ~bridges, diagonal=False)[0]
    # Bridges that meet at a missing junction enclose a sliver.
    areas = np.bincount(grains.ravel())
    is_beside_bridge = cv2.dilate(bridges.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    contact_counts = np.bincount(grains[is_beside_bridge], minlength=len(areas))
    typical_area = (areas[1:].astype(float) ** 2).sum() / areas[1:].sum()
    is_sliver = (contact_counts > areas / 3) | ((contact_counts > 0) & (areas < MAX_SLIVER_SHARE * typical_area))
    grains = renumber_labels(grains * ~is_sliver[grains])
    before, after, _ = _find_crossings(grains, valid)
    if len(before) and (open_share := np.mean(before == after)) > MAX_OPEN_SHARE:
        raise NitalError(
            f"expected closed grain outlines, but {open_share:.0%} of the lines have the same region on both sides, "
            "even after closing short gaps. Complete the boundaries, or run `grains run` on the micrograph."
        )
    added_count = int(grains.max()) + 1 - unbridged_count
    note = f"The boundary lines have gaps. Closing them separated {format_count(added_count, 'more grain')}."
    return grains, [note] * (added_count > 0)


def _find_crossings(grains: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each short run of zeros between grains along a row or column: the labels on its two sides, and its length."""
    values, lengths = _encode_runs(np.where(valid, grains, -1))
    before, after, widths = values[:-2], values[2:], lengths[1:-1]
    is_crossing = (values[1:-1] == 0) & (before > 0) & (after > 0) & (widths <= MAX_LINE_WIDTH_PX)
    return before[is_crossing], after[is_crossing], widths[is_crossing]


def _encode_runs(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and length of each run along the rows and down the columns, with a run of -1 after each line."""
    lines = np.concatenate([np.pad(part, ((0, 0), (0, 1)), constant_values=-1).ravel() for part in (image, image.T)])
    starts = np.flatnonzero(np.r_[True, lines[1:] != lines[:-1]])
    return lines[starts], np.diff(starts, append=lines.size)


def _fill_lines(grains: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Zeros much thicker than the lines stay excluded, except for pores smaller than a grain."""
    is_zero = grains == 0
    if is_zero.all() or not (is_zero & valid).any():
        return grains
    before, after, widths = _find_crossings(grains, valid)
    widths = widths[before != after]
    values = _encode_runs(grains)[0]
    if len(widths) <= MIN_LINE_SHARE * np.count_nonzero((values[:-1] > 0) & (values[1:] > 0)):
        return grains
    side = max(7, 3 * int(np.median(widths)) + 1) | 1
    square = np.ones((side, side), np.uint8)
    thick = cv2.morphologyEx(
        (is_zero & valid).view(np.uint8), cv2.MORPH_OPEN, square, borderType=cv2.BORDER_CONSTANT, borderValue=0
    )
    _, blobs, stats, _ = cv2.connectedComponentsWithStats(thick)
    blobs = blobs.astype(np.intp)
    areas = np.bincount(grains.ravel())[1:]
    is_excluded = stats[:, cv2.CC_STAT_AREA] >= areas[areas > 0].mean()
    is_excluded[np.concatenate([blobs[0], blobs[-1], blobs[:, 0], blobs[:, -1]])] = True
    is_excluded[blobs[cv2.dilate((~valid).view(np.uint8), np.ones((3, 3), np.uint8)) > 0]] = True
    is_excluded[0] = False
    return fill_from_nearest(grains, is_zero & valid & ~is_excluded[blobs])
