"""Models as format 1 stored them keep their answers. Their networks are tiny stand-ins, to keep the files small."""

from pathlib import Path

import numpy as np
import pytest

import nital

FOLDER = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("name", ["hybrid", "threshold", "finetune", "grains"])
def test_a_stored_model_gives_the_stored_labels(name):
    path, image = FOLDER / f"{name}.nital", FOLDER / "field.png"
    if name == "grains":
        found = nital.find_grains(image, nital.LearnedFinder.load(path))
    else:
        found = nital.segment_phases(image, nital.PhaseModel.load(path))
    expected = nital.read_labels(FOLDER / f"{name}.png")
    assert len(np.unique(expected)) > 1
    assert np.mean(found.labels == expected) > 0.999
