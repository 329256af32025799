"""A whole analysis in one file: dark spots per area."""

import cv2
import numpy as np
from pydantic import Field

from nital.measure.estimate import Estimate
from nital.measure.regions import build_object_table, measure_regions
from nital.report.overlay import build_object_overlay
from nital.results.quantity import Quantity
from nital.runs.api import make_run_function
from nital.runs.corrections import OBJECT_TOOLS, Segmentation
from nital.runs.definition import AnalysisDefinition, Measurement
from nital.runs.recipe import Recipe


class SpotRecipe(Recipe):
    max_grey: int = Field(default=100, ge=0, le=255, description="The brightest grey level of a spot.")


class SpotAnalysis(AnalysisDefinition[SpotRecipe]):
    """Count dark spots."""

    kind = "spots"
    options_model = SpotRecipe
    title = "Dark spots"
    object_name = "spot"
    tools = OBJECT_TOOLS
    quantities = (
        Quantity("spot_count", "Spots", aggregation="sum", precision=0, headline=True),
        Quantity("spots_per_mm2", "Spot density", "per mm²", aggregation="ratio", headline=True),
    )

    def segment(self, image):
        is_dark = (image.to_grey8() <= self.options.max_grey) & image.get_valid_mask()
        return Segmentation(cv2.connectedComponents(is_dark.view(np.uint8))[1])

    def measure(self, image, segmentation):
        valid = image.get_valid_mask()
        numbers, regions = measure_regions(segmentation.labels, valid)
        estimates = {"spot_count": Estimate(value=len(numbers))}
        if image.pixel_size_um:
            area_mm2 = valid.sum() * (image.pixel_size_um / 1000) ** 2
            estimates["spots_per_mm2"] = Estimate.from_density(len(numbers), area_mm2)
        overlay = build_object_overlay(segmentation.labels, valid, numbers, np.zeros_like(numbers), ["spot"])
        return Measurement(estimates, overlay, build_object_table(numbers, regions, image.pixel_size_um, "spot"))


run_spots = make_run_function(SpotAnalysis)
