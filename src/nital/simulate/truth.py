"""The pixel classes and materials that the simulator labels and the structure network predicts."""

from enum import IntEnum

MATRIX, CONSTITUENT, VOID, NON_SPECIMEN = range(4)
CLASS_COUNT = 4


class Material(IntEnum):
    """Values are output indices of the structure network."""

    PLAIN_GRAINS = 0
    TWINNED_GRAINS = 1
    CONTRASTED_GRAINS = 2
    FERRITE_PEARLITE = 3
    CAST_IRON = 4
    PEARLITE = 5
    MARTENSITE = 6
    DENDRITES = 7
    COATING = 8
    UNETCHED = 9
    OTHER = 10
    TWO_PHASE = 11  # only the material classifier has this output
