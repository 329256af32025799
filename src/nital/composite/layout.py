"""Which tiles overlap, and the positions that agree best with all of their matches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array, eye_array
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from nital.composite.inputs import Frame
from nital.composite.matching import Match, Matcher
from nital.parallel import map_in_threads, run_in_threads
from nital.progress import report_progress, track_progress

# Tiles that the first size leaves apart, for fine structure or a narrow overlap, are tried again at the second.
_THUMBNAIL_SIDES_PX = 340, 720
# Shares of a tile's longer side. Lens distortion and play in a manual stage stay below them.
_MAX_RESIDUAL_SHARE = 0.006
_MAX_STAGE_ERROR_SHARE = 0.02
_STAGE_WEIGHT = 1e-3
_TASK = "Matching tiles"


@dataclass(frozen=True, eq=False)
class Layout:
    """The largest group of tiles that fit together. `positions` has the x and y of each of `indices`."""

    indices: list[int]
    positions: np.ndarray
    stage_placed: list[int]
    """Tiles that only their stage positions join to the others."""
    max_residual_px: float


def compute_layout(frames: Sequence[Frame], pixel_size_um: float | None) -> Layout:
    groups, side_px = DisjointSet(range(len(frames))), float(np.median([max(frame.shape) for frame in frames]))
    stage_px = _get_stage_positions(frames, pixel_size_um)
    matchers = [Matcher(frames, side) for side in _THUMBNAIL_SIDES_PX]
    run_in_threads(matchers[0].get_thumbnail, range(len(frames)))
    matches = []
    if stage_px is not None:
        pairs = _list_near_pairs(stage_px, 1.3 * side_px)
        matches += _join_groups(matchers[0], groups, pairs, stage_px)
    for matcher in matchers[: 1 + (matchers[0].factor > 1)]:
        matches += _join_groups(matcher, groups, _iter_pairs_by_order(len(frames)))
    report_progress(_TASK, len(frames), len(frames))

    positions, known = _solve_positions(len(frames), matches), {(one.first, one.second) for one in matches}
    pairs = [pair for pair in list_overlapping_pairs(frames, positions) if groups.connected(*pair)]
    pairs = [pair for pair in pairs if pair not in known]
    found = map_in_threads(lambda pair: matchers[0].verify_match(pair, positions[pair[1]] - positions[pair[0]]), pairs)
    matches += filter(None, track_progress(found, "Aligning tiles", len(pairs)))
    max_residual_px = _remove_outliers(len(frames), matches, max(3, _MAX_RESIDUAL_SHARE * side_px))

    matched = _find_largest_group(len(frames), matches)
    if stage_px is not None and len(matched) < len(frames):
        matches += _build_stage_matches(matches, stage_px, side_px)
    indices = _find_largest_group(len(frames), matches)
    positions = _solve_positions(len(frames), matches)[indices]
    return Layout(indices, positions - positions.min(axis=0), sorted({*indices} - {*matched}), max_residual_px)


def list_overlapping_pairs(frames: Sequence[Frame], positions: np.ndarray) -> list[tuple[int, int]]:
    sizes = np.array([frame.size for frame in frames])
    ends = positions + sizes
    pairs = _list_near_pairs(positions, float(np.hypot(*sizes.max(axis=0))))
    return [(i, j) for i, j in pairs if (positions[i] < ends[j]).all() and (positions[j] < ends[i]).all()]


def _list_near_pairs(positions: np.ndarray, max_distance: float) -> list[tuple[int, int]]:
    """Nearest first."""
    pairs = sorted(KDTree(positions).query_pairs(max_distance))
    return sorted(pairs, key=lambda pair: np.hypot(*positions[pair[0]] - positions[pair[1]]))


def _iter_pairs_by_order(count: int) -> Iterator[tuple[int, int]]:
    """Tiles are usually named in the order of acquisition, so close indices join most of them early."""
    return ((index, index + step) for step in range(1, count) for index in range(count - step))


def _get_stage_positions(frames: Sequence[Frame], pixel_size_um: float | None) -> np.ndarray | None:
    """None unless every tile has its own: microscopes without an encoded stage write a constant."""
    positions_um = [frame.stage_position_um for frame in frames]
    if not pixel_size_um or None in positions_um or len(set(positions_um)) < len(frames):
        return None
    return np.array(positions_um) / pixel_size_um


def _join_groups(
    matcher: Matcher, groups: DisjointSet, pairs: Iterable[tuple[int, int]], stage_px: np.ndarray | None = None
) -> list[Match]:
    """Match those of `pairs` that lie in different `groups`, and merge these."""

    def search_match(pair: tuple[int, int]) -> Match | None:
        return matcher.search_match(
            pair, None if stage_px is None else np.hypot(*stage_px[pair[0]] - stage_px[pair[1]])
        )

    matches, count = [], len(matcher.frames)
    for match in map_in_threads(search_match, (pair for pair in pairs if not groups.connected(*pair))):
        # A match that other threads have made redundant is dropped, so the result is the same on any core count.
        if match and groups.merge(match.first, match.second):
            matches.append(match)
        report_progress(_TASK, count - groups.n_subsets, count)
    return matches


def _solve_positions(count: int, matches: Sequence[Match]) -> np.ndarray:
    """Weighted least squares. A faint ridge fixes the origin of each group."""
    if not matches:
        return np.zeros((count, 2))
    weights = np.sqrt([match.weight for match in matches])[:, None]
    rows, columns = np.repeat(np.arange(len(matches)), 2), np.ravel([(one.first, one.second) for one in matches])
    design = coo_array(((weights * [-1, 1]).ravel(), (rows, columns)), shape=(len(matches), count))
    shifts = weights * [match.shift for match in matches]
    return spsolve((design.T @ design + 1e-11 * eye_array(count)).tocsc(), design.T @ shifts)


def _remove_outliers(count: int, matches: list[Match], tolerance_px: float) -> float:
    """Remove the worst of `matches` until all fit within `tolerance_px`. Returns the largest residual left."""
    while matches:
        positions = _solve_positions(count, matches)
        residuals = [np.hypot(*positions[one.second] - positions[one.first] - one.shift) for one in matches]
        if max(residuals) <= tolerance_px:
            return float(max(residuals))
        del matches[int(np.argmax(residuals))]
    return 0


def _find_largest_group(count: int, matches: Iterable[Match]) -> list[int]:
    groups = DisjointSet(range(count))
    for match in matches:
        groups.merge(match.first, match.second)
    return sorted(max(groups.subsets(), key=len))


def _build_stage_matches(matches: Sequence[Match], stage_px: np.ndarray, side_px: float) -> list[Match]:
    """Weak matches between stage neighbours, if the measured matches confirm the stage and fix its axes."""
    if len(matches) < 2:
        return []
    moves = np.array([stage_px[one.second] - stage_px[one.first] for one in matches])
    shifts, tolerance_px = np.array([one.shift for one in matches]), _MAX_STAGE_ERROR_SHARE * side_px
    inverse = np.linalg.pinv(moves, rtol=0.05)
    if np.abs(moves @ inverse @ shifts - shifts).max() > tolerance_px:
        return []
    found = []
    for first, second in _list_near_pairs(stage_px, 1.3 * side_px):
        coefficients = (move := stage_px[second] - stage_px[first]) @ inverse
        if np.abs(coefficients @ moves - move).max() <= tolerance_px:  # the move lies along the measured directions
            found.append(Match(first, second, coefficients @ shifts, _STAGE_WEIGHT))
    return found
