"""The analyses in which a person draws or counts: their templates, and what the page shows of them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from nital.analyses.counts.definition import SCORE_COLOURS, CountAnalysis
from nital.analyses.dimensions.definition import DimensionAnalysis, TemplateEntry
from nital.analyses.dimensions.drawing import KINDS, Drawing
from nital.analyses.dimensions.editing import list_unsnapped_drawings
from nital.project.adjustments import build_adjustment
from nital.project.catalog import Snapshot
from nital.project.images import ImageCache
from nital.report.annotations import Annotation, place_labels
from nital.report.palette import to_css
from nital.runs.corrections import Correction, Segmentation
from nital.runs.recipe import Recipe
from nital.text import fold_name

MANUAL_KINDS = "dimensions", "weld", "counts"
"""These have no result without a person, so an operator's page has their panels too."""


def extend_template(recipe: Any, snapshot: Snapshot, images: ImageCache) -> Recipe:
    """A recipe of dimensions with an entry for each further name that has been drawn, sketched by its first drawing."""
    entries = {fold_name(entry.name): entry for entry in recipe.template}
    for image in snapshot.list_fields("dimensions"):
        if not any(edit.analysis == "dimensions" for edit in image.edits) or not (shape := images.read_shape(image)):
            continue
        for drawing in _list_drawings(
            build_adjustment(snapshot, image, "dimensions", DimensionAnalysis.tools).corrections
        ):
            if KINDS[drawing.kind].measure and fold_name(drawing.name) not in entries:
                sketch = ((drawing.points + 0.5) / shape[::-1]).round(3).tolist()
                entries[fold_name(drawing.name)] = TemplateEntry(name=drawing.name, kind=drawing.kind, sketch=sketch)
    return recipe.copy_with(template=tuple(entries.values()))


@lru_cache(512)
def _list_drawings(edits: tuple[Correction, ...]) -> list[Drawing]:
    return list_unsnapped_drawings((), edits)


def describe_annotations(annotations: Sequence[Annotation], shape: tuple[int, int], origin: np.ndarray) -> list[dict]:
    """In the page's coordinates, in which pixel (0, 0) spans 0 to 1. `origin` is that of the live window."""

    def convert(points: Any) -> list:
        return (np.reshape(points, (-1, 2)) + origin + 0.5).round(2).tolist()

    return [
        {
            "name": one.name,
            "label": one.label,
            "colour": to_css(one.colour),
            "paths": list(map(convert, one.paths)),
            "guides": list(map(convert, one.guides)),
            "handles": convert(one.handles),
            "anchor": convert(one.anchor)[0],
            "label_centre": convert(box.mean(0))[0],
        }
        for one, box in zip(annotations, place_labels(annotations, shape) if annotations else (), strict=True)
    ]


def describe_count(definition: CountAnalysis, image: Any, segmentation: Segmentation) -> dict[str, Any] | None:
    if segmentation.cause:
        return None
    marks = definition.list_marks(image, segmentation)
    return {
        "marks": [{"point": (one.x, one.y), "score": one.score, "is_checked": one.is_checked} for one in marks],
        "is_confirmed": definition.is_confirmed(segmentation, marks),
        "is_grid": definition.is_grid,
        "colours": {"null" if score is None else f"{score:g}": to_css(one) for score, one in SCORE_COLOURS.items()},
    }
