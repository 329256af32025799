"""Burnt-in scale bars to exclude, found without OCR: a level line of one drawing colour, with lettering beside it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations

import cv2
import numpy as np

from nital.io.bars.lines import (
    MAX_LINES,
    MIN_CONTRAST,
    Line,
    find_lines,
    find_run,
    get_colour_distance,
    is_drawing_colour,
)
from nital.io.bars.text import Box, find_words, merge_boxes

MAX_WIDTH_SHARE = 0.75


@dataclass(frozen=True)
class ScaleBar:
    """`boxes` cover the bar (`line`), its lettering and its backing."""

    length_px: float
    line: Box
    boxes: tuple[Box, ...]


@dataclass(frozen=True, eq=False)
class _Candidate:
    line: Line
    ink: np.ndarray
    word: Box | None = None
    word_ink: np.ndarray | None = None
    is_word_in_line_colour: bool = False


def find_scale_bars(pixels: np.ndarray, image_width: int) -> list[ScaleBar]:
    """The likeliest bars in an 8-bit part of an image."""
    inks = _build_ink_masks(pixels)
    found = [
        _Candidate(line, ink)
        for ink in inks
        for line in _join_halves(find_lines(pixels, ink, image_width))
        if line.box.columns <= MAX_WIDTH_SHARE * image_width and not _is_frame_side(line.box, ink)
    ]
    # The strict and the lenient threshold often find the same line.
    found = [
        candidate
        for index, candidate in enumerate(found)
        if not any(max(candidate.line.box.get_gaps(other.line.box)) < 0 for other in found[:index])
    ]
    found = [_attach_word(candidate, pixels, inks) for candidate in found[:MAX_LINES]]
    # A frame or the margin of a backing also has lettering near it, but surrounds the bar or has another colour.
    found = [one for one in found if one.is_word_in_line_colour] or [one for one in found if one.word]
    return [
        _build_scale_bar(one, pixels)
        for one in found
        if not any(_is_frame_of(one, other.line.box) for other in found if other is not one)
    ]


def _build_ink_masks(pixels: np.ndarray) -> list[np.ndarray]:
    """Masks of the drawing colours: vivid ones, then white and black, each lenient and strict."""
    if pixels.ndim == 2:
        return [pixels >= 160, pixels <= 90, pixels >= 240, pixels <= 15]
    red, green, blue = cv2.split(pixels)
    low, high = cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)
    return [high - low >= 90, low >= 160, high <= 90, low >= 240, high <= 15, high - low >= 180]


def _is_frame_side(line: Box, ink: np.ndarray) -> bool:
    """Both ends turn the same way and run on to a second line."""
    down = ink[:, line.left] & ink[:, line.right - 1]
    top, bottom = find_run(down, line.top)
    ends = [row for row in (top, bottom - 1) if not line.top - 2 <= row <= line.bottom + 1]
    return any(ink[row, line.left : line.right].all() for row in ends)


def _join_halves(lines: list[Line]) -> list[Line]:
    """Some bars have their length written in a gap in the middle."""
    for first, second in permutations(lines, 2):
        one, other = first.box, second.box
        is_level = (one.top, one.bottom) == (other.top, other.bottom)
        if is_level and 0 < other.left - one.right < 2 * one.columns and 0.8 < one.columns / other.columns < 1.25:
            joined = replace(first, box=merge_boxes([one, other]))
            return _join_halves([joined, *(line for line in lines if line not in (first, second))])
    return lines


def _attach_word(candidate: _Candidate, pixels: np.ndarray, inks: list[np.ndarray]) -> _Candidate:
    line = candidate.line
    reach = min(200, max(50, line.box.columns // 2, 6 * line.box.rows))
    area = line.box.grow(reach, 3 * reach, pixels.shape)
    for ink, is_line_colour in _iter_word_inks(candidate, pixels, inks):
        part = ink[area.window].copy()
        part[line.box.move(-area.top, -area.left).grow(1, 0, part.shape).window] = False  # a "µ" may touch the bar
        words = [word.move(area.top, area.left) for word in find_words(part)]
        words = [word for word in words if _is_label_of(word, line.box) and _is_printed(word, pixels, ink, line)]
        if words:
            word = max(words, key=lambda word: (-max(0, word.get_gaps(line.box)[1]), word.rows * word.columns))
            return replace(candidate, word=word, word_ink=ink, is_word_in_line_colour=is_line_colour)
    return candidate


def _iter_word_inks(
    candidate: _Candidate, pixels: np.ndarray, inks: list[np.ndarray]
) -> Iterator[tuple[np.ndarray, bool]]:
    """Masks in which to look for lettering, and whether each shows the line's colour."""
    yield candidate.ink, True
    # Thin strokes do not reach the full colour.
    distance = get_colour_distance(pixels, candidate.line.colour)
    for share in (0.6, 0.75) if candidate.line.has_backing else (0.6,):
        yield distance <= share * candidate.line.contrast, True
    yield from ((ink, False) for ink in inks if ink is not candidate.ink)


def _is_label_of(word: Box, line: Box) -> bool:
    gap_rows, gap_columns = word.get_gaps(line)
    in_proportion = word.columns >= 1.8 * word.rows and line.columns >= 1.5 * word.rows
    return in_proportion and gap_rows <= 2 * word.rows and gap_columns <= 3 * word.rows


def _is_printed(word: Box, pixels: np.ndarray, ink: np.ndarray, line: Line) -> bool:
    """Letters stand well clear of what is behind them, and reach a drawing colour unless they are on a backing."""
    part, letters = np.atleast_3d(pixels[word.window]).astype(np.int16), ink[word.window]
    if letters.mean() > 0.6:
        return False
    strokes, behind = part[letters], np.median(part[~letters], axis=0)
    distance = np.abs(strokes - behind).max(axis=1)
    core = np.argsort(distance)[int(0.8 * len(distance))]
    is_on_backing = line.has_backing and is_drawing_colour(behind)
    return bool(distance[core] >= MIN_CONTRAST) and (is_on_backing or is_drawing_colour(strokes[core]))


def _is_frame_of(candidate: _Candidate, other: Box) -> bool:
    box = candidate.line.box
    reach = 4 * candidate.word.rows if candidate.word else box.columns
    return box.left <= other.left + 2 and box.right >= other.right - 2 and box.get_gaps(other)[0] <= reach


def _build_scale_bar(candidate: _Candidate, pixels: np.ndarray) -> ScaleBar:
    line, word, box = candidate.line, candidate.word, candidate.line.box
    distance = get_colour_distance(pixels[:, box.left : box.right], line.colour)
    parts, tick_columns = [box], 0.0
    # The tight threshold separates a tick from a phase of a similar shade.
    for ink in (distance <= line.contrast / 2, distance <= 1.5 * line.tolerance):
        if tick_columns := _measure_ticks(ink, box):
            top, bottom = find_run(ink[:, int(tick_columns // 2)], (box.top + box.bottom) // 2)
            parts.append(
                Box(max(top, box.top - box.columns), box.left, min(bottom, box.bottom + box.columns), box.right)
            )
            break
    other_words = _find_aligned_words(word, candidate.word_ink) if word and candidate.word_ink is not None else []
    margin = 2 + (word.rows // 4 if word else 0)
    covered = _include_backing(merge_boxes([*parts, word or box]).grow(2, 2, pixels.shape), pixels)
    boxes = tuple(part.grow(margin, margin, pixels.shape) for part in (covered, *other_words))
    return ScaleBar(box.columns - tick_columns, box, boxes)


def _measure_ticks(ink: np.ndarray, box: Box) -> float:
    """The width of the end ticks, or 0. `ink` spans the columns of `box`."""
    for row in (box.bottom + 1, box.top - 2):
        marks = ink[row]
        if marks[:2].any() and marks[-2:].any():
            first, last = (find_run(end, int(not end[0]))[1] for end in (marks, marks[::-1]))
            if abs(first - last) <= 2 and max(first, last) <= 2 * box.rows + 2:
                return (first + last) / 2
    return 0


def _find_aligned_words(word: Box, ink: np.ndarray) -> list[Box]:
    """Voltage and magnification, which some instruments write over the picture beside the scale."""
    strip = word.grow(word.rows // 2, ink.shape[1], ink.shape)
    found = (other.move(strip.top, 0) for other in find_words(ink[strip.window]))
    return [other for other in found if abs(other.top - word.top) <= 1 and 0.7 * word.rows <= other.rows <= word.rows]


def _include_backing(box: Box, pixels: np.ndarray) -> Box:
    """Grow the box over the flat colour behind the bar, where that ends soon."""
    area = box.grow(2 * box.rows, 2 * box.rows, pixels.shape)
    part, inner = np.atleast_3d(pixels[area.window]), box.move(-area.top, -area.left)
    flat = np.abs(part - np.median(part[inner.window], axis=(0, 1))).max(axis=2) <= 16
    down, across = flat[:, inner.window[1]].mean(axis=1) >= 0.8, flat[inner.window[0]].mean(axis=0) >= 0.8
    down[inner.window[0]] = across[inner.window[1]] = True
    (top, bottom), (left, right) = find_run(down, inner.top), find_run(across, inner.left)
    backing = Box(top, left, bottom, right).move(area.top, area.left)
    is_unbounded = backing.top == area.top > 0 or backing.left == area.left > 0 or backing.rows > 2.5 * box.rows
    return box if is_unbounded else backing
