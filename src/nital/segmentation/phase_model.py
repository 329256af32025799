"""A trained phase model: everything that decides its answer."""

from dataclasses import asdict, dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from nital.image.micrograph import Micrograph
from nital.image.resampling import get_zoom_to
from nital.io.depth import Depth
from nital.learning.model_file import (
    add_prefix,
    read_member_array,
    read_model,
    strip_prefix,
    translate_model_errors,
    write_model,
)
from nital.learning.validation import Scores
from nital.segmentation.drift import TRAITS, DriftDetector
from nital.segmentation.finetune.segmenter import NetworkSegmenter
from nital.segmentation.fraction_error import FractionError
from nital.segmentation.glcm.segmenter import GlcmSegmenter
from nital.segmentation.hybrid.segmenter import HybridSegmenter
from nital.segmentation.segmenter import Segmenter
from nital.segmentation.threshold.segmenter import ThresholdSegmenter

_SEGMENTERS: dict[str, type[Segmenter]] = {
    kind.method: kind for kind in (HybridSegmenter, GlcmSegmenter, ThresholdSegmenter, NetworkSegmenter)
}
METHODS = tuple(_SEGMENTERS)
"""The methods that can be trained."""


@dataclass(frozen=True, eq=False)
class PhaseModel:
    """`scores` come from labels held out in training, and are None where none could be.

    `fraction_error` widens each fraction's interval. Models of the method "threshold" have none.
    """

    classes: tuple[str, ...]
    segmenter: Segmenter
    pixel_size_um: float | None
    depth: Depth
    scores: Scores | None
    simulated: bool
    drift_detector: DriftDetector | None = None
    fraction_error: FractionError | None = None

    @property
    def method(self) -> str:
        return self.segmenter.method

    def adapt(self, image: Micrograph) -> tuple[PhaseModel, Fraction, float]:
        """The model for this image, its zoom, and a further half-width of its fractions in percentage points."""
        # A grey limit means the same at any magnification.
        return self, Fraction(1) if self.method == "threshold" else get_zoom_to(image, self.pixel_size_um), 0

    def save(self, path: str | Path) -> None:
        settings, members = self.segmenter.serialize()
        manifest = {
            "method": self.method,
            "classes": self.classes,
            "settings": settings,
            "pixel_size_um": self.pixel_size_um,
            "depth": asdict(self.depth),
            "scores": self.scores and asdict(self.scores),
            "simulated": self.simulated,
            "fraction_error": self.fraction_error and asdict(self.fraction_error),
        }
        members = add_prefix(self.method, members)
        if self.drift_detector:
            manifest["familiar_reach"] = self.drift_detector.max_distance
            members["familiar_patches"] = self.drift_detector.patches
        write_model(path, "phases", manifest, members)

    @staticmethod
    def load(path: str | Path) -> PhaseModel:
        manifest, members = read_model(path, "phases")
        with translate_model_errors(path):
            method, classes = manifest["method"], tuple(map(str, manifest["classes"]))
            segmenter = _SEGMENTERS[method].deserialize(manifest["settings"], strip_prefix(method, members))
            if segmenter.class_count != len(classes):
                raise ValueError("its class names and its classifier do not match")
            drift_detector = fraction_error = None
            if "familiar_reach" in manifest:
                patches = read_member_array(members, "familiar_patches", np.float32, (None, len(TRAITS)))
                drift_detector = DriftDetector(patches, float(manifest["familiar_reach"]))
            if stored := manifest.get("fraction_error"):
                columns = np.array([stored["half_widths"], stored["reference_percents"]], float).reshape(
                    2, len(classes)
                )
                fraction_error = FractionError(*map(tuple, columns.tolist()))
            return PhaseModel(
                classes,
                segmenter,
                manifest["pixel_size_um"] and float(manifest["pixel_size_um"]),
                Depth(**manifest["depth"]),
                manifest["scores"] and Scores.from_dict(manifest["scores"]),
                bool(manifest["simulated"]),
                drift_detector,
                fraction_error,
            )
