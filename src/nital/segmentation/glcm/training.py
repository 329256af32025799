"""Choosing the steel paper's window, features and classifier on held-out images."""

from collections.abc import Sequence

from nital.learning.validation import Scores, split_group_folds
from nital.segmentation.examples import Example
from nital.segmentation.glcm.options import LEVELS, GlcmOptions
from nital.segmentation.glcm.search import FOLDS, GlcmSearch, Trial, select_best_trial
from nital.segmentation.glcm.segmenter import GlcmSegmenter


def train_glcm(
    examples: Sequence[Example], class_count: int, options: GlcmOptions | None = None
) -> tuple[GlcmSegmenter, Scores | None]:
    """Choose what the options leave open by mean IoU on held-out images, then fit to all of them.

    The scores are the chosen recipe's on those images, or None where the labels are too few to hold any out.
    """
    options = (options or GlcmOptions()).with_preset()
    best: tuple[GlcmSegmenter, Scores] | None = None
    for levels in LEVELS if options.levels is None else [options.levels]:
        search = GlcmSearch(examples, class_count, options.model_copy(update={"levels": levels}))
        folds = split_group_folds(search.sample.groups, search.sample.classes, FOLDS)
        if not folds:
            return GlcmSegmenter.from_trial(search, _build_unvalidated_trial(search)), None
        scores = search.compute_scores(folds, f"Choosing a recipe with {levels} grey levels")
        trial = select_best_trial(scores)
        if best is None or scores[trial].mean_iou > best[1].mean_iou:
            best = GlcmSegmenter.from_trial(search, trial), scores[trial]
    assert best is not None
    return best


def _build_unvalidated_trial(search: GlcmSearch) -> Trial:
    """With a point or two a class, a small window and the nearest class mean over all features are safest."""
    window = min(search.glcms, key=lambda size: abs(size - 31))
    return max(search.iter_trials(window), key=lambda trial: (trial.classifier == "lda", trial.size))
