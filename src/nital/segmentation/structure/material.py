"""Decisions that crops and masks must not change: what the material is, and whether its grains are resolved."""

from dataclasses import replace

import numpy as np

from nital.image.micrograph import Micrograph
from nital.networks.runtime import Network
from nital.segmentation.grain_plan import NO_GRAINS
from nital.segmentation.structure.non_specimen import exclude_non_specimen
from nital.segmentation.structure.survey import StructureSurvey, survey_structure
from nital.simulate.truth import Material

MATERIAL_DESCRIPTIONS = {
    Material.PLAIN_GRAINS: "a single phase with etched boundaries",
    Material.TWINNED_GRAINS: "a twinned metal, such as austenite or brass",
    Material.CONTRASTED_GRAINS: "a single phase whose grains differ in tone",
    Material.FERRITE_PEARLITE: "ferrite beside pearlite or martensite",
    Material.CAST_IRON: "cast iron with graphite",
    Material.PEARLITE: "pearlite",
    Material.MARTENSITE: "martensite or bainite",
    Material.DENDRITES: "a dendritic or eutectic structure",
    Material.COATING: "a sprayed coating",
    Material.UNETCHED: "unetched metal",
    Material.OTHER: "a texture with no network of boundaries",
    Material.TWO_PHASE: "a two-phase alloy without pearlite, such as duplex steel or a heavy alloy",
}
_MAX_SCALE_BAR_FRACTION = 0.03
_STEELS = Material.PLAIN_GRAINS, Material.FERRITE_PEARLITE, Material.PEARLITE
_MIN_STEEL_PROBABILITY = 0.35


def survey_whole_image(image: Micrograph, network: Network) -> tuple[StructureSurvey, bool]:
    """The survey of all the specimen above the info bar, and whether `image.valid` leaves out part of that."""
    if not isinstance(image.pixels, np.ndarray):
        return survey_structure(replace(image, valid=None), network), image.valid is not None
    valid = None
    if image.info_bar_rows:
        valid = np.ones(image.shape, bool)
        valid[-image.info_bar_rows :] = False
    specimen = exclude_non_specimen(replace(image, valid=valid))
    if image.valid is not None:
        valid = specimen.get_valid_mask()
        if np.count_nonzero(valid & ~image.valid) > _MAX_SCALE_BAR_FRACTION * np.count_nonzero(valid):
            return survey_structure(specimen, network), True
        specimen = replace(specimen, valid=valid & image.valid)
    return survey_structure(specimen, network), False


def explain_other_material(survey: StructureSurvey) -> str | None:
    """Why the material is no steel of ferrite and pearlite, as a clause, or None where it is one."""
    probabilities = np.array(survey.material_probabilities)
    if probabilities[list(_STEELS)].sum() >= _MIN_STEEL_PROBABILITY and survey.material in _STEELS:
        return None
    probabilities[list(_STEELS)] = 0
    return f"the image looks like {MATERIAL_DESCRIPTIONS[Material(int(probabilities.argmax()))]}"


def explain_missing_grains(survey: StructureSurvey) -> str | None:
    """Why no grain size can be given, or None where grains are resolved."""
    if survey.has_grains:
        return None
    if survey.material < Material.CAST_IRON:
        return NO_GRAINS
    description = MATERIAL_DESCRIPTIONS[survey.material]
    return f"No grain structure was found: the image looks like {description}, with no resolved grain boundaries."
