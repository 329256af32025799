"""The grains of one phase, beside the fractions that `phases` gives for the same model."""

import numpy as np
import pytest

import nital
from nital.analyses.grains.definition import GrainAnalysis, GrainRecipe
from nital.analyses.phases.definition import PhaseAnalysis, PhaseRecipe
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment
from nital.runs.pipeline import correct_field, measure_field, segment_field

KEY = "ferrite fraction_percent"


@pytest.fixture(scope="module")
def image():
    return nital.Micrograph(nital.simulate_steel((384, 448), 3, "air-cooled").pixels, pixel_size_um=1)


@pytest.fixture(scope="module")
def analyses(image):
    grains = GrainAnalysis(GrainRecipe(kind="grains", phase_model="ferrite-pearlite", phase="ferrite"))
    phases = PhaseAnalysis(PhaseRecipe(kind="phases", model="ferrite-pearlite"))
    return [(definition, segment_field(definition, image)) for definition in (grains, phases)]


def measure_corrected(image, definition, segmentation, corrections):
    corrected = correct_field(definition, image, segmentation, Adjustment(corrections=corrections))
    return corrected.labels, measure_field(definition, image, corrected)[0].estimates[KEY]


def test_fraction_and_interval_equal_those_of_phases(image, analyses):
    under_grains, under_phases = (measure_corrected(image, *one, ())[1] for one in analyses)
    assert under_grains == under_phases and under_grains.systematic > 0


def test_default_run_finds_the_same_ferrite_grains(image, analyses):
    np.testing.assert_array_equal(nital.find_grains(image).labels, analyses[0][1].labels)


@pytest.mark.parametrize(("phase", "grain_share"), [("pearlite", 0), ("ferrite", 1)])
def test_painted_phase_reaches_the_grains(image, analyses, phase, grain_share):
    stroke = Correction(tool="paint", points=((60, 100), (380, 100)), radius_px=50, value=phase)
    (labels, under_grains), (_, under_phases) = (measure_corrected(image, *one, (stroke,)) for one in analyses)
    assert under_grains == under_phases
    assert 0.2 < np.mean(analyses[0][1].labels[60:140, 60:380] > 0) < 0.9
    assert np.mean(labels[60:140, 60:380] > 0) == pytest.approx(grain_share, abs=0.01)
