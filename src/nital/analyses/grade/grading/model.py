"""A trained grade model: everything that decides its answer, from finding the grains to the scale."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from nital.analyses.grade.grading.feature_settings import FeatureSettings
from nital.analyses.grade.grading.features import GrainFeatures, measure_features
from nital.analyses.grade.grading.grader import FieldGrade, Grader
from nital.analyses.grade.grading.scale import GradeScale
from nital.image.micrograph import Micrograph
from nital.image.resampling import get_zoom_to
from nital.io.depth import Depth
from nital.learning.model_file import add_prefix, read_model, strip_prefix, translate_model_errors, write_model
from nital.segmentation.grain_map import restore_finder
from nital.segmentation.grain_plan import GrainFinder


@dataclass(frozen=True, eq=False)
class GradeModel:
    grader: Grader
    finder: GrainFinder
    settings: FeatureSettings
    pixel_size_um: float | None
    depth: Depth
    simulated: bool

    def measure(self, image: Micrograph, labels: Any) -> GrainFeatures:
        """The features of these grains, at the pixel size of training."""
        return measure_features(image, labels, self.settings, get_zoom_to(image, self.pixel_size_um))

    def grade(self, image: Micrograph, labels: Any) -> FieldGrade | None:
        """The grade of these grains, which may have been corrected by hand. None if there are none."""
        return self.grade_measured(image, self.measure(image, labels))

    def grade_measured(self, image: Micrograph, features: GrainFeatures) -> FieldGrade | None:
        found = self.grader.grade(features)
        return found and replace(found, warnings=found.warnings + self._check_pixel_size(image))

    def _check_pixel_size(self, image: Micrograph) -> tuple[str, ...]:
        if self.pixel_size_um and not image.pixel_size_um:
            return (f"The pixel size is unknown, and was taken to be the model's {self.pixel_size_um:.4g} µm.",)
        if (zoom := get_zoom_to(image, self.pixel_size_um)) != 1:
            return (f"Rescaled by {float(zoom):.3g} to the model's {self.pixel_size_um:.4g} µm per pixel.",)
        return ()

    def with_scale(self, scale: GradeScale) -> GradeModel:
        return replace(self, grader=replace(self.grader, scale=scale))

    def save(self, path: str | Path) -> None:
        (grader, grader_members), (finder, finder_members) = self.grader.serialize(), self.finder.serialize()
        manifest = grader | {
            "finder": finder,
            "feature_settings": self.settings.model_dump(),
            "pixel_size_um": self.pixel_size_um,
            "depth": asdict(self.depth),
            "simulated": self.simulated,
        }
        members = add_prefix("classifier", grader_members) | add_prefix("finder", finder_members)
        write_model(path, "grade", manifest, members)

    @staticmethod
    def load(path: str | Path) -> GradeModel:
        manifest, members = read_model(path, "grade")
        with translate_model_errors(path):
            return GradeModel(
                Grader.deserialize(manifest, strip_prefix("classifier", members)),
                restore_finder(manifest["finder"], strip_prefix("finder", members)),
                FeatureSettings(**manifest["feature_settings"]),
                manifest["pixel_size_um"] and float(manifest["pixel_size_um"]),
                Depth(str(manifest["depth"]["dtype"]), float(manifest["depth"]["white_level"])),
                bool(manifest["simulated"]),
            )
