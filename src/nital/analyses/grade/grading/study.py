"""The aluminium paper's comparison of features and models, on anyone's clicked grains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nital.analyses.grade.grading.labelled import GrainField, LabelledGrains
from nital.analyses.grade.grading.validation import (
    FOLDS,
    GrainScores,
    HeldOut,
    cross_validate,
    cross_validate_by_image,
    describe_validation,
    select_best_model,
)
from nital.errors import NitalError
from nital.learning.classifier import fit_standardisation, standardise_columns
from nital.learning.model_names import MODEL_NAMES
from nital.learning.selection import Selection, select_features
from nital.learning.two_class import oversample_minority
from nital.learning.validation import split_randomly

_MIN_GRAINS_PER_CLASS = 5


@dataclass(frozen=True, eq=False)
class GradeStudy:
    """`held_out` and `compute_scores` are by protocol, then by model. The protocols are:

    "leak_free": folds of whole images, with selection, scaling and SMOTE inside each; absent if no fold can be made.
    "raw" and "smote": the paper's random 80:20 split, without and with SMOTE of the training part.
    "smote_then_folds": the paper's ten folds of the training part after SMOTE, which leak.
    """

    good_count: int
    bad_count: int
    selection: Selection
    held_out: Mapping[str, Mapping[str, HeldOut]]
    scores: Mapping[str, Mapping[str, GrainScores]]
    notes: tuple[str, ...]
    simulated: bool

    @property
    def best(self) -> str | None:
        return select_best_model(self.scores["leak_free"]) if "leak_free" in self.scores else None


def run_grade_study(
    fields: Sequence[GrainField],
    columns: Sequence[int] | None = None,
    names: Sequence[str] = MODEL_NAMES,
    seed: int = 0,
    notes: Sequence[str] = (),
    simulated: bool = False,
) -> GradeStudy:
    """With `columns` None, features are selected in each training part. `selection` is that of all the grains."""
    from sklearn.model_selection import StratifiedKFold

    grains = LabelledGrains.from_fields(fields)
    table, good = grains.table, grains.good
    if grains.minority_count < _MIN_GRAINS_PER_CLASS:
        raise NitalError(
            f"A study needs at least {_MIN_GRAINS_PER_CLASS} good and {_MIN_GRAINS_PER_CLASS} bad grains, for SMOTE "
            "and for "
            f"holding some out, but found {good.sum()} and {len(good) - good.sum()}. Click more grains."
        )
    held_out = {"leak_free": cross_validate_by_image(grains, names, columns, seed)}

    train, test = split_randomly(good, seed=seed)
    kept = select_features(table[train], good[train], seed).kept if columns is None else columns
    for protocol, smote in {"raw": False, "smote": True}.items():
        held_out[protocol] = cross_validate(
            table, good, [(train, test)], names, kept, smote=smote, seed=seed, task="Splitting 80:20"
        )
    chosen = table[train][:, kept].T
    padded, padded_good = oversample_minority(
        standardise_columns(chosen, fit_standardisation(chosen)).T, good[train], seed
    )
    folds = StratifiedKFold(min(FOLDS, len(padded) // 2), shuffle=True, random_state=seed).split(padded, padded_good)
    held_out["smote_then_folds"] = cross_validate(
        padded, padded_good, list(folds), names, range(len(kept)), smote=False, seed=seed, task="Folding after SMOTE"
    )

    held_out = {protocol: models for protocol, models in held_out.items() if models}
    return GradeStudy(
        good_count=int(good.sum()),
        bad_count=int(np.sum(good == 0)),
        selection=select_features(table, good, seed),
        held_out=held_out,
        scores={
            key: {name: found.compute_scores() for name, found in models.items()} for key, models in held_out.items()
        },
        notes=(*notes, *describe_validation(grains, len(grains.split_folds(FOLDS)))),
        simulated=simulated,
    )
