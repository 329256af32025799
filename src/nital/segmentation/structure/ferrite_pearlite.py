"""The built-in phase model for ferrite-pearlite steel, which needs no labels."""

from nital.io.depth import Depth
from nital.networks.runtime import Network
from nital.networks.shipped import read_shipped_graph
from nital.segmentation.fraction_error import FractionError
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.structure.phase_segmenter import FerritePearliteSegmenter

# The largest error on the steel-mosaic training images, at the chosen zoom or half of it.
_ERROR = FractionError(half_widths=(3.1, 3.1), reference_percents=(40, 60))


def load_ferrite_pearlite_network() -> Network:
    """In float: the 8-bit graph can choose another zoom, which moves the ferrite beside martensite by 4 points."""
    return Network(read_shipped_graph("structure"))


def load_ferrite_pearlite_model() -> PhaseModel:
    """A model with the classes ferrite and pearlite, for any usual magnification and tint.

    Segmenting an image of plainly another material raises `NitalError` with the cause.
    """
    segmenter = FerritePearliteSegmenter(load_ferrite_pearlite_network())
    return PhaseModel(("ferrite", "pearlite"), segmenter, None, Depth("uint8", 255), None, False, None, _ERROR)
