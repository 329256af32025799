"""Label strokes and excluded outlines as pixels."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from nital.image.tiles import Window, get_full_window
from nital.project.records import Edit, Strokes
from nital.runs.label_edits import draw_shapes, get_bounds


def draw_strokes(strokes: Strokes, window: Window) -> np.ndarray:
    """uint8 class numbers over a window; 0 where there is no stroke."""
    return draw_shapes(((edit.points, edit.radius_px, number) for edit, number in strokes), window)


@lru_cache(512)
def find_labelled_classes(strokes: Strokes) -> frozenset[int]:
    """The class numbers of which some pixels have not been erased or painted over."""
    if not strokes:
        return frozenset()
    points = np.concatenate([edit.points for edit, _ in strokes])
    labels = draw_strokes(strokes, get_bounds(points, max(edit.radius_px for edit, _ in strokes) + 1))
    return frozenset(np.unique(labels[labels > 0]).tolist())


def draw_exclusions(outlines: Iterable[Edit], shape: tuple[int, ...]) -> np.ndarray:
    return draw_shapes(((outline.points, None, 1) for outline in outlines), get_full_window(shape)).view(bool)


def draw_uncounted(exclusions: Iterable[Edit], regions: Sequence[Edit], shape: tuple[int, ...]) -> np.ndarray:
    """The excluded areas and, if there are `regions`, all that lies in none of them."""
    mask = draw_exclusions(exclusions, shape)
    return mask | ~draw_exclusions(regions, shape) if regions else mask
