"""The structure network's surveys of each specimen's fields, from which a close decision about a field is made."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from nital.cache import LRUCache
from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.io.options import ReadOptions
from nital.io.reading import read_micrograph
from nital.runs.fields import Field
from nital.segmentation.structure.material import identify_material
from nital.segmentation.structure.survey import StructureSurvey

_MAX_FIELD_COUNT = 6


class SpecimenSurveys:
    """Fields are read and surveyed only when they are first asked for."""

    def __init__(self, fields: Sequence[Field], specimens: Mapping[str, str], reading: ReadOptions) -> None:
        groups: dict[str, list[Field]] = {}
        for field in sorted(fields, key=lambda field: field.ref.id):
            groups.setdefault(specimens[field.ref.id], []).append(field)
        self._sources = {
            name: [field.source for field in group[:: -(-len(group) // _MAX_FIELD_COUNT)]]
            for name, group in groups.items()
            if len(group) > 1
        }
        self._specimens, self._reading = specimens, reading
        self._surveys: LRUCache[list[StructureSurvey]] = LRUCache(64)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_surveys": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _surveys=LRUCache(64))

    def __call__(self, image: Micrograph) -> list[StructureSurvey]:
        """Those of the image's specimen; none if it is the only field."""
        name = self._specimens.get(image.id, "")
        return self._surveys.get(name, partial(self._survey_sources, self._sources.get(name, [])))

    def _survey_sources(self, sources: Sequence[Any]) -> list[StructureSurvey]:
        surveys = []
        for source in sources:
            with suppress(NitalError):  # the run reports an unreadable field in its own turn
                surveys.append(identify_material(read_micrograph(source, self._reading)))
        return surveys
