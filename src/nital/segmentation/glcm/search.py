"""Trying windows, feature subsets and classifiers on labelled pixels that were held out."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nital.errors import NitalError
from nital.learning.bayes import LinearDiscriminant, NaiveBayes
from nital.learning.classifier import Classifier
from nital.learning.neighbours import NearestNeighbours
from nital.learning.relieff import compute_relieff_weights
from nital.learning.tree import EntropyTree
from nital.learning.validation import Scores, Split, compute_confusion_matrix
from nital.parallel import map_in_threads
from nital.progress import track_progress
from nital.segmentation.examples import Example
from nital.segmentation.glcm.options import CANDIDATES, WINDOWS, ClassifierName, GlcmOptions
from nital.segmentation.sampling import PixelSample, sample_pixels
from nital.texture.glcm import Glcm, describe_points
from nital.texture.glcm_features import get_feature_rows

CLASSIFIERS: dict[ClassifierName, Callable[[], Classifier]] = {
    "naive-bayes": NaiveBayes,
    "naive-bayes-weibull": partial(NaiveBayes, "weibull"),
    "knn": NearestNeighbours,
    "lda": LinearDiscriminant,
    "tree": EntropyTree,
}
PAPER_SUBSET_SIZES = (1, 2, 3, 4, 5, 6)
SAMPLE_SIZE = 3000
FOLDS = 6


@dataclass(frozen=True)
class Trial:
    """The classifier on the `size` best-ranked features of that window."""

    classifier: ClassifierName
    window: int
    size: int


class GlcmSearch:
    """The sampled pixels' features for every window that the options leave open."""

    def __init__(
        self, examples: Sequence[Example], class_count: int, options: GlcmOptions, windows: Sequence[int] | None = None
    ) -> None:
        self.options = options = options.with_preset()
        self.class_count = class_count
        self.features = CANDIDATES if options.features is None else tuple(dict.fromkeys(options.features))
        if not len(get_feature_rows(self.features)):
            raise NitalError("The list of features is empty. Name at least one, or leave the choice to nital.")
        pairing = options.model_dump(include={"levels", "distance", "direction"}, exclude_none=True)
        if options.window is not None:
            windows = [options.window]
        windows = windows or [size for size in WINDOWS if size > (options.distance or 1)] or WINDOWS[-1:]
        self.glcms = {window: Glcm(window, **pairing) for window in sorted(windows)}
        self.sample: PixelSample = sample_pixels(examples, class_count, SAMPLE_SIZE // class_count, options.seed)
        self.tables = {window: np.empty((len(self.sample), len(self.features)), np.float32) for window in self.glcms}
        for index, part in track_progress(list(self.sample.iter_images()), "Measuring texture"):
            image, ys, xs = examples[index].image, self.sample.rows[part], self.sample.columns[part]
            describe = partial(describe_points, image, ys, xs, features=self.features)
            for window, table in zip(self.glcms, map_in_threads(describe, self.glcms.values()), strict=True):
                self.tables[window][part] = table

    def iter_trials(self, window: int) -> list[Trial]:
        """Simplest first, so that a tie goes to the simpler recipe."""
        names = [self.options.classifier] if self.options.classifier else list(CLASSIFIERS)
        trials = [Trial(name, window, size) for name in names for size in self._list_subset_sizes(name)]
        return sorted(trials, key=lambda trial: trial.size)

    def compute_weights(self, window: int, among: np.ndarray | slice = slice(None)) -> np.ndarray:
        table, classes = self.tables[window][among], self.sample.classes[among]
        return compute_relieff_weights(table, classes, instances=self.options.relieff_instances, seed=self.options.seed)

    def rank_features(self, window: int, among: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Columns from best to worst by ReliefF, or as given where the user named the features."""
        if self.options.features is not None:
            return np.arange(len(self.features))
        return np.argsort(-self.compute_weights(window, among), kind="stable")

    def compute_scores(self, splits: Sequence[Split], task: str) -> dict[Trial, Scores]:
        """Every trial's scores over the held-out parts together. Features are ranked on each training part alone."""
        if not splits:
            return {}
        jobs = [(window, split) for window in self.glcms for split in splits]
        totals: dict[Trial, np.ndarray] = {}
        for confusions in track_progress(
            map_in_threads(lambda job: self._compute_confusions(*job), jobs), task, len(jobs)
        ):
            for trial, confusion in confusions.items():
                totals[trial] = totals.get(trial, 0) + confusion
        return {trial: Scores.from_confusion(confusion) for trial, confusion in totals.items()}

    def fit(self, trial: Trial) -> tuple[tuple[str, ...], Classifier]:
        """The features that the whole sample ranks best, and the classifier fitted to it."""
        columns = self.rank_features(trial.window)[: trial.size]
        classifier = CLASSIFIERS[trial.classifier]().fit(self.tables[trial.window][:, columns], self.sample.classes)
        return tuple(self.features[column] for column in columns), classifier

    def _list_subset_sizes(self, name: ClassifierName) -> tuple[int, ...]:
        if self.options.features is not None or name == "tree":
            return (len(self.features),)
        if name == "knn":  # its search slows sharply with more dimensions
            return PAPER_SUBSET_SIZES
        return (*PAPER_SUBSET_SIZES, 10, len(self.features))

    def _compute_confusions(self, window: int, split: Split) -> dict[Trial, np.ndarray]:
        train, test = split
        ranked, classes = self.tables[window][:, self.rank_features(window, train)], self.sample.classes
        confusions = {}
        for trial in self.iter_trials(window):
            classifier = CLASSIFIERS[trial.classifier]().fit(ranked[train, : trial.size], classes[train])
            predicted = classifier.predict(ranked[test, : trial.size])
            confusions[trial] = compute_confusion_matrix(
                classes[test], predicted, self.class_count, self.sample.weights[test]
            )
        return confusions


def select_best_trial(scores: dict[Trial, Scores], among: Iterable[Trial] | None = None) -> Trial:
    return max(scores if among is None else among, key=lambda trial: scores[trial].mean_iou)
