"""The checks that an edit passes before it is stored."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.limits import MAX_WHOLE_PIXELS
from nital.project.catalog import ImageEntry, Snapshot
from nital.project.drawing import draw_exclusions
from nital.project.grain_examples import GrainLabeller
from nital.project.live import LivePipeline
from nital.project.records import CLICK_KINDS, REGION, Edit
from nital.project.teaching import list_clicks
from nital.runs.corrections import TEACH
from nital.runs.definition import AnalysisDefinition
from nital.runs.registry import get_definition

_MASK_KINDS = "label", "correction", "exclusion", "inclusion", REGION


@dataclass(frozen=True)
class EditValidator:
    """`wait_for_definition` takes an analysis and the key of an image, or "" for the one without a specimen's model."""

    pipeline: LivePipeline
    labeller: GrainLabeller
    wait_for_definition: Callable[[str, str], AnalysisDefinition]

    def validate_edit(self, snapshot: Snapshot, entry: ImageEntry, edit: Edit) -> list[Edit]:
        """Raise if the edit is invalid. Returns the earlier clicks on the same grain or pixel, which it replaces."""
        image, analysis = self.pipeline.images.load_image(snapshot, entry), edit.analysis or ""
        if any(x >= image.shape[1] or y >= image.shape[0] for x, y in edit.points):
            raise NitalError(f"That lies outside the {image.shape[1]} x {image.shape[0]} pixels of {entry.ref.id}.")
        if not snapshot.settings.filter_edits([edit]):
            raise NitalError("That phase has been removed.")
        if edit.kind in CLICK_KINDS:
            grains = self.labeller.get_grains(snapshot, entry, edit.points[0])
            if not (label := grains.get_label(edit.points[0])):
                raise NitalError("There is no grain there.")
            return [click for click in entry.get_edits(*CLICK_KINDS) if grains.get_label(click.points[0]) == label]
        if edit.kind == TEACH:
            self.pipeline.check_edit(self.wait_for_definition(analysis, ""), snapshot, entry, edit)
            return [click for click in list_clicks(entry, analysis) if click.points == edit.points]
        if edit.kind in _MASK_KINDS:
            self._check_mask_edit(snapshot, entry, edit, image)
        else:
            try:
                self.pipeline.check_edit(self.wait_for_definition(analysis, entry.key), snapshot, entry, edit)
            except NitalError:
                if analysis != "grains" or not snapshot.find_edited(*CLICK_KINDS):
                    raise
                # The grade also covers grains that grain size leaves out.
                self.pipeline.check_edit(self.pipeline.get_grain_definition(snapshot), snapshot, entry, edit)
        return []

    def _check_mask_edit(self, snapshot: Snapshot, entry: ImageEntry, edit: Edit, image: Micrograph) -> None:
        if math.prod(image.shape) > MAX_WHOLE_PIXELS:
            raise NitalError(
                f"Painting and excluding work on images of up to {MAX_WHOLE_PIXELS:,} pixels. "
                "Train on fields cut from this mosaic; a run then measures all of it."
            )
        if edit.kind == "exclusion" and not (image.get_valid_mask() & ~draw_exclusions([edit], image.shape)).any():
            raise NitalError("That would exclude the whole image. Draw around the part to leave out.")
        if edit.kind == REGION:
            get_definition(edit.analysis)
            if not (image.get_valid_mask() & draw_exclusions([edit], image.shape)).any():
                raise NitalError("That region lies wholly in excluded area.")
        if edit.kind == "inclusion":
            (x, y), specimen = edit.points[0], self.pipeline.images.load_specimen(snapshot, entry)
            if specimen.get_valid_mask()[y, x] or not image.get_valid_mask()[y, x]:
                raise NitalError("nital did not take that for mount. Click an area that it has hatched by itself.")
