"""The steel paper's method: a classifier on each pixel's grey value and the co-occurrence texture around it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nital import limits
from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile, Window
from nital.learning.classifier import Classifier
from nital.learning.model_file import Member
from nital.parallel import run_in_threads
from nital.segmentation.glcm.options import ClassifierName
from nital.segmentation.glcm.search import CLASSIFIERS, GlcmSearch, Trial
from nital.texture.glcm import Glcm, PairImage, split_bands
from nital.texture.glcm_features import get_feature_rows

QUANTISATION = "equal-width bins of grey 0-255"
_BAND_PIXELS = 2**17  # few enough that a band's features are still in the cache when they are classified


@dataclass(frozen=True, eq=False)
class GlcmSegmenter:
    method: ClassVar[str] = "glcm"

    glcm: Glcm
    features: tuple[str, ...]
    classifier_name: ClassifierName
    classifier: Classifier
    class_count: int

    @property
    def margin(self) -> int:
        return self.glcm.radius

    @property
    def summary(self) -> str:
        return (
            f"{self.classifier_name} on {', '.join(self.features)} ({self.glcm.window} px, {self.glcm.levels} levels)"
        )

    def survey(self, image: Micrograph) -> None:
        """Nothing depends on the whole image."""

    def classify(
        self, part: Micrograph, tile: Tile, survey: None, with_probabilities: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        pairs = PairImage(part, self.glcm)
        top = tile.inner[0].start
        height, width = pairs.grey[tile.inner].shape
        labels = np.empty((height, width), np.uint8)
        probabilities = np.zeros((height, width, self.class_count), np.float32) if with_probabilities else None

        def classify_band(band: Window) -> None:
            rows = slice(band[0].start - top, band[0].stop - top)
            maps = np.empty((len(self.features), *labels[rows].shape), np.float32)
            pairs.fill(band, self.features, maps)
            table = maps.reshape(len(maps), -1).T
            labels[rows] = self.classifier.predict(table).reshape(-1, width) + 1
            if probabilities is not None:
                shares = self.classifier.predict_proba(table)
                probabilities[rows, :, self.classifier.classes_] = shares.reshape(*maps.shape[1:], -1)

        run_in_threads(classify_band, split_bands(tile.inner, max(16, _BAND_PIXELS // width)))
        return labels, probabilities

    def serialize(self) -> tuple[dict[str, Any], dict[str, Member]]:
        settings = {
            "glcm": asdict(self.glcm),
            "quantisation": QUANTISATION,
            "features": list(self.features),
            "classifier": self.classifier_name,
            "class_count": self.class_count,
        }
        return settings, dict(self.classifier.serialize())

    @classmethod
    def deserialize(cls, settings: Mapping[str, Any], members: Mapping[str, Member]) -> Self:
        features, name, class_count = tuple(settings["features"]), settings["classifier"], int(settings["class_count"])
        if settings["quantisation"] != QUANTISATION:
            raise ValueError(f"unknown quantisation {settings['quantisation']!r}")
        if not 0 < len(get_feature_rows(features)) == len(set(features)):
            raise ValueError("its features are missing or repeated")
        classifier = CLASSIFIERS[name]().deserialize(members, len(features))
        if not 0 <= classifier.classes_[0] < classifier.classes_[-1] < class_count <= limits.MAX_CLASSES:
            raise ValueError("its classes are out of range")
        return cls(Glcm(**settings["glcm"]), features, name, classifier, class_count)

    @classmethod
    def from_trial(cls, search: GlcmSearch, trial: Trial) -> Self:
        features, classifier = search.fit(trial)
        return cls(search.glcms[trial.window], features, trial.classifier, classifier, search.class_count)
