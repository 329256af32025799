"""Decisions that crops and masks must not change: what the material is, and whether its grains are resolved."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nital.image.micrograph import Micrograph
from nital.networks.runtime import Network
from nital.segmentation.grain_plan import NO_GRAINS
from nital.segmentation.structure.inference import load_structure_network
from nital.segmentation.structure.material_classifier import MaterialClassifier, load_material_classifier
from nital.segmentation.structure.non_specimen import exclude_non_specimen
from nital.segmentation.structure.survey import StructureSurvey, survey_structure
from nital.simulate.truth import VOID, Material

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
_MIN_STEEL_PROBABILITY, _MIN_PEARLITE_PROBABILITY = 0.45, 0.7  # pearlite alone is easily taken for martensite
_MAX_VOID_FRACTION = 0.07  # black pearlite gives up to 0.06
_CLOSE_MARGIN, _CLOSE_PROBABILITY = 2.5, 0.5  # of the grain logit, and of the likeliest material


def identify_material(image: Micrograph) -> StructureSurvey:
    """The one decision about an image's `material` and whether it `has_grains`, by the shipped networks."""
    return survey_whole_image(image, load_structure_network(), load_material_classifier())[0]


def survey_whole_image(
    image: Micrograph, network: Network, classifier: MaterialClassifier | None
) -> tuple[StructureSurvey, bool]:
    """The survey of all the specimen above the info bar, and whether `image.valid` leaves out part of that."""
    if not isinstance(image.pixels, np.ndarray):
        return survey_structure(replace(image, valid=None), network, classifier), image.valid is not None
    valid = None
    if image.info_bar_rows:
        valid = np.ones(image.shape, bool)
        valid[-image.info_bar_rows :] = False
    specimen = exclude_non_specimen(replace(image, valid=valid))
    if image.valid is not None:
        valid = specimen.get_valid_mask()
        if np.count_nonzero(valid & ~image.valid) > _MAX_SCALE_BAR_FRACTION * np.count_nonzero(valid):
            return survey_structure(specimen, network, classifier), True
        specimen = replace(specimen, valid=valid & image.valid)
    return survey_structure(specimen, network, classifier), False


def share_survey(survey: StructureSurvey, survey_specimen: Callable[[], Sequence[StructureSurvey]]) -> StructureSurvey:
    """A close decision is made on the mean evidence of those fields of the specimen that look like this one.

    A directory can hold several materials, so other fields have no say.
    """
    is_grain_decision_close = survey.is_consistent and abs(survey.grain_margin) < _CLOSE_MARGIN
    if not is_grain_decision_close and max(survey.material_probabilities) > _CLOSE_PROBABILITY:
        return survey
    if not (similar := [other for other in survey_specimen() if _are_similar(survey, other)]):
        return survey
    probabilities = np.mean([other.material_probabilities for other in similar], 0)
    grain_logit = np.mean([other.grain_logit for other in similar]) if is_grain_decision_close else survey.grain_logit
    return replace(survey, grain_logit=float(grain_logit), material_probabilities=tuple(probabilities.tolist()))


def _are_similar(first: StructureSurvey, second: StructureSurvey) -> bool:
    """In colour, contrast, size of structure and likely materials."""
    levels, other_levels = first.levels.levels, second.levels.levels
    ratios = np.array([levels.spread / other_levels.spread, first.intercept_px / second.intercept_px])
    return bool(
        np.abs(np.subtract(levels.mean, other_levels.mean)).max() < 0.1
        and np.abs(np.log2(ratios)).max() < 0.5
        and np.minimum(first.material_probabilities, second.material_probabilities).sum() > 0.5
    )


def explain_other_material(survey: StructureSurvey) -> str | None:
    """Why the material is no steel of ferrite and pearlite, as a clause, or None where it is one."""
    probabilities = np.array(survey.material_probabilities)
    min_probability = _MIN_PEARLITE_PROBABILITY if survey.material == Material.PEARLITE else _MIN_STEEL_PROBABILITY
    if survey.material in _STEELS and probabilities[list(_STEELS)].sum() >= min_probability:
        if (void_fraction := survey.class_fractions[VOID]) > _MAX_VOID_FRACTION:
            return f"about {void_fraction:.0%} of the image is graphite or pores"
        return None if survey.has_grains or survey.material != Material.PLAIN_GRAINS else "the image shows no grains"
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
