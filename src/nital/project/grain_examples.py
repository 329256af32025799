"""Good and bad clicks, resolved against the grains as they are shown."""

from dataclasses import dataclass

from nital.cache import LRUCache
from nital.project.catalog import ImageEntry, Snapshot
from nital.project.images import Point
from nital.project.live import LiveField, LivePipeline
from nital.project.records import CLICK_KINDS, Edit


@dataclass(frozen=True)
class GrainExamples:
    """By grain number, the click that counts: the last one on that grain. A click on no grain does not count."""

    clicks: dict[int, Edit]

    def get_counts(self) -> tuple[int, int]:
        """Of good and of bad grains."""
        good_count = sum(click.kind == "good" for click in self.clicks.values())
        return good_count, len(self.clicks) - good_count


class GrainLabeller:
    def __init__(self, pipeline: LivePipeline) -> None:
        self._pipeline = pipeline
        self._examples: LRUCache[GrainExamples] = LRUCache(1024)

    def get_grains(self, snapshot: Snapshot, entry: ImageEntry, centre: Point | None = None) -> LiveField:
        """The corrected grains. On a very large image, those around `centre`, by default the last click."""
        clicks = entry.get_edits(*CLICK_KINDS)
        centre = centre or (clicks[-1].points[0] if clicks else (0, 0))
        return self._pipeline.get_field(self._pipeline.get_grain_definition(snapshot), snapshot, entry, centre)

    def get_key(self, snapshot: Snapshot, entry: ImageEntry) -> object:
        """A cache key for an image's grains, scale and clicks."""
        definition = self._pipeline.get_grain_definition(snapshot)
        return self._pipeline.get_result_key(definition, snapshot, entry), entry.get_edits(*CLICK_KINDS)

    def peek_kinds(self, snapshot: Snapshot, entry: ImageEntry) -> set[str]:
        """The kinds of the clicks that count. It finds no grains: until they are known, every click counts."""
        clicks = entry.get_edits(*CLICK_KINDS)
        examples = self._examples.peek(self.get_key(snapshot, entry)) if clicks else None
        return {click.kind for click in (examples.clicks.values() if examples else clicks)}

    def get_examples(self, snapshot: Snapshot, entry: ImageEntry) -> GrainExamples:
        if not entry.get_edits(*CLICK_KINDS):
            return GrainExamples({})
        return self._examples.get(
            self.get_key(snapshot, entry), lambda: resolve_clicks(self.get_grains(snapshot, entry), entry)
        )


def resolve_clicks(grains: LiveField, entry: ImageEntry) -> GrainExamples:
    clicks = {grains.get_label(click.points[0]): click for click in entry.get_edits(*CLICK_KINDS)}
    clicks.pop(0, None)
    return GrainExamples(clicks)
