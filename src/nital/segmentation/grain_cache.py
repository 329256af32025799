"""A grain finder that caches its results, for a caller that segments the same images repeatedly."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nital.cache import LRUCache
from nital.image.micrograph import Micrograph
from nital.image.tiles import Window, get_full_window
from nital.io.hashing import hash_array, hash_json
from nital.learning.model_file import Member
from nital.segmentation.grain_plan import GrainFinder, GrainPlan, Regions, Stages


class GrainCache:
    """Keys are content hashes of the finder and the image, so no entry can be stale."""

    def __init__(self) -> None:
        self.plans: LRUCache[GrainPlan] = LRUCache(1000)
        self.labels: LRUCache[Regions] = LRUCache(2**28, lambda regions: regions.labels.nbytes)

    def wrap_finder(self, finder: GrainFinder) -> GrainFinder:
        return _CachedFinder(finder, self)


@dataclass(frozen=True, eq=False)
class _CachedFinder:
    finder: GrainFinder
    cache: GrainCache

    @property
    def method(self) -> str:
        return self.finder.method

    def serialize(self) -> tuple[dict[str, Any], dict[str, Member]]:
        return self.finder.serialize()

    def plan(self, image: Micrograph) -> GrainPlan:
        if not isinstance(image.pixels, np.ndarray):
            return self.finder.plan(image)  # a mosaic is too large to keep
        key = (
            self._identity,
            image.white_level,
            image.info_bar_rows,
            hash_array(image.pixels),
            hash_array(image.get_valid_mask()),
        )
        plan = self.cache.plans.get(key, lambda: self.finder.plan(image))
        return replace(plan, finder=self, survey=(key, plan))

    def label(self, image: Micrograph, plan: GrainPlan, window: Window, stages: Stages | None) -> Regions:
        key, own_plan = plan.survey
        if stages is not None or window != get_full_window(image.shape):
            return self.finder.label(image, own_plan, window, stages)

        def compute_regions() -> Regions:
            regions = self.finder.label(image, own_plan, window, None)
            is_small = np.abs(regions.labels).max() < 2**15
            return replace(regions, labels=regions.labels.astype(np.int16 if is_small else np.int32))

        regions = self.cache.labels.get(key, compute_regions)
        return replace(regions, labels=regions.labels.astype(np.int32))

    @cached_property
    def _identity(self) -> tuple[Any, ...]:
        settings, members = self.serialize()
        return hash_json(settings), *(hash_array(np.frombuffer(member, np.uint8)[None]) for member in members.values())
