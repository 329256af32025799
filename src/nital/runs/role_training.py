"""The `train` function of an analysis with roles."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from nital.io.options import ReadOptions
from nital.learning.model_file import check_model_path
from nital.runs.api import build_definition
from nital.runs.fields import Adjustments, Images
from nital.runs.recipe import Recipe
from nital.runs.roles import RoleAnalysis
from nital.runs.training_set import ClassNames, LabelInput
from nital.segmentation.phase_model import PhaseModel

_DOCSTRING = """Train a model for `run_{kind}` from clicks, strokes or label images of its roles: {roles}.

Parameters
----------
images : paths, (rows, columns[, 3]) arrays or Micrographs
points : path, optional
    A CSV file of `image,x,y,phase`, where each phase is a role.
labels : path or (rows, columns) integer arrays, optional
    Strokes or masks, one per image: 0 is unlabelled, and 1, 2, ... are the roles.
output : path, optional
    The model file to write.
classes : path or sequence of str, optional
    The role of each label value, if not in the order above.
pixel_size_um, reading, adjustments
    As for a run. Uses of the Teach tool in `adjustments` count as points.
overwrite : bool
    Replace an existing model at `output`.

Returns
-------
PhaseModel
"""


def make_train_function(definition: type[RoleAnalysis]) -> Callable[..., PhaseModel]:
    def train(
        images: Images,
        points: str | Path | None = None,
        labels: LabelInput | None = None,
        output: str | Path | None = None,
        *,
        classes: ClassNames | None = None,
        pixel_size_um: float | None = None,
        reading: ReadOptions | None = None,
        adjustments: Adjustments | None = None,
        overwrite: bool = False,
    ) -> PhaseModel:
        check_model_path(output, overwrite)
        options: dict[str, Any] = {"points": points, "labels": labels, "classes": classes, "reading": reading}
        analysis = cast(RoleAnalysis, build_definition(Recipe(kind=definition.kind), pixel_size_um, **options))
        model = analysis.train(images, adjustments)
        if output is not None:
            model.save(output)
        return model

    train.__name__ = train.__qualname__ = f"train_{definition.kind}"
    train.__module__ = definition.__module__
    train.__doc__ = _DOCSTRING.format(kind=definition.kind, roles=", ".join(role.name for role in definition.roles))
    return train
